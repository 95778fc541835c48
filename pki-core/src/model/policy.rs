//! What an operator wants of a cluster's leaves, beyond that they work.

use crate::x509::KeyAlgorithm;

/// What leaves are to be like. It does not cover CAs, the service-account key, or what a kubelet rotates by itself.
///
/// ```
/// let mut options = pki_core::RenewOptions::at(pki_core::Time::now());
/// options.policy.leaf_days = Some(90);
/// options.policy.key_type = Some(pki_core::KeyAlgorithm::EcdsaP256);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeafPolicy {
    /// New leaves last this long, and none should last longer.
    pub leaf_days: Option<u32>,
    /// The kind of their keys.
    pub key_type: Option<KeyAlgorithm>,
    /// Each kubelet serves a certificate for its name and address that the cluster's CA has signed.
    pub signs_kubelets: bool,
}
