//! Many runs over pairs of hosts, in the order in which `--plan` has them.

use serde_json::json;

use super::*;

const USUAL: f64 = 370.0;

fn planned_pairs(hosts: usize, rounds: usize) -> Vec<[usize; 2]> {
    let script = run(&format!("bandwidth --plan gpu[01-{hosts:02}] --rounds {rounds}")).stdout;
    let pairs = script.lines().filter_map(|line| line.strip_prefix("pair gpu")?.split_once(" gpu"));
    let pairs: Vec<_> = pairs.map(|(a, b)| [a, b].map(|number| number.parse().unwrap())).collect();
    // Of an odd number of hosts, one sits out each round, and those may meet each other at the end.
    let expected = rounds * (hosts / 2)..=rounds * hosts / 2;
    assert!(expected.contains(&pairs.len()), "{} pairs, not {expected:?}:\n{script}", pairs.len());
    pairs
}

/// `share` is how much of the usual bandwidth a pair reaches. With none, it dies before it prints a line.
fn write(pairs: &[[usize; 2]], share: impl Fn([usize; 2]) -> Option<f64>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (index, &pair) in pairs.iter().enumerate() {
        let hosts = pair.map(|number| format!("gpu{number:02}")).to_vec();
        let head = format!("# ncclscope runs nccl-tests on {}\n", hosts.join(","));
        let noise = 1.0 - (index % 7) as f64 / 100.0;
        let body = share(pair)
            .map(|share| Test { hosts, ..Test::new("all_gather", 2, 8, USUAL * share * noise) }.text());
        std::fs::write(folder.path().join(format!("{index}.txt")), head + &body.unwrap_or_default()).unwrap();
    }
    folder
}

fn judge(pairs: &[[usize; 2]], share: impl Fn([usize; 2]) -> Option<f64>) -> (Value, i32) {
    let folder = write(pairs, share);
    let done = run(&format!("bandwidth {} --format json", folder.path().display()));
    (done.json(), done.status)
}

fn slowed_by(slow: &[usize]) -> impl Fn([usize; 2]) -> Option<f64> {
    |pair| Some(if pair.iter().any(|host| slow.contains(host)) { 0.6 } else { 1.0 })
}

fn named(result: &Value) -> Value {
    let keys = ["slow_hosts", "failing_hosts", "intermittent_hosts", "suspects", "slow_switches"];
    keys.iter().filter(|key| result[key] != json!([])).map(|key| (*key, result[key].clone())).collect()
}

#[test]
fn exactly_the_slow_hosts_are_named() {
    for hosts in [9, 24] {
        let pairs = planned_pairs(hosts, 4);
        let (result, status) = judge(&pairs, slowed_by(&[]));
        assert_eq!((named(&result), status), (json!({}), 0));
        let (result, status) = judge(&pairs, slowed_by(&[1]));
        assert_eq!((named(&result), status), (json!({"slow_hosts": ["gpu01"]}), 1));
        assert_eq!(named(&judge(&pairs, slowed_by(&[3, 9])).0), json!({"slow_hosts": ["gpu03", "gpu09"]}));
    }
}

