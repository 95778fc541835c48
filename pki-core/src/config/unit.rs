//! The `[Service]` section of a systemd unit and its drop-ins.

use std::sync::Arc;

use super::environment::{Budget, is_name, substitute};
use super::settings::{ConfigValue, Settings};
use crate::model::{Origin, Position, Span};
use crate::text::join;

/// Before the program's path, these change how systemd runs it.
const COMMAND_PREFIXES: [char; 5] = ['-', '@', '+', '!', ':'];

#[derive(Debug, Default)]
pub(crate) struct Service {
    pub command: Vec<ConfigValue>,
    pub environment: Settings,
    /// A leading `-` marks a file that may be missing.
    pub environment_files: Vec<ConfigValue>,
    pub working_directory: Option<String>,
    pub user: Option<String>,
    is_oneshot: bool,
    remains_after_exit: bool,
}

/// A character, and the place in the file that it came from.
#[derive(Clone, Copy)]
struct SpannedChar {
    c: char,
    span: Span,
}

struct SpannedWord {
    text: String,
    span: Span,
}

impl Service {
    /// Reads the unit file or the next drop-in. `unit` is the unit's full name.
    pub fn read(&mut self, text: &str, file: &Arc<str>, unit: &str, host_name: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut in_service = false;
        for line in logical_lines(&text) {
            let line_text = text_of(&line);
            if line_text.starts_with('[') {
                in_service = line_text.trim_end() == "[Service]";
            }
            if in_service && let Some((key, _)) = line_text.split_once('=') {
                let value_start = key.chars().count() + 1;
                let value = expand_specifiers(&line[value_start..], unit, host_name);
                self.set(key.trim(), &value, file, line[0].span.start.line);
            }
        }
    }

    /// An empty value resets a list.
    fn set(&mut self, key: &str, value: &[SpannedChar], file: &Arc<str>, line: u32) {
        let text = text_of(value).trim().to_string();
        match key {
            "ExecStart" if text.is_empty() => self.command.clear(),
            "ExecStart" => self.command = words_in_file(value, file),
            "Environment" if text.is_empty() => self.environment = Settings::default(),
            "Environment" => {
                for word in words_in_file(value, file) {
                    self.environment.push_assignment(&word);
                }
            }
            "EnvironmentFile" if text.is_empty() => self.environment_files.clear(),
            "EnvironmentFile" => {
                let origin = Origin::on_line(file, line, key);
                self.environment_files.push(ConfigValue::new(text, origin));
            }
            "WorkingDirectory" => {
                self.working_directory = Some(text.trim_start_matches('-').into())
            }
            "User" => self.user = Some(text),
            "Type" => self.is_oneshot = text == "oneshot",
            "RemainAfterExit" => {
                self.remains_after_exit = matches!(&*text, "1" | "yes" | "true" | "on")
            }
            _ => {}
        }
    }

    /// Whether it does one job and ends, as a backup does.
    pub fn is_job(&self) -> bool {
        self.is_oneshot && !self.remains_after_exit
    }

    /// The command line: `$NAME` alone splits into words, `${NAME}` never does.
    pub fn expanded_command(&self, variables: &Settings) -> Vec<ConfigValue> {
        let budget = Budget::default();
        let lookup = |name: &str| {
            if !is_name(name) {
                return None;
            }
            budget.spend(variables.text(name).unwrap_or(""))
        };
        let program = self.command.first().map_or("", |word| &word.text);
        let prefixes =
            &program[..program.len() - program.trim_start_matches(COMMAND_PREFIXES).len()];
        let mut expanded = Vec::new();
        for (index, word) in self.command.iter().enumerate() {
            let mut text = word.text.as_str();
            if index == 0 {
                text = text.trim_start_matches(COMMAND_PREFIXES);
            }
            // After `@`, the second word is only the name that the process shows.
            if index == 1 && prefixes.contains('@') {
                continue;
            }
            match text.strip_prefix('$') {
                _ if prefixes.contains(':') => expanded.push(word.with_text(text)),
                Some(name) if is_name(name) => {
                    if let Some(value) = variables.get(name)
                        && budget.spend(&value.text).is_some()
                    {
                        expanded.extend(words_in_variable(value));
                    }
                }
                _ => {
                    let parts = text.split("$$");
                    let parts = parts.map(|part| substitute(part, "${", '}', lookup));
                    expanded.push(word.with_text(join(parts, "$")));
                }
            }
        }
        expanded
    }
}

