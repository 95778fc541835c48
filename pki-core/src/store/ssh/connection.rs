//! Keeps a session with one node: makes it again when it is lost, and takes the node's lock again with it.

#[cfg(feature = "live")]
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::command::SshCommand;
use super::session::{LONGEST_SILENCE, Session, ShellReply};
use crate::error::{Error, Result};
use crate::snapshot::MAX_FILE_BYTES;
use crate::store::interface::WriteError;
use crate::store::script::{RemoteShell, SEARCH_PATH, ScriptOutput};
use crate::text::shell_word;
use crate::x509::{WITHHELD_KEY, pem};

/// The seconds to wait before each attempt to make a lost connection again, after a first one at once.
const RECONNECT_PAUSES: [u64; 4] = [1, 2, 4, 8];
/// How often a read is sent, if the connection is lost each time.
const READ_ATTEMPTS: usize = 3;
/// `k_lock` holds the lock on descriptor 9.
const RELEASE_LOCK: &str = "exec 9>&-";

pub(super) struct Connection {
    ssh: SshCommand,
    state: Mutex<ConnectionState>,
}

#[derive(Default)]
struct ConnectionState {
    session: SessionState,
    /// The process id and start time of the last remote shell, as `k_identity` prints them.
    shell_identity: String,
    lock: LockState,
}

#[derive(Default)]
enum SessionState {
    #[default]
    Unopened,
    Open(Session),
    /// The first attempt failed. It is not repeated: that could ask for a password again, or lock an account.
    Unreachable(Error),
    Lost,
    /// A whole round of attempts has failed, so each further request makes only one.
    StillLost,
}

#[derive(Default)]
enum LockState {
    #[default]
    Free,
    /// The lock file, which a new session must lock again.
    Held(String),
    /// Another process took it while the connection was away, and may have changed the node.
    Forfeited,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScriptKind {
    /// It may be sent again.
    Read,
    Write,
    /// It may be silent for as long as it likes; ssh's keep-alives notice a dead connection.
    Command,
}

impl Connection {
    pub fn new(ssh: SshCommand) -> Connection {
        Connection {
            ssh,
            state: Mutex::default(),
        }
    }

    pub fn host(&self) -> &str {
        &self.ssh.target.host
    }

    pub fn withholds_keys(&self) -> bool {
        self.ssh.options.no_keys
    }

    /// Runs `script` in the remote shell, where the functions of `node.sh` are defined.
    pub fn send(&self, kind: ScriptKind, script: &str) -> Result<ShellReply> {
        self.send_with(&mut self.state(), kind, script)
    }

    pub fn lock(&self, path: &str) -> Result<(), WriteError> {
        let mut state = self.state();
        let script = format!("k_lock {}", shell_word(path));
        // A lock ends with its shell, so asking again on a new connection does no harm.
        let reply = self
            .send_with(&mut state, ScriptKind::Read, &script)
            .map_err(WriteError::Other)?;
        match reply.status {
            0 => {
                state.lock = LockState::Held(path.into());
                Ok(())
            }
            1 => Err(WriteError::Busy),
            _ => Err(WriteError::Other(Error::io(path, reply.text().trim()))),
        }
    }

    pub fn unlock(&self) {
        let mut state = self.state();
        state.lock = LockState::Free;
        // If this fails the node cannot be reached, and the lock ends when sshd notices that.
        let _ = self.send_with(&mut state, ScriptKind::Read, RELEASE_LOCK);
    }

