//! Takes the secrets out of a file, and keeps all that `check` reads from it, on the same lines.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::kubeconfig::{self, Field};
use crate::config::yaml;
use crate::mask::{MASK, pattern};
use crate::snapshot::Content;
use crate::x509::{Item, KeyFault, Material, PUBLIC_HALF, WITHHELD_KEY, pem};

const SECRET_NAME: &str = r"[A-Za-z0-9_.-]*(?:token|passw|_pass|passphrase|secret|credential|access.?key|api.?key|certificate-key|key-data|ETCDCTL_USER)[A-Za-z0-9_.-]*";

/// `name=value`, `name: value` and `--name value`.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = format!(
        r#"{SECRET_NAME}["']?[ \t]*[=:][ \t]*|--(?:{SECRET_NAME}|user)[ \t=]+|\b(?:auth_pass|stats auth|password|Bearer|Basic)[ \t]+"#
    );
    pattern(&format!(r#"(?i)({name})("[^"\n]*"?|'[^'\n]*'?|[^\s"']+)"#))
});
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^/\s:@]*:)[^/\s@]+@"));

fn names_secret(name: &str) -> bool {
    ASSIGNMENT.is_match(&format!("{name}=x"))
}

/// Masks values whose names suggest a secret. Paths and references to variables stay.
fn values(text: &str) -> String {
    let masked = ASSIGNMENT.replace_all(text, |found: &Captures| {
        let (name, value) = (&found[1], &found[2]);
        let bare = value.trim_start_matches(['"', '\'']);
        let is_file = bare.starts_with('/')
            && ["file", "path", "dir", "config"].iter().any(|word| name.to_lowercase().contains(word));
        let is_syntax = matches!(bare, "" | "\\" | "|" | ">" | "|-" | ">-" | "{" | "[" | "{}" | "[]")
            || bare.starts_with("--")
            || bare.starts_with("${");
        let quote = &value[..value.len() - bare.len()];
        if is_file || is_syntax {
            found[0].to_string()
        } else {
            format!("{name}{quote}{MASK}{}", if value.ends_with(quote) { quote } else { "" })
        }
    });
    URL_PASSWORD.replace_all(&masked, format!("${{1}}{MASK}@")).into_owned()
}

/// `is_configuration` if `check` reads the file as text. Of any other, only public PEM blocks are kept.
pub(super) fn file(content: &Content, is_configuration: bool) -> Vec<u8> {
    let Some(document) = content.yaml().ok().filter(|_| is_configuration) else {
        return if is_configuration && !content.is_secret() {
            text(&content.text()).into_bytes()
        } else {
            material(content.bytes())
        };
    };
    let mut edits = Vec::new();
    for (_, _, value) in kubeconfig::embedded_values(document) {
        let public = value
            .text()
            .and_then(|text| pem::from_base64(text.as_bytes()))
            .map(|bytes| pem::to_base64(&material(&bytes)));
        edits.push((value, public.unwrap_or_else(|| format!("{MASK}!"))));
    }
    let mut secrets = Vec::new();
    document.walk(&mut |key, value| match key {
        "exec" | "auth-provider" => value.walk(&mut |_, inner| secrets.extend(inner.items().iter().chain([inner]))),
        "env" => secrets.extend(
            value
                .items()
                .iter()
                .filter(|pair| pair.get("name").text().is_some_and(|name| !is_needed(name)))
                .map(|pair| pair.get("value")),
        ),
        _ if key == Field::Key.data_key() || names_secret(key) => {
            secrets.extend(Some(value).filter(|_| key != "tokenFile"))
        }
        _ => {}
    });
    secrets.retain(|secret| !edits.iter().any(|(done, _)| std::ptr::eq(*done, *secret)));
    edits.extend(secrets.into_iter().filter(|value| value.text().is_some()).map(|value| (value, MASK.into())));
    let edited =
        yaml::replace(content.bytes(), &edits.iter().map(|(value, new)| (*value, new.as_str())).collect::<Vec<_>>());
    // What stands under this key now is public, and must survive the masking by name.
    let (key, stand_in) = (Field::Key.data_key(), "client-\u{1}-data");
    text(&String::from_utf8_lossy(&edited).replace(key, stand_in)).replace(stand_in, key).into_bytes()
}

fn is_needed(variable: &str) -> bool {
    (variable.starts_with("ETCD") || variable.ends_with("address")) && !names_secret(variable)
}

/// Masks secret values, and drops comments, which often hold old ones.
pub(super) fn text(text: &str) -> String {
    let line = |line: &str| match line.trim_start().starts_with('#') && !line.starts_with("#!") {
        true => format!("#{}", if line.ends_with('\n') { "\n" } else { "" }),
        false => values(line),
    };
    text.split_inclusive('\n').map(line).collect()
}

/// Certificates and public keys as they are, each private key as its public half, and damage of the same kind.
fn material(bytes: &[u8]) -> Vec<u8> {
    let found = Material::parse(bytes);
    let mut out = Vec::new();
    for (item, span) in &found.items {
        match item {
            Item::Key(Ok(key)) => out.extend(pem::encode(PUBLIC_HALF, key.public_key().der()).bytes()),
            Item::Key(Err(KeyFault::Encrypted)) => out.extend(pem::encode("ENCRYPTED PRIVATE KEY", &[]).bytes()),
            Item::Key(Err(KeyFault::Corrupt)) => out.extend(pem::encode(PUBLIC_HALF, &[]).bytes()),
            Item::Key(Err(_)) => out.extend(pem::encode(WITHHELD_KEY, &[]).bytes()),
            Item::Other(label) => out.extend(pem::encode(label, &[]).bytes()),
            _ => out.extend(&bytes[span.clone()]),
        }
    }
    let is_revocation_list = || matches!(Material::salvage(bytes).items[..], [(Item::Crl(_), _)]);
    match found.damage().map(|flaw| flaw.detail) {
        Some("encoding") if is_revocation_list() => return bytes.to_vec(),
        Some(_) if !out.is_empty() => {}
        Some("cut") => out.extend(b"-----BEGIN DAMAGED-----\n"),
        Some("layout") => out.extend(b" -----BEGIN DAMAGED-----\n"),
        Some("corrupt") => out.extend(b"-----BEGIN DAMAGED-----\n!\n-----END DAMAGED-----\n"),
        Some("encoding") => out.extend(b"\xef\xbb\xbf-----BEGIN DAMAGED-----\n"),
        Some("not-pem") => out.extend(MASK.bytes()),
        _ => {}
    }
    out
}
