//! The programs that run in containers: static pods and Compose services.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::command;
use super::discovery::Discovery;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::{Launch, Program};
use crate::config::container::{self, Container};
use crate::config::path;
use crate::config::settings::Settings;
use crate::layout::Component;
use crate::model::Origin;
use crate::snapshot::Entry;
use crate::text::shell_word;
use crate::x509::Host;

const COMPOSE_FOLDERS: [&str; 4] = ["/etc/etcd", "/opt/etcd", "/srv/etcd", "/root/etcd"];

impl Discovery<'_> {
    pub(super) fn read_static_pods(&mut self) {
        for folder in self.manifest_folders() {
            self.read_manifests(&folder);
        }
    }

    /// The kubelet's own, or else those of the installers.
    fn manifest_folders(&self) -> BTreeSet<String> {
        let mut folders = BTreeSet::new();
        for program in &self.found.programs {
            if let Some(folder) = program.settings.text("pod-manifest-path") {
                folders.insert(path::join("/", folder));
            }
        }
        if folders.is_empty() {
            for layout in &self.machine.layouts {
                folders.extend(
                    layout
                        .manifest_folders
                        .iter()
                        .map(|folder| layout.expand(folder)),
                );
            }
        }
        folders
    }

    /// The kubelet reads every file whose name does not start with a dot, backups included. Of two that define one
    /// pod, the last runs.
    fn read_manifests(&mut self, folder: &str) {
        let mut manifest_of_pod: BTreeMap<String, Arc<str>> = BTreeMap::new();
        for name in self.view.list(folder).into_iter().rev() {
            if name.starts_with('.') || name.ends_with('/') {
                continue;
            }
            let file: Arc<str> = path::join(folder, &name).into();
            let entry = self.view.launcher(&file);
            let Entry::File(found) = &entry else {
                self.report_manifest(&name, Problem::of_entry(&entry, &file, &Origin::Found));
                continue;
            };
            let pod = match found.content.yaml() {
                Ok(pod) => pod,
                Err(flaw) => {
                    self.report_manifest(
                        &name,
                        Some(Problem::of_flaw(flaw, &file, &Origin::Found)),
                    );
                    continue;
                }
            };
            if let Some(pod_name) = pod.at("metadata.name").text() {
                if let Some(running) = manifest_of_pod.get(pod_name) {
                    let message = format!(
                        "defines the same pod as {name}, and runs in its place; move one of them out of this folder"
                    );
                    let problem =
                        Problem::new(ProblemKind::DuplicatePod, running, message, &Origin::Found);
                    self.found.problems.push(problem);
                    continue;
                }
                manifest_of_pod.insert(pod_name.into(), file.clone());
            }
            for container in container::of_pod(pod, &file) {
                self.found.floating.extend(floating_address(&container));
                self.add_container(container, Launch::StaticPod(file.clone()));
            }
        }
    }

    /// A manifest that cannot be read matters only if it is named after a component.
    fn report_manifest(&mut self, name: &str, problem: Option<Problem>) {
        if let Some((stem, _)) = name.rsplit_once('.')
            && Component::named(stem).is_some()
        {
            self.found.problems.extend(problem);
        }
    }

    pub(super) fn read_compose_files(&mut self) {
        let given = self
            .view
            .node
            .mounts
            .iter()
            .map(|mount| mount.on_node.as_str());
        for folder in COMPOSE_FOLDERS.into_iter().chain(given) {
            for name in self.view.list(folder) {
                if name.contains("compose") && name.ends_with("ml") {
                    self.read_compose_file(&path::join(folder, &name).into());
                }
            }
        }
    }

    fn read_compose_file(&mut self, file: &Arc<str>) {
        let Some(content) = self.view.launcher(file).content() else {
            return;
        };
        let Ok(document) = content.yaml() else {
            return;
        };
        for container in container::of_compose(document, file) {
            let service = shell_word(&container.name);
            let restart = format!("docker compose -f {} restart {service}", shell_word(file));
            self.add_container(container, Launch::Command(restart));
        }
    }

    pub(super) fn add_container(&mut self, container: Container, launch: Launch) {
        let mut variables = Settings::default();
        for file in &container.environment_files {
            variables = variables.then(self.systemd_variables(file));
        }
        variables = variables.then(container.environment.clone());
        let by_command = command::recognise(&container.command, &mut variables);
        let Some((kind, flags)) = by_command.or_else(|| entry_point(&container)) else {
            return;
        };
        let mut program = Program::new(kind, launch, flags);
        program.version = container.version();
        program.pod = container.pod;
        program.mounts = Some(container.mounts);
        if let Some(folder) = container.working_directory {
            program.working_directory = folder;
        }
        self.add(program, &variables);
    }
}

/// Without a command, the image's own program takes the flags.
fn entry_point(container: &Container) -> Option<(Component, Settings)> {
    if container
        .command
        .first()
        .is_some_and(|word| !word.text.starts_with('-'))
    {
        return None;
    }
    let kind = Component::named(container.image_name())?;
    Some((kind, Settings::from_flags(&container.command)))
}

fn floating_address(container: &Container) -> Option<Host> {
    if !container.image_name().starts_with("kube-vip") {
        return None;
    }
    let variables = &container.environment;
    variables
        .text("address")
        .or(variables.text("vip_address"))
        .map(Host::parse)
}
