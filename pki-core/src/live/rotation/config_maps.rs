//! The ConfigMaps through which Kubernetes hands out its CAs.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::api::{AdminApi, PODS};
use crate::cluster::Cluster;
use crate::config::{kubeconfig, yaml};
use crate::error::{Error, Result};
use crate::holders::{json, pod};
use crate::live::kubernetes::client::RETRY_PAUSE;
use crate::model::Field;
use crate::plan::rotate::Rotation;
use crate::time::Time;
use crate::x509::{Certificate, Material, pem};

/// Pods take their CA from here.
const ROOT_CA: &str = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt";
/// Joining nodes take their CA from here.
const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
/// Aggregated APIs take their clients' CAs from here.
const AUTHENTICATION: &str =
    "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";

/// The CAs that the controller manager hands to pods.
pub(super) struct PodTrust<'a> {
    bundle: Vec<Certificate>,
    new_ca: &'a Certificate,
}

impl<'a> PodTrust<'a> {
    /// `None` unless they hold one of the rotation's new CAs.
    pub fn of(cluster: &Cluster, rotation: &'a Rotation) -> Option<PodTrust<'a>> {
        let file = cluster
            .machines
            .iter()
            .find_map(|machine| machine.pod_trust.as_ref())?;
        let bundle = file.certificates();
        let mut new_cas = rotation.cas.iter().map(|change| &change.new);
        let new_ca = new_cas.find(|new| bundle.contains(new))?;
        Some(PodTrust { bundle, new_ca })
    }

    /// Gives joining nodes the same CAs.
    pub fn update_cluster_info(&self, api: &AdminApi) -> Result<()> {
        let bundle: String = self.bundle.iter().map(Certificate::to_pem).collect();
        api.update_config_map(CLUSTER_INFO, &["kubeconfig"], |text| {
            with_authority(text, &bundle)
        })
    }

    /// Waits until pods are handed the new CA, and names those that started before.
    pub fn pods_without_new_ca(&self, api: &AdminApi, patience: Duration) -> Result<Vec<String>> {
        let config_map = self.await_new_ca(api, patience)?;
        let published = json::last_change(&config_map).unwrap_or_else(Time::now);
        let mut names = Vec::new();
        api.list(PODS, |object| {
            if pod::read_root_ca_before(object, published) {
                names.push(json::name(object));
            }
        })?;
        Ok(names)
    }

    /// Returns `kube-root-ca.crt` once it holds the new CA.
    fn await_new_ca(&self, api: &AdminApi, patience: Duration) -> Result<Value> {
        let started = Instant::now();
        loop {
            let config_map = api.get(ROOT_CA)?;
            let handed_out = Material::parse(json::text(&config_map["data"]["ca.crt"]).as_bytes());
            if handed_out.certificates().any(|ca| ca == self.new_ca) {
                return Ok(config_map);
            }
            if started.elapsed() >= patience {
                return Err(Error::refused(
                    "kube-root-ca.crt does not hold the new CA yet, so pods would not trust the API server; is a controller manager at work? --force goes on",
                ));
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}

/// API servers only ever add to this ConfigMap, so aggregated APIs would trust an old CA until it expires.
pub(super) fn drop_old_client_cas(api: &AdminApi, rotation: &Rotation) -> Result<()> {
    let keys = ["client-ca-file", "requestheader-client-ca-file"];
    api.update_config_map(AUTHENTICATION, &keys, |bundle| {
        without_old_cas(bundle, rotation)
    })
}

fn without_old_cas(bundle: &str, rotation: &Rotation) -> String {
    let mut kept = String::new();
    for ca in Material::parse(bundle.as_bytes()).certificates() {
        if !rotation
            .cas
            .iter()
            .any(|change| change.old.is_same_authority(ca))
        {
            kept += &ca.to_pem();
        }
    }
    kept
}

/// The kubeconfig `text`, with `bundle` in place of each CA that it embeds.
fn with_authority(text: &str, bundle: &str) -> String {
    let encoded = pem::to_base64(bundle.as_bytes());
    let documents = yaml::documents(text.as_bytes()).unwrap_or_default();
    let mut replacements = Vec::new();
    if let Some(document) = documents.first() {
        for (field, .., value) in kubeconfig::embedded_values(document) {
            if field == Field::Authority {
                replacements.push((value, encoded.as_str()));
            }
        }
    }
    String::from_utf8_lossy(&yaml::replace(text.as_bytes(), &replacements)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ca_of_a_kubeconfig_is_replaced() {
        let kubeconfig = |ca: &str| {
            format!(
                "# kept\nclusters:\n- cluster:\n    certificate-authority-data: {ca}\n    server: https://a\n\
                 users:\n- user:\n    client-certificate-data: b2xk\n"
            )
        };
        assert_eq!(
            with_authority(&kubeconfig("b2xk"), "new"),
            kubeconfig("bmV3")
        );
        assert_eq!(with_authority("{ not yaml", "new"), "{ not yaml");
    }
}
