//! Instants, to the second, as certificates state them.

use std::fmt;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;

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
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Time(i64);

impl Time {
    /// Reads this machine's clock.
    pub fn now() -> Self {
        Self(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64))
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
        if self >= now { format!("in {span}") } else { format!("{span} ago") }
    }

    pub(crate) fn plus_seconds(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds))
    }

    pub(crate) fn from_civil(civil: DateTime) -> Self {
        Self(civil.duration_since(EPOCH).as_secs())
    }

    pub(crate) fn civil(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_secs(self.0))
    }
}

pub(crate) fn span(seconds: u64) -> String {
    let (count, unit) = match seconds {
        0..120 => (seconds, "second"),
        120..7_200 => (seconds / 60, "minute"),
        7_200..172_800 => (seconds / 3_600, "hour"),
        172_800..94_672_800 => (seconds / 86_400, "day"),
        _ => (seconds / 31_557_600, "year"),
    };
    crate::text::count(count as usize, unit)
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
            Err(_) => Err(Error::usage(format!("{text:?} is not a date: write 2027-03-01 or 2027-03-01T12:00:00Z"))),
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
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