#[test]
fn one_round_only_suspects_and_its_next_runs_decide() {
    let mut pairs = planned_pairs(8, 1);
    let (result, _) = judge(&pairs, slowed_by(&[4]));
    assert_eq!(named(&result), json!({"suspects": ["gpu03", "gpu04"]}));
    let number = |host: &Value| host.as_str().unwrap()[3..].parse().unwrap();
    pairs.extend(
        result["next_runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|next| [0, 1].map(|at| number(&next["hosts"][at]))),
    );
    assert_eq!(named(&judge(&pairs, slowed_by(&[4])).0), json!({"slow_hosts": ["gpu04"]}));
}

#[test]
fn a_host_whose_runs_die_silently_is_failing() {
    let (result, status) = judge(&planned_pairs(8, 3), |pair| (!pair.contains(&6)).then_some(1.0));
    assert_eq!((named(&result), status), (json!({"failing_hosts": ["gpu06"]}), 1));
}

#[test]
fn a_slow_switch_is_told_from_its_hosts() {
    let crosses =
        |[a, b]: [usize; 2]| Some(if (5..=8).contains(&a) == (5..=8).contains(&b) { 1.0 } else { 0.5 });
    let pairs = planned_pairs(16, 15);
    let with_one_lucky_run = |pair| if pair == [2, 6] { Some(1.0) } else { crosses(pair) };
    for (result, _) in [judge(&pairs, crosses), judge(&pairs, with_one_lucky_run)] {
        assert_eq!(named(&result), json!({"slow_switches": [["gpu05", "gpu06", "gpu07", "gpu08"]]}));
    }
}

#[test]
fn a_host_that_is_often_slow_is_intermittent_and_stray_slow_runs_name_nobody() {
    let pairs = planned_pairs(16, 15);
    let (result, _) = judge(&pairs, |[a, b]| Some(if a == 1 && b % 2 == 0 { 0.6 } else { 1.0 }));
    assert_eq!(named(&result), json!({"intermittent_hosts": ["gpu01"]}));
    let (result, _) = judge(&pairs, |[a, b]| Some(if a + b == 17 { 0.6 } else { 1.0 }));
    assert_eq!((named(&result), result["scattered"].as_array().unwrap().len()), (json!({}), 8));
}

#[test]
fn a_slow_run_of_many_hosts_suspects_none_and_asks_for_pairs() {
    let run_of = |(first, share): (usize, f64)| {
        let hosts = (first..first + 32).map(|number| format!("gpu{number:02}")).collect();
        Test { hosts, ..Test::new("all_gather", 32, 1, 48.0 * share) }.text()
    };
    let text = [(1, 1.0), (33, 1.0), (65, 0.5)].map(run_of).concat();
    let result = run_on("bandwidth --format json", text).json();
    assert_eq!(named(&result), json!({}));
    assert_eq!(
        column(&result["next_runs"], "command"),
        ["ncclscope bandwidth --plan 'gpu[65-96]' --gpus 1 | sbatch"]
    );
}

#[test]
fn a_fleet_that_is_slow_throughout_is_one_finding() {
    let folder = write(&planned_pairs(8, 3), |_| Some(0.5));
    let report =
        run(&format!("analyze {} --expect nics=8x400 --format json", folder.path().display())).json();
    assert_eq!(column(&report["findings"], "rule"), ["bandwidth-low"]);
    assert!(report["findings"][0]["summary"].as_str().unwrap().ends_with("in 12 runs"));
}

#[test]
fn analyze_drains_the_slow_host_and_not_its_partners() {
    let report = run(&format!("analyze {PAIRS} --expect nics=8x400 --format json")).json();
    assert_eq!(
        (column(&report["findings"], "rule"), &report["drain"]),
        (vec!["slow-host".into()], &json!(["gpu04"]))
    );
}

#[test]
fn the_plan_passes_the_hardware_on_and_quotes_what_it_is_given() {
    let script =
        Run::of(command("bandwidth --plan n[1-4] --nics 4x200 --gpus 4").args(["--program", "/opt/a b/$x"]))
            .stdout;
    assert!(
        script.contains("\nprogram='/opt/a b/$x'\n")
            && script.ends_with("bandwidth \"$folder\" --nics 4x200\n")
    );
    assert!(
        script.contains("--ntasks=8 --ntasks-per-node=4") && script.contains("#SBATCH --nodelist=n[1-4]\n")
    );
}

#[test]
fn one_run_is_not_charged_with_the_slow_host_of_others() {
    let pairs = planned_pairs(9, 4);
    let folder = write(&pairs, slowed_by(&[1]));
    let of_run =
        |number: usize| run(&format!("bandwidth {} --run {number} --format json", folder.path().display()));
    let charged = (1..=pairs.len()).filter(|&number| named(&of_run(number).json()) != json!({})).count();
    assert_eq!(charged, pairs.iter().filter(|pair| pair.contains(&1)).count());
}

#[test]
fn wrong_values_outrank_suspects_and_are_counted() {
    let folder = write(&planned_pairs(16, 1), slowed_by(&[4]));
    for host in ["cpu1", "cpu2", "cpu3"] {
        let test = Test { hosts: vec![host.into()], ..Test::new("all_reduce", 1, 8, 480.0) };
        std::fs::write(folder.path().join(host), test.text().replace(": 0 OK", ": 2 FAILED")).unwrap();
    }
    let text = run(&format!("bandwidth {}", folder.path().display())).stdout;
    assert!(
        text.starts_with("FAILED  nccl-tests found wrong values") && text.contains("\nsuspect "),
        "{text}"
    );
    assert_eq!(text.matches("benchmark-wrong-results").count(), 1, "{text}");
    assert!(text.contains("in 2 more runs"), "{text}");
}
