//! How a command ends.

use std::fmt::Display;
use std::path::Path;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clean = 0,
    /// Something is wrong, or is left to do.
    Findings = 1,
    CannotJudge = 2,
}

impl Exit {
    pub fn findings_if(found: bool) -> Exit {
        if found { Exit::Findings } else { Exit::Clean }
    }
}

/// A message for standard error, and exit code 2.
#[derive(Debug)]
pub struct CommandError(pub String);

pub type CommandResult<T = Exit> = Result<T, CommandError>;

impl CommandError {
    pub fn new(message: impl Into<String>) -> CommandError {
        CommandError(message.into())
    }

    pub fn at(path: &Path, reason: impl Display) -> CommandError {
        CommandError(format!("{}: {reason}", path.display()))
    }
}

impl From<pki_core::Error> for CommandError {
    fn from(error: pki_core::Error) -> CommandError {
        CommandError(error.to_string())
    }
}

/// Names the file that an error is about.
pub trait WithPath<T> {
    fn with_path(self, path: &Path) -> CommandResult<T>;
}

impl<T, E: Display> WithPath<T> for Result<T, E> {
    fn with_path(self, path: &Path) -> CommandResult<T> {
        self.map_err(|why| CommandError::at(path, why))
    }
}
