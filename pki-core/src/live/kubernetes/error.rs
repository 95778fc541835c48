//! Why a request to the Kubernetes API failed.

use std::fmt::Display;

use crate::error::Error;
use crate::mask;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{0}")]
    NoAnswer(String),
    /// Any status but 200.
    #[error("{message}")]
    Status { code: u16, message: String },
    /// The status was 200, and the body is cut short or is not a JSON object.
    #[error("{0}")]
    BadBody(String),
    /// The status was 200, from a server whose certificate failed verification.
    #[error("the API server's certificate is not trusted")]
    Untrusted,
}

impl ApiError {
    pub(super) fn no_answer(why: impl Display) -> ApiError {
        ApiError::NoAnswer(why.to_string())
    }

    /// A proxy's refusal is not a `Status` object, so its whole text is the message.
    pub(super) fn of_status(code: u16, body: &[u8]) -> ApiError {
        let message = match serde_json::from_slice::<kube::core::Status>(body) {
            Ok(status) => status.message,
            Err(_) => String::from_utf8_lossy(body).trim().into(),
        };
        ApiError::Status { code, message }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, ApiError::Status { code: 404, .. })
    }

    pub fn is_denied(&self) -> bool {
        matches!(
            self,
            ApiError::Status {
                code: 401 | 403,
                ..
            }
        )
    }

    /// A server that has just restarted refuses lists until it has filled its caches.
    pub(super) fn is_transient(&self) -> bool {
        matches!(
            self,
            ApiError::NoAnswer(_)
                | ApiError::Status {
                    code: 429 | 500..,
                    ..
                }
        )
    }

    /// The error for a request that was made with a node's files.
    pub fn at(&self, path: &str) -> Error {
        let why = match self {
            ApiError::NoAnswer(_) => "the API server does not answer".into(),
            ApiError::Status { code, .. } => format!("the API server answers with status {code}"),
            ApiError::BadBody(_) => "the API server's answer is cut short, or is not JSON".into(),
            ApiError::Untrusted => self.to_string(),
        };
        Error::io(path, why)
    }
}

/// The error for anything that fails with the user's kubeconfig.
pub(crate) fn kubeconfig_error(why: impl Display) -> Error {
    let message = format!("{why}; `kubepki probe --kubeconfig FILE` says more");
    Error::io("the Kubernetes API", mask::log_line(&message))
}
