//! Turns each program's settings into the clients and servers that it is.

use std::net::IpAddr;
use std::sync::Arc;

use super::files::{Opener, READ_AT_START, RELOADS};
use super::model::{Client, Demand, Dial, Holds, Identity, Problem, Server, Trust, Weight};
use super::program::Program;
use super::{ApiServer, EtcdMember, Kubelet, Machine};
use crate::Rule;
use crate::config::origin::Origin;
use crate::config::path;
use crate::config::settings::Word;
use crate::config::url::{Url, host_and_port};
use crate::layout::{Kind, Role};
use crate::snapshot::Entry;
use crate::x509::Host;

const ADMIN_GROUPS: &[&str] = &["system:masters", "kubeadm:cluster-admins", "system:cluster-admins"];

impl Machine {
    pub(super) fn add_program(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        self.require_both_halves(program);
        match program.kind {
            Kind::Etcd => self.add_etcd(program, opener),
            Kind::ApiServer => self.add_api_server(program, opener),
            Kind::Kubelet => self.add_kubelet(program, opener),
            Kind::EtcdClient => {
                self.add_etcd_client(program, opener, ["endpoints", "cacert", "cert", "key"], Role::EtcdClient)
            }
            Kind::ControllerManager => self.add_controller(program, opener, Role::ControllerManager),
            Kind::Scheduler => self.add_controller(program, opener, Role::Scheduler),
            Kind::Proxy => self.add_controller(program, opener, Role::Proxy),
        }
    }

    fn add_etcd(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        self.check_allowed_names(program);
        let (clients, gateway) = self.etcd_port(program, opener, false);
        let (peers, dialler) = self.etcd_port(program, opener, true);
        let has_gateway = program.settings.switch("enable-grpc-gateway") != Some(false) && gateway.credential.is_some();
        self.etcd.push(EtcdMember {
            name: program.settings.text("name").unwrap_or(&self.name).into(),
            clients: clients.into(),
            peers: peers.into(),
            dialler: dialler.into(),
            gateway: has_gateway
                .then(|| Client { name: "grpc-gateway".into(), trust: Trust::Anything, ..gateway }.into()),
        });
    }

    /// One of etcd's two ports, and the client that dials with that port's settings.
    fn etcd_port(&mut self, program: &Arc<Program>, opener: &mut Opener, is_peer: bool) -> (Server, Client) {
        let settings = &program.settings;
        let flag = |name: &str| if is_peer { format!("peer-{name}") } else { name.into() };
        let (role, listen, advertise, crl, default) = match is_peer {
            true => (
                Role::EtcdPeer,
                "listen-peer-urls",
                "initial-advertise-peer-urls",
                "peer-crl-file",
                "http://localhost:2380",
            ),
            false => (
                Role::EtcdServer,
                "listen-client-urls",
                "advertise-client-urls",
                "client-crl-file",
                "http://localhost:2379",
            ),
        };
        let default =
            Word { text: default.into(), origin: program.origin().default_beside(format!("default of --{listen}")) };
        let listen = settings.get(listen).unwrap_or(&default);
        let is_old_style = settings.get(&flag("trusted-ca-file")).is_none();
        let trust = opener.trust(
            program,
            &flag(if is_old_style { "ca-file" } else { "trusted-ca-file" }),
            Holds::StrictPool,
            READ_AT_START,
        );
        let demands = settings.is_on(&flag("client-cert-auth"))
            || trust.file().is_some() && (is_old_style || program.is_at_least((3, 4, 0)));
        let credential = opener.pair(program, role, [&flag("cert-file"), &flag("key-file")], RELOADS);
        let is_automatic = credential.is_none() && settings.is_on(&flag("auto-tls"));
        if credential.is_none() && !is_automatic && listen.urls().any(|url| url.tls) {
            let message = format!("serves https without both --{} and --{}", flag("cert-file"), flag("key-file"));
            self.problems.push(Problem::in_setting(Rule::FileMissing, "not-set", &listen.origin, message));
        }
        let own_pair =
            opener.pair(program, Role::EtcdClient, [&flag("client-cert-file"), &flag("client-key-file")], RELOADS);
        let dial_trust = if is_automatic { Trust::Anything } else { trust.clone() };
        let client = Client {
            credential: own_pair.or(credential.clone()),
            ..Client::new(self.index, program.name.clone(), program.go(), dial_trust, listen.origin.clone())
        };
        let skips_source = ["experimental-peer-skip-client-san-verification", "peer-skip-client-san-verification"];
        let server = Server {
            listens: listen.urls().collect(),
            listen_origin: listen.origin.clone(),
            advertised: settings.get(advertise).iter().flat_map(|urls| urls.urls()).collect(),
            advertised_origin: settings.get(advertise).unwrap_or(listen).origin.clone(),
            credential,
            allowed_names: settings.get("peer-cert-allowed-cn").filter(|_| is_peer).cloned(),
            allowed_hosts: settings
                .get(if is_peer { "peer-cert-allowed-hostname" } else { "client-cert-allowed-hostname" })
                .cloned(),
            crl: opener.setting(program, crl, Holds::Crl, RELOADS),
            checks_source: is_peer && !skips_source.iter().any(|flag| settings.is_on(flag)),
            ..Server::new(
                self.index,
                program,
                if demands && !is_automatic { Demand::Handshake } else { Demand::Never },
                trust,
            )
        };
        (server, client)
    }

