//! Judges one link step by step, in the order of the Go programs at its two ends. That order decides what they log.

use std::sync::Arc;

use super::judge::{Judge, Judgement};
use super::objects::{bundles, peers};
use super::rejected::RejectedChain;
use super::rules::{
    self, authority, client_auth, connection, dates, identity, keys, names, problems, revocation,
    strict,
};
use crate::cluster::{
    ClientAuth, Cluster, ClusterLink, Credential, Server, Target, Trust, is_localhost,
};
use crate::model::LinkKind;
use crate::time::Time;
use crate::x509::{Go, Host, Rejection, Usage, Verifier};

/// What ends by `horizon` is worth a warning.
pub(crate) fn judge(cluster: &Cluster, link: &ClusterLink, now: Time, horizon: Time) -> Judgement {
    let mut judge = Judge {
        cluster,
        link,
        now,
        horizon,
        judgement: Judgement::default(),
    };
    if link.kind != LinkKind::ServiceAccount {
        judge.connection();
    }
    rules::check_link(&mut judge);
    judge.judgement
}

/// One end of a link, as it verifies the other.
struct VerifyingEnd<'a> {
    node: usize,
    go: Go,
    trust: &'a Trust,
    /// The part that the other end plays.
    side: Usage,
    host: Option<&'a Host>,
}

