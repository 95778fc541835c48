//! Findings in the making, each with the change that would heal it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::misnamed::WRONG_FILE;

use crate::cluster::{Credential, FileUse, Identity, Problem};
use crate::config::origin::Origin;
use crate::x509::{Certificate, Host, PublicKey, Usage};
use crate::{Rule, Severity};

#[derive(Clone, Debug)]
pub(crate) enum Remedy {
    Reissue(Arc<Credential>, Amendment),
    /// Write the file again, from a copy or from its role.
    Restore(Arc<FileUse>),
    RestoreKey(Arc<Credential>),
    /// Make the file hold this pool, or with `keep`, this pool too.
    Trust {
        file: Arc<FileUse>,
        pool: Vec<Certificate>,
        keep: bool,
    },
    /// Issue this CA again with the same key.
    Extend(Certificate),
    TokenKey(Arc<FileUse>, PublicKey),
}

#[derive(Clone, Debug)]
pub(crate) enum Amendment {
    None,
    Name(Host),
    Usage(Usage),
    CommonName(String),
    Identity(Identity),
}

#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub rule: Rule,
    pub severity: Severity,
    pub detail: &'static str,
    pub node: usize,
    /// Empty if the finding is about the node as a whole.
    pub path: Arc<str>,
    pub real: Arc<str>,
    pub origin: Origin,
    pub message: String,
    pub evidence: Vec<(&'static str, String)>,
    /// What the client and the server will log.
    pub logs: [Option<String>; 2],
    pub remedies: Vec<Remedy>,
    /// What a person must do, where kubepki will not.
    pub advice: Option<String>,
    /// The stray CAs that this file holds. Whatever else on its node comes from them is the same fault.
    pub foreign: Vec<Certificate>,
    pub links: BTreeSet<usize>,
}

impl Draft {
    pub fn new(rule: Rule, detail: &'static str, node: usize, path: &Arc<str>, message: impl Into<String>) -> Draft {
        let (origin, evidence, logs, remedies, advice, foreign, links) = Default::default();
        let (severity, real, path, message) = (Severity::Error, path.clone(), path.clone(), message.into());
        Draft {
            rule,
            severity,
            detail,
            node,
            path,
            real,
            origin,
            message,
            evidence,
            logs,
            remedies,
            advice,
            foreign,
            links,
        }
    }

    pub fn at(rule: Rule, detail: &'static str, file: &FileUse, message: impl Into<String>) -> Draft {
        let draft = Draft {
            real: file.real.clone(),
            origin: file.origin.clone(),
            ..Draft::new(rule, detail, file.node, &file.path, message)
        };
        if file.is_optional { draft.capped(Severity::Warning) } else { draft }
    }

    /// A finding on the file in which a setting is written.
    pub fn at_setting(
        rule: Rule,
        detail: &'static str,
        node: usize,
        origin: &Origin,
        message: impl Into<String>,
    ) -> Draft {
        Draft {
            origin: origin.clone(),
            ..Draft::new(rule, detail, node, &origin.path().cloned().unwrap_or_default(), message)
        }
    }

    pub fn of_problem(node: usize, problem: &Problem) -> Draft {
        let name = crate::config::path::file_name(&problem.path);
        let is_sentence =
            matches!(problem.rule, Rule::StaleCert) || matches!(problem.detail, "shadowed-variable" | "ignored-line");
        let message = if is_sentence { problem.message.clone() } else { format!("{name} {}", problem.message) };
        Draft {
            severity: problem.severity,
            origin: problem.origin.clone(),
            ..Draft::new(problem.rule, problem.detail, node, &problem.path, message)
        }
    }

    pub fn capped(mut self, most: Severity) -> Draft {
        self.severity = self.severity.min(most);
        self
    }

    pub fn fact(mut self, label: &'static str, value: impl Into<String>) -> Draft {
        self.evidence.push((label, value.into()));
        self
    }

    pub fn logging(self, client: impl Into<String>, server: impl Into<String>) -> Draft {
        Draft {
            logs: [client.into(), server.into()].map(|words| Some(words).filter(|words| !words.is_empty())),
            ..self
        }
    }

    pub fn healed_by(mut self, remedy: Remedy) -> Draft {
        self.remedies.push(remedy);
        self
    }

    pub fn advising(self, advice: impl Into<String>) -> Draft {
        Draft { advice: Some(advice.into()), ..self }
    }

    /// Takes in another sighting of the same fault. The graver one's words are kept.
    pub fn absorb(&mut self, mut other: Draft) {
        if other.severity > self.severity {
            std::mem::swap(self, &mut other);
        }
        self.links.extend(other.links);
        if self.logs == [None, None] {
            self.logs = other.logs;
        }
        for fact in other.evidence.into_iter().filter(|(label, _)| matches!(*label, "dialled as" | "lacks" | "also in"))
        {
            if !self.evidence.contains(&fact) {
                self.evidence.push(fact);
            }
        }
        for remedy in other.remedies {
            if !self.remedies.iter().any(|own| own.is_like(&remedy)) {
                self.remedies.push(remedy);
            }
        }
        self.foreign.extend(other.foreign.into_iter().filter(|ca| !self.foreign.contains(ca)).collect::<Vec<_>>());
    }
}

