//! KubeKey. Its Kubernetes half is kubeadm's, and its command only has kubeadm renew the control plane's leaves.

use super::kubespray;
use super::owner::{Owner, Scope};
use super::role::Role;
use super::table::{BalancerKind, EMPTY, Layout};
use crate::model::Realm;

const SCRIPTS: &str = "/usr/local/bin/kube-scripts";
const VARIABLES: &[(&str, &str)] = &[("{ssl}", "/etc/ssl/etcd/ssl"), ("{scripts}", SCRIPTS)];
const ETCD_ROLES: &[Role] = &[
    Role::EtcdServer,
    Role::EtcdPeer,
    Role::EtcdClient,
    Role::ApiEtcdClient,
];
const RENEWED: &[Role] = &[
    Role::ApiServer,
    Role::ApiKubeletClient,
    Role::FrontProxyClient,
    Role::Admin,
    Role::ControllerManager,
    Role::Scheduler,
];

/// It makes etcd's files as kubespray does. A worker of version 4 looks no different from one of these.
pub(super) static VERSION_3: Layout = Layout {
    name: "KubeKey",
    markers: &[SCRIPTS],
    rules_out: &[&kubespray::LAYOUT],
    variables: VARIABLES,
    folders: &["{ssl}"],
    presets: &[kubespray::MEMBER, kubespray::ADMIN],
    balancers: &[("/etc/kubekey/haproxy/haproxy.cfg", BalancerKind::Haproxy)],
    subjects: kubespray::SUBJECTS,
    shared_keys: ETCD_ROLES,
    owner: Owner {
        procedures: &[(
            Scope::Renewals(RENEWED),
            "kk certs renew -f CONFIG, then restart the control plane's pods",
        )],
        later_run: Some(
            "KubeKey's next run copies etcd's certificates from the first etcd host over all others: include that host \
             in the repair",
        ),
        api_names_in: Some("spec.kubernetes.apiserverCertExtraSans in KubeKey's configuration"),
        etcd_names_in: Some("spec.hosts in KubeKey's configuration"),
    },
    ..EMPTY
};

/// etcd's CA and the originals of its leaves stay in KubeKey's work folder.
pub(super) static VERSION_4: Layout = Layout {
    name: "KubeKey",
    requires: Some(SCRIPTS),
    markers: &[
        "{scripts}/renew_script.sh",
        "{scripts}/backup_etcd.sh",
        "{ssl}/ca.crt",
        "{ssl}/server.crt",
    ],
    rules_out: &[&VERSION_3],
    variables: VARIABLES,
    folders: &["{ssl}"],
    shared_keys: &[Role::ApiEtcdClient],
    owner: Owner {
        procedures: &[
            (
                Scope::Renewals(RENEWED),
                "kubeadm certs renew all on each control plane, then restart their pods",
            ),
            (
                Scope::Leaves(ETCD_ROLES),
                "kk init os -i INVENTORY --set certs.etcd.gen_cert_policy=Always, which issues them in the work \
                 folder; then kk certs renew -i INVENTORY, of 4.0.6 or later, which only copies them",
            ),
            (
                Scope::Ca(Realm::Etcd),
                "replace pki/root.crt and root.key in KubeKey's work folder, run kk init os -i INVENTORY to issue \
                 the leaves again, then kk certs renew -i INVENTORY, of 4.0.6 or later; etcd is down until every member has the new CA",
            ),
        ],
        later_run: None,
        api_names_in: Some("kubernetes.apiserver.certSANs in KubeKey's configuration"),
        etcd_names_in: Some("the host's name and addresses in KubeKey's inventory"),
    },
    ..EMPTY
};
