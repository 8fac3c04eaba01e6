//! A connection from outside the job broke its init.

use crate::rules::prelude::*;
use crate::rules::support::addresses::{AddressBook, peer_address, peer_name};

pub static RULE: Rule = Rule {
    name: "stray-connection",
    title: "A connection from outside the job broke its init",
    explanation: "\
`Connection closed by remote peer` during the init names a machine that is no host of the job, although every rank is
in the log. Port scanners and health probes connect to NCCL's listening sockets and hang up, which releases before
2.27.3 take for the death of a rank. No rank died, and no host is at fault.",
    owner: Owner::Fabric,
    explains: &[],
    needs: Needs::Lines,
    check,
};

fn check(context: &RunContext<'_>) -> Outcome {
    let is_all_here = context.world().is_some_and(|world| world.is_whole());
    if !is_all_here || context.came_up() {
        return Outcome::Idle;
    }
    let closed = context.errors(&[MessageKind::PeerClosed]);
    if closed.is_empty() {
        return Outcome::Idle;
    }
    let book = AddressBook::new(context);
    // A host's fast interface often has the host's name with a suffix, or an address that it did not announce.
    let is_outside_job = |line: &&Event| {
        let is_related = |name: &str| context.run.hosts.iter().any(|&host| name.contains(context.name(host)));
        peer_name(line).is_some_and(|name| name != "localhost" && !is_related(name))
            && peer_address(line)
                .is_none_or(|address| !book.is_host_private(address) && book.get(address).is_none())
    };
    Outcome::if_found(closed.first().copied().filter(is_outside_job).map(|line| {
        let peer = peer_name(line).unwrap_or_default();
        RULE.error(
            Depth::Network,
            Likely,
            format!("{peer}, which is no host of this job, connected during the init and hung up"),
        )
        .retry(Retry::Yes)
        .alternative("it is another name or address of one of the job's hosts, on which a rank died")
        .confirm(format!("ask who runs {}", shell_word(peer)))
        .fix(context.advise(FIX))
        .cite([context.quote(line)])
    }))
}

const FIX: &[Remedy] = &[
    Remedy::new("use NCCL 2.27.3 or later, which drops such connections").before(27),
    Remedy::new("exempt the hosts' ephemeral ports from scans and probes"),
];
