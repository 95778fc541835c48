//! Which hosts of an inventory are read, and what is said of the others.

use super::host::InventoryHost;
use super::limit::HostLimit;
use super::nesting::{ALL, UNGROUPED};
use crate::error::{Error, Result};
use crate::model::Omission;
use crate::text::some_of;

/// Those of kubespray, kubeadm-ha, kubeasz and openshift-ansible, with `_` for `-`.
const CLUSTER_GROUPS: &[&str] = &[
    "etcd",
    "kube_control_plane",
    "kube_master",
    "kube_node",
    "kube_worker",
    "calico_rr",
    "k8s_cluster",
    "lb",
    "new_master",
    "new_worker",
    "new_etcd",
    "masters",
    "nodes",
    "new_masters",
    "new_nodes",
];

/// A host or group with one of these in its name may run an etcd or an API server.
const SERVER_WORDS: [&str; 9] = [
    "apiserver",
    "apiservers",
    "controllers",
    "controlplane",
    "controlplanes",
    "cp",
    "etcd",
    "master",
    "masters",
];

#[derive(Default)]
pub(super) struct Selection<'h> {
    pub chosen: Vec<&'h InventoryHost>,
    /// They are in no group of a cluster, though others are, and no limit names them.
    pub unrelated: Vec<&'h InventoryHost>,
    /// The limit leaves them out.
    excluded: Vec<&'h InventoryHost>,
    /// Each with the way in which Ansible reaches it.
    without_ssh: Vec<(&'h InventoryHost, String)>,
}

impl<'h> Selection<'h> {
    /// The hosts that `limit` names. Without one, those of the cluster's groups; or all, if there are no such groups.
    pub fn of(hosts: &'h [InventoryHost], limit: Option<&str>) -> Result<Selection<'h>> {
        let patterns = HostLimit::parse(limit.unwrap_or(""))?;
        // A limit that only takes hosts away does not bring in those outside the cluster.
        let needs_cluster_group = !patterns.names_hosts() && hosts.iter().any(is_in_cluster);
        let mut selection = Selection::default();
        for host in hosts {
            if !patterns.selects(host) {
                selection.excluded.push(host);
            } else if needs_cluster_group && !is_in_cluster(host) {
                selection.unrelated.push(host);
            } else if let Some(connection) = host.other_connection() {
                selection.without_ssh.push((host, connection));
            } else {
                selection.chosen.push(host);
            }
        }
        if !selection.chosen.is_empty() {
            return Ok(selection);
        }
        Err(Error::usage(match limit {
            _ if !selection.without_ssh.is_empty() => {
                "Ansible reaches none of its hosts by ssh".into()
            }
            Some(limit) => format!("no host matches {limit:?}"),
            None => "lists no host".into(),
        }))
    }

    pub fn omissions(&self, inventory: &str) -> Vec<Omission> {
        let mut omissions = Vec::new();
        for host in &self.unrelated {
            let groups = host.groups.iter();
            let groups = some_of(groups.filter(|group| *group != ALL && *group != UNGROUPED));
            let reason = format!(
                "kubepki knows none of its groups ({groups}) as a cluster's; name it in --limit, or give --limit all"
            );
            omissions.push(omission_of(host, reason));
        }
        for (host, connection) in &self.without_ssh {
            let reason = format!("Ansible reaches it by {connection}, and kubepki only by ssh");
            omissions.push(omission_of(host, reason));
        }
        if !self.excluded.is_empty() {
            let names = some_of(self.excluded.iter().map(|host| &host.name));
            omissions.push(Omission::new(
                inventory,
                format!("--limit leaves out {names}"),
            ));
        }
        omissions
    }
}

fn is_in_cluster(host: &InventoryHost) -> bool {
    host.groups
        .iter()
        .any(|group| CLUSTER_GROUPS.contains(&group.replace('-', "_").as_str()))
}

fn omission_of(host: &InventoryHost, reason: String) -> Omission {
    let mut names = host.groups.iter().chain([&host.name]);
    if names.any(|name| suggests_server(name)) {
        Omission::of_server(&host.name, reason)
    } else {
        Omission::new(&host.name, reason)
    }
}

fn suggests_server(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| SERVER_WORDS.contains(&word))
        || name.replace('-', "_").contains("control_plane")
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    /// The hosts that are read, then each omission's place, with `!` if it may hide a server.
    fn outcome(limit: Option<&str>) -> String {
        let mut hosts = Vec::new();
        for (name, group, connection) in [
            ("e1", "etcd", "ansible.builtin.ssh"),
            ("m1", "control-plane", ""),
            ("db", "databases", ""),
            ("win", "kube_node", "winrm"),
        ] {
            let variables = [("ansible_connection".into(), connection.into())];
            hosts.push(InventoryHost {
                name: name.into(),
                groups: [ALL.into(), group.into()].into(),
                layers: vec![Rc::new(variables.into())],
                ..InventoryHost::default()
            });
        }
        let selection = Selection::of(&hosts, limit).unwrap();
        let mut text = some_of(selection.chosen.iter().map(|host| &host.name)) + " |";
        for omission in selection.omissions("hosts.ini") {
            let mark = if omission.may_hide_server { "!" } else { "" };
            text += &format!(" {}{mark}", omission.place);
        }
        text
    }

    #[test]
    fn every_host_is_either_read_or_listed() {
        assert_eq!(outcome(None), "e1 | m1! db win");
        assert_eq!(outcome(Some("!db")), "e1 | m1! win hosts.ini");
        assert_eq!(outcome(Some("all")), "e1, m1, db | win");
        assert_eq!(outcome(Some("etcd,m1")), "e1, m1 | hosts.ini");
    }
}
