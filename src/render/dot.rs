//! Writes pictures in Graphviz's DOT language.

use super::diagram::{Block, Diagram, Route, channel_names};
use super::marks::Mark;
use super::sheet::Picture;
use super::stroke::Stroke;
use crate::types::words::printable;

/// A DOT string. Line feeds break the label; Graphviz would read `\N` and `&lt;` as more than text.
pub fn quote(text: &str) -> String {
    let line = |line| printable(line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", text.split('\n').map(line).collect::<Vec<_>>().join(r"\n"))
}

/// DOT has no charts, so it gets their numbers.
pub fn listing(id: &str, lines: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = lines.map(|line| quote(&(line + "\n"))).collect();
    format!("{id} [label={}]\n", lines.join(" +\n"))
}

pub fn graph(picture: &Picture) -> String {
    let faults = picture.faults.iter().map(|(rule, summary)| format!("(!) {rule}: {summary}"));
    let lines = [picture.title.clone(), picture.subtitle.clone()]
        .into_iter()
        .chain(faults)
        .chain(picture.notes.clone());
    let label = quote(&lines.collect::<Vec<_>>().join("\n"));
    format!(
        "digraph ncclscope {{\ngraph [label={label} labelloc=t fontname=Helvetica bgcolor=white]\n\
         node [shape=box style=rounded fontname=Helvetica]\nedge [fontname=Helvetica fontsize=10]\n{}}}\n",
        picture.dot
    )
}

/// The attributes of a node or a cluster.
pub fn looks(label: &str, tooltip: &str, mark: &Mark, is_absent: bool) -> String {
    let style = if is_absent { "dotted" } else { "rounded" };
    let (label, colour, width) = match mark.is_faulty() {
        true => (format!("{label}\n(!) {}", mark.rules().join(", ")), "#d92525", 3),
        false => (label.to_owned(), "#7d8b9e", 1),
    };
    format!(
        "label={} tooltip={} style={style} color=\"{colour}\" penwidth={width}",
        quote(&label),
        quote(tooltip)
    )
}

/// Each edge names its transport, since a DOT graph has no legend.
pub fn edge(from: &str, to: &str, route: &Route) -> String {
    let style = match route.stroke {
        Stroke::Gap => "dotted dir=none",
        Stroke::Unlogged => "dotted",
        Stroke::Shm | Stroke::Staged | Stroke::Tcp => "dashed",
        Stroke::Gdr | Stroke::Mnnvl => "bold",
        Stroke::Planned | Stroke::P2p => "solid",
    };
    let code = if route.stroke > Stroke::Planned { route.stroke.code() } else { "" };
    let label = quote(format!("{code} {}", route.nic_label()).trim());
    let colour = route.stroke.colour();
    format!(
        "{from} -> {to} [label={label} tooltip={} color=\"{colour}\" style={style}]\n",
        quote(route.stroke.meaning())
    )
}

pub fn diagrams(diagrams: &[Diagram]) -> String {
    let mut text = String::new();
    for (number, diagram) in diagrams.iter().enumerate() {
        let id = |block: usize| format!("d{number}_b{block}");
        let end = |block: usize, slot| {
            if diagram.blocks[block].open { format!("{}_{slot}", id(block)) } else { id(block) }
        };
        let label = if diagram.channels.end() == 0 { String::new() } else { channel_names(diagram.channels) };
        text +=
            &format!("subgraph cluster_d{number} {{\ngraph [label={} color=\"#d5dae1\"]\n", quote(&label));
        text.extend(diagram.blocks.iter().enumerate().map(|(index, own)| block(&id(index), own)));
        for hop in &diagram.hops {
            text +=
                &edge(&end(hop.wire.from, hop.from_slot), &end(hop.wire.to, hop.to_slot), &hop.wire.route);
        }
        text += "}\n";
    }
    text
}

fn block(id: &str, block: &Block) -> String {
    let whole = |label: &str| {
        looks(label, crate::types::words::clip(&block.tooltip(), 600), &block.mark, block.is_absent())
    };
    if !block.open {
        let note = if block.mark.is_faulty() { String::new() } else { block.note() };
        return format!("{id} [{}]\n", whole(format!("{}\n{note}", block.label()).trim_end()));
    }
    let mut text = format!("subgraph cluster_{id} {{\ngraph [{}]\n", whole(&block.label()));
    for (index, slot) in block.slots.iter().enumerate() {
        text += &format!(
            "{id}_{index} [{}]\n",
            looks(&slot.name(), &slot.tooltip(), &slot.mark, slot.host.is_none())
        );
    }
    text.extend(
        block
            .wires
            .iter()
            .map(|wire| edge(&format!("{id}_{}", wire.from), &format!("{id}_{}", wire.to), &wire.route)),
    );
    text + "}\n"
}
