//! The flag of every command that talks to running servers.

use std::ops::RangeInclusive;
use std::time::Duration;

use pki_core::live::{LiveOptions, Progress};

use crate::output::{self, progress};

const ALLOWED_SECONDS: RangeInclusive<f64> = 0.001..=86_400.0;

#[derive(clap::Args, Clone)]
pub struct TimeoutArgs {
    /// The limit for each connection, such as 5s or 500ms
    #[arg(
        long,
        default_value = "5s",
        value_parser = parse_duration,
        aliases = ["command-timeout", "dial-timeout"],
        overrides_with = "timeout"
    )]
    timeout: Duration,
}

impl TimeoutArgs {
    /// They show progress on standard error.
    pub fn options(&self) -> LiveOptions {
        let mut options = LiveOptions::default();
        options.timeout = self.timeout;
        options.on_progress(|event| match event {
            Progress::Tried { done, total, .. } => progress::show("connecting", done, total),
            Progress::Doing(what) => output::note(what),
            _ => {}
        });
        options
    }
}

/// A number without a unit is seconds.
pub(super) fn parse_duration(text: &str) -> Result<Duration, String> {
    let (number, unit_seconds) = if let Some(number) = text.strip_suffix("ms") {
        (number, 0.001)
    } else if let Some(number) = text.strip_suffix('m') {
        (number, 60.0)
    } else {
        (text.strip_suffix('s').unwrap_or(text), 1.0)
    };
    match number.parse::<f64>().map(|number| number * unit_seconds) {
        Ok(seconds) if ALLOWED_SECONDS.contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("write a time of up to a day, such as 5s, 500ms or 3m".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_a_unit_or_is_in_seconds() {
        for (text, millis) in [("500ms", 500), ("1.5s", 1500), ("3m", 180_000), ("2", 2000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn a_time_is_positive_and_at_most_a_day() {
        for text in ["", "0", "-1s", "1441m", "1h", "NaN", "inf"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
