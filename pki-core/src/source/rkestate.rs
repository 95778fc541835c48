//! `cluster.rkestate`, from which RKE1 deploys every node's files.

use std::collections::BTreeMap;

use serde_json::Value;

use super::memory::MemoryTree;
use crate::config::path;
use crate::layout::rke1::FOLDER;
use crate::snapshot::Facts;
use crate::x509::{Certificate, Host};

/// Each node of the state, with the files that RKE would give it. `None` if this is no state file.
pub(super) fn nodes(bytes: &[u8]) -> Option<Vec<(String, Facts, MemoryTree)>> {
    let document: Value = serde_json::from_slice(bytes).ok()?;
    let state = ["currentState", "desiredState"]
        .iter()
        .map(|key| &document[key])
        .find(|state| state["certificatesBundle"].is_object())?;
    let text = |value: &Value, keys: &[&str]| {
        keys.iter().find_map(|key| value[key].as_str().filter(|text| !text.is_empty())).map(String::from)
    };
    let node = |node: &Value| {
        let address = text(node, &["internalAddress", "address"])?;
        let has_role = |role: &str| node["role"].as_array().is_some_and(|roles| roles.iter().any(|own| own == role));
        let (mut tree, mut deployed) = (MemoryTree::default(), BTreeMap::new());
        for (name, entry) in state["certificatesBundle"].as_object()? {
            let is_for_all =
                ["kube-ca", "kube-node", "kube-proxy"].contains(&name.as_str()) || name.starts_with("kube-kubelet");
            let is_of_etcd = name.starts_with("kube-etcd-") && !name.starts_with("kube-etcd-client");
            if name == "kube-admin" || !(is_for_all || has_role(if is_of_etcd { "etcd" } else { "controlplane" })) {
                continue;
            }
            let own = text(entry, &["certificatePEM"]).and_then(|pem| Certificate::chain_from_pem(pem.as_bytes()).ok());
            deployed.extend(own.map(|chain| (format!("{FOLDER}/{name}.pem"), chain[0].fingerprint())));
            let has_key = name != "kube-ca" || has_role("controlplane");
            let files = [
                ("certificatePEM", format!("{name}.pem"), true),
                ("keyPEM", format!("{name}-key.pem"), has_key),
                ("config", format!("kubecfg-{name}.yaml"), true),
            ];
            for (key, file, _) in files.into_iter().filter(|(.., is_deployed)| *is_deployed) {
                text(entry, &[key])
                    .into_iter()
                    .for_each(|content| tree.add_file(&path::join(FOLDER, &file), content.into_bytes()));
            }
        }
        let name = text(node, &["hostnameOverride", "nodeName", "address"])?;
        Some((
            name.clone(),
            Facts {
                host_name: Some(name),
                addresses: Host::parse(&address).ip().into_iter().collect(),
                deployed,
                ..Facts::default()
            },
            tree,
        ))
    };
    Some(state["rkeConfig"]["nodes"].as_array()?.iter().filter_map(node).collect())
}
