//! Finds the failures in a block of log text, and folds repeats.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;

use super::clues::{self, Surroundings, first_group};
use super::signatures::{CLIENT_FAULTS, Direction, SERVER_FAULTS, SIGNATURES, Signature, Tier, Values};
use super::{Quote, clean};
use crate::config::url::Url;
use crate::mask::{self, pattern};
use crate::x509::Host;
use crate::{Fact, Rule, Time};

const MAX_SIGHTINGS: usize = 500;
const MAX_QUOTES: usize = 3;
/// How far from a message its values are looked for.
const CONTEXT: usize = 1_500;

static WORDINGS: LazyLock<(Option<AhoCorasick>, Vec<&'static Signature>)> = LazyLock::new(|| {
    let squeeze = |wording: &str| {
        wording.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect::<Vec<_>>()
    };
    let (wordings, rows): (Vec<_>, Vec<_>) =
        SIGNATURES.iter().flat_map(|row| row.wordings.split(" | ").map(move |wording| (squeeze(wording), row))).unzip();
    (AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(wordings).ok(), rows)
});
static EXPLICIT_FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"FAILED!|UNREACHABLE!|(?:^|[ \]])[EF][01][0-9]{3} [0-9:]{8}|[0-9] [CE] \| |level"?[:=] ?"?(?:error|fatal|panic)|\[(?:ERROR|FATAL)|FATA\["#,
        r#"|(?i:(?:^|[\]:] )(?:error|fatal|panic|failed)(?:[:!]| to | execution| from | while )|: failed|^unable to |^cannot |^could not )"#,
        r"|Exception(?::| in)|^Traceback|^[A-Za-z.]+Error:|^curl: \([0-9]+\)|Failed with result|Job for .* failed|Failed to start|CrashLoopBackOff"
    ))
});
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"FAILED - RETRYING|via ssh: OpenSSH|(?:^|[ \]])[IW][01][0-9]{3} [0-9:]{8}|[0-9] [DINW] \| |level"?[:=] ?"?(?:info|debug|warn)"#,
    )
});
static ABOUT_TLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^|[^/a-z_.-])(?:x509|tls|ssl|handshake|certificates?|credentials?|authenticat[a-z]*|dial tcp|connection error)(?:$|[^/a-z_.-]|\. )",
    )
});

/// One failure, however often it was logged.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    pub tier: Tier,
    pub direction: Direction,
    pub causes: Vec<Rule>,
    /// A server wrote it, about a connection that it accepted.
    pub by_server: bool,
    pub endpoint: Option<Url>,
    pub source: Option<Host>,
    pub path: Option<String>,
    pub missing_name: Option<Host>,
    pub writer: Option<String>,
    pub time: Option<Time>,
    pub facts: Vec<Fact>,
    pub quotes: Vec<Quote>,
    pub count: u64,
    pub known_from: &'static str,
}

#[derive(Debug, Default)]
pub(super) struct Scanner {
    pub file: String,
    pub sightings: Vec<Sighting>,
    pub surroundings: Surroundings,
}

