//! k3s and RKE2. k3s runs every component in one process, with flags that exist only in its code.

use super::component::Component;
use super::preset::{Preset, SettingsSyntax};
use super::role::Role;
use super::table::{EMPTY, Layout, NO_OWNER, Owner};

const SERVER: &[&str] = &["{tls}/server-ca.crt"];

const PRESETS: &[Preset] = &[
    Preset::new(Component::Etcd, &["{data}/server/db/etcd/config"], "config-file={data}/server/db/etcd/config")
        .restarted_by("systemctl restart {server-unit}"),
    Preset::new(
        Component::ApiServer,
        SERVER,
        "bind-address={bound} secure-port={port}
         tls-cert-file={tls}/serving-kube-apiserver.crt tls-private-key-file={tls}/serving-kube-apiserver.key
         client-ca-file={tls}/client-ca.crt kubelet-certificate-authority={tls}/server-ca.crt
         kubelet-client-certificate={tls}/client-kube-apiserver.crt kubelet-client-key={tls}/client-kube-apiserver.key
         proxy-client-cert-file={tls}/client-auth-proxy.crt proxy-client-key-file={tls}/client-auth-proxy.key
         requestheader-client-ca-file={tls}/request-header-ca.crt requestheader-allowed-names=system:auth-proxy
         service-account-key-file={tls}/service.key service-account-signing-key-file={tls}/service.key",
    )
    .restarted_by("systemctl restart {server-unit}"),
    Preset::new(
        Component::ApiServer,
        &["{data}/server/db/etcd/config"],
        "etcd-servers=https://127.0.0.1:2379 etcd-cafile={tls}/etcd/server-ca.crt
         etcd-certfile={tls}/etcd/client.crt etcd-keyfile={tls}/etcd/client.key",
    ),
    Preset::new(Component::ApiServer, &["/etc/rancher/{product}/config.yaml#tls-san"], "")
        .reading(SettingsSyntax::Yaml(&[("tls-san", "tls-san")])),
    Preset::new(
        Component::ControllerManager,
        SERVER,
        "kubeconfig={data}/server/cred/controller.kubeconfig root-ca-file={tls}/server-ca.crt",
    )
    .restarted_by("systemctl restart {server-unit}"),
    Preset::new(Component::Scheduler, SERVER, "kubeconfig={data}/server/cred/scheduler.kubeconfig")
        .restarted_by("systemctl restart {server-unit}"),
    Preset::new(
        Component::Kubelet,
        &["{data}/agent/kubelet.kubeconfig"],
        "kubeconfig={data}/agent/kubelet.kubeconfig client-ca-file={data}/agent/client-ca.crt anonymous-auth=false
         tls-cert-file={data}/agent/serving-kubelet.crt tls-private-key-file={data}/agent/serving-kubelet.key",
    )
    .restarted_by("systemctl restart {product}-agent"),
    Preset::new(Component::Kubelet, &["/etc/rancher/{product}/config.yaml#node-name"], "")
        .reading(SettingsSyntax::Yaml(&[("node-name", "hostname-override")])),
    Preset::new(Component::Kubelet, SERVER, "").restarted_by("systemctl restart {server-unit}"),
];

const fn layout(name: &'static str, variables: &'static [(&'static str, &'static str)]) -> Layout {
    Layout {
        name,
        markers: &["{tls}/server-ca.crt", "{data}/agent/kubelet.kubeconfig"],
        variables,
        folders: &["{tls}"],
        presets: PRESETS,
        kubeconfigs: &[
            ("{data}/server/cred/admin.kubeconfig", Role::Admin),
            ("/etc/rancher/{product}/{product}.yaml", Role::Admin),
            ("{data}/agent/kubeproxy.kubeconfig", Role::Proxy),
        ],
        subjects: &[
            (Role::EtcdServer, "etcd-server", &[]),
            (Role::EtcdPeer, "etcd-peer", &[]),
            (Role::ApiEtcdClient, "etcd-client", &[]),
            (
                Role::ApiKubeletClient,
                "system:apiserver",
                &["system:masters"],
            ),
            (Role::FrontProxyClient, "system:auth-proxy", &[]),
            (Role::Admin, "system:admin", &["system:masters"]),
            (Role::KubeletServer, "{node}", &[]),
        ],
        shared_keys: &[Role::Kubelet, Role::KubeletServer, Role::Proxy],
        owner: Owner {
            rotates_with: Some(
                "{product} certificate rotate-ca --path DIR; to drop a stray CA file, move it away and restart, and the \
                 datastore's copy returns",
            ),
            guards_copies: true,
            api_names_in: Some("tls-san in /etc/rancher/{product}/config.yaml"),
            ..NO_OWNER
        },
        backdates_leaves: true,
        ..EMPTY
    }
}

pub(super) static K3S: Layout = Layout {
    loose: &[("serving-kube-apiserver.crt", "{tls}")],
    ..layout(
        "k3s",
        &[
            ("{tls}", "{data}/server/tls"),
            ("{data}", "/var/lib/rancher/k3s"),
            ("{product}", "k3s"),
            ("{server-unit}", "k3s"),
            ("{port}", "6444"),
            ("{bound}", "127.0.0.1"),
        ],
    )
};

pub(super) static RKE2: Layout = Layout {
    manifest_folders: &["{data}/agent/pod-manifests"],
    supervises: true,
    ..layout(
        "RKE2",
        &[
            ("{tls}", "{data}/server/tls"),
            ("{data}", "/var/lib/rancher/rke2"),
            ("{product}", "rke2"),
            ("{server-unit}", "rke2-server"),
            ("{port}", "6443"),
            ("{bound}", "0.0.0.0"),
        ],
    )
};
