//! The programs that were seen running.

use super::command;
use super::discovery::Discovery;
use super::launchers::is_server;
use super::resemblance::{self, is_chore};
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::{Launch, Program};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::layout::Component;
use crate::model::{Omission, Origin};
use crate::snapshot::{RunningProcess, View};

const FILE_FLAG_ENDINGS: [&str; 4] = ["file", "certificate", "-key", "kubeconfig"];

impl Discovery<'_> {
    pub(super) fn read_processes(&mut self) {
        for process in &self.view.node.facts.processes {
            let Some(running) = program_of(process, self.view) else {
                self.note_unknown_process(process);
                continue;
            };
            if process.has_own_network {
                self.note_container_process(process, running.kind);
                continue;
            }
            let mut programs = self.found.programs.iter();
            match programs.find(|program| program.is_same_as(&running)) {
                Some(configured) => {
                    let problem = stale_flag(configured, &running, process.pid);
                    self.found.problems.extend(problem);
                }
                None => self.found.programs.push(running),
            }
        }
    }

    fn note_unknown_process(&mut self, process: &RunningProcess) {
        let mut words = process.command.iter().map(String::as_str);
        let name = path::file_name(words.next().unwrap_or(""));
        let is_proxy = words.next().is_some_and(is_chore);
        let Some(likeness) = resemblance::of_name(name).filter(|_| !is_proxy) else {
            return;
        };
        let reason = format!("it runs {name}, which kubepki does not know");
        let mut omission = Omission::new(&format!("process {}", process.pid), reason);
        omission.may_hide_server = likeness.is_close && is_server(likeness.kind);
        self.found.omissions.push(omission);
    }

    /// Its paths and addresses are not the node's, and it may be some application's.
    fn note_container_process(&mut self, process: &RunningProcess, kind: Component) {
        let mut programs = self.found.programs.iter();
        if is_server(kind)
            && !programs.any(|program| program.kind == kind && program.mounts.is_some())
        {
            let reason = format!(
                "it runs {} in a container with a network of its own, and kubepki finds nothing that starts it",
                kind.name()
            );
            let place = format!("process {}", process.pid);
            self.found.omissions.push(Omission::new(&place, reason));
        }
    }
}

fn program_of(process: &RunningProcess, view: &View) -> Option<Program> {
    let value = |text: &str| ConfigValue {
        text: text.into(),
        origin: Origin::Process {
            pid: process.pid,
            name: String::new(),
        },
    };
    let mut variables = Settings::default();
    for assignment in &process.environment {
        if let Some((name, text)) = assignment.split_once('=') {
            variables.push(name, value(text));
        }
    }
    let words: Vec<_> = process.command.iter().map(|word| value(word)).collect();
    let (kind, flags) = command::recognise(&words, &mut variables)?;
    let mut program = Program::new(kind, Launch::Unmanaged, flags);
    program.working_directory = process.working_directory.clone();
    // It has started, so whatever is wrong with its files now did not stop it.
    program.resolve(&variables, view);
    Some(program)
}

/// The first file that the configuration names, and the process was not given.
fn stale_flag(configured: &Program, running: &Program, pid: u32) -> Option<Problem> {
    for (name, value) in configured.settings.iter() {
        let names_file = FILE_FLAG_ENDINGS.iter().any(|end| name.ends_with(end));
        let actual = running.settings.text(name);
        if names_file && actual != configured.settings.text(name) {
            let message = format!(
                "{} runs as process {pid} with {} for --{name}; restart it",
                configured.name,
                actual.unwrap_or("no value")
            );
            return Some(Problem::in_setting(
                ProblemKind::StaleFlags,
                &value.origin,
                message,
            ));
        }
    }
    None
}
