//! Reads a pickle of plain data, in protocols 0 to 5. It has no means to import or call anything.

mod patterns;

use super::tree::{DEEPEST, MOST_VALUES, Number, Tree, Value, too_deep, too_many};
use crate::text::lossy;
use patterns::{MARKS_AROUND_AN_ENTRY, Patterns, Trace};

/// The opcodes that import, call or build an object, or refer to one outside the pickle.
const REFUSED: &[(u8, &str)] = &[
    (b'c', "GLOBAL"),
    (0x93, "STACK_GLOBAL"),
    (b'R', "REDUCE"),
    (b'b', "BUILD"),
    (b'i', "INST"),
    (b'o', "OBJ"),
    (0x81, "NEWOBJ"),
    (0x92, "NEWOBJ_EX"),
    (0x82, "EXT1"),
    (0x83, "EXT2"),
    (0x84, "EXT4"),
    (b'P', "PERSID"),
    (b'Q', "BINPERSID"),
    (0x97, "NEXT_BUFFER"),
    (0x98, "READONLY_BUFFER"),
];

const LONG1: u8 = 0x8a;

#[derive(Debug, Clone, Copy)]
enum Fault {
    CutShort,
    Opcode(u8),
    Malformed,
    TooDeep,
    TooMany,
}

type Read<T> = Result<T, Fault>;

pub fn is_pickle(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..] | [b'}', b'q', 0 | 1, ..] | [b'(', b'd', b'p', b'0' | b'1', b'\n', ..])
}

/// The outermost value, or why there is none.
pub fn read(bytes: &[u8], tree: &mut Tree) -> Result<Value, String> {
    let mut reader = Reader {
        bytes,
        at: 0,
        opcode_at: 0,
        tree,
        stack: Vec::new(),
        marks: Vec::new(),
        memo: Vec::new(),
        patterns: Patterns::default(),
        trace: None,
    };
    let outcome = reader.run();
    let read = reader.at;
    outcome.map_err(|fault| match fault {
        Fault::CutShort => "it is cut short".into(),
        Fault::Malformed => format!("its pickle is malformed before byte {read}"),
        Fault::TooDeep => too_deep(),
        Fault::TooMany => too_many(),
        Fault::Opcode(opcode) => match REFUSED.iter().find(|(own, _)| *own == opcode) {
            Some((_, name)) => {
                format!(
                    "its pickle holds {name} at byte {}, which is not plain data; nothing was run",
                    read - 1
                )
            }
            None => format!("byte {} ({opcode:#04x}) is no opcode of a pickle of plain data", read - 1),
        },
    })
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    opcode_at: usize,
    tree: &'a mut Tree,
    stack: Vec<Value>,
    /// The height of the stack at each open `MARK`.
    marks: Vec<usize>,
    memo: Vec<Value>,
    patterns: Patterns,
    /// Of the entry that is being read, while it may become a pattern.
    trace: Option<Trace>,
}

impl<'a> Reader<'a> {
    fn run(&mut self) -> Read<Value> {
        while self.tree.len() + self.stack.len() + self.memo.len() <= MOST_VALUES {
            self.opcode_at = self.at;
            match self.array()? {
                [b'.'] => return self.top(),
                [opcode] => self.step(opcode)?,
            }
        }
        Err(Fault::TooMany)
    }

