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
