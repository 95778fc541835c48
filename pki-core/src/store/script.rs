//! Shell scripts on a running node, which is this machine or another.

use std::process::{Command, Stdio};

use crate::error::{Error, Result};

/// Starts every script. sudo's `secure_path` and cron leave out the folders where installers put their programs.
pub(super) const SEARCH_PATH: &str = "export PATH=\"$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin\"";

pub(crate) struct ScriptOutput {
    pub succeeded: bool,
    /// Standard output and standard error together.
    pub printed: String,
}

/// Writes the input of a script.
#[cfg(feature = "live")]
pub(crate) type Producer<'a> = &'a mut dyn FnMut(&mut dyn std::io::Write) -> std::io::Result<()>;

/// Runs commands on another machine.
pub(crate) trait RemoteShell {
    fn run(&self, script: &str) -> Result<ScriptOutput>;

    /// Runs `script` there, with all that `produce` writes as its input. Returns whether it succeeded.
    #[cfg(feature = "live")]
    fn feed(&self, script: &str, produce: Producer) -> Result<bool>;

    /// A command whose input and output are a TCP connection from there to `address`.
    #[cfg(feature = "live")]
    fn tunnel(&self, address: &str) -> Command;
}

/// A command that runs `script` on this machine.
fn local_command(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{SEARCH_PATH}; {script}")]);
    command.env("KUBEPKI_OWNER", std::process::id().to_string());
    command
}

pub(super) fn run_locally(script: &str) -> Result<ScriptOutput> {
    let output = local_command(&format!("exec 2>&1; {script}"))
        .stdin(Stdio::null())
        .output()
        .map_err(|why| Error::from_io("sh", why))?;
    Ok(ScriptOutput {
        succeeded: output.status.success(),
        printed: String::from_utf8_lossy(&output.stdout).into_owned(),
    })
}

#[cfg(feature = "live")]
pub(super) fn feed_locally(script: &str, produce: Producer) -> std::io::Result<bool> {
    let mut command = local_command(script);
    let mut shell = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()?;
    let produced = shell.stdin.as_mut().map_or(Ok(()), |input| produce(input));
    // Waiting closes the input first.
    let status = shell.wait()?;
    produced.map(|()| status.success())
}
