//! Which rule each problem falls under that reading a node has shown.

use std::sync::Arc;

use super::Code;
use super::connection::Unreachable;
use super::files::{FileMalformed, FileMissing, FileUnreadable};
use super::settings::{ConfigConflict, StaleCert};
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::remedy::Remedy;
use crate::cluster::{Cluster, ClusterLink, FileKind, FileUse, Machine, Problem, ProblemKind};
use crate::config::path::file_name;
use crate::model::Location;
use crate::text::shell_word;

pub(in crate::check) fn code_of(kind: ProblemKind) -> Code {
    match kind {
        ProblemKind::Missing => FileMissing::Missing.into(),
        ProblemKind::DanglingSymlink => FileMissing::Dangling.into(),
        ProblemKind::NotMounted => FileMissing::NotMounted.into(),
        ProblemKind::NotSet => FileMissing::NotSet.into(),
        ProblemKind::NotAFile => FileMalformed::NotAFile.into(),
        ProblemKind::Malformed(flaw) => FileMalformed::Flaw(flaw).into(),
        ProblemKind::Undecided(flaw) => FileUnreadable::Undecided(flaw).into(),
        ProblemKind::Unreadable => FileUnreadable::ByKubepki.into(),
        ProblemKind::NotGiven => FileUnreadable::NotGiven.into(),
        ProblemKind::IgnoredLine => ConfigConflict::IgnoredLine.into(),
        ProblemKind::DuplicatePod => ConfigConflict::DuplicatePod.into(),
        ProblemKind::ShadowedVariable => ConfigConflict::ShadowedVariable.into(),
        ProblemKind::HalfPair => ConfigConflict::HalfPair.into(),
        ProblemKind::AllowedNames => ConfigConflict::AllowedNames.into(),
        ProblemKind::StaleFlags => StaleCert::Flags.into(),
        ProblemKind::PeerPort => Unreachable::PeerPort.into(),
        ProblemKind::IdleBackend => Unreachable::Backend.into(),
    }
}

/// Those of its configuration, and of the files that this names.
pub(in crate::check) fn of_node(machine: &Machine) -> Vec<Diagnostic> {
    let mut found: Vec<_> = machine
        .problems
        .iter()
        .map(|problem| diagnose(machine.index, problem))
        .collect();
    found.extend(machine.files.iter().filter_map(of_file));
    found
}

pub(in crate::check) fn of_cluster(cluster: &Cluster) -> Vec<Diagnostic> {
    let problems = cluster.problems.iter();
    problems
        .map(|found| diagnose(found.node, &found.problem))
        .collect()
}

fn of_file(file: &Arc<FileUse>) -> Option<Diagnostic> {
    let problem = file.problem.as_ref()?;
    let mut diagnostic = diagnose(file.node(), problem).capped_for(file);
    // That is the fault of the manifest, and not of the file.
    if problem.kind == ProblemKind::NotMounted {
        return Some(diagnostic);
    }
    diagnostic.real = file.real.clone();
    if file.kind == FileKind::Key && file.material.has_encrypted_key() {
        return Some(diagnostic.with_fix(format!(
            "decrypt it with `openssl pkey -in {}`; if the passphrase is lost, move the file away, and \
             `kubepki repair` makes a new key",
            shell_word(file.path())
        )));
    }
    if problem.is_error() && problem.kind != ProblemKind::NotAFile && file.kind != FileKind::Crl {
        return Some(diagnostic.healed_by(Remedy::Restore(file.clone())));
    }
    Some(diagnostic)
}

fn diagnose(node: usize, problem: &Problem) -> Diagnostic {
    let message = if problem.kind.has_sentence() {
        problem.message.clone()
    } else {
        format!("{} {}", file_name(&problem.path), problem.message)
    };
    Diagnostic {
        severity: problem.severity,
        origin: problem.origin.clone(),
        ..Diagnostic::new(
            code_of(problem.kind),
            Location::file(node, problem.path.clone()),
            message,
        )
    }
}

/// Whether the file's reader can load it. If not, that fails the link; if kubepki cannot tell, the link is unknown.
pub(in crate::check) fn loads(judge: &mut Judge, file: &Arc<FileUse>) -> bool {
    let Some(problem) = &file.problem else {
        return true;
    };
    if problem.is_error() {
        judge.fail(Unloadable(file.clone()));
    } else {
        judge.lacks(format_args!(
            "{}, which {}",
            judge.cluster.locate(&file.location),
            problem.message
        ));
    }
    false
}

#[derive(Debug)]
struct Unloadable(Arc<FileUse>);

impl LinkFault for Unloadable {
    fn diagnose(&self, _: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        of_file(&self.0).into_iter().collect()
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        vec![&self.0]
    }
}
