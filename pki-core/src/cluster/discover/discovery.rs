//! The list of a node's programs while it is being made.

use std::sync::Arc;

use super::follow::Follower;
use super::launchers::Launchers;
use crate::cluster::machine::Machine;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::{Launch, Program};
use crate::config::settings::{ConfigValue, Settings};
use crate::config::{environment, path};
use crate::layout::Component;
use crate::model::Omission;
use crate::snapshot::{Content, Entry, View};
use crate::text;
use crate::x509::{FlawKind, Host};

const MAX_PROGRAMS: usize = 64;

#[derive(Default)]
pub(in crate::cluster) struct Discovered {
    pub programs: Vec<Program>,
    pub problems: Vec<Problem>,
    pub omissions: Vec<Omission>,
    /// Addresses that kube-vip floats between the API servers.
    pub floating: Vec<Host>,
    pub(super) launchers: Launchers,
}

pub(super) struct Discovery<'a> {
    pub view: &'a View<'a>,
    /// Only its names and installers are known yet.
    pub machine: &'a Machine,
    pub found: Discovered,
}

impl<'a> Discovery<'a> {
    pub fn follower(&self) -> Follower<'a> {
        let machine = self.machine;
        let host_name = machine.knows_node_name.then_some(&*machine.node_name);
        Follower::new(self.view, host_name)
    }

    /// Whether the program is in use. An etcd's variables may set up etcdctl too.
    pub fn admits(&mut self, program: &Program, variables: &Settings) -> bool {
        match program.kind {
            Component::Kubelet => self.has_joined(program),
            Component::Etcd => {
                self.add_etcdctl_variables(variables);
                is_set_up(program)
            }
            _ => true,
        }
    }

    /// Adds a program whose settings are resolved.
    pub fn push(&mut self, mut program: Program) {
        if self.found.programs.len() >= MAX_PROGRAMS {
            let origin = program.origin();
            let file = origin.path().cloned().unwrap_or_default();
            let why = format!("the node has more than {MAX_PROGRAMS} components");
            self.found
                .problems
                .push(Problem::unreadable(&file, &why, &origin));
            return;
        }
        // A second member on the node goes by the name of its unit.
        if let (Component::Etcd, Launch::Unit(unit)) = (program.kind, &program.launch)
            && program.unusual_port().is_some()
        {
            program.name = unit.as_str().into();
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
        if let Some((file, content)) = variable_file(self.view, name, &mut self.found.problems) {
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
        let Some((file, content)) = variable_file(self.view, name, &mut self.found.problems) else {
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
}

/// A dash before the name says that the file may be missing.
pub(super) fn variable_file(
    view: &View,
    name: &ConfigValue,
    problems: &mut Vec<Problem>,
) -> Option<(Arc<str>, Arc<Content>)> {
    let file: Arc<str> = path::join("/", name.text.trim_start_matches('-')).into();
    match view.launcher(&file) {
        Entry::File(found) => Some((file, found.content)),
        Entry::Absent | Entry::Dangling(_) if name.text.starts_with('-') => None,
        _ if environment::holds_unknown(&file) => {
            let why = "its name is known only when the program starts";
            problems.push(Problem::unreadable(&file, why, &name.origin));
            None
        }
        entry => {
            problems.extend(Problem::of_entry(&entry, &file, &name.origin));
            None
        }
    }
}

/// A package's own unit, which nobody has set up, says nothing about the cluster.
fn is_set_up(etcd: &Program) -> bool {
    let mut settings = etcd.settings.iter();
    settings.any(|(name, _)| name.ends_with("-urls") || name.ends_with("-file"))
}
