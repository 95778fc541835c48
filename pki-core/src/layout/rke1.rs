//! RKE1. Its flags exist only in Docker's metadata, and `cluster.rkestate` holds the true files.

use std::collections::BTreeMap;

use serde_json::Value;

use super::component::Component;
use super::owner::{NO_OWNER, Owner, Scope};
use super::preset::Preset;
use super::role::Role;
use super::table::{DeployedNode, EMPTY, Layout, StateFile};
use crate::snapshot::Facts;
use crate::x509::{Certificate, Host};

const FOLDER: &str = "/etc/kubernetes/ssl";
const CONTROL_PLANE: &[&str] = &["{ssl}/kube-apiserver.pem"];

pub(super) static LAYOUT: Layout = Layout {
    name: "RKE1",
    markers: &["{ssl}/kube-ca.pem"],
    variables: &[("{ssl}", FOLDER)],
    presets: &[
        Preset::new(
            Component::Etcd,
            &["{ssl}/kube-etcd-{id}.pem"],
            "cert-file={ssl}/kube-etcd-{id}.pem key-file={ssl}/kube-etcd-{id}-key.pem trusted-ca-file={ssl}/kube-ca.pem
             peer-cert-file={ssl}/kube-etcd-{id}.pem peer-key-file={ssl}/kube-etcd-{id}-key.pem
             peer-trusted-ca-file={ssl}/kube-ca.pem
             listen-client-urls=https://0.0.0.0:2379 advertise-client-urls=https://{address}:2379
             listen-peer-urls=https://0.0.0.0:2380 initial-advertise-peer-urls=https://{address}:2380",
        )
        .restarted_by("docker restart etcd"),
        Preset::new(
            Component::ApiServer,
            CONTROL_PLANE,
            "tls-cert-file={ssl}/kube-apiserver.pem tls-private-key-file={ssl}/kube-apiserver-key.pem
             client-ca-file={ssl}/kube-ca.pem advertise-address={address}
             kubelet-client-certificate={ssl}/kube-apiserver.pem kubelet-client-key={ssl}/kube-apiserver-key.pem
             etcd-servers=* etcd-cafile={ssl}/kube-ca.pem etcd-certfile={ssl}/kube-node.pem etcd-keyfile={ssl}/kube-node-key.pem
             proxy-client-cert-file={ssl}/kube-apiserver-proxy-client.pem
             proxy-client-key-file={ssl}/kube-apiserver-proxy-client-key.pem
             requestheader-client-ca-file={ssl}/kube-apiserver-requestheader-ca.pem
             requestheader-allowed-names=kube-apiserver-proxy-client",
        )
        .restarted_by("docker restart kube-apiserver"),
        Preset::new(
            Component::ApiServer,
            &["{ssl}/kube-service-account-token-key.pem"],
            "service-account-key-file={ssl}/kube-service-account-token-key.pem
             service-account-signing-key-file={ssl}/kube-service-account-token-key.pem",
        ),
        Preset::new(
            Component::ControllerManager,
            CONTROL_PLANE,
            "kubeconfig={ssl}/kubecfg-kube-controller-manager.yaml root-ca-file={ssl}/kube-ca.pem",
        )
        .restarted_by("docker restart kube-controller-manager"),
        Preset::new(Component::Scheduler, CONTROL_PLANE, "kubeconfig={ssl}/kubecfg-kube-scheduler.yaml")
            .restarted_by("docker restart kube-scheduler"),
        Preset::new(
            Component::Kubelet,
            &["{ssl}/kubecfg-kube-node.yaml"],
            "kubeconfig={ssl}/kubecfg-kube-node.yaml client-ca-file={ssl}/kube-ca.pem anonymous-auth=false",
        )
        .restarted_by("docker restart kubelet"),
    ],
    kubeconfigs: &[("{ssl}/kubecfg-kube-proxy.yaml", Role::Proxy)],
    loose: &[("kube-ca.pem", "{ssl}")],
    subjects: &[(Role::Kubelet, "system:node", &["system:nodes"])],
    shared_keys: Role::ALL,
    has_one_ca: true,
    state_file: Some(StateFile {
        name: "cluster.rkestate",
        suffix: ".rkestate",
        advice: "RKE deploys the state's copy: check that this is the current state, then `rke cert rotate`",
        read: read_state,
    }),
    owner: Owner {
        procedures: &[
            (Scope::AllLeaves, "rke cert rotate, beside cluster.rkestate"),
            (Scope::StrayCopies, "move it away, and run rke up, which deploys the copy in cluster.rkestate"),
            (Scope::TokenKey, "RKE has no command for it: rke cert rotate keeps this key, even with --rotate-ca"),
            (Scope::AllAuthorities, "rke cert rotate --rotate-ca, beside cluster.rkestate"),
        ],
        api_names_in: Some("authentication.sans in cluster.yml"),
        ..NO_OWNER
    },
    ..EMPTY
};

