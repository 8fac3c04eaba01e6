//! Reads a dump in its JSON form.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::tree::{DEEPEST, MOST_VALUES, Tree, Value, too_deep, too_many};

pub fn read(text: &[u8], tree: &mut Tree) -> Result<Value, String> {
    let mut reader = serde_json::Deserializer::from_slice(text);
    let builder = JsonBuilder { tree, stack: &mut Vec::new(), depth: 0 };
    let root = builder.deserialize(&mut reader).and_then(|root| reader.end().map(|()| root));
    root.map_err(|error| if error.is_eof() { "it is cut short".into() } else { error.to_string() })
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
