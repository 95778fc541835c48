//! Reads and writes DER. The reader is exactly as strict as Go's `cryptobyte`, which general ASN.1 crates are not.

pub(super) const BOOLEAN: u8 = 0x01;
pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const UTF8_STRING: u8 = 0x0c;
pub(super) const NUMERIC_STRING: u8 = 0x12;
pub(super) const PRINTABLE_STRING: u8 = 0x13;
pub(super) const T61_STRING: u8 = 0x14;
pub(super) const IA5_STRING: u8 = 0x16;
pub(super) const UTC_TIME: u8 = 0x17;
pub(super) const GENERALIZED_TIME: u8 = 0x18;
pub(super) const BMP_STRING: u8 = 0x1e;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const SET: u8 = 0x31;

pub(super) const ENCODED_NULL: &[u8] = &[0x05, 0];
pub(super) const ENCODED_TRUE: &[u8] = &[BOOLEAN, 1, 0xff];

/// The tag `[number]` of a field that holds a plain value.
pub(super) const fn primitive(number: u8) -> u8 {
    0x80 | number
}

/// The tag `[number]` of a field that holds further elements.
pub(super) const fn constructed(number: u8) -> u8 {
    0xa0 | number
}

/// The elements that are still to be read. Asking for a tag that is not next gives `None` and consumes nothing.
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
        let (&tag, rest) = self.0.split_first()?;
        let is_multi_byte_tag = tag & 0x1f == 0x1f;
        if is_multi_byte_tag {
            return None;
        }
        let (length, rest) = split_length(rest)?;
        let (content, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some((tag, content))
    }

    /// The next element, header included.
    pub fn element(&mut self) -> Option<&'a [u8]> {
        let start = self.0;
        self.any()?;
        Some(&start[..start.len() - self.0.len()])
    }

    /// The content of the next element, which must have this tag.
    pub fn bytes(&mut self, tag: u8) -> Option<&'a [u8]> {
        if !self.next_is(tag) {
            return None;
        }
        let (_, content) = self.any()?;
        Some(content)
    }

    pub fn nested(&mut self, tag: u8) -> Option<Der<'a>> {
        self.bytes(tag).map(Der)
    }

    pub fn sequence(&mut self) -> Option<Der<'a>> {
        self.nested(SEQUENCE)
    }

    /// Every item of a sequence, if `read_item` reads them all.
    pub fn sequence_of<T>(
        &mut self,
        read_item: impl Fn(&mut Der<'a>) -> Option<T>,
    ) -> Option<Vec<T>> {
        let mut rest = self.sequence()?;
        let mut items = Vec::new();
        while !rest.is_empty() {
            items.push(read_item(&mut rest)?);
        }
        Some(items)
    }

    pub fn oid(&mut self) -> Option<&'a [u8]> {
        let arcs = self.bytes(OID)?;
        let is_complete = *arcs.last()? < 0x80;
        is_complete.then_some(arcs)
    }

    pub fn boolean(&mut self) -> Option<bool> {
        match self.bytes(BOOLEAN)? {
            [0] => Some(false),
            [0xff] => Some(true),
            _ => None,
        }
    }

    /// A `BOOLEAN DEFAULT FALSE`. `None` if it is there and malformed.
    pub fn optional_boolean(&mut self) -> Option<bool> {
        if self.next_is(BOOLEAN) {
            self.boolean()
        } else {
            Some(false)
        }
    }

    /// The digits of an integer in two's complement: at least one, and no more than it needs.
    pub fn integer(&mut self) -> Option<&'a [u8]> {
        match self.bytes(INTEGER)? {
            [] | [0, 0..0x80, ..] | [0xff, 0x80..=0xff, ..] => None,
            digits => Some(digits),
        }
    }

    pub fn small_integer(&mut self) -> Option<i64> {
        let digits = self.integer()?;
        if digits.len() > 8 {
            return None;
        }
        let mut number = if is_negative(digits) { -1 } else { 0 };
        for digit in digits {
            number = number << 8 | i64::from(*digit);
        }
        Some(number)
    }

    /// The bytes of a bit string whose unused bits are zero.
    pub fn bits(&mut self) -> Option<&'a [u8]> {
        let (&unused, bits) = self.bytes(BIT_STRING)?.split_first()?;
        let is_padded_with_zeros = match bits.last() {
            Some(last) => unused < 8 && last & ((1 << unused) - 1) == 0,
            None => unused == 0,
        };
        is_padded_with_zeros.then_some(bits)
    }
}

