//! The list of a node's programs while it is being made.

use std::sync::Arc;

use crate::cluster::machine::Machine;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::{Launch, Program};
use crate::config::settings::{ConfigValue, Settings};
use crate::config::{environment, path};
use crate::layout::Component;
use crate::snapshot::{Content, Entry, View};
use crate::text;
use crate::x509::{FlawKind, Host};

const MAX_PROGRAMS: usize = 64;

#[derive(Default)]
pub(in crate::cluster) struct Discovered {
    pub programs: Vec<Program>,
    pub problems: Vec<Problem>,
    /// Addresses that kube-vip floats between the API servers.
    pub floating: Vec<Host>,
}

pub(super) struct Discovery<'a> {
    pub view: &'a View<'a>,
    /// Only its names and installers are known yet.
    pub machine: &'a Machine,
    pub found: Discovered,
}

impl Discovery<'_> {
    /// Adds a program with its flags, in place of an earlier description of it.
    pub fn add(&mut self, mut program: Program, variables: &Settings) {
        if self.found.programs.len() >= MAX_PROGRAMS {
            let origin = program.origin();
            let file = origin.path().cloned().unwrap_or_default();
            let why = format!("the node has more than {MAX_PROGRAMS} components");
            self.found
                .problems
                .push(Problem::unreadable(&file, &why, &origin));
            return;
        }
        let problems = program.resolve(variables, self.view);
        if program.kind == Component::Kubelet && !self.has_joined(&program) {
            return;
        }
        self.found.problems.extend(problems);
        if program.kind == Component::Etcd {
            self.add_etcdctl_variables(variables);
            if !is_set_up(&program) {
                return;
            }
            // A second member on the node goes by the name of its unit.
            if let Launch::Unit(unit) = &program.launch
                && program.unusual_port().is_some()
            {
                program.name = unit.as_str().into();
            }
        }
        // The members in a Compose file may all listen on one port, each in its own container.
        if !matches!(program.launch, Launch::Command(_)) {
            self.found
                .programs
                .retain(|earlier| !earlier.is_same_as(&program));
        }
        self.found.programs.push(program);
    }

    /// If not, the package is installed and no more.
    fn has_joined(&self, kubelet: &Program) -> bool {
        let mut has_any = false;
        // No short cut: over ssh, all are then asked for in one round.
        for flag in ["kubeconfig", "bootstrap-kubeconfig", "config"] {
            if let Some(file) = kubelet.settings.text(flag) {
                has_any |= self.view.exists(&path::join("/", file));
            }
        }
        has_any
    }

    /// Reads a file of variables as a shell would source it.
    pub fn shell_variables(&mut self, name: &ConfigValue) -> Settings {
        let mut variables = Settings::default();
        if let Some((file, content)) = self.environment_file(name) {
            environment::shell(
                &String::from_utf8_lossy(content.bytes()),
                &file,
                &mut variables,
            );
        }
        variables
    }

    /// Reads a file of variables as systemd would.
    pub fn systemd_variables(&mut self, name: &ConfigValue) -> Settings {
        let mut variables = Settings::default();
        let Some((file, content)) = self.environment_file(name) else {
            return variables;
        };
        if text::is_utf16(content.bytes()) {
            let kind = ProblemKind::Malformed(FlawKind::Encoding);
            let message = "is UTF-16 text, which systemd cannot read";
            self.found
                .problems
                .push(Problem::new(kind, &file, message, &name.origin));
            return variables;
        }
        let text = String::from_utf8_lossy(content.bytes());
        for (key, value) in environment::systemd(&text, &file).iter() {
            // More words than in `declare -x NAME` are a command, which may hold a password.
            let is_assignment = key.split_whitespace().count() <= 3;
            if environment::is_name(key) {
                variables.push(key, value.clone());
            } else if is_assignment && (key.contains("ETCD_") || key.contains("KUBE")) {
                let message = format!(
                    "systemd ignores the assignment to {key:?}, which is not a variable's name"
                );
                let problem = Problem::new(ProblemKind::IgnoredLine, &file, message, &value.origin);
                self.found.problems.push(problem);
            }
        }
        variables
    }

    /// A dash before the name says that the file may be missing.
    fn environment_file(&mut self, name: &ConfigValue) -> Option<(Arc<str>, Arc<Content>)> {
        let file: Arc<str> = path::join("/", name.text.trim_start_matches('-')).into();
        match self.view.launcher(&file) {
            Entry::File(found) => Some((file, found.content)),
            Entry::Absent | Entry::Dangling(_) if name.text.starts_with('-') => None,
            entry => {
                self.found
                    .problems
                    .extend(Problem::of_entry(&entry, &file, &name.origin));
                None
            }
        }
    }
}

/// A package's own unit, which nobody has set up, says nothing about the cluster.
fn is_set_up(etcd: &Program) -> bool {
    let mut settings = etcd.settings.iter();
    settings.any(|(name, _)| name.ends_with("-urls") || name.ends_with("-file"))
}
