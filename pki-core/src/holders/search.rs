//! Which files of a node may hold a CA, and which pods and units read each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::hit::{Consumer, Workload};
use super::paths::{CNI_FOLDER, is_backup, is_likely_name, may_read, paths_in};
use super::pod::Pod;
use crate::cluster::{Launch, Machine, find_units};
use crate::config::container::{self, Container};
use crate::config::path;
use crate::model::Field;
use crate::snapshot::{Content, View};

const NETWORK_FOLDERS: [&str; 3] = [CNI_FOLDER, "/etc/calico", "/etc/cilium"];
const FOLDER_DEPTH: usize = 2;
const ENABLED_UNITS: &str = "/etc/systemd/system/multi-user.target.wants";
/// From a unit to its environment file, to a kubeconfig, to a certificate.
const MAX_HOPS: usize = 3;

/// What leads to a file.
#[derive(Debug, Default)]
pub(super) struct FileReferences {
    /// A setting names it or a container mounts it, so it is no leftover, whatever it is called.
    pub is_named: bool,
    /// It lies in a folder of the network plugin, or in one that a container mounts.
    pub is_in_used_folder: bool,
    /// Those that name or mount it, apart from the components that a rotation restarts.
    pub consumers: BTreeSet<Consumer>,
    /// Those that mount its folder.
    pub folder_consumers: BTreeSet<Consumer>,
}

impl FileReferences {
    /// For a file that has several names.
    pub fn merge(&mut self, other: FileReferences) {
        self.is_named |= other.is_named;
        self.is_in_used_folder |= other.is_in_used_folder;
        self.consumers.extend(other.consumers);
        self.folder_consumers.extend(other.folder_consumers);
    }
}

/// The files to scan, by path. `pods` are those that the API places on this node.
pub(super) fn candidates(
    view: &View,
    machine: &Machine,
    pods: &[&Pod],
) -> BTreeMap<String, FileReferences> {
    let mut search = FileSearch {
        view,
        machine,
        found: BTreeMap::new(),
        followed: BTreeSet::new(),
    };
    for file in &machine.unused_files {
        search.add(file);
    }
    for file in &machine.files {
        search.add(file.path());
    }
    for folder in NETWORK_FOLDERS {
        search.add_network_folder(folder, FOLDER_DEPTH);
    }
    search.add_units();
    search.add_static_pods(pods);
    for pod in pods.iter().filter(|pod| !pod.is_static) {
        for container in &pod.host_containers {
            search.add_container(container, Some(&pod.as_consumer()));
        }
    }
    search.found
}

struct FileSearch<'a> {
    view: &'a View<'a>,
    machine: &'a Machine,
    found: BTreeMap<String, FileReferences>,
    /// The files that have been searched for paths: for which consumer, and after how many hops.
    followed: BTreeSet<(String, Option<Consumer>, usize)>,
}

/// A program whose settings name files.
#[derive(Clone, Copy, Default)]
struct Referrer<'a> {
    /// `None` for a component, which the rotation restarts, and for a network plugin.
    consumer: Option<&'a Consumer>,
    /// Its mounts say where each path is on the node.
    container: Option<&'a Container>,
}

struct PodManifest {
    path: String,
    /// With its namespace.
    pod_name: String,
    content: Arc<Content>,
}

