//! k3s and RKE2. k3s runs every component in one process, with flags that exist only in its code.

use super::component::Component;
use super::kubekey;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::Preset;
use super::role::Role;
use super::supervisor::Supervisor;
use super::table::{EMPTY, Layout};
use super::unjudged::Unjudged;

const SERVER: &[&str] = &["{tls}/server-ca.crt"];
const ETCD_CONFIG: &[&str] = &["{data}/server/db/etcd/config"];
const RESTART: &str = "systemctl restart {unit}";

const PRESETS: &[Preset] = &[
    Preset::new(Component::Etcd, ETCD_CONFIG, "config-file={data}/server/db/etcd/config").restarted_by(RESTART),
    // Newer releases sign with a copy of the first key in service.key.
    Preset::new(
        Component::ApiServer,
        &["{tls}/service.current.key"],
        "service-account-signing-key-file={tls}/service.current.key",
    ),
    Preset::new(
        Component::ApiServer,
        SERVER,
        "bind-address={bound} secure-port={port} kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
         tls-cert-file={tls}/serving-kube-apiserver.crt tls-private-key-file={tls}/serving-kube-apiserver.key
         client-ca-file={tls}/client-ca.crt kubelet-certificate-authority={tls}/server-ca.crt
         kubelet-client-certificate={tls}/client-kube-apiserver.crt kubelet-client-key={tls}/client-kube-apiserver.key
         proxy-client-cert-file={tls}/client-auth-proxy.crt proxy-client-key-file={tls}/client-auth-proxy.key
         requestheader-client-ca-file={tls}/request-header-ca.crt requestheader-allowed-names=system:auth-proxy
         service-account-key-file={tls}/service.key service-account-signing-key-file={tls}/service.key",
    )
    .restarted_by(RESTART),
    Preset::new(Component::ApiServer, ETCD_CONFIG, TO_ETCD),
    Preset::new(Component::ApiServer, SERVER, TO_ETCD).with_option("disable-etcd"),
    Preset::new(
        Component::ControllerManager,
        SERVER,
        "kubeconfig={data}/server/cred/controller.kubeconfig root-ca-file={tls}/server-ca.crt",
    )
    .restarted_by(RESTART),
    Preset::new(Component::Scheduler, SERVER, "kubeconfig={data}/server/cred/scheduler.kubeconfig")
        .restarted_by(RESTART),
    Preset::new(
        Component::Kubelet,
        &["{data}/agent/kubelet.kubeconfig"],
        "kubeconfig={data}/agent/kubelet.kubeconfig client-ca-file={data}/agent/client-ca.crt anonymous-auth=false
         tls-cert-file={data}/agent/serving-kubelet.crt tls-private-key-file={data}/agent/serving-kubelet.key",
    )
    .restarted_by(RESTART),
];

const TO_ETCD: &str = "etcd-servers={etcd} etcd-cafile={tls}/etcd/server-ca.crt
    etcd-certfile={tls}/etcd/client.crt etcd-keyfile={tls}/etcd/client.key";

const UNJUDGED: &[Unjudged] = &[
    Unjudged::new(
        "{tls}/dynamic-cert.json",
        "it caches the supervisor's certificate, which the supervisor keeps in a Secret and renews itself",
    ),
    Unjudged::new("/etc/init.d/{product}", OPENRC),
    Unjudged::new("/etc/init.d/{product}-agent", OPENRC),
];
const OPENRC: &str = "the flags in an OpenRC service are not read";

/// KubeKey installs k3s too, and its commands then do not apply.
static RULED_OUT: [&Layout; 2] = [&kubekey::VERSION_3, &kubekey::VERSION_4];

const fn layout(name: &'static str, variables: &'static [(&'static str, &'static str)]) -> Layout {
    Layout {
        name,
        markers: &["{tls}/server-ca.crt", "{data}/agent/kubelet.kubeconfig"],
        rules_out: &RULED_OUT,
        variables,
        folders: &["{tls}"],
        presets: PRESETS,
        unjudged: UNJUDGED,
        kubeconfigs: &[
            ("{data}/server/cred/admin.kubeconfig", Role::Admin),
            ("{kubeconfig}", Role::Admin),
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
            procedures: &[
                (
                    Scope::Leaves(&[Role::Kubelet, Role::KubeletServer, Role::Proxy]),
                    "systemctl restart {unit}, which fetches the node's certificates again",
                ),
                (
                    Scope::LostLeaves,
                    "systemctl restart {unit}, which issues a lost certificate again",
                ),
                (
                    Scope::StrayCopies,
                    "move it away and run systemctl restart {unit}, which brings back the cluster's copy; to change \
                     that one, {product} certificate rotate-ca --path DIR",
                ),
                (
                    Scope::AllAuthorities,
                    "{product} certificate rotate-ca --path DIR, on a server",
                ),
            ],
            api_names_in: Some("tls-san in /etc/rancher/{product}/config.yaml"),
            ..NO_OWNER
        },
        backdates_leaves: true,
        ..EMPTY
    }
}

pub(super) static K3S: Layout = Layout {
    loose: &[("serving-kube-apiserver.crt", "{tls}")],
    supervisor: Some(Supervisor {
        program: "k3s",
        variable_prefix: "K3S_",
        config_file: "/etc/rancher/k3s/config.yaml",
        server_marker: SERVER[0],
        agent_unit: "k3s-agent",
    }),
    ..layout(
        "k3s",
        &[
            ("{tls}", "{data}/server/tls"),
            ("{data}", "/var/lib/rancher/k3s"),
            ("{product}", "k3s"),
            ("{kubeconfig}", "/etc/rancher/k3s/k3s.yaml"),
            ("{unit}", "k3s"),
            ("{port}", "6444"),
            ("{bound}", "127.0.0.1"),
        ],
    )
};

pub(super) static RKE2: Layout = Layout {
    manifest_folders: &["{data}/agent/pod-manifests"],
    supervises: true,
    supervisor: Some(Supervisor {
        program: "rke2",
        variable_prefix: "RKE2_",
        config_file: "/etc/rancher/rke2/config.yaml",
        server_marker: SERVER[0],
        agent_unit: "rke2-agent",
    }),
    ..layout(
        "RKE2",
        &[
            ("{tls}", "{data}/server/tls"),
            ("{data}", "/var/lib/rancher/rke2"),
            ("{product}", "rke2"),
            ("{kubeconfig}", "/etc/rancher/rke2/rke2.yaml"),
            ("{unit}", "rke2-server"),
            ("{port}", "6443"),
            ("{bound}", "0.0.0.0"),
        ],
    )
};
