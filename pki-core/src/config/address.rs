//! Finds one address in the text of a setting, and replaces it.

use std::net::IpAddr;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A node's old address and its new one. Both are of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AddressMove {
    pub from: IpAddr,
    pub to: IpAddr,
}

impl AddressMove {
    pub fn reversed(self) -> AddressMove {
        AddressMove {
            from: self.to,
            to: self.from,
        }
    }

    /// Where `text` holds the old address as an address, however it is spelt. As a part of a host name, a path or a
    /// member's name, it is a name.
    pub fn find_in(self, text: &str) -> Vec<Range<usize>> {
        let is_in_word = |c: char| {
            c.is_ascii_alphanumeric() || "._-".contains(c) || c == ':' && self.from.is_ipv6()
        };
        let mut found = Vec::new();
        let mut start = 0;
        for piece in text.split_inclusive(|c| !is_in_word(c)) {
            let word = piece.trim_end_matches(|c| !is_in_word(c));
            let range = start..start + word.len();
            let before = &text[..start];
            let is_in_path = before.ends_with('/') && !before.ends_with("//");
            let names_member = text[range.end..].starts_with('=');
            if word.parse() == Ok(self.from) && !is_in_path && !names_member {
                found.push(range);
            }
            start += piece.len();
        }
        found
    }

    pub fn is_in(self, text: &str) -> bool {
        !self.find_in(text).is_empty()
    }

    pub fn apply(self, text: &str) -> String {
        self.replace_at(text, &self.find_in(text))
    }

    /// `ranges` are in order.
    pub fn replace_at(self, text: &str, ranges: &[Range<usize>]) -> String {
        let mut text = text.to_string();
        for range in ranges.iter().rev() {
            text.replace_range(range.clone(), &self.to.to_string());
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(from: &str, to: &str, text: &str) -> String {
        let (from, to) = (from.parse().unwrap(), to.parse().unwrap());
        AddressMove { from, to }.apply(text)
    }

    #[test]
    fn an_address_moves_and_a_name_or_a_longer_address_stays() {
        let moved = |text| moved("10.0.0.1", "10.9.9.9", text);
        assert_eq!(
            moved("a=https://10.0.0.1:2380,b=https://10.0.0.11:2380,é 10.0.0.1"),
            "a=https://10.9.9.9:2380,b=https://10.0.0.11:2380,é 10.9.9.9"
        );
        assert_eq!(
            moved("10.0.0.1=https://10.0.0.1"),
            "10.0.0.1=https://10.9.9.9"
        );
        for text in [
            "110.0.0.1",
            "10.0.0.1.nip.io",
            "etcd-10.0.0.1",
            "/data/10.0.0.1/wal",
        ] {
            assert_eq!(moved(text), text);
        }
    }

    #[test]
    fn an_ipv6_address_moves_in_any_spelling() {
        assert_eq!(
            moved(
                "fd00::1",
                "fd00::2",
                "https://[FD00:0::1]:2379,fd00::1,fd00::1:5"
            ),
            "https://[fd00::2]:2379,fd00::2,fd00::1:5"
        );
    }
}
