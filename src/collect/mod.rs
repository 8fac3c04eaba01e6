//! Gathers a host's evidence into an archive. It only reads, and judges nothing.
//!
//! Each member is plain text whose first line names the format, the host and the command, so that
//! it can be read, or pasted, without the others.

mod command;
mod facts;
mod machine;
mod secrets;
mod sources;

use std::io;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use flate2::Compression;
use flate2::write::GzEncoder;

pub use machine::Machine;

use crate::host::{Outcome, Probe};
use crate::types::HostName;
use crate::types::words::printable;

/// What a command printed or a file held, and how the attempt went.
struct Capture {
    outcome: Outcome,
    text: String,
}

impl Capture {
    fn ok(text: String) -> Self {
        Self { outcome: Outcome::Ok, text }
    }

    fn nothing(outcome: Outcome) -> Self {
        Self { outcome, text: String::new() }
    }

    fn error(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::nothing(Outcome::Missing),
            io::ErrorKind::PermissionDenied => Self::nothing(Outcome::Refused),
            _ => Self { outcome: Outcome::Failed, text: format!("{error}\n") },
        }
    }
}

/// One file of the archive.
pub struct Member {
    pub name: &'static str,
    pub probe: Probe,
    text: String,
}

pub struct Collection {
    host: HostName,
    pub members: Vec<Member>,
    pub as_root: bool,
}

/// `given`, or else this host's name, cut at its first dot as NCCL cuts it.
pub fn host_name(given: Option<&str>) -> anyhow::Result<HostName> {
    let system = rustix::system::uname();
    let name = HostName::short(given.unwrap_or(&system.nodename().to_string_lossy()));
    let plain = name.as_str().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    ensure!(
        plain && (1..=64).contains(&name.as_str().len()),
        "`{}` is no host name; give --name up to 64 letters, digits, - and _",
        printable(name.as_str())
    );
    Ok(name)
}

/// Tries every source at once, so that a host where all of them hang costs one time limit.
pub fn gather(host: HostName, machine: Machine) -> Collection {
    // A command is stopped at its limit. Reading a file on a dead mount cannot be, so it is left behind.
    let deadline = Instant::now() + machine.time_limit + Duration::from_secs(3);
    let start = |source: sources::Source| {
        let (sender, receiver) = mpsc::channel();
        let name = source.name;
        let command = source.describe();
        let machine = machine.clone();
        thread::spawn(move || sender.send(source.capture(&machine)));
        (name, command, receiver)
    };
    let finish = |(name, command, receiver): (_, _, mpsc::Receiver<Capture>)| {
        let capture = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        let Capture { outcome, text } = capture.unwrap_or(Capture::nothing(Outcome::TimedOut));
        Member { name, probe: Probe { command, outcome }, text: secrets::mask(&text) }
    };
    let started: Vec<_> = sources::all(&machine).into_iter().map(start).collect();
    Collection { host, members: started.into_iter().map(finish).collect(), as_root: facts::is_root() }
}

impl Collection {
    /// The members as a .tar.gz, in a folder named after the host.
    pub fn archive(&self) -> io::Result<Vec<u8>> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for member in &self.members {
            let content = format!("{}\n{}", member.probe.header(&self.host), member.text);
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(now);
            archive.append_data(
                &mut header,
                format!("{}/{}.txt", self.host, member.name),
                content.as_bytes(),
            )?;
        }
        archive.into_inner()?.finish()
    }
}
