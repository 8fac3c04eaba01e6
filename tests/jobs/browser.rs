//! The page in a real browser. `.ci/browser` runs these.

use crate::WEEK;
use crate::chromium::Chromium;
use crate::cluster::{Cluster, ecc_error};
use crate::common::{column, run, run_on};

const IDS: &str = "tr.job td:first-child";

fn open(page: &str) -> Chromium {
    let mut browser = Chromium::start();
    browser.open(page);
    browser
}

#[test]
#[ignore = "needs Chromium"]
fn causes_and_hosts_filter_the_table_and_a_job_opens_its_findings() {
    let report = run(&format!("jobs --format json {WEEK}")).json();
    let mut browser = open(&run(&format!("jobs --format html {WEEK}")).stdout);
    assert_eq!(browser.texts("#count"), ["100 of 100"]);
    assert_eq!(browser.texts("#grid button")[..3], ["gpu04", "gpu11", "gpu07"]);

    browser.click("#causes [data-cause='0']");
    let mut listed = browser.texts(IDS);
    listed.reverse();
    assert_eq!(serde_json::json!(listed), report["causes"][0]["jobs"]);

    browser.click("#grid button");
    assert_eq!(browser.texts("#picked"), ["on gpu04 ✕"]);
    let has_run_there = |hosts: &&String| hosts.contains("gpu04");
    let expected = column(&report["jobs"], "hosts").iter().filter(has_run_there).count();
    assert!(expected > 0);
    assert_eq!(browser.texts(IDS).len(), expected);
    browser.click("#picked");
    assert_eq!(browser.texts(IDS).len(), 100);

    browser.click("#filter");
    browser.type_text("HARDWARE gpu04");
    assert_eq!(browser.texts(IDS).len(), report["drain"][0]["jobs"].as_array().unwrap().len());
    browser.click("tr.job");
    assert!(browser.texts("tr.details pre")[0].contains("uncorrectable ECC error"));
    browser.click("tr.job");
    assert!(browser.texts("tr.details").is_empty());
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn thousands_of_jobs_are_paged_sorted_and_filtered() {
    let row = |index: usize| {
        format!("{}|{}|n{}\n", index + 1, ["COMPLETED", "FAILED"][index % 10 / 9], index % 300)
    };
    let table = "JobID|State|NodeList\n".to_owned() + &(0..5000).map(row).collect::<String>();
    let mut browser = open(&run_on("jobs --format html", table).stdout);
    assert_eq!(browser.texts("#count"), ["5000 of 5000, the first 200 shown"]);
    browser.click("#more");
    browser.click("#jobs th");
    assert_eq!(browser.texts(IDS)[398..], ["399", "400"]);
    browser.click("#more-hosts");
    assert_eq!(browser.texts("#grid button").len(), 96);

    let choose = "{ const menu = document.querySelector('#verdict'); menu.value = 'failed'; \
                  menu.dispatchEvent(new Event('input', { bubbles: true })) }";
    browser.evaluate(choose);
    assert_eq!(browser.texts("#count"), ["500 of 5000, the first 400 shown"]);
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_names_and_logs_is_shown_and_not_run() {
    let cluster = Cluster::new();
    cluster.write("<img src=x>.out", ecc_error("n1", 1).replace("encountered'", "encountered' </script><b>"));
    let mut browser = open(&cluster.run("jobs logs --format html").stdout);
    browser.click("tr.job");
    assert_eq!(browser.texts(IDS), ["<img src=x>"]);
    assert!(browser.texts("pre").iter().all(|lines| lines.contains("</script><b>")));
    assert_eq!((browser.texts("pre").len(), browser.texts("img, b").len()), (2, 0));
    assert_eq!(browser.complaints(), [""; 0]);

    browser.open(&run_on("jobs --format html", "").stdout);
    assert_eq!(browser.complaints(), [""; 0]);
}
