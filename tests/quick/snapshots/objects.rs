//! Objects in each command and format.

use super::terminal::{Terminal, fixed_day, today};
use crate::support::objects::Apps;

const CHECK: &str = "kubepki check dump.json --at 2025-06-01";
const REFUSAL: &str = r#"Error from server (InternalError): Internal error occurred: failed calling webhook "pods.old-bundle.example": failed to call webhook: Post "https://webhook.old-bundle.svc:443/?timeout=10s": tls: failed to verify certificate: x509: certificate signed by unknown authority"#;

fn holding(apps: &Apps, terminal: Terminal) -> Terminal {
    terminal.folder.write("dump.json", apps.objects.to_json());
    terminal
}

fn with_webhooks(faults: &[&str]) -> Terminal {
    let mut apps = Apps::at(fixed_day());
    for fault in faults {
        apps.add_webhook(fault);
    }
    holding(&apps, Terminal::empty())
}

fn with_real_clock(build: impl Fn(&mut Apps)) -> Terminal {
    let mut apps = Apps::at(today());
    build(&mut apps);
    let no_nodes = crate::support::Sample::empty(today(), pki_core::KeyAlgorithm::EcdsaP256);
    holding(&apps, Terminal::with_real_clock(&no_nodes))
}

#[test]
fn webhooks() {
    let faults = [
        "sound",
        "old-bundle",
        "no-bundle",
        "placeholder",
        "whole-name",
        "foreign-leaf",
    ];
    assert_transcript!(with_webhooks(&faults).report(CHECK));
}

#[test]
fn etcd_in_pods() {
    let mut apps = Apps::at(fixed_day());
    apps.add_etcd("db", &["*.peers.db.svc"]);
    assert_transcript!(holding(&apps, Terminal::empty()).report(CHECK));
}

#[test]
fn formats() {
    let mut terminal = with_webhooks(&["old-bundle"]).run("kubepki list dump.json --at 2025-06-01");
    for format in [
        "json",
        "markdown",
        "dot",
        "junit",
        "prometheus | grep -E '^(kubepki_[fl]|x509_cert_expired)'",
        "sarif | grep -A24 '\"results\"'",
    ] {
        terminal = terminal.run(&format!("{CHECK} --format {format}"));
    }
    assert_transcript!(terminal);
}

#[test]
fn plan() {
    let terminal = with_real_clock(|apps| drop(apps.add_webhook("expired")));
    assert_transcript!(terminal.run("kubepki repair dump.json"));
}

#[test]
fn explained() {
    let terminal = with_real_clock(|apps| {
        apps.add_webhook("old-bundle");
        apps.add_webhook("no-bundle");
    });
    terminal.folder.write("error.log", REFUSAL);
    assert_transcript!(terminal.run("kubepki explain error.log --cluster dump.json"));
}
