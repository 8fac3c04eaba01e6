//! Reduces flight-recorder dumps on the pool and Inspector's logs as they stream by.

use std::io::{self, Read};

use super::Ingest;
use super::pipeline::Task;
use crate::job_tools::{flight, inspector};
use crate::summary::{InputLog, PassedOver};
use crate::types::HostName;

/// A dump above this size is reduced before the next is read, which bounds the memory in flight.
const LARGE_DUMP: usize = 8 << 20;

/// Whether an input that starts with `head` is a dump or an Inspector's log.
pub fn is_recording(name: &str, head: &[u8]) -> bool {
    flight::is_dump(name, head) || inspector::is_inspector_log(head)
}

impl Ingest<'_> {
    /// Nothing if it is no recording and no other pickle.
    pub(super) fn take_recording(
        &mut self,
        name: &str,
        head: &[u8],
        reader: &mut dyn Read,
        host: Option<&HostName>,
    ) -> Option<io::Result<()>> {
        if !is_recording(name, head) && !flight::is_pickle(head) {
            return None;
        }
        let log = InputLog { assigned_host: host.cloned(), ..InputLog::new(name) };
        if inspector::is_inspector_log(head) {
            let (recordings, bytes, outcome) = inspector::read(reader);
            let input = self.add_whole(InputLog { bytes, ..log });
            recordings.into_iter().for_each(|one| self.pipeline.push(Task::Recording(input, Box::new(one))));
            Some(outcome)
        } else if flight::is_dump(name, head) {
            Some(self.take_dump(log, name, reader))
        } else {
            // It may be a checkpoint of any size.
            self.pass_over(name, host, PassedOver::Binary);
            Some(Ok(()))
        }
    }

    fn take_dump(&mut self, log: InputLog, name: &str, reader: &mut dyn Read) -> io::Result<()> {
        let mut buffers = self.pipeline.buffers();
        let outcome = buffers.block.read_all(&mut reader.take(flight::MOST_BYTES as u64 + 1));
        let bytes = buffers.block.bytes();
        let input = self.add_whole(InputLog { bytes: bytes.len() as u64, ..log });
        self.pipeline.push(match &outcome {
            Err(error) => Task::Recording(input, Box::new(flight::damaged(name, error.to_string()))),
            Ok(()) if bytes.len() > LARGE_DUMP => Task::Recording(input, Box::new(flight::read(name, bytes))),
            Ok(()) => Task::Dump(input, name.to_owned(), buffers),
        });
        outcome
    }
}
