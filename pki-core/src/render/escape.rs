//! Makes text from certificates, logs and file names harmless to whatever shows it.

/// Control characters and those that reorder text are written as escapes.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || changes_layout(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Unicode's line separators, and its marks of writing direction.
fn changes_layout(c: char) -> bool {
    matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Also without the two characters that XML allows in no form.
pub fn printable_in_markup(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "")
}

/// For the inside of double quotes, in Graphviz and Prometheus.
pub fn backslashed(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_can_act_on_a_terminal() {
        assert_eq!(printable("é\u{1b}[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
    }

    #[test]
    fn nothing_can_end_a_quoted_string() {
        assert_eq!(backslashed("a\\\"\n"), r#"a\\\"\\n"#);
    }
}
