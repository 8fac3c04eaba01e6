//! A table against what its hardware should give.

use serde_json::json;

use super::*;

const A100: &str = "NVIDIA A100-SXM4-80GB";
const CARD: &str = "NVIDIA A100 80GB PCIe";

fn reasons(text: impl AsRef<str>, flags: &str) -> String {
    column(&table(text, flags)["reasons"], "text").join("; ")
}

#[test]
fn healthy_machines_are_as_expected_and_half_of_that_is_low() {
    for (test, flags) in [
        (Test::new("all_gather", 1, 8, 365.0), ""),
        (Test::new("all_reduce", 1, 8, 164.0).on("NVIDIA H800"), ""),
        (Test::new("all_reduce", 1, 8, 316.0).on("AMD Instinct MI300X"), ""),
        (Test::new("sendrecv", 1, 8, 46.0).on("AMD Instinct MI300X"), ""),
        (Test::new("all_reduce", 1, 2, 47.0).on("AMD Instinct MI300X"), ""),
        (Test::new("all_gather", 10, 4, 196.0), " --nics 8x400"),
        (Test::new("all_gather", 2, 8, 365.0), " --nics 32x100"),
        (Test::new("alltoall", 4, 1, 45.0), " --nics 8x400"),
        (Test::new("all_reduce", 8, 4, 36.0).on(A100), " --nics 2x200"),
        // PCIe Gen4 carries less than this NIC could.
        (Test::new("all_reduce", 2, 1, 25.0).on(A100), " --nics 8x400"),
    ] {
        assert_eq!(judgement(test.text(), flags), "as-expected", "{}", test.text());
        let halved = Test { plateau: test.plateau / 2.0, ..test };
        assert_eq!(judgement(halved.text(), flags), "low", "{}", halved.text());
    }
}

#[test]
fn what_may_be_healthy_is_unknown_and_names_what_would_settle_it() {
    let small = Test { sizes: 20..=27, ..Test::new("all_reduce", 1, 8, 300.0) };
    for (text, flags, command) in [
        (Test::new("all_gather", 2, 8, 23.0).text(), "", "ncclscope bandwidth - --nics 8x400"),
        (small.text(), "", "all_reduce_perf -b 256M -e 8G -f 2"),
        (Test::new("all_reduce", 1, 2, 70.0).on(A100).text(), "", "nvidia-smi topo -m"),
        (Test::new("all_reduce", 1, 4, 9.0).on("Tesla V100-SXM2-32GB").text(), "", "nvidia-smi topo -m"),
        (Test::new("all_reduce", 1, 8, 2.6).on(CARD).text(), "", "--pcie 4x16"),
        (Test::new("all_reduce", 1, 8, 30.0).on("NVIDIA Graphics Device").text(), "", "--gpu"),
        (Test::new("sendrecv", 10, 8, 15.0).text(), " --nics 8x400", "all_gather_perf"),
        (Test::new("all_gather", 4, 4, 190.0).on("NVIDIA GB200").text(), " --nics 4x400", "NCCL_DEBUG=INFO"),
        (Test::new("all_gather", 4, 8, 370.0).text(), " --nics 8x100", "NCCL_DEBUG=INFO"),
        (Test::new("alltoall", 2, 4, 8.5).on(A100).text(), " --nics 2x200", "ncclscope diff"),
        // Two GPUs of eight may share one of four NICs.
        (Test::new("all_gather", 4, 2, 11.5).on(A100).text(), " --nics 4x100", "ncclscope diff"),
        (
            Test::new("all_reduce", 1, 8, 200.0).logged(&["NCCL_ALGO set by environment to Tree"]),
            "",
            "-u NCCL_ALGO",
        ),
        (
            Test::new("all_reduce", 1, 8, 20.0).text().replace("Rank  7 Group  0", "Rank  7 Group  1"),
            "",
            "NCCL_TESTS_SPLIT",
        ),
        (Test::new("all_reduce", 1, 2, 20.0).text().replace("0000:2a", "0000:18"), "", "--gpus-per-node"),
    ] {
        let found = table(&text, flags);
        assert_eq!(found["judgement"], "unknown", "{text}");
        assert!(found["settle"]["command"].as_str().unwrap().contains(command), "{found}");
    }
}

