//! Which Secret a webhook's container serves from. No object says so, and every program has flags of its own.

use std::collections::BTreeSet;

use super::inventory::Inventory;
use crate::config::container::{Container, host_path};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::model::{ObjectKind, ObjectName};
use crate::snapshot::objects::Pair;

/// controller-runtime's, if it is told nothing.
const USUAL_FOLDER: &str = "/tmp/k8s-webhook-server/serving-certs";
pub(super) const USUAL_CERT: &str = "tls.crt";
pub(super) const USUAL_KEY: &str = "tls.key";
/// A setting with one of these words in its name is for another connection.
const OTHER_USES: [&str; 13] = [
    "authority",
    "backend",
    "ca",
    "cacert",
    "client",
    "etcd",
    "kubelet",
    "metrics",
    "proxy",
    "requestheader",
    "root",
    "trusted",
    "upstream",
];

/// Its flags, and its variables under such names. Words are split, since a shell may stand in between.
pub(super) fn settings_of(container: &Container) -> Settings {
    let mut words = Vec::new();
    for word in &container.command {
        words.extend(
            word.text
                .split_whitespace()
                .map(|part| word.with_text(part.trim_matches(['"', '\'']))),
        );
    }
    Settings::from_variables(&container.environment, "").then(Settings::from_flags(&words))
}

impl Inventory {
    /// The pair that `container` serves to those who dial `service`.
    pub(super) fn serving_pair(&self, container: &Container, service: &ObjectName) -> Option<Pair> {
        let settings = settings_of(container);
        let mut named: Vec<(bool, Pair)> = Vec::new();
        for (name, value) in settings
            .iter()
            .filter(|(name, _)| names_own(name, &["cert", "crt"]))
        {
            let pair = self.named_pair(container, &settings, name, value);
            named.extend(pair.map(|pair| (name.contains("webhook"), pair)));
        }
        if let Some((_, pair)) = named.iter().find(|(is_for_webhook, _)| *is_for_webhook) {
            return Some(pair.clone());
        }
        let usual = key_behind(container, &path::join(USUAL_FOLDER, USUAL_CERT));
        let usual = usual.map(|cert| self.with_key(cert, None, "the default folder"));
        let mut sure: Vec<Pair> = named
            .into_iter()
            .map(|(_, pair)| pair)
            .chain(usual)
            .collect();
        if sure.is_empty() {
            // Nothing names one, so its content must speak for it.
            sure = self.pairs_within_reach(container, &settings, service);
        } else if sure.iter().all(|pair| pair.cert == sure[0].cert) {
            return sure.pop();
        }
        sure.retain(|pair| self.is_made_for(pair, service));
        sure.pop()
            .filter(|last| sure.iter().all(|other| other.cert == last.cert))
    }

    fn named_pair(
        &self,
        container: &Container,
        settings: &Settings,
        name: &str,
        value: &ConfigValue,
    ) -> Option<Pair> {
        let setting = value.origin.name();
        if !value.text.starts_with('/') || name.contains("key") {
            return None;
        }
        let is_folder = name.contains("dir")
            || name.ends_with("path") && !path::file_name(&value.text).contains('.');
        if is_folder {
            let file_name = |word, usual| {
                let mut names = settings
                    .iter()
                    .filter(|(name, _)| names_own(name, &[word]) && name.ends_with("name"));
                let own = names.find(|(name, _)| {
                    (word == "key" || !name.contains("key")) && !name.contains("secret")
                });
                key_behind(
                    container,
                    &path::join(&value.text, own.map_or(usual, |(_, value)| &value.text)),
                )
            };
            return Some(self.with_key(
                file_name("cert", USUAL_CERT)?,
                file_name("key", USUAL_KEY),
                &setting,
            ));
        }
        let cert = key_behind(container, &value.text)?;
        let keys = settings
            .iter()
            .filter(|(name, _)| names_own(name, &["key"]));
        let mut keys = keys.filter(|(_, key)| path::parent(&key.text) == path::parent(&value.text));
        let key = keys.find_map(|(_, key)| key_behind(container, &key.text));
        Some(self.with_key(cert, key, &setting))
    }