    fn state(&self) -> MutexGuard<'_, ConnectionState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn send_with(
        &self,
        state: &mut ConnectionState,
        kind: ScriptKind,
        script: &str,
    ) -> Result<ShellReply> {
        let longest_silence = match kind {
            ScriptKind::Read | ScriptKind::Write => Some(LONGEST_SILENCE),
            ScriptKind::Command => None,
        };
        let mut attempts = 0;
        loop {
            let mut session = self.take_session(state)?;
            if matches!(state.lock, LockState::Forfeited) {
                state.session = SessionState::Open(session);
                return Err(Error::refused(
                    "the ssh connection was lost, and another kubepki took this node's lock meanwhile",
                ));
            }
            let error = match session.run(script, longest_silence) {
                Ok(reply) => {
                    state.session = SessionState::Open(session);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            if kind != ScriptKind::Read {
                return Err(
                    error.within("the ssh connection was lost during a step that may have run")
                );
            }
            attempts += 1;
            if attempts == READ_ATTEMPTS {
                return Err(error);
            }
        }
    }

    /// A session that is not known to be dead. It counts as lost until the caller puts it back.
    fn take_session(&self, state: &mut ConnectionState) -> Result<Session> {
        match std::mem::replace(&mut state.session, SessionState::Lost) {
            SessionState::Unopened => {
                let opened = self.open_session(state);
                if let Err(error) = &opened {
                    state.session = SessionState::Unreachable(error.clone());
                }
                opened
            }
            SessionState::Unreachable(error) => {
                state.session = SessionState::Unreachable(error.clone());
                Err(error)
            }
            SessionState::Open(mut session) => {
                if !session.has_ended() {
                    return Ok(session);
                }
                drop(session);
                self.reconnect(state, &RECONNECT_PAUSES)
            }
            SessionState::Lost => self.reconnect(state, &RECONNECT_PAUSES),
            SessionState::StillLost => self.reconnect(state, &[]),
        }
    }

    /// Tries at once, and again after each pause.
    fn reconnect(&self, state: &mut ConnectionState, pauses: &[u64]) -> Result<Session> {
        let mut opened = self.open_session(state);
        for seconds in pauses {
            if opened.is_ok() {
                break;
            }
            std::thread::sleep(Duration::from_secs(*seconds));
            opened = self.open_session(state);
        }
        if opened.is_err() {
            state.session = SessionState::StillLost;
        }
        opened.map_err(|error| {
            error.within("the ssh connection was lost, and could not be made again")
        })
    }

    /// Starts a shell in place of the last one, and takes the lock again if it was held.
    fn open_session(&self, state: &mut ConnectionState) -> Result<Session> {
        if let Some(socket) = self.ssh.control_socket() {
            // An ssh that was killed leaves its socket behind.
            let _ = std::fs::remove_file(socket);
        }
        let escalation = self.ssh.escalation();
        let mut session = Session::start(self.ssh.session(), escalation)?;
        let script = self.opening_script(session.mark(), &state.shell_identity);
        let reply = session
            .run(&script, Some(LONGEST_SILENCE))
            .map_err(|error| {
                let hint = escalation.hint(&error.to_string());
                error.followed_by(hint)
            })?;
        state.shell_identity = reply.text().trim().into();
        if let LockState::Held(path) = &state.lock {
            // The last shell's children may take a moment to let go of it.
            let script = format!("k_lock {0} || {{ sleep 2; k_lock {0}; }}", shell_word(path));
            if session.run(&script, Some(LONGEST_SILENCE))?.status != 0 {
                state.lock = LockState::Forfeited;
                session.run(RELEASE_LOCK, Some(LONGEST_SILENCE))?;
            }
        }
        Ok(session)
    }

    /// Defines kubepki's functions, ends the shell of a lost session, and prints the new shell's identity.
    fn opening_script(&self, mark: &str, last_shell: &str) -> String {
        let mut key_stand_in = String::new();
        if self.withholds_keys() {
            // It goes into a sed replacement, where a slash must be escaped.
            key_stand_in =
                pem::to_base64(pem::encode(WITHHELD_KEY, &[]).as_bytes()).replace('/', "\\/");
        }
        let mut script = format!(
            "{SEARCH_PATH}\n{}\numask 077; K_LIMIT={MAX_FILE_BYTES} K_PART=part-{mark} K_NO_KEYS='{key_stand_in}'\n",
            include_str!("node.sh"),
        );
        if !last_shell.is_empty() {
            script += &format!("k_end_shell {} 2>/dev/null\n", shell_word(last_shell));
        }
        script + "k_identity $$"
    }

    /// Makes a lost connection again, for another ssh to share. If that fails, that ssh connects by itself.
    #[cfg(feature = "live")]
    fn revive(&self) {
        // A request that is under way looks after the connection.
        if let Ok(mut state) = self.state.try_lock()
            && !matches!(state.session, SessionState::StillLost)
            && let Ok(session) = self.take_session(&mut state)
        {
            state.session = SessionState::Open(session);
        }
    }
}

impl RemoteShell for Connection {
    fn run(&self, script: &str) -> Result<ScriptOutput> {
        // The script must not inherit the lock, or a service that it starts would hold it.
        let wrapped = format!("({RELEASE_LOCK}; umask 022; sh -c {})", shell_word(script));
        let reply = self.send(ScriptKind::Command, &wrapped)?;
        Ok(ScriptOutput {
            succeeded: reply.status == 0,
            printed: reply.text().into_owned(),
        })
    }

    #[cfg(feature = "live")]
    fn feed(&self, script: &str, produce: crate::store::Producer) -> Result<bool> {
        self.revive();
        let session = Session::start(self.ssh.further_session(), self.ssh.escalation())?;
        session
            .feed(&format!("{SEARCH_PATH}; {script}"), produce)
            .map_err(|why| Error::from_io("ssh", why))
    }

    #[cfg(feature = "live")]
    fn tunnel(&self, address: &str) -> Command {
        self.revive();
        self.ssh.tunnel(address)
    }
}
