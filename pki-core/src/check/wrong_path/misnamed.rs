//! Moves a finding from a file to the setting that names it by mistake, and says whose a file really is.

use std::sync::Arc;

use super::search::{WrongPath, WrongPaths, may_be_a_slip};
use super::usual::Usual;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::remedy::{Amendment, Remedy};
use crate::check::rules::{Code, Rule, problems};
use crate::cluster::{FileKind, FileUse, Machine, ProblemKind, Purpose};
use crate::config::path::key_beside;
use crate::text::join;

pub(crate) struct PathCheck<'a> {
    context: &'a CheckContext<'a>,
    wrong: &'a WrongPaths,
}

impl<'a> PathCheck<'a> {
    pub(in crate::check) fn new(
        context: &'a CheckContext<'a>,
        wrong: &'a WrongPaths,
    ) -> PathCheck<'a> {
        PathCheck { context, wrong }
    }

    fn machine_of(&self, file: &FileUse) -> &'a Machine {
        &self.context.cluster.machines[file.node()]
    }

    /// `suspects` are the uses that have a part in the finding's cause.
    pub(in crate::check) fn reconsider(
        &self,
        diagnostic: Diagnostic,
        suspects: &[&Arc<FileUse>],
    ) -> Diagnostic {
        let rule = diagnostic.rule();
        let replacement = match self.wrong_path_behind(&diagnostic, suspects) {
            Some(wrong) => Some(self.with_right_path(wrong, rule)),
            None => diagnostic
                .remedies
                .iter()
                .find_map(|remedy| self.without_right_path(remedy, rule)),
        };
        match replacement {
            Some(replacement) => Diagnostic {
                logs: diagnostic.logs,
                links: diagnostic.links,
                ..replacement.capped(diagnostic.severity)
            },
            None => diagnostic,
        }
    }

    fn wrong_path_behind(
        &self,
        diagnostic: &Diagnostic,
        suspects: &[&Arc<FileUse>],
    ) -> Option<&WrongPath> {
        let to_be_written = diagnostic.remedies.iter().flat_map(Remedy::files);
        for file in suspects.iter().copied().chain(to_be_written) {
            if let Some(wrong) = self.wrong.of_use(file) {
                return Some(wrong);
            }
        }
        self.wrong.of_setting(diagnostic.node(), &diagnostic.origin)
    }

    /// What a person must do, if the setting behind `file`, or behind the other half of its pair, names the wrong file.
    pub fn advice_for(&self, file: &FileUse) -> Option<String> {
        if let Some(wrong) = self.wrong.of_use(file) {
            return Some(advice(wrong));
        }
        let pair = self.machine_of(file).credential_of(file)?;
        self.wrong
            .of_use(&pair.cert)
            .or(self.wrong.of_use(&pair.key))
            .map(advice)
    }

    /// `seen_as` is the rule under which the failure showed.
    fn with_right_path(&self, wrong: &WrongPath, seen_as: Rule) -> Diagnostic {
        let file = wrong.file();
        let (code, mut what) = self.what_is_wrong_with(file, seen_as);
        if let Some(other) = self.other_purpose(file) {
            what = format!("is {other}");
        }
        let mut diagnostic = at_setting(code, file, &what).with_fix(advice(wrong));
        for redirect in &wrong.redirects {
            diagnostic = diagnostic.fact("would work", &*redirect.to);
        }
        diagnostic
    }

    /// The words follow "which".
    fn what_is_wrong_with(&self, file: &FileUse, seen_as: Rule) -> (Code, String) {
        if let Some(problem) = &file.problem {
            let code = problems::code_of(problem.kind);
            return match problem.kind {
                ProblemKind::NotMounted => (code, "no volume brings into the container".into()),
                _ => (Code::WrongFile(code.rule()), problem.message.clone()),
            };
        }
        let (rule, what) = match self.machine_of(file).credential_of(file) {
            Some(pair) if pair.has_wrong_key() && file.kind == FileKind::Key => (
                Rule::KeyMismatch,
                format!("is not the key of {}", pair.cert.name()),
            ),
            Some(pair) if pair.has_wrong_key() => (
                Rule::KeyMismatch,
                format!("is not the certificate of {}", pair.key.name()),
            ),
            _ if file.is_pool() => (Rule::CaMismatch, "is not the CA for this purpose".into()),
            _ => (seen_as, "is not the one for this purpose".into()),
        };
        (Code::WrongFile(rule), what)
    }

    /// No file of the node would work, but the remedy would take this one away from another purpose.
    fn without_right_path(&self, remedy: &Remedy, rule: Rule) -> Option<Diagnostic> {
        let only_adds = match remedy {
            Remedy::Reissue(_, Amendment::None) => rule != Rule::UnknownAuthority,
            Remedy::Reissue(_, Amendment::Name(_) | Amendment::Usage(_)) | Remedy::AddCa(..) => {
                true
            }
            _ => false,
        };
        if only_adds {
            return None;
        }
        for file in remedy.files() {
            let file = self.kubeconfig_around(file).unwrap_or(file);
            if may_be_a_slip(file)
                && self
                    .wrong
                    .usual
                    .rank(self.machine_of(file), file, file.path())
                    < Usual::OnOtherNodes
                && let Some(other) = self.other_purpose(file)
            {
                let advice = format!("point {} at a file of its own", file.origin.name());
                return Some(
                    at_setting(Code::WrongFile(rule), file, &format!("is {other}"))
                        .with_fix(advice)
                        .with_command("if that is lost, `kubepki repair` then makes it"),
                );
            }
        }
        None
    }

    /// If `file` is embedded in a kubeconfig, the same reader's use of that as a whole.
    fn kubeconfig_around(&self, file: &FileUse) -> Option<&'a Arc<FileUse>> {
        if !file.is_embedded() {
            return None;
        }
        let reader = file.reader.as_ref().map(Arc::as_ptr);
        self.machine_of(file).uses().find(|whole| {
            whole.is_kubeconfig()
                && whole.real == file.real
                && whole.reader.as_ref().map(Arc::as_ptr) == reader
        })
    }

    /// The purpose that owns the file, if this use does not work with it. The words follow "is".
    pub fn borrowed_from(&self, file: &Arc<FileUse>) -> Option<String> {
        let file = match self.kubeconfig_around(file) {
            Some(whole) if self.other_purpose(whole).is_some() => whole,
            _ => file,
        };
        let other = self.other_purpose(file)?;
        if self.serves_rightly(file) {
            None
        } else {
            Some(other)
        }
    }

    /// What else the file rightly is, apart from what this use wants it for. The words follow "is".
    fn other_purpose(&self, file: &FileUse) -> Option<String> {
        let machine = self.machine_of(file);
        let purpose = machine.purpose_of(file);
        let wants_ca_key = file.kind == FileKind::Key && matches!(purpose, Purpose::Authority(_));
        if !wants_ca_key && let Some(ca) = self.ca_whose_key_is_at(file.node(), &file.real) {
            return Some(format!("the key of the CA in {}", ca.name()));
        }
        let field = if file.is_kubeconfig() {
            None
        } else {
            file.location.field
        };
        for other in machine.uses() {
            if other.real == file.real
                && other.location.field == field
                && machine.purpose_of(other) != purpose
                && self.serves_rightly(other)
            {
                return Some(machine.purpose_of(other).to_string());
            }
        }
        for program in &machine.programs {
            if program
                .settings
                .iter()
                .any(|(_, value)| value.origin.is_in(file.path()))
            {
                return Some(format!("the configuration of {}", program.name));
            }
        }
        None
    }

    /// The CA file in use beside which the file `real` lies, if that holds the CA's key.
    pub fn ca_whose_key_is_at(&self, node: usize, real: &str) -> Option<&'a Arc<FileUse>> {
        let cluster = self.context.cluster;
        let machine = &cluster.machines[node];
        for file in &machine.files {
            if !file.is_embedded()
                && file.kind != FileKind::Key
                && matches!(machine.purpose_of(file), Purpose::Authority(_))
                && let Some(beside) = cluster.node(node).file(&key_beside(file.path()))
                && *beside.real == *real
                && let Ok(key) = beside.content.material().key()
                && file
                    .material
                    .certificates()
                    .any(|ca| ca.is_ca() && ca.public_key() == key.public_key())
            {
                return Some(file);
            }
        }
        None
    }

    /// A node that agrees only with itself does not serve rightly: the cluster must agree too.
    fn serves_rightly(&self, file: &FileUse) -> bool {
        if !self.wrong.failures.spare(file) || self.wrong.of_use(file).is_some() {
            return false;
        }
        let machine = self.machine_of(file);
        let index = &self.context.trust_index;
        match (machine.purpose_of(file), machine.credential_of(file)) {
            (Purpose::Kubeconfig(_) | Purpose::Revocations, _) => true,
            (Purpose::Tokens, _) => index
                .token_majority()
                .iter()
                .any(|key| file.public_keys().contains(key)),
            (_, Some(pair)) => {
                !pair.is_signer()
                    && self.wrong.failures.spare(&pair.cert)
                    && (pair.role.may_be_self_made() || index.vouches_for(pair))
            }
            (_, None) => {
                let votes = index.votes_of_pool(file);
                !votes.is_empty()
                    && votes
                        .iter()
                        .all(|vote| file.material.certificates().any(|ca| vote.accepts(ca)))
            }
        }
    }
}

fn at_setting(code: Code, file: &FileUse, what: &str) -> Diagnostic {
    let message = format!("{} names {}, which {what}", file.origin.name(), file.name());
    Diagnostic::at_setting(code, file.node(), &file.origin, message)
        .fact("names", &**file.path())
        .capped_for(file)
}

fn advice(wrong: &WrongPath) -> String {
    let mut steps = Vec::new();
    for redirect in &wrong.redirects {
        let reader = redirect.setting.reader.as_ref();
        let inside = reader.and_then(|reader| reader.inside_path(&redirect.to));
        let path = inside.as_deref().unwrap_or(&redirect.to);
        steps.push(format!("{} at {path}", redirect.setting.origin.name()));
    }
    format!("point {}", join(steps, ", and "))
}
