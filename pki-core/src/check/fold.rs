//! Joins the findings that have one cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::diagnostic::{Diagnostic, Logs};
use super::remedy::Remedy;
use super::rules::keys::KeyMismatch;
use super::rules::{Code, Rule};
use crate::model::Location;
use crate::x509::{holds_authority, leads_to};

/// It keeps one finding for each file and topic.
#[derive(Default)]
pub(super) struct Findings {
    by_topic: BTreeMap<(Location, Topic), Diagnostic>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Rule(Rule),
    /// A setting that names the wrong file, whatever rules that breaks.
    Setting(String),
}

impl Findings {
    pub fn add(&mut self, diagnostic: Diagnostic) {
        let topic = match diagnostic.code {
            Code::WrongFile(_) => Topic::Setting(diagnostic.origin.to_string()),
            code => Topic::Rule(code.rule()),
        };
        match self.by_topic.entry((diagnostic.real_file(), topic)) {
            Entry::Occupied(mut known) => absorb(known.get_mut(), diagnostic),
            Entry::Vacant(place) => {
                place.insert(diagnostic);
            }
        }
    }

    /// Objects belong to many applications, so one's fault explains none of another's.
    pub fn into_separate(self) -> Vec<Diagnostic> {
        self.by_topic.into_values().collect()
    }

    /// Folds each finding into one on its node that explains it, and puts the gravest first.
    pub fn finish(self) -> Vec<Diagnostic> {
        let mut diagnostics: Vec<_> = self.by_topic.into_values().collect();
        // Causes go before their effects, and a CA file before the copies of it in kubeconfigs.
        diagnostics.sort_by_key(|diagnostic| {
            let rule = diagnostic.rule();
            let is_embedded = diagnostic.location.field.is_some();
            (
                diagnostic.node(),
                rule != Rule::CaMismatch,
                is_embedded,
                rule,
            )
        });

        let mut roots: Vec<Diagnostic> = Vec::new();
        for mut diagnostic in diagnostics {
            let first_on_node = roots.partition_point(|root| root.node() < diagnostic.node());
            let Some(root) = roots[first_on_node..]
                .iter_mut()
                .find(|root| explains(root, &diagnostic))
            else {
                roots.push(diagnostic);
                continue;
            };
            diagnostic.evidence.clear();
            if diagnostic.real != root.real {
                let path = diagnostic.location.path.to_string();
                diagnostic = diagnostic.further_fact("also in", path);
            }
            absorb(root, diagnostic);
        }
        roots.sort_by_key(|root| {
            (
                Reverse(root.severity),
                root.location.whole_file(),
                root.rule(),
            )
        });
        roots
    }
}

/// The graver one's words are kept.
fn absorb(kept: &mut Diagnostic, mut other: Diagnostic) {
    if other.severity > kept.severity {
        std::mem::swap(kept, &mut other);
    }
    kept.links.extend(other.links);
    if kept.logs == Logs::default() {
        kept.logs = other.logs;
    }
    for fact in other.evidence {
        if fact.adds_up && !kept.evidence.contains(&fact) {
            kept.evidence.push(fact);
        }
    }
    for remedy in other.remedies {
        if !kept.remedies.iter().any(|known| known.is_like(&remedy)) {
            kept.remedies.push(remedy);
        }
    }
    for ca in other.stray_cas {
        if !kept.stray_cas.contains(&ca) {
            kept.stray_cas.push(ca);
        }
    }
}

/// Whether mending `root` takes care of `other`. Both are on one node.
fn explains(root: &Diagnostic, other: &Diagnostic) -> bool {
    let is_of_setting = |diagnostic: &Diagnostic| matches!(diagnostic.code, Code::WrongFile(_));
    if root.severity < other.severity || is_of_setting(root) || is_of_setting(other) {
        return false;
    }
    let is_from_stray_ca = |remedy: &Remedy| match remedy {
        Remedy::Reissue(credential, _) => leads_to(&root.stray_cas, &credential.chain()),
        _ => false,
    };
    match (root.rule(), other.rule()) {
        (Rule::CaMismatch, Rule::CaMismatch) => other
            .stray_cas
            .iter()
            .any(|ca| holds_authority(&root.stray_cas, ca)),
        (Rule::CaMismatch, Rule::UnknownAuthority) => other.remedies.iter().any(is_from_stray_ca),
        (Rule::CaMismatch, Rule::KeyMismatch) => {
            other.is(KeyMismatch::CaKey) && root.real == other.real
        }
        (Rule::SaKeyMismatch, Rule::SaKeyMismatch) => true,
        (Rule::SanMissing, Rule::PeerIpNotInSan | Rule::CnOnly)
        | (Rule::CnOnly, Rule::SanMissing) => root.real == other.real,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::rules::names::{PeerIpNotInSan, SanMissing};

    fn on(node: usize, path: &str, code: impl Into<Code>, message: &str) -> Diagnostic {
        Diagnostic::new(code, Location::file(node, path), message)
    }

    fn fold(diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let mut findings = Findings::default();
        for diagnostic in diagnostics {
            findings.add(diagnostic);
        }
        findings.finish()
    }

    #[test]
    fn one_rule_on_one_file_is_one_finding_in_the_graver_words() {
        let missing = |name| {
            on(0, "/a.crt", SanMissing::Name, name)
                .fact("valid for", name)
                .further_fact("dialled as", name)
        };
        let folded = fold(vec![missing("maybe").warning(), missing("surely")]);

        assert_eq!(folded.len(), 1);
        assert_eq!(folded[0].message, "surely");
        let facts: Vec<_> = folded[0]
            .evidence
            .iter()
            .map(|fact| (fact.label, &*fact.value))
            .collect();
        assert_eq!(
            facts,
            [
                ("valid for", "surely"),
                ("dialled as", "surely"),
                ("dialled as", "maybe")
            ]
        );
    }

    #[test]
    fn a_cause_explains_its_effect_only_in_its_own_file_on_its_own_node() {
        let folded = fold(vec![
            on(0, "/peer.crt", PeerIpNotInSan::SourceAddress, "effect"),
            on(0, "/peer.crt", SanMissing::Name, "cause"),
            on(
                0,
                "/second.crt",
                PeerIpNotInSan::SourceAddress,
                "other file",
            ),
            on(1, "/peer.crt", PeerIpNotInSan::SourceAddress, "other node"),
        ]);
        let messages: Vec<_> = folded
            .iter()
            .map(|diagnostic| &*diagnostic.message)
            .collect();
        assert_eq!(messages, ["cause", "other file", "other node"]);
    }
}
