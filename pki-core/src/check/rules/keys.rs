//! Private keys that do not belong to their certificates, or that others can read.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use super::problems;
use crate::check::context::{CheckContext, LooseFile, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::remedy::Remedy;
use crate::cluster::{ClusterLink, Credential, FileKind, FileUse};
use crate::config::path::{file_name, key_beside};
use crate::text::{shell_word, some_of};
use crate::x509::{Certificate, Material, PrivateKey};

const READABLE_BY_OTHERS: u32 = 0o004;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum KeyMismatch {
    Pair,
    /// The key with which the controller manager signs.
    CaKey,
    /// The key beside a CA file, which nothing loads.
    UnusedCaKey,
    /// The key's certificate is in the file, but not first.
    ChainOrder,
}

impl RuleDefinition for KeyMismatch {
    const ID: &str = "key-mismatch";
    const MEANING: &str = "A private key does not belong to its certificate.";
    const LOGS: &str = "owner: tls: private key does not match public key";
    const FIX: &str =
        "`kubepki repair` restores the key from a copy, or else certifies a key of the node's own.";
    const BY_HAND: Option<&str> = Some(
        "Find the key that belongs to the certificate, or issue a new pair. In a chain, the leaf comes first.",
    );

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for credential in &node.machine.credentials {
            if credential.has_wrong_key() {
                found.push(wrong_key(node.context, credential));
            }
        }
        for pool in node.machine.pools() {
            found.extend(wrong_key_beside_ca(node, pool));
        }
        for file in node.loose_files() {
            found.extend(wrong_key_beside_loose_file(node, &file));
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum KeyExposed {
    Mode,
}

impl RuleDefinition for KeyExposed {
    const ID: &str = "key-exposed";
    const MEANING: &str = "Every user of the node can read a private key.";
    const LOGS: &str = "nothing";
    const FIX: &str = "Take the permission away with `chmod o-rwx`. If strangers have had access, replace the key: a leaf's with \
        `kubepki renew --new-keys`, and a CA's or the token key with `kubepki rotate-ca`.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let used = node
            .machine
            .files
            .iter()
            .filter(|file| file.kind == FileKind::Key);
        let mut found = Vec::new();
        for path in used
            .map(|file| file.path())
            .chain(&node.machine.unused_files)
        {
            if let Some(file) = node.node.file(path)
                && file.stat.mode & READABLE_BY_OTHERS != 0
                && file.content.is_secret()
            {
                let message = format!("every user can read the key in {}", file_name(path));
                let mut diagnostic =
                    Diagnostic::new(KeyExposed::Mode, node.location(path.clone()), message);
                diagnostic.real = file.real.clone();
                diagnostic.fix = Some(format!(
                    "run `chmod o-rwx {}` on that node",
                    shell_word(path)
                ));
                let replacement = replacement(node.context, file.content.material());
                diagnostic.command = Some(format!("if strangers have had access, {replacement}"));
                found.push(
                    diagnostic
                        .fact("mode", format!("{:04o}", file.stat.mode))
                        .warning(),
                );
            }
        }
        found
    }
}

/// How to replace the keys of a file that others may have read.
fn replacement(context: &CheckContext, material: &Material) -> &'static str {
    let index = &context.trust_index;
    let keys: Vec<_> = material.keys().map(PrivateKey::public_key).collect();
    if keys.iter().any(|key| index.ca_with_key(key).is_some()) {
        "replace the CA with `kubepki rotate-ca --compromised`"
    } else if index.token_majority().iter().any(|key| keys.contains(&key)) {
        "replace the token key with `kubepki rotate-ca --service-account`"
    } else {
        "make a new key with `kubepki renew --new-keys`. The old certificate works until it ends, or until its CA is replaced"
    }
}

/// Judges both files, and says whether there is a leaf to verify.
pub(in crate::check) fn pair_loads(judge: &mut Judge, credential: &Arc<Credential>) -> bool {
    let has_certificate = problems::loads(judge, &credential.cert);
    problems::loads(judge, &credential.key);
    if credential.has_wrong_key() {
        judge.fail(WrongKey(credential.clone()));
    }
    has_certificate && !credential.is_out_of_order()
}

#[derive(Debug)]
struct WrongKey(Arc<Credential>);

impl LinkFault for WrongKey {
    fn diagnose(&self, context: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        vec![wrong_key(context, &self.0)]
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        vec![&self.0.cert, &self.0.key]
    }
}

fn wrong_key(context: &CheckContext, credential: &Arc<Credential>) -> Diagnostic {
    let Credential { cert, key, .. } = &**credential;
    let remedy = Remedy::RestorePair(credential.clone());
    if credential.is_out_of_order() {
        let message = format!(
            "{} starts with a CA, and Go takes the first certificate for the leaf",
            cert.name()
        );
        return Diagnostic::at(KeyMismatch::ChainOrder, cert, message).healed_by(remedy);
    }
    let message = if cert.real == key.real {
        format!(
            "the key in {} does not belong to the certificate beside it",
            key.name()
        )
    } else {
        format!("{} is not the key of {}", key.name(), cert.name())
    };
    let code = if credential.is_signer() {
        KeyMismatch::CaKey
    } else {
        KeyMismatch::Pair
    };
    let odd_half = if is_key_the_odd_half(context, credential) {
        key
    } else {
        cert
    };
    let certified = credential.leaf().map(Certificate::public_key);
    Diagnostic::at(code, odd_half, message)
        .fact(
            "certificate",
            format!("{} in {}", some_of(certified), cert.path()),
        )
        .fact(
            "key",
            format!("{} in {}", some_of(key.public_keys()), key.path()),
        )
        .client_logs("tls: private key does not match public key")
        .healed_by(remedy)
}

fn is_key_the_odd_half(context: &CheckContext, credential: &Credential) -> bool {
    let Some(cert) = credential.leaf() else {
        return false;
    };
    if credential.is_signer() {
        return context
            .cluster
            .leaf_credentials()
            .any(|other| other.is_issued_by(cert));
    }
    // If the certificate's own key is still somewhere, it is the key file that was overwritten.
    let index = &context.trust_index;
    index.key_for(cert.public_key()).is_some() && index.belongs_to_its_node(credential)
}

/// Nothing loads such a key, but the next renewal would.
fn wrong_key_beside_ca(node: &NodeContext, pool: &FileUse) -> Option<Diagnostic> {
    let path: Arc<str> = key_beside(pool.path()).into();
    if pool.is_embedded() || pool.problem.is_some() || !node.machine.unused_files.contains(&path) {
        return None;
    }
    let key = node.node.file(&path)?.content.material().key().ok()?;
    if pool
        .material
        .certificates()
        .any(|ca| ca.public_key() == key.public_key())
    {
        return None;
    }
    let message = format!(
        "{} is not the key of any CA in {}",
        file_name(&path),
        pool.name()
    );
    let diagnostic = Diagnostic::new(KeyMismatch::UnusedCaKey, node.location(path), message)
        .with_fix("restore it from another node before you renew anything here");
    Some(diagnostic.warning())
}

fn wrong_key_beside_loose_file(node: &NodeContext, file: &LooseFile) -> Option<Diagnostic> {
    let path = key_beside(&file.location.path);
    let key = node.node.file(&path)?.content.material().key().ok()?;
    if key.public_key() == file.leaf()?.public_key() {
        return None;
    }
    Some(file.diagnostic(
        KeyMismatch::Pair,
        &format!("does not belong to {}", file_name(&path)),
    ))
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn the_key_is_the_odd_half_only_if_the_certificates_own_key_is_still_somewhere() {
        let mut cluster = kubeadm(1);
        let right_key = cluster.text("cp1", &pki("apiserver.key"));
        reinstall(&mut cluster, "cp1", "apiserver.key");
        assert_eq!(
            findings(&cluster),
            ["error[key-mismatch] pair at cp1:/etc/kubernetes/pki/apiserver.crt"]
        );

        cluster.put("cp1", &pki("apiserver.key.bak"), right_key);
        assert_eq!(
            findings(&cluster),
            ["error[key-mismatch] pair at cp1:/etc/kubernetes/pki/apiserver.key"]
        );
    }
}
