//! Adds what variables and configuration files say to a program's flags, with that program's own precedence.

use std::sync::Arc;

use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::Program;
use crate::config::path;
use crate::config::settings::{ConfigValue, KeyMap, Settings};
use crate::layout::Component;
use crate::model::Severity;
use crate::snapshot::{Entry, View};

const ETCD_FILE: KeyMap = &[
    ("name", "name"),
    ("data-dir", "data-dir"),
    ("listen-client-urls", "listen-client-urls"),
    ("advertise-client-urls", "advertise-client-urls"),
    ("listen-peer-urls", "listen-peer-urls"),
    ("initial-advertise-peer-urls", "initial-advertise-peer-urls"),
    ("initial-cluster", "initial-cluster"),
    ("enable-grpc-gateway", "enable-grpc-gateway"),
    ("client-transport-security.cert-file", "cert-file"),
    ("client-transport-security.key-file", "key-file"),
    (
        "client-transport-security.client-cert-file",
        "client-cert-file",
    ),
    (
        "client-transport-security.client-key-file",
        "client-key-file",
    ),
    (
        "client-transport-security.client-cert-auth",
        "client-cert-auth",
    ),
    (
        "client-transport-security.trusted-ca-file",
        "trusted-ca-file",
    ),
    ("client-transport-security.auto-tls", "auto-tls"),
    (
        "client-transport-security.allowed-hostname",
        "client-cert-allowed-hostname",
    ),
    ("peer-transport-security.cert-file", "peer-cert-file"),
    ("peer-transport-security.key-file", "peer-key-file"),
    (
        "peer-transport-security.client-cert-file",
        "peer-client-cert-file",
    ),
    (
        "peer-transport-security.client-key-file",
        "peer-client-key-file",
    ),
    (
        "peer-transport-security.client-cert-auth",
        "peer-client-cert-auth",
    ),
    (
        "peer-transport-security.trusted-ca-file",
        "peer-trusted-ca-file",
    ),
    ("peer-transport-security.auto-tls", "peer-auto-tls"),
    ("peer-transport-security.allowed-cn", "peer-cert-allowed-cn"),
    (
        "peer-transport-security.allowed-hostname",
        "peer-cert-allowed-hostname",
    ),
    (
        "peer-transport-security.skip-client-san-verification",
        "peer-skip-client-san-verification",
    ),
];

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
        let flags = std::mem::take(&mut self.settings);
        let mut resolver = Resolver {
            program: self,
            view,
            problems: Vec::new(),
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

struct Resolver<'a> {
    program: &'a Program,
    view: &'a View<'a>,
    problems: Vec<Problem>,
}

impl Resolver<'_> {
    /// With a configuration file, etcd ignores its flags and variables.
    fn etcd(&mut self, flags: Settings, variables: &Settings) -> Settings {
        let variables = Settings::from_variables(variables, "ETCD_");
        let Some(file) = flags.get("config-file").or(variables.get("config-file")) else {
            self.problems
                .extend(shadowed_variable(self.program, &flags, &variables));
            return variables.then(flags);
        };
        // Before 3.5, only the flag's default turns the gateway on.
        let has_gateway = self.program.version >= Some((3, 5, 0));
        let mut defaults = Settings::default();
        defaults.push(
            "enable-grpc-gateway",
            file.with_text(has_gateway.to_string()),
        );
        defaults.then(self.read(file, ETCD_FILE, None))
    }

    /// Flags win over drop-ins, and drop-ins over the file.
    fn kubelet(&mut self, flags: Settings) -> Settings {
        let Some(file) = flags.get("config") else {
            return flags;
        };
        let mut files = vec![file.clone()];
        if let Some(folder) = flags.get("config-dir") {
            for name in self.view.list(&path::join("/", &folder.text)) {
                if name.ends_with(".conf") {
                    files.push(folder.with_text(path::join(&folder.text, &name)));
                }
            }
        }
        let mut settings = Settings::default();
        settings.push("anonymous-auth", file.with_text("false"));
        for file in &files {
            settings = settings.then(self.read(file, KUBELET_FILE, Some(path::parent(&file.text))));
        }
        settings.then(flags)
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
        let Some(file) = self.program.host_path(&name.text).map(Arc::<str>::from) else {
            return Settings::default();
        };
        match self.view.launcher(&file) {
            Entry::File(found) => match found.content.yaml() {
                Ok(document) => return Settings::from_yaml(document, keys, &file, base),
                Err(flaw) => self
                    .problems
                    .push(Problem::of_flaw(flaw, &file, &name.origin)),
            },
            entry => self
                .problems
                .extend(Problem::of_entry(&entry, &file, &name.origin)),
        }
        Settings::default()
    }
}

fn shadowed_variable(etcd: &Program, flags: &Settings, variables: &Settings) -> Option<Problem> {
    let (name, variable) = variables
        .iter()
        .find(|(name, _)| flags.all(name).next().is_some())?;
    let message = format!(
        "{} and --{name} are both set; etcd 3.4 and later refuse to start",
        variable.origin.name()
    );
    let mut problem = Problem::in_setting(ProblemKind::ShadowedVariable, &variable.origin, message);
    let is_before_3_4 = match etcd.version {
        Some(version) => version < (3, 4, 0),
        None => is_red_hats_unit(flags),
    };
    if is_before_3_4 {
        problem.severity = Severity::Warning;
    }
    Some(problem)
}

/// Red Hat's unit for etcd 3.3 and older repeats three variables as flags.
fn is_red_hats_unit(flags: &Settings) -> bool {
    let names = flags.iter().map(|(name, _)| name);
    names.eq(["name", "data-dir", "listen-client-urls"])
}
