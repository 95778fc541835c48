//! Checks a cluster of which no files are at hand, from what its servers tell of each other.

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::Value;

use crate::check::rules::Code;
use crate::check::rules::dates::Expiring;
use crate::check::{
    CheckOptions, End, Finding, Link, Member, NodeSummary, Report, Rule, Verdict, apply_ignores,
};
use crate::config::url::Url;
use crate::error::{Error, Result};
use crate::explain::Cause;
use crate::live::dial::access::Access;
use crate::live::dial::dialler::Dialler;
use crate::live::dial::etcd;
use crate::live::dial::socket::Via;
use crate::live::kubernetes::client::KubeClient;
use crate::live::options::LiveOptions;
use crate::live::probe::diagnosis;
use crate::live::probe::endpoint::{EndpointError, EndpointProbe, urls_to_try};
use crate::live::probe::report::Attempt;
use crate::model::LinkKind;
use crate::parallel;
use crate::time::Time;
use crate::x509::Host;

const API_ENDPOINTS: &str = "/api/v1/namespaces/default/endpoints/kubernetes";

/// Discovers etcd's members from `endpoints`, or the API servers from a kubeconfig, and tries each. It only reads.
///
/// # Errors
/// If an endpoint is not a URL or an address, or the kubeconfig does not load.
pub fn discover(
    endpoints: &[&str],
    access: &Access,
    check: &CheckOptions,
    options: &LiveOptions,
) -> Result<Report> {
    let urls = urls_to_try(endpoints, access).map_err(|error| match error {
        EndpointError::Usage(error) => error,
        EndpointError::Kubeconfig(fault) => Error::input(fault.to_string()),
    })?;
    let mut client = Dialler::new(Via::Here, urls[0].clone(), options.timeout);
    let faults = access.configure(&mut client);

    let mut report = empty_report(check.at);
    let ports = if access.kubeconfig.is_some() {
        with_named_urls(
            api_server_ports(access, options),
            &urls,
            LinkKind::ApiserverClient,
        )
    } else {
        report.members = etcd_members(&client, &urls, options);
        with_named_urls(etcd_ports(&report.members), &urls, LinkKind::EtcdClient)
    };
    let attempts = parallel::map(&ports, options.parallel, |port| {
        EndpointProbe::start(&port.dialler(&client), &faults, access)
            .run(1)
            .remove(0)
    });
    let horizon = check.at.plus_days(check.warn_days.into());
    for (port, attempt) in ports.iter().zip(&attempts) {
        port.add_to(&mut report, attempt, horizon);
    }
    report
        .findings
        .sort_by_key(|finding| Reverse(finding.severity));
    apply_ignores(&mut report, &check.ignore);
    Ok(report)
}

fn empty_report(at: Time) -> Report {
    Report {
        credentials: None,
        at,
        complete: true,
        live: true,
        findings: Vec::new(),
        links: Vec::new(),
        nodes: Vec::new(),
        members: Vec::new(),
        assumptions: Vec::new(),
        not_judged: Vec::new(),
        next_expiry: None,
    }
}

/// A port to try.
struct ServerPort {
    /// The member's name, or the host.
    node: String,
    kind: LinkKind,
    url: Url,
}

/// Adds the URLs that the user named, unless they were discovered too.
fn with_named_urls(mut ports: Vec<ServerPort>, urls: &[Url], kind: LinkKind) -> Vec<ServerPort> {
    let mut undiscovered = urls.to_vec();
    undiscovered.retain(|url| ports.iter().all(|port| port.url != *url));
    for url in undiscovered {
        ports.push(ServerPort {
            node: url.host.to_string(),
            kind,
            url,
        });
    }
    ports
}

/// `client`, sent to the member at `url`.
fn etcd_dialler<'a>(client: &Dialler<'a>, url: &Url) -> Dialler<'a> {
    Dialler {
        url: url.clone(),
        server_name: url.host.clone(),
        ..client.clone()
    }
}

/// The list of the first of `urls` that tells it, with what each member says of itself.
fn etcd_members(client: &Dialler, urls: &[Url], options: &LiveOptions) -> Vec<Member> {
    let lists = parallel::map(urls, options.parallel, |url| {
        etcd::member_list(&etcd_dialler(client, url))
    });
    let Some(list) = lists.into_iter().find_map(Result::ok) else {
        return Vec::new();
    };
    parallel::map(&list.into_members(), options.parallel, |listed| {
        let mut member = listed.clone();
        if let Some(url) = member.client_urls.first().and_then(|url| Url::parse(url))
            && let Ok(status) = etcd::status(&etcd_dialler(client, &url))
        {
            member.is_leader = status.is_leader();
            member.version = Some(status.version);
        }
        member
    })
}

fn etcd_ports(members: &[Member]) -> Vec<ServerPort> {
    let mut ports = Vec::new();
    for member in members {
        for (kind, urls) in [
            (LinkKind::EtcdClient, &member.client_urls),
            (LinkKind::EtcdPeer, &member.peer_urls),
        ] {
            for url in urls.iter().filter_map(|url| Url::parse(url)) {
                ports.push(ServerPort {
                    node: member.name.clone(),
                    kind,
                    url,
                });
            }
        }
    }
    ports
}

