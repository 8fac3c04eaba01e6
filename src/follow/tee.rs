//! Passes a job's output through while another process analyzes it.
//!
//! The analysis may panic, run out of memory, be killed or hang. This process only copies bytes, so the job
//! never sees a broken pipe and is held up for [`PATIENCE`] at most.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use super::TICK;
use super::pipe::{CHUNK_BYTES, CHUNKS_QUEUED, can_retry, read_chunk};

/// How long the analysis may take nothing, with the queue full, before it is given up.
const PATIENCE: Duration = Duration::from_secs(30);

/// Copies standard input to standard output and to `analyst`, whose own output goes to standard error.
/// `stop` ends the analyst's input, and the copying goes on. Returns when both have ended.
pub fn pass_through(
    mut analyst: Command,
    stop: Arc<AtomicBool>,
    complain: fn(&str),
) -> io::Result<ExitStatus> {
    let (queue, chunks) = mpsc::sync_channel(CHUNKS_QUEUED);
    let is_given_up = Arc::new(AtomicBool::new(false));
    let supervisor = analyst.stdin(Stdio::piped()).stdout(io::stderr()).spawn().and_then(|mut child| {
        let input = child.stdin.take();
        let is_given_up = is_given_up.clone();
        thread::Builder::new().spawn(move || input.map(|input| feed(input, &chunks, &stop)))?;
        thread::Builder::new().spawn(move || supervise(child, &is_given_up))
    });
    let mut queue = supervisor.is_ok().then_some(queue);
    // Rust's own standard output would hold back a line that has no ending, such as a progress bar's.
    let mut output = io::stdout().as_fd().try_clone_to_owned().map(File::from).ok();
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Some(Ok(chunk)) = read_chunk(&mut io::stdin(), &mut buffer) {
        if let Some(Err(error)) = output.as_mut().map(|output| write_all(output, &chunk)) {
            output = None;
            if error.kind() != io::ErrorKind::BrokenPipe {
                complain(&format!("cannot pass the job's output on, and discards the rest of it: {error}"));
            }
        }
        if let Some(Err(problem)) = queue.as_ref().map(|queue| offer(queue, chunk, PATIENCE)) {
            queue = None;
            if matches!(problem, TrySendError::Full(_)) {
                complain("the analysis hangs, and is given up; the job's output still passes through");
                is_given_up.store(true, Ordering::Relaxed);
            }
        }
    }
    drop((queue, output));
    supervisor?.join().unwrap_or_else(|_| Err(io::Error::other("the analysis was lost")))
}

fn offer<T>(queue: &SyncSender<T>, mut item: T, patience: Duration) -> Result<(), TrySendError<T>> {
    let start = Instant::now();
    loop {
        match queue.try_send(item) {
            Err(TrySendError::Full(refused)) if start.elapsed() < patience => item = refused,
            outcome => return outcome,
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn feed(mut input: ChildStdin, chunks: &Receiver<Vec<u8>>, stop: &AtomicBool) {
    while !stop.load(Ordering::Relaxed) {
        match chunks.recv_timeout(TICK) {
            Ok(chunk) if input.write_all(&chunk).is_ok() => {}
            Err(RecvTimeoutError::Timeout) => {}
            _ => return,
        }
    }
    let _ = chunks.try_iter().take(CHUNKS_QUEUED).try_for_each(|chunk| input.write_all(&chunk));
}

fn supervise(mut analyst: Child, is_given_up: &AtomicBool) -> io::Result<ExitStatus> {
    while analyst.try_wait()?.is_none() {
        if is_given_up.load(Ordering::Relaxed) {
            analyst.kill()?;
        }
        thread::sleep(TICK / 4);
    }
    analyst.wait()
}

fn write_all(output: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match output.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if can_retry(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_takes_nothing_is_given_up() {
        let (queue, _chunks) = mpsc::sync_channel(1);
        assert_eq!(offer(&queue, 1, Duration::ZERO), Ok(()));
        assert_eq!(offer(&queue, 2, Duration::ZERO), Err(TrySendError::Full(2)));
    }
}
