//! Why a request to the Kubernetes API failed.

use std::fmt::Display;

use serde_json::Value;

use crate::config::objects::json;
use crate::error::Error;
use crate::mask;
use crate::store::api::ApiError;

impl ApiError {
    pub(super) fn no_answer(why: impl Display) -> ApiError {
        ApiError::NoAnswer(why.to_string())
    }

    /// A proxy's refusal is not a `Status` object, so its whole text is the message.
    pub(super) fn of_status(code: u16, body: &[u8]) -> ApiError {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        if code == 410 {
            let go_on = json::text(&status["metadata"]["continue"]).into();
            return ApiError::Expired { go_on };
        }
        let message = match status["message"].as_str() {
            Some(message) => message.into(),
            None => String::from_utf8_lossy(body).trim().into(),
        };
        ApiError::Status { code, message }
    }

    pub fn is_denied(&self) -> bool {
        self.has_status(401) || self.is_forbidden()
    }

    /// A server that has just restarted refuses lists until it has filled its caches.
    pub(super) fn is_busy(&self) -> bool {
        matches!(
            self,
            ApiError::Status {
                code: 429 | 500..,
                ..
            }
        )
    }
}

/// The error for anything that fails with the user's kubeconfig.
pub(crate) fn kubeconfig_error(why: impl Display) -> Error {
    let message = format!("{why}; `kubepki probe --kubeconfig FILE` says more");
    Error::io("the Kubernetes API", mask::log_line(&message))
}
