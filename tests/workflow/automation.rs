//! The schema, culprits, colour and generated help.

use std::fs;

use serde_json::json;

use crate::common::Schema;
use crate::{CRASH, HEALTHY, IB_DISABLED, NO_GDR, Run, command, run};

const SCHEMA: &str = "docs/report.schema.json";

fn commands() -> Vec<String> {
    let help = run("--help").stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|&name| name != "help").map(str::to_owned).collect();
    assert!(names.contains(&"analyze".into()) && names.contains(&"man".into()), "{help}");
    names
}

#[test]
fn the_stored_schema_is_current() {
    assert!(
        run("schema").stdout == fs::read_to_string(SCHEMA).unwrap(),
        "run `ncclscope schema -o {SCHEMA}`"
    );
}

#[test]
fn reports_fit_the_schema() {
    let schema = Schema::printed_by("schema");
    let adjusted = format!("--config samples/composed/site/ncclscope.toml {NO_GDR}");
    let unread = "--list-unread absent.log samples/composed/rules";
    for inputs in [HEALTHY, CRASH, &adjusted, unread, "samples/composed/archives", "samples/captured"] {
        let mut report = run(&format!("analyze --format json {inputs}")).json();
        schema.validate(&report).unwrap_or_else(|error| panic!("{inputs}: {error}"));
        report["verdict"] = json!("fine");
        assert!(schema.validate(&report).is_err());
    }
}

#[test]
fn culprits_are_the_hosts_that_differ_from_the_rest() {
    let culprits = |log: &str| {
        let outcome = run(&format!("analyze --culprits {log}"));
        (outcome.status, outcome.stdout)
    };
    assert_eq!(culprits(NO_GDR), (1, "gpu02\n".into()));
    assert_eq!(culprits(CRASH), (3, "gpu02\n".into()));
    assert_eq!(culprits(IB_DISABLED), (1, String::new()));
    assert_eq!(culprits(HEALTHY), (0, String::new()));
    assert_eq!(culprits(&format!("{NO_GDR} --regrade gdr-driver-missing=note")), (0, String::new()));
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let has_colour = |variables: &[&str]| {
        let mut command = command(&format!("analyze {NO_GDR}"));
        command.env_clear().envs(variables.iter().map(|name| (name, "1")));
        Run::of(&mut command).stdout.contains('\x1b')
    };
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!has_colour(&[]));
}

#[test]
fn every_command_has_an_example_a_manual_section_and_completions() {
    let (manual, script) = (run("man").stdout, run("completions bash").stdout);
    for name in commands() {
        let help = run(&format!("{name} --help")).stdout;
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("ncclscope {name}")), "{name} has no example");
        assert!(manual.contains(&format!(".SH \"COMMAND: {name}\"")), "{name} is not in the man page");
        assert!(script.contains(&format!("ncclscope,{name})")), "{name} is not completed");
    }
}
