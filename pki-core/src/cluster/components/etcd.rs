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
    /// What `trusted_ca` was once called.
    old_ca: &'static str,
    client_cert_auth: &'static str,
    auto_tls: &'static str,
    crl: &'static str,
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
        self.problems.extend(misread_allowed_names(program));
        let for_clients = self.etcd_port(program, opener, &CLIENT_PORT);
        let mut for_peers = self.etcd_port(program, opener, &PEER_PORT);
        for_peers.server.allowed_names = settings.get("peer-cert-allowed-cn").cloned();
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

        let is_old_style = settings.get(flags.trusted_ca).is_none();
        let ca_flag = if is_old_style {
            flags.old_ca
        } else {
            flags.trusted_ca
        };
        let trust = opener.trust(program, ca_flag, FileKind::StrictPool, Loading::AtStart);
        // Under the old flag, and under both since 3.4, a CA file alone makes etcd demand a certificate.
        let is_implied = trust.file().is_some() && (is_old_style || program.is_at_least((3, 4, 0)));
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
            allowed_hosts: settings.get(flags.allowed_hosts).cloned(),
            crl: opener.setting(program, flags.crl, FileKind::Crl, Loading::OnChange),
            ..Server::new(self.index, program, client_auth, trust)
        };
        Port { server, dialler }
    }
}

/// A list of allowed names that etcd does not read as it was meant.
fn misread_allowed_names(program: &Program) -> Option<Problem> {
    let names = program.settings.get("peer-cert-allowed-cn")?;
    let takes_lists = program
        .version
        .is_none_or(|version| version >= (3, 5, 15) || ((3, 4, 33)..(3, 5, 0)).contains(&version));
    let message = if program.settings.get(PEER_PORT.allowed_hosts).is_some() {
        "allows peers both by common name and by host name, and etcd takes only one of these"
    } else if !takes_lists && names.text.contains(',') {
        "lists several common names, and this etcd takes them for one, so it refuses every peer"
    } else {
        return None;
    };
    Some(Problem::in_setting(
        ProblemKind::AllowedNames,
        &names.origin,
        message,
    ))
}
