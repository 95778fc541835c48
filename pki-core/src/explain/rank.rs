//! Orders a log's failures: the specific line wins over the vague one, and a cause over its consequence.

use std::cmp::Reverse;

use super::context::LogContext;
use super::event::{LogEvent, LoggedValue};
use super::signatures::{Direction, Tier};
use crate::check::Rule;
use crate::time::Time;
use crate::x509::Certificate;

/// An event takes no further quote from those that it explains once it has this many.
const MAX_MERGED_QUOTES: usize = 4;

/// The failures that remain once each has absorbed what it explains, likeliest cause first.
pub(super) fn rank(logged: &[LogEvent], context: &LogContext) -> Vec<LogEvent> {
    let mut events = logged.to_vec();
    for event in &mut events {
        narrow_causes(event, context);
    }
    events.sort_by_key(|event| Reverse(EventRank::of(event)));

    let mut kept: Vec<LogEvent> = Vec::new();
    for event in events {
        match kept.iter_mut().find(|better| explains(better, &event)) {
            Some(better) => absorb(better, event),
            None => kept.push(event),
        }
    }
    // Noise outranks an unknown failure, but not a fatal one.
    if logged.iter().any(is_unknown_and_fatal) {
        kept.sort_by_key(|event| event.tier == Tier::Noise);
    }
    kept
}

/// The greater comes first. The fields are compared in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EventRank {
    tier: Tier,
    has_one_cause: bool,
    /// Of the unknown failures, those that speak of TLS come first.
    is_unrecognised: bool,
    /// Counts are compared by their power of four, so that events of about the same count stay in the log's order.
    frequency: u32,
}

impl EventRank {
    fn of(event: &LogEvent) -> EventRank {
        // "Unknown authority" gives way only on a line that says more. Alone, it is as good as any reason.
        let tier = match (event.tier, event.direction) {
            (Tier::Outer, Direction::Refusing) => Tier::Specific,
            (tier, _) => tier,
        };
        EventRank {
            tier,
            has_one_cause: event.causes.len() == 1,
            is_unrecognised: event.is_only(Rule::Unrecognised),
            frequency: event.count.ilog(4),
        }
    }
}

fn is_unknown_and_fatal(event: &LogEvent) -> bool {
    event.tier == Tier::Unknown && event.quotes[0].text.to_lowercase().contains("fatal")
}

/// Whether `other` is only another view of `better`, or its consequence.
fn explains(better: &LogEvent, other: &LogEvent) -> bool {
    let other_allows = |rule: &Rule| {
        // Go reports a weak signature as an unknown authority.
        other.causes.contains(rule)
            || (*rule == Rule::WeakAlgorithm && other.causes.contains(&Rule::UnknownAuthority))
    };
    let is_compatible = better.may_share_server(other) && better.causes.iter().all(other_allows);
    let is_narrower = better.causes.len() < other.causes.len();
    let has_same_causes = better.causes == other.causes;
    match other.tier {
        Tier::Specific | Tier::Outer => {
            let is_other_end = better.direction != other.direction;
            better.path == other.path && is_compatible && (is_narrower || is_other_end)
        }
        Tier::Vague => is_compatible && (has_same_causes || is_narrower),
        Tier::Elsewhere => false,
        Tier::Wrapper => better.tier > Tier::Wrapper,
        Tier::Transport | Tier::Noise | Tier::Unknown => has_same_causes,
    }
}

fn absorb(better: &mut LogEvent, other: LogEvent) {
    better.count += other.count;
    // Below this tier, the event may be about any connection.
    if other.tier < Tier::Vague {
        return;
    }
    better.learn_ends(&other);
    if better.quotes.len() < MAX_MERGED_QUOTES {
        better.quotes.extend(other.quotes.into_iter().next());
    }
}

/// Uses what the rest of the log holds: the client's flags, and embedded certificates.
fn narrow_causes(event: &mut LogEvent, context: &LogContext) {
    if event.causes.len() < 2 || event.tier < Tier::Vague {
        return;
    }
    // The client was given a certificate, so it is least likely that it sent none.
    if context.cert.is_some() && !event.by_server {
        event.causes.sort_by_key(|rule| *rule == Rule::NoClientCert);
    }
    let time = event.time.or(context.time);
    // Only the first certificate with a fault is considered.
    for cert in &context.certificates {
        if let Some(rule) = visible_fault(cert, time, &context.certificates) {
            if event.causes.contains(&rule) {
                event.causes = vec![rule];
                event.values.push(LoggedValue::Embedded(cert.clone()));
            }
            return;
        }
    }
}

/// What is wrong with a certificate by the log's time and by the CAs that the log prints too.
fn visible_fault(cert: &Certificate, time: Option<Time>, printed: &[Certificate]) -> Option<Rule> {
    if let Some(time) = time {
        if cert.not_after() < time {
            return Some(Rule::Expired);
        }
        // The log's time may be a local one, and so be off by up to a day.
        if cert.not_before() > time.plus_days(1) {
            return Some(Rule::NotYetValid);
        }
    }
    let has_issuers_name =
        |ca: &&Certificate| ca.is_ca() && ca.subject_name() == cert.issuer_name();
    let namesakes: Vec<&Certificate> = printed.iter().filter(has_issuers_name).collect();
    if namesakes.is_empty() || namesakes.iter().any(|ca| cert.is_issued_by(ca)) {
        return None;
    }
    Some(Rule::UnknownAuthority)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::scan::LogScanner;
    use crate::x509::fixtures;

    fn ranked(log: &str) -> Vec<LogEvent> {
        let mut scanner = LogScanner::default();
        scanner.scan(log, 1);
        rank(&scanner.events, &scanner.context)
    }

    #[test]
    fn the_reason_absorbs_the_refusal_and_the_timeout() {
        let events = ranked(
            "https://e9:2379: context deadline exceeded\nhttps://e1:2379: tls: bad certificate\n\
             rejected connection: certificate specifies an incompatible key usage",
        );
        assert_eq!(events.len(), 1);
        assert_eq!(events[0].causes, [Rule::EkuMissing]);
        assert_eq!(events[0].count, 3);
        assert_eq!(events[0].endpoint.as_ref().unwrap().address(), "e1:2379");
    }

    #[test]
    fn noise_gives_way_only_to_a_fatal_failure() {
        let first_cause =
            |level| ranked(&format!("clock difference against peer\n{level}: odd"))[0].causes[0];
        assert_eq!(first_cause("error"), Rule::ClockSkew);
        assert_eq!(first_cause("fatal"), Rule::NotPki);
    }

    #[test]
    fn certificates_in_the_log_settle_a_bare_refusal() {
        let leaf = fixtures::server(&fixtures::root("ca"), &[]).to_pem();
        let other_ca = fixtures::root("ca").certificate().to_pem();
        let causes = |log: String| ranked(&log).remove(0).causes;
        assert_eq!(
            causes(format!("{leaf}2032-01-01 00:00:00 tls: bad certificate")),
            [Rule::Expired]
        );
        assert_eq!(
            causes(format!("{leaf}{other_ca}tls: bad certificate")),
            [Rule::UnknownAuthority]
        );
    }
}
