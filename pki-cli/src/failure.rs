//! How a command ends.

/// The exit codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Clean = 0,
    Findings = 1,
    CannotJudge = 2,
}

impl Status {
    pub fn findings_if(found: bool) -> Status {
        if found { Status::Findings } else { Status::Clean }
    }
}

/// A message for standard error, and exit code 2.
pub struct Failure(pub String);

pub type Outcome<T = Status> = Result<T, Failure>;

impl From<pki_core::Error> for Failure {
    fn from(error: pki_core::Error) -> Failure {
        Failure(error.to_string())
    }
}

/// Names the file that an error is about.
pub trait About<T> {
    fn about(self, path: &std::path::Path) -> Outcome<T>;
}

impl<T, E: std::fmt::Display> About<T> for Result<T, E> {
    fn about(self, path: &std::path::Path) -> Outcome<T> {
        self.map_err(|why| Failure(format!("{}: {why}", path.display())))
    }
}
