//! Replaces an address in the settings that hold it, and in no other text.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::check::Fact;
use crate::cluster::{Cluster, Launch, Machine};
use crate::config::address::AddressMove;
use crate::config::path;
use crate::config::value::without_secrets;
use crate::error::{Error, Result};
use crate::home::HOME;
use crate::model::{Location, Origin, Span};
use crate::plan::data::Plan;
use crate::plan::edit::{Action, Edit, Proposal};
use crate::snapshot::Node;
use crate::text::{BOM, some_of};

/// A node or a member may be named after its address. With another name it would be another one.
const NAMES: [&str; 2] = ["name", "hostname-override"];

/// By node and real path.
pub(super) type Differences = BTreeMap<(String, String), Vec<Fact>>;

pub(super) struct EditedSettings {
    pub proposal: Proposal,
    pub differences: Differences,
}

pub(super) fn edit(cluster: &Cluster, moved: AddressMove) -> Result<EditedSettings> {
    let why = format!("it holds {}", moved.from);
    let mut edits = Vec::new();
    let mut differences = Differences::new();
    for machine in &cluster.machines {
        let node = cluster.node(machine.index);
        for (path, spans) in spans_by_file(machine, node, moved) {
            let Some(file) = node.file(path) else {
                continue;
            };
            let bytes = file.content.bytes();
            let body = bytes.strip_prefix(BOM).unwrap_or(bytes);
            let text = str::from_utf8(body).map_err(|_| {
                Error::input(format!(
                    "{} is not UTF-8, so it cannot be edited",
                    node.place(path)
                ))
            })?;
            let ranges = find_within(text, &spans, moved);
            let new = [
                &bytes[..bytes.len() - body.len()],
                moved.replace_at(text, &ranges).as_bytes(),
            ]
            .concat();
            edits.push(Edit::new(
                Location::file(machine.index, path),
                Action::set_file(new),
                &why,
            ));
            differences.insert(
                (node.name.to_string(), node.shown(&file.real)),
                as_diff(text, &ranges, moved),
            );
        }
    }
    let mut proposal = Proposal::default();
    proposal.add_together(edits);
    Ok(EditedSettings {
        proposal,
        differences,
    })
}

/// Where its programs and kubeconfigs got the old address from.
fn origins(machine: &Machine, moved: AddressMove) -> Vec<&Origin> {
    let mut origins = Vec::new();
    for program in &machine.programs {
        for (name, value) in program.settings.iter() {
            if !NAMES.contains(&name) && moved.is_in(&value.text) {
                origins.push(&value.origin);
            }
        }
    }
    for dial in machine.api_clients.iter().flat_map(|user| &user.dial) {
        if dial.url.host.ip() == Some(moved.from) {
            origins.push(&dial.origin);
        }
    }
    origins
}

/// A file that has several names comes once.
fn spans_by_file<'a>(
    machine: &'a Machine,
    node: &'a Node,
    moved: AddressMove,
) -> Vec<(&'a str, Vec<Span>)> {
    let mut by_real: BTreeMap<&str, (&str, Vec<Span>)> = BTreeMap::new();
    let mut add = |path: &'a str, span| {
        if let Some(file) = node.file(path) {
            by_real
                .entry(&file.real)
                .or_insert((path, Vec::new()))
                .1
                .push(span);
        }
    };
    for written in origins(machine, moved)
        .into_iter()
        .filter_map(Origin::as_written)
    {
        add(&written.path, written.span);
    }
    // A pod's probes and kubeadm's annotations hold it too, and a variable may supply it to a flag.
    for program in &machine.programs {
        if let Launch::StaticPod(manifest) = &program.launch
            && let Some(Ok(pod)) = node.file(manifest).map(|file| file.content.yaml())
        {
            pod.walk(&mut |key, value| {
                let is_address = matches!(key, "host" | "value" | "ip")
                    || key.starts_with("kubeadm.kubernetes.io/");
                if is_address && value.text().is_some_and(|text| moved.is_in(text)) {
                    add(manifest, value.span);
                }
            });
        }
    }
    by_real.into_values().collect()
}

/// In order, and each once.
fn find_within(text: &str, spans: &[Span], moved: AddressMove) -> Vec<Range<usize>> {
    let spans: Vec<Range<usize>> = spans.iter().map(|span| span.within(text)).collect();
    let mut ranges = moved.find_in(text);
    ranges.retain(|range| {
        let line_start = text[..range.start].rfind('\n').map_or(0, |end| end + 1);
        let before = text[line_start..range.start].trim_end_matches(['=', ' ', '"', '\'']);
        // Where several flags share a span, one of them may be a name.
        let is_name = NAMES
            .iter()
            .any(|name| before.ends_with(&format!("--{name}")));
        !is_name && spans.iter().any(|span| span.contains(&range.start))
    });
    ranges
}

/// Only the word around each address is shown, since the rest of its line may hold a secret.
fn as_diff(text: &str, ranges: &[Range<usize>], moved: AddressMove) -> Vec<Fact> {
    let mut words: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        let start = text[..range.start]
            .trim_end_matches(|c: char| !c.is_whitespace())
            .len();
        let end = text.len()
            - text[range.end..]
                .trim_start_matches(|c: char| !c.is_whitespace())
                .len();
        words.push(start..end);
    }
    words.dedup();
    let mut facts = Vec::new();
    for word in words {
        let before = &text[..word.start];
        let line = before.split('\n').count();
        let key = before
            .split_whitespace()
            .next_back()
            .filter(|key| key.ends_with(':') || key.starts_with("--") && !key.contains('='));
        let key = key.map_or(String::new(), |key| format!("{key} "));
        let old = without_secrets(&text[word]);
        facts.push(Fact::new(&format!("line {line}"), format!("- {key}{old}")));
        facts.push(Fact::new("", format!("+ {key}{}", moved.apply(&old))));
    }
    facts
}

pub(super) fn show_differences(mut differences: Differences, plan: &mut Plan) {
    for change in &mut plan.changes {
        if let Some(facts) = differences.remove(&(change.node.clone(), change.path.clone())) {
            change.differences = facts;
        }
    }
}

/// Fails if a setting still holds the old address after the edits.
pub(super) fn require_gone(after: &Cluster, moved: AddressMove) -> Result<()> {
    for machine in &after.machines {
        // A convention or a default fills in whatever address the node has.
        let mut left = origins(machine, moved).into_iter();
        if let Some(origin) =
            left.find(|origin| matches!(origin, Origin::Written(_) | Origin::Process { .. }))
        {
            return Err(Error::refused(format!(
                "nothing is changed: on {}, {origin} gets {} from a place that kubepki does not edit, such as a \
                 variable. Put {} there, and run this again",
                machine.name, moved.from, moved.to
            )));
        }
    }
    Ok(())
}

/// A note on the files that were read, and hold the old address outside any setting.
pub(super) fn other_holders(after: &Cluster, moved: AddressMove) -> Vec<String> {
    let mut nodes_by_path: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for node in &after.snapshot.nodes {
        for (name, file) in node.present() {
            if path::below(name, HOME).is_none() && moved.is_in(&file.content.text()) {
                nodes_by_path.entry(name).or_default().push(&node.name);
            }
        }
    }
    let holders = nodes_by_path.into_iter();
    let note = |(path, nodes)| {
        format!(
            "{path} on {} still holds {}, and is yours to change",
            some_of::<&str>(nodes),
            moved.from
        )
    };
    holders.map(note).collect()
}
