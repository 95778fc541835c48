//! The programs that systemd starts.

use super::command;
use super::discovery::Discovery;
use super::unit_files;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::{Launch, Program};
use crate::config::container::{self, Container};
use crate::config::settings::{ConfigValue, Settings};
use crate::config::unit::Service;
use crate::config::{environment, path};
use crate::layout::Component;
use crate::model::Origin;
use crate::snapshot::Entry;
use crate::x509::FlawKind;

impl Discovery<'_> {
    pub(super) fn read_units(&mut self) {
        for (name, files) in unit_files::find(self.view) {
            if let Some(service) = self.read_service(&name, &files)
                && service.command.iter().any(mentions_component)
            {
                self.add_service(&name, &files[0], service);
            }
        }
    }

    /// `files` are the unit's own, then its drop-ins. `None` if the unit is masked.
    fn read_service(&mut self, name: &str, files: &[String]) -> Option<Service> {
        let mut service = Service::default();
        for (index, file) in files.iter().enumerate() {
            match self.view.launcher(file) {
                Entry::File(found) => {
                    let host_name = &self.machine.node_name;
                    service.read(
                        &found.content.text(),
                        &file.as_str().into(),
                        name,
                        host_name,
                    );
                }
                Entry::Unreadable(why) if unit_files::is_named_like_component(name) => {
                    self.found
                        .problems
                        .push(Problem::unreadable(file, &why, &Origin::Found));
                }
                _ if index == 0 => return None,
                _ => {}
            }
        }
        Some(service)
    }

    fn add_service(&mut self, name: &str, unit_file: &str, service: Service) {
        let mut variables = service.environment.clone();
        for pattern in &service.environment_files {
            for file in unit_files::expand(self.view, pattern) {
                variables = variables.then(self.systemd_variables(&file));
            }
        }
        let words = service.expanded_command(&variables);
        let launch = Launch::Unit(name.trim_end_matches(".service").into());
        let container = container::of_run_command(&words);
        if let Some(container) = container.or_else(|| self.container_of_script(name, &words)) {
            self.add_container(container, launch);
            return;
        }
        let Some((kind, flags)) = command::recognise(&words, &mut variables) else {
            return;
        };
        let has_no_flags = flags.iter().next().is_none();
        if kind == Component::Etcd && has_no_flags && unit_file.starts_with("/etc/") {
            self.report_if_emptied(&service.environment_files);
        }
        let mut program = Program::new(kind, launch, flags);
        program.user = service.user;
        if let Some(folder) = service.working_directory {
            program.working_directory = folder;
        }
        self.add(program, &variables);
    }

    /// For a unit that has no flags, a lone environment file is all its settings.
    fn report_if_emptied(&mut self, environment_files: &[ConfigValue]) {
        let [name] = environment_files else { return };
        let file = name.text.trim_start_matches('-');
        if let Some(content) = self.view.content(file)
            && content.bytes().trim_ascii().is_empty()
        {
            let kind = ProblemKind::Malformed(FlawKind::Empty);
            self.found
                .problems
                .push(Problem::new(kind, file, "is empty", &name.origin));
        }
    }

    /// An etcd unit may start a script that runs the container.
    fn container_of_script(&self, unit: &str, words: &[ConfigValue]) -> Option<Container> {
        let [script] = words else { return None };
        if !unit.starts_with("etcd") || path::file_name(&script.text) == "etcd" {
            return None;
        }
        let content = self.view.launcher(&script.text).content()?;
        if !content.bytes().starts_with(b"#!") {
            return None;
        }
        let file = script.text.as_str().into();
        let commands = environment::shell(&content.text(), &file, &mut Settings::default());
        commands
            .iter()
            .find_map(|words| container::of_run_command(words))
    }
}

fn mentions_component(word: &ConfigValue) -> bool {
    let mut components = Component::SERVERS.iter();
    components.any(|kind| word.text.contains(kind.name())) || word.text.contains("hyperkube")
}
