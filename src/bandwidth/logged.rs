//! What NCCL's own lines say about the paths that a run's data took.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::hardware::{Platform, Provider};
use super::stated::Nics;
use crate::grammar::{Field, MessageKind};
use crate::model::{Event, HostId, Model, Run};
use crate::reader::Cited;
use crate::reader::row::{leading_decimal, number_after, word_after};
use crate::types::{Evidence, Transport};

/// Variables that hold a healthy machine back on purpose, unless they name one of these values.
const TUNING: [(&str, &[&str]); 2] = [("NCCL_ALGO", &["ring", "nvls"]), ("NCCL_PROTO", &["simple", "ll128"])];
/// Variables that narrow what NCCL may use.
const LIMITS: [&str; 5] =
    ["NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS", "NCCL_MAX_NRINGS", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE"];

#[derive(Debug, Default)]
pub struct Logged {
    /// A link between hosts that is TCP, and one that is RDMA where none has GPUDirect RDMA.
    pub tcp: Option<Evidence>,
    pub without_gdr: Option<Evidence>,
    pub shm: Option<Evidence>,
    pub has_collnet: bool,
    pub has_nvls: Option<bool>,
    /// How many groups of GPUs NVLink or shared memory joins.
    pub domains: Option<u32>,
    pub p2p_disabled: Option<Evidence>,
    pub ib_disabled: Option<Evidence>,
    pub is_ring_forced: bool,
    /// A setting that picks a slower algorithm or protocol, as `NAME=VALUE`.
    pub tuning: Option<Cited<String>>,
    pub limits: Vec<Cited<String>>,
    /// One entry for each host that logged its NICs' speed.
    pub nics: Vec<Cited<Nics>>,
    pub nic_names: BTreeSet<String>,
    /// The fewest and the most NICs that one host's links use.
    pub nics_in_use: Option<(u32, u32)>,
    pub platform: Option<&'static Platform>,
    pub provider: Option<&'static Provider>,
    /// GB/s that NCCL's search expects of its rings.
    pub plan: Option<Cited<f64>>,
}

impl Logged {
    pub fn of(model: &Model, run: &Run) -> Self {
        let mut logged = Self::default();
        logged.read_links(model, run);
        logged.read_settings(model, run);
        logged.read_nics(model, run);
        let mut members = run.world.iter().flat_map(|&world| model.members_of(&model[world]));
        logged.domains = members.clone().find_map(|member| Some(member.layout?.0.nodes));
        logged.has_nvls = members.find_map(|member| Some(member.channels?.0.nvls? > 0));
        for event in model.seen(run, MessageKind::Notable) {
            let message = model.text(event.quote().message);
            let instance = word_after(message, "NET/OFI Running on ");
            logged.platform = logged.platform.or_else(|| Platform::of_instance(instance?));
            logged.plan = logged.plan.or_else(|| Some(cited(model, event, planned_bandwidth(message)?)));
        }
        logged
    }

    fn read_links(&mut self, model: &Model, run: &Run) {
        let mut in_use = BTreeMap::<HostId, FxHashSet<u8>>::new();
        let mut has_gdr = false;
        for process in run.processes.iter().map(|&id| &model[id]) {
            let nics = in_use.entry(process.host).or_default();
            let members = model.members_in(process).iter();
            for (member, link) in
                members.flat_map(|member| member.links.iter().map(move |link| (member, link)))
            {
                let first = match link.transport {
                    Transport::P2p => continue,
                    Transport::CollNet => {
                        self.has_collnet = true;
                        continue;
                    }
                    Transport::Shm => &mut self.shm,
                    Transport::Net if model.is_tcp(member, link) => &mut self.tcp,
                    Transport::Net => {
                        has_gdr |= link.gdr;
                        nics.extend(link.nic);
                        &mut self.without_gdr
                    }
                };
                first.get_or_insert_with(|| model.evidence(link.quote));
            }
        }
        if has_gdr {
            self.without_gdr = None;
        }
        let counts = || in_use.values().map(|nics| nics.len() as u32).filter(|&count| count > 0);
        self.nics_in_use = counts().min().zip(counts().max());
    }

    fn read_settings(&mut self, model: &Model, run: &Run) {
        let mut seen = BTreeSet::new();
        for event in model.seen(run, MessageKind::Setting) {
            let Some((name, value)) = event.setting().filter(|(name, _)| seen.insert(*name)) else {
                continue;
            };
            let assignment = || cited(model, event, format!("{name}={value}"));
            let lower = value.to_ascii_lowercase();
            let is_slower = |&(variable, fast): &(&str, &[&str])| {
                variable == name && fast.iter().any(|word| lower.contains(word)) == lower.starts_with('^')
            };
            match (name, lower.as_str()) {
                ("NCCL_P2P_DISABLE", "1") => self.p2p_disabled = Some(assignment().evidence),
                ("NCCL_IB_DISABLE", "1") => self.ib_disabled = Some(assignment().evidence),
                ("NCCL_ALGO", "ring") => self.is_ring_forced = true,
                _ if TUNING.iter().any(is_slower) => self.tuning = Some(assignment()),
                _ if LIMITS.contains(&name) && value != "0" => self.limits.push(assignment()),
                _ => {}
            }
        }
    }

    fn read_nics(&mut self, model: &Model, run: &Run) {
        let mut speeds = BTreeMap::<Option<HostId>, (BTreeMap<&str, f64>, &Event)>::new();
        for event in model.seen(run, MessageKind::VirtualNic) {
            // A fused device and a Data Direct one are further names for ports that have their own lines.
            let name = event.text(Field::Nic).filter(|name| !name.contains('+'));
            let megabits = number_after::<u32>(model.text(event.quote().message), " speed=");
            if let Some((name, megabits)) = name.zip(megabits) {
                let (own, _) = speeds.entry(event.host).or_insert((BTreeMap::new(), event));
                own.insert(name.trim_end_matches("_dma"), f64::from(megabits) / 1000.0);
            }
        }
        let of_host =
            |(own, event): (BTreeMap<_, _>, _)| Some(cited(model, event, Nics::among(own.into_values())?));
        self.nics = speeds.into_values().filter_map(of_host).collect();
        let listed = model.seen(run, MessageKind::IbDevices).flat_map(Event::nics);
        let names: FxHashSet<_> = listed.map(|nic| nic.name.as_str()).collect();
        self.nic_names = names.into_iter().flat_map(|name| name.split('+')).map(str::to_owned).collect();
        if let Some(event) = model.seen(run, MessageKind::OfiProvider).next() {
            let name = event.text(Field::Name).unwrap_or_default();
            self.provider = Provider::named(name);
            if name == "efa" {
                self.platform = event.number(Field::Count).and_then(Platform::with_efa_devices);
            }
        }
    }
}

fn cited<T>(model: &Model, event: &Event, value: T) -> Cited<T> {
    Cited { value, evidence: model.evidence(event.quote()) }
}

/// `Pattern 4, crossNic 0, nChannels 12, bw 20.000000/20.000000, type NVL/PIX`: the rings, and each one's GB/s.
fn planned_bandwidth(message: &str) -> Option<f64> {
    let rest = message.strip_prefix("Pattern 4,")?;
    let each = word_after(rest, " bw ").or_else(|| word_after(rest, " speed "))?.split('/').next_back()?;
    Some(f64::from(number_after::<u32>(rest, " nChannels ")?) * leading_decimal(each)?)
}
