//! Tries endpoints, and says at which step each fails and why.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use serde::Serialize;

use super::access::{Access, FileFault};
use super::diagnose::Diagnosis;
use super::exchange::{Dialler, Exchange};
use super::socket::Via;
use super::{LiveOptions, etcd};
use crate::config::url::Url;
use crate::error::{Error, Result};
use crate::{Cause, CertificateInfo, Rule, Verdict, parallel};

const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// What came of probing some endpoints.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Probe {
    /// The worst verdict of any attempt.
    pub verdict: Verdict,
    /// Whether the evidence settles the first cause.
    pub decided: bool,
    /// The causes that the evidence allows, likeliest first.
    pub causes: Vec<Cause>,
    /// One for each endpoint; several where its connections met different servers or ends.
    pub attempts: Vec<Attempt>,
}

/// The connections to one endpoint that went the same way.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// The URL.
    pub endpoint: String,
    /// How many connections.
    pub connections: usize,
    /// Their verdict.
    pub verdict: Verdict,
    /// Whether the evidence settles the first cause.
    pub decided: bool,
    /// The causes that the evidence allows, likeliest first.
    pub causes: Vec<Cause>,
    /// The steps, as far as they went.
    pub steps: Vec<ProbeStep>,
    /// The chain that the server presented.
    pub chain: Vec<CertificateInfo>,
}

/// One step of a connection.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProbeStep {
    /// Which, such as `TCP` or `server certificate`.
    pub name: String,
    /// Whether it passed.
    pub passed: bool,
    /// What was seen.
    pub text: String,
}

/// Connects to each endpoint as the client that `access` describes; without endpoints, to its kubeconfig's server.
/// It only reads, and sends a token only to a server that passed verification.
///
/// ```no_run
/// use pki_core::live::{Access, LiveOptions, probe};
///
/// let mut access = Access::default();
/// access.kubeconfig = Some("/etc/kubernetes/admin.conf".into());
/// println!("{}", probe(&[], &access, &LiveOptions::default())?.verdict);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If an endpoint is not a URL or an address, or there is none.
pub fn probe(endpoints: &[&str], access: &Access, options: &LiveOptions) -> Result<Probe> {
    let urls = match urls(endpoints, access)? {
        Ok(urls) => urls,
        Err(fault) => return Ok(Probe::of(vec![attempt(&fault.1.clone(), 0, &[fault], |_| {}, None)])),
    };
    let done = AtomicUsize::new(0);
    let one = |url: &Url| {
        let mut dialler = Dialler::new(Via::Here, url.clone(), options.timeout);
        let faults = access.equip(&mut dialler);
        let attempts = endpoint(&dialler, &faults, access.uses_plugin(), options.connections);
        options.counted(done.fetch_add(1, Ordering::Relaxed) + 1, urls.len());
        attempts
    };
    Ok(Probe::of(parallel::map(&urls, options.parallel, one).concat()))
}

/// As with etcdctl, an address without a scheme means TLS only if a TLS file is given.
pub(super) fn urls(endpoints: &[&str], access: &Access) -> Result<Result<Vec<Url>, FileFault>> {
    let has_tls =
        access.cacert.is_some() || access.cert.is_some() || access.kubeconfig.is_some() || access.skip_verification;
    let parse = |text: &&str| {
        let url = Url::parse(text)
            .ok_or_else(|| Error::usage(format!("{text:?} is not an http or https URL, or a host and port")))?;
        Ok(Url { tls: url.tls && (has_tls || text.contains("://") || url.port != 2379), ..url })
    };
    match access.server() {
        _ if !endpoints.is_empty() => endpoints.iter().map(parse).collect::<Result<_>>().map(Ok),
        Ok(None) => Err(Error::usage("name an endpoint, or give --endpoints or --kubeconfig")),
        server => Ok(server.map(|url| url.into_iter().collect())),
    }
}

pub(super) fn endpoint(dialler: &Dialler, faults: &[FileFault], uses_plugin: bool, connections: usize) -> Vec<Attempt> {
    let (started, first) = (Instant::now(), dialler.greet());
    let later = Dialler { timeout: dialler.timeout.saturating_sub(started.elapsed()), ..dialler.clone() };
    // etcd is seldom behind a balancer, and logs each refusal.
    let repeats = if matches!(dialler.url.port, 2379 | 2380) || later.timeout < dialler.timeout / 2 {
        0
    } else {
        connections.saturating_sub(1)
    };
    let mut groups: Vec<(Exchange, usize)> = Vec::new();
    for exchange in [first].into_iter().chain(parallel::map(&vec![(); repeats], 16, |()| later.greet())) {
        match groups.iter_mut().find(|(known, _)| {
            (&known.seen.chain, &known.stop, known.status) == (&exchange.seen.chain, &exchange.stop, exchange.status)
        }) {
            Some((_, count)) => *count += 1,
            None => groups.push((exchange, 1)),
        }
    }
    let is_uniform = groups.len() == 1;
    let diagnose = |(exchange, count): &(Exchange, usize)| {
        let is_by_plugin = uses_plugin && exchange.status == 401;
        let seen = Exchange { status: if is_by_plugin { 200 } else { exchange.status }, ..exchange.clone() };
        let steps = |diagnosis: &mut Diagnosis| {
            let later = Dialler { timeout: dialler.timeout.saturating_sub(started.elapsed()), ..dialler.clone() };
            diagnosis.of(dialler, &seen, || {
                Dialler { url: Url { tls: true, ..dialler.url.clone() }, ..later.clone() }.greet().version.is_some()
            });
            if diagnosis.steps.iter().all(|step| step.passed) && is_uniform && !uses_plugin {
                real_request(&later, exchange, diagnosis);
            }
        };
        let found = attempt(&dialler.url.to_string(), *count, faults, steps, Some(exchange));
        Attempt { verdict: if uses_plugin { found.verdict.max(Verdict::Unknown) } else { found.verdict }, ..found }
    };
    groups.iter().map(diagnose).collect()
}

