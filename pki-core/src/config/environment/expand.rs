//! Replacing variables with their values, within a limit.

use std::cell::Cell;

/// All that variables may add to one command or script.
const MAX_EXPANDED_BYTES: usize = 1 << 20;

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
    fn a_spent_budget_gives_nothing() {
        let budget = Budget::default();
        assert!(budget.spend(&"a".repeat(MAX_EXPANDED_BYTES)).is_some());
        assert_eq!(budget.spend("a"), None);
    }
}
