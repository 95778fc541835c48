//! Replacing variables with their values, within a limit.

use std::cell::Cell;

use super::cursor::Cursor;
use crate::config::settings::Settings;

/// All that variables may add to one command or script.
const MAX_EXPANDED_BYTES: usize = 1 << 20;
/// Of defaults within defaults.
pub(super) const MAX_NESTING: usize = 8;

/// Stops values that double on every line, or are used over and over.
#[derive(Default)]
pub(crate) struct Budget {
    spent: Cell<usize>,
}

impl Budget {
    /// `value`, while the budget lasts.
    pub fn spend<'a>(&self, value: &'a str) -> Option<&'a str> {
        let spent = self.spent.get().saturating_add(value.len());
        self.spent.set(spent);
        (spent <= MAX_EXPANDED_BYTES).then_some(value)
    }
}

/// Whether a variable can have this name.
pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(is_name_character)
}

pub(super) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Replaces `open NAME close`, such as `${NAME}` or `$(NAME)`, where `lookup` knows the name.
pub(crate) fn substitute<'a>(
    text: &str,
    open: &str,
    close: char,
    lookup: impl Fn(&str) -> Option<&'a str>,
) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after_open)) = rest.split_once(open) {
        expanded += before;
        if let Some((name, after_close)) = after_open.split_once(close)
            && let Some(value) = lookup(name)
        {
            expanded += value;
            rest = after_close;
        } else {
            expanded += open;
            rest = after_open;
        }
    }
    expanded + rest
}

/// What stands for a value that only the running system knows. It stays in sight, so nobody takes it for a real path.
pub(super) fn unknown(name: &str) -> String {
    format!("${{{name}}}")
}

/// Whether the text still holds a variable or a command substitution.
pub(crate) fn holds_unknown(text: &str) -> bool {
    text.contains("${") || text.contains("$(")
}

/// What stands between `${` and `}`. The shell and Compose agree on it.
pub(super) struct Reference<'a> {
    pub name: &'a str,
    /// Such as `:-default`.
    modifier: &'a str,
}

pub(super) enum Choice<'a> {
    Value,
    /// This text takes the place of the value, once it is expanded itself.
    Text(&'a str),
    /// The same, and the variable keeps it.
    Assign(&'a str),
    /// The value is edited in a way that kubepki does not follow.
    Unknown,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Reference<'a> {
        let modifier = text.trim_start_matches(is_name_character);
        let name = &text[..text.len() - modifier.len()];
        Reference { name, modifier }
    }

    pub fn choose(&self, value: Option<&str>) -> Choice<'a> {
        // After a colon, an empty value counts as none.
        let (is_set, modifier) = match self.modifier.strip_prefix(':') {
            Some(rest) => (value.is_some_and(|value| !value.is_empty()), rest),
            None => (value.is_some(), self.modifier),
        };
        match modifier.split_at_checked(1) {
            _ if self.modifier.is_empty() => Choice::Value,
            Some(("-", default)) if !is_set => Choice::Text(default),
            Some(("=", default)) if !is_set => Choice::Assign(default),
            Some(("-" | "=" | "?", _)) => Choice::Value,
            Some(("+", other)) => Choice::Text(if is_set { other } else { "" }),
            _ => Choice::Unknown,
        }
    }
}

/// As Compose does it: `$NAME`, `${NAME}`, `${NAME:-default}` and the like, and `$$` for a dollar sign.
///
/// A variable that is not set stays in sight, since the operator's shell may have set it.
pub(crate) fn interpolate(text: &str, variables: &Settings, budget: &Budget) -> String {
    interpolate_within(text, variables, budget, 0)
}

fn interpolate_within(text: &str, variables: &Settings, budget: &Budget, depth: usize) -> String {
    let mut cursor = Cursor::new(text);
    let mut expanded = String::new();
    while let Some(c) = cursor.next() {
        let starts_reference = cursor
            .peek()
            .is_some_and(|c| c == '{' || is_name_character(c));
        if c != '$' || cursor.eat('$') || !starts_reference {
            expanded.push(c);
            continue;
        }
        let written = if cursor.eat('{') {
            cursor.take_enclosed('{', '}')
        } else {
            cursor.take_while(is_name_character)
        };
        let reference = Reference::parse(&written);
        let value = variables.all(reference.name).next_back();
        let value = value.map(|value| value.text.as_str());
        match (reference.choose(value), value) {
            (Choice::Text(other), _) if depth < MAX_NESTING => {
                expanded += &interpolate_within(other, variables, budget, depth + 1);
            }
            (Choice::Value, Some(value)) if budget.spend(value).is_some() => expanded += value,
            _ => expanded += &unknown(reference.name),
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_and_unclosed_references_stay_and_values_are_not_expanded_again() {
        let lookup = |name: &str| (name == "A").then_some("$(A)!");
        assert_eq!(
            substitute("$(A) $(B) $(A", "$(", ')', lookup),
            "$(A)! $(B) $(A"
        );
    }

    #[test]
    fn compose_has_defaults_alternatives_and_an_escape() {
        let mut variables = Settings::default();
        for word in crate::config::settings::words("A=a EMPTY=") {
            variables.push_assignment(&word);
        }
        let text = "$A ${EMPTY:-${B:-$A}} [${EMPTY-d}] ${A:+x}${B:+y} ${A:?no} $$A $ ${B:?no}";
        assert_eq!(
            interpolate(text, &variables, &Budget::default()),
            "a a [] x a $A $ ${B}"
        );
    }

    #[test]
    fn a_spent_budget_gives_nothing() {
        let budget = Budget::default();
        assert!(budget.spend(&"a".repeat(MAX_EXPANDED_BYTES)).is_some());
        assert_eq!(budget.spend("a"), None);
    }
}
