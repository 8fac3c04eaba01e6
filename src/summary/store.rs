//! The texts and messages that all inputs share, and each shard's way to them.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::texts::TextWriter;
use super::{Message, MessageId, TextId, Texts};
use crate::grammar::{Captures, Field, Fields, Grammar, MessageKind};
use crate::scan::{Level, fingerprint};
use crate::types::HostName;

const LONGEST_QUOTE: usize = 2048;
/// Ranks print in step, so a text that comes again does so soon.
const RECENT: usize = 256;

pub(super) fn quotable(text: &[u8]) -> &[u8] {
    &text[..text.len().min(LONGEST_QUOTE)]
}

/// The grammar's match for a message, and whether other text followed that.
type Form = Option<(u32, bool)>;

#[derive(Debug, Clone)]
pub(super) struct Store {
    pub grammar: Arc<Grammar>,
    pub texts: Texts,
    pub messages: Vec<Message>,
    message_ids: FxHashMap<(TextId, TextId, Option<Level>, MessageKind, Form), MessageId>,
    hosts: FxHashMap<Box<[u8]>, HostName>,
}

impl Store {
    pub fn new(grammar: Arc<Grammar>) -> Self {
        let (texts, messages, message_ids, hosts) = Default::default();
        Self { grammar, texts, messages, message_ids, hosts }
    }

    /// The id of an NCCL message.
    pub fn message_id(
        &mut self,
        kind: MessageKind,
        level: Option<Level>,
        form: Form,
        message: &[u8],
        location: &[u8],
    ) -> MessageId {
        let message = quotable(message);
        let key = (self.texts.intern(message), self.texts.intern(location), level, kind, form);
        *self.message_ids.entry(key).or_insert_with(|| {
            let (mut fields, mut harmless) = (Fields::default(), None);
            if let Some((form, cut)) = form {
                let (form, text, mut captures) =
                    (self.grammar.lines.form(form as usize), message.trim_ascii_start(), Captures::default());
                if form.template.matches(text, text.len(), cut, &mut captures) {
                    fields = captures.to_fields(text);
                }
                harmless.clone_from(&form.harmless);
            } else if let Some(warning) = self.grammar.catalogue.warning(message) {
                fields.set(Field::Stage, warning.outcome.name());
                let is_harmless = matches!(kind, MessageKind::Harmless | MessageKind::Echo);
                harmless = is_harmless.then(|| warning.meaning.as_str().into());
            }
            self.messages.push(Message { kind, level, fields, message: key.0, location: key.1, harmless });
            MessageId(self.messages.len() as u32 - 1)
        })
    }

    fn host(&mut self, name: &[u8]) -> HostName {
        if let Some(host) = self.hosts.get(name) {
            return host.clone();
        }
        self.hosts.entry(name.into()).or_insert(HostName::from(&*String::from_utf8_lossy(name))).clone()
    }
}

/// A panic in one shard ends the whole fold, so a poisoned store is never used.
pub(super) fn lock(store: &Mutex<Store>) -> MutexGuard<'_, Store> {
    store.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What one shard has written, and what it last looked up, which spares it the lock.
#[derive(Debug, Clone, Default)]
pub(super) struct OwnTexts {
    pub writer: TextWriter,
    interned: Recent<TextId>,
    messages: Recent<(MessageId, TextId)>,
    hosts: Recent<HostName>,
}

/// Values by a 64-bit hash.
#[derive(Debug, Clone)]
struct Recent<T>(Vec<Option<(u64, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> Recent<T> {
    #[inline]
    fn get_or(&mut self, hash: u64, look_up: impl FnOnce() -> T) -> T {
        self.0.resize(RECENT, None);
        match &mut self.0[hash as usize % RECENT] {
            Some((known, value)) if *known == hash => value.clone(),
            slot => slot.insert((hash, look_up())).1.clone(),
        }
    }
}

/// The store, as one shard uses it.
pub(super) struct Writer<'a> {
    pub shared: &'a Mutex<Store>,
    pub own: &'a mut OwnTexts,
}

impl Writer<'_> {
    pub fn add(&mut self, text: &[u8]) -> TextId {
        self.own.writer.add(text, || lock(self.shared).texts.reserve())
    }

    #[inline(never)]
    pub fn add_variant(&mut self, text: &[u8]) -> TextId {
        self.own.writer.add_variant(text, || lock(self.shared).texts.reserve())
    }

    #[inline(never)]
    pub fn intern(&mut self, text: &[u8]) -> TextId {
        self.own.interned.get_or(fingerprint(text), || lock(self.shared).texts.intern(text))
    }

    pub fn host(&mut self, name: &[u8]) -> HostName {
        self.own.hosts.get_or(fingerprint(name), || lock(self.shared).host(name))
    }

    /// A message's id and its text. `hash` is of the message and its location.
    pub fn message(
        &mut self,
        hash: u64,
        (kind, level, form): (MessageKind, Level, Form),
        message: &[u8],
        location: &[u8],
    ) -> (MessageId, TextId) {
        self.own.messages.get_or(FxBuildHasher.hash_one((hash, kind, level, form, message.len())), || {
            let mut store = lock(self.shared);
            let id = store.message_id(kind, Some(level), form, message, location);
            (id, store.messages[id.0 as usize].message)
        })
    }
}
