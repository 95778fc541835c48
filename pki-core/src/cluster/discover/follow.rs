//! Follows a command through scripts and containers, to the components that it starts.

use std::sync::Arc;

use super::command::{self, Invocation};
use super::resemblance::{Likeness, mentions_component};
use crate::cluster::problem::Problem;
use crate::cluster::program::{Launch, Program};
use crate::config::container::{self, PodName};
use crate::config::environment::{Script, Shell, holds_unknown};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::value::without_secrets;
use crate::layout::Component;
use crate::snapshot::{Entry, File, View};
use crate::text::join;

/// The scripts, containers and components that one unit, pod or Compose file may lead to.
pub(super) const MAX_STEPS: usize = 100;
/// Of scripts and containers within each other.
const MAX_DEPTH: usize = 8;

pub(super) struct Follower<'a> {
    /// Without it, no file is read.
    pub view: Option<&'a View<'a>>,
    pub host_name: Option<&'a str>,
    /// The command is thought to start a component, so its program is read even if that is not named like a script.
    pub is_promising: bool,
    pub trail: Trail,
    steps: usize,
    depth: usize,
}

/// Where a command has led.
#[derive(Default)]
pub(super) struct Trail {
    pub started: Vec<Started>,
    /// The last thing that could not be followed. It goes on from "it".
    pub obstacle: Option<String>,
    /// It starts one of etcd's proxies, which explains a name such as a member has.
    pub starts_proxy: bool,
    pub is_cut_short: bool,
    /// Of the variable files on the way.
    pub problems: Vec<Problem>,
    pub compose_files: Vec<Arc<str>>,
    pub has_read_project: bool,
    /// The services of those files that look like components, and have led to none.
    pub unfollowed_services: Vec<(String, Likeness)>,
}

pub(super) struct Started {
    /// Its settings are still its flags alone.
    pub program: Program,
    pub variables: Settings,
    pub site: Site,
    /// It may have variables that kubepki has not seen.
    pub has_unread_exports: bool,
}

/// Where a command runs.
#[derive(Clone, Default)]
pub(super) struct Site {
    /// `None` on the host.
    pub mounts: Option<Vec<(String, String)>>,
    /// The host's folders that stand behind named volumes, if the engine keeps them where it usually does.
    pub volume_folders: Vec<String>,
    /// It has mounts or settings that kubepki has not seen.
    pub inherits: bool,
    /// A `${…}` or `$(…)` in a value is what kubepki could not fill in, and not what the program gets.
    pub has_unknowns: bool,
    pub version: Option<(u32, u32, u32)>,
    pub pod: Option<PodName>,
    /// The command that restarts it, if that is not up to whatever started the first command.
    pub restart: Option<String>,
}

/// The shell that runs a command, and what wrappers add to its environment.
pub(super) struct Caller<'a> {
    pub shell: &'a Shell,
    pub assignments: Settings,
    pub site: &'a Site,
}

impl Caller<'_> {
    pub fn environment(&self) -> Settings {
        self.shell.environment().then(self.assignments.clone())
    }
}

impl<'a> Follower<'a> {
    pub fn new(view: &'a View<'a>, host_name: Option<&'a str>) -> Follower<'a> {
        Follower {
            view: Some(view),
            host_name,
            ..Follower::without_files()
        }
    }

    pub fn without_files() -> Follower<'a> {
        Follower {
            view: None,
            host_name: None,
            is_promising: false,
            trail: Trail::default(),
            steps: 0,
            depth: 0,
        }
    }

    /// A command that runs on the host. With files at hand, `variables` are taken for all that it has.
    pub fn follow_command(&mut self, words: &[ConfigValue], variables: &Settings, folder: &str) {
        let mut shell = Shell::new(variables);
        shell.working_directory = folder.into();
        shell.host_name = self.host_name.map(String::from);
        shell.knows_every_variable = self.view.is_some();
        self.run(words, &shell, &Site::default(), true);
    }

