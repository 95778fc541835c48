//! A setting that names the wrong file is at fault, and the file must not be touched.

use std::sync::Arc;

use super::blame::Blame;
use super::draft::{Amendment, Draft, Remedy};
use super::failures::Failures;
use super::judge::Outcome;
use super::usual::{Usual, UsualPaths};
use super::wrong_path::{self, WrongPath, may_be_a_slip};
use crate::cluster::{Cluster, FileUse, Holds, Purpose};
use crate::config::path::{file_name, key_beside};
use crate::layout::Role;
use crate::text::join;
use crate::{Rule, Severity, Time};

pub(super) const WRONG_FILE: &str = "wrong-file";

/// What the verdicts say about the paths in the settings.
#[derive(Default)]
pub(super) struct Paths {
    failures: Failures,
    usual: UsualPaths,
    wrong: Vec<WrongPath>,
}

impl Paths {
    pub fn examine(cluster: &Cluster, outcomes: &[Outcome], now: Time) -> Paths {
        let failures = Failures::of(cluster, outcomes);
        if failures.is_empty() {
            return Paths::default();
        }
        let usual = UsualPaths::of(cluster, &failures);
        Paths { wrong: wrong_path::find(cluster, &failures, &usual, now), failures, usual }
    }

    /// The uses whose content says nothing about the cluster.
    pub fn wrong_uses(&self) -> Vec<Arc<FileUse>> {
        self.wrong.iter().flat_map(|wrong| &wrong.redirects).map(|redirect| redirect.setting.clone()).collect()
    }

    fn wrong_path_of(&self, file: &FileUse) -> Option<&WrongPath> {
        self.wrong.iter().find(|wrong| wrong.covers(file.node, &file.origin))
    }
}

