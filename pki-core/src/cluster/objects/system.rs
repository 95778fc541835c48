//! The ConfigMaps in which Kubernetes and kubeadm keep copies of the cluster's own PKI.

use std::sync::Arc;

use super::inventory::Inventory;
use crate::config::kubeadm::Topology;
use crate::config::kubeconfig;
use crate::config::url::Url;
use crate::model::{Field, ObjectKind, ObjectName};
use crate::snapshot::objects::SystemSettings;
use crate::snapshot::{Content, Node};
use crate::x509::{Certificate, Material, pem};

/// Joining nodes take the API server's address and CA from here.
pub(crate) const CLUSTER_INFO: &str = "/ConfigMap/kube-public/cluster-info/kubeconfig";
pub(crate) const KUBEADM_CONFIG: &str =
    "/ConfigMap/kube-system/kubeadm-config/ClusterConfiguration";
pub(crate) const KUBE_PROXY: &str = "/ConfigMap/kube-system/kube-proxy/kubeconfig.conf";
/// Aggregated APIs verify the API server's front proxy against these.
pub(crate) const PROXY_CAS: &str =
    "/ConfigMap/kube-system/extension-apiserver-authentication/requestheader-client-ca-file";
pub(crate) const PROXY_NAMES: &str =
    "/ConfigMap/kube-system/extension-apiserver-authentication/requestheader-allowed-names";
/// They verify their other clients against these.
#[cfg(feature = "live")]
pub(crate) const CLIENT_CAS: &str =
    "/ConfigMap/kube-system/extension-apiserver-authentication/client-ca-file";
/// Pods take their CA from this ConfigMap of their namespace.
pub(crate) const ROOT_CA: &str = "kube-root-ca.crt";
pub(super) const READ_WHOLE: [&str; 4] = [CLUSTER_INFO, KUBEADM_CONFIG, KUBE_PROXY, PROXY_NAMES];

pub(super) fn is_read_whole(object: &ObjectName, key: &str) -> bool {
    object.namespace.starts_with("kube-") && READ_WHOLE.contains(&&*object.key_path(key))
}

pub(super) fn is_system(object: &ObjectName) -> bool {
    let is_root_ca = object.kind == ObjectKind::ConfigMap && object.name == ROOT_CA;
    is_root_ca
        || READ_WHOLE
            .iter()
            .any(|path| ObjectName::of(path).as_ref() == Some(object))
}

/// Each namespace's `kube-root-ca.crt`, with its path.
pub(crate) fn root_cas(node: &Node) -> Vec<(Arc<str>, &Arc<Content>)> {
    let objects = node
        .objects
        .iter()
        .flat_map(|objects| objects.metadata.keys());
    let mut found = Vec::new();
    for object in
        objects.filter(|object| object.kind == ObjectKind::ConfigMap && object.name == ROOT_CA)
    {
        let path = object.key_path("ca.crt");
        found.extend(node.file(&path).map(|file| (path, &file.content)));
    }
    found
}

/// The CAs that a kubeconfig without any context embeds.
pub(crate) fn embedded_cas(content: &Content) -> Vec<Certificate> {
    let mut cas = Vec::new();
    for (field, _, value) in content
        .yaml()
        .map(kubeconfig::embedded_values)
        .unwrap_or_default()
    {
        if field == Field::Authority
            && let Some(bytes) = pem::from_base64(value.text().unwrap_or("").as_bytes())
        {
            cas.extend(Material::parse(&bytes).certificates().cloned());
        }
    }
    cas
}

impl Inventory {
    pub(super) fn system_settings(&self) -> SystemSettings {
        let content = |path| self.node.file(path).map(|file| &file.content);
        let mut settings = SystemSettings {
            token_key_ids: self.token_key_ids.clone(),
            verified_by: self.verified_by.clone(),
            ..SystemSettings::default()
        };
        let mut topology = Topology::default();
        if content(KUBEADM_CONFIG)
            .is_some_and(|config| topology.add_kubeadm_config(config.bytes()).is_ok())
        {
            settings.dns_domain = topology.dns_domain;
            settings.api_names = Some(topology.api_names.iter().map(ToString::to_string).collect());
        }
        for path in [CLUSTER_INFO, KUBE_PROXY] {
            let clusters = content(path)
                .and_then(|content| content.yaml().ok())
                .map(|config| config.get("clusters").items());
            if let Some([cluster]) = clusters
                && let Some(url) = cluster.at("cluster.server").text().and_then(Url::parse)
            {
                settings.endpoints.push((path.into(), url.host.to_string()));
            }
        }
        if let Some(names) = content(PROXY_NAMES) {
            settings.proxy_names = serde_json::from_slice(names.bytes()).unwrap_or_default();
        }
        settings
    }
}
