//! The same chains, judged by Go and by kubepki. `KUBEPKI_GO` names another toolchain, `KUBEPKI_CASES` another count.

use base64::Engine;
use pki_core::{Time, Usage};
use serde_json::Value;

use crate::support::*;

#[test]
fn verdicts_and_first_errors_are_those_of_go() {
    let setting = |name, default: &str| std::env::var(name).unwrap_or_else(|_| default.into());
    let (go, count) = (setting("KUBEPKI_GO", "/usr/lib/go-1.19/bin/go"), setting("KUBEPKI_CASES", "2000"));
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/support/judge.go");
    let cases = Folder::empty().run(&format!("CGO_ENABLED=0 {go} run {program} {count}")).exits(0).out;
    let (mut accepted, mut disagreements) = (0, Vec::new());
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let text = |value: &Value| value.as_str().unwrap().to_string();
        let decode = |value| base64::engine::general_purpose::STANDARD.decode(text(value)).unwrap();
        let [chain, roots] =
            ["chain", "roots"].map(|key| case[key].as_array().unwrap().iter().map(decode).collect::<Vec<_>>());
        let (host, minor) = (text(&case["host"]), text(&case["go"]).split('.').nth(1).unwrap().parse().unwrap());
        let (usage, host) = if host.is_empty() { (Usage::Client, None) } else { (Usage::Server, Some(&*host)) };
        let ours = pki_core::unstable::go_verdict(&chain, &roots, usage, host, Time::from_unix(1_800_000_000), minor)
            .err()
            .unwrap_or_default();
        accepted += usize::from(ours.is_empty());
        disagreements
            .extend((ours != case["error"]).then(|| format!("{}: {}\nkubepki: {ours:?}", case["go"], case["error"])));
    }
    assert!(
        disagreements.is_empty(),
        "{} disagreements, such as:\n{}",
        disagreements.len(),
        disagreements[..disagreements.len().min(8)].join("\n")
    );
    assert!(accepted > cases.lines().count() / 10 && cases.lines().count().to_string() == count);
}