fn text_of(characters: &[SpannedChar]) -> String {
    characters.iter().map(|spanned| spanned.c).collect()
}

/// Each line with its continuation lines, between which comments may stand.
fn logical_lines(text: &str) -> Vec<Vec<SpannedChar>> {
    let mut lines = Vec::new();
    let mut current = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        current.extend(without_indent(line, number));
        let backslashes = line.len() - line.trim_end_matches('\\').len();
        match current.last_mut() {
            Some(backslash) if backslashes % 2 == 1 => backslash.c = ' ',
            _ => lines.push(std::mem::take(&mut current)),
        }
    }
    lines.push(current);
    lines
}

fn without_indent(text: &str, line: u32) -> Vec<SpannedChar> {
    let mut characters = Vec::new();
    for (column, c) in (0..).zip(text.chars()) {
        if characters.is_empty() && c.is_whitespace() {
            continue;
        }
        let start = Position { line, column };
        let end = Position {
            line,
            column: column + 1,
        };
        characters.push(SpannedChar {
            c,
            span: Span { start, end },
        });
    }
    characters
}

/// Replaces `%i` and the like. Each character of a replacement has the specifier's span.
fn expand_specifiers(text: &[SpannedChar], unit: &str, host_name: &str) -> Vec<SpannedChar> {
    let mut expanded = Vec::with_capacity(text.len());
    let mut rest = text.iter().copied();
    while let Some(first) = rest.next() {
        if first.c == '%'
            && let Some(letter) = rest.next()
        {
            let span = Span {
                start: first.span.start,
                end: letter.span.end,
            };
            match specifier(letter.c, unit, host_name) {
                Some(value) => expanded.extend(value.chars().map(|c| SpannedChar { c, span })),
                None => expanded.extend([first, letter]),
            }
        } else {
            expanded.push(first);
        }
    }
    expanded
}

/// What `%letter` stands for in a system unit.
fn specifier<'a>(letter: char, unit: &'a str, host_name: &'a str) -> Option<&'a str> {
    let stem = unit.trim_end_matches(".service");
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    match letter {
        'n' => Some(unit),
        'N' => Some(stem),
        'p' | 'P' => Some(prefix),
        'i' | 'I' => Some(instance),
        'H' => Some(host_name),
        'l' => host_name.split('.').next(),
        'E' => Some("/etc"),
        'S' => Some("/var/lib"),
        't' => Some("/run"),
        'h' => Some("/root"),
        '%' => Some("%"),
        _ => None,
    }
}

fn words_in_file(text: &[SpannedChar], file: &Arc<str>) -> Vec<ConfigValue> {
    let words = split_words(text).into_iter();
    words
        .map(|word| ConfigValue::new(word.text, Origin::written(file, word.span, "")))
        .collect()
}

/// Each word has the place of the variable's assignment.
fn words_in_variable(value: &ConfigValue) -> Vec<ConfigValue> {
    let span = Span::default();
    let text: Vec<_> = value
        .text
        .chars()
        .map(|c| SpannedChar { c, span })
        .collect();
    let origin = value.origin.named("");
    let words = split_words(&text).into_iter();
    words
        .map(|word| ConfigValue::new(word.text, origin.clone()))
        .collect()
}

