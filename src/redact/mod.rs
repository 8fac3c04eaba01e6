//! Replaces what identifies a site or a person, and keeps what rules rely on: equal values stay equal, unequal
//! ones unequal, and lines keep their numbers.

mod addresses;
mod documents;
mod editor;
mod host_search;
mod hosts;
mod identifiers;
mod ledger;
mod people;
mod secrets;

use std::collections::BTreeSet;

use memchr::memmem;

pub use documents::{Document, Documents};
pub use ledger::Ledger;

use self::addresses::Addresses;
use self::editor::Editor;
use self::hosts::Hosts;
use self::people::People;
use crate::analysis::{Analysis, AnalysisError, Loaded};
use crate::input::Input;
use crate::report::Report;

/// Text is edited in pieces of whole lines of about this size, which bounds the list of edits.
const PIECE: usize = 4 << 20;
const LONGEST_KEY: usize = 32 << 10;

#[derive(Debug)]
pub struct Redaction {
    pub documents: Vec<Document>,
    pub ledger: Ledger,
    /// The verdict and the rules of the original.
    pub before: String,
    /// Those of the copy.
    pub after: String,
}

/// `more_hosts` are names to replace although no line shows them to be hosts.
pub fn redact(originals: Vec<Document>, more_hosts: &[String]) -> Result<Redaction, AnalysisError> {
    let (loaded, before) = judge(&originals)?;
    let mut redactor = Redactor {
        hosts: Hosts::new(host_search::find(&originals, &loaded.model, more_hosts), &loaded.model),
        people: People::find(&originals),
        addresses: Addresses::default(),
        ledger: Ledger::default(),
    };
    drop(loaded);
    let documents: Vec<_> = originals.into_iter().map(|original| redactor.document(&original)).collect();
    let (_, after) = judge(&documents)?;
    Ok(Redaction { documents, ledger: redactor.ledger, before, after })
}

fn judge(documents: &[Document]) -> Result<(Loaded, String), AnalysisError> {
    let inputs = documents.iter().map(|document| Input::bytes(&document.name, document.text.clone()));
    let analysis = inputs.fold(Analysis::new(), Analysis::input);
    let loaded = analysis.load()?;
    let Report { verdict, findings, .. } = analysis.report(&loaded)?;
    let rules: BTreeSet<_> = findings.iter().map(|finding| finding.rule).collect();
    let words = [verdict.to_string()].into_iter().chain(rules.into_iter().map(str::to_owned));
    Ok((loaded, words.collect::<Vec<_>>().join(", ")))
}

struct Redactor {
    hosts: Hosts,
    people: People,
    addresses: Addresses,
    ledger: Ledger,
}

impl Redactor {
    fn document(&mut self, original: &Document) -> Document {
        let name = String::from_utf8_lossy(&self.piece(original.name.as_bytes())).into_owned();
        let mut rest = &original.text[..];
        let mut text = Vec::with_capacity(original.text.len());
        while !rest.is_empty() {
            let (piece, tail) = rest.split_at(piece_length(rest));
            text.extend(self.piece(piece));
            rest = tail;
        }
        Document { name, text }
    }

    /// NCCL's prefixes go first, so that a path or a token that was cut short cannot swallow the next line's host.
    fn piece(&mut self, text: &[u8]) -> Vec<u8> {
        let mut editor = Editor::new(text);
        let ledger = &mut self.ledger;
        self.hosts.replace_in_prefixes(&mut editor, ledger);
        secrets::replace(&mut editor, ledger);
        people::replace_paths(&mut editor, ledger);
        people::replace_emails(&mut editor, ledger);
        self.hosts.replace(&mut editor, ledger);
        self.addresses.replace(&mut editor, ledger);
        identifiers::replace(&mut editor, ledger);
        self.people.replace(&mut editor, ledger);
        editor.finish()
    }
}

/// A piece ends with a line, and not inside a private key.
fn piece_length(text: &[u8]) -> usize {
    let mut least = PIECE;
    while text
        .get(least - LONGEST_KEY..least)
        .is_some_and(|last| memmem::find(last, b"PRIVATE KEY-----").is_some())
    {
        least += LONGEST_KEY;
    }
    text.get(least..)
        .and_then(|beyond| memchr::memchr(b'\n', beyond))
        .map_or(text.len(), |end| least + end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_key_goes_where_it_is_cut_off_or_lies_between_two_pieces() {
        let body = "QUJD".repeat(16) + "\n";
        let key = format!("-----BEGIN PRIVATE KEY-----\n{body}{body}QUJD\n");
        let filler = "\n".repeat(PIECE - 40);
        for text in
            [format!("{key}next line\n"), format!("{filler}{key}-----END PRIVATE KEY-----\nnext line\n")]
        {
            let original = Document { name: "job.log".into(), text: text.clone().into_bytes() };
            let copy =
                String::from_utf8(redact(vec![original], &[]).unwrap().documents.remove(0).text).unwrap();
            assert!(!copy.contains("QUJD") && copy.ends_with("\nnext line\n"), "{}", copy.trim());
            assert_eq!(copy.lines().count(), text.lines().count());
        }
    }
}
