//! SARIF 2.1.0, for code-scanning tools.

use pki_core::{Finding, Report, Rule, Severity};
use serde_json::json;

pub fn render(report: &Report) -> String {
    let rule = |rule: &Rule| json!({"id": rule.id(), "shortDescription": {"text": rule.meaning()}, "help": {"text": rule.remedy()}});
    let result = |finding: &Finding| {
        let place = format!("{}{}", finding.node, finding.path.as_deref().unwrap_or(""));
        let uri: String = place
            .bytes()
            .map(|byte| {
                if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
                    char::from(byte).into()
                } else {
                    format!("%{byte:02X}")
                }
            })
            .collect();
        json!({
            "ruleId": finding.rule.id(),
            "level": if finding.severity == Severity::Info { "note".into() } else { finding.severity.to_string() },
            "message": {"text": format!("{}. Fix: {}", finding.message, finding.fix).replace('[', "\\[").replace(']', "\\]")},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}}}],
        })
    };
    let driver = json!({"name": "kubepki", "version": env!("CARGO_PKG_VERSION"), "rules": Rule::ALL.iter().map(rule).collect::<Vec<_>>()});
    let run = json!({"tool": {"driver": driver}, "invocations": [{"executionSuccessful": report.complete}], "results": report.findings.iter().map(result).collect::<Vec<_>>()});
    format!("{:#}\n", json!({"version": "2.1.0", "runs": [run]}))
}
