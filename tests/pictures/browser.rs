//! The report and the pictures in a real browser. `.ci/browser` runs these.

use serde_json::json;

use crate::chromium::Chromium;
use crate::logs::{Job, with_markup};
use crate::{NO_GDR, draw, run_on};

const RANKS: &str = "#ranks td:nth-child(1)";

fn report(log: &str) -> Chromium {
    let mut browser = Chromium::start();
    browser.open(&run_on("analyze --format html", log).stdout);
    browser
}

#[test]
#[ignore = "needs Chromium"]
fn the_table_filters_and_sorts_and_a_finding_highlights_its_host() {
    let mut browser = report(&Job { is_faulty: |host| host == 77, ..Job::new(512, 2) }.log());
    assert_eq!(browser.texts("#count"), ["1024 of 1024, the first 500 shown"]);
    browser.click("#more");
    assert_eq!(browser.texts(RANKS).len(), 1000);

    browser.click("#ranks th:nth-child(1)");
    assert_eq!(browser.texts(RANKS)[..3], ["0", "1", "2"]);
    browser.click("#ranks th:nth-child(1)");
    assert_eq!(browser.texts(RANKS)[..2], ["1023", "1022"]);

    assert!(browser.texts(".picked").is_empty());
    browser.click(".finding.warning h3");
    assert_eq!(browser.texts("tr.picked td:nth-child(2)"), ["gpu0077", "gpu0077"]);
    assert_eq!(browser.texts(RANKS)[..3], ["155", "154", "1023"]);
    let picked = browser.texts("figure:not([hidden]) g.picked > title");
    assert!(picked.len() == 1 && picked[0].starts_with("gpu0077\n"), "{picked:?}");
    let outline = "getComputedStyle(document.querySelector('figure g.picked > rect')).strokeWidth";
    assert_eq!(browser.evaluate(outline), "4px");
    browser.click(".finding.warning h3");
    assert!(browser.texts(".picked").is_empty());

    browser.click("#filter");
    browser.type_text("GPU0300");
    assert_eq!(browser.texts(RANKS), ["601", "600"]);

    browser.click("#views [data-view=Tree]");
    assert_eq!(
        browser.texts("figure:not([hidden]) > svg > title"),
        ["Double binary tree of 1,024 ranks on 512 hosts"]
    );
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn markup_in_a_log_is_shown_and_not_run() {
    let mut browser = report(&with_markup());
    assert!(browser.texts("pre").concat().contains("</script><img src=x"));
    assert!(browser.texts("td").contains(&"<b>&\"x\\N".to_owned()));
    assert!(browser.texts("img, b").is_empty());
    assert_eq!(browser.complaints(), [""; 0]);

    browser.open(&run_on("analyze --format html", "hello\n").stdout);
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_that_throws_requests_or_overlaps_is_caught() {
    let mut browser = Chromium::start();
    browser.open(
        "<img src=absent.png><svg><text y=20>a</text><text y=22>b</text></svg><script>throw 1</script>",
    );
    let complaints = browser.complaints().concat();
    assert!(
        complaints.contains("exceptionThrown") && complaints.contains("requestWillBeSent"),
        "{complaints}"
    );
    assert_eq!(browser.evaluate(include_str!("overlaps.js")), json!(["undefined: a and b"]));
}

#[test]
#[ignore = "needs Chromium"]
fn no_labels_overlap() {
    let mut pictures = String::new();
    let long = |host| format!("trainer-7c5b4c57b7-with-a-long-name-{host}-worker");
    for (hosts, gpus) in [(1, 2), (1, 8), (2, 1), (4, 8), (16, 4), (32, 8), (1024, 2)] {
        let job = Job { is_faulty: |host| host % 500 == 1, late: Some(1), ..Job::new(hosts, gpus) };
        for log in [job.log(), Job { name: long, is_logged: |host| host % 3 != 2, ..job }.log()] {
            pictures.extend(["ring", "tree", "matrix", "timing"].map(|view| draw(view, &log).source));
        }
    }
    pictures += &draw(&format!("ring {NO_GDR}"), "").source;
    for file in ["hgx-h100-degraded", "gb200-2-trays", "dgx1-v100", "vm-flat-pci"] {
        pictures.extend(
            ["topo", "matrix"]
                .map(|view| draw(&format!("{view} samples/simulated/topo/{file}.xml"), "").source),
        );
    }
    let mut browser = Chromium::start();
    browser.open(&format!("<meta charset=utf-8>{pictures}"));
    assert_eq!(browser.evaluate(include_str!("overlaps.js")), json!([]));
}