impl Judge<'_> {
    fn connection(&mut self) {
        if let Some(ends) = &self.link.objects {
            self.judgement.missing = ends.lacks.clone();
            bundles::check(self, ends);
        }
        if let Some(kubeconfig) = self.link.client.broken_kubeconfig() {
            problems::loads(self, kubeconfig);
            return;
        }
        match &self.link.target {
            Target::Known(server) => self.handshake(server),
            Target::Absent(name) => self.client_alone(name),
        }
    }

    fn handshake(&mut self, server: &Arc<Server>) {
        if !connection::agrees_on_tls(self, server) {
            return;
        }
        let presented = self.client_credential();
        if let Some(terminator) = self
            .link
            .dial
            .as_ref()
            .and_then(|dial| dial.terminator.as_ref())
        {
            match presented {
                Some(_) => self.fail(client_auth::Decrypted(terminator.clone())),
                None => self.lacks("the balancer's own certificate"),
            }
            return;
        }
        self.client_verifies_server(server);
        if server.client_auth == ClientAuth::Never {
            return;
        }
        match presented {
            Some(credential) => self.server_verifies_client(&credential, server),
            None => client_auth::check_without_certificate(self, server),
        }
    }

    /// What holds whoever the server is.
    fn client_alone(&mut self, server_name: &str) {
        match self.link.kind {
            LinkKind::ApiserverClient => self.lacks(format_args!(
                "the files of the control plane at {server_name}"
            )),
            _ if self
                .link
                .dial
                .as_ref()
                .is_some_and(|dial| is_localhost(&dial.url.host)) =>
            {
                let node = &self.cluster.machines[self.link.client.node].name;
                self.lacks(format_args!(
                    "the settings of the server at {server_name} on {node}"
                ));
            }
            _ => self.lacks(format_args!("the files of {server_name}")),
        }
        if self.link.dial.as_ref().is_some_and(|dial| !dial.url.tls) {
            return;
        }
        let client = &self.link.client;
        self.loaded(&client.trust);
        if let Some(credential) = self.client_credential() {
            let end = VerifyingEnd {
                node: client.node,
                go: client.go,
                trust: &Trust::Unseen,
                side: Usage::Client,
                host: None,
            };
            self.verify(&credential, &end);
            identity::check_subject(self, &credential);
        }
    }

    /// The client's pair, if it has one and can load it.
    fn client_credential(&mut self) -> Option<Arc<Credential>> {
        let credential = self.link.client.credential.clone()?;
        keys::pair_loads(self, &credential).then_some(credential)
    }

    /// With a CA file that cannot be loaded, what holds under every CA is still judged.
    fn loaded<'t>(&mut self, trust: &'t Trust) -> &'t Trust {
        match trust {
            Trust::File(file) if !problems::loads(self, file) => &Trust::Unseen,
            _ => trust,
        }
    }

    fn client_verifies_server(&mut self, server: &Server) {
        let link = self.link;
        let client = &link.client;
        let trust = self.loaded(&client.trust);
        let Some(credential) = link.server_credential() else {
            if trust.verifies() {
                let name = &server.program.name;
                self.lacks(format_args!(
                    "the certificate that {name} makes or requests for itself"
                ));
            }
            return;
        };
        if !keys::pair_loads(self, credential) || !trust.verifies() {
            return;
        }
        if link.host().is_none() {
            let name = &self.cluster.machines[server.node].name;
            self.lacks(format_args!("the address of {name}"));
        }
        let end = VerifyingEnd {
            node: client.node,
            go: client.go,
            trust,
            side: Usage::Server,
            host: link.host(),
        };
        self.verify(credential, &end);
        identity::check_dialled_peer(self, credential);
    }

    fn server_verifies_client(&mut self, credential: &Arc<Credential>, server: &Arc<Server>) {
        if !authority::has_client_ca(self, server) {
            return;
        }
        let end = VerifyingEnd {
            node: server.node,
            go: server.program.go(),
            trust: self.loaded(&server.trust),
            side: Usage::Client,
            host: None,
        };
        self.verify(credential, &end);
        identity::check_allow_lists(self, credential, server);
        identity::check_subject(self, credential);
        revocation::check(self, credential, server);
        match self
            .link
            .objects
            .as_ref()
            .and_then(|ends| ends.dialling_pod)
        {
            Some(pod) => peers::check_source(self, credential, server, pod),
            None => names::check_source_address(self, credential, server),
        }
    }

    fn verify(&mut self, credential: &Arc<Credential>, end: &VerifyingEnd) {
        let now = self
            .now
            .plus_seconds(self.cluster.node(end.node).facts.clock_offset);
        let mut chain = credential.chain();
        let roots = match end.trust {
            Trust::File(pool) => self.cluster.machines[end.node].roots_with(pool),
            // Its CAs are not known, so the leaf is judged as if it were trusted itself.
            _ => {
                chain.truncate(1);
                chain.clone()
            }
        };
        if matches!(end.trust, Trust::System) {
            authority::check_system_roots(self, credential, end.side, end.node);
        }
        let verifier = Verifier {
            roots: &roots,
            usage: end.side,
            host: end.host,
            now,
            go: end.go,
        };
        match verifier.verify(&chain) {
            Ok(accepted) => {
                dates::check_ends(self, credential, end.trust, &accepted);
                if end.side == Usage::Server {
                    strict::check(self, credential, end.trust, &accepted);
                }
            }
            Err(rejections) => {
                for rejection in rejections {
                    self.weigh(RejectedChain {
                        credential: credential.clone(),
                        pool: end.trust.file().cloned(),
                        rejection,
                        side: end.side,
                        go: end.go,
                        now,
                    });
                }
            }
        }
    }

    /// A rejection fails the link only if kubepki is sure of what Go would be asked.
    fn weigh(&mut self, rejected: RejectedChain) {
        let is_guess = self.link.dial.as_ref().is_some_and(|dial| dial.is_guess);
        match &rejected.rejection {
            Rejection::Unverifiable(_) => {
                self.lacks(rejected.rejection.go_error(rejected.go, rejected.now))
            }
            Rejection::Name(_, host, _) if !host.is_valid() => {
                self.lacks(format_args!("what {host} stands for"))
            }
            Rejection::Name(_, host, _) if is_guess => {
                self.lacks(format_args!("whether {host} is really the address dialled"));
                self.doubt(rejected);
            }
            _ => self.fail(rejected),
        }
    }
}
