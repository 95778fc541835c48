//! k0s, whose flags exist only in its code.

use super::component::Component;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::Preset;
use super::role::Role;
use super::table::{EMPTY, Layout};
use crate::model::Realm;

const CONTROLLER: &[&str] = &["{pki}/server.crt"];

pub(super) static LAYOUT: Layout = Layout {
    name: "k0s",
    markers: &["{pki}/ca.crt", "/var/lib/k0s/kubelet.conf"],
    variables: &[("{pki}", "/var/lib/k0s/pki")],
    folders: &["{pki}"],
    presets: &[
        Preset::new(
            Component::Etcd,
            &["{pki}/etcd/peer.crt"],
            "cert-file={pki}/etcd/server.crt key-file={pki}/etcd/server.key trusted-ca-file={pki}/etcd/ca.crt
             peer-cert-file={pki}/etcd/peer.crt peer-key-file={pki}/etcd/peer.key peer-trusted-ca-file={pki}/etcd/ca.crt
             listen-client-urls=https://127.0.0.1:2379 advertise-client-urls=https://127.0.0.1:2379
             listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
        ),
        Preset::new(
            Component::ApiServer,
            CONTROLLER,
            "tls-cert-file={pki}/server.crt tls-private-key-file={pki}/server.key client-ca-file={pki}/ca.crt
             kubelet-certificate-authority={pki}/ca.crt kubelet-client-certificate={pki}/apiserver-kubelet-client.crt
             kubelet-client-key={pki}/apiserver-kubelet-client.key advertise-address={address}
             proxy-client-cert-file={pki}/front-proxy-client.crt proxy-client-key-file={pki}/front-proxy-client.key
             requestheader-client-ca-file={pki}/front-proxy-ca.crt requestheader-allowed-names=front-proxy-client
             service-account-key-file={pki}/sa.pub service-account-signing-key-file={pki}/sa.key",
        ),
        Preset::new(
            Component::ApiServer,
            &["{pki}/etcd/peer.crt"],
            "etcd-servers=https://127.0.0.1:2379 etcd-cafile={pki}/etcd/ca.crt
             etcd-certfile={pki}/apiserver-etcd-client.crt etcd-keyfile={pki}/apiserver-etcd-client.key",
        ),
        Preset::new(Component::ControllerManager, CONTROLLER, "kubeconfig={pki}/ccm.conf root-ca-file={pki}/ca.crt"),
        Preset::new(Component::Scheduler, CONTROLLER, "kubeconfig={pki}/scheduler.conf"),
        Preset::new(
            Component::Kubelet,
            &["/var/lib/k0s/kubelet.conf"],
            "kubeconfig=/var/lib/k0s/kubelet.conf client-ca-file={pki}/ca.crt cert-dir=/var/lib/k0s/kubelet/pki
             rotate-server-certificates=true anonymous-auth=false",
        ),
    ],
    kubeconfigs: &[("{pki}/admin.conf", Role::Admin)],
    loose: &[("ccm.conf", "{pki}")],
    has_front_proxy_ca_per_node: true,
    owner: Owner {
        procedures: &[
            (
                Scope::Leaves(&[Role::Kubelet, Role::KubeletServer]),
                "the kubelet requests it; if it cannot sign in, delete /var/lib/k0s/kubelet.conf and join again with a \
                 token from k0s token create --role worker",
            ),
            (Scope::Leaves(&[Role::User]), "k0s kubeconfig admin, on a controller, prints a new kubeconfig"),
            (Scope::AllLeaves, "systemctl restart k0scontroller, which issues every leaf again"),
            (Scope::StrayCopies, "copy it from a sound controller, and restart k0scontroller or k0sworker"),
            (Scope::Ca(Realm::FrontProxy), "delete {pki}/front-proxy-ca.*, and restart k0scontroller"),
            (
                Scope::Ca(Realm::Etcd),
                "k0s has no procedure for it: stop the controllers, put one new ca.crt and ca.key into {pki}/etcd on \
                 each, and start them",
            ),
            (
                Scope::AllAuthorities,
                "k0s's procedure for replacing a CA: stop all nodes, delete ca.* and sa.*, start one controller, copy its \
                 new files to the others, delete each worker's kubelet.conf and kubelet/pki, and rejoin",
            ),
        ],
        api_names_in: Some("spec.api.sans in k0s.yaml"),
        ..NO_OWNER
    },
    ..EMPTY
};
