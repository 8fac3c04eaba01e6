//! Devices that fall short of their peers, and near misses.

use super::{machine, sample};

#[test]
fn healthy_machines_have_no_shortfall() {
    for name in ["hgx-h100", "hgx-a100", "dgx1-v100", "gb200-2-trays", "h100-nvl-pairs", "gh200-quad"] {
        let topology = machine(&sample(name));
        assert!(topology.nvlink_shortfalls().is_empty() && topology.narrow_links().is_empty(), "{name}");
        assert!(topology.flat_virtual_sign().is_none(), "{name}");
    }
    assert!(machine(&sample("vm-flat-pci")).flat_virtual_sign().is_some());
}

#[test]
fn an_idle_gpu_is_not_narrow_but_a_gpu_at_x8_is() {
    let with_link = |link: &str| {
        let xml = sample("hgx-h100").replacen(
            "link_speed=\"32.0 GT/s PCIe\" link_width=\"16\">\n        <gpu",
            &format!("{link}><gpu"),
            1,
        );
        assert_ne!(xml, sample("hgx-h100"));
        machine(&xml).narrow_links().len()
    };
    assert_eq!(with_link("link_speed=\"2.5 GT/s PCIe\" link_width=\"16\""), 0);
    assert_eq!(with_link("link_speed=\"2.5 GT/s PCIe\" link_width=\"8\""), 1);
    assert_eq!(with_link("link_speed=\"16.0 GT/s PCIe\" link_width=\"16\""), 1);
}

#[test]
fn a_cut_does_not_take_away_nvlinks() {
    let whole = sample("hgx-h100");
    assert!(machine(&whole[..whole.rfind("<nvlink").unwrap()]).nvlink_shortfalls().is_empty());
    let fewer = machine(&whole.replacen("count=\"5\"", "count=\"3\"", 1));
    assert_eq!(
        fewer.nvlink_shortfalls().iter().map(|short| short.amounts).collect::<Vec<_>>(),
        [(16.0, 18.0)]
    );
}

#[test]
fn a_busy_gpu_at_x8_is_found_among_idle_ones() {
    let link = |speed: &str, width: u8| {
        format!("link_speed=\"{speed} GT/s PCIe\" link_width=\"{width}\">\n        <gpu")
    };
    let xml = sample("hgx-h100")
        .replacen(&link("32.0", 16), &link("32.0", 8), 1)
        .replace(&link("32.0", 16), &link("2.5", 16));
    assert_eq!(
        machine(&xml).narrow_links().iter().map(|narrow| narrow.slot.link.width).collect::<Vec<_>>(),
        [Some(8)]
    );
}
