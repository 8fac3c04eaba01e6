//! Writes a host as nested DOT clusters.

use super::parts::{Far, Kind, Machine, Nest, numa_name};
use crate::render::dot::{looks, quote};
use crate::render::marks::Mark;
use crate::render::stroke::Colour;

/// `id` tells this host's nodes from another's.
pub fn host(id: &str, name: &str, mark: &Mark, machine: &Machine) -> String {
    let mut text = format!("subgraph cluster_{id} {{\ngraph [{}]\n", looks(name, name, mark, false));
    let mut count = 0;
    machine.numa_nodes.iter().for_each(|numa| nest(&mut text, id, &mut count, numa));
    for link in &machine.fast_links {
        let far = match link.far {
            Far::Gpu(peer) => machine.gpus[peer].0.clone(),
            Far::Numa(numa) => numa_name(numa),
            Far::Switches => "NVSwitch".to_owned(),
            Far::OtherHost => "other hosts".to_owned(),
        };
        let [from, to] = [&machine.gpus[link.gpu].0, &far].map(|end| quote(&format!("{id} {end}")));
        if !matches!(link.far, Far::Gpu(_)) {
            text += &format!("{to} [label={}]\n", quote(&far));
        }
        let (kind, colour) =
            if link.is_c2c { ("C2C", Colour::GOLD) } else { (machine.fabric, Colour::GREEN) };
        text += &format!(
            "{from} -> {to} [dir=none color=\"{colour}\" label={}]\n",
            quote(&format!("{kind} {}", link.amount()))
        );
    }
    text + "}\n"
}

fn nest(text: &mut String, id: &str, count: &mut usize, part: &Nest) {
    *count += 1;
    let label = [std::slice::from_ref(&part.name), &part.facts].concat().join("\n");
    let attributes = looks(&label, &label, &part.mark, false);
    if part.children.is_empty() {
        let node = if part.kind == Kind::Gpu { part.name.clone() } else { count.to_string() };
        *text += &format!("{} [{attributes}]\n", quote(&format!("{id} {node}")));
    } else {
        *text += &format!("subgraph cluster_{id}_{count} {{\ngraph [{attributes}]\n");
        part.children.iter().for_each(|child| nest(text, id, count, child));
        *text += "}\n";
    }
}
