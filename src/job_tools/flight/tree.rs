//! Plain data, from a pickle or from JSON, in a few flat lists.
//!
//! A full dump has 100,000 values, and a job has a dump for each rank, so no value is allocated by itself.

use std::cell::Cell;
use std::sync::Arc;

use nonmax::NonMaxU32;
use rustc_hash::FxHashMap;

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
    /// If it is a copy of one of the tree's `originals`, it holds only its own numbers.
    original: Option<NonMaxU32>,
}

#[derive(Debug, Default)]
pub struct Tree {
    pub texts: Vec<Arc<str>>,
    text_numbers: FxHashMap<Arc<str>, u32>,
    containers: Vec<Container>,
    items: Vec<Value>,
    longs: Vec<i64>,
    /// Dicts that have copies, each with its [`Dict::slots`].
    originals: Vec<(u32, Vec<u16>)>,
    visited: Cell<usize>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Dict<'t> {
    /// Keys and values in turn.
    items: &'t [Value],
    /// For each item, which of `numbers` stands in for it, if any does.
    slots: &'t [u16],
    numbers: &'t [Value],
    /// Copies of one dict differ only in their numbers.
    pub original: Option<u32>,
}

impl Dict<'_> {
    #[inline(always)]
    pub fn item(&self, place: usize) -> Value {
        let number = self.slots.get(place).and_then(|&slot| self.numbers.get(usize::from(slot)));
        number.or(self.items.get(place)).copied().unwrap_or(Value::Null)
    }

    pub fn pairs(self) -> impl Iterator<Item = (Value, Value)> {
        (0..self.items.len() / 2).map(move |pair| (self.item(2 * pair), self.item(2 * pair + 1)))
    }
}

impl Tree {
    pub fn for_input_of(bytes: usize) -> Self {
        let values = (bytes / 16).min(1 << 20);
        Self {
            items: Vec::with_capacity(values),
            containers: Vec::with_capacity(values / 8),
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

    /// Lets other dicts be copies of `dict`, with numbers of their own in these places. Returns its number.
    pub fn add_original(&mut self, dict: u32, places: impl Iterator<Item = usize>) -> u32 {
        let mut slots = vec![u16::MAX; self.containers[dict as usize].len as usize];
        places.zip(0..).for_each(|(place, slot)| slots[place] = slot);
        self.originals.push((dict, slots));
        self.originals.len() as u32 - 1
    }

    #[inline(always)]
    pub fn add_copy(&mut self, original: u32, numbers: impl ExactSizeIterator<Item = Number>) -> u32 {
        let start = self.items.len() as u32;
        let len = numbers.len() as u32;
        for number in numbers {
            let value = self.add_number(number);
            self.items.push(value);
        }
        self.containers.push(Container { start, len, capacity: len, original: NonMaxU32::new(original) });
        self.containers.len() as u32 - 1
    }

    pub fn is_copy(&self, container: u32) -> bool {
        self.containers[container as usize].original.is_some()
    }

    /// Empty for anything but a dict.
    #[inline(always)]
    pub fn dict(&self, value: Value) -> Dict<'_> {
        let Value::Dict(dict) = value else { return Dict::default() };
        let own = self.items_of(dict);
        let Some(original) = self.containers[dict as usize].original.map(u32::from) else {
            return Dict { items: own, ..Dict::default() };
        };
        let (first, slots) = &self.originals[original as usize];
        let Container { start, len, .. } = self.containers[*first as usize];
        Dict {
            items: &self.items[start as usize..][..len as usize],
            slots,
            numbers: own,
            original: Some(original),
        }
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
        let dict = self.dict(value);
        self.visited.set(self.visited.get() + dict.slots.len());
        if self.is_exhausted() { Dict::default() } else { dict }.pairs()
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
