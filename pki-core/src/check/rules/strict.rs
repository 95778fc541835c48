//! Chains that Go accepts, and that a stricter client refuses.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::definition::RuleDefinition;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::judge::{Judge, LinkFault};
use crate::cluster::{ClusterLink, Credential, FileUse, Trust};
use crate::model::LinkKind;
use crate::x509::{Certificate, StrictFault, strict_fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum StrictVerification {
    Leaf,
    Ca,
}

impl RuleDefinition for StrictVerification {
    const ID: &str = "strict-verification";
    const MEANING: &str = "Go accepts the server's chain, and a stricter client does not. Python 3.13 and later demand key \
        identifiers, and a CA with a key usage and critical basic constraints.";
    const LOGS: &str = "client: certificate verify failed: Missing Authority Key Identifier";
    const FIX: &str =
        "`kubepki renew` issues certificates with those extensions, and with `--role ca` the CAs.";
}

/// `accepted` is the server's chain, from the leaf to the root.
pub(in crate::check) fn check(
    judge: &mut Judge,
    credential: &Arc<Credential>,
    trust: &Trust,
    accepted: &[Certificate],
) {
    let Some(pool) = trust.file() else { return };
    let Some((cert, fault)) = strict_fault(accepted) else {
        return;
    };
    // Only Go programs dial an etcd that serves Kubernetes.
    let has_other_clients = match judge.link.kind {
        LinkKind::ApiserverClient => true,
        LinkKind::EtcdClient => judge
            .cluster
            .control_planes()
            .all(|machine| machine.api.is_none()),
        _ => false,
    };
    if has_other_clients {
        judge.doubt(RefusedIfStrict {
            credential: credential.clone(),
            pool: pool.clone(),
            cert: cert.clone(),
            fault,
        });
    }
}

#[derive(Debug)]
struct RefusedIfStrict {
    credential: Arc<Credential>,
    pool: Arc<FileUse>,
    cert: Certificate,
    fault: StrictFault,
}

impl RefusedIfStrict {
    /// One place for a CA, however many copies the clients have.
    fn file_of_ca<'a>(&'a self, context: &'a CheckContext) -> &'a FileUse {
        let mut pools = context
            .cluster
            .control_planes()
            .flat_map(|machine| machine.pools());
        match pools.find(|pool| !pool.is_embedded() && pool.holds(&self.cert)) {
            Some(pool) => pool,
            None if self.pool.holds(&self.cert) => &self.pool,
            None => &self.credential.cert,
        }
    }
}

impl LinkFault for RefusedIfStrict {
    fn diagnose(&self, context: &CheckContext, _: &ClusterLink) -> Vec<Diagnostic> {
        let role = self.credential.role;
        let diagnostic = if self.credential.leaf() == Some(&self.cert) {
            let file = &self.credential.cert;
            let message = format!("Python 3.13 and later refuse {}", file.name());
            Diagnostic::at(StrictVerification::Leaf, file, message)
                .with_command(format!("`kubepki renew --role {role}` adds the extension"))
        } else {
            let file = self.file_of_ca(context);
            let message = format!("Python 3.13 and later refuse the CA in {}", file.name());
            let fix = format!(
                "`kubepki renew --role ca --role {role}` issues the CAs again with their keys, and with the \
                 extensions. Clients then need the new CA file"
            );
            Diagnostic::at(StrictVerification::Ca, file, message).with_command(fix)
        };
        vec![diagnostic.fact("Python says", self.fault.to_string())]
    }
}
