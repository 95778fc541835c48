//! A node over the system's `ssh`: one connection, one remote shell, a few round trips.

use std::fmt::Write as _;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use zeroize::Zeroizing;

use super::session::Session;
use super::store::{Op, SEARCH_PATH};
use super::tree::too_large;
use crate::Time;
use crate::config::url::host_and_port;
use crate::error::{Error, Result};
use crate::snapshot::{Entry, File, Interner, MAX_FILE_BYTES, Node, Stat, Want};
use crate::text::{join, shell_word};
use crate::x509::{WITHHELD_KEY, pem};

/// The seconds to wait before each attempt to make a lost connection again.
const RECONNECT_PAUSES: [u64; 5] = [0, 1, 2, 4, 8];
/// How often a read is sent, if the connection is lost each time.
const READ_ATTEMPTS: usize = 3;
/// Reading and writing files is never silent for this long, unless the node hangs.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
/// Asked for with the first round, since nearly every node has them: each saves a round trip.
const USUAL_FILES: &str = "/etc/kubernetes/*.conf /etc/kubernetes/manifests/* /etc/kubernetes/pki/*.* /etc/kubernetes/pki/etcd/*.* \
    /etc/systemd/system/kubelet.service* /etc/systemd/system/kubelet.service.d/* /etc/systemd/system/etcd.service \
    /etc/etcd.env /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /var/lib/kubelet/pki/kubelet.* \
    /var/lib/kubelet/pki/kubelet-client-current.pem /etc/hosts /etc/hostname /etc/nsswitch.conf";

/// How nodes are read over ssh.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SshOptions {
    /// Use `sudo`, which must need no password.
    pub sudo: bool,
    /// Read no private key. Key pairs and tokens then cannot be judged, and nothing can be changed.
    pub no_keys: bool,
    /// Further arguments for `ssh`, such as `-F` and a file.
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Target {
    pub host: String,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub arguments: Vec<String>,
    pub sudo: bool,
}

impl Target {
    pub fn parse(text: &str) -> Result<Target> {
        let rest = text.strip_prefix("ssh://").unwrap_or(text).trim_end_matches('/');
        let (user, address) =
            rest.rsplit_once('@').map_or((None, rest), |(user, address)| (Some(user.to_string()), address));
        match host_and_port(address) {
            Some((host, port)) if !host.is_unspecified() && !address.contains('/') => {
                Ok(Target { host: host.to_string(), user, port, ..Target::default() })
            }
            _ => Err(Error::usage(format!("{text:?} is not of the form ssh://[user@]host[:port]"))),
        }
    }
}

pub(super) struct Remote {
    target: Target,
    options: SshOptions,
    connection: Mutex<Connection>,
    /// Holds the socket through which tunnels share the connection.
    control: Option<tempfile::TempDir>,
}

#[derive(Default)]
struct Connection {
    state: State,
    /// The identity of the last remote shell, as `k_identity` prints it.
    shell: String,
    lock: Lock,
}

