//! Carries a change out on Kubernetes objects, so that it can be finished or undone after any interruption.
//!
//! 1. Each object in turn gets its new values and their record in one write, and is marked as unfinished. A Secret's old
//!    values first go into another Secret of its namespace.
//! 2. Only when all have them, each loses that mark.
//!
//! So after an interruption, a change is finished if all its objects have the record, and undone otherwise.

mod change;
mod record;
mod recorded;
#[cfg(test)]
mod tests;

pub(super) use self::change::ObjectChange;
pub(super) use self::recorded::{RecordedChange, find, recover};
