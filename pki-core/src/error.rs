//! The library's one error type.

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// Why an operation could not be carried out. A fault in a cluster is a [`Finding`](crate::Finding), never this.
///
/// The message is whole by itself. [`source`](StdError::source) gives the error beneath it, such as an
/// [`io::Error`], unless that error could quote a file's text.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    has_written: bool,
    source: Option<SharedError>,
}

/// `Arc` keeps [`Error`] `Clone`. A source is only ever read, so a panic cannot leave it half changed.
type SharedError = Arc<AssertUnwindSafe<Box<dyn StdError + Send + Sync>>>;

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
        Self {
            kind,
            message: message.into(),
            has_written: false,
            source: None,
        }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the call that failed may have left a node's certificates, keys or settings changed.
    pub fn has_written(&self) -> bool {
        self.has_written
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

    /// For a reason that is known only as text. An [`io::Error`] goes to [`Error::from_io`].
    pub(crate) fn io(what: impl Display, reason: impl Display) -> Self {
        Self::new(ErrorKind::Io, format!("{what}: {reason}"))
    }

    pub(crate) fn from_io(what: impl Display, source: io::Error) -> Self {
        Self::io(what, &source).caused_by(source)
    }

    /// An error that says what `source` says.
    pub(crate) fn wrapping(kind: ErrorKind, source: impl StdError + Send + Sync + 'static) -> Self {
        Self::new(kind, source.to_string()).caused_by(source)
    }

    /// Never give this a parser's error: it may quote the file, and the file may hold a key.
    pub(crate) fn caused_by(self, source: impl StdError + Send + Sync + 'static) -> Self {
        Self {
            source: Some(Arc::new(AssertUnwindSafe(Box::new(source)))),
            ..self
        }
    }

    pub(crate) fn after_writing(self) -> Self {
        Self {
            has_written: true,
            ..self
        }
    }

    /// Puts `context` before the message.
    pub(crate) fn within(self, context: impl Display) -> Self {
        Self {
            message: format!("{context}: {}", self.message),
            ..self
        }
    }

    /// Puts `text`, which brings its own punctuation, after the message.
    pub(crate) fn followed_by(self, text: impl Display) -> Self {
        Self {
            message: format!("{}{text}", self.message),
            ..self
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let source = self.source.as_ref()?;
        Some(source.0.as_ref())
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[cfg(test)]
mod tests {
    use std::panic::{RefUnwindSafe, UnwindSafe};

    use super::*;

    #[test]
    fn an_error_can_be_cloned_shared_and_carried_across_a_panic() {
        fn require<T: Clone + Send + Sync + UnwindSafe + RefUnwindSafe + StdError>() {}
        require::<Error>();
    }

    #[test]
    fn the_source_survives_cloning_and_added_words() {
        let error = Error::from_io("ca.crt", io::ErrorKind::PermissionDenied.into())
            .within("cp1")
            .followed_by("; run as root")
            .after_writing();
        for error in [error.clone(), error] {
            assert_eq!(
                error.to_string(),
                "cp1: ca.crt: permission denied; run as root"
            );
            assert_eq!(error.kind(), ErrorKind::Io);
            assert!(error.has_written());
            let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
            assert_eq!(source.kind(), io::ErrorKind::PermissionDenied);
        }
    }

    #[test]
    fn a_reason_in_words_is_no_source() {
        let error = Error::io("cp1", "cannot be reached");
        assert_eq!(error.to_string(), "cp1: cannot be reached");
        assert!(error.source().is_none());
    }
}
