//! kops. Manifests and the kubelet's unit carry the flags; etcd-manager keeps etcd's own leaves.

use super::component::Component;
use super::owner::{NO_OWNER, Owner, Scope};
use super::role::Role;
use super::table::{EMPTY, Layout};
use super::unjudged::Unjudged;

const ETCD_MANAGER: &str = "etcd-manager issues etcd's certificates from these CAs, and starts etcd with flags that no file shows";
const NEW_MACHINES: &str =
    "kops rolling-update cluster --force --yes, with --cloudonly if the API does not answer";

pub(super) static LAYOUT: Layout = Layout {
    name: "kops",
    markers: &[
        "/etc/kubernetes/manifests/kube-apiserver.manifest",
        "/srv/kubernetes/kubelet-server.crt",
    ],
    folders: &["/srv/kubernetes"],
    shared_keys: Role::ALL,
    unjudged: &[
        Unjudged::new("/etc/kubernetes/pki/etcd-manager-main", ETCD_MANAGER)
            .of_server(Component::Etcd),
        Unjudged::new("/etc/kubernetes/pki/etcd-manager-events", ETCD_MANAGER)
            .of_server(Component::Etcd),
    ],
    owner: Owner {
        procedures: &[
            (
                Scope::Leaves(&[Role::User]),
                "kops export kubeconfig --admin",
            ),
            (Scope::AllLeaves, NEW_MACHINES),
            (Scope::StrayCopies, NEW_MACHINES),
            (
                Scope::AllAuthorities,
                "kops create keypair all, then promote and distrust, each followed by an update and a rolling update",
            ),
        ],
        api_names_in: Some("spec.api.additionalSANs of the kops cluster"),
        ..NO_OWNER
    },
    ..EMPTY
};

#[cfg(test)]
mod tests {
    use crate::fixture::{kubeadm, pki, report};

    #[test]
    fn an_expired_leaf_is_left_to_kops() {
        let mut cluster = kubeadm(1);
        cluster.put("cp1", "/srv/kubernetes/kubelet-server.crt", "");
        cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
        let report = report(&cluster);
        assert_eq!(report.nodes[0].installer.as_deref(), Some("kops"));
        assert!(!report.findings[0].repairable);
        assert!(report.findings[0].fix.contains("kops rolling-update"));
        assert!(report.findings[0].fix.contains("--cloudonly"));
    }
}
