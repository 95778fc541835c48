//! Adds what variables and configuration files say to a program's flags, with that program's own precedence.

use std::sync::Arc;

use super::refusals;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::Program;
use crate::config::path;
use crate::config::settings::{ConfigValue, KeyMap, Settings};
use crate::config::value::without_secrets;
use crate::config::yaml::Yaml;
use crate::layout::Component;
use crate::snapshot::{Entry, View};
use crate::x509::FlawKind;

const MAX_DROP_INS: usize = 1_000;
const MAX_DROP_IN_DEPTH: usize = 8;
const KUBELET_KIND: &str = "KubeletConfiguration";

const KUBELET_FILE: KeyMap = &[
    ("authentication.x509.clientCAFile", "client-ca-file"),
    ("authentication.anonymous.enabled", "anonymous-auth"),
    ("tlsCertFile", "tls-cert-file"),
    ("tlsPrivateKeyFile", "tls-private-key-file"),
    ("serverTLSBootstrap", "rotate-server-certificates"),
    ("rotateCertificates", "rotate-certificates"),
    ("staticPodPath", "pod-manifest-path"),
    ("clusterDomain", "cluster-domain"),
    ("address", "address"),
    ("port", "port"),
];

const CLIENT_FILE: KeyMap = &[("clientConnection.kubeconfig", "kubeconfig")];

impl Program {
    /// Before the call, its settings are its flags alone. Returns what is wrong with the rest.
    pub(super) fn resolve(&mut self, variables: &Settings, view: &View) -> Vec<Problem> {
        self.take_versions(view.node.versions);
        let mut flags = std::mem::take(&mut self.settings);
        let refusal = refusals::of_command_line(self.kind, &flags);
        flags.slips.clear();
        let mut resolver = Resolver {
            program: self,
            view,
            problems: Vec::from_iter(refusal),
        };
        let settings = match self.kind {
            Component::Etcd => resolver.etcd(flags, variables),
            Component::Kubelet => resolver.kubelet(flags),
            Component::Scheduler | Component::Proxy => resolver.scheduler_or_proxy(flags),
            _ => flags,
        };
        let problems = resolver.problems;
        self.settings = settings;
        problems
    }
}

pub(super) struct Resolver<'a> {
    pub program: &'a Program,
    view: &'a View<'a>,
    pub problems: Vec<Problem>,
}

impl Resolver<'_> {
    /// Flags win over drop-ins, and drop-ins over the file.
    fn kubelet(&mut self, flags: Settings) -> Settings {
        let mut settings = Settings::default();
        if let Some(file) = flags.get("config") {
            settings.push("anonymous-auth", file.with_text("false"));
            let absolute = path::join(&self.program.working_directory, &file.text);
            settings = settings.then(self.read(file, KUBELET_FILE, Some(path::parent(&absolute))));
        }
        let mut drop_ins = Vec::new();
        if let Some(folder) = flags.get("config-dir") {
            self.find_drop_ins(folder, 0, &mut drop_ins);
        }
        for name in drop_ins.iter().filter(|name| name.text.ends_with(".conf")) {
            let Some((file, document)) = self.document(name) else {
                continue;
            };
            if document.get("kind").text() != Some(KUBELET_KIND) || !document.has("apiVersion") {
                let message = format!(
                    "lacks apiVersion or `kind: {KUBELET_KIND}`, so the kubelet does not start"
                );
                let kind = ProblemKind::Malformed(FlawKind::Invalid);
                self.problems
                    .push(Problem::new(kind, &file, message, &name.origin));
            }
            // A drop-in is a merge patch, in which null brings back the default.
            for (key, flag) in KUBELET_FILE {
                if is_reset(&document, key) {
                    let default = if *flag == "anonymous-auth" {
                        "false"
                    } else {
                        ""
                    };
                    settings.push(*flag, name.with_text(default));
                }
            }
            // Unlike those of the main file, its relative paths start from the working directory.
            settings = settings.then(Settings::from_yaml(&document, KUBELET_FILE, &file, None));
        }
        settings.then(flags)
    }

    /// Adds all that lies below `folder`, in the kubelet's order: by name, and a subfolder's files in its place.
    fn find_drop_ins(&mut self, folder: &ConfigValue, depth: usize, found: &mut Vec<ConfigValue>) {
        let Some(on_host) = self.program.host_path(&folder.text) else {
            return;
        };
        let mut names = self.view.list(&on_host);
        names.sort_by(|a, b| a.trim_end_matches('/').cmp(b.trim_end_matches('/')));
        for name in names {
            if depth > MAX_DROP_IN_DEPTH || found.len() >= MAX_DROP_INS {
                let why = format!(
                    "it holds more than {MAX_DROP_INS} names or {MAX_DROP_IN_DEPTH} levels"
                );
                self.problems
                    .push(Problem::unreadable(&on_host, &why, &folder.origin));
                return;
            }
            let entry = folder.with_text(format!("{}/{name}", folder.text.trim_end_matches('/')));
            found.push(entry.clone());
            if name.ends_with('/') {
                self.find_drop_ins(&entry, depth + 1, found);
            }
        }
    }

    /// Here the file wins over the flag.
    fn scheduler_or_proxy(&mut self, flags: Settings) -> Settings {
        let Some(file) = flags.get("config") else {
            return flags;
        };
        let from_file = self.read(file, CLIENT_FILE, None);
        flags.then(from_file)
    }

    /// Relative paths in the file start from `base`, or else from the working directory.
    fn read(&mut self, name: &ConfigValue, keys: KeyMap, base: Option<&str>) -> Settings {
        match self.document(name) {
            Some((file, document)) => Settings::from_yaml(&document, keys, &file, base),
            None => Settings::default(),
        }
    }

    /// A settings file's path on the host, and its content.
    pub fn document(&mut self, name: &ConfigValue) -> Option<(Arc<str>, Yaml)> {
        let Some(file) = self.program.host_path(&name.text).map(Arc::<str>::from) else {
            let message = format!(
                "names {}, which no volume brings into the container",
                without_secrets(&name.text)
            );
            // The image may hold it, so this is no fault of the cluster.
            let problem = Problem::in_setting(ProblemKind::Unreadable, &name.origin, message);
            self.problems.push(problem);
            return None;
        };
        match self.view.launcher(&file) {
            Entry::File(found) => match found.content.yaml() {
                Ok(document) => return Some((file, document.clone())),
                Err(flaw) => self
                    .problems
                    .push(Problem::of_flaw(flaw, &file, &name.origin)),
            },
            entry => self
                .problems
                .extend(Problem::of_entry(&entry, &file, &name.origin)),
        }
        None
    }
}

/// Whether the key at a dotted path, or one above it, is written as null.
fn is_reset(document: &Yaml, key: &str) -> bool {
    let ends = key.match_indices('.').map(|(dot, _)| dot);
    let mut paths = ends.map(|end| &key[..end]).chain([key]);
    paths.any(|path| document.has(path) && document.at(path).is_null())
}
