//! Makes nodes of pasted command lines. Their files are this machine's, or the loose ones that were given with them.

use std::sync::Arc;

use super::command_line::PastedCommand;
use super::found::Found;
use super::loose::{self, Survey};
use crate::config::path;
use crate::snapshot::{Facts, PathMapping, StatedBy, StatedProgram};
use crate::store::{DiskTree, NodeStore, ReadOnlyStore, Tree};

const NODE_NAME: &str = "command";

/// They share one node, unless two would listen on the same port.
pub(super) fn nodes(commands: &[PastedCommand], loose_paths: &[String]) -> Found {
    let survey = Survey::of(&DiskTree, loose_paths);
    let mut groups: Vec<Vec<&PastedCommand>> = Vec::new();
    for command in commands {
        let has_room =
            |group: &&mut Vec<&PastedCommand>| group.iter().all(|other| !collide(command, other));
        match groups.iter_mut().find(has_room) {
            Some(group) => group.push(command),
            None => groups.push(vec![command]),
        }
    }

    let mut all_facts = Vec::new();
    for group in groups {
        let mut facts = Facts {
            stated_by: Some(StatedBy::Command),
            ..Facts::default()
        };
        for command in group {
            add_command(command, &survey, &mut facts);
        }
        all_facts.push(facts);
    }

    let mut found = Found {
        stores: Vec::new(),
        omissions: survey.omissions(&[]),
    };
    for (index, mut facts) in all_facts.into_iter().enumerate() {
        let mut mounts = Vec::new();
        let mut name = NODE_NAME.to_string();
        if index == 0 {
            let given = loose::in_place(loose_paths.iter().map(String::as_str));
            mounts = loose::with_referred_files(&DiskTree, given, &survey);
        } else {
            name += &format!("-{}", index + 1);
        }
        mounts.push(PathMapping {
            on_node: "/".into(),
            in_tree: "/".into(),
        });
        // This machine's own name would make the node pass for a copy of it.
        facts.host_name = Some(name.clone());
        let store = ReadOnlyStore::new(Arc::new(DiskTree), mounts);
        found.stores.push(NodeStore::new(&name, facts, store));
    }
    found
}

fn collide(one: &PastedCommand, other: &PastedCommand) -> bool {
    let port = |command: &PastedCommand| {
        let listener = command
            .settings()
            .get("listen-client-urls")?
            .urls()
            .next()?;
        Some(listener.port)
    };
    let are_apart = matches!((port(one), port(other)), (Some(one), Some(other)) if one != other);
    one.program.executable == other.program.executable && !are_apart
}

fn add_command(command: &PastedCommand, survey: &Survey, facts: &mut Facts) {
    let mut program = command.program.clone();
    let written: Vec<String> = command.paths().into_iter().map(|(_, path)| path).collect();
    let absolute = |path: &String| path::join(&command.program.working_directory, path);
    let all: Vec<String> = written.iter().map(absolute).collect();
    let given: Vec<&str> = survey.files.iter().map(|file| file.path.as_str()).collect();
    for (written, path) in written.iter().zip(&all) {
        // Of `pki/ca.crt` and `pki/etcd/ca.crt`, a lone `ca.crt` could be either.
        let stand_in = likest(path, given.iter().copied())
            .filter(|file| likest(file, all.iter().map(String::as_str)) == Some(path));
        let is_here = !written.starts_with('/') && DiskTree.kind(path).is_ok();
        match stand_in {
            Some(file) if !is_here => replace_path(&mut program, written, file),
            _ if command.runs_elsewhere || !given.is_empty() => facts.not_given.push(path.clone()),
            _ => {}
        }
    }
    facts.stated.push(program);
}

/// The one of `paths` that ends most like `wanted`, in its file name at least.
fn likest<'p>(wanted: &str, paths: impl Iterator<Item = &'p str> + Clone) -> Option<&'p str> {
    let likeness = |path: &str| {
        let parts = path.rsplit('/').zip(wanted.rsplit('/'));
        parts.take_while(|(one, other)| one == other).count()
    };
    let most = paths.clone().map(likeness).max().filter(|most| *most > 0)?;
    let mut best = paths.filter(|path| likeness(path) == most);
    let first = best.next()?;
    best.all(|other| other == first).then_some(first)
}

fn replace_path(program: &mut StatedProgram, old: &str, new: &str) {
    let values = program.variables.iter_mut().map(|(_, value)| value);
    for word in program.arguments.iter_mut().chain(values) {
        let is_whole = |start: usize| {
            let (before, after) = (&word[..start], &word[start + old.len()..]);
            (before.is_empty() || before.ends_with(['=', ',']))
                && (after.is_empty() || after.starts_with([',', ':']))
        };
        let mut starts = word.match_indices(old).map(|(start, _)| start);
        if let Some(start) = starts.find(|start| is_whole(*start)) {
            word.replace_range(start..start + old.len(), new);
        }
    }
}