    /// `is_main` holds for the command that a unit or container is there to run, and for one after `exec`.
    pub(super) fn run(&mut self, words: &[ConfigValue], shell: &Shell, site: &Site, is_main: bool) {
        let mut assignments = Settings::default();
        let Some(invocation) = command::invocation(words, &mut assignments) else {
            return;
        };
        let caller = Caller {
            shell,
            assignments,
            site,
        };
        match invocation {
            Invocation::Component {
                kind,
                program,
                arguments,
            } => self.start(kind, program, arguments, &caller),
            Invocation::Proxy => self.trail.starts_proxy = true,
            Invocation::Inline { script, arguments } => self.descend(|follower| {
                let mut arguments = arguments.to_vec();
                if arguments.is_empty() {
                    arguments.push(script.with_text("sh"));
                }
                follower.run_script(Script::inline(script), arguments, &caller);
            }),
            Invocation::Script(words) => match self.read(&words[0].text, &caller) {
                Some(file) => self.run_file(&file, words, &caller),
                None => self.stop_at(&words[0]),
            },
            Invocation::Container { engine, arguments } => {
                self.descend(|follower| follower.run_engine(engine, arguments, &caller));
            }
            Invocation::Compose { engine, arguments } => {
                self.descend(|follower| follower.run_compose(engine, arguments, &caller));
            }
            Invocation::Other(words) => self.run_other(words, &caller, is_main),
        }
    }

    /// Counts a step, and takes it unless a limit is reached.
    pub(super) fn descend(&mut self, step: impl FnOnce(&mut Self)) {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.depth >= MAX_DEPTH {
            self.trail.is_cut_short = true;
            return;
        }
        self.depth += 1;
        step(self);
        self.depth -= 1;
    }

    pub(super) fn start(
        &mut self,
        kind: Component,
        program: &ConfigValue,
        arguments: &[ConfigValue],
        caller: &Caller,
    ) {
        // Some installers put a script in the binary's place.
        let earlier = self.trail.started.len();
        if caller.site.mounts.is_none()
            && let Some(file) = self.shell_script(&program.text, caller)
        {
            let words = [std::slice::from_ref(program), arguments].concat();
            self.run_file(&file, &words, caller);
        }
        if self.trail.started.len() > earlier {
            return;
        }
        self.descend(|follower| {
            let site = caller.site.clone();
            let launch = site
                .restart
                .clone()
                .map_or(Launch::Unmanaged, Launch::Command);
            let mut program = Program::new(kind, launch, command::flags_of(kind, arguments));
            program.mounts = site.mounts.clone();
            program.version = site.version;
            program.pod = site.pod.clone();
            program.working_directory = caller.shell.working_directory.clone();
            follower.trail.started.push(Started {
                program,
                variables: caller.environment(),
                site,
                has_unread_exports: caller.shell.has_unread_exports,
            });
        });
    }

    fn run_other(&mut self, words: &[ConfigValue], caller: &Caller, is_main: bool) {
        let program = &words[0];
        // Reading every program that a script runs would fetch many binaries.
        let may_be_script = is_main && self.is_promising
            || program.text.ends_with(".sh")
            || mentions_component(&program.text);
        let earlier = self.trail.started.len();
        if may_be_script && let Some(file) = self.shell_script(&program.text, caller) {
            self.run_file(&file, words, caller);
        }
        if !is_main || self.trail.started.len() > earlier {
            return;
        }
        if self.trail.obstacle.is_none() {
            self.stop_at(program);
        }
        if let Some(wrapped) = command::behind_unknown_wrapper(words) {
            self.descend(|follower| follower.run(&wrapped, caller.shell, caller.site, true));
        }
    }

    fn stop_at(&mut self, program: &ConfigValue) {
        // A misplaced quote can make one word of a whole command line.
        let name = without_secrets(program.text.split_whitespace().next().unwrap_or(""));
        self.trail.obstacle = Some(format!("runs {name}, which kubepki cannot follow"));
    }

