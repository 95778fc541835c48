//! Finds a rotation's CAs, their certificates and its tokens in bytes of any format.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use regex::Regex;
use zeroize::Zeroizing;

use super::hit::HeldItem;
use super::token;
use crate::plan::rotate::{CaChange, Rotation};
use crate::text;
use crate::time::Time;
use crate::x509::{Certificate, pem};

/// Enough for a CA in a kubeconfig in a Secret's manifest in a script.
const MAX_LAYERS: usize = 4;

static CERTIFICATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----"));
/// On one line or wrapped.
static BASE64: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:[A-Za-z0-9+/]{60,}[ \r\n]*)+[A-Za-z0-9+/]*"));
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_-]+\."));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a valid constant")
}

pub(super) fn scan(bytes: &[u8], rotation: &Rotation, now: Time) -> Vec<HeldItem> {
    let mut scanner = ContentScanner {
        rotation,
        now,
        found: Vec::new(),
    };
    scanner.scan_layer(bytes, 1);
    scanner.found
}

struct ContentScanner<'a> {
    rotation: &'a Rotation,
    now: Time,
    found: Vec<HeldItem>,
}

impl ContentScanner<'_> {
    /// Each encoded value is judged alone: a new CA in one entry of a kubeconfig does not help another.
    fn scan_layer(&mut self, bytes: &[u8], depth: usize) {
        if let Ok(certificate) = Certificate::parse(bytes) {
            return self.scan_bundle(&CertificateBundle::of_one(certificate));
        }
        let text = unescape(bytes);
        self.scan_bundle(&CertificateBundle::of_pem(&text));
        self.scan_tokens(&text);
        if depth == MAX_LAYERS {
            return;
        }
        for outside_pem in CERTIFICATE.split(&text) {
            for encoded in BASE64.find_iter(outside_pem) {
                if let Some(decoded) = decode(encoded.as_str()) {
                    self.scan_layer(&decoded, depth + 1);
                }
            }
        }
    }

    fn scan_tokens(&mut self, text: &str) {
        let Some(token_key) = &self.rotation.token else {
            return;
        };
        let mut tokens = TOKEN.find_iter(text);
        if tokens.any(|found| token::needs_key(found.as_str(), &token_key.old, self.now)) {
            self.add(HeldItem::OldToken);
        }
    }

    fn scan_bundle(&mut self, bundle: &CertificateBundle) {
        for CaChange { old, new } in &self.rotation.cas {
            let new = &new.cert;
            if bundle.trusts(new) {
                self.add(HeldItem::NewCa);
            } else if bundle.trusts(old) {
                self.add(HeldItem::OldCa(old.clone()));
            }
            let renewed = bundle.issued_by(new);
            if !renewed.is_empty() {
                self.add(HeldItem::NewCertificate);
            }
            for certificate in bundle.issued_by(old) {
                let has_successor = renewed
                    .iter()
                    .any(|successor| successor.is_same_authority(certificate));
                if certificate.not_after() >= self.now && !has_successor {
                    self.add(HeldItem::OldCertificate {
                        certificate: certificate.clone(),
                        ca: old.clone(),
                    });
                }
            }
        }
    }

    fn add(&mut self, item: HeldItem) {
        if !self.found.contains(&item) {
            self.found.push(item);
        }
    }
}

/// The certificates of one file, or of one value that is encoded in it.
#[derive(Default)]
struct CertificateBundle {
    all: Vec<Certificate>,
    /// Those that do not merely complete the chain of the one before.
    trusted: Vec<Certificate>,
}

impl CertificateBundle {
    fn of_one(certificate: Certificate) -> CertificateBundle {
        CertificateBundle {
            all: vec![certificate.clone()],
            trusted: vec![certificate],
        }
    }

    /// Unlike Go, this also takes blocks that are indented or quoted, as they are inside YAML and JSON.
    fn of_pem(text: &str) -> CertificateBundle {
        let mut bundle = CertificateBundle::default();
        let mut previous_end = 0;
        for block in CERTIFICATE.captures_iter(text) {
            let Some(der) = pem::from_base64(block[1].as_bytes()) else {
                continue;
            };
            let Ok(certificate) = Certificate::parse(&der) else {
                continue;
            };
            let span = block.get_match().range();
            let follows_directly = text[previous_end..span.start].trim().is_empty();
            let completes_chain = follows_directly && bundle.ends_with_child_of(&certificate);
            if !completes_chain {
                bundle.trusted.push(certificate.clone());
            }
            bundle.all.push(certificate);
            previous_end = span.end;
        }
        bundle
    }

    fn ends_with_child_of(&self, ca: &Certificate) -> bool {
        self.all
            .last()
            .is_some_and(|last| !last.is_self_issued() && last.is_issued_by(ca))
    }

    fn trusts(&self, ca: &Certificate) -> bool {
        self.trusted
            .iter()
            .any(|trusted| trusted.is_same_authority(ca))
    }

    /// Without `ca` itself.
    fn issued_by(&self, ca: &Certificate) -> Vec<&Certificate> {
        let is_child = |cert: &&Certificate| cert.is_issued_by(ca) && !cert.is_same_authority(ca);
        self.all.iter().filter(is_child).collect()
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

/// The pattern may have matched a word after the base64 too, so a wrong length or padding is let pass.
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