/// Splits at white space, honouring quotes and backslashes.
fn split_words(text: &[SpannedChar]) -> Vec<SpannedWord> {
    let mut words = Vec::new();
    let mut current = None;
    let mut open_quote = None;
    let mut rest = text.iter().copied();
    while let Some(SpannedChar { c, span }) = rest.next() {
        if open_quote.is_none() && c.is_ascii_whitespace() {
            words.extend(current.take());
            continue;
        }
        let word = current.get_or_insert(SpannedWord {
            text: String::new(),
            span,
        });
        word.span.end = span.end;
        match c {
            '"' | '\'' if open_quote.is_none() => open_quote = Some(c),
            _ if open_quote == Some(c) => open_quote = None,
            '\\' => {
                if let Some(escaped) = rest.next() {
                    word.text.push(match escaped.c {
                        'n' => '\n',
                        's' => ' ',
                        't' => '\t',
                        other => other,
                    });
                    word.span.end = escaped.span.end;
                }
            }
            _ => word.text.push(c),
        }
    }
    words.extend(current);
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::texts;

    /// A unit file, then its drop-ins.
    fn read(files: &[&str]) -> Service {
        let mut service = Service::default();
        for text in files {
            service.read(text, &"/unit".into(), "etcd@main.service", "cp1.example");
        }
        service
    }

    #[test]
    fn only_the_service_section_counts() {
        let service =
            read(&["User=a\n[Service]\nUser = etcd\nWorkingDirectory=-/srv\n[Install]\nUser=b"]);
        assert_eq!(service.user.as_deref(), Some("etcd"));
        assert_eq!(service.working_directory.as_deref(), Some("/srv"));
    }

    #[test]
    fn a_drop_in_adds_to_a_list_unless_it_resets_it() {
        let service = read(&[
            "[Service]\nExecStart=old\nEnvironment=A=1 \"B=2 3\"\nEnvironmentFile=/old",
            "[Service]\nExecStart=\nExecStart=new\nEnvironment=C=4\nEnvironmentFile=\nEnvironmentFile=-/new",
        ]);
        assert_eq!(texts(&service.command), ["new"]);
        assert_eq!(service.environment.assignments(), ["A=1", "B=2 3", "C=4"]);
        assert_eq!(texts(&service.environment_files), ["-/new"]);
    }

    #[test]
    fn a_comment_does_not_end_a_continued_line_but_two_backslashes_do() {
        let service = read(&["[Service]\nExecStart=etcd \\\n# --old\n  --a=b\\\\\n--c"]);
        assert_eq!(texts(&service.command), ["etcd", "--a=b\\"]);
    }

    #[test]
    fn known_specifiers_are_expanded() {
        let service = read(&["[Service]\nExecStart=%p %E/%i %H %l 5%% %z"]);
        assert_eq!(
            texts(&service.command),
            ["etcd", "/etc/main", "cp1.example", "cp1", "5%", "%z"]
        );
    }

    #[test]
    fn only_a_bare_variable_splits_into_words() {
        let service = read(&[
            "[Service]\nEnvironment='A=a b'\nExecStart=-/etcd $A ${A} x$A $UNSET x${UNSET} $$",
        ]);
        let command = service.expanded_command(&service.environment);
        assert_eq!(texts(&command), ["/etcd", "a", "b", "a b", "x$A", "x", "$"]);
    }

    #[test]
    fn a_process_name_is_no_argument_and_two_dollars_hide_a_variable() {
        let service = read(&["[Service]\nExecStart=-@/bin/sh name -c 'a $${B}\\nc'"]);
        let command = service.expanded_command(&Settings::default());
        assert_eq!(texts(&command), ["/bin/sh", "-c", "a ${B}\nc"]);
    }

    #[test]
    fn a_span_covers_a_flag_and_its_value() {
        let text = "[Service]\r\n# é\r\nExecStart = /bin/etcd --name=%H --a \"é b\" \\\r\n   --cert-file /x.pem --last\r\n";
        let flags = Settings::from_flags(&read(&[text]).expanded_command(&Settings::default()));
        assert_eq!(flags.source_of("name", text), "--name=%H");
        assert_eq!(flags.source_of("a", text), "--a \"é b\"");
        assert_eq!(flags.source_of("cert-file", text), "--cert-file /x.pem");
        assert_eq!(flags.source_of("last", text), "--last");
    }
}
