//! The one program through which k3s or RKE2 starts every component, and how its options become their flags.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::component::Component;
use crate::config::environment::Budget;
use crate::config::settings::{ConfigValue, KeyMap, Settings};
use crate::config::yaml::Yaml;
use crate::model::Origin;

/// The options that kubepki reads. Others may hold secrets, and are not kept.
const OPTIONS: &[&str] = &[
    "advertise-address",
    "apiserver-bind-address",
    "apiserver-port",
    "cluster-domain",
    "data-dir",
    "datastore-cafile",
    "datastore-certfile",
    "datastore-endpoint",
    "datastore-keyfile",
    "disable-agent",
    "disable-apiserver",
    "disable-controller-manager",
    "disable-etcd",
    "disable-scheduler",
    "https-listen-port",
    "kube-apiserver-arg",
    "kube-controller-manager-arg",
    "kube-scheduler-arg",
    "kubelet-arg",
    "node-ip",
    "node-name",
    "service-cidr",
    "tls-san",
    "with-node-id",
    "write-kubeconfig",
];

const SHORT_OPTIONS: KeyMap = &[
    ("d", "data-dir"),
    ("i", "node-ip"),
    ("o", "write-kubeconfig"),
];

/// Each variable without its prefix, and the option that it sets.
const VARIABLES: KeyMap = &[
    ("DATA_DIR", "data-dir"),
    ("DATASTORE_CAFILE", "datastore-cafile"),
    ("DATASTORE_CERTFILE", "datastore-certfile"),
    ("DATASTORE_ENDPOINT", "datastore-endpoint"),
    ("DATASTORE_KEYFILE", "datastore-keyfile"),
    ("KUBECONFIG_OUTPUT", "write-kubeconfig"),
    ("NODE_NAME", "node-name"),
];

/// The options that move files, and the table's variables for those.
const PATHS: KeyMap = &[("data-dir", "{data}"), ("write-kubeconfig", "{kubeconfig}")];

const EXTERNAL_ETCD: KeyMap = &[
    ("datastore-endpoint", "etcd-servers"),
    ("datastore-cafile", "etcd-cafile"),
    ("datastore-certfile", "etcd-certfile"),
    ("datastore-keyfile", "etcd-keyfile"),
];

/// Its table must have the variables `{data}`, `{kubeconfig}` and `{unit}`.
#[derive(Debug)]
pub(crate) struct Supervisor {
    /// The name of its binary. The names of its units start with it.
    pub program: &'static str,
    pub variable_prefix: &'static str,
    pub config_file: &'static str,
    /// Only a server has this file.
    pub server_marker: &'static str,
    /// What `{unit}` stands for on an agent whose unit was not found.
    pub agent_unit: &'static str,
}

/// A supervisor as a unit starts it.
#[derive(Default)]
pub(crate) struct Invocation {
    pub is_agent: bool,
    flags: Settings,
    variables: Settings,
}

impl Supervisor {
    /// Every node has this folder once the supervisor has run, wherever its data is.
    pub const HOME: &str = "/etc/rancher";
    pub const NODE_ID_FILE: &str = "/etc/rancher/node/id";
    pub const UNIT_VARIABLE: &str = "{unit}";

    /// `None` unless the command runs a server or an agent.
    pub fn invocation(&self, command: &[ConfigValue], variables: Settings) -> Option<Invocation> {
        let is_program = |word: &ConfigValue| word.text.rsplit('/').next() == Some(self.program);
        let arguments = &command[command.iter().position(is_program)? + 1..];
        let is_role = |word: &&ConfigValue| matches!(&*word.text, "server" | "agent");
        Some(Invocation {
            is_agent: arguments.iter().find(is_role)?.text == "agent",
            flags: Settings::from_flags(&with_attached_flags(arguments)),
            variables,
        })
    }

    /// The file that was named in place of the usual one. Here alone, the variable wins over the flag.
    pub fn named_config_file<'i>(&self, invocation: &'i Invocation) -> Option<&'i ConfigValue> {
        let variable = format!("{}CONFIG_FILE", self.variable_prefix);
        let flags = &invocation.flags;
        let by_flag = flags.get("config").or(flags.get("c"));
        invocation.variables.get(&variable).or(by_flag)
    }

    /// Whether a file of this name in `config.yaml.d` is read.
    pub fn is_drop_in(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        name.ends_with(".yaml") || name.ends_with(".yml")
    }
}

