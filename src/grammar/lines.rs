//! Finds the template that an NCCL message matches.

use std::sync::Arc;

use super::captures::Captures;
use super::file::LineEntry;
use super::meaning::{Meaning, Structure};
use super::template::{Start, Template};

/// One template of an entry.
#[derive(Debug, Clone)]
pub struct LineForm {
    pub template: Template,
    pub meaning: Meaning,
    pub harmless: Option<Arc<str>>,
    pub salvage: bool,
}

pub fn forms_of(entry: &LineEntry) -> Result<Vec<LineForm>, String> {
    let harmless = entry.harmless.as_deref().map(Arc::from);
    let parsed = entry
        .templates
        .iter()
        .map(|source| Template::parse(source).map_err(|why| format!("in `{source}`: {why}")));
    let templates = parsed.chain(entry.starts.iter().map(|start| Ok(Template::starting(start))));
    let form = |template| LineForm {
        template,
        meaning: entry.event,
        harmless: harmless.clone(),
        salvage: entry.salvage,
    };
    templates.map(|template| template.map(form)).collect()
}

/// Templates that start with a literal are tried first, in their order, and then those that start with a field.
#[derive(Debug)]
pub struct Lines {
    forms: Vec<LineForm>,
    by_first_byte: Vec<Vec<(Start, usize)>>,
    led_by_a_field: Vec<usize>,
    with_literal_number: Vec<usize>,
}

impl Lines {
    pub fn new(forms: Vec<LineForm>) -> Self {
        let mut by_first_byte = vec![Vec::new(); 256];
        let mut led_by_a_field = Vec::new();
        for (index, form) in forms.iter().enumerate() {
            match form.template.leading_literal().first() {
                Some(&byte) => by_first_byte[usize::from(byte)].push((form.template.start(), index)),
                None => led_by_a_field.push(index),
            }
        }
        let with_literal_number =
            (0..forms.len()).filter(|&index| forms[index].template.has_literal_number()).collect();
        Self { forms, by_first_byte, led_by_a_field, with_literal_number }
    }

    pub fn form(&self, index: usize) -> &LineForm {
        &self.forms[index]
    }

    /// The index of the first form that matches; see [`Template::matches`].
    pub fn find(&self, message: &[u8], len: usize, cut: bool, captures: &mut Captures) -> Option<usize> {
        let mut candidates = self.led_by_literal(message).chain(self.led_by_a_field.iter().copied());
        candidates.find(|&index| self.forms[index].template.matches(message, len, cut, captures))
    }

    /// Whether the same message with other digits might match another form.
    pub fn depends_on_digits(&self, message: &[u8]) -> bool {
        self.with_literal_number.iter().any(|&index| {
            let start = self.forms[index].template.leading_literal();
            start.len() <= message.len()
                && start
                    .iter()
                    .zip(message)
                    .all(|(a, b)| a == b || (a.is_ascii_digit() && b.is_ascii_digit()))
        })
    }

    /// Whether a message that matches nothing began as a line that describes a communicator.
    pub fn is_broken_structure(&self, message: &[u8]) -> bool {
        self.led_by_literal(message).map(|index| &self.forms[index]).any(|form| {
            matches!(form.meaning, Meaning::Structure(kind) if kind != Structure::Routine)
                && form.template.leading_literal().len() > 4
        })
    }

    fn led_by_literal(&self, message: &[u8]) -> impl Iterator<Item = usize> {
        let window = Start::window(message);
        self.by_first_byte[usize::from(window as u8)]
            .iter()
            .filter(move |(start, _)| start.opens(window))
            .map(|&(_, index)| index)
    }
}
