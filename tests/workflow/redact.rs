//! `redact`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::common::sample_command;
use crate::{CRASH, HEALTHY, NO_GDR, column, run, run_on, text_of};

fn report(command: &str) -> Value {
    run(&format!("{command} --format json")).json()
}

/// What must be the same for an original and its copy.
fn judgement(report: &Value) -> String {
    let count = |list: &Value| list.as_array().unwrap().len();
    let findings = ["rule", "severity", "ranks"].map(|field| column(&report["findings"], field));
    // `check` judges a file, which has no verdict and no hosts.
    if let Some(loads) = report.get("loads") {
        return format!("loads: {loads} {findings:?}");
    }
    format!("{} {findings:?} {} hosts", report["verdict"], count(&report["job"]["hosts"]))
}

/// Redacts a file or a folder into the empty `folder`, and returns the copy's path.
fn redacted(original: &Path, folder: &Path) -> PathBuf {
    let outcome = run(&format!("redact {} -o {}", original.display(), folder.display()));
    assert_eq!(outcome.status, 0, "{}: {}", original.display(), outcome.stderr);
    if original.is_dir() {
        folder.to_owned()
    } else {
        folder.read_dir().unwrap().next().unwrap().unwrap().path()
    }
}

#[track_caller]
fn assert_redacts(pairs: &[(&str, &str)]) {
    let (lines, expected): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    assert_eq!(run_on("redact", lines.join("\n")).stdout.lines().collect::<Vec<_>>(), expected);
}

#[track_caller]
fn assert_analyzed_alike(original: &Path, copy: &Path) {
    let judged = |path: &Path| judgement(&report(&format!("analyze {}", path.display())));
    assert_eq!(judged(copy), judged(original), "{}", original.display());
}

#[test]
fn every_rules_sample_is_judged_alike() {
    let mut judged = 0;
    for entry in fs::read_dir("samples/composed/rules").unwrap() {
        let original = entry.unwrap().path();
        let name = original.file_name().unwrap().to_str().unwrap();
        let Some((rule, _)) = name.split_once(".fires") else { continue };
        // Flight-recorder dumps are refused.
        if original.join("rank_0.json").exists() {
            continue;
        }
        let folder = tempfile::tempdir().unwrap();
        let copy = redacted(&original, folder.path());
        let command = sample_command(rule, &original);
        if command != format!("analyze {}", original.display()) {
            assert_analyzed_alike(&original, &copy);
        }
        let before = report(&command);
        let after = report(&sample_command(rule, &copy));
        assert_eq!(judgement(&after), judgement(&before), "{name}");
        assert!(
            column(&after["findings"], "rule").contains(&rule.to_owned()),
            "{rule} is silent on the copy"
        );
        judged += 1;
    }
    assert!(judged > 50, "{judged} samples");
}

#[test]
fn whole_jobs_and_archives_are_judged_alike() {
    for original in [NO_GDR, CRASH, "samples/composed/archives"].map(Path::new) {
        let folder = tempfile::tempdir().unwrap();
        assert_analyzed_alike(original, &redacted(original, folder.path()));
    }
}

#[test]
fn hosts_are_found_wherever_they_are_named() {
    assert_redacts(&[
        ("kestrel07:1:1 [0] NCCL INFO x", "host03:1:1 [0] NCCL INFO x"),
        ("srun: error: osprey: task 3: Killed", "srun: error: host06: task 3: Killed"),
        ("waiting for osprey and kestrel11", "waiting for host06 and host05"),
        ("nodes are kestrel[07-08]", "nodes are host[03-04]"),
        (
            "Connection closed by remote peer falcon.lab.acme<4711>",
            "Connection closed by remote peer host01.site1.example<4711>",
        ),
        (
            "via gate2.hpc.acme.org, see https://docs.nvidia.com/x",
            "via host02.site2.example, see https://docs.nvidia.com/x",
        ),
    ]);
}

#[test]
fn a_host_that_only_a_diagnostic_or_a_launcher_names_is_replaced() {
    assert_redacts(&[
        (
            "[INFO] net bw: same-nic rank 3 (heron): 96.4 Gbit/s",
            "[INFO] net bw: same-nic rank 3 (host01): 96.4 Gbit/s",
        ),
        ("ping RPC timeout from osprey after 120s", "ping RPC timeout from host02 after 120s"),
    ]);
}

