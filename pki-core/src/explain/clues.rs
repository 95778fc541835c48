//! Finds values in a log's text: addresses, names, dates, paths and embedded certificates.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::url::Url;
use crate::mask::pattern;
use crate::time::Time;

const HOST: &str = r"(?:\[[0-9a-fA-F:.]+\]|[A-Za-z0-9][A-Za-z0-9._-]*)";
/// A URL that ends fewer bytes than this before a message is taken to belong to it.
const URL_DISTANCE: usize = 200;

/// A URL, an address with a port, or a name with a port of etcd or Kubernetes.
static ENDPOINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"https?://{HOST}(?::[0-9]{{2,5}})?|(?:[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}|\[[0-9a-fA-F:]+\]):[0-9]{{2,5}}|{HOST}:(?:2379|2380|6443|8443|10250)(?-u:\b)"
    ))
});
/// The address of a client, in a server's log.
pub(super) static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r#"(?:connection from "?|handshake error from |remote-addr"?[:=] ?"?)({HOST}):[0-9]+"#
    ))
});
/// Words that only a server writes, about a connection that it accepted.
pub(super) static SERVER_SIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "rejected connection|handshake error from|Unable to authenticate|verify client('s)? certificate|client didn't provide|client SSL certificate|subject with cn",
    )
});
/// Words that only a client writes, about a connection that it opened.
pub(super) static CLIENT_SIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:Get|Post|Put|Patch|Head|Delete) "?https?:|handshake failed|server preface|rpc error|connection error|[Ee]rror #|dial|connect to"#,
    )
});
/// The host and port, as Python's urllib3 and curl write them.
static HOST_THEN_PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:host='|connect to )([A-Za-z0-9][A-Za-z0-9._-]*)(?:', port=| port )([0-9]{2,5})")
});
/// The verifier's time, `after` or `before`, and the certificate's limit.
pub(super) static DATES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"current time ?([0-9][0-9TZ:+.-]+) ?is ?(after|before) ?([0-9][0-9TZ:+.-]+)?")
});
/// The certificate's names in group 1, and the name that was dialled in one of the others.
pub(super) static NAMES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"valid for (.{1,2000}?), not ([A-Za-z0-9:._*\[\]-]*[A-Za-z0-9\]])|certificate for ([^ ]+) because|wanted to match ([A-Za-z0-9._-]+)"#,
    )
});
/// Any path, or the bare name of a PEM file.
pub(super) static PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:[A-Za-z]:)?[A-Za-z0-9_.~@-]*/[A-Za-z0-9_./@+-]+|[A-Za-z0-9_-]+\.(?:pem|crt|key)"#)
});
/// A path of a certificate, a key or a kubeconfig, or of a folder of them.
pub(super) static PKI_PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\.(?:pem|crt|cer|cert|key|pub|crl|kubeconfig)$|kubernetes/[a-z-]+\.conf$|kubeconfig$|\.kube/config$|/(?:k3s|rke2)\.yaml$|/(?:pki|ssl|certs|tls)(?:/etcd)?/?$|/(?:pki|certs|tls)/[a-z_-]+$",
    )
});
/// The user that an API server turned away.
pub(super) static USER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"[Uu]ser[ =]"?([A-Za-z0-9:._@-]+)"#));
/// The year, month, day, time of day, and the zone if there is one.
static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(20[0-9]{2})[-/]([01][0-9])[-/]([0-3][0-9])[T ]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:[.,][0-9]+)? ?(Z|[+-][0-9]{2}:?[0-9]{2})?",
    )
});
/// The host that wrote a line, as Ansible or syslog gives it.
pub(super) static WRITER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:fatal|failed): \[([A-Za-z0-9._-]+)|^(?:[^ ]+ +[0-9]+ [0-9:]{8}|[0-9T:+-]{24,25}) ([A-Za-z0-9._-]+) [A-Za-z0-9._-]+(?:\[[0-9]+\])?:",
    )
});
/// A flag or variable of etcdctl or kubectl, and the path that it names.
pub(super) static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:ETCDCTL_|--)(?i:(cacert|ca_file|ca-file|cert_file|cert-file|key_file|key-file|cert|key|kubeconfig))(?:=|", "| )"?(/[A-Za-z0-9_./@+-]+)"#,
    )
});
/// The program that an Ansible task ran.
pub(super) static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""cmd": \[?"([A-Za-z0-9_./-]+)"#));
/// The nodes whose requests openshift-ansible did not find.
pub(super) static ABSENT_NODES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"csr for nodes: ([A-Za-z0-9._-]+(?:, [A-Za-z0-9._-]+)*)"));
/// The node in a subject that OpenSSL printed.
pub(super) static NODE_SUBJECT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"subject=[^ ]*CN ?= ?system:node:([A-Za-z0-9._-]+)"));
/// A certificate or request: as PEM encoded once more in base64, or as PEM with its body in group 1.
pub(super) static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"LS0tLS1CRUdJTiBDRVJUSUZJQ0FUR[A-Za-z0-9+/=]+|-----BEGIN CERTIFICATE(?: REQUEST)?-----([A-Za-z0-9+/= ]+)-----END",
    )
});
/// A line that is logged below the level of an error, or is a retry.
pub(super) static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"FAILED - RETRYING|via ssh: OpenSSH|(?:^|[ \]])[IW][01][0-9]{3} [0-9:]{8}|[0-9] [DINW] \| |level"?[:=] ?"?(?:info|debug|warn)"#,
    )
});

