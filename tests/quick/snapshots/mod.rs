//! Whole outputs for small fixtures. Those of `check.rs` lie in `check/`, and so on.
//!
//! After a deliberate change, run `INSTA_UPDATE=always cargo test snapshots` and read the diff.

/// Compares a [`Terminal`](terminal::Terminal)'s transcript with the file named after the test.
macro_rules! assert_transcript {
    ($terminal:expr) => {{
        let module = module_path!().rsplit("::").next().unwrap();
        let folder = format!("{}/tests/quick/snapshots/{module}", crate::support::PROJECT);
        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path(folder);
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        let _bound = settings.bind_to_scope();
        insta::assert_snapshot!($terminal.transcript());
    }};
}

mod audit;
mod check;
mod commands;
mod coverage;
mod csr;
mod explain;
mod fixtures;
mod formats;
mod objects;
mod plans;
mod redact;
mod terminal;

/// The date of every snapshot.
pub fn fixed_day() -> pki_core::Time {
    "2025-06-01".parse().unwrap()
}
