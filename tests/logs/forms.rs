//! A log as launchers, runtimes, log services and editors leave it gives the same result as a clean one.

use std::io::Write;

use crate::common::{gzip, text_of};
use crate::{analyze, gist};

fn clean() -> String {
    text_of("samples/captured/jobs/far-cores.log.gz")
}

#[track_caller]
fn assert_same(form: impl Into<Vec<u8>>) {
    let report = analyze(form);
    assert_eq!(
        gist(&report),
        "degraded; net-socket-between-hosts node01 node02 node03 node04; cpu-binding-remote node03 node04 2 3"
    );
    assert_eq!((report.job.processes, report.job.hosts.len(), report.communicators.len()), (4, 4, 1));
    assert_eq!((report.lines.nccl, report.lines.unrecognised), (analyze(clean()).lines.nccl, 0));
}

fn each_line(wrap: impl Fn(&str) -> String) -> String {
    clean().lines().map(wrap).collect()
}

#[test]
fn launcher_prefixes_are_skipped() {
    let prefixes = [
        "",
        " 7: ",
        "[1,0]<stdout>:",
        "[default0]:",
        "10.0.0.1: ",
        "[pod/train-0/main] ",
        "2026-03-02T09:14:00.1Z ",
        "> ",
        "09:14:00.123",
        "\x1b[36m(Worker pid=600, ip=10.244.1.7)\x1b[0m ",
        "\r 3%|#  | 3/900 [00:01<00:09, 9.1it/s]",
    ];
    for prefix in prefixes {
        assert_same(each_line(|line| format!("{prefix}{line}\n")));
    }
}

#[test]
fn line_endings_and_encodings_change_nothing() {
    for ending in ["\r\n", "\r", "\x1b[0m\n", "  \n", "#015\n", "\n\0\0\u{1}\n"] {
        assert_same(each_line(|line| format!("{line}{ending}")));
    }
    assert_same(format!("\u{feff}{}", clean().trim_end()));
    for (mark, bytes) in [
        ("\u{feff}", u16::to_le_bytes as fn(u16) -> [u8; 2]),
        ("\u{feff}", u16::to_be_bytes),
        ("", u16::to_le_bytes),
    ] {
        assert_same(format!("{mark}{}", clean()).encode_utf16().flat_map(bytes).collect::<Vec<_>>());
    }
}

#[test]
fn exports_are_unwrapped() {
    let json = |line: &str| serde_json::to_string(line).unwrap().replace('>', "\\u003e");
    assert_same(each_line(|line| {
        format!("{{\"log\":{},\"stream\":\"stdout\"}}\n", json(&format!("{line}\n")))
    }));
    assert_same(format!(
        "[\n{}]\n",
        each_line(|line| format!("  {{\n    \"message\": {}\n  }},\n", json(line)))
    ));
    assert_same(format!(
        "time,message,pod\r\n{}",
        each_line(|line| format!("1,\"{}\",p\r\n", line.replace('"', "\"\"")))
    ));
    let record = |kind, part| format!("2026-03-02T09:14:00.000000000Z stdout {kind} {part}\n");
    assert_same(each_line(|line| {
        let (start, end) = line.split_at(line.len() / 2);
        record('P', start.to_owned()) + &record('F', end.to_owned())
    }));
}

#[test]
fn compressed_and_archived_logs_are_read() {
    let log = clean().into_bytes();
    assert_same([gzip(&log[..5000]), gzip(&log[5000..])].concat());
    assert_same(zstd::encode_all(&log[..], 1).unwrap());
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_size(log.len() as u64);
    tar.append_data(&mut header, "logs/job.log", &log[..]).unwrap();
    assert_same(gzip(tar.into_inner().unwrap()));
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("job.log", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&log).unwrap();
    assert_same(zip.finish().unwrap().into_inner());
}

#[test]
fn splices_invent_no_host_and_no_value() {
    let log = clean();
    let prefix = log.lines().find_map(|line| line.strip_prefix("node02")?.split_once(" NCCL ")).unwrap().0;
    let splices = [
        format!("step 1 donenode02{prefix} NCCL INFO Connected all trees"),
        format!("de02{prefix} NCCL INFO Connected all trees"),
        format!("xq2{prefix} NCCL INFO Connected all trees"),
        format!("node02{prefix} NCCL INFO Channel 00/0 : 1[0] -> 2[0] [send] via NET/IB/0/GDloading data"),
        format!("node02{prefix} NCCL INFO NCCL version 2.1node02{prefix} NCCL INFO Connected all trees"),
    ];
    let report = analyze(log + &splices.join("\n") + "\n");
    assert_eq!((report.job.hosts.len(), report.job.processes, report.job.gdr), (4, 4, false));
    assert_eq!(report.job.nccl_versions, ["2.28.9"]);
    assert_eq!(
        report.lines.damaged,
        analyze(clean()).lines.damaged + 6,
        "the last line has two damaged messages"
    );
}

#[test]
fn evidence_cites_the_line_of_the_file() {
    let log = format!("title\r\n\r\n{}", each_line(|line| format!("\x1b[1m0: {line}\x1b[0m\r\n")));
    let report = analyze(log.clone());
    let lines: Vec<_> = log.split('\n').collect();
    let cited: Vec<_> = report.findings.iter().flat_map(|finding| &finding.evidence).collect();
    assert!(cited.len() > 3 && cited.iter().all(|line| lines[line.line as usize - 1].contains(&line.text)));
}
