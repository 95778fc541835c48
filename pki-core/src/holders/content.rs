//! Finds a rotation's CAs, their certificates and its tokens in bytes of any format.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use regex::Regex;
use zeroize::Zeroizing;

use super::token;
use crate::plan::rotate::Rotation;
use crate::x509::pem;
use crate::{Certificate, Time, text};

/// Enough for a CA in a kubeconfig in a Secret's manifest in a script.
const MAX_LAYERS: usize = 4;

static CERTIFICATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----"));
/// On one line or wrapped.
static BASE64: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:[A-Za-z0-9+/]{60,}[ \r\n]*)+[A-Za-z0-9+/]*"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_-]+\."));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a valid constant")
}

/// What a rotation cares about in a file or a value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Held {
    /// This old CA, without its successor.
    OldCa(Certificate),
    /// A leaf or an intermediate that only the old CA signed.
    OldCertificate {
        certificate: Certificate,
        ca: Certificate,
    },
    /// A token that only the old service-account key verifies.
    OldToken,
    NewCa,
    /// A certificate that a new CA signed.
    NewCertificate,
    /// The file cannot be read.
    Unknown,
}

pub(crate) fn scan(bytes: &[u8], rotation: &Rotation, now: Time) -> Vec<Held> {
    let mut scanner = Scanner { rotation, now, found: Vec::new() };
    scanner.layer(bytes, 1);
    scanner.found
}

struct Scanner<'a> {
    rotation: &'a Rotation,
    now: Time,
    found: Vec<Held>,
}

/// The certificates of one file, or of one value that is encoded in it.
#[derive(Default)]
struct Bundle {
    all: Vec<Certificate>,
    /// Those that do not merely complete the chain of the one before.
    trusted: Vec<Certificate>,
}

impl Scanner<'_> {
    /// Each encoded value is judged alone: a new CA in one entry of a kubeconfig does not help another.
    fn layer(&mut self, bytes: &[u8], depth: usize) {
        if let Ok(certificate) = Certificate::parse(bytes) {
            return self.judge(&Bundle { all: vec![certificate.clone()], trusted: vec![certificate] });
        }
        let text = unescape(bytes);
        self.judge(&Bundle::of_pem(&text));
        if let Some((old, _)) = &self.rotation.token
            && TOKEN.find_iter(&text).any(|found| token::needs_key(found.as_str(), old, self.now))
        {
            self.add(Held::OldToken);
        }
        if depth == MAX_LAYERS {
            return;
        }
        for between in CERTIFICATE.split(&text) {
            for run in BASE64.find_iter(between) {
                if let Some(decoded) = decode(run.as_str()) {
                    self.layer(&decoded, depth + 1);
                }
            }
        }
    }

    fn judge(&mut self, bundle: &Bundle) {
        for (old, new, _) in &self.rotation.pairs {
            if bundle.trusted.iter().any(|ca| ca.is_same_authority(new)) {
                self.add(Held::NewCa);
            } else if bundle.trusted.iter().any(|ca| ca.is_same_authority(old)) {
                self.add(Held::OldCa(old.clone()));
            }
            let renewed: Vec<_> =
                bundle.all.iter().filter(|own| own.is_issued_by(new) && !own.is_same_authority(new)).collect();
            if !renewed.is_empty() {
                self.add(Held::NewCertificate);
            }
            for certificate in bundle.all.iter().filter(|own| own.is_issued_by(old) && !own.is_same_authority(old)) {
                let has_successor = renewed.iter().any(|own| own.is_same_authority(certificate));
                if certificate.not_after() >= self.now && !has_successor {
                    self.add(Held::OldCertificate { certificate: certificate.clone(), ca: old.clone() });
                }
            }
        }
    }

    fn add(&mut self, held: Held) {
        if !self.found.contains(&held) {
            self.found.push(held);
        }
    }
}

impl Bundle {
    /// Unlike Go, this also takes blocks that are indented or quoted, as they are inside YAML and JSON.
    fn of_pem(text: &str) -> Bundle {
        let mut bundle = Bundle::default();
        let mut previous_end = 0;
        for block in CERTIFICATE.captures_iter(text) {
            let Some(der) = pem::from_base64(block[1].as_bytes()) else { continue };
            let Ok(certificate) = Certificate::parse(&der) else { continue };
            let span = block.get_match().range();
            let completes_chain = text[previous_end..span.start].trim().is_empty()
                && bundle.all.last().is_some_and(|last| !last.is_self_issued() && last.is_issued_by(&certificate));
            if !completes_chain {
                bundle.trusted.push(certificate.clone());
            }
            bundle.all.push(certificate);
            previous_end = span.end;
        }
        bundle
    }
}

/// Undoes the escapes that a JSON string puts into PEM and base64.
fn unescape(bytes: &[u8]) -> Zeroizing<String> {
    let mut text = Zeroizing::new(text::decode(bytes).into_owned());
    for (escape, plain) in [("\\n", "\n"), ("\\r", "\r"), ("\\/", "/")] {
        text = Zeroizing::new(text.replace(escape, plain));
    }
    text
}

/// A run may have taken in the word that follows it, so its end is not held to the rules.
fn decode(run: &str) -> Option<Zeroizing<Vec<u8>>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const DECODER: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    let mut compact = Zeroizing::new(String::with_capacity(run.len()));
    compact.extend(run.split_ascii_whitespace());
    if compact.len() % 4 == 1 {
        compact.pop();
    }
    DECODER.decode(compact.as_bytes()).ok().map(Zeroizing::new)
}
