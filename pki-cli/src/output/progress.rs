//! A progress bar on standard error.

use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressStyle};

/// There is at most one at a time.
static CURRENT_BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// The bar shows only on a terminal, and goes away when it is full.
pub fn show(activity: &'static str, done: usize, total: usize) {
    let Ok(mut current) = CURRENT_BAR.lock() else {
        return;
    };
    let bar = current.get_or_insert_with(|| new_bar(activity, total));
    bar.set_position(done as u64);
    if done >= total {
        bar.finish_and_clear();
        *current = None;
    }
}

fn new_bar(activity: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:40} {pos}/{len}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total as u64)
        .with_style(style)
        .with_message(activity)
}
