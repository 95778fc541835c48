//! What a probe returns.

use serde::Serialize;

use crate::check::Verdict;
use crate::explain::Cause;
use crate::list::CertificateInfo;

/// What came of probing some endpoints.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Probe {
    /// The worst verdict of any attempt.
    pub verdict: Verdict,
    /// Whether the evidence settles the first cause.
    pub decided: bool,
    /// The causes that the evidence allows, likeliest first.
    pub causes: Vec<Cause>,
    /// One for each endpoint; several where its connections met different servers or ends.
    pub attempts: Vec<Attempt>,
}

/// The connections to one endpoint that went the same way.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attempt {
    /// The URL.
    pub endpoint: String,
    /// How many connections.
    pub connections: usize,
    /// Their verdict.
    pub verdict: Verdict,
    /// Whether the evidence settles the first cause.
    pub decided: bool,
    /// The causes that the evidence allows, likeliest first.
    pub causes: Vec<Cause>,
    /// The steps, as far as they went.
    pub steps: Vec<ProbeStep>,
    /// The chain that the server presented.
    pub chain: Vec<CertificateInfo>,
}

/// One step of a connection.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProbeStep {
    /// Which, such as `TCP` or `server certificate`.
    pub name: String,
    /// Whether it passed.
    pub passed: bool,
    /// What was seen.
    pub text: String,
}

impl Probe {
    pub(super) fn of(attempts: Vec<Attempt>) -> Probe {
        let mut causes: Vec<Cause> = Vec::new();
        for cause in attempts.iter().flat_map(|attempt| &attempt.causes) {
            if causes.iter().all(|known| known.rule != cause.rule) {
                causes.push(cause.clone());
            }
        }
        let first_failure = attempts.iter().find(|attempt| !attempt.causes.is_empty());
        let worst = attempts.iter().map(|attempt| attempt.verdict).max();
        Probe {
            verdict: worst.unwrap_or(Verdict::Unknown),
            decided: first_failure.is_none_or(|attempt| attempt.decided),
            causes,
            attempts,
        }
    }
}
