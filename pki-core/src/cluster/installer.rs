//! An installer as it is on one node.

use std::collections::BTreeMap;
use std::ops::Deref;

use super::problem::Problem;
use crate::layout::{Layout, Options, OwnedChange};
use crate::model::Omission;

/// Its table, and what the node's settings change in that.
#[derive(Debug)]
pub(crate) struct Installer {
    pub table: &'static Layout,
    /// The table's variables that have other values here, such as the data folder. Bundles store them.
    pub(super) values: BTreeMap<String, String>,
    /// What its supervisor was told, if it has one. A bundle has none, since it stores the programs that result.
    pub(super) options: Option<Options>,
    /// What went wrong as those were read.
    pub(super) problems: Vec<Problem>,
    pub(super) omissions: Vec<Omission>,
}

impl Deref for Installer {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        self.table
    }
}

impl Installer {
    pub(super) fn new(table: &'static Layout) -> Installer {
        Installer {
            table,
            values: BTreeMap::new(),
            options: None,
            problems: Vec::new(),
            omissions: Vec::new(),
        }
    }

    /// Fills in the table's variables, as they are on this node.
    pub fn expand(&self, text: &str) -> String {
        self.table.expand_with(text, &self.values)
    }

    /// What to run or do instead, if it makes such a change itself.
    pub fn command_for(&self, change: OwnedChange) -> Option<String> {
        Some(self.expand(self.owner.procedure(change)?))
    }
}
