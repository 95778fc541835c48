//! What a caller can choose about a check.

use super::ignore::Ignore;
use crate::model::LeafPolicy;
use crate::time::Time;

/// How to [`check`](crate::check).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckOptions {
    /// The time for which dates are judged.
    pub at: Time,
    /// Warn of certificates that end within this many days.
    pub warn_days: u32,
    /// Findings to leave out.
    pub ignore: Vec<Ignore>,
    /// Do not doubt `at`, even if the files were written long after it. Set this when `at` is not the present.
    pub trust_clock: bool,
    /// Warn of leaves that depart from this.
    pub policy: LeafPolicy,
}

impl CheckOptions {
    /// Judges for the time `at`, and warns 30 days ahead.
    pub fn at(at: Time) -> CheckOptions {
        CheckOptions {
            at,
            warn_days: 30,
            ignore: Vec::new(),
            trust_clock: false,
            policy: LeafPolicy::default(),
        }
    }

    /// One file of ignores serves an audit too, and its entries must not count as unused here.
    pub(crate) fn ignores_of_check(&self) -> Vec<Ignore> {
        let mut ignores = self.ignore.clone();
        ignores.retain(|ignore| !ignore.rule().is_of_audit_alone());
        ignores
    }
}
