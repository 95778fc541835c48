//! An API server: its port, and the four ways in which it is a client.

use std::sync::Arc;

use super::etcd_client;
use super::opener::{Loading, Opener, PairFlags, SERVING_PAIR};
use crate::cluster::client::Client;
use crate::cluster::file_use::{FileKind, Trust};
use crate::cluster::machine::{ApiServer, FrontProxy, Machine};
use crate::cluster::program::Program;
use crate::cluster::server::{ClientAuth, Server, SniCertificate};
use crate::config::settings::Settings;
use crate::config::url::{Url, host_and_port};
use crate::layout::Role;
use crate::x509::Host;

const DEFAULT_PORT: u16 = 6443;
const KUBELET_PAIR: PairFlags = PairFlags {
    cert: "kubelet-client-certificate",
    key: "kubelet-client-key",
};
const PROXY_PAIR: PairFlags = PairFlags {
    cert: "proxy-client-cert-file",
    key: "proxy-client-key-file",
};

impl Machine {
    pub(super) fn add_api_server(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        self.add_etcd_client(program, opener, &etcd_client::API_SERVER);
        self.api = Some(Box::new(ApiServer {
            server: self.api_port(program, opener).into(),
            to_kubelets: self.kubelet_client(program, opener).into(),
            front_proxy: self.front_proxy(program, opener),
        }));
        let flag = "service-account-signing-key-file";
        if let Some(key) = opener.setting(program, flag, FileKind::Key, Loading::AtStart) {
            let mut signer = self.unverifying_client(program);
            signer.token_key = Some(key);
            self.token_signers.push(signer.into());
        }
    }

    fn unverifying_client(&self, program: &Program) -> Client {
        Client::of_program(self.index, program, Trust::Anything, program.origin())
    }

    fn api_port(&self, program: &Arc<Program>, opener: &mut Opener) -> Server {
        let settings = &program.settings;
        let loading = loading(program);
        let sni_certificates = sni_certificates(program, opener);
        let mut token_keys = Vec::new();
        for name in settings.all("service-account-key-file") {
            token_keys.push(opener.open(program, name, FileKind::PublicKeys, Loading::AtStart));
        }
        let trust = opener.trust(program, "client-ca-file", FileKind::Pool, loading);

        let port = port(settings).unwrap_or(DEFAULT_PORT);
        let bound = Host::parse(settings.text("bind-address").unwrap_or("0.0.0.0"));
        let mut server = Server {
            listens: vec![Url::https(bound, port)],
            credential: opener.pair(program, Role::ApiServer, SERVING_PAIR, loading),
            sni_certificates,
            token_keys,
            ..Server::new(self.index, program, ClientAuth::Request, trust)
        };
        if let Some(address) = settings
            .get("advertise-address")
            .or(settings.get("bind-address"))
        {
            let host = Host::parse(&address.text);
            if !host.is_unspecified() {
                server.advertised.push(Url::https(host, port));
            }
            server.advertised_origin = address.origin.clone();
        }
        server
    }

    fn kubelet_client(&self, program: &Arc<Program>, opener: &mut Opener) -> Client {
        let mut client = self.unverifying_client(program);
        let flag = "kubelet-certificate-authority";
        if let Some(file) = opener.setting(program, flag, FileKind::Pool, Loading::AtStart) {
            client.trust = Trust::File(file);
        }
        client.credential = opener.pair(
            program,
            Role::ApiKubeletClient,
            KUBELET_PAIR,
            Loading::AtStart,
        );
        client
    }

    fn front_proxy(&self, program: &Arc<Program>, opener: &mut Opener) -> Option<FrontProxy> {
        // Each file is loaded, and so judged, even if the other is not set.
        let credential = opener.pair(
            program,
            Role::FrontProxyClient,
            PROXY_PAIR,
            Loading::AtStart,
        );
        let flag = "requestheader-client-ca-file";
        let pool = opener.setting(program, flag, FileKind::Pool, loading(program));

        let mut client = self.unverifying_client(program);
        client.credential = Some(credential?);
        let mut server = Server::new(self.index, program, ClientAuth::Request, Trust::File(pool?));
        let names = program.settings.items("requestheader-allowed-names");
        if !names.is_empty()
            && let Some(setting) = program.settings.get("requestheader-allowed-names")
            && !opener.doubts(setting)
        {
            server.allowed_names = Some(setting.with_text(names.join(",")));
        }
        Some(FrontProxy {
            client: client.into(),
            server: server.into(),
        })
    }
}

/// When it reads its serving certificates and its clients' CAs.
fn loading(program: &Program) -> Loading {
    if program.is_at_least((1, 17, 0)) {
        Loading::OnChange
    } else {
        Loading::AtStart
    }
}

fn port(settings: &Settings) -> Option<u16> {
    if let Some(Ok(port)) = settings.text("secure-port").map(str::parse) {
        return Some(port);
    }
    let (_, port) = host_and_port(settings.text("listen")?)?;
    port
}

/// Each is written `cert,key` or `cert,key:name,name`.
fn sni_certificates(program: &Arc<Program>, opener: &mut Opener) -> Vec<SniCertificate> {
    let mut found = Vec::new();
    for value in program.settings.all("tls-sni-cert-key") {
        let (files, names) = value.text.split_once(':').unwrap_or((&value.text, ""));
        let Some((cert, key)) = files.split_once(',') else {
            continue;
        };
        let cert = value.with_text(cert);
        let key = value.with_text(key);
        found.push(SniCertificate {
            credential: opener.pair_at(
                program,
                Role::ComponentServer,
                &cert,
                &key,
                loading(program),
            ),
            names: value.with_text(names).list().map(String::from).collect(),
        });
    }
    found
}
