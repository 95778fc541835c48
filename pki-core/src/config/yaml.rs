//! YAML and JSON as a tree that remembers where each value stands, for evidence and for edits in place.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle};
use zeroize::Zeroizing;

use crate::model::{Position, Span};
use crate::text;

/// Counted with every alias expanded, which is what stops an alias bomb.
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 64;
/// The parser numbers anchors from 1.
const NO_ANCHOR: usize = 0;

/// One value. Asking it for what it does not have gives null, an empty list or `None`, so lookups can be chained.
#[derive(Clone, Debug, Default)]
pub(crate) struct Yaml {
    value: YamlValue,
    pub span: Span,
    /// For a scalar, its place in the whole text, counted in characters.
    characters: Range<usize>,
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
    characters: 0..0,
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

/// Every document of a file that is not empty. Go's YAML library takes a byte-order mark and UTF-16, and so does this.
pub(crate) fn documents(bytes: &[u8]) -> Result<Vec<Yaml>, String> {
    let source = Zeroizing::new(text::decode(bytes).into_owned());
    let mut builder = YamlBuilder::default();
    for parsed in Parser::new_from_str(&source) {
        let (event, place) =
            parsed.map_err(|error| format!("line {}: {}", error.marker().line(), error.info()))?;
        builder
            .take(event, place)
            .map_err(|why| format!("line {}: {why}", place.start.line()))?;
    }
    Ok(builder.documents)
}

/// The first document of a test's text.
#[cfg(test)]
pub(super) fn document(text: &str) -> Yaml {
    documents(text.as_bytes()).unwrap().remove(0)
}

/// Makes trees from the parser's events.
#[derive(Default)]
struct YamlBuilder {
    documents: Vec<Yaml>,
    /// The lists and maps that have started and not yet ended, outermost first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Yaml>,
    value_count: usize,
}

struct OpenCollection {
    anchor: usize,
    start: Position,
    items: Vec<Yaml>,
}

impl YamlBuilder {
    fn take(&mut self, event: Event, place: saphyr_parser::Span) -> Result<(), String> {
        let start = position(place.start);
        let end = position(place.end);
        match event {
            Event::Scalar(text, style, anchor, _) => {
                self.count(1)?;
                let scalar = Yaml {
                    value: scalar_value(&text, style),
                    span: Span { start, end },
                    characters: place.start.index()..place.end.index(),
                    size: 1,
                };
                self.add(scalar, anchor);
            }
            Event::Alias(anchor) => {
                let value = self
                    .anchors
                    .get(&anchor)
                    .cloned()
                    .ok_or("an alias refers to itself")?;
                self.count(value.size)?;
                self.add(value, NO_ANCHOR);
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                if self.open.len() >= MAX_DEPTH {
                    return Err(format!("nested more than {MAX_DEPTH} levels deep"));
                }
                let items = Vec::new();
                self.open.push(OpenCollection {
                    anchor,
                    start,
                    items,
                });
            }
            Event::SequenceEnd => self.close(end, |items| YamlValue::List(items.into()))?,
            Event::MappingEnd => self.close(end, merged_map)?,
            _ => {}
        }
        Ok(())
    }

    fn close(
        &mut self,
        end: Position,
        into_value: fn(Vec<Yaml>) -> YamlValue,
    ) -> Result<(), String> {
        let Some(OpenCollection {
            anchor,
            start,
            items,
        }) = self.open.pop()
        else {
            return Ok(());
        };
        self.count(1)?;
        let collection = Yaml {
            size: 1 + items.iter().map(|item| item.size).sum::<usize>(),
            value: into_value(items),
            span: Span { start, end },
            characters: 0..0,
        };
        self.add(collection, anchor);
        Ok(())
    }

    fn count(&mut self, values: usize) -> Result<(), String> {
        self.value_count += values;
        if self.value_count > MAX_VALUES {
            return Err(format!(
                "more than {MAX_VALUES} values once aliases are expanded"
            ));
        }
        Ok(())
    }

    fn add(&mut self, value: Yaml, anchor: usize) {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, value.clone());
        }
        if let Some(parent) = self.open.last_mut() {
            parent.items.push(value);
        } else if !value.is_null() {
            self.documents.push(value);
        }
    }
}

fn position(marker: Marker) -> Position {
    Position {
        line: marker.line() as u32,
        column: marker.col() as u32,
    }
}

fn scalar_value(text: &str, style: ScalarStyle) -> YamlValue {
    match (style, text) {
        (ScalarStyle::Plain, "" | "~" | "null" | "Null" | "NULL") => YamlValue::Null,
        _ => YamlValue::Text(text.into()),
    }
}

