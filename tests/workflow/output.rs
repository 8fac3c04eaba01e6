//! `-o` loses nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::{CRASH, Run, run};

const SETTINGS: &str = "format = 1\n";

/// Runs a shell line in a folder that holds `logs/job.log`, `site.toml` and `grammar.toml`.
fn in_folder(line: &str) -> (Run, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("logs")).unwrap();
    fs::copy(CRASH, folder.path().join("logs/job.log")).unwrap();
    fs::write(folder.path().join("site.toml"), SETTINGS).unwrap();
    fs::write(folder.path().join("grammar.toml"), SETTINGS).unwrap();
    let script = line.replace("ncclscope ", concat!(env!("CARGO_BIN_EXE_ncclscope"), " "));
    let output = Command::new("bash").args(["-c", &script]).current_dir(&folder).output().unwrap();
    (Run::new(output.status, output.stdout, String::from_utf8(output.stderr).unwrap()), folder)
}

#[test]
fn no_input_is_replaced_however_it_came() {
    for line in [
        "ncclscope analyze logs -o logs/job.log",
        "ncclscope show ranks -o logs/job.log < logs/job.log",
        "ln -s logs/job.log link; ncclscope redact logs -o link",
        "ncclscope analyze logs --config site.toml -o site.toml",
        "ncclscope render ring logs --grammar grammar.toml -o grammar.toml",
        "ncclscope diff logs logs -o logs/job.log",
        "ncclscope summarize logs -o logs/job.log",
    ] {
        let (outcome, folder) = in_folder(line);
        outcome.assert_refused("is an input");
        assert_eq!(fs::read(folder.path().join("logs/job.log")).unwrap(), fs::read(CRASH).unwrap());
        for name in ["site.toml", "grammar.toml"] {
            assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), SETTINGS, "{line}");
        }
    }
}

#[test]
fn a_report_beside_the_logs_is_replaced_and_keeps_its_mode() {
    let analyze = "ncclscope analyze logs -o logs/report.txt";
    let mark = "echo stale >> logs/report.txt; chmod 600 logs/report.txt";
    let (outcome, folder) = in_folder(&format!("{analyze}; {mark}; {analyze}"));
    let path = folder.path().join("logs/report.txt");
    let mode = fs::metadata(&path).unwrap().permissions().mode();
    assert_eq!((outcome.status, mode & 0o777), (3, 0o600));
    let report = fs::read_to_string(&path).unwrap();
    assert!(report.starts_with("FAILED") && !report.contains("stale"), "{report}");
}

#[test]
fn an_extension_that_disagrees_gets_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let warning = |flags: &str, name: &str| {
        run(&format!("analyze {CRASH} {flags} {}/{name}", folder.path().display())).stderr
    };
    assert!(warning("-o", "report.html").ends_with("gets text, not html; pass --format html\n"));
    assert!(warning("-o", "report.pdf").ends_with("`analyze` cannot write pdf\n"));
    assert_eq!(warning("--format html -o", "report.html") + &warning("--format json -o", "report.txt"), "");
}

#[test]
fn the_documented_pipe_keeps_the_job_s_status() {
    let page = fs::read_to_string("docs/scale.md").unwrap();
    let recipe =
        page.split("```sh\n").find(|block| block.contains("--tee -o")).unwrap().split("```").next().unwrap();
    for status in [0, 7] {
        let (outcome, folder) =
            in_folder(&format!("srun() {{ cat logs/job.log; return {status}; }}\n{recipe}"));
        assert_eq!(outcome.status, status);
        assert!(fs::read_to_string(folder.path().join("report.txt")).unwrap().starts_with("FAILED"));
    }
}
