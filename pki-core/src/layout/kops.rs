//! kops. Manifests and the kubelet's unit carry the flags; etcd-manager keeps etcd's own leaves.

use super::{ANYONE, EMPTY, Layout, Owner, Role};

pub(super) static LAYOUT: Layout = Layout {
    name: "kops",
    markers: &["/etc/kubernetes/manifests/kube-apiserver.manifest", "/srv/kubernetes/kubelet-server.crt"],
    folders: &["/srv/kubernetes"],
    shared_keys: Role::ALL,
    owner: Owner {
        renews_with: Some("kops rolling-update cluster --force --yes"),
        rotates_with: Some(
            "kops create keypair all, then promote and distrust, each followed by an update and a rolling update",
        ),
        api_names_in: Some("spec.api.additionalSANs of the kops cluster"),
        ..ANYONE
    },
    ..EMPTY
};
