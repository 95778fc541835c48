//! Reads logs, and puts their explanation together.

use std::io::Read;

use super::describe::describe;
use super::event::LogEvent;
use super::explanation::{Cause, Explanation, LoggedFailure};
use super::rank::rank;
use super::scan::LogScanner;
use super::signatures::Tier;
use super::stream::{self, InputKind};
use super::{advice, join};
use crate::check::{Analysis, CheckOptions, Fact, Rule, objects};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;
use crate::time::Time;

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
    scanner: LogScanner,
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
        match stream::read(log, &mut self.scanner).map_err(|why| Error::from_io(name, why))? {
            InputKind::Text => Ok(()),
            InputKind::Empty => Err(Error::input(format!("{name} is empty"))),
            InputKind::Binary => Err(Error::input(format!(
                "{name} is not text; for a journal, pipe `journalctl` into kubepki"
            ))),
        }
    }

    /// Explains from the logs alone.
    pub fn explain(&self) -> Explanation {
        self.assemble(&self.ranked_events(), |event, _| causes_in_log(event))
    }

    /// Explains with a cluster's files too. Dates are judged as of the log, or else as of `now`.
    ///
    /// # Errors
    /// If the snapshot holds nothing of a cluster.
    pub fn explain_with(&self, snapshot: &Snapshot, now: Time) -> Result<Explanation> {
        let cluster = Cluster::derive(snapshot);
        let events = self.ranked_events();
        let event_time = events.first().and_then(|likeliest| likeliest.time);
        let log_time = event_time.or(self.scanner.context.time).unwrap_or(now);
        // A certificate that starts after the log was written did not exist then, unless the log says just that.
        let files_are_newer = events
            .first()
            .is_some_and(|likeliest| !likeliest.is_only(Rule::NotYetValid))
            && has_leaf_issued_between(&cluster, log_time, now);
        let options = CheckOptions {
            trust_clock: true,
            ..CheckOptions::at(if files_are_newer { now } else { log_time })
        };
        let of_objects = objects::beside(&cluster);
        let inside = of_objects.as_ref().map(Cluster::derive);
        let mut analyses = Vec::new();
        if inside.is_none() || !snapshot.nodes.is_empty() {
            analyses.push(Analysis::new(&cluster, &options, None)?);
        }
        if let Some(inside) = &inside {
            // Objects are often mended after a log was written, and keep no trace of when.
            let today = CheckOptions {
                at: now,
                ..options.clone()
            };
            match Analysis::new(inside, &today, None) {
                Ok(analysis) => analyses.push(analysis),
                Err(error) if analyses.is_empty() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(self.assemble(&events, |event, failure| {
            if files_are_newer {
                let note = "some are newer than the log, so they are judged as of today";
                failure.facts.push(Fact::new("files", note));
            }
            self.causes_in_files(&analyses, event, failure)
        }))
    }

    fn ranked_events(&self) -> Vec<LogEvent> {
        rank(&self.scanner.events, &self.scanner.context)
    }

    /// `find_causes` may also add to the description of the failure.
    fn assemble(
        &self,
        events: &[LogEvent],
        find_causes: impl Fn(&LogEvent, &mut LoggedFailure) -> Vec<Cause>,
    ) -> Explanation {
        let mut explanation = Explanation {
            decided: false,
            causes: Vec::new(),
            failures: Vec::new(),
        };
        for (index, event) in events.iter().enumerate() {
            let mut failure = describe(event, &self.scanner.context);
            let causes = find_causes(event, &mut failure);
            if index == 0
                && let [only] = &causes[..]
            {
                explanation.decided = only.rule != Rule::Unrecognised;
            }
            for mut cause in causes {
                cause.failure = Some(index);
                explanation.causes.push(cause);
            }
            explanation.failures.push(failure);
        }
        explanation
    }

    /// Where the files say nothing, the log's causes stand.
    fn causes_in_files(
        &self,
        analyses: &[Analysis],
        event: &LogEvent,
        failure: &mut LoggedFailure,
    ) -> Vec<Cause> {
        let certificate_was_refused = event.tier >= Tier::Vague && event.faulty_side().is_some();
        let all = analyses.iter().map(|analysis| {
            (
                analysis,
                join::evidence(analysis, event, &self.scanner.context),
            )
        });
        let best = all
            .rev()
            .max_by_key(|(_, it)| (!it.findings.is_empty(), it.is_pinned && it.links_work));
        let Some((analysis, evidence)) = best else {
            return causes_in_log(event);
        };
        let mut note = |text: &str| failure.facts.push(Fact::new("files", text));
        if !evidence.findings.is_empty() {
            let findings = evidence.findings.iter();
            let mut causes: Vec<Cause> = findings
                .map(|diagnostic| Cause::from_finding(analysis.finding(diagnostic)))
                .collect();
            if !evidence.is_pinned {
                note(
                    "they have a fault that fits, but the log does not show that it is about that connection",
                );
                causes.extend(causes_in_log(event));
            }
            return causes;
        }
        if evidence.links_work && evidence.is_pinned && certificate_was_refused {
            note(
                "this connection works by the files: a process may still hold an older certificate or CA, \
                  or the files were mended since",
            );
            failure.next = Some("kubepki check --live".into());
            let mut causes = vec![Cause::new(Rule::StaleCert)];
            causes.extend(event.causes.iter().copied().map(Cause::new));
            return causes;
        }
        if event.leaves_the_nodes() {
            note("they do not explain this: one end of the connection may lie outside them");
        } else if !event.is_only(Rule::NotPki) {
            note("they do not explain this");
        }
        causes_in_log(event)
    }
}

fn causes_in_log(event: &LogEvent) -> Vec<Cause> {
    let mut causes = Vec::new();
    for &rule in &event.causes {
        let fix = match event.causes.len() {
            1 => Some(advice::fix(event, rule)),
            _ => advice::particular_fix(event, rule),
        };
        causes.push(Cause {
            path: event.path.clone(),
            fix,
            ..Cause::new(rule)
        });
    }
    causes
}

fn has_leaf_issued_between(cluster: &Cluster, after: Time, until: Time) -> bool {
    cluster
        .credentials()
        .filter_map(|credential| credential.leaf())
        .any(|leaf| after < leaf.not_before() && leaf.not_before() <= until)
}
