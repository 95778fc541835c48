//! OpenShift 4 and OKD 4. Operators write the static pods, and copy every certificate to the nodes from a Secret.

use super::component::Component;
use super::kubeadm;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::SettingsFile;
use super::role::Role;
use super::table::{EMPTY, Layout};
use super::unjudged::Unjudged;
use crate::config::settings::KeyMap;

const API_SERVER: KeyMap = &[
    ("servingInfo.bindAddress", "listen"),
    ("servingInfo.namedCertificates", "tls-sni-cert-key"),
    ("servicesSubnet", "service-cluster-ip-range"),
    ("serviceAccountPublicKeyFiles", "service-account-key-file*"),
    ("apiServerArguments.tls-cert-file", "tls-cert-file"),
    (
        "apiServerArguments.tls-private-key-file",
        "tls-private-key-file",
    ),
    ("apiServerArguments.client-ca-file", "client-ca-file"),
    ("apiServerArguments.etcd-servers", "etcd-servers"),
    ("apiServerArguments.etcd-cafile", "etcd-cafile"),
    ("apiServerArguments.etcd-certfile", "etcd-certfile"),
    ("apiServerArguments.etcd-keyfile", "etcd-keyfile"),
    (
        "apiServerArguments.kubelet-certificate-authority",
        "kubelet-certificate-authority",
    ),
    (
        "apiServerArguments.kubelet-client-certificate",
        "kubelet-client-certificate",
    ),
    (
        "apiServerArguments.kubelet-client-key",
        "kubelet-client-key",
    ),
    (
        "apiServerArguments.kubelet-preferred-address-types",
        "kubelet-preferred-address-types",
    ),
    (
        "apiServerArguments.proxy-client-cert-file",
        "proxy-client-cert-file",
    ),
    (
        "apiServerArguments.proxy-client-key-file",
        "proxy-client-key-file",
    ),
    (
        "apiServerArguments.requestheader-client-ca-file",
        "requestheader-client-ca-file",
    ),
    (
        "apiServerArguments.requestheader-allowed-names",
        "requestheader-allowed-names",
    ),
    (
        "apiServerArguments.service-account-signing-key-file",
        "service-account-signing-key-file",
    ),
];

pub(super) static LAYOUT: Layout = Layout {
    name: "OpenShift 4",
    // The files in it hold secrets, so the folder itself is the mark.
    markers: &["/etc/machine-config-daemon"],
    rules_out: &[&kubeadm::LAYOUT],
    variables: &[("{resources}", "/etc/kubernetes/static-pod-resources")],
    settings_files: &[SettingsFile {
        kind: Component::ApiServer,
        flag: "openshift-config",
        keys: API_SERVER,
        needs: "tls-cert-file",
    }],
    kubeconfigs: &[(
        "{resources}/kube-apiserver-certs/secrets/node-kubeconfigs/localhost.kubeconfig",
        Role::Admin,
    )],
    unjudged: &[
        Unjudged::new(
            "{resources}/kube-apiserver-certs",
            "it holds the certificates of an API server whose settings kubepki could not read",
        )
        .of_server(Component::ApiServer),
        Unjudged::new(
            "{resources}/etcd-certs",
            "it holds the certificates of an etcd member whose settings kubepki could not read",
        )
        .of_server(Component::Etcd),
    ],
    shared_keys: Role::ALL,
    owner: Owner {
        procedures: &[
            (
                Scope::Leaves(&[Role::Kubelet, Role::KubeletServer]),
                "the kubelet requests it; find the request with oc get csr, and run oc adm certificate approve NAME",
            ),
            (
                Scope::AllLeaves,
                "an operator renews it in a Secret, and oc get clusteroperators shows why it has not; to renew it now, \
                 oc annotate secret NAME -n NAMESPACE auth.openshift.io/certificate-not-after-",
            ),
            (
                Scope::StrayCopies,
                "an operator copies it to the node, and oc get clusteroperators shows why it has not",
            ),
            (
                Scope::AllAuthorities,
                "the operators rotate their signers, as oc get clusteroperators shows; to do so early, follow \
                 OpenShift's procedure for that signer",
            ),
        ],
        ..NO_OWNER
    },
    ..EMPTY
};
