//! What a source turned out to hold.

use crate::config::path;
use crate::layout::Component;
use crate::model::Omission;
use crate::store::{NodeStore, Tree};

/// How many folders of a skipped one are looked into.
const MAX_FOLDERS: usize = 200;

#[derive(Default)]
pub(super) struct Found {
    pub stores: Vec<NodeStore>,
    /// Each is placed by its path in the tree.
    pub omissions: Vec<Omission>,
}

impl Found {
    pub fn append(&mut self, other: Found) {
        self.stores.extend(other.stores);
        self.omissions.extend(other.omissions);
    }

    /// Places what was left out within the archive at this path.
    pub fn inside(mut self, archive: &str) -> Found {
        for omission in &mut self.omissions {
            if omission.place.starts_with('/') {
                omission.place = format!("{archive}{}", omission.place.trim_end_matches('/'));
            }
        }
        self
    }
}

/// It may hide a server if something near its top is named after one.
pub(super) fn skipped_folder(tree: &dyn Tree, folder: &str, reason: &str) -> Omission {
    let marks = [Component::Etcd.name(), "apiserver"];
    let mut folders = vec![folder.to_string()];
    for index in 0..MAX_FOLDERS {
        let Some(next) = folders.get(index).cloned() else {
            break;
        };
        for name in tree.names(&next).unwrap_or_default() {
            if name.ends_with('/') {
                folders.push(path::join(&next, &name));
            }
            // Logs and kubepki's own requests are named after servers too.
            let is_mention = [".log", ".txt", ".csr"]
                .iter()
                .any(|end| name.ends_with(end));
            if !is_mention && marks.iter().any(|mark| name.contains(mark)) {
                return Omission::of_server(folder, reason);
            }
        }
    }
    Omission::new(folder, reason)
}
