//! Everything that one node's own files say about it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::discover::Discovery;
use super::files::{Opener, Redirect};
use super::{Machine, presets};
use crate::config::kubeadm::Topology;
use crate::config::kubeconfig::Field;
use crate::config::origin::Origin;
use crate::config::settings::Word;
use crate::config::{balancer, hosts, path};
use crate::home::{DUE, PENDING_JOURNAL};
use crate::layout::{Kind, MANAGERS, Role};
use crate::snapshot::View;
use crate::x509::Host;

const SCAN_DEPTH: usize = 3;
const SCAN_LIMIT: usize = 20_000;

const BALANCER_FILES: [&str; 8] = [
    "/etc/haproxy/haproxy.cfg",
    "/etc/nginx/nginx.conf",
    "/etc/envoy/envoy.yaml",
    "/etc/kube-lb/conf/kube-lb.conf",
    "/etc/kubernetes/plugins/lb-config/haproxy.cfg",
    "/etc/kubernetes/plugins/lb-config/nginx.conf",
    "/etc/kubernetes/plugins/lb-config/envoy.yaml",
    "/etc/kubernetes/nginx.conf",
];

impl Machine {
    /// Reading through `view` is also how a source learns which files matter.
    pub fn read(view: &View, index: usize, topology: &Topology) -> Machine {
        Machine::read_redirected(view, index, topology, &[])
    }

    pub(super) fn read_redirected(view: &View, index: usize, topology: &Topology, redirects: &[Redirect]) -> Machine {
        let mut machine = Machine::identify(view, index, topology);
        if view.node.facts.unreachable.is_some() {
            return machine;
        }
        view.entry(PENDING_JOURNAL);
        machine.due_restarts = view.list(DUE).into_iter().map(Arc::from).collect();
        machine.read_setup(view);

        let mut opener =
            Opener { view, node: index, files: Vec::new(), credentials: Vec::new(), is_optional: false, redirects };
        for program in machine.programs.clone() {
            machine.add_program(&program, &mut opener);
        }
        machine.scan(view, &opener);
        machine.add_known_kubeconfigs(view, &mut opener);
        (machine.files, machine.credentials) = (opener.files, opener.credentials);
        machine.read_unused_kubeconfigs(view);
        machine.learn_addresses();
        machine.problems.extend(super::unlisted::problems(view.node));
        if view.node.facts.is_live && machine.programs.iter().any(|program| program.user.is_some()) {
            view.entry("/etc/passwd");
            view.entry("/etc/group");
        }
        machine
    }

    /// Its programs, the faults of their configuration, and its balancers.
    pub(super) fn read_setup(&mut self, view: &View) {
        if let Some(setup) = &view.node.setup {
            // A bundle whose setup cannot be restored is refused when it is opened.
            self.restore(setup);
            return;
        }
        let host_name = self.node_name.clone();
        let mut discovery =
            Discovery { view, host_name: &host_name, programs: Vec::new(), problems: Vec::new(), floating: Vec::new() };
        discovery.run(&self.layouts);
        let address = self.planned_address.as_ref().or(self.names.iter().find(|host| host.ip().is_some()));
        discovery.apply_presets(&self.layouts, &self.names, address);
        discovery.programs.sort_by_key(|program| program.kind);
        self.problems = discovery.problems;
        self.floating = discovery.floating.iter().map(|address| Host::parse(address)).collect();
        self.programs = discovery.programs.into_iter().map(Arc::new).collect();
        self.add_balancers(view);
    }

    pub(super) fn identify(view: &View, index: usize, topology: &Topology) -> Machine {
        let node = view.node;
        let from_file =
            view.content("/etc/hostname").and_then(|content| hosts::host_name(&content.text()).map(String::from));
        let host_name = node.facts.host_name.clone().or(from_file).map(|name| name.to_ascii_lowercase());
        let hosts = view.content("/etc/hosts").map(|content| content.hosts().clone()).unwrap_or_default();
        let mut names: Vec<Host> = host_name.iter().map(String::as_str).chain([&*node.name]).map(Host::parse).collect();
        let planned = topology.etcd_members.iter().find(|(name, _)| names.contains(&Host::parse(name)));
        let addresses: Vec<_> =
            node.facts.addresses.iter().copied().chain(names.iter().flat_map(|name| hosts.resolve(name))).collect();
        names.extend(addresses.into_iter().filter(|ip| !ip.is_loopback()).map(Host::Ip));
        names.extend(planned.map(|(_, address)| address.clone()));
        Machine {
            index,
            name: node.name.clone(),
            knows_node_name: host_name.is_some(),
            node_name: host_name.map_or_else(|| node.name.clone(), Arc::from),
            planned_address: planned.map(|(_, address)| address.clone()),
            asks_dns: view.content("/etc/nsswitch.conf").is_none_or(|content| hosts::asks_dns(&content.text())),
            layouts: presets::recognise(view),
            manager: MANAGERS.iter().find(|manager| {
                let (folder, file) = manager.marker;
                view.list(folder).iter().any(|name| name == file)
            }),
            hosts,
            names,
            ..Machine::default()
        }
    }

