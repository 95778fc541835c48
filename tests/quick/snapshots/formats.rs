//! One report in each output format.

use serde_json::Value;

use super::fixtures::*;
use super::terminal::Terminal;
use crate::support::*;

/// One etcd member of two, with an error and a warning. Its connections work, fail and are unknown.
fn terminal() -> Terminal {
    let mut cluster = cluster(2, 0);
    cluster
        .expire("cp1", &pki("etcd/healthcheck-client.crt"))
        .unwrap();
    redate(&mut cluster, "cp1", &pki("etcd/peer.crt"), -355, 365);
    cluster.nodes.remove("cp2");
    let files = cluster.nodes.get_mut("cp1").unwrap();
    files.retain(|path, _| path.contains("/etcd") || path.starts_with("/etc/host"));
    Terminal::of(&cluster)
}

fn check(flags: &str) -> String {
    format!("kubepki check nodes --at 2025-06-01 {flags}")
}

/// Without the style sheet, and with a line for each block, so that a person can read a diff.
fn legible_html(page: &str) -> String {
    let (head, rest) = page.split_once("<style>").unwrap();
    let (_, body) = rest.split_once("</style>").unwrap();
    let mut page = format!("{head}<style>…</style>{body}");
    for tag in [
        "<h", "<p>", "<p ", "<a ", "<g ", "<dt", "<li", "<tr", "<fig", "<article", "<div",
        "<details",
    ] {
        page = page.replace(tag, &format!("\n{tag}"));
    }
    page
}

/// Without the version and the rules that are not raised, so that a new rule changes nothing here.
fn trimmed_sarif(log: &str) -> String {
    let mut log: Value = serde_json::from_str(log).unwrap();
    let driver = &mut log["runs"][0]["tool"]["driver"];
    assert_eq!(driver["version"].take(), env!("CARGO_PKG_VERSION"));
    let rules = driver["rules"].as_array_mut().unwrap();
    assert_eq!(rules.len(), pki_core::Rule::ALL.len());
    rules.retain(|rule| rule["id"] == "expired" || rule["id"] == "expiring");
    format!("{log:#}\n")
}

#[test]
fn text() {
    assert_transcript!(terminal().run(&check("--format text")));
}

#[test]
fn verbose_text() {
    assert_transcript!(terminal().run(&check("--verbose")));
}

#[test]
fn json() {
    assert_transcript!(terminal().run(&check("--format json")));
}

#[test]
fn html() {
    assert_transcript!(terminal().run_with(&check("--format html"), legible_html));
}

#[test]
fn markdown() {
    assert_transcript!(terminal().run(&check("--format markdown")));
}

#[test]
fn dot() {
    assert_transcript!(terminal().run(&check("--format dot")));
}

#[test]
fn prometheus() {
    assert_transcript!(terminal().run(&check("--format prometheus")));
}

#[test]
fn sarif() {
    assert_transcript!(terminal().run_with(&check("--format sarif"), trimmed_sarif));
}

#[test]
fn junit() {
    assert_transcript!(terminal().run(&check("--format junit")));
}
