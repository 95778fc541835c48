//! Which root a chain leads to, by signatures alone.

use super::cert::Certificate;

const MAX_CHAIN_LENGTH: usize = 10;

/// The member of `pool` that `chain` leads to, whatever the dates, usages and algorithms.
pub(crate) fn anchor<'p>(
    pool: &'p [Certificate],
    chain: &[Certificate],
) -> Option<&'p Certificate> {
    let (mut cert, intermediates) = chain.split_first()?;
    for _ in 0..chain.len().min(MAX_CHAIN_LENGTH) {
        for root in pool {
            if root == cert || cert.is_issued_by(root) {
                return Some(root);
            }
        }
        cert = intermediates
            .iter()
            .find(|issuer| *issuer != cert && cert.is_issued_by(issuer))?;
    }
    None
}

/// Whether `chain` leads to any member of `pool`.
pub(crate) fn leads_to(pool: &[Certificate], chain: &[Certificate]) -> bool {
    anchor(pool, chain).is_some()
}

/// Whether `pool` holds `ca`, or another issue of it with the same name and key.
pub(crate) fn holds_authority(pool: &[Certificate], ca: &Certificate) -> bool {
    pool.iter().any(|member| member.is_same_authority(ca))
}