#[test]
fn flags_and_the_sites_settings_supply_what_the_table_lacks() {
    assert_eq!(judgement(Test::new("all_reduce", 1, 8, 30.0).on("").text(), " --gpu mi355x"), "low");
    assert_eq!(judgement(Test::new("all_reduce", 1, 8, 2.6).on(CARD).text(), " --pcie 4x16"), "low");
    assert_eq!(judgement(Test::new("all_reduce", 1, 8, 2.6).on(CARD).text(), " --pcie 3x4"), "as-expected");
    assert_eq!(judgement(text_of(GOOD), " --min 380,alltoall=80"), "low");
    assert_eq!(judgement(text_of(SLOW), " --min 380,all_gather=180"), "as-expected");

    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("site.toml");
    std::fs::write(&config, "format = 1\n[expect]\nnics = \"8x400\"\n").unwrap();
    assert_eq!(judgement(text_of(SLOW), &format!(" --config {}", config.display())), "low");
    assert_eq!(
        judgement(text_of(SLOW), &format!(" --config {} --nics 8x200", config.display())),
        "as-expected"
    );
}

#[test]
fn the_log_states_the_nics() {
    let device = |index, speed| {
        format!("NET/IB : Made virtual device [{index}] name=mlx5_{index} speed={speed} ndevs=1")
    };
    let devices: Vec<_> =
        (0..9).map(|index| device(index, if index < 8 { 200_000 } else { 25_000 })).collect();
    let devices: Vec<_> = devices.iter().map(String::as_str).collect();
    let on_aws = ["NET/OFI Running on p4d.24xlarge platform, topology file /opt/p4d.xml"];
    for (messages, healthy, top) in [(&devices[..], 180.0, 200.0), (&on_aws[..], 44.0, 50.0)] {
        let found = table(Test::new("all_gather", 2, 8, healthy).on(A100).logged(messages), "");
        assert_eq!((&found["judgement"], &found["expected"]["to"]), (&json!("as-expected"), &json!(top)));
        assert_eq!(
            judgement(Test::new("all_gather", 2, 8, healthy / 2.0).on(A100).logged(messages), ""),
            "low"
        );
    }
}

#[test]
fn ibstat_states_the_nics_that_are_up() {
    let port = |index, state| format!("CA 'mlx5_{index}'\n\tPort 1:\n\t\tState: {state}\n\t\tRate: 200\n");
    let ports: String = (0..6).map(|index| port(index, if index < 4 { "Active" } else { "Down" })).collect();
    assert_eq!(table(ports + &Test::new("all_gather", 2, 8, 95.0).text(), "")["expected"]["to"], 100.0);
}

#[test]
fn a_matrix_shows_which_gpus_share_links() {
    let matrix =
        |link| format!("\tGPU0\tGPU1\tCPU Affinity\nGPU0\t X \t{link}\t0-15\nGPU1\t{link}\t X \t0-15\n");
    let test = Test::new("all_reduce", 1, 2, 72.0).on(A100).text();
    let found = table(matrix("NV4") + &test, "");
    assert_eq!((&found["judgement"], &found["expected"]["to"]), (&json!("as-expected"), &json!(100.0)));
    assert_eq!(judgement(matrix("NV12") + &test, ""), "low");
    assert_eq!(judgement(matrix("NV12") + &Test::new("all_reduce", 1, 2, 19.0).on(CARD).text(), ""), "low");
}

