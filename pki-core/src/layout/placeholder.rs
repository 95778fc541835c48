//! Fills in the placeholders of a table's text, such as `{pki}` and `${SNAP_DATA}`.

use std::borrow::Cow;

use memchr::{memchr, memrchr};

/// `value_of` is given each placeholder as it is written. One without a value stays, and a value is taken as it is.
pub(crate) fn fill_in<'v>(text: &str, value_of: impl Fn(&str) -> Option<Cow<'v, str>>) -> String {
    let mut filled = String::new();
    let mut rest = text;
    while let Some(end) = memchr(b'}', rest.as_bytes()) {
        let mut start = memrchr(b'{', &rest.as_bytes()[..end]).unwrap_or(end);
        if rest[..start].ends_with('$') {
            start -= 1;
        }
        let placeholder = &rest[start..=end];
        let value = value_of(placeholder).unwrap_or(placeholder.into());
        filled.reserve(rest.len() + value.len());
        filled.extend([&rest[..start], &value]);
        rest = &rest[end + 1..];
    }
    filled + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_placeholders_are_filled_in_and_each_only_once() {
        let fill = |text| fill_in(text, |name| (name == "{a}").then(|| "<{a}>".into()));
        assert_eq!(fill("/é/{a}/{b}{a}"), "/é/<{a}>/{b}<{a}>");
        assert_eq!(fill("} { echo {a}; } {"), "} { echo <{a}>; } {");
        assert_eq!(fill("plain"), "plain");
    }

    #[test]
    fn a_dollar_sign_belongs_to_its_placeholder() {
        let value_of = |name: &str| (name == "${A}").then(|| "a".into());
        assert_eq!(fill_in("${A}/{A}/${B}", value_of), "a/{A}/${B}");
    }
}
