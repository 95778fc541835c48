//! The steps that take one file from one state to another.

use crate::config::path;
use crate::plan::{FileState, Write};
use crate::snapshot::Entry;
use crate::store::Op;

/// A [`Write`], or its undoing.
pub(super) struct Replacement<'w> {
    path: &'w str,
    from: &'w FileState,
    to: &'w FileState,
}

impl<'w> Replacement<'w> {
    pub fn doing(write: &'w Write) -> Replacement<'w> {
        Replacement {
            path: &write.path,
            from: &write.old,
            to: &write.new,
        }
    }

    pub fn undoing(write: &'w Write) -> Replacement<'w> {
        Replacement {
            path: &write.path,
            from: &write.new,
            to: &write.old,
        }
    }

    /// A file with several hard links is overwritten, since a rename would leave its other names behind.
    pub fn is_in_place(&self) -> bool {
        match (self.from, self.to) {
            (FileState::File(_, stat), FileState::File(..)) => stat.hard_link.is_some(),
            _ => false,
        }
    }

    /// Whether nothing is left to do, given what is at the path now.
    pub fn is_done(&self, current: &Entry) -> bool {
        if !is_in_state(current, self.to, self.path) {
            return false;
        }
        match (current, self.to) {
            // In place, the mode is set in a step of its own, after the content.
            (Entry::File(file), FileState::File(_, stat)) if self.is_in_place() => {
                file.stat.mode == stat.mode
            }
            _ => true,
        }
    }

    /// The step that writes the new file under a temporary name, if one is needed.
    pub fn stage(&self) -> Option<Op> {
        match self.to {
            FileState::File(content, stat) if !self.is_in_place() => Some(Op::Create {
                path: staged_path(self.path),
                content: content.clone(),
                stat: Some(*stat),
                label_from: match self.from {
                    FileState::File(..) => Some(self.path.into()),
                    FileState::Symlink(_) | FileState::Absent => None,
                },
            }),
            _ => None,
        }
    }

    /// The steps that change the path itself.
    pub fn commit(&self) -> Vec<Op> {
        let path = self.path.to_string();
        match (self.from, self.to) {
            (FileState::File(_, old), FileState::File(content, new)) if self.is_in_place() => {
                let overwrite = Op::Overwrite {
                    path: path.clone(),
                    content: content.clone(),
                };
                if old.mode == new.mode {
                    return vec![overwrite];
                }
                let set_mode = |mode| Op::SetMode {
                    path: path.clone(),
                    mode,
                };
                // Neither content is ever open to more people than its own mode allows.
                vec![set_mode(old.mode & new.mode), overwrite, set_mode(new.mode)]
            }
            (_, FileState::File(..)) => vec![Op::Rename(staged_path(self.path), path)],
            (_, FileState::Symlink(target)) => vec![Op::Symlink {
                path,
                target: target.clone(),
            }],
            (_, FileState::Absent) => vec![Op::Remove(path)],
        }
    }
}

/// Whether `entry`, which was read at `path`, is what `state` describes. Modes and owners do not count.
pub(super) fn is_in_state(entry: &Entry, state: &FileState, path: &str) -> bool {
    match (entry, state) {
        (Entry::File(file), FileState::File(content, _)) => {
            *file.real == *path && file.content.bytes() == content.bytes()
        }
        (Entry::File(file), FileState::Symlink(target)) => *file.real == **target,
        (Entry::Dangling(missing), FileState::Symlink(target)) => **missing == **target,
        (Entry::Absent, FileState::Absent) => true,
        _ => false,
    }
}

/// Beside the file, so that the rename stays on one file system; but never where the kubelet looks for pods.
pub(super) fn staged_path(file: &str) -> String {
    let mut folder = path::parent(file);
    if folder.ends_with("manifests") || folder.ends_with("/pods") {
        folder = path::parent(folder);
    }
    path::join(folder, &format!(".{}.kubepki", path::file_name(file)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{Content, File, Stat};

    fn stat(mode: u32, hard_link: Option<u64>) -> Stat {
        Stat {
            mode,
            hard_link,
            ..Stat::default()
        }
    }

    #[test]
    fn a_manifest_is_staged_outside_the_kubelets_folder() {
        assert_eq!(staged_path("/pki/ca.crt"), "/pki/.ca.crt.kubepki");
        assert_eq!(
            staged_path("/etc/kubernetes/manifests/etcd.yaml"),
            "/etc/kubernetes/.etcd.yaml.kubepki"
        );
    }

    #[test]
    fn an_ordinary_file_is_staged_and_renamed() {
        let replacement = Replacement {
            path: "/pki/a",
            from: &FileState::File(Content::new("old"), stat(0o644, None)),
            to: &FileState::File(Content::new("new"), stat(0o644, None)),
        };
        assert_eq!(replacement.stage().unwrap().path(), "/pki/.a.kubepki");
        assert!(matches!(
            &replacement.commit()[..],
            [Op::Rename(from, to)] if from == "/pki/.a.kubepki" && to == "/pki/a"
        ));
    }

    #[test]
    fn a_hard_link_is_overwritten_under_the_narrower_mode() {
        let replacement = Replacement {
            path: "/pki/a",
            from: &FileState::File(Content::new("key"), stat(0o600, Some(7))),
            to: &FileState::File(Content::new("cert"), stat(0o644, Some(7))),
        };
        assert!(replacement.stage().is_none());
        assert!(matches!(
            replacement.commit()[..],
            [
                Op::SetMode { mode: 0o600, .. },
                Op::Overwrite { .. },
                Op::SetMode { mode: 0o644, .. }
            ]
        ));
        let written_with_mode = |mode| {
            Entry::File(File {
                real: "/pki/a".into(),
                content: Content::new("cert"),
                stat: stat(mode, Some(7)),
            })
        };
        assert!(!replacement.is_done(&written_with_mode(0o600)));
        assert!(replacement.is_done(&written_with_mode(0o644)));
    }
}
