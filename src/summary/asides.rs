//! Keeps the messages that name no process: a few of each kind for each speaker that can be told apart.

use std::hash::BuildHasher;

use memchr::memchr2;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::fold::{Store, quotable};
use super::{AsideRecord, Fact, FactId, Position, Quote, Recording, Remark, TextId};
use crate::grammar::{Captures, Field, Meaning, Sign};
use crate::scan::{Aside, Event, Hit, Label, after_label};

const MOST_ASIDES: usize = 1 << 21;
/// Fields that say whom a message is about.
const IDENTIFYING: [Field; 4] = [Field::Host, Field::Pid, Field::Task, Field::GroupRank];

#[derive(Debug, Clone, Default)]
pub(super) struct AsideIndex {
    /// For each speaker and sign: how many variants are kept, and where the latest is.
    variants: FxHashMap<u64, (usize, usize)>,
    repeats: FxHashMap<u64, usize>,
    /// `Last error:` ended the previous block; its message starts this one.
    awaits_last_error: bool,
}

impl AsideIndex {
    pub fn resume(&mut self, store: &mut Store, recording: &mut Recording, block: Position, text: &[u8]) {
        if self.awaits_last_error {
            self.last_error(store, recording, block, text, 0, 0);
        }
    }

    pub fn add(
        &mut self,
        store: &mut Store,
        recording: &mut Recording,
        block: Position,
        aside: Aside,
        text: &[u8],
    ) {
        let Aside { line, text: span, label, found } = aside;
        if found.sign == Sign::LastError {
            return self.last_error(store, recording, block, text, line, span.end as usize);
        }
        let whom = IDENTIFYING.map(|field| found.fields.text(field));
        let speaker = FxBuildHasher.hash_one((&label, whom));
        let content = FxBuildHasher.hash_one(found.fields.iter().collect::<Vec<_>>());
        let at = block.after(line, span.start);
        self.keep(store, recording, (found.sign, speaker, content), &label, at, |store| {
            let message = store.texts.intern(quotable(span.of(text).trim_ascii()));
            let (sign, fields, harmless) = (found.sign, found.fields, found.harmless);
            store.facts.push(Fact { sign, level: None, fields, message, location: TextId::EMPTY, harmless });
            (FactId(store.facts.len() as u32 - 1), TextId::EMPTY)
        });
    }

    /// An NCCL message whose prefix is lost.
    pub fn add_nameless(
        &mut self,
        store: &mut Store,
        recording: &mut Recording,
        at: Position,
        hit: &Hit,
        text: &[u8],
    ) {
        if let Event::Remark { sign, form, cut, fingerprint } = hit.event {
            self.keep(store, recording, (sign, 0, fingerprint), &Label::default(), at, |store| {
                let fact = store.fact(
                    sign,
                    Some(hit.level),
                    form.map(|form| (form, cut)),
                    hit.message.of(text),
                    b"",
                );
                (fact, store.texts.intern(hit.prefix.of(text)))
            });
        }
    }

    /// PyTorch repeats NCCL's last WARN on the line after `Last error:`, even when NCCL logs nothing.
    fn last_error(
        &mut self,
        store: &mut Store,
        recording: &mut Recording,
        block: Position,
        text: &[u8],
        line: u32,
        from: usize,
    ) {
        let breaks = text[from..].iter().take_while(|byte| matches!(byte, b'\n' | b'\r'));
        let (start, line) =
            (from + breaks.clone().count(), line + breaks.filter(|&&byte| byte == b'\n').count() as u32);
        self.awaits_last_error = start == text.len();
        let next = &text[start..];
        let next = quotable(&next[..memchr2(b'\n', b'\r', next).unwrap_or(next.len())]).trim_ascii_end();
        let (grammar, label) = (store.grammar.clone(), Label::read(next, next));
        let known = after_label(next).into_iter().find_map(|own| {
            let message = next[own..].trim_ascii_start();
            let form = grammar.lines.find(message, message.len(), false, &mut Captures::default())?;
            match grammar.lines.form(form).meaning {
                Meaning::Sign(sign) => Some((sign, form, message)),
                Meaning::Structure(_) => None,
            }
        });
        if let Some((sign, form, message)) = known {
            let key = (sign, FxBuildHasher.hash_one(&label), FxBuildHasher.hash_one(message));
            self.keep(store, recording, key, &label, block.after(line, start as u32), |store| {
                (store.fact(sign, None, Some((form as u32, false)), message, b""), TextId::EMPTY)
            });
        }
    }

    /// `describe` makes the fact and the quotation's prefix, and is called only if the message is kept.
    fn keep(
        &mut self,
        store: &mut Store,
        recording: &mut Recording,
        (sign, speaker, content): (Sign, u64, u64),
        label: &Label,
        at: Position,
        describe: impl FnOnce(&mut Store) -> (FactId, TextId),
    ) {
        // New processes may mean a new run, whose messages must not count as repeats of the old one's.
        let era = if matches!(sign, Sign::EnvironmentEcho | Sign::LinesDropped) {
            0
        } else {
            recording.processes.len()
        };
        let speaker = FxBuildHasher.hash_one((sign, speaker, era));
        let fingerprint = FxBuildHasher.hash_one((speaker, content));
        let full = |&&(count, _): &&(usize, usize)| count >= sign.variants_kept();
        let repeated = self
            .repeats
            .get(&fingerprint)
            .or_else(|| self.variants.get(&speaker).filter(full).map(|(_, latest)| latest));
        if let Some(&index) = repeated {
            return recording.asides[index].remark.repeat_at(at);
        }
        let index = recording.asides.len();
        if index == MOST_ASIDES {
            return;
        }
        let variants = self.variants.entry(speaker).or_default();
        *variants = (variants.0 + 1, index);
        self.repeats.insert(fingerprint, index);
        let (fact, prefix) = describe(store);
        let quote = Quote { at, prefix, message: store.facts[fact.0 as usize].message };
        let remark =
            Remark { fact, sign, device: None, count: 1, quote, last_offset: at.offset, fingerprint };
        let launcher = label.launcher.as_ref().map(|label| store.texts.intern(label.as_bytes()));
        recording.asides.push(AsideRecord { remark, launcher, world_rank: label.world_rank });
    }
}
