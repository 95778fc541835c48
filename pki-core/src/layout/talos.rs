//! Talos, which renders its files from the machine configuration and keeps manifests in memory.

use super::component::Component;
use super::preset::Preset;
use super::role::Role;
use super::table::{EMPTY, Layout, NO_OWNER, Owner};

pub(super) static LAYOUT: Layout = Layout {
    name: "Talos",
    markers: &["{api}/apiserver.crt", "{etcd-secrets}/ca.crt", "/etc/kubernetes/kubeconfig-kubelet"],
    variables: &[("{api}", "{k8s}/kube-apiserver"), ("{k8s}", "/system/secrets/kubernetes"), ("{etcd-secrets}", "/system/secrets/etcd")],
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
             etcd-servers=https://localhost:2379 etcd-cafile={etcd-secrets}/ca.crt
             etcd-certfile={api}/etcd-client.crt etcd-keyfile={api}/etcd-client.key advertise-address={address}",
        ),
        Preset::new(
            Component::Kubelet,
            &["/etc/kubernetes/kubeconfig-kubelet"],
            "kubeconfig=/etc/kubernetes/kubeconfig-kubelet client-ca-file=/etc/kubernetes/pki/ca.crt anonymous-auth=false",
        ),
    ],
    kubeconfigs: &[
        ("{k8s}/kube-controller-manager/kubeconfig", Role::ControllerManager),
        ("{k8s}/kube-scheduler/kubeconfig", Role::Scheduler),
    ],
    owner: Owner {
        renews_with: Some("talosctl reboot, which renders every leaf again"),
        rotates_with: Some("talosctl rotate-ca --dry-run=false"),
        api_names_in: Some("cluster.apiServer.certSANs in the machine configuration"),
        ..NO_OWNER
    },
    ..EMPTY
};
