//! Advice where `kubepki repair` would not write: loose files, a command line's files, and some damaged kubeconfigs.

use std::collections::BTreeSet;

use super::diagnostic::{Diagnostic, Mender};
use super::remedy::{Amendment, Remedy};
use super::rules::Rule;
use super::rules::authority::UnknownAuthority;
use super::rules::keys::KeyMismatch;
use crate::cluster::{Cluster, ClusterLink, ProblemKind};
use crate::config::kubeconfig;
use crate::text::{join, shell_word};
use crate::x509::FlawKind;

pub(super) fn advise(cluster: &Cluster, diagnostic: &mut Diagnostic) {
    if diagnostic.remedies.iter().any(would_lose_entries) {
        diagnostic.remedies.clear();
        diagnostic.fix = Some(
            "correct the file by hand, since writing it anew would lose what else it holds".into(),
        );
        return;
    }
    let node = cluster.node(diagnostic.node());
    let mut links = diagnostic.links.iter().map(|index| &cluster.links[*index]);
    // A repair is not told of the command line, so it would not see the fault.
    let is_only_of_command =
        !diagnostic.links.is_empty() && links.all(|link| has_stated_end(cluster, link));
    if node.is_whole() && !is_only_of_command {
        offer_renewal_for_names(diagnostic);
        return;
    }
    let needs_kubepki = diagnostic.command.take().is_some() || !diagnostic.remedies.is_empty();
    if needs_kubepki && diagnostic.fix.is_none() {
        diagnostic.fix = words(diagnostic);
    }
    diagnostic.mender = Mender::Person;
    // An installer's folder can still be repaired with --export. No node is known to keep any other loose file.
    let is_placed =
        node.facts.stated_by.is_none() && !cluster.machines[diagnostic.node()].programs.is_empty();
    if !is_placed {
        diagnostic.remedies.clear();
    }
}

/// A repair does not sign for a mere warning, such as a name that only a possible client dials.
fn offer_renewal_for_names(diagnostic: &mut Diagnostic) {
    if diagnostic.is_repairable() || diagnostic.fix.is_some() {
        return;
    }
    let mut flags = BTreeSet::new();
    for remedy in &diagnostic.remedies {
        if let Remedy::Reissue(pair, Amendment::Name(host)) = remedy {
            flags.insert(format!("--role {}", pair.role));
            flags.insert(format!("--add-san {}", shell_word(&host.to_string())));
        }
    }
    if !flags.is_empty() {
        diagnostic.command = Some(format!(
            "`kubepki renew {}` adds what it lacks",
            join(flags, " ")
        ));
    }
}

fn has_stated_end(cluster: &Cluster, link: &ClusterLink) -> bool {
    let is_stated = |node| cluster.node(node).facts.stated_by.is_some();
    is_stated(link.client.node) || link.server().is_some_and(|server| is_stated(server.node))
}

/// Only its owner knows which of two entries was meant, and a new kubeconfig would hold one certificate and no more.
fn would_lose_entries(remedy: &Remedy) -> bool {
    let Remedy::Restore(file) = remedy else {
        return false;
    };
    let (true, Some(content), Some(problem)) = (file.is_kubeconfig(), &file.content, &file.problem)
    else {
        return false;
    };
    problem.kind == ProblemKind::Malformed(FlawKind::Ambiguous)
        || kubeconfig::has_several_entries(&content.text())
}

/// `None` if the rule's own words will do.
pub(super) fn words(diagnostic: &Diagnostic) -> Option<String> {
    let additions = additions(&diagnostic.remedies);
    if !additions.is_empty() {
        return Some(format!(
            "have its CA issue it again with {}",
            join(additions, " and ")
        ));
    }
    let words = match diagnostic.rule() {
        _ if diagnostic.is(UnknownAuthority::MissingIntermediate) => {
            "append the intermediate CA's certificate to this file"
        }
        _ if diagnostic.is(KeyMismatch::ChainOrder) => {
            "put the key's own certificate first in the file"
        }
        Rule::CaMismatch => "use the file of the CA that signed the certificates in use",
        Rule::OutlivesCa => "before that date, have the CA extended or replaced",
        Rule::Expiring => "have it issued again, with the same key and names",
        Rule::StrictVerification => "have it issued again with the extensions that it lacks",
        _ => return None,
    };
    Some(words.into())
}

/// What a new certificate needs, and the old one lacks.
pub(super) fn additions(remedies: &[Remedy]) -> BTreeSet<String> {
    let mut additions = BTreeSet::new();
    for remedy in remedies {
        additions.insert(match remedy {
            Remedy::Reissue(_, Amendment::Name(host)) => format!("the alternative name {host}"),
            Remedy::Reissue(_, Amendment::Usage(usage)) => {
                format!("the extended key usage {usage}")
            }
            Remedy::Reissue(_, Amendment::CommonName(name)) => format!("the common name {name}"),
            _ => continue,
        });
    }
    additions
}
