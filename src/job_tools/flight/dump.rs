//! Picks a dump's entries out of its data, in the layouts of PyTorch 2.3 to 2.16.

use rustc_hash::FxHashMap;

use super::LONGEST_TEXT;
use super::groups::{Group, Groups};
use super::hooked;
use super::shapes::{self, Shapes, elements};
use super::stacks::{Frame, Stacks};
use super::tree::{Dict, Tree, Value};
use crate::types::recording::State;
use crate::types::words::clip;
use crate::types::{OpKind, Operation, Rank, Version};

#[derive(Debug, Default)]
pub struct Dump {
    pub nccl: Option<Version>,
    /// Sends and receives may have used up collectives' numbers.
    pub may_drift: bool,
    /// It is from the backend of PyTorch 2.15 and later.
    pub is_hooked: bool,
    pub groups: Vec<Group>,
    /// Each distinct call, with the peer's rank in the group for a send or a receive.
    pub calls: Vec<(Operation, Option<Rank>)>,
    pub entries: Vec<RawEntry>,
}

/// Times are in microseconds.
#[derive(Debug, Clone, Copy)]
pub struct RawEntry {
    pub record: u64,
    pub group: usize,
    pub call: usize,
    pub collective: u64,
    pub transfer: u64,
    pub state: State,
    pub is_retired: bool,
    pub created: u64,
    pub started: Option<u64>,
    pub completed: Option<u64>,
    pub duration: Option<u64>,
    pub timeout_ms: Option<u64>,
    /// The elements of an all-to-all's inputs and outputs.
    pub exchanged: (u64, u64),
}

macro_rules! keys {
    ($($key:ident: $($name:literal)|+,)*) => {
        #[derive(Clone, Copy)]
        enum Key { $($key,)* Other }

        impl Key {
            fn named(name: &str) -> Self {
                match name { $($($name)|+ => Self::$key,)* _ => Self::Other }
            }
        }
    };
}

keys! {
    Record: "record_id",
    GroupId: "pg_id",
    Group: "process_group",
    Collective: "collective_seq_id" | "seq_id",
    Transfer: "p2p_seq_id",
    Name: "profiling_name",
    Inputs: "input_sizes",
    Outputs: "output_sizes",
    Dtypes: "input_dtypes",
    State: "state",
    Retired: "retired",
    Created: "time_created_ns",
    Started: "time_discovered_started_ns",
    Completed: "time_discovered_completed_ns",
    Duration: "duration_ms",
    Timeout: "timeout_ms",
    Thread: "thread_name",
    Frames: "frames",
}

/// What tells one call from another, with texts by their numbers.
#[derive(PartialEq, Eq, Hash)]
struct CallKey {
    name: u32,
    dtype: Option<u32>,
    shapes: Shapes,
    frames: [Option<Frame>; 2],
    in_backward: bool,
}

/// What an entry says apart from its numbers.
#[derive(Clone, Copy)]
struct Description {
    places: Places,
    call: usize,
    exchanged: (u64, u64),
    state: State,
    /// The rank's own number for its group, and the group's place.
    group: (Option<u64>, usize),
}

/// For each key, where its value stands among an entry's items.
#[derive(Clone, Copy)]
struct Places([u16; Key::Other as usize + 1]);

impl Places {
    #[inline(always)]
    fn value(&self, key: Key, entry: &Dict<'_>) -> Value {
        entry.item(self.0[key as usize].into())
    }
}

struct Reader<'t> {
    tree: &'t Tree,
    dump: Dump,
    /// What each text means as an entry's key.
    keys: Vec<Key>,
    stacks: Stacks<'t>,
    /// By an entry's name, once it was seen: nothing if it is not NCCL's.
    kinds: Vec<Option<Option<OpKind>>>,
    calls: FxHashMap<CallKey, usize>,
    /// By the dict that some entries are copies of.
    descriptions: Vec<Option<Description>>,
    groups: Groups<'t>,
}

pub fn read(tree: &Tree, root: Value) -> Result<Dump, String> {
    let [config, entries] = ["pg_config", "entries"].map(|key| tree.get(root, key));
    if !matches!(config, Value::Dict(_)) && !matches!(entries, Value::List(_)) {
        return Err("it has neither `entries` nor `pg_config`".into());
    }
    let text = |key| tree.text(tree.get(root, key));
    let layout = text("version").and_then(|version| version.parse::<Version>().ok());
    let dump = Dump {
        nccl: text("comm_lib_version").or(text("nccl_version")).and_then(|version| version.parse().ok()),
        may_drift: layout.is_some_and(|layout| !layout.since(9, 0)),
        ..Dump::default()
    };
    let mut reader = Reader {
        tree,
        dump,
        keys: tree.texts.iter().map(|text| Key::named(text)).collect(),
        stacks: Stacks::new(tree),
        kinds: vec![None; tree.texts.len()],
        calls: FxHashMap::default(),
        descriptions: Vec::new(),
        groups: Groups::new(tree),
    };
    reader.groups.read_config(config)?;
    reader.dump.entries.reserve(tree.list(entries).len());
    tree.list(entries).iter().try_for_each(|&entry| reader.read_entry(entry))?;
    reader.groups.read_statuses(tree.get(root, "pg_status"));
    Ok(Dump { groups: reader.groups.all, ..reader.dump })
}

