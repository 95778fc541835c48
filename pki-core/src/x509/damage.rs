//! Why Go finds fewer PEM blocks in a file than a person would.

use memchr::memmem;

use super::flaw::{Flaw, FlawKind};
use super::item::Item;
use super::pem;
use crate::text;

/// How `-----BEGIN` starts in base64.
const BEGIN_IN_BASE64: &[u8] = b"LS0tLS1CRUdJTi";

/// `None` if the file has blocks, and Go found them all.
pub(super) fn diagnose(data: &[u8], blocks_found: usize) -> Option<Flaw> {
    let begins: Vec<usize> = memmem::find_iter(data, pem::BEGIN).collect();
    if blocks_found > 0 && blocks_found >= begins.len() {
        return None;
    }
    let flaw = if is_blank(data) {
        Flaw::new(FlawKind::Empty, "is empty")
    } else if text::is_utf16(data) {
        Flaw::new(
            FlawKind::Encoding,
            "is UTF-16 text, in which Go finds no PEM block",
        )
    } else if data.starts_with(text::BOM) && begins.first() == Some(&text::BOM.len()) {
        Flaw::new(
            FlawKind::Encoding,
            "starts with a byte-order mark, which hides the first PEM block from Go",
        )
    } else if begins.iter().any(|begin| shares_its_line(data, *begin)) {
        Flaw::new(
            FlawKind::Layout,
            "has a BEGIN marker that is not on a line of its own, so Go does not see that block",
        )
    } else if is_cut_short(data, begins.len()) {
        Flaw::new(FlawKind::Cut, "is cut short: a PEM block has no END line")
    } else if !begins.is_empty() {
        Flaw::new(FlawKind::Corrupt, "has a damaged PEM block, which Go skips")
    } else if Item::from_der(data).is_some() {
        Flaw::new(FlawKind::Encoding, "is DER, and Go reads only PEM here")
    } else if data.starts_with(BEGIN_IN_BASE64) {
        Flaw::new(FlawKind::Encoding, "is PEM encoded once more in base64")
    } else {
        Flaw::new(FlawKind::NotPem, "holds no PEM block")
    };
    Some(flaw)
}

fn is_blank(data: &[u8]) -> bool {
    data.iter()
        .all(|byte| *byte == 0 || byte.is_ascii_whitespace())
}

/// Whether text stands before the marker at `begin`, or the whole file is one line.
fn shares_its_line(data: &[u8], begin: usize) -> bool {
    if begin == 0 {
        !data.contains(&b'\n')
    } else {
        data[begin - 1] != b'\n'
    }
}

fn is_cut_short(data: &[u8], begin_count: usize) -> bool {
    if memmem::find_iter(data, pem::END).count() < begin_count {
        return true;
    }
    let mut lines = data.trim_ascii_end().split(|byte| *byte == b'\n');
    let last_line = lines.next_back().unwrap_or_default();
    last_line.starts_with(pem::DASHES) && !last_line[1..].ends_with(pem::DASHES)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::fixtures;

    fn kind(data: impl AsRef<[u8]>) -> Option<FlawKind> {
        let data = data.as_ref();
        diagnose(data, pem::blocks(data).len()).map(|flaw| flaw.kind)
    }

    #[test]
    fn each_way_of_spoiling_a_file_is_named() {
        let ca = fixtures::root("ca");
        let good = ca.certificate().to_pem();
        assert_eq!(kind(&good), None);
        assert_eq!(kind("\0\0\n"), Some(FlawKind::Empty));
        assert_eq!(kind("hello\n"), Some(FlawKind::NotPem));
        assert_eq!(kind(b"\xff\xfe-\0"), Some(FlawKind::Encoding));
        assert_eq!(kind(format!("\u{feff}{good}")), Some(FlawKind::Encoding));
        assert_eq!(kind(ca.certificate().der()), Some(FlawKind::Encoding));
        assert_eq!(
            kind(pem::to_base64(good.as_bytes())),
            Some(FlawKind::Encoding)
        );
        assert_eq!(kind(format!("  {good}")), Some(FlawKind::Layout));
        assert_eq!(kind(good.replace('\n', " ")), Some(FlawKind::Layout));
        assert_eq!(kind(&good[..100]), Some(FlawKind::Cut));
        assert_eq!(kind(&good[..good.len() - 3]), Some(FlawKind::Cut));
        assert_eq!(
            kind(good.replacen("\nM", "\n!", 1)),
            Some(FlawKind::Corrupt)
        );
    }

    #[test]
    fn a_good_block_does_not_excuse_a_cut_one() {
        let good = fixtures::root("ca").certificate().to_pem();
        assert_eq!(kind(format!("{good}{}", &good[..100])), Some(FlawKind::Cut));
    }
}