/// The value of `--kubelet-arg` and its like may start with dashes itself.
fn with_attached_flags(arguments: &[ConfigValue]) -> Vec<ConfigValue> {
    let mut joined = Vec::new();
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word.text.starts_with('-')
            && word.text.ends_with("-arg")
            && let Some(value) = words.next()
        {
            joined.push(value.with_text(format!("{}={}", word.text, value.text)));
        } else {
            joined.push(word.clone());
        }
    }
    joined
}

/// What a supervisor was told on one node.
#[derive(Debug, Default)]
pub(crate) struct Options {
    /// An option that takes one value has the last of these.
    values: BTreeMap<&'static str, Vec<ConfigValue>>,
    is_agent: bool,
    /// Its command line and all its files were read, so an option that is not here has its default.
    pub is_complete: bool,
    /// What [`Supervisor::NODE_ID_FILE`] holds.
    pub node_id: Option<String>,
}

fn known_option(name: &str) -> Option<&'static str> {
    match SHORT_OPTIONS.iter().find(|(short, _)| *short == name) {
        Some((_, option)) => Some(option),
        None => OPTIONS.iter().copied().find(|option| *option == name),
    }
}

impl Options {
    /// Adds the next configuration file. A key replaces what earlier files said, unless it ends with `+`.
    pub fn add_file(&mut self, document: &Yaml, file: &Arc<str>, budget: &Budget) {
        for (key, value) in document.entries() {
            let Some(option) = known_option(key.strip_suffix('+').unwrap_or(key)) else {
                continue;
            };
            let values = self.values.entry(option).or_default();
            if !key.ends_with('+') {
                values.clear();
            }
            for item in value.items().iter().chain([value]) {
                if let Some(text) = item.text().and_then(|text| budget.spend(text)) {
                    values.push(ConfigValue::new(
                        text,
                        Origin::written(file, item.span, key),
                    ));
                }
            }
        }
    }

    /// Call it after the files. Flags follow what those say, and a variable counts only where nothing else does.
    pub fn add_invocation(&mut self, supervisor: &Supervisor, invocation: &Invocation) {
        self.is_agent = invocation.is_agent;
        for (name, value) in invocation.flags.iter() {
            if let Some(option) = known_option(name) {
                self.values.entry(option).or_default().push(value.clone());
            }
        }
        for (name, option) in VARIABLES {
            let name = format!("{}{name}", supervisor.variable_prefix);
            if let Some(value) = invocation.variables.get(&name) {
                self.values.entry(option).or_insert(vec![value.clone()]);
            }
        }
    }

    fn all(&self, option: &str) -> &[ConfigValue] {
        self.values.get(option).map_or(&[], Vec::as_slice)
    }

    fn get(&self, option: &str) -> Option<&ConfigValue> {
        let last = self.all(option).last()?;
        (!last.text.is_empty()).then_some(last)
    }

    pub fn is_on(&self, option: &str) -> bool {
        self.get(option).is_some_and(|value| {
            let text = value.text.to_ascii_lowercase();
            matches!(text.as_str(), "1" | "t" | "true" | "y" | "yes" | "on")
        })
    }

    /// The table's variables that options give other values.
    pub fn paths(&self) -> impl Iterator<Item = (&'static str, &ConfigValue)> {
        let paths = PATHS.iter();
        paths.filter_map(|(option, variable)| Some((*variable, self.get(option)?)))
    }

    /// A component that was turned off leaves its files behind.
    pub fn runs(&self, kind: Component) -> bool {
        let switch = match kind {
            Component::Kubelet => return !self.is_on("disable-agent"),
            Component::Proxy | Component::EtcdClient | Component::InPod => return true,
            Component::Etcd => "disable-etcd",
            Component::ApiServer => "disable-apiserver",
            Component::ControllerManager => "disable-controller-manager",
            Component::Scheduler => "disable-scheduler",
        };
        !self.is_agent && !self.is_on(switch)
    }

    /// The setting that names a datastore other than etcd. The supervisor's own code dials that one.
    pub fn other_datastore(&self) -> Option<&ConfigValue> {
        let endpoint = self.get("datastore-endpoint")?;
        (!self.is_agent && !endpoint.text.starts_with("http")).then_some(endpoint)
    }