/// Resolves `<<` keys. The last of equal keys wins, so the entries of the lowest precedence go first.
fn merged_map(keys_and_values: Vec<Yaml>) -> YamlValue {
    let mut merged = Vec::new();
    let mut explicit = Vec::with_capacity(keys_and_values.len());
    let mut rest = keys_and_values.into_iter();
    while let (Some(key), Some(value)) = (rest.next(), rest.next()) {
        if key.text() != Some("<<") {
            explicit.extend([key, value]);
            continue;
        }
        // The value is one map, or a list of maps of which the first has precedence.
        merged.extend_from_slice(value.keys_and_values());
        for map in value.items().iter().rev() {
            merged.extend_from_slice(map.keys_and_values());
        }
    }
    YamlValue::Map(merged.into_iter().chain(explicit).collect())
}

/// `bytes` with some scalars replaced and all else kept. New values must need no escaping. UTF-16 becomes UTF-8.
pub(crate) fn replace(bytes: &[u8], edits: &[(&Yaml, &str)]) -> Vec<u8> {
    let mut characters: Vec<char> = text::decode(bytes).chars().collect();
    let mut edits = edits.to_vec();
    // From the end backwards, so that no edit moves a later one. Aliases of one scalar make one edit.
    edits.sort_by_key(|(scalar, _)| Reverse(scalar.characters.start));
    edits.dedup_by_key(|(scalar, _)| scalar.characters.start);
    for (scalar, value) in edits {
        let old_value = value_range(&characters, scalar.characters.clone());
        characters.splice(old_value, value.chars());
    }
    let mut edited = Vec::new();
    if bytes.starts_with(text::BOM) {
        edited.extend(text::BOM);
    }
    edited.extend(String::from_iter(characters).into_bytes());
    edited
}

/// A scalar's place without its quotes and the white space at its end.
fn value_range(characters: &[char], scalar: Range<usize>) -> Range<usize> {
    let mut start = scalar.start;
    let mut end = scalar.end.min(characters.len());
    if let Some(&quote @ ('"' | '\'')) = characters.get(start) {
        start += 1;
        let is_closing =
            |index: &usize| characters[*index] == quote && characters[index - 1] != '\\';
        end = (start..end).find(is_closing).unwrap_or(end);
    }
    while end > start && characters[end - 1].is_whitespace() {
        end -= 1;
    }
    start.min(end)..end
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(text: &str) -> String {
        documents(text.as_bytes()).unwrap_err()
    }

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
    fn empty_documents_are_dropped() {
        assert_eq!(
            documents(b"---\n---\na: 1\n---\nb: 2\n---\n")
                .unwrap()
                .len(),
            2
        );
    }

    #[test]
    fn explicit_keys_beat_merged_ones_and_the_first_merged_map_beats_the_second() {
        let tree = document("x: &x {a: x, b: x}\ny: &y {b: y, c: y}\nz: {a: z, <<: [*x, *y]}");
        let values = ["z.a", "z.b", "z.c"].map(|path| tree.at(path).text().unwrap());
        assert_eq!(values, ["z", "x", "y"]);
    }

    #[test]
    fn depth_and_aliases_have_limits() {
        assert_eq!(
            error_of(&format!("{}{}", "[".repeat(65), "]".repeat(65))),
            "line 1: nested more than 64 levels deep"
        );
        assert_eq!(error_of("&a [*a]"), "line 1: an alias refers to itself");
        let mut bomb = "a0: &a0 x\n".to_string();
        for level in 1..30 {
            bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert!(error_of(&bomb).ends_with("more than 1000000 values once aliases are expanded"));
    }

    #[test]
    fn utf16_is_read() {
        assert_eq!(
            documents(b"\xff\xfea\0:\0 \0b\0").unwrap()[0]
                .get("a")
                .text(),
            Some("b")
        );
    }

    #[test]
    fn an_edit_keeps_quotes_comments_and_the_byte_order_mark() {
        let text = "\u{feff}# é\na: old # why\r\nb: \"old\" # 'x'\nc: kept\n";
        let tree = document(text);
        let edited = replace(
            text.as_bytes(),
            &[(tree.get("a"), "longer"), (tree.get("b"), "n")],
        );
        assert_eq!(
            String::from_utf8(edited).unwrap(),
            "\u{feff}# é\na: longer # why\r\nb: \"n\" # 'x'\nc: kept\n"
        );
    }
}
