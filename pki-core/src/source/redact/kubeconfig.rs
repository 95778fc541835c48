//! Writes a kubeconfig anew. YAML's flow style lets each value stay on its line, whatever is left out around it.

use super::material;
use crate::config::kubeconfig::OTHER_CREDENTIALS;
use crate::config::value::without_secrets;
use crate::config::yaml::Yaml;
use crate::mask::MASK;
use crate::x509::pem;

/// How much of a value is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keep {
    /// Those of its entries that are kept in turn.
    Entries,
    Text,
    Address,
    /// The public part of what it holds in base64.
    Material,
    /// Only that it is set.
    Presence,
}

/// `keys` lead to the value, through any lists.
fn keep(keys: &[&str]) -> Option<Keep> {
    Some(match keys {
        [] | ["contexts"] | ["contexts", "context"] => Keep::Entries,
        ["clusters"] | ["clusters", "cluster"] | ["users"] | ["users", "user"] => Keep::Entries,
        ["current-context"] | [_, "name"] | [_, "context", "cluster" | "user"] => Keep::Text,
        [_, "cluster", "tls-server-name" | "insecure-skip-tls-verify" | "certificate-authority"] => Keep::Text,
        [_, "cluster", "server"] => Keep::Address,
        [_, "cluster", "certificate-authority-data"] => Keep::Material,
        [_, "user", "client-certificate" | "client-key"] => Keep::Text,
        [_, "user", "client-certificate-data" | "client-key-data"] => Keep::Material,
        [_, "user", key] if OTHER_CREDENTIALS.contains(key) => Keep::Presence,
        _ => return None,
    })
}

pub(super) fn public_part(document: &Yaml) -> String {
    let mut writer = Writer { text: String::new(), line: 1 };
    writer.value(document, &[], Keep::Entries);
    writer.text + "\n"
}

struct Writer {
    text: String,
    line: u32,
}

impl Writer {
    fn value(&mut self, yaml: &Yaml, keys: &[&str], how: Keep) {
        match (how, yaml.text()) {
            _ if yaml.is_null() => self.text += "null",
            (Keep::Presence, _) => self.text += MASK,
            (Keep::Entries, _) if yaml.is_map() => self.map(yaml, keys),
            (Keep::Entries, _) => self.list(yaml, keys),
            (_, None) => self.string(""),
            (Keep::Text, Some(text)) => self.string(text),
            (Keep::Address, Some(text)) => self.string(&without_secrets(text)),
            (Keep::Material, Some(text)) => self.string(&embedded(text)),
        }
    }

    fn map(&mut self, yaml: &Yaml, keys: &[&str]) {
        self.text += "{";
        for (key, value) in yaml.entries() {
            let inner = [keys, &[key]].concat();
            let Some(how) = keep(&inner) else { continue };
            while self.line < value.span.start.line {
                self.text += "\n ";
                self.line += 1;
            }
            self.text += &format!("{key}: ");
            self.value(value, &inner, how);
            self.text += ", ";
        }
        self.text += "}";
    }

    fn list(&mut self, yaml: &Yaml, keys: &[&str]) {
        self.text += "[";
        for item in yaml.items() {
            self.value(item, keys, Keep::Entries);
            self.text += ", ";
        }
        self.text += "]";
    }

    fn string(&mut self, text: &str) {
        self.text += &serde_json::Value::from(text).to_string();
    }
}

fn embedded(text: &str) -> String {
    match pem::from_base64(text.as_bytes()).map(|bytes| material::public_part(&bytes)) {
        // An empty value would count as not set.
        Some(public) if public.is_empty() => pem::to_base64(b"\n"),
        Some(public) => pem::to_base64(&public),
        None => format!("{MASK}!"),
    }
}
