//! Turns what is wrong with a link into a finding on the one file to change.

use std::sync::{Arc, OnceLock};

use super::census::Census;
use super::draft::{Amendment, Draft, Remedy};
use super::judge::{Cause, Refusal};
use super::misnamed::Paths;
use crate::cluster::{Cluster, Credential, Demand, FileUse, Holds, Identity, Link, LinkKind, Server};
use crate::config::origin::Origin;
use crate::config::path::file_name;
use crate::config::settings::Word;
use crate::config::url::Url;
use crate::layout::Role;
use crate::text::{join, shell_word, some_of};
use crate::x509::{Certificate, Go, Host, NameFault, Rejection, Usage};
use crate::{Rule, Time};

const BAD_CERTIFICATE: &str = "remote error: tls: bad certificate";

pub(crate) struct Blame<'a> {
    pub cluster: &'a Cluster<'a>,
    pub census: Census<'a>,
    pub now: Time,
    pub(super) trusted: Option<usize>,
    pub(super) authorities: OnceLock<Vec<Certificate>>,
    pub(super) paths: Paths,
}

impl Rejection {
    /// The rule and detail that a rejection falls under, before the cluster is asked who is at fault.
    pub(crate) fn rule(&self) -> (Rule, &'static str) {
        match self {
            _ if self.weak_certificate().is_some() => (Rule::WeakAlgorithm, "signature"),
            _ if self.unfit_issuer().is_some() => (Rule::NotACa, "constraints"),
            Rejection::Unparsable(..) => (Rule::FileMalformed, "corrupt"),
            Rejection::UnhandledCriticalExtension(_) => (Rule::FileMalformed, "critical-extension"),
            Rejection::Expired(cert) => (Rule::Expired, if cert.is_ca() { "ca" } else { "leaf" }),
            Rejection::NotYetValid(cert) => (Rule::NotYetValid, if cert.is_ca() { "ca" } else { "leaf" }),
            Rejection::Name(_, _, NameFault::CommonNameOnly) => (Rule::CnOnly, "common-name"),
            Rejection::Name(_, _, NameFault::AddressAsDnsName) => (Rule::SanMissing, "address-as-dns-name"),
            Rejection::Name(..) => (Rule::SanMissing, "name"),
            Rejection::NameConstraint(..) => (Rule::NotACa, "name-constraint"),
            Rejection::Usage(_, Usage::Server) => (Rule::EkuMissing, "server-auth"),
            Rejection::Usage(_, Usage::Client) => (Rule::EkuMissing, "client-auth"),
            _ => (Rule::UnknownAuthority, "foreign-issuer"),
        }
    }
}

