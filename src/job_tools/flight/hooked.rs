//! Corrects a dump of the NCCL backend that PyTorch has from 2.15, which is recorded from outside by a hook.
//!
//! The hook sees a call and its completion, and nothing between. Of a batch's sends and receives it sees only the
//! calls.

use super::dump::Dump;
use crate::types::OpKind;
use crate::types::recording::State;

const BACKENDS: [&str; 2] = ["nccl2:", "nccl-lazy:"];

pub fn is_its_entry(name: &str) -> bool {
    BACKENDS.iter().any(|backend| name.starts_with(backend))
}

/// Fails if the dump cannot tell whether its rank waits.
pub fn correct(dump: &mut Dump) -> Result<(), String> {
    // A status counts every call from 0, and not collectives.
    dump.groups.iter_mut().for_each(|group| group.status = None);
    let mut ends_in_batch = false;
    let mut is_waiting = false;
    for entry in &mut dump.entries {
        let kind = dump.calls[entry.call].0.kind;
        // Its start is made up at its completion, which is seen up to a second late.
        entry.started = None;
        entry.completed.take_if(|_| entry.duration.is_none());
        if entry.state == State::Completed {
            ends_in_batch = false;
        } else if entry.is_retired || kind == OpKind::Other {
            // A split or a new window is done when its call returns.
            ends_in_batch |= kind.is_transfer();
            (entry.state, entry.is_retired) = (State::Completed, true);
        } else {
            is_waiting = true;
        }
    }
    if ends_in_batch && !is_waiting {
        return Err(
            "it ends in a batch of sends and receives, whose completion PyTorch does not record".into()
        );
    }
    Ok(())
}
