//! The flags and variables for which a component does not start, and those that its release does not have.

use std::ops::Range;

use crate::cluster::known::is_known;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::config::flags::{FlagKind, SlipKind, is_boolean};
use crate::config::settings::{ConfigValue, Settings};
use crate::layout::Component;

pub(super) type Version = (u32, u32, u32);

pub(super) const FIRST: Version = (0, 0, 0);
/// Later than every release. A program of unknown version is taken for this.
pub(super) const LATEST: Version = (u32::MAX, 0, 0);
pub(super) const NEVER: Version = (u32::MAX, 0, 1);

/// Those of 3.2 to 3.7.
const ETCD_SWITCHES: &[&str] = &[
    "auto-tls",
    "client-cert-auth",
    "debug",
    "discovery-insecure-skip-tls-verify",
    "discovery-insecure-transport",
    "enable-distributed-tracing",
    "enable-grpc-gateway",
    "enable-log-rotation",
    "enable-pprof",
    "enable-v2",
    "experimental-compact-hash-check-enabled",
    "experimental-enable-distributed-tracing",
    "experimental-enable-lease-checkpoint",
    "experimental-enable-lease-checkpoint-persist",
    "experimental-initial-corrupt-check",
    "experimental-memory-mlock",
    "experimental-peer-skip-client-san-verification",
    "experimental-stop-grpc-service-on-defrag",
    "experimental-txn-mode-write-with-shared-buffer",
    "force-new-cluster",
    "initial-election-tick-advance",
    "memory-mlock",
    "next-cluster-version-compatible",
    "peer-auto-tls",
    "peer-client-cert-auth",
    "peer-skip-client-san-verification",
    "pre-vote",
    "socket-reuse-address",
    "socket-reuse-port",
    "strict-reconfig-check",
    "unsafe-no-fsync",
];

/// Those that kubepki reads.
const KUBERNETES_SWITCHES: [&str; 3] = [
    "anonymous-auth",
    "rotate-certificates",
    "rotate-server-certificates",
];

/// The flags about TLS that only some releases of etcd have.
const ETCD_RELEASES: [(&str, Range<Version>); 10] = [
    ("ca-file", FIRST..(3, 4, 0)),
    ("peer-ca-file", FIRST..(3, 4, 0)),
    ("peer-cert-allowed-cn", (3, 3, 0)..NEVER),
    ("peer-cert-allowed-hostname", (3, 4, 0)..NEVER),
    ("client-cert-allowed-hostname", (3, 4, 0)..NEVER),
    ("client-cert-file", (3, 5, 0)..NEVER),
    ("client-key-file", (3, 5, 0)..NEVER),
    ("peer-client-cert-file", (3, 5, 0)..NEVER),
    ("peer-client-key-file", (3, 5, 0)..NEVER),
    ("peer-skip-client-san-verification", (3, 6, 0)..NEVER),
];

pub(super) fn flag_kind(kind: Component, name: &str) -> FlagKind {
    let switches = match kind {
        Component::Etcd => ETCD_SWITCHES,
        _ => &KUBERNETES_SWITCHES,
    };
    if switches.contains(&name) {
        FlagKind::Switch
    } else if is_known(kind, name) {
        FlagKind::Valued
    } else {
        FlagKind::Unknown
    }
}

/// The first slip in a command line. A misplaced word may be a password, so none is quoted.
pub(super) fn of_command_line(kind: Component, flags: &Settings) -> Option<Problem> {
    let passes_over_empty_words = !matches!(kind, Component::Etcd | Component::Kubelet);
    let mut slips = flags.slips.iter();
    let slip = slips.find(|slip| {
        !(passes_over_empty_words && slip.word.text.is_empty() && slip.kind == SlipKind::Stray)
    })?;
    let why = match &slip.kind {
        SlipKind::Stray => "a word of its command line is neither a flag nor a flag's value".into(),
        SlipKind::AfterSwitch(name) => {
            format!("a word follows --{name}, which takes a value only as in --{name}=false")
        }
        SlipKind::NotBoolean(name) => format!("--{name} takes only true or false"),
        SlipKind::NoValue(name) => format!("--{name} has no value"),
    };
    let mut word = slip.word.clone();
    word.origin = word.origin.named(match &slip.kind {
        SlipKind::Stray => "the command line".into(),
        SlipKind::AfterSwitch(name) | SlipKind::NotBoolean(name) | SlipKind::NoValue(name) => {
            format!("--{name}")
        }
    });
    Some(refusal(kind, &word, &why))
}

/// The first flag that this release does not have. Unlike Kubernetes, etcd takes no `_` for `-`.
pub(super) fn of_etcd_flags(flags: &Settings, version: Version) -> Option<Problem> {
    for (name, value) in flags.iter() {
        let written = value.origin.name();
        if !written.starts_with("--") {
            continue;
        }
        if written.contains('_') && is_known(Component::Etcd, name) {
            return Some(refusal(
                Component::Etcd,
                value,
                &format!("{written} must be --{name}"),
            ));
        }
        if let Some(why) = lacks(name, version) {
            return Some(refusal(Component::Etcd, value, &format!("{written} {why}")));
        }
    }
    None
}

/// Takes out the variables that this release ignores. `variables` are under their flag names.
pub(super) fn of_etcd_variables(variables: &mut Settings, version: Version) -> Vec<Problem> {
    let mut problems = Vec::new();
    for name in ETCD_SWITCHES {
        // Shells and images use this variable for their own ends, and etcd has dropped it.
        let is_read = *name != "debug" || version < (3, 5, 0);
        if let Some(value) = variables.get(name)
            && is_read
            && !is_boolean(&value.text)
        {
            let why = format!("{} takes only true or false", value.origin.name());
            problems.push(refusal(Component::Etcd, value, &why));
        }
    }
    for (name, _) in &ETCD_RELEASES {
        if let Some(value) = variables.get(name)
            && let Some(why) = lacks(name, version)
        {
            problems.push(ignored(value, &why));
            variables.retain(|other, _| other != *name);
        }
    }
    problems
}

fn lacks(flag: &str, version: Version) -> Option<String> {
    let (_, releases) = ETCD_RELEASES.iter().find(|(name, _)| *name == flag)?;
    outside(releases, version)
}

/// Why a release has no such setting. It follows the setting's name.
pub(super) fn outside(releases: &Range<Version>, version: Version) -> Option<String> {
    let (what, (major, minor, patch)) = match version {
        _ if releases.contains(&version) => return None,
        _ if version < releases.start => ("came only with", releases.start),
        _ => ("was dropped in", releases.end),
    };
    Some(format!("{what} etcd {major}.{minor}.{patch}"))
}

pub(super) fn refusal(kind: Component, value: &ConfigValue, why: &str) -> Problem {
    let message = format!("{} does not start: {why}", kind.name());
    Problem::in_setting(ProblemKind::RefusedSetting, &value.origin, message)
}

pub(super) fn ignored(value: &ConfigValue, why: &str) -> Problem {
    let message = format!("{} has no effect: it {why}", value.origin.name());
    Problem::in_setting(ProblemKind::IgnoredSetting, &value.origin, message)
}