    fn add_etcd_client(
        &mut self,
        program: &Arc<Program>,
        opener: &mut Opener,
        [urls, ca, cert, key]: [&str; 4],
        role: Role,
    ) {
        let settings = &program.settings;
        let default =
            Word { text: "127.0.0.1:2379".into(), origin: program.origin().default_beside("the default endpoint") };
        // Unlike most flags, this one adds up when it is repeated.
        let earlier = settings.all("etcd-servers").flat_map(|word| word.list().map(move |url| (url, word)));
        let Some(urls) = settings.get(urls).or((program.kind == Kind::EtcdClient).then_some(&default)) else { return };
        let trust = match settings.is_on("insecure-skip-tls-verify") {
            true => Trust::Anything,
            false => opener.trust(program, ca, Holds::StrictPool, READ_AT_START),
        };
        let client = Client {
            credential: opener.pair(program, role, [cert, key], RELOADS),
            ..Client::new(self.index, program.name.clone(), program.go(), trust, urls.origin.clone())
        };
        let has_tls = client.credential.is_some() || !matches!(client.trust, Trust::System);
        let overrides = settings.all("etcd-servers-overrides").flat_map(|word| {
            word.list()
                .filter_map(|entry| entry.split_once('#'))
                .flat_map(|(_, list)| list.split(';'))
                .map(move |url| (url, word))
        });
        let mut dials: Vec<Dial> = Vec::new();
        for (text, word) in
            earlier.chain(urls.list().map(|text| (text, urls))).chain(overrides).filter(|(text, _)| *text != "*")
        {
            let url =
                Url::parse(text).map(|url| Url { tls: if text.contains("://") { url.tls } else { has_tls }, ..url });
            dials.extend(
                url.filter(|url| dials.iter().all(|dial| dial.url != *url)).map(|url| Dial::new(url, &word.origin)),
            );
        }
        if !dials.is_empty() || urls.text == "*" {
            self.etcd_clients.push((client.into(), dials));
        }
    }

    fn add_api_server(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        let (settings, reloads) = (&program.settings, program.is_at_least((1, 17, 0)));
        self.add_etcd_client(
            program,
            opener,
            ["etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile"],
            Role::ApiEtcdClient,
        );
        let port = settings.text("secure-port").and_then(|port| port.parse().ok());
        let port = port.or_else(|| host_and_port(settings.text("listen")?)?.1).unwrap_or(6443);
        let bound = Host::parse(settings.text("bind-address").unwrap_or("0.0.0.0"));
        let advertised = settings.get("advertise-address").or(settings.get("bind-address"));
        let named = settings.all("tls-sni-cert-key").filter_map(|word| {
            let (files, names) = word.text.split_once(':').unwrap_or((&word.text, ""));
            let (cert, key) = files.split_once(',')?;
            let credential =
                opener.pair_at(program, Role::ComponentServer, [&word.with_text(cert), &word.with_text(key)], reloads);
            Some((credential, word.with_text(names).list().map(String::from).collect()))
        });
        let named = named.collect();
        let token_keys = settings
            .all("service-account-key-file")
            .map(|file| opener.open(Some(program), file, Holds::PublicKeys, READ_AT_START));
        let token_keys = token_keys.collect();
        let trust = opener.trust(program, "client-ca-file", Holds::Pool, reloads);
        let server = Server {
            listens: vec![Url::https(bound, port)],
            advertised: advertised
                .map(|word| Url::https(Host::parse(&word.text), port))
                .into_iter()
                .filter(|url| !url.host.is_unspecified())
                .collect(),
            advertised_origin: advertised.map_or_else(|| program.origin(), |word| word.origin.clone()),
            credential: opener.pair(program, Role::ApiServer, ["tls-cert-file", "tls-private-key-file"], reloads),
            named,
            token_keys,
            ..Server::new(self.index, program, Demand::Request, trust)
        };
        let client = |trust| Client::new(self.index, program.name.clone(), program.go(), trust, program.origin());
        let kubelet_trust = opener.setting(program, "kubelet-certificate-authority", Holds::Pool, READ_AT_START);
        let to_kubelets = Client {
            credential: opener.pair(
                program,
                Role::ApiKubeletClient,
                ["kubelet-client-certificate", "kubelet-client-key"],
                READ_AT_START,
            ),
            ..client(kubelet_trust.map_or(Trust::Anything, Trust::File))
        };
        let proxy_pair = opener.pair(
            program,
            Role::FrontProxyClient,
            ["proxy-client-cert-file", "proxy-client-key-file"],
            READ_AT_START,
        );
        let header_trust = opener.setting(program, "requestheader-client-ca-file", Holds::Pool, reloads);
        let front_proxy = proxy_pair.zip(header_trust).map(|(credential, trust)| {
            let names = settings.items("requestheader-allowed-names");
            let allowed_names = settings
                .get("requestheader-allowed-names")
                .filter(|_| !names.is_empty())
                .map(|word| word.with_text(names.join(",")));
            let server =
                Server { allowed_names, ..Server::new(self.index, program, Demand::Request, Trust::File(trust)) };
            (Arc::new(Client { credential: Some(credential), ..client(Trust::Anything) }), Arc::new(server))
        });
        if let Some(key) = opener.setting(program, "service-account-signing-key-file", Holds::Key, READ_AT_START) {
            self.token_signers.push(Client { token_key: Some(key), ..client(Trust::Anything) }.into());
        }
        self.api = Some(Box::new(ApiServer { server: server.into(), to_kubelets: to_kubelets.into(), front_proxy }));
    }

