//! A printed fix works. This builds the fixture of every rule again, dated today, and runs each command that its
//! findings print. The finding must then be gone.

/// The fixtures end with this, which compares a snapshot in the target `quick`.
macro_rules! assert_transcript {
    ($terminal:expr) => {
        super::run::assert_fixes_work(&$terminal)
    };
}

#[path = "../../quick/snapshots/check.rs"]
mod check;
#[path = "../../quick/snapshots/fixtures.rs"]
pub mod fixtures;
#[path = "../../quick/snapshots/redact.rs"]
pub mod redact;
mod run;
#[path = "../../quick/snapshots/terminal.rs"]
pub mod terminal;

/// Changing commands read the real clock.
pub fn fixed_day() -> pki_core::Time {
    terminal::today()
}
