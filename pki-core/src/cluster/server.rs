//! The end of a connection that answers.

use std::net::IpAddr;
use std::sync::Arc;

use super::file_use::{Credential, FileUse, Trust};
use super::problem::{Problem, ProblemKind};
use super::program::Program;
use crate::config::settings::ConfigValue;
use crate::config::url::Url;
use crate::layout::Component;
use crate::model::Origin;
use crate::x509::{Go, Host};

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub node: usize,
    pub program: Arc<Program>,
    /// Empty if unknown.
    pub listens: Vec<Url>,
    pub listen_origin: Origin,
    pub advertised: Vec<Url>,
    pub advertised_origin: Origin,
    /// `None` if it makes a certificate of its own, or has not been given one yet.
    pub credential: Option<Arc<Credential>>,
    pub sni_certificates: Vec<SniCertificate>,
    pub client_auth: ClientAuth,
    pub trust: Trust,
    /// The common names that it lets in.
    pub allowed_names: Option<ConfigValue>,
    /// The host names that it lets in.
    pub allowed_hosts: Option<ConfigValue>,
    pub crl: Option<Arc<FileUse>>,
    /// etcd's peer port compares the client's certificate with its source address.
    pub checks_source: bool,
    /// The keys with which it verifies service-account tokens.
    pub token_keys: Vec<Arc<FileUse>>,
}

/// When a server verifies the client's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientAuth {
    Never,
    /// As etcd: a bad one gets an alert.
    Handshake,
    /// As Kubernetes: a bad one gets 401.
    Request,
}

/// A certificate that is served to clients who ask for one of its names.
#[derive(Clone, Debug)]
pub(crate) struct SniCertificate {
    pub credential: Arc<Credential>,
    /// If there are none, the names in the certificate count.
    pub names: Vec<String>,
}

impl SniCertificate {
    fn serves(&self, host: &Host) -> bool {
        // An address is never sent as SNI.
        let Host::Dns(asked) = host else {
            return false;
        };
        if self.names.is_empty() {
            return self.credential.leaf().is_some_and(|leaf| {
                leaf.check_host(host, Go::ASSUMED).is_ok()
                    || leaf.subject_name().common_name() == asked
            });
        }
        let wildcard = asked.split_once('.').map(|(_, rest)| format!("*.{rest}"));
        self.names.contains(asked) || wildcard.is_some_and(|name| self.names.contains(&name))
    }
}

impl Server {
    pub fn new(
        node: usize,
        program: &Arc<Program>,
        client_auth: ClientAuth,
        trust: Trust,
    ) -> Server {
        Server {
            node,
            program: program.clone(),
            listens: Vec::new(),
            listen_origin: program.origin(),
            advertised: Vec::new(),
            advertised_origin: program.origin(),
            credential: None,
            sni_certificates: Vec::new(),
            client_auth,
            trust,
            allowed_names: None,
            allowed_hosts: None,
            crl: None,
            checks_source: false,
            token_keys: Vec::new(),
        }
    }

    /// The certificate that a client gets when it asks for `host`.
    pub fn credential_for(&self, host: Option<&Host>) -> Option<&Arc<Credential>> {
        if let Some(host) = host
            && let Some(named) = self.sni_certificates.iter().find(|sni| sni.serves(host))
        {
            return Some(&named.credential);
        }
        self.credential.as_ref()
    }

    /// The names in one of its allow lists, as it reads them. etcd parts them only since 3.5.15, and keeps spaces.
    pub fn names_in<'a>(&self, list: &'a ConfigValue) -> Vec<&'a str> {
        if self.program.kind == Component::Etcd && !self.program.is_at_least((3, 5, 15)) {
            return vec![&list.text];
        }
        list.text.split(',').collect()
    }

    /// The fault of an allow list that it does not read as it was meant.
    pub fn misreading(&self, list: &ConfigValue) -> Option<Problem> {
        let names = self.names_in(list);
        let message = if names.iter().any(|name| name.contains(',')) {
            "lists several allowed names, and etcd before 3.5.15 takes them for one, so it refuses them all"
        } else if names.iter().any(|name| name.trim() != *name) {
            "has a space beside an allowed name, which etcd takes for a part of that name"
        } else {
            return None;
        };
        Some(Problem::in_setting(
            ProblemKind::AllowedNames,
            &list.origin,
            message,
        ))
    }

    pub fn listens_on_port(&self, port: u16) -> bool {
        self.listens.iter().any(|listener| listener.port == port)
    }

    pub fn first_tls_listener(&self) -> Option<&Url> {
        self.listens.iter().find(|listener| listener.tls)
    }

    /// The listener at which a connection to `url` arrives. The client resolves the URL's host to `addresses`.
    pub fn listener(&self, url: &Url, addresses: &[IpAddr]) -> Option<&Url> {
        let is_local = addresses.iter().any(IpAddr::is_loopback);
        let find_on_port = |fits: &dyn Fn(&Host) -> bool| {
            let mut listeners = self.listens.iter();
            listeners.find(|listener| listener.port == url.port && fits(&listener.host))
        };
        let is_dialled = |host: &Host| match host.ip() {
            Some(ip) => addresses.contains(&ip),
            None => is_local || *host == url.host,
        };
        if let Some(listener) = find_on_port(&is_dialled) {
            return Some(listener);
        }
        if let Some(listener) = find_on_port(&Host::is_unspecified) {
            return Some(listener);
        }
        // Address translation can lead to any listener but a loopback one.
        if !is_local && let Some(listener) = find_on_port(&|host| !host.is_loopback()) {
            return Some(listener);
        }
        // It can change the port too, if the server advertises the one that is dialled.
        let mut advertised = self.advertised.iter();
        if advertised.any(|known| known.host == url.host && known.port == url.port) {
            return self.listens.iter().find(|listener| is_exposed(listener));
        }
        None
    }

    /// The listeners that other machines can reach.
    pub fn exposed_listeners(&self) -> impl Iterator<Item = &Url> {
        self.listens.iter().filter(|listener| is_exposed(listener))
    }
}

pub(super) fn is_exposed(listener: &Url) -> bool {
    !listener.host.is_loopback() || listener.host.is_unspecified()
}