impl Reader<'_> {
    fn read_entry(&mut self, entry: Value) -> Result<(), String> {
        let tree = self.tree;
        let entry = &tree.dict(entry);
        let known =
            entry.original.and_then(|original| self.descriptions.get(original as usize).copied().flatten());
        let description = if known.is_some() { known } else { self.describe(entry)? };
        let Some(Description { places, call, exchanged, state, group }) = description else { return Ok(()) };
        let value = |key: Key| places.value(key, entry);
        let number = |key: Key| tree.number(value(key));
        // The JSON form has 0 for a time that is unknown.
        let time = |key: Key| number(key).filter(|&nanos| nanos > 0).map(|nanos| nanos / 1000);
        let entry = RawEntry {
            record: number(Key::Record).unwrap_or(self.dump.entries.len() as u64),
            group: match (number(Key::GroupId), group) {
                (id, (known, place)) if id == known => place,
                (id, _) => self.groups.of_entry(id, value(Key::Group))?,
            },
            call,
            collective: number(Key::Collective).ok_or("an entry has no sequence number")?,
            transfer: number(Key::Transfer).unwrap_or(0),
            state,
            is_retired: value(Key::Retired) == Value::True,
            created: time(Key::Created).unwrap_or(0),
            started: time(Key::Started),
            completed: time(Key::Completed),
            duration: match value(Key::Duration) {
                Value::Float(millis) => Some(u64::from((f32::from_bits(millis) * 1000.0) as u32)),
                _ => number(Key::Duration).map(|millis| millis.min(1 << 22) * 1000),
            },
            timeout_ms: number(Key::Timeout).filter(|&millis| millis > 0),
            exchanged,
        };
        self.dump.entries.push(entry);
        Ok(())
    }

    /// Nothing if it is not NCCL's.
    #[inline(never)]
    fn describe(&mut self, entry: &Dict<'_>) -> Result<Option<Description>, String> {
        let tree = self.tree;
        let mut places = Places([u16::MAX; Key::Other as usize + 1]);
        for (place, (key, _)) in (1..u16::MAX).step_by(2).zip(entry.pairs()) {
            if let Value::Text(key) = key {
                places.0[self.keys[key as usize] as usize] = place;
            }
        }
        let value = |key: Key| places.value(key, entry);
        let Value::Text(name) = value(Key::Name) else { return Err("an entry names no operation".into()) };
        let Some(kind) = self.kind_of(name) else { return Ok(None) };
        let state = match tree.text(value(Key::State)).map(|state| &**state) {
            Some("completed") => State::Completed,
            Some("started") => State::Started,
            Some("scheduled") => State::Scheduled,
            _ => return Err("an entry has no state".into()),
        };
        let mut shapes = shapes::read(tree, value(Key::Inputs));
        let mut exchanged = (0, 0);
        if kind == OpKind::Receive && shapes.is_empty() {
            shapes = shapes::read(tree, value(Key::Outputs));
        } else if kind == OpKind::AllToAll {
            exchanged = (elements(&shapes), elements(&shapes::read(tree, value(Key::Outputs))));
            shapes.clear();
        }
        let key = CallKey {
            name,
            dtype: if let [Value::Text(dtype), ..] = *tree.list(value(Key::Dtypes)) {
                Some(dtype)
            } else {
                None
            },
            shapes,
            frames: self.stacks.user_frames(value(Key::Frames)),
            in_backward: tree.text(value(Key::Thread)).is_some_and(|name| name.starts_with("pt_autograd")),
        };
        let id = tree.number(value(Key::GroupId));
        let group = (id, self.groups.of_entry(id, value(Key::Group))?);
        let description = Some(Description { places, call: self.call_of(key), exchanged, state, group });
        if let Some(original) = entry.original.map(|original| original as usize) {
            self.descriptions.resize(self.descriptions.len().max(original + 1), None);
            self.descriptions[original] = description;
        }
        Ok(description)
    }

    /// Gloo's entries have no events, and so no state.
    fn kind_of(&mut self, name: u32) -> Option<OpKind> {
        let text = &self.tree.texts[name as usize];
        let kind = || (!text.starts_with("gloo:")).then(|| parse_name(text).0.kind);
        *self.kinds[name as usize].get_or_insert_with(kind)
    }

    fn call_of(&mut self, key: CallKey) -> usize {
        if let Some(&place) = self.calls.get(&key) {
            return place;
        }
        let name = &self.tree.texts[key.name as usize];
        self.dump.is_hooked |= hooked::is_its_entry(name);
        let (named, peer) = parse_name(name);
        let [source, caller] = key.frames.map(|frame| Some(self.stacks.source_line(frame?)));
        let has_inputs = !key.shapes.is_empty();
        let operation = Operation {
            size: has_inputs.then(|| elements(&key.shapes)),
            shape: has_inputs.then(|| shapes::in_words(&key.shapes).into()),
            dtype: key.dtype.map(|dtype| clip(&self.tree.texts[dtype as usize], LONGEST_TEXT).into()),
            source,
            caller,
            in_backward: key.in_backward,
            ..named
        };
        self.dump.calls.push((operation, peer));
        self.calls.insert(key, self.dump.calls.len() - 1);
        self.dump.calls.len() - 1
    }
}

/// `nccl:all_reduce`, `nccl:send 0->1` or `nccl:recv 0<-3`.
fn parse_name(text: &str) -> (Operation, Option<Rank>) {
    let text = clip(text, LONGEST_TEXT);
    let own = text.split_once(':').map_or(text, |(_, own)| own);
    let (name, ends) = own.split_once(' ').unwrap_or((own, ""));
    let peer =
        ends.rsplit(['>', '-']).next().and_then(|peer| peer.parse().ok()).filter(|&peer| peer < Rank::LIMIT);
    (Operation::named(name), peer.map(Rank))
}
