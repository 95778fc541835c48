//! What a scan finds: where it lies, who updates it, and who has read it.

use std::fmt;

use crate::model::ObjectName;
use crate::plan::rotate::RotationStep;
use crate::time::Time;
use crate::x509::Certificate;

/// A file, or one key of an object, that holds something of the rotation.
#[derive(Debug)]
pub(crate) struct ScanHit {
    pub location: HitLocation,
    pub items: Vec<HeldItem>,
    pub updated_by: UpdatedBy,
    /// When it was last written, if that is known.
    pub changed: Option<Time>,
    /// Those that may have read it at their start, and that the rotation does not restart.
    pub consumers: Vec<Consumer>,
}

impl ScanHit {
    /// Whether a consumer must have started since its last change, to live through `step`.
    pub fn must_be_read_again(&self, step: RotationStep) -> bool {
        if self.consumers.is_empty() {
            return false;
        }
        if self.items.contains(&HeldItem::NewCertificate) {
            return true;
        }
        // The rotation's own CA files gained the new CA in `trust-both`. `reissue` only changes their order.
        let has_gained_ca = step == RotationStep::Reissue || self.updated_by != UpdatedBy::Rotation;
        has_gained_ca && self.items.contains(&HeldItem::NewCa)
    }
}

/// What a rotation cares about in a file or a value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum HeldItem {
    /// This old CA, without its successor.
    OldCa(Certificate),
    /// A leaf or an intermediate that only the old CA signed.
    OldCertificate {
        certificate: Certificate,
        ca: Certificate,
    },
    /// A token that only the old service-account key verifies.
    OldToken,
    NewCa,
    /// A certificate that a new CA signed.
    NewCertificate,
    /// The file cannot be read.
    Unknown,
}

#[derive(Debug)]
pub(crate) enum HitLocation {
    File { node: String, path: String },
    Object { object: ObjectName, key: String },
}

impl fmt::Display for HitLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HitLocation::File { node, path } => write!(f, "{node}:{path}"),
            HitLocation::Object { object, key } => write!(f, "{object}, key {key}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UpdatedBy {
    Rotation,
    Person,
    /// It is a backup or a leftover.
    Nobody,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Consumer {
    pub workload: Workload,
    /// `None` if it does not run, or its node has not been asked yet.
    pub started: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Workload {
    /// With its namespace.
    Pod(String),
    StaticPod {
        manifest: String,
        /// The API says whether it runs, and since when.
        is_reported: bool,
    },
    Unit(String),
}
