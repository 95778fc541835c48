//! The library's one error type.

use std::fmt::Display;

/// Why an operation could not be carried out. A fault in a cluster is a [`Finding`](crate::Finding), never this.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    has_written: bool,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request makes no sense as given.
    Usage,
    /// Input is malformed, or past a documented limit.
    Input,
    /// The sources hold no certificate and no cluster component.
    NothingFound,
    /// A file, host or server could not be read or written.
    Io,
    /// A change was refused because it would not be safe.
    Refused,
    /// A key could not be made, or a certificate not signed.
    Signing,
}

impl Error {
    /// An error of the given kind. Implementors of this library's traits report failures with it.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), has_written: false }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the call that failed may have left a node's certificates, keys or settings changed.
    pub fn has_written(&self) -> bool {
        self.has_written
    }

    pub(crate) fn after_writing(self) -> Self {
        Self { has_written: true, ..self }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn signing(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Signing, message)
    }

    pub(crate) fn io(what: impl Display, cause: impl Display) -> Self {
        Self::new(ErrorKind::Io, format!("{what}: {cause}"))
    }

    pub(crate) fn within(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
