//! Progress on standard error.

use indicatif::{ProgressBar, ProgressStyle};

/// Shows only on a terminal, and goes away when it is full.
pub fn progress_bar(what: &'static str) -> impl Fn(usize, usize) + Send + Sync + 'static {
    move |done, total| {
        static BAR: std::sync::Mutex<Option<ProgressBar>> = std::sync::Mutex::new(None);
        let Ok(mut shown) = BAR.lock() else { return };
        let style = || {
            ProgressStyle::with_template("{msg} {bar:40} {pos}/{len}").unwrap_or_else(|_| ProgressStyle::default_bar())
        };
        shown
            .get_or_insert_with(|| ProgressBar::new(total as u64).with_style(style()).with_message(what))
            .set_position(done as u64);
        if let Some(bar) = shown.take_if(|_| done >= total) {
            bar.finish_and_clear();
        }
    }
}
