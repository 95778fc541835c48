//! Makes trees from text. The parser is a port of libyaml, as are those of Kubernetes, etcd, Compose and Ansible.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;

use encoding_rs::UTF_8;
use libyaml_safer::{
    Encoding, Event, EventData, MappingStyle, Mark, Parser, ScalarStyle, SequenceStyle,
};
use zeroize::Zeroizing;

use super::{Yaml, YamlValue, stand_in};
use crate::model::{Position, Span};
use crate::x509::pem;

/// Counted with every alias expanded, which is what stops an alias bomb.
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 64;
const BINARY_TAG: &str = "tag:yaml.org,2002:binary";
const BOOLEAN_TAG: &str = "tag:yaml.org,2002:bool";

/// Whose reading counts, where programs differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Also etcd's. The document is turned into JSON, and a `<<` key overrides the keys before it.
    Kubernetes,
    /// Ansible's and Compose's.
    Standard,
}

/// Every document that is not empty, as kubeadm reads a file.
pub(crate) fn documents(bytes: &[u8]) -> Result<Vec<Yaml>, String> {
    let mut documents = parse(bytes, Dialect::Kubernetes, usize::MAX)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Null if it is empty. What follows it is not parsed, as with a manifest or a kubeconfig.
pub(crate) fn first_document(bytes: &[u8], dialect: Dialect) -> Result<Yaml, String> {
    Ok(parse(bytes, dialect, 1)?.pop().unwrap_or_default())
}

fn parse(bytes: &[u8], dialect: Dialect, most_documents: usize) -> Result<Vec<Yaml>, String> {
    // A byte-order mark may select UTF-16.
    let (text, encoding, has_invalid_bytes) = UTF_8.decode(bytes);
    if has_invalid_bytes {
        let line = line_of_first(&text, |c| c == char::REPLACEMENT_CHARACTER);
        return Err(format!("line {line}: invalid {}", encoding.name()));
    }
    let source = Zeroizing::new(stand_in::hide(&text));
    let mut parser = Parser::new();
    parser.set_encoding(Encoding::Utf8);
    parser.set_input(source.as_bytes());
    let mut builder = YamlBuilder::new(dialect, &source);
    for event in parser {
        let event = event.map_err(|error| describe(&error, &text))?;
        let line = position(event.start_mark).line;
        builder
            .take(event)
            .map_err(|why| format!("line {line}: {why}"))?;
        if builder.documents.len() == most_documents {
            break;
        }
    }
    Ok(builder.documents)
}

/// What [`stream`] hands out.
pub(crate) enum Part {
    /// One of the `items` of the document that is being read.
    Item(Yaml),
    /// Without its `items`.
    Document(Yaml),
}

/// Reads documents of any size. The limit on values holds for each part.
pub(crate) fn stream(input: impl BufRead, visit: &mut dyn FnMut(Part)) -> Result<(), String> {
    let mut parser = Parser::new();
    parser.set_encoding(Encoding::Utf8);
    parser.set_input(stand_in::Hiding::new(input));
    let mut builder = YamlBuilder::new(Dialect::Kubernetes, "");
    let mut line = 1;
    for event in parser {
        let event = event.map_err(|error| {
            let line = error
                .problem_mark()
                .map_or(line, |mark| position(mark).line);
            format!("line {line}: {}", error.problem())
        })?;
        line = position(event.start_mark).line;
        builder
            .take(event)
            .map_err(|why| format!("line {line}: {why}"))?;
        if let Some(part) = builder.finished_part() {
            visit(part);
        }
    }
    Ok(())
}

fn describe(error: &libyaml_safer::Error, text: &str) -> String {
    let line = match error.problem_mark() {
        Some(mark) => (position(mark).line as usize).min(text.lines().count().max(1)),
        None => line_of_first(text, |c| c.is_control() && !"\t\r\n\u{85}".contains(c)),
    };
    format!("line {line}: {}", error.problem())
}

fn line_of_first(text: &str, is_wanted: impl Fn(char) -> bool) -> usize {
    let mut lines = text.lines();
    1 + lines
        .position(|line| line.contains(&is_wanted))
        .unwrap_or(0)
}

/// Makes trees from the parser's events.
struct YamlBuilder<'a> {
    dialect: Dialect,
    source: &'a str,
    documents: Vec<Yaml>,
    /// The lists and maps that have started and not yet ended, outermost first.
    open: Vec<OpenCollection>,
    anchors: HashMap<String, Yaml>,
    value_count: usize,
}

