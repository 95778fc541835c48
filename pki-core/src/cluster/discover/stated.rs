//! The programs that came with a node: from a pasted command line, or from the content of loose files.

use super::command;
use super::discovery::{Discovered, Discovery};
use super::etcdctl::current_name;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::{Launch, Program};
use crate::config::settings::{ConfigValue, Settings};
use crate::layout::Component;
use crate::model::Origin;
use crate::snapshot::{StatedBy, StatedProgram};

/// A word after one of these is etcdctl's subcommand, and no value.
const ETCDCTL_SWITCHES: [&str; 2] = ["--insecure-skip-tls-verify", "--insecure-transport"];

impl Discovery<'_> {
    pub(super) fn read_stated(mut self, stated_by: StatedBy) -> Discovered {
        for stated in &self.view.node.facts.stated {
            self.add_stated(stated, stated_by);
        }
        self.found.programs.sort_by_key(|program| program.kind);
        self.found
    }

    fn add_stated(&mut self, stated: &StatedProgram, stated_by: StatedBy) {
        let origin = match stated_by {
            StatedBy::Command => Origin::Process {
                pid: 0,
                name: "the command line".into(),
            },
            StatedBy::Content => Origin::Planned("the files' content"),
        };
        let kind = Component::named(&stated.executable).unwrap_or(Component::EtcdClient);
        let mut words = Vec::new();
        for argument in &stated.arguments {
            let mut word = ConfigValue::new(argument, origin.clone());
            if kind == Component::EtcdClient && ETCDCTL_SWITCHES.contains(&argument.as_str()) {
                word.text += "=true";
            }
            words.push(word);
        }
        let mut variables = Settings::default();
        for (name, value) in &stated.variables {
            variables.push(name, ConfigValue::new(value, origin.named(name)));
        }
        let flags = match kind {
            Component::EtcdClient => {
                self.etcdctl_settings(&Settings::from_flags(&words), &variables)
            }
            _ => command::flags_of(kind, &words),
        };
        let mut program = Program::new(kind, Launch::Unmanaged, flags);
        if let Some(name) = &stated.name {
            program.name = name.as_str().into();
        }
        program.working_directory = stated.working_directory.clone();
        program.is_assumed = stated_by == StatedBy::Content;
        let problems = program.resolve(&variables, self.view);
        self.found.problems.extend(problems);
        self.push(program);
    }

    fn etcdctl_settings(&mut self, flags: &Settings, variables: &Settings) -> Settings {
        let variables = Settings::from_variables(variables, "ETCDCTL_");
        let mut settings = Settings::default();
        for (name, value) in variables.iter().chain(flags.iter()) {
            settings.push(current_name(name), value.clone());
        }
        // The flag adds up when it is repeated.
        if let Some(last) = flags.get("endpoints") {
            settings.push(
                "endpoints",
                last.with_text(flags.items("endpoints").join(",")),
            );
        }
        for (name, variable) in variables.iter() {
            if flags.get(name).is_some() {
                let message = format!(
                    "{} and --{name} are both set; etcdctl 3.4 and later refuse to run",
                    variable.origin.name()
                );
                let kind = ProblemKind::ShadowedVariable;
                self.found
                    .problems
                    .push(Problem::in_setting(kind, &variable.origin, message));
            }
        }
        settings
    }
}
