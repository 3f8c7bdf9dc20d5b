//! Lenient reading of other programs' JSON: what is missing, null or of another type is empty.

use serde_json::Value;

pub trait Lenient {
    fn text(&self) -> &str;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// A field of a file that people write, in any letter case.
    fn at(&self, name: &str) -> &Value;
    /// A text that is not empty.
    fn filled(&self) -> Option<&str>;
    /// A list, or one item that stands for it.
    fn one_or_many(&self) -> &[Value];
    /// A text without its quotes, and anything else as JSON.
    fn spelled(&self) -> String;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn at(&self, name: &str) -> &Value {
        self.fields().find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
    }

    fn filled(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    fn one_or_many(&self) -> &[Value] {
        match self {
            Value::Null => &[],
            Value::Array(items) => items,
            one => std::slice::from_ref(one),
        }
    }

    fn spelled(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), str::to_owned)
    }
}
