//! Why a host's traffic to other hosts goes over TCP.

use rustc_hash::FxHashMap;

use super::links::LoggedLink;
use crate::grammar::{Field, MessageKind};
use crate::model::{Event, HostId, Process};
use crate::rules::RunContext;
use crate::rules::culprits::Culprits;
use crate::types::Evidence;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    PluginBroken,
    /// The fabric needs a plugin, and none was found.
    PluginAbsent,
    IbDisabled,
    VerbsMissing,
    NoDevice,
    Unknown,
}

/// The hosts that are on TCP for one reason.
#[derive(Debug)]
pub struct Fallback {
    pub culprits: Culprits,
    /// The link, the reason, and the sign that the host has RDMA hardware.
    pub evidence: Vec<Evidence>,
    /// Other hosts of the job list RDMA devices, and these do not.
    pub is_odd: bool,
}

pub fn fallback(context: &RunContext<'_>, wanted: Reason) -> Option<Fallback> {
    let mut links = context.links().with(|links| links.tcp);
    if links.is_empty() {
        return None;
    }
    let rdma_elsewhere = context.seen(MessageKind::IbDevices).find(|event| !event.nics().is_empty());
    let mut lines = FxHashMap::default();
    links.retain(|&(host, (member, _))| {
        let (reason, why) = reason(context, &context.model[member.process], rdma_elsewhere);
        lines.insert(host, why);
        reason == wanted
    });
    let &(host, link): &(HostId, LoggedLink<'_>) = links.first()?;
    let evidence = [context.quote_link(link)]
        .into_iter()
        .chain(lines[&host].iter().map(|event| context.quote(event)))
        .collect();
    // A host whose lines stop before its first link has still said which network it chose.
    let unheard = context
        .seen(MessageKind::Network)
        .filter(|line| line.text(Field::Network) == Some("Socket"))
        .filter(|line| {
            line.host
                .is_some_and(|host| !lines.contains_key(&host) && context.links().on(host).rdma().is_none())
                && line
                    .process
                    .is_some_and(|id| reason(context, &context.model[id], rdma_elsewhere).0 == wanted)
        });
    let hosts = links.iter().map(|&(host, _)| host).chain(unheard.filter_map(|line| line.host));
    let hosts: Vec<_> = hosts.collect();
    let is_odd = rdma_elsewhere.and_then(|line| line.host).is_some_and(|other| !hosts.contains(&other));
    Some(Fallback { culprits: Culprits::of_hosts(context, hosts), evidence, is_odd })
}

/// Also for a process that chose sockets and never made a link.
pub fn reason<'a>(
    context: &RunContext<'a>,
    process: &'a Process,
    rdma_elsewhere: Option<&'a Event>,
) -> (Reason, Vec<&'a Event>) {
    let model = context.model;
    let said = |kind| model.said(process, kind).next();
    let on_interface = |wanted: fn(&str) -> bool| {
        let lists = model
            .said(process, MessageKind::SocketDevices)
            .chain(model.said(process, MessageKind::Bootstrap));
        lists.into_iter().find(|event| event.interfaces().iter().any(|interface| wanted(&interface.name)))
    };
    let tunes_rdma = |event: &&Event| {
        event.setting().is_some_and(|(name, _)| name.starts_with("NCCL_IB_") && name != "NCCL_IB_DISABLE")
    };
    let infiniband = on_interface(|name| name.starts_with("ib"));
    let rdma_sign = infiniband
        .or_else(|| model.said(process, MessageKind::Setting).find(tunes_rdma))
        .or_else(|| {
            context
                .seen(MessageKind::EnvironmentEcho)
                .find(|event| event.setting().is_some_and(|(name, _)| name == "NCCL_IB_HCA"))
        })
        .or(said(MessageKind::IbDeviceUnusable))
        .or(rdma_elsewhere);
    let disabled =
        model.setting(process, "NCCL_IB_DISABLE").filter(|(value, _)| *value != "0").map(|(_, event)| event);
    let no_device = said(MessageKind::IbDeviceUnusable).or(said(MessageKind::NoIbDevice));
    // Slingshot's interfaces are `hsn*`, and it has no verbs.
    let slingshot = on_interface(|name| name.starts_with("hsn"));
    let needs_plugin = slingshot.or_else(|| {
        context.seen(MessageKind::OfiProvider).find(|line| line.mentions(Field::Name, &["efa", "cxi"]))
    });
    // Images carry plugins for other clouds. Where the hosts have InfiniBand, NCCL's own code takes over from those.
    let needs_none = infiniband.or(rdma_elsewhere).is_some()
        && disabled.or(no_device).or(said(MessageKind::VerbsMissing)).is_some();
    let broken = if needs_none { None } else { said(MessageKind::PluginBroken) };
    let candidates = [
        (Reason::PluginBroken, broken.map(|line| vec![line])),
        (Reason::PluginAbsent, said(MessageKind::PluginNotFound).zip(needs_plugin).map(|(a, b)| vec![a, b])),
        (Reason::IbDisabled, disabled.map(|line| vec![line])),
        (Reason::VerbsMissing, said(MessageKind::VerbsMissing).zip(rdma_sign).map(|(a, b)| vec![a, b])),
        (Reason::NoDevice, no_device.zip(rdma_sign).map(|(a, b)| vec![a, b])),
    ];
    let known = candidates.into_iter().find_map(|(reason, lines)| Some((reason, lines?)));
    known.unwrap_or_else(|| {
        (
            Reason::Unknown,
            said(MessageKind::VerbsMissing)
                .or(no_device)
                .or(said(MessageKind::OfiProvider))
                .into_iter()
                .collect(),
        )
    })
}
