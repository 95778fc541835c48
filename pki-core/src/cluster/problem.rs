//! Faults that show while a node's files and settings are read, before any connection is judged.

use std::sync::Arc;

use crate::model::{Origin, Severity};
use crate::snapshot::Entry;
use crate::x509::{Flaw, FlawKind};

#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub kind: ProblemKind,
    pub severity: Severity,
    pub path: Arc<str>,
    /// It follows the file's name, as in "does not exist", unless the kind [has a sentence](ProblemKind::has_sentence).
    pub message: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProblemKind {
    Missing,
    DanglingSymlink,
    /// No volume brings the file into the container.
    NotMounted,
    /// The program needs a file, and no setting names one.
    NotSet,
    NotAFile,
    /// Its reader would refuse the content.
    Malformed(FlawKind),
    /// kubepki cannot tell whether its reader would accept the content.
    Undecided(FlawKind),
    /// kubepki may not read it, which says nothing about the cluster.
    Unreadable,
    /// It is not among the loose files that were given.
    NotGiven,
    /// Only convention says that the file serves here, and the node does not bear that out.
    Unconfirmed,
    /// systemd ignores a line of an environment file.
    IgnoredLine,
    /// Two manifests define one pod.
    DuplicatePod,
    /// etcd is given a setting both as a variable and as a flag.
    ShadowedVariable,
    /// The program does not start with a flag, variable or key as it is written.
    RefusedSetting,
    /// The program's release has no such variable or key, and passes over it.
    IgnoredSetting,
    /// A certificate is named without its key, or a key without its certificate.
    HalfPair,
    /// etcd does not read a list of allowed names as it was meant.
    AllowedNames,
    /// A process runs with other flags than its configuration now gives.
    StaleFlags,
    /// A client dials etcd's peer port.
    PeerPort,
    /// A balancer sends clients to a node without an API server.
    IdleBackend,
}

impl ProblemKind {
    fn usual_severity(self) -> Severity {
        match self {
            ProblemKind::Undecided(_) | ProblemKind::NotGiven | ProblemKind::Unconfirmed => {
                Severity::Info
            }
            ProblemKind::Unreadable
            | ProblemKind::IgnoredLine
            | ProblemKind::IgnoredSetting
            | ProblemKind::DuplicatePod
            | ProblemKind::StaleFlags
            | ProblemKind::PeerPort
            | ProblemKind::IdleBackend => Severity::Warning,
            _ => Severity::Error,
        }
    }

    /// Whether the problem's message stands without the file's name.
    pub fn has_sentence(self) -> bool {
        matches!(
            self,
            ProblemKind::StaleFlags
                | ProblemKind::ShadowedVariable
                | ProblemKind::IgnoredLine
                | ProblemKind::RefusedSetting
                | ProblemKind::IgnoredSetting
        )
    }
}

impl Problem {
    pub fn new(
        kind: ProblemKind,
        path: &str,
        message: impl Into<String>,
        origin: &Origin,
    ) -> Problem {
        Problem {
            kind,
            severity: kind.usual_severity(),
            path: path.into(),
            message: message.into(),
            origin: origin.clone(),
        }
    }

    /// A problem of the file in which the setting is written.
    pub fn in_setting(kind: ProblemKind, origin: &Origin, message: impl Into<String>) -> Problem {
        let path = origin.path().cloned().unwrap_or_default();
        Problem::new(kind, &path, message, origin)
    }

    pub fn of_flaw(flaw: &Flaw, path: &str, origin: &Origin) -> Problem {
        let kind = if flaw.is_undecided() {
            ProblemKind::Undecided(flaw.kind)
        } else {
            ProblemKind::Malformed(flaw.kind)
        };
        Problem::new(kind, path, &flaw.message, origin)
    }

    pub fn unreadable(path: &str, why: &str, origin: &Origin) -> Problem {
        let message = format!("could not be read ({why})");
        Problem::new(ProblemKind::Unreadable, path, message, origin)
    }

    /// `None` if the entry is a file that was read.
    pub fn of_entry(entry: &Entry, path: &str, origin: &Origin) -> Option<Problem> {
        let problem = |kind, message: &str| Some(Problem::new(kind, path, message, origin));
        match entry {
            Entry::File(_) => None,
            Entry::Absent => problem(ProblemKind::Missing, "does not exist"),
            Entry::Dangling(target) => problem(
                ProblemKind::DanglingSymlink,
                &format!("is a symlink to {target}, which does not exist"),
            ),
            Entry::Refused(why) => problem(ProblemKind::NotAFile, why),
            Entry::Unreadable(why) => Some(Problem::unreadable(path, why, origin)),
            Entry::Unseen => problem(ProblemKind::NotGiven, "is not among the files given"),
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether a component's configuration is lost, so that only convention can say what it uses.
    pub fn leaves_program_unknown(&self) -> bool {
        matches!(
            self.kind,
            ProblemKind::Missing
                | ProblemKind::DanglingSymlink
                | ProblemKind::NotMounted
                | ProblemKind::NotSet
                | ProblemKind::NotAFile
                | ProblemKind::Malformed(_)
                | ProblemKind::Undecided(_)
                | ProblemKind::Unreadable
                | ProblemKind::NotGiven
        )
    }
}
