//! YAML and JSON as a tree that remembers where each value stands, for evidence and for edits in place.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle};

use super::origin::{Position, Span};
use crate::text;

/// Counted with every alias expanded, which is what stops an alias bomb.
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Yaml {
    value: Value,
    pub span: Span,
    /// For a scalar, its place in the whole text.
    characters: Range<usize>,
    size: usize,
}

#[derive(Clone, Debug, Default)]
enum Value {
    #[default]
    Null,
    Text(Arc<str>),
    List(Arc<[Yaml]>),
    /// Keys and values in turn.
    Map(Arc<[Yaml]>),
}

const NOWHERE: Position = Position { line: 0, column: 0 };
static NULL: Yaml = Yaml { value: Value::Null, span: Span { start: NOWHERE, end: NOWHERE }, characters: 0..0, size: 0 };

struct Open {
    anchor: usize,
    start: Position,
    items: Vec<Yaml>,
}

/// Every document of a file. Go's YAML library takes a byte-order mark and UTF-16, and so does this.
pub(crate) fn documents(bytes: &[u8]) -> Result<Vec<Yaml>, String> {
    let source = zeroize::Zeroizing::new(text::decode(bytes).into_owned());
    let (mut done, mut stack, mut anchors, mut values) = (Vec::new(), Vec::<Open>::new(), HashMap::new(), 0);
    for event in Parser::new_from_str(&source) {
        let (event, span) = event.map_err(|error| format!("line {}: {}", error.marker().line(), error.info()))?;
        let position = |marker: Marker| Position { line: marker.line() as u32, column: marker.col() as u32 };
        let (start, end) = (position(span.start), position(span.end));
        let line = start.line;
        let (node, anchor) = match event {
            Event::Scalar(scalar, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain && matches!(&*scalar, "" | "~" | "null" | "Null" | "NULL");
                let value = if is_null { Value::Null } else { Value::Text(scalar.as_ref().into()) };
                values += 1;
                let characters = span.start.index()..span.end.index();
                (Yaml { value, span: Span { start, end }, characters, size: 1 }, anchor)
            }
            Event::Alias(anchor) => {
                let node: Yaml =
                    anchors.get(&anchor).cloned().ok_or(format!("line {line}: an alias refers to itself"))?;
                values += node.size;
                (node, 0)
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) if stack.len() < MAX_DEPTH => {
                stack.push(Open { anchor, start, items: Vec::new() });
                continue;
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                return Err(format!("line {line}: nested more than {MAX_DEPTH} levels deep"));
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(open) = stack.pop() else { continue };
                let size = 1 + open.items.iter().map(|item| item.size).sum::<usize>();
                let value =
                    if event == Event::SequenceEnd { Value::List(open.items.into()) } else { merged(open.items) };
                values += 1;
                (Yaml { value, span: Span { start: open.start, end }, characters: 0..0, size }, open.anchor)
            }
            _ => continue,
        };
        if values > MAX_VALUES {
            return Err(format!("line {line}: more than {MAX_VALUES} values once aliases are expanded"));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        stack.last_mut().map_or(&mut done, |open| &mut open.items).push(node);
    }
    done.retain(|document| !document.is_null());
    Ok(done)
}

/// Resolves `<<` keys. Merged entries go first, since the last of equal keys wins.
fn merged(items: Vec<Yaml>) -> Value {
    let (merges, own): (Vec<_>, Vec<_>) = items.chunks_exact(2).partition(|pair| pair[0].text() == Some("<<"));
    let sources = merges.iter().flat_map(|pair| pair[1].items().iter().rev().chain([&pair[1]]));
    let inherited = sources.flat_map(|source| if let Value::Map(entries) = &source.value { &entries[..] } else { &[] });
    Value::Map(inherited.chain(own.into_iter().flatten()).cloned().collect())
}

impl Yaml {
    /// The value under `key`; null if there is none.
    pub fn get(&self, key: &str) -> &Yaml {
        self.entries().rev().find(|(name, _)| *name == key).map_or(&NULL, |(_, value)| value)
    }

    /// The value at a dotted path, such as `authentication.x509.clientCAFile`.
    pub fn at(&self, path: &str) -> &Yaml {
        path.split('.').fold(self, Yaml::get)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// A scalar's text, unless it is empty.
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(&**text).filter(|text| !text.is_empty()) } else { None }
    }

    pub fn is_true(&self) -> bool {
        self.text().is_some_and(|text| ["true", "yes", "on", "y"].contains(&text.to_ascii_lowercase().as_str()))
    }

    pub fn items(&self) -> &[Yaml] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// A list's scalars, or the one scalar that stands in a list's place.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().chain([self]).filter_map(Yaml::text)
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &Yaml)> {
        let items = if let Value::Map(items) = &self.value { &items[..] } else { &[] };
        items.chunks_exact(2).filter_map(|pair| Some((pair[0].text()?, &pair[1])))
    }

    /// Visits every entry of every map in the tree.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a str, &'a Yaml)) {
        self.items().iter().for_each(|item| item.walk(visit));
        for (key, value) in self.entries() {
            visit(key, value);
            value.walk(visit);
        }
    }
}

/// `bytes` with some scalars replaced and all else kept. New values must need no escaping.
pub(crate) fn replace(bytes: &[u8], edits: &[(&Yaml, &str)]) -> Vec<u8> {
    let mut characters: Vec<char> = text::decode(bytes).chars().collect();
    let mut edits = edits.to_vec();
    edits.sort_by_key(|(scalar, _)| std::cmp::Reverse(scalar.characters.start));
    edits.dedup_by_key(|(scalar, _)| scalar.characters.start);
    for (scalar, value) in edits {
        let Range { mut start, mut end } = scalar.characters.clone();
        end = end.min(characters.len());
        if let Some(quote @ ('"' | '\'')) = characters.get(start).copied() {
            end = (start + 1..end).find(|at| characters[*at] == quote && characters[at - 1] != '\\').unwrap_or(end);
            start += 1;
        }
        while end > start && characters[end - 1].is_whitespace() {
            end -= 1;
        }
        characters.splice(start.min(end)..end, value.chars());
    }
    let mark = if bytes.starts_with(text::BOM) { "\u{feff}" } else { "" };
    mark.chars().chain(characters).collect::<String>().into_bytes()
}
