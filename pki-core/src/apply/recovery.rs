//! What became of an interrupted change.

use std::fmt;

/// What became of an interrupted change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recovery {
    /// The change was finished.
    #[non_exhaustive]
    Finished {
        /// The change's [title](crate::Plan::title).
        title: String,
    },
    /// The change was undone.
    #[non_exhaustive]
    Undone {
        /// The change's [title](crate::Plan::title).
        title: String,
    },
    /// Someone had changed one of its files on a node since, so that node's files were left as they are.
    #[non_exhaustive]
    NodeLeftAlone {
        /// The node.
        node: String,
        /// The file that was changed.
        path: String,
    },
    /// A manifest that was moved away for a restart was put back.
    #[non_exhaustive]
    ManifestRestored {
        /// Its node.
        node: String,
    },
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Recovery::Finished { title } => write!(f, "an interrupted {title} was finished"),
            Recovery::Undone { title } => write!(f, "an interrupted {title} was undone"),
            Recovery::NodeLeftAlone { node, path } => write!(
                f,
                "{node}:{path} was changed after a change was interrupted, so the files of {node} stay as they are; `kubepki repair` mends what is left"
            ),
            Recovery::ManifestRestored { node } => {
                write!(
                    f,
                    "a manifest on {node} was put back after an interrupted restart"
                )
            }
        }
    }
}
