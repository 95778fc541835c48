//! What is kept of the system's tables of names and accounts.

use crate::config::hosts;
use crate::snapshot::setup::Setup;
use crate::snapshot::{File, Node};
use crate::text::join;

/// `None` if the file is none of them.
pub(super) fn table(file: &File, node: &Node, setup: &Setup) -> Option<String> {
    let is_at = |path: &str| node.file(path).is_some_and(|own| own.real == file.real);
    let content = &file.content;
    if is_at("/etc/hosts") {
        Some(content.hosts().to_string())
    } else if is_at("/etc/hostname") {
        Some(format!("{}\n", hosts::host_name(&content.text()).unwrap_or("")))
    } else if is_at("/etc/nsswitch.conf") {
        Some(if hosts::asks_dns(&content.text()) { "hosts: files dns\n" } else { "hosts: files\n" }.into())
    } else if is_at("/etc/passwd") {
        Some(join(accounts(node, setup).iter().map(|[name, uid, gid]| format!("{name}::{uid}:{gid}\n")), ""))
    } else if is_at("/etc/group") {
        Some(groups(&content.text(), &accounts(node, setup)))
    } else {
        None
    }
}

/// The name, user id and group id of each account that a component runs as.
fn accounts(node: &Node, setup: &Setup) -> Vec<[String; 3]> {
    let Some(passwd) = node.file("/etc/passwd") else { return Vec::new() };
    let runs_component = |user: &str| setup.programs.iter().any(|program| program.user.as_deref() == Some(user));
    let mut found = Vec::new();
    for line in passwd.content.text().lines() {
        if let [name, _, uid, gid, ..] = line.split(':').collect::<Vec<_>>()[..]
            && (runs_component(name) || runs_component(uid))
        {
            found.push([name, uid, gid].map(String::from));
        }
    }
    found
}

/// The groups that list one of `accounts`, with no other member.
fn groups(text: &str, accounts: &[[String; 3]]) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        let [_, _, gid, members, ..] = line.split(':').collect::<Vec<_>>()[..] else { continue };
        let members = join(members.split(',').filter(|member| accounts.iter().any(|[name, ..]| name == member)), ",");
        if !members.is_empty() {
            kept += &format!("::{gid}:{members}\n");
        }
    }
    kept
}
