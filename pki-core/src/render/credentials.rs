//! An audit's credentials, as the rows of a table in any format.

use std::collections::BTreeMap;

use super::page::Verbosity;
use super::words::{file_name, first_of, place};
use crate::check::ClientCredential;
use crate::model::Realm;

pub const HEADINGS: [&str; 5] = ["Admitted by", "User", "Groups", "Until", "Where"];
const MOST_NODES: usize = 3;

/// Folded, those that differ only by their node share a row, which has the latest of their ends.
pub fn rows(credentials: &[ClientCredential], verbosity: Verbosity) -> Vec<[String; 5]> {
    let mut alike: BTreeMap<_, Vec<&ClientCredential>> = BTreeMap::new();
    for credential in credentials {
        let node = (verbosity == Verbosity::Full).then_some(&credential.node);
        let kind = (
            &credential.opens,
            without_node(credential),
            &credential.groups,
            &credential.path,
            node,
        );
        alike.entry(kind).or_default().push(credential);
    }
    let mut rows = Vec::new();
    for ((_, pattern, ..), group) in alike {
        let first = group[0];
        let user = if group.len() > 1 {
            pattern
        } else {
            first.user.clone()
        };
        let ends = group.iter().map(|credential| credential.not_after).max();
        let end = ends.unwrap_or(first.not_after).to_string();
        let mut whereabouts = if verbosity == Verbosity::Full || first.object.is_some() {
            place(&first.node, Some(&first.path), first.object.as_ref())
        } else {
            let nodes = group.iter().map(|credential| &credential.node);
            format!(
                "{} on {}",
                file_name(&first.path),
                first_of(nodes, MOST_NODES)
            )
        };
        if group.iter().all(|credential| !credential.has_key) {
            whereabouts += ", without its key";
        }
        let day = end.split('T').next().unwrap_or(&end);
        rows.push([
            opens(first),
            user,
            first.groups.join(", "),
            day.into(),
            whereabouts,
        ]);
    }
    rows
}

pub fn opens(credential: &ClientCredential) -> String {
    let names: Vec<&str> = credential.opens.iter().copied().map(server_name).collect();
    names.join(", ")
}

pub fn server_name(realm: Realm) -> &'static str {
    match realm {
        Realm::Etcd => "etcd",
        Realm::FrontProxy => "front proxy",
        Realm::Kubernetes => "API",
    }
}

/// Its user, with `NODE` for a node's name at the end.
pub fn without_node(credential: &ClientCredential) -> String {
    match credential.user.strip_suffix(&credential.node) {
        Some("") => "(its node's name)".into(),
        Some(rest) if rest.ends_with([':', '-']) => format!("{rest}NODE"),
        _ => credential.user.clone(),
    }
}
