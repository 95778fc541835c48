//! A kubeconfig may hold more than the context that is being mended, and may have a copy.

use super::effect::Effect;
use super::review::Objection;
use crate::cluster::TrustIndex;
use crate::config::kubeconfig::{self, Context};
use crate::model::Field;
use crate::plan::edit::{Edit, EditGroup};
use crate::snapshot::{Content, Node, Snapshot};

const ROOTS_KUBECONFIG: &str = "/root/.kube/config";

/// The same edits for root's kubeconfig, if that was copied from the one that `group` changes.
pub(super) fn for_roots_copy(snapshot: &Snapshot, group: &EditGroup) -> EditGroup {
    let mut copy = EditGroup::default();
    for edit in &group.edits {
        let path = &*edit.location.path;
        if let Some(node) = snapshot.nodes.get(edit.location.node)
            && let Some(field) = edit.location.field
            && path != ROOTS_KUBECONFIG
            && is_same_for_root(node, path, Field::Certificate)
            && is_same_for_root(node, path, field)
        {
            let location = edit.location.with_path(ROOTS_KUBECONFIG);
            copy.edits.push(Edit::new(
                location,
                edit.action.clone(),
                format!("is a copy of {path}"),
            ));
        }
    }
    copy
}

fn is_same_for_root(node: &Node, path: &str, field: Field) -> bool {
    let value = |path: &str| {
        node.file(path)?
            .content
            .kubeconfig()
            .ok()?
            .data(field)
            .text()
    };
    value(path).is_some() && value(path) == value(ROOTS_KUBECONFIG)
}

pub(super) fn objection(edit: &Edit, effect: &Effect, index: &TrustIndex) -> Option<Objection> {
    let old = effect.old_file.as_deref()?;
    match edit.location.field {
        None => lost_entries(old, effect.new_file.as_deref()?),
        Some(Field::Authority) => None,
        Some(_) if effect.only_adds(index) => None,
        Some(_) => shared_user(old),
    }
}

fn lost_entries(old: &Content, new: &Content) -> Option<Objection> {
    let before = kubeconfig::count_entries(&old.text());
    let after = kubeconfig::count_entries(&new.text());
    let mut counts = before.into_iter().zip(after);
    if !counts.any(|(before, after)| before > 1 && before > after) {
        return None;
    }
    let fault = old
        .kubeconfig()
        .err()
        .map_or(String::new(), |flaw| format!(", which {}", flaw.message));
    Some(Objection::new(
        "writing it anew would lose its other contexts, users or clusters",
        format!("mend the file by hand{fault}; or move it aside and run this again"),
    ))
}

/// Merging two kubeconfigs leaves one user for both clusters, if they gave it one name.
fn shared_user(file: &Content) -> Option<Objection> {
    let document = file.yaml().ok()?;
    let current = file.kubeconfig().ok()?;
    for name in document
        .get("contexts")
        .items()
        .iter()
        .filter_map(|context| context.get("name").text())
    {
        let Ok(other) = Context::select(document, Some(name)) else {
            continue;
        };
        let trust = |context: &Context| {
            [
                context.data(Field::Authority),
                context.path(Field::Authority),
            ]
            .map(|value| value.text().map(String::from))
        };
        if other.user_name == current.user_name && trust(&other) != trust(current) {
            return Some(Objection::new(
                format!(
                    "the context {name:?}, which is for another cluster, signs in as the same user {:?}",
                    other.user_name
                ),
                "give each context a user entry of its own, and run this again",
            ));
        }
    }
    None
}
