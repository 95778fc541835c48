//! A component as it is started: its settings after each program's own precedence, and how it sees the disk.

use std::sync::Arc;

use super::Problem;
use super::known::is_known;
use crate::config::container::PodName;
use crate::config::origin::Origin;
use crate::config::settings::{KeyMap, Settings, Word};
use crate::config::{environment, path};
use crate::layout::Kind;
use crate::snapshot::{Entry, View};
use crate::x509::Go;
use crate::{Rule, Severity};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Launch {
    StaticPod(Arc<str>),
    Unit(String),
    /// Restarted by this shell command.
    Command(String),
    /// Seen only as a running process, or never kept running.
    Unmanaged,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub kind: Kind,
    pub name: Arc<str>,
    pub launch: Launch,
    pub pod: Option<PodName>,
    pub settings: Settings,
    /// For a container: each path inside, and the host's path behind it.
    pub mounts: Option<Vec<(String, String)>>,
    pub working_directory: String,
    pub version: Option<(u32, u32, u32)>,
    pub user: Option<String>,
    /// Its settings come from an installer's table, not from the node.
    pub is_assumed: bool,
}

/// Programs that run the rest of their command line.
const WRAPPERS: &[&str] = &[
    "chrt",
    "dumb-init",
    "env",
    "exec",
    "flock",
    "go-runner",
    "gosu",
    "ionice",
    "nice",
    "nohup",
    "nsenter",
    "numactl",
    "setpriv",
    "stdbuf",
    "sudo",
    "taskset",
    "tini",
];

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
    ("client-transport-security.client-cert-file", "client-cert-file"),
    ("client-transport-security.client-key-file", "client-key-file"),
    ("client-transport-security.client-cert-auth", "client-cert-auth"),
    ("client-transport-security.trusted-ca-file", "trusted-ca-file"),
    ("client-transport-security.auto-tls", "auto-tls"),
    ("client-transport-security.allowed-hostname", "client-cert-allowed-hostname"),
    ("peer-transport-security.cert-file", "peer-cert-file"),
    ("peer-transport-security.key-file", "peer-key-file"),
    ("peer-transport-security.client-cert-file", "peer-client-cert-file"),
    ("peer-transport-security.client-key-file", "peer-client-key-file"),
    ("peer-transport-security.client-cert-auth", "peer-client-cert-auth"),
    ("peer-transport-security.trusted-ca-file", "peer-trusted-ca-file"),
    ("peer-transport-security.auto-tls", "peer-auto-tls"),
    ("peer-transport-security.allowed-cn", "peer-cert-allowed-cn"),
    ("peer-transport-security.allowed-hostname", "peer-cert-allowed-hostname"),
    ("peer-transport-security.skip-client-san-verification", "peer-skip-client-san-verification"),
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
    pub fn new(kind: Kind, launch: Launch, settings: Settings) -> Program {
        let (name, working_directory) = (kind.name().into(), "/".into());
        Program {
            kind,
            name,
            launch,
            pod: None,
            settings,
            mounts: None,
            working_directory,
            version: None,
            user: None,
            is_assumed: false,
        }
    }

    /// Finds a known program in a command line, behind wrappers such as `sh -c`, `nice` or `hyperkube`.
    pub fn recognise(command: &[Word], variables: &mut Settings) -> Option<(Kind, Settings)> {
        for (index, word) in command.iter().enumerate() {
            let name = path::file_name(&word.text);
            let before = index.checked_sub(1).map_or("", |index| path::file_name(&command[index].text));
            let is_named = |kind: &Kind| {
                kind.name() == name || before == "hyperkube" && kind.name().ends_with(&format!("-{name}"))
            };
            let is_option_value = before.starts_with('-') && before != "--" && !before.contains('=');
            // `systemctl restart kubelet` starts no kubelet itself.
            let is_run = index == 0
                || word.text.contains("bin/")
                || WRAPPERS.contains(&path::file_name(&command[0].text))
                || before == "hyperkube";
            if let Some(kind) = Kind::SERVERS
                .into_iter()
                .find(is_named)
                .filter(|_| is_run && !word.text.contains('=') && !is_option_value)
            {
                let is_server =
                    command.get(index + 1).is_none_or(|next| !matches!(&*next.text, "gateway" | "grpc-proxy"));
                return is_server.then(|| (kind, Settings::from_flags(&command[index + 1..])));
            }
            if index >= 2
                && before.starts_with('-')
                && before.ends_with('c')
                && command[..index].iter().any(|w| w.text.ends_with("sh"))
            {
                let script = environment::inline_shell(word, variables);
                return script.iter().find_map(|inner| Program::recognise(inner, variables));
            }
        }
        None
    }

    /// Adds what the environment and a configuration file say, as this program would.
    pub fn resolve(&mut self, variables: &Settings, view: &View, problems: &mut Vec<Problem>) {
        let flags = std::mem::take(&mut self.settings);
        self.settings = match self.kind {
            Kind::Etcd => {
                let from_variables = Settings::from_variables(variables, "ETCD_");
                match flags.get("config-file").or(from_variables.get("config-file")) {
                    Some(file) => {
                        // Before 3.5, only the flag's default turns the gateway on.
                        let mut defaults = Settings::default();
                        defaults
                            .push("enable-grpc-gateway", file.with_text((self.version >= Some((3, 5, 0))).to_string()));
                        defaults.then(self.read(file, ETCD_FILE, false, view, problems).unwrap_or_default())
                    }
                    None => {
                        problems.extend(self.shadowed_variables(&flags, &from_variables));
                        from_variables.then(flags)
                    }
                }
            }
            Kind::Kubelet => match flags.get("config") {
                Some(file) => {
                    let mut defaults = Settings::default();
                    defaults.push("anonymous-auth", file.with_text("false"));
                    let mut read =
                        |file: &Word| self.read(file, KUBELET_FILE, true, view, problems).unwrap_or_default();
                    let mut settings = defaults.then(read(file));
                    if let Some(folder) = flags.get("config-dir") {
                        for name in
                            view.list(&path::join("/", &folder.text)).iter().filter(|name| name.ends_with(".conf"))
                        {
                            settings = settings.then(read(&folder.with_text(path::join(&folder.text, name))));
                        }
                    }
                    settings.then(flags)
                }
                None => flags,
            },
            // Here the file wins over the flag.
            Kind::Scheduler | Kind::Proxy => match flags.get("config") {
                Some(file) => {
                    let from_file = self.read(file, CLIENT_FILE, false, view, problems).unwrap_or_default();
                    flags.then(from_file)
                }
                None => flags,
            },
            _ => flags,
        };
    }

    fn shadowed_variables(&self, flags: &Settings, variables: &Settings) -> Option<Problem> {
        let (name, variable) = variables.iter().find(|(name, _)| flags.all(name).next().is_some())?;
        let message =
            format!("{} and --{name} are both set; etcd 3.4 and later refuse to start", variable.origin.name());
        let severity = if self.version.is_some_and(|version| version >= (3, 4, 0))
            || self.version.is_none() && !self.is_rhel_style(flags)
        {
            Severity::Error
        } else {
            Severity::Warning
        };
        Some(Problem {
            severity,
            ..Problem::in_setting(Rule::ConfigConflict, "shadowed-variable", &variable.origin, message)
        })
    }

    /// Red Hat's unit for etcd 3.3 and older repeats three variables as flags.
    fn is_rhel_style(&self, flags: &Settings) -> bool {
        flags.iter().map(|(name, _)| name).eq(["name", "data-dir", "listen-client-urls"])
    }

    fn read(
        &self,
        file: &Word,
        keys: KeyMap,
        relative: bool,
        view: &View,
        problems: &mut Vec<Problem>,
    ) -> Option<Settings> {
        let host_path: Arc<str> = self.host_path(&file.text)?.into();
        let entry = view.launcher(&host_path);
        let Entry::File(found) = &entry else {
            problems.extend(Problem::of_entry(&entry, &host_path, &file.origin));
            return None;
        };
        let flawed = |flaw| problems.push(Problem::of_flaw(flaw, &host_path, &file.origin));
        let document = found.content.yaml().map_err(flawed).ok()?;
        Some(Settings::from_yaml(document, keys, &host_path, relative.then(|| path::parent(&file.text))))
    }

    /// Where the host keeps the file that this program calls `inside`; `None` if no mount leads there.
    pub fn host_path(&self, inside: &str) -> Option<String> {
        let inside = path::join(&self.working_directory, inside);
        let Some(mounts) = &self.mounts else { return Some(inside) };
        let behind =
            mounts.iter().filter_map(|(mount, outside)| Some((mount.len(), outside, path::below(&inside, mount)?)));
        behind.max_by_key(|(depth, ..)| *depth).map(|(_, outside, rest)| path::join("/", &format!("{outside}{rest}")))
    }

    /// What this program would call the host's file `outside`; `None` if no mount leads there.
    pub fn inside_path(&self, outside: &str) -> Option<String> {
        let Some(mounts) = &self.mounts else { return Some(outside.into()) };
        let mut names = mounts
            .iter()
            .filter_map(|(mount, source)| Some(path::join("/", &format!("{mount}{}", path::below(outside, source)?))));
        names.find(|inside| self.host_path(inside).as_deref() == Some(outside))
    }

    pub fn go(&self) -> Go {
        match (self.kind, self.version) {
            (Kind::Etcd | Kind::EtcdClient, Some(version @ (2 | 3, ..))) => Go::of_etcd(version),
            (_, Some((1, minor, _))) => Go::of_kubernetes(minor),
            _ => Go::ASSUMED,
        }
    }

    pub fn is_at_least(&self, version: (u32, u32, u32)) -> bool {
        self.version.is_none_or(|own| own >= version)
    }

    /// Where the last of the settings that kubepki reads is written.
    pub fn origin(&self) -> Origin {
        for (name, value) in self.settings.iter().rev() {
            if value.origin.as_written().is_some() && is_known(self.kind, name) {
                return value.origin.clone();
            }
        }
        Origin::default_of(&*self.name)
    }

    /// Tells apart two members on one node, and joins two descriptions of one member.
    pub fn identity(&self) -> (Kind, Option<u16>, &str) {
        let port = self.settings.get("listen-client-urls").and_then(|urls| urls.urls().next()).map(|url| url.port);
        (self.kind, port.filter(|port| *port != 2379), if self.kind == Kind::EtcdClient { &self.name } else { "" })
    }
}