struct OpenCollection {
    anchor: Option<String>,
    start: Position,
    is_map: bool,
    /// It is written in brackets or braces.
    is_flow: bool,
    /// Of a map, keys and values in turn.
    items: Vec<Yaml>,
}

impl<'a> YamlBuilder<'a> {
    fn new(dialect: Dialect, source: &'a str) -> YamlBuilder<'a> {
        YamlBuilder {
            dialect,
            source,
            documents: Vec::new(),
            open: Vec::new(),
            anchors: HashMap::new(),
            value_count: 0,
        }
    }

    fn finished_part(&mut self) -> Option<Part> {
        let part = match &mut self.open[..] {
            [] => {
                self.anchors.clear();
                Part::Document(self.documents.pop()?)
            }
            [document, list] if !list.is_map && document.items.last()?.text() == Some("items") => {
                Part::Item(list.items.pop()?)
            }
            _ => return None,
        };
        self.value_count = 0;
        Some(part)
    }

    fn take(&mut self, event: Event) -> Result<(), String> {
        let mut start = position(event.start_mark);
        let end = position(event.end_mark);
        match event.data {
            EventData::Scalar {
                anchor,
                tag,
                mut value,
                style,
                ..
            } => {
                let bytes = event.start_mark.index as usize..event.end_mark.index as usize;
                if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
                    start.line += 1;
                    start.column = 0;
                    // The last line break is not the file's own.
                    if bytes.end == self.source.len()
                        && !self.source.ends_with("\n\n")
                        && value.ends_with('\n')
                    {
                        value.pop();
                    }
                }
                let tag = tag.as_deref();
                let is_plain =
                    style == ScalarStyle::Plain && tag.is_none() || tag == Some(BOOLEAN_TAG);
                let scalar = Yaml {
                    value: self.scalar_value(&Zeroizing::new(value), style, tag)?,
                    span: Span { start, end },
                    bytes,
                    is_plain,
                    size: 1,
                };
                self.count(1)?;
                self.add(scalar, anchor)
            }
            EventData::Alias { anchor } => {
                let value = self.anchors.get(&anchor).cloned();
                let value = value.ok_or("an alias refers to itself, or to no anchor")?;
                self.count(value.size)?;
                self.add(value, None)
            }
            EventData::SequenceStart { anchor, style, .. } => self.open(OpenCollection {
                anchor,
                start,
                is_map: false,
                is_flow: style == SequenceStyle::Flow,
                items: Vec::new(),
            }),
            EventData::MappingStart { anchor, style, .. } => self.open(OpenCollection {
                anchor,
                start,
                is_map: true,
                is_flow: style == MappingStyle::Flow,
                items: Vec::new(),
            }),
            EventData::SequenceEnd | EventData::MappingEnd => self.close(end),
            _ => Ok(()),
        }
    }

