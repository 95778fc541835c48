//! The one place that hides what differs from run to run.
//!
//! It works on text that is already wrapped. Whatever it replaces has the same width in every run,
//! but for decimal serial numbers, which no wrapped line holds.

use pki_core::Time;
use regex::{Captures, Regex};

use super::terminal::fixed_day;

/// `today` is the real date, if the commands read the clock.
pub fn redact(text: &str, today: Option<Time>) -> String {
    let mut text = number_keys(text);
    for (pattern, replacement) in [
        (r"\b[0-9a-f]{64}\b", "<fingerprint>"),
        (r"\b[0-9]{38,39}\b", "<serial>"),
        (r"\b[0-9a-f]{32}\b", "<serial>"),
        (r"rotation/[0-9a-f]{6}\.pem", "rotation/<ca-id>.pem"),
        (r"/tmp/\.tmp\w{6}", "/tmp/.tmpXXXXXX"),
        (r"\b[0-9]{18}-[0-9]{8}\b", "<change>"),
    ] {
        text = regex(pattern).replace_all(&text, replacement).into_owned();
    }
    match today {
        Some(today) => move_dates(&text, today),
        None => text,
    }
}

/// A rotation names a file after each new CA's key, which decides its place in a list and where the list wraps.
pub fn without_ca_files(text: &str) -> String {
    let unwrapped = regex(r",\n {16}").replace_all(text, ", ");
    regex(r"\b[0-9a-f]{6}\.pem, ")
        .replace_all(&unwrapped, "")
        .into_owned()
}

/// A new certificate starts an hour ago, which was yesterday if the day has just begun.
pub fn without_new_start(text: &str) -> String {
    regex(r"(starts +)[0-9-]{10} →")
        .replace_all(text, "$1<just now> →")
        .into_owned()
}

/// Keys are numbered as they appear, so that a snapshot still shows which are the same.
fn number_keys(text: &str) -> String {
    let mut seen: Vec<String> = Vec::new();
    let key_id = regex(r"\b[0-9a-f]{2}:[0-9a-f]{2}:[0-9a-f]{2}\b");
    let numbered = key_id.replace_all(text, |found: &Captures| {
        let id = found[0].to_string();
        if !seen.contains(&id) {
            seen.push(id.clone());
        }
        let index = seen.iter().position(|known| *known == id).unwrap();
        format!("<key-{:02}>", index + 1)
    });
    numbered.into_owned()
}

/// Writes each date as if today were the fixed day, so that lifetimes still show.
fn move_dates(text: &str, today: Time) -> String {
    let shift = fixed_day().unix() - today.unix();
    let date = regex(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(T[0-9:]{8}|-[0-9-]{8})?");
    let moved = date.replace_all(text, |found: &Captures| {
        let time_of_day = match found.get(2) {
            None => "",
            Some(time) if time.as_str().starts_with('T') => "Thh:mm:ss",
            // The name of the sample's kubelet certificate, which is always the same.
            Some(_) => return found[0].to_string(),
        };
        let day: Time = found[1].parse().unwrap();
        let moved = Time::from_unix(day.unix() + shift).to_string();
        format!("{}{time_of_day}", &moved[..10])
    });
    moved.into_owned()
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}
