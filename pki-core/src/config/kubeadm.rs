//! The topology of a cluster that may not exist yet.

use super::url::{Url, host_and_port};
use super::yaml;
use crate::error::{Error, Result};
use crate::x509::Host;

/// etcd members and API server names that configuration files cannot tell, because there are none yet.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    /// A member's name, if known, and its address.
    pub(crate) etcd_members: Vec<(String, Host)>,
    pub(crate) api_names: Vec<Host>,
    pub(crate) service_range: Option<String>,
    pub(crate) dns_domain: Option<String>,
    pub(crate) external_etcd: Vec<Url>,
}

impl Topology {
    /// Adds an etcd member, at a host name or an address.
    ///
    /// # Errors
    /// If the address is not one.
    pub fn add_etcd_member(&mut self, name: &str, address: &str) -> Result<()> {
        self.etcd_members.push((name.into(), host(address)?));
        Ok(())
    }

    /// Adds a name or address by which clients will reach every API server. The first is the cluster's endpoint.
    ///
    /// # Errors
    /// If the name is not one.
    pub fn add_api_name(&mut self, name: &str) -> Result<()> {
        self.api_names.push(host(name)?);
        Ok(())
    }

    /// Adds what a kubeadm configuration file says.
    ///
    /// # Errors
    /// If the file is not YAML, or holds no kubeadm configuration.
    pub fn add_kubeadm_config(&mut self, file: &[u8]) -> Result<()> {
        let documents = yaml::documents(file).map_err(Error::input)?;
        let of_kind = |kind: &str| documents.iter().find(|document| document.get("kind").text() == Some(kind));
        let (cluster, init) = (of_kind("ClusterConfiguration"), of_kind("InitConfiguration"));
        if let Some(cluster) = cluster {
            for name in cluster.get("controlPlaneEndpoint").texts().chain(cluster.at("apiServer.certSANs").texts()) {
                self.add_api_name(name)?;
            }
            self.service_range = Some(cluster.at("networking.serviceSubnet").text().unwrap_or("10.96.0.0/12").into());
            self.dns_domain = Some(cluster.at("networking.dnsDomain").text().unwrap_or("cluster.local").into());
            self.external_etcd = cluster.at("etcd.external.endpoints").texts().filter_map(Url::parse).collect();
            self.etcd_members.extend(self.external_etcd.iter().map(|url| (url.host.to_string(), url.host.clone())));
        } else if init.is_none() {
            return Err(Error::input("holds neither a ClusterConfiguration nor an InitConfiguration"));
        }
        if let Some(init) = init.filter(|_| self.external_etcd.is_empty())
            && let Some(address) = init.at("localAPIEndpoint.advertiseAddress").text()
        {
            self.add_etcd_member(init.at("nodeRegistration.name").text().unwrap_or(address), address)?;
        }
        Ok(())
    }
}

fn host(text: &str) -> Result<Host> {
    let found = if text.contains("://") {
        Url::parse(text).map(|url| url.host)
    } else {
        host_and_port(text).map(|(host, _)| host)
    };
    found.filter(|_| text.is_ascii()).ok_or_else(|| Error::usage(format!("{text:?} is not a host name or an address")))
}
