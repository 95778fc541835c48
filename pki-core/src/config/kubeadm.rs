//! The topology of a cluster that may not exist yet, from flags or from a kubeadm configuration.

use super::url::{Url, host_and_port};
use super::yaml::{self, Yaml};
use crate::error::{Error, Result};
use crate::x509::Host;

// kubeadm's defaults.
const DEFAULT_API_PORT: u16 = 6443;
const DEFAULT_SERVICE_RANGE: &str = "10.96.0.0/12";
const DEFAULT_DNS_DOMAIN: &str = "cluster.local";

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
            let (host, _port) = parse_endpoint(text.trim())?;
            hosts.push((name.to_string(), host));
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
        let (host, port) = parse_endpoint(name)?;
        match &self.endpoint {
            None => self.endpoint = Some((host.clone(), port)),
            // The endpoint is named again, perhaps with the port that it lacked.
            Some((endpoint, None)) if *endpoint == host => {
                self.endpoint = Some((host.clone(), port))
            }
            Some(_) => {}
        }
        self.api_names.push(host);
        Ok(())
    }

    /// The further names of the member called `member`.
    pub(crate) fn aliases(&self, member: &str) -> impl Iterator<Item = &Host> {
        self.member_aliases
            .iter()
            .filter(move |(name, _)| name == member)
            .map(|(_, alias)| alias)
    }

    /// The URL of the API server at `address`.
    pub(crate) fn api_url(&self, address: &Host) -> Url {
        Url::https(address.clone(), self.api_port.unwrap_or(DEFAULT_API_PORT))
    }

    /// The URL of the cluster as a whole. As with kubeadm, an endpoint without a port has that of the API servers.
    pub(crate) fn endpoint_url(&self) -> Option<Url> {
        match self.endpoint.as_ref()? {
            (host, Some(port)) => Some(Url::https(host.clone(), *port)),
            (host, None) => Some(self.api_url(host)),
        }
    }

    /// Adds what a kubeadm configuration file says.
    ///
    /// # Errors
    /// If the file is not YAML, or holds no kubeadm configuration.
    pub fn add_kubeadm_config(&mut self, file: &[u8]) -> Result<()> {
        let documents = yaml::documents(file).map_err(Error::input)?;
        let of_kind = |kind: &str| {
            documents
                .iter()
                .find(|document| document.get("kind").text() == Some(kind))
        };
        let cluster = of_kind("ClusterConfiguration");
        let init = of_kind("InitConfiguration");
        if cluster.is_none() && init.is_none() {
            return Err(Error::input(
                "holds neither a ClusterConfiguration nor an InitConfiguration",
            ));
        }
        if let Some(cluster) = cluster {
            self.add_cluster_configuration(cluster)?;
        }
        if let Some(init) = init {
            self.add_init_configuration(init)?;
        }
        Ok(())
    }

    fn add_cluster_configuration(&mut self, cluster: &Yaml) -> Result<()> {
        if let Some(name) = cluster.get("controlPlaneEndpoint").text() {
            self.add_api_name(name)?;
        }
        for name in cluster.at("apiServer.certSANs").texts() {
            let (host, _port) = parse_endpoint(name)?;
            self.api_names.push(host);
        }
        let service_range = cluster.at("networking.serviceSubnet").text();
        self.service_range = Some(service_range.unwrap_or(DEFAULT_SERVICE_RANGE).into());
        let dns_domain = cluster.at("networking.dnsDomain").text();
        self.dns_domain = Some(dns_domain.unwrap_or(DEFAULT_DNS_DOMAIN).into());
        let endpoints = cluster.at("etcd.external.endpoints").texts();
        self.external_etcd = endpoints.filter_map(Url::parse).collect();
        for url in &self.external_etcd {
            self.etcd_members
                .push((url.host.to_string(), url.host.clone()));
        }
        Ok(())
    }

    fn add_init_configuration(&mut self, init: &Yaml) -> Result<()> {
        if let Some(text) = init.at("localAPIEndpoint.bindPort").text() {
            self.api_port = match text.parse() {
                // kubeadm takes 0 for its default.
                Ok(0) => None,
                Ok(port) => Some(port),
                Err(_) => return Err(Error::input(format!("bindPort {text:?} is not a port"))),
            };
        }
        let runs_etcd = self.external_etcd.is_empty();
        if runs_etcd && let Some(address) = init.at("localAPIEndpoint.advertiseAddress").text() {
            let name = init.at("nodeRegistration.name").text().unwrap_or(address);
            self.add_etcd_member(name, address)?;
        }
        Ok(())
    }
}