impl Scanner {
    /// Returns the sightings that the block added to.
    pub fn block(&mut self, raw: &str, first_line: u64) -> Vec<usize> {
        let (mut text, mut lines) = (String::with_capacity(raw.len()), Vec::new());
        for line in raw.split('\n') {
            let start = text.len();
            text += &clean::line(line);
            lines.push(start..text.len());
            text.push(' ');
        }
        self.surroundings.note(&text);
        let line_of = |at: usize| lines.partition_point(|line| line.end < at).min(lines.len() - 1);
        let mut found = Vec::new();
        for (row, span) in matches(&text) {
            let (first, last) = (line_of(span.start), line_of(span.end));
            let (start, end) =
                (lines[first].start.max(span.start.saturating_sub(CONTEXT)), lines[last].end.min(span.end + CONTEXT));
            let (start, end) = (text.ceil_char_boundary(start), text.floor_char_boundary(end));
            if let Some(mut sighting) = interpret(row, &text, start..end, span.clone()) {
                sighting.quotes.push(self.quote(first_line + first as u64, &text, start..end, span));
                found.push((first, sighting));
            }
        }
        let mut touched = Vec::new();
        for of_line in found.chunk_by(|a, b| a.0 == b.0) {
            let best = of_line.iter().map(|(_, sighting)| sighting.tier).max();
            let mut kept: Vec<&Sighting> = Vec::new();
            for (_, sighting) in of_line.iter().filter(|(_, sighting)| Some(sighting.tier) == best) {
                kept.extend(Some(sighting).filter(|_| kept.iter().all(|earlier| earlier.causes != sighting.causes)));
            }
            touched.extend(kept.into_iter().filter_map(|sighting| self.fold(sighting.clone())));
        }
        // A failure that no signature knows is its own story only away from those that one does.
        let known: Vec<_> =
            found.iter().filter(|(_, sighting)| sighting.tier > Tier::Noise).map(|(line, _)| *line).collect();
        for (index, line) in
            lines.iter().map(|line| &text[line.clone()]).enumerate().filter(|(_, line)| EXPLICIT_FAILURE.is_match(line))
        {
            let reach = if line.ends_with('{') || line.contains("FAILED! =>") && !line.ends_with('}') { 60 } else { 2 };
            let is_told =
                known.get(known.partition_point(|own| own + 2 < index)).is_some_and(|own| *own <= index + reach);
            let is_ignored = lines.get(index + 1).is_some_and(|next| text[next.clone()].starts_with("...ignoring"));
            if !is_told
                && !is_ignored
                && !HARMLESS.is_match(line)
                && found.binary_search_by_key(&index, |(line, _)| *line).is_err()
            {
                let number = telling_line(&text, &lines, index, reach);
                touched.extend(self.unknown(first_line + number as u64, &text, lines[number].clone()));
            }
        }
        touched
    }

    pub fn repeat(&mut self, sightings: &[usize]) {
        sightings.iter().for_each(|index| self.sightings[*index].count += 1);
    }

    fn unknown(&mut self, number: u64, block: &str, place: Range<usize>) -> Option<usize> {
        let line = &block[place.clone()];
        let line = &line[..line.floor_char_boundary(8 * CONTEXT)];
        // In Ansible's result the command comes first, and names certificates whatever went wrong.
        let said = ["\"stderr\": \"", "\"msg\": \""]
            .iter()
            .filter_map(|key| line.find(key))
            .find(|at| !line[*at..].starts_with("\"stderr\": \"\""))
            .unwrap_or(0);
        let told = line[said..].split("\", \"st").next().unwrap_or("");
        let rule = if ABOUT_TLS.is_match(told) { Rule::Unrecognised } else { Rule::NotPki };
        let span = place.start + said..place.start + line.ceil_char_boundary(said + 120);
        let quotes = vec![self.quote(number, block, place.start..place.start + line.len(), span)];
        self.fold(Sighting { quotes, time: clues::time(line), ..Sighting::new(Tier::Unknown, Direction::Own, &[rule]) })
    }

    /// The words around `span`, within the line at `place`. The lines around it may name a secret that it holds.
    fn quote(&self, line: u64, block: &str, place: Range<usize>, span: Range<usize>) -> Quote {
        let text = &block[place.clone()];
        let comments = mask::comments(block, place.clone(), span.start);
        let span = span.start - place.start..span.end - place.start;
        let start = text[..text.floor_char_boundary(span.start.saturating_sub(70))].rfind(' ').map_or(0, |at| at + 1);
        let end = text.ceil_char_boundary(span.end + 150);
        let end = text[end..].find(' ').map_or(text.len(), |at| end + at);
        let masked: String =
            mask::excerpt(block, place.start + start..place.start + end, comments).chars().take(500).collect();
        Quote {
            file: self.file.clone(),
            line,
            text: format!("{}{masked}{}", if start > 0 { "…" } else { "" }, if end < text.len() { "…" } else { "" }),
        }
    }

    fn fold(&mut self, new: Sighting) -> Option<usize> {
        let is_loopback = |sighting: &Sighting| sighting.source.as_ref().map(Host::is_loopback);
        let is_same = |old: &Sighting| {
            (old.tier, old.direction, old.by_server, &old.causes, &old.path)
                == (new.tier, new.direction, new.by_server, &new.causes, &new.path)
                && is_loopback(old) == is_loopback(&new)
        };
        let Some(index) = self.sightings.iter().position(is_same) else {
            self.sightings.extend(Some(new).filter(|_| self.sightings.len() < MAX_SIGHTINGS));
            return Some(self.sightings.len() - 1).filter(|last| *last < MAX_SIGHTINGS - 1);
        };
        let old = &mut self.sightings[index];
        old.count += 1;
        let letters = |quote: &Quote| quote.text.bytes().filter(|byte| *byte > b'f').collect::<Vec<_>>();
        let is_news = old.endpoint != new.endpoint
            || old.source != new.source
            || old.tier == Tier::Unknown && old.quotes.iter().all(|own| letters(own) != letters(&new.quotes[0]));
        if old.quotes.len() < MAX_QUOTES && is_news && old.quotes.iter().all(|own| own.text != new.quotes[0].text) {
            old.quotes.extend(new.quotes);
        }
        old.facts.extend(
            new.facts
                .into_iter()
                .filter(|fact| fact.label == "not for" && old.facts.len() < 6 && !old.facts.contains(fact))
                .collect::<Vec<_>>(),
        );
        old.endpoint = old.endpoint.take().or(new.endpoint);
        Some(index)
    }
}

