//! Reads a node's files over ssh, many in each round trip.

use std::collections::BTreeMap;

use super::connection::{Connection, ScriptKind};
use super::reply;
use crate::error::{Error, Result};
use crate::layout::usual_files;
use crate::snapshot::{Entry, Facts, Interner, Node, Stat, View, Want};
use crate::text::{join, shell_word};
use crate::time::Time;
use crate::x509::Host;

/// Each round follows one more reference, such as from a unit to its environment file.
const MAX_ROUNDS: usize = 16;
/// How often a round is sent, if a file changes while it is read.
const ROUND_ATTEMPTS: usize = 3;
const PRINT_CLOCK_AND_NAME: &str =
    "date +%s; read -r k_name </proc/sys/kernel/hostname && echo \"$k_name\" || uname -n";

/// Fetches what `explore` lacks, round after round, until it lacks nothing.
pub(super) fn gather(
    connection: &Connection,
    node: &mut Node,
    interner: &Interner,
    explore: &dyn Fn(&View),
) -> Result<()> {
    read_facts(connection, &mut node.facts)?;
    // Nearly every node has these, and each that is fetched now saves a round trip.
    let script = format!("k_files {}", usual_files().join(" "));
    read_round(connection, &script, interner, node)?;
    for _ in 0..MAX_ROUNDS {
        let view = View::noting(node);
        explore(&view);
        let wants = view.into_wants();
        if wants.is_empty() {
            break;
        }
        fetch(connection, &wants, interner, node)?;
    }
    Ok(())
}

/// The node's clock, name and address.
fn read_facts(connection: &Connection, facts: &mut Facts) -> Result<()> {
    // Connect first, so that the time it takes does not hide a wrong clock.
    connection.send(ScriptKind::Read, ":")?;
    let asked = Time::now();
    let reply = connection.send(ScriptKind::Read, PRINT_CLOCK_AND_NAME)?;
    let answered = Time::now();

    let text = reply.text();
    let mut lines = text.lines();
    if let Some(Ok(clock)) = lines.next().map(str::parse) {
        facts.clock_offset = clock_offset(clock, asked.unix(), answered.unix());
    }
    facts.host_name = match lines.next() {
        Some(name) if !name.is_empty() && !name.contains(' ') => Some(name.into()),
        _ => None,
    };
    if facts.addresses.is_empty()
        && let Some(address) = Host::parse(connection.host()).ip()
    {
        facts.addresses.push(address);
    }
    Ok(())
}

/// A clock that falls between the question and the answer is right.
fn clock_offset(clock: i64, asked: i64, answered: i64) -> i64 {
    let nearest_right_time = clock.clamp(asked, answered.max(asked));
    clock.saturating_sub(nearest_right_time)
}

/// Adds an entry or a listing to `node` for each of `wants`.
pub(super) fn fetch(
    connection: &Connection,
    wants: &[Want],
    interner: &Interner,
    node: &mut Node,
) -> Result<()> {
    let mut folders = Vec::new();
    let mut files = Vec::new();
    // The reply leaves out what does not exist. It has a line for each path, so one with a line break is not sent.
    for want in wants {
        match want {
            Want::Folder(path) => {
                node.folders.insert(path.clone(), Vec::new());
                if !path.contains('\n') {
                    folders.push(shell_word(path));
                }
            }
            Want::File(path) => {
                node.files.insert(path.clone(), Entry::Absent);
                if !path.contains('\n') {
                    files.push(shell_word(path));
                }
            }
        }
    }
    let script = format!(
        "k_list {}; k_files {}",
        join(folders, " "),
        join(files, " ")
    );
    read_round(connection, &script, interner, node)
}

pub(super) fn folder_stats(
    connection: &Connection,
    folders: &[&str],
) -> Result<BTreeMap<String, Stat>> {
    let on_one_line = folders.iter().filter(|folder| !folder.contains('\n'));
    let words = join(on_one_line.map(|folder| shell_word(folder)), " ");
    let script = format!("stat -L -c '%a %u %g %n' -- {words} 2>/dev/null");
    let reply = connection.send(ScriptKind::Read, &script)?;
    Ok(reply.text().lines().filter_map(parse_folder_stat).collect())
}

fn parse_folder_stat(line: &str) -> Option<(String, Stat)> {
    let mut fields = line.splitn(4, ' ');
    let stat = Stat {
        mode: u32::from_str_radix(fields.next()?, 8).ok()?,
        uid: fields.next()?.parse().ok()?,
        gid: fields.next()?.parse().ok()?,
        ..Stat::default()
    };
    Some((fields.next()?.into(), stat))
}

/// A file that changes between `stat` and `cat` shows as a wrong length, and the round is repeated.
fn read_round(
    connection: &Connection,
    script: &str,
    interner: &Interner,
    node: &mut Node,
) -> Result<()> {
    let mut reason = String::new();
    for _ in 0..ROUND_ATTEMPTS {
        let answer = connection.send(ScriptKind::Read, script)?;
        let mut terminator = None;
        if connection.withholds_keys() {
            terminator = Some(format!("\npart-{}\n", answer.mark));
        }
        if answer.status == 0
            && reply::parse_into(node, &answer.output, terminator.as_deref(), interner).is_some()
        {
            return Ok(());
        }
        reason = complaint(&answer.text());
    }
    Err(Error::io("cannot read files", reason))
}

/// The line of a failed round that says what went wrong. The other lines may be the text of a key.
fn complaint(output: &str) -> String {
    let line = output.lines().find(|line| {
        line.contains("not found") || line.starts_with("stat:") || line.starts_with("cat:")
    });
    let line = line.unwrap_or("files keep changing");
    line.chars().take(200).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_is_off_only_by_what_the_round_trip_cannot_explain() {
        assert_eq!(clock_offset(101, 100, 103), 0);
        assert_eq!(clock_offset(110, 100, 103), 7);
        assert_eq!(clock_offset(90, 100, 103), -10);
        assert_eq!(clock_offset(110, 100, 50), 10);
    }

    #[test]
    fn a_failed_round_quotes_only_a_programs_complaint() {
        assert_eq!(complaint("KEY\ncat: /a: gone\nKEY"), "cat: /a: gone");
        assert_eq!(complaint("KEY"), "files keep changing");
    }
}
