//! The table of links.

use serde_json::Value;

use super::table::row;
use super::{Scope, Table};
use crate::model::{CommRank, Communicator, Edge, End, Link};
use crate::types::words::number_ranges;
use crate::types::{Rank, Transport};

const COLUMNS: &[&str] = &[
    "communicator",
    "nranks",
    "from",
    "to",
    "transport",
    "via",
    "channels",
    "send_recv",
    "from_host",
    "to_host",
    "from_nic",
    "to_nic",
    "from_gdr",
    "to_gdr",
    "relay",
    "ambiguous",
];

pub fn links(scope: &Scope<'_>) -> Table {
    let model = scope.model;
    let mut rows = Vec::new();
    for comm in scope.communicators() {
        let graph = model.link_graph(comm);
        let mut edges: Vec<_> = graph
            .all_edges()
            .flat_map(|(from, to, edges)| edges.iter().map(move |&edge| (Some(from), Some(to), edge)))
            .collect();
        edges.extend(model.members_of(comm).flat_map(collnet_edges));
        edges.sort_by_key(|&(from, to, edge)| (from, to, edge.point_to_point, edge.channels.iter().next()));
        let in_scope = |rank: Option<Rank>| {
            rank.and_then(|rank| model.member(comm, rank)).is_some_and(|member| scope.has(member))
        };
        rows.extend(
            edges
                .iter()
                .filter(|(from, to, _)| in_scope(*from) || in_scope(*to))
                .map(|&(from, to, edge)| link_row(scope, comm, from, to, edge)),
        );
    }
    Table::new(COLUMNS, rows).with_details(&["nranks", "send_recv", "from_host", "to_host"])
}

/// The other end is the network's switches, which have no rank.
fn collnet_edges(member: &CommRank) -> impl Iterator<Item = (Option<Rank>, Option<Rank>, Edge<'_>)> {
    member.links.iter().filter(|link| link.transport == Transport::CollNet).map(move |link| {
        let at = |end| (link.end == end).then_some((member, link));
        let sender = at(End::Sender);
        let receiver = at(End::Receiver);
        let edge = Edge {
            transport: link.transport,
            channels: link.channels,
            point_to_point: false,
            sender,
            receiver,
        };
        (sender.map(|_| member.rank), receiver.map(|_| member.rank), edge)
    })
}

fn link_row(
    scope: &Scope<'_>,
    comm: &Communicator,
    from: Option<Rank>,
    to: Option<Rank>,
    edge: Edge<'_>,
) -> Vec<Value> {
    let model = scope.model;
    let host =
        |rank: Option<Rank>| model.member(comm, rank?).map(|member| &model[model.host_of(member)].name);
    let nic = |end: Option<(&CommRank, &Link)>| end.and_then(|(member, link)| model.nic_label(member, link));
    let gdr = |end: Option<(&CommRank, &Link)>| {
        end.filter(|(_, link)| link.nic.is_some()).map(|(_, link)| link.gdr)
    };
    row![
        comm.name,
        comm.nranks,
        from,
        to,
        edge.transport,
        edge.logged_ends().next().map(|(_, link)| model.text(link.name)),
        number_ranges(edge.channels.iter()),
        edge.point_to_point,
        host(from),
        host(to),
        nic(edge.sender),
        nic(edge.receiver),
        gdr(edge.sender),
        gdr(edge.receiver),
        edge.sender.and_then(|(_, link)| link.relay()),
        comm.ambiguous || edge.logged_ends().any(|(_, link)| link.ambiguous),
    ]
}
