//! Finds, stops and starts the processes of a component on its node.

use std::time::{Duration, Instant};

use crate::apply::PARKING;
use crate::cluster::{Launch, Program};
use crate::config::origin::Origin;
use crate::config::settings::{Settings, Word};
use crate::error::{Error, ErrorKind, Result};
use crate::source::Handle;
use crate::text::{join, shell_word};

/// The kernel keeps this much of a program's name.
const NAME_BYTES: usize = 15;
const POLL: Duration = Duration::from_millis(300);
const TIMED_OUT: &str = "kubepki: timed out";

pub(super) struct Control<'a> {
    pub handle: &'a Handle,
    pub program: &'a Program,
}

impl Control<'_> {
    /// Components use the node's network, which tells them from an application's pod that runs the same program.
    pub fn pids(&self) -> Result<Vec<u32>> {
        let name: String = self.program.kind.name().chars().take(NAME_BYTES).collect();
        let script = format!(
            r#"for p in /proc/[0-9]*; do
                read -r c <"$p/comm" && case $c in {name} | hyperkube) ;; *) false ;; esac && [ "$p/ns/net" -ef /proc/$$/ns/net ] &&
                    printf '%s\t%s\n' "${{p#/proc/}}" "$(tr '\0\n' '\t ' <"$p/cmdline")"
            done 2>/dev/null; :"#
        );
        // The script only reads, so it may be sent again over a new connection.
        let (_, printed) = self.handle.shell(&script).or_else(|_| self.handle.shell(&script))?;
        let mut pids = Vec::new();
        for line in printed.lines() {
            let Some((pid, command)) = line.split_once('\t') else { continue };
            if self.is_run_by(command) {
                pids.extend(pid.parse::<u32>().ok());
            }
        }
        Ok(pids)
    }

    /// Two etcd members on one node differ in their client ports.
    fn is_run_by(&self, command: &str) -> bool {
        let words: Vec<Word> =
            command.split_terminator('\t').map(|text| Word { text: text.into(), origin: Origin::Found }).collect();
        let Some((kind, flags)) = Program::recognise(&words, &mut Settings::default()) else { return false };
        let states_port = flags.get("listen-client-urls").is_some();
        kind == self.program.kind
            && (!states_port || Program::new(kind, Launch::Unmanaged, flags).identity() == self.program.identity())
    }

    pub fn is_any_running(&self, pids: &[u32]) -> Result<bool> {
        Ok(self.pids()?.iter().any(|pid| pids.contains(pid)))
    }

    /// Sends `signal`, such as `TERM`, to those of `pids` that still are this program.
    pub fn signal(&self, pids: &[u32], signal: &str) -> Result<()> {
        let running: Vec<u32> = self.pids()?.into_iter().filter(|pid| pids.contains(pid)).collect();
        if running.is_empty() {
            return Ok(());
        }
        // The process may end by itself before the signal reaches it.
        let script =
            format!("for p in {}; do kill -{signal} $p || [ ! -d /proc/$p ] || exit; done", join(running, " "));
        self.must(&script)
    }

    /// Whether `command` ended within `limit`. It is stopped then, and what it began may go on.
    pub fn run(&self, command: &str, limit: Duration) -> Result<bool> {
        let seconds = limit.as_secs().max(1);
        // A daemon that the command starts must not keep kubepki's pipe open.
        let script = format!(
            r#"f=$(mktemp) || exit; timeout {seconds} sh -c {} >"$f" 2>&1; s=$?; cat "$f"; rm -f "$f"
            case $s in 124 | 143) echo '{TIMED_OUT}' ;; *) exit $s ;; esac"#,
            shell_word(command)
        );
        let (is_done, printed) = self.handle.shell(&script)?;
        if is_done { Ok(!printed.trim_end().ends_with(TIMED_OUT)) } else { Err(failure(&printed)) }
    }

    pub fn park(&self, manifest: &str) -> Result<()> {
        self.must(&format!("{PARKING}\nk_park {}", shell_word(manifest)))
    }

    pub fn unpark(&self) -> Result<()> {
        let script = format!("{PARKING}\nk_unpark");
        self.must(&script).or_else(|_| self.must(&script))
    }

    fn must(&self, script: &str) -> Result<()> {
        let (is_done, printed) = self.handle.shell(script)?;
        if is_done { Ok(()) } else { Err(failure(&printed)) }
    }
}

fn failure(printed: &str) -> Error {
    let words = if printed.trim().is_empty() { "the command failed, and printed nothing" } else { printed.trim() };
    Error::new(ErrorKind::Io, words)
}

/// Whether `holds` came true within `limit`. It is asked at least once.
pub(super) fn until(limit: Duration, mut holds: impl FnMut() -> Result<bool>) -> Result<bool> {
    let deadline = Instant::now() + limit;
    while !holds()? {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        std::thread::sleep(POLL);
    }
    Ok(true)
}
