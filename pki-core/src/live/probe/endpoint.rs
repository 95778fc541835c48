//! Connects to each endpoint, several times if it may be a balancer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::diagnosis::Diagnosis;
use super::report::{Attempt, Probe};
use super::{request, steps};
use crate::check::Verdict;
use crate::config::url::Url;
use crate::error::{Error, Result};
use crate::live::dial::access::{Access, FileFault};
use crate::live::dial::dialler::Dialler;
use crate::live::dial::exchange::Exchange;
use crate::live::dial::socket::Via;
use crate::live::options::LiveOptions;
use crate::parallel;

/// How many of the repeated connections to one endpoint are open at once.
const REPEATS_AT_ONCE: usize = 16;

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
    let urls = match urls_to_try(endpoints, access) {
        Ok(urls) => urls,
        Err(EndpointError::Usage(error)) => return Err(error),
        Err(EndpointError::Kubeconfig(fault)) => {
            let path = fault.path.clone();
            let faults = [fault];
            let attempt =
                Diagnosis::of_files(&faults).into_attempt(path, 0, &Exchange::default(), &faults);
            return Ok(Probe::of(vec![attempt]));
        }
    };
    let done = AtomicUsize::new(0);
    let attempts = parallel::map(&urls, options.parallel, |url| {
        let mut dialler = Dialler::new(Via::Here, url.clone(), options.timeout);
        let faults = access.configure(&mut dialler);
        let attempts = EndpointProbe::start(&dialler, &faults, access).run(options.connections);
        options.report_tried(done.fetch_add(1, Ordering::Relaxed) + 1, urls.len());
        attempts
    });
    Ok(Probe::of(attempts.concat()))
}

/// Why there is nothing to connect to.
pub(crate) enum EndpointError {
    Usage(Error),
    Kubeconfig(FileFault),
}

/// The endpoints, or else the kubeconfig's server. Never empty.
pub(crate) fn urls_to_try(endpoints: &[&str], access: &Access) -> Result<Vec<Url>, EndpointError> {
    if !endpoints.is_empty() {
        let urls: Result<Vec<Url>> = endpoints
            .iter()
            .map(|text| parse_endpoint(text, access))
            .collect();
        return urls.map_err(EndpointError::Usage);
    }
    match access.server() {
        Ok(Some(url)) => Ok(vec![url]),
        Ok(None) => Err(EndpointError::Usage(Error::usage(
            "name an endpoint, or give --endpoints or --kubeconfig",
        ))),
        Err(fault) => Err(EndpointError::Kubeconfig(fault)),
    }
}

fn parse_endpoint(text: &str, access: &Access) -> Result<Url> {
    let Some(mut url) = Url::parse(text) else {
        return Err(Error::usage(format!(
            "{text:?} is not an http or https URL, or a host and port"
        )));
    };
    let has_tls_option = access.cacert.is_some()
        || access.cert.is_some()
        || access.kubeconfig.is_some()
        || access.skip_verification;
    // As with etcdctl, etcd's client port without a scheme means TLS only if a TLS option is given.
    if url.port == 2379 && !text.contains("://") && !has_tls_option {
        url.tls = false;
    }
    Ok(url)
}

/// The probe of one endpoint. All its connections share the dialler's timeout.
pub(crate) struct EndpointProbe<'a> {
    dialler: &'a Dialler<'a>,
    faults: &'a [FileFault],
    uses_plugin: bool,
    started: Instant,
}

/// Connections that met the same certificate and ended the same way.
struct ExchangeGroup {
    exchange: Exchange,
    connections: usize,
}

impl<'a> EndpointProbe<'a> {
    /// `faults` are those that `access` found when it configured `dialler`.
    pub fn start(dialler: &'a Dialler<'a>, faults: &'a [FileFault], access: &Access) -> Self {
        EndpointProbe {
            dialler,
            faults,
            uses_plugin: access.uses_plugin(),
            started: Instant::now(),
        }
    }

