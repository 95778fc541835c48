//! One `ssh` process, and the exchange of scripts and replies with the shell at its far end.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use zeroize::Zeroizing;

use crate::error::{Error, ErrorKind, Result};
use crate::text::hex;

const MAX_REPLY_BYTES: u64 = 256 << 20;

pub(super) struct Session {
    ssh: Child,
    /// ssh's input and output. Unlike a pipe, a socket can time out.
    stream: BufReader<UnixStream>,
    errors: File,
    /// Starts and ends each reply. It is random, so no file can hold it.
    mark: String,
}

impl Session {
    pub fn start(mut command: Command) -> Result<Session> {
        let failed = |why| Error::io("cannot run ssh", why);
        let mut random = [0; 12];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| Error::io("ssh", "the system has no randomness to give"))?;
        let errors = tempfile::tempfile().map_err(failed)?;
        let (near, far) = UnixStream::pair().map_err(failed)?;
        command.stdin(OwnedFd::from(far.try_clone().map_err(failed)?));
        command.stdout(OwnedFd::from(far));
        command.stderr(errors.try_clone().map_err(failed)?);
        Ok(Session {
            ssh: command.spawn().map_err(failed)?,
            stream: BufReader::with_capacity(1 << 16, near),
            errors,
            mark: format!("kubepki-{}", hex(&random, "")),
        })
    }

    pub fn mark(&self) -> &str {
        &self.mark
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.ssh.try_wait(), Ok(None))
    }

    /// The exit status of `script`, and all that it printed. `silence` is how long the node may say nothing.
    /// After an error the session is of no more use.
    pub fn run(&mut self, script: &str, silence: Option<Duration>) -> Result<(u8, Zeroizing<Vec<u8>>)> {
        self.exchange(script, silence).map_err(|why| match (why.kind(), silence) {
            (io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut, Some(silence)) => {
                Error::new(ErrorKind::Io, format!("the node did not answer for {} seconds", silence.as_secs()))
            }
            _ => self.last_words(),
        })
    }

    fn exchange(&mut self, script: &str, silence: Option<Duration>) -> io::Result<(u8, Zeroizing<Vec<u8>>)> {
        // The shell runs nothing within the braces until it has read them whole, so a cut request does nothing.
        let request = Zeroizing::new(format!(
            "echo; echo {0}; {{\n{script}\n}} </dev/null 2>&1; printf '\\n{0} %d\\n' $?\n",
            self.mark
        ));
        let socket = self.stream.get_mut();
        socket.set_read_timeout(silence)?;
        socket.set_write_timeout(silence)?;
        socket.write_all(request.as_bytes())?;
        let mut reply = Zeroizing::new(Vec::with_capacity(1 << 16));
        let mut output = (&mut self.stream).take(MAX_REPLY_BYTES);
        loop {
            let start = reply.len();
            if output.read_until(b'\n', &mut reply)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            match reply[start..].strip_prefix(self.mark.as_bytes()).map(<[u8]>::trim_ascii) {
                // What came before the opening mark is a login script's chatter.
                Some([]) => reply.clear(),
                Some(status) => {
                    let status = String::from_utf8_lossy(status).parse().map_err(io::Error::other)?;
                    reply.truncate(start.saturating_sub(1));
                    return Ok((status, reply));
                }
                None => {}
            }
        }
    }

    /// The last line that ssh wrote to its standard error.
    fn last_words(&mut self) -> Error {
        self.end();
        let mut said = vec![0; 4096];
        let length = self.errors.read_at(&mut said, 0).unwrap_or(0);
        let said = String::from_utf8_lossy(&said[..length]);
        let line = said.lines().map(str::trim).rfind(|line| !line.is_empty());
        Error::new(ErrorKind::Io, line.unwrap_or("ssh ended, or its answer was larger than 256 MiB"))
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
        let mut session = Session::start(Command::new("sh")).unwrap();
        let (status, reply) = session.run("echo here; false", None).unwrap();
        assert_eq!((status, &reply[..]), (1, &b"here\n"[..]));
        let error = session.run("kill -STOP $$", Some(Duration::from_millis(50))).unwrap_err();
        assert!(error.to_string().contains("did not answer"), "{error}");
    }
}
