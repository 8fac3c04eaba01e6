//! Loads `grammars/*.toml` into matchers. Knows nothing about files or jobs.

mod captures;
mod catalogue;
mod field;
mod file;
mod foreign;
mod lines;
mod meaning;
mod pattern;
mod printf;
mod proof;
mod remedy;
pub mod settings;
mod signature;
mod template;
pub mod xids;

use std::sync::{Arc, LazyLock};

pub use captures::{Captures, Numbers};
pub use catalogue::{Catalogue, KnownException, Outcome, Warning};
pub use field::{Field, Fields};
pub use foreign::{ForeignForms, ForeignMatch};
pub use lines::Lines;
pub use meaning::{Handling, Meaning, MessageKind, Structure};
pub use pattern::{LABEL, TIME};
pub use remedy::{Launcher, Network, Remedy, Vendor};
pub use signature::{Blame, Condition, LowLimit, RemedyEntry, RuleName, Signature, Signatures};

use file::{FORMAT, GrammarFile, Header};

/// Earlier files win where templates overlap.
const BUILT_IN: &[(&str, &str)] = &[
    ("communicators.toml", include_str!("../../grammars/communicators.toml")),
    ("processes.toml", include_str!("../../grammars/processes.toml")),
    ("fallbacks.toml", include_str!("../../grammars/fallbacks.toml")),
    ("errors.toml", include_str!("../../grammars/errors.toml")),
    ("bandwidth.toml", include_str!("../../grammars/bandwidth.toml")),
    ("diagnostics.toml", include_str!("../../grammars/diagnostics.toml")),
    ("routine.toml", include_str!("../../grammars/routine.toml")),
    ("tracebacks.toml", include_str!("../../grammars/tracebacks.toml")),
    ("watchdogs.toml", include_str!("../../grammars/watchdogs.toml")),
    ("frameworks.toml", include_str!("../../grammars/frameworks.toml")),
    ("launchers.toml", include_str!("../../grammars/launchers.toml")),
    ("attempts.toml", include_str!("../../grammars/attempts.toml")),
    ("causes/releases.toml", include_str!("../../grammars/causes/releases.toml")),
    ("causes/limits.toml", include_str!("../../grammars/causes/limits.toml")),
    ("causes/gpus.toml", include_str!("../../grammars/causes/gpus.toml")),
    ("causes/networks.toml", include_str!("../../grammars/causes/networks.toml")),
    ("causes/leads.toml", include_str!("../../grammars/causes/leads.toml")),
    ("causes/startup.toml", include_str!("../../grammars/causes/startup.toml")),
    ("causes/servers.toml", include_str!("../../grammars/causes/servers.toml")),
    ("causes/libraries.toml", include_str!("../../grammars/causes/libraries.toml")),
    ("causes/monitors.toml", include_str!("../../grammars/causes/monitors.toml")),
    ("causes/schedulers.toml", include_str!("../../grammars/causes/schedulers.toml")),
];

/// A grammar file that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {reason}")]
pub struct GrammarError {
    file: String,
    reason: String,
}

#[derive(Debug)]
pub struct Grammar {
    pub lines: Lines,
    pub foreign: ForeignForms,
    pub signatures: Signatures,
    pub catalogue: Catalogue,
}

impl Grammar {
    pub fn built_in() -> Arc<Self> {
        static GRAMMAR: LazyLock<Arc<Grammar>> =
            LazyLock::new(|| Grammar::extended(&[]).expect("a test loads the built-in grammar"));
        GRAMMAR.clone()
    }

