//! The `[Service]` section of a systemd unit and its drop-ins.

use std::sync::Arc;

use super::environment::{Budget, is_name, substitute};
use super::settings::{Origin, Settings, Word};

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
        for parts in logical_lines(&text.replace("\r\n", "\n").replace('\r', "\n")) {
            let (line, first) = parts[0];
            if first.starts_with('[') {
                in_service = first.trim_end() == "[Service]";
            }
            let Some((key, value)) = first.split_once('=').filter(|_| in_service) else { continue };
            let parts = [(line, value.trim_start())].into_iter().chain(parts[1..].iter().copied());
            let parts: Vec<_> = parts.map(|(line, part)| (line, specifiers(part, unit, host_name))).collect();
            let whole = crate::text::join(parts.iter().map(|(_, part)| part), " ").trim().to_string();
            match key.trim() {
                "ExecStart" if whole.is_empty() => self.command.clear(),
                "ExecStart" => self.command = split(&parts, file),
                "Environment" if whole.is_empty() => self.environment = Settings::default(),
                "Environment" => {
                    for word in split(&parts, file) {
                        if let Some((name, value)) = word.text.split_once('=') {
                            let origin = Origin { label: name.into(), ..word.origin };
                            self.environment.push(name, Word { text: value.into(), origin });
                        }
                    }
                }
                "EnvironmentFile" if whole.is_empty() => self.environment_files.clear(),
                "EnvironmentFile" => self
                    .environment_files
                    .push(Word { text: whole, origin: Origin::new(file, line, "EnvironmentFile") }),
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
                words.extend(
                    value.iter().flat_map(|value| split(&[(value.origin.line, &value.text)], &value.origin.path)),
                );
            } else {
                let lookup = |name: &str| is_name(name).then(|| budget.spend(variables.text(name).unwrap_or("")))?;
                words.push(word.with_text(substitute(text, "${", '}', lookup).replace("$$", "$")));
            }
        }
        words
    }
}

/// Each setting as its physical lines. Comments may stand between continuation lines.
fn logical_lines(text: &str) -> Vec<Vec<(u32, &str)>> {
    let (mut settings, mut continued) = (Vec::<Vec<_>>::new(), false);
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with(['#', ';'])) {
        if !continued {
            settings.push(Vec::new());
        }
        continued = (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
        if let Some(parts) = settings.last_mut() {
            parts.push((number, line[..line.len() - usize::from(continued)].trim_start()));
        }
    }
    settings
}

fn specifiers(text: &str, unit: &str, host_name: &str) -> String {
    let stem = unit.trim_end_matches(".service");
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    let (mut out, mut rest) = (String::new(), text.chars());
    while let Some(c) = rest.next() {
        if c != '%' {
            out.push(c);
            continue;
        }
        match rest.next() {
            Some('n') => out += unit,
            Some('N') => out += stem,
            Some('p' | 'P') => out += prefix,
            Some('i' | 'I') => out += instance,
            Some('H') => out += host_name,
            Some('l') => out += host_name.split('.').next().unwrap_or(""),
            Some('E') => out += "/etc",
            Some('S') => out += "/var/lib",
            Some('t') => out += "/run",
            Some('h') => out += "/root",
            Some('%') | None => out.push('%'),
            Some(other) => out.extend(['%', other]),
        }
    }
    out
}

/// Splits at white space, honouring quotes and backslashes. Each word keeps the line that it starts on.
fn split(parts: &[(u32, impl AsRef<str>)], file: &Arc<str>) -> Vec<Word> {
    let mut characters =
        parts.iter().flat_map(|(line, part)| part.as_ref().chars().chain([' ']).map(move |c| (*line, c)));
    let (mut words, mut current, mut quote) = (Vec::new(), None::<Word>, None);
    while let Some((line, c)) = characters.next() {
        if quote.is_none() && c.is_ascii_whitespace() {
            words.extend(current.take());
            continue;
        }
        let word = current.get_or_insert_with(|| Word { text: String::new(), origin: Origin::new(file, line, "") });
        match c {
            '"' | '\'' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            '\\' => word.text.extend(characters.next().map(|(_, escaped)| escaped)),
            _ => word.text.push(c),
        }
    }
    words.extend(current);
    words
}