    /// One attempt for each way that the connections went. Never empty.
    pub fn run(&self, connections: usize) -> Vec<Attempt> {
        let groups = group(self.connect(connections));
        let is_uniform = groups.len() == 1;
        groups
            .iter()
            .map(|group| self.diagnose(group, is_uniform))
            .collect()
    }

    fn with_time_left(&self) -> Dialler<'a> {
        let left = self.dialler.timeout.saturating_sub(self.started.elapsed());
        self.dialler.with_timeout(left)
    }

    fn connect(&self, connections: usize) -> Vec<Exchange> {
        let mut exchanges = vec![self.dialler.get_version()];
        let later = self.with_time_left();
        // etcd is seldom behind a balancer, and logs each refusal.
        let is_etcd = matches!(self.dialler.url.port, 2379 | 2380);
        if !is_etcd && later.timeout >= self.dialler.timeout / 2 {
            let repeats = vec![(); connections.saturating_sub(1)];
            exchanges.extend(parallel::map(&repeats, REPEATS_AT_ONCE, |()| {
                later.get_version()
            }));
        }
        exchanges
    }

    fn diagnose(&self, group: &ExchangeGroup, is_uniform: bool) -> Attempt {
        let later = self.with_time_left();
        let speaks_tls = || {
            let mut over_tls = later.clone();
            over_tls.url.tls = true;
            over_tls.get_version().tls_version.is_some()
        };
        let mut exchange = group.exchange.clone();
        // The plugin was not run, so a 401 says nothing about the user.
        if self.uses_plugin && exchange.status == 401 {
            exchange.status = 200;
        }
        let mut diagnosis = Diagnosis::of_files(self.faults);
        steps::diagnose(&mut diagnosis, self.dialler, &exchange, speaks_tls);
        if diagnosis.has_passed() && is_uniform && !self.uses_plugin {
            request::diagnose(&mut diagnosis, &later, &exchange);
        }
        let endpoint = self.dialler.url.to_string();
        let mut attempt =
            diagnosis.into_attempt(endpoint, group.connections, &group.exchange, self.faults);
        if self.uses_plugin && attempt.verdict == Verdict::Ok {
            attempt.verdict = Verdict::Unknown;
        }
        attempt
    }
}

fn group(exchanges: Vec<Exchange>) -> Vec<ExchangeGroup> {
    let mut groups: Vec<ExchangeGroup> = Vec::new();
    for exchange in exchanges {
        let same = groups.iter_mut().find(|group| {
            group.exchange.handshake.chain == exchange.handshake.chain
                && group.exchange.error == exchange.error
                && group.exchange.status == exchange.status
        });
        match same {
            Some(group) => group.connections += 1,
            None => groups.push(ExchangeGroup {
                exchange,
                connections: 1,
            }),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_etcds_client_port_defaults_to_plain_text() {
        let parse = |text, access: &Access| parse_endpoint(text, access).unwrap().to_string();
        let mut access = Access::default();
        assert_eq!(parse("a:2379", &access), "http://a:2379");
        assert_eq!(parse("a:6443", &access), "https://a:6443");
        assert_eq!(parse("https://a:2379", &access), "https://a:2379");
        access.cacert = Some("ca.crt".into());
        assert_eq!(parse("a:2379", &access), "https://a:2379");
        assert_eq!(parse("http://a:2379", &access), "http://a:2379");
        assert!(parse_endpoint("unix://socket", &access).is_err());
    }

    #[test]
    fn connections_that_went_the_same_way_are_counted_together() {
        let exchanges = [200, 401, 200].map(|status| Exchange {
            status,
            ..Exchange::default()
        });
        let counts: Vec<_> = group(exchanges.into())
            .iter()
            .map(|group| (group.exchange.status, group.connections))
            .collect();
        assert_eq!(counts, [(200, 2), (401, 1)]);
    }
}
