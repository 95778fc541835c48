//! The simple commands and assignments of a shell script. Nothing is run, and every branch counts.

use std::sync::Arc;

use super::cursor::{Cursor, is_blank};
use super::expand::{Budget, is_name, is_name_character};
use crate::config::settings::{ConfigValue, Settings};
use crate::model::{Origin, Position, Span};

/// After these words, `NAME=value` is still an assignment and not an argument.
const BEFORE_ASSIGNMENT: [&str; 5] = ["export", "declare", "-x", "env", "then"];

/// The words of each command, with quotes removed and variables expanded. Assignments are added to `variables`.
pub(crate) fn shell(
    text: &str,
    file: &Arc<str>,
    variables: &mut Settings,
) -> Vec<Vec<ConfigValue>> {
    commands(text, variables, |span| Origin::written(file, span, ""))
}

/// The same for a script that is one word of a command, as after `sh -c`.
pub(crate) fn inline_shell(
    script: &ConfigValue,
    variables: &mut Settings,
) -> Vec<Vec<ConfigValue>> {
    commands(&script.text, variables, |span| {
        origin_within(&script.origin, span)
    })
}

/// Quoting moves a script's columns, and YAML may fold its lines. So all that is known of a word is that it stands
/// between the start of its line and the end of the script.
fn origin_within(script: &Origin, word: Span) -> Origin {
    let Origin::Written(script) = script else {
        return script.clone();
    };
    let line = script.span.start.line + word.start.line - 1;
    let span = Span {
        start: Position { line, column: 0 },
        end: script.span.end,
    };
    Origin::written(&script.path, span, "")
}

fn commands(
    text: &str,
    variables: &mut Settings,
    origin_at: impl Fn(Span) -> Origin,
) -> Vec<Vec<ConfigValue>> {
    let mut parser = ShellParser {
        cursor: Cursor::new(text),
        variables,
        budget: Budget::default(),
    };
    let mut commands = Vec::new();
    loop {
        let words = parser.command(&origin_at);
        if !words.is_empty() {
            commands.push(words);
        }
        let separator = parser.cursor.next();
        if separator.is_none() {
            return commands;
        }
    }
}

fn is_separator(c: char) -> bool {
    matches!(c, '\n' | ';' | '&' | '|')
}

struct ShellParser<'a> {
    cursor: Cursor<'a>,
    variables: &'a mut Settings,
    budget: Budget,
}

impl ShellParser<'_> {
    /// The words up to the next separator, but for assignments.
    fn command(&mut self, origin_at: impl Fn(Span) -> Origin) -> Vec<ConfigValue> {
        let mut words = Vec::new();
        let mut may_assign = true;
        loop {
            self.cursor.skip_blanks();
            if self.cursor.eat('#') {
                self.cursor.take_while(|c| c != '\n');
            }
            if self.cursor.peek().is_none_or(is_separator) {
                return words;
            }
            let start = self.cursor.position();
            let word = self.word();
            let origin = origin_at(self.cursor.span_from(start));
            if may_assign
                && let Some((name, value)) = word.split_once('=')
                && is_name(name)
            {
                self.variables
                    .push(name, ConfigValue::new(value, origin.named(name)));
            } else if !word.is_empty() {
                may_assign &= BEFORE_ASSIGNMENT.contains(&word.as_str());
                words.push(ConfigValue::new(word, origin));
            }
        }
    }

    fn word(&mut self) -> String {
        let mut word = String::new();
        let mut in_double_quotes = false;
        let ends_word = |c| is_blank(c) || is_separator(c);
        while let Some(c) = self.cursor.next_if(|c| in_double_quotes || !ends_word(c)) {
            match c {
                '"' => in_double_quotes = !in_double_quotes,
                '\'' if !in_double_quotes => word += &self.cursor.take_until('\''),
                '\\' if in_double_quotes => self.cursor.push_quoted_escape(&mut word),
                '\\' => {
                    if let Some(escaped) = self.cursor.next()
                        && escaped != '\n'
                    {
                        word.push(escaped);
                    }
                }
                // A command substitution stays as it is written.
                '$' if self.cursor.peek() == Some('(') => {
                    word.push('$');
                    word += &self.cursor.take_while(|c| c != ')');
                    word.extend(self.cursor.next());
                }
                '$' => self.push_variable(&mut word),
                _ => word.push(c),
            }
        }
        word
    }

    /// Reads what follows a `$`: `NAME`, `{NAME}` or `{NAME:-default}`.
    fn push_variable(&mut self, word: &mut String) {
        let reference = if self.cursor.eat('{') {
            self.cursor.take_until('}')
        } else {
            self.cursor.take_while(is_name_character)
        };
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference.as_str(), None),
        };
        let value = self.variables.text(name).or(default);
        match value.and_then(|value| self.budget.spend(value)) {
            Some(value) => *word += value,
            // An unknown variable stays in sight, so that the caller does not take the rest for a real path.
            None => *word += &format!("${{{name}}}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each command, with `|` between its words.
    fn read(text: &str) -> Vec<String> {
        let commands = shell(text, &"/script".into(), &mut Settings::default());
        commands
            .iter()
            .map(|words| crate::config::settings::texts(words).join("|"))
            .collect()
    }

    #[test]
    fn separators_end_commands_unless_they_are_quoted() {
        assert_eq!(
            read("a 'b; c' && d \\\n \"e|f\" # g\nh\\ i"),
            ["a|b; c", "d|e|f", "h i"]
        );
    }

    #[test]
    fn variables_expand_but_not_in_single_quotes() {
        assert_eq!(
            read("A=/pki\netcd $A/a \"${A}/b\" '$A' ${B:-/c}"),
            ["etcd|/pki/a|/pki/b|$A|/c"]
        );
    }

    #[test]
    fn what_only_a_running_shell_knows_stays_in_sight() {
        assert_eq!(
            read("etcd $HOME/a $(hostname -s).pem"),
            ["etcd|${HOME}/a|$(hostname -s).pem"]
        );
    }

    #[test]
    fn an_argument_is_no_assignment() {
        let text = "export C=3 D=4\nE=5 echo F=6\n";
        let mut variables = Settings::default();
        shell(text, &"/script".into(), &mut variables);
        assert_eq!(variables.assignments(), ["C=3", "D=4", "E=5"]);
        assert_eq!(variables.source_of("D", text), "D=4");
    }

    #[test]
    fn a_word_of_an_inline_script_knows_its_line() {
        let script = ConfigValue::new("true\netcd", Origin::on_line(&"/pod".into(), 7, ""));
        let commands = inline_shell(&script, &mut Settings::default());
        assert_eq!(commands[1][0].origin.line(), Some(8));
    }
}
