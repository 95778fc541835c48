//! Certificates, keys and PEM files, read and verified as Go does. Knows nothing of clusters.

mod cert;
mod constraints;
mod crl;
mod csr;
mod der;
mod extensions;
mod generate;
mod go;
mod host;
mod key;
mod material;
mod name;
mod outline;
pub(crate) mod pem;
mod public_key;
mod sign;
mod signature;
mod signer;
mod verify;

pub use cert::Certificate;
pub(crate) use crl::Crl;
pub(crate) use csr::Csr;
pub use extensions::Usage;
pub(crate) use go::Go;
pub(crate) use host::{Host, NameFault};
pub(crate) use key::KeyFault;
pub use key::{KeyAlgorithm, PrivateKey};
pub(crate) use material::{Flaw, Item, Material, PUBLIC_HALF, WITHHELD_KEY};
pub(crate) use name::Name;
pub use public_key::PublicKey;
pub use sign::{Authority, Template};
pub(crate) use signature::SignatureFault;
pub use signer::{SignatureScheme, Signer};
pub(crate) use verify::{Rejection, Verifier};

pub(crate) fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut out = [0; 32];
    out.copy_from_slice(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes).as_ref());
    out
}
