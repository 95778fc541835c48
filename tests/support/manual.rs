//! Holds the terminal sessions of the manual against what the commands print.
//!
//! With `KUBEPKI_UPDATE_MANUAL=1`, it writes the real output into the page instead.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::{Folder, PROJECT, Run};

const START: &str = "```console\n";
const END: &str = "```\n";

pub fn pages() -> Vec<PathBuf> {
    let mut pages = vec![PathBuf::from(format!("{PROJECT}/README.md"))];
    for entry in fs::read_dir(format!("{PROJECT}/docs")).unwrap() {
        pages.push(entry.unwrap().path());
    }
    pages.retain(|page| page.extension().is_some_and(|end| end == "md"));
    pages
}

/// Runs each `$` line of the page's `console` blocks, in order. Returns how many it ran.
#[track_caller]
pub fn assert_sessions_are_real(page: &Path, folder: &Folder, run: impl Fn(&str) -> Run) -> usize {
    let text = fs::read_to_string(page).unwrap();
    let mut parts = text.split(START);
    let mut real = parts.next().unwrap().to_string();
    let mut count = 0;
    for part in parts {
        let (session, prose) = part.split_once(END).unwrap();
        real += START;
        for command in commands(session) {
            let printed = run(&format!("exec 2>&1; {command}")).out;
            let home = folder.path("").display().to_string();
            real += &format!("$ {command}\n{}", printed.replace(&home, "/home/me/"));
            count += 1;
        }
        real = real + END + prose;
    }
    if std::env::var_os("KUBEPKI_UPDATE_MANUAL").is_some() {
        fs::write(page, &real).unwrap();
    } else {
        assert!(
            essence(&real) == essence(&text),
            "{} should read:\n{real}",
            page.display()
        );
    }
    count
}

/// A command goes on while its line ends in a backslash.
fn commands(session: &str) -> Vec<String> {
    let mut commands: Vec<String> = Vec::new();
    for line in session.lines() {
        match (commands.last_mut(), line.strip_prefix("$ ")) {
            (Some(last), _) if last.ends_with('\\') => *last += &format!("\n{line}"),
            (_, Some(command)) => commands.push(command.into()),
            _ => {}
        }
    }
    commands
}

/// Without what differs from run to run: dates, spans of time, keys, names that are made up, and where lines wrap.
fn essence(text: &str) -> String {
    let varying = r"\d{4}-\d\d-\d\d(T[\d:]{8}Z)?|\d+\s+(day|year|hour|minute|second|s|ms)s?\b|\b[0-9a-f]{2}(:[0-9a-f]{2})+\b|\b[0-9a-f]{6,}\b|\s+";
    Regex::new(varying)
        .unwrap()
        .replace_all(text, "")
        .into_owned()
}
