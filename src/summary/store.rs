//! The texts and messages that all inputs share, and each shard's way to them.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::texts::TextWriter;
use super::{Message, MessageId, TextId, Texts};
use crate::grammar::{Captures, Field, Fields, Grammar, MessageKind};
use crate::scan::{Level, fingerprint};
use crate::text::lossy;
use crate::types::HostName;
use crate::types::recent::Recent;

const LONGEST_QUOTE: usize = 2048;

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
}

impl Store {
    pub fn new(grammar: Arc<Grammar>) -> Self {
        Self { grammar, texts: Texts::default(), messages: Vec::new(), message_ids: FxHashMap::default() }
    }

    pub fn message_id(&mut self, said: &NcclMessage<'_>) -> MessageId {
        self.id_or(said, |grammar| said.read(grammar))
    }

    fn id_or(&mut self, said: &NcclMessage<'_>, read: impl FnOnce(&Grammar) -> Message) -> MessageId {
        let message = self.texts.intern(quotable(said.text));
        let location = self.texts.intern(said.location);
        *self.message_ids.entry((message, location, said.level, said.kind, said.form)).or_insert_with(|| {
            self.messages.push(Message { message, location, ..read(&self.grammar) });
            MessageId(self.messages.len() as u32 - 1)
        })
    }
}

pub(super) struct NcclMessage<'t> {
    pub kind: MessageKind,
    pub level: Option<Level>,
    pub form: Form,
    pub text: &'t [u8],
    pub location: &'t [u8],
}

impl NcclMessage<'_> {
    /// All but its texts.
    fn read(&self, grammar: &Grammar) -> Message {
        let Self { kind, level, .. } = *self;
        let text = quotable(self.text).trim_ascii_start();
        let mut fields = Fields::default();
        let mut harmless = None;
        if let Some((form, cut)) = self.form {
            let form = grammar.lines.form(form as usize);
            let mut captures = Captures::default();
            if form.template.matches(text, text.len(), cut, &mut captures) {
                fields = captures.to_fields(text);
            }
            harmless.clone_from(&form.harmless);
        } else if let Some(warning) = grammar.catalogue.warning(text) {
            fields.set(Field::Stage, warning.outcome.name());
            let is_harmless = matches!(kind, MessageKind::Harmless | MessageKind::Echo);
            harmless = is_harmless.then(|| warning.meaning.as_str().into());
        }
        Message { kind, level, fields, message: TextId::EMPTY, location: TextId::EMPTY, harmless }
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
    messages: Recent<MessageId>,
    hosts: Recent<HostName>,
}

/// What the shards use at once.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shared<'a> {
    pub grammar: &'a Grammar,
    pub store: &'a Mutex<Store>,
}

/// The store, as one shard uses it.
pub(super) struct Writer<'a> {
    pub shared: Shared<'a>,
    pub own: &'a mut OwnTexts,
}

impl Writer<'_> {
    pub fn add(&mut self, text: &[u8]) -> TextId {
        self.own.writer.add(text, || lock(self.shared.store).texts.reserve())
    }

    #[inline(never)]
    pub fn add_variant(&mut self, text: &[u8]) -> TextId {
        self.own.writer.add_variant(text, || lock(self.shared.store).texts.reserve())
    }

    #[inline(never)]
    pub fn intern(&mut self, text: &[u8]) -> TextId {
        self.own.interned.get_or(fingerprint(text), || lock(self.shared.store).texts.intern(text))
    }

    pub fn host(&mut self, name: &[u8]) -> HostName {
        self.own.hosts.get_or(fingerprint(name), || HostName::from(&*lossy(name)))
    }

    /// `hash` is of the message and its location.
    pub fn message(&mut self, hash: u64, said: &NcclMessage<'_>) -> MessageId {
        let key = FxBuildHasher.hash_one((hash, said.kind, said.level, said.form, said.text.len()));
        self.own.messages.get_or(key, || {
            // Other shards may be waiting for the lock.
            let read = said.read(self.shared.grammar);
            lock(self.shared.store).id_or(said, |_| read)
        })
    }
}
