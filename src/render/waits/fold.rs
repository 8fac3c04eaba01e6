//! Folds ranks that wait alike into boxes, in rows by their distance from where the waits end.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::progress::{Hang, Progress};
use crate::render::font::{many, shorten};
use crate::render::marks::{Mark, Marks};
use crate::types::{Rank, host_list, rank_list};

const MOST_IN_A_ROW: usize = 4;
const MOST_ROWS: usize = 8;
const LONGEST_RANKS: usize = 16;
const LONGEST_HOSTS: usize = 24;

/// What makes ranks of one row alike.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Idle,
    Stuck,
    Unknown,
    /// The place in the cycle.
    Round(usize),
    /// The sort of group, the operation, its number and its line.
    Waits(String, String, Option<u64>, Option<String>),
    Others,
}

#[derive(Debug)]
pub struct Fold {
    pub ranks: Vec<Rank>,
    pub title: String,
    pub hosts: String,
    /// What they do, and the line of the program.
    pub state: String,
    pub line: Option<String>,
    pub mark: Mark,
    pub is_absent: bool,
    /// It stands for more ranks than `ranks`.
    pub is_unlisted: bool,
    /// The boxes that they wait for, by row and place.
    pub targets: BTreeSet<(usize, usize)>,
}

type Row = Vec<(Likeness, Vec<Rank>)>;

/// The first row has the ends; for a cycle, in its order.
pub fn rows(progress: &Progress, hang: &Hang, marks: &Marks<'_>) -> Vec<Vec<Fold>> {
    let (places, towards) = place_ranks(progress, hang);
    let mut rows = Vec::<BTreeMap<_, Vec<Rank>>>::new();
    for (rank, (row, likeness)) in places {
        let (row, likeness) = if row < MOST_ROWS { (row, likeness) } else { (MOST_ROWS, Likeness::Others) };
        rows.resize_with(rows.len().max(row + 1), BTreeMap::new);
        let stands_out =
            !matches!(likeness, Likeness::Round(_) | Likeness::Others) && marks.of_rank(rank).is_faulty();
        rows[row].entry((!stands_out, likeness)).or_default().push(rank);
    }
    let rows = rows
        .into_iter()
        .map(|row| narrowed(row.into_iter().map(|((_, likeness), ranks)| (likeness, ranks)).collect()));

    let mut boxes = BTreeMap::new();
    let mut folds = Vec::<Vec<Fold>>::new();
    for (number, mut row) in rows.enumerate() {
        let above = |ranks: &[Rank]| {
            ranks.iter().filter_map(|rank| boxes.get(towards.get(rank)?).copied()).collect::<BTreeSet<_>>()
        };
        // Each box goes under those that it points to, so that few arrows cross.
        if number > 0 {
            row.sort_by_cached_key(|(_, ranks)| above(ranks).into_iter().collect::<Vec<_>>());
        }
        let fold = |(likeness, ranks): (Likeness, Vec<Rank>)| Fold {
            targets: above(&ranks),
            ..describe(progress, hang, marks, &likeness, ranks)
        };
        let row: Vec<_> = row.into_iter().map(fold).collect();
        for (place, fold) in row.iter().enumerate() {
            boxes.extend(fold.ranks.iter().map(|&rank| (rank, (number, place))));
        }
        folds.push(row);
    }
    folds
}

/// Each rank's row and likeness, and the rank that it waits for.
fn place_ranks(
    progress: &Progress,
    hang: &Hang,
) -> (BTreeMap<Rank, (usize, Likeness)>, BTreeMap<Rank, Rank>) {
    let mut places = BTreeMap::new();
    for (ranks, likeness) in
        [(&hang.idle, Likeness::Idle), (&hang.stuck, Likeness::Stuck), (&hang.suspects, Likeness::Unknown)]
    {
        places.extend(ranks.iter().map(|&rank| (rank, (0, likeness.clone()))));
    }
    let cycle = hang.cycle.as_ref();
    let mut next_in_cycle = BTreeMap::new();
    if let Some(cycle) = cycle {
        places.clear();
        for (place, &(own, wait)) in cycle.path.iter().enumerate() {
            let within =
                hang.waits[wait].waiters.iter().filter(|rank| cycle.ranks.binary_search(rank).is_ok());
            for &rank in within.chain([&own]) {
                places.entry(rank).or_insert((0, Likeness::Round(place)));
            }
            next_in_cycle.insert(wait, cycle.path[(place + 1) % cycle.path.len()].0);
        }
    }
    let mut hops: Vec<_> = hang.hops.iter().collect();
    hops.sort_by_key(|(_, hop)| hop.distance);
    let mut towards = BTreeMap::new();
    for (&rank, hop) in hops {
        let next = hop.towards.or(next_in_cycle.get(&hop.wait).copied());
        let row = next.map_or(Some(0), |next| Some(places.get(&next)?.0 + 1));
        let Some(row) = row else { continue };
        if places.contains_key(&rank) {
            continue;
        }
        let wait = &hang.waits[hop.wait];
        let entry = progress.entry(wait.example);
        let group = &progress.groups[wait.group];
        let sort = if group.description.is_empty() {
            group.members.len().to_string()
        } else {
            group.description.to_string()
        };
        let line = entry.operation.source.as_ref().map(ToString::to_string);
        places
            .insert(rank, (row, Likeness::Waits(sort, entry.operation.title().into(), entry.number(), line)));
        towards.extend(next.map(|next| (rank, next)));
    }
    (places, towards)
}

