//! Every rule has a fixture.

use std::fs;
use std::path::PathBuf;

use pki_core::Rule;

use crate::support::PROJECT;

/// The snapshots, and the families of rules with their tests.
fn all_expectations() -> String {
    let mut text = String::new();
    let mut queue = vec![
        PathBuf::from(PROJECT).join("tests/quick/snapshots"),
        PathBuf::from(PROJECT).join("pki-core/src/check"),
    ];
    while let Some(path) = queue.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(path).unwrap() {
                queue.push(entry.unwrap().path());
            }
        } else if path.extension() == Some("snap".as_ref()) {
            text += &fs::read_to_string(path).unwrap();
        } else if let Some((_, tests)) = fs::read_to_string(path).unwrap().split_once("mod tests {")
        {
            text.extend(tests.lines().filter(|line| !line.trim().starts_with("//")));
        }
    }
    text
}

/// As a finding or a cause, in text or JSON. A mere mention, as in a list of rules, does not count.
fn is_raised(rule: Rule, expectations: &str) -> bool {
    let forms = [
        format!("error[{rule}]"),
        format!("warning[{rule}]"),
        format!("info[{rule}]"),
        format!("\"rule\": \"{rule}\""),
    ];
    forms.iter().any(|form| expectations.contains(form))
}

#[test]
fn every_rule_is_raised_by_a_fixture() {
    let expectations = all_expectations();
    let mut missing = Vec::new();
    for rule in Rule::ALL {
        if !is_raised(*rule, &expectations) {
            missing.push(rule.id());
        }
    }
    assert!(
        missing.is_empty(),
        "neither a snapshot nor a test beside a rule shows {missing:?} as a finding or cause"
    );
}
