//! A DER cursor that is exactly as strict as Go's `cryptobyte`, which general ASN.1 crates are not.

pub(super) const BOOLEAN: u8 = 0x01;
pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;

#[derive(Clone, Copy)]
pub(super) struct Der<'a>(pub &'a [u8]);

impl<'a> Der<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn next_is(self, tag: u8) -> bool {
        self.0.first() == Some(&tag)
    }

    /// The next element's tag and content.
    pub fn any(&mut self) -> Option<(u8, &'a [u8])> {
        let [tag, first, rest @ ..] = self.0 else { return None };
        if tag & 0x1f == 0x1f {
            return None;
        }
        let (length, rest) = if *first < 0x80 {
            (usize::from(*first), rest)
        } else {
            let (digits, rest) = rest.split_at_checked(usize::from(first & 0x7f))?;
            if !(1..=4).contains(&digits.len()) || digits[0] == 0 {
                return None;
            }
            (Some(digits.iter().fold(0, |sum, digit| sum << 8 | usize::from(*digit))).filter(|n| *n >= 0x80)?, rest)
        };
        let (content, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some((*tag, content))
    }

    /// The next element, header included.
    pub fn element(&mut self) -> Option<&'a [u8]> {
        let start = self.0;
        self.any()?;
        Some(&start[..start.len() - self.0.len()])
    }

    pub fn bytes(&mut self, tag: u8) -> Option<&'a [u8]> {
        self.next_is(tag).then(|| self.any())?.map(|(_, content)| content)
    }

    pub fn nested(&mut self, tag: u8) -> Option<Der<'a>> {
        self.bytes(tag).map(Der)
    }

    pub fn oid(&mut self) -> Option<&'a [u8]> {
        self.bytes(OID).filter(|arcs| arcs.last().is_some_and(|last| *last < 0x80))
    }

    pub fn boolean(&mut self) -> Option<bool> {
        match self.bytes(BOOLEAN)? {
            [0] => Some(false),
            [0xff] => Some(true),
            _ => None,
        }
    }

    pub fn small_integer(&mut self) -> Option<i64> {
        let digits = self.bytes(INTEGER).filter(|digits| is_minimal(digits) && digits.len() <= 8)?;
        Some(digits.iter().fold(if digits[0] < 0x80 { 0 } else { -1 }, |sum, digit| sum << 8 | i64::from(*digit)))
    }

    /// The bytes of a bit string whose unused bits are zero.
    pub fn bits(&mut self) -> Option<&'a [u8]> {
        let (unused, bits) = self.bytes(BIT_STRING)?.split_first()?;
        let padded = bits.last().map_or(*unused == 0, |last| *unused < 8 && last & ((1 << unused) - 1) == 0);
        padded.then_some(bits)
    }
}

pub(super) fn is_minimal(integer: &[u8]) -> bool {
    !matches!(integer, [] | [0, 0..0x80, ..] | [0xff, 0x80..=0xff, ..])
}

pub(super) fn without_leading_zeros(integer: &[u8]) -> &[u8] {
    &integer[integer.iter().take_while(|digit| **digit == 0).count()..]
}

/// One element whose content is `parts`, joined.
pub(super) fn encode(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut out = vec![tag];
    if length < 0x80 {
        out.push(length as u8);
    } else {
        let digits = length.to_be_bytes();
        let digits = without_leading_zeros(&digits);
        out.push(0x80 | digits.len() as u8);
        out.extend(digits);
    }
    parts.iter().for_each(|part| out.extend(*part));
    out
}

pub(super) fn dotted(oid: &[u8]) -> String {
    x509_parser::asn1_rs::Oid::new(oid[..oid.len().min(64)].into()).to_id_string()
}
