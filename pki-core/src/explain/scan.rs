//! Collects the failures of a log block by block, and folds repeats.

use super::block::LogBlock;
use super::context::LogContext;
use super::event::{LogEvent, LoggedValue};
use super::explanation::Quote;
use super::interpret::interpret;
use super::matcher::find_signatures;
use super::signatures::Tier;
use super::unknown::{KnownLine, unknown_failures};
use crate::x509::Host;

const MAX_EVENTS: usize = 500;
// How much the repeats of an event may add to it.
const MAX_QUOTES: usize = 3;
const MAX_VALUES: usize = 6;

#[derive(Debug, Default)]
pub(super) struct LogScanner {
    /// The name of the log that is being read.
    pub file: String,
    pub events: Vec<LogEvent>,
    pub context: LogContext,
}

struct EventOnLine {
    line_index: usize,
    event: LogEvent,
}

impl LogScanner {
    /// Returns the indices of the events that these lines counted towards.
    pub fn scan(&mut self, lines: &str, first_line_number: u64) -> Vec<usize> {
        let block = LogBlock::new(&self.file, first_line_number, lines);
        self.context.add(&block.text);
        let mut matched = Vec::new();
        for found in find_signatures(&block.text) {
            if let Some(event) = interpret(&block, &found) {
                let line_index = block.line_at(found.span.start);
                matched.push(EventOnLine { line_index, event });
            }
        }

        let mut counted = Vec::new();
        let mut known_lines = Vec::new();
        for on_one_line in matched.chunk_by(|a, b| a.line_index == b.line_index) {
            for event in most_telling(on_one_line) {
                counted.extend(record(&mut self.events, event.clone()));
            }
            known_lines.push(KnownLine {
                index: on_one_line[0].line_index,
                is_noise: on_one_line
                    .iter()
                    .all(|found| found.event.tier <= Tier::Noise),
            });
        }
        for event in unknown_failures(&block, &known_lines) {
            counted.extend(record(&mut self.events, event));
        }
        counted
    }

    /// Counts a line that is known to repeat these events, without reading it.
    pub fn count_again(&mut self, events: &[usize]) {
        for index in events {
            self.events[*index].count += 1;
        }
    }
}

/// Of the events on one line, those of the highest tier, and each list of causes once.
fn most_telling(on_one_line: &[EventOnLine]) -> Vec<&LogEvent> {
    let highest = on_one_line.iter().map(|found| found.event.tier).max();
    let mut kept: Vec<&LogEvent> = Vec::new();
    for EventOnLine { event, .. } in on_one_line {
        let is_repeat = kept.iter().any(|earlier| earlier.causes == event.causes);
        if Some(event.tier) == highest && !is_repeat {
            kept.push(event);
        }
    }
    kept
}

/// Returns the index of the event that `new` counts towards, unless there is no room for it.
fn record(events: &mut Vec<LogEvent>, new: LogEvent) -> Option<usize> {
    if let Some(index) = events.iter().position(|old| is_same_failure(old, &new)) {
        add_repeat(&mut events[index], new);
        return Some(index);
    }
    if events.len() == MAX_EVENTS {
        return None;
    }
    events.push(new);
    Some(events.len() - 1)
}

fn is_same_failure(a: &LogEvent, b: &LogEvent) -> bool {
    // A client on loopback is often the server itself, which makes it another failure.
    let is_from_loopback = |event: &LogEvent| event.source.as_ref().map(Host::is_loopback);
    a.tier == b.tier
        && a.direction == b.direction
        && a.by_server == b.by_server
        && a.may_share_server(b)
        && a.causes == b.causes
        && a.path == b.path
        && is_from_loopback(a) == is_from_loopback(b)
}

fn add_repeat(event: &mut LogEvent, repeat: LogEvent) {
    event.count += 1;
    let has_other_ends = event.endpoint != repeat.endpoint || event.source != repeat.source;
    event.learn_ends(&repeat);
    for quote in repeat.quotes {
        let tells_more =
            has_other_ends || (event.tier == Tier::Unknown && has_new_shape(&quote, &event.quotes));
        let is_quoted = event.quotes.iter().any(|old| old.text == quote.text);
        if tells_more && !is_quoted && event.quotes.len() < MAX_QUOTES {
            event.quotes.push(quote);
        }
    }
    for value in repeat.values {
        let is_further_name =
            matches!(value, LoggedValue::NotValidFor(_)) && !event.values.contains(&value);
        if is_further_name && event.values.len() < MAX_VALUES {
            event.values.push(value);
        }
    }
}

fn has_new_shape(quote: &Quote, earlier: &[Quote]) -> bool {
    fn shape(quote: &Quote) -> impl Iterator<Item = u8> {
        quote.text.bytes().filter(|byte| is_part_of_shape(*byte))
    }
    earlier.iter().all(|old| shape(old).ne(shape(quote)))
}

/// Repeats of a line differ in times, addresses and hexadecimal identifiers. The bytes above `f` are in none of
/// those, so they make a line's shape.
pub(super) fn is_part_of_shape(byte: u8) -> bool {
    byte > b'f'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::Rule;
    use crate::explain::signatures::SIGNATURES;

    fn events(log: &str) -> Vec<LogEvent> {
        let mut scanner = LogScanner::default();
        scanner.scan(log, 1);
        scanner.events
    }

    #[test]
    fn every_signature_explains_its_example() {
        for signature in SIGNATURES {
            let example = signature.example;
            let is_this_row = find_signatures(example)
                .iter()
                .any(|found| found.signature.wordings == signature.wordings);
            assert!(is_this_row, "no wording of its row is in: {example}");
            let first_causes: Vec<Rule> = events(example)
                .iter()
                .map(|event| event.causes[0])
                .collect();
            assert_eq!(first_causes, signature.causes[..1], "{example}");
        }
    }

    #[test]
    fn only_the_highest_tier_of_a_line_counts() {
        let found =
            events("context deadline exceeded: unknown authority: insecure algorithm SHA1-RSA");
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].causes, [Rule::WeakAlgorithm]);
    }

    #[test]
    fn repeats_are_counted_and_quoted_only_for_a_new_endpoint() {
        let line = |time, host| format!("{time} Get https://{host}:2379: tls: bad certificate\n");
        let found = events(&[line(1, "e1"), line(2, "e1"), line(3, "e2")].concat());
        assert_eq!(found.len(), 1);
        assert_eq!(found[0].count, 3);
        let quoted: Vec<u64> = found[0].quotes.iter().map(|quote| quote.line).collect();
        assert_eq!(quoted, [1, 3]);
    }
}
