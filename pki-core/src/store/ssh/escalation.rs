//! Becoming root on a node, with sudo or doas.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use zeroize::Zeroizing;

/// What sudo prints when it wants the password.
const PROMPT: &str = "kubepki-wants-the-password:";
/// What the shell prints once sudo has let it start.
const ADMITTED: &str = "kubepki-is-admitted";
/// A banner and sudo's lecture are far shorter.
const MAX_GREETING_BYTES: u64 = 1 << 20;

/// The program with which a user becomes root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BecomeMethod {
    /// `sudo`.
    #[default]
    Sudo,
    /// `doas`. It takes a password only from a terminal, so it needs a `nopass` rule.
    Doas,
}

/// It is wiped on drop, and never printed.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Password(Arc<Zeroizing<String>>);

impl Password {
    pub fn new(text: String) -> Password {
        Password(Arc::new(Zeroizing::new(text)))
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

#[derive(Clone, Copy)]
pub(super) enum Escalation<'a> {
    None,
    Sudo,
    SudoWithPassword(&'a Password),
    Doas,
}

impl Escalation<'_> {
    /// The command that starts the shell on the node.
    pub fn shell(self) -> String {
        match self {
            Escalation::None => "sh".into(),
            Escalation::Sudo => "sudo -n sh".into(),
            Escalation::Doas => "doas -n sh".into(),
            // The user's login shell may not know `2>&1`.
            Escalation::SudoWithPassword(_) => format!(
                "exec sh -c 'exec sudo -S -p {PROMPT} sh -c \"echo {ADMITTED}; exec sh\" 2>&1'"
            ),
        }
    }

    /// What to add to an error with which a shell failed to start.
    pub fn hint(self, complaint: &str) -> &'static str {
        match self {
            Escalation::Sudo if complaint.contains("password") => {
                "; give --ask-become-pass, or set ansible_become_password"
            }
            Escalation::Doas if complaint.starts_with("doas:") => {
                "; doas needs a `permit nopass` rule for this user"
            }
            _ => "",
        }
    }
}

pub(super) enum SudoAnswer {
    Admitted,
    WrongPassword,
    /// With the last line that came, if any did.
    Ended(Option<String>),
}

/// Sends the password only if sudo asks, and only once. Unasked, it would reach the shell and be run.
pub(super) fn answer_sudo(
    stream: &mut BufReader<UnixStream>,
    password: &Password,
) -> io::Result<SudoAnswer> {
    let mut received = Vec::new();
    let mut has_answered = false;
    let mut byte = [0];
    while (received.len() as u64) < MAX_GREETING_BYTES && stream.read(&mut byte)? == 1 {
        received.push(byte[0]);
        if received.ends_with(ADMITTED.as_bytes()) {
            stream.skip_until(b'\n')?;
            return Ok(SudoAnswer::Admitted);
        }
        if received.ends_with(PROMPT.as_bytes()) {
            // sudo would take the first line for the password, and the shell would run the rest.
            if has_answered || password.0.contains(['\n', '\r']) {
                return Ok(SudoAnswer::WrongPassword);
            }
            let line = Zeroizing::new(format!("{}\n", password.0.as_str()));
            stream.get_mut().write_all(line.as_bytes())?;
            has_answered = true;
            received.clear();
        }
    }
    let text = String::from_utf8_lossy(&received);
    let last_line = text.lines().map(str::trim).rfind(|line| !line.is_empty());
    Ok(SudoAnswer::Ended(last_line.map(String::from)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answer to a node that prints `printed`, and all that the node is sent.
    fn exchange(printed: &str, password: &str) -> (SudoAnswer, String) {
        let (near, mut far) = UnixStream::pair().unwrap();
        far.write_all(printed.as_bytes()).unwrap();
        far.shutdown(std::net::Shutdown::Write).unwrap();
        let answer = answer_sudo(&mut BufReader::new(near), &Password::new(password.into()));
        let mut sent = String::new();
        far.read_to_string(&mut sent).unwrap();
        (answer.unwrap(), sent)
    }

    #[test]
    fn the_password_is_sent_only_when_asked_for_and_only_once() {
        let (answer, sent) = exchange(&format!("Welcome\n{ADMITTED}\n"), "secret");
        assert!(matches!(answer, SudoAnswer::Admitted));
        assert_eq!(sent, "");

        let (answer, sent) = exchange(&format!("{PROMPT}{ADMITTED}\n"), "secret");
        assert!(matches!(answer, SudoAnswer::Admitted));
        assert_eq!(sent, "secret\n");

        let (answer, sent) = exchange(&format!("{PROMPT}Sorry.\n{PROMPT}"), "secret");
        assert!(matches!(answer, SudoAnswer::WrongPassword));
        assert_eq!(sent, "secret\n");

        assert_eq!(exchange(PROMPT, "secret\nreboot").1, "");
    }
}