fn narrowed(mut row: Row) -> Row {
    if row.len() > MOST_IN_A_ROW {
        let mut rest: Vec<_> = row.drain(MOST_IN_A_ROW - 1..).flat_map(|(_, ranks)| ranks).collect();
        rest.sort_unstable();
        row.push((Likeness::Others, rest));
    }
    row
}

fn describe(
    progress: &Progress,
    hang: &Hang,
    marks: &Marks<'_>,
    likeness: &Likeness,
    ranks: Vec<Rank>,
) -> Fold {
    let first = ranks[0];
    let (state, line) = match likeness {
        Likeness::Idle if hang.came_late => ("came after the others had timed out".to_owned(), None),
        Likeness::Idle => {
            let [last, last_in_program] = progress.last_entries(first);
            let last = match last {
                Some(last) if ranks.len() == 1 => {
                    Some(format!("; last in {}", progress.entry_name(first, last)))
                }
                _ => None,
            };
            let line = last_in_program.and_then(|entry| entry.operation.source.as_ref());
            (
                format!("waits for nobody{}", last.unwrap_or_default()),
                line.map(|line| format!("after {}", line.short())),
            )
        }
        Likeness::Stuck => {
            let entry = progress.ranks[&first].recording.pending().next();
            let name = entry.map_or(String::new(), |entry| progress.entry_name(first, entry));
            (
                format!("the GPU has not started {name}"),
                entry.and_then(|entry| Some(entry.operation.source.as_ref()?.short())),
            )
        }
        Likeness::Unknown if ranks.len() > 1 => ("nothing is known of them".to_owned(), None),
        Likeness::Unknown => ("nothing is known of it".to_owned(), None),
        Likeness::Others => ("in other waits".to_owned(), None),
        Likeness::Round(_) | Likeness::Waits(..) => describe_waits(progress, hang, &ranks),
    };
    let is_unlisted = *likeness == Likeness::Unknown && progress.omits_unseen;
    let list = rank_list(ranks.iter().copied());
    let hosts: BTreeSet<_> = ranks.iter().filter_map(|&rank| progress.host(rank)).collect();
    let host_names = host_list(hosts.iter().copied());
    Fold {
        title: match ranks.len() {
            _ if is_unlisted => "most ranks".to_owned(),
            1 => format!("rank {list}"),
            count if list.len() > LONGEST_RANKS => many(count, "rank"),
            _ => format!("ranks {list}"),
        },
        hosts: if hosts.len() > 1 && host_names.len() > LONGEST_HOSTS {
            many(hosts.len(), "host")
        } else {
            shorten(&host_names, 64)
        },
        state,
        line,
        mark: Mark::all(&ranks.iter().map(|&rank| marks.of_rank(rank)).collect::<Vec<_>>()),
        is_absent: *likeness == Likeness::Unknown,
        is_unlisted,
        targets: BTreeSet::new(),
        ranks,
    }
}

fn describe_waits(progress: &Progress, hang: &Hang, ranks: &[Rank]) -> (String, Option<String>) {
    let waits: BTreeSet<_> = ranks.iter().filter_map(|rank| Some(hang.hops.get(rank)?.wait)).collect();
    let Some(wait) = waits.first().map(|&wait| &hang.waits[wait]) else { return ("waits".into(), None) };
    let entry = progress.entry(wait.example);
    let operation = &entry.operation;
    let groups: BTreeSet<_> = waits.iter().map(|&wait| hang.waits[wait].group).collect();
    let what = entry.number().map_or(operation.title().to_owned(), |number| {
        format!("collective {number} ({})", operation.title())
    });
    let state = match &*progress.groups[wait.group].description {
        _ if waits.len() == 1 => format!("in {}", progress.wait_name(wait)),
        _ if groups.len() == 1 => format!("in {what}{}", progress.of_group(wait.group)),
        "" => format!("in {what} of {}", many(groups.len(), "group")),
        description => format!("in {what} of {} ({description})", many(groups.len(), "group")),
    };
    let in_backward = operation.in_backward.then(|| "backward pass".to_owned());
    (state, operation.source.as_ref().map(|line| line.short()).or(in_backward))
}
