//! Talos, which renders its files from the machine configuration and keeps manifests in memory.

use super::component::Component;
use super::kubeadm;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::Preset;
use super::role::Role;
use super::table::{EMPTY, Layout};
use crate::model::Realm;

pub(super) static LAYOUT: Layout = Layout {
    name: "Talos",
    markers: &["{api}/apiserver.crt", "{etcd-secrets}/ca.crt", "/etc/kubernetes/kubeconfig-kubelet"],
    rules_out: &[&kubeadm::LAYOUT],
    variables: &[
        ("{api}", "{k8s}/kube-apiserver"),
        ("{manager}", "{k8s}/kube-controller-manager"),
        ("{k8s}", "/system/secrets/kubernetes"),
        ("{etcd-secrets}", "/system/secrets/etcd"),
    ],
    folders: &["/system/secrets"],
    presets: &[
        Preset::new(
            Component::Etcd,
            &["{etcd-secrets}/peer.crt"],
            "cert-file={etcd-secrets}/server.crt key-file={etcd-secrets}/server.key trusted-ca-file={etcd-secrets}/ca.crt
             peer-cert-file={etcd-secrets}/peer.crt peer-key-file={etcd-secrets}/peer.key peer-trusted-ca-file={etcd-secrets}/ca.crt
             listen-client-urls=https://0.0.0.0:2379 advertise-client-urls=https://{address}:2379
             listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
        ),
        Preset::new(
            Component::ApiServer,
            &["{api}/apiserver.crt"],
            "tls-cert-file={api}/apiserver.crt tls-private-key-file={api}/apiserver.key client-ca-file={api}/ca.crt
             kubelet-client-certificate={api}/apiserver-kubelet-client.crt kubelet-client-key={api}/apiserver-kubelet-client.key
             proxy-client-cert-file={api}/front-proxy-client.crt proxy-client-key-file={api}/front-proxy-client.key
             requestheader-client-ca-file={api}/aggregator-ca.crt requestheader-allowed-names=front-proxy-client
             service-account-key-file={api}/service-account.pub service-account-signing-key-file={api}/service-account.key
             etcd-servers=https://127.0.0.1:2379 etcd-cafile={api}/etcd-client-ca.crt
             etcd-certfile={api}/etcd-client.crt etcd-keyfile={api}/etcd-client.key advertise-address={address}",
        ),
        Preset::new(
            Component::ControllerManager,
            &["{manager}/ca.crt"],
            "kubeconfig={manager}/kubeconfig root-ca-file={manager}/ca.crt
             cluster-signing-cert-file={manager}/ca.crt cluster-signing-key-file={manager}/ca.key
             service-account-private-key-file={manager}/service-account.key",
        ),
        Preset::new(
            Component::Kubelet,
            &["/etc/kubernetes/kubeconfig-kubelet"],
            "kubeconfig=/etc/kubernetes/kubeconfig-kubelet client-ca-file=/etc/kubernetes/pki/ca.crt anonymous-auth=false",
        ),
    ],
    kubeconfigs: &[
        ("{manager}/kubeconfig", Role::ControllerManager),
        ("{k8s}/kube-scheduler/kubeconfig", Role::Scheduler),
    ],
    owner: Owner {
        procedures: &[
            (Scope::Leaves(&[Role::Kubelet, Role::KubeletServer]), "talosctl service kubelet restart"),
            (Scope::Leaves(&[Role::User]), "talosctl kubeconfig"),
            (Scope::AllLeaves, "talosctl reboot, which renders every leaf again"),
            // Without --talos=false, it would also replace the CA of Talos's own API.
            (Scope::Ca(Realm::Kubernetes), "talosctl rotate-ca --talos=false --dry-run=false"),
            (
                Scope::Ca(Realm::Etcd),
                "change cluster.etcd.ca in each control plane's machine configuration, with talosctl edit machineconfig",
            ),
            (
                Scope::Ca(Realm::FrontProxy),
                "change cluster.aggregatorCA in each control plane's machine configuration, with talosctl edit machineconfig",
            ),
            (
                Scope::TokenKey,
                "change cluster.serviceAccount in each control plane's machine configuration, with talosctl edit machineconfig",
            ),
            (
                Scope::StrayCopies,
                "give this node the same secrets as the others with talosctl apply-config, then talosctl reboot",
            ),
        ],
        api_names_in: Some("cluster.apiServer.certSANs in the machine configuration"),
        ..NO_OWNER
    },
    ..EMPTY
};