#[test]
fn an_everyday_word_is_replaced_only_as_a_host() {
    assert_redacts(&[
        (
            "node:1:1 [0] NCCL INFO Attribute arch of node cpu",
            "host01:1:1 [0] NCCL INFO Attribute arch of node cpu",
        ),
        ("node1:2:2 [0] NCCL INFO x", "host02:2:2 [0] NCCL INFO x"),
        ("NUMA node1 CPU(s): 8-15", "NUMA node1 CPU(s): 8-15"),
    ]);
}

#[test]
fn spliced_names_are_replaced_and_still_repaired() {
    let line = "rack7-tray12:77:77 [0] NCCL INFO Connected all rings\n";
    let log = format!("{}done{line}{}step rack7-tr{line}{}", line.repeat(9), &line[3..], &line[..10]);
    let copy = run_on("redact", log).stdout;
    assert!(!copy.contains("k7") && !copy.contains("tray") && copy.contains("donehost01:77"), "{copy}");
    assert_eq!(run_on("analyze --format json", copy).json()["job"]["hosts"].to_string(), r#"["host01"]"#);
}

#[test]
fn a_short_name_is_replaced_in_a_cut_prefix_and_after_a_clock() {
    let line = "pika:77:77 [0] NCCL INFO Connected all rings\n";
    let copy =
        run_on("redact", format!("{}topika{line}topika:{line}topika:7{line}12345.67{line}", line.repeat(20)))
            .stdout;
    assert!(!copy.contains("pika") && !copy.contains("host02"), "{copy}");
}

#[test]
fn addresses_keep_their_class_and_their_subnet() {
    assert_redacts(&[
        (
            "eth0:10.4.1.7<0> 10.4.1.9 10.4.2.7 8.8.4.4 10.4.1.7",
            "eth0:240.1.1.1<0> 240.1.1.2 240.1.2.1 240.2.1.1 240.1.1.1",
        ),
        ("127.0.1.1 172.17.0.2 169.254.3.1 0.0.0.0 ::1", "127.0.1.1 172.17.0.2 169.254.3.1 0.0.0.0 ::1"),
        ("cali12ab34cd:fe80::a288:c2ff:fe03:1%cali12ab34cd<0>", "cali12ab34cd:fe80::1%cali12ab34cd<0>"),
        ("eth1:2620:10d:c0a8::7<0> ::ffff:10.4.1.9", "eth1:2001:db8:0:1::1<0> ::ffff:240.1.1.2"),
        ("0000:0000:0000:0000:0000:ffff:0a04:0107", "0000:0000:0000:0000:0000:ffff:f001:0101"),
        ("ROCm version : 6.4.0.0 c10::Error 0000:1b:00.0", "ROCm version : 6.4.0.0 c10::Error 0000:1b:00.0"),
    ]);
}

#[test]
fn hardware_ids_keep_their_shape_their_equality_and_zero() {
    assert_redacts(&[
        ("MIG-5c89852c-d268-c3f3-1b07-005d5ae1dc3f", "MIG-00000000-0000-0000-0000-000000000001"),
        ("fabric UUID 0.0 cliqueId 0x0", "fabric UUID 0.0 cliqueId 0x0"),
        ("fabric UUID 9a4c0f31.77e1b2 cliqueId 0x7ffe", "fabric UUID 00000000.000002 cliqueId 0x7ffe"),
        (r#"<net guid="0x3e747c0003c288a0"/>"#, r#"<net guid="0x0000000000000003"/>"#),
        ("NET/0-0 (0/3e747c0003c288a0/1/50.0)", "NET/0-0 (0/0000000000000003/1/50.0)"),
        ("link/ether a0:88:c2:03:00:7c", "link/ether 00:00:00:00:00:04"),
    ]);
}

#[test]
fn people_and_secrets_go_and_look_alikes_stay() {
    assert_redacts(&[
        (r#"File "/home/mira/llm/train.py", run by mira"#, r#"File "/folder1/train.py", run by person2"#),
        (
            "/scratch/p42/env/lib/site-packages/torch/a.py /home/mira",
            "/folder2/site-packages/torch/a.py /folder3",
        ),
        ("mail mira.k@acme.org", "mail person1@site.example"),
        (
            "HF_TOKEN=abcdef --api-key xyz123 https://a:b@c/d",
            "HF_TOKEN=secret1 --api-key secret2 https://secret3@c/d",
        ),
        (r#"{"password": "two words"}"#, r#"{"password": "secret4"}"#),
        (
            "max_tokens=4096 token=None NCCL_IB_PKEY=1 /dev/shm/x",
            "max_tokens=4096 token=None NCCL_IB_PKEY=1 /dev/shm/x",
        ),
    ]);
}

#[test]
fn the_list_names_hosts_and_never_secrets() {
    let list = run("redact samples/composed/site/private.log").stderr;
    assert!(list.contains("kestrel07 -> host02") && list.contains("replaced 1 secret"), "{list}");
    assert!(!list.contains("not-a-real-token"));
}

#[test]
fn a_name_cut_by_a_container_runtime_is_replaced() {
    let time = "2026-03-02T09:14:00.0Z stdout";
    let log = format!("{time} P \x1b[36mkest\n{time} F rel07:1:1 [0] NCCL INFO x\n");
    assert_eq!(run_on("redact", log).stdout, "host01:1:1 [0] NCCL INFO x\n\n");
}

#[test]
fn a_dump_describes_the_same_machines() {
    let original = "samples/simulated/topo/gb200-2-trays.xml";
    let copy = run(&format!("redact {original}")).stdout;
    for id in ["c288a0", "1642421096e905c7", "b409e9705eb2ffb0"] {
        assert!(text_of(original).contains(id) && !copy.contains(id), "{id}");
    }
    let paths = |topo: Value| [topo["gpu_gpu"].clone(), topo["gpu_net"].clone()];
    let before = run(&format!("topo --format json {original}")).json();
    assert_eq!(paths(run_on("topo --format json -", copy).json()), paths(before));
}

#[test]
fn files_are_renamed_packed_and_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().display();
    fs::create_dir(folder.path().join("in")).unwrap();
    fs::copy(HEALTHY, folder.path().join("in/nccl.gpu02.log.gz")).unwrap();
    fs::write(folder.path().join("in/notes.txt"), "project zebra ran on gpu01").unwrap();
    run(&format!("redact {root}/in")).assert_refused("name a new folder");
    run(&format!("redact {root}/in -o {root}/in")).assert_refused("new or empty folder");
    run(&format!("redact {root}/in/notes.txt -o {root}/in/notes.txt")).assert_refused("is an input");
    assert_eq!(run(&format!("redact {root}/in --also zebra -o {root}/out")).status, 0);
    assert_eq!(
        fs::read_to_string(folder.path().join("out/notes.txt")).unwrap(),
        "project host03 ran on host01"
    );
    run(&format!("redact {HEALTHY} -o {root}/copy.gz"));
    let plain = fs::read_to_string(folder.path().join("out/nccl.host02.log")).unwrap();
    assert!(text_of(folder.path().join("copy.gz")) == plain);
}

#[test]
fn logins_are_replaced_wherever_a_script_echoes_them() {
    assert_redacts(&[
        (
            "+ wandb login --relogin 00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee",
            "+ wandb login --relogin secret1",
        ),
        ("--comet_key 11c0ffee00c0ffee00c0ffee --input_key text", "--comet_key secret2 --input_key text"),
        ("  hf_token ........ swordfish", "  hf_token ........ secret3"),
        ("  eos_token ........ 50256", "  eos_token ........ 50256"),
        ("+ podman login -u account_a -p 'made-up'", "+ podman login -u person1 -p 'secret4'"),
        ("+ sshpass -p invented ssh x; mkdir -p out", "+ sshpass -p secret5 ssh x; mkdir -p out"),
        (
            "wandb: Currently logged in as: account_b (group_b)",
            "wandb: Currently logged in as: person2 (person3)",
        ),
        ("UserId=account_c(1001) uid=1001(account_c)", "UserId=person4(1001) uid=1001(person4)"),
    ]);
}

#[test]
fn a_host_is_replaced_in_capitals_and_an_address_with_dashes() {
    assert_redacts(&[
        ("kestrel07:1:1 [0] NCCL INFO x 10.2.3.4", "host01:1:1 [0] NCCL INFO x 240.1.1.1"),
        ("KESTREL07 is 10-2-3-4.team.pod.cluster.local", "host01 is 240-1-1-1.site1.example"),
        ("saved run-2025-10-02-03-04", "saved run-2025-10-02-03-04"),
    ]);
}
