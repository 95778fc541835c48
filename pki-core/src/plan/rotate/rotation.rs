//! What a rotation replaces, and which step is next. That follows from the files alone.

use std::collections::BTreeSet;
use std::{fmt, slice};

use crate::cluster::{Cluster, Credential, FileKind};
use crate::config::path::key_beside;
use crate::model::{LeafPolicy, Location};
use crate::plan::supplied::NewCa;
use crate::x509::{Certificate, PrivateKey, PublicKey, leads_to};

/// The steps of a rotation, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RotationStep {
    /// Everyone trusts the old CA and the new.
    TrustBoth,
    /// Every leaf is issued under the new.
    Reissue,
    /// The old is dropped.
    DropOld,
}

impl fmt::Display for RotationStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            RotationStep::TrustBoth => "trust-both",
            RotationStep::Reissue => "reissue",
            RotationStep::DropOld => "drop-old",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rotation {
    pub cas: Vec<CaChange>,
    pub token: Option<TokenKeyChange>,
    /// The old keys are in hostile hands.
    pub is_compromised: bool,
    /// For the leaves that it issues. It is no part of the records.
    pub policy: LeafPolicy,
}

#[derive(Clone, Debug)]
pub(crate) struct CaChange {
    pub old: Certificate,
    pub new: NewCa,
}

#[derive(Clone, Debug)]
pub(crate) struct TokenKeyChange {
    pub old: PublicKey,
    pub new: PrivateKey,
}

impl Rotation {
    pub(super) fn is_empty(&self) -> bool {
        self.cas.is_empty() && self.token.is_none()
    }

    /// `None` once only the rotation's own records are left.
    pub fn next_step(&self, cluster: &Cluster) -> Option<RotationStep> {
        let mut trusts_old = false;
        for pool in cluster.needed_pools() {
            for change in self
                .cas
                .iter()
                .filter(|change| pool.holds_authority(&change.old))
            {
                if !pool.holds_authority(&change.new.cert) {
                    return Some(RotationStep::TrustBoth);
                }
                trusts_old = true;
            }
        }
        let mut uses_old = cluster.credentials().any(|pair| self.must_replace(pair));
        if let Some(token) = &self.token {
            for verifier in cluster
                .files()
                .filter(|file| file.kind == FileKind::PublicKeys)
            {
                let keys = verifier.public_keys();
                if keys.contains(&token.old) && !keys.contains(token.new.public_key()) {
                    return Some(RotationStep::TrustBoth);
                }
                trusts_old |= keys.contains(&token.old);
            }
            let mut signers = cluster
                .machines
                .iter()
                .flat_map(|machine| machine.token_signing_keys());
            uses_old |= signers.any(|signer| signer.public_keys().contains(&token.old));
        }
        if uses_old {
            Some(RotationStep::Reissue)
        } else if trusts_old {
            Some(RotationStep::DropOld)
        } else {
            None
        }
    }

    /// Whether the cluster needs `pair`, and it rests on an old CA.
    pub(super) fn must_replace(&self, pair: &Credential) -> bool {
        let chain = pair.chain();
        !pair.cert.is_optional
            && self
                .cas
                .iter()
                .any(|change| leads_to(slice::from_ref(&change.old), &chain))
    }
}

impl CaChange {
    /// Whether `cert` is the old CA or the new one.
    pub fn concerns(&self, cert: &Certificate) -> bool {
        self.old.is_same_authority(cert) || self.new.cert == *cert
    }

    /// Where the old key is kept. If it is lost, that is its place beside the first server's copy of the CA.
    pub(super) fn key_files(&self, cluster: &Cluster) -> BTreeSet<Location> {
        let mut found = BTreeSet::new();
        for machine in cluster.control_planes() {
            let used = machine
                .files
                .iter()
                .filter(|file| file.kind == FileKind::Key);
            for path in used.map(|file| file.path()).chain(&machine.unused_files) {
                if let Some(file) = cluster.node(machine.index).file(path)
                    && file
                        .content
                        .material()
                        .keys()
                        .any(|key| key.public_key() == self.old.public_key())
                {
                    found.insert(Location::file(machine.index, path.clone()));
                }
            }
        }
        let mut pools = cluster.control_planes().flat_map(|machine| machine.pools());
        if found.is_empty()
            && let Some(pool) =
                pools.find(|pool| !pool.is_embedded() && pool.holds_authority(&self.old))
        {
            found.insert(pool.location.with_path(key_beside(pool.path())));
        }
        for signer in cluster.credentials().filter(|pair| pair.is_signer()) {
            if signer
                .leaf()
                .is_some_and(|ca| ca.is_same_authority(&self.old))
            {
                found.insert(signer.key.location.clone());
            }
        }
        found
    }
}
