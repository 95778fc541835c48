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
    /// A member's name, and a further name or address that its certificates hold.
    pub(crate) member_aliases: Vec<(String, Host)>,
    pub(crate) api_names: Vec<Host>,
    /// Where clients reach the cluster as a whole, and the port there if one was given.
    pub(crate) endpoint: Option<(Host, Option<u16>)>,
    /// The port on which each API server listens, if one was given.
    pub(crate) api_port: Option<u16>,
    pub(crate) service_range: Option<String>,
    pub(crate) dns_domain: Option<String>,
    pub(crate) external_etcd: Vec<Url>,
}

impl Topology {
    /// Adds an etcd member, at a host name or an address. Further names for its certificates may follow, each after
    /// a comma.
    ///
    /// # Errors
    /// If one of them is neither a host name nor an address.
    pub fn add_etcd_member(&mut self, name: &str, address: &str) -> Result<()> {
        let mut hosts = Vec::new();
        for text in address.split(',') {
            hosts.push((name.to_string(), endpoint(text.trim())?.0));
        }
        let mut hosts = hosts.into_iter();
        self.etcd_members.extend(hosts.next());
        self.member_aliases.extend(hosts);
        Ok(())
    }

    /// Adds a name or address by which clients will reach every API server. The first is the cluster's endpoint,
    /// and may have a port.
    ///
    /// # Errors
    /// If the name is not one.
    pub fn add_api_name(&mut self, name: &str) -> Result<()> {
        let (host, port) = endpoint(name)?;
        let (first, first_port) = self.endpoint.get_or_insert((host.clone(), port));
        if *first == host {
            *first_port = first_port.or(port);
        }
        self.api_names.push(host);
        Ok(())
    }

    /// The further names of the member called `member`.
    pub(crate) fn aliases(&self, member: &str) -> impl Iterator<Item = &Host> {
        self.member_aliases.iter().filter(move |(name, _)| name == member).map(|(_, alias)| alias)
    }

    /// The URL of the API server at `address`.
    pub(crate) fn api_url(&self, address: &Host) -> Url {
        Url::https(address.clone(), self.api_port.unwrap_or(6443))
    }

    /// The URL of the cluster as a whole. As with kubeadm, an endpoint without a port has that of the API servers.
    pub(crate) fn endpoint_url(&self) -> Option<Url> {
        let (host, port) = self.endpoint.as_ref()?;
        Some(port.map_or_else(|| self.api_url(host), |port| Url::https(host.clone(), port)))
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
            if let Some(name) = cluster.get("controlPlaneEndpoint").text() {
                self.add_api_name(name)?;
            }
            for name in cluster.at("apiServer.certSANs").texts() {
                self.api_names.push(endpoint(name)?.0);
            }
            self.service_range = Some(cluster.at("networking.serviceSubnet").text().unwrap_or("10.96.0.0/12").into());
            self.dns_domain = Some(cluster.at("networking.dnsDomain").text().unwrap_or("cluster.local").into());
            self.external_etcd = cluster.at("etcd.external.endpoints").texts().filter_map(Url::parse).collect();
            self.etcd_members.extend(self.external_etcd.iter().map(|url| (url.host.to_string(), url.host.clone())));
        } else if init.is_none() {
            return Err(Error::input("holds neither a ClusterConfiguration nor an InitConfiguration"));
        }
        if let Some(port) = init.and_then(|init| init.at("localAPIEndpoint.bindPort").text()) {
            let port: u16 = port.parse().map_err(|_| Error::input(format!("bindPort {port:?} is not a port")))?;
            // kubeadm takes 0 for its default.
            self.api_port = (port != 0).then_some(port);
        }
        if let Some(init) = init.filter(|_| self.external_etcd.is_empty())
            && let Some(address) = init.at("localAPIEndpoint.advertiseAddress").text()
        {
            self.add_etcd_member(init.at("nodeRegistration.name").text().unwrap_or(address), address)?;
        }
        Ok(())
    }
}

/// `host`, `host:port` or a URL.
fn endpoint(text: &str) -> Result<(Host, Option<u16>)> {
    let found =
        if text.contains("://") { Url::parse(text).map(|url| (url.host, Some(url.port))) } else { host_and_port(text) };
    match found {
        // `*` and an empty host parse as every address, which nobody can dial.
        Some((host, _)) if host.is_unspecified() && !text.contains(&host.to_string()) => {}
        Some((host, port)) if is_host(&host) && port != Some(0) => return Ok((host, port)),
        _ => {}
    }
    Err(Error::usage(format!("{text:?} is not a host name or an address")))
}

/// Whether a certificate can be made out to it.
pub(crate) fn is_host(host: &Host) -> bool {
    let Host::Dns(name) = host else { return true };
    let name = name.strip_prefix("*.").unwrap_or(name);
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let is_mistyped_address = name.contains('.') && name.chars().all(|c| c.is_ascii_digit() || c == '.');
    name.len() <= 253 && name.split('.').all(is_label) && !is_mistyped_address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_no_host_is_refused() {
        for text in ["", "*", ":6443", "a b", "a;b", "a/b", "a=b", "a..b", "192.0.2.300", "a:0", "a:b", "192.0.2.1,"] {
            assert!(Topology::default().add_etcd_member("e1", text).is_err(), "{text}");
        }
        for text in ["e1.example.", "fd00::1", "[fd00::1]:2380", "https://e1:2379", "192.0.2.1, *.example"] {
            assert!(Topology::default().add_etcd_member("e1", text).is_ok(), "{text}");
        }
    }

    #[test]
    fn the_endpoint_is_the_one_that_kubeadm_would_use() {
        let url = |cluster: &str| {
            let init = "kind: InitConfiguration\nlocalAPIEndpoint: {bindPort: 7443}";
            let mut topology = Topology::default();
            topology
                .add_kubeadm_config(format!("{init}\n---\nkind: ClusterConfiguration\n{cluster}").as_bytes())
                .unwrap();
            topology.endpoint_url().map(|url| url.address())
        };
        assert_eq!(url("controlPlaneEndpoint: lb:8443").as_deref(), Some("lb:8443"));
        assert_eq!(url("controlPlaneEndpoint: lb").as_deref(), Some("lb:7443"));
        assert_eq!(url("apiServer: {certSANs: [other]}"), None);
    }
}
