//! Judges one link as the Go programs at its two ends would.

use std::net::IpAddr;
use std::sync::Arc;

use super::Verdict;
use crate::cluster::{
    Client, Cluster, Credential, Demand, FileUse, Identity, Launch, Link, LinkKind, Problem, Server, Target, Trust,
};
use crate::config::settings::Word;
use crate::config::url::Url;
use crate::layout::kubeadm;
use crate::time::DAY;
use crate::x509::{Certificate, Go, Host, Rejection, Usage, Verifier};
use crate::{Severity, Time};

/// One thing that is wrong with a link, before anyone is blamed for it.
#[derive(Clone, Debug)]
pub(crate) enum Cause {
    File(Arc<FileUse>),
    WrongKey(Arc<Credential>),
    Rejected(Box<Refusal>),
    /// The client trusts only its system's roots, and the server's certificate is from one of the cluster's own CAs.
    NoAuthority,
    /// Kubernetes has no CA for its clients, so a certificate authenticates nobody.
    NoClientCa,
    SourceAddress(Arc<Credential>, IpAddr),
    /// `is_host` if the list holds host names rather than common names.
    NotAllowed {
        credential: Arc<Credential>,
        list: Word,
        is_host: bool,
        on: usize,
    },
    Revoked(Arc<Credential>, Arc<FileUse>),
    Identity(Arc<Credential>, Identity),
    NoClientCertificate,
    Decrypted,
    /// Holds the listener, whose scheme is not the client's.
    Scheme(Url),
    NoListener,
    Token(Arc<FileUse>),
    Ending(Arc<FileUse>, Certificate, Option<Arc<Credential>>),
    OutlivesCa(Arc<FileUse>, Certificate, Certificate),
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub credential: Arc<Credential>,
    pub trust: Option<Arc<FileUse>>,
    pub rejection: Rejection,
    /// The part that the refused certificate plays.
    pub side: Usage,
    pub go: Go,
    pub now: Time,
}

#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// The first is the one that the operator would see.
    pub failures: Vec<Cause>,
    /// What will fail later, or may fail now.
    pub doubts: Vec<Cause>,
    /// What would settle it.
    pub missing: Option<String>,
    /// When the first certificate that it depends on ends.
    pub until: Option<Time>,
}

impl Outcome {
    pub fn verdict(&self) -> Verdict {
        match (self.failures.is_empty(), &self.missing) {
            (false, _) => Verdict::Fails,
            (true, Some(_)) => Verdict::Unknown,
            (true, None) => Verdict::Ok,
        }
    }
}

pub(crate) fn judge(cluster: &Cluster, link: &Link, now: Time, horizon: Time) -> Outcome {
    let mut judge = Judge { cluster, link, now, horizon, outcome: Outcome::default() };
    match (&link.target, &link.client.token_key) {
        (Target::Known(server), Some(key)) => judge.token(key, server),
        _ => judge.connection(),
    }
    judge.outcome
}

struct Judge<'a> {
    cluster: &'a Cluster<'a>,
    link: &'a Link,
    now: Time,
    horizon: Time,
    outcome: Outcome,
}

