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
    /// What stands before its first colon.
    Scheme,
    /// Only that it is set.
    Presence,
}

/// `None` if the value is left out. `keys` lead to it, through any lists.
fn what_to_keep(keys: &[&str]) -> Option<Keep> {
    Some(match keys {
        [] | ["contexts"] | ["contexts", "context"] => Keep::Entries,
        ["clusters"] | ["clusters", "cluster"] | ["users"] | ["users", "user"] => Keep::Entries,
        ["current-context"] | [_, "name"] | [_, "context", "cluster" | "user"] => Keep::Text,
        [
            _,
            "cluster",
            "tls-server-name" | "insecure-skip-tls-verify" | "certificate-authority",
        ] => Keep::Text,
        [_, "cluster", "server"] => Keep::Address,
        [_, "cluster", "certificate-authority-data"] => Keep::Material,
        [_, "user", "client-certificate" | "client-key"] => Keep::Text,
        [_, "user", "client-certificate-data" | "client-key-data"] => Keep::Material,
        [_, "cluster", "proxy-url"] => Keep::Scheme,
        // client-go checks how these go together.
        [_, "user", "exec"] | [_, "user", "exec", "env"] => Keep::Entries,
        [_, "user", "exec", "apiVersion" | "interactiveMode"] => Keep::Text,
        [_, "user", "exec", "command"] | [_, "user", "exec", "env", "name"] => Keep::Presence,
        [_, "user", "username" | "as" | "as-uid"] => Keep::Presence,
        [_, "user", "as-groups"] => Keep::Entries,
        [_, "user", key] if OTHER_CREDENTIALS.contains(key) => Keep::Presence,
        _ => return None,
    })
}

pub(super) fn public_part(document: &Yaml) -> String {
    let mut writer = FlowWriter {
        text: String::new(),
        line: 1,
    };
    writer.value(document, &[], Keep::Entries);
    writer.text + "\n"
}

struct FlowWriter {
    text: String,
    /// The line that `text` ends on, counted from 1.
    line: u32,
}

impl FlowWriter {
    fn value(&mut self, yaml: &Yaml, keys: &[&str], keep: Keep) {
        if yaml.is_null() {
            self.text += "null";
            return;
        }
        match (keep, yaml.text()) {
            (Keep::Presence, None) if yaml.is_string() => self.string(""),
            (Keep::Presence, _) => self.text += MASK,
            (Keep::Entries, _) if yaml.is_map() => self.map(yaml, keys),
            (Keep::Entries, None) => self.list(yaml, keys),
            (Keep::Entries, Some(_)) => self.text += MASK,
            (_, None) => self.string(""),
            (Keep::Text, Some(text)) => self.string(text),
            (Keep::Address, Some(text)) => self.string(&without_secrets(text)),
            (Keep::Scheme, Some(text)) => self.string(scheme(text)),
            (Keep::Material, Some(text)) => self.string(&public_base64(text)),
        }
    }

    fn map(&mut self, yaml: &Yaml, keys: &[&str]) {
        self.text += "{";
        for (key, value) in yaml.entries() {
            let inner = [keys, &[key]].concat();
            let Some(keep) = what_to_keep(&inner) else {
                continue;
            };
            while self.line < value.span.start.line {
                self.text += "\n ";
                self.line += 1;
            }
            self.text += &format!("{key}: ");
            self.value(value, &inner, keep);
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

fn scheme(url: &str) -> &str {
    match url.split_once("://") {
        Some((scheme, _)) if scheme.chars().all(|c| c.is_ascii_alphanumeric()) => scheme,
        _ if matches!(url, "http" | "https" | "socks5") => url,
        _ => MASK,
    }
}

fn public_base64(text: &str) -> String {
    let Some(bytes) = pem::from_base64(text.as_bytes()) else {
        // What was not base64 must not become so.
        return format!("{MASK}!");
    };
    let public = material::public_part(&bytes);
    if public.is_empty() {
        // An empty value would count as not set.
        pem::to_base64(b"\n")
    } else {
        pem::to_base64(&public)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Content;

    #[test]
    fn secrets_go_and_what_is_kept_stays_on_its_line() {
        let original = Content::new(
            "users:\n- name: admin\n  user:\n    token: SECRET\n    note: SECRET\n    client-key: /a.key\n",
        );
        let text = public_part(original.yaml().unwrap());
        assert!(!text.contains("SECRET"), "{text}");

        let kept = Content::new(text);
        let user = kept.yaml().unwrap().get("users").items()[0].get("user");
        assert_eq!(user.get("token").text(), Some(MASK));
        assert_eq!(user.get("client-key").text(), Some("/a.key"));
        assert_eq!(user.get("client-key").span.start.line, 6);
    }
}
