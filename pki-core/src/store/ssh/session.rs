//! One `ssh` process, and the exchange of scripts and replies with the shell at its far end.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use zeroize::Zeroizing;

use super::escalation::{Escalation, SudoAnswer, answer_sudo};
use crate::error::{Error, ErrorKind, Result};
use crate::text::hex;

const MAX_REPLY_BYTES: u64 = 256 << 20;
/// Signing in, reading and writing files are never silent for this long, unless the node hangs.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(300);

pub(super) struct Session {
    ssh: Child,
    /// ssh's input and output. Unlike a pipe, a socket can time out.
    stream: BufReader<UnixStream>,
    stderr: File,
    /// Starts and ends each reply. It is random, so no file can hold it.
    mark: Arc<str>,
}

pub(super) struct ShellReply {
    /// The script's exit status.
    pub status: u8,
    /// All that it printed.
    pub output: Zeroizing<Vec<u8>>,
    /// The mark of the session that answered.
    pub mark: Arc<str>,
}

impl ShellReply {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.output)
    }
}

impl Session {
    pub fn start(command: Command, escalation: Escalation) -> Result<Session> {
        let mut random = [0; 12];
        aws_lc_rs::rand::fill(&mut random)
            .map_err(|_| Error::io("ssh", "the system has no randomness to give"))?;
        let mark = format!("kubepki-{}", hex(&random, ""));
        let mut session = Session::spawn(command, mark.into())
            .map_err(|why| Error::from_io("cannot run ssh", why))?;
        let Escalation::SudoWithPassword(password) = escalation else {
            return Ok(session);
        };
        let socket = session.stream.get_ref();
        let answer = socket
            .set_read_timeout(Some(LONGEST_SILENCE))
            .and_then(|()| answer_sudo(&mut session.stream, password));
        let message = match answer {
            Ok(SudoAnswer::Admitted) => return Ok(session),
            Ok(SudoAnswer::WrongPassword) => "sudo does not accept the password".into(),
            Ok(SudoAnswer::Ended(Some(complaint))) => complaint,
            Ok(SudoAnswer::Ended(None)) | Err(_) => {
                session.end();
                session.last_complaint()
            }
        };
        Err(Error::new(ErrorKind::Io, message))
    }

    fn spawn(mut command: Command, mark: Arc<str>) -> io::Result<Session> {
        let stderr = tempfile::tempfile()?;
        let (near_end, far_end) = UnixStream::pair()?;
        command.stdin(OwnedFd::from(far_end.try_clone()?));
        command.stdout(OwnedFd::from(far_end));
        command.stderr(stderr.try_clone()?);
        Ok(Session {
            ssh: command.spawn()?,
            stream: BufReader::with_capacity(1 << 16, near_end),
            stderr,
            mark,
        })
    }

    pub fn mark(&self) -> &str {
        &self.mark
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.ssh.try_wait(), Ok(None))
    }

    /// After an error the session is of no more use.
    pub fn run(&mut self, script: &str, longest_silence: Option<Duration>) -> Result<ShellReply> {
        let sent = self.send(script, longest_silence);
        let why = match sent.and_then(|()| self.receive()) {
            Ok(reply) => return Ok(reply),
            Err(why) => why,
        };
        let message = match (why.kind(), longest_silence) {
            (io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut, Some(silence)) => {
                format!("the node did not answer for {} seconds", silence.as_secs())
            }
            _ => {
                self.end();
                self.last_complaint()
            }
        };
        Err(Error::new(ErrorKind::Io, message).caused_by(why))
    }

    /// Runs `script`, with all that `produce` writes as its input. Returns whether it succeeded.
    #[cfg(feature = "live")]
    pub fn feed(mut self, script: &str, produce: crate::store::Producer) -> io::Result<bool> {
        // The shell reads ahead, so the input must wait until it has begun the script.
        let request = format!("echo; echo {} 0; {script}; exit\n", self.mark);
        self.stream.get_mut().write_all(request.as_bytes())?;
        self.receive()?;
        produce(self.stream.get_mut())?;
        self.stream.get_ref().shutdown(std::net::Shutdown::Write)?;
        Ok(self.ssh.wait()?.success())
    }

    fn send(&mut self, script: &str, longest_silence: Option<Duration>) -> io::Result<()> {
        // The shell runs nothing within the braces until it has read them whole, so a cut request does nothing.
        let request = Zeroizing::new(format!(
            "echo; echo {0}; {{\n{script}\n}} </dev/null 2>&1; printf '\\n{0} %d\\n' $?\n",
            self.mark
        ));
        let socket = self.stream.get_mut();
        socket.set_read_timeout(longest_silence)?;
        socket.set_write_timeout(longest_silence)?;
        socket.write_all(request.as_bytes())
    }

    /// A reply is a line with the mark alone, the output, and a line with the mark and the exit status.
    fn receive(&mut self) -> io::Result<ShellReply> {
        let mut output = Zeroizing::new(Vec::with_capacity(1 << 16));
        let mut stream = (&mut self.stream).take(MAX_REPLY_BYTES);
        loop {
            let line_start = output.len();
            if stream.read_until(b'\n', &mut output)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let Some(after_mark) = output[line_start..].strip_prefix(self.mark.as_bytes()) else {
                continue;
            };
            let status = after_mark.trim_ascii();
            if status.is_empty() {
                // What came before the opening mark is a login script's chatter.
                output.clear();
                continue;
            }
            let status = String::from_utf8_lossy(status)
                .parse()
                .map_err(io::Error::other)?;
            // The line break before the closing mark is not the script's.
            output.truncate(line_start.saturating_sub(1));
            return Ok(ShellReply {
                status,
                output,
                mark: self.mark.clone(),
            });
        }
    }

    /// The last line that ssh wrote to its standard error.
    fn last_complaint(&self) -> String {
        let mut bytes = vec![0; 4096];
        let length = self.stderr.read_at(&mut bytes, 0).unwrap_or(0);
        let text = String::from_utf8_lossy(&bytes[..length]);
        let line = text.lines().map(str::trim).rfind(|line| !line.is_empty());
        line.unwrap_or("ssh ended, or its answer was larger than 256 MiB")
            .into()
    }

    fn end(&mut self) {
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_node_ends_the_wait() {
        let mut session = Session::start(Command::new("sh"), Escalation::None).unwrap();
        let reply = session.run("echo here; false", None).unwrap();
        assert_eq!(reply.status, 1);
        assert_eq!(reply.text(), "here\n");
        let silence = Some(Duration::from_millis(50));
        let error = session.run("kill -STOP $$", silence).err().unwrap();
        assert!(error.to_string().contains("did not answer"), "{error}");
    }
}
