//! What each installer does, as tables. A node's real configuration always comes first.

mod by_hand;
mod k0s;
mod k3s;
mod kops;
pub(crate) mod kubeadm;
mod kubeadm_ha;
mod kubeasz;
pub(crate) mod kubespray;
mod managers;
mod microk8s;
mod okd;
pub(crate) mod rke1;
mod role;
mod talos;

pub(crate) use managers::{MANAGERS, Manager};
pub use role::Role;

use crate::config::settings::KeyMap;

/// The more particular installer comes before the one that it builds on.
pub(crate) static LAYOUTS: [&Layout; 14] = [
    &okd::LAYOUT,
    &k3s::K3S,
    &k3s::RKE2,
    &rke1::LAYOUT,
    &microk8s::LAYOUT,
    &k0s::LAYOUT,
    &kops::LAYOUT,
    &talos::LAYOUT,
    &kubeasz::LAYOUT,
    &by_hand::HARD_WAY,
    &kubeadm_ha::LAYOUT,
    &kubespray::LAYOUT,
    &kubeadm::LAYOUT,
    &by_hand::LAYOUT,
];

/// Paths and flags may hold the layout's `variables`, and these: `{id}`, whichever of the node's
/// names and addresses makes a `when` path exist; `{node}`; `{address}`; `{etcd}`, the local
/// member's client URL; and `{etcd-folder}`, where its certificate lies.
#[derive(Debug)]
pub(crate) struct Layout {
    pub name: &'static str,
    /// Any one of these files shows the installer. `path#text` must also hold that text.
    pub markers: &'static [&'static str],
    pub variables: &'static [(&'static str, &'static str)],
    /// Searched for CA keys, copies and unused certificates.
    pub folders: &'static [&'static str],
    pub manifest_folders: &'static [&'static str],
    pub presets: &'static [Preset],
    /// Kubeconfigs that people and scripts use. Those of components are found through their flags.
    pub kubeconfigs: &'static [(&'static str, Role)],
    /// A file by which a loose folder is known, and where a node keeps that folder.
    pub loose: &'static [(&'static str, &'static str)],
    /// Common name and groups, where they differ from kubeadm's.
    pub subjects: &'static [(Role, &'static str, &'static [&'static str])],
    /// Roles whose key the installer gives to several nodes on purpose.
    pub shared_keys: &'static [Role],
    /// The installer signs for etcd and Kubernetes with one CA, and offers no other way.
    pub has_one_ca: bool,
    /// Some version of it starts each leaf when its CA starts, so a leaf's dates do not show the lifetime meant.
    pub backdates_leaves: bool,
    /// One unit runs the kubelet and the container runtime, so its restart may take every pod of the node along.
    pub supervises: bool,
    pub owner: Owner,
}

/// What the installer does about files that change behind its back.
#[derive(Debug)]
pub(crate) struct Owner {
    /// It would undo new leaves: run this instead.
    pub renews_with: Option<&'static str>,
    /// It would refuse or undo a change to a CA or service-account key: run this instead.
    pub rotates_with: Option<&'static str>,
    /// That holds even for bringing one node's stray copy back in line.
    pub guards_copies: bool,
    /// What a later run of the installer does to a repair, and how to prevent that.
    pub later_run: Option<&'static str>,
    /// Where the API server's extra names must be written to last.
    pub api_names_in: Option<&'static str>,
    pub etcd_names_in: Option<&'static str>,
}

const ANYONE: Owner = Owner {
    renews_with: None,
    rotates_with: None,
    guards_copies: false,
    later_run: None,
    api_names_in: None,
    etcd_names_in: None,
};

const EMPTY: Layout = Layout {
    name: "",
    markers: &[],
    variables: &[],
    folders: &[],
    manifest_folders: &[],
    presets: &[],
    kubeconfigs: &[],
    loose: &[],
    subjects: &[],
    shared_keys: &[],
    has_one_ca: false,
    backdates_leaves: false,
    supervises: false,
    owner: ANYONE,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Kubelet,
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Proxy,
    /// etcdctl, Calico and the like, described by etcdctl's flags. The endpoint `*` means every member.
    EtcdClient,
}

impl Kind {
    pub const SERVERS: [Kind; 6] =
        [Kind::Kubelet, Kind::Etcd, Kind::ApiServer, Kind::ControllerManager, Kind::Scheduler, Kind::Proxy];

    pub const fn name(self) -> &'static str {
        match self {
            Kind::Kubelet => "kubelet",
            Kind::Etcd => "etcd",
            Kind::ApiServer => "kube-apiserver",
            Kind::ControllerManager => "kube-controller-manager",
            Kind::Scheduler => "kube-scheduler",
            Kind::Proxy => "kube-proxy",
            Kind::EtcdClient => "etcdctl",
        }
    }
}

/// A program that no unit or manifest describes. Presets of one name add up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Preset {
    pub kind: Kind,
    pub name: &'static str,
    /// It applies if any of these exists, as with a layout's markers.
    pub when: &'static [&'static str],
    /// Only a guess from file names, for a node that has no configuration at all.
    pub is_fallback: bool,
    /// `name=value`, parted by white space.
    pub flags: &'static str,
    /// How to read further settings from the `when` file that was found.
    pub format: Option<Format>,
    pub restart: &'static str,
    /// The Kubernetes or etcd release, where the installer has only one.
    pub version: Option<(u32, u32, u32)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Format {
    /// Flags, any number to a line.
    Arguments,
    /// Shell assignments, and the flags that they stand for.
    Variables(KeyMap),
    /// Paths are relative to the file.
    Yaml(KeyMap),
}

impl Preset {
    const fn new(kind: Kind, when: &'static [&'static str], flags: &'static str) -> Preset {
        Preset { kind, name: kind.name(), when, is_fallback: false, flags, format: None, restart: "", version: None }
    }

    const fn fallback(kind: Kind, when: &'static [&'static str], flags: &'static str) -> Preset {
        Preset { is_fallback: true, ..Preset::new(kind, when, flags) }
    }

    const fn named(self, name: &'static str) -> Preset {
        Preset { name, ..self }
    }

    const fn reading(self, format: Format) -> Preset {
        Preset { format: Some(format), ..self }
    }

    const fn restarted_by(self, restart: &'static str) -> Preset {
        Preset { restart, ..self }
    }
}

impl Layout {
    pub fn expand(&self, text: &str) -> String {
        let variables = if text.contains('{') { self.variables } else { &[] };
        variables
            .iter()
            .fold(text.into(), |text, (name, value)| if text.contains(name) { text.replace(name, value) } else { text })
    }
}
