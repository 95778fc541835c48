//! Finds the wordings of all signatures in one pass over a text.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::signatures::{LogSignature, SIGNATURES};

pub(super) struct SignatureMatch {
    pub signature: &'static LogSignature,
    /// The place of the wording in the text.
    pub span: Range<usize>,
}

struct WordingIndex {
    automaton: AhoCorasick,
    /// For each pattern of the automaton.
    signatures: Vec<&'static LogSignature>,
}

static INDEX: LazyLock<WordingIndex> = LazyLock::new(|| {
    let mut patterns = Vec::new();
    let mut signatures = Vec::new();
    for signature in SIGNATURES {
        for wording in signature.wordings {
            patterns.push(Alphanumerics::of(wording).bytes);
            signatures.push(signature);
        }
    }
    let automaton = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .build(patterns)
        .expect("the wordings are constants, and tests search for each");
    WordingIndex {
        automaton,
        signatures,
    }
});

/// The letters and digits of a text, in lower case.
struct Alphanumerics {
    bytes: Vec<u8>,
    /// Where each of them stands in the text.
    offsets: Vec<u32>,
}

impl Alphanumerics {
    fn of(text: &str) -> Alphanumerics {
        let mut bytes = Vec::new();
        let mut offsets = Vec::new();
        for (offset, byte) in (0..).zip(text.bytes()) {
            if byte.is_ascii_alphanumeric() {
                bytes.push(byte.to_ascii_lowercase());
                offsets.push(offset);
            }
        }
        Alphanumerics { bytes, offsets }
    }
}

/// In the order of the text.
pub(super) fn find_signatures(text: &str) -> Vec<SignatureMatch> {
    let alphanumerics = Alphanumerics::of(text);
    let is_word_character = |c: char| c.is_ascii_alphanumeric();
    let mut matches = Vec::new();
    for found in INDEX.automaton.find_iter(&alphanumerics.bytes) {
        let start = alphanumerics.offsets[found.start()] as usize;
        let end = alphanumerics.offsets[found.end() - 1] as usize + 1;
        let splits_a_word = text[..start].ends_with(is_word_character)
            || text[end..].starts_with(is_word_character);
        if !splits_a_word {
            matches.push(SignatureMatch {
                signature: INDEX.signatures[found.pattern().as_usize()],
                span: start..end,
            });
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wording_leads_to_its_own_row() {
        for signature in SIGNATURES {
            for wording in signature.wordings {
                let matches = find_signatures(wording);
                assert_eq!(matches.len(), 1, "{wording}");
                assert_eq!(matches[0].signature.wordings, signature.wordings);
            }
        }
    }

    #[test]
    fn case_punctuation_and_wrapping_make_no_difference() {
        let text = "é: TLS - Bad certi ficate!";
        assert_eq!(
            &text[find_signatures(text)[0].span.clone()],
            "TLS - Bad certi ficate"
        );
    }

    #[test]
    fn a_wording_inside_a_word_does_not_count() {
        assert!(find_signatures("sizeof thereof eofs").is_empty());
    }
}
