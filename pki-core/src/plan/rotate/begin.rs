//! Chooses the CAs that a rotation replaces, and makes their successors.

use std::slice;

use super::rotation::{CaChange, Rotation, TokenKeyChange};
use crate::check::CheckContext;
use crate::error::{Error, Result};
use crate::layout::OwnedChange;
use crate::model::Realm;
use crate::plan::authority::CA_DAYS;
use crate::time::Time;
use crate::x509::{Authority, Certificate, PrivateKey, Template};

/// The user's own successor for a realm's CA.
#[derive(Clone, Debug)]
pub(crate) struct SuppliedCa {
    pub realm: Realm,
    pub cert: Certificate,
    pub key: PrivateKey,
}

impl Rotation {
    pub fn begin(
        context: &CheckContext,
        realms: &[Realm],
        supplied: &[SuppliedCa],
        rotates_tokens: bool,
    ) -> Result<Rotation> {
        let mut rotation = Rotation {
            cas: ca_changes(context, realms, supplied)?,
            ..Rotation::default()
        };
        for ca in supplied {
            if rotation.cas.iter().all(|change| change.new != ca.cert) {
                return Err(Error::usage(format!(
                    "{} would replace no CA: its purpose is not being rotated, or shares its CA with etcd, whose \
                     successor counts",
                    ca.cert.label()
                )));
            }
        }
        let token_keys = context.trust_index.token_majority();
        if rotates_tokens && let Some(old) = token_keys.first() {
            if context
                .cluster
                .credentials()
                .any(|pair| pair.certifies(old))
            {
                return Err(Error::refused(
                    "the service-account key is also a certificate's key, so it cannot be replaced on its own",
                ));
            }
            let new = PrivateKey::generate(old.successor())?;
            rotation.token = Some(TokenKeyChange {
                old: old.clone(),
                new,
            });
        }
        if rotation
            .cas
            .iter()
            .any(|change| token_keys.contains(change.old.public_key()))
        {
            return Err(Error::refused(
                "this CA's key also signs service-account tokens; give tokens a key of their own first",
            ));
        }
        if rotation.is_empty() {
            return Err(Error::usage("the cluster has no such CA"));
        }
        Ok(rotation)
    }
}

/// One for each CA of the realms that has signed something in use.
fn ca_changes(
    context: &CheckContext,
    realms: &[Realm],
    supplied: &[SuppliedCa],
) -> Result<Vec<CaChange>> {
    let mut changes: Vec<CaChange> = Vec::new();
    for (domain, vote) in context.trust_index.votes() {
        let realm = Realm::of(domain.kind);
        if !realms.contains(&realm) {
            continue;
        }
        for old in vote.authorities() {
            let is_chosen = changes
                .iter()
                .any(|change| change.old.is_same_authority(old));
            if is_chosen || !old.is_ca() || vote.presenters(slice::from_ref(old)) == 0 {
                continue;
            }
            let machine = &context.cluster.machines[vote.stores[0].files[0].node()];
            if let Some(command) = machine.installers_command(OwnedChange::Ca(realm)) {
                return Err(Error::refused(format!(
                    "the installer owns this cluster's CAs: {command}"
                )));
            }
            changes.push(match supplied.iter().find(|ca| ca.realm == realm) {
                Some(ca) => to_supplied(old, ca, context.now)?,
                None => to_generated(old, context.now)?,
            });
        }
    }
    Ok(changes)
}

fn to_supplied(old: &Certificate, supplied: &SuppliedCa, now: Time) -> Result<CaChange> {
    let SuppliedCa { cert, key, .. } = supplied;
    if cert.public_key() != key.public_key()
        || !cert.may_sign()
        || !cert.is_valid_at(now)
        || cert.is_same_authority(old)
    {
        return Err(Error::usage(format!(
            "{} is not a valid new CA with its own key",
            cert.label()
        )));
    }
    Ok(CaChange {
        old: old.clone(),
        new: cert.clone(),
        new_key: key.clone(),
    })
}

fn to_generated(old: &Certificate, now: Time) -> Result<CaChange> {
    let new_key = PrivateKey::generate(old.public_key().successor())?;
    let template = Template::renewing(old, now, CA_DAYS).rekeyed();
    let new = Authority::self_signed(&template, new_key.clone())?
        .certificate()
        .clone();
    Ok(CaChange {
        old: old.clone(),
        new,
        new_key,
    })
}
