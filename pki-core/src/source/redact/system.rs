//! What is kept of the system's tables of names and accounts.

use crate::config::{accounts, hosts};
use crate::snapshot::setup::Setup;
use crate::snapshot::{File, Node};

/// A line of `/etc/passwd`.
struct PasswdEntry {
    name: String,
    uid: String,
    gid: String,
}

/// `None` if the file is none of them.
pub(super) fn table(file: &File, node: &Node, setup: &Setup) -> Option<String> {
    let is_at = |path: &str| node.file(path).is_some_and(|found| found.real == file.real);
    let content = &file.content;
    if is_at("/etc/hosts") {
        Some(content.hosts().to_string())
    } else if is_at("/etc/hostname") {
        let text = content.text();
        Some(format!("{}\n", hosts::host_name(&text).unwrap_or("")))
    } else if is_at("/etc/nsswitch.conf") {
        Some(nsswitch(&content.text()).into())
    } else if is_at("/etc/passwd") {
        Some(passwd(&component_accounts(node, setup)) + &kubectl_users(&content.text(), node))
    } else if is_at("/etc/group") {
        Some(groups(&content.text(), &component_accounts(node, setup)))
    } else {
        None
    }
}

fn nsswitch(text: &str) -> &'static str {
    if hosts::asks_dns(text) {
        "hosts: files dns\n"
    } else {
        "hosts: files\n"
    }
}

/// The accounts that components run as.
fn component_accounts(node: &Node, setup: &Setup) -> Vec<PasswdEntry> {
    let Some(passwd) = node.file("/etc/passwd") else {
        return Vec::new();
    };
    let runs_component = |user: &str| {
        setup
            .programs
            .iter()
            .any(|program| program.user.as_deref() == Some(user))
    };
    let mut accounts = Vec::new();
    for line in passwd.content.text().lines() {
        let fields: Vec<&str> = line.split(':').collect();
        if let [name, _, uid, gid, ..] = fields[..]
            && !uid.is_empty()
            && (runs_component(name) || runs_component(uid))
        {
            accounts.push(PasswdEntry {
                name: name.into(),
                uid: uid.into(),
                gid: gid.into(),
            });
        }
    }
    accounts
}

fn passwd(accounts: &[PasswdEntry]) -> String {
    accounts
        .iter()
        .map(|PasswdEntry { name, uid, gid }| format!("{name}::{uid}:{gid}\n"))
        .collect()
}

/// The homes in which a kubeconfig may lie, without the numbers of their accounts.
fn kubectl_users(text: &str, node: &Node) -> String {
    let mut kept = String::new();
    for home in accounts::homes(text) {
        let folder = home.kube_folder();
        let is_closed = home.can_log_in && node.unlisted.contains_key(&*folder);
        if is_closed || node.folders.contains_key(&*folder) {
            kept += &format!("{}:::::{}:\n", home.account, home.folder);
        }
    }
    kept
}

/// The groups that list one of `accounts`, without their names and their other members.
fn groups(text: &str, accounts: &[PasswdEntry]) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        let fields: Vec<&str> = line.split(':').collect();
        let [_, _, gid, members, ..] = fields[..] else {
            continue;
        };
        let mut members: Vec<&str> = members.split(',').collect();
        members.retain(|member| accounts.iter().any(|account| account.name == *member));
        let members = members.join(",");
        if !members.is_empty() {
            kept += &format!("::{gid}:{members}\n");
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_account_is_named() {
        let accounts = [PasswdEntry {
            name: "etcd".into(),
            uid: "998".into(),
            gid: "997".into(),
        }];
        assert_eq!(passwd(&accounts), "etcd::998:997\n");
        let text = "certs:x:50:alice,etcd\nstaff:x:51:alice\nbroken\n";
        assert_eq!(groups(text, &accounts), "::50:etcd\n");
    }
}