impl Remedy {
    /// The uses for whose sake it writes.
    pub fn files(&self) -> Vec<&Arc<FileUse>> {
        match self {
            Remedy::Reissue(credential, _) => vec![&credential.cert],
            Remedy::RestoreKey(credential) => vec![&credential.cert, &credential.key],
            Remedy::Restore(file) | Remedy::Trust { file, .. } | Remedy::TokenKey(file, _) => vec![file],
            Remedy::Extend(_) => Vec::new(),
        }
    }

    fn is_like(&self, other: &Remedy) -> bool {
        match (self, other) {
            (Remedy::Reissue(a, one), Remedy::Reissue(b, two)) => {
                a.cert.is_at(&b.cert) && format!("{one:?}") == format!("{two:?}")
            }
            (Remedy::Restore(a), Remedy::Restore(b)) | (Remedy::TokenKey(a, _), Remedy::TokenKey(b, _)) => {
                a.is_at(b) && a.holds == b.holds
            }
            (Remedy::RestoreKey(a), Remedy::RestoreKey(b)) => a.cert.is_at(&b.cert),
            (Remedy::Trust { file: a, pool: one, .. }, Remedy::Trust { file: b, pool: two, .. }) => {
                a.is_at(b) && one == two
            }
            (Remedy::Extend(a), Remedy::Extend(b)) => a == b,
            _ => false,
        }
    }
}

/// One draft for each rule, node and file, and one for each setting that names the wrong file.
#[derive(Default)]
pub(super) struct Drafts(BTreeMap<(usize, Arc<str>, Subject), Draft>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Rule(Rule),
    Setting(String),
}

impl Drafts {
    pub fn add(&mut self, draft: Draft) {
        let subject = if draft.detail == WRONG_FILE {
            Subject::Setting(draft.origin.to_string())
        } else {
            Subject::Rule(draft.rule)
        };
        match self.0.entry((draft.node, draft.real.clone(), subject)) {
            Entry::Occupied(mut known) => known.get_mut().absorb(draft),
            Entry::Vacant(place) => drop(place.insert(draft)),
        }
    }

    /// Folds the findings of each node that have one root cause, and puts the gravest first.
    pub fn finish(self) -> Vec<Draft> {
        let mut drafts: Vec<_> = self.0.into_values().collect();
        // A node's own CA file speaks for the copies of it in kubeconfigs.
        let is_embedded = |draft: &Draft| draft.origin.name().ends_with("-data");
        drafts.sort_by_key(|draft| (draft.node, draft.rule != Rule::CaMismatch, is_embedded(draft), draft.rule));
        let mut roots: Vec<Draft> = Vec::new();
        for mut draft in drafts {
            match roots
                .iter_mut()
                .rev()
                .take_while(|root| root.node == draft.node)
                .filter(|root| explains(root, &draft))
                .last()
            {
                Some(root) => {
                    draft.evidence =
                        if draft.real == root.real { Vec::new() } else { vec![("also in", draft.path.to_string())] };
                    root.absorb(draft);
                }
                None => roots.push(draft),
            }
        }
        roots.sort_by(|a, b| (b.severity, a.node, &a.path, a.rule).cmp(&(a.severity, b.node, &b.path, b.rule)));
        roots
    }
}

fn explains(root: &Draft, other: &Draft) -> bool {
    let is_from_foreign = |remedy: &Remedy| match remedy {
        Remedy::Reissue(credential, _) => {
            super::census::anchor(&root.foreign, &credential.cert.certificates()).is_some()
        }
        _ => false,
    };
    root.severity >= other.severity
        && root.detail != WRONG_FILE
        && other.detail != WRONG_FILE
        && match (root.rule, other.rule) {
            (Rule::CaMismatch, Rule::CaMismatch) => {
                other.foreign.iter().any(|ca| root.foreign.iter().any(|own| own.is_same_authority(ca)))
            }
            (Rule::CaMismatch, Rule::UnknownAuthority) => other.remedies.iter().any(is_from_foreign),
            (Rule::CaMismatch, Rule::KeyMismatch) => other.detail == "ca-key" && root.real == other.real,
            (Rule::SaKeyMismatch, Rule::SaKeyMismatch) => true,
            (Rule::SanMissing, Rule::PeerIpNotInSan)
            | (Rule::CnOnly, Rule::SanMissing)
            | (Rule::SanMissing, Rule::CnOnly) => root.real == other.real,
            _ => false,
        }
}