#[test]
fn a_dump_is_cut_where_two_ports_share_a_link() {
    let gpu = |index, bus| {
        format!(
            r#"<pci busid="0000:{bus}:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
               <gpu dev="{index}" sm="80" rank="{index}" gdr="1"/></pci>"#
        )
    };
    let port = |index| {
        format!(
            r#"<pci busid="0000:40:00.{index}" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
               <nic><net name="mlx5_{index}" dev="{index}" speed="100000" gdr="1"/></nic></pci>"#
        )
    };
    let devices = [gpu(0, "18"), gpu(1, "2a"), port(0), port(1)].concat();
    let folder = tempfile::tempdir().unwrap();
    let dump = folder.path().join("topo.xml");
    std::fs::write(
        &dump,
        format!(r#"<system version="1"><cpu numaid="0" affinity="ff" arch="arm64">{devices}</cpu></system>"#),
    )
    .unwrap();
    let found = table(Test::new("all_gather", 4, 2, 12.0).on(CARD).text(), &format!(" {}", dump.display()));
    assert_eq!((&found["judgement"], &found["expected"]["to"]), (&json!("as-expected"), &json!(15.75)));
    assert_eq!(found["expected"]["limit"], "pcie");
}

#[test]
fn a_low_figure_hints_at_its_cause() {
    for (plateau, hint) in [
        (48.0, "one NIC of the 8"),
        (190.0, "half the NICs"),
        (100.0, "PCIe Gen3 x16"),
        (3.0, "TCP"),
        (38.0, "run at 40 Gb/s"),
        (53.0, "run at 56 Gb/s"),
    ] {
        assert!(
            reasons(Test::new("all_gather", 4, 8, plateau).text(), " --nics 8x400").contains(hint),
            "{hint}"
        );
    }
    assert!(reasons(Test::new("all_reduce", 1, 8, 22.0).text(), "").contains("as if NVLink were not used"));
}

#[test]
fn the_log_shows_what_held_a_run_back() {
    let p2p_off = ["NCCL_P2P_DISABLE set by environment to 1."];
    assert!(
        reasons(Test::new("all_reduce", 1, 2, 4.2).on(CARD).logged(&p2p_off), "")
            .contains("NCCL_P2P_DISABLE")
    );
    assert_eq!(judgement(Test::new("all_reduce", 1, 2, 4.2).on(CARD).logged(&p2p_off), ""), "low");
    assert_eq!(
        judgement(Test::new("all_reduce", 1, 2, 4.2).on("NVIDIA GeForce RTX 4090").logged(&p2p_off), ""),
        "unknown"
    );

    let staged = [
        "comm 0x10 rank 0 nranks 2 cudaDev 0 nvmlDev 0 busId 18000 commId 0x6a1f - Init START",
        "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0",
    ];
    let without_gdr = |plateau| Test::new("all_reduce", 2, 1, plateau).logged(&staged);
    assert!(reasons(without_gdr(14.0), "").contains("GPUDirect RDMA"));
    // The second fills a NIC of 100 Gb/s.
    assert_eq!([14.0, 12.0].map(|plateau| judgement(without_gdr(plateau), "")), ["low", "unknown"]);

    // Until the NICs are known, the warning is that of the cause.
    let severity = |flags: &str| {
        let report = run_on(&format!("analyze --format json{flags}"), without_gdr(14.0)).json();
        let mut findings = report["findings"].as_array().unwrap().iter();
        findings.find(|finding| finding["rule"] == "bandwidth-low").unwrap()["severity"].clone()
    };
    assert_eq!(["", " --expect nics=1x400"].map(severity), ["note", "warning"]);
    assert_eq!(run_on("bandwidth", without_gdr(14.0)).status, 1);
}

#[test]
fn an_all_reduce_far_under_an_all_gather_is_low_on_any_nics() {
    let after_all_gather =
        |plateau| Test::new("all_reduce", 4, 8, plateau).text() + &Test::new("all_gather", 4, 8, 95.0).text();
    assert_eq!([60.0, 90.0].map(|plateau| judgement(after_all_gather(plateau), "")), ["low", "unknown"]);
}

#[test]
fn a_collapse_and_a_two_host_all_reduce_are_pointed_out() {
    let test = Test::new("all_reduce", 2, 8, 470.0);
    let slow_row = Test { plateau: 200.0, ..test.clone() }.row(1 << 33).concat();
    let found = table(test.text().replace(&test.row(1 << 33).concat(), &slow_row), "");
    assert_eq!(
        (&found["judgement"], &found["collapse"]["size"]),
        (&json!("as-expected"), &json!(1u64 << 33))
    );
    assert!(found["notes"].to_string().contains("does not test the network"));
    assert_eq!(table(Test::new("all_reduce", 4, 8, 360.0).text(), "")["notes"], json!([]));
}
