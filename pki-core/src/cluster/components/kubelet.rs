//! A kubelet: how it signs in to the API server, and its own port.

use std::net::IpAddr;
use std::sync::Arc;

use super::opener::{Loading, Opener, SERVING_PAIR};
use crate::cluster::client::Client;
use crate::cluster::file_use::{Credential, FileKind};
use crate::cluster::machine::{ApiClient, Kubelet, Machine};
use crate::cluster::program::Program;
use crate::cluster::server::{ClientAuth, Server};
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::config::url::Url;
use crate::layout::Role;
use crate::model::{ClientKind, Origin};
use crate::snapshot::Entry;
use crate::x509::Host;

const DEFAULT_PORT: u16 = 10250;

impl Machine {
    pub(super) fn add_kubelet(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        if let Some(name) = program.settings.text("hostname-override") {
            self.node_name = name.trim().to_ascii_lowercase().into();
            self.knows_node_name = true;
        } else if program.settings.text("cloud-provider").is_some() {
            self.knows_node_name = false;
        }
        self.add_kubelet_clients(program, opener);
        self.kubelet = Some(Kubelet {
            server: self.kubelet_port(program, opener).into(),
            address: node_ip(program),
        });
    }

    fn add_kubelet_clients(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        let settings = &program.settings;
        let kubeconfig = settings.get("kubeconfig");
        let has_joined = kubeconfig.is_some_and(|name| opener.exists(program, name));
        let bootstrap = settings.get("bootstrap-kubeconfig");
        let bootstrap = bootstrap.filter(|name| opener.exists(program, name));
        if let Some(name) = bootstrap {
            // Once the node has joined, this file matters only when its certificate has run out.
            opener.is_optional = has_joined;
            self.add_kubeconfig(Some(program), name, Role::User, opener);
            opener.is_optional = false;
        }
        if let Some(name) = kubeconfig
            && (has_joined || bootstrap.is_none())
        {
            self.add_kubeconfig(Some(program), name, Role::Kubelet, opener);
        }
        if has_joined && settings.is_on("rotate-certificates") {
            self.add_rotated_client(program, opener);
        }
    }

    /// A kubelet that rotates its certificate signs in with the one in its folder, whatever its kubeconfig names.
    fn add_rotated_client(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        let name = in_cert_dir(program, "kubelet-client-current.pem");
        if let Some(configured) = self.api_clients.last()
            && let Some(host_path) = program.host_path(&name.text)
            && let Entry::File(rotated) = opener.view.entry(&host_path)
            && let Some(named) = &configured.client.credential
            && named.cert.real != rotated.real
        {
            let credential = opener.pair_at(program, Role::Kubelet, &name, &name, Loading::AtStart);
            let client = Client {
                kind: ClientKind::Kubeconfig(path::file_name(&name.text).into()),
                credential: Some(credential),
                ..Client::clone(&configured.client)
            };
            self.api_clients.push(ApiClient {
                client: client.into(),
                ..configured.clone()
            });
        }
    }

    fn kubelet_port(&self, program: &Arc<Program>, opener: &mut Opener) -> Server {
        let settings = &program.settings;
        let credential = serving_pair(program, opener);
        let trust = opener.trust(program, "client-ca-file", FileKind::Pool, Loading::AtStart);
        let client_auth =
            if trust.file().is_none() && settings.switch("anonymous-auth") != Some(false) {
                ClientAuth::Never
            } else {
                ClientAuth::Request
            };
        let host = Host::parse(settings.text("address").unwrap_or("0.0.0.0"));
        let port = settings.text("port").and_then(|port| port.parse().ok());
        Server {
            listens: vec![Url::https(host, port.unwrap_or(DEFAULT_PORT))],
            credential,
            ..Server::new(self.index, program, client_auth, trust)
        }
    }
}

/// The pair that flags name, or else the one that the kubelet has made or requested for itself.
fn serving_pair(program: &Arc<Program>, opener: &mut Opener) -> Option<Arc<Credential>> {
    if let Some(named) = opener.pair(program, Role::KubeletServer, SERVING_PAIR, Loading::AtStart) {
        return Some(named);
    }
    let (cert, key) = if program.settings.is_on("rotate-server-certificates") {
        ("kubelet-server-current.pem", "kubelet-server-current.pem")
    } else {
        ("kubelet.crt", "kubelet.key")
    };
    let cert = in_cert_dir(program, cert);
    let key = in_cert_dir(program, key);
    // Both are asked for at once, which saves a round trip over ssh.
    let has_cert = opener.exists(program, &cert);
    let has_key = opener.exists(program, &key);
    if !has_cert || !has_key {
        return None;
    }
    Some(opener.pair_at(program, Role::KubeletServer, &cert, &key, Loading::AtStart))
}

fn in_cert_dir(program: &Program, name: &str) -> ConfigValue {
    let folder = program.settings.text("cert-dir");
    ConfigValue {
        text: path::join(folder.unwrap_or("/var/lib/kubelet/pki"), name),
        origin: Origin::default_of("the kubelet's certificate folder"),
    }
}

fn node_ip(program: &Program) -> Option<IpAddr> {
    let first = program.settings.get("node-ip")?.list().next()?;
    let address: IpAddr = first.parse().ok()?;
    (!address.is_unspecified()).then_some(address)
}
