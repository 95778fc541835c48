//! Which files of a node may hold a CA, and which pods and units read each.

use std::collections::{BTreeMap, BTreeSet};

use super::pod::Pod;
use super::{Reader, Workload};
use crate::cluster::{Launch, Machine, find_units};
use crate::config::container::{self, Container};
use crate::config::kubeconfig::Field;
use crate::config::path;
use crate::snapshot::{Content, View};

pub(super) const CNI_FOLDER: &str = "/etc/cni/net.d";
const NETWORK_FOLDERS: [&str; 3] = [CNI_FOLDER, "/etc/calico", "/etc/cilium"];
const FOLDER_DEPTH: usize = 2;
const ENABLED_UNITS: &str = "/etc/systemd/system/multi-user.target.wants";
/// From a unit to its environment file, to a kubeconfig, to a certificate.
const MAX_REFERENCES: usize = 3;
/// Reading these could block, or they hold only programs and logs.
const NEVER_READ: [&str; 10] =
    ["/proc", "/sys", "/dev", "/var/log", "/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/local/bin"];
const LIKELY_NAMES: [&str; 10] = ["crt", "cer", "pem", "ca", "conf", "cfg", "env", "token", "yaml", "json"];

/// Why a file is looked at.
#[derive(Debug, Default)]
pub(super) struct Use {
    /// A setting names it or a container mounts it, so it is no leftover, whatever it is called.
    pub is_named: bool,
    /// It lies in a folder of the network plugin, or in one that a container mounts.
    pub is_in_used_folder: bool,
    /// Those that name or mount it, apart from the components that a rotation restarts.
    pub readers: BTreeSet<Reader>,
    /// Those that mount its folder.
    pub folder_readers: BTreeSet<Reader>,
}

impl Use {
    /// For a file that has several names.
    pub fn merge(&mut self, other: Use) {
        self.is_named |= other.is_named;
        self.is_in_used_folder |= other.is_in_used_folder;
        self.readers.extend(other.readers);
        self.folder_readers.extend(other.folder_readers);
    }
}

/// By path. `pods` are those that the API places on this node.
pub(super) fn files(view: &View, machine: &Machine, pods: &[&Pod]) -> BTreeMap<String, Use> {
    let mut search = Search { view, machine, found: BTreeMap::new(), followed: BTreeSet::new() };
    for file in machine.others.iter().chain(machine.files.iter().map(|file| &file.path)) {
        search.found.entry(file.to_string()).or_default();
    }
    for folder in NETWORK_FOLDERS {
        search.network_folder(folder, FOLDER_DEPTH);
    }
    search.units();
    search.static_pods(pods);
    for pod in pods.iter().filter(|pod| !pod.is_static) {
        for container in &pod.host_containers {
            search.container(container, Some(&Reader::of_pod(pod)));
        }
    }
    search.found
}

struct Search<'a> {
    view: &'a View<'a>,
    machine: &'a Machine,
    found: BTreeMap<String, Use>,
    followed: BTreeSet<(String, Option<Reader>, usize)>,
}

/// A program that names files.
#[derive(Clone, Copy)]
struct Namer<'a> {
    reader: Option<&'a Reader>,
    /// Its mounts say where each path is on the node.
    container: Option<&'a Container>,
}

