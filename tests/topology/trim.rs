//! `trim`.

use crate::{run_on, sample, skeleton};

#[test]
fn a_domain_becomes_one_hosts_tree() {
    let done = run_on("trim", sample("gb200-2-trays"));
    assert_eq!(done.stdout, sample("gb200-trimmed"));
    assert!(done.stderr.contains("GUIDs") && done.stderr.contains("2.27.3"));
}

#[test]
fn a_tie_goes_to_the_fullest_host_and_the_other_is_named() {
    let dump = sample("gb200-2-trays");
    let start = dump.find("      <pci busid=\"0000:03:00.0\"").unwrap();
    let end = dump.find("</pci>\n").unwrap() + 7;
    let lacking = [&dump[..start], &dump[end..]].concat();
    let done = run_on("trim", &lacking);
    assert_eq!(done.stdout, sample("gb200-trimmed"));
    assert!(done.stderr.contains("Host 0 differs: lacks NIC 0000:03:00.0 (ConnectX-7)"), "{}", done.stderr);
    let first = run_on("trim --host 0", &lacking);
    assert_eq!(first.status, 0, "{}", first.stderr);
    assert!(
        first.stdout.contains("0008:01:00.0") && !first.stdout.contains("0000:03:00.0"),
        "{}",
        first.stdout
    );
    assert_eq!(run_on("trim --host 2", &lacking).status, 2);
}

#[test]
fn cores_that_differ_between_hosts_are_left_to_nccl() {
    let done = run_on("trim", sample("gb200-2-trays").replacen("000000ff,ffffffff", "0000000f,ffffffff", 1));
    assert!(!done.stdout.contains("affinity") && done.stderr.contains("number their cores differently"));
}

#[test]
fn only_made_up_switches_keep_their_links() {
    let links = |command: &str| run_on(command, skeleton()).stdout.matches("link_width").count();
    assert_eq!((links("trim"), links("trim --keep-links")), (2, 6));
}

#[test]
fn exact_keeps_a_host_whole_and_warns() {
    let done = run_on("trim --exact", sample("hgx-h100"));
    assert_eq!(done.stdout, sample("hgx-h100"));
    assert!(done.stderr.starts_with("Warning"));
}

#[test]
fn a_truncated_dump_and_the_input_itself_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [dump, output] = ["dump.xml", "out.xml"].map(|name| folder.path().join(name).display().to_string());
    std::fs::write(&dump, sample("hgx-h100")).unwrap();
    assert_eq!(run_on(&format!("trim {dump} -o {dump}"), "").status, 2);
    assert_eq!(std::fs::read_to_string(&dump).unwrap(), sample("hgx-h100"));
    let cut = run_on(&format!("trim -o {output}"), &sample("hgx-h100")[..3000]);
    assert!(cut.status == 2 && cut.stderr.contains("line ") && !std::path::Path::new(&output).exists());
}
