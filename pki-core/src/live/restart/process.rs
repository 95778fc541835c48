//! The shell scripts that find, stop and start a component's processes on its node.

use std::time::Duration;

use crate::apply::PARKING;
use crate::cluster::{Launch, Program, recognise};
use crate::config::settings::{ConfigValue, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Origin;
use crate::store::NodeStore;
use crate::text::{join, shell_word};

/// The kernel keeps this much of a program's name.
const NAME_BYTES: usize = 15;
const TIMED_OUT: &str = "kubepki: timed out";

#[derive(Clone, Copy)]
pub(super) enum Signal {
    Term,
    Kill,
}

/// Whether a command ended within its limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommandEnd {
    Finished,
    /// The command was stopped, and what it began may go on.
    TimedOut,
}

pub(super) struct ProcessControl<'a> {
    pub store: &'a NodeStore,
    pub program: &'a Program,
}

impl ProcessControl<'_> {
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
        let listing = self
            .store
            .shell(&script)
            .or_else(|_| self.store.shell(&script))?;
        Ok(pids_in(&listing.printed, self.program))
    }

    /// Those of `pids` that still are this program.
    pub fn still_running(&self, pids: &[u32]) -> Result<Vec<u32>> {
        let mut running = self.pids()?;
        running.retain(|pid| pids.contains(pid));
        Ok(running)
    }

    /// Sends `signal` to those of `pids` that still are this program.
    pub fn signal(&self, pids: &[u32], signal: Signal) -> Result<()> {
        let running = self.still_running(pids)?;
        if running.is_empty() {
            return Ok(());
        }
        let signal = match signal {
            Signal::Term => "TERM",
            Signal::Kill => "KILL",
        };
        // The process may end by itself before the signal reaches it.
        self.run_script(&format!(
            "for p in {}; do kill -{signal} $p || [ ! -d /proc/$p ] || exit; done",
            join(running, " ")
        ))?;
        Ok(())
    }

    pub fn run_command(&self, command: &str, limit: Duration) -> Result<CommandEnd> {
        let seconds = limit.as_secs().max(1);
        // A daemon that the command starts must not keep kubepki's pipe open.
        let printed = self.run_script(&format!(
            r#"f=$(mktemp) || exit; timeout {seconds} sh -c {} >"$f" 2>&1; s=$?; cat "$f"; rm -f "$f"
            case $s in 124 | 143) echo '{TIMED_OUT}' ;; *) exit $s ;; esac"#,
            shell_word(command)
        ))?;
        if printed.trim_end().ends_with(TIMED_OUT) {
            Ok(CommandEnd::TimedOut)
        } else {
            Ok(CommandEnd::Finished)
        }
    }

    /// Moves a static pod's manifest to where the kubelet does not see it.
    pub fn park(&self, manifest: &str) -> Result<()> {
        self.run_script(&format!("{PARKING}\nk_park {}", shell_word(manifest)))?;
        Ok(())
    }

    /// Moves the parked manifest back. It is tried twice, since the pod stays down otherwise.
    pub fn unpark(&self) -> Result<()> {
        let script = format!("{PARKING}\nk_unpark");
        self.run_script(&script)
            .or_else(|_| self.run_script(&script))?;
        Ok(())
    }

    /// What the script printed. If it fails, that is the error.
    fn run_script(&self, script: &str) -> Result<String> {
        let output = self.store.shell(script)?;
        if output.succeeded {
            return Ok(output.printed);
        }
        let message = match output.printed.trim() {
            "" => "the command failed, and printed nothing",
            words => words,
        };
        Err(Error::new(ErrorKind::Io, message))
    }
}

/// Each line of `listing` is a pid and the words of its command, with tabs between.
fn pids_in(listing: &str, program: &Program) -> Vec<u32> {
    let mut pids = Vec::new();
    for line in listing.lines() {
        if let Some((pid, command)) = line.split_once('\t')
            && let Ok(pid) = pid.parse()
            && is_command_of(program, command)
        {
            pids.push(pid);
        }
    }
    pids
}

fn is_command_of(program: &Program, command: &str) -> bool {
    let words: Vec<ConfigValue> = command
        .split_terminator('\t')
        .map(|text| ConfigValue {
            text: text.into(),
            origin: Origin::Found,
        })
        .collect();
    let Some((kind, flags)) = recognise(&words, &mut Settings::default()) else {
        return false;
    };
    if kind != program.kind {
        return false;
    }
    // Two etcd members on one node differ in their client ports.
    flags.get("listen-client-urls").is_none()
        || Program::new(kind, Launch::Unmanaged, flags).is_same_as(program)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(command: &[&str]) -> Program {
        let word = |text: &&str| ConfigValue {
            text: (*text).into(),
            origin: Origin::Found,
        };
        let words: Vec<ConfigValue> = command.iter().map(word).collect();
        let (kind, flags) = recognise(&words, &mut Settings::default()).unwrap();
        Program::new(kind, Launch::Unmanaged, flags)
    }

    #[test]
    fn a_process_is_known_by_its_program_and_an_etcd_member_by_its_port() {
        let listing = "10\tetcd\t--listen-client-urls=https://0.0.0.0:2379\t\n\
                       11\t/usr/bin/etcd\t--listen-client-urls=https://0.0.0.0:2381\t\n\
                       12\tetcd\t\n\
                       13\tkube-apiserver\t\n\
                       noise\n";
        let events = program(&["etcd", "--listen-client-urls=https://0.0.0.0:2381"]);
        assert_eq!(pids_in(listing, &events), [11, 12]);
        assert_eq!(pids_in(listing, &program(&["kube-apiserver"])), [13]);
    }
}