    /// Unless a setting names the key, it is the certificate's own, or else the one that is named like it.
    fn with_key(&self, cert: String, key: Option<String>, setting: &str) -> Pair {
        let own_key = || {
            let leaf = self
                .node
                .file(&cert)?
                .content
                .material()
                .certificates()
                .next()?;
            let mut keys = self.node.keys_of(&ObjectName::of(&cert)?);
            let (path, _) = keys.find(|(_, file)| {
                file.content
                    .material()
                    .keys()
                    .any(|key| key.public_key() == leaf.public_key())
            })?;
            Some(path.to_string())
        };
        let by_name = match path::file_name(&cert) {
            "cert" => path::join(path::parent(&cert), "key"),
            "cert.pem" => path::join(path::parent(&cert), "key.pem"),
            _ => path::key_beside(&cert),
        };
        Pair {
            key: key.or_else(own_key).unwrap_or(by_name),
            cert,
            setting: setting.into(),
        }
    }

    /// The leaves of the Secrets that it mounts, or that a setting names, as for Kyverno.
    fn pairs_within_reach(
        &self,
        container: &Container,
        settings: &Settings,
        service: &ObjectName,
    ) -> Vec<Pair> {
        let mut secrets = BTreeSet::new();
        for (_, source) in &container.mounts {
            secrets.extend(ObjectName::of(source).map(|secret| (secret, "its mount".to_string())));
        }
        for (_, value) in settings
            .iter()
            .filter(|(_, value)| !value.text.contains('/'))
        {
            secrets.insert((
                service.beside(ObjectKind::Secret, &value.text),
                value.origin.name(),
            ));
        }
        let mut pairs = Vec::new();
        for (secret, setting) in secrets {
            for (path, _) in self.node.keys_of(&secret) {
                let pair = self.with_key(path.to_string(), None, &setting);
                if self.node.files.contains_key(&*pair.key) {
                    pairs.push(pair);
                }
            }
        }
        pairs
    }

    /// By its name, even one that is not quite right, or by its CA.
    fn is_made_for(&self, pair: &Pair, service: &ObjectName) -> bool {
        let file = self.node.file(&pair.cert);
        let Some(leaf) = file.and_then(|file| file.content.material().certificates().next()) else {
            return false;
        };
        let is_of_service = |name: &str| name.split('.').next() == Some(&service.name);
        let is_trusted_by_caller = || {
            let callers = self
                .callers
                .values()
                .filter(|caller| caller.service.as_ref() == Some(service));
            let bundles = callers.filter_map(|caller| self.node.file(&caller.bundle));
            bundles
                .flat_map(|bundle| bundle.content.material().certificates())
                .any(|ca| leaf.is_issued_by(ca))
        };
        leaf.dns_names().any(is_of_service)
            || !leaf.is_ca()
                && (is_of_service(leaf.subject_name().common_name()) || is_trusted_by_caller())
    }
}

/// Whether a setting's name holds one of `parts`, and speaks of the program's own port.
fn names_own(name: &str, parts: &[&str]) -> bool {
    let mut words = String::new();
    for c in name.chars() {
        // As in `tlsCertFile`.
        if c.is_ascii_uppercase() && words.ends_with(|last: char| last.is_ascii_lowercase()) {
            words.push('-');
        }
        words.push(c);
    }
    let words = words.to_ascii_lowercase();
    parts.iter().any(|part| words.contains(part))
        && !words
            .split(['-', '.'])
            .any(|word| OTHER_USES.contains(&word))
}

/// The path of the Secret's key that the container sees at `inside`.
fn key_behind(container: &Container, inside: &str) -> Option<String> {
    let path = host_path(&container.mounts, &path::join("/", inside))?;
    matches!(ObjectName::at(&path), Some((_, Some(_)))).then_some(path)
}
