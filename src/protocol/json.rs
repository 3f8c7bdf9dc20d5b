//! JSON by way of bytes alone. serde compiles a type anew for each kind of source and target, which shows in the binary's size.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Result, Value};

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_slice(text.as_bytes())
}

pub fn read<T: DeserializeOwned>(value: &Value) -> Result<T> {
    serde_json::from_slice(&serde_json::to_vec(value)?)
}

pub fn value(item: &impl Serialize) -> Result<Value> {
    serde_json::from_slice(&serde_json::to_vec(item)?)
}

/// Each takes some 80 bytes as a `Value`, however short it is written.
pub const MAX_VALUES: usize = 300_000;

/// For a stranger's JSON, before it is parsed.
pub fn has_too_many_values(bytes: &[u8]) -> bool {
    let (mut is_in_text, mut is_escaped) = (false, false);
    let starts_value = |byte: &&u8| {
        is_in_text ^= **byte == b'"' && !is_escaped;
        is_escaped = **byte == b'\\' && !is_escaped;
        !is_in_text && matches!(byte, b',' | b'[' | b'{')
    };
    bytes.len() > MAX_VALUES && bytes.iter().filter(starts_value).nth(MAX_VALUES).is_some()
}
