//! From a pasted log to the cause.

mod clean;
mod clues;
mod join;
mod reason;
mod scan;
mod signatures;
mod stream;

use std::collections::HashMap;
use std::io::Read;

use serde::Serialize;

use self::join::Match;
use self::scan::{Scanner, Sighting};
use self::signatures::Tier;
use crate::check::Analysis;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::{CheckOptions, Fact, Finding, Rule, Snapshot, Time};

/// What went wrong in a log, and why.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Explanation {
    /// Whether the evidence settles the first cause.
    pub decided: bool,
    /// The causes that the evidence allows, likeliest first. None means that nothing went wrong.
    pub causes: Vec<Cause>,
    /// What failed, with repeats folded.
    pub failures: Vec<LoggedFailure>,
}

/// One possible cause of a failure.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Cause {
    /// The kind of fault.
    pub rule: Rule,
    /// For a log, the index into [`Explanation::failures`] of what it would explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<usize>,
    /// The node at fault, if a cluster's files tell.
    pub node: Option<String>,
    /// The file at fault, if known.
    pub path: Option<String>,
    /// All that the cluster's files say about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
}

impl Cause {
    pub(crate) fn new(rule: Rule) -> Cause {
        Cause { rule, failure: None, node: None, path: None, finding: None }
    }
}

/// One failure in a log.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LoggedFailure {
    /// Who refused whom, or what else happened. Its wording may change.
    pub summary: String,
    /// How many lines tell of it.
    pub count: u64,
    /// A few of those lines.
    pub quotes: Vec<Quote>,
    /// The values that the log gives.
    pub facts: Vec<Fact>,
    /// Which programs write this message.
    pub known_from: Option<String>,
    /// The command that would settle it.
    pub next: Option<String>,
}

/// Part of a line of a log, with tokens and keys masked.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Quote {
    /// The name under which the log was given.
    pub file: String,
    /// The line's number, from 1.
    pub line: u64,
    /// The text.
    pub text: String,
}

/// Reads logs, and explains the failures in them. Give it both ends' logs, and the specific line wins.
///
/// ```
/// let mut explainer = pki_core::Explainer::new();
/// explainer.read("etcdctl", &b"authentication handshake failed: remote error: tls: bad certificate"[..])?;
/// assert!(!explainer.explain().decided);
///
/// explainer.read("etcd", &b"rejected connection: x509: certificate specifies an incompatible key usage"[..])?;
/// assert_eq!(explainer.explain().causes[0].rule, pki_core::Rule::EkuMissing);
/// # Ok::<(), pki_core::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Explainer {
    scanner: Scanner,
}

impl Explainer {
    /// One that has read nothing yet.
    pub fn new() -> Explainer {
        Explainer::default()
    }

    /// Streams one log, which may be gzip or UTF-16. `name` appears in quotes.
    ///
    /// # Errors
    /// If it cannot be read, is empty, or is not text.
    pub fn read(&mut self, name: &str, log: impl Read) -> Result<()> {
        self.scanner.file = name.into();
        match stream::read(log, &mut self.scanner).map_err(|why| Error::io(name, why))? {
            stream::Content::Text => Ok(()),
            stream::Content::Empty => Err(Error::input(format!("{name} is empty"))),
            stream::Content::Binary => {
                Err(Error::input(format!("{name} is not text; for a journal, pipe `journalctl` into kubepki")))
            }
        }
    }

    /// Explains from the logs alone.
    pub fn explain(&self) -> Explanation {
        self.assemble(&self.ranked(), |_, _| Vec::new())
    }

    /// Explains with a cluster's files too. Dates are judged as of the log, or else as of `now`.
    ///
    /// # Errors
    /// If the snapshot holds nothing of a cluster.
    pub fn explain_with(&self, snapshot: &Snapshot, now: Time) -> Result<Explanation> {
        let (cluster, ranked, around) = (Cluster::derive(snapshot), self.ranked(), &self.scanner.surroundings);
        let then = ranked.first().and_then(|first| first.time).or(around.time).unwrap_or(now);
        // A certificate that was issued after the log was written was not "not yet valid" then: it did not exist.
        let is_later = |leaf: &crate::Certificate| (then.plus_seconds(1)..=now).contains(&leaf.not_before());
        let is_outdated = cluster.credentials().filter_map(|own| own.leaf()).any(is_later)
            && ranked.first().is_some_and(|first| first.causes != [Rule::NotYetValid]);
        let options = CheckOptions { trust_clock: true, ..CheckOptions::at(if is_outdated { now } else { then }) };
        let analysis = Analysis::new(&cluster, &options, None)?;
        Ok(self.assemble(&ranked, |sighting, failure| {
            failure.facts.extend(is_outdated.then(|| Fact::new("files", "some are newer than the log, so they are judged as of today")));
            match join::select(&analysis, sighting, around) {
                Match::Findings(drafts) => drafts.into_iter().map(|draft| analysis.finding(draft, &HashMap::new())).map(cause_of).collect(),
                Match::Works if sighting.tier >= Tier::Vague && sighting.faulty_side().is_some() => {
                    let why = "this connection works by the files: a process may still hold an older certificate or CA, or the files were mended since";
                    failure.facts.push(Fact::new("files", why));
                    failure.next = Some("kubepki check --live".into());
                    [Rule::StaleCert].iter().chain(&sighting.causes).copied().map(Cause::new).collect()
                }
                _ => Vec::new(),
            }
        }))
    }

    fn ranked(&self) -> Vec<Sighting> {
        reason::rank(&self.scanner.sightings, &self.scanner.surroundings)
    }

    /// `from_files` may replace a failure's causes, and add to its description.
    fn assemble(
        &self,
        ranked: &[Sighting],
        from_files: impl Fn(&Sighting, &mut LoggedFailure) -> Vec<Cause>,
    ) -> Explanation {
        let mut explanation = Explanation { decided: false, causes: Vec::new(), failures: Vec::new() };
        for (index, sighting) in ranked.iter().enumerate() {
            let mut failure = sighting.describe(&self.scanner.surroundings);
            let mut causes = from_files(sighting, &mut failure);
            if causes.is_empty() {
                causes = sighting
                    .causes
                    .iter()
                    .map(|rule| Cause { path: sighting.path.clone(), ..Cause::new(*rule) })
                    .collect();
            }
            explanation.decided |= index == 0 && causes.len() == 1 && causes[0].rule != Rule::Unrecognised;
            explanation.causes.extend(causes.into_iter().map(|cause| Cause { failure: Some(index), ..cause }));
            explanation.failures.push(failure);
        }
        explanation
    }
}

fn cause_of(finding: Finding) -> Cause {
    Cause {
        node: Some(finding.node.clone()),
        path: finding.path.clone(),
        finding: Some(finding.clone()),
        ..Cause::new(finding.rule)
    }
}
