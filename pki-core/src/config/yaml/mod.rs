//! YAML and JSON as a tree that remembers where each value stands, for evidence and for edits in place.

mod edit;
mod parse;
mod stand_in;

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use edit::replace;
pub(crate) use parse::{Dialect, Part, documents, first_document, stream};

use crate::model::{Position, Span};

const TRUE: [&str; 11] = [
    "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON",
];
const FALSE: [&str; 11] = [
    "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF",
];

/// One value. Asking it for what it does not have gives null, an empty list or `None`, so lookups can be chained.
#[derive(Clone, Debug, Default)]
pub(crate) struct Yaml {
    value: YamlValue,
    pub span: Span,
    /// For a scalar, its bytes in the text that the parser was given.
    bytes: Range<usize>,
    /// It is a scalar without quotes or a tag, so its text decides its type.
    is_plain: bool,
    /// How many values it holds with aliases expanded, itself included.
    size: usize,
}

#[derive(Clone, Debug, Default)]
enum YamlValue {
    #[default]
    Null,
    Text(Arc<str>),
    List(Arc<[Yaml]>),
    /// Keys and values in turn.
    Map(Arc<[Yaml]>),
}

const NOWHERE: Position = Position { line: 0, column: 0 };
static NULL: Yaml = Yaml {
    value: YamlValue::Null,
    span: Span {
        start: NOWHERE,
        end: NOWHERE,
    },
    bytes: 0..0,
    is_plain: false,
    size: 0,
};

impl Yaml {
    /// The value under `key`. Of equal keys, the last counts.
    pub fn get(&self, key: &str) -> &Yaml {
        match self.entries().rfind(|(name, _)| *name == key) {
            Some((_, value)) => value,
            None => &NULL,
        }
    }

    /// Whether the key at a dotted path is written, even with a null value.
    pub fn has(&self, path: &str) -> bool {
        let (map, key) = match path.rsplit_once('.') {
            Some((above, key)) => (self.at(above), key),
            None => (self, path),
        };
        map.entries().any(|(name, _)| name == key)
    }

    /// The value at a dotted path, such as `authentication.x509.clientCAFile`.
    pub fn at(&self, path: &str) -> &Yaml {
        path.split('.').fold(self, Yaml::get)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, YamlValue::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, YamlValue::Map(_))
    }

    /// A scalar's text, unless it is empty.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            YamlValue::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        let text = self.text().unwrap_or("").to_ascii_lowercase();
        matches!(text.as_str(), "true" | "yes" | "on" | "y")
    }

    /// `"true"` in quotes is none.
    pub fn is_boolean(&self) -> bool {
        let text = self.text().unwrap_or("");
        self.is_plain && (TRUE.contains(&text) || FALSE.contains(&text))
    }

    /// Whether Go takes it for a string. `true` and `2379` are strings only in quotes.
    pub fn is_string(&self) -> bool {
        match &self.value {
            YamlValue::Text(text) => !self.is_plain || !self.is_boolean() && !is_number(text),
            _ => false,
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, YamlValue::List(_))
    }

    pub fn items(&self) -> &[Yaml] {
        match &self.value {
            YamlValue::List(items) => items,
            _ => &[],
        }
    }

    /// A list's scalars, or the one scalar that stands in a list's place.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().chain([self]).filter_map(Yaml::text)
    }

    /// The entries of a map whose keys are text.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &Yaml)> {
        self.keys_and_values()
            .chunks_exact(2)
            .filter_map(|pair| Some((pair[0].text()?, &pair[1])))
    }

    fn keys_and_values(&self) -> &[Yaml] {
        match &self.value {
            YamlValue::Map(keys_and_values) => keys_and_values,
            _ => &[],
        }
    }

    /// Numbers that are not whole and positive stay text, since no field that kubepki reads has one.
    pub fn to_json(&self) -> Value {
        match &self.value {
            YamlValue::Null => Value::Null,
            YamlValue::Text(_) if self.is_boolean() => self.is_true().into(),
            YamlValue::Text(text) => match text.parse::<u64>() {
                Ok(number) if self.is_plain => number.into(),
                _ => (**text).into(),
            },
            YamlValue::List(items) => items.iter().map(Yaml::to_json).collect(),
            YamlValue::Map(_) => self
                .entries()
                .map(|(key, value)| (key, value.to_json()))
                .collect(),
        }
    }

    /// Visits every entry of every map in the tree.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a str, &'a Yaml)) {
        for item in self.items() {
            item.walk(visit);
        }
        for (key, value) in self.entries() {
            visit(key, value);
            value.walk(visit);
        }
    }
}

fn is_number(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return false;
    }
    let digits = unsigned.replace('_', "").to_ascii_lowercase();
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(rest) = digits.strip_prefix(prefix) {
            return u64::from_str_radix(rest, radix).is_ok();
        }
    }
    digits.parse().is_ok_and(f64::is_finite)
}

/// The first document of a test's text.
#[cfg(test)]
pub(super) fn document(text: &str) -> Yaml {
    first_document(text.as_bytes(), Dialect::Kubernetes).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_chain_through_what_is_absent() {
        let tree = document("a: {b: [x, {}, y], c: z, c: last}");
        assert_eq!(tree.at("a.b").texts().collect::<Vec<_>>(), ["x", "y"]);
        assert_eq!(tree.at("a.c").texts().collect::<Vec<_>>(), ["last"]);
        assert!(tree.at("a.c.d.e").is_null());
    }

    #[test]
    fn only_an_unquoted_null_is_null() {
        let tree = document("{a: null, b: 'null', c: '', d: Yes}");
        assert!(tree.get("a").is_null());
        assert_eq!(tree.get("b").text(), Some("null"));
        assert!(!tree.get("c").is_null() && tree.get("c").text().is_none());
        assert!(tree.get("d").is_true());
    }

    #[test]
    fn numbers_and_booleans_are_strings_only_in_quotes() {
        let others = document("[1, -1_0, 0x1F, 08, .5, 1e3, y, Off, ~, [], {}]");
        assert!(!others.items().iter().any(Yaml::is_string));
        let strings = document("['1', \"true\", !!str 1, 1.2.3, 1:30, 2001-01-01, tRUE, -, '']");
        assert!(strings.items().iter().all(Yaml::is_string));
    }
}