impl Sighting {
    fn new(tier: Tier, direction: Direction, causes: &[Rule]) -> Sighting {
        let (endpoint, source, path, missing_name, writer, time, facts, quotes) = Default::default();
        Sighting {
            tier,
            direction,
            causes: causes.into(),
            by_server: false,
            endpoint,
            source,
            path,
            missing_name,
            writer,
            time,
            facts,
            quotes,
            count: 1,
            known_from: "",
        }
    }
}

/// Where a failure's header only opens a block, the line inside it that says what happened.
fn telling_line(text: &str, lines: &[Range<usize>], index: usize, reach: usize) -> usize {
    let block = lines.iter().enumerate().skip(index).take(reach).map(|(number, line)| (number, &text[line.clone()]));
    let has_key = |key: &'static str| {
        move |(_, line): &(usize, &str)| line.trim_start_matches('"').starts_with(key) && line.len() > key.len() + 6
    };
    let inside = block.clone().find(has_key("stderr")).or_else(|| block.clone().find(has_key("msg")));
    inside.filter(|_| reach > 2).map_or(index, |(number, _)| number)
}

fn matches(text: &str) -> Vec<(&'static Signature, Range<usize>)> {
    let (finder, rows) = &*WORDINGS;
    let letters = text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_alphanumeric());
    let (places, squeezed): (Vec<u32>, Vec<u8>) =
        letters.map(|(at, byte)| (at as u32, byte.to_ascii_lowercase())).unzip();
    let is_edge =
        |at: Option<usize>| at.and_then(|at| text.as_bytes().get(at)).is_none_or(|byte| !byte.is_ascii_alphanumeric());
    let found = finder.iter().flat_map(|finder| finder.find_iter(&squeezed));
    let spans = found.map(|found| {
        (rows[found.pattern().as_usize()], places[found.start()] as usize..places[found.end() - 1] as usize + 1)
    });
    spans.filter(|(_, span)| is_edge(span.start.checked_sub(1)) && is_edge(Some(span.end))).collect()
}

