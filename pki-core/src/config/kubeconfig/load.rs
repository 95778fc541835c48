//! Why client-go cannot load a file, whichever context is wanted. It decodes every entry into a typed structure.

use std::collections::HashSet;

use super::{decode_base64, invalid};
use crate::config::yaml::Yaml;
use crate::x509::{Flaw, FlawKind};

/// The Go type of a value. Null fits every type, and unknown keys are ignored.
#[derive(Clone, Copy)]
enum Shape {
    Text,
    Switch,
    Base64,
    List(&'static Shape),
    /// A map with any keys.
    Map(&'static Shape),
    Struct(&'static [(&'static str, Shape)]),
    /// A list of structures that must differ in their `name`.
    Named(&'static [(&'static str, Shape)]),
}

use Shape::{Base64, List, Map, Named, Struct, Switch, Text};

const EXTENSIONS: (&str, Shape) = ("extensions", Named(&[("name", Text)]));

const CLUSTER: Shape = Struct(&[
    ("server", Text),
    ("tls-server-name", Text),
    ("insecure-skip-tls-verify", Switch),
    ("certificate-authority", Text),
    ("certificate-authority-data", Base64),
    ("proxy-url", Text),
    ("disable-compression", Switch),
    EXTENSIONS,
]);

const EXEC: Shape = Struct(&[
    ("command", Text),
    ("args", List(&Text)),
    ("env", List(&Struct(&[("name", Text), ("value", Text)]))),
    ("apiVersion", Text),
    ("installHint", Text),
    ("provideClusterInfo", Switch),
    ("interactiveMode", Text),
]);

const USER: Shape = Struct(&[
    ("client-certificate", Text),
    ("client-certificate-data", Base64),
    ("client-key", Text),
    ("client-key-data", Base64),
    ("token", Text),
    ("tokenFile", Text),
    ("as", Text),
    ("as-uid", Text),
    ("as-groups", List(&Text)),
    ("as-user-extra", Map(&List(&Text))),
    ("username", Text),
    ("password", Text),
    (
        "auth-provider",
        Struct(&[("name", Text), ("config", Map(&Text))]),
    ),
    ("exec", EXEC),
    EXTENSIONS,
]);

const CONTEXT: Shape = Struct(&[
    ("cluster", Text),
    ("user", Text),
    ("namespace", Text),
    EXTENSIONS,
]);

const CONFIG: Shape = Struct(&[
    ("apiVersion", Text),
    ("kind", Text),
    ("current-context", Text),
    ("preferences", Struct(&[("colors", Switch), EXTENSIONS])),
    ("clusters", Named(&[("name", Text), ("cluster", CLUSTER)])),
    ("users", Named(&[("name", Text), ("user", USER)])),
    ("contexts", Named(&[("name", Text), ("context", CONTEXT)])),
    EXTENSIONS,
]);

/// A message names keys and lines, and quotes no value but the name of an entry.
pub(crate) fn check_loads(document: &Yaml) -> Result<(), Flaw> {
    check_value("document", document, CONFIG)?;
    if !matches!(document.get("kind").text(), None | Some("Config")) {
        return Err(invalid("has a kind other than Config"));
    }
    if !matches!(document.get("apiVersion").text(), None | Some("v1" | "/v1")) {
        return Err(invalid("has an apiVersion other than v1"));
    }
    Ok(())
}

fn check_value(key: &str, value: &Yaml, shape: Shape) -> Result<(), Flaw> {
    if value.is_null() {
        return Ok(());
    }
    let line = value.span.start.line;
    if let Some(wanted) = lacking_type(value, shape) {
        return Err(invalid(format!("needs {wanted} for {key} (line {line})")));
    }
    match shape {
        Text | Switch => {}
        Base64 => {
            if value
                .text()
                .is_some_and(|text| decode_base64(text).is_none())
            {
                let message = format!("has a {key} that is not base64 (line {line})");
                return Err(Flaw::new(FlawKind::Corrupt, message));
            }
        }
        List(inner) => {
            for item in value.items() {
                check_value(key, item, *inner)?;
            }
        }
        Map(inner) => {
            for (_, item) in value.entries() {
                check_value(key, item, *inner)?;
            }
        }
        Struct(fields) => {
            for (key, inner) in fields {
                check_value(key, value.get(key), *inner)?;
            }
        }
        Named(fields) => {
            let mut names = HashSet::new();
            for item in value.items() {
                check_value(key, item, Struct(fields))?;
                let name = item.get("name").text().unwrap_or("");
                if !names.insert(name) {
                    let line = item.span.start.line;
                    let message = format!("has two {key} named {name:?} (line {line})");
                    return Err(Flaw::new(FlawKind::Ambiguous, message));
                }
            }
        }
    }
    Ok(())
}

/// What `value` would have to be, if it is something else.
fn lacking_type(value: &Yaml, shape: Shape) -> Option<&'static str> {
    let (fits, wanted) = match shape {
        Text => (value.is_string(), "text in quotes"),
        Switch => (value.is_boolean(), "true or false without quotes"),
        // Go also takes a list of numbers for bytes.
        Base64 => (value.is_string() || value.is_list(), "base64"),
        List(_) | Named(_) => (value.is_list(), "a list"),
        Map(_) | Struct(_) => (value.is_map(), "a map"),
    };
    if fits { None } else { Some(wanted) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::yaml;

    fn refusal(text: &str) -> Option<String> {
        Some(check_loads(&yaml::document(text)).err()?.message)
    }

    #[test]
    fn an_entry_that_no_context_uses_still_stops_the_file_from_loading() {
        for (text, message) in [
            (
                "users:\n- name: a\n- name: a",
                "has two users named \"a\" (line 3)",
            ),
            (
                "users: [{user: {client-key-data: SECRET!}}]",
                "has a client-key-data that is not base64 (line 1)",
            ),
            (
                "users: [{user: {password: 1234}}]",
                "needs text in quotes for password (line 1)",
            ),
            ("clusters: {a: b}", "needs a list for clusters (line 1)"),
            ("kind: Pod", "has a kind other than Config"),
        ] {
            assert_eq!(refusal(text).unwrap(), message);
        }
    }

    #[test]
    fn null_and_unknown_keys_are_no_fault() {
        assert_eq!(
            refusal("{users: null, more: [1], clusters: [{name: '1'}]}"),
            None
        );
    }
}