    fn scalar_value(
        &self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&str>,
    ) -> Result<YamlValue, String> {
        let is_kubernetes = self.dialect == Dialect::Kubernetes;
        if tag == Some(BINARY_TAG) {
            let decoded = pem::from_base64(text.as_bytes()).ok_or("a !!binary is not base64")?;
            return Ok(YamlValue::Text(String::from_utf8_lossy(&decoded).into()));
        }
        if style == ScalarStyle::DoubleQuoted && text.contains(stand_in::BACKSLASH) {
            // The kubelet hands a file that starts with a brace to its JSON parser.
            let is_json = self.source.trim_start().starts_with('{');
            if is_kubernetes && !is_json && text.contains(&format!("{}/", stand_in::BACKSLASH)) {
                return Err("found unknown escape character".into());
            }
            let unescaped = text.replace(stand_in::BACKSLASH, "");
            return Ok(YamlValue::Text(stand_in::restore(&unescaped).into()));
        }
        if style == ScalarStyle::Plain && tag.is_none() {
            if matches!(text, "" | "~" | "null" | "Null" | "NULL") {
                return Ok(YamlValue::Null);
            }
            let is_in_flow = self.open.last().is_some_and(|parent| parent.is_flow);
            if is_kubernetes && is_in_flow && text.contains('?') {
                return Err("between brackets or braces, a word with ? needs quotes".into());
            }
            let unsigned = text.trim_start_matches(['+', '-']);
            let is_not_finite = matches!(unsigned, ".inf" | ".Inf" | ".INF")
                || matches!(text, ".nan" | ".NaN" | ".NAN");
            if is_kubernetes && is_not_finite {
                return Err("JSON has no such number".into());
            }
        }
        Ok(YamlValue::Text(stand_in::restore(text).into()))
    }

    fn open(&mut self, collection: OpenCollection) -> Result<(), String> {
        if self.open.len() >= MAX_DEPTH {
            return Err(format!("nested more than {MAX_DEPTH} levels deep"));
        }
        if self.expects_key() {
            return Err("a key is a list or a map, as in a template that was not filled in".into());
        }
        self.open.push(collection);
        Ok(())
    }

    fn close(&mut self, end: Position) -> Result<(), String> {
        let Some(closed) = self.open.pop() else {
            return Ok(());
        };
        self.count(1)?;
        let size = 1 + closed.items.iter().map(|item| item.size).sum::<usize>();
        let value = if closed.is_map {
            YamlValue::Map(merged(closed.items, self.dialect)?)
        } else {
            YamlValue::List(closed.items.into())
        };
        let start = closed.start;
        let collection = Yaml {
            value,
            span: Span { start, end },
            size,
            ..Yaml::default()
        };
        self.add(collection, closed.anchor)
    }

    fn expects_key(&self) -> bool {
        let parent = self.open.last();
        parent.is_some_and(|parent| parent.is_map && parent.items.len() % 2 == 0)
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

    fn add(&mut self, value: Yaml, anchor: Option<String>) -> Result<(), String> {
        let is_text = matches!(value.value, YamlValue::Text(_));
        if self.dialect == Dialect::Kubernetes && self.expects_key() && !is_text {
            return Err("a key is not text".into());
        }
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, value.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.items.push(value),
            None => self.documents.push(value),
        }
        Ok(())
    }
}

fn position(mark: Mark) -> Position {
    Position {
        line: mark.line as u32 + 1,
        column: mark.column as u32,
    }
}

/// Resolves `<<` keys. The last of equal keys wins, so the entries of the lowest precedence go first.
fn merged(keys_and_values: Vec<Yaml>, dialect: Dialect) -> Result<Arc<[Yaml]>, String> {
    let mut defaults = Vec::new();
    let mut entries = Vec::with_capacity(keys_and_values.len());
    let mut rest = keys_and_values.into_iter();
    while let (Some(key), Some(value)) = (rest.next(), rest.next()) {
        if !key.is_plain || key.text() != Some("<<") {
            entries.extend([key, value]);
            continue;
        }
        // The value is one map, or a list of maps of which the first has precedence.
        let maps = match &value.value {
            YamlValue::List(maps) => maps,
            _ => std::slice::from_ref(&value),
        };
        for map in maps.iter().rev() {
            if !map.is_map() {
                return Err("the map that ends here merges something that is no map".into());
            }
            match dialect {
                Dialect::Kubernetes => entries.extend_from_slice(map.keys_and_values()),
                Dialect::Standard => defaults.extend_from_slice(map.keys_and_values()),
            }
        }
    }
    Ok(defaults.into_iter().chain(entries).collect())
}

