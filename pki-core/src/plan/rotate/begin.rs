//! Chooses the CAs that a rotation replaces, and makes their successors.

use std::slice;

use super::rotation::{CaChange, Rotation, TokenKeyChange};
use crate::check::CheckContext;
use crate::error::{Error, Result};
use crate::layout::OwnedChange;
use crate::model::Realm;
use crate::plan::authority::CA_DAYS;
use crate::plan::supplied::{NewCa, SuppliedAuthority};
use crate::time::Time;
use crate::x509::{Certificate, PrivateKey, Template};

impl Rotation {
    pub fn begin(
        context: &CheckContext,
        realms: &[Realm],
        supplied: &[SuppliedAuthority],
        rotates_tokens: bool,
    ) -> Result<Rotation> {
        let mut rotation = Rotation {
            cas: ca_changes(context, realms, supplied)?,
            ..Rotation::default()
        };
        for ca in supplied {
            let ca = ca.resolve(context.now)?;
            if rotation.cas.iter().all(|change| change.new.cert != ca.cert) {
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
    supplied: &[SuppliedAuthority],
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
                Some(ca) => to_supplied(context, old, ca)?,
                None => to_generated(old, context.now)?,
            });
        }
    }
    Ok(changes)
}

fn to_supplied(
    context: &CheckContext,
    old: &Certificate,
    supplied: &SuppliedAuthority,
) -> Result<CaChange> {
    let new = supplied.resolve(context.now)?;
    if new.cert.public_key() == old.public_key() {
        return Err(Error::usage(format!(
            "{} is not a valid new CA with its own key",
            new.cert.label()
        )));
    }
    let mut signers = context
        .cluster
        .credentials()
        .filter(|pair| pair.is_signer());
    if new.key.is_none() && signers.any(|pair| pair.cert.holds_authority(old)) {
        return Err(Error::usage(format!(
            "the controller manager signs for the kubelets with this CA, so it needs the key of {} in a file",
            new.cert.label()
        )));
    }
    Ok(CaChange {
        old: old.clone(),
        new,
    })
}

fn to_generated(old: &Certificate, now: Time) -> Result<CaChange> {
    let template = Template::renewing(old, now, CA_DAYS).rekeyed();
    Ok(CaChange {
        old: old.clone(),
        new: NewCa::self_signed(&template, old.public_key().successor())?,
    })
}
