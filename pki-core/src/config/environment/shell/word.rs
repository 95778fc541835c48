//! Reads one word of a script: its quotes, its variables, and the fields that it splits into.

use super::state::Shell;
use crate::config::environment::cursor::{Cursor, is_blank};
use crate::config::environment::expand::{
    Choice, MAX_NESTING, Reference, is_name_character, unknown,
};
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::model::Origin;

/// Stands for a command's output. The command itself could hold a password.
pub(super) const UNKNOWN_OUTPUT: &str = "$(…)";
/// The shell or systemd sets these, and those that end in `_DIRECTORY`.
const PROVIDED: [&str; 7] = [
    "HOME", "HOSTNAME", "LOGNAME", "PATH", "RANDOM", "UID", "USER",
];

pub(super) fn ends_word(c: char) -> bool {
    is_blank(c) || matches!(c, '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

/// Those that come from a list of words have that list's origin. The others have [`Origin::Found`].
pub(super) fn fields(cursor: &mut Cursor, shell: &mut Shell) -> Vec<ConfigValue> {
    WordReader::new(shell, true, 0).read(cursor, ends_word)
}

/// A word that does not split, as after `NAME=`.
pub(super) fn whole(cursor: &mut Cursor, shell: &mut Shell) -> String {
    joined(WordReader::new(shell, false, 0).read(cursor, ends_word))
}

fn joined(fields: Vec<ConfigValue>) -> String {
    let texts: Vec<String> = fields.into_iter().map(|field| field.text).collect();
    texts.join(" ")
}

struct WordReader<'a> {
    shell: &'a mut Shell,
    splits: bool,
    /// Within how many defaults.
    depth: usize,
    in_double_quotes: bool,
    /// Quotes make a field even if they hold nothing, unless that is an empty list.
    needs_field: bool,
    fields: Vec<ConfigValue>,
    current: Option<ConfigValue>,
}

impl<'a> WordReader<'a> {
    fn new(shell: &'a mut Shell, splits: bool, depth: usize) -> WordReader<'a> {
        WordReader {
            shell,
            splits,
            depth,
            in_double_quotes: false,
            needs_field: false,
            fields: Vec::new(),
            current: None,
        }
    }

    fn read(mut self, cursor: &mut Cursor, is_end: fn(char) -> bool) -> Vec<ConfigValue> {
        while let Some(c) = cursor.next_if(|c| self.in_double_quotes || !is_end(c)) {
            match c {
                '"' => {
                    self.in_double_quotes = !self.in_double_quotes;
                    self.needs_field |= self.in_double_quotes;
                }
                '\'' if !self.in_double_quotes => *self.text() += &cursor.take_until('\''),
                '\\' if cursor.eat('\n') => {}
                '\\' if self.in_double_quotes => cursor.push_quoted_escape(self.text()),
                '\\' => self.text().extend(cursor.next()),
                '`' => self.push_output(&cursor.take_until('`')),
                '$' if cursor.eat('(') => self.push_output(&cursor.take_enclosed('(', ')')),
                '$' => self.push_variable(cursor),
                _ => self.text().push(c),
            }
        }
        self.end_field();
        if self.fields.is_empty() && self.needs_field {
            self.fields.push(ConfigValue::default());
        }
        self.fields
    }

    fn text(&mut self) -> &mut String {
        &mut self.current.get_or_insert_default().text
    }

    fn end_field(&mut self) {
        self.fields.extend(self.current.take());
    }

    /// Scripts often ask for the host's name and for their own folder.
    fn push_output(&mut self, command: &str) {
        let names_script = ["$0", "${0}", "BASH_SOURCE"]
            .iter()
            .any(|name| command.contains(name));
        let is_own_folder =
            names_script && command.matches("dirname").count() == 1 && !command.contains("..");
        let host_name = self.shell.host_name.as_deref();
        let output = match command.trim() {
            "hostname" | "uname -n" => host_name,
            "hostname -s" | "hostname --short" => host_name.and_then(|name| name.split('.').next()),
            "pwd" => self.working_directory(),
            _ if is_own_folder => self.own_folder(),
            _ => None,
        };
        let output = output.unwrap_or(UNKNOWN_OUTPUT).to_string();
        *self.text() += &output;
    }

    fn working_directory(&self) -> Option<&str> {
        Some(self.shell.working_directory.as_str()).filter(|folder| !folder.is_empty())
    }

    fn own_folder(&self) -> Option<&str> {
        let script = &self.shell.arguments.first()?.text;
        script.starts_with('/').then(|| path::parent(script))
    }

    /// Reads what follows a `$`.
    fn push_variable(&mut self, cursor: &mut Cursor) {
        let written = if cursor.eat('{') {
            cursor.take_enclosed('{', '}')
        } else if let Some(c) = cursor.next_if(|c| "0123456789@*#?!$".contains(c)) {
            c.to_string()
        } else {
            cursor.take_while(is_name_character)
        };
        if written.is_empty() {
            return self.text().push('$');
        }
        if let Some(list) = self.list(&written) {
            return self.push_list(list);
        }
        let reference = Reference::parse(&written);
        let name = reference.name;
        let value = self.value(name);
        match (
            reference.choose(value.as_ref().map(|value| &*value.text)),
            value,
        ) {
            (Choice::Value, Some(value)) => self.push_value(value),
            (Choice::Value, None) if self.is_empty_word(name, cursor) => {}
            (choice @ (Choice::Text(other) | Choice::Assign(other)), _)
                if self.depth < MAX_NESTING =>
            {
                let reader = WordReader::new(self.shell, false, self.depth + 1);
                let text = joined(reader.read(&mut Cursor::new(other), |_| false));
                let value = ConfigValue::new(text, Origin::Found);
                if matches!(choice, Choice::Assign(_)) {
                    self.shell.assign(name, vec![value.clone()]);
                }
                self.push_value(value);
            }
            _ => {
                let folder = self.own_folder().filter(|_| written == "0%/*");
                let text = folder.map_or_else(|| unknown(name), String::from);
                *self.text() += &text;
            }
        }
    }

    /// The items of `$@` or `${NAME[@]}`.
    fn list(&self, written: &str) -> Option<Vec<ConfigValue>> {
        let items = match written.strip_suffix("[@]").or(written.strip_suffix("[*]")) {
            Some(name) => self.shell.values(name)?,
            None if matches!(written, "@" | "*") && !self.shell.is_in_function() => {
                self.shell.arguments.get(1..)?
            }
            None => return None,
        };
        let mut list = Vec::new();
        for item in items {
            // Even an empty item costs memory.
            self.shell.budget.spend("item")?;
            list.push(item.with_text(self.shell.budget.spend(&item.text)?));
        }
        Some(list)
    }

    /// `None` if it is not set.
    fn value(&self, name: &str) -> Option<ConfigValue> {
        let shell = &*self.shell;
        let made_up = |text: &str| ConfigValue::new(text, Origin::Found);
        let stored = match name.parse::<usize>() {
            Ok(1..) if shell.is_in_function() => return Some(made_up(&unknown(name))),
            Ok(position) => shell.arguments.get(position),
            Err(_) => shell.values(name).and_then(<[_]>::first),
        };
        match (stored, name) {
            (Some(value), _) if shell.budget.spend(&value.text).is_some() => Some(value.clone()),
            (Some(_), _) => Some(made_up(&unknown(name))),
            (None, "HOSTNAME") => shell.host_name.as_deref().map(made_up),
            (None, "PWD") => self.working_directory().map(made_up),
            (None, _) => None,
        }
    }

    /// Whether a variable that is not set just vanishes. Within a longer word, it more likely comes from elsewhere.
    fn is_empty_word(&self, name: &str, cursor: &Cursor) -> bool {
        let is_provided = PROVIDED.contains(&name) || name.ends_with("_DIRECTORY");
        let before = self.current.as_ref().map_or("", |field| &field.text);
        let mut after = cursor.clone();
        after.eat('"');
        self.shell.knows_every_variable
            && !self.shell.is_in_function()
            && !is_provided
            && before.chars().next_back().is_none_or(char::is_whitespace)
            && after.peek().is_none_or(ends_word)
    }

    fn push_list(&mut self, list: Vec<ConfigValue>) {
        self.needs_field &= !list.is_empty();
        for (index, item) in list.into_iter().enumerate() {
            if index > 0 {
                self.end_field();
            }
            if self.in_double_quotes && self.current.is_none() {
                self.current = Some(item);
            } else {
                self.push_value(item);
            }
        }
    }

    fn push_value(&mut self, value: ConfigValue) {
        if value.text.is_empty() {
            return;
        }
        if self.in_double_quotes || !self.splits || !value.text.contains([' ', '\t', '\n']) {
            *self.text() += &value.text;
            return;
        }
        for (index, piece) in value.text.split([' ', '\t', '\n']).enumerate() {
            if index > 0 {
                self.end_field();
            }
            if !piece.is_empty() {
                let field = self.current.get_or_insert_with(|| value.with_text(""));
                field.text += piece;
            }
        }
    }
}
