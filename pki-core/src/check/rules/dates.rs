//! Certificates that have ended, have not begun, or will end soon.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::{CheckContext, NodeContext};
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::check::rejected::FlawedCertificate;
use crate::check::remedy::Remedy;
use crate::cluster::{ClusterLink, Credential, FileUse, Trust};
use crate::time::DAY;
use crate::x509::Certificate;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Expired {
    Leaf,
    Ca,
}

impl RuleDefinition for Expired {
    const ID: &str = "expired";
    const MEANING: &str =
        "A certificate, or a CA above it, is past its end. Go checks the dates of roots too.";
    const LOGS: &str = "verifier: x509: certificate has expired or is not yet valid: current time … is after …\n\
        refused client: remote error: tls: bad certificate, expired certificate, or Unauthorized";
    const FIX: &str =
        "`kubepki repair` reissues a leaf with its key and names, and extends a CA with its key.";
    const BY_HAND: Option<&str> = Some(
        "Have the certificate issued again, or the CA above it if that has ended. Then restart the process that holds it.",
    );

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let now = node.context.now;
        let mut found = Vec::new();
        for signer in node
            .machine
            .credentials
            .iter()
            .filter(|pair| pair.is_signer())
        {
            if let [ca] = &signer.chain()[..]
                && ca.not_after() < now
            {
                let when = ca.not_after().relative_to(now);
                let message = format!("the CA in {} expired {when}", signer.cert.name());
                let diagnostic = Diagnostic::at(Expired::Ca, &signer.cert, message)
                    .client_logs("the signer has expired")
                    .healed_by(Remedy::Extend(ca.clone()));
                found.push(diagnostic);
            }
        }
        for file in node.loose_files() {
            if let Some(leaf) = file.leaf()
                && leaf.not_after() < now
            {
                let what = format!("expired {}", leaf.not_after().relative_to(now));
                found.push(file.diagnostic(Expired::Leaf, &what));
            }
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum NotYetValid {
    Leaf,
    Ca,
}

impl RuleDefinition for NotYetValid {
    const ID: &str = "not-yet-valid";
    const MEANING: &str =
        "A certificate starts in the future: the clock of its issuer or of its verifier is wrong.";
    const LOGS: &str =
        "verifier: x509: certificate has expired or is not yet valid: current time … is before …";
    const FIX: &str = "Set the clocks right first. If the certificate is still ahead, `kubepki repair` reissues it.";
    const BY_HAND: Option<&str> = Some(
        "Set the clocks right first. If the certificate is still ahead, wait, or have it issued again.",
    );

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let CheckContext { now, horizon, .. } = *node.context;
        let mut found = Vec::new();
        for file in node.loose_files() {
            if let Some(leaf) = file.leaf()
                && leaf.not_before() > now
                && leaf.not_after() > horizon
            {
                let what = format!("only becomes valid {}", leaf.not_before().relative_to(now));
                found.push(file.diagnostic(NotYetValid::Leaf, &what));
            }
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Expiring {
    Leaf,
    Ca,
}

impl RuleDefinition for Expiring {
    const ID: &str = "expiring";
    const MEANING: &str = "A certificate in use ends soon.";
    const LOGS: &str = "nothing yet";
    const FIX: &str = "`kubepki renew --within 30` reissues what ends within 30 days.";

    fn check_node(node: &NodeContext) -> Vec<Diagnostic> {
        let CheckContext { now, horizon, .. } = *node.context;
        let mut found = Vec::new();
        for file in node.loose_files() {
            if let Some(leaf) = file.leaf()
                && (now..=horizon).contains(&leaf.not_after())
            {
                let what = format!("expires {}", leaf.not_after().relative_to(now));
                let diagnostic = file.diagnostic(Expiring::Leaf, &what).warning();
                found.push(diagnostic.with_fix("have its CA issue it again"));
            }
        }
        found
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum OutlivesCa {
    Leaf,
}

impl RuleDefinition for OutlivesCa {
    const ID: &str = "outlives-ca";
    const MEANING: &str = "A certificate's CA ends before it does, so it will fail sooner than its own date suggests.";
    const LOGS: &str = "nothing yet";
    const FIX: &str = "`kubepki renew --role ca` extends the CA with its key, and `kubepki rotate-ca` replaces it.";
}

pub(super) fn expired(context: &CheckContext, flawed: &FlawedCertificate) -> Diagnostic {
    let when = flawed.cert.not_after().relative_to(flawed.rejected.now);
    let mut diagnostic = out_of_date(flawed, &format!("expired {when}"));
    let credential = &flawed.rejected.credential;
    if flawed.is_leaf()
        && let Some(rotated) = context.cluster.rotated_pair(credential)
    {
        diagnostic = diagnostic.fact(
            "rotated pair",
            format!("{}, until {}", rotated.path, rotated.leaf.not_after()),
        );
        diagnostic.remedies = vec![Remedy::UseRotatedPair(credential.clone(), rotated)];
    }
    diagnostic
}

pub(super) fn not_yet_valid(flawed: &FlawedCertificate) -> Diagnostic {
    let when = flawed.cert.not_before().relative_to(flawed.rejected.now);
    out_of_date(flawed, &format!("only becomes valid {when}"))
}

fn out_of_date(flawed: &FlawedCertificate, what: &str) -> Diagnostic {
    let cert = flawed.cert;
    flawed
        .diagnostic(what)
        .fact("subject", cert.subject())
        .fact(
            "valid",
            format!("{} to {}", cert.not_before(), cert.not_after()),
        )
        .healed_by(flawed.renewal())
}

/// Looks ahead along a chain that Go accepts today. `accepted` runs from the leaf to the root.
pub(in crate::check) fn check_ends(
    judge: &mut Judge,
    credential: &Credential,
    trust: &Trust,
    accepted: &[Certificate],
) {
    let Some(leaf) = accepted.first() else { return };
    for (index, cert) in accepted.iter().enumerate() {
        let end = cert.not_after();
        if judge.judgement.until.is_none_or(|until| end < until) {
            judge.judgement.until = Some(end);
        }
        let is_leaf = index == 0;
        if end <= judge.horizon {
            let file = match trust {
                Trust::File(pool) if !is_leaf && index == accepted.len() - 1 => pool,
                _ => &credential.cert,
            };
            judge.doubt(EndsSoon {
                file: file.clone(),
                cert: cert.clone(),
                is_leaf,
            });
        } else if end.plus_seconds(DAY) < leaf.not_after() {
            judge.doubt(EndsWithItsCa {
                file: credential.cert.clone(),
                leaf: leaf.clone(),
                ca: cert.clone(),
            });
        }
    }
}

#[derive(Debug)]
struct EndsSoon {
    file: Arc<FileUse>,
    cert: Certificate,
    is_leaf: bool,
}

impl LinkFault for EndsSoon {
    fn diagnose(&self, context: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let (code, what) = if self.is_leaf {
            (Expiring::Leaf, "certificate")
        } else {
            (Expiring::Ca, "CA")
        };
        let end = self.cert.not_after();
        let message = format!(
            "the {what} in {} expires {}",
            self.file.name(),
            end.relative_to(context.now)
        );
        let diagnostic = Diagnostic::at(code, &self.file, message)
            .fact("subject", self.cert.subject())
            .fact("ends", end.to_string());
        let days = (context.horizon.unix() - context.now.unix()) / DAY;
        let fix = if self.is_leaf {
            format!("`kubepki renew --within {days}` reissues what ends within {days} days")
        } else {
            format!("`kubepki renew --role ca --within {days}` extends the CA with its key")
        };
        vec![diagnostic.with_command(fix)]
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        vec![&self.file]
    }
}

#[derive(Debug)]
struct EndsWithItsCa {
    file: Arc<FileUse>,
    leaf: Certificate,
    ca: Certificate,
}

impl LinkFault for EndsWithItsCa {
    fn diagnose(&self, context: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let end = self.ca.not_after();
        let message = format!(
            "{} stops working {}, when its CA ends",
            self.file.name(),
            end.relative_to(context.now)
        );
        let diagnostic = Diagnostic::at(OutlivesCa::Leaf, &self.file, message)
            .fact("own end", self.leaf.not_after().to_string())
            .fact("CA", format!("{}, until {end}", self.ca.label()))
            .with_command(OutlivesCa::FIX);
        vec![diagnostic]
    }

    fn suspects(&self, _: &ClusterLink) -> Vec<&Arc<FileUse>> {
        vec![&self.file]
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    #[test]
    fn an_expired_ca_is_one_finding_on_the_ca_and_none_on_its_leaves() {
        let mut cluster = kubeadm(1);
        cluster.expire("cp1", &pki("etcd/ca.crt")).unwrap();
        assert_eq!(
            findings(&cluster),
            ["error[expired] ca at cp1:/etc/kubernetes/pki/etcd/ca.crt"]
        );
    }

    #[test]
    fn a_leaf_is_expiring_from_thirty_days_before_its_end() {
        let mut cluster = kubeadm(1);
        let path = pki("front-proxy-client.crt");
        cluster.backdate("cp1", &path, 31).unwrap();
        assert_eq!(findings(&cluster), NONE);

        cluster.backdate("cp1", &path, 29).unwrap();
        assert_eq!(
            findings(&cluster),
            [format!("warning[expiring] leaf at cp1:{path}")]
        );
    }
}
