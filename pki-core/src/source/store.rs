//! The seam between kubepki and a node: the same few steps, on a disk or over ssh.

use std::process::{Command, Stdio};
use std::sync::{Arc, PoisonError};

use super::tree::Reader;
use super::{Access, Handle, disk};
use crate::error::{Error, Result};
use crate::snapshot::{Content, Entry, Interner, Node, OnDemand, Stat, Want};

/// Starts every script. sudo's `secure_path` and cron leave out the folders where installers put their programs.
pub(super) const SEARCH_PATH: &str =
    "export PATH=\"$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin\"";

/// Each step may be repeated without harm, except a rename.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    MakeFolder(String, u32),
    /// A new file, synced. It is private until it is whole; without `stat` it stays so.
    Create {
        path: String,
        content: Arc<Content>,
        stat: Option<Stat>,
        label_from: Option<String>,
    },
    /// New content in the same inode, which is what keeps hard links together.
    Overwrite(String, Arc<Content>),
    SetMode(String, u32),
    Symlink {
        path: String,
        target: String,
    },
    Rename(String, String),
    Remove(String),
    /// Only if it is empty.
    RemoveFolder(String),
    SyncFolder(String),
}

impl Op {
    pub fn path(&self) -> &str {
        match self {
            Op::MakeFolder(path, _)
            | Op::SetMode(path, _)
            | Op::Create { path, .. }
            | Op::Overwrite(path, _)
            | Op::Symlink { path, .. } => path,
            Op::Rename(_, path) | Op::Remove(path) | Op::RemoveFolder(path) | Op::SyncFolder(path) => path,
        }
    }
}

impl Handle {
    /// Reads files and folders as they are now. A folder that cannot be listed is an error.
    pub(crate) fn fetch(&self, wants: &[Want]) -> Result<Node> {
        let (mut node, interner) = (Node::default(), Interner::default());
        match &self.access {
            Access::Remote(remote) => {
                remote.fetch(wants, &interner, &mut node).map_err(|error| error.within(&self.name))?
            }
            Access::Frozen(frozen) => node = (**frozen).clone(),
            Access::Tree { tree, mounts, .. } => {
                let reader = Reader::new(&**tree, mounts, &interner);
                for want in wants {
                    match want {
                        Want::File(path) => drop(node.files.insert(path.clone(), reader.file(path))),
                        Want::Folder(path) => match reader.folder(path) {
                            Ok(names) => drop(node.folders.insert(path.clone(), names)),
                            Err(why) => drop(node.unlisted.insert(path.clone(), why)),
                        },
                    }
                }
            }
        }
        for want in wants {
            if let Want::Folder(path) = want
                && let Some(why) = node.unlisted.get(path)
            {
                return Err(Error::io(format_args!("{}:{path}", self.name), why));
            }
        }
        Ok(node)
    }

    /// Whether private keys, and the journals that hold them, stay on the node.
    pub(crate) fn withholds_keys(&self) -> bool {
        matches!(&self.access, Access::Remote(remote) if remote.withholds_keys())
    }

    pub(crate) fn entry(&self, path: &str) -> Result<Entry> {
        Ok(self.fetch(&[Want::File(path.into())])?.entry(path).clone())
    }

    /// Fails, with the reason, unless the node can be changed.
    pub(crate) fn require_writable(&self) -> Result<()> {
        match &self.access {
            Access::Remote(_) | Access::Tree { is_writable: true, .. } => Ok(()),
            _ => Err(Error::refused(format!(
                "{} is an archive or a set of loose files, which kubepki never changes: give the node's root folder, or use --export",
                self.name
            ))),
        }
    }

    pub(crate) fn perform(&self, ops: &[Op]) -> Result<()> {
        self.require_writable()?;
        let failed = |op: &Op, why: &dyn std::fmt::Display| Error::io(format_args!("{}:{}", self.name, op.path()), why);
        let allowed = &ops[..self.steps_allowed(ops.len())];
        match &self.access {
            Access::Remote(remote) => remote.perform(allowed).map_err(|(index, why)| failed(&ops[index], &why))?,
            Access::Tree { tree, mounts, .. } => {
                let interner = Interner::default();
                // A fresh reader for each step: the one before may have made a folder.
                allowed.iter().try_for_each(|op| {
                    disk::perform(&Reader::new(&**tree, mounts, &interner), op).map_err(|why| failed(op, &why))
                })?;
            }
            Access::Frozen(_) => {}
        }
        ops.get(allowed.len()).map_or(Ok(()), |op| Err(failed(op, &"injected failure")))
    }

    /// Tests make a chosen step fail.
    fn steps_allowed(&self, wanted: usize) -> usize {
        self.fault.as_ref().map_or(wanted, |fails| (0..wanted).take_while(|_| !fails()).count())
    }

    /// Keeps other runs of kubepki off the node until [`Handle::unlock`], or until this one dies.
    pub(crate) fn lock(&self, path: &str) -> Result<()> {
        let busy = || Error::refused(format!("{}: another kubepki is changing this node", self.name));
        match &self.access {
            Access::Remote(remote) => {
                remote.lock(path).map_err(|error| error.within(&self.name))?.then_some(()).ok_or_else(busy)
            }
            Access::Tree { tree, mounts, .. } => {
                let file = disk::lock(&Reader::new(&**tree, mounts, &Interner::default()), path);
                let file = file.map_err(|why| {
                    if why.kind() == std::io::ErrorKind::WouldBlock {
                        busy()
                    } else {
                        Error::io(format_args!("{}:{path}", self.name), why)
                    }
                })?;
                *self.lock.lock().unwrap_or_else(PoisonError::into_inner) = Some(file);
                Ok(())
            }
            Access::Frozen(_) => self.require_writable(),
        }
    }

    pub(crate) fn unlock(&self) {
        self.lock.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Access::Remote(remote) = &self.access {
            remote.unlock();
        }
    }

    /// Runs a shell script on the node itself, and returns whether it succeeded and what it printed.
    ///
    /// `$KUBEPKI_OWNER` is the process on that node that holds the lock, and ends when kubepki does. Over ssh it is
    /// the connection's shell, so it also ends with the connection. A script is never sent twice: if the connection
    /// is lost while it runs, that is an error, and the next request connects again.
    pub(crate) fn shell(&self, script: &str) -> Result<(bool, String)> {
        match &self.access {
            Access::Remote(remote) => remote.shell(script).map_err(|error| error.within(&self.name)),
            _ if self.facts.is_live => {
                let script = format!("{SEARCH_PATH}; exec 2>&1; {script}");
                let output = Command::new("sh")
                    .args(["-c", &script])
                    .env("KUBEPKI_OWNER", std::process::id().to_string())
                    .stdin(Stdio::null())
                    .output()
                    .map_err(|why| Error::io("sh", why))?;
                Ok((output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned()))
            }
            _ => Err(Error::refused(format!(
                "{} is a copy, not a running node: give ssh://HOST or an inventory, or run kubepki there",
                self.name
            ))),
        }
    }
}
