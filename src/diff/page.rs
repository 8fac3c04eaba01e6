//! A comparison for a terminal, and for a bug tracker.

use anstyle::Style;

use super::{Aspect, Comparison, Difference, Outline};
use crate::finding::Severity;
use crate::report::{Page, TextOptions, Verdict, prose, quotation, severity_style, verdict_style};
use crate::types::Evidence;
use crate::types::words::counted;

/// A changed tuner changes the choice at every size.
const ALGORITHMS_SHOWN: usize = 4;

/// With colour codes, for the caller to strip where they are unwanted.
pub fn text(comparison: &Comparison, options: TextOptions) -> String {
    let mut page = Page::new(options);
    let style = verdict_style(if comparison.matters() { Verdict::Degraded } else { Verdict::Healthy });
    page.labelled(0, comparison.word(), style, &comparison.count());
    for (label, side) in comparison.sides() {
        page.labelled(8, &format!("  {label:4}"), Style::new().bold(), &side.sentence());
    }
    let mut algorithms = 0;
    for difference in &comparison.differences {
        algorithms += usize::from(difference.aspect == Aspect::Algorithms);
        if options.verbose || difference.aspect != Aspect::Algorithms || algorithms <= ALGORITHMS_SHOWN {
            entry(&mut page, difference, options.verbose);
        }
    }
    page.blank_line();
    if algorithms > ALGORITHMS_SHOWN && !options.verbose {
        page.footnote(
            "algorithms",
            &format!("{} more differ; --verbose lists them", algorithms - ALGORITHMS_SHOWN),
        );
    }
    comparison.footer().for_each(|(label, text)| page.footnote(label, &text));
    page.finish()
}

fn entry(page: &mut Page, difference: &Difference, verbose: bool) {
    page.blank_line();
    let label = format!("{}[{}]", difference.severity, difference.tag());
    page.labelled(0, &label, severity_style(difference.severity), &difference.summary);
    if verbose || difference.severity > Severity::Note {
        difference.lines().for_each(|line| page.evidence(line));
        difference.fix.iter().for_each(|fix| page.fix(fix));
    }
}

pub fn markdown(comparison: &Comparison) -> String {
    let mut text = format!("## {}: {}\n\n", comparison.word(), comparison.count());
    for (label, side) in comparison.sides() {
        text += &format!("- **{label}** {}\n", prose(&side.sentence()));
    }
    for difference in &comparison.differences {
        text += &format!(
            "\n### {}: {}\n\n{}\n",
            difference.severity,
            difference.tag(),
            prose(&difference.summary)
        );
        text += &quotation(&difference.lines().collect::<Vec<_>>());
        for remedy in difference.fix.iter().flat_map(|fix| fix.lines()) {
            text += &format!("\nFix: {}\n", prose(remedy));
        }
    }
    comparison.footer().for_each(|(label, aspects)| text += &format!("\n**{label}** {aspects}\n"));
    text
}

impl Comparison {
    fn word(&self) -> &'static str {
        if self.matters() { "CHANGED" } else { "ALIKE" }
    }

    fn count(&self) -> String {
        let notes =
            self.differences.iter().filter(|difference| difference.severity == Severity::Note).count();
        let loud = match self.differences.len() - notes {
            0 => "no difference that matters".to_owned(),
            1 => "1 difference that matters".to_owned(),
            count => format!("{count} differences that matter, the likeliest explanation first"),
        };
        if notes == 0 { loud } else { format!("{loud}; {}", counted(notes, "note")) }
    }

    fn sides(&self) -> [(&'static str, &Outline); 2] {
        [("good", &self.good), ("bad", &self.bad)]
    }

    fn footer(&self) -> impl Iterator<Item = (&'static str, String)> {
        let names =
            |aspects: &[Aspect]| aspects.iter().map(|aspect| aspect.name()).collect::<Vec<_>>().join(", ");
        let unknown = Some(names(&self.not_compared)).filter(|names| !names.is_empty());
        let same = Some(names(&self.same)).filter(|names| !names.is_empty());
        let unknown = unknown.map(|names| ("not checked", format!("{names}: not stated by both sides")));
        same.map(|names| ("same", names)).into_iter().chain(unknown)
    }
}

impl Outline {
    fn sentence(&self) -> String {
        let run = if self.runs > 1 { format!(", run {} of {}", self.run, self.runs) } else { String::new() };
        format!("{}{run}: {}, {}", self.name, self.verdict, self.headline)
    }
}

impl Difference {
    fn tag(&self) -> String {
        if self.aspect == Aspect::Findings { self.name.clone() } else { self.aspect.name() }
    }

    /// One line from each side.
    fn lines(&self) -> impl Iterator<Item = &Evidence> {
        let sides = [&self.good, &self.bad].into_iter();
        sides.filter_map(|values| values.iter().find_map(|value| value.evidence.as_ref()))
    }
}
