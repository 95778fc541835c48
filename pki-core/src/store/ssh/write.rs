//! Changes a node's files over ssh: all steps go in one script.

use std::fmt::Write as _;

use zeroize::Zeroizing;

use super::connection::{Connection, ScriptKind};
use crate::error::{Error, ErrorKind};
use crate::snapshot::Stat;
use crate::store::interface::WriteError;
use crate::store::op::Op;
use crate::text::shell_word;

pub(super) fn perform(connection: &Connection, ops: &[Op]) -> Result<(), WriteError> {
    let failed_at = |step: usize, error: Error| WriteError::AtPath {
        path: ops.get(step).or(ops.last()).map_or("", Op::path).into(),
        error,
    };
    if connection.withholds_keys() {
        let reason = "nothing can be changed when keys are not read";
        return Err(failed_at(0, Error::new(ErrorKind::Io, reason)));
    }
    let reply = connection
        .send(ScriptKind::Write, &script_for(ops))
        .map_err(|error| failed_at(0, Error::wrapping(ErrorKind::Io, error)))?;
    if reply.status == 0 {
        return Ok(());
    }
    let output = reply.text();
    let (step, reason) = last_step(&output);
    Err(failed_at(step, Error::new(ErrorKind::Io, reason)))
}

/// It prints each step's number before the step, and stops at the first that fails.
fn script_for(ops: &[Op]) -> Zeroizing<String> {
    let mut script = Zeroizing::new(String::new());
    for (index, op) in ops.iter().enumerate() {
        let _ = writeln!(script, "echo 'step {index}' && {} &&", *command_for(op));
    }
    script.push(':');
    script
}

/// The number of the last step that was begun, and what it printed.
fn last_step(output: &str) -> (usize, &str) {
    let last = output.rsplit("step ").next().unwrap_or(output);
    match last.split_once('\n') {
        Some((number, printed)) => (number.parse().unwrap_or(0), printed.trim()),
        None => (0, ""),
    }
}

fn command_for(op: &Op) -> Zeroizing<String> {
    let path = shell_word(op.path());
    Zeroizing::new(match op {
        Op::MakeFolder { mode, .. } => format!("{{ [ -d {path} ] || mkdir -m {mode:o} {path}; }}"),
        Op::Create {
            content,
            stat,
            label_from,
            ..
        } => {
            let mut attributes = String::new();
            if let Some(Stat { mode, uid, gid, .. }) = stat {
                attributes += &format!(" && chown {uid}:{gid} {path} && chmod {mode:o} {path}");
            }
            if let Some(replaced) = label_from {
                attributes += &format!(" && k_label {path} {}", shell_word(replaced));
            }
            format!(
                "rm -f {path} && (set -C; {} >{path}){attributes} && k_sync {path}",
                *printf(content.bytes())
            )
        }
        Op::Overwrite { content, .. } => format!(
            "[ ! -L {path} ] && {} >{path} && k_sync {path}",
            *printf(content.bytes())
        ),
        Op::SetMode { mode, .. } => format!("[ ! -L {path} ] && chmod {mode:o} {path}"),
        Op::Symlink { target, .. } => {
            format!("rm -f {path} && ln -s -- {} {path}", shell_word(target))
        }
        Op::Rename(from, _) => format!("mv -f {} {path}", shell_word(from)),
        Op::Remove(_) => format!("rm -f {path}"),
        Op::RemoveFolder(_) => format!("{{ rmdir {path} 2>/dev/null || :; }}"),
        Op::SyncFolder(_) => format!("k_sync {path}"),
    })
}

/// A command that prints `bytes`. `printf` is built into the shell, so a key shows on no process's command line.
fn printf(bytes: &[u8]) -> Zeroizing<String> {
    let mut command = Zeroizing::new(String::with_capacity(bytes.len() * 2 + 16));
    command.push_str("printf -- '");
    for byte in bytes {
        if byte.is_ascii_alphanumeric() || b" +/=-:".contains(byte) {
            command.push(char::from(*byte));
        } else {
            let _ = write!(command, "\\{byte:03o}");
        }
    }
    command.push('\'');
    command
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Content;

    #[test]
    fn content_and_paths_cannot_break_out_of_their_quotes() {
        let ops = [
            Op::create_private("/a b", Content::new("it's 9%\n")),
            Op::Remove("/$c".into()),
        ];
        assert_eq!(
            *script_for(&ops),
            "echo 'step 0' && rm -f '/a b' && (set -C; printf -- 'it\\047s 9\\045\\012' >'/a b') && k_sync '/a b' &&\n\
             echo 'step 1' && rm -f '/$c' &&\n:"
        );
    }

    #[test]
    fn the_step_that_failed_is_the_last_that_began() {
        let output = "step 0\nstep 1\nmv: no space left\n";
        assert_eq!(last_step(output), (1, "mv: no space left"));
        assert_eq!(last_step(""), (0, ""));
    }
}