    fn add_controller(&mut self, program: &Arc<Program>, opener: &mut Opener, role: Role) {
        let settings = &program.settings;
        if let Some(file) = settings.get("kubeconfig") {
            self.add_kubeconfig(Some(program), file, role, opener);
        }
        let mut opened = vec![settings.text("kubeconfig")];
        for file in
            ["authentication-kubeconfig", "authorization-kubeconfig"].iter().filter_map(|flag| settings.get(flag))
        {
            if !opened.contains(&Some(&file.text)) {
                opened.push(Some(&file.text));
                self.add_kubeconfig(Some(program), file, Role::User, opener);
            }
        }
        opener.pair(program, Role::ComponentServer, ["tls-cert-file", "tls-private-key-file"], RELOADS);
        for flag in ["client-ca-file", "requestheader-client-ca-file"] {
            opener.setting(program, flag, Holds::Pool, RELOADS);
        }
        if let Some(file) = opener.setting(program, "root-ca-file", Holds::Pool, READ_AT_START) {
            self.pod_trust = Some(file);
        }
        for signer in ["", "kubelet-client-", "kubelet-serving-", "kube-apiserver-client-", "legacy-unknown-"] {
            let flags = ["cert", "key"].map(|part| format!("cluster-signing-{signer}{part}-file"));
            opener.pair(program, Role::Ca, [&flags[0], &flags[1]], READ_AT_START);
        }
        if let Some(key) = opener.setting(program, "service-account-private-key-file", Holds::Key, READ_AT_START) {
            let client =
                Client::new(self.index, program.name.clone(), program.go(), Trust::Anything, key.origin.clone());
            self.token_signers.push(Client { token_key: Some(key), ..client }.into());
        }
    }

    fn add_kubelet(&mut self, program: &Arc<Program>, opener: &mut Opener) {
        let settings = &program.settings;
        if let Some(name) = settings.text("hostname-override") {
            self.node_name = name.trim().to_ascii_lowercase().into();
            self.knows_node_name = true;
        } else if settings.text("cloud-provider").is_some() {
            self.knows_node_name = false;
        }
        let exists = |flag: &str| {
            settings
                .get(flag)
                .filter(|file| program.host_path(&file.text).is_some_and(|file| opener.view.exists(&file)))
        };
        let (has_joined, bootstrap) = (exists("kubeconfig").is_some(), exists("bootstrap-kubeconfig"));
        if let Some(file) = bootstrap {
            // Once the node has joined, this file matters only when its certificate has run out.
            opener.is_optional = has_joined;
            self.add_kubeconfig(Some(program), file, Role::User, opener);
            opener.is_optional = false;
        }
        if let Some(file) = settings.get("kubeconfig").filter(|_| has_joined || bootstrap.is_none()) {
            self.add_kubeconfig(Some(program), file, Role::Kubelet, opener);
        }
        let default = |name: &str| Word {
            text: path::join(settings.text("cert-dir").unwrap_or("/var/lib/kubelet/pki"), name),
            origin: Origin::default_of("the kubelet's certificate folder"),
        };
        if has_joined && settings.is_on("rotate-certificates") {
            self.add_rotated_client(program, &default("kubelet-client-current.pem"), opener);
        }
        let awaits_signer = settings.is_on("rotate-server-certificates");
        let own =
            if awaits_signer { ["kubelet-server-current.pem"; 2] } else { ["kubelet.crt", "kubelet.key"] }.map(default);
        let credential = opener
            .pair(program, Role::KubeletServer, ["tls-cert-file", "tls-private-key-file"], READ_AT_START)
            .or_else(|| {
                let is_there = own
                    .iter()
                    .filter(|file| program.host_path(&file.text).is_some_and(|file| opener.view.exists(&file)))
                    .count()
                    == 2;
                is_there.then(|| opener.pair_at(program, Role::KubeletServer, [&own[0], &own[1]], READ_AT_START))
            });
        let trust = opener.trust(program, "client-ca-file", Holds::Pool, READ_AT_START);
        let is_open = trust.file().is_none() && settings.switch("anonymous-auth") != Some(false);
        let port = settings.text("port").and_then(|port| port.parse().ok()).unwrap_or(10250);
        let server = Server {
            listens: vec![Url::https(Host::parse(settings.text("address").unwrap_or("0.0.0.0")), port)],
            credential,
            ..Server::new(self.index, program, if is_open { Demand::Never } else { Demand::Request }, trust)
        };
        let address = settings
            .get("node-ip")
            .and_then(|word| word.list().next()?.parse::<IpAddr>().ok())
            .filter(|ip| !ip.is_unspecified());
        self.kubelet = Some(Kubelet { server: server.into(), address });
    }

