//! Lines that plainly report a failure which no signature knows.

use std::sync::LazyLock;

use regex::Regex;

use super::block::LogBlock;
use super::clients::LoggedClient;
use super::clues;
use super::event::LogEvent;
use super::servers::LoggedServer;
use super::signatures::{Direction, Tier};
use crate::check::Rule;
use crate::mask::pattern;

/// A known failure within this many lines is taken to be the same failure.
const NEARBY_LINES: usize = 2;
/// How long a result may be that Ansible prints over several lines.
const RESULT_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 12_000;
/// How much of the failure's message a quote centres on.
const MESSAGE_BYTES: usize = 120;

static EXPLICIT_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"FAILED!|UNREACHABLE!|(?:^|[ \]])[EF][01][0-9]{3} [0-9:]{8}|[0-9] [CE] \| |level"?[:=] ?"?(?:error|fatal|panic)|\[(?:ERROR|FATAL)|FATA\["#,
        r#"|(?i:(?:^|[\]:] )(?:error|fatal|panic|failed)(?:[:!]| to | execution| from | while )|: failed|^unable to |^cannot |^could not )"#,
        r"|Exception(?::| in)|^Traceback|^[A-Za-z.]+Error:|^curl: \([0-9]+\)|Failed with result|Job for .* failed|Failed to start|CrashLoopBackOff"
    ))
});
/// Many programs log these as warnings, or as information.
static TLS_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?:: |")(?:x509|tls): [a-z]{2,} |SSL routines"#,
        r"|(?i-u:(?:^|[ :])(?:certificate|handshake|tls|ssl)(?: [a-z]+){0,2} (?:failed|failure|error|mismatch|rejected|invalid|untrusted)\b)",
        r"|(?i-u:\b(?:invalid|untrusted|rejected|(?:failed|unable) to (?:verify|validate))(?: [a-z]+){0,2} certificate\b)",
    ))
});
static ABOUT_TLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^|[^/a-z_.-])(?:x509|tls|ssl|handshake|certificates?|credentials?|authenticat[a-z]*|dial tcp|connection error)(?:$|[^/a-z_.-]|\. )",
    )
});

/// A line on which a signature matched.
pub(super) struct KnownLine {
    pub index: usize,
    /// Healthy clusters log it too, so it explains nothing around it.
    pub is_noise: bool,
}

/// `known` is in the order of the lines.
pub(super) fn unknown_failures(
    block: &LogBlock,
    known: &[KnownLine],
) -> impl Iterator<Item = LogEvent> {
    (0..block.line_count()).filter_map(|index| unknown_failure(block, index, known))
}

fn unknown_failure(block: &LogBlock, index: usize, known: &[KnownLine]) -> Option<LogEvent> {
    let line = block.line(index);
    let is_error = EXPLICIT_FAILURE.is_match(line) && !clues::HARMLESS.is_match(line);
    // An Ansible task's title or command may speak of failed certificates, and nothing has failed.
    let is_of_ansible = line.contains("FAILED - RETRYING")
        || line.starts_with("TASK [")
        || line.contains(": [") && line.contains("=>");
    if !is_error && (is_of_ansible || !TLS_FAILURE.is_match(line)) {
        return None;
    }
    let ansible_ignores_it = block.line(index + 1).starts_with("...ignoring");
    let opens_result = line.ends_with('{') || (line.contains("FAILED! =>") && !line.ends_with('}'));
    let lines_after = if opens_result {
        RESULT_LINES
    } else {
        NEARBY_LINES
    };
    if ansible_ignores_it || is_explained(index, lines_after, known) {
        return None;
    }
    if opens_result && let Some(inner) = message_line(block, index) {
        return Some(event_of_line(block, inner));
    }
    Some(event_of_line(block, index))
}

fn is_explained(index: usize, lines_after: usize, known: &[KnownLine]) -> bool {
    let first_nearby = known.partition_point(|line| line.index + NEARBY_LINES < index);
    known[first_nearby..]
        .iter()
        .take_while(|line| line.index <= index + lines_after)
        .any(|line| line.index == index || !line.is_noise)
}