    fn step(&mut self, opcode: u8) -> Read<()> {
        let value = match opcode {
            0x80 => return self.take(1).map(drop),
            0x95 => return self.take(8).map(drop),
            b'h' => self.count::<1>().and_then(|place| self.recall(place))?,
            b'j' => self.count::<4>().and_then(|place| self.recall(place))?,
            b'g' => self.parsed().and_then(|place| self.recall(place))?,
            b'q' => return self.count::<1>().and_then(|place| self.remember(place)),
            b'r' => return self.count::<4>().and_then(|place| self.remember(place)),
            0x94 => return self.remember(self.memo.len()),
            b'p' => {
                self.trace = None;
                return self.parsed().and_then(|place| self.remember(place));
            }
            b'(' if self.marks.len() == DEEPEST => return Err(Fault::TooDeep),
            b'(' => {
                self.marks.push(self.stack.len());
                return Ok(());
            }
            b'0' => {
                self.trace = None;
                return self.stack.pop().map(drop).ok_or(Fault::Malformed);
            }
            b'2' => {
                self.trace = None;
                self.top()?
            }
            b']' | b')' | 0x8f => Value::List(self.tree.add_container()),
            b'}' => self.dict(),
            b'a' => return self.add_to_container(self.stack.len().wrapping_sub(1)),
            b's' => return self.add_to_container(self.stack.len().wrapping_sub(2)),
            b'e' | b'u' | 0x90 => return self.mark().and_then(|start| self.add_to_container(start)),
            0x85..=0x87 => {
                Value::List(self.gather(self.stack.len().wrapping_sub(usize::from(opcode - 0x84)))?)
            }
            b'l' | b't' | 0x91 => Value::List(self.mark().and_then(|start| self.gather(start))?),
            b'd' => Value::Dict(self.mark().and_then(|start| self.gather(start))?),
            b'K' => self.number(1)?,
            b'M' => self.number(2)?,
            b'J' => self.number(4)?,
            b'G' => self.number(8)?,
            LONG1 => self.count::<1>().and_then(|length| self.number(length))?,
            0x8b => self.counted::<4>().map(|digits| self.tree.add_number(integer(digits)))?,
            b'N' => Value::Null,
            0x88 => Value::True,
            0x89 => Value::False,
            0x8c | b'U' | b'C' => self.text::<1>()?,
            b'X' | b'T' | b'B' => self.text::<4>()?,
            0x8d | 0x8e => self.text::<8>()?,
            b'F' => Value::float(self.parsed()?),
            b'I' | b'L' => match self.line()? {
                b"00" => Value::False,
                b"01" => Value::True,
                digits => String::from_utf8_lossy(digits)
                    .trim_end_matches('L')
                    .parse()
                    .map_or(Value::Null, |number| self.tree.add_integer(number)),
            },
            b'V' => {
                let text = unescaped(self.line()?);
                self.tree.add_text(&text)
            }
            _ => return Err(Fault::Opcode(opcode)),
        };
        self.stack.push(value);
        Ok(())
    }

    /// An empty dict, or a whole entry that a pattern fits.
    fn dict(&mut self) -> Value {
        if self.marks.len() != MARKS_AROUND_AN_ENTRY || !self.patterns.are_worthwhile() {
            return Value::Dict(self.tree.add_container());
        }
        self.trace = None;
        if let Some((entry, length)) =
            self.patterns.read(&self.bytes[self.opcode_at..], self.tree, &mut self.memo)
        {
            self.at = self.opcode_at + length;
            return entry;
        }
        let dict = self.tree.add_container();
        self.trace = Some(Trace::new(self.opcode_at, dict, self.stack.len() + 1, self.memo.len()));
        Value::Dict(dict)
    }

    fn number(&mut self, length: usize) -> Read<Value> {
        self.take(length)?;
        if let Some(trace) = &mut self.trace {
            trace.note_number(self.opcode_at..self.at, self.stack.len());
        }
        Ok(self.tree.add_number(number(&self.bytes[self.opcode_at..self.at])))
    }

    fn top(&self) -> Read<Value> {
        self.stack.last().copied().ok_or(Fault::Malformed)
    }

    fn mark(&mut self) -> Read<usize> {
        self.marks.pop().ok_or(Fault::Malformed)
    }

