//! One self-contained page to attach to an incident. It has no script, and may load nothing.

mod certificates;
mod findings;
mod map;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pki_core::{ClientCredential, ListedCertificate, Report, Severity, Verdict};

use super::escape::printable_in_markup;
use super::graph::Graph;
use super::page::Verbosity;
use super::words::count;
use super::{credentials, summary};

const STYLE: PreEscaped<&str> = PreEscaped(include_str!("style.css"));
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// `repair` is the command that repairs the report's sources.
pub fn render(report: &Report, certificates: &[ListedCertificate], repair: &str) -> String {
    let (verdict, headline) = match report.count_findings(Severity::Error) {
        0 if report.complete => (Verdict::Ok, "✓ No errors".into()),
        0 => (Verdict::Unknown, "? Not everything could be read".into()),
        errors => (Verdict::Fails, format!("✕ {}", count(errors, "error"))),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { "kubepki: " (headline) }
                style { (STYLE) }
            }
            body {
                h1 class=(verdict) { (headline) }
                (made_printable(content(report, certificates, repair)))
            }
        }
    };
    page.into_string() + "\n"
}

fn content(report: &Report, certificates: &[ListedCertificate], repair: &str) -> Markup {
    let graph = Graph::of(report);
    html! {
        p { (summary::totals(report)) (summary::next_expiry(report)) }
        p.soft { "Judged by kubepki for " (report.at) "." }
        @if let Some(listed) = &report.credentials {
            (table_of_credentials(listed))
        } @else {
            figure {
                (map::draw(&graph))
                figcaption {
                    "Arrows run from client to server: solid works, dashed fails, dotted is unknown. "
                    "Click one for details."
                }
            }
            (findings::by_arrow(&graph, report, certificates))
        }
        (findings::all(report, repair))
        @for note in summary::notes(report) {
            p.soft { "Note: " (note) }
        }
        (certificates::by_authority(certificates))
        (certificates::by_expiry(certificates, report.at))
    }
}

fn table_of_credentials(listed: &[ClientCredential]) -> Markup {
    html! {
        h2 { "Who can get in" }
        table {
            tr { @for heading in credentials::HEADINGS { th { (heading) } } }
            @for row in credentials::rows(listed, Verbosity::Folded) {
                tr { @for cell in row { td { (cell) } } }
            }
        }
    }
}

/// maud escapes markup, and leaves control characters. Their escapes hold no markup, so one pass over the whole does.
fn made_printable(markup: Markup) -> Markup {
    PreEscaped(printable_in_markup(&markup.into_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_markup_nor_control_characters_reach_the_page() {
        let subject = "<img src=\"x\">\u{202e}\n\u{ffff}";
        assert_eq!(
            made_printable(html! { p { (subject) } }).into_string(),
            r"<p>&lt;img src=&quot;x&quot;&gt;\u{202e}\n</p>"
        );
    }
}
