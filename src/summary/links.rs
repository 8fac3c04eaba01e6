//! Adds a `via` line to its process's steps.

use super::peer_links::SharedRoute;
use super::process::{MERGE_WINDOW, ProcessFold, ProcessState};
use super::store::Writer;
use super::{LinkRecord, PeerLinks, ProcessLog, Purpose, Quote, Step, StepKind, TextId};
use crate::scan::{Channels, Hit, LinkLine, Lists, Pointer, ThreadId};
use crate::types::Transport;

/// A process's first network links for send and receive calls are kept whole, and later ones as [`PeerLinks`].
const WHOLE_PEER_LINKS: u8 = 64;
/// How many threads may be making such links at once.
const THREADS_AT_ONCE: usize = 16;

impl ProcessState {
    /// The communicator that a link is likely to be for.
    #[inline(always)]
    fn hint(&self, line: &LinkLine, lists: &Lists) -> Pointer {
        line.comm(lists).or(self.last_call.map(|(comm, _)| comm)).unwrap_or(Pointer::NIL)
    }

    #[inline(always)]
    fn keeps_only_peer(&self, line: &LinkLine) -> bool {
        is_of_many(line) && self.whole_peer_links == WHOLE_PEER_LINKS && PeerLinks::can_hold(line.channel)
    }
}

impl ProcessLog {
    /// Adds the line's channel to a step that has the same link, and says whether there is one.
    #[inline(always)]
    pub(super) fn merge_link(
        &mut self,
        state: &ProcessState,
        thread: ThreadId,
        line: &LinkLine,
        lists: &Lists,
    ) -> bool {
        !state.keeps_only_peer(line)
            && self.merge(state, thread, line.channel.into(), |step| match step {
                StepKind::Link(known)
                    if known.connection == line.connection
                        && known.nic == line.nic
                        && known.purpose == Purpose::Unstated
                        && known.hint == state.hint(line, lists) =>
                {
                    Some(&mut known.channels)
                }
                _ => None,
            })
    }
}

impl ProcessFold<'_, '_> {
    #[inline(always)]
    pub fn link(&mut self, hit: &Hit, line: &LinkLine, lists: &Lists) {
        let hint = self.state.hint(line, lists);
        if self.state.keeps_only_peer(line) {
            return self.peer_link(hit, line, hint);
        }
        let count = &mut self.state.whole_peer_links;
        *count = WHOLE_PEER_LINKS.min(*count + u8::from(is_of_many(line)));
        let message = hit.message().of(self.text);
        let link = record(self.writer, message, line, hint);
        let message = self.writer.add_variant(message);
        self.push(hit, message, StepKind::Link(link));
    }

    #[inline(always)]
    fn peer_link(&mut self, hit: &Hit, line: &LinkLine, hint: Pointer) {
        for step in self.log.steps.iter_mut().rev().take(THREADS_AT_ONCE) {
            let StepKind::PeerLinks(links) = &mut step.what else { break };
            if step.thread != hit.thread {
                continue;
            } else if !links.takes(line.connection.own, hint, self.at) {
                break;
            }
            if !links.add(line, self.at) {
                let route = shared_route(self.writer, self.text, hit, line, hint);
                links.add_route(route, line, self.at);
            }
            step.quote.at = self.at;
            return;
        }
        let mut links = Box::new(PeerLinks::new(self.at));
        links.add_route(shared_route(self.writer, self.text, hit, line, hint), line, self.at);
        let quote = Quote { at: self.at, prefix: TextId::EMPTY, message: TextId::EMPTY };
        self.log.add_step(Step {
            quote,
            thread: hit.thread,
            device: hit.device,
            what: StepKind::PeerLinks(links),
        });
    }

    #[inline(never)]
    pub fn connected(&mut self, thread: ThreadId, rings: bool) {
        let purpose = if rings { Purpose::Ring } else { Purpose::Other };
        let own =
            self.log.steps.iter_mut().rev().take(MERGE_WINDOW * 16).filter(|step| step.thread == thread);
        for step in own {
            match &mut step.what {
                StepKind::Link(link) if link.purpose == Purpose::Unstated => link.purpose = purpose,
                StepKind::PeerLinks(links) if links.routes[0].link.purpose == Purpose::Unstated => {
                    links.routes.iter_mut().for_each(|route| route.link.purpose = purpose);
                }
                StepKind::Link(_) | StepKind::PeerLinks(_) | StepKind::Lifecycle(_) | StepKind::Init(_) => {
                    break;
                }
                _ => {}
            }
        }
    }
}

#[inline(always)]
fn is_of_many(line: &LinkLine) -> bool {
    line.connection.point_to_point && line.connection.transport == Transport::Net
}

fn record(writer: &mut Writer<'_>, message: &[u8], line: &LinkLine, hint: Pointer) -> LinkRecord {
    LinkRecord {
        connection: line.connection,
        channels: Channels::one(line.channel.into()),
        name: writer.intern(line.name(message)),
        nic: line.nic,
        purpose: Purpose::Unstated,
        hint,
        hint_is_stated: line.states_comm(),
    }
}

#[inline(never)]
fn shared_route(
    writer: &mut Writer<'_>,
    text: &[u8],
    hit: &Hit,
    line: &LinkLine,
    hint: Pointer,
) -> SharedRoute {
    let message = hit.message().of(text);
    let route = writer.intern(&message[memchr::memmem::find(message, b"via ").unwrap_or(0)..]);
    SharedRoute { link: record(writer, message, line, hint), text: route }
}
