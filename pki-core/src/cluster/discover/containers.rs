//! The programs that run in containers: static pods and Compose services.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::discovery::Discovery;
use super::engines::{ComposeOptions, default_compose_files};
use super::follow::Site;
use super::launchers::Launcher;
use super::resemblance::{self, Likeness, is_chore};
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::Launch;
use crate::config::container::{self, Container};
use crate::config::path;
use crate::config::settings::Settings;
use crate::config::yaml::Yaml;
use crate::layout::Component;
use crate::model::{Omission, Origin};
use crate::snapshot::Entry;
use crate::x509::{Flaw, FlawKind, Host};

const MANIFEST_ENDINGS: [&str; 4] = [".yaml", ".yml", ".json", ".manifest"];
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
        let mut files: Vec<Arc<str>> = Vec::new();
        for name in self.view.list(folder) {
            if !name.starts_with('.') && !name.ends_with('/') {
                files.push(path::join(folder, &name).into());
            }
        }
        // It also takes one file in place of a folder.
        if files.is_empty() && is_named_like_manifest(folder) {
            files.push(folder.into());
        }
        let mut manifest_of_pod: BTreeMap<String, Arc<str>> = BTreeMap::new();
        for file in files.iter().rev() {
            let Some(pod) = self.read_manifest(file) else {
                continue;
            };
            if let Some(pod_name) = pod.at("metadata.name").text() {
                if let Some(running) = manifest_of_pod.get(pod_name) {
                    self.report_duplicate(file, running);
                    continue;
                }
                manifest_of_pod.insert(pod_name.into(), file.clone());
            }
            self.add_pod(&pod, file);
        }
    }

    fn read_manifest(&mut self, file: &str) -> Option<Yaml> {
        let entry = self.view.launcher(file);
        let problem = match &entry {
            Entry::File(found) => match found.content.yaml() {
                Ok(pod) => match container::mistyped_value(pod) {
                    None => return Some(pod.clone()),
                    Some(why) => {
                        let flaw =
                            Flaw::new(FlawKind::Invalid, format!("is not a valid pod ({why})"));
                        Problem::of_flaw(&flaw, file, &Origin::Found)
                    }
                },
                Err(flaw) => Problem::of_flaw(flaw, file, &Origin::Found),
            },
            _ => Problem::of_entry(&entry, file, &Origin::Found)?,
        };
        // It is a fault of the cluster only if its name says that it is a component's.
        let name = path::file_name(file);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let likeness = resemblance::of_name(name);
        let is_close = likeness.is_some_and(|likeness| likeness.is_close);
        if Component::named(stem).is_some() || is_close && is_named_like_manifest(name) {
            self.found.problems.push(problem);
            return None;
        }
        let reason = format!("it {}", problem.message);
        match likeness.or_else(|| likeness_of_text(&entry.content()?.text())) {
            Some(Likeness { kind, .. }) => {
                let is_close = false;
                self.note_unfollowed(Likeness { kind, is_close }, file, reason);
            }
            None if is_named_like_manifest(name) => {
                self.found.omissions.push(Omission::new(file, reason));
            }
            None => {}
        }
        None
    }

    fn report_duplicate(&mut self, file: &str, running: &str) {
        let message = format!(
            "defines the same pod as {}, and runs in its place; move one of them out of this folder",
            path::file_name(file)
        );
        let problem = Problem::new(ProblemKind::DuplicatePod, running, message, &Origin::Found);
        self.found.problems.push(problem);
        let reason = format!("the kubelet runs {} in its place", path::file_name(running));
        self.found.omissions.push(Omission::new(file, reason));
    }

    fn add_pod(&mut self, pod: &Yaml, file: &Arc<str>) {
        let containers = container::of_pod(pod, file);
        let pod_name = pod.at("metadata.name").text().unwrap_or("");
        let by_file = resemblance::of_name(path::file_name(file)).filter(|_| !is_chore(pod_name));
        let likeness = containers
            .iter()
            .find_map(resemblance::of_container)
            .or(by_file);
        let mut follower = self.follower();
        follower.is_promising = likeness.is_some();
        for container in containers {
            self.found.floating.extend(floating_address(&container));
            let variables = container.environment.clone();
            follower.enter(container, "", &variables, Site::default());
        }
        let launcher = Launcher {
            path: file.to_string(),
            launch: Launch::StaticPod(file.clone()),
            is_active: true,
            user: None,
            likeness,
        };
        self.add_trail(launcher, follower.trail);
    }

    pub(super) fn read_compose_files(&mut self) {
        let given = self
            .view
            .node
            .mounts
            .iter()
            .map(|mount| mount.on_node.as_str());
        for folder in COMPOSE_FOLDERS.into_iter().chain(given) {
            self.read_project(default_compose_files(self.view, folder));
            for name in self.view.list(folder) {
                if name.contains("compose") && name.ends_with("ml") {
                    self.read_project(vec![path::join(folder, &name)]);
                }
            }
        }
    }

    /// A file that a unit or an earlier project has led to is not read again.
    fn read_project(&mut self, files: Vec<String>) {
        let known = &self.found.launchers.compose_files;
        let Some(first) = files.first().cloned() else {
            return;
        };
        if known.iter().any(|file| **file == *first) {
            return;
        }
        let options = ComposeOptions {
            files,
            ..ComposeOptions::default()
        };
        let mut follower = self.follower();
        follower.follow_compose("docker", options, &Settings::default());
        let trail = follower.trail;
        // Its services speak for themselves, if it could be read.
        let mut likeness = None;
        if !trail.has_read_project {
            let content = self.view.launcher(&first).content();
            likeness = match content {
                Some(content) => likeness_of_text(&content.text()),
                None => resemblance::of_name(path::file_name(path::parent(&first))),
            };
        }
        let launcher = Launcher {
            path: first,
            launch: Launch::Unmanaged,
            is_active: false,
            user: None,
            likeness,
        };
        self.add_trail(launcher, trail);
    }
}

fn is_named_like_manifest(name: &str) -> bool {
    MANIFEST_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// For a file that cannot be parsed. An API server's flags mention etcd too, so it is looked for first.
fn likeness_of_text(text: &str) -> Option<Likeness> {
    let mut kinds = [Component::ApiServer, Component::Etcd].into_iter();
    let kind = kinds.find(|kind| text.contains(kind.name()))?;
    let is_close = false;
    Some(Likeness { kind, is_close })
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
