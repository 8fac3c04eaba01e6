//! Sorts the errors of RDMA connections that never got through.

use super::waiters::Waiters;
use crate::grammar::{Field, Sign};
use crate::model::{Event, LinkLayer, Nic};
use crate::rules::Case;
use crate::types::Transport;

/// A job that has launched more collectives than this had a working network once.
const EARLY_COLLECTIVES: u64 = 20;

/// Retries exhausted, or a queue pair that could not be pointed at its peer.
pub fn unreachable<'a>(case: &Case<'a>) -> Vec<&'a Event> {
    let mut errors = case.errors(&[
        Sign::CompletionError,
        Sign::QueuePairFailed,
        Sign::LinkLayerMismatch,
        Sign::FabricError,
    ]);
    errors.retain(|event| match event.sign {
        Sign::CompletionError => event.number(Field::Status) == Some(12),
        Sign::FabricError => event.mentions(Field::Reason, &["Unresponsive", "nreachable", "UNDELIVERABLE"]),
        _ => true,
    });
    errors
}

/// The NICs that the process behind an error used, or else all that it has.
pub fn nics_behind<'a>(case: &Case<'a>, event: &Event) -> Vec<&'a Nic> {
    let Some(process) = event.process.map(|id| &case.job[id]) else { return Vec::new() };
    let (nics, links) =
        (case.job.nics(process), case.job.members_in(process).iter().flat_map(|member| &member.links));
    let used = |nic: &&Nic| match event.text(Field::Nic) {
        Some(name) => name.split(':').next() == nic.name.split(':').next(),
        None => links.clone().any(|link| link.transport == Transport::Net && link.nic == Some(nic.index)),
    };
    let used: Vec<_> = nics.iter().filter(used).collect();
    if used.is_empty() { nics.iter().collect() } else { used }
}

/// A NIC list that shows InfiniBand and RoCE both in use, and the layer that fewer links use.
pub fn mixed_layers<'a>(case: &Case<'a>) -> Option<(LinkLayer, &'a Event)> {
    let (mut counts, mut lists) = ([0usize; 2], [None; 2]);
    for member in case.members() {
        let list =
            case.job.said(&case.job[member.process], Sign::IbDevices).find(|event| !event.nics().is_empty());
        for link in member.links.iter().filter(|link| link.transport == Transport::Net) {
            if let Some(layer) =
                list.and_then(|list| list.nics().iter().find(|nic| Some(nic.index) == link.nic)?.layer)
            {
                counts[layer as usize] += 1;
                lists[layer as usize] = lists[layer as usize].or(list);
            }
        }
    }
    let rarer = if counts[LinkLayer::Roce as usize] <= counts[LinkLayer::InfiniBand as usize] {
        LinkLayer::Roce
    } else {
        LinkLayer::InfiniBand
    };
    Some((rarer, lists[rarer as usize]?))
}

pub fn is_late(case: &Case<'_>) -> bool {
    let logged = case.processes().flat_map(|process| &process.calls).map(|calls| calls.log.collectives);
    logged.chain(Waiters::new(case).latest_sequence()).any(|count| count > EARLY_COLLECTIVES)
}

/// Whether an error points at the GID: it is on RoCE, came early, and NCCL did not choose the index itself.
pub fn blames_gid(case: &Case<'_>, errors: &[&Event]) -> bool {
    let Some(&first) = errors.first() else { return false };
    let nics = nics_behind(case, first);
    let on_roce = !nics.is_empty() && nics.iter().all(|nic| nic.layer == Some(LinkLayer::Roce));
    let is_forced = case.setting("NCCL_IB_GID_INDEX").next().is_some();
    let is_old = case.run.version.is_some_and(|version| !version.since(21, 5));
    let no_route = first.mentions(Field::Reason, &["timed out", "unreachable"]);
    match first.sign {
        Sign::QueuePairFailed if matches!(first.text(Field::Gid), Some(gid) if gid == "::" || gid.starts_with("fe80")) => {
            on_roce || nics.is_empty()
        }
        Sign::QueuePairFailed => {
            (on_roce || nics.is_empty()) && (!no_route || (on_roce && (is_forced || is_old)))
        }
        Sign::CompletionError => {
            on_roce && (is_forced || is_old) && !is_late(case) && mixed_layers(case).is_none()
        }
        _ => false,
    }
}
