//! kops. Manifests and the kubelet's unit carry the flags; etcd-manager keeps etcd's own leaves.

use super::role::Role;
use super::table::{EMPTY, Layout, NO_OWNER, Owner};

pub(super) static LAYOUT: Layout = Layout {
    name: "kops",
    markers: &[
        "/etc/kubernetes/manifests/kube-apiserver.manifest",
        "/srv/kubernetes/kubelet-server.crt",
    ],
    folders: &["/srv/kubernetes"],
    shared_keys: Role::ALL,
    owner: Owner {
        renews_with: Some("kops rolling-update cluster --force --yes"),
        rotates_with: Some(
            "kops create keypair all, then promote and distrust, each followed by an update and a rolling update",
        ),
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
    }
}
