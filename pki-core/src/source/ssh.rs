//! A node over the system's `ssh`: one connection, one remote shell, a few round trips.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use zeroize::Zeroizing;

use super::store::Op;
use super::tree::too_large;
use crate::Time;
use crate::config::url::host_and_port;
use crate::error::{Error, ErrorKind, Result};
use crate::snapshot::{Entry, File, Interner, MAX_FILE_BYTES, Node, Stat, Want};
use crate::text::{hex, join, shell_word};
use crate::x509::{WITHHELD_KEY, pem};

const MAX_REPLY_BYTES: u64 = 256 << 20;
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
    session: Mutex<Option<Session>>,
    /// Holds the socket through which tunnels share the connection.
    control: Option<tempfile::TempDir>,
}

struct Session {
    ssh: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    errors: std::fs::File,
    /// Ends each reply. It is random, so no file can hold it.
    mark: String,
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
    }
}

impl Remote {
    pub fn new(target: Target, options: &SshOptions) -> Remote {
        // Under /tmp, since a socket's path must be short.
        let control = tempfile::Builder::new()
            .prefix("kubepki-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in("/tmp")
            .ok();
        Remote { target, options: options.clone(), session: Mutex::default(), control }
    }

    /// The user's own arguments come first: with ssh, the first value of an option wins.
    fn ssh(&self, own: &[&str]) -> Command {
        let mut command = Command::new("ssh");
        command.args(&self.options.arguments).args(&self.target.arguments);
        command.args(["-T", "-o", "ConnectTimeout=10", "-o", "ServerAliveInterval=10", "-o", "ControlPersist=no"]);
        command.args(
            self.control.iter().flat_map(|folder| ["-o".into(), format!("ControlPath={}/s", folder.path().display())]),
        );
        command.args(self.target.user.iter().flat_map(|user| ["-l", user]));
        command.args(self.target.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        command.args(own).arg("--").arg(&self.target.host);
        command
    }

    #[cfg(feature = "live")]
    pub fn tunnel(&self, address: &str) -> Command {
        self.ssh(&["-o", "ControlMaster=no", "-o", "BatchMode=yes", "-W", address])
    }

    #[cfg(feature = "live")]
    pub fn piped(&self, script: &str) -> Command {
        let mut command = self.ssh(&["-o", "ControlMaster=no"]);
        command.arg(format!("{} -c {}", self.shell_name(), shell_word(script)));
        command
    }

    fn shell_name(&self) -> &'static str {
        if self.options.sudo || self.target.sudo { "sudo -n sh" } else { "sh" }
    }

    fn connect(&self) -> Result<Session> {
        let failed = |why| Error::io("cannot run ssh", why);
        let errors = tempfile::tempfile().map_err(failed)?;
        let mut command = self.ssh(&["-o", "ControlMaster=auto"]);
        command.arg(self.shell_name());
        let mut ssh = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone().map_err(failed)?)
            .spawn()
            .map_err(failed)?;
        let (input, output) =
            ssh.stdin.take().zip(ssh.stdout.take()).ok_or_else(|| Error::io("ssh", "has no pipes"))?;
        let mut random = [0; 12];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| Error::io("ssh", "the system has no randomness to give"))?;
        Ok(Session {
            ssh,
            input,
            output: BufReader::with_capacity(1 << 16, output),
            errors,
            mark: format!("kubepki-{}", hex(&random, "")),
        })
    }

    /// Runs `script` in the remote shell, and returns its exit status and all that it printed.
    fn ask(&self, script: &str) -> Result<(u8, Zeroizing<Vec<u8>>)> {
        let mut guard = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let mut request = Zeroizing::new(String::new());
        let session = match &mut *guard {
            Some(session) => session,
            none => {
                let session = none.insert(self.connect()?);
                let withheld = pem::to_base64(pem::encode(WITHHELD_KEY, &[]).as_bytes()).replace('/', "\\/");
                let no_keys = if self.options.no_keys { withheld.as_str() } else { "" };
                let _ = writeln!(
                    request,
                    "{}\numask 077; K_LIMIT={MAX_FILE_BYTES} K_PART=part-{} K_NO_KEYS='{no_keys}'",
                    include_str!("node.sh"),
                    session.mark
                );
                session
            }
        };
        let _ = writeln!(
            request,
            "echo; echo {0}; {{\n{script}\n}} </dev/null 2>&1; printf '\\n{0} %d\\n' $?",
            session.mark
        );
        session.exchange(&request).ok_or_else(|| session.failure())
    }

    /// The first round: the node's name, clock and addresses, and the files that nearly every node has.
    pub fn begin(&self, interner: &Interner, node: &mut Node) -> Result<()> {
        self.ask(":")?;
        let before = Time::now();
        let (_, reply) =
            self.ask("date +%s; read -r k_name </proc/sys/kernel/hostname && echo \"$k_name\" || uname -n")?;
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
            let (status, reply) = self.ask(script)?;
            let mark = self
                .session
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .as_ref()
                .map(|session| format!("\npart-{}\n", session.mark));
            if status == 0
                && parse_reply(&reply, mark.as_deref().filter(|_| self.options.no_keys), interner, node).is_some()
            {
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
        let (status, reply) = self.ask(&script).map_err(|error| (0, error.to_string()))?;
        let text = String::from_utf8_lossy(&reply);
        let last = text.rsplit("step ").next().and_then(|rest| rest.split_once('\n')).unwrap_or(("0", ""));
        if status == 0 {
            Ok(())
        } else {
            Err((last.0.parse().unwrap_or(0usize).min(ops.len().saturating_sub(1)), last.1.trim().into()))
        }
    }

    pub fn lock(&self, path: &str) -> Result<bool> {
        match self.ask(&format!("k_lock {}", shell_word(path)))? {
            (0, _) => Ok(true),
            (1, _) => Ok(false),
            (_, why) => Err(Error::io(path, String::from_utf8_lossy(&why).trim())),
        }
    }

    pub fn unlock(&self) {
        // If this fails the connection is gone, and the lock with it.
        let _ = self.ask("exec 9>&-");
    }

    /// The script must not inherit the lock, or a service that it starts would hold it.
    pub fn shell(&self, script: &str) -> Result<(bool, String)> {
        let (status, reply) = self.ask(&format!("(umask 022; sh -c {} 9>&-)", shell_word(script)))?;
        Ok((status == 0, String::from_utf8_lossy(&reply).into_owned()))
    }
}

