//! Reads a dump one object at a time, so that memory does not grow with its size.

use std::fmt;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::json;
use crate::config::yaml::{self, Part};

const BUFFER_BYTES: usize = 256 << 10;

/// Hands `visit` each object of YAML or JSON documents, and each item of those that are lists.
pub(crate) fn read(input: impl Read, visit: &mut dyn FnMut(Value)) -> Result<(), String> {
    // PowerShell's `>` writes UTF-16.
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let mut input = BufReader::with_capacity(BUFFER_BYTES, decoded);
    let mut objects = Objects {
        visit,
        without_kind: Vec::new(),
    };
    let head = input.fill_buf().map_err(|why| why.to_string())?;
    if starts_as_json(head) {
        return read_json(input, &mut objects).map_err(|why| json_fault(&why));
    }
    yaml::stream(input, &mut |part| match part {
        Part::Item(item) => objects.add_item(item.to_json(), &Map::new()),
        Part::Document(document) => {
            if let Value::Object(fields) = document.to_json() {
                objects.add_document(fields);
            }
        }
    })
}

/// YAML may start with a brace too, but seldom quotes the key after it.
fn starts_as_json(head: &[u8]) -> bool {
    let rest = head.trim_ascii_start().strip_prefix(b"{");
    rest.is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

/// serde's own words may quote a value, which may be a Secret's.
fn json_fault(why: &serde_json::Error) -> String {
    match why.classify() {
        serde_json::error::Category::Data => {
            format!("line {}: this is no object, nor a list of them", why.line())
        }
        _ => why.to_string(),
    }
}

fn read_json(input: impl BufRead, objects: &mut Objects) -> Result<(), serde_json::Error> {
    let mut parser = serde_json::Deserializer::from_reader(input);
    // `end` fails while another document follows.
    while parser.end().is_err() {
        parser.deserialize_map(Document(objects))?;
    }
    Ok(())
}

struct Objects<'a> {
    visit: &'a mut dyn FnMut(Value),
    /// The items of the API's own lists have no kind. These came before that of their list.
    without_kind: Vec<Value>,
}

impl Objects<'_> {
    /// `list` has those fields of the item's list that were read so far.
    fn add_item(&mut self, mut item: Value, list: &Map<String, Value>) {
        let Some(fields) = item.as_object_mut() else {
            return;
        };
        if !fields.contains_key("kind") {
            let (Some(kind), Some(version)) = (list.get("kind"), list.get("apiVersion")) else {
                return self.without_kind.push(item);
            };
            fields.insert(
                "kind".into(),
                json::text(kind).trim_end_matches("List").into(),
            );
            fields.insert("apiVersion".into(), version.clone());
        }
        (self.visit)(item);
    }

    fn add_document(&mut self, fields: Map<String, Value>) {
        for item in std::mem::take(&mut self.without_kind) {
            self.add_item(item, &fields);
        }
        self.without_kind.clear();
        (self.visit)(Value::Object(fields));
    }
}

struct Document<'a, 'b>(&'a mut Objects<'b>);

impl<'de> Visitor<'de> for Document<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                map.next_value_seed(Items(self.0, &fields))?;
            } else {
                fields.insert(key, map.next_value()?);
            }
        }
        self.0.add_document(fields);
        Ok(())
    }
}

struct Items<'a, 'b>(&'a mut Objects<'b>, &'a Map<String, Value>);

impl<'de> DeserializeSeed<'de> for Items<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.add_item(item, self.1);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of the Secrets in `dump`.
    fn secrets(dump: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
        let mut names = Vec::new();
        read(dump.as_ref(), &mut |object| {
            if object["kind"] == "Secret" && object["apiVersion"] == "v1" {
                names.push(json::name(&object));
            }
        })?;
        Ok(names)
    }

    #[test]
    fn every_form_gives_the_same_objects() {
        let bare = |name: &str| format!(r#""metadata": {{"name": "{name}"}}"#);
        let whole = |name: &str| {
            format!(
                r#"{{"apiVersion": "v1", "kind": "Secret", {}}}"#,
                bare(name)
            )
        };
        let (a, b) = (whole("a"), whole("b"));
        let raw_items = format!(r#""items": [{{{}}}, {{{}}}]"#, bare("a"), bare("b"));
        for dump in [
            format!("{a}\n{b}\n"),
            format!(r#"{{"apiVersion": "v1", "items": [{a}, {b}], "kind": "List"}}"#),
            format!(r#"{{"kind": "SecretList", "apiVersion": "v1", {raw_items}}}"#),
            format!(r#"{{{raw_items}, "kind": "SecretList", "apiVersion": "v1"}}"#),
            format!("\u{feff}# Source: chart\r\n---\r\n{a}\r\n---\r\n---\r\n{b}"),
            format!("apiVersion: v1\nitems:\n- {a}\n- {b}\nkind: List\n"),
            "items:\n- metadata: {name: a}\n- metadata: {name: b}\nkind: SecretList\napiVersion: v1".into(),
        ] {
            assert_eq!(secrets(&dump).unwrap(), ["a", "b"], "{dump}");
            let wide = dump.trim_start_matches('\u{feff}').encode_utf16().flat_map(u16::to_le_bytes);
            let utf16: Vec<u8> = [0xff, 0xfe].into_iter().chain(wide).collect();
            assert_eq!(secrets(utf16).unwrap(), ["a", "b"], "{dump}");
        }
    }

    #[test]
    fn a_fault_has_its_line_and_quotes_no_value() {
        for dump in [
            "{\"items\":\n\"hush\"}",
            "{\"items\": [\n{\"hush",
            "items:\n- a: \"hush\" b\n",
        ] {
            let why = secrets(dump).unwrap_err();
            assert!(why.contains("line 2") && !why.contains("hush"), "{why}");
        }
    }
}