impl<'a> Blame<'a> {
    pub fn new(cluster: &'a Cluster<'a>, now: Time, trusted: Option<usize>) -> Blame<'a> {
        Blame::knowing(Paths::default(), cluster, now, trusted)
    }

    pub(super) fn knowing(paths: Paths, cluster: &'a Cluster<'a>, now: Time, trusted: Option<usize>) -> Blame<'a> {
        let census = Census::new(cluster, trusted, paths.wrong_uses());
        Blame { cluster, census, now, trusted, authorities: OnceLock::new(), paths }
    }

    pub(super) fn assign(&self, link: &Link, cause: &Cause) -> Vec<Draft> {
        let (client, server) = (&link.client, link.server());
        let draft = match (cause, server) {
            (Cause::File(file), _) => return self.unusable(file).into_iter().collect(),
            (Cause::WrongKey(credential), _) => self.wrong_key(credential),
            (Cause::Rejected(refusal), _) => return self.rejected(link, refusal),
            (Cause::Token(signer), Some(server)) => return self.token(signer, server),
            (Cause::Scheme(listener), Some(server)) => self.scheme(link, server, listener),
            (Cause::Identity(credential, wanted), _) => self.identity(link, credential, wanted),
            (Cause::Ending(file, cert, owner), _) => {
                let what = if owner.is_some() { "certificate" } else { "CA" };
                let message = format!(
                    "the {what} in {} expires {}",
                    file_name(&file.path),
                    cert.not_after().relative_to(self.now)
                );
                Draft::at(Rule::Expiring, if owner.is_some() { "leaf" } else { "ca" }, file, message)
                    .fact("subject", cert.subject())
                    .fact("ends", cert.not_after().to_string())
            }
            (Cause::OutlivesCa(file, leaf, ca), _) => {
                let message = format!(
                    "{} stops working {}, when its CA ends",
                    file_name(&file.path),
                    ca.not_after().relative_to(self.now)
                );
                Draft::at(Rule::OutlivesCa, "leaf", file, message)
                    .fact("own end", leaf.not_after().to_string())
                    .fact("CA", format!("{}, until {}", ca.label(), ca.not_after()))
            }
            (Cause::SourceAddress(credential, source), _) => {
                let names = credential
                    .leaf()
                    .map(|leaf| join(leaf.dns_names().map(|name| format!("{name:?}")), " "))
                    .unwrap_or_default();
                let message =
                    format!("etcd dials its peers from {source}, which its certificate neither holds nor resolves to");
                (Draft::at(Rule::PeerIpNotInSan, "source-address", &credential.cert, message))
                    .fact("valid for", some_of(credential.leaf().iter().flat_map(|leaf| leaf.hosts())))
                    .logging("EOF", format!("tls: \"{source}\" does not match any of DNSNames [{names}]"))
                    .healed_by(Remedy::Reissue(credential.clone(), Amendment::Name(Host::Ip(*source))))
            }
            (Cause::NotAllowed { credential, list, is_host, on }, _) => {
                self.not_allowed(link, credential, list, *is_host, *on)
            }
            (Cause::Revoked(credential, list), _) => {
                let serial = credential.leaf().map(|leaf| crate::text::hex(leaf.serial(), "")).unwrap_or_default();
                (Draft::at(
                    Rule::Revoked,
                    "serial",
                    &credential.cert,
                    format!("{} presents a revoked certificate", client.name),
                ))
                .fact("serial", &serial)
                .fact("listed in", self.cluster.locate(list.node, &list.path))
                .logging("EOF", format!("transport: certificate serial {serial} revoked"))
            }
            (Cause::NoClientCertificate, Some(server)) => {
                let message =
                    format!("{} has no client certificate, and {} demands one", client.name, server.program.name);
                let draft = Draft::at_setting(Rule::NoClientCert, "not-set", client.node, &client.origin, message);
                match server.demand {
                    Demand::Handshake if server.program.go().since(21) => draft
                        .logging("remote error: tls: certificate required", "tls: client didn't provide a certificate"),
                    Demand::Handshake => draft.logging(BAD_CERTIFICATE, "tls: client didn't provide a certificate"),
                    _ => draft.logging("Unauthorized, or forbidden for system:anonymous", ""),
                }
            }
            (Cause::NoClientCa, Some(server)) => {
                let message = format!(
                    "{} is given no CA for its clients, so no certificate signs anyone in",
                    server.program.name
                );
                Draft::at_setting(
                    Rule::UnknownAuthority,
                    "no-client-ca",
                    server.node,
                    &server.program.origin(),
                    message,
                )
                .logging("Unauthorized, or forbidden for system:anonymous", "")
                .advising("set --client-ca-file, or the kubelet's authentication.x509.clientCAFile")
            }
            (Cause::Decrypted, _) => {
                let (node, origin) = link.dial.as_ref().and_then(|dial| dial.ended_by.clone()).unwrap_or_default();
                let draft = Draft::at_setting(
                    Rule::NoClientCert,
                    "balancer-ends-tls",
                    node,
                    &origin,
                    "the balancer ends TLS, so client certificates never reach the API servers",
                );
                draft.logging("forbidden for system:anonymous", "").advising("make this listener pass TCP through")
            }
            (Cause::NoAuthority, _) => {
                let message =
                    format!("{} is given no CA file, and the server's certificate is from a private CA", client.name);
                let draft =
                    Draft::at_setting(Rule::UnknownAuthority, "no-ca-file", client.node, &client.origin, message);
                draft
                    .logging("x509: certificate signed by unknown authority", BAD_CERTIFICATE)
                    .advising("name the CA file, unless the node's system roots hold that CA")
            }
            (_, server) => {
                let (address, origin) =
                    link.dial.as_ref().map(|dial| (dial.url.address(), dial.origin.clone())).unwrap_or_default();
                let draft = Draft::at_setting(
                    Rule::Unreachable,
                    "no-listener",
                    client.node,
                    &origin,
                    format!("{} dials {address}, where the server does not listen", client.name),
                );
                let draft = draft.fact("listens on", some_of(server.iter().flat_map(|server| &server.listens)));
                draft
                    .logging("connect: connection refused", "")
                    .advising("correct the address, or make the server listen there")
            }
        };
        vec![draft]
    }

    pub(super) fn unusable(&self, file: &Arc<FileUse>) -> Option<Draft> {
        let problem = file.problem.as_ref()?;

        let mut draft = Draft::of_problem(file.node, problem);
        if problem.path == file.path {
            draft.real = file.real.clone();
            let can_write = problem.severity == crate::Severity::Error
                && problem.detail != "not-a-file"
                && file.holds != Holds::Crl;
            if file.holds == Holds::Key && file.material.has_encrypted_key() {
                draft = draft.advising(format!("decrypt it with `openssl pkey -in {}`; if the passphrase is lost, move the file away, and `kubepki repair` makes a new key", shell_word(&file.path)));
            } else if can_write {
                draft = draft.healed_by(Remedy::Restore(file.clone()));
            }
        }
        Some(if file.is_optional { draft.capped(crate::Severity::Warning) } else { draft })
    }

    pub(super) fn wrong_key(&self, credential: &Arc<Credential>) -> Draft {
        let (cert, key) = (&credential.cert, &credential.key);

        if credential.is_out_of_order() {
            let message =
                format!("{} starts with a CA, and Go takes the first certificate for the leaf", file_name(&cert.path));
            return Draft::at(Rule::KeyMismatch, "chain-order", cert, message)
                .healed_by(Remedy::RestoreKey(credential.clone()));
        }
        let certified = credential.leaf().map(Certificate::public_key);
        // If the certificate's own key is still somewhere, it is the key file that was overwritten.
        let is_key_odd = credential.role != Role::Ca
            && certified.is_some_and(|public| self.census.key_for(public).is_some() && self.is_own(credential));
        let message = match cert.real == key.real {
            true => format!("the key in {} does not belong to the certificate beside it", file_name(&key.path)),
            false => format!("{} is not the key of {}", file_name(&key.path), file_name(&cert.path)),
        };
        let is_ca_key_odd = credential.role == Role::Ca
            && self.cluster.credentials().any(|own| {
                own.role != Role::Ca
                    && own.leaf().zip(credential.leaf()).is_some_and(|(leaf, ca)| leaf.is_issued_by(ca))
            });
        (Draft::at(
            Rule::KeyMismatch,
            if credential.role == Role::Ca { "ca-key" } else { "pair" },
            if is_key_odd || is_ca_key_odd { key } else { cert },
            message,
        ))
        .fact("certificate", format!("{} in {}", some_of(certified), cert.path))
        .fact("key", format!("{} in {}", some_of(key.public_keys()), key.path))
        .logging("tls: private key does not match public key", "")
        .healed_by(Remedy::RestoreKey(credential.clone()))
    }

    /// Whether no other node presents this certificate with its key, which would make it that node's.
    pub(crate) fn is_own(&self, credential: &Credential) -> bool {
        let is_shared = self.cluster.machines[credential.cert.node].shares_key(credential.role);
        let is_twin = |other: &Arc<Credential>| {
            other.cert.node != credential.cert.node && !other.has_wrong_key() && other.leaf() == credential.leaf()
        };
        is_shared || !self.cluster.credentials().any(is_twin)
    }

    fn rejected(&self, link: &Link, refusal: &Refusal) -> Vec<Draft> {
        let (rule, detail) = refusal.rejection.rule();
        let drafts = match &refusal.trust {
            Some(verifier) if rule == Rule::UnknownAuthority => self.unchained(link, refusal, verifier),
            _ => vec![self.flawed_certificate(link, refusal, rule, detail)],
        };
        let words = refusal.rejection.go_error(refusal.go, refusal.now);
        let refused = match link.kind {
            LinkKind::EtcdClient | LinkKind::EtcdPeer => {
                format!("remote error: tls: {}", refusal.rejection.alert(refusal.go))
            }
            _ => "Unauthorized".into(),
        };
        let (client, server) =
            if refusal.side == Usage::Server { (words, BAD_CERTIFICATE.into()) } else { (refused, words) };
        drafts.into_iter().map(|draft| draft.logging(&client, &server)).collect()
    }

    fn flawed_certificate(&self, link: &Link, refusal: &Refusal, rule: Rule, detail: &'static str) -> Draft {
        let (credential, rejection) = (&refusal.credential, &refusal.rejection);
        let cert = match rejection {
            _ if rule == Rule::NotACa && rejection.unfit_issuer().is_some() => rejection.unfit_issuer(),
            Rejection::Unparsable(cert, _) | Rejection::UnhandledCriticalExtension(cert) | Rejection::Expired(cert) => {
                Some(cert)
            }
            Rejection::NotYetValid(cert) | Rejection::Usage(cert, _) | Rejection::UnknownAuthority(cert, _) => {
                Some(cert)
            }
            _ => None,
        };
        let (leaf, chain) = (credential.leaf(), credential.cert.certificates());
        let Some(cert) = cert.or(leaf) else { return Draft::at(rule, detail, &credential.cert, "") };
        let in_pool = refusal
            .trust
            .as_ref()
            .filter(|file| Some(cert) != leaf && file.material.certificates().any(|own| own == cert));
        let file = in_pool.unwrap_or(&credential.cert);
        let subject = match in_pool {
            Some(_) => format!("the CA in {}", file_name(&file.path)),
            None if Some(cert) != leaf => format!("an intermediate CA in {}", file_name(&file.path)),
            None => format!("the certificate of {}", self.presenter(link, refusal.side)),
        };
        let at = |what: String| Draft::at(rule, detail, file, format!("{subject} {what}"));
        let reissue = |amendment| Remedy::Reissue(credential.clone(), amendment);
        let dated = |draft: Draft| {
            draft
                .fact("subject", cert.subject())
                .fact("valid", format!("{} to {}", cert.not_before(), cert.not_after()))
        };
        let renewal = if in_pool.is_some() { Remedy::Extend(cert.clone()) } else { reissue(Amendment::None) };
        match rejection {
            Rejection::Expired(_) => {
                dated(at(format!("expired {}", cert.not_after().relative_to(refusal.now)))).healed_by(renewal)
            }
            Rejection::NotYetValid(_) => {
                dated(at(format!("only becomes valid {}", cert.not_before().relative_to(refusal.now))))
                    .healed_by(renewal)
            }
            Rejection::Name(_, host, fault) => {
                let what = match fault {
                    NameFault::Missing => format!("is not valid for {host}"),
                    NameFault::CommonNameOnly => format!("has {host} only as its common name"),
                    NameFault::AddressAsDnsName => format!("has {host} as a DNS name, not as an address"),
                };
                let origin = link.dial.as_ref().map(|dial| dial.origin.clone()).unwrap_or_default();
                let source = if origin == Origin::Found { String::new() } else { format!(" ({origin})") };
                let draft =
                    at(what).fact("valid for", join(chain[0].hosts(), ", ").chars().take(400).collect::<String>());
                draft.fact("dialled as", format!("{host}{source}")).healed_by(reissue(Amendment::Name(host.clone())))
            }
            Rejection::Usage(_, usage) => {
                let draft = at(format!("does not allow {usage}")).fact("allows", some_of(cert.usage_names()));
                if Some(cert) == leaf {
                    draft.healed_by(reissue(Amendment::Usage(*usage)))
                } else {
                    draft.advising("have the CA issued again with that usage")
                }
            }
            Rejection::NameConstraint(_, words) => at("has a name that its CA may not sign".into())
                .fact("constraint", words.rsplit(": ").next().unwrap_or(words))
                .advising("remove the name, or use another CA"),
            _ if rule == Rule::WeakAlgorithm => {
                let draft = at(format!("is signed with {}, which {} refuses", cert.signature_algorithm(), refusal.go));
                let draft = if refusal.go == Go::ASSUMED {
                    draft.fact("assumed", "a current Go, where the verifier's version is not known")
                } else {
                    draft
                };
                draft.healed_by(renewal)
            }
            _ if rule == Rule::NotACa => {
                at("is not allowed to sign this chain".into()).fact("subject", cert.subject()).healed_by(renewal)
            }
            _ => at(format!("is one that {} refuses", refusal.go)).healed_by(renewal),
        }
    }

    fn not_allowed(&self, link: &Link, credential: &Arc<Credential>, list: &Word, is_host: bool, on: usize) -> Draft {
        let name =
            |leaf: &Certificate| if is_host { some_of(leaf.hosts()) } else { leaf.subject_name().common_name().into() };
        let own = credential.leaf().map(name).unwrap_or_default();
        let detail = if is_host { "host-name" } else { "common-name" };
        let draft = if !is_host && self.is_mistyped_list(link, credential, list) {
            let message = format!("{} allows no name that is in use, such as {own}", list.origin.name());
            Draft::at_setting(Rule::NameNotAllowed, detail, on, &list.origin, message)
                .fact("allowed", &list.text)
                .advising(format!("write {own} in {}", list.origin.name()))
        } else {
            let first = list.list().next().unwrap_or_default();
            let amendment =
                if is_host { Amendment::Name(Host::parse(first)) } else { Amendment::CommonName(first.into()) };
            let message = format!(
                "{} is for {own}, a name that {} does not allow",
                file_name(&credential.cert.path),
                self.cluster.machines[on].name
            );
            Draft::at(Rule::NameNotAllowed, detail, &credential.cert, message)
                .fact("allowed", format!("{} ({})", list.text, self.setting(on, &list.origin)))
                .healed_by(Remedy::Reissue(credential.clone(), amendment))
        };
        match link.kind {
            LinkKind::FrontProxy => draft.logging(
                "Unauthorized",
                format!("x509: subject with cn={own} is not in the allowed list: [{}]", list.text),
            ),
            _ => draft.logging(BAD_CERTIFICATE, "client certificate authentication failed"),
        }
    }

    /// The list lets nobody in, and the name that it refuses is the role's own, or one that another server allows.
    fn is_mistyped_list(&self, link: &Link, credential: &Credential, list: &Word) -> bool {
        let allows = |list: &Word, credential: &Credential| {
            credential.leaf().is_some_and(|leaf| list.list().any(|name| name == leaf.subject_name().common_name()))
        };
        let alike = || self.cluster.links.iter().filter(|other| other.kind == link.kind);
        let is_usual = self.cluster.machines[credential.cert.node]
            .subject(credential.role)
            .is_some_and(|(name, _)| allows(&list.with_text(name), credential));
        let mut other_lists = alike().filter_map(|other| other.server()?.allowed_names.as_ref());
        list.origin.as_written().is_some()
            && !alike().filter_map(|other| other.client.credential.as_ref()).any(|other| allows(list, other))
            && (is_usual && link.kind == LinkKind::FrontProxy || other_lists.any(|other| allows(other, credential)))
    }

    fn identity(&self, link: &Link, credential: &Arc<Credential>, wanted: &Identity) -> Draft {
        let needed = match wanted {
            Identity::Anyone => "any common name".into(),
            Identity::User { name, group, .. } => {
                group.map_or_else(|| format!("CN={name}"), |group| format!("CN={name},O={group}"))
            }
            Identity::Member(groups) => format!("O={}", join(*groups, " or O=")),
        };
        let own = credential.leaf().map(Certificate::subject_name);
        let user = own.map(|name| name.common_name()).filter(|name| !name.is_empty()).unwrap_or("nobody");
        (Draft::at(
            Rule::WrongIdentity,
            "subject",
            &credential.cert,
            format!("{} signs in as {user}, without the identity that it needs", link.client.name),
        ))
        .fact("subject", some_of(own))
        .fact("needed", needed)
        .logging(format!("forbidden: User {user:?} cannot …"), "")
        .healed_by(Remedy::Reissue(credential.clone(), Amendment::Identity(wanted.clone())))
    }

    /// The server is the odd one if it contradicts its own advertisement, or most of its clients.
    fn scheme(&self, link: &Link, server: &Arc<Server>, listener: &Url) -> Draft {
        let to_server = self
            .cluster
            .links
            .iter()
            .filter(|other| other.weight.is_listed() && other.server().is_some_and(|own| Arc::ptr_eq(own, server)));
        let mut origins: Vec<_> = to_server
            .filter(|other| &*other.client.name != "grpc-gateway")
            .filter_map(|other| Some((other.client.node, other.dial.as_ref()?)))
            .collect();
        origins.dedup_by(|a, b| a.0 == b.0 && a.1.origin == b.1.origin);
        let against = origins.iter().filter(|(_, dial)| dial.url.tls != listener.tls).count();
        let contradicts_itself =
            !server.advertised.is_empty() && server.advertised.iter().all(|url| url.tls != listener.tls);
        let is_plain_by_mistake = !listener.tls && server.credential.is_some() && against * 2 > origins.len();
        let [own, other] = if listener.tls { ["https", "http"] } else { ["http", "https"] };
        let dial_origin = link.dial.as_ref().map(|dial| dial.origin.clone()).unwrap_or_default();
        let draft = if (contradicts_itself && against * 2 >= origins.len()) || is_plain_by_mistake {
            let message = format!("{} listens with {own}, and is dialled with {other}", server.program.name);
            Draft::at_setting(Rule::SchemeMismatch, "server", server.node, &server.listen_origin, message)
                .advising(format!("write {other}:// in {}", server.listen_origin.name()))
        } else {
            let node =
                if dial_origin == server.advertised_origin && link.kind == LinkKind::EtcdPeer && contradicts_itself {
                    server.node
                } else {
                    link.client.node
                };
            let message =
                format!("{} dials with {other}, and {} listens with {own}", link.client.name, server.program.name);
            Draft::at_setting(Rule::SchemeMismatch, "client", node, &dial_origin, message)
                .advising(format!("write {own}:// in {}", dial_origin.name()))
        };
        let draft =
            draft.fact("listener", format!("{listener} ({})", self.setting(server.node, &server.listen_origin)));
        if listener.tls {
            draft.logging("EOF, or a timeout", "tls: first record does not look like a TLS handshake")
        } else {
            draft.logging("tls: first record does not look like a TLS handshake", "")
        }
    }

    pub(super) fn presenter(&self, link: &Link, side: Usage) -> Arc<str> {
        match link.server() {
            Some(server) if link.kind == LinkKind::EtcdPeer => format!("{} for its peers", server.program.name).into(),
            Some(server) if side == Usage::Server || &*link.client.name == "grpc-gateway" => {
                server.program.name.clone()
            }
            _ if link.kind == LinkKind::EtcdClient && &*link.client.name != "etcdctl" => {
                format!("{} for etcd", link.client.name).into()
            }
            _ if link.kind == LinkKind::Kubelet => format!("{} for kubelets", link.client.name).into(),
            _ if link.kind == LinkKind::FrontProxy => "the front proxy".into(),
            _ => link.client.name.clone(),
        }
    }

    fn setting(&self, node: usize, origin: &Origin) -> String {
        if origin.path().is_none() {
            origin.to_string()
        } else {
            format!("{}:{origin}", self.cluster.machines[node].name)
        }
    }
}
