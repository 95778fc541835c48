//! Metrics for node_exporter's textfile collector. Those named `x509_…` are x509-certificate-exporter's.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use pki_core::{
    ClientCredential, End, Finding, Link, ListedCertificate, ObjectRef, Report, Role, Rule,
    Severity, Time, Verdict,
};

use super::credentials;
use super::escape::backslashed;
use super::words::file_name;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Gauge {
    name: &'static str,
    help: &'static str,
}

const NOT_AFTER: Gauge = Gauge {
    name: "x509_cert_not_after",
    help: "When the certificate ends, in Unix time.",
};
const NOT_BEFORE: Gauge = Gauge {
    name: "x509_cert_not_before",
    help: "When the certificate starts, in Unix time.",
};
const EXPIRED: Gauge = Gauge {
    name: "x509_cert_expired",
    help: "Whether the certificate has ended.",
};
const EXPIRES_IN: Gauge = Gauge {
    name: "x509_cert_expires_in_seconds",
    help: "Seconds until the certificate ends.",
};
const VALID_SINCE: Gauge = Gauge {
    name: "x509_cert_valid_since_seconds",
    help: "Seconds since the certificate started.",
};
const READ_ERRORS: Gauge = Gauge {
    name: "x509_read_errors",
    help: "Files that could not be read or parsed.",
};
const SOURCE_UP: Gauge = Gauge {
    name: "x509_source_up",
    help: "Whether every node and needed file was read.",
};
const CHECK_TIME: Gauge = Gauge {
    name: "kubepki_check_timestamp_seconds",
    help: "The time that was judged, in Unix time.",
};
const NOT_JUDGED: Gauge = Gauge {
    name: "kubepki_not_judged",
    help: "Units, files, hosts, folders and contexts that were seen and left out.",
};
const FINDING: Gauge = Gauge {
    name: "kubepki_finding",
    help: "A root cause.",
};
const LINK_VERDICT: Gauge = Gauge {
    name: "kubepki_link_verdict",
    help: "1 if the connection works, 0 if it fails, -1 if that is unknown.",
};
const LINK_FAILS_AT: Gauge = Gauge {
    name: "kubepki_link_fails_at_timestamp_seconds",
    help: "When the connection will first fail, in Unix time.",
};

const AUDIT_COMPLETE: Gauge = Gauge {
    name: "kubepki_audit_complete",
    help: "Whether the audit could read every node and needed file.",
};
const AUDIT_FINDING: Gauge = Gauge {
    name: "kubepki_audit_finding",
    help: "Something that exposes the cluster.",
};
const CREDENTIAL_ENDS: Gauge = Gauge {
    name: "kubepki_credential_not_after",
    help: "When a certificate that the cluster admits ends, in Unix time.",
};

/// As they are written between the braces.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Labels(String);

impl Labels {
    fn with(mut self, name: &str, value: &str) -> Labels {
        // To Prometheus an empty label is an absent one.
        if value.is_empty() {
            return self;
        }
        if !self.0.is_empty() {
            self.0.push(',');
        }
        let _ = write!(self.0, "{name}=\"{}\"", backslashed(value));
        self
    }
}

/// A series that is set twice keeps its last value, since Prometheus refuses a file that repeats one.
#[derive(Default)]
struct Metrics(BTreeMap<Gauge, BTreeMap<Labels, i64>>);

impl Metrics {
    fn set(&mut self, gauge: Gauge, labels: &Labels, value: i64) {
        let series = self.0.entry(gauge).or_default();
        series.insert(labels.clone(), value);
    }

    fn into_text(self) -> String {
        let mut text = String::new();
        for (Gauge { name, help }, series) in self.0 {
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge");
            for (Labels(labels), value) in series {
                if labels.is_empty() {
                    let _ = writeln!(text, "{name} {value}");
                } else {
                    let _ = writeln!(text, "{name}{{{labels}}} {value}");
                }
            }
        }
        text
    }
}

pub fn render(report: &Report, certificates: &[ListedCertificate]) -> String {
    let mut metrics = Metrics::default();
    if let Some(credentials) = &report.credentials {
        add_audit(&mut metrics, report, credentials);
        return metrics.into_text();
    }
    add_totals(&mut metrics, report);
    add_certificates(&mut metrics, certificates, report.at);
    for finding in &report.findings {
        metrics.set(FINDING, &finding_labels(finding), 1);
    }
    for link in &report.links {
        add_link(&mut metrics, link);
    }
    metrics.into_text()
}

/// Under names of their own, since node_exporter refuses a series that two of its files hold.
fn add_audit(metrics: &mut Metrics, report: &Report, credentials: &[ClientCredential]) {
    metrics.set(AUDIT_COMPLETE, &Labels::default(), report.complete.into());
    for finding in &report.findings {
        metrics.set(AUDIT_FINDING, &finding_labels(finding), 1);
    }
    for credential in credentials {
        let labels = Labels::default()
            .with("node", &credential.node)
            .with("filepath", &credential.path)
            .with("user", &credential.user)
            .with("groups", &credential.groups.join(","))
            .with("opens", &credentials::opens(credential));
        metrics.set(CREDENTIAL_ENDS, &labels, credential.not_after.unix());
    }
}

