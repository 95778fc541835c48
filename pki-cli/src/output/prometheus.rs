//! Metrics for node_exporter's textfile collector. Those named `x509_…` are x509-certificate-exporter's.

use std::collections::BTreeMap;
use std::fmt::Write;

use pki_core::{ListedCertificate, Report, Role, Verdict};

use super::page::printable;

#[derive(Default)]
struct Metrics(BTreeMap<(&'static str, &'static str), BTreeMap<String, i64>>);

impl Metrics {
    fn set(&mut self, name: &'static str, help: &'static str, labels: &str, value: impl TryInto<i64>) {
        self.0.entry((name, help)).or_default().insert(labels.into(), value.try_into().unwrap_or(i64::MAX));
    }
}

/// To Prometheus an empty label is an absent one.
fn labels<'l>(pairs: impl IntoIterator<Item = (impl AsRef<str>, &'l str)>) -> String {
    let quoted = |value: &str| printable(value).replace('\\', "\\\\").replace('"', "\\\"");
    pairs
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{}=\"{}\"", name.as_ref(), quoted(value)))
        .collect::<Vec<_>>()
        .join(",")
}

pub fn render(report: &Report, certificates: &[ListedCertificate]) -> String {
    let (mut metrics, now) = (Metrics::default(), report.at.unix());
    for listed in certificates.iter().filter(|listed| !listed.roles.is_empty()) {
        let cert = &listed.certificate;
        let kind = listed.entry.as_ref().map_or("", |_| if listed.roles == [Role::Ca] { "cluster" } else { "user" });
        let file = [
            ("filename", listed.path.rsplit('/').next().unwrap_or("")),
            ("filepath", &listed.path),
            ("node", &listed.node),
            ("serial_number", &cert.serial),
        ];
        let embedded = [("embedded_kind", kind), ("embedded_key", listed.entry.as_deref().unwrap_or(""))];
        let names = [("issuer", &cert.issuer_parts), ("subject", &cert.subject_parts)].into_iter();
        let names = names.flat_map(|(whose, parts)| {
            parts.iter().filter_map(move |(part, values)| Some((format!("{whose}_{part}"), values.first()?.as_str())))
        });
        let mut own =
            labels(file.into_iter().chain(embedded).map(|(name, value)| (name.to_string(), value)).chain(names));
        if metrics.0.values().next().is_some_and(|series| series.contains_key(&own)) {
            own += &format!(",discriminator=\"{}\"", &cert.fingerprint[..8]);
        }
        metrics.set("x509_cert_not_after", "When the certificate ends, in Unix time.", &own, cert.not_after.unix());
        metrics.set("x509_cert_not_before", "When the certificate starts, in Unix time.", &own, cert.not_before.unix());
        metrics.set("x509_cert_expired", "Whether the certificate has ended.", &own, cert.not_after < report.at);
        metrics.set(
            "x509_cert_expires_in_seconds",
            "Seconds until the certificate ends.",
            &own,
            cert.not_after.unix() - now,
        );
        metrics.set(
            "x509_cert_valid_since_seconds",
            "Seconds since the certificate started.",
            &own,
            now - cert.not_before.unix(),
        );
    }
    let unread = report
        .findings
        .iter()
        .filter(|finding| finding.rule.id().starts_with("file-") && finding.severity > pki_core::Severity::Info)
        .count();
    metrics.set("x509_read_errors", "Files that could not be read or parsed.", "", unread);
    metrics.set(
        "x509_source_up",
        "Whether every node and needed file was read.",
        &labels([("source_kind", "file"), ("source_name", "kubepki")]),
        report.complete,
    );
    metrics.set("kubepki_check_timestamp_seconds", "The time that was judged, in Unix time.", "", now);
    for finding in &report.findings {
        let own = labels([
            ("rule", finding.rule.id()),
            ("severity", &finding.severity.to_string()),
            ("node", &finding.node),
            ("filepath", finding.path.as_deref().unwrap_or("")),
        ]);
        metrics.set("kubepki_finding", "A root cause.", &own, 1);
    }
    for link in &report.links {
        let ends = [
            ("client_node", &*link.client.node),
            ("client", &link.client.name),
            ("server_node", &link.server.node),
            ("url", link.url.as_deref().unwrap_or("")),
        ];
        let own = labels([("kind", &*link.kind.to_string())].into_iter().chain(ends));
        let value = match link.verdict {
            Verdict::Ok => 1,
            Verdict::Fails => 0,
            Verdict::Unknown => -1,
        };
        metrics.set(
            "kubepki_link_verdict",
            "1 if the connection works, 0 if it fails, -1 if that is unknown.",
            &own,
            value,
        );
        link.works_until.iter().for_each(|end| {
            metrics.set(
                "kubepki_link_fails_at_timestamp_seconds",
                "When the connection will first fail, in Unix time.",
                &own,
                end.unix(),
            )
        });
    }
    let mut out = String::new();
    for ((name, help), series) in metrics.0 {
        let _ = write!(out, "# HELP {name} {help}\n# TYPE {name} gauge\n");
        series.iter().for_each(|(labels, value)| out += &format!("{name}{{{labels}}} {value}\n").replace("{} ", " "));
    }
    out
}
