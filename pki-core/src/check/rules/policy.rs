//! Leaves that work, and depart from the operator's policy.

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::{CheckContext, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::cluster::{Credential, Machine};
use crate::layout::Role;
use crate::model::LeafPolicy;
use crate::text::{count, some_of};
use crate::time::DAY;
use crate::x509::{Certificate, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Policy {
    KubeletServing,
    KeyType,
    Lifetime,
}

impl RuleDefinition for Policy {
    const ID: &str = "policy";
    const MEANING: &str = "A leaf works, and departs from the policy in `kubepki.toml`: it lasts too long, has another kind \
        of key, or is a kubelet's that cannot be verified by the cluster's CA.";
    const LOGS: &str = "nothing";
    const FIX: &str = "`kubepki renew` follows the policy.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        if node.context.policy == LeafPolicy::default() {
            return Vec::new();
        }
        let pairs = node.machine.credentials.iter();
        pairs.filter_map(|pair| departure(node, pair)).collect()
    }
}

impl CheckContext<'_> {
    /// As much of the policy as covers `pair`.
    pub fn policy_for(&self, pair: &Credential) -> LeafPolicy {
        let machine = &self.cluster.machines[pair.node()];
        if pair.is_signer() || pair.is_rotated_by_kubelet() {
            return LeafPolicy::default();
        }
        // Replacing it would void every service-account token.
        let is_token_key = machine.token_signing_keys().any(|file| {
            let key = file.key();
            key.is_some_and(|key| pair.certifies(key.public_key()))
        });
        LeafPolicy {
            leaf_days: self.policy.leaf_days,
            key_type: self.policy.key_type.filter(|_| !is_token_key),
            signs_kubelets: self.policy.signs_kubelets && pair.role == Role::KubeletServer,
        }
    }

    /// The name and address by which metrics-server and the API server dial the kubelet of `machine`.
    ///
    /// Both are the node's own word. So a worker gets none by which clients know an API server.
    pub fn kubelet_names(&self, machine: &Machine) -> Vec<Host> {
        let mut names = vec![Host::parse(&machine.node_name)];
        names.extend(machine.address().map(Host::Ip));
        if machine.api.is_none() {
            let servers = self
                .cluster
                .control_planes()
                .filter_map(|other| other.api.as_ref());
            for leaf in servers.filter_map(|api| api.server.credential.as_ref()?.leaf()) {
                names.retain(|name| !leaf.hosts().contains(name));
            }
        }
        names
    }
}

fn departure(node: &NodeContext, pair: &Credential) -> Option<Diagnostic> {
    let leaf = pair.leaf().filter(|_| !pair.cert.is_optional)?;
    let policy = node.context.policy_for(pair);
    let name = pair.cert.name();
    // Any other leaf that the cluster's CA did not sign is its program's own, another cluster's, or an error.
    let (code, message) = if !node.context.trust_index.vouches_for(pair) {
        let message = format!("the cluster's CA did not sign the kubelet's {name}");
        policy
            .signs_kubelets
            .then_some((Policy::KubeletServing, message))?
    } else {
        let (code, what) = fault_of_signed(node, leaf, policy)?;
        (code, format!("{name} {what}"))
    };
    let diagnostic = Diagnostic::at(code, &pair.cert, message).warning();
    Some(diagnostic.with_command("`kubepki renew` issues it as the policy asks"))
}

fn fault_of_signed(
    node: &NodeContext,
    leaf: &Certificate,
    policy: LeafPolicy,
) -> Option<(Policy, String)> {
    if policy.signs_kubelets {
        let mut lacking = node.context.kubelet_names(node.machine);
        lacking.retain(|name| !leaf.hosts().contains(name));
        if !lacking.is_empty() {
            return Some((
                Policy::KubeletServing,
                format!("is not valid for {}", some_of(lacking)),
            ));
        }
    }
    let key = leaf.public_key();
    if let Some(wanted) = policy.key_type.filter(|wanted| !key.is_of(*wanted)) {
        let what = format!(
            "has an {} key, and the policy asks for {}",
            key.algorithm_name(),
            wanted.name()
        );
        return Some((Policy::KeyType, what));
    }
    // Whole days, since issuers start a certificate a little early.
    let days = node.context.lifetime_seconds(node.machine, leaf) / DAY;
    let most = policy.leaf_days.filter(|most| days > i64::from(*most))?;
    let what = format!(
        "lasts {}, and the policy allows {most}",
        count(days as usize, "day")
    );
    Some((Policy::Lifetime, what))
}