impl Search<'_> {
    fn network_folder(&mut self, folder: &str, depth: usize) {
        for name in self.view.list(folder) {
            let file = path::join(folder, &name);
            if name.ends_with('/') {
                if depth > 0 {
                    self.network_folder(&file, depth - 1);
                }
                continue;
            }
            self.found.entry(file.clone()).or_default().is_in_used_folder = true;
            if !is_backup(&file) {
                self.follow(&file, Namer { reader: None, container: None }, 1);
            }
        }
    }

    fn units(&mut self) {
        let mut units: BTreeMap<_, _> = find_units(self.view).into_iter().collect();
        for name in self.view.list(ENABLED_UNITS).into_iter().filter(|name| name.ends_with(".service")) {
            let file = path::join(ENABLED_UNITS, &name);
            units.entry(name).or_insert(vec![file]);
        }
        for (name, parts) in units {
            let is_component = self.runs(&Launch::Unit(name.trim_end_matches(".service").into()));
            let reader = Reader { workload: Workload::Unit(name), started: None };
            let namer = Namer { reader: if is_component { None } else { Some(&reader) }, container: None };
            for part in parts {
                let Some(unit) = self.view.content(&part) else { continue };
                for file in paths_in(&unit.text()) {
                    self.name(file, namer, 1);
                }
            }
        }
    }

    fn static_pods(&mut self, pods: &[&Pod]) {
        let mut manifests = Vec::new();
        for folder in self.manifest_folders() {
            for name in self.view.list(&folder).iter().filter(|name| !name.starts_with('.') && !name.ends_with('/')) {
                let file = path::join(&folder, name);
                manifests.extend(self.view.content(&file).map(|content| (file, content)));
            }
        }
        // By the pod's name, since a copy of a component's manifest describes no second pod.
        let components: BTreeSet<_> = manifests
            .iter()
            .filter(|(file, _)| self.runs(&Launch::StaticPod(file.as_str().into())))
            .filter_map(|(_, content)| pod_name(content))
            .collect();
        for (file, content) in &manifests {
            let (Ok(manifest), Some(name)) = (content.yaml(), pod_name(content)) else { continue };
            let mirror = pods.iter().find(|pod| pod.is_static && pod.name == format!("{name}-{}", pod.node));
            let mirror = mirror.filter(|pod| pod.has_status);
            let reader = Reader {
                workload: Workload::StaticPod { manifest: file.clone(), is_reported: mirror.is_some() },
                started: mirror.and_then(|pod| pod.running_since),
            };
            self.found.entry(file.clone()).or_default().is_named = true;
            for container in container::of_pod(manifest, &file.as_str().into()) {
                self.container(&container, if components.contains(&name) { None } else { Some(&reader) });
            }
        }
    }

    fn manifest_folders(&self) -> BTreeSet<String> {
        let mut folders = BTreeSet::new();
        for program in &self.machine.programs {
            folders.extend(program.settings.text("pod-manifest-path").map(|folder| path::join("/", folder)));
        }
        if folders.is_empty() {
            for layout in &self.machine.layouts {
                folders.extend(layout.manifest_folders.iter().map(|folder| layout.expand(folder)));
            }
        }
        folders
    }

    fn runs(&self, launch: &Launch) -> bool {
        self.machine.programs.iter().any(|program| program.launch == *launch)
    }

    /// A component has no `reader`. It mounts whole folders, and reads only what its flags name.
    fn container(&mut self, container: &Container, reader: Option<&Reader>) {
        let namer = Namer { reader, container: Some(container) };
        for word in container.command.iter().chain(container.environment.iter().map(|(_, value)| value)) {
            for file in paths_in(&word.text) {
                self.name(file, namer, 1);
            }
        }
        let Some(reader) = reader else { return };
        for (inside, outside) in container.mounts.iter().filter(|(_, outside)| may_read(outside)) {
            self.name(inside, namer, 1);
            for name in self.view.list(outside).iter().filter(|name| !name.ends_with('/') && is_likely(name)) {
                let usage = self.found.entry(path::join(outside, name)).or_default();
                usage.is_in_used_folder = true;
                usage.folder_readers.insert(reader.clone());
            }
        }
    }

    /// `file` is the path as the namer sees it.
    fn name(&mut self, file: &str, namer: Namer, references: usize) {
        let Some(on_node) = namer.on_node(file) else { return };
        let usage = self.found.entry(on_node).or_default();
        usage.is_named = true;
        usage.readers.extend(namer.reader.cloned());
        self.follow(file, namer, references);
    }

    /// Adds the files that `file` names in turn.
    fn follow(&mut self, file: &str, namer: Namer, references: usize) {
        let Some(on_node) = namer.on_node(file) else { return };
        if references >= MAX_REFERENCES || !self.followed.insert((on_node.clone(), namer.reader.cloned(), references)) {
            return;
        }
        let Some(content) = self.view.content(&on_node) else { return };
        // Programs and PEM files name nothing, though a line of base64 can look like a path.
        if content.bytes().contains(&0) || !content.material().items.is_empty() {
            return;
        }
        if let Ok(context) = content.kubeconfig() {
            for field in [Field::Authority, Field::Certificate] {
                if let Some(named) = context.path(field).text() {
                    self.name(&path::join(path::parent(file), named), namer, references + 1);
                }
            }
            return;
        }
        for named in paths_in(&content.text()).filter(|named| is_likely(path::file_name(named))) {
            self.name(named, namer, references + 1);
        }
    }
}

impl Namer<'_> {
    fn on_node(&self, file: &str) -> Option<String> {
        let file = path::join("/", file);
        let on_node = match self.container {
            None => file,
            Some(container) => {
                let mounts = container.mounts.iter().filter(|(inside, _)| path::below(&file, inside).is_some());
                let (inside, outside) = mounts.max_by_key(|(inside, _)| inside.len())?;
                path::join(outside, path::below(&file, inside)?.trim_start_matches('/'))
            }
        };
        may_read(&on_node).then_some(on_node)
    }
}

/// With its namespace.
fn pod_name(manifest: &Content) -> Option<String> {
    let metadata = manifest.yaml().ok()?.get("metadata");
    Some(format!("{}/{}", metadata.get("namespace").text().unwrap_or("default"), metadata.get("name").text()?))
}

/// The absolute paths in a unit, a script or a configuration file of any format, comments aside.
fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let ends_path = |c: char| !c.is_alphanumeric() && !"/._-+@~".contains(c);
    text.lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
        .flat_map(move |line| line.split(ends_path))
        .map(|word| word.trim_start_matches('-'))
        .filter(|word| word.starts_with('/') && !word.starts_with("//"))
}

fn may_read(file: &str) -> bool {
    !NEVER_READ.iter().any(|folder| path::below(file, folder).is_some())
}

fn is_likely(name: &str) -> bool {
    LIKELY_NAMES.iter().any(|part| name.contains(part))
}

/// By its name or its folder's: `ca.crt.bak`, `admin.conf.2024-05-01`, `pki-old/ca.crt`. Not `backup-client.crt`.
pub(super) fn is_backup(file: &str) -> bool {
    const MARKS: [&str; 8] = ["bak", "bk", "old", "orig", "save", "rpmsave", "tmp", "expired"];
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_ascii_alphabetic()).map(str::to_ascii_lowercase).collect()
    };
    let name = path::file_name(file);
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    words(file).iter().any(|word| MARKS.contains(&word.as_str()))
        || words(path::parent(file)).iter().chain(&words(ending)).any(|word| word.starts_with("backup"))
        || ending.starts_with(|c: char| c.is_ascii_digit())
        || name.ends_with('~')
}
