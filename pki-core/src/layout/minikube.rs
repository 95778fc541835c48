//! minikube. It runs kubeadm on a folder of its own, into which it copies the host's CA and serving certificate.

use super::kubeadm;
use super::owner::{NO_OWNER, Owner, Scope};
use super::role::Role;
use super::table::{EMPTY, Layout};
use crate::model::Realm;

pub(super) static LAYOUT: Layout = Layout {
    name: "minikube",
    markers: &["{pki}/ca.crt", "{pki}/apiserver.crt"],
    rules_out: &[&kubeadm::LAYOUT],
    variables: &[("{pki}", "/var/lib/minikube/certs")],
    folders: &["{pki}"],
    presets: kubeadm::PRESETS,
    kubeconfigs: kubeadm::KUBECONFIGS,
    shared_keys: &[Role::ApiServer],
    separates_identities: true,
    backdates_leaves: true,
    owner: Owner {
        procedures: &[
            (
                Scope::Leaves(&[Role::ApiServer]),
                "minikube start, which copies it from the host; unless it has expired, first delete \
                 ~/.minikube/profiles/PROFILE/apiserver.crt.* there",
            ),
            (
                Scope::Leaves(&[Role::User]),
                "minikube start, which writes the host's kubeconfig again",
            ),
            (
                Scope::AllLeaves,
                "minikube stop, then minikube start, which renews what has expired and makes what is missing; for any \
                 other fault, first delete the file and its key in the node",
            ),
            (
                Scope::Ca(Realm::Kubernetes),
                "minikube delete --all --purge, then minikube start: every profile shares the host's ~/.minikube/ca.crt",
            ),
            (
                Scope::StrayCopies,
                "minikube stop, then minikube start, which copies the cluster's CA from the host again; for any other \
                 CA or key, minikube delete first",
            ),
            (
                Scope::AllAuthorities,
                "minikube delete, then minikube start, which makes a new cluster",
            ),
        ],
        api_names_in: Some("minikube start --apiserver-names and --apiserver-ips"),
        ..NO_OWNER
    },
    ..EMPTY
};