    /// The file that `caller` knows by this name, with its path on the host.
    fn entry(&self, name: &str, caller: &Caller) -> Option<(String, Entry)> {
        let mut file = path::join(&caller.shell.working_directory, name);
        if let Some(mounts) = &caller.site.mounts {
            file = container::host_path(mounts, &file)?;
        }
        if holds_unknown(&file) {
            return None;
        }
        let entry = self.view?.launcher(&file);
        Some((file, entry))
    }

    fn read(&self, name: &str, caller: &Caller) -> Option<(Arc<str>, File)> {
        match self.entry(name, caller)? {
            (path, Entry::File(file)) => Some((path.into(), file)),
            _ => None,
        }
    }

    /// A name without a slash would be looked for in a `PATH` that kubepki does not know.
    fn shell_script(&self, name: &str, caller: &Caller) -> Option<(Arc<str>, File)> {
        if !name.contains('/') {
            return None;
        }
        let (path, file) = self.read(name, caller)?;
        let first_line = file.content.bytes().split(|byte| *byte == b'\n').next()?;
        let mut interpreter = first_line.strip_prefix(b"#!")?.split(|byte| *byte == b' ');
        // After a carriage return, the kernel finds no such shell.
        let is_shell = interpreter.any(|word| word.ends_with(b"sh"));
        is_shell.then_some((path, file))
    }

    /// `words` are the script's name and its arguments.
    fn run_file(
        &mut self,
        (path, file): &(Arc<str>, File),
        words: &[ConfigValue],
        caller: &Caller,
    ) {
        let mut arguments = words.to_vec();
        arguments[0].text = match caller.site.mounts {
            Some(_) => path::join(&caller.shell.working_directory, &words[0].text),
            None => file.real.to_string(),
        };
        self.descend(|follower| {
            let text = file.content.text();
            follower.run_script(Script::in_file(&text, path), arguments, caller);
        });
    }

    fn run_script(&mut self, script: Script, arguments: Vec<ConfigValue>, caller: &Caller) {
        let mut shell = Shell::new(&caller.environment());
        shell.arguments = arguments;
        shell.working_directory = caller.shell.working_directory.clone();
        shell.host_name = caller.shell.host_name.clone();
        shell.knows_every_variable = caller.shell.knows_every_variable;
        shell.has_unread_exports = caller.shell.has_unread_exports;
        let site = Site {
            has_unknowns: true,
            ..caller.site.clone()
        };
        self.run_commands(script, &mut shell, &site);
    }

    fn run_commands(&mut self, mut script: Script, shell: &mut Shell, site: &Site) {
        while let Some(words) = script.next_command(shell) {
            let last = &words[words.len() - 1];
            match (&*words[0].text, words.get(1)) {
                ("cd", Some(_)) => {
                    shell.working_directory = path::join(&shell.working_directory, &last.text);
                    // No longer path can be opened.
                    if shell.working_directory.len() > 4096 {
                        shell.working_directory = "/${PWD}".into();
                    }
                }
                ("." | "source", Some(file)) => self.source(&file.text, shell, site),
                ("eval", Some(first)) => self.descend(|follower| {
                    let line = last.with_text(join(words[1..].iter().map(|word| &word.text), " "));
                    shell.knows_every_variable &= !holds_unknown(&first.text);
                    follower.run_commands(Script::inline(&line), shell, site);
                }),
                (program, _) => self.run(&words, shell, site, program == "exec"),
            }
        }
    }

    fn source(&mut self, name: &str, shell: &mut Shell, site: &Site) {
        let caller = Caller {
            shell,
            assignments: Settings::default(),
            site,
        };
        match self.entry(name, &caller) {
            Some((path, Entry::File(file))) => self.descend(|follower| {
                let text = file.content.text();
                let script = Script::in_file(&text, &path.into());
                shell.outside_branches(|shell| follower.run_commands(script, shell, site));
            }),
            // Scripts ask first whether it exists.
            Some((_, Entry::Absent | Entry::Dangling(_))) => {}
            _ => {
                shell.knows_every_variable = false;
                shell.has_unread_exports = true;
            }
        }
    }
}
