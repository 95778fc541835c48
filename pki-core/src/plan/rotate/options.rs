//! The user's choices for a rotation.

use super::rotation::RotationStep;
use crate::model::{LeafPolicy, Realm};
#[cfg(feature = "live")]
use crate::plan::restart_options::RestartOptions;
use crate::plan::supplied::SuppliedAuthority;
use crate::x509::{Certificate, PrivateKey};

/// What to rotate. A rotation that is under way keeps the choices with which it began.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RotateOptions {
    /// The CAs to replace. The default is all three.
    pub realms: Vec<Realm>,
    pub(super) successors: Vec<SuppliedAuthority>,
    /// Pause after this step.
    pub until: Option<RotationStep>,
    /// Replace the service-account key too.
    pub service_account: bool,
    /// Replace the service-account key and the key of every leaf under these CAs, and take identities from roles.
    pub compromised: bool,
    /// Go on although a node was not given, the API cannot be read, or something still needs the old CA or token key.
    #[cfg(feature = "live")]
    pub force: bool,
    /// How to restart.
    #[cfg(feature = "live")]
    pub restart: RestartOptions,
    /// Replace the pods that a step would cut off, within their disruption budgets. Otherwise they stop the rotation.
    #[cfg(feature = "live")]
    pub restart_workloads: bool,
    /// New leaves follow this.
    pub policy: LeafPolicy,
}

impl Default for RotateOptions {
    fn default() -> Self {
        RotateOptions {
            realms: vec![Realm::Etcd, Realm::Kubernetes, Realm::FrontProxy],
            successors: Vec::new(),
            until: None,
            service_account: false,
            compromised: false,
            #[cfg(feature = "live")]
            force: false,
            #[cfg(feature = "live")]
            restart: RestartOptions::default(),
            #[cfg(feature = "live")]
            restart_workloads: false,
            policy: LeafPolicy::default(),
        }
    }
}

impl RotateOptions {
    /// Supplies the CA that is to take over `realm`. The others are made.
    pub fn add_successor(&mut self, realm: Realm, certificate: Certificate, key: PrivateKey) {
        self.supply(SuppliedAuthority::new(realm, vec![certificate], key));
    }

    /// The same for a CA with a chain above it, or whose key is elsewhere. The latter must be supplied again to resume.
    pub fn supply(&mut self, authority: SuppliedAuthority) {
        self.successors.push(authority);
    }

    pub(crate) fn pauses_before(&self, step: RotationStep) -> bool {
        self.until.is_some_and(|last| step > last)
    }

    pub(super) fn replaces_token_key(&self) -> bool {
        self.service_account || self.compromised
    }
}