#[derive(Default)]
enum State {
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
enum Lock {
    #[default]
    Free,
    /// The lock file, which a new connection must lock again.
    Held(String),
    /// Another process took it while the connection was away, and may have changed the node.
    Forfeited,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    /// It may be sent again.
    Read,
    Write,
    /// It may be silent for as long as it likes; ssh's keep-alives notice a dead connection.
    Script,
}

impl Remote {
    pub fn new(target: Target, options: &SshOptions) -> Remote {
        // Under /tmp, since a socket's path must be short.
        let control = tempfile::Builder::new()
            .prefix("kubepki-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in("/tmp")
            .ok();
        Remote { target, options: options.clone(), connection: Mutex::default(), control }
    }

    pub fn withholds_keys(&self) -> bool {
        self.options.no_keys
    }

    /// With ssh, the first value of an option wins. Only the keep-alives, which end every wait on a dead
    /// connection, come before the user's arguments.
    fn ssh(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("ssh");
        command.args(["-o", "ServerAliveInterval=10", "-o", "ServerAliveCountMax=3"]);
        command.args(&self.options.arguments).args(&self.target.arguments);
        command.args(["-T", "-o", "ConnectTimeout=10", "-o", "ControlPersist=no"]);
        command.args(
            self.control.iter().flat_map(|folder| ["-o".into(), format!("ControlPath={}/s", folder.path().display())]),
        );
        command.args(self.target.user.iter().flat_map(|user| ["-l", user]));
        command.args(self.target.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        command.args(arguments).arg("--").arg(&self.target.host);
        command
    }

    #[cfg(feature = "live")]
    pub fn tunnel(&self, address: &str) -> Command {
        self.revive();
        self.ssh(&["-o", "ControlMaster=no", "-o", "BatchMode=yes", "-W", address])
    }

    #[cfg(feature = "live")]
    pub fn piped(&self, script: &str) -> Command {
        self.revive();
        let owner = shell_word(self.connection().shell.split(' ').next().unwrap_or("")).into_owned();
        let script = format!("{SEARCH_PATH}; export KUBEPKI_OWNER={owner}; {script}");
        let mut command = self.ssh(&["-o", "ControlMaster=no"]);
        command.arg(format!("{} -c {}", self.shell_name(), shell_word(&script)));
        command
    }

    /// Makes a lost connection again, for another ssh to share. If that fails, that ssh connects by itself.
    #[cfg(feature = "live")]
    fn revive(&self) {
        // A request that is under way looks after the connection.
        if let Ok(mut connection) = self.connection.try_lock()
            && !matches!(connection.state, State::StillLost)
            && let Ok(session) = self.take_session(&mut connection)
        {
            connection.state = State::Open(session);
        }
    }

    fn shell_name(&self) -> &'static str {
        if self.options.sudo || self.target.sudo { "sudo -n sh" } else { "sh" }
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a shell with kubepki's functions, in place of the last one, and takes the lock again if it was held.
    fn connect(&self, connection: &mut Connection) -> Result<Session> {
        if let Some(folder) = &self.control {
            // An ssh that was killed leaves its socket behind.
            let _ = std::fs::remove_file(folder.path().join("s"));
        }
        let mut command = self.ssh(&["-o", "ControlMaster=auto"]);
        command.arg(self.shell_name());
        let mut session = Session::start(command)?;
        let withheld = pem::to_base64(pem::encode(WITHHELD_KEY, &[]).as_bytes()).replace('/', "\\/");
        let no_keys = if self.options.no_keys { withheld.as_str() } else { "" };
        let mut script = format!(
            "{SEARCH_PATH}\n{}\numask 077; K_LIMIT={MAX_FILE_BYTES} K_PART=part-{} K_NO_KEYS='{no_keys}'\n",
            include_str!("node.sh"),
            session.mark()
        );
        if !connection.shell.is_empty() {
            let _ = writeln!(script, "k_end_shell {} 2>/dev/null", shell_word(&connection.shell));
        }
        let (_, identity) = session.run(&(script + "k_identity $$"), Some(LONGEST_SILENCE))?;
        connection.shell = String::from_utf8_lossy(&identity).trim().into();
        if let Lock::Held(path) = &connection.lock {
            // The last shell's children may take a moment to let go of it.
            let script = format!("k_lock {0} || {{ sleep 2; k_lock {0}; }}", shell_word(path));
            if session.run(&script, Some(LONGEST_SILENCE))?.0 != 0 {
                connection.lock = Lock::Forfeited;
                session.run("exec 9>&-", Some(LONGEST_SILENCE))?;
            }
        }
        Ok(session)
    }

    /// A session that is not known to be dead. The connection counts as lost until the caller puts it back.
    fn take_session(&self, connection: &mut Connection) -> Result<Session> {
        let pauses = match std::mem::replace(&mut connection.state, State::Lost) {
            State::Unopened => {
                return self.connect(connection).inspect_err(|why| connection.state = State::Unreachable(why.clone()));
            }
            State::Unreachable(why) => {
                connection.state = State::Unreachable(why.clone());
                return Err(why);
            }
            State::Open(mut session) => {
                if !session.has_ended() {
                    return Ok(session);
                }
                &RECONNECT_PAUSES[..]
            }
            State::Lost => &RECONNECT_PAUSES[..],
            State::StillLost => &RECONNECT_PAUSES[..1],
        };
        let mut reason = String::new();
        for pause in pauses {
            std::thread::sleep(Duration::from_secs(*pause));
            match self.connect(connection) {
                Ok(session) => return Ok(session),
                Err(why) => reason = why.to_string(),
            }
        }
        connection.state = State::StillLost;
        Err(Error::io("the ssh connection was lost, and could not be made again", reason))
    }

    /// Runs `script` in the remote shell, and returns its exit status and all that it printed.
    fn ask(&self, request: Request, script: &str) -> Result<(u8, Zeroizing<Vec<u8>>)> {
        self.ask_on(&mut self.connection(), request, script)
    }

    fn ask_on(&self, connection: &mut Connection, request: Request, script: &str) -> Result<(u8, Zeroizing<Vec<u8>>)> {
        let silence = (request != Request::Script).then_some(LONGEST_SILENCE);
        let mut attempts = 0;
        loop {
            let mut session = self.take_session(connection)?;
            if matches!(connection.lock, Lock::Forfeited) {
                connection.state = State::Open(session);
                return Err(Error::refused(
                    "the ssh connection was lost, and another kubepki took this node's lock meanwhile",
                ));
            }
            attempts += 1;
            match session.run(script, silence) {
                Ok(reply) => {
                    connection.state = State::Open(session);
                    return Ok(reply);
                }
                Err(_) if request == Request::Read && attempts < READ_ATTEMPTS => {}
                Err(why) if request == Request::Read => return Err(why),
                Err(why) => return Err(why.within("the ssh connection was lost during a step that may have run")),
            }
        }
    }

    /// The first round: the node's name, clock and addresses, and the files that nearly every node has.
    pub fn begin(&self, interner: &Interner, node: &mut Node) -> Result<()> {
        self.ask(Request::Read, ":")?;
        let before = Time::now();
        let (_, reply) = self.ask(
            Request::Read,
            "date +%s; read -r k_name </proc/sys/kernel/hostname && echo \"$k_name\" || uname -n",
        )?;
        let text = String::from_utf8_lossy(&reply);
        let mut lines = text.lines();
        if let Some(clock) = lines.next().and_then(|line| line.parse::<i64>().ok()) {
            // A clock that falls between the question and the answer is right.
            node.facts.clock_offset =
                clock.saturating_sub(clock.clamp(before.unix(), Time::now().unix().max(before.unix())));
        }
        node.facts.host_name = lines.next().map(String::from).filter(|name| !name.is_empty() && !name.contains(' '));
        node.facts
            .addresses
            .extend(crate::x509::Host::parse(&self.target.host).ip().filter(|_| node.facts.addresses.is_empty()));
        self.read_into(&format!("k_files {USUAL_FILES}"), interner, node)
    }

    pub fn fetch(&self, wants: &[Want], interner: &Interner, node: &mut Node) -> Result<()> {
        let (mut folders, mut files) = (Vec::new(), Vec::new());
        for want in wants {
            match want {
                Want::Folder(path) => {
                    node.folders.insert(path.clone(), Vec::new());
                    folders.extend((!path.contains('\n')).then(|| shell_word(path)));
                }
                Want::File(path) => {
                    node.files.insert(path.clone(), Entry::Absent);
                    files.extend((!path.contains('\n')).then(|| shell_word(path)));
                }
            }
        }
        self.read_into(&format!("k_list {}; k_files {}", join(folders, " "), join(files, " ")), interner, node)
    }

    /// A file that changes between `stat` and `cat` shows as a wrong length, and the round is repeated.
    fn read_into(&self, script: &str, interner: &Interner, node: &mut Node) -> Result<()> {
        let mut printed = String::new();
        for _ in 0..3 {
            let mut connection = self.connection();
            let (status, reply) = self.ask_on(&mut connection, Request::Read, script)?;
            let mark = match &connection.state {
                State::Open(session) if self.options.no_keys => Some(format!("\npart-{}\n", session.mark())),
                _ => None,
            };
            drop(connection);
            if status == 0 && parse_reply(&reply, mark.as_deref(), interner, node).is_some() {
                return Ok(());
            }
            let is_complaint =
                |line: &&str| line.contains("not found") || line.starts_with("stat:") || line.starts_with("cat:");
            printed = String::from_utf8_lossy(&reply)
                .lines()
                .find(is_complaint)
                .unwrap_or("files keep changing")
                .chars()
                .take(200)
                .collect();
        }
        Err(Error::io("cannot read files", printed))
    }

    /// On failure, the index of the step that failed.
    pub fn perform(&self, ops: &[Op]) -> Result<(), (usize, String)> {
        if self.options.no_keys {
            return Err((0, "nothing can be changed when keys are not read".into()));
        }
        let mut script = Zeroizing::new(String::new());
        for (index, op) in ops.iter().enumerate() {
            let _ = writeln!(script, "echo 'step {index}' && {} &&", *command_for(op));
        }
        script.push(':');
        let (status, reply) = self.ask(Request::Write, &script).map_err(|error| (0, error.to_string()))?;
        let text = String::from_utf8_lossy(&reply);
        let last = text.rsplit("step ").next().and_then(|rest| rest.split_once('\n')).unwrap_or(("0", ""));
        if status == 0 {
            Ok(())
        } else {
            Err((last.0.parse().unwrap_or(0usize).min(ops.len().saturating_sub(1)), last.1.trim().into()))
        }
    }

    pub fn lock(&self, path: &str) -> Result<bool> {
        let mut connection = self.connection();
        // A lock ends with its shell, so asking again on a new connection does no harm.
        match self.ask_on(&mut connection, Request::Read, &format!("k_lock {}", shell_word(path)))? {
            (0, _) => {
                connection.lock = Lock::Held(path.into());
                Ok(true)
            }
            (1, _) => Ok(false),
            (_, why) => Err(Error::io(path, String::from_utf8_lossy(&why).trim())),
        }
    }

    pub fn unlock(&self) {
        let mut connection = self.connection();
        connection.lock = Lock::Free;
        // If this fails the node cannot be reached, and the lock ends when sshd notices that.
        let _ = self.ask_on(&mut connection, Request::Read, "exec 9>&-");
    }

    /// The script must not inherit the lock, or a service that it starts would hold it.
    pub fn shell(&self, script: &str) -> Result<(bool, String)> {
        let wrapped = format!("(exec 9>&-; umask 022; sh -c {})", shell_word(script));
        let (status, reply) = self.ask(Request::Script, &wrapped)?;
        Ok((status == 0, String::from_utf8_lossy(&reply).into_owned()))
    }
}

/// Content goes through the shell's own `printf`, so it is on no command line.
fn command_for(op: &Op) -> Zeroizing<String> {
    let print = |bytes: &[u8]| {
        let mut escaped = Zeroizing::new(String::with_capacity(bytes.len() * 2 + 16));
        escaped.push_str("printf -- '");
        for byte in bytes {
            let _ = if byte.is_ascii_alphanumeric() || b" +/=-:".contains(byte) {
                escaped.write_char(char::from(*byte))
            } else {
                write!(escaped, "\\{byte:03o}")
            };
        }
        escaped.push('\'');
        escaped
    };
    let path = shell_word(op.path());
    Zeroizing::new(match op {
        Op::MakeFolder(_, mode) => format!("{{ [ -d {path} ] || mkdir -m {mode:o} {path}; }}"),
        Op::Create { content, stat, label_from, .. } => {
            let owner = stat
                .map(|Stat { mode, uid, gid, .. }| format!(" && chown {uid}:{gid} {path} && chmod {mode:o} {path}"))
                .unwrap_or_default();
            let label =
                label_from.as_ref().map(|old| format!(" && k_label {path} {}", shell_word(old))).unwrap_or_default();
            format!("rm -f {path} && (set -C; {} >{path}){owner}{label} && k_sync {path}", *print(content.bytes()))
        }
        Op::Overwrite(_, content) => format!("[ ! -L {path} ] && {} >{path} && k_sync {path}", *print(content.bytes())),
        Op::SetMode(_, mode) => format!("[ ! -L {path} ] && chmod {mode:o} {path}"),
        Op::Symlink { target, .. } => format!("rm -f {path} && ln -s -- {} {path}", shell_word(target)),
        Op::Rename(from, _) => format!("mv -f {} {path}", shell_word(from)),
        Op::Remove(_) => format!("rm -f {path}"),
        Op::RemoveFolder(_) => format!("{{ rmdir {path} 2>/dev/null || :; }}"),
        Op::SyncFolder(_) => format!("k_sync {path}"),
    })
}

/// `parts` ends each file's content where that was filtered, and so has no known length.
fn parse_reply(reply: &[u8], parts: Option<&str>, interner: &Interner, node: &mut Node) -> Option<()> {
    let (head, mut body) =
        memchr::memmem::find(reply, b"\nC\n").map_or((reply, &[][..]), |at| (&reply[..at], &reply[at + 3..]));
    let head = String::from_utf8_lossy(head);
    let (mut readable, mut details, mut reals) = (Vec::new(), Vec::new(), Vec::new());
    let mut current: Arc<str> = "".into();
    for line in head.lines() {
        let mut note = |path: &str, entry| drop(node.files.insert(path.into(), entry));
        match line.split_at_checked(2).unwrap_or((line, "")) {
            ("L " | "B ", path) => current = path.into(),
            ("N ", name) => node.folders.get_mut(&current).into_iter().for_each(|names| names.push(name.into())),
            ("T ", target) if target.is_empty() || target == &*current => {
                note(&current, Entry::Refused("is a loop of symlinks".into()))
            }
            ("T ", target) => note(
                &current,
                Entry::Dangling(crate::config::path::join(crate::config::path::parent(&current), target).into()),
            ),
            ("X ", path) => drop(node.unlisted.insert(path.into(), "permission denied".into())),
            ("U ", path) => note(path, Entry::Unreadable("permission denied".into())),
            ("D ", path) => note(path, Entry::Refused("is a folder, not a file".into())),
            ("S ", path) => note(path, Entry::Refused("is a FIFO, socket or device, not a file".into())),
            ("F ", path) => readable.push(path),
            ("M ", fields) => details.push(fields.split(' ').collect::<Vec<_>>()),
            _ if line.starts_with('/') => reals.push(line),
            _ => {}
        }
    }
    node.folders.values_mut().for_each(|names| {
        names.sort();
        names.dedup();
    });
    if details.len() != readable.len() || reals.len() < readable.len() {
        return None;
    }
    // BusyBox's readlink may have answered for some files before it was asked again for each.
    for ((path, fields), real) in readable.iter().zip(details).zip(&reals[reals.len() - readable.len()..]) {
        let [size, mode, uid, gid, links, inode, modified] = fields[..] else { return None };
        let size: usize = size.parse().ok()?;
        if size as u64 > MAX_FILE_BYTES {
            node.files.insert((*path).into(), too_large());
            continue;
        }
        let (bytes, rest) =
            body.split_at_checked(parts.map_or(Some(size), |mark| memchr::memmem::find(body, mark.as_bytes()))?)?;
        body = &rest[parts.map_or(0, str::len)..];
        let stat = Stat {
            mode: u32::from_str_radix(mode, 8).ok()?,
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            hard_link: inode.parse().ok().filter(|_| links != "1"),
            modified: modified.parse().ok().map(Time::from_unix),
        };
        node.files.insert(
            (*path).into(),
            Entry::File(File { real: (*real).into(), content: interner.intern(bytes.to_vec()), stat }),
        );
    }
    body.is_empty().then_some(())
}
