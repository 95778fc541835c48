//! Holds loose files that have no role against each other: a leaf against its key and its CA.

use std::collections::HashMap;

use super::context::{LooseFile, NodeContext};
use super::diagnostic::Diagnostic;
use super::rules::authority::UnknownAuthority;
use super::rules::keys::KeyMismatch;
use super::rules::{Code, code_of};
use crate::cluster::{LooseLeaf, LooseSet};
use crate::config::path::file_name;
use crate::text::some_of;
use crate::x509::{Certificate, Go, Rejection, Usage, Verifier};

pub(super) fn diagnose(node: &NodeContext) -> Vec<Diagnostic> {
    let files = node.loose_files();
    if files.is_empty() || !node.machine.programs.is_empty() {
        return Vec::new();
    }
    let by_path: HashMap<&str, &LooseFile> = files
        .iter()
        .map(|file| (&*file.location.path, file))
        .collect();
    let set = LooseSet::unused(node.machine, node.node);
    let mut found = Vec::new();
    for leaf in &set.leaves {
        let Some(file) = by_path.get(leaf.path) else {
            continue;
        };
        if let Some(key) = set.meant_key(leaf)
            && by_path
                .get(key)
                .is_some_and(|key| key.material.key().is_ok())
        {
            let what = format!("does not belong to {}", file_name(key));
            found.push(file.diagnostic(KeyMismatch::Pair, &what));
        }
        if leaf.key.is_some() && file.leaf() != Some(leaf.cert()) {
            let what = "starts with a CA, and Go takes the first certificate for the leaf";
            found.push(file.diagnostic(KeyMismatch::ChainOrder, what));
        }
        if let Some(pool) = set.meant_pool(leaf) {
            let what = format!("was not signed by the CA in {}", file_name(pool.path));
            let diagnostic = file
                .diagnostic(UnknownAuthority::ForeignIssuer, &what)
                .fact("issued by", leaf.cert().issuer())
                .fact("given", some_of(pool.cas.iter().map(Certificate::label)));
            found.push(diagnostic);
        }
        if let Some(pool) = leaf.pool.and_then(|path| by_path.get(path)) {
            found.extend(refusals(node, leaf, file, pool));
        }
    }
    found
}

/// What Go would hold against the chain, whichever name is dialled.
fn refusals(
    node: &NodeContext,
    leaf: &LooseLeaf,
    file: &LooseFile,
    pool: &LooseFile,
) -> Vec<Diagnostic> {
    let roots: Vec<_> = pool.material.certificates().cloned().collect();
    let verifier = Verifier {
        roots: &roots,
        usage: if leaf.cert().allows(Usage::Server) {
            Usage::Server
        } else {
            Usage::Client
        },
        host: None,
        now: node.context.now,
        go: Go::ASSUMED,
    };
    let mut found = Vec::new();
    for rejection in verifier.verify(&leaf.chain).err().unwrap_or_default() {
        let at_fault = match &rejection {
            Rejection::Unverifiable(_) => continue,
            Rejection::Expired(cert) | Rejection::NotYetValid(cert) if roots.contains(cert) => pool,
            _ => file,
        };
        let code: Code = code_of(&rejection);
        let go_error = rejection.go_error(verifier.go, verifier.now);
        found.push(
            at_fault
                .diagnostic(code, "holds a certificate that Go refuses")
                .client_logs(go_error),
        );
    }
    found
}
