//! TLS Secrets by themselves. kubepki knows no client of most, so a fault is a warning if a workload mounts the Secret,
//! and less if none does.

use std::collections::HashSet;

use super::location;
use crate::check::context::CheckContext;
use crate::check::diagnostic::Diagnostic;
use crate::check::rules::Code;
use crate::check::rules::authority::UnknownAuthority;
use crate::check::rules::dates::{Expired, Expiring, NotYetValid};
use crate::check::rules::files::FileMalformed;
use crate::check::rules::keys::KeyMismatch;
use crate::model::{ObjectName, Severity};
use crate::snapshot::objects::{Metadata, Objects};
use crate::x509::{Certificate, Material, leads_to};

const CERT: &str = "tls.crt";
const KEY: &str = "tls.key";
const CA: &str = "ca.crt";

struct Secret<'a> {
    context: &'a CheckContext<'a>,
    name: &'a ObjectName,
}

pub(super) fn diagnose(context: &CheckContext, objects: &Objects) -> Vec<Diagnostic> {
    let in_links: HashSet<&str> = context
        .cluster
        .credentials()
        .map(|pair| &**pair.cert.path())
        .collect();
    let issuing: HashSet<&ObjectName> = objects
        .metadata
        .values()
        .flat_map(|it| &it.issuing_ca)
        .collect();
    let mut found = Vec::new();
    for (name, metadata) in &objects.metadata {
        let is_in_link = in_links.contains(&*name.key_path(CERT));
        if !metadata.is_tls && !is_in_link {
            continue;
        }
        let secret = Secret { context, name };
        let is_used = is_in_link || objects.mounted_by.contains_key(name) || issuing.contains(name);
        let mut faults = Vec::from_iter(secret.chain_fault(metadata, is_in_link));
        if !is_in_link {
            faults.extend(secret.pair_fault(metadata));
            faults.extend(secret.date_fault(is_used));
        }
        let most = if is_used {
            Severity::Warning
        } else {
            Severity::Info
        };
        found.extend(faults.into_iter().map(|fault| fault.capped(most)));
    }
    found
}

impl Secret<'_> {
    fn material_of(&self, object: &ObjectName, key: &str) -> Option<&Material> {
        Some(
            self.context
                .cluster
                .node(0)
                .file(&object.key_path(key))?
                .content
                .material(),
        )
    }

    fn certificates(&self, key: &str) -> Vec<Certificate> {
        let material = self.material_of(self.name, key);
        material
            .iter()
            .flat_map(|material| material.certificates())
            .cloned()
            .collect()
    }

    fn fault(&self, code: impl Into<Code>, key: &str, what: &str) -> Diagnostic {
        Diagnostic::new(
            code,
            location(&self.name.key_path(key)),
            format!("{key} {what}"),
        )
    }

    fn pair_fault(&self, metadata: &Metadata) -> Option<Diagnostic> {
        let chain = match self.material_of(self.name, CERT)?.chain() {
            Ok(chain) => chain,
            // A chart's empty Secret is filled in later.
            Err(flaw) => {
                return metadata
                    .is_installed
                    .then(|| self.fault(FileMalformed::Flaw(flaw.kind), CERT, &flaw.message));
            }
        };
        match self.material_of(self.name, KEY)?.key() {
            Ok(key) if key.public_key() == chain.first()?.public_key() => None,
            Ok(_) => Some(self.fault(KeyMismatch::Pair, KEY, &format!("is not the key of {CERT}"))),
            Err(flaw) if flaw.is_undecided() => None,
            Err(flaw) => Some(self.fault(FileMalformed::Flaw(flaw.kind), KEY, &flaw.message)),
        }
    }

    fn date_fault(&self, is_used: bool) -> Option<Diagnostic> {
        let CheckContext { now, horizon, .. } = *self.context;
        let leaf = self.certificates(CERT).into_iter().next()?;
        let end = leaf.not_after().relative_to(now);
        let diagnostic = if leaf.not_after() < now {
            self.fault(Expired::Leaf, CERT, &format!("expired {end}"))
        } else if leaf.not_before() > now {
            self.fault(
                NotYetValid::Leaf,
                CERT,
                &format!("starts {}", leaf.not_before().relative_to(now)),
            )
        } else if is_used && leaf.not_after() <= horizon {
            self.fault(Expiring::Leaf, CERT, &format!("expires {end}"))
                .with_fix("have its CA issue it again")
        } else {
            return None;
        };
        Some(diagnostic.fact("subject", leaf.subject()))
    }

    /// cert-manager compares a leaf with its last request, and never with its issuer's present CA.
    fn chain_fault(&self, metadata: &Metadata, is_in_link: bool) -> Option<Diagnostic> {
        let chain = self.certificates(CERT);
        let (leaf, intermediates) = chain.split_first()?;
        if let Some(issuer) = &metadata.issuing_ca
            && let Some(present) = self.material_of(issuer, CERT)?.certificates().next()
            && !leaf.is_issued_by(present)
        {
            let what = format!(
                "does not chain to the present CA of its issuer, in {issuer}, though cert-manager calls it Ready"
            );
            return Some(
                self.fault(UnknownAuthority::RenewedCa, CERT, &what)
                    .fact("present CA", present.label()),
            );
        }
        let signer = intermediates
            .iter()
            .filter(|ca| leaf.is_issued_by(ca))
            .max_by_key(|ca| ca.not_after());
        if let Some(ended) = signer.filter(|ca| ca.not_after() < self.context.now) {
            let what = format!(
                "holds an intermediate CA that expired {}",
                ended.not_after().relative_to(self.context.now)
            );
            return Some(
                self.fault(Expired::Ca, CERT, &what)
                    .fact("CA", ended.label()),
            );
        }
        let what = match (signer, intermediates.first()) {
            (None, Some(other)) if !leaf.is_self_issued() => format!(
                "follows its leaf with {}, which did not sign it",
                other.label()
            ),
            _ if is_in_link => return None,
            _ => {
                // It may as well hold the CA of the server's clients, so only one of the issuer's name counts.
                let cas = self.certificates(CA);
                let has_namesake = cas
                    .iter()
                    .any(|ca| Some(ca.subject()) == chain.last().map(Certificate::issuer));
                (has_namesake && !leads_to(&cas, &chain))
                    .then(|| format!("was signed by another CA than the one in {CA}"))?
            }
        };
        Some(
            self.fault(UnknownAuthority::MissingIntermediate, CERT, &what)
                .with_fix("put the right CA beside it"),
        )
    }
}