impl FileSearch<'_> {
    fn add(&mut self, file: &str) -> &mut FileReferences {
        self.found.entry(file.into()).or_default()
    }

    fn add_network_folder(&mut self, folder: &str, depth: usize) {
        for name in self.view.list(folder) {
            let entry = path::join(folder, &name);
            if name.ends_with('/') {
                if depth > 0 {
                    self.add_network_folder(&entry, depth - 1);
                }
                continue;
            }
            self.add(&entry).is_in_used_folder = true;
            if !is_backup(&entry) {
                self.follow(&entry, Referrer::default(), 1);
            }
        }
    }

    fn add_units(&mut self) {
        for (name, files) in self.units() {
            let is_component =
                self.is_component(&Launch::Unit(name.trim_end_matches(".service").into()));
            let consumer = Consumer {
                workload: Workload::Unit(name),
                started: None,
            };
            let referrer = Referrer {
                consumer: if is_component { None } else { Some(&consumer) },
                container: None,
            };
            for file in files {
                if let Some(unit) = self.view.content(&file) {
                    self.add_paths_in(&unit.text(), referrer);
                }
            }
        }
    }

    /// The files of each unit, by its name.
    fn units(&self) -> BTreeMap<String, Vec<String>> {
        let mut units = BTreeMap::from_iter(find_units(self.view));
        for name in self.view.list(ENABLED_UNITS) {
            if name.ends_with(".service") {
                let file = path::join(ENABLED_UNITS, &name);
                units.entry(name).or_insert(vec![file]);
            }
        }
        units
    }

    fn add_static_pods(&mut self, pods: &[&Pod]) {
        let manifests = self.manifests();
        // By the pod's name, since a copy of a component's manifest describes no second pod.
        let mut components = BTreeSet::new();
        for manifest in &manifests {
            if self.is_component(&Launch::StaticPod(manifest.path.as_str().into())) {
                components.insert(&manifest.pod_name);
            }
        }
        for manifest in &manifests {
            let Ok(document) = manifest.content.yaml() else {
                continue;
            };
            self.add(&manifest.path).is_named = true;
            let consumer = if components.contains(&manifest.pod_name) {
                None
            } else {
                Some(manifest.as_consumer(pods))
            };
            for container in container::of_pod(document, &manifest.path.as_str().into()) {
                self.add_container(&container, consumer.as_ref());
            }
        }
    }

    /// The kubelet reads every file in its folder but the hidden ones.
    fn manifests(&self) -> Vec<PodManifest> {
        let mut manifests = Vec::new();
        for folder in self.manifest_folders() {
            for name in self.view.list(&folder) {
                if name.starts_with('.') || name.ends_with('/') {
                    continue;
                }
                let path = path::join(&folder, &name);
                if let Some(content) = self.view.content(&path)
                    && let Some(pod_name) = pod_name(&content)
                {
                    manifests.push(PodManifest {
                        path,
                        pod_name,
                        content,
                    });
                }
            }
        }
        manifests
    }

    /// Those that a setting names, or else the installer's.
    fn manifest_folders(&self) -> BTreeSet<String> {
        let mut folders = BTreeSet::new();
        for program in &self.machine.programs {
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

    fn is_component(&self, launch: &Launch) -> bool {
        self.machine
            .programs
            .iter()
            .any(|program| program.launch == *launch)
    }

    fn add_container(&mut self, container: &Container, consumer: Option<&Consumer>) {
        let referrer = Referrer {
            consumer,
            container: Some(container),
        };
        for word in &container.command {
            self.add_paths_in(&word.text, referrer);
        }
        for (_, value) in container.environment.iter() {
            self.add_paths_in(&value.text, referrer);
        }
        // A component mounts whole folders, and reads only what its flags name.
        let Some(consumer) = consumer else {
            return;
        };
        for (inside, outside) in &container.mounts {
            if may_read(outside) {
                self.add_named(inside, referrer, 1);
                self.add_mounted_folder(outside, consumer);
            }
        }
    }

    fn add_mounted_folder(&mut self, folder: &str, consumer: &Consumer) {
        for name in self.view.list(folder) {
            if !name.ends_with('/') && is_likely_name(&name) {
                let references = self.add(&path::join(folder, &name));
                references.is_in_used_folder = true;
                references.folder_consumers.insert(consumer.clone());
            }
        }
    }

    /// `settings` are the referrer's own: a unit, or a word of a command.
    fn add_paths_in(&mut self, settings: &str, referrer: Referrer) {
        for file in paths_in(settings) {
            self.add_named(file, referrer, 1);
        }
    }

    /// `file` is the path as the referrer sees it.
    fn add_named(&mut self, file: &str, referrer: Referrer, hops: usize) {
        let Some(on_node) = referrer.path_on_node(file) else {
            return;
        };
        let references = self.add(&on_node);
        references.is_named = true;
        if let Some(consumer) = referrer.consumer {
            references.consumers.insert(consumer.clone());
        }
        self.follow(file, referrer, hops);
    }

    /// Adds the files that `file` names in turn.
    fn follow(&mut self, file: &str, referrer: Referrer, hops: usize) {
        if hops >= MAX_HOPS {
            return;
        }
        let Some(on_node) = referrer.path_on_node(file) else {
            return;
        };
        let is_new = self
            .followed
            .insert((on_node.clone(), referrer.consumer.cloned(), hops));
        if is_new && let Some(content) = self.view.content(&on_node) {
            for named in files_named_by(&content, path::parent(file)) {
                self.add_named(&named, referrer, hops + 1);
            }
        }
    }
}

/// A kubeconfig's relative paths start at `folder`.
fn files_named_by(content: &Content, folder: &str) -> Vec<String> {
    let mut files = Vec::new();
    // Programs and PEM files name nothing, though a line of base64 can look like a path.
    if content.bytes().contains(&0) || !content.material().items.is_empty() {
        return files;
    }
    if let Ok(context) = content.kubeconfig() {
        for field in [Field::Authority, Field::Certificate] {
            if let Some(file) = context.path(field).text() {
                files.push(path::join(folder, file));
            }
        }
        return files;
    }
    for file in paths_in(&content.text()) {
        if is_likely_name(path::file_name(file)) {
            files.push(file.into());
        }
    }
    files
}

impl Referrer<'_> {
    /// `None` if the file is not the node's, or must not be read.
    fn path_on_node(&self, file: &str) -> Option<String> {
        let file = path::join("/", file);
        let on_node = match self.container {
            Some(container) => through_mounts(container, &file)?,
            None => file,
        };
        if may_read(&on_node) {
            Some(on_node)
        } else {
            None
        }
    }
}

/// The innermost mount hides the others.
fn through_mounts(container: &Container, file: &str) -> Option<String> {
    let around = container
        .mounts
        .iter()
        .filter(|(inside, _)| path::below(file, inside).is_some());
    let (inside, outside) = around.max_by_key(|(inside, _)| inside.len())?;
    let rest = path::below(file, inside)?;
    Some(path::join(outside, rest.trim_start_matches('/')))
}

impl PodManifest {
    /// The API lists a static pod as a mirror, with its node's name appended.
    fn as_consumer(&self, pods: &[&Pod]) -> Consumer {
        let mirror = pods
            .iter()
            .find(|pod| pod.is_static && pod.name == format!("{}-{}", self.pod_name, pod.node));
        let reported = mirror.filter(|pod| pod.has_status);
        Consumer {
            workload: Workload::StaticPod {
                manifest: self.path.clone(),
                is_reported: reported.is_some(),
            },
            started: reported.and_then(|pod| pod.running_since),
        }
    }
}

/// With its namespace.
fn pod_name(manifest: &Content) -> Option<String> {
    let metadata = manifest.yaml().ok()?.get("metadata");
    let namespace = metadata.get("namespace").text().unwrap_or("default");
    Some(format!("{namespace}/{}", metadata.get("name").text()?))
}
