//! The two kinds of variable files that containers have.

use std::sync::Arc;

use super::cursor::Cursor;
use super::expand::{Budget, interpolate};
use crate::config::settings::{ConfigValue, Settings};
use crate::model::Origin;

/// For `docker run --env-file`. All that follows the `=` is the value, quotes and spaces too.
///
/// A name alone passes on that variable of `caller`.
pub(crate) fn docker(text: &str, file: &Arc<str>, caller: &Settings) -> Settings {
    let mut variables = Settings::default();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.trim_start();
        match line.split_once('=') {
            _ if line.starts_with('#') => {}
            Some((name, value)) => {
                let origin = Origin::on_line(file, number, name);
                variables.push(name, ConfigValue::new(value, origin));
            }
            None => {
                if let Some(value) = caller.get(line) {
                    variables.push(line, value.clone());
                }
            }
        }
    }
    variables
}

/// Compose's `.env` and `env_file`. A value may refer to earlier ones, and to those of `outer`.
pub(crate) fn dotenv(text: &str, file: &Arc<str>, outer: &Settings) -> Settings {
    let mut cursor = Cursor::new(text);
    let mut variables = Settings::default();
    let mut visible = outer.clone();
    let budget = Budget::default();
    loop {
        cursor.take_while(char::is_whitespace);
        let start = cursor.position();
        let name = cursor.take_while(|c| !matches!(c, '=' | ':' | '#' | '\n'));
        match cursor.next() {
            None => return variables,
            Some('=' | ':') => {}
            Some('#') => {
                cursor.take_until('\n');
                continue;
            }
            Some(_) => continue,
        }
        let name = name.strip_prefix("export ").unwrap_or(&name).trim();
        let value = interpolate(&value(&mut cursor), &visible, &budget);
        let origin = Origin::written(file, cursor.span_from(start), name);
        let value = ConfigValue::new(value, origin);
        visible.push(name, value.clone());
        variables.push(name, value);
    }
}

/// A dollar sign that is to stay one is doubled.
fn value(cursor: &mut Cursor) -> String {
    cursor.skip_blanks();
    if cursor.eat('\'') {
        return cursor.take_until('\'').replace('$', "$$");
    }
    if !cursor.eat('"') {
        let line = cursor.take_while(|c| c != '\n');
        return line.split(" #").next().unwrap_or("").trim_end().into();
    }
    let mut value = String::new();
    while let Some(c) = cursor.next()
        && c != '"'
    {
        if c != '\\' {
            value.push(c);
        } else if cursor.eat('$') {
            value += "$$";
        } else if cursor.eat('n') {
            value.push('\n');
        } else {
            cursor.push_quoted_escape(&mut value);
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "# A=0\r\nA=\"/a\"\r\n  B=$A/b # why\r\nC='$A'\r\nno value\r\n";

    #[test]
    fn docker_takes_each_line_as_it_is() {
        assert_eq!(
            docker(TEXT, &"/env".into(), &Settings::default()).assignments(),
            ["A=\"/a\"", "B=$A/b # why", "C='$A'"]
        );
    }

    #[test]
    fn compose_has_quotes_comments_and_references() {
        let text = format!("{TEXT}export D = \"\\$A${{E:-e}}\" # why\nF: f");
        assert_eq!(
            dotenv(&text, &"/env".into(), &Settings::default()).assignments(),
            ["A=/a", "B=/a/b", "C=$A", "D=$Ae", "F=f"]
        );
    }
}
