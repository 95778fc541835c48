//! What all kinds of issuing share.

use crate::check::{Analysis, CheckOptions};
use crate::cluster::{Cluster, TrustIndex};
use crate::error::{Error, Result};
use crate::plan::edit::{Edit, Proposal};
use crate::plan::guard::Guard;
use crate::plan::working_copy::WorkingCopy;
use crate::time::Time;
use crate::x509::{Authority, Certificate, KeyAlgorithm};

/// How to issue.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct IssueOptions {
    /// The present time.
    pub at: Time,
    /// The lifetime of each leaf.
    pub days: u32,
    /// The kind of key for a new cluster or a user. A new node's keys are like those of its peers.
    pub algorithm: KeyAlgorithm,
}

impl IssueOptions {
    /// Leaves for a year from `at`, with RSA-2048 keys.
    pub fn at(at: Time) -> IssueOptions {
        IssueOptions {
            at,
            days: 365,
            algorithm: KeyAlgorithm::default(),
        }
    }
}

/// Half a node's files are of no use, so the guard takes all or none.
pub(super) fn apply_together(copy: &mut WorkingCopy, edits: Vec<Edit>, now: Time) {
    let mut proposal = Proposal::default();
    proposal.add_together(edits);
    let cluster = Cluster::derive(&copy.snapshot);
    let analysis = Analysis::of_any(&cluster, &CheckOptions::at(now), None);
    let review = Guard::new(&analysis).review(proposal);
    copy.apply(review);
}

/// The CA that signed `model`, with its key.
pub(super) fn issuer_of(index: &TrustIndex, model: &Certificate, now: Time) -> Result<Authority> {
    for ca in index.issuers_of(model).filter(|ca| ca.is_valid_at(now)) {
        if let Some(key) = index.key_for(ca.public_key()) {
            return Ok(Authority::new(ca.clone(), key.clone()));
        }
    }
    Err(Error::refused(format!(
        "no node given holds a valid certificate and the key of {}",
        model.issuer()
    )))
}
