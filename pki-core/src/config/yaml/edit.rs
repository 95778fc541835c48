//! Changes some values of a YAML file, and keeps its comments and layout.

use std::cmp::Reverse;
use std::ops::Range;

use zeroize::Zeroizing;

use super::{Yaml, stand_in};
use crate::text;

/// `bytes` with some scalars replaced and all else kept. New values must need no escaping. UTF-16 becomes UTF-8.
pub(crate) fn replace(bytes: &[u8], edits: &[(&Yaml, &str)]) -> Vec<u8> {
    let mut source = Zeroizing::new(stand_in::hide(&text::decode(bytes)));
    source.pop();
    let mut edits = edits.to_vec();
    // From the end backwards, so that no edit moves a later one. Aliases of one scalar make one edit.
    edits.sort_by_key(|(scalar, _)| Reverse(scalar.bytes.start));
    edits.dedup_by_key(|(scalar, _)| scalar.bytes.start);
    for (scalar, value) in edits {
        let old_value = value_range(&source, &scalar.bytes);
        source.replace_range(old_value, value);
    }
    let mut edited = Vec::new();
    if bytes.starts_with(text::BOM) {
        edited.extend(text::BOM);
    }
    edited.extend(stand_in::restore(&source).as_bytes());
    edited
}

/// A scalar's place without its anchor, its quotes and the white space at its end. A tag goes with the old value.
fn value_range(source: &str, scalar: &Range<usize>) -> Range<usize> {
    let start = scalar.start.min(source.len());
    let whole = source[start..scalar.end.min(source.len())].trim_end();
    let end = start + whole.len();
    let mut value = whole;
    if value.starts_with('&') {
        value = value
            .trim_start_matches(|c: char| !c.is_whitespace())
            .trim_start();
    }
    let start = end - value.len();
    if value.starts_with(['"', '\'']) {
        return start + 1..end - 1;
    }
    start..end
}

#[cfg(test)]
mod tests {
    use super::super::document;
    use super::*;

    fn edited(text: &str) -> String {
        let tree = document(text);
        let edits = [(tree.get("a"), "longer"), (tree.get("b"), "n")];
        String::from_utf8(replace(text.as_bytes(), &edits)).unwrap()
    }

    #[test]
    fn an_edit_keeps_quotes_comments_and_the_byte_order_mark() {
        assert_eq!(
            edited("\u{feff}# é!, \\/\na: old # why\r\nb: \"old\" # 'x'\nc: kept\n"),
            "\u{feff}# é!, \\/\na: longer # why\r\nb: \"n\" # 'x'\nc: kept\n"
        );
    }

    #[test]
    fn an_edit_keeps_an_anchor_and_replaces_a_tag_or_a_block() {
        assert_eq!(
            edited("a: &x 'old'\nc: *x\nb: !!binary |\n  b2xk\n  b2xk"),
            "a: &x 'longer'\nc: *x\nb: n"
        );
        assert_eq!(
            edited("a: >-\n  old\n\n# kept\nb: old\n"),
            "a: longer\n\n# kept\nb: n\n"
        );
    }
}
