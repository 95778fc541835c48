//! Folders that could not be listed, and so may hide a component or a certificate.

use super::Problem;
use crate::config::origin::Origin;
use crate::config::path;
use crate::home::HOME;
use crate::snapshot::{Entry, Node};

/// Closed to ordinary users on every node, and only searched in case: no component's setting leads there.
const CLOSED_BY_DESIGN: [&str; 2] = [HOME, "/root/etcd"];

/// One problem for each outermost folder that was refused.
pub(super) fn problems(node: &Node) -> Vec<Problem> {
    let mut found: Vec<Problem> = Vec::new();
    for (folder, why) in &node.unlisted {
        let is_within = |outer: &str| path::below(folder, outer).is_some();
        if CLOSED_BY_DESIGN.into_iter().any(is_within) || found.iter().any(|problem| is_within(&problem.path)) {
            continue;
        }
        found.extend(Problem::of_entry(&Entry::Unreadable(why.clone()), folder, &Origin::Found));
    }
    found
}