/// The line that says what happened, inside a result that starts at `header`.
fn message_line(block: &LogBlock, header: usize) -> Option<usize> {
    for key in ["stderr", "msg"] {
        let length_if_empty = key.len() + r#""": """#.len();
        for index in header..header + RESULT_LINES {
            let line = block.line(index);
            if line.trim_start_matches('"').starts_with(key) && line.len() > length_if_empty {
                return Some(index);
            }
        }
    }
    None
}

fn event_of_line(block: &LogBlock, index: usize) -> LogEvent {
    let line = block.line(index);
    let line = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
    let start = message_start(line);
    // In Ansible's result, the keys `stdout` and `start` follow the message.
    let message = line[start..].split(r#"", "st"#).next().unwrap_or("");
    let rule = if ABOUT_TLS.is_match(message) {
        Rule::Unrecognised
    } else {
        Rule::NotPki
    };

    let offset = block.line_range(index).start;
    let end = line.ceil_char_boundary(start + MESSAGE_BYTES);
    let mut event = LogEvent::new(Tier::Unknown, Direction::Neither, &[rule]);
    event.quotes = vec![block.quote(
        index,
        offset..offset + line.len(),
        offset + start..offset + end,
    )];
    event.time = clues::time(line);
    if rule == Rule::Unrecognised {
        event.endpoint = clues::endpoint(message, "");
        let endpoint = event.endpoint.as_ref();
        event.server = LoggedServer::dialled(message, endpoint);
        event.client = LoggedClient::writing(message, "", event.server, endpoint);
    }
    event
}

/// In Ansible's result the command comes first, and names certificates whatever went wrong.
fn message_start(line: &str) -> usize {
    const STDERR: &str = r#""stderr": ""#;
    if let Some(start) = line.find(STDERR)
        && !line[start + STDERR.len()..].starts_with('"')
    {
        return start;
    }
    line.find(r#""msg": ""#).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn causes(log: &str, known: &[KnownLine]) -> Vec<Rule> {
        let block = LogBlock::new("log", 1, log);
        unknown_failures(&block, known)
            .flat_map(|event| event.causes)
            .collect()
    }

    #[test]
    fn the_message_and_not_the_command_says_whether_it_is_about_tls() {
        let result = |stderr| {
            format!(
                r#"fatal: [a]: FAILED! => {{"cmd": "openssl x509 -in a", "stderr": "{stderr}"}}"#
            )
        };
        assert_eq!(causes(&result("out of tea"), &[]), [Rule::NotPki]);
        assert_eq!(causes(&result("odd handshake"), &[]), [Rule::Unrecognised]);
    }

    #[test]
    fn a_result_over_several_lines_is_quoted_by_its_message() {
        let log = "fatal: [a]: FAILED! => {\n\"stderr\": \"\"\n\"msg\": \"out of tea\"\n}";
        let block = LogBlock::new("log", 1, log);
        let event = unknown_failures(&block, &[]).next().unwrap();
        assert_eq!(event.quotes[0].line, 3);
    }

    #[test]
    fn a_failure_of_tls_counts_at_any_level_and_no_other_warning_does() {
        assert_eq!(
            causes("level=warn msg=peer certificate pin mismatch", &[]),
            [Rule::Unrecognised]
        );
        assert_eq!(
            causes("I0101 10:00:00 dial: tls: something new", &[]),
            [Rule::Unrecognised]
        );
        assert_eq!(causes("level=warn error: disk is slow", &[]), []);
        assert_eq!(
            causes("level=info loaded the TLS certificate, errors: 0", &[]),
            []
        );
    }

    #[test]
    fn ignored_and_retried_tasks_are_no_failures() {
        assert_eq!(causes("fatal: [a]: FAILED! => {}\n...ignoring", &[]), []);
        assert_eq!(causes("FAILED - RETRYING: error: not yet", &[]), []);
    }

    #[test]
    fn a_known_failure_nearby_explains_it_but_noise_does_not() {
        let beside = |index, is_noise| causes("Error: odd\n\n\n", &[KnownLine { index, is_noise }]);
        assert_eq!(beside(2, false), []);
        assert_eq!(beside(3, false), [Rule::NotPki]);
        assert_eq!(beside(2, true), [Rule::NotPki]);
    }
}
