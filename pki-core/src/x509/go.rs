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

    pub fn alert_for_unparsable(self) -> &'static str {
        if self.since(25) { "error decoding message" } else { "bad certificate" }
    }

    pub fn since(self, minor: u8) -> bool {
        self.0 >= minor
    }
}

impl fmt::Display for Go {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Go 1.{}", self.0)
    }
}

/// Why a certificate would not parse in some releases, in the order in which Go would notice.
#[derive(Debug, Default)]
pub(super) struct Refusals(Vec<(Minors, String)>);

type Minors = (Bound<u8>, Bound<u8>);

impl Refusals {
    pub fn add(&mut self, minors: impl RangeBounds<u8>, words: impl Into<String>) {
        let minors = (minors.start_bound().cloned(), minors.end_bound().cloned());
        if self.0.iter().all(|(earlier, _)| *earlier != minors) {
            self.0.push((minors, words.into()));
        }
    }

    pub fn of(&self, go: Go) -> Option<&str> {
        self.0.iter().find(|(minors, _)| minors.contains(&go.0)).map(|(_, words)| words.as_str())
    }
}
