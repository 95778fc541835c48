//! One file for each output format, and the one way to standard output.

pub mod explanation;
pub mod graph;
pub mod html;
pub mod junit;
pub mod markdown;
pub mod page;
pub mod plan;
pub mod progress;
pub mod prometheus;
pub mod report;
pub mod sarif;

use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub use pki_core::unstable::{count, first_of, relative};
use serde::Serialize;

use crate::failure::{About, Failure, Outcome};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Colour is dropped unless standard output is a terminal and `NO_COLOR` is unset. A closed pipe is no error.
pub fn print(text: &str) -> Outcome<()> {
    let written = if text.contains('\u{1b}') {
        anstream::stdout().write_all(text.as_bytes())
    } else {
        std::io::stdout().write_all(text.as_bytes())
    };
    match written.and_then(|()| std::io::stdout().flush()) {
        Err(why) if why.kind() != ErrorKind::BrokenPipe => Err(Failure(format!("cannot write the output: {why}"))),
        _ => Ok(()),
    }
}

/// One line on standard error.
pub fn note(text: &str) {
    let _ = std::io::stderr().write_all((page::printable(text) + "\n").as_bytes());
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Document<T> {
    schema: u32,
    #[serde(flatten)]
    body: T,
}

pub fn json(body: &impl Serialize) -> String {
    serde_json::to_string_pretty(&Document { schema: 1, body }).expect("reports have only string keys") + "\n"
}

/// A reader sees the old file or the new one, never a part.
pub fn write_file(path: &Path, bytes: &[u8]) -> Outcome<()> {
    if path.metadata().is_ok_and(|meta| !meta.is_file()) {
        return std::fs::write(path, bytes).about(path);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder).about(path)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).about(path)?;
    file.persist(path).map(drop).about(path)
}
