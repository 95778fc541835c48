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
use crate::x509::FlawKind;

pub(in crate::check) fn code_of(kind: ProblemKind) -> Code {
    match kind {
        ProblemKind::Missing | ProblemKind::Unconfirmed => FileMissing::Missing.into(),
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
        ProblemKind::RefusedSetting => ConfigConflict::RefusedSetting.into(),
        ProblemKind::IgnoredSetting => ConfigConflict::IgnoredSetting.into(),
        ProblemKind::HalfPair => ConfigConflict::HalfPair.into(),
        ProblemKind::AllowedNames => ConfigConflict::AllowedNames.into(),
        ProblemKind::StaleFlags => StaleCert::Flags.into(),
        ProblemKind::PeerPort => Unreachable::PeerPort.into(),
        ProblemKind::IdleBackend => Unreachable::Backend.into(),
    }
}

/// Where the rule's own words would not fit.
fn fix_for(kind: ProblemKind) -> Option<&'static str> {
    Some(match kind {
        ProblemKind::NotMounted => {
            "add a volume that brings the file into the container, or correct the path"
        }
        ProblemKind::NotSet => "name the certificate and its key, or serve plain HTTP",
        ProblemKind::NotAFile => "move it away",
        ProblemKind::NotGiven => "give that file too, and it will be judged",
        ProblemKind::Undecided(FlawKind::Withheld) => "leave out --no-keys, and it will be judged",
        ProblemKind::Undecided(_) => {
            "nothing, if its program runs; kubepki cannot tell whether it would"
        }
        ProblemKind::Malformed(FlawKind::Ambiguous) => "remove one of the two settings",
        ProblemKind::RefusedSetting => "correct that setting before the program next starts",
        ProblemKind::IgnoredSetting => "remove it, or use the setting that this release has",
        ProblemKind::IgnoredLine => "write the line as NAME=value, with nothing before the name",
        ProblemKind::DuplicatePod => "move the manifest that should not run out of the folder",
        ProblemKind::HalfPair => "name both the certificate and its key, or neither",
        ProblemKind::AllowedNames => {
            "keep one list, without spaces; before etcd 3.5.15, keep one name"
        }
        ProblemKind::PeerPort => "dial the member's client port",
        ProblemKind::IdleBackend => {
            "take that node out of the balancer, or start an API server there"
        }
        _ => return None,
    })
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
    // Such a file is listed as not judged, and is no finding.
    if file.is_unconfirmed() {
        return None;
    }
    let problem = file.problem.as_ref()?;
    let mut diagnostic = diagnose(file.node(), problem).capped_for(file);
    // That is the fault of the manifest, and not of the file.
    if problem.kind == ProblemKind::NotMounted {
        return Some(diagnostic);
    }
    diagnostic.real = file.real.clone();
    if file.kind == FileKind::Key && file.material.has_encrypted_key() {
        let fix = format!(
            "decrypt it with `openssl pkey -in {}`",
            shell_word(file.path())
        );
        return Some(diagnostic.with_fix(fix).with_command(
            "if the passphrase is lost, move the file away, and `kubepki repair` makes a new key",
        ));
    }
    if problem.kind == ProblemKind::NotAFile {
        return Some(diagnostic.with_command("then `kubepki repair` writes the file"));
    }
    let needs_person = problem.kind == ProblemKind::Malformed(FlawKind::Ambiguous);
    if problem.is_error() && !needs_person && file.kind != FileKind::Crl {
        return Some(diagnostic.healed_by(Remedy::Restore(file.clone())));
    }
    Some(diagnostic)
}

pub(super) fn diagnose(node: usize, problem: &Problem) -> Diagnostic {
    let message = if problem.kind.has_sentence() {
        problem.message.clone()
    } else {
        format!("{} {}", file_name(&problem.path), problem.message)
    };
    Diagnostic {
        severity: problem.severity,
        origin: problem.origin.clone(),
        fix: fix_for(problem.kind).map(String::from),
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
