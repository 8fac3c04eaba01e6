//! Plain data, from a pickle or from JSON, in a few flat lists.
//!
//! A full dump has 100,000 values, and a job has a dump for each rank, so no value is allocated by itself.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use nonmax::NonMaxU32;
use rustc_hash::FxHashMap;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

/// They take 8 to 12 bytes each.
pub const MOST_VALUES: usize = 1 << 25;
/// A dump is 5 deep.
pub const DEEPEST: usize = 32;
/// A pickle can refer to one list many times. Reading may visit each value this often, on average.
const VISITS: usize = 16;

/// No variant holds more than 32 bits, so that a value travels in two registers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    Null,
    False,
    True,
    Integer(i32),
    /// A larger integer, by its number.
    Long(u32),
    /// The bits of an `f32`.
    Float(u32),
    /// Equal texts have equal numbers.
    Text(u32),
    /// A list or a tuple.
    List(u32),
    /// Its items are keys and values in turn.
    Dict(u32),
}

#[derive(Debug, Clone, Copy)]
pub enum Number {
    Integer(i64),
    Float(f64),
    TooLarge,
}

impl Value {
    pub fn float(number: f64) -> Self {
        Self::Float((number as f32).to_bits())
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Container {
    start: u32,
    len: u32,
    capacity: u32,
    /// The dict of which it is a copy but for its numbers.
    original: Option<NonMaxU32>,
}

#[derive(Debug, Default)]
pub struct Tree {
    pub texts: Vec<Arc<str>>,
    text_numbers: FxHashMap<Arc<str>, u32>,
    containers: Vec<Container>,
    items: Vec<Value>,
    longs: Vec<i64>,
    visited: Cell<usize>,
}

impl Tree {
    pub fn for_input_of(bytes: usize) -> Self {
        let values = (bytes / 3).min(1 << 20);
        Self {
            items: Vec::with_capacity(values),
            containers: Vec::with_capacity(values / 4),
            ..Self::default()
        }
    }

    pub fn add_text(&mut self, text: &str) -> Value {
        if let Some(&number) = self.text_numbers.get(text) {
            return Value::Text(number);
        }
        let number = self.texts.len() as u32;
        self.texts.push(text.into());
        self.text_numbers.insert(self.texts[number as usize].clone(), number);
        Value::Text(number)
    }

    #[inline]
    pub fn add_integer(&mut self, number: i64) -> Value {
        number.try_into().map(Value::Integer).unwrap_or_else(|_| {
            self.longs.push(number);
            Value::Long(self.longs.len() as u32 - 1)
        })
    }

    #[inline(always)]
    pub fn add_number(&mut self, number: Number) -> Value {
        match number {
            Number::Integer(number) => self.add_integer(number),
            Number::Float(number) => Value::float(number),
            Number::TooLarge => Value::Null,
        }
    }

    #[inline]
    pub fn add_container(&mut self) -> u32 {
        self.containers.push(Container::default());
        self.containers.len() as u32 - 1
    }

    #[inline(always)]
    pub fn extend(&mut self, container: u32, values: &[Value]) {
        let own = &mut self.containers[container as usize];
        if own.len > 0 {
            return self.extend_filled(container, values);
        }
        let len = values.len() as u32;
        *own = Container { start: self.items.len() as u32, len, capacity: len, original: None };
        self.items.extend_from_slice(values);
    }

    #[inline(never)]
    fn extend_filled(&mut self, container: u32, values: &[Value]) {
        let own = &mut self.containers[container as usize];
        own.original = None;
        let added = values.len() as u32;
        if own.len + added > own.capacity {
            let moved_to = self.items.len();
            self.items.extend_from_within(own.start as usize..(own.start + own.len) as usize);
            own.start = moved_to as u32;
            own.capacity = (own.len + added).max(own.len * 2);
            self.items.resize(moved_to + own.capacity as usize, Value::Null);
        }
        self.items[(own.start + own.len) as usize..][..values.len()].copy_from_slice(values);
        own.len += added;
    }

    /// Adds a dict that has `original`'s items, with `numbers` in some places.
    #[inline(always)]
    pub fn add_copy(
        &mut self,
        original: u32,
        items: &[Value],
        numbers: impl Iterator<Item = (usize, Number)>,
    ) -> u32 {
        let (start, len) = (self.items.len(), items.len() as u32);
        self.items.extend_from_slice(items);
        for (place, number) in numbers {
            self.items[start + place] = self.add_number(number);
        }
        let original = NonMaxU32::new(original);
        self.containers.push(Container { start: start as u32, len, capacity: len, original });
        self.containers.len() as u32 - 1
    }

    /// A dict's keys and values in turn, and the dict that it is a copy of but for its numbers.
    #[inline]
    pub fn items_and_original(&self, value: Value) -> (&[Value], Option<u32>) {
        let Value::Dict(dict) = value else { return (&[], None) };
        (self.items_of(dict), self.containers[dict as usize].original.map(Into::into))
    }

    pub fn containers(&self) -> u32 {
        self.containers.len() as u32
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.items.len() + self.containers.len() + self.texts.len() + self.longs.len()
    }

    /// Whether so much was read that [`Self::list`] and [`Self::pairs`] have begun to yield nothing.
    pub fn is_exhausted(&self) -> bool {
        self.visited.get() > (self.items.len() + (1 << 18)) * VISITS
    }

    #[inline]
    fn items_of(&self, container: u32) -> &[Value] {
        let Container { start, len, .. } = self.containers[container as usize];
        self.visited.set(self.visited.get() + len as usize);
        if self.is_exhausted() { &[] } else { &self.items[start as usize..][..len as usize] }
    }

    /// Empty for anything but a list.
    #[inline]
    pub fn list(&self, value: Value) -> &[Value] {
        if let Value::List(list) = value { self.items_of(list) } else { &[] }
    }

    #[inline]
    pub fn pairs(&self, value: Value) -> impl Iterator<Item = (Value, Value)> {
        let items = if let Value::Dict(dict) = value { self.items_of(dict) } else { &[] };
        items.chunks_exact(2).map(|pair| (pair[0], pair[1]))
    }

    pub fn get(&self, dict: Value, key: &str) -> Value {
        let found = self.pairs(dict).find(|&(own, _)| self.text(own).is_some_and(|own| &**own == key));
        found.map_or(Value::Null, |(_, value)| value)
    }

    #[inline]
    pub fn text(&self, value: Value) -> Option<&Arc<str>> {
        if let Value::Text(number) = value { Some(&self.texts[number as usize]) } else { None }
    }

    /// The JSON form has some numbers as text.
    #[inline(always)]
    pub fn signed(&self, value: Value) -> Option<i64> {
        match value {
            Value::Integer(number) => Some(number.into()),
            Value::Long(place) => Some(self.longs[place as usize]),
            Value::Text(text) => parsed(&self.texts[text as usize]),
            _ => None,
        }
    }

    /// Nothing for a negative number.
    #[inline(always)]
    pub fn number(&self, value: Value) -> Option<u64> {
        self.signed(value)?.try_into().ok()
    }

    pub fn read_json(&mut self, text: &[u8]) -> Result<Value, String> {
        let mut reader = serde_json::Deserializer::from_slice(text);
        let builder = JsonBuilder { tree: self, stack: &mut Vec::new(), depth: 0 };
        let root = builder.deserialize(&mut reader).and_then(|root| reader.end().map(|()| root));
        root.map_err(|error| if error.is_eof() { "it is cut short".into() } else { error.to_string() })
    }
}

#[inline(never)]
fn parsed(text: &str) -> Option<i64> {
    if text.len() < 20 { text.parse().ok() } else { None }
}

pub fn too_deep() -> String {
    format!("its data is nested more than {DEEPEST} deep")
}

pub fn too_many() -> String {
    format!("it holds more than {MOST_VALUES} values")
}

struct JsonBuilder<'a> {
    tree: &'a mut Tree,
    /// The items of the containers that are still open.
    stack: &'a mut Vec<Value>,
    depth: usize,
}

impl JsonBuilder<'_> {
    fn inner(&mut self) -> JsonBuilder<'_> {
        JsonBuilder { tree: self.tree, stack: self.stack, depth: self.depth + 1 }
    }

    fn close(self, start: usize) -> u32 {
        let container = self.tree.add_container();
        self.tree.extend(container, &self.stack[start..]);
        self.stack.truncate(start);
        container
    }
}

impl<'de> DeserializeSeed<'de> for JsonBuilder<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > DEEPEST {
            return Err(de::Error::custom(too_deep()));
        } else if self.tree.len() + self.stack.len() > MOST_VALUES {
            return Err(de::Error::custom(too_many()));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for JsonBuilder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(if value { Value::True } else { Value::False })
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(self.tree.add_integer(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.try_into().map_or(Value::Null, |value| self.tree.add_integer(value)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(self.tree.add_text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        let start = self.stack.len();
        while let Some(item) = items.next_element_seed(self.inner())? {
            self.stack.push(item);
        }
        Ok(Value::List(self.close(start)))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        let start = self.stack.len();
        while let Some(key) = items.next_key_seed(self.inner())? {
            let value = items.next_value_seed(self.inner())?;
            self.stack.extend([key, value]);
        }
        Ok(Value::Dict(self.close(start)))
    }
}
