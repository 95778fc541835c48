//! A certificate that lacks a name or an address which its connections need.

use std::net::IpAddr;
use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::rejected::FlawedCertificate;
use crate::check::remedy::{Amendment, Remedy};
use crate::cluster::{Cluster, ClusterLink, Credential, FileUse, Server};
use crate::config::hosts::Hosts;
use crate::model::Origin;
use crate::text::{join, some_of};
use crate::x509::{Certificate, Host, NameFault};

const MAX_SHOWN_CHARACTERS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum SanMissing {
    Name,
    AddressAsDnsName,
}

impl RuleDefinition for SanMissing {
    const ID: &str = "san-missing";
    const MEANING: &str =
        "A server's certificate lacks the name or address by which it is dialled.";
    const LOGS: &str = "client: x509: certificate is valid for …, not …\nserver: remote error: tls: bad certificate";
    const FIX: &str = "`kubepki repair` adds the name. For a name that no file mentions: `kubepki renew --add-san NAME`.";
    const BY_HAND: Option<&str> = Some(
        "Dial a name that the certificate holds, or have it issued again with this one as an alternative name.",
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum PeerIpNotInSan {
    SourceAddress,
}

impl RuleDefinition for PeerIpNotInSan {
    const ID: &str = "peer-ip-not-in-san";
    const MEANING: &str = "An etcd member dials from an address that its peer certificate neither holds nor resolves to.";
    const LOGS: &str =
        "dialled member: tls: \"10.0.0.2\" does not match any of DNSNames […]\ndialler: EOF";
    const FIX: &str = "`kubepki repair` adds the address. Behind NAT, add the translated one with `kubepki renew --add-san`.";
    const BY_HAND: Option<&str> = Some(
        "Have the member's peer certificate issued again with the address that it dials from.",
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum CnOnly {
    CommonName,
}

impl RuleDefinition for CnOnly {
    const ID: &str = "cn-only";
    const MEANING: &str =
        "A server's name is only in its common name, which Go ignores since 1.15.";
    const LOGS: &str =
        "client: x509: certificate relies on legacy Common Name field, use SANs instead";
    const FIX: &str = "`kubepki repair` adds alternative names.";
    const BY_HAND: Option<&str> =
        Some("Have the certificate issued again with its name as a subject alternative name.");
}

/// The server's certificate is not valid for `host`, by which `link` dials it.
pub(super) fn missing_name(
    flawed: &FlawedCertificate,
    link: &ClusterLink,
    host: &Host,
    fault: &NameFault,
) -> Diagnostic {
    let what = match fault {
        NameFault::Missing => format!("is not valid for {host}"),
        NameFault::CommonNameOnly => format!("has {host} only as its common name"),
        NameFault::AddressAsDnsName => format!("has {host} as a DNS name, not as an address"),
    };
    let dialled_as = match link.dial_origin() {
        Origin::Found => host.to_string(),
        origin => format!("{host} ({origin})"),
    };
    let valid_for: String = join(flawed.cert.hosts(), ", ")
        .chars()
        .take(MAX_SHOWN_CHARACTERS)
        .collect();
    flawed
        .diagnostic(&what)
        .fact("valid for", valid_for)
        .further_fact("dialled as", dialled_as)
        .healed_by(flawed.reissue(Amendment::Name(host.clone())))
}

/// etcd's `checkCertSAN`, with the server's hosts file as the only resolver.
pub(in crate::check) fn check_source_address(
    judge: &mut Judge,
    credential: &Arc<Credential>,
    server: &Server,
) {
    let Some(leaf) = credential.leaf() else {
        return;
    };
    if !server.checks_source || leaf.hosts().is_empty() {
        return;
    }
    let Some(source) = judge.link.dial.as_ref().and_then(|dial| dial.source) else {
        judge.lacks("the address that the connection comes from");
        return;
    };
    let cluster = judge.cluster;
    let machine = &cluster.machines[server.node];
    if leaf.hosts().contains(&Host::Ip(source))
        || leaf
            .dns_names()
            .any(|name| resolves_to(&machine.hosts, name, source))
    {
        return;
    }
    for name in leaf.dns_names() {
        let is_left_to_dns =
            machine.asks_dns && machine.hosts.resolve(&Host::Dns(name.into())).is_empty();
        if is_left_to_dns && !is_name_of_another(cluster, name, credential.node()) {
            judge.lacks(format_args!(
                "whether DNS on {} leads from {name} to {source}",
                machine.name
            ));
            return;
        }
    }
    judge.fail(UnlistedSource {
        credential: credential.clone(),
        source,
    });
}

/// etcd matches a wildcard against the names that the address has.
fn resolves_to(hosts: &Hosts, name: &str, address: IpAddr) -> bool {
    match name.strip_prefix('*') {
        Some(suffix) => hosts.names_of(address).any(|known| known.ends_with(suffix)),
        None => {
            hosts.resolve(&Host::Dns(name.into())).contains(&address)
                || Host::parse(name) == Host::Ip(address)
        }
    }
}

/// The names of Services and of other servers will not lead to `node`.
fn is_name_of_another(cluster: &Cluster, name: &str, node: usize) -> bool {
    let host = Host::parse(name);
    name.contains(".svc")
        || cluster
            .control_planes()
            .any(|other| other.index != node && other.names.contains(&host))
}

/// What etcd logs of a peer that dials from an address that `leaf` does not cover.
pub(in crate::check) fn unlisted_source_error(leaf: &Certificate, source: &str) -> String {
    if leaf.dns_names().next().is_none() {
        let addresses = join(leaf.hosts(), ", ");
        return format!("x509: certificate is valid for {addresses}, not {source}");
    }
    let dns_names = join(leaf.dns_names().map(|name| format!("{name:?}")), " ");
    format!("tls: \"{source}\" does not match any of DNSNames [{dns_names}]")
}

#[derive(Debug)]
struct UnlistedSource {
    credential: Arc<Credential>,
    source: IpAddr,
}

impl LinkFault for UnlistedSource {
    fn diagnose(&self, _: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let UnlistedSource { credential, source } = self;
        let Some(leaf) = credential.leaf() else {
            return Vec::new();
        };
        let message = format!(
            "etcd dials its peers from {source}, which its certificate neither holds nor resolves to"
        );
        let diagnostic = Diagnostic::at(PeerIpNotInSan::SourceAddress, &credential.cert, message)
            .fact("valid for", some_of(leaf.hosts()))
            .client_logs("EOF")
            .server_logs(unlisted_source_error(leaf, &source.to_string()))
            .healed_by(Remedy::Reissue(
                credential.clone(),
                Amendment::Name(Host::Ip(*source)),
            ));
        vec![diagnostic]
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        vec![&self.credential.cert]
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn etcd_logs_another_error_for_a_peer_that_has_only_addresses() {
        let mut cluster = kubeadm(1);
        let (ca, _) = cluster.new_authority("ca").unwrap();
        let logged = |names| {
            let (leaf, _) = cluster.leaf(&ca, ("peer", &[]), &[], names).unwrap();
            super::unlisted_source_error(&leaf, "10.0.0.9")
        };
        assert_eq!(
            logged(&["10.0.0.1", "10.0.0.2"]),
            "x509: certificate is valid for 10.0.0.1, 10.0.0.2, not 10.0.0.9"
        );
        assert_eq!(
            logged(&["10.0.0.1", "a"]),
            r#"tls: "10.0.0.9" does not match any of DNSNames ["a"]"#
        );
    }

    #[test]
    fn a_name_that_is_dialled_is_an_error_and_one_that_may_be_is_a_warning() {
        let without = |name| {
            let mut cluster = kubeadm(1);
            cluster
                .drop_name("cp1", &pki("apiserver.crt"), name)
                .unwrap();
            findings(&cluster)
        };
        assert_eq!(
            without("10.96.0.1"),
            ["error[san-missing] name at cp1:/etc/kubernetes/pki/apiserver.crt"]
        );
        assert_eq!(
            without("kubernetes.default"),
            ["warning[san-missing] name at cp1:/etc/kubernetes/pki/apiserver.crt"]
        );
        assert_eq!(without("cp1"), NONE);
    }
}