/// `host`, `host:port` or a URL.
fn parse_endpoint(text: &str) -> Result<(Host, Option<u16>)> {
    let parsed = if text.contains("://") {
        Url::parse(text).map(|url| (url.host, Some(url.port)))
    } else {
        host_and_port(text)
    };
    if let Some((host, port)) = parsed {
        // `*` and an empty host parse as 0.0.0.0, which the text did not ask for.
        let has_no_host = host.is_unspecified() && !text.contains(&host.to_string());
        if !has_no_host && is_host(&host) && port != Some(0) {
            return Ok((host, port));
        }
    }
    Err(Error::usage(format!(
        "{text:?} is not a host name or an address"
    )))
}

/// Whether a certificate can be made out to it.
pub(crate) fn is_host(host: &Host) -> bool {
    let Host::Dns(name) = host else { return true };
    let name = name.strip_prefix("*.").unwrap_or(name);
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    let is_mistyped_address =
        name.contains('.') && name.chars().all(|c| c.is_ascii_digit() || c == '.');
    name.len() <= 253 && name.split('.').all(is_label) && !is_mistyped_address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_no_host_is_refused() {
        for text in [
            "",
            "*",
            ":6443",
            "a b",
            "a;b",
            "a/b",
            "a=b",
            "a..b",
            "192.0.2.300",
            "a:0",
            "a:b",
            "192.0.2.1,",
        ] {
            assert!(
                Topology::default().add_etcd_member("e1", text).is_err(),
                "{text}"
            );
        }
        for text in [
            "e1.example.",
            "fd00::1",
            "[fd00::1]:2380",
            "https://e1:2379",
            "192.0.2.1, *.example",
        ] {
            assert!(
                Topology::default().add_etcd_member("e1", text).is_ok(),
                "{text}"
            );
        }
    }

    #[test]
    fn the_first_node_is_an_etcd_member_unless_etcd_is_external() {
        let members = |cluster: &str| {
            let init = "kind: InitConfiguration\nnodeRegistration: {name: cp1}\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.1}";
            let file = format!("{init}\n---\nkind: ClusterConfiguration\n{cluster}");
            let mut topology = Topology::default();
            topology.add_kubeadm_config(file.as_bytes()).unwrap();
            topology.etcd_members
        };
        assert_eq!(members(""), [("cp1".into(), Host::parse("192.0.2.1"))]);
        assert_eq!(
            members("etcd: {external: {endpoints: ['https://e1:2379']}}"),
            [("e1".into(), Host::parse("e1"))]
        );
    }

    #[test]
    fn the_endpoint_is_the_one_that_kubeadm_would_use() {
        let url = |cluster: &str| {
            let init = "kind: InitConfiguration\nlocalAPIEndpoint: {bindPort: 7443}";
            let mut topology = Topology::default();
            topology
                .add_kubeadm_config(
                    format!("{init}\n---\nkind: ClusterConfiguration\n{cluster}").as_bytes(),
                )
                .unwrap();
            topology.endpoint_url().map(|url| url.address())
        };
        assert_eq!(
            url("controlPlaneEndpoint: lb:8443").as_deref(),
            Some("lb:8443")
        );
        assert_eq!(url("controlPlaneEndpoint: lb").as_deref(), Some("lb:7443"));
        assert_eq!(url("apiServer: {certSANs: [other]}"), None);
    }
}
