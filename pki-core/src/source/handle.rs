//! One node among the sources, and gathering the files that matter from it.

use std::fs;
use std::sync::{Arc, Mutex};

use super::ssh;
use super::tree::{Reader, Tree};
use crate::cluster::Machine;
use crate::config::kubeadm::Topology;
use crate::error::Result;
use crate::snapshot::{Entry, Facts, Interner, Node, View};

/// Each round follows one more reference, such as from a unit to its environment file.
const MAX_ROUNDS: usize = 16;

type Fault = Arc<dyn Fn() -> bool + Send + Sync>;

pub(crate) struct Handle {
    pub name: Arc<str>,
    pub facts: Facts,
    pub(super) access: Access,
    pub(super) lock: Mutex<Option<fs::File>>,
    pub fault: Option<Fault>,
}

pub(super) enum Access {
    Tree {
        tree: Arc<dyn Tree>,
        mounts: Vec<(String, String)>,
        is_writable: bool,
    },
    Remote(Box<ssh::Remote>),
    /// From a bundle: read already.
    Frozen(Box<Node>),
}

impl Handle {
    pub(super) fn gather(&self, topology: &Topology, interner: &Interner) -> Node {
        let mut node = Node { name: self.name.clone(), facts: self.facts.clone(), ..Node::default() };
        match &self.access {
            Access::Frozen(frozen) => return (**frozen).clone(),
            Access::Tree { tree, mounts, .. } => {
                node.mounts = mounts.iter().filter(|(inside, _)| inside != "/").cloned().collect();
                let reader = Reader::new(&**tree, mounts, interner);
                let view = View::new(&node, Some(&reader));
                Machine::read(&view, 0, topology);
                let (fetched, _) = view.finish();
                (node.files, node.folders, node.unlisted) = (fetched.files, fetched.folders, fetched.unlisted);
            }
            Access::Remote(remote) => {
                if let Err(error) = remote
                    .begin(interner, &mut node)
                    .and_then(|()| Handle::gather_in_rounds(remote, topology, interner, &mut node))
                {
                    node = Node {
                        name: self.name.clone(),
                        facts: Facts { unreachable: Some(error.to_string()), ..self.facts.clone() },
                        ..Node::default()
                    };
                }
            }
        }
        // Whoever copied only the certificates has not lost the keys.
        if node.is_loose() && !node.present().any(|(_, file)| file.content.material().has_key()) {
            node.files
                .iter_mut()
                .filter(|(path, entry)| path.contains("key") && matches!(entry, Entry::Absent))
                .for_each(|(_, entry)| *entry = Entry::Unseen);
        }
        node.files.retain(|_, entry| !matches!(entry, Entry::Absent));
        node.folders.retain(|_, names| !names.is_empty());
        node
    }

    fn gather_in_rounds(remote: &ssh::Remote, topology: &Topology, interner: &Interner, node: &mut Node) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let view = View::new(node, None);
            Machine::read(&view, 0, topology);
            let (_, wants) = view.finish();
            if wants.is_empty() {
                break;
            }
            remote.fetch(&wants, interner, node)?;
        }
        Ok(())
    }

    /// A command that runs `script` on the node, with a standard input of its own.
    #[cfg(feature = "live")]
    pub(crate) fn piped(&self, script: &str) -> std::process::Command {
        if let Access::Remote(remote) = &self.access {
            return remote.piped(script);
        }
        let mut command = std::process::Command::new("sh");
        command.args(["-c", &format!("{}; {script}", super::store::SEARCH_PATH)]);
        command.env("KUBEPKI_OWNER", std::process::id().to_string());
        command
    }

    /// The way to open a TCP connection from this node, if it is reached over ssh.
    #[cfg(feature = "live")]
    pub(crate) fn tunnel(&self, address: &str) -> Option<std::process::Command> {
        if let Access::Remote(remote) = &self.access { Some(remote.tunnel(address)) } else { None }
    }
}
