//! The same certificates, judged by Go and by kubepki. `KUBEPKI_CASES` sets how many chains each toolchain gets.

use base64::Engine;
use pki_core::{Certificate, Time};
use serde_json::{Value, json};

use crate::support::*;

fn lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn agrees_on_chains(go: &str) {
    let count = std::env::var("KUBEPKI_CASES").map_or(3000, |count| count.parse().unwrap());
    let cases = Folder::with_judge(go)
        .run(&format!("./judge chains {count}"))
        .exits(0)
        .out;
    let (mut accepted, mut alerts, mut disagreements) = (0, 0, Vec::new());
    for case in lines(&cases) {
        let text = |value: &Value| value.as_str().unwrap().to_string();
        let decode = |value| {
            base64::engine::general_purpose::STANDARD
                .decode(text(value))
                .unwrap()
        };
        let chain: Vec<_> = case["chain"]
            .as_array()
            .unwrap()
            .iter()
            .map(decode)
            .collect();
        let (host, minor) = (
            text(&case["host"]),
            text(&case["go"])
                .split('.')
                .nth(1)
                .unwrap()
                .parse()
                .unwrap(),
        );
        let (host, now) = (
            Some(&*host).filter(|host| !host.is_empty()),
            Time::from_unix(1_800_000_000),
        );
        let (error, alert) =
            pki_core::unstable::go_verdict(&chain, &text(&case["roots"]), host, now, minor)
                .err()
                .unwrap_or_default();
        accepted += usize::from(error.is_empty());
        alerts += usize::from(case["alert"].is_string());
        if error != case["error"] || case["alert"].as_str().is_some_and(|sent| sent != alert) {
            disagreements.push(format!(
                "{}: {} {}\nkubepki: {error:?} {alert:?}",
                case["go"], case["error"], case["alert"]
            ));
        }
    }
    println!(
        "{count} chains, {accepted} accepted, {alerts} alerts, {} disagreements",
        disagreements.len()
    );
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(cases.lines().count() == count && accepted > count / 10 && alerts > count / 50);
}

#[test]
fn verdicts_and_first_errors_are_those_of_an_old_go() {
    agrees_on_chains(OLD_GO);
}

#[test]
fn verdicts_and_first_errors_are_those_of_a_new_go() {
    agrees_on_chains(NEW_GO);
}

#[test]
fn every_public_root_reads_as_in_go() {
    let described = Folder::with_judge(NEW_GO)
        .run("./judge describe /usr/share/ca-certificates/mozilla/*")
        .exits(0)
        .out;
    for mut theirs in lines(&described) {
        let pem = std::fs::read(theirs["file"].as_str().unwrap()).unwrap();
        let (chain, info) = (
            Certificate::chain_from_pem(&pem).unwrap(),
            pki_core::inspect(&pem)
                .unwrap()
                .remove(0)
                .certificate
                .unwrap(),
        );
        let mut ours = json!(info);
        ours["usages"] = json!(info.usages.len());
        ours["allows_clients"] =
            json!(pki_core::verify_client(&chain, &chain, info.not_before).is_ok());
        ours["file"] = theirs["file"].clone();
        for (field, value) in theirs.as_object_mut().unwrap() {
            assert_eq!(ours[field], *value, "{field} of {}", ours["file"]);
        }
    }
    println!("{} roots", described.lines().count());
    assert!(described.lines().count() > 100);
}

#[test]
fn a_signature_of_another_size_is_wrong_even_where_no_verifier_fits() {
    let folder = Folder::empty();
    let make = |flags: &str| {
        let pem = folder
            .run(&format!(
                "openssl req -x509 -nodes -keyout key -subj /CN=a {flags}"
            ))
            .exits(0)
            .out;
        Certificate::chain_from_pem(pem.as_bytes()).unwrap()
    };
    let (namesake, cert) = (make("-newkey rsa:1024"), make("-newkey rsa:2048 -sha384"));
    let refusal = pki_core::verify_client(&cert, &namesake, Time::now()).unwrap_err();
    assert!(
        refusal.go_error.contains("crypto/rsa: verification error"),
        "{refusal}"
    );
}