fn add_totals(metrics: &mut Metrics, report: &Report) {
    let no_labels = Labels::default();
    let read_errors = report
        .findings
        .iter()
        .filter(|finding| is_read_error(finding));
    metrics.set(READ_ERRORS, &no_labels, read_errors.count() as i64);
    metrics.set(NOT_JUDGED, &no_labels, report.not_judged.len() as i64);
    metrics.set(CHECK_TIME, &no_labels, report.at.unix());
    let source = Labels::default()
        .with("source_kind", "file")
        .with("source_name", "kubepki");
    metrics.set(SOURCE_UP, &source, report.complete.into());
}

fn is_read_error(finding: &Finding) -> bool {
    let is_about_a_file = matches!(
        finding.rule,
        Rule::FileMissing | Rule::FileUnreadable | Rule::FileMalformed
    );
    is_about_a_file && finding.severity > Severity::Info
}

fn add_certificates(metrics: &mut Metrics, certificates: &[ListedCertificate], now: Time) {
    let mut used_labels = HashSet::new();
    for listed in certificates {
        // kubepki knows no client of most Secrets, and something may well use them.
        if listed.roles.is_empty() && secret_of(listed).is_none() {
            continue;
        }
        let cert = &listed.certificate;
        let mut labels = certificate_labels(listed);
        // Two certificates in one file may have the same names and serial number.
        if !used_labels.insert(labels.clone()) {
            labels = labels.with("discriminator", &cert.fingerprint[..8]);
        }
        let not_before = cert.not_before.unix();
        let not_after = cert.not_after.unix();
        metrics.set(NOT_AFTER, &labels, not_after);
        metrics.set(NOT_BEFORE, &labels, not_before);
        metrics.set(EXPIRED, &labels, (cert.not_after < now).into());
        metrics.set(EXPIRES_IN, &labels, not_after - now.unix());
        metrics.set(VALID_SINCE, &labels, now.unix() - not_before);
    }
}

fn secret_of(listed: &ListedCertificate) -> Option<&ObjectRef> {
    listed
        .object
        .as_ref()
        .filter(|object| object.kind == "Secret")
}

fn certificate_labels(listed: &ListedCertificate) -> Labels {
    let cert = &listed.certificate;
    let mut labels = Labels::default()
        .with("filename", file_name(&listed.path))
        .with("filepath", &listed.path)
        .with("node", &listed.node)
        .with("serial_number", &cert.serial);
    if let Some(secret) = secret_of(listed) {
        labels = labels
            .with(
                "secret_namespace",
                secret.namespace.as_deref().unwrap_or(""),
            )
            .with("secret_name", &secret.name)
            .with("secret_key", secret.key.as_deref().unwrap_or(""));
    }
    if let Some(entry) = &listed.entry {
        let section = if listed.roles == [Role::Ca] {
            "cluster"
        } else {
            "user"
        };
        labels = labels
            .with("embedded_kind", section)
            .with("embedded_key", entry);
    }
    for (prefix, name) in [
        ("issuer", &cert.issuer_parts),
        ("subject", &cert.subject_parts),
    ] {
        for (attribute, values) in name {
            if let Some(value) = values.first() {
                labels = labels.with(&format!("{prefix}_{attribute}"), value);
            }
        }
    }
    labels
}

fn finding_labels(finding: &Finding) -> Labels {
    Labels::default()
        .with("rule", finding.rule.id())
        .with("severity", &finding.severity.to_string())
        .with("node", &finding.node)
        .with("filepath", finding.path.as_deref().unwrap_or(""))
}

fn add_link(metrics: &mut Metrics, link: &Link) {
    let object_of = |end: &End| {
        end.object
            .as_ref()
            .map(ObjectRef::to_string)
            .unwrap_or_default()
    };
    let labels = Labels::default()
        .with("kind", &link.kind.to_string())
        .with("client_node", &link.client.node)
        .with("client", &link.client.name)
        .with("server_node", &link.server.node)
        .with("client_object", &object_of(&link.client))
        .with("server_object", &object_of(&link.server))
        .with("url", link.url.as_deref().unwrap_or(""));
    let verdict = match link.verdict {
        Verdict::Ok => 1,
        Verdict::Fails => 0,
        Verdict::Unknown => -1,
    };
    metrics.set(LINK_VERDICT, &labels, verdict);
    if let Some(end) = link.works_until {
        metrics.set(LINK_FAILS_AT, &labels, end.unix());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_labels_are_left_out_and_a_series_is_written_once() {
        let labels = Labels::default()
            .with("a", "")
            .with("b", "x\"")
            .with("c", "{} y");
        let mut metrics = Metrics::default();
        metrics.set(FINDING, &labels, 1);
        metrics.set(FINDING, &labels, 2);
        metrics.set(FINDING, &Labels::default(), 3);
        assert_eq!(
            metrics.into_text(),
            "# HELP kubepki_finding A root cause.\n# TYPE kubepki_finding gauge\n\
             kubepki_finding 3\nkubepki_finding{b=\"x\\\"\",c=\"{} y\"} 2\n"
        );
    }
}