impl Judge<'_> {
    fn connection(&mut self) {
        let client = &*self.link.client;
        if let Some(kubeconfig) = client.broken_kubeconfig() {
            self.loads(kubeconfig);
            return;
        }
        let Some(server) = self.link.server() else { return self.client_alone(client) };
        if !self.agrees_on_tls(server) {
            return;
        }
        let presented = client.credential.as_ref().filter(|credential| self.pair_loads(credential));
        match self.link.dial.as_ref().and_then(|dial| dial.ended_by.as_ref()) {
            Some(_) if presented.is_some() => return self.fail(Cause::Decrypted),
            Some(_) => return self.lacks(|| "the balancer's own certificate".into()),
            None => self.client_verifies_server(client, server),
        }
        match presented {
            _ if server.demand == Demand::Never => {}
            Some(_) if self.has_no_client_ca(server) && !client.has_token => self.fail(Cause::NoClientCa),
            Some(credential) => self.server_verifies_client(credential, server),
            None if client.credential.is_some() => {}
            None if client.has_token && client.origin.name() == "users" => {
                self.lacks(|| "whether the API server accepts its token".into())
            }
            None if client.has_token => {}
            None => self.fail(Cause::NoClientCertificate),
        }
    }

    fn has_no_client_ca(&self, server: &Server) -> bool {
        let is_known = matches!(server.program.launch, Launch::Unit(_) | Launch::StaticPod(_))
            && !self.cluster.machines[server.node].problems.iter().any(Problem::leaves_program_unknown);
        server.demand == Demand::Request && matches!(server.trust, Trust::System) && is_known
    }

    /// What holds whoever the server is.
    fn client_alone(&mut self, client: &Client) {
        if let Target::Absent(name) = &self.link.target {
            let holder = if self.link.kind == LinkKind::ApiserverClient { "the control plane at " } else { "" };
            self.lacks(|| format!("the files of {holder}{name}"));
        }
        if self.link.dial.as_ref().is_some_and(|dial| !dial.url.tls) {
            return;
        }
        if let Some(file) = client.trust.file() {
            self.loads(file);
        }
        if let Some(credential) = client.credential.as_ref().filter(|credential| self.pair_loads(credential)) {
            self.verify(credential, &Trust::Unseen, Usage::Client, None, client.go, client.node);
            self.identity(credential);
        }
    }

    /// Whether there is a TLS handshake to judge.
    fn agrees_on_tls(&mut self, server: &Server) -> bool {
        let Some(dial) = &self.link.dial else { return server.listens.iter().all(|url| url.tls) };
        let listener = match dial.is_balanced || self.link.kind == LinkKind::Kubelet {
            true => server.listens.first(),
            false => {
                server.listener(&dial.url, &self.cluster.machines[self.link.client.node].hosts.resolve(&dial.url.host))
            }
        };
        let Some(listener) = listener else {
            self.fail(Cause::NoListener);
            return false;
        };
        // etcd can serve both schemes on one port.
        let has_scheme =
            server.listens.iter().any(|own| own.tls == dial.url.tls && own.address() == listener.address());
        if !has_scheme {
            self.fail(Cause::Scheme(listener.clone()));
        }
        has_scheme && dial.url.tls
    }

    fn client_verifies_server(&mut self, client: &Client, server: &Server) {
        let verifies = !matches!(client.trust, Trust::Anything);
        let has_pool = client.trust.file().is_none_or(|file| self.loads(file));
        let Some(credential) = self.link.server_credential() else {
            if verifies {
                self.lacks(|| format!("the certificate that {} makes or requests for itself", server.program.name));
            }
            return;
        };
        if !self.pair_loads(credential) || !verifies {
            return;
        }
        if self.link.host().is_none() {
            self.lacks(|| format!("the address of {}", self.cluster.machines[server.node].name));
        }
        let trust = if has_pool { &client.trust } else { &Trust::Unseen };
        self.verify(credential, trust, Usage::Server, self.link.host(), client.go, client.node);
        // From 3.5, a member holds the peers that it dials to its own list too.
        let own = self.cluster.machines[client.node]
            .etcd
            .iter()
            .find(|member| Arc::ptr_eq(&member.dialler, &self.link.client));
        if let Some(own) = own.filter(|member| member.peers.program.version.is_some_and(|version| version >= (3, 5, 0)))
        {
            self.allow_lists(credential, &own.peers);
        }
    }

    fn server_verifies_client(&mut self, credential: &Arc<Credential>, server: &Server) {
        let has_pool = server.trust.file().is_none_or(|file| self.loads(file));
        let trust = if has_pool { &server.trust } else { &Trust::Unseen };
        self.verify(credential, trust, Usage::Client, None, server.program.go(), server.node);
        self.allow_lists(credential, server);
        self.identity(credential);
        let Some(leaf) = credential.leaf() else { return };
        if let Some(file) = server.crl.as_ref().filter(|file| self.loads(file))
            && file.crl().is_some_and(|list| credential.cert.material.certificates().any(|cert| list.lists(cert)))
        {
            self.fail(Cause::Revoked(credential.clone(), file.clone()));
        }
        if server.checks_source && !leaf.hosts().is_empty() {
            self.source_address(credential, leaf, server);
        }
    }

    fn verify(
        &mut self,
        credential: &Arc<Credential>,
        trust: &Trust,
        side: Usage,
        host: Option<&Host>,
        go: Go,
        on: usize,
    ) {
        let now = self.now.plus_seconds(self.cluster.snapshot.nodes[on].facts.clock_offset);
        let chain = credential.cert.certificates();
        let roots = trust.file().map(|file| file.certificates()).unwrap_or_default();
        let verifier = Verifier { roots: &roots, usage: side, host, now, go };
        let result = match (trust, chain.first()) {
            (Trust::File(_), _) | (_, None) => verifier.verify(&chain),
            (_, Some(leaf)) => Verifier { roots: std::slice::from_ref(leaf), ..verifier }.verify(&chain[..1]),
        };
        if matches!(trust, Trust::System) {
            let is_private =
                |file: &Arc<FileUse>| file.is_pool() && super::census::anchor(&file.certificates(), &chain).is_some();
            if side == Usage::Server && self.cluster.machines[credential.cert.node].files.iter().any(is_private) {
                self.outcome.doubts.push(Cause::NoAuthority);
            }
            self.lacks(|| format!("the system roots of {}, since no CA file is set", self.cluster.machines[on].name));
        }
        let is_guess = self.link.dial.as_ref().is_some_and(|dial| dial.is_guess);
        for rejection in result.as_ref().err().into_iter().flatten() {
            let trust = trust.file().cloned();
            let cause = Cause::Rejected(Box::new(Refusal {
                credential: credential.clone(),
                trust,
                rejection: rejection.clone(),
                side,
                go,
                now,
            }));
            match rejection {
                Rejection::Unverifiable(_) => self.lacks(|| rejection.go_error(go, now)),
                Rejection::Name(_, host, _) if !host.is_valid() => self.lacks(|| format!("what {host} stands for")),
                Rejection::Name(_, host, _) if is_guess => {
                    self.lacks(|| format!("whether {host} is really the address dialled"));
                    self.outcome.doubts.push(cause);
                }
                _ => self.fail(cause),
            }
        }
        if let Ok(accepted) = result {
            self.note_ends(credential, trust, &accepted);
        }
    }

    fn note_ends(&mut self, credential: &Arc<Credential>, trust: &Trust, accepted: &[Certificate]) {
        let end = accepted.iter().map(Certificate::not_after).min();
        self.outcome.until = self.outcome.until.into_iter().chain(end).min();
        for (index, cert) in accepted.iter().enumerate() {
            let root_file = trust.file().filter(|_| index > 0 && index == accepted.len() - 1);
            if cert.not_after() <= self.horizon {
                let owner = (index == 0).then(|| credential.clone());
                self.outcome.doubts.push(Cause::Ending(
                    root_file.unwrap_or(&credential.cert).clone(),
                    cert.clone(),
                    owner,
                ));
            } else if cert.not_after().plus_seconds(DAY) < accepted[0].not_after() {
                self.outcome.doubts.push(Cause::OutlivesCa(credential.cert.clone(), accepted[0].clone(), cert.clone()));
            }
        }
    }

    fn allow_lists(&mut self, credential: &Arc<Credential>, server: &Server) {
        let Some(leaf) = credential.leaf() else { return };
        let by_name = server
            .allowed_names
            .as_ref()
            .filter(|list| !list.list().any(|name| name == leaf.subject_name().common_name()));
        let holds = |name: &str| leaf.check_host(&Host::parse(name), server.program.go()).is_ok();
        let by_host = server.allowed_hosts.as_ref().filter(|list| !list.list().any(holds));
        if let Some(list) = by_name.or(by_host) {
            self.fail(Cause::NotAllowed {
                credential: credential.clone(),
                list: list.clone(),
                is_host: by_name.is_none(),
                on: server.node,
            });
        }
    }

    fn identity(&mut self, credential: &Arc<Credential>) {
        let Some(subject) = credential.leaf().map(Certificate::subject_name) else { return };
        let is_in = |group: &str| subject.organizations().any(|own| own == group);
        let wanted = &self.link.client.identity;
        let (holds, is_certain) = match wanted {
            _ if matches!(self.link.kind, LinkKind::EtcdClient | LinkKind::EtcdPeer) => (true, true),
            _ if subject.common_name().is_empty() => (false, true),
            Identity::Anyone => (true, true),
            Identity::Member(groups) => (groups.iter().any(|group| is_in(group)), true),
            // Installers other than kubeadm run some components as an administrator.
            Identity::User { .. }
                if is_in("system:masters") && !self.cluster.machines[credential.cert.node].is_by(&kubeadm::LAYOUT) =>
            {
                (true, true)
            }
            Identity::User { group: Some(group), .. } if !is_in(group) => (false, true),
            Identity::User { name, is_certain, .. } => (subject.common_name() == name, *is_certain),
        };
        match (holds, is_certain) {
            (true, _) => {}
            (false, true) => self.fail(Cause::Identity(credential.clone(), wanted.clone())),
            (false, false) => self.lacks(|| format!("whether this node registers as {}", subject.common_name())),
        }
    }

    /// etcd's `checkCertSAN`, with the server's hosts file as the only resolver.
    fn source_address(&mut self, credential: &Arc<Credential>, leaf: &Certificate, server: &Server) {
        let Some(source) = self.link.dial.as_ref().and_then(|dial| dial.source) else {
            return self.lacks(|| "the address that the connection comes from".into());
        };
        let machine = &self.cluster.machines[server.node];
        let resolve = |name: &str| machine.hosts.resolve(&Host::Dns(name.into()));
        let leads_to_source = |name: &str| match name.strip_prefix('*') {
            Some(suffix) => machine.hosts.names_of(source).any(|own| own.ends_with(suffix)),
            None => resolve(name).contains(&source) || Host::parse(name) == Host::Ip(source),
        };
        if leaf.hosts().contains(&Host::Ip(source)) || leaf.dns_names().any(leads_to_source) {
            return;
        }
        let cause = Cause::SourceAddress(credential.clone(), source);
        // Names of other nodes and of Services will not lead to this one.
        let is_elsewhere = |name: &str| {
            let others = self
                .cluster
                .machines
                .iter()
                .filter(|other| other.index != credential.cert.node && other.is_control_plane());
            name.contains(".svc") || others.flat_map(|other| &other.names).any(|own| *own == Host::parse(name))
        };
        match leaf.dns_names().find(|name| machine.asks_dns && resolve(name).is_empty() && !is_elsewhere(name)) {
            Some(name) => self.lacks(|| format!("whether DNS on {} leads from {name} to {source}", machine.name)),
            None => self.fail(cause),
        }
    }

    fn token(&mut self, signer: &Arc<FileUse>, server: &Server) {
        let all_load = [signer].into_iter().chain(&server.token_keys).filter(|file| !self.loads(file)).count() == 0;
        let key = signer.public_keys();
        if all_load && !server.token_keys.iter().any(|file| file.public_keys().iter().any(|own| key.contains(own))) {
            self.fail(Cause::Token(signer.clone()));
        }
    }

    fn pair_loads(&mut self, credential: &Arc<Credential>) -> bool {
        let has_cert = self.loads(&credential.cert);
        self.loads(&credential.key);
        if credential.has_wrong_key() {
            self.fail(Cause::WrongKey(credential.clone()));
        }
        has_cert && !credential.is_out_of_order()
    }

    fn loads(&mut self, file: &Arc<FileUse>) -> bool {
        match &file.problem {
            None => return true,
            Some(problem) if problem.severity == Severity::Error => self.fail(Cause::File(file.clone())),
            Some(problem) => {
                self.lacks(|| format!("{}, which {}", self.cluster.locate(file.node, &file.path), problem.message))
            }
        }
        false
    }

    fn fail(&mut self, cause: Cause) {
        self.outcome.failures.push(cause);
    }

    fn lacks(&mut self, what: impl FnOnce() -> String) {
        self.outcome.missing.get_or_insert_with(what);
    }
}
