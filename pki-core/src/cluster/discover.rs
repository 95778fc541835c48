//! Finds the programs that a node runs: from units, static pods, Compose files and processes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Problem;
use super::program::{Launch, Program};
use crate::config::container::{self, Container};
use crate::config::origin::Origin;
use crate::config::settings::{Settings, Word};
use crate::config::unit::Service;
use crate::config::{environment, path};
use crate::layout::{Kind, Layout};
use crate::snapshot::{Entry, View};
use crate::text::{self, shell_word};
use crate::{Rule, Severity};

const MAX_PROGRAMS: usize = 64;
const COMPOSE_FOLDERS: [&str; 4] = ["/etc/etcd", "/opt/etcd", "/srv/etcd", "/root/etcd"];

pub(super) struct Discovery<'a> {
    pub view: &'a View<'a>,
    pub host_name: &'a str,
    pub programs: Vec<Program>,
    pub problems: Vec<Problem>,
    /// Addresses that kube-vip floats between the API servers.
    pub floating: Vec<String>,
}

impl Discovery<'_> {
    pub fn run(&mut self, layouts: &[&Layout]) {
        self.units();
        let kubelets = self.programs.iter().filter_map(|program| program.settings.text("pod-manifest-path"));
        let mut folders: BTreeSet<String> = kubelets.map(|folder| path::join("/", folder)).collect();
        if folders.is_empty() {
            folders.extend(
                layouts.iter().flat_map(|layout| layout.manifest_folders.iter().map(|folder| layout.expand(folder))),
            );
        }
        folders.iter().for_each(|folder| self.static_pods(folder));
        self.compose_files();
        self.shell_profiles();
        self.processes();
    }

    fn units(&mut self) {
        for (name, parts) in super::units::find(self.view) {
            self.unit(&name, &parts);
        }
    }

    /// `parts` are the unit's file, then its drop-ins.
    fn unit(&mut self, name: &str, parts: &[String]) {
        let mut service = Service::default();
        for (index, part) in parts.iter().enumerate() {
            match self.view.launcher(part) {
                Entry::File(found) => service.read(&found.content.text(), &part.as_str().into(), name, self.host_name),
                entry @ Entry::Unreadable(_) if name.contains("etcd") || name.starts_with("kube") => {
                    self.problems.extend(Problem::of_entry(&entry, part, &Origin::Found))
                }
                // Masked.
                _ if index == 0 => return,
                _ => {}
            }
        }
        let mentions = |word: &Word| {
            Kind::SERVERS.iter().any(|kind| word.text.contains(kind.name())) || word.text.contains("hyperkube")
        };
        if !service.command.iter().any(mentions) {
            return;
        }
        let mut variables = service.environment.clone();
        for file in service.environment_files.iter().flat_map(|file| super::units::expand(self.view, file)) {
            variables = variables.then(self.variables(&file, true));
        }
        let (command, launch) =
            (service.expanded_command(&variables), Launch::Unit(name.trim_end_matches(".service").into()));
        if let Some(container) = container::of_run_command(&command).or_else(|| self.wrapper_script(name, &command)) {
            return self.container(container, launch);
        }
        if let Some((kind, flags)) = Program::recognise(&command, &mut variables) {
            if kind == Kind::Etcd && flags.iter().next().is_none() && parts[0].starts_with("/etc/") {
                self.report_emptied(&service.environment_files);
            }
            let working_directory = service.working_directory.unwrap_or_else(|| "/".into());
            self.add(
                Program { working_directory, user: service.user, ..Program::new(kind, launch, flags) },
                &variables,
            );
        }
    }

    /// For a unit that has no flags, these files are all its settings.
    fn report_emptied(&mut self, files: &[Word]) {
        let [file] = files else { return };
        let name = file.text.trim_start_matches('-');
        if self.view.content(name).is_some_and(|content| content.bytes().trim_ascii().is_empty()) {
            self.problems.push(Problem::error(Rule::FileMalformed, "empty", name, "is empty", &file.origin));
        }
    }

    /// kubespray's `etcd-events` unit under Docker starts a script that runs the container.
    fn wrapper_script(&self, unit: &str, command: &[Word]) -> Option<Container> {
        let [script] = command else { return None };
        if !unit.starts_with("etcd") || path::file_name(&script.text) == "etcd" {
            return None;
        }
        let content =
            self.view.launcher(&script.text).content().filter(|content| content.bytes().starts_with(b"#!"))?;
        let commands = environment::shell(&content.text(), &script.text.as_str().into(), &mut Settings::default());
        commands.iter().find_map(|command| container::of_run_command(command))
    }

    /// `is_strict` is systemd's reading; otherwise the file is sourced by a shell.
    pub fn variables(&mut self, file: &Word, is_strict: bool) -> Settings {
        let name: Arc<str> = path::join("/", file.text.trim_start_matches('-')).into();
        let content = match self.view.launcher(&name) {
            Entry::File(found) => found.content,
            Entry::Absent | Entry::Dangling(_) if file.text.starts_with('-') => return Settings::default(),
            entry => {
                self.problems.extend(Problem::of_entry(&entry, &name, &file.origin));
                return Settings::default();
            }
        };
        let text = String::from_utf8_lossy(content.bytes());
        let mut variables = Settings::default();
        if !is_strict {
            environment::shell(&text, &name, &mut variables);
            return variables;
        }
        if text::utf16(content.bytes()).is_some() {
            let message = "is UTF-16 text, which systemd cannot read";
            self.problems.push(Problem::error(Rule::FileMalformed, "encoding", &name, message, &file.origin));
            return variables;
        }
        for (key, value) in environment::systemd(&text, &name).iter() {
            // More words than in `declare -x NAME` are a command, which may hold a password.
            let is_assignment = key.split_whitespace().count() <= 3;
            if environment::is_name(key) {
                variables.push(key, value.clone());
            } else if is_assignment && (key.contains("ETCD_") || key.contains("KUBE")) {
                let message = format!("systemd ignores the assignment to {key:?}, which is not a variable's name");
                let problem = Problem::error(Rule::ConfigConflict, "ignored-line", &name, message, &value.origin);
                self.problems.push(Problem { severity: Severity::Warning, ..problem });
            }
        }
        variables
    }

    /// The kubelet reads every file here whose name does not start with a dot, backups included. Of two for one pod, the last runs.
    fn static_pods(&mut self, folder: &str) {
        let mut names = self.view.list(folder);
        names.retain(|name| !name.starts_with('.') && !name.ends_with('/'));
        let mut pods: BTreeMap<String, Arc<str>> = BTreeMap::new();
        for name in names.into_iter().rev() {
            let file: Arc<str> = path::join(folder, &name).into();
            let is_component =
                name.rsplit_once('.').is_some_and(|(stem, _)| Kind::SERVERS.iter().any(|kind| kind.name() == stem));
            let entry = self.view.launcher(&file);
            let Entry::File(found) = &entry else {
                self.problems.extend(Problem::of_entry(&entry, &file, &Origin::Found).filter(|_| is_component));
                continue;
            };
            let pod = match found.content.yaml() {
                Ok(pod) => pod,
                Err(flaw) => {
                    self.problems.extend(is_component.then(|| Problem::of_flaw(flaw, &file, &Origin::Found)));
                    continue;
                }
            };
            let running = pod.at("metadata.name").text().map(|name| &*pods.entry(name.into()).or_insert(file.clone()));
            if let Some(running) = running.filter(|running| **running != file) {
                let message = format!(
                    "defines the same pod as {name}, and runs in its place; move one of them out of this folder"
                );
                let problem = Problem::error(Rule::ConfigConflict, "duplicate-pod", running, message, &Origin::Found);
                self.problems.push(Problem { severity: Severity::Warning, ..problem });
                continue;
            }
            for container in container::of_pod(pod, &file) {
                if container.image_name().starts_with("kube-vip") {
                    self.floating.extend(
                        ["address", "vip_address"]
                            .iter()
                            .find_map(|key| container.environment.text(key))
                            .map(String::from),
                    );
                }
                self.container(container, Launch::StaticPod(file.clone()));
            }
        }
    }

    fn compose_files(&mut self) {
        let loose = self.view.node.mounts.iter().map(|(inside, _)| inside.as_str());
        for folder in COMPOSE_FOLDERS.into_iter().chain(loose) {
            for name in self.view.list(folder).iter().filter(|name| name.contains("compose") && name.ends_with("ml")) {
                let file: Arc<str> = path::join(folder, name).into();
                let Some(content) = self.view.launcher(&file).content() else { continue };
                for container in
                    content.yaml().map(|document| container::of_compose(document, &file)).unwrap_or_default()
                {
                    let command =
                        format!("docker compose -f {} restart {}", shell_word(&file), shell_word(&container.name));
                    self.container(container, Launch::Command(command));
                }
            }
        }
    }

    fn container(&mut self, container: Container, launch: Launch) {
        let mut variables = Settings::default();
        for file in &container.environment_files {
            variables = variables.then(self.variables(file, true));
        }
        variables = variables.then(container.environment.clone());
        // Without a command, the image's own entry point takes the flags.
        let by_image = || {
            let kind = Kind::SERVERS.into_iter().find(|kind| kind.name() == container.image_name())?;
            let is_only_flags = container.command.first().is_none_or(|word| word.text.starts_with('-'));
            is_only_flags.then(|| (kind, Settings::from_flags(&container.command)))
        };
        if let Some((kind, flags)) = Program::recognise(&container.command, &mut variables).or_else(by_image) {
            let program = Program {
                version: container.version(),
                pod: container.pod,
                mounts: Some(container.mounts),
                working_directory: container.working_directory.unwrap_or_else(|| "/".into()),
                ..Program::new(kind, launch, flags)
            };
            self.add(program, &variables);
        }
    }

    fn shell_profiles(&mut self) {
        let mut variables = Settings::default();
        for name in self.view.list("/etc/profile.d").iter().filter(|name| name.ends_with(".sh")) {
            let file: Arc<str> = path::join("/etc/profile.d", name).into();
            if let Some(content) =
                self.view.launcher(&file).content().filter(|content| content.text().contains("ETCDCTL_"))
            {
                environment::shell(&String::from_utf8_lossy(content.bytes()), &file, &mut variables);
            }
        }
        self.etcdctl(&variables);
    }

    /// Variables from several files add up, as they do in an operator's shell.
    pub fn etcdctl(&mut self, variables: &Settings) {
        let mut settings = Settings::default();
        for (name, value) in
            Settings::from_variables(variables, "ETCDCTL_").iter().filter(|(_, value)| !value.text.contains('$'))
        {
            let name = match name {
                "endpoint" | "peers" => "endpoints",
                "ca-file" => "cacert",
                "cert-file" => "cert",
                "key-file" => "key",
                other => other,
            };
            settings.push(name, value.clone());
        }
        if let Some(known) = self.programs.iter_mut().find(|program| program.kind == Kind::EtcdClient) {
            known.settings = std::mem::take(&mut known.settings).then(settings);
        } else if ["endpoints", "cacert", "cert"].iter().any(|name| settings.get(name).is_some()) {
            self.programs.push(Program::new(Kind::EtcdClient, Launch::Unmanaged, settings));
        }
    }

    fn processes(&mut self) {
        for process in &self.view.node.facts.processes {
            let word = |text: &str| Word {
                text: text.into(),
                origin: Origin::Process { pid: process.pid, name: String::new() },
            };
            let mut variables = Settings::default();
            process
                .environment
                .iter()
                .filter_map(|pair| pair.split_once('='))
                .for_each(|(name, value)| variables.push(name, word(value)));
            let command: Vec<_> = process.command.iter().map(|text| word(text)).collect();
            let Some((kind, flags)) = Program::recognise(&command, &mut variables) else { continue };
            let mut running = Program {
                working_directory: process.working_directory.clone(),
                ..Program::new(kind, Launch::Unmanaged, flags)
            };
            running.resolve(&variables, self.view, &mut Vec::new());
            let Some(configured) = self.programs.iter().find(|program| program.identity() == running.identity()) else {
                self.programs.push(running);
                continue;
            };
            let names_file =
                |name: &str| ["file", "certificate", "-key", "kubeconfig"].iter().any(|end| name.ends_with(end));
            let mut files = configured.settings.iter().filter(|(name, _)| names_file(name));
            if let Some((name, value)) =
                files.find(|(name, _)| running.settings.text(name) != configured.settings.text(name))
            {
                let actual = running.settings.text(name).unwrap_or("no value");
                let message = format!(
                    "{} runs as process {} with {actual} for --{name}; restart it",
                    configured.name, process.pid
                );
                let problem = Problem::in_setting(Rule::StaleCert, "flags", &value.origin, message);
                self.problems.push(Problem { severity: Severity::Warning, ..problem });
            }
        }
    }

    /// A later description of the same program replaces an earlier one: a static pod outranks a packaged unit.
    fn add(&mut self, mut program: Program, variables: &Settings) {
        if self.programs.len() >= MAX_PROGRAMS {
            let (origin, why) =
                (program.origin(), Entry::Unreadable(format!("the node has more than {MAX_PROGRAMS} components")));
            return self.problems.extend(Problem::of_entry(&why, origin.path().map_or("", |path| path), &origin));
        }
        let known_problems = self.problems.len();
        program.resolve(variables, self.view, &mut self.problems);
        let kubeconfigs = ["kubeconfig", "bootstrap-kubeconfig", "config"].map(|name| program.settings.text(name));
        if program.kind == Kind::Kubelet
            && kubeconfigs.iter().flatten().filter(|file| self.view.exists(&path::join("/", file))).count() == 0
        {
            // The package is installed, and the node has not joined.
            return self.problems.truncate(known_problems);
        }
        if program.kind == Kind::Etcd {
            self.etcdctl(variables);
            // A package's own unit, which nobody has set up, says nothing about the cluster.
            if !program.settings.iter().any(|(name, _)| name.ends_with("-urls") || name.ends_with("-file")) {
                return;
            }
            if let (Launch::Unit(unit), Some(_)) = (&program.launch, program.identity().1) {
                program.name = unit.as_str().into();
            }
        }
        self.programs
            .retain(|earlier| earlier.identity() != program.identity() || matches!(program.launch, Launch::Command(_)));
        self.programs.push(program);
    }
}
