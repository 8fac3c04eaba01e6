//! Machines as NCCL sees them. Knows nothing about logs.
//!
//! Importers fill one [`Topology`], which holds hardware only. What depends on NCCL's release or
//! settings is worked out by a [`Prediction`].

mod check;
mod element;
mod error;
mod from_matrix;
mod from_print;
mod from_xml;
mod fusion;
mod graph_file;
mod health;
mod inventory;
mod model;
mod net_routes;
pub mod overlay;
mod path;
mod pci;
pub mod place;
mod predict;
mod print_lines;
mod settings;
mod strict;
#[cfg(test)]
mod tests;
mod trim;
pub mod view;
mod wiring;
mod xml;

pub use check::{Flaw, Problem, check};
pub use error::{Damage, ReadError};
pub use graph_file::{Channel, GraphFile};
pub use health::{NarrowLink, NvlinkShortfall};
pub use inventory::{Inventory, Item, Property};
pub use model::{Cpu, Gpu, Link, Net, Part, Slot, Topology, TopologySource};
pub use path::PathType;
pub use predict::{GpuRoute, Prediction};
pub use settings::{SettingError, Settings};
pub use trim::{HostChoice, HostSummary, TrimError, TrimMode, TrimOptions, Trimmed, pair, trim};
pub use xml::{MOST_BYTES, sniff};