    /// The flags that the options give a component. `guess` is the origin of a default that may not hold.
    pub fn flags(&self, kind: Component, host_name: &str, guess: &Origin) -> Settings {
        match kind {
            Component::ApiServer => self.api_server_flags(guess),
            Component::Kubelet => self.kubelet_flags(host_name),
            _ => Settings::default(),
        }
    }

    fn api_server_flags(&self, guess: &Origin) -> Settings {
        let mut flags = Settings::default();
        for name in self
            .all("tls-san")
            .iter()
            .chain(self.get("advertise-address"))
        {
            flags.push("tls-san", name.clone());
        }
        flags.push("service-cluster-ip-range", self.service_range(guess));
        if let Some(port) = self.api_server_port() {
            flags.push("secure-port", port);
        }
        if let Some(address) = self.get("apiserver-bind-address") {
            flags.push("bind-address", address.clone());
        }
        if self.get("datastore-endpoint").is_some() && self.other_datastore().is_none() {
            for (option, flag) in EXTERNAL_ETCD {
                if let Some(value) = self.get(option) {
                    flags.push(*flag, value.clone());
                }
            }
        }
        flags
    }

    /// Unless it is set, it is the port after the supervisor's own.
    fn api_server_port(&self) -> Option<ConfigValue> {
        if let Some(port) = self.get("apiserver-port") {
            return Some(port.clone());
        }
        let own = self.get("https-listen-port")?;
        let port = own.text.parse::<u16>().ok()?.checked_add(1)?;
        Some(own.with_text(port.to_string()))
    }

    /// Of several ranges, the first holds the `kubernetes` Service.
    fn service_range(&self, guess: &Origin) -> ConfigValue {
        if let Some(range) = self.all("service-cidr").first() {
            return range.clone();
        }
        let first_address = self
            .all("node-ip")
            .iter()
            .flat_map(ConfigValue::list)
            .next();
        let range = match first_address {
            Some(address) if address.contains(':') => "fd00:43::/112",
            _ => "10.43.0.0/16",
        };
        if self.is_complete {
            ConfigValue::new(range, Origin::default_of("the default of service-cidr"))
        } else {
            ConfigValue::new(range, guess.clone())
        }
    }

    fn kubelet_flags(&self, host_name: &str) -> Settings {
        let mut flags = Settings::default();
        if let Some(address) = self.all("node-ip").first() {
            flags.push("node-ip", address.clone());
        }
        if let Some(domain) = self.get("cluster-domain") {
            flags.push("cluster-domain", domain.clone());
        }
        let name = self.get("node-name");
        let with_id = self
            .get("with-node-id")
            .filter(|_| self.is_on("with-node-id"));
        match (with_id, &self.node_id, name) {
            (Some(setting), Some(id), _) => {
                let base = name.map_or(host_name, |name| &name.text);
                flags.push(
                    "hostname-override",
                    setting.with_text(format!("{base}-{id}")),
                );
            }
            // The id is drawn at the next start. As under a cloud provider, no file tells the node's name.
            (Some(setting), None, _) => flags.push("cloud-provider", setting.with_text("external")),
            (None, _, Some(name)) => flags.push("hostname-override", name.clone()),
            (None, _, None) => {}
        }
        flags
    }

    /// Applies `kubelet-arg` or its like. `name=value` replaces a flag; `name+=value` follows it, and `name-=value`
    /// goes before it.
    pub fn with_extra_flags(&self, kind: Component, flags: Settings) -> Settings {
        let mut before = Settings::default();
        let mut instead = Settings::default();
        let mut after = Settings::default();
        for argument in self.all(&format!("{}-arg", kind.name())) {
            let text = argument.text.trim_start_matches('-');
            let (marked_name, value) = text.split_once('=').unwrap_or((text, "true"));
            let name = marked_name.trim_end_matches(['+', '-']);
            let place = match marked_name.chars().last() {
                Some('+') => &mut after,
                Some('-') => &mut before,
                _ => &mut instead,
            };
            let origin = argument.origin.named(format!("--{name}"));
            place.push(name, ConfigValue::new(value, origin));
        }
        before.then(flags.replaced_by(instead)).then(after)
    }
}
