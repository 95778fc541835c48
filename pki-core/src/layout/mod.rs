//! What each installer does, as tables. A node's real configuration always comes first.

mod blueprint;
mod component;
mod managers;
mod preset;
mod role;
mod table;

mod by_hand;
mod k0s;
mod k3s;
mod kops;
mod kubeadm;
mod kubeadm_ha;
mod kubeasz;
mod kubespray;
mod microk8s;
mod okd;
mod rke1;
mod talos;

pub(crate) use blueprint::{LeafFile, NewLeaf};
pub(crate) use component::Component;
pub(crate) use kubeadm::NEW_CLUSTER;
pub(crate) use managers::{MANAGERS, Manager};
pub(crate) use preset::{EVERY_MEMBER, Preset, SettingsSyntax};
pub use role::Role;
pub(crate) use role::{ADMIN_GROUPS, MASTERS_GROUP, NODES_GROUP, Subject};
pub(crate) use table::{BalancerKind, Layout, OwnedChange, StateFile};

/// The registry of installers. The more particular one comes before the one that it builds on.
pub(crate) static LAYOUTS: &[&Layout] = &[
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

/// The [usual files](Layout::usual_files) of all installers.
pub(crate) fn usual_files() -> Vec<String> {
    let mut patterns = Vec::new();
    for layout in LAYOUTS {
        patterns.extend(layout.usual_files.iter().map(|path| layout.expand(path)));
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installer_that_owns_the_leaves_owns_the_rotation_too() {
        for layout in LAYOUTS {
            if layout.command_for(OwnedChange::Leaf).is_some() {
                let command = layout.command_for(OwnedChange::Authority);
                assert!(command.is_some(), "{} lacks `rotates_with`", layout.name);
            }
        }
    }
}