impl Blame<'_> {
    /// Moves a finding from a file to a setting, if that names the wrong file. `involved` have a part in its cause.
    pub(super) fn reconsider(&self, draft: Draft, involved: &[&Arc<FileUse>]) -> Draft {
        let mut files = involved.iter().copied().chain(draft.remedies.iter().flat_map(Remedy::files));
        let wrong = files.find_map(|file| self.paths.wrong_path_of(file)).or_else(|| {
            let is_of_setting = |wrong: &&WrongPath| wrong.covers(draft.node, &draft.origin);
            self.paths.wrong.iter().find(is_of_setting)
        });
        let replacement = match wrong {
            Some(wrong) => Some(self.with_right_path(wrong, draft.rule)),
            None => draft.remedies.iter().find_map(|remedy| self.without_right_path(remedy, draft.rule)),
        };
        match replacement {
            Some(replacement) => Draft { logs: draft.logs, links: draft.links, ..replacement.capped(draft.severity) },
            None => draft,
        }
    }

    /// What a person must do, if the setting behind `file`, or its partner, names the wrong file.
    pub(crate) fn wrong_path_advice(&self, file: &FileUse) -> Option<String> {
        let pair = self.cluster.machines[file.node].credential_of(file);
        let mut halves = [file].into_iter().chain(pair.into_iter().flat_map(|pair| [&*pair.cert, &*pair.key]));
        halves.find_map(|half| self.paths.wrong_path_of(half)).map(advice)
    }

    fn with_right_path(&self, wrong: &WrongPath, seen_as: Rule) -> Draft {
        let file = wrong.file();
        let pair = self.cluster.machines[file.node].credential_of(file);
        let (rule, what) = match (&file.problem, file.holds, pair) {
            (Some(problem), ..) if problem.path == file.path => (problem.rule, problem.message.clone()),
            (Some(problem), ..) => (problem.rule, "no volume brings into the container".into()),
            (_, Holds::Key, Some(pair)) if pair.has_wrong_key() => {
                (Rule::KeyMismatch, format!("is not the key of {}", file_name(&pair.cert.path)))
            }
            (_, _, Some(pair)) if pair.has_wrong_key() => {
                (Rule::KeyMismatch, format!("is not the certificate of {}", file_name(&pair.key.path)))
            }
            (_, Holds::Pool | Holds::StrictPool, _) => (Rule::CaMismatch, "is not the CA for this purpose".into()),
            _ => (seen_as, "is not the one for this purpose".into()),
        };
        let what = self.other_purpose(file).map_or(what, |other| format!("is {other}"));
        let mut draft = at_setting(rule, file, &what).advising(advice(wrong));
        if let Some(unmounted) = file.problem.as_ref().filter(|problem| problem.path != file.path) {
            draft.detail = unmounted.detail;
        }
        wrong.redirects.iter().fold(draft, |draft, redirect| draft.fact("would work", &*redirect.to))
    }

    /// No file of the node would work, but the remedy would take this one away from another purpose.
    fn without_right_path(&self, remedy: &Remedy, rule: Rule) -> Option<Draft> {
        let only_adds = match remedy {
            Remedy::Reissue(_, Amendment::None) => rule != Rule::UnknownAuthority,
            Remedy::Reissue(_, Amendment::Name(_) | Amendment::Usage(_)) | Remedy::Trust { keep: true, .. } => true,
            _ => false,
        };
        for file in remedy.files().into_iter().filter(|_| !only_adds) {
            let (machine, file) = (&self.cluster.machines[file.node], self.kubeconfig_around(file).unwrap_or(file));
            if may_be_a_slip(file)
                && self.paths.usual.rank(machine, file, &file.path) < Usual::OnOtherNodes
                && let Some(other) = self.other_purpose(file)
            {
                let advice = format!(
                    "point {} at a file of its own; if that is lost, `kubepki repair` then makes it",
                    file.origin.name()
                );
                return Some(at_setting(rule, file, &format!("is {other}")).advising(advice));
            }
        }
        None
    }

    fn kubeconfig_around(&self, embedded: &FileUse) -> Option<&Arc<FileUse>> {
        let is_around = |whole: &&Arc<FileUse>| {
            matches!(whole.holds, Holds::Kubeconfig(_))
                && whole.real == embedded.real
                && whole.reader.as_ref().map(Arc::as_ptr) == embedded.reader.as_ref().map(Arc::as_ptr)
        };
        self.cluster.machines[embedded.node].uses().find(is_around).filter(|_| embedded.field.is_some())
    }

    /// The purpose that owns the file, if this use does not work with it. The words follow "is".
    pub(crate) fn borrowed_from(&self, file: &Arc<FileUse>) -> Option<String> {
        let file = self.kubeconfig_around(file).filter(|whole| self.other_purpose(whole).is_some()).unwrap_or(file);
        self.other_purpose(file).filter(|_| !self.serves_rightly(file))
    }

    /// What else the file is, rightly, than what this use wants it for. The words follow "is".
    fn other_purpose(&self, file: &FileUse) -> Option<String> {
        let machine = &self.cluster.machines[file.node];
        let (purpose, is_whole) =
            (machine.purpose_of(file), file.field.is_none() || matches!(file.holds, Holds::Kubeconfig(_)));
        if !matches!((purpose, file.holds), (Purpose::Authority(_), Holds::Key))
            && let Some(ca) = self.ca_whose_key_is_at(file.node, &file.real)
        {
            return Some(format!("the key of the CA in {}", file_name(&ca.path)));
        }
        for other in machine.uses().filter(|other| other.real == file.real) {
            let is_comparable = if is_whole { other.field.is_none() } else { other.field == file.field };
            if is_comparable && machine.purpose_of(other) != purpose && self.serves_rightly(other) {
                return Some(machine.purpose_of(other).to_string());
            }
        }
        let configures = |program: &&Arc<crate::cluster::Program>| {
            program.settings.iter().any(|(_, value)| value.origin.is_in(&file.path))
        };
        machine.programs.iter().find(configures).map(|program| format!("the configuration of {}", program.name))
    }

    /// The CA file in use beside which this file lies, if it holds that CA's key.
    pub(crate) fn ca_whose_key_is_at(&self, node: usize, real: &str) -> Option<&Arc<FileUse>> {
        let machine = &self.cluster.machines[node];
        let is_ca = |file: &&Arc<FileUse>| {
            file.field.is_none()
                && file.holds != Holds::Key
                && matches!(machine.purpose_of(file), Purpose::Authority(_))
        };
        machine.files.iter().filter(is_ca).find(|file| {
            let beside =
                self.cluster.snapshot.nodes[node].file(&key_beside(&file.path)).filter(|key| *key.real == *real);
            let key = beside.and_then(|key| key.content.material().key().ok());
            key.is_some_and(|key| {
                file.material.certificates().any(|ca| ca.is_ca() && ca.public_key() == key.public_key())
            })
        })
    }

    /// A node that agrees only with itself does not serve rightly: the cluster must agree too.
    fn serves_rightly(&self, file: &FileUse) -> bool {
        let machine = &self.cluster.machines[file.node];
        if !self.paths.failures.spare(file) || self.paths.wrong_path_of(file).is_some() {
            return false;
        }
        match (machine.purpose_of(file), machine.credential_of(file)) {
            (Purpose::Kubeconfig(_) | Purpose::Revocations, _) => true,
            (Purpose::Tokens, _) => self.token_majority().iter().any(|key| file.public_keys().contains(key)),
            (_, Some(pair)) => {
                let is_self_made = matches!(pair.role, Role::KubeletServer | Role::ComponentServer);
                pair.role != Role::Ca
                    && self.paths.failures.spare(&pair.cert)
                    && (is_self_made || self.vouches_for(pair, &pair.cert.certificates()))
            }
            (_, None) => {
                let mut polls = self.census.polls_trusting(file).peekable();
                polls.peek().is_some() && polls.all(|poll| file.material.certificates().any(|ca| poll.accepts(ca)))
            }
        }
    }
}

fn at_setting(rule: Rule, file: &FileUse, what: &str) -> Draft {
    let message = format!("{} names {}, which {what}", file.origin.name(), file_name(&file.path));
    let draft = Draft::at_setting(rule, WRONG_FILE, file.node, &file.origin, message).fact("names", &*file.path);
    if file.is_optional { draft.capped(Severity::Warning) } else { draft }
}

fn advice(wrong: &WrongPath) -> String {
    let steps = wrong.redirects.iter().map(|redirect| {
        let inside = redirect.setting.reader.as_ref().and_then(|reader| reader.inside_path(&redirect.to));
        format!("{} at {}", redirect.setting.origin.name(), inside.as_deref().unwrap_or(&redirect.to))
    });
    format!("point {}", join(steps, ", and "))
}
