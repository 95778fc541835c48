//! MicroK8s, which keeps each component's flags in a file.

use super::component::Component;
use super::preset::{Preset, SettingsSyntax};
use super::role::Role;
use super::table::{EMPTY, Layout, NO_OWNER, Owner};

const fn from_arguments(kind: Component, file: &'static [&'static str]) -> Preset {
    Preset::new(kind, file, "")
        .reading(SettingsSyntax::Arguments)
        .restarted_by("snap restart microk8s.daemon-kubelite")
}

pub(super) static LAYOUT: Layout = Layout {
    name: "MicroK8s",
    markers: &[
        "${SNAP_DATA}/args/kubelet",
        "${SNAP_DATA}/args/kube-apiserver",
    ],
    variables: &[
        ("${SNAP_DATA}", "/var/snap/microk8s/current"),
        ("${SNAP_COMMON}", "/var/snap/microk8s/common"),
    ],
    folders: &["${SNAP_DATA}/certs"],
    presets: &[
        from_arguments(Component::ApiServer, &["${SNAP_DATA}/args/kube-apiserver"]),
        from_arguments(
            Component::ControllerManager,
            &["${SNAP_DATA}/args/kube-controller-manager"],
        ),
        from_arguments(Component::Scheduler, &["${SNAP_DATA}/args/kube-scheduler"]),
        from_arguments(Component::Kubelet, &["${SNAP_DATA}/args/kubelet"]),
        from_arguments(Component::Proxy, &["${SNAP_DATA}/args/kube-proxy"]),
    ],
    kubeconfigs: &[("${SNAP_DATA}/credentials/client.config", Role::Admin)],
    shared_keys: Role::ALL,
    has_one_ca: true,
    owner: Owner {
        renews_with: Some(
            "microk8s refresh-certs --cert server.crt, or --cert front-proxy-client.crt",
        ),
        rotates_with: Some("microk8s refresh-certs --cert ca.crt"),
        api_names_in: Some("${SNAP_DATA}/certs/csr.conf.template"),
        ..NO_OWNER
    },
    ..EMPTY
};
