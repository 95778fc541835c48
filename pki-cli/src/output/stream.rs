//! The only ways to standard output and standard error.

use std::io::{self, Write};

use super::escape::printable;
use crate::exit::{CommandError, CommandResult};

/// Colour is dropped unless standard output is a terminal and `NO_COLOR` is unset. A closed pipe is no error.
pub fn print(text: &str) -> CommandResult<()> {
    match write_stdout(text) {
        Err(why) if why.kind() != io::ErrorKind::BrokenPipe => {
            Err(CommandError(format!("cannot write the output: {why}")))
        }
        _ => Ok(()),
    }
}

fn write_stdout(text: &str) -> io::Result<()> {
    // anstream parses all that it writes, which text without colour can be spared.
    if text.contains('\u{1b}') {
        anstream::stdout().write_all(text.as_bytes())?;
    } else {
        io::stdout().write_all(text.as_bytes())?;
    }
    io::stdout().flush()
}

/// One line on standard error.
pub fn note(text: &str) {
    let line = printable(text) + "\n";
    let _ = io::stderr().write_all(line.as_bytes());
}
