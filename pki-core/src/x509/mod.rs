//! Certificates, keys and PEM files, read and verified as Go does. Knows nothing of clusters.
//!
//! Reading starts at `material`, verifying at `verify`, and issuing at `authority`.

mod anchor;
mod authority;
mod cert;
mod constraints;
mod crl;
mod csr;
mod damage;
mod der;
mod extensions;
#[cfg(test)]
pub(crate) mod fixtures;
mod flaw;
mod from_pem;
mod general_name;
mod go;
mod hash;
mod host;
mod host_match;
mod issuers;
mod item;
mod key;
mod key_algorithm;
mod material;
mod name;
mod oid;
pub(crate) mod pem;
mod public_key;
mod rejection;
mod sign;
mod signature;
mod signer;
mod strict;
mod tbs;
mod template;
mod usage;
mod validity;
mod verify;

pub(crate) use self::strict::{StrictFault, strict_fault};
pub(crate) use anchor::{anchor, holds_authority, leads_to};
pub use authority::Authority;
pub use cert::Certificate;
pub(crate) use crl::Crl;
pub(crate) use csr::Csr;
pub(crate) use flaw::{Flaw, FlawKind};
pub(crate) use go::Go;
pub(crate) use hash::sha256;
pub(crate) use host::Host;
pub(crate) use host_match::NameFault;
pub(crate) use issuers::Issuers;
pub(crate) use item::{Item, PUBLIC_HALF, WITHHELD_KEY};
pub(crate) use key::KeyFault;
pub use key::PrivateKey;
pub use key_algorithm::KeyAlgorithm;
pub(crate) use material::Material;
pub(crate) use name::Name;
pub use public_key::PublicKey;
pub(crate) use rejection::Rejection;
pub use signer::{SignatureScheme, Signer};
pub use template::Template;
pub use usage::Usage;
pub(crate) use verify::Verifier;
