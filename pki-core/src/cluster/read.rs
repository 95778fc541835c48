//! Reads a node's files into a [`Machine`].

use std::sync::Arc;

use super::components::{Opener, Redirect};
use super::discover;
use super::installer::Installer;
use super::links::is_localhost;
use super::machine::Machine;
use super::people;
use super::problem::Problem;
use crate::config::kubeadm::Topology;
use crate::config::{balancer, hosts, path};
use crate::home::{DUE, HOME, PENDING_JOURNAL};
use crate::layout::{BalancerKind, LAYOUTS, MANAGERS, Manager};
use crate::model::{Field, Origin};
use crate::snapshot::{Node, View};
use crate::x509::Host;

/// Ordinary users cannot list these on any node, and no component's setting leads there.
const CLOSED_BY_DESIGN: [&str; 2] = [HOME, "/root/etcd"];

impl Machine {
    /// Reading through `view` is also how a source learns which files matter.
    pub fn read(view: &View, index: usize, topology: &Topology) -> Machine {
        Machine::read_redirected(view, index, topology, &[])
    }

    pub(super) fn read_redirected(
        view: &View,
        index: usize,
        topology: &Topology,
        redirects: &[Redirect],
    ) -> Machine {
        let mut machine = Machine::identify(view, index, topology);
        if view.node.facts.unreachable.is_some() {
            return machine;
        }
        if view.node.facts.stated_by.is_none() {
            view.entry(PENDING_JOURNAL);
            machine.due_restarts = view.list(DUE).into_iter().map(Arc::from).collect();
        }
        machine.read_setup(view);

        let mut opener = Opener::new(view, index, redirects);
        for program in machine.programs.clone() {
            machine.add_program(&program, &mut opener);
        }
        machine.find_unused_files(view, &opener.files);
        machine.add_peoples_kubeconfigs(view, &mut opener);
        machine.files = opener.files;
        machine.credentials = opener.credentials;

        machine.read_unused_kubeconfigs(view);
        machine.note_unjudged_loose_files(view);
        machine.learn_addresses();
        machine.problems.extend(unlisted_folders(view.node));
        let mut programs = machine.programs.iter();
        if view.node.facts.is_live && programs.any(|program| program.user.is_some()) {
            // These say whether that user may read its files.
            view.entry("/etc/passwd");
            view.entry("/etc/group");
        }
        machine
    }

    /// Its names, addresses and installers.
    pub(super) fn identify(view: &View, index: usize, topology: &Topology) -> Machine {
        let node = view.node;
        let host_name = host_name(view);
        let hosts = match view.content("/etc/hosts") {
            Some(content) => content.hosts().clone(),
            None => Arc::default(),
        };
        let mut names: Vec<Host> = host_name.iter().map(|name| Host::parse(name)).collect();
        names.push(Host::parse(&node.name));

        let mut members = topology.etcd_members.iter();
        let planned = members.find(|(name, _)| names.contains(&Host::parse(name)));
        let planned_address = planned.map(|(_, address)| address.clone());
        let mut addresses = node.facts.addresses.clone();
        for name in &names {
            addresses.extend(hosts.resolve(name));
        }
        addresses.retain(|address| !address.is_loopback());
        names.extend(addresses.into_iter().map(Host::Ip));
        names.extend(planned_address.clone());

        let name_services = view.content("/etc/nsswitch.conf");
        // A command line's files lie on this machine, whose own installer has nothing to do with it.
        let is_stated = node.facts.stated_by.is_some();
        let layouts = if is_stated {
            let general = LAYOUTS.iter().filter(|layout| layout.markers.is_empty());
            general.copied().map(Installer::new).collect()
        } else {
            discover::installers(view)
        };
        Machine {
            index,
            name: node.name.clone(),
            knows_node_name: host_name.is_some(),
            node_name: host_name.map_or_else(|| node.name.clone(), Arc::from),
            planned_address,
            asks_dns: name_services.is_none_or(|content| hosts::asks_dns(&content.text())),
            layouts,
            manager: if is_stated { None } else { manager(view) },
            hosts,
            names,
            ..Machine::default()
        }
    }

