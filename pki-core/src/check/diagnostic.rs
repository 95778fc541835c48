//! A finding in the making, with the change that would heal it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::remedy::Remedy;
use super::rules::{Code, Rule};
use crate::cluster::FileUse;
use crate::model::{Location, Origin, Severity};
use crate::x509::Certificate;

#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    pub code: Code,
    pub severity: Severity,
    /// The place to change.
    pub location: Location,
    /// Its path with every symlink resolved.
    pub real: Arc<str>,
    pub origin: Origin,
    pub message: String,
    pub evidence: Vec<Evidence>,
    pub logs: Logs,
    pub remedies: Vec<Remedy>,
    pub mender: Mender,
    /// What a person must do, if there is more to say than the rule's `FIX`.
    pub fix: Option<String>,
    /// The part of the advice that needs one of kubepki's changing commands. It follows `fix`, and is left out where
    /// that command would decline.
    pub command: Option<String>,
    /// The CAs in this file that are not the cluster's. Whatever else on its node comes from them is the same fault.
    pub stray_cas: Vec<Certificate>,
    /// Indices into the cluster's links.
    pub links: BTreeSet<usize>,
}

/// Who is to carry out the remedies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mender {
    RepairIfError,
    /// Even if it is a warning.
    Repair,
    /// A repair cannot write where the files are.
    Person,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub label: &'static str,
    pub value: String,
    /// When two findings are joined, both keep their lines of this kind.
    pub adds_up: bool,
}

/// What each end logs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Logs {
    pub client: Option<String>,
    pub server: Option<String>,
}

impl Diagnostic {
    /// An error.
    pub fn new(
        code: impl Into<Code>,
        location: Location,
        message: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic {
            code: code.into(),
            severity: Severity::Error,
            real: location.path.clone(),
            location,
            origin: Origin::Found,
            message: message.into(),
            evidence: Vec::new(),
            logs: Logs::default(),
            remedies: Vec::new(),
            mender: Mender::RepairIfError,
            fix: None,
            command: None,
            stray_cas: Vec::new(),
            links: BTreeSet::new(),
        }
    }

    /// An error in a file that is in use, or a warning if nothing depends on that file.
    pub fn at(code: impl Into<Code>, file: &FileUse, message: impl Into<String>) -> Diagnostic {
        let mut diagnostic = Diagnostic::new(code, file.location.clone(), message);
        diagnostic.real = file.real.clone();
        diagnostic.origin = file.origin.clone();
        diagnostic.capped_for(file)
    }

    /// An error in the file in which a setting is written.
    pub fn at_setting(
        code: impl Into<Code>,
        node: usize,
        origin: &Origin,
        message: impl Into<String>,
    ) -> Diagnostic {
        let location = match origin.path() {
            Some(path) => Location::file(node, path.clone()),
            None => Location::whole_node(node),
        };
        Diagnostic {
            origin: origin.clone(),
            ..Diagnostic::new(code, location, message)
        }
    }

    pub fn rule(&self) -> Rule {
        self.code.rule()
    }

    pub fn is(&self, code: impl Into<Code>) -> bool {
        self.code == code.into()
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether `kubepki repair`, given the same sources, would mend it.
    pub fn is_repairable(&self) -> bool {
        !self.remedies.is_empty()
            && match self.mender {
                Mender::RepairIfError => self.is_error(),
                Mender::Repair => true,
                Mender::Person => false,
            }
    }

    pub fn node(&self) -> usize {
        self.location.node
    }

    /// The whole file to change, with every symlink resolved.
    pub fn real_file(&self) -> Location {
        self.location.with_path(self.real.clone()).whole_file()
    }

    pub fn capped(mut self, most: Severity) -> Diagnostic {
        self.severity = self.severity.min(most);
        self
    }

    pub fn warning(self) -> Diagnostic {
        self.capped(Severity::Warning)
    }

    /// Makes it a warning if nothing depends on `file`.
    pub fn capped_for(self, file: &FileUse) -> Diagnostic {
        if file.is_optional {
            self.warning()
        } else {
            self
        }
    }

    pub fn fact(mut self, label: &'static str, value: impl Into<String>) -> Diagnostic {
        self.evidence.push(Evidence {
            label,
            value: value.into(),
            adds_up: false,
        });
        self
    }

    /// A fact of which each link may add another, such as a name that is dialled.
    pub fn further_fact(mut self, label: &'static str, value: impl Into<String>) -> Diagnostic {
        self.evidence.push(Evidence {
            label,
            value: value.into(),
            adds_up: true,
        });
        self
    }

    pub fn client_logs(mut self, words: impl Into<String>) -> Diagnostic {
        self.logs.client = Some(words.into());
        self
    }

    pub fn server_logs(mut self, words: impl Into<String>) -> Diagnostic {
        self.logs.server = Some(words.into());
        self
    }

    pub fn healed_by(mut self, remedy: Remedy) -> Diagnostic {
        self.remedies.push(remedy);
        self
    }

    pub fn with_fix(mut self, fix: impl Into<String>) -> Diagnostic {
        self.fix = Some(fix.into());
        self
    }

    pub fn with_command(mut self, command: impl Into<String>) -> Diagnostic {
        self.command = Some(command.into());
        self
    }

    /// What a person must do, where no repair will.
    pub fn advice(&self) -> String {
        match (&self.fix, &self.command) {
            (Some(fix), Some(command)) => format!("{fix}; {command}"),
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => self.rule().by_hand().unwrap_or(self.rule().remedy()).into(),
        }
    }

    pub fn with_stray_cas(mut self, cas: Vec<Certificate>) -> Diagnostic {
        self.stray_cas = cas;
        self
    }
}
