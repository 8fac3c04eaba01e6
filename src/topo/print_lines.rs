//! The two kinds of line in a `=== System` print: entries of the tree, and path rows.

use super::model::CpuMaker;

/// The low 56 bits of an id; the byte above them numbers the host.
const LOCAL_ID: u64 = (1 << 56) - 1;

/// `GPU/0-1b000`, or in older releases `GPU/1B000`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Name<'a> {
    pub kind: &'a str,
    pub host: u64,
    pub id: u64,
}

impl<'a> Name<'a> {
    pub fn parse(word: &'a str) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (kind, id) = word.split_once('/')?;
        let (host, id) = match id.split_once('-') {
            Some((host, id)) => (hex(host)?, hex(id)?),
            None => (hex(id)? >> 56, hex(id)? & LOCAL_ID),
        };
        // NUMA node -1 spills its sign into the host's byte.
        Some(Self { kind, host: if id == LOCAL_ID && host >= 0xff { 0 } else { host }, id })
    }
}

/// One line of the tree: `+ PCI[24.0] - GPU/0-1b000 (3)`, or a bare `CPU/0-0 (1/1/2)`.
pub(super) struct Entry<'a> {
    /// The column of the `+`, the link's type and its bandwidth.
    pub link: Option<(usize, &'a str, f32)>,
    pub column: usize,
    pub name: Name<'a>,
    pub extras: Vec<&'a str>,
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let bare = line.trim_start();
        let (link, node) = match bare.strip_prefix("+ ") {
            Some(rest) => {
                let (kind, rest) = rest.split_once('[')?;
                let (bandwidth, node) = rest.split_once("] - ")?;
                let bandwidth = bandwidth.trim().parse().ok().filter(|bw: &f32| (0.0..1e6).contains(bw))?;
                (Some((line.chars().count() - bare.chars().count(), kind, bandwidth)), node)
            }
            None => (None, bare),
        };
        let (word, rest) = node.trim_end().split_once(' ').unwrap_or((node.trim_end(), ""));
        let extras = match rest.strip_prefix('(') {
            Some(inner) => inner.split_once(')')?.0.split('/').collect(),
            None if rest.is_empty() => Vec::new(),
            None => return None,
        };
        Some(Self {
            link,
            column: line.chars().count() - node.chars().count(),
            name: Name::parse(word)?,
            extras,
        })
    }

    pub fn extra<N: std::str::FromStr>(&self, index: usize) -> Option<N> {
        self.extras.get(index)?.parse().ok()
    }

    pub fn maker(&self) -> CpuMaker {
        match (self.extra::<i32>(0), self.extra::<i32>(1)) {
            (Some(1), Some(1)) => CpuMaker::Intel(self.extra(2).unwrap_or(1)),
            (Some(1), Some(2)) => CpuMaker::Amd,
            (Some(1), Some(3)) => CpuMaker::Zhaoxin { yongfeng: self.extra(2) == Some(1) },
            (Some(2), _) => CpuMaker::Power,
            (Some(3), _) => CpuMaker::Arm,
            _ => CpuMaker::Unknown,
        }
    }
}

/// One cell of a path row: `NET/0-1 (5/48.0/PXN)`.
pub(super) struct Cell<'a> {
    pub name: Name<'a>,
    pub hops: u32,
    pub kind: &'a str,
}

/// Reads `GPU/0-1b000 :GPU/0-1b000 (0/5000.0/LOC) ...` as far as it goes; NCCL cuts long rows anywhere.
pub(super) fn parse_row(row: &str) -> Option<(Name<'_>, impl Iterator<Item = Cell<'_>>)> {
    let (source, cells) = row.trim().split_once(" :")?;
    let source = Name::parse(source).filter(|name| matches!(name.kind, "GPU" | "NET"))?;
    let cells = cells.split_inclusive(')').map_while(|cell| {
        let (name, path) = cell.trim().strip_suffix(')')?.split_once(" (")?;
        let mut fields = path.split('/');
        Some(Cell { name: Name::parse(name)?, hops: fields.next()?.parse().ok()?, kind: fields.nth(1)? })
    });
    Some((source, cells))
}
