//! What each installer does, as tables. A node's real configuration always comes first.

mod blueprint;
mod component;
pub(crate) mod controllers;
mod managers;
mod owner;
mod placeholder;
mod preset;
mod role;
mod supervisor;
mod table;
mod unjudged;

mod by_hand;
mod canonical;
mod k0s;
mod k3s;
mod kops;
mod kubeadm;
mod kubeadm_ha;
mod kubeasz;
mod kubekey;
mod kubespray;
mod microk8s;
mod minikube;
mod okd;
mod openshift;
mod rke1;
mod talos;

pub(crate) use blueprint::{Blueprint, LeafFile, NewLeaf};
pub(crate) use by_hand::{ETCD_ENVIRONMENT, ETCD_UNIT, PLAIN_ETCD, SIGNS_OF_RUNNING};
pub(crate) use component::Component;
pub(crate) use kubeadm::{NEW_CLUSTER, NEW_CONTROL_PLANE};
pub(crate) use managers::{MANAGERS, Manager};
pub(crate) use owner::OwnedChange;
pub(crate) use placeholder::fill_in;
pub(crate) use preset::{EVERY_MEMBER, Preset, SettingsFile, SettingsSyntax};
pub use role::Role;
pub(crate) use role::{ADMIN_GROUPS, MASTERS_GROUP, NODES_GROUP, Subject};
pub(crate) use supervisor::{Invocation, Options, Supervisor};
pub(crate) use table::{BalancerKind, Layout, StateFile};

/// The registry of installers. The more particular one comes before the one that it builds on.
pub(crate) static LAYOUTS: &[&Layout] = &[
    &openshift::LAYOUT,
    &okd::LAYOUT,
    &k3s::K3S,
    &k3s::RKE2,
    &rke1::LAYOUT,
    &microk8s::WORKER,
    &microk8s::LAYOUT,
    &canonical::LAYOUT,
    &minikube::LAYOUT,
    &k0s::LAYOUT,
    &kops::LAYOUT,
    &talos::LAYOUT,
    &kubeasz::LAYOUT,
    &by_hand::HARD_WAY,
    &kubeadm_ha::LAYOUT,
    &kubekey::VERSION_4,
    &kubekey::VERSION_3,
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

/// Whether a unit of this name may start an installer's [`Supervisor`].
pub(crate) fn is_supervisor_unit(name: &str) -> bool {
    let mut supervisors = LAYOUTS.iter().flat_map(|layout| &layout.supervisor);
    supervisors.any(|supervisor| name.starts_with(supervisor.program))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Realm;

    #[test]
    fn an_installer_that_owns_a_leaf_owns_its_ca_too() {
        for layout in LAYOUTS {
            let owns = |change| layout.owner.procedure(change).is_some();
            for role in Role::ALL.iter().copied() {
                let is_unguarded = !owns(OwnedChange::Ca(role.realm()));
                assert!(
                    !(owns(OwnedChange::Leaf(role)) && is_unguarded),
                    "{}: {role}",
                    layout.name
                );
            }
        }
    }

    #[test]
    fn no_procedure_is_offered_for_what_it_leaves_as_it_is() {
        let procedure = |layout: &Layout, change| layout.owner.procedure(change).unwrap();
        let of_kubernetes = OwnedChange::Ca(Realm::Kubernetes);
        for layout in [&k0s::LAYOUT, &okd::LAYOUT] {
            for realm in [Realm::Etcd, Realm::FrontProxy] {
                assert_ne!(
                    procedure(layout, OwnedChange::Ca(realm)),
                    procedure(layout, of_kubernetes)
                );
            }
        }
        assert!(procedure(&rke1::LAYOUT, OwnedChange::TokenKey).contains("keeps this key"));
        for role in [Role::ApiServer, Role::FrontProxyClient] {
            assert!(
                procedure(&microk8s::LAYOUT, OwnedChange::Leaf(role)).contains("keeps the key")
            );
        }
        for change in [
            OwnedChange::Leaf(Role::EtcdPeer),
            OwnedChange::Ca(Realm::Etcd),
        ] {
            let (before_copying, _) = procedure(&kubekey::VERSION_4, change)
                .split_once("kk certs renew")
                .unwrap();
            assert!(before_copying.contains("kk init os"));
        }
    }

    #[test]
    fn a_procedure_holds_no_unknown_variable() {
        for layout in LAYOUTS {
            for (_, procedure) in layout.owner.procedures {
                assert!(!layout.expand(procedure).contains('{'), "{procedure}");
            }
        }
    }
}