    /// The built-in grammar after `extra` files, given by name and content, whose entries win.
    /// Each extra entry must match its own samples.
    pub fn extended(extra: &[(&str, &str)]) -> Result<Arc<Self>, GrammarError> {
        let mut lines = Vec::new();
        let mut foreign = Vec::new();
        let mut signatures = Signatures::default();
        let mut catalogue = Catalogue::default();
        for (index, &(name, source)) in extra.iter().chain(BUILT_IN).enumerate() {
            let mut add = || {
                let mut file = parse(source)?;
                if index < extra.len() {
                    file.aside.iter_mut().for_each(|entry| entry.is_sites = true);
                    proof::prove(&file)?;
                    catalogue.extend(source);
                }
                for entry in &file.line {
                    lines.extend(lines::forms_of(entry)?);
                }
                foreign.extend(file.aside);
                foreign.extend(file.signature.iter().flat_map(Signature::foreign_entries));
                signatures.all.extend(file.signature);
                Ok(())
            };
            add().map_err(|reason| GrammarError { file: name.to_owned(), reason })?;
        }
        let foreign =
            ForeignForms::new(&foreign).map_err(|reason| GrammarError { file: "grammar".into(), reason })?;
        Ok(Arc::new(Self { lines: Lines::new(lines), foreign, signatures, catalogue }))
    }

    /// What a `[[line]]` says that a whole message states, and which form of it matched.
    pub fn line_kind(&self, message: &[u8]) -> Option<(MessageKind, usize)> {
        let form = self.lines.find(message, message.len(), false, &mut Captures::default())?;
        match self.lines.form(form).meaning {
            Meaning::MessageKind(kind) => Some((kind, form)),
            Meaning::Structure(_) => None,
        }
    }
}

fn parse(source: &str) -> Result<GrammarFile, String> {
    let parsed = toml::from_str::<GrammarFile>(source).map_err(|error| error.to_string());
    let format = match &parsed {
        Ok(file) => Some(file.format),
        Err(_) => toml::from_str::<Header>(source).map_err(|error| error.to_string())?.format,
    };
    match format {
        Some(FORMAT) => parsed,
        Some(other) => {
            Err(format!("this is grammar format {other}, and this ncclscope reads format {FORMAT}"))
        }
        None => Err(format!("the file must start with `format = {FORMAT}`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_entry_matches_its_samples() {
        let failures: Vec<_> =
            BUILT_IN.iter().filter_map(|(_, source)| proof::prove(&parse(source).unwrap()).err()).collect();
        assert_eq!(failures, [""; 0]);
    }

    #[test]
    fn no_built_in_entry_hides_another() {
        let grammar = Grammar::built_in();
        for entry in BUILT_IN.iter().flat_map(|(_, source)| parse(source).unwrap().line) {
            for text in entry.samples.iter().map(|sample| &sample.text).chain(&entry.starts) {
                let found = grammar.lines.find(text.as_bytes(), text.len(), false, &mut Captures::default());
                let form = grammar.lines.form(found.unwrap());
                assert_eq!(
                    (form.meaning, form.harmless.as_deref()),
                    (entry.event, entry.harmless.as_deref()),
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn what_a_site_calls_harmless_is_no_error() {
        let site = "format = 1\n[[aside]]\nevent = 'harmless'\nneedles = ['named pip']\npatterns = ['named pip$']\n\
                    samples = [{ text = 'named pip' }]";
        let grammar = Grammar::extended(&[("site.toml", site)]).unwrap();
        let kinds = |line: &str| -> Vec<_> {
            grammar.foreign.read(line.as_bytes()).iter().map(|found| found.kind).collect()
        };
        assert_eq!(kinds("python: No module named pip"), [MessageKind::Harmless]);
        assert_eq!(kinds("python: No module named pipes"), [MessageKind::FatalError]);
    }

    #[test]
    fn a_bad_extra_file_is_refused_with_its_reason() {
        let refusal = |source: &str| Grammar::extended(&[("my.toml", source)]).unwrap_err().to_string();
        let entry = "format = 1\n[[line]]\nevent = 'network'\ntemplates = ['On {network}']\n";
        assert!(refusal("format = 2\nnew = 1").contains("grammar format 2"));
        assert!(refusal(&format!("{entry}samples = [{{ text = 'Off' }}]")).contains("`Off` matches nothing"));
        assert!(refusal(&format!("{entry}samples = []")).contains("has no sample"));
        assert!(
            refusal(&format!("{entry}samples = [{{ text = 'On IB', network = 'X' }}]")).contains("not `X`")
        );
    }
}