/// Reads the values around a match. `None` if they show that it is no failure.
fn interpret(row: &Signature, text: &str, line: Range<usize>, span: Range<usize>) -> Option<Sighting> {
    let (whole, before, after, matched) =
        (&text[line.clone()], &text[line.start..span.start], &text[span.end..line.end], &text[span.clone()]);
    // Values may have been wrapped onto the next lines.
    let onward = &text[span.start..text.floor_char_boundary(span.end + 2 * CONTEXT)];
    let mut found = Sighting { known_from: row.source, ..Sighting::new(row.tier, row.direction, row.causes) };
    found.by_server = clues::SERVER_SIDE.is_match(whole);
    found.source = first_group(&clues::SOURCE, whole).map(Host::parse);
    found.endpoint = clues::endpoint(before, after).filter(|_| !found.by_server);
    found.writer = first_group(&clues::WRITER, whole).map(String::from);
    found.time = clues::time(whole);
    let is_prose = match matched.to_ascii_lowercase().as_str() {
        "eof" => {
            matched != "EOF"
                || !before.trim_end_matches('"').ends_with([':', '(', ' ', '='])
                || before.contains("<<")
                || before.is_empty()
        }
        "unauthorized" => {
            !matched.starts_with('U') || before.contains("pull") || after.starts_with(": authentication required")
        }
        "unexpected eof" => after.starts_with(" while looking") || before.contains("tar:"),
        // Ansible tries sftp first, and goes on without it.
        _ => before.ends_with("stat remote file: "),
    };
    if is_prose {
        return None;
    }
    match row.values {
        Values::None => {}
        Values::Dates => {
            let dates = clues::DATES
                .captures(onward)
                .filter(|dates| dates.get(0).is_some_and(|all| all.start() < matched.len() + 8));
            if let Some(dates) = dates {
                let is_past = &dates[2] == "after";
                found.causes = vec![if is_past { Rule::Expired } else { Rule::NotYetValid }];
                found.time = dates[1].parse().ok().or(found.time);
                let limit =
                    dates.get(3).and_then(|limit| limit.as_str().trim_end_matches(['.', ':']).parse::<Time>().ok());
                let told = limit
                    .zip(found.time)
                    .map(|(limit, then)| format!("{limit}, {} by the verifier's clock", limit.relative_to(then)));
                found.facts.extend(told.map(|told| Fact::new(if is_past { "ended" } else { "starts" }, told)));
            }
        }
        Values::Names => {
            let from = text.floor_char_boundary(span.start.saturating_sub(120).max(line.start));
            let names = clues::NAMES.captures(if matched.contains("IP") { &text[from..span.end] } else { onward });
            found.missing_name = names
                .as_ref()
                .and_then(|names| names.iter().skip(2).flatten().next())
                .map(|name| Host::parse(name.as_str()));
            found.facts.extend(names.and_then(|names| Some(Fact::new("valid for", names.get(1)?.as_str()))));
            found.facts.extend(found.missing_name.as_ref().map(|name| Fact::new("not for", name.to_string())));
            if found.source.is_some() && found.source == found.missing_name {
                found.causes = vec![Rule::PeerIpNotInSan];
            }
        }
        Values::Path => read_path(
            &mut found,
            &text[text.floor_char_boundary(span.start.saturating_sub(400))..span.start],
            before,
            after,
        ),
        Values::User => match first_group(&clues::USER, onward)? {
            "system:anonymous" => found.causes = vec![Rule::NoClientCert, Rule::BootstrapToken, Rule::UnknownAuthority],
            user if user.starts_with("system:node:") => {
                (found.tier, found.causes) = (Tier::Wrapper, vec![Rule::WrongIdentity, Rule::NotPki])
            }
            // Who may do what is a matter of RBAC.
            _ => (found.tier, found.causes) = (Tier::Unknown, vec![Rule::NotPki]),
        },
    }
    match (row.causes, row.tier) {
        (CLIENT_FAULTS, _) if found.by_server => found.causes = SERVER_FAULTS.into(),
        // Health checks open a port and close it again.
        ([Rule::ConnectionClosed], _) if found.by_server => found.tier = Tier::Noise,
        ([Rule::ConnectionClosed], Tier::Noise) if found.endpoint.is_some() => found.tier = Tier::Transport,
        ([Rule::Unreachable], _) if before.contains("unix") || before.contains(".sock") => {
            found.causes = vec![Rule::NotPki]
        }
        ([Rule::CsrMissing], _) => found
            .facts
            .extend(first_group(&clues::ABSENT_NODES, onward).map(|nodes| Fact::new("no request from", nodes))),
        _ => {}
    }
    Some(found)
}

/// `earlier` reaches back across lines, for Ansible's `cmd`.
fn read_path(found: &mut Sighting, earlier: &str, before: &str, after: &str) {
    let following =
        clues::PATH.find(after).filter(|path| path.start() < 12 || after.contains("fopen") && path.start() < 120);
    let preceding = clues::PATH.find_iter(before).last().filter(|path| before.len() - path.end() < 60);
    match following.or(preceding).map(|path| path.as_str()).filter(|path| clues::PKI_PATH.is_match(path)) {
        // The kubelet looks for this file only once its own certificate has run out.
        Some(path) if path.contains("bootstrap") && found.causes == [Rule::FileMissing] => {
            (found.tier, found.causes) = (Tier::Vague, vec![Rule::FileMissing, Rule::Expired]);
        }
        Some(path) => found.path = Some(path.into()),
        None if before.contains("fopen") || before.contains("SSLError") => {}
        None => {
            (found.tier, found.causes) =
                (if HARMLESS.is_match(before) { Tier::Unknown } else { Tier::Elsewhere }, vec![Rule::NotPki]);
            let command = clues::COMMAND.captures_iter(earlier).last().filter(|_| before.ends_with("[Errno 2] "));
            found.facts.extend(command.map(|command| {
                Fact::new("not installed", format!("{}, on the machine that runs this task", &command[1]))
            }));
        }
    }
}
