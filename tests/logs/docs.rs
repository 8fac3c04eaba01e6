//! Runs the commands in the docs' `console` blocks, and compares what they print.

use std::path::{Path, PathBuf};
use std::process::Command;

/// In a page, `...` on a line of its own stands for any lines.
const ANY_LINES: &str = "...";

fn pages() -> Vec<PathBuf> {
    let docs = Path::new("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain(["README.md".into()])
        .collect()
}

/// Each command, with the lines that follow it.
fn examples(page: &str) -> Vec<(&str, Vec<&str>)> {
    let mut examples = Vec::<(&str, Vec<&str>)>::new();
    for block in page.split("```console\n").skip(1) {
        for line in block.split("\n```").next().unwrap().lines() {
            match line.strip_prefix("$ ") {
                Some(command) => examples.push((command, Vec::new())),
                None => examples.last_mut().unwrap().1.push(line),
            }
        }
    }
    examples
}

fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([ANY_LINES, rest @ ..], _) => (0..=printed.len()).any(|skipped| matches(rest, &printed[skipped..])),
        ([line, rest @ ..], [first, more @ ..]) => line.trim_end() == first.trim_end() && matches(rest, more),
        _ => shown.is_empty() && printed.is_empty(),
    }
}

#[test]
fn the_docs_show_real_output() {
    let binary = Path::new(env!("CARGO_BIN_EXE_ncclscope"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut stale, mut count) = (Vec::new(), 0);
    for page in pages() {
        let (text, folder) = (std::fs::read_to_string(&page).unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(
            Path::new("samples").canonicalize().unwrap(),
            folder.path().join("samples"),
        )
        .unwrap();
        for (command, shown) in examples(&text) {
            let script = format!("exec 2>&1; {}", command.replace("cargo run --release -q --", "ncclscope"));
            let output = Command::new("sh")
                .args(["-c", &script])
                .env("PATH", &path)
                .env("NO_COLOR", "1")
                .current_dir(&folder)
                .output()
                .unwrap();
            let printed = String::from_utf8(output.stdout).unwrap();
            if !matches(&shown, &printed.lines().collect::<Vec<_>>()) {
                stale.push(format!("{}: $ {command}\n{printed}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 20 && stale.is_empty(), "{}", stale.join("\n"));
}
