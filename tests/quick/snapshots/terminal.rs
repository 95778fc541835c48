//! Runs commands, and records what a user would see.

use std::fmt::Write;
use std::time::Duration;

use pki_core::{RepairOptions, Sources, Time};

pub use super::fixed_day;
use super::redact::redact;
use crate::support::*;

const DAY: i64 = 86_400;

/// The start of the real day, for commands that take no `--at`.
///
/// Fixtures are dated from it, so that "in 264 days" holds all day long. Just before midnight it
/// waits for the next day, since fixture and command must see the same date.
pub fn today() -> Time {
    loop {
        let now = Time::now().unix();
        let seconds = now % DAY;
        if 0 < seconds && seconds < DAY - 20 {
            return Time::from_unix(now - seconds);
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

pub struct Terminal {
    pub folder: Folder,
    /// Set if the commands read the real clock.
    today: Option<Time>,
    /// The arguments of the last check.
    pub checked: Option<String>,
    text: String,
}

impl Terminal {
    pub fn empty() -> Terminal {
        Terminal {
            folder: Folder::empty(),
            today: None,
            checked: None,
            text: String::new(),
        }
    }

    /// With the cluster under `nodes/`, for commands that take `--at` or need no clock.
    pub fn of(cluster: &Sample) -> Terminal {
        Terminal {
            folder: Folder::of(cluster),
            today: None,
            checked: None,
            text: String::new(),
        }
    }

    /// With a cluster that is dated from [`today`], for commands that read the clock.
    pub fn with_real_clock(cluster: &Sample) -> Terminal {
        Terminal {
            today: Some(today()),
            ..Terminal::of(cluster)
        }
    }

    /// Runs a shell line that must succeed, and leaves it out of the transcript.
    #[track_caller]
    pub fn prepare(self, line: &str) -> Terminal {
        self.folder.run(line).exits(0);
        self
    }

    pub fn run(self, line: &str) -> Terminal {
        self.run_with(line, str::to_string)
    }

    /// Records only what `filter` makes of the standard output.
    pub fn run_with(mut self, line: &str, filter: impl Fn(&str) -> String) -> Terminal {
        let run = self.folder.run(line);
        write!(self.text, "$ {line}\n{}", filter(&run.out)).unwrap();
        for line in run.err.lines() {
            writeln!(self.text, "[stderr] {line}").unwrap();
        }
        writeln!(self.text, "[exit {}]\n", run.code).unwrap();
        self
    }

    /// Runs a command that reports findings, and adds their details, which only its JSON shows.
    pub fn report(mut self, line: &str) -> Terminal {
        self = self.run(line);
        let report = self.folder.run(&format!("{line} --format json")).json();
        for finding in report["findings"].as_array().unwrap() {
            let rule = finding["rule"].as_str().unwrap();
            let detail = finding["detail"].as_str().unwrap();
            writeln!(self.text, "[detail] {rule}: {detail}").unwrap();
        }
        self
    }

    /// Checks `nodes/` on the fixed day, and adds what a repair on that day would do.
    pub fn check(self) -> Terminal {
        let mut terminal = self.check_with("nodes");
        let sources = terminal.folder.sources();
        terminal.add_repair(&sources);
        terminal
    }

    pub fn check_with(mut self, arguments: &str) -> Terminal {
        self.checked = Some(arguments.into());
        let day = &fixed_day().to_string()[..10];
        self.report(&format!("kubepki check {arguments} --at {day}"))
    }

    /// Asks the library, since `kubepki repair` takes no `--at`.
    fn add_repair(&mut self, sources: &Sources) {
        let mut options = RepairOptions::at(fixed_day());
        options.trust_clock = true;
        let plan = match pki_core::repair(&sources.read().unwrap(), &options) {
            Ok(plan) => plan,
            Err(error) => return writeln!(self.text, "[repair fails] {error}").unwrap(),
        };
        for change in plan.changes() {
            writeln!(
                self.text,
                "[repair changes] {}:{}",
                change.node, change.path
            )
            .unwrap();
            for fact in &change.differences {
                writeln!(self.text, "  {}: {}", fact.label, fact.value).unwrap();
            }
        }
        for request in plan.requests() {
            writeln!(self.text, "[repair requests] {}", request.file_name).unwrap();
        }
        for refused in plan.refused() {
            writeln!(self.text, "[repair refuses] {}", refused.reason).unwrap();
        }
        for finding in plan.remaining() {
            writeln!(
                self.text,
                "[repair leaves] {}: {}",
                finding.rule, finding.detail
            )
            .unwrap();
        }
    }

    pub fn transcript(&self) -> String {
        redact(&self.text, self.today)
    }
}
