//! What all kinds of issuing share.

use crate::check::{Analysis, CheckOptions, Member};
use crate::cluster::{Cluster, TrustIndex};
use crate::error::{Error, Result};
use crate::model::LeafPolicy;
use crate::plan::edit::{Edit, Proposal};
use crate::plan::guard::Guard;
use crate::plan::supplied::SuppliedAuthority;
use crate::plan::working_copy::WorkingCopy;
use crate::time::Time;
use crate::x509::{Authority, Certificate, KeyAlgorithm, PrivateKey};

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
    /// Leaves follow this. What it sets overrides `days` and `algorithm`.
    pub policy: LeafPolicy,
    /// Where a new cluster's files go.
    pub layout: NewLayout,
    /// A new cluster's CAs. The others are made.
    pub authorities: Vec<SuppliedAuthority>,
    /// For a new etcd member: the running cluster's list, as a live check reports it. Without it, the settings count.
    pub members: Vec<Member>,
    /// The name of the member whose place it takes. One of its own name or address needs no mention.
    pub replaces: Option<String>,
}

/// Where the files of a new cluster go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NewLayout {
    /// Where kubeadm expects them.
    #[default]
    Kubeadm,
    /// For etcd without Kubernetes: in `/etc/etcd`, with an environment file and a systemd unit.
    PlainEtcd,
}

impl IssueOptions {
    /// Leaves for a year from `at`, with RSA-2048 keys.
    pub fn at(at: Time) -> IssueOptions {
        IssueOptions {
            at,
            days: 365,
            algorithm: KeyAlgorithm::default(),
            policy: LeafPolicy::default(),
            layout: NewLayout::default(),
            authorities: Vec::new(),
            members: Vec::new(),
            replaces: None,
        }
    }

    pub(super) fn leaf_days(&self) -> u32 {
        self.policy.leaf_days.unwrap_or(self.days)
    }

    pub(super) fn leaf_key(&self) -> Result<PrivateKey> {
        PrivateKey::generate(self.policy.key_type.unwrap_or(self.algorithm))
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
        if let Some(signer) = index.signer(ca) {
            return Ok(signer);
        }
    }
    Err(Error::refused(format!(
        "no node given holds a valid certificate and the key of {}",
        model.issuer()
    )))
}
