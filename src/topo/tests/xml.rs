//! The lenient reader, for topology and graph files.

use super::{first_row, machine, sample};
use crate::topo::graph_file::ChannelGpu;
use crate::topo::{Channel, GraphFile, ReadError, Topology, TopologySource, sniff};
use crate::types::{InputKind, Rank, Text};

fn read(xml: &str) -> Result<Topology, ReadError> {
    Topology::from_xml(&Text::new("topo.xml", xml))
}

#[test]
fn editors_and_pastes_change_nothing() {
    let clean = sample("dgx1-v100");
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}<?xml version=\"1.0\"?>\r\n{}", clean.replace('\n', "\r\n").replace("  ", "\t")),
        format!("Here is my dump:\n```xml\n{clean}```\nThanks!"),
        format!("root@gpu01:~# cat <topo.xml\n{clean}root@gpu01:~# "),
        format!("<!-- a <system> of 8 GPUs -->\n{}", clean.replace('"', "'")),
        clean.replace("  ", "\u{a0}\u{a0}").replace("/>", " />"),
        clean.replace('\n', ""),
        crate::text::decode(&utf16).into_owned(),
    ] {
        let topology = machine(&variant);
        assert_eq!(topology.damage, None);
        assert_eq!(first_row(&topology), "NVL NVL NVL NVL NVB NVB NVB PIX PHB SYS SYS");
        assert_eq!(sniff(&variant), Some(InputKind::NcclTopology));
    }
}

#[test]
fn a_file_cut_anywhere_is_marked() {
    let whole = sample("amd-2-consumer-gpus");
    for end in 1..whole.trim_end().len() {
        assert!(read(&whole[..end]).ok().is_none_or(|topology| topology.damage.is_some()), "cut at {end}");
    }
    let half: String = sample("dgx1-v100").split_inclusive('\n').take(20).collect();
    let topology = machine(&half);
    assert_eq!((topology.gpus.len(), topology.damage.unwrap().at.line), (2, 20));
}

#[test]
fn elided_and_doubled_files_are_marked() {
    let whole = sample("dgx1-v100");
    assert!(machine(&whole.replacen("<nic>", "...\n<nic>", 1)).damage.unwrap().reason.contains("not XML"));
    assert!(machine(&whole.repeat(2)).damage.unwrap().reason.contains("second <system>"));
}

#[test]
fn limits_are_refusals_and_entities_stay_text() {
    let deep = format!("<system><cpu>{}", "<pci>".repeat(100_000));
    assert!(matches!(read(&deep), Err(ReadError::TooLarge { most: 64, .. })));
    let wide = format!("<system><cpu>{}", "<pci/>".repeat(100_001));
    assert!(matches!(read(&wide), Err(ReadError::TooLarge { most: 100_000, .. })));
    let entity =
        "<!DOCTYPE x [<!ENTITY a \"bomb\">]>\n<system><cpu><nic><net name=\"&a;\"/></nic></cpu></system>";
    assert_eq!(machine(entity).nets[0].label(), "&a;");
}

#[test]
fn hosts_are_told_apart_even_without_hashes() {
    let fused = sample("gb200-2-trays");
    let redacted = regex::Regex::new("host_hash=\"\\w+\"").unwrap().replace_all(&fused, "host_hash=\"XXX\"");
    for topology in [machine(&fused), machine(&redacted)] {
        let gpu = topology.gpu_at(1, "0018:01:00.0".parse().unwrap()).unwrap();
        assert_eq!((topology.hosts.len(), gpu.rank), (2, Some(Rank(6))));
        assert_eq!(topology.cpu_of(gpu).cores.to_string(), "72-143");
    }
}

#[test]
fn a_skeleton_names_devices_by_class() {
    let topology = machine(include_str!("../../../samples/composed/topo/vm-skeleton.xml"));
    assert_eq!((topology.origin, first_row(&topology).as_str()), (TopologySource::Skeleton, "PHB PIX PHB"));
}

#[test]
fn rccl_links_count_as_nvlinks() {
    let gpu = |own: u8, far: u8| {
        format!(
            "<pci busid=\"0000:0{own}:00.0\" class=\"0x120000\"><gpu rank=\"{own}\" sm=\"304\" gcn=\"gfx942\">\
             <xgmi target=\"0000:0{far}:00.0\" count=\"1\" tclass=\"0x120000\"/></gpu></pci>"
        )
    };
    let topology = machine(&format!(
        "<system version=\"2\"><cpu numaid=\"0\">{}{}</cpu></system>",
        gpu(1, 2),
        gpu(2, 1)
    ));
    assert_eq!((topology.is_rccl, first_row(&topology).as_str()), (true, "NVL"));
}

#[test]
fn other_xml_and_logs_are_not_topologies() {
    let quoted = format!("gpu01:7:7 [0] NCCL INFO Loading topology\n{}", sample("dgx1-v100"));
    for head in [
        &quoted,
        "<?xml version=\"1.0\" ?>\n<nvidia_smi_log>\n<gpu id=\"0\">",
        "<system>Be brief.</system>",
        "",
    ] {
        assert_eq!(sniff(head), None);
    }
}

#[test]
fn graph_xml_gives_channels() {
    let xml = "<graphs version=\"1\">\n<graph id=\"0\" pattern=\"4\">\n<channel><net dev=\"0x2\"/><gpu dev=\"0\"/>\
               <gpu dev=\"0x100000000000003\" rank=\"7\"/><net dev=\"0xa\"/></channel>\n</graph>\n</graphs>";
    let gpus =
        vec![ChannelGpu { host: 0, dev: 0, rank: None }, ChannelGpu { host: 1, dev: 3, rank: Some(Rank(7)) }];
    let file = GraphFile::from_xml(&Text::new("graph.xml", xml)).unwrap();
    assert_eq!(file.rings(), [Channel { net_in: Some(2), gpus, net_out: Some(10) }]);
    assert_eq!(sniff(xml), Some(InputKind::NcclGraph));
    assert_eq!(read(xml).unwrap_err(), ReadError::GraphXml);
}
