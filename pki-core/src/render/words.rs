//! Small pieces of wording that the formats share.

use crate::check::{End, Finding, Link};
use crate::config::objects::values::webhook_of;
use crate::model::ObjectRef;
use crate::plan::Restart;
pub use crate::text::{count, first_of};
use crate::time::Time;

/// `time` as seen from `now`, as findings word it.
pub fn relative(time: Time, now: Time) -> String {
    time.relative_to(now)
}

/// `node:path`, or the node alone. An object speaks for itself, since a run has those of one cluster only.
pub fn place(node: &str, path: Option<&str>, object: Option<&ObjectRef>) -> String {
    match (object, path) {
        (Some(object), _) => object.to_string(),
        (None, Some(path)) => format!("{node}:{path}"),
        (None, None) => node.into(),
    }
}

pub fn place_of(finding: &Finding) -> String {
    place(
        &finding.node,
        finding.path.as_deref(),
        finding.object.as_ref(),
    )
}

/// Without the key.
pub fn whole_object(object: &ObjectRef) -> String {
    let mut whole = object.clone();
    whole.key = None;
    whole.to_string()
}

/// Who dials whom, and at which address. Where that is not known, the kind of link.
pub fn describe_link(link: &Link) -> String {
    let detail = match &link.url {
        Some(url) => url.trim_start_matches("https://").to_string(),
        None => link.kind.to_string(),
    };
    format!(
        "{} → {} ({detail})",
        describe_end(&link.client),
        describe_end(&link.server)
    )
}

/// A loose file is a node of its own, under its own name.
fn describe_end(end: &End) -> String {
    if let Some(object) = &end.object {
        let whole = whole_object(object);
        return match &object.namespace {
            _ if end.name == whole => whole,
            Some(_) => format!("{} in {whole}", end.name),
            None => {
                let webhook = object.key.as_deref().and_then(webhook_of);
                format!("{} for {}", end.name, webhook.unwrap_or(&object.name))
            }
        };
    }
    if end.name == end.node {
        return end.name.clone();
    }
    format!("{} on {}", end.name, end.node)
}

/// Such as "etcd on cp1, cp2", for each run of restarts of one component.
pub fn restarts_by_component(restarts: &[Restart]) -> Vec<String> {
    let mut phrases = Vec::new();
    for alike in restarts.chunk_by(|a, b| a.component == b.component) {
        let nodes = first_of(alike.iter().map(|restart| &restart.node), 6);
        phrases.push(format!("{} on {nodes}", alike[0].component));
    }
    phrases
}

/// Ends a list of `total` things of which only `shown` were printed. `None` if that was all.
pub fn rest_in_json(total: usize, shown: usize, noun: &str) -> Option<String> {
    if total <= shown {
        return None;
    }
    let rest = count(total - shown, &format!("more {noun}"));
    Some(format!("and {rest}; --format json lists them"))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The files' names without their folders, sorted, each once.
pub fn distinct_file_names<'p>(paths: impl Iterator<Item = &'p String>) -> Vec<&'p str> {
    let mut names: Vec<&str> = paths.map(|path| file_name(path)).collect();
    names.sort_unstable();
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_that_was_cut_has_a_rest() {
        assert_eq!(rest_in_json(5, 5, "wave"), None);
        assert_eq!(
            rest_in_json(7, 5, "wave").unwrap(),
            "and 2 more waves; --format json lists them"
        );
    }
}
