//! Communicators, links, rings and runs, as `show` and the report give them.

use serde_json::{Value, json};

use crate::common::{column, run, run_on};
use crate::{analyze, gist, rule_sample};

const SPLIT: &str = "samples/simulated/jobs/comm-split.log.gz";

fn show(view: &str, lines: &[String]) -> Value {
    run_on(&format!("show {view} --format json"), lines.join("\n")).json()
}

fn line(host: u32, pid: u32, message: &str) -> String {
    format!("node{host}:{pid}:{pid} [0] NCCL INFO {message}")
}

fn init(host: u32, pointer: &str, rank: u32, nranks: u32, id: u32) -> [String; 2] {
    let head = format!(
        "ncclCommInitRank comm {pointer} rank {rank} nranks {nranks} cudaDev 0 nvmlDev 0 busId 1000 commId {id:#x}"
    );
    ["START", "COMPLETE"].map(|stage| line(host, 1, &format!("{head} - Init {stage}")))
}

#[test]
fn splits_without_ids_are_told_apart_by_parent_count_and_color() {
    let comms = run(&format!("show comms --format json {SPLIT}")).json();
    assert_eq!(column(&comms, "nranks").join(" "), "16 8 8 2 2 2 2 2 2 2 2");
    assert_eq!(column(&comms, "nranks"), column(&comms, "seen"));
    assert_eq!(comms[1]["parent"], comms[0]["id"]);
}

#[test]
fn an_id_that_a_large_job_uses_again_names_a_second_communicator() {
    let first = (0..2100).flat_map(|rank| init(rank, "0xa0", rank, 2100, 0x77));
    let other = (0..2).flat_map(|rank| init(rank + 5, "0xb0", rank, 2, 0x11));
    let again = (1..2100).flat_map(|rank| init(rank, "0xc0", rank, 2100, 0x77));
    let report = analyze(first.chain(other).chain(again).collect::<Vec<_>>().join("\n"));
    let found: Vec<_> = report.communicators.iter().map(|comm| (comm.id.as_str(), comm.ranks_seen)).collect();
    assert_eq!(found, [("0x77", 2100), ("0x11", 2), ("0x77#2", 2099)]);
}

#[test]
fn ranks_show_their_nic_and_filters_narrow_them() {
    let ranks = run(&format!("show ranks --format json --host gpu02 --rank 9,3 {SPLIT}")).json();
    assert_eq!(
        (ranks.as_array().unwrap().len(), &ranks[0]["rank"], &ranks[0]["nics"]),
        (1, &json!(9), &json!(["mlx5_1"]))
    );
    let csv = run(&format!("show links --format csv --comm 4 {SPLIT}")).stdout;
    assert_eq!(csv.lines().count(), 3, "{csv}");
    assert!(
        csv.starts_with("communicator,nranks,from,to,transport,")
            && csv.lines().skip(1).all(|row| row.contains(",2,") && row.contains(",NET,"))
    );
    run(&format!("show ranks --host gpu2 {SPLIT}")).assert_refused("did you mean `gpu02`?");
}

#[test]
fn a_reused_pointer_is_a_new_communicator() {
    let destroy = line(0, 1, "comm 0xa0 rank 0 nranks 1 cudaDev 0 busId 1000 - Destroy COMPLETE");
    let log = [&init(0, "0xa0", 0, 1, 7)[..], &[destroy], &init(0, "0xa0", 0, 1, 7)].concat();
    let comms = show("comms", &log);
    assert_eq!(
        (column(&comms, "id"), column(&comms, "state")),
        (vec!["0x7".into(), "0x7#2".into()], vec!["destroyed".into(), "up".into()])
    );
}

#[test]
fn a_late_link_goes_to_the_communicator_that_it_fits_not_the_latest() {
    let link = |to: u32| line(0, 1, &format!("Channel 00/0 : 0[0] -> {to}[0] [send] via NET/IB/0"));
    let inits = [init(0, "0xa0", 0, 8, 1), init(0, "0xb0", 0, 2, 2)].concat();
    let links = show("links", &[&inits[..], &[link(5), link(1)]].concat());
    let rows: Vec<_> = links
        .as_array()
        .unwrap()
        .iter()
        .map(|row| (row["to"].as_u64().unwrap(), row["nranks"].as_u64().unwrap(), row["ambiguous"] == true))
        .collect();
    assert_eq!(rows, [(5, 8, false), (1, 2, true)]);
}

#[test]
fn a_ring_longer_than_its_listing_is_rebuilt_from_links() {
    let order: Vec<u32> = (0..31).map(|step| step * 7 % 31).collect();
    let listing: String = order[..20].iter().map(|rank| format!(" {rank:3}")).collect();
    let mut log = vec![line(0, 1, &format!("Channel 00/01 :{listing}"))];
    for (index, &rank) in order.iter().enumerate() {
        log.push(line(
            rank,
            1,
            &format!("Channel 00 : {rank}[1000] -> {}[1000] [send] via NET/IB/0", order[(index + 1) % 31]),
        ));
        log.push(line(
            rank,
            1,
            &format!("comm 0xa0 rank {rank} nranks 31 cudaDev 0 busId 1000 - Init COMPLETE"),
        ));
    }
    let rings = show("rings", &log);
    assert_eq!((&rings[0]["order"], &rings[0]["partial"]), (&json!(order), &json!(false)));
}

#[test]
fn communicators_without_ids_are_grouped_by_their_links() {
    let rank = |host: u32, rank: u32| {
        let link = format!("Channel 00 : {rank}[{rank}000] -> {0}[{0}000] via P2P/IPC", 1 - rank);
        let done = format!("comm 0xa0 rank {rank} nranks 2 cudaDev {rank} busId {rank}000 - Init COMPLETE");
        [line(host, 10 + rank, &link), line(host, 10 + rank, &done)]
    };
    let comms = show("comms", &[rank(1, 0), rank(2, 1), rank(2, 0), rank(1, 1)].concat());
    assert_eq!(column(&comms, "hosts"), ["node1", "node2"]);
    assert_eq!(column(&comms, "ambiguous"), ["false", "false"]);
}

#[test]
fn a_restart_with_the_same_process_ids_is_a_second_run() {
    let log = rule_sample("rank-straggler.fires")
        + &rule_sample("nccl-version-unknown.near-miss").replace("0x5eed0001", "0x5eed0002");
    let report = analyze(log.clone());
    assert_eq!(
        report.runs.iter().map(|run| run.verdict.to_string()).collect::<Vec<_>>(),
        ["failed", "healthy"]
    );
    assert_eq!((gist(&report).as_str(), report.job.processes), ("failed; rank-straggler node03 2", 4));
    assert_eq!(run_on("analyze --run last", &log).status, 0);
    run_on("analyze --run 3", &log).assert_refused("the inputs hold 2 runs");
}

#[test]
fn calls_and_settings_are_listed() {
    let ops = run("show ops --format json --rank 1 samples/captured/jobs/mismatch.log.gz").json();
    assert_eq!(ops[0]["calls"], json!({"AllReduce": 5, "Broadcast": 1}));
    let env =
        run("show env --format json samples/composed/rules/setting-differs-between-hosts.fires.log").json();
    assert_eq!(column(&env, "hosts"), ["node[01,03]", "node02"]);
}