    /// Its programs, the faults of their configuration, and its balancers.
    pub(super) fn read_setup(&mut self, view: &View) {
        if let Some(setup) = &view.node.setup {
            // A bundle whose setup cannot be restored is refused when it is opened.
            self.restore(setup, view.node.versions);
            return;
        }
        let found = discover::programs(view, self);
        self.problems = found.problems;
        self.omissions = found.omissions;
        self.floating = found.floating;
        self.programs = found.programs.into_iter().map(Arc::new).collect();
        if view.node.facts.stated_by.is_none() {
            self.add_balancers(view);
        }
        self.omissions.extend(people::homes_past_limit(view));
    }

    /// A balancer's node often bears no other mark of its installer, so every installer's files are tried.
    fn add_balancers(&mut self, view: &View) {
        for (name, kind) in LAYOUTS.iter().rev().flat_map(|layout| layout.balancers) {
            let Some(content) = view.content(name) else {
                continue;
            };
            let name = Arc::from(*name);
            self.balancers.extend(match kind {
                BalancerKind::Haproxy => balancer::haproxy(&content.text(), &name),
                BalancerKind::Nginx => balancer::nginx(&content.text(), &name),
                BalancerKind::Envoy => match content.yaml() {
                    Ok(document) => balancer::envoy(document, &name),
                    Err(_) => Vec::new(),
                },
                BalancerKind::AddressList { key, port } => match content.yaml() {
                    Ok(document) => balancer::address_list(document.at(key), *port, &name),
                    Err(_) => Vec::new(),
                },
            });
        }
    }

    /// A setting may be meant to name one of these. To try that, the files that they refer to must be read too.
    fn read_unused_kubeconfigs(&self, view: &View) {
        for name in &self.unused_files {
            if (name.ends_with(".conf") || name.ends_with("config"))
                && let Some(content) = view.content(name)
                && let Ok(context) = content.kubeconfig()
            {
                for field in Field::ALL {
                    if let Some(referred) = context.path(field).text() {
                        view.entry(&path::join(path::parent(name), referred));
                    }
                }
            }
        }
    }

    /// Addresses that settings state go first: they are surer than the hosts file.
    fn learn_addresses(&mut self) {
        let mut candidates = Vec::new();
        if let Some(kubelet) = &self.kubelet {
            candidates.extend(kubelet.address.map(Host::Ip));
        }
        for server in self.servers() {
            for url in server.advertised.iter().chain(&server.listens) {
                candidates.push(url.host.clone());
            }
        }
        candidates.push(Host::parse(&self.node_name));
        candidates.append(&mut self.names);
        for name in candidates {
            if !self.names.contains(&name) && !name.is_unspecified() && !is_localhost(&name) {
                self.names.push(name);
            }
        }
    }
}

fn host_name(view: &View) -> Option<String> {
    let file = view.content("/etc/hostname");
    if let Some(name) = &view.node.facts.host_name {
        return Some(name.to_ascii_lowercase());
    }
    Some(hosts::host_name(&file?.text())?.to_ascii_lowercase())
}

fn manager(view: &View) -> Option<&'static Manager> {
    MANAGERS.iter().find(|manager| {
        let (folder, file) = manager.marker;
        view.list(folder).iter().any(|name| name == file)
    })
}

/// A folder that could not be listed may hide a component or a certificate. Only the outermost are reported.
fn unlisted_folders(node: &Node) -> Vec<Problem> {
    let mut problems: Vec<Problem> = Vec::new();
    for (folder, why) in &node.unlisted {
        let is_within = |outer: &str| path::below(folder, outer).is_some();
        let is_reported = problems.iter().any(|problem| is_within(&problem.path));
        if !is_reported
            && !CLOSED_BY_DESIGN.into_iter().any(is_within)
            && !people::is_kube_folder(folder)
        {
            problems.push(Problem::unreadable(folder, why, &Origin::Found));
        }
    }
    problems
}
