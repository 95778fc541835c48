//! Fails a build if a rendered chart has a webhook that the API server could not call.
//!
//! `helm template ./chart | cargo run --example chart`

use std::process::ExitCode;

use pki_core::{CheckOptions, Severity, Sources, Time};

fn main() -> Result<ExitCode, pki_core::Error> {
    let mut sources = Sources::new();
    sources.add_objects("chart", std::io::stdin())?;
    let report = pki_core::check(&sources.read()?, &CheckOptions::at(Time::now()))?;
    for finding in &report.findings {
        if let Some(object) = &finding.object {
            println!("{}: {object}: {}", finding.severity, finding.message);
        }
    }
    Ok(match report.count_findings(Severity::Error) {
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}
