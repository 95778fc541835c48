//! etcd's settings: which of its flags, variables and configuration file count, in the release that runs.

use std::ops::Range;

use super::refusals::{self, FIRST, LATEST, NEVER, Version, flag_kind};
use super::resolve::Resolver;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::Program;
use crate::config::flags::FlagKind;
use crate::config::settings::{ConfigValue, KeyMap, Settings};
use crate::config::yaml::Yaml;
use crate::layout::Component;
use crate::model::{Origin, Severity};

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
    ("client-transport-security.ca-file", "ca-file"),
    (
        "client-transport-security.allowed-cn",
        "client-cert-allowed-cn",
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
    ("peer-transport-security.ca-file", "peer-ca-file"),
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

/// The keys below `*-transport-security` that only some releases have.
const KEY_RELEASES: [(&str, Range<Version>); 6] = [
    ("ca-file", FIRST..(3, 4, 0)),
    ("client-cert-file", (3, 5, 0)..NEVER),
    ("client-key-file", (3, 5, 0)..NEVER),
    ("allowed-cn", (3, 5, 14)..NEVER),
    ("allowed-hostname", (3, 5, 14)..NEVER),
    ("skip-client-san-verification", (3, 6, 0)..NEVER),
];

impl Resolver<'_> {
    /// With a configuration file, etcd ignores its variables, and only parses its flags.
    pub(super) fn etcd(&mut self, flags: Settings, variables: &Settings) -> Settings {
        let version = release(self.program, &flags);
        self.problems
            .extend(refusals::of_etcd_flags(&flags, version));
        let mut variables = Settings::from_variables(variables, "ETCD_");
        if let Some(file) = flags.get("config-file").or(variables.get("config-file")) {
            return self.etcd_file(file, version);
        }
        self.problems
            .extend(shadowed_variable(&flags, &variables, version));
        self.problems
            .extend(refusals::of_etcd_variables(&mut variables, version));
        variables.then(flags)
    }

    fn etcd_file(&mut self, name: &ConfigValue, version: Version) -> Settings {
        // Before 3.5, only the flag's default turns the gateway on.
        let has_gateway = self.program.version >= Some((3, 5, 0));
        let mut settings = Settings::default();
        settings.push(
            "enable-grpc-gateway",
            name.with_text(has_gateway.to_string()),
        );
        let Some((file, document)) = self.document(name) else {
            return settings;
        };
        let written = Settings::from_yaml(&document, ETCD_FILE, &file, None);
        for (key, flag) in ETCD_FILE {
            let Some(value) = written.all(flag).next() else {
                continue;
            };
            let last_part = key.split_once('.').map_or("", |(_, last)| last);
            let releases = KEY_RELEASES.iter().find(|(name, _)| *name == last_part);
            if let Some(why) =
                releases.and_then(|(_, releases)| refusals::outside(releases, version))
            {
                if !value.text.is_empty() {
                    self.problems.push(refusals::ignored(value, &why));
                }
                continue;
            }
            if let Some(wanted) = wanted_type(flag, document.at(key), version) {
                let why = format!("{key} must be {wanted}");
                self.problems
                    .push(refusals::refusal(Component::Etcd, value, &why));
            }
            settings.push(*flag, value.clone());
        }
        settings
    }
}

/// Without an image's tag it is taken to be recent, unless its flags show that it is not.
fn release(etcd: &Program, flags: &Settings) -> Version {
    // Red Hat's unit for etcd 3.3 and older repeats three variables as flags.
    let names = flags.iter().map(|(name, _)| name);
    let is_red_hats_unit = names.eq(["name", "data-dir", "listen-client-urls"]);
    let mut old_flags = flags.all("ca-file").chain(flags.all("peer-ca-file"));
    let runs_with_old_flag =
        old_flags.any(|flag| matches!(flag.origin, Origin::Process { pid: 1.., .. }));
    match etcd.version {
        Some(version) => version,
        None if is_red_hats_unit || runs_with_old_flag => (3, 3, u32::MAX),
        None => LATEST,
    }
}

/// What the value in the file would have to be, if it is not.
fn wanted_type(flag: &str, value: &Yaml, version: Version) -> Option<&'static str> {
    if flag_kind(Component::Etcd, flag) == FlagKind::Switch {
        (!value.is_boolean()).then_some("true or false, without quotes")
    } else if flag.contains("-allowed-") && version >= (3, 5, 15) {
        (!value.is_list()).then_some("a list, since etcd 3.5.15")
    } else {
        (value.is_list() || value.is_map()).then_some("one string")
    }
}

fn shadowed_variable(flags: &Settings, variables: &Settings, version: Version) -> Option<Problem> {
    let (name, variable) = variables
        .iter()
        .find(|(name, _)| flags.all(name).next().is_some())?;
    let message = format!(
        "{} and --{name} are both set; etcd 3.4 and later refuse to start",
        variable.origin.name()
    );
    let mut problem = Problem::in_setting(ProblemKind::ShadowedVariable, &variable.origin, message);
    if version < (3, 4, 0) {
        problem.severity = Severity::Warning;
    }
    Some(problem)
}
