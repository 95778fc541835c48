//! kubespray. Its Kubernetes half is kubeadm's.

use super::component::Component;
use super::owner::{NO_OWNER, Owner};
use super::preset::{Preset, SettingsSyntax};
use super::role::Role;
use super::table::{EMPTY, Layout};

pub(super) const MEMBER: Preset = Preset::fallback(
    Component::Etcd,
    &["{ssl}/member-{id}.pem"],
    "cert-file={ssl}/member-{id}.pem key-file={ssl}/member-{id}-key.pem trusted-ca-file={ssl}/ca.pem
     peer-cert-file={ssl}/member-{id}.pem peer-key-file={ssl}/member-{id}-key.pem peer-trusted-ca-file={ssl}/ca.pem
     listen-client-urls=https://0.0.0.0:2379 advertise-client-urls=https://{address}:2379
     listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
);

pub(super) const ADMIN: Preset = Preset::fallback(
    Component::EtcdClient,
    &["{ssl}/admin-{id}.pem"],
    "endpoints={etcd} cacert={ssl}/ca.pem cert={ssl}/admin-{id}.pem key={ssl}/admin-{id}-key.pem",
);

pub(super) const SUBJECTS: &[(Role, &str, &[&str])] = &[
    (Role::EtcdServer, "etcd-member-{node}", &[]),
    (Role::EtcdPeer, "etcd-member-{node}", &[]),
    (Role::EtcdClient, "etcd-admin-{node}", &[]),
    (Role::ApiEtcdClient, "etcd-node-{node}", &[]),
];

pub(super) static LAYOUT: Layout = Layout {
    name: "kubespray",
    are_restarts_tried: true,
    markers: &["{ssl}/ca.pem", "/etc/etcd.env", "/etc/kubernetes/kubelet.env"],
    variables: &[("{ssl}", "/etc/ssl/etcd/ssl")],
    folders: &["{ssl}", "/etc/calico/certs", "/etc/cilium/certs"],
    presets: &[
        MEMBER,
        ADMIN,
        Preset::new(Component::EtcdClient, &["/usr/local/bin/calicoctl.sh#ETCD_ENDPOINTS"], "").named("calico").reading(
            SettingsSyntax::Variables(&[
                ("ETCD_ENDPOINTS", "endpoints"),
                ("ETCD_CA_CERT_FILE", "cacert"),
                ("ETCD_CERT_FILE", "cert"),
                ("ETCD_KEY_FILE", "key"),
            ]),
        ),
        Preset::new(
            Component::EtcdClient,
            &["/etc/calico/certs/cert.crt"],
            "endpoints=* cacert=/etc/calico/certs/ca_cert.crt cert=/etc/calico/certs/cert.crt key=/etc/calico/certs/key.pem",
        )
        .named("calico"),
        Preset::new(
            Component::EtcdClient,
            &["/etc/cilium/certs/cert.crt"],
            "endpoints=* cacert=/etc/cilium/certs/ca_cert.crt cert=/etc/cilium/certs/cert.crt key=/etc/cilium/certs/key.pem",
        )
        .named("cilium"),
    ],
    kubeconfigs: &[("/etc/cni/net.d/calico-kubeconfig", Role::User)],
    shared_folder: Some("/etc/ssl/etcd/ssl"),
    usual_files: &["/etc/etcd.env"],
    loose: &[("member-{id}.pem", "{ssl}"), ("ssl/member-{id}.pem", "/etc/ssl/etcd")],
    subjects: SUBJECTS,
    shared_keys: &[Role::EtcdServer, Role::EtcdPeer, Role::EtcdClient, Role::ApiEtcdClient],
    owner: Owner {
        later_run: Some(
            "kubespray's next run copies etcd's certificates from the first etcd host over all others, and makes a new \
             CA if that host lacks ca-key.pem: include that host in the repair, and keep it first in the inventory",
        ),
        api_names_in: Some("the kubespray variable supplementary_addresses_in_ssl_keys"),
        etcd_names_in: Some("the kubespray variables etcd_cert_alt_names and etcd_cert_alt_ips"),
        ..NO_OWNER
    },
    ..EMPTY
};
