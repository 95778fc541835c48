//! JUnit XML: a test for each finding and each connection. Only root causes are failures.

use pki_core::{Report, Severity, Verdict};

use super::escape::printable_in_markup;
use super::words::{describe_link, place_of};

enum TestResult<'r> {
    Passed,
    Skipped(&'r str),
    Failed(&'r str),
}

/// Findings of the severity `failing` or worse fail.
pub fn render(report: &Report, failing: Severity) -> String {
    let mut cases = String::new();
    let mut failures = 0;
    for finding in &report.findings {
        let result = if finding.severity >= failing {
            failures += 1;
            TestResult::Failed(&finding.message)
        } else {
            TestResult::Skipped(&finding.message)
        };
        cases += &test_case(finding.rule.id(), &place_of(finding), result);
    }
    for link in &report.links {
        let result = if link.verdict == Verdict::Ok {
            TestResult::Passed
        } else {
            TestResult::Skipped(link.missing.as_deref().unwrap_or("fails; see the findings"))
        };
        cases += &test_case(&link.kind.to_string(), &describe_link(link), result);
    }
    for entry in &report.not_judged {
        cases += &test_case(
            "not-judged",
            &entry.place,
            TestResult::Skipped(&entry.reason),
        );
    }
    let tests = report.findings.len() + report.links.len() + report.not_judged.len();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <testsuite name=\"kubepki\" tests=\"{tests}\" failures=\"{failures}\">\n{cases}</testsuite>\n"
    )
}

fn test_case(class: &str, name: &str, result: TestResult) -> String {
    let element = match result {
        TestResult::Passed => String::new(),
        TestResult::Skipped(message) => format!("<skipped message=\"{}\"/>", escaped(message)),
        TestResult::Failed(message) => format!("<failure message=\"{}\"/>", escaped(message)),
    };
    format!(
        "  <testcase classname=\"{class}\" name=\"{}\">{element}</testcase>\n",
        escaped(name)
    )
}

/// XML and HTML escape the same characters.
fn escaped(text: &str) -> String {
    maud::html! { (printable_in_markup(text)) }.into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_end_its_attribute() {
        assert_eq!(
            test_case("rule", "a&b", TestResult::Failed("\"/><x\0\u{ffff}")),
            "  <testcase classname=\"rule\" name=\"a&amp;b\">\
             <failure message=\"&quot;/&gt;&lt;x\\u{0}\"/></testcase>\n"
        );
    }
}
