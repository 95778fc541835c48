//! The programs that were seen running.

use super::command;
use super::discovery::Discovery;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::{Launch, Program};
use crate::config::settings::{ConfigValue, Settings};
use crate::model::Origin;
use crate::snapshot::{RunningProcess, View};

const FILE_FLAG_ENDINGS: [&str; 4] = ["file", "certificate", "-key", "kubeconfig"];

impl Discovery<'_> {
    pub(super) fn read_processes(&mut self) {
        for process in &self.view.node.facts.processes {
            let Some(running) = program_of(process, self.view) else {
                continue;
            };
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
