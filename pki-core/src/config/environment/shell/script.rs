//! Reads a script command by command, and keeps the shell's variables up to date.

use std::sync::Arc;

use super::state::{BranchKind, Shell};
use super::word::{self, UNKNOWN_OUTPUT, ends_word};
use crate::config::environment::cursor::Cursor;
use crate::config::environment::expand::{holds_unknown, is_name, is_name_character, unknown};
use crate::config::settings::ConfigValue;
use crate::model::{Origin, Position, Span};

/// After these words, `NAME=value` is still an assignment and not an argument.
const DECLARATIONS: [&str; 6] = ["export", "declare", "typeset", "readonly", "local", "env"];

pub(crate) struct Script<'a> {
    cursor: Cursor<'a>,
    place: Place,
    /// The lines that end the here-documents which start on this line.
    document_ends: Vec<String>,
    /// The next block is a function's body.
    defines_function: bool,
    /// `&&`, `||` or `|` was the last thing read.
    continues_list: bool,
}

enum Place {
    File(Arc<str>),
    /// One word of a command, as after `sh -c`.
    Word(Origin),
}

/// One simple command.
#[derive(Default)]
struct Command {
    words: Vec<ConfigValue>,
    assigned: Vec<String>,
}

impl<'a> Script<'a> {
    pub fn in_file(text: &'a str, file: &Arc<str>) -> Script<'a> {
        Script::new(text, Place::File(file.clone()))
    }

    pub fn inline(script: &'a ConfigValue) -> Script<'a> {
        Script::new(&script.text, Place::Word(script.origin.clone()))
    }

    fn new(text: &'a str, place: Place) -> Script<'a> {
        Script {
            cursor: Cursor::new(text),
            place,
            document_ends: Vec::new(),
            defines_function: false,
            continues_list: false,
        }
    }

    /// The words of the next command that is not only about variables. `shell` is then as that command finds it.
    pub fn next_command(&mut self, shell: &mut Shell) -> Option<Vec<ConfigValue>> {
        loop {
            self.skip_separators(shell);
            self.cursor.peek()?;
            self.continues_list = false;
            let command = self.command(shell);
            if !apply_to_variables(&command, shell) {
                return Some(command.words);
            }
        }
    }

    fn skip_separators(&mut self, shell: &mut Shell) {
        loop {
            self.skip_blanks_and_comment();
            match self.cursor.next_if(|c| "\n;&|()".contains(c)) {
                None => return,
                Some('(') => shell.open(BranchKind::Block),
                Some(')') => shell.close_block(),
                Some(c @ ('&' | '|')) if self.cursor.eat(c) => {
                    shell.open(BranchKind::List);
                    self.continues_list = true;
                }
                Some(';') if self.cursor.eat(';') => {
                    shell.close_block();
                    self.start_case_branch(shell);
                }
                Some('|') => self.continues_list = true,
                Some(c) => {
                    if c == '\n' {
                        self.skip_here_documents();
                    }
                    if !self.continues_list {
                        shell.close_lists();
                    }
                }
            }
        }
    }

    fn skip_blanks_and_comment(&mut self) {
        self.cursor.skip_blanks();
        if self.cursor.eat('#') {
            self.cursor.take_while(|c| c != '\n');
        }
    }

    fn skip_empty_lines(&mut self) {
        self.skip_blanks_and_comment();
        while self.cursor.eat('\n') {
            self.skip_blanks_and_comment();
        }
    }

    fn skip_here_documents(&mut self) {
        for end in std::mem::take(&mut self.document_ends) {
            while self.cursor.peek().is_some() && self.cursor.take_until('\n').trim() != end {}
        }
    }

    fn start_case_branch(&mut self, shell: &mut Shell) {
        shell.open(BranchKind::Block);
        self.skip_empty_lines();
        if self.cursor.clone().take_while(|c| !ends_word(c)) != "esac" {
            self.cursor.take_until(')');
        }
    }

    /// Reads up to the next separator.
    fn command(&mut self, shell: &mut Shell) -> Command {
        let mut command = Command::default();
        loop {
            self.skip_blanks_and_comment();
            let first = command.words.first().map(|word| word.text.as_str());
            match self.cursor.peek() {
                Some('<' | '>') => self.skip_redirection(shell),
                Some('(') if first.is_some() => {
                    self.cursor.next();
                    if self.cursor.take_enclosed('(', ')').trim().is_empty() {
                        self.defines_function = true;
                        return Command::default();
                    }
                }
                None => return command,
                Some(c) if ends_word(c) => return command,
                Some(_) if first.is_none() && self.keyword(shell) => return command,
                Some(_) => {
                    let may_assign = first.is_none_or(|first| DECLARATIONS.contains(&first));
                    if may_assign && let Some(name) = self.assignment(shell) {
                        command.assigned.push(name);
                    } else {
                        command.words.extend(self.word(shell));
                    }
                }
            }
        }
    }

    /// Consumes the next word if it is one of the shell's own.
    fn keyword(&mut self, shell: &mut Shell) -> bool {
        let before = self.cursor.clone();
        match &*self.cursor.take_while(|c| !ends_word(c)) {
            "{" if std::mem::take(&mut self.defines_function) => shell.open(BranchKind::Function),
            "if" | "do" | "{" => shell.open(BranchKind::Block),
            "else" | "elif" => {
                shell.close_block();
                shell.open(BranchKind::Block);
            }
            "fi" | "done" | "esac" | "}" => shell.close_block(),
            "then" | "while" | "until" | "!" | "time" => {}
            "function" => {
                self.cursor.take_while(|c| c != '{' && c != '\n');
                self.defines_function = true;
            }
            "case" => {
                for _subject_and_in in 0..2 {
                    self.skip_empty_lines();
                    self.word(shell);
                }
                self.start_case_branch(shell);
            }
            _ => {
                self.cursor = before;
                return false;
            }
        }
        true
    }

    fn word(&mut self, shell: &mut Shell) -> Vec<ConfigValue> {
        // The number in `2>log` belongs to the redirection.
        let mut ahead = self.cursor.clone();
        ahead.take_while(|c| c.is_ascii_digit());
        if matches!(ahead.peek(), Some('<' | '>')) {
            self.cursor = ahead;
            return Vec::new();
        }
        let start = self.cursor.position();
        let mut fields = word::fields(&mut self.cursor, shell);
        for field in &mut fields {
            field.origin = match &field.origin {
                Origin::Found => self.origin_from(start),
                of_list => of_list.named(""),
            };
        }
        fields
    }

    /// Consumes `NAME=value`, `NAME+=value` or `NAME=(items)` if that is next, and gives the name.
    fn assignment(&mut self, shell: &mut Shell) -> Option<String> {
        let start = self.cursor.position();
        let mut ahead = self.cursor.clone();
        let name = ahead.take_while(is_name_character);
        let appends = ahead.eat('+');
        if !is_name(&name) || !ahead.eat('=') {
            return None;
        }
        self.cursor = ahead;
        let mut values = Vec::new();
        if appends {
            for old in shell.values(&name).unwrap_or_default() {
                if shell
                    .budget
                    .spend("item")
                    .and(shell.budget.spend(&old.text))
                    .is_none()
                {
                    values = vec![old.with_text(unknown(&name))];
                    break;
                }
                values.push(old.clone());
            }
        }
        if self.cursor.eat('(') {
            self.skip_empty_lines();
            while self.cursor.peek().is_some() && self.cursor.next_if(ends_word).is_none() {
                values.extend(self.word(shell));
                self.skip_empty_lines();
            }
        } else {
            let mut text = values.pop().unwrap_or_default().text;
            text += &word::whole(&mut self.cursor, shell);
            if text == UNKNOWN_OUTPUT {
                text = unknown(&name);
            }
            values = vec![ConfigValue::new(text, self.origin_from(start).named(&name))];
        }
        shell.assign(&name, values);
        Some(name)
    }

    fn skip_redirection(&mut self, shell: &mut Shell) {
        let operator = self.cursor.take_while(|c| c == '<' || c == '>');
        self.cursor.next_if(|c| matches!(c, '&' | '|' | '-'));
        self.cursor.skip_blanks();
        if self.cursor.eat('(') {
            self.cursor.take_enclosed('(', ')');
        }
        let target = word::whole(&mut self.cursor, shell);
        if operator == "<<" {
            self.document_ends.push(target);
        }
    }

    fn origin_from(&self, start: Position) -> Origin {
        match &self.place {
            Place::File(file) => Origin::written(file, self.cursor.span_from(start), ""),
            // Quoting moves a script's columns, and YAML may fold its lines. So all that is known of a word is that
            // it stands between the start of its line and the end of the script.
            Place::Word(Origin::Written(script)) => {
                let end = script.span.end;
                let line = (script.span.start.line + start.line - 1).min(end.line);
                let start = Position { line, column: 0 };
                Origin::written(&script.path, Span { start, end }, "")
            }
            Place::Word(other) => other.clone(),
        }
    }
}

/// Whether that is all that the command does.
fn apply_to_variables(command: &Command, shell: &mut Shell) -> bool {
    let Some((program, arguments)) = command.words.split_first() else {
        return true;
    };
    let names = || arguments.iter().filter(|word| is_name(&word.text));
    let has_option = |sign: char, letter: char| {
        let mut options = arguments
            .iter()
            .filter_map(|word| word.text.strip_prefix(sign));
        options.any(|letters| letters.contains(letter))
    };
    match &*program.text {
        "declare" | "typeset" | "readonly" | "local" if !has_option('-', 'x') => {}
        "declare" | "typeset" | "readonly" | "local" | "export" => {
            for name in command
                .assigned
                .iter()
                .chain(names().map(|word| &word.text))
            {
                shell.export(name);
            }
            // As in `export $(cat FILE)`.
            let mut operands = arguments.iter();
            shell.has_unread_exports |= operands.any(|word| holds_unknown(&word.text));
        }
        "set" => {
            let names_option = arguments.iter().any(|word| word.text == "allexport");
            for (sign, is_on) in [('-', true), ('+', false)] {
                let is_options = arguments.first().is_some_and(|word| word.text != "--");
                if is_options && (has_option(sign, 'a') || names_option && has_option(sign, 'o')) {
                    shell.exports_all = is_on;
                }
            }
            if let Some(dashes) = arguments.iter().position(|word| word.text == "--") {
                shell.arguments.truncate(1);
                shell.arguments.extend_from_slice(&arguments[dashes + 1..]);
            }
        }
        // Scripts shift in loops and branches, so what is left is not known.
        "shift" if !shell.is_in_function() && shell.arguments.len() > 1 => {
            shell.arguments.truncate(1);
            shell.arguments.push(program.with_text(unknown("@")));
        }
        "unset" => names().for_each(|name| shell.assign(&name.text, Vec::new())),
        "read" => names().for_each(|name| shell.assign_unknown(name)),
        "for" | "select" => names().take(1).for_each(|name| shell.assign_unknown(name)),
        _ => {
            for name in &command.assigned {
                shell.export(name);
            }
            return false;
        }
    }
    true
}
