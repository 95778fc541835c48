//! The sections on the certificates in use: who signed them, and when they end.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use maud::{Markup, html};
use pki_core::unstable::is_signed_by_its_kubelet;
use pki_core::{CertificateInfo, ListedCertificate, Time};

use crate::output::words::{distinct_file_names, first_of, relative, whole_object};

const MOST_ROWS: usize = 40;
const SECONDS_PER_DAY: i64 = 86_400;
const DAYS_OF_A_FULL_BAR: i64 = 730;

type NodesByPath<'c> = BTreeMap<&'c str, Vec<&'c str>>;

pub fn by_authority(certificates: &[ListedCertificate]) -> Markup {
    let by_fingerprint: HashMap<&String, &CertificateInfo> = certificates
        .iter()
        .map(|listed| (&listed.certificate.fingerprint, &listed.certificate))
        .collect();
    let mut signed: BTreeMap<String, NodesByPath> = BTreeMap::new();
    for listed in certificates {
        let signer = listed.signed_by.as_ref();
        let is_self_signed = signer == Some(&listed.certificate.fingerprint);
        if listed.roles.is_empty() || is_self_signed {
            continue;
        }
        let ca = signer.and_then(|fingerprint| by_fingerprint.get(fingerprint).copied());
        let files = signed.entry(authority_name(listed, ca)).or_default();
        files.entry(&listed.path).or_default().push(&listed.node);
    }
    html! {
        h2 { "CAs, and what they signed" }
        @for (authority, files) in signed.iter().take(MOST_ROWS) {
            details open {
                summary { b { (authority) } }
                ul {
                    @for (path, nodes) in files.iter().take(MOST_ROWS) {
                        li { code { (path) } " on " (first_of(nodes, 5)) }
                    }
                }
            }
        }
    }
}

fn authority_name(listed: &ListedCertificate, ca: Option<&CertificateInfo>) -> String {
    if is_signed_by_its_kubelet(listed) {
        return "the kubelets' own CAs".into();
    }
    match ca {
        Some(ca) => format!("{}, key {}", ca.subject, ca.key_id),
        None => format!("{}, a CA that no node holds", listed.certificate.issuer),
    }
}

pub fn by_expiry(certificates: &[ListedCertificate], now: Time) -> Markup {
    let mut by_days_left: BTreeMap<i64, Vec<&ListedCertificate>> = BTreeMap::new();
    for listed in certificates {
        if !listed.roles.is_empty() {
            let seconds_left = listed.certificate.not_after.unix() - now.unix();
            let days_left = seconds_left.div_euclid(SECONDS_PER_DAY);
            by_days_left.entry(days_left).or_default().push(listed);
        }
    }
    html! {
        h2 { "Expiry" }
        p.soft { "A full bar is two years or more." }
        table {
            @for (days_left, ending) in by_days_left.iter().take(MOST_ROWS) {
                (expiry_row(*days_left, ending, now))
            }
        }
    }
}

fn expiry_row(days_left: i64, ending: &[&ListedCertificate], now: Time) -> Markup {
    let colour = match days_left {
        ..0 => "fails",
        0..30 => "unknown",
        30.. => "ok",
    };
    let percent = days_left.clamp(0, DAYS_OF_A_FULL_BAR) * 100 / DAYS_OF_A_FULL_BAR;
    let files = ending.iter().filter(|listed| listed.object.is_none());
    let files = distinct_file_names(files.map(|listed| &listed.path));
    let objects: BTreeSet<String> = ending
        .iter()
        .flat_map(|listed| &listed.object)
        .map(whole_object)
        .collect();
    let names = files.into_iter().map(String::from).chain(objects);
    html! {
        tr {
            td class=(colour) { (relative(ending[0].certificate.not_after, now)) }
            td { div class={ "bar " (colour) } style={ "width:" (percent) "%" } {} }
            td { (first_of(names, 5)) }
        }
    }
}