    /// Finds what no setting names: CA keys, copies and leftovers.
    fn scan(&mut self, view: &View, opener: &Opener) {
        let of_layouts = self
            .layouts
            .iter()
            .flat_map(|layout| layout.folders.iter().map(|folder| (layout.expand(folder), SCAN_DEPTH)));
        let loose = view.node.mounts.iter().map(|(inside, _)| (inside.clone(), SCAN_DEPTH));
        // Where a setting names the wrong file, the right one usually lies beside those of the other settings.
        let beside = opener.files.iter().filter(|file| file.field.is_none()).map(|file| path::parent(&file.path));
        let beside = beside
            .filter(|folder| !["/etc/ssl/certs", "/etc/pki/tls/certs", "/"].contains(folder))
            .map(|folder| (folder.into(), 0));
        let mut queue: Vec<(String, usize)> = beside.chain(of_layouts).chain(loose).collect();
        let (mut seen, mut found) = (BTreeSet::new(), BTreeSet::new());
        while let Some((folder, depth)) = queue.pop() {
            if !seen.insert(folder.clone()) || seen.len() + found.len() > SCAN_LIMIT {
                continue;
            }
            for name in view.list(&folder) {
                let is_material =
                    [".crt", ".pem", ".key", ".pub", ".cer", ".conf", "config"].iter().any(|part| name.contains(part));
                if name.ends_with('/') {
                    queue.extend(depth.checked_sub(1).map(|depth| (path::join(&folder, &name), depth)));
                } else if is_material || view.node.is_loose() {
                    found.insert(path::join(&folder, &name));
                }
            }
        }
        let mut reals: BTreeSet<_> = opener.files.iter().map(|file| file.real.clone()).collect();
        for name in found {
            if let crate::snapshot::Entry::File(file) = view.entry(&name)
                && reals.insert(file.real)
            {
                self.others.push(name.into());
            }
        }
    }

    fn add_known_kubeconfigs(&mut self, view: &View, opener: &mut Opener) {
        let known = self
            .layouts
            .iter()
            .flat_map(|layout| layout.kubeconfigs.iter().map(|(file, role)| (layout.expand(file), *role)));
        let is_kubeconfig =
            |file: &&Arc<str>| view.content(file).is_some_and(|content| content.text().contains("current-context"));
        let loose = self
            .others
            .iter()
            .filter(|_| view.node.is_loose())
            .filter(is_kubeconfig)
            .map(|file| (file.to_string(), Role::User));
        for (file, role) in known.chain(loose).collect::<Vec<_>>() {
            let is_used = self.api_clients.iter().any(|(client, ..)| client.origin.is_in(&file));
            if !is_used && view.exists(&file) {
                // On a worker, a control plane's kubeconfig is a copy that nothing needs.
                opener.is_optional =
                    !view.node.is_loose() && (role == Role::User || self.api.is_none() && role != Role::Proxy);
                self.add_kubeconfig(None, &Word { text: file.clone(), origin: Origin::Found }, role, opener);
                self.others.retain(|other| **other != *file);
            }
        }
    }

    /// One of them may be the one that a setting should name, and only the files that it refers to can show that.
    fn read_unused_kubeconfigs(&self, view: &View) {
        for name in self.others.iter().filter(|name| name.ends_with(".conf") || name.ends_with("config")) {
            let Some(content) = view.content(name) else { continue };
            let Ok(context) = content.kubeconfig() else { continue };
            for referred in Field::ALL.iter().filter_map(|field| context.path(*field).text()) {
                view.entry(&path::join(path::parent(name), referred));
            }
        }
    }

    fn add_balancers(&mut self, view: &View) {
        for name in BALANCER_FILES {
            let Some(content) = view.content(name) else { continue };
            self.balancers.extend(match name.rsplit('.').next() {
                Some("cfg") => balancer::haproxy(&content.text(), &name.into()),
                Some("yaml") => {
                    content.yaml().map(|document| balancer::envoy(document, &name.into())).unwrap_or_default()
                }
                _ => balancer::nginx(&content.text(), &name.into()),
            });
        }
    }

    /// Addresses that settings state go first: they are surer than the hosts file.
    fn learn_addresses(&mut self) {
        let urls = self
            .servers()
            .flat_map(|server| server.advertised.iter().chain(&server.listens))
            .map(|url| url.host.clone());
        let of_kubelet = self.kubelet.iter().filter_map(|kubelet| kubelet.address).map(Host::Ip);
        let mut names: Vec<Host> = Vec::new();
        for name in of_kubelet.chain(urls).chain([Host::parse(&self.node_name)]).chain(self.names.iter().cloned()) {
            if !names.contains(&name) && !name.is_unspecified() && !super::route::is_localhost(&name) {
                names.push(name);
            }
        }
        self.names = names;
    }

    /// Common name and groups for a role on this node, as its installer would write them.
    pub fn subject(&self, role: Role) -> Option<(String, &'static [&'static str])> {
        let mut own = self.layouts.iter().flat_map(|layout| layout.subjects).filter(|(known, ..)| *known == role);
        let (name, mut groups) = own.next().map(|(_, name, groups)| (*name, *groups)).or(role.subject())?;
        let is_before_admin_group =
            self.programs.iter().any(|program| program.kind == Kind::ApiServer && !program.is_at_least((1, 29, 0)));
        if groups == ["kubeadm:cluster-admins"] && is_before_admin_group {
            groups = &["system:masters"];
        }
        Some((name.replace("{node}", &self.node_name), groups))
    }
}
