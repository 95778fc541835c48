//! The values in a log: addresses, names, dates, paths and embedded certificates.

use std::sync::LazyLock;

use regex::Regex;

use crate::Time;
use crate::config::url::Url;
use crate::mask::pattern;
use crate::x509::{Certificate, Csr, Item, Material, pem};

const HOST: &str = r"(?:\[[0-9a-fA-F:.]+\]|[A-Za-z0-9][A-Za-z0-9._-]*)";
const MAX_EMBEDDED: usize = 200;

macro_rules! patterns {
    ($($name:ident = $text:expr;)*) => { $(pub(super) static $name: LazyLock<Regex> = LazyLock::new(|| pattern(&$text));)* };
}

patterns! {
    ENDPOINT = format!(r"https?://{HOST}(?::[0-9]{{2,5}})?|(?:[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}|\[[0-9a-fA-F:]+\]):[0-9]{{2,5}}|{HOST}:(?:2379|2380|6443|8443|10250)(?-u:\b)");
    SOURCE = format!(r#"(?:connection from "?|handshake error from |remote-addr"?[:=] ?"?)({HOST}):[0-9]+"#);
    SERVER_SIDE = "rejected connection|handshake error from|Unable to authenticate|verify client('s)? certificate|client didn't provide|client SSL certificate";
    DATES = r"current time ?([0-9][0-9TZ:+.-]+) ?is ?(after|before) ?([0-9][0-9TZ:+.-]+)?";
    NAMES = r#"valid for (.{1,2000}?), not ([A-Za-z0-9:._*\[\]-]*[A-Za-z0-9\]])|certificate for ([^ ]+) because|wanted to match ([A-Za-z0-9._-]+)"#;
    PATH = r#"(?:[A-Za-z]:)?[A-Za-z0-9_.~@-]*/[A-Za-z0-9_./@+-]+|[A-Za-z0-9_-]+\.(?:pem|crt|key)"#;
    PKI_PATH = r"(?i)\.(?:pem|crt|cer|cert|key|pub|crl|kubeconfig)$|kubernetes/[a-z-]+\.conf$|kubeconfig$|\.kube/config$|/(?:k3s|rke2)\.yaml$|/(?:pki|ssl|certs|tls)(?:/etcd)?/?$";
    USER = r#"[Uu]ser[ =]"?([A-Za-z0-9:._@-]+)"#;
    TIMESTAMP = r"(20[0-9]{2})[-/]([01][0-9])[-/]([0-3][0-9])[T ]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:[.,][0-9]+)? ?(Z|[+-][0-9]{2}:?[0-9]{2})?";
    WRITER = r"(?:fatal|failed): \[([A-Za-z0-9._-]+)|^(?:[^ ]+ +[0-9]+ [0-9:]{8}|[0-9T:+-]{24,25}) ([A-Za-z0-9._-]+) [A-Za-z0-9._-]+(?:\[[0-9]+\])?:";
    SETTING = r#"(?:ETCDCTL_|--)(?i:(cacert|ca_file|ca-file|cert_file|cert-file|key_file|key-file|cert|key|kubeconfig))(?:=|", "| )"?(/[A-Za-z0-9_./@+-]+)"#;
    COMMAND = r#""cmd": \[?"([A-Za-z0-9_./-]+)"#;
    ABSENT_NODES = r"csr for nodes: ([A-Za-z0-9._-]+(?:, [A-Za-z0-9._-]+)*)";
    NODE_SUBJECT = r"subject=[^ ]*CN ?= ?system:node:([A-Za-z0-9._-]+)";
    EMBEDDED = r"LS0tLS1CRUdJTiBDRVJUSUZJQ0FUR[A-Za-z0-9+/=]+|-----BEGIN CERTIFICATE(?: REQUEST)?-----([A-Za-z0-9+/= ]+)-----END";
}

pub(super) fn first_group<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
    pattern.captures(text)?.iter().skip(1).flatten().next().map(|found| found.as_str())
}

/// The address dialled: the one that gRPC calls its target, or else the nearest before the message.
pub(super) fn endpoint(before: &str, after: &str) -> Option<Url> {
    let from_target = before.rfind("\"target\"").and_then(|at| ENDPOINT.find(&before[at..]));
    let named = ENDPOINT.find_iter(before).filter(|found| found.as_str().starts_with("http")).last();
    let is_near = |found: &regex::Match| before.len() - found.end() < 200;
    let found = from_target
        .or(named.filter(is_near))
        .or_else(|| ENDPOINT.find_iter(before).last())
        .or_else(|| ENDPOINT.find(after));
    Url::parse(found?.as_str())
}

/// A time without a zone is taken as UTC.
pub(super) fn time(text: &str) -> Option<Time> {
    let found = TIMESTAMP.captures(text)?;
    format!("{}-{}-{}T{}{}", &found[1], &found[2], &found[3], &found[4], found.get(5).map_or("Z", |zone| zone.as_str()))
        .parse()
        .ok()
}

/// What a log says anywhere, and not only on the line of a failure.
#[derive(Debug, Default)]
pub(super) struct Surroundings {
    pub cacert: Option<String>,
    pub cert: Option<String>,
    pub key: Option<String>,
    pub kubeconfig: Option<String>,
    pub writer: Option<String>,
    pub time: Option<Time>,
    pub certificates: Vec<Certificate>,
    pub requests: Vec<Csr>,
    /// Nodes whose certificate requests the log lists as text.
    pub requesters: Vec<String>,
}

impl Surroundings {
    pub fn note(&mut self, text: &str) {
        for found in SETTING.captures_iter(text) {
            let slot = match found[1].to_ascii_lowercase().as_str() {
                "kubeconfig" => &mut self.kubeconfig,
                name if name.starts_with("ca") => &mut self.cacert,
                name if name.starts_with("key") => &mut self.key,
                _ => &mut self.cert,
            };
            slot.get_or_insert_with(|| found[2].into());
        }
        self.time = self.time.or_else(|| time(text));
        self.writer = self.writer.take().or_else(|| first_group(&WRITER, text).map(String::from));
        let room = MAX_EMBEDDED.saturating_sub(self.certificates.len() + self.requests.len() + self.requesters.len());
        self.requesters.extend(NODE_SUBJECT.captures_iter(text).take(room).map(|found| found[1].to_string()));
        for found in EMBEDDED.captures_iter(text).take(room) {
            let bytes =
                pem::from_base64(found.get(1).map_or(&found[0], |body| body.as_str()).as_bytes()).unwrap_or_default();
            for (item, _) in Material::salvage(&bytes).items {
                match item {
                    Item::Certificate(Ok(cert)) if !self.certificates.contains(&cert) => self.certificates.push(cert),
                    Item::Request(request) => self.requests.push(*request),
                    _ => {}
                }
            }
        }
    }
}
