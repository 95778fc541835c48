//! The `[Service]` section of a systemd unit and its drop-ins.

use std::sync::Arc;

use super::environment::{Budget, is_name, substitute};
use super::origin::{Origin, Position, Span};
use super::settings::{Settings, Word};

/// A character, and the text that it came from.
type Placed = (char, Span);

#[derive(Debug, Default)]
pub(crate) struct Service {
    pub command: Vec<Word>,
    pub environment: Settings,
    /// A leading `-` marks a file that may be missing.
    pub environment_files: Vec<Word>,
    pub working_directory: Option<String>,
    pub user: Option<String>,
}

impl Service {
    /// Reads the unit file or the next drop-in. `unit` is the unit's full name.
    pub fn read(&mut self, text: &str, file: &Arc<str>, unit: &str, host_name: &str) {
        let mut in_service = false;
        for line in logical_lines(&text.replace("\r\n", "\n").replace('\r', "\n")) {
            let written = plain(&line);
            if written.starts_with('[') {
                in_service = written.trim_end() == "[Service]";
            }
            let Some((key, _)) = written.split_once('=').filter(|_| in_service) else { continue };
            let value = specifiers(&line[key.chars().count() + 1..], unit, host_name);
            let whole = plain(&value).trim().to_string();
            match key.trim() {
                "ExecStart" if whole.is_empty() => self.command.clear(),
                "ExecStart" => self.command = split(&value, file),
                "Environment" if whole.is_empty() => self.environment = Settings::default(),
                "Environment" => {
                    for word in split(&value, file) {
                        if let Some((name, value)) = word.text.split_once('=') {
                            let origin = word.origin.named(name);
                            self.environment.push(name, Word { text: value.into(), origin });
                        }
                    }
                }
                "EnvironmentFile" if whole.is_empty() => self.environment_files.clear(),
                "EnvironmentFile" => self
                    .environment_files
                    .push(Word { text: whole, origin: Origin::on_line(file, line[0].1.start.line, "EnvironmentFile") }),
                "WorkingDirectory" => self.working_directory = Some(whole.trim_start_matches('-').into()),
                "User" => self.user = Some(whole),
                _ => {}
            }
        }
    }

    /// The command line: `$NAME` alone splits into words, `${NAME}` never does.
    pub fn expanded_command(&self, variables: &Settings) -> Vec<Word> {
        let (mut words, budget) = (Vec::new(), Budget::default());
        for (index, word) in self.command.iter().enumerate() {
            let text = if index == 0 { word.text.trim_start_matches(['-', '@', '+', '!', ':']) } else { &word.text };
            if let Some(name) = text.strip_prefix('$').filter(|name| is_name(name)) {
                let value = variables.get(name).filter(|value| budget.spend(&value.text).is_some());
                if let Some(value) = value {
                    words.extend(split_variable(value));
                }
            } else {
                let lookup = |name: &str| is_name(name).then(|| budget.spend(variables.text(name).unwrap_or("")))?;
                words.push(word.with_text(substitute(text, "${", '}', lookup).replace("$$", "$")));
            }
        }
        words
    }
}

fn plain(text: &[Placed]) -> String {
    text.iter().map(|(c, _)| c).collect()
}

/// Each setting with its continuation lines, between which comments may stand.
fn logical_lines(text: &str) -> Vec<Vec<Placed>> {
    let mut settings = Vec::new();
    let mut setting: Vec<Placed> = Vec::new();
    for (line, content) in (1..).zip(text.lines()) {
        if content.trim_start().starts_with(['#', ';']) {
            continue;
        }
        for (column, c) in (0..).zip(content.chars()).skip_while(|(_, c)| c.is_whitespace()) {
            setting.push((c, Span { start: Position { line, column }, end: Position { line, column: column + 1 } }));
        }
        let is_continued = (content.len() - content.trim_end_matches('\\').len()) % 2 == 1;
        match setting.last_mut() {
            Some((backslash, _)) if is_continued => *backslash = ' ',
            _ => settings.push(std::mem::take(&mut setting)),
        }
    }
    settings.push(setting);
    settings
}

fn specifiers(text: &[Placed], unit: &str, host_name: &str) -> Vec<Placed> {
    let stem = unit.trim_end_matches(".service");
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    let (mut out, mut rest) = (Vec::with_capacity(text.len()), text.iter().copied());
    while let Some((c, span)) = rest.next() {
        let Some((letter, letter_span)) = (if c == '%' { rest.next() } else { None }) else {
            out.push((c, span));
            continue;
        };
        let value = match letter {
            'n' => unit,
            'N' => stem,
            'p' | 'P' => prefix,
            'i' | 'I' => instance,
            'H' => host_name,
            'l' => host_name.split('.').next().unwrap_or(""),
            'E' => "/etc",
            'S' => "/var/lib",
            't' => "/run",
            'h' => "/root",
            '%' => "%",
            _ => {
                out.extend([(c, span), (letter, letter_span)]);
                continue;
            }
        };
        out.extend(value.chars().map(|c| (c, Span { start: span.start, end: letter_span.end })));
    }
    out
}

/// The words of a variable are all written where its assignment is.
fn split_variable(value: &Word) -> Vec<Word> {
    let text: Vec<Placed> = value.text.chars().map(|c| (c, Span::default())).collect();
    let origin = value.origin.named("");
    words(&text).into_iter().map(|(text, _)| Word { text, origin: origin.clone() }).collect()
}

fn split(text: &[Placed], file: &Arc<str>) -> Vec<Word> {
    words(text).into_iter().map(|(text, span)| Word { text, origin: Origin::written(file, span, "") }).collect()
}

/// Splits at white space, honouring quotes and backslashes.
fn words(text: &[Placed]) -> Vec<(String, Span)> {
    let mut characters = text.iter().copied();
    let (mut words, mut current, mut quote) = (Vec::new(), None, None);
    while let Some((c, place)) = characters.next() {
        if quote.is_none() && c.is_ascii_whitespace() {
            words.extend(current.take());
            continue;
        }
        let (word, span) = current.get_or_insert((String::new(), place));
        span.end = place.end;
        match c {
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            '\\' => {
                if let Some((escaped, place)) = characters.next() {
                    word.push(escaped);
                    span.end = place.end;
                }
            }
            _ => word.push(c),
        }
    }
    words.extend(current);
    words
}
