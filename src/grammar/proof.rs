//! Checks that each entry of a grammar file carries its own proof.

use super::captures::Captures;
use super::field::{Field, Fields};
use super::file::{ForeignEntry, GrammarFile, LineEntry, Sample};
use super::foreign::ForeignForms;
use super::lines::forms_of;
use super::meaning::MessageKind;
use super::pattern::Pattern;

/// Every sample must match and yield its fields, and every template and pattern must have a sample.
pub fn prove(file: &GrammarFile) -> Result<(), String> {
    file.line.iter().try_for_each(prove_line)?;
    file.signature.iter().try_for_each(|signature| signature.prove())?;
    file.warning.iter().try_for_each(|warning| warning.prove())?;
    file.exception.iter().try_for_each(|exception| exception.prove())?;
    file.aside.iter().try_for_each(prove_aside)
}

fn prove_line(entry: &LineEntry) -> Result<(), String> {
    let forms = forms_of(entry)?;
    let mut used = vec![false; forms.len()];
    for sample in &entry.samples {
        let text = sample.text.as_bytes();
        let mut captures = Captures::default();
        let first =
            forms.iter().position(|form| form.template.matches(text, text.len(), false, &mut captures));
        used[first.ok_or_else(|| matches_nothing(sample))?] = true;
        compare(sample, &captures.to_fields(text))?;
    }
    let unproved = entry.templates.iter().zip(used).find(|(_, used)| !used).map(|(template, _)| template);
    let unproved_start = if entry.samples.is_empty() { entry.starts.first() } else { None };
    match unproved.or(unproved_start) {
        Some(template) => Err(format!("`{template}` has no sample")),
        None => Ok(()),
    }
}

fn prove_aside(entry: &ForeignEntry) -> Result<(), String> {
    if entry.needles.iter().any(|needle| needle.len() < 3) {
        return Err("a needle needs at least three characters".into());
    }
    entry.except.as_deref().map(Pattern::compile).transpose().map_err(|error| error.to_string())?;
    for source in &entry.patterns {
        let regex = Pattern::compile(source).map_err(|error| error.to_string())?;
        regex
            .capture_names()
            .flatten()
            .try_for_each(|name| name.parse::<Field>().map(drop))
            .map_err(|e| e.to_string())?;
        if !entry.samples.iter().any(|sample| regex.is_match(sample.text.as_bytes())) {
            return Err(format!("`{source}` has no sample"));
        }
    }
    let foreign = ForeignForms::new(std::slice::from_ref(entry))?;
    entry.samples.iter().try_for_each(|sample| {
        if entry.event == MessageKind::Work {
            let counted = foreign.count_work(sample.text.as_bytes(), 1);
            return if counted.lines + counted.remarks == 1 { Ok(()) } else { Err(matches_nothing(sample)) };
        }
        compare(
            sample,
            &foreign.read(sample.text.as_bytes()).first().ok_or_else(|| matches_nothing(sample))?.fields,
        )
    })
}

fn matches_nothing(sample: &Sample) -> String {
    format!("the sample `{}` matches nothing in its entry", sample.text)
}

fn compare(sample: &Sample, found: &Fields) -> Result<(), String> {
    match sample.fields.iter().find(|&(&field, wanted)| found.text(field) != Some(wanted)) {
        Some((&field, wanted)) => {
            let found = found.text(field).unwrap_or("nothing");
            Err(format!("in the sample `{}`, {field} is `{found}`, not `{wanted}`", sample.text))
        }
        None => Ok(()),
    }
}