/// Empty if the API cannot be read. The probe of the kubeconfig's own server then says why.
fn api_server_ports(access: &Access, options: &LiveOptions) -> Vec<ServerPort> {
    if let Ok(api) = KubeClient::from_kubeconfig(access, options.timeout)
        && let Ok(Some(endpoints)) = api.without_patience().api().get(API_ENDPOINTS)
    {
        return ports_in_endpoints(&endpoints);
    }
    Vec::new()
}

fn ports_in_endpoints(endpoints: &Value) -> Vec<ServerPort> {
    let subset = &endpoints["subsets"][0];
    let stated_port = subset["ports"][0]["port"].as_u64();
    let port = stated_port
        .and_then(|port| port.try_into().ok())
        .unwrap_or(6443);
    let mut ports = Vec::new();
    for address in subset["addresses"].as_array().into_iter().flatten() {
        if let Some(ip) = address["ip"].as_str() {
            ports.push(ServerPort {
                node: ip.into(),
                kind: LinkKind::ApiserverClient,
                url: Url::https(Host::parse(ip), port),
            });
        }
    }
    ports
}

impl ServerPort {
    fn dialler<'a>(&self, client: &Dialler<'a>) -> Dialler<'a> {
        match self.kind {
            // Every API server must be valid for the name that the kubeconfig dials.
            LinkKind::ApiserverClient => Dialler {
                url: self.url.clone(),
                ..client.clone()
            },
            _ => etcd_dialler(client, &self.url),
        }
    }

    fn component(&self) -> &'static str {
        match self.kind {
            LinkKind::ApiserverClient => "kube-apiserver",
            _ => "etcd",
        }
    }

    /// A peer port may refuse this client, or have a CA of its own; only its name and dates can be judged from here.
    fn can_judge(&self, rule: Rule) -> bool {
        self.kind != LinkKind::EtcdPeer
            || matches!(
                rule,
                Rule::SanMissing | Rule::CnOnly | Rule::Expired | Rule::NotYetValid
            )
    }

    /// A certificate that ends by `horizon` gets a warning.
    fn add_to(&self, report: &mut Report, attempt: &Attempt, horizon: Time) {
        let cause = attempt
            .causes
            .iter()
            .find(|cause| self.can_judge(cause.rule));
        let expiry = attempt.chain.iter().map(|cert| cert.not_after).min();
        let finding = match (cause, expiry) {
            (Some(cause), _) => Some(self.failure(attempt, cause)),
            (None, Some(expiry)) if expiry <= horizon => {
                Some(self.expiry_warning(attempt, expiry, report.at))
            }
            (None, _) => None,
        };
        if let Some(mut finding) = finding {
            finding.links = vec![report.links.len()];
            report.findings.push(finding);
        }
        let verdict = if cause.is_none() && self.kind == LinkKind::EtcdPeer {
            Verdict::Unknown
        } else {
            attempt.verdict
        };
        report.links.push(self.link(attempt, verdict, expiry));
        if report.nodes.iter().all(|known| known.name != self.node) {
            report.nodes.push(NodeSummary {
                name: self.node.clone(),
                installer: None,
                components: vec![self.component().into()],
                reachable: true,
            });
        }
    }

    fn failure(&self, attempt: &Attempt, cause: &Cause) -> Finding {
        let message = format!("the connection to {} fails", attempt.endpoint);
        Finding {
            evidence: diagnosis::evidence(&attempt.steps),
            path: cause.path.clone(),
            ..Finding::new(Code::Observed(cause.rule), &self.node, message)
        }
    }

    fn expiry_warning(&self, attempt: &Attempt, expiry: Time, now: Time) -> Finding {
        let message = format!(
            "the certificate at {} expires {}",
            attempt.endpoint,
            expiry.relative_to(now)
        );
        Finding::warning(Expiring::Leaf, &self.node, message)
    }

    fn link(&self, attempt: &Attempt, verdict: Verdict, expiry: Option<Time>) -> Link {
        let end = |node: &str, name: &str| {
            Arc::new(End {
                node: node.into(),
                name: name.into(),
                presents: None,
                trusts: None,
                object: None,
            })
        };
        let mut link = Link {
            kind: self.kind,
            client: end("this machine", "kubepki"),
            server: end(&self.node, self.component()),
            url: Some(attempt.endpoint.as_str().into()),
            verdict,
            missing: None,
            works_until: expiry,
            predicted: None,
            observed: Some(verdict),
        };
        match verdict {
            Verdict::Ok => {}
            Verdict::Unknown => {
                link.missing = Some("the members' own files".into());
                link.observed = None;
            }
            Verdict::Fails => link.works_until = None,
        }
        link
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn api_servers_come_from_the_service_and_then_from_the_user() {
        let subset = json!({"addresses": [{"ip": "10.0.0.1"}, {"ip": "fd00::2"}], "ports": [{"port": 8443}]});
        let discovered = ports_in_endpoints(&json!({"subsets": [subset]}));
        let named = ["10.0.0.1:8443", "lb.test:443"].map(|url| Url::parse(url).unwrap());
        let ports = with_named_urls(discovered, &named, LinkKind::ApiserverClient);
        let addresses: Vec<_> = ports.iter().map(|port| port.url.address()).collect();
        assert_eq!(
            addresses,
            ["10.0.0.1:8443", "[fd00::2]:8443", "lb.test:443"]
        );
        assert!(ports_in_endpoints(&json!({})).is_empty());
    }
}
