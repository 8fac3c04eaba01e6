//! Gives observations that were made apart one store of texts and facts.

use rustc_hash::FxHashMap;

use super::{Deed, Document, Fact, FactId, Quote, Recording, Remark, Summary, TextId, Texts};
use crate::types::Text;

/// Equal texts get equal ids, and so do the facts that they state.
#[derive(Debug, Clone, Default)]
pub struct Merger {
    texts: Texts,
    facts: Vec<Fact>,
    /// The latest fact with each message and location.
    fact_ids: FxHashMap<(TextId, TextId), FactId>,
}

impl Merger {
    pub fn text(&mut self, text: &str) -> TextId {
        self.texts.intern(text.as_bytes())
    }

    /// `fact` refers to this merger's texts.
    pub fn fact(&mut self, fact: Fact) -> FactId {
        let new = FactId(self.facts.len() as u32);
        let id = self.fact_ids.entry((fact.message, fact.location)).or_insert(new);
        if self.facts.get(id.0 as usize) != Some(&fact) {
            *id = new;
            self.facts.push(fact);
        }
        *id
    }

    /// The recordings of `other`, made to refer to this merger's texts and facts.
    pub fn adopt(&mut self, other: Summary) -> Vec<Recording> {
        let Summary { texts, facts, mut recordings } = other;
        let mut adoption = Adoption { merger: self, texts: &texts, facts: Vec::with_capacity(facts.len()) };
        for mut fact in facts {
            adoption.text(&mut fact.message);
            adoption.text(&mut fact.location);
            adoption.facts.push(adoption.merger.fact(fact));
        }
        recordings.iter_mut().for_each(|recording| adoption.recording(recording));
        recordings
    }

    pub fn finish(self, mut recordings: Vec<Recording>) -> Summary {
        (0..).zip(&mut recordings).for_each(|(input, recording)| recording.renumber(input));
        Summary { texts: self.texts, facts: self.facts, recordings }
    }
}

impl Document {
    pub fn text_mut(&mut self) -> &mut Text {
        let (Self::Topology(text) | Self::Graph(text) | Self::Host(text)) = self;
        text
    }
}

struct Adoption<'a> {
    merger: &'a mut Merger,
    texts: &'a Texts,
    facts: Vec<FactId>,
}

impl Adoption<'_> {
    fn recording(&mut self, recording: &mut Recording) {
        for process in &mut recording.processes {
            process.launcher.iter_mut().for_each(|label| self.text(label));
            process.remarks.iter_mut().for_each(|remark| self.remark(remark));
            for step in &mut process.steps {
                self.quote(&mut step.quote);
                match &mut step.what {
                    Deed::Link(link) => self.text(&mut link.name),
                    Deed::Topology(print) => self.text(print),
                    _ => {}
                }
            }
        }
        for aside in &mut recording.asides {
            aside.launcher.iter_mut().for_each(|label| self.text(label));
            self.remark(&mut aside.remark);
        }
        recording.prints.iter_mut().for_each(|print| self.text(&mut print.text));
        recording.rejects.iter_mut().for_each(|reject| self.quote(&mut reject.quote));
    }

    fn remark(&mut self, remark: &mut Remark) {
        remark.fact = self.facts[remark.fact.0 as usize];
        self.quote(&mut remark.quote);
    }

    fn quote(&mut self, quote: &mut Quote) {
        self.text(&mut quote.prefix);
        self.text(&mut quote.message);
    }

    fn text(&mut self, id: &mut TextId) {
        *id = self.merger.text(self.texts.get(*id));
    }
}
