//! The ConfigMaps through which Kubernetes hands out its CAs.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cluster::Cluster;
use crate::cluster::objects::system::{CLIENT_CAS, CLUSTER_INFO, PROXY_CAS};
use crate::config::objects::json;
use crate::error::{Error, Result};
use crate::holders::pod;
use crate::live::admin_api::{AdminApi, running_pods};
use crate::live::kubernetes::client::RETRY_PAUSE;
use crate::plan::objects::with_cas;
use crate::plan::rotate::Rotation;
use crate::time::Time;
use crate::x509::{Certificate, Material};

/// Pods take their CA from here.
const ROOT_CA: &str = "/api/v1/namespaces/kube-system/configmaps/kube-root-ca.crt";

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
        let mut new_cas = rotation.cas.iter().map(|change| &change.new.cert);
        let new_ca = new_cas.find(|new| bundle.contains(new))?;
        Some(PodTrust { bundle, new_ca })
    }

    /// Gives joining nodes the same CAs.
    pub fn update_cluster_info(&self, api: &AdminApi) -> Result<()> {
        api.update(CLUSTER_INFO, |config| with_cas(config, &self.bundle))
    }

    /// Waits until pods are handed the new CA, and names those that started before.
    pub fn pods_without_new_ca(&self, api: &AdminApi, patience: Duration) -> Result<Vec<String>> {
        let config_map = self.await_new_ca(api, patience)?;
        let published = json::last_change(&config_map).unwrap_or_else(Time::now);
        let mut names = Vec::new();
        api.list(running_pods(), |object| {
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
    for path in [CLIENT_CAS, PROXY_CAS] {
        api.update(path, |bundle| {
            let is_old = |ca: &Certificate| {
                rotation
                    .cas
                    .iter()
                    .any(|change| change.old.is_same_authority(ca))
            };
            let kept = bundle.material().certificates().filter(|ca| !is_old(ca));
            kept.flat_map(|ca| ca.to_pem().into_bytes()).collect()
        })?;
    }
    Ok(())
}