    fn take(&mut self, count: usize) -> Read<&'a [u8]> {
        let bytes = self.bytes[self.at..].get(..count).ok_or(Fault::CutShort)?;
        self.at += count;
        Ok(bytes)
    }

    fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Fault::CutShort)
    }

    /// An unsigned number of `N` bytes.
    fn count<const N: usize>(&mut self) -> Read<usize> {
        let mut count = [0; 8];
        count[..N].copy_from_slice(&self.array::<N>()?);
        usize::try_from(u64::from_le_bytes(count)).map_err(|_| Fault::CutShort)
    }

    /// Bytes that follow their count.
    fn counted<const N: usize>(&mut self) -> Read<&'a [u8]> {
        self.count::<N>().and_then(|count| self.take(count))
    }

    fn text<const N: usize>(&mut self) -> Read<Value> {
        let text = lossy(self.counted::<N>()?);
        Ok(self.tree.add_text(&text))
    }

    fn line(&mut self) -> Read<&'a [u8]> {
        let length = memchr::memchr(b'\n', &self.bytes[self.at..]).ok_or(Fault::CutShort)?;
        Ok(&self.take(length + 1)?[..length])
    }

    fn parsed<T: std::str::FromStr>(&mut self) -> Read<T> {
        str::from_utf8(self.line()?).ok().and_then(|text| text.parse().ok()).ok_or(Fault::Malformed)
    }

    fn recall(&self, place: usize) -> Read<Value> {
        self.memo.get(place).copied().ok_or(Fault::Malformed)
    }

    fn remember(&mut self, place: usize) -> Read<()> {
        let value = self.top()?;
        self.trace.take_if(|trace| !trace.note_remembered(self.opcode_at..self.at, place, value));
        // `pickletools.optimize` may leave gaps, though never as many as the pickle has bytes.
        if place > self.memo.len() + self.bytes.len() - self.at || place > MOST_VALUES {
            return Err(Fault::Malformed);
        } else if place < self.memo.len() {
            self.patterns.give_up();
        } else {
            self.memo.resize(place + 1, Value::Null);
        }
        self.memo[place] = value;
        Ok(())
    }

    /// Moves the stack from `start` on into a new container.
    fn gather(&mut self, start: usize) -> Read<u32> {
        let container = self.tree.add_container();
        self.tree.extend(container, self.stack.get(start..).ok_or(Fault::Malformed)?);
        self.truncate(start);
        Ok(container)
    }

    /// Moves the stack from `start` on into the container below it.
    fn add_to_container(&mut self, start: usize) -> Read<()> {
        let Some(&[Value::List(container) | Value::Dict(container), ref items @ ..]) =
            self.stack.get(start.wrapping_sub(1)..)
        else {
            return Err(Fault::Malformed);
        };
        // No writer of dumps comes back to a list that it has finished.
        if self.patterns.is_shared(container) || self.tree.is_copy(container) {
            return Err(Fault::Malformed);
        }
        self.tree.extend(container, items);
        let trace = self.trace.take_if(|trace| container <= trace.dict);
        if let Some(trace) = trace.filter(|trace| trace.ends_here(container, start, self.marks.len())) {
            let entry = &self.bytes[trace.start..self.at];
            self.patterns.learn(entry, trace, self.tree);
        }
        self.truncate(start);
        Ok(())
    }

    fn truncate(&mut self, height: usize) {
        self.stack.truncate(height);
        self.trace.take_if(|trace| !trace.truncate(height, self.marks.len()));
    }
}

/// The value of a binary number's opcode and argument.
#[inline(always)]
fn number(bytes: &[u8]) -> Number {
    match *bytes {
        [b'K', a] => Number::Integer(a.into()),
        [b'M', a, b] => Number::Integer(u16::from_le_bytes([a, b]).into()),
        [b'J', a, b, c, d] => Number::Integer(i32::from_le_bytes([a, b, c, d]).into()),
        [b'G', a, b, c, d, e, f, g, h] => Number::Float(f64::from_be_bytes([a, b, c, d, e, f, g, h])),
        [LONG1, _, a, b, c, d, e, f, g, h] => Number::Integer(i64::from_le_bytes([a, b, c, d, e, f, g, h])),
        _ => integer(bytes.get(2..).unwrap_or_default()),
    }
}

/// Little-endian two's complement.
fn integer(bytes: &[u8]) -> Number {
    let mut padded = [if bytes.last().is_some_and(|top| top & 0x80 != 0) { 0xff } else { 0 }; 8];
    let Some(own) = padded.get_mut(..bytes.len()) else { return Number::TooLarge };
    own.copy_from_slice(bytes);
    Number::Integer(i64::from_le_bytes(padded))
}

/// Protocol 0 writes Latin-1, with `\uXXXX` and `\UXXXXXXXX` for the rest.
fn unescaped(mut bytes: &[u8]) -> String {
    let mut text = String::new();
    while let [first, rest @ ..] = bytes {
        let digits = match bytes {
            [b'\\', b'u', rest @ ..] => rest.get(..4),
            [b'\\', b'U', rest @ ..] => rest.get(..8),
            _ => None,
        };
        let code = |digits| char::from_u32(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?);
        let escape = digits.and_then(|digits| Some((code(digits)?, &rest[1 + digits.len()..])));
        let (character, after) = escape.unwrap_or(((*first).into(), rest));
        text.push(character);
        bytes = after;
    }
    text
}
