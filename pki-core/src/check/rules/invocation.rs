//! Findings about how kubepki itself was run, and not about the cluster.

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::NodeContext;
use crate::check::diagnostic::Diagnostic;
use crate::home::{DUE, PENDING_JOURNAL};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum InterruptedChange {
    Journal,
    Restart,
}

impl RuleDefinition for InterruptedChange {
    const ID: &str = "interrupted-change";
    const MEANING: &str =
        "An earlier change by kubepki was interrupted, so files may be half old and half new.";
    const LOGS: &str = "nothing";
    const FIX: &str = "`kubepki repair --apply`, like any changing command, first finishes or undoes that change, and says which. A node that was changed by hand since is left as it is.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        if node.node.file(PENDING_JOURNAL).is_some() {
            let message = "a change to this node was begun and not finished";
            found.push(Diagnostic::new(
                InterruptedChange::Journal,
                node.location(PENDING_JOURNAL),
                message,
            ));
        }
        for name in &node.machine.due_restarts {
            let message =
                format!("the files of {name} were changed, and its restart was not finished");
            let diagnostic = Diagnostic::new(InterruptedChange::Restart, node.location(format!("{DUE}/{name}")), message)
                .with_fix("run `kubepki repair --apply --restart`; or restart it yourself, and delete this file");
            found.push(diagnostic.warning());
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum UnusedIgnore {
    Unmatched,
}

impl RuleDefinition for UnusedIgnore {
    const ID: &str = "unused-ignore";
    const MEANING: &str = "An entry of the ignore list matches no finding.";
    const LOGS: &str = "nothing";
    const FIX: &str = "Remove the entry, or correct it.";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SeveralClusters {
    Clusters,
    /// A node was given twice.
    Copy,
}

impl RuleDefinition for SeveralClusters {
    const ID: &str = "several-clusters";
    const MEANING: &str = "The nodes given are not one cluster: no member list, endpoint or key ties them together, or one is a copy of \
        another. Each cluster is judged and changed alone, and a copy is left out.";
    const LOGS: &str = "nothing";
    const FIX: &str = "Give one cluster's nodes, each once. If a node should belong to the others, correct the address that it dials.";
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn a_restart_that_was_left_due_is_a_warning() {
        let mut cluster = kubeadm(1);
        cluster.put("cp1", "/var/lib/kubepki/due/etcd", "");
        assert_eq!(
            findings(&cluster),
            ["warning[interrupted-change] restart at cp1:/var/lib/kubepki/due/etcd"]
        );
    }
}