fn read_state(bytes: &[u8]) -> Option<Vec<DeployedNode>> {
    let document: Value = serde_json::from_slice(bytes).ok()?;
    let states = [&document["currentState"], &document["desiredState"]];
    let state = states
        .into_iter()
        .find(|state| state["certificatesBundle"].is_object())?;
    let nodes = state["rkeConfig"]["nodes"].as_array()?.iter();
    Some(
        nodes
            .filter_map(|node| deployed_node(node, &state["certificatesBundle"]))
            .collect(),
    )
}

fn deployed_node(node: &Value, bundle: &Value) -> Option<DeployedNode> {
    let address = first_text(node, &["internalAddress", "address"])?;
    let name = first_text(node, &["hostnameOverride", "nodeName", "address"])?;
    let mut facts = Facts {
        host_name: Some(name.into()),
        addresses: Host::parse(address).ip().into_iter().collect(),
        ..Facts::default()
    };
    let mut files = BTreeMap::new();
    for (entry_name, entry) in bundle.as_object()? {
        if !is_deployed_on(node, entry_name) {
            continue;
        }
        if let Some(pem) = first_text(entry, &["certificatePEM"]) {
            let path = format!("{FOLDER}/{entry_name}.pem");
            if let Ok(chain) = Certificate::chain_from_pem(pem.as_bytes()) {
                facts.deployed.insert(path.clone(), chain[0].fingerprint());
            }
            files.insert(path, pem.into());
        }
        if let Some(pem) = first_text(entry, &["keyPEM"])
            && (entry_name != "kube-ca" || has_role(node, "controlplane"))
        {
            files.insert(format!("{FOLDER}/{entry_name}-key.pem"), pem.into());
        }
        if let Some(kubeconfig) = first_text(entry, &["config"]) {
            files.insert(
                format!("{FOLDER}/kubecfg-{entry_name}.yaml"),
                kubeconfig.into(),
            );
        }
    }
    Some(DeployedNode {
        name: name.into(),
        facts,
        files,
    })
}

fn is_deployed_on(node: &Value, entry: &str) -> bool {
    match entry {
        "kube-admin" => false,
        "kube-ca" | "kube-node" | "kube-proxy" => true,
        _ if entry.starts_with("kube-kubelet") => true,
        _ if entry.starts_with("kube-etcd-") && !entry.starts_with("kube-etcd-client") => {
            has_role(node, "etcd")
        }
        _ => has_role(node, "controlplane"),
    }
}

fn has_role(node: &Value, role: &str) -> bool {
    node["role"]
        .as_array()
        .is_some_and(|roles| roles.contains(&role.into()))
}

/// The first of these keys that has a text.
fn first_text<'v>(object: &'v Value, keys: &[&str]) -> Option<&'v str> {
    let mut texts = keys.iter().filter_map(|key| object[key].as_str());
    texts.find(|text| !text.is_empty())
}