#[cfg(test)]
mod tests {
    use super::super::document;
    use super::*;

    fn error_of(text: impl AsRef<[u8]>) -> String {
        documents(text.as_ref()).unwrap_err()
    }

    #[test]
    fn what_go_takes_is_taken() {
        for (text, value) in [
            ("x:\n  y: [\n  1,\n2\n]\na: b", "b"),
            ("a: \"b\nc\"", "b c"),
            ("a: \"it\\'s \\\\'\"", "it's \\'"),
            ("a: 'b\\'", "b\\"),
            ("{x: [!t, y], a: fd00::}", "fd00::"),
            ("{\"x\":[1],\"a\":\"b\\/c\"}", "b/c"),
            ("a: !!binary YWJj", "abc"),
            ("a: |\n  b", "b"),
            ("a: |\n  b\n", "b\n"),
            ("a: b\n---\n[[[", "b"),
        ] {
            assert_eq!(document(text).get("a").text(), Some(value), "{text}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused_with_its_line() {
        for text in [
            &b"a: b\n\t\nc: d"[..],
            b"a: b\n# caf\xe9\n",
            b"a: b\n# \x1a\n",
            b"a: b\nc: {{ d }}",
            b"a: b\n~: d",
            b"a: b\nc: [d?e]",
            b"a: b\nc: \"\\/\"",
            b"a: b\nc: \"\\",
            b"a: b\nc: *d",
        ] {
            assert!(error_of(text).starts_with("line 2: "), "{}", error_of(text));
        }
    }

    #[test]
    fn only_the_first_document_of_a_manifest_counts_even_if_it_is_empty() {
        let text = "---\n---\na: 1\n---\nb: 2\n---\n";
        assert!(document(text).is_null());
        assert_eq!(documents(text.as_bytes()).unwrap().len(), 2);
    }

    #[test]
    fn the_first_merged_map_wins_and_in_kubernetes_it_beats_an_earlier_key() {
        let text = b"x: &x {a: x, b: x, d: x}\ny: &y {b: y, c: y}\nz: {a: z, <<: [*x, *y], d: z}";
        for (dialect, expected) in [(Dialect::Standard, "zxyz"), (Dialect::Kubernetes, "xxyz")] {
            let tree = first_document(text, dialect).unwrap();
            let values = ["z.a", "z.b", "z.c", "z.d"].map(|path| tree.at(path).text().unwrap());
            assert_eq!(values.concat(), expected);
        }
    }

    #[test]
    fn depth_and_aliases_have_limits() {
        assert_eq!(
            error_of(format!("{}{}", "[".repeat(65), "]".repeat(65))),
            "line 1: nested more than 64 levels deep"
        );
        assert!(error_of("&a [*a]").contains("an alias refers to itself"));
        let mut bomb = "a0: &a0 x\n".to_string();
        for level in 1..30 {
            bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert!(error_of(&bomb).ends_with("more than 1000000 values once aliases are expanded"));
    }

    #[test]
    fn utf16_is_read() {
        let documents = documents(b"\xff\xfea\0:\0 \0b\0").unwrap();
        assert_eq!(documents[0].get("a").text(), Some("b"));
    }

    #[test]
    fn no_run_of_punctuation_makes_the_parser_panic() {
        let pieces: Vec<char> = "[]{}!,:?-|>&*'\"\\/#%<a0 \t\n\r\u{85}é".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..50_000 {
            let text: String = (0..random.usize(1..12))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            for text in [format!("a: {text}"), format!("[{text}]"), text] {
                if let Ok(tree) = first_document(text.as_bytes(), Dialect::Kubernetes) {
                    super::super::replace(text.as_bytes(), &[(tree.get("a"), "b")]);
                    accepted += 1;
                }
            }
        }
        assert!(accepted > 1000);
    }
}
