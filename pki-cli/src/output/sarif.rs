//! SARIF 2.1.0, for code-scanning tools.

use pki_core::{Finding, NotJudged, Report, Rule, Severity};
use serde_json::{Value, json};

pub fn render(report: &Report) -> String {
    let rules: Vec<Value> = Rule::ALL.iter().map(rule).collect();
    let results: Vec<Value> = report.findings.iter().map(result).collect();
    let notifications: Vec<Value> = report.not_judged.iter().map(notification).collect();
    let log = json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {
                "driver": {
                    "name": "kubepki",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": rules,
                },
            },
            "invocations": [{
                "executionSuccessful": report.complete,
                "toolExecutionNotifications": notifications,
            }],
            "results": results,
        }],
    });
    format!("{log:#}\n")
}

fn rule(rule: &Rule) -> Value {
    json!({
        "id": rule.id(),
        "shortDescription": {"text": rule.meaning()},
        "help": {"text": rule.remedy()},
    })
}

fn result(finding: &Finding) -> Value {
    let level = match finding.severity {
        Severity::Info => "note".into(),
        other => other.to_string(),
    };
    let message = plain_text(&format!("{}. Fix: {}", finding.message, finding.fix));
    let path = finding.path.as_deref().unwrap_or("");
    let uri = percent_encoded(&format!("{}{path}", finding.node));
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri}}});
    if finding.object.is_some() {
        location["physicalLocation"]["artifactLocation"]["uri"] =
            percent_encoded(&finding.node).into();
        location["logicalLocations"] = json!([{"fullyQualifiedName": path, "kind": "resource"}]);
    }
    json!({
        "ruleId": finding.rule.id(),
        "level": level,
        "message": {"text": message},
        "locations": [location],
    })
}

fn notification(entry: &NotJudged) -> Value {
    let message = plain_text(&format!("not judged: {}: {}", entry.place, entry.reason));
    json!({"level": "note", "message": {"text": message}})
}

/// In a SARIF message, square brackets start a link.
fn plain_text(message: &str) -> String {
    message.replace('[', "\\[").replace(']', "\\]")
}

fn percent_encoded(path: &str) -> String {
    let mut encoded = String::new();
    for byte in path.bytes() {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_becomes_a_relative_uri() {
        assert_eq!(percent_encoded("::1/a b/é.crt"), "%3A%3A1/a%20b/%C3%A9.crt");
    }
}
