//! Instants, to the second, as certificates state them.

use std::fmt;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::Error;
use crate::text;

/// In seconds.
pub(crate) const DAY: i64 = 86_400;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// An instant in UTC, to the second. It is written and parsed as RFC 3339.
///
/// ```
/// let march: pki_core::Time = "2027-03-01".parse()?;
/// assert_eq!(march.plus_days(1).to_string(), "2027-03-02T00:00:00Z");
/// # Ok::<(), pki_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "unstable",
    derive(schemars::JsonSchema),
    schemars(with = "String")
)]
pub struct Time(i64);

impl Time {
    /// Reads this machine's clock.
    pub fn now() -> Self {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
        Self(since_epoch.unwrap_or_default().as_secs() as i64)
    }

    /// The instant `seconds` after the start of 1970.
    pub fn from_unix(seconds: i64) -> Self {
        Self(seconds)
    }

    /// Seconds since the start of 1970.
    pub fn unix(self) -> i64 {
        self.0
    }

    /// The instant `days` later; earlier if `days` is negative.
    #[must_use]
    pub fn plus_days(self, days: i64) -> Self {
        self.plus_seconds(days.saturating_mul(DAY))
    }

    /// This instant as seen from `now`: "in 364 days", "3 hours ago".
    pub(crate) fn relative_to(self, now: Time) -> String {
        let span = span(self.0.abs_diff(now.0));
        if self >= now {
            format!("in {span}")
        } else {
            format!("{span} ago")
        }
    }

    pub(crate) fn plus_seconds(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds))
    }

    /// The date and time of day are in UTC.
    pub(crate) fn from_civil(civil: DateTime) -> Self {
        Self(civil.duration_since(EPOCH).as_secs())
    }

    pub(crate) fn civil(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_secs(self.0))
    }
}

/// A length of time in its largest fitting unit, rounded down: "90 seconds", "2 hours", "3 years".
pub(crate) fn span(seconds: u64) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const YEAR: u64 = 365 * DAY as u64 + 6 * HOUR;
    let count = |unit: u64, name| text::count((seconds / unit) as usize, name);
    if seconds < 2 * MINUTE {
        count(1, "second")
    } else if seconds < 2 * HOUR {
        count(MINUTE, "minute")
    } else if seconds < 2 * DAY as u64 {
        count(HOUR, "hour")
    } else if seconds < 3 * YEAR {
        count(DAY as u64, "day")
    } else {
        count(YEAR, "year")
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}Z", self.civil())
    }
}

impl FromStr for Time {
    type Err = Error;

    /// Takes RFC 3339, or a date with an optional time of day, which then means UTC. Anything else is a usage error.
    fn from_str(text: &str) -> Result<Self, Error> {
        if let Ok(instant) = text.parse::<Timestamp>() {
            return Ok(Self(instant.as_second()));
        }
        match text.trim_end_matches('Z').parse::<DateTime>() {
            Ok(civil) => Ok(Self::from_civil(civil)),
            Err(_) => Err(Error::usage(format!(
                "{text:?} is not a date: write 2027-03-01 or 2027-03-01T12:00:00Z"
            ))),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_a_zone_is_in_utc() {
        for text in [
            "2030-01-02",
            "2030-01-02T00:00:00",
            "2030-01-02T02:00:00.9+02:00",
        ] {
            assert_eq!(
                text.parse::<Time>().unwrap(),
                Time::from_unix(1_893_542_400)
            );
        }
        assert!("tomorrow".parse::<Time>().is_err());
    }

    #[test]
    fn the_last_instant_of_x509_is_written_and_read() {
        let text = "9999-12-31T23:59:59Z";
        assert_eq!(text.parse::<Time>().unwrap().to_string(), text);
    }

    #[test]
    fn a_distance_is_told_in_a_fitting_unit() {
        let now = Time::from_unix(0);
        assert_eq!(now.plus_seconds(119).relative_to(now), "in 119 seconds");
        assert_eq!(now.plus_days(-1).relative_to(now), "24 hours ago");
        assert_eq!(now.plus_days(1095).relative_to(now), "in 1095 days");
        assert_eq!(now.plus_days(1096).relative_to(now), "in 3 years");
    }
}
