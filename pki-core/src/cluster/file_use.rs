//! A file as one setting uses it, and the pairs and CA files that such uses make up.

use std::sync::Arc;

use super::problem::{Problem, ProblemKind};
use super::program::Program;
use crate::config::path;
use crate::layout::Role;
use crate::model::{Field, Location, Origin};
use crate::snapshot::Content;
use crate::x509::{Certificate, Crl, Flaw, FlawKind, Item, Material, PrivateKey, PublicKey};

/// What a file's reader expects of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FileKind {
    /// A leaf, then any intermediates.
    Chain,
    Key,
    /// The CAs to trust.
    Pool,
    /// A CA file of etcd's, in which every block must be a certificate.
    StrictPool,
    PublicKeys,
    Crl,
    Kubeconfig(Role),
}

/// One setting's use of one file, or of one value embedded in a kubeconfig.
#[derive(Debug)]
pub(crate) struct FileUse {
    /// As the setting names it.
    pub location: Location,
    /// Its path with every symlink resolved.
    pub real: Arc<str>,
    pub origin: Origin,
    /// The key by which a kubeconfig names or embeds it. `None` if a flag names it.
    pub kubeconfig_key: Option<Field>,
    pub kind: FileKind,
    pub reader: Option<Arc<Program>>,
    /// Its reader notices a change without a restart.
    pub reloads: bool,
    /// Nothing in the cluster depends on it, so its faults are warnings.
    pub is_optional: bool,
    /// The whole file, if it could be read.
    pub content: Option<Arc<Content>>,
    /// The certificates and keys at the location.
    pub material: Arc<Material>,
    /// Why the reader cannot use it, or kubepki cannot tell.
    pub problem: Option<Problem>,
}

impl FileUse {
    pub fn node(&self) -> usize {
        self.location.node
    }

    pub fn path(&self) -> &Arc<str> {
        &self.location.path
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        path::file_name(self.path())
    }

    pub fn is_embedded(&self) -> bool {
        self.location.field.is_some()
    }

    /// The same for all settings that lead to these bytes, whatever they call them.
    pub fn real_location(&self) -> Location {
        self.location.with_path(self.real.clone())
    }

    /// Whether both lead to the same bytes.
    pub fn is_at(&self, other: &FileUse) -> bool {
        self.node() == other.node()
            && self.real == other.real
            && self.location.field == other.location.field
    }

    /// Whether only convention speaks for this use, on a node that does not follow it.
    pub fn is_unconfirmed(&self) -> bool {
        let kind = self.problem.as_ref().map(|problem| problem.kind);
        kind == Some(ProblemKind::Unconfirmed)
    }

    pub fn is_pool(&self) -> bool {
        matches!(self.kind, FileKind::Pool | FileKind::StrictPool)
    }

    pub fn is_kubeconfig(&self) -> bool {
        matches!(self.kind, FileKind::Kubeconfig(_))
    }

    pub fn certificates(&self) -> Vec<Certificate> {
        self.material.certificates().cloned().collect()
    }

    /// Whether it holds this very certificate.
    pub fn holds(&self, cert: &Certificate) -> bool {
        self.material.certificates().any(|held| held == cert)
    }

    /// Whether it holds `ca`, or another issue of it with the same name and key.
    pub fn holds_authority(&self, ca: &Certificate) -> bool {
        let mut certificates = self.material.certificates();
        certificates.any(|held| held.is_same_authority(ca))
    }

    pub fn key(&self) -> Option<&PrivateKey> {
        self.material.key().ok()
    }

    pub fn public_keys(&self) -> Vec<PublicKey> {
        match (self.kind, self.key()) {
            (FileKind::Key, Some(key)) => vec![key.public_key().clone()],
            (FileKind::Key, None) => Vec::new(),
            _ => self.material.public_keys().unwrap_or_default(),
        }
    }

    pub fn crl(&self) -> Option<&Crl> {
        for (item, _) in &self.material.items {
            if let Item::Crl(list) = item {
                return Some(list);
            }
        }
        None
    }

    /// Why its reader would refuse the content.
    pub(super) fn flaw(&self) -> Option<Flaw> {
        match self.kind {
            FileKind::Chain => self.material.chain().err(),
            FileKind::Key => self.material.key().err(),
            FileKind::Pool => self.material.pool(false).err(),
            FileKind::StrictPool => self.material.pool(true).err(),
            FileKind::PublicKeys => self.material.public_keys().err(),
            FileKind::Crl => self.crl_flaw(),
            FileKind::Kubeconfig(_) => None,
        }
    }

    fn crl_flaw(&self) -> Option<Flaw> {
        let Some(list) = self.crl() else {
            let message = "is not a revocation list, so etcd refuses every client";
            return Some(Flaw::new(FlawKind::Corrupt, message));
        };
        let version = self.reader.as_ref()?.version?;
        let is_pem = !self.content.as_ref()?.material().items.is_empty();
        if version >= (3, 6, 0) && (is_pem || list.version < 2) {
            let message = "is not a DER list of version 2, so this etcd refuses every client";
            return Some(Flaw::new(FlawKind::Encoding, message));
        }
        None
    }
}

/// A certificate and its key.
#[derive(Debug)]
pub(crate) struct Credential {
    pub role: Role,
    pub cert: Arc<FileUse>,
    pub key: Arc<FileUse>,
}

impl Credential {
    pub fn node(&self) -> usize {
        self.cert.node()
    }

    /// Whether it is a CA that signs, and not a leaf.
    pub fn is_signer(&self) -> bool {
        self.role == Role::Ca
    }

    /// Whether one file holds both halves.
    pub fn is_combined(&self) -> bool {
        self.cert.is_at(&self.key)
    }

    pub fn chain(&self) -> Vec<Certificate> {
        self.cert.certificates()
    }

    /// `None` if the file cannot be loaded.
    pub fn leaf(&self) -> Option<&Certificate> {
        if self.cert.problem.is_some() {
            return None;
        }
        self.cert.material.certificates().next()
    }

    pub fn is_issued_by(&self, ca: &Certificate) -> bool {
        self.leaf().is_some_and(|leaf| leaf.is_issued_by(ca))
    }

    pub fn certifies(&self, key: &PublicKey) -> bool {
        self.leaf().is_some_and(|leaf| leaf.public_key() == key)
    }

    pub fn has_wrong_key(&self) -> bool {
        match (self.leaf(), self.key.key()) {
            (Some(leaf), Some(key)) => leaf.public_key() != key.public_key(),
            _ => false,
        }
    }

    /// Whether the key belongs to a certificate of the file other than the first.
    pub fn is_out_of_order(&self) -> bool {
        let Some(key) = self.key.key() else {
            return false;
        };
        let mut certificates = self.cert.material.certificates();
        self.has_wrong_key() && certificates.any(|cert| cert.public_key() == key.public_key())
    }
}

/// What one end of a connection verifies the other against.
#[derive(Clone, Debug, Default)]
pub(crate) enum Trust {
    File(Arc<FileUse>),
    /// No CA file is set, so the roots of that node's system apply.
    #[default]
    System,
    /// It accepts any certificate.
    Anything,
    /// kubepki cannot see what it trusts, and judges only what holds under every CA.
    Unseen,
}

impl Trust {
    pub fn file(&self) -> Option<&Arc<FileUse>> {
        match self {
            Trust::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn verifies(&self) -> bool {
        !matches!(self, Trust::Anything)
    }
}