    /// A kubelet that rotates its certificate signs in with the one in its store, whatever its kubeconfig names.
    fn add_rotated_client(&mut self, program: &Arc<Program>, store: &Word, opener: &mut Opener) {
        let Some((client, dial, weight)) = self.api_clients.last().cloned() else { return };
        let Some(Entry::File(found)) = program.host_path(&store.text).map(|path| opener.view.entry(&path)) else {
            return;
        };
        if client.credential.as_ref().is_some_and(|own| own.cert.real != found.real) {
            let credential = Some(opener.pair_at(program, Role::Kubelet, [store, store], READ_AT_START));
            let client = Client { name: path::file_name(&store.text).into(), credential, ..(*client).clone() };
            self.api_clients.push((client.into(), dial, weight));
        }
    }

    /// Kubernetes makes a certificate of its own only if neither flag is set.
    fn require_both_halves(&mut self, program: &Program) {
        let flags = ["tls-cert-file", "tls-private-key-file"];
        if let [Some(word), None] | [None, Some(word)] = flags.map(|flag| program.settings.get(flag)) {
            let message = format!("gives {} only one of --{} and --{}", program.name, flags[0], flags[1]);
            self.problems.push(Problem::in_setting(Rule::ConfigConflict, "half-pair", &word.origin, message));
        }
    }

    /// Lists that etcd does not read as they were meant.
    fn check_allowed_names(&mut self, program: &Program) {
        let Some(names) = program.settings.get("peer-cert-allowed-cn") else { return };
        let takes_lists = program.version.is_none_or(|own| own >= (3, 5, 15) || ((3, 4, 33)..(3, 5, 0)).contains(&own));
        let message = match program.settings.get("peer-cert-allowed-hostname") {
            Some(_) => "allows peers both by common name and by host name, and etcd takes only one of these",
            None if !takes_lists && names.text.contains(',') => {
                "lists several common names, and this etcd takes them for one, so it refuses every peer"
            }
            None => return,
        };
        self.problems.push(Problem::in_setting(Rule::ConfigConflict, "allowed-names", &names.origin, message));
    }

    pub(super) fn add_kubeconfig(
        &mut self,
        program: Option<&Arc<Program>>,
        file: &Word,
        role: Role,
        opener: &mut Opener,
    ) {
        let (mut client, mut dial) = opener.kubeconfig(program, file, role);
        if let Some(master) = program.and_then(|program| program.settings.get("master")) {
            dial = Url::parse(&master.text).map(|url| Dial::new(url, &master.origin));
        }
        let subject = self.subject(role);
        client.identity = match (role, subject) {
            (Role::Admin, _) => Identity::Member(ADMIN_GROUPS),
            (Role::SuperAdmin, _) => Identity::Member(&ADMIN_GROUPS[..1]),
            (Role::Kubelet, Some((name, _))) => {
                Identity::User { name, group: Some("system:nodes"), is_certain: self.knows_node_name }
            }
            (Role::ControllerManager | Role::Scheduler, Some((name, _))) => {
                Identity::User { name, group: None, is_certain: true }
            }
            _ => Identity::Anyone,
        };
        let weight = if opener.is_optional { Weight::Optional } else { Weight::Listed };
        self.api_clients.push((client.into(), dial.map(Arc::new), weight));
    }
}
