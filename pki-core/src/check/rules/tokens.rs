//! Service-account tokens that one node signs and another cannot verify.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::authority::left_to_operator;
use super::definition::RuleDefinition;
use super::problems;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::remedy::Remedy;
use crate::cluster::{ClusterLink, FileUse, Server};
use crate::text::{count, some_of};
use crate::x509::PublicKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SaKeyMismatch {
    Signer,
    Verifier,
    /// No key has a majority.
    Tie,
    /// A Secret holds a token of a key that is no longer in use.
    LegacyToken,
}

impl RuleDefinition for SaKeyMismatch {
    const ID: &str = "sa-key-mismatch";
    const MEANING: &str =
        "An API server cannot verify service-account tokens that were signed elsewhere.";
    const LOGS: &str = "API server: invalid bearer token, square/go-jose: error in cryptographic primitive\npod: Unauthorized";
    const FIX: &str = "`kubepki repair` gives the odd node the cluster's key. Restart pods that hold a token from that node.";
    const BY_HAND: Option<&str> =
        Some("Give every API server the same service-account key, and restart the pods.");

    fn check_link(judge: &mut Judge) {
        let link = judge.link;
        let (Some(signer), Some(verifier)) = (&link.client.token_key, link.server()) else {
            return;
        };
        let mut all_load = problems::loads(judge, signer);
        for file in &verifier.token_keys {
            all_load &= problems::loads(judge, file);
        }
        if all_load
            && !signer
                .public_keys()
                .iter()
                .any(|key| verifies_with(verifier, key))
        {
            judge.fail(UnverifiableToken {
                signer: signer.clone(),
                verifier: verifier.clone(),
            });
        }
    }
}

fn verifies_with(server: &Server, key: &PublicKey) -> bool {
    server
        .token_keys
        .iter()
        .any(|file| file.public_keys().contains(key))
}

#[derive(Debug)]
struct UnverifiableToken {
    signer: Arc<FileUse>,
    verifier: Arc<Server>,
}

impl LinkFault for UnverifiableToken {
    fn diagnose(&self, context: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let leaders = context.trust_index.token_majority();
        let [right] = &leaders[..] else {
            return vec![tie(&self.signer, leaders.len())];
        };
        let mut found = Vec::new();
        if !self.signer.public_keys().contains(right) {
            let what = "is not the key that the cluster signs tokens with";
            found.push(odd_key(SaKeyMismatch::Signer, &self.signer, what, right));
        }
        if !verifies_with(&self.verifier, right) {
            let what = "lacks the key that the cluster signs tokens with";
            found.push(odd_key(
                SaKeyMismatch::Verifier,
                &self.verifier.token_keys[0],
                what,
                right,
            ));
        }
        found
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        let mut files = vec![&self.signer];
        files.extend(&self.verifier.token_keys);
        files
    }
}

fn tie(signer: &FileUse, keys: usize) -> Diagnostic {
    let what = format!(
        "is one of {} in use, and none has a majority",
        count(keys, "service-account key")
    );
    left_to_operator(mismatch(SaKeyMismatch::Tie, signer, &what))
}

fn odd_key(code: SaKeyMismatch, file: &Arc<FileUse>, what: &str, right: &PublicKey) -> Diagnostic {
    mismatch(code, file, what)
        .fact("cluster uses", right.to_string())
        .healed_by(Remedy::TokenKey(file.clone(), right.clone()))
}

fn mismatch(code: SaKeyMismatch, file: &FileUse, what: &str) -> Diagnostic {
    Diagnostic::at(code, file, format!("{} {what}", file.name()))
        .fact("holds", some_of(file.public_keys()))
        .client_logs("Unauthorized")
        .server_logs("invalid bearer token, square/go-jose: error in cryptographic primitive")
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn the_half_that_differs_from_the_other_nodes_is_at_fault() {
        for (file, detail) in [("sa.key", "signer"), ("sa.pub", "verifier")] {
            let mut cluster = kubeadm(3);
            reinstall(&mut cluster, "cp3", file);
            let expected = format!("error[sa-key-mismatch] {detail} at cp3:{}", pki(file));
            assert_eq!(findings(&cluster), [expected]);
        }
    }
}
