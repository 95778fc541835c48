//! An `EnvironmentFile`, as systemd reads it.

use std::sync::Arc;

use super::cursor::{Cursor, is_blank};
use crate::config::settings::{ConfigValue, Settings};
use crate::model::Origin;

/// Names are kept as written, so that the caller can point out those that systemd ignores, such as `export NAME`.
pub(crate) fn systemd(text: &str, file: &Arc<str>) -> Settings {
    let mut cursor = Cursor::new(text);
    let mut variables = Settings::default();
    loop {
        cursor.take_while(|c| c.is_ascii_whitespace());
        match cursor.peek() {
            None => return variables,
            Some('#' | ';') => {
                cursor.take_while(|c| !is_line_end(c));
                continue;
            }
            Some(_) => {}
        }
        let start = cursor.position();
        let name = cursor.take_while(|c| !is_line_end(c) && c != '=');
        if cursor.eat('=') {
            let name = name.trim_end();
            let mut value = String::new();
            push_quoted_parts(&mut cursor, &mut value);
            push_rest_of_line(&mut cursor, &mut value);
            let origin = Origin::written(file, cursor.span_from(start), name);
            variables.push(name, ConfigValue::new(value, origin));
        }
    }
}

fn is_line_end(c: char) -> bool {
    c == '\n' || c == '\r'
}

/// Quotes count only at the start of the value, or right after other quotes.
fn push_quoted_parts(cursor: &mut Cursor, value: &mut String) {
    cursor.skip_blanks();
    while let Some(quote) = cursor.next_if(|c| c == '"' || c == '\'') {
        while let Some(c) = cursor.next()
            && c != quote
        {
            if c == '\\' && quote == '"' {
                cursor.push_quoted_escape(value);
            } else {
                value.push(c);
            }
        }
        cursor.skip_blanks();
    }
}

/// A `#` starts no comment here. Blanks at the end are dropped unless they are escaped.
fn push_rest_of_line(cursor: &mut Cursor, value: &mut String) {
    let mut length_without_blanks = value.len();
    while let Some(c) = cursor.next_if(|c| !is_line_end(c)) {
        if c != '\\' {
            value.push(c);
        } else if let Some(escaped) = cursor.next()
            && !is_line_end(escaped)
        {
            value.push(escaped);
        }
        if !is_blank(c) {
            length_without_blanks = value.len();
        }
    }
    value.truncate(length_without_blanks);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        systemd(text, &"/env".into()).assignments()
    }

    #[test]
    fn a_comment_must_have_its_own_line() {
        assert_eq!(
            read("# A=1\n ; B=2\nno value\nC=3 # three\r\n"),
            ["C=3 # three"]
        );
    }

    #[test]
    fn quotes_count_only_at_the_start() {
        assert_eq!(read(r#"A = "a \"b" 'c\n' d"e""#), [r#"A=a "bc\nd"e""#]);
    }

    #[test]
    fn a_backslash_continues_a_line_or_keeps_a_blank() {
        assert_eq!(read("A=a\\\nb  \nB=c\\  \n"), ["A=ab", "B=c "]);
    }

    #[test]
    fn export_and_variables_mean_nothing() {
        assert_eq!(read("export A=1\nB=$A"), ["export A=1", "B=$A"]);
    }

    #[test]
    fn a_span_covers_an_assignment() {
        let text = "A=1\n  B='two\nlines'\nC=3\n";
        assert_eq!(
            systemd(text, &"/env".into()).source_of("B", text),
            "B='two\nlines'"
        );
    }
}
