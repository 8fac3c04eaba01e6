//! The inputs that are timed, and how each is stored and handed over.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::generate::Job;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    File,
    Pipe,
    Gzip,
    Zstd,
    FilePerRank,
}

#[derive(Debug, Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub form: Form,
    /// The job at a tenth of its size (1) and in full (10).
    pub job: fn(u32) -> Job,
}

fn ranks(hosts: u32) -> Job {
    Job { hosts, host_communicators: 2, ..Job::default() }
}

pub fn sixteen_thousand(tenths: u32) -> Job {
    ranks(2048 * tenths / 10)
}

pub const ALL: &[Workload] = &[
    Workload { name: "ranks", form: Form::File, job: sixteen_thousand },
    Workload { name: "most ranks", form: Form::File, job: |tenths| ranks(1280 * tenths) },
    Workload {
        name: "collectives",
        form: Form::File,
        job: |tenths| Job { collectives: 300 * tenths, ..ranks(128) },
    },
    Workload { name: "standard input", form: Form::Pipe, job: sixteen_thousand },
    Workload { name: "gzip", form: Form::Gzip, job: sixteen_thousand },
    Workload { name: "zstd", form: Form::Zstd, job: sixteen_thousand },
    Workload { name: "file per rank", form: Form::FilePerRank, job: sixteen_thousand },
    Workload {
        name: "mostly application output",
        form: Form::File,
        job: |tenths| Job { chatter: 19, ..ranks(32 * tenths) },
    },
    Workload {
        name: "echoed failure",
        form: Form::File,
        job: |tenths| Job { hangs: true, ..sixteen_thousand(tenths) },
    },
    Workload {
        name: "communicators",
        form: Form::File,
        job: |tenths| Job { host_communicators: 200 * tenths, ..ranks(4) },
    },
];

/// Writes a job under `folder`, and returns its path and its size as plain text.
pub fn store(job: Job, form: Form, folder: &Path) -> io::Result<(PathBuf, u64)> {
    let path = folder.join(match form {
        Form::File | Form::Pipe => "job.log",
        Form::Gzip => "job.log.gz",
        Form::Zstd => "job.log.zst",
        Form::FilePerRank => "job",
    });
    let bytes = match form {
        Form::File | Form::Pipe => counted(job, File::create(&path)?)?,
        Form::Gzip => {
            counted(job, flate2::write::GzEncoder::new(File::create(&path)?, flate2::Compression::default()))?
        }
        Form::Zstd => counted(job, zstd::Encoder::new(File::create(&path)?, 0)?.auto_finish())?,
        Form::FilePerRank => {
            fs::create_dir(&path)?;
            let write = |rank| {
                let text = job.lines_of(rank).join("\n") + "\n";
                fs::write(path.join(format!("rank{rank:05}.log")), &text).map(|()| text.len() as u64)
            };
            (0..job.ranks()).map(write).sum::<io::Result<u64>>()?
        }
    };
    Ok((path, bytes))
}

fn counted(job: Job, out: impl Write) -> io::Result<u64> {
    struct Counter<W>(W, u64);
    impl<W: Write> Write for Counter<W> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(bytes).inspect(|&written| self.1 += written as u64)
        }

        fn flush(&mut self) -> io::Result<()> {
            self.0.flush()
        }
    }
    let mut writer = BufWriter::with_capacity(1 << 20, Counter(out, 0));
    job.write(&mut writer)?;
    writer.flush().map(|()| writer.get_ref().1)
}