fn attempt(
    endpoint: &str,
    connections: usize,
    faults: &[FileFault],
    steps: impl FnOnce(&mut Diagnosis),
    exchange: Option<&Exchange>,
) -> Attempt {
    let mut diagnosis = Diagnosis::default();
    faults.iter().for_each(|(rule, path, what)| diagnosis.fail("client files", format!("{path} {what}"), &[*rule]));
    steps(&mut diagnosis);
    // A certificate that did not load was not sent; that is no second fault.
    diagnosis.causes.retain(|rule| *rule != Rule::NoClientCert || faults.iter().all(|(own, ..)| own == rule));
    let cause = |rule: &Rule| Cause {
        path: faults.iter().find(|(own, ..)| own == rule).map(|(_, path, _)| path.clone()),
        ..Cause::new(*rule)
    };
    Attempt {
        endpoint: endpoint.into(),
        connections,
        verdict: match (diagnosis.causes.is_empty(), exchange.is_some_and(|exchange| exchange.status == 401)) {
            (false, _) => Verdict::Fails,
            (true, true) => Verdict::Unknown,
            (true, false) => Verdict::Ok,
        },
        decided: diagnosis.decided || diagnosis.causes.is_empty(),
        causes: diagnosis.causes.iter().map(cause).collect(),
        steps: diagnosis.steps,
        chain: exchange.iter().flat_map(|exchange| &exchange.seen.chain).map(CertificateInfo::of).collect(),
    }
}

/// What the server is good for, once TLS works. Only an anonymous sign-in counts against the verdict.
fn real_request(dialler: &Dialler, version: &Exchange, diagnosis: &mut Diagnosis) {
    let answer = version.json();
    if let Some(release) = answer["etcdserver"].as_str() {
        return match dialler.get("/members").status {
            200 => diagnosis.pass("request", format!("the peer port of etcd {release} answers")),
            _ => match etcd::status(dialler) {
                Ok(status) if status.leader != 0 => diagnosis.pass(
                    "request",
                    format!("etcd {release}, member {:x} of cluster {:x}, has a leader", status.member, status.cluster),
                ),
                Ok(_) => diagnosis.fail("request", format!("etcd {release} has no leader; check the peer ports"), &[]),
                Err(why) => diagnosis.fail("request", format!("etcd {release} does not answer over gRPC: {why}"), &[]),
            },
        };
    }
    if !answer["gitVersion"].is_string() && answer["kind"] != "Status" {
        return diagnosis.pass("request", format!("status {}", version.status));
    }
    let review = dialler.request("POST", WHO_AM_I, "Content-Type: application/json\r\n", b"{}");
    let user = review.json()["status"]["userInfo"].clone();
    match user["username"].as_str() {
        Some(name) if name != "system:anonymous" => diagnosis
            .pass("request", format!("signed in as {name}, in {}", user["groups"].to_string().replace('"', ""))),
        _ if review.text().contains("system:anonymous")
            && dialler.roots.is_none()
            && dialler.authorization.is_some() =>
        {
            diagnosis.fail("request", "the token was withheld, since the server is not verified", &[])
        }
        _ if review.text().contains("system:anonymous") => {
            diagnosis.fail("request", "the API server takes this client for system:anonymous", &[Rule::NoClientCert])
        }
        _ => diagnosis.pass("request", format!("the API server answers with status {}", version.status)),
    }
}

impl Probe {
    fn of(attempts: Vec<Attempt>) -> Probe {
        let mut causes: Vec<Cause> = Vec::new();
        for cause in attempts.iter().flat_map(|attempt| &attempt.causes) {
            causes.extend(Some(cause.clone()).filter(|_| causes.iter().all(|known| known.rule != cause.rule)));
        }
        let decided = attempts.iter().find(|attempt| !attempt.causes.is_empty()).is_none_or(|first| first.decided);
        Probe {
            verdict: attempts.iter().map(|attempt| attempt.verdict).max().unwrap_or(Verdict::Unknown),
            decided,
            causes,
            attempts,
        }
    }
}
