//! Text in, model out. What the commands print is tested through the binary, in `tests/topology`.

mod health;
mod matrix;
mod predict;
mod print;
mod xml;

use super::{Prediction, Settings, Topology};
use crate::types::Text;

fn sample(name: &str) -> String {
    let path = format!("{}/samples/simulated/topo/{name}.xml", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

fn machine(xml: &str) -> Topology {
    Topology::from_xml(&Text::new("topo.xml", xml)).unwrap()
}

fn predict<'a>(topology: &'a Topology, version: &str, variables: &[(&str, &str)]) -> Prediction<'a> {
    let mut settings = Settings::new(version.parse().unwrap());
    variables.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    Prediction::new(topology, settings)
}

/// The path types from the first GPU to every other GPU, then to every port.
fn first_row(topology: &Topology) -> String {
    let prediction = predict(topology, "2.30.7", &[]);
    let gpu = &topology.gpus[0];
    let gpus = topology.gpus[1..].iter().map(|peer| prediction.path(gpu, peer).kind);
    let nets =
        topology.nets.iter().filter_map(|net| prediction.to_net(gpu, net)).map(|route| route.path.kind);
    gpus.chain(nets).map(|kind| kind.name()).collect::<Vec<_>>().join(" ")
}
