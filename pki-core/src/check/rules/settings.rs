//! Settings that contradict each other, or that a running process or the installer no longer agrees with.

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::NodeContext;
use crate::check::diagnostic::Diagnostic;
use crate::config::path::file_name;
use crate::layout::LAYOUTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "a live check raises some")
)]
pub(crate) enum ConfigConflict {
    /// systemd ignores a line of an environment file.
    IgnoredLine,
    DuplicatePod,
    ShadowedVariable,
    RefusedSetting,
    IgnoredSetting,
    HalfPair,
    AllowedNames,
    /// The running cluster dials a member at another URL than its settings give.
    PeerUrl,
}

impl RuleDefinition for ConfigConflict {
    const ID: &str = "config-conflict";
    const MEANING: &str = "Settings contradict each other, or one is written so that it has no effect or stops its program.";
    const LOGS: &str =
        "etcd: conflicting environment variable is shadowed by corresponding command-line flag";
    const FIX: &str = "Keep one of the settings.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[cfg_attr(
    not(feature = "live"),
    allow(dead_code, reason = "a live check raises some")
)]
pub(crate) enum StaleCert {
    /// A process runs with other flags than its configuration now gives.
    Flags,
    /// A file differs from the installer's own copy.
    StateFile,
    Serves,
    Trusts,
}

impl RuleDefinition for StaleCert {
    const ID: &str = "stale-cert";
    const MEANING: &str =
        "A running process serves or trusts something other than what its files hold.";
    const LOGS: &str = "any verification error, though the files are right";
    const FIX: &str = "Restart that process.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        // The node may have lost the very files by which its installer is known.
        let mut layouts = LAYOUTS.iter();
        let Some(state) = layouts.find_map(|layout| layout.state_file.as_ref()) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for (path, fingerprint) in &node.node.facts.deployed {
            if let Some(file) = node.node.file(path)
                && let Some(cert) = file.content.material().certificates().next()
                && cert.fingerprint() != *fingerprint
            {
                let message = format!("{} differs from {}", file_name(path), state.name);
                let diagnostic =
                    Diagnostic::new(StaleCert::StateFile, node.location(path.as_str()), message);
                found.push(diagnostic.with_fix(state.advice).warning());
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn of_two_manifests_for_one_pod_the_one_that_runs_is_named() {
        let mut cluster = kubeadm(1);
        let backup = format!("{API_MANIFEST}.bak");
        cluster.put("cp1", &backup, cluster.text("cp1", API_MANIFEST));
        assert_eq!(
            findings(&cluster),
            [format!(
                "warning[config-conflict] duplicate-pod at cp1:{backup}"
            )]
        );
    }
}
