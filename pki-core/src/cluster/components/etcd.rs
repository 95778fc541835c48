//! An etcd member: its two ports, and how it dials.

use std::sync::Arc;

use super::opener::{Loading, Opener, PairFlags};
use crate::cluster::client::Client;
use crate::cluster::file_use::{FileKind, Trust};
use crate::cluster::machine::{EtcdMember, Machine};
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::Program;
use crate::cluster::server::{ClientAuth, Server};
use crate::config::settings::ConfigValue;
use crate::layout::Role;
use crate::model::ClientKind;

/// The flags that set up one of etcd's two ports.
struct PortFlags {
    role: Role,
    listen: &'static str,
    default_listener: &'static str,
    advertise: &'static str,
    pair: PairFlags<'static>,
    /// The pair to dial with, in place of the one that it serves.
    dialling_pair: PairFlags<'static>,
    trusted_ca: &'static str,
    /// Up to 3.3, its CAs are pooled with those of `trusted_ca`.
    old_ca: &'static str,
    client_cert_auth: &'static str,
    auto_tls: &'static str,
    crl: &'static str,
    allowed_names: &'static str,
    allowed_hosts: &'static str,
}

const CLIENT_PORT: PortFlags = PortFlags {
    role: Role::EtcdServer,
    listen: "listen-client-urls",
    default_listener: "http://localhost:2379",
    advertise: "advertise-client-urls",
    pair: PairFlags {
        cert: "cert-file",
        key: "key-file",
    },
    dialling_pair: PairFlags {
        cert: "client-cert-file",
        key: "client-key-file",
    },
    trusted_ca: "trusted-ca-file",
    old_ca: "ca-file",
    client_cert_auth: "client-cert-auth",
    auto_tls: "auto-tls",
    crl: "client-crl-file",
    // Only the configuration file can set it.
    allowed_names: "client-cert-allowed-cn",
    allowed_hosts: "client-cert-allowed-hostname",
};

const PEER_PORT: PortFlags = PortFlags {
    role: Role::EtcdPeer,
    listen: "listen-peer-urls",
    default_listener: "http://localhost:2380",
    advertise: "initial-advertise-peer-urls",
    pair: PairFlags {
        cert: "peer-cert-file",
        key: "peer-key-file",
    },
    dialling_pair: PairFlags {
        cert: "peer-client-cert-file",
        key: "peer-client-key-file",
    },
    trusted_ca: "peer-trusted-ca-file",
    old_ca: "peer-ca-file",
    client_cert_auth: "peer-client-cert-auth",
    auto_tls: "peer-auto-tls",
    crl: "peer-crl-file",
    allowed_names: "peer-cert-allowed-cn",
    allowed_hosts: "peer-cert-allowed-hostname",
};

/// One port, and the client that dials with that port's settings.
struct Port {
    server: Server,
    dialler: Client,
}

impl Machine {
    pub(super) fn add_etcd(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        let settings = &program.settings;
        let for_clients = self.etcd_port(program, opener, &CLIENT_PORT);
        let mut for_peers = self.etcd_port(program, opener, &PEER_PORT);
        for_peers.server.checks_source = !settings.is_on("peer-skip-client-san-verification")
            && !settings.is_on("experimental-peer-skip-client-san-verification");

        let mut gateway = None;
        if settings.switch("enable-grpc-gateway") != Some(false)
            && for_clients.dialler.credential.is_some()
        {
            gateway = Some(Arc::new(Client {
                kind: ClientKind::Gateway,
                trust: Trust::Anything,
                ..for_clients.dialler
            }));
        }
        self.etcd.push(EtcdMember {
            name: settings.text("name").unwrap_or(&self.name).into(),
            clients: for_clients.server.into(),
            peers: for_peers.server.into(),
            dialler: for_peers.dialler.into(),
            gateway,
        });
    }

    fn etcd_port(
        &mut self,
        program: &Arc<Program>,
        opener: &mut Opener,
        flags: &PortFlags,
    ) -> Port {
        let settings = &program.settings;
        let listen = match settings.get(flags.listen) {
            Some(urls) => urls.clone(),
            None => ConfigValue {
                text: flags.default_listener.into(),
                origin: program
                    .origin()
                    .default_beside(format!("default of --{}", flags.listen)),
            },
        };

        let trust = self.etcd_trust(program, opener, flags);
        // Under the old flag, and under the new one since 3.4, a CA file alone makes etcd demand a certificate.
        let is_implied = settings.get(flags.old_ca).is_some()
            || trust.file().is_some() && program.is_at_least((3, 4, 0));
        let demands_certificate = settings.is_on(flags.client_cert_auth) || is_implied;

        let credential = opener.pair(program, flags.role, flags.pair, Loading::OnChange);
        let is_auto_tls = credential.is_none() && settings.is_on(flags.auto_tls);
        if credential.is_none() && !is_auto_tls && listen.urls().any(|url| url.tls) {
            let PairFlags { cert, key } = flags.pair;
            let message = format!("serves https without both --{cert} and --{key}");
            self.problems.push(Problem::in_setting(
                ProblemKind::NotSet,
                &listen.origin,
                message,
            ));
        }

        let mut dialler =
            Client::of_program(self.index, program, trust.clone(), listen.origin.clone());
        let dialling_pair = opener.pair(
            program,
            Role::EtcdClient,
            flags.dialling_pair,
            Loading::OnChange,
        );
        dialler.credential = dialling_pair.or(credential.clone());
        if is_auto_tls {
            dialler.trust = Trust::Anything;
        }

        let client_auth = if demands_certificate && !is_auto_tls {
            ClientAuth::Handshake
        } else {
            ClientAuth::Never
        };
        let advertised = settings.get(flags.advertise);
        let server = Server {
            listens: listen.urls().collect(),
            listen_origin: listen.origin.clone(),
            advertised: advertised.iter().flat_map(|urls| urls.urls()).collect(),
            advertised_origin: advertised.unwrap_or(&listen).origin.clone(),
            credential,
            allowed_names: settings.get(flags.allowed_names).cloned(),
            allowed_hosts: settings.get(flags.allowed_hosts).cloned(),
            crl: opener.setting(program, flags.crl, FileKind::Crl, Loading::OnChange),
            ..Server::new(self.index, program, client_auth, trust)
        };
        self.problems.extend(misread_allow_lists(&server));
        Port { server, dialler }
    }

    fn etcd_trust(
        &mut self,
        program: &Arc<Program>,
        opener: &mut Opener,
        flags: &PortFlags,
    ) -> Trust {
        let mut open = |flag| opener.setting(program, flag, FileKind::StrictPool, Loading::AtStart);
        match (open(flags.trusted_ca), open(flags.old_ca)) {
            (Some(trusted), Some(old)) => {
                self.pooled.push((trusted.clone(), old));
                Trust::File(trusted)
            }
            (Some(only), None) | (None, Some(only)) => Trust::File(only),
            (None, None) => Trust::System,
        }
    }
}

/// The lists of allowed names that etcd does not read as they were meant.
fn misread_allow_lists(server: &Server) -> Vec<Problem> {
    if let (Some(names), Some(_)) = (&server.allowed_names, &server.allowed_hosts) {
        let message =
            "allows peers both by common name and by host name, and etcd takes only one of these";
        return vec![Problem::in_setting(
            ProblemKind::AllowedNames,
            &names.origin,
            message,
        )];
    }
    let lists = server.allowed_names.iter().chain(&server.allowed_hosts);
    lists.filter_map(|list| server.misreading(list)).collect()
}
