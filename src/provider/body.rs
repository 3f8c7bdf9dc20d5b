//! Writes a request one message at a time, so that a long history is never in memory as a JSON tree as well.

use std::io::{self, Write};

use serde_json::Value;

const MIN_GROWTH_BYTES: usize = 8 << 10;
const ENDING_BYTES: usize = "]}".len();

#[derive(Default)]
pub struct Body {
    bytes: Vec<u8>,
    pub list_start: usize,
}

impl Body {
    /// `head` is an object of the other fields, of which the null ones are left out. The list named `key` follows.
    pub fn new(head: &Value, key: &str) -> Self {
        let mut body = Self { bytes: b"{".to_vec(), list_start: 0 };
        for (name, value) in head.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            body.bytes.extend(format!("\"{name}\":").bytes());
            body.push(value);
        }
        body.bytes.extend(format!("\"{key}\":[").bytes());
        body.list_start = body.bytes.len();
        body
    }

    pub fn push(&mut self, item: &Value) {
        // Writing a `Value` to memory cannot fail.
        let _ = serde_json::to_writer(&mut *self, item);
        self.bytes.push(b',');
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.pop_if(|last| *last == b',');
        self.bytes.extend(b"]}");
        self.bytes
    }
}

/// Grows by a quarter at a time, as doubling for a dozen photos is more than a small device has.
impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.spare_capacity_mut().len() < bytes.len() + ENDING_BYTES {
            self.bytes.reserve_exact(bytes.len() + (self.bytes.len() / 4).max(MIN_GROWTH_BYTES));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lays the fields of `extra` over those of `object`. Anything but two objects leaves it as it is.
pub fn with(mut object: Value, extra: &Value) -> Value {
    if let (Some(object), Some(extra)) = (object.as_object_mut(), extra.as_object()) {
        object.extend(extra.clone());
    }
    object
}

/// An object of those of the named fields that `source` has, or null if it has none.
pub fn pick(source: &Value, names: &[&str]) -> Value {
    let mut found =
        names.iter().filter(|name| !source[name].is_null()).map(|name| (*name, source[name].clone())).peekable();
    if found.peek().is_some() { found.collect() } else { Value::Null }
}

/// Null for an empty list, which several servers reject.
pub fn list(items: impl Iterator<Item = Value>) -> Value {
    let items: Vec<_> = items.collect();
    if items.is_empty() { Value::Null } else { items.into() }
}
