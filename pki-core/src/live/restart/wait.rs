//! Waiting for a condition, within a limit.

use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};

const POLL: Duration = Duration::from_millis(300);

/// Whether `condition` came true within `limit`. It is asked at least once.
pub(in crate::live) fn wait_until(
    limit: Duration,
    mut condition: impl FnMut() -> Result<bool>,
) -> Result<bool> {
    let deadline = Instant::now() + limit;
    while !condition()? {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        std::thread::sleep(POLL);
    }
    Ok(true)
}

/// `what` says how things still stand.
pub(super) fn timed_out(what: &str, limit: Duration) -> Error {
    Error::new(ErrorKind::Io, format!("{what} after {} s", limit.as_secs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_asked_even_without_time() {
        assert!(wait_until(Duration::ZERO, || Ok(true)).unwrap());
        assert!(!wait_until(Duration::ZERO, || Ok(false)).unwrap());
    }

    #[test]
    fn an_error_ends_the_wait() {
        let outcome = wait_until(Duration::from_secs(600), || Err(Error::refused("no")));
        assert_eq!(outcome.unwrap_err().to_string(), "no");
    }
}
