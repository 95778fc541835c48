//! Which Go release built a program. Its rules and its wording depend on that.

use std::fmt;
use std::ops::{Bound, RangeBounds};

/// The minor number of a Go 1 release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Go(pub u8);

impl Go {
    /// Assumed where a program's version is not known.
    pub const ASSUMED: Go = Go(24);

    /// The toolchain of an upstream etcd release, from etcd's changelogs.
    pub fn of_etcd((major, minor, patch): (u32, u32, u32)) -> Go {
        Go(match (major, minor, patch) {
            (..3, ..) | (3, ..3, _) | (3, 3, ..14) => 10,
            (3, 3, _) | (3, 4, ..19) => 12,
            (3, 4, ..27) | (3, 5, ..7) => 16,
            (3, 5, 7) => 17,
            (3, 4, ..31) | (3, 5, ..10) => 19,
            (3, 5, ..13) => 20,
            (3, 4, ..35) | (3, 5, ..16) => 21,
            (3, 4, 35) | (3, 5, ..19) => 22,
            (3, 5, ..24) | (3, 6, ..6) => 23,
            (3, 5, 28..34) => 25,
            (3, 5, 34..) => 26,
            _ => 24,
        })
    }

    /// The toolchain whose behaviour a Kubernetes minor release keeps through its patch releases.
    pub fn of_kubernetes(minor: u32) -> Go {
        Go(match minor {
            ..13 => 10,
            13 => 11,
            14..17 => 12,
            17 | 18 => 13,
            19 | 20 => 15,
            21 | 22 => 16,
            23 => 17,
            24 => 18,
            25 | 26 => 19,
            27 | 28 => 20,
            29 => 21,
            30 | 31 => 22,
            32 => 23,
            33 | 34 => 24,
            _ => 25,
        })
    }

    /// The alert that a server sends for a certificate that it cannot parse.
    pub fn alert_for_unparsable(self) -> &'static str {
        if self.since(25) {
            "error decoding message"
        } else {
            "bad certificate"
        }
    }

    /// Whether this is Go 1.`minor` or later.
    pub fn since(self, minor: u8) -> bool {
        self.0 >= minor
    }
}

impl fmt::Display for Go {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Go 1.{}", self.0)
    }
}

/// The reasons for which only some Go releases refuse to parse a certificate, in the order in which Go would notice.
#[derive(Debug, Default)]
pub(super) struct ReleaseErrors(Vec<ReleaseError>);

#[derive(Debug)]
struct ReleaseError {
    minors: (Bound<u8>, Bound<u8>),
    message: String,
}

impl ReleaseErrors {
    /// Go stops at its first error, so a second one for the same releases is not kept.
    pub fn add(&mut self, minors: impl RangeBounds<u8>, message: impl Into<String>) {
        let minors = (minors.start_bound().cloned(), minors.end_bound().cloned());
        if self.0.iter().all(|earlier| earlier.minors != minors) {
            self.0.push(ReleaseError {
                minors,
                message: message.into(),
            });
        }
    }

    pub fn first_in(&self, go: Go) -> Option<&str> {
        let error = self.0.iter().find(|error| error.minors.contains(&go.0))?;
        Some(&error.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_release_of_etcd_can_change_its_go() {
        assert_eq!(Go::of_etcd((3, 5, 6)), Go(16));
        assert_eq!(Go::of_etcd((3, 5, 7)), Go(17));
        assert_eq!(Go::of_etcd((4, 0, 0)), Go::ASSUMED);
    }

    #[test]
    fn each_release_stops_at_the_first_error_that_it_knows() {
        let mut errors = ReleaseErrors::default();
        errors.add(23.., "new");
        errors.add(19.., "older");
        assert_eq!(errors.first_in(Go(18)), None);
        assert_eq!(errors.first_in(Go(19)), Some("older"));
        assert_eq!(errors.first_in(Go(23)), Some("new"));
    }
}
