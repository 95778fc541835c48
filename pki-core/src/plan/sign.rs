//! Answers the requests of a plan, where the CA's key is.

use crate::cluster::{Cluster, TrustIndex};
use crate::error::{Error, Result};
use crate::list::CertificateInfo;
use crate::snapshot::Snapshot;
use crate::text;
use crate::time::Time;
use crate::x509::{Authority, Certificate, Item, Material, Template, sha256};

/// Stands above a request's PEM block, where other tools pass over it.
const ISSUER_LINE: &str = "To be signed by the CA whose public key has the SHA-256 fingerprint ";

/// The answer to a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SignedRequest {
    /// What it grants. Read it before you hand it out: the request's word is all that vouches for it.
    pub description: CertificateInfo,
    /// The certificate, then any intermediate CA.
    pub pem: String,
}

/// Signs one of a plan's [`requests`](crate::Plan::requests), for `days`, with a CA key that the snapshot holds.
///
/// ```no_run
/// # let snapshot = pki_core::Snapshot::default();
/// # let request = Vec::new();
/// let answer = pki_core::sign_request(&snapshot, &request, pki_core::Time::now(), 365)?;
/// println!("granting {}", answer.description.subject);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// If it is no such request, its signature is wrong, or no node holds the key of the CA that it names.
pub fn sign_request(
    snapshot: &Snapshot,
    request: &[u8],
    now: Time,
    days: u32,
) -> Result<SignedRequest> {
    let material = Material::parse(request);
    let Some((Item::Request(csr), _)) = material.items.first() else {
        return Err(Error::input("is not a PEM certificate request"));
    };
    if !csr.is_signed {
        return Err(Error::input("is not signed by its own key"));
    }
    let text = text::decode(request);
    let wanted = text
        .lines()
        .find_map(|line| line.strip_prefix(ISSUER_LINE))
        .ok_or_else(|| Error::input("was not written by kubepki, so it names no CA"))?;
    let cluster = Cluster::derive(snapshot);
    let Some(signer) = signer(&TrustIndex::new(&cluster), wanted.trim(), now) else {
        return Err(Error::refused(
            "no node given holds a valid certificate and the key of the CA that it names",
        ));
    };
    let cert = signer.issue(&Template::requested(csr, now, days), &csr.key)?;
    let mut pem = cert.to_pem();
    if !signer.certificate().is_self_issued() {
        pem += &signer.certificate().to_pem();
    }
    Ok(SignedRequest {
        description: CertificateInfo::of(&cert),
        pem,
    })
}

/// The line by which a request names the CA that is to sign it.
pub(super) fn issuer_line(ca: &Certificate) -> String {
    format!("{ISSUER_LINE}{}\n", key_fingerprint(ca))
}

fn key_fingerprint(ca: &Certificate) -> String {
    text::hex(&sha256(ca.public_key().der()), "")
}

/// Of several issues of the CA, the one that lasts longest.
fn signer(index: &TrustIndex, fingerprint: &str, now: Time) -> Option<Authority> {
    let authorities = index.authorities().iter();
    let named = authorities.filter(|ca| key_fingerprint(ca) == fingerprint && ca.is_valid_at(now));
    let ca = named.max_by_key(|ca| ca.not_after())?;
    index.signer(ca)
}