impl Session {
    fn exchange(&mut self, request: &str) -> Option<(u8, Zeroizing<Vec<u8>>)> {
        self.input.write_all(request.as_bytes()).ok()?;
        let mut reply = Zeroizing::new(Vec::with_capacity(1 << 16));
        let mut output = (&mut self.output).take(MAX_REPLY_BYTES);
        loop {
            let start = reply.len();
            output.read_until(b'\n', &mut reply).ok().filter(|read| *read > 0)?;
            match reply[start..].strip_prefix(self.mark.as_bytes()).map(<[u8]>::trim_ascii) {
                // What came before the opening mark is a login script's chatter.
                Some([]) => reply.clear(),
                Some(status) => {
                    let status = String::from_utf8_lossy(status).parse().ok()?;
                    reply.truncate(start.saturating_sub(1));
                    return Some((status, reply));
                }
                None => {}
            }
        }
    }

    fn failure(&mut self) -> Error {
        use std::os::unix::fs::FileExt;
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
        let mut said = vec![0; 4096];
        let length = self.errors.read_at(&mut said, 0).unwrap_or(0);
        let said = String::from_utf8_lossy(&said[..length]);
        Error::new(
            ErrorKind::Io,
            said.lines()
                .rev()
                .find(|line| !line.trim().is_empty())
                .unwrap_or("the ssh connection was lost, or its answer was larger than 256 MiB")
                .trim(),
        )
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
