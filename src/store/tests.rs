//! What format 1 promises, and what its reader refuses.

use super::decode::kind;
use crate::grammar::Field;
use crate::scan::{Call, CallKind, Pointer};
use crate::summary::CallLog;
use crate::types::Rank;
use crate::{Analysis, Input};

const HEADER: &str = r#"{"ncclscope_summary":1,"written_by":"0.1.0"}"#;
const FILE: &str = r#"{"file":{"path":"a","node":"n","bytes":9,"nccl_lines":1,"unrecognised_lines":0,"damaged_lines":0,"skipped_lines":0}}"#;
const PROCESS: &str = r#"{"process":{"host":"n","pid":1,"first":[1,0],"lines":1}}"#;

/// The reason for which these lines are refused, after checking that none of them was used.
fn refusal(lines: &[&str]) -> String {
    let report = Analysis::new().input(Input::bytes("s", lines.join("\n"))).run().unwrap();
    assert_eq!((report.inputs.len(), report.unreadable.len()), (0, 1), "{lines:?}");
    report.unreadable[0].reason.clone()
}

fn step(what: &str) -> String {
    format!(r#"{{"step":{{"quote":[1,0,0,0],"thread":1,"what":{what}}}}}"#)
}

#[test]
fn a_newer_format_is_refused_whatever_follows_its_number() {
    assert!(
        refusal(&["{\"ncclscope_summary\":3\0binary"])
            .contains("format 3, and this ncclscope reads up to format 2")
    );
}

#[test]
fn an_event_of_a_later_release_is_named() {
    let fact = r#"{"fact":{"sign":"from-the-future","fields":[],"message":0,"location":0}}"#;
    assert!(refusal(&[HEADER, fact, r#"{"end":1}"#]).contains("(`from-the-future`); upgrade"));
}

#[test]
fn a_key_of_a_later_release_is_ignored() {
    let lines = [HEADER, FILE, &PROCESS.replace("\"pid\"", "\"new\":[],\"pid\""), r#"{"end":2}"#].join("\n");
    let report = Analysis::new().input(Input::bytes("s", lines)).run().unwrap();
    assert_eq!((report.job.processes, report.unreadable), (1, vec![]));
}

#[test]
fn a_status_that_was_stored_with_fewer_fields_still_names_the_straggler() {
    let analysis = Analysis::new().input(Input::path("samples/captured/jobs/straggler.log.gz"));
    let (gathered, _) = analysis.gather(&analysis.pool().unwrap());
    let summary = zstd::decode_all(&super::encode(&gathered, &[], &"n".into()).unwrap()[..]).unwrap();
    let shorten = |line: &str| {
        let mut record: serde_json::Value = serde_json::from_str(line).unwrap();
        if record["fact"]["sign"] != "progress" {
            return line.to_owned();
        }
        let fields = record["fact"]["fields"].as_array_mut().unwrap();
        fields.retain(|field| field[0] != "count" && field[0] != "sequence");
        record.to_string()
    };
    let older: Vec<_> = str::from_utf8(&summary).unwrap().lines().map(shorten).collect();
    assert!(older.concat().contains(r#""sign":"progress""#));
    let report = Analysis::new().input(Input::bytes("s", older.join("\n"))).run().unwrap();
    assert_eq!(report.findings, analysis.run().unwrap().findings);
}

#[test]
fn records_that_are_lost_or_out_of_place_are_noticed() {
    assert!(refusal(&[HEADER, FILE]).contains("ends too early"));
    assert!(refusal(&[HEADER, FILE, r#"{"end":2}"#]).contains("records are missing"));
    assert!(refusal(&[HEADER, PROCESS]).contains("line 2: it belongs to no file"));
    assert!(refusal(&[HEADER, FILE, &step(r#"{"topology":0}"#)]).contains("no process"));
    assert!(refusal(&[HEADER, FILE, r#"{"line":[1,"x"]}"#]).contains("no document"));
    assert!(refusal(&[HEADER, FILE, r#"{"end":1}"#, "more"]).contains("line 4: no summary starts like this"));
}

#[test]
fn indices_and_sizes_are_checked() {
    let layout = |rank, nranks| {
        step(&format!(
            r#"{{"layout":{{"comm":1,"rank":{rank},"nranks":{nranks},"nodes":1,"local_ranks":1,"mnnvl":false}}}}"#
        ))
    };
    for (record, why) in [
        (step(r#"{"topology":1}"#), "a text that is not there"),
        (
            r#"{"remark":{"fact":0,"count":1,"quote":[1,0,0,0],"last_offset":0}}"#.into(),
            "a fact that is not there",
        ),
        (layout(8, 8), "out of range"),
        (layout(0, i32::MAX), "out of range"),
        (step(r#"{"ring-list":{"channels":[1,0],"ranks":[]}}"#), "rank 0"),
        (
            step(r#"{"calls":{"comm":1,"nranks":2,"totals":[],"collectives":5,"history":0,"kept":[]}}"#),
            "out of order",
        ),
        (PROCESS.replace("\"lines\":1", "\"lines\":18446744073709551615"), "too large"),
    ] {
        assert!(refusal(&[HEADER, FILE, PROCESS, &record, r#"{"end":3}"#]).contains(why), "{record}");
    }
}

#[test]
fn the_members_of_all_recordings_are_limited_together() {
    let recording = |size: u32| {
        let group = serde_json::json!({
            "name": "0", "description": "", "members": [[0, 0, size]], "lanes": [], "synchronized": 0,
            "whole": true, "drift": false, "timed": false, "spans": [], "exchanges": []
        });
        let recording = serde_json::json!({
            "source": "flight-recorder", "moving": false, "waited": [0, 0], "groups": [group], "entries": [],
            "upcoming": []
        });
        format!(r#"{{"recording":{recording}}}"#)
    };
    let small = recording(1);
    let largest = recording(4 * Rank::LIMIT);
    let reason = refusal(&[HEADER, FILE, &small, &largest, r#"{"end":3}"#]);
    assert!(reason.contains("line 4: the recordings' groups are too large"), "{reason}");
}

#[test]
fn the_hash_of_calls_never_changes() {
    let mut log = CallLog::new(Pointer(1), 2);
    let names = "AllReduce AllGather ReduceScatter Broadcast Reduce AlltoAll AllToAll Gather Scatter Send";
    for (count, name) in (1000..).zip(names.split(' ')) {
        log.add(
            &Call { kind: CallKind::named(name.as_bytes()), count, datatype: 7, reduction: 1, root: 3 },
            1,
            None,
        );
    }
    assert_eq!((log.collectives, log.history), (9, 592_611_860));
}

/// Names may be added. One that is renamed must still be read under its old name.
#[test]
fn every_name_that_was_ever_stored_is_known() {
    let kinds = "
        version driver-version bootstrap network ib-devices virtual-nic socket-devices ofi-provider
        net-device-count affinity setting fabric tuning dma-buf nvls-available gdr-nic-enabled
        gdr-nic-disabled gdr-pair-enabled gdr-pair-too-far gdr-unsupported p2p-denied diagnostic harmless
        plugin-not-found plugin-broken verbs-missing no-ib-device ib-device-unusable collnet-failed
        nvls-fallback nvlink-degraded setting-ignored topo-file-missing port-error connect-retry
        unknown-warning unwind cuda-failure cuda-alloc-failed duplicate-gpu shm-full shm-attach-failed
        no-interface no-network connect-failed wrong-socket-type version-mismatch bootstrap-garbled
        size-mismatch setting-refused xml-invalid xml-too-large nvls-bind-failed imex-broken
        memory-lock-failed queue-pair-failed completion-error link-layer-mismatch fabric-error other-error
        peer-closed echo environment-echo lines-dropped mig-device finished traceback exception last-error
        nccl-exception cuda-exception torch-out-of-memory timeout async-error progress heartbeat-lost
        store-timeout fingerprint-mismatch exited signalled node-failed cancelled host-out-of-memory
        kernel-out-of-memory xid collective-stack recorder-dump";
    let fields = "
        channel channels nvls_channels connector from to rank nranks device nvml color key nodes local_ranks
        mnnvl count datatype reduction root status vendor_code code pid signal sequence enqueued group_rank
        size state task from_device to_device comm bus id parent clique direction op name algorithm protocol
        chosen near allowed route stage list value version cuda network peer nic gid reason path host group
        uuid";
    assert_eq!(kinds.split_whitespace().find(|name| kind(name).is_none()), None);
    assert_eq!(fields.split_whitespace().find(|name| name.parse::<Field>().is_err()), None);
}
