//! Folders, archives, summaries and pipes give one answer, which is that of `analyze`.

use serde_json::Value;

use crate::WEEK;
use crate::cluster::{Cluster, EXCEPTION, ecc_error, row, sound, words};
use crate::common::{column, run, run_on};

const JUDGED: &str = "verdict ending root_cause retry fingerprint drain";

#[test]
fn each_job_is_judged_as_analyze_judges_it_alone() {
    let report = run("jobs --format json samples/captured/jobs samples/simulated/jobs").json();
    let jobs = report["jobs"].as_array().unwrap();
    assert!(jobs.len() > 10);
    for job in jobs {
        let files: Vec<_> =
            job["files"].as_array().unwrap().iter().map(|file| file.as_str().unwrap()).collect();
        let alone = run(&format!("analyze --format json {}", files.join(" "))).json();
        assert_eq!(words(job, JUDGED), words(&alone, JUDGED), "{files:?}");
    }
}

fn essence(report: &Value) -> Vec<String> {
    let jobs = report["jobs"].as_array().unwrap().iter();
    let jobs = jobs.map(|job| words(job, &format!("id {JUDGED} hosts start end gpu_hours")));
    jobs.chain(["drain", "suspects", "recovered"].map(|list| column(&report[list], "host").concat()))
        .collect()
}

#[test]
fn an_archive_its_folder_and_their_summaries_agree() {
    let cluster = Cluster::new();
    let archive = std::fs::read(WEEK).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]))
        .unpack(cluster.0.path().join("logs"))
        .unwrap();
    let expected = essence(&cluster.report());
    assert_eq!(expected[100..], ["gpu04", "gpu11", "gpu07"]);

    assert_eq!(essence(&run_on("jobs --format json --threads 1", archive).json()), expected);
    assert_eq!(cluster.run("summarize logs -o week.ncclsum").status, 0);
    assert_eq!(essence(&cluster.run("jobs --format json week.ncclsum").json()), expected);
}

#[test]
fn a_summary_is_named_by_its_own_name_or_by_its_files() {
    let cluster = Cluster::new();
    cluster.write("a.log", sound("n1 n2")).write("a.err", EXCEPTION).job(4243, sound("n1 n2"));
    std::fs::create_dir(cluster.0.path().join("kept")).unwrap();
    cluster.run("summarize logs/a.log logs/a.err -o kept/4242.ncclsum");
    cluster.run("summarize logs/slurm-4243.out -o kept/other.ncclsum");
    let report = cluster.run("jobs --format json kept").json();
    assert_eq!(column(&report["jobs"], "id"), ["4242", "4243"]);
    assert_eq!(column(&report["jobs"], "verdict"), ["failed", "healthy"]);
}

#[test]
fn a_file_in_a_summary_is_cited_with_the_summary() {
    let cluster = Cluster::new();
    cluster.write("a.err", EXCEPTION).job(4243, ecc_error("n1 n2", 1));
    std::fs::create_dir(cluster.0.path().join("kept")).unwrap();
    cluster.run("summarize logs/a.err logs/gone -o kept/4242.ncclsum");
    cluster.run("summarize logs/slurm-4243.out -o kept/other.ncclsum");
    let report = cluster.run("jobs --format json kept").json();
    let of_4243 = "kept/other.ncclsum/logs/slurm-4243.out";
    assert_eq!(row(&report, "4242")["evidence"]["file"], "kept/4242.ncclsum/logs/a.err");
    assert_eq!(row(&report, "4243")["evidence"]["file"], of_4243);
    assert_eq!(row(&report, "4243")["files"][0], of_4243);
    assert_eq!(report["drain"][0]["evidence"]["file"], of_4243);
    assert_eq!(column(&report["unreadable"], "path"), ["kept/4242.ncclsum/logs/gone"]);
}

#[test]
fn an_unreadable_file_costs_only_its_own_job() {
    let cluster = Cluster::new();
    cluster.job(4242, ecc_error("n1 n2", 1)).job(4243, b"\x1f\x8b\x08broken").job(4244, b"\xfd7zXZ\0");
    std::os::unix::fs::symlink("gone", cluster.0.path().join("logs/slurm-4245.out")).unwrap();
    let done = cluster.run("jobs --format json logs");
    assert_eq!(done.status, 1);
    assert!(done.stderr.contains("cannot read logs/slurm-4243.out: broken gzip"), "{}", done.stderr);
    let report = done.json();
    assert_eq!(row(&report, "4242")["root_cause"], "gpu-hardware-fault");
    for id in ["4243", "4244", "4245"] {
        assert_eq!(column(&row(&report, id)["unreadable"], "path"), [format!("logs/slurm-{id}.out")]);
    }
}

#[test]
fn a_missing_input_or_a_cut_archive_is_status_2_after_the_rest() {
    let done = run(&format!("jobs --drain {WEEK} absent"));
    done.assert_refused("cannot read absent");
    assert_eq!(done.stdout, "gpu04\n");

    let archive = std::fs::read(WEEK).unwrap();
    let done = run_on("jobs --format json", &archive[..archive.len() / 2]);
    done.assert_refused("broken gzip");
    assert!(done.json()["total_jobs"].as_u64().unwrap() > 20);
}

#[test]
fn its_own_reports_in_the_folder_change_nothing() {
    let cluster = Cluster::new();
    cluster.job(4242, ecc_error("n1 n2", 1));
    let before = cluster.report();
    cluster.run("analyze logs -o logs/slurm-4242.out.ncclscope");
    for format in ["text", "json", "csv", "prometheus", "html", "html"] {
        assert_eq!(cluster.run(&format!("jobs logs --format {format} -o logs/{format}.log")).status, 1);
    }
    assert_eq!(cluster.report(), before);
}