/// A length in its shortest form, and the bytes after it.
fn split_length(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    if first < 0x80 {
        return Some((usize::from(first), rest));
    }
    let (digits, rest) = rest.split_at_checked(usize::from(first & 0x7f))?;
    if !(1..=4).contains(&digits.len()) || digits[0] == 0 {
        return None;
    }
    let mut length = 0;
    for digit in digits {
        length = length << 8 | usize::from(*digit);
    }
    if length < 0x80 {
        return None;
    }
    Some((length, rest))
}

pub(super) fn is_negative(integer: &[u8]) -> bool {
    matches!(integer, [0x80..=0xff, ..])
}

pub(super) fn without_leading_zeros(integer: &[u8]) -> &[u8] {
    let zeros = integer.iter().take_while(|digit| **digit == 0).count();
    &integer[zeros..]
}

/// One element whose content is `parts`, joined.
pub(super) fn encode(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut element = vec![tag];
    if length < 0x80 {
        element.push(length as u8);
    } else {
        let digits = length.to_be_bytes();
        let digits = without_leading_zeros(&digits);
        element.push(0x80 | digits.len() as u8);
        element.extend(digits);
    }
    for part in parts {
        element.extend(*part);
    }
    element
}

pub(super) fn encode_sequence(elements: &[&[u8]]) -> Vec<u8> {
    encode(SEQUENCE, elements)
}

pub(super) fn encode_oid(oid: &[u8]) -> Vec<u8> {
    encode(OID, &[oid])
}

/// A bit string with no unused bits.
pub(super) fn encode_bits(bits: &[u8]) -> Vec<u8> {
    encode(BIT_STRING, &[&[0], bits])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_element_is_read_back() {
        let element = encode(OCTET_STRING, &[&[7; 200], &[7; 100]]);
        assert_eq!(element[..4], [OCTET_STRING, 0x82, 0x01, 0x2c]);
        assert_eq!(Der(&element).bytes(OCTET_STRING), Some(&[7; 300][..]));
    }

    #[test]
    fn a_length_must_be_shortest_definite_and_within_the_input() {
        assert_eq!(Der(&[4, 1, 9]).any(), Some((4, &[9][..])));
        assert_eq!(Der(&[4, 0x81, 1, 9]).any(), None);
        assert_eq!(Der(&[4, 0x80, 9, 0, 0]).any(), None);
        assert_eq!(Der(&[4, 2, 9]).any(), None);
    }

    #[test]
    fn integers_are_signed_and_unpadded() {
        assert_eq!(Der(&[INTEGER, 2, 0, 0x80]).small_integer(), Some(128));
        assert_eq!(Der(&[INTEGER, 1, 0x80]).small_integer(), Some(-128));
        assert_eq!(Der(&[INTEGER, 2, 0, 1]).small_integer(), None);
        assert_eq!(Der(&[INTEGER, 0]).small_integer(), None);
    }

    #[test]
    fn true_has_one_encoding_and_unused_bits_are_zero() {
        assert_eq!(Der(ENCODED_TRUE).boolean(), Some(true));
        assert_eq!(Der(&[BOOLEAN, 1, 1]).boolean(), None);
        assert_eq!(Der(&[BIT_STRING, 2, 1, 0x86]).bits(), Some(&[0x86][..]));
        assert_eq!(Der(&[BIT_STRING, 2, 1, 0x87]).bits(), None);
    }
}