/// The first group that took part in the first match.
pub(super) fn first_group<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
    let captures = pattern.captures(text)?;
    let group = captures.iter().skip(1).flatten().next()?;
    Some(group.as_str())
}

/// The address that was dialled, from the text on either side of a message.
pub(super) fn endpoint(before: &str, after: &str) -> Option<Url> {
    if let Some(found) = HOST_THEN_PORT.captures(before) {
        return Url::parse(&format!("{}:{}", &found[1], &found[2]));
    }
    let found = grpc_target(before)
        .or_else(|| nearby_url(before))
        .or_else(|| ENDPOINT.find_iter(before).last())
        .or_else(|| ENDPOINT.find(after))?;
    Url::parse(found.as_str())
}

fn grpc_target(before: &str) -> Option<regex::Match<'_>> {
    let key = before.rfind("\"target\"")?;
    ENDPOINT.find(&before[key..])
}

fn nearby_url(before: &str) -> Option<regex::Match<'_>> {
    let url = ENDPOINT
        .find_iter(before)
        .filter(|found| found.as_str().starts_with("http"))
        .last()?;
    (before.len() - url.end() < URL_DISTANCE).then_some(url)
}

/// The first time in the text. One without a zone is taken as UTC.
pub(super) fn time(text: &str) -> Option<Time> {
    let found = TIMESTAMP.captures(text)?;
    let date = format!("{}-{}-{}", &found[1], &found[2], &found[3]);
    let zone = found.get(5).map_or("Z", |zone| zone.as_str());
    format!("{date}T{}{zone}", &found[4]).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_beats_a_url_which_beats_a_bare_address() {
        let address = |before, after| endpoint(before, after).unwrap().address();
        assert_eq!(
            address(r#""target":"e1:2379" https://other:80"#, ""),
            "e1:2379"
        );
        assert_eq!(
            address("Get https://lb:6443: dial 192.0.2.1:6443", ""),
            "lb:6443"
        );
        assert_eq!(
            address("192.0.2.1:80 192.0.2.2:80", "e1:2379"),
            "192.0.2.2:80"
        );
        assert_eq!(address("main.go:12", "e1:2379"), "e1:2379");
    }

    #[test]
    fn times_are_read_with_and_without_a_zone() {
        let read = |text| time(text).unwrap().to_string();
        assert_eq!(
            read("2030/01/02 03:04:05.678 I | up"),
            "2030-01-02T03:04:05Z"
        );
        assert_eq!(read("ts=2030-01-02T03:04:05+0100"), "2030-01-02T02:04:05Z");
    }
}
