//! Judges every link of a cluster, and traces the failures to the fewest files that explain them.
//!
//! `handshake` judges one link. The families in `rules` find faults and say whose they are. `wrong_path` moves the
//! blame from a file to the setting that names it by mistake, `fold` joins findings that have one cause, and `publish`
//! writes the report. `analysis` runs them in that order.

mod analysis;
mod asides;
mod by_hand;
mod context;
mod coverage;
mod diagnostic;
mod fold;
mod handshake;
mod ignore;
mod judge;
mod loose;
mod not_judged;
pub(crate) mod objects;
mod options;
mod order;
mod owners_fix;
mod pair;
mod publish;
mod rejected;
mod remedy;
mod report;
pub(crate) mod rules;
pub(crate) mod several;
mod spare;
mod wrong_path;

pub(crate) use analysis::{Analysis, nothing_judged, require_material};
pub(crate) use context::CheckContext;
pub(crate) use diagnostic::Diagnostic;
pub(crate) use handshake::judge;
pub use ignore::Ignore;
pub(crate) use ignore::apply as apply_ignores;
pub(crate) use judge::LinkFault;
pub use options::CheckOptions;
#[cfg(feature = "live")]
pub(crate) use order::sort_findings;
pub use pair::{Refusal, verify_client, verify_server};
pub(crate) use publish::LinkWriter;
pub(crate) use remedy::{Amendment, Remedy};
pub use report::{
    ClientCredential, End, Expiry, Fact, Finding, Link, Member, NodeSummary, NotJudged, Report,
    Setting, Verdict,
};
pub use rules::Rule;

use crate::error::Result;
use crate::snapshot::Snapshot;

/// Judges every connection of a cluster from its files. It opens no connection and reads no clock.
///
/// # Errors
/// [`ErrorKind::NothingFound`](crate::ErrorKind::NothingFound) if the snapshot holds no certificate and no component:
/// that is never "healthy".
pub fn check(snapshot: &Snapshot, options: &CheckOptions) -> Result<Report> {
    let mut report = several::judge_each(snapshot, |cluster| {
        Ok(Analysis::new(cluster, options, None)?.report())
    })?;
    apply_ignores(&mut report, &options.ignores_of_check());
    Ok(report)
}
