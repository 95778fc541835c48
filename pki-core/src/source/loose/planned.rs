//! Gives loose files to the servers that the operator has planned, as the flags that those would have.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Survey, in_place, with_referred_files};
use crate::cluster::{LooseLeaf, LooseSet};
use crate::config::kubeadm::Topology;
use crate::config::path::{self, file_name};
use crate::layout::{Component, EVERY_MEMBER};
use crate::model::Omission;
use crate::snapshot::{Facts, StatedBy, StatedProgram};
use crate::source::found::Found;
use crate::store::{NodeStore, ReadOnlyStore, Tree};
use crate::x509::{Host, Usage};

const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;
const SERVICE_NAME: &str = "kubernetes.default";
const CLIENT_HINTS: [&str; 3] = ["client", "health", "admin"];

struct PlannedNode<'a> {
    name: String,
    programs: Vec<StatedProgram>,
    files: Vec<&'a str>,
}

/// `None` if nothing is planned, or no certificate is there to be held against the plan.
pub(super) fn nodes(
    tree: &Arc<dyn Tree>,
    survey: &Survey,
    set: &LooseSet,
    topology: &Topology,
) -> Option<Found> {
    let planner = Planner {
        set,
        topology,
        ruined: survey.ruined(),
    };
    let mut found = Found::default();
    let api_leaf = planner.api_servers_leaf();
    let mut others: Vec<&LooseLeaf> = set.leaves.iter().collect();
    others.retain(|leaf| api_leaf.is_none_or(|taken| taken.path != leaf.path));

    let mut nodes = Vec::new();
    for (name, address) in &topology.etcd_members {
        match planner.member(name, address, &others) {
            Some(node) => nodes.push(node),
            None => found.omissions.push(no_certificate(name, false)),
        }
    }
    planner.add_clients(&others, &mut nodes);
    if let Some(leaf) = api_leaf {
        planner.add_api_server(leaf, &mut nodes);
    } else if let Some(name) = topology.api_names.first() {
        found
            .omissions
            .push(no_certificate(&name.to_string(), false));
    }

    // What has no role goes with the first node.
    let taken: HashSet<&str> = nodes.iter().flat_map(|node| node.files.clone()).collect();
    let rest = survey.files.iter().map(|file| file.path.as_str());
    nodes
        .first_mut()?
        .files
        .extend(rest.filter(|path| !taken.contains(path)));
    for node in nodes {
        let facts = Facts {
            stated: node.programs,
            stated_by: Some(StatedBy::Content),
            ..Facts::default()
        };
        let mounts = with_referred_files(&**tree, in_place(node.files), survey);
        let store = ReadOnlyStore::new(tree.clone(), mounts);
        found.stores.push(NodeStore::new(&node.name, facts, store));
    }
    Some(found)
}

/// The planned members, where no file is for any of them.
pub(super) fn unmatched(topology: &Topology) -> Vec<Omission> {
    let members = topology.etcd_members.iter();
    members
        .map(|(name, _)| no_certificate(name, true))
        .collect()
}

fn no_certificate(server: &str, may_hide_server: bool) -> Omission {
    Omission {
        may_hide_server,
        ..Omission::new(server, "none of the files given is its certificate")
    }
}

struct Planner<'a> {
    set: &'a LooseSet<'a>,
    topology: &'a Topology,
    ruined: Vec<&'a str>,
}

/// The files with which a leaf would be used.
struct Outfit<'a> {
    cert: &'a str,
    /// `None` if it was not given.
    key: Option<&'a str>,
    pool: Option<&'a str>,
}

impl<'a> PlannedNode<'a> {
    /// The flags are those for the certificate, the key and the CA.
    fn flags(&mut self, outfit: &Outfit<'a>, [cert, key, pool]: [&str; 3]) -> Vec<String> {
        self.files.extend(
            [Some(outfit.cert), outfit.key, outfit.pool]
                .into_iter()
                .flatten(),
        );
        let key_path = outfit
            .key
            .map_or_else(|| path::key_beside(outfit.cert), String::from);
        let mut flags = vec![
            format!("--{cert}={}", outfit.cert),
            format!("--{key}={key_path}"),
        ];
        flags.extend(outfit.pool.map(|file| format!("--{pool}={file}")));
        flags
    }

    fn add(&mut self, kind: Component, name: Option<&str>, arguments: Vec<String>) {
        self.programs.push(StatedProgram {
            executable: kind.name().into(),
            name: name.map(String::from),
            arguments,
            working_directory: "/".into(),
            ..StatedProgram::default()
        });
    }
}

fn new_node<'a>(name: &str) -> PlannedNode<'a> {
    PlannedNode {
        name: name.into(),
        programs: Vec::new(),
        files: Vec::new(),
    }
}

/// Whether the file's name, or else the certificate's, holds this word.
fn hints(leaf: &LooseLeaf, word: &str) -> bool {
    let common_name = leaf.cert().subject_name().common_name();
    [file_name(leaf.path), common_name]
        .iter()
        .any(|name| name.to_ascii_lowercase().contains(word))
}

fn is_for_client(leaf: &LooseLeaf) -> bool {
    let cert = leaf.cert();
    let is_named_so = CLIENT_HINTS.iter().any(|word| hints(leaf, word));
    !cert.allows(Usage::Server) || cert.hosts().is_empty() && is_named_so
}

/// Of several, the one that is likeliest to be in use: a server's, with its key, and the newest.
fn likeliest<'l>(leaves: impl Iterator<Item = &'l LooseLeaf<'l>>) -> Option<&'l LooseLeaf<'l>> {
    leaves.max_by_key(|leaf| {
        let is_named_for_client = CLIENT_HINTS.iter().any(|word| hints(leaf, word));
        (
            !is_for_client(leaf),
            !is_named_for_client,
            leaf.key.is_some(),
            leaf.cert().not_after(),
        )
    })
}

impl<'a> Planner<'a> {
    fn outfit(&self, leaf: &LooseLeaf<'a>) -> Outfit<'a> {
        let set = self.set;
        // A file in ruins may be the very half that is lacking.
        let ruin = |word: &str| {
            let mut ruined = self.ruined.iter().copied();
            ruined.find(|path| file_name(path).to_ascii_lowercase().contains(word))
        };
        let meant_pool = set
            .meant_pool(leaf)
            .or(set.pools.first())
            .map(|pool| pool.path);
        Outfit {
            cert: leaf.path,
            key: leaf
                .key
                .or(set.meant_key(leaf))
                .or_else(|| ruin("key").or(ruin("priv"))),
            pool: leaf
                .pool
                .or(meant_pool)
                .or_else(|| ruin("ca.").or(ruin("root"))),
        }
    }

    fn api_servers_leaf(&self) -> Option<&'a LooseLeaf<'a>> {
        let names = &self.topology.api_names;
        names.first()?;
        let leaves = || self.set.leaves.iter();
        let is_for_service = |leaf: &&LooseLeaf| {
            leaf.cert()
                .dns_names()
                .any(|name| name.starts_with(SERVICE_NAME))
        };
        let has_name =
            |leaf: &&LooseLeaf| names.iter().any(|name| leaf.cert().hosts().contains(name));
        let has_no_members = self.topology.etcd_members.is_empty();
        likeliest(leaves().filter(is_for_service))
            .or_else(|| likeliest(leaves().filter(has_name)))
            .or_else(|| likeliest(leaves().filter(|_| has_no_members)))
    }

    /// The members that the certificate names, or else those that its file is named after.
    fn members_of(&self, leaf: &LooseLeaf) -> Vec<&'a str> {
        let cert = leaf.cert();
        let mut by_content = Vec::new();
        let mut by_name = Vec::new();
        for (name, address) in &self.topology.etcd_members {
            let mut hosts = [address].into_iter().chain(self.topology.aliases(name));
            let is_name = |text: &str| text.split('.').next() == Some(name) || text == name;
            if hosts.any(|host| !host.is_loopback() && cert.hosts().contains(host))
                || cert.dns_names().any(is_name)
                || is_name(cert.subject_name().common_name())
            {
                by_content.push(name.as_str());
            }
            if holds_word(file_name(leaf.path), name) || file_name(path::parent(leaf.path)) == name
            {
                by_name.push(name.as_str());
            }
        }
        // Installers put every member's address into each member's certificate.
        match (&by_content[..], &by_name[..]) {
            ([], _) | ([_, _, ..], [_]) => by_name,
            _ => by_content,
        }
    }

    /// The leaves that may be this member's: its own, or else those that several share, or else those that are nobody's.
    fn candidates(&self, name: &str, leaves: &[&'a LooseLeaf<'a>]) -> Vec<&'a LooseLeaf<'a>> {
        let members = &self.topology.etcd_members;
        let mut own = Vec::new();
        let mut shared = Vec::new();
        let mut nobodys = Vec::new();
        let mut supplied = HashSet::new();
        for &leaf in leaves {
            let owners = self.members_of(leaf);
            match owners[..] {
                [only] if only == name => own.push(leaf),
                [] if !is_for_client(leaf) || leaves.len() == 1 => nobodys.push(leaf),
                [] | [_] => {}
                _ => shared.push(leaf),
            }
            supplied.extend(owners);
        }
        let mut lacking = members
            .iter()
            .filter(|(member, _)| !supplied.contains(member.as_str()));
        let is_first_lacking = lacking.next().is_some_and(|(member, _)| member == name);
        // A member may have one certificate of its own, and share the other.
        own.extend(shared);
        if members.len() == 1 || is_first_lacking && own.is_empty() {
            let is_half =
                |leaf: &&LooseLeaf| own.is_empty() || hints(leaf, "peer") || hints(leaf, "server");
            let more: Vec<_> = nobodys.into_iter().filter(is_half).collect();
            own.extend(more);
        }
        own
    }

    fn member(
        &self,
        name: &str,
        address: &Host,
        leaves: &[&'a LooseLeaf<'a>],
    ) -> Option<PlannedNode<'a>> {
        let candidates = self.candidates(name, leaves);
        let is_for_peers = |leaf: &&LooseLeaf| hints(leaf, "peer");
        let all = || candidates.iter().copied();
        let peer = likeliest(all().filter(is_for_peers));
        let server = likeliest(
            all().filter(|leaf| !is_for_peers(leaf) && (peer.is_none() || !is_for_client(leaf))),
        );
        // Unless its name says otherwise, one certificate serves both ports.
        let peer = peer.or(server.filter(|leaf| !file_name(leaf.path).contains("server")));

        let mut node = new_node(name);
        let mut flags = vec![format!("--name={name}")];
        if let Some(leaf) = server {
            flags.extend(node.flags(
                &self.outfit(leaf),
                ["cert-file", "key-file", "trusted-ca-file"],
            ));
            flags.push(format!(
                "--listen-client-urls=https://0.0.0.0:{CLIENT_PORT}"
            ));
            flags.push(format!(
                "--advertise-client-urls=https://{}",
                address.with_port(CLIENT_PORT)
            ));
        }
        if let Some(leaf) = peer {
            flags.extend(node.flags(
                &self.outfit(leaf),
                ["peer-cert-file", "peer-key-file", "peer-trusted-ca-file"],
            ));
            flags.push(format!("--listen-peer-urls=https://0.0.0.0:{PEER_PORT}"));
            flags.push(format!(
                "--initial-advertise-peer-urls=https://{}",
                address.with_port(PEER_PORT)
            ));
        }
        server.or(peer)?;
        node.add(Component::Etcd, None, flags);
        Some(node)
    }

    /// A client's certificate is for etcd unless some other CA that was given signed it.
    fn add_clients(&self, leaves: &[&'a LooseLeaf<'a>], nodes: &mut [PlannedNode<'a>]) {
        let taken: HashSet<&str> = nodes.iter().flat_map(|node| node.files.clone()).collect();
        let Some(node) = nodes.first_mut() else {
            return;
        };
        let serves_clients = node.programs[0]
            .arguments
            .iter()
            .any(|flag| flag.starts_with("--cert-file"));
        let mut pools = self.set.pools.iter().map(|pool| pool.path);
        let etcd_pool = pools.find(|pool| node.files.contains(pool));
        for leaf in leaves {
            let is_client =
                is_for_client(leaf) || CLIENT_HINTS.iter().any(|word| hints(leaf, word));
            let is_for_etcd = leaf.pool.is_none()
                || leaf.pool == etcd_pool
                || hints(leaf, Component::Etcd.name());
            if serves_clients && is_client && is_for_etcd && !taken.contains(leaf.path) {
                let outfit = Outfit {
                    pool: etcd_pool,
                    ..self.outfit(leaf)
                };
                let mut flags = node.flags(&outfit, ["cert", "key", "cacert"]);
                flags.push(format!("--endpoints={EVERY_MEMBER}"));
                node.add(Component::EtcdClient, Some(file_name(leaf.path)), flags);
            }
        }
    }

    fn add_api_server(&self, leaf: &LooseLeaf<'a>, nodes: &mut Vec<PlannedNode<'a>>) {
        if nodes.is_empty() {
            nodes.push(new_node(file_name(leaf.path)));
        }
        let node = &mut nodes[0];
        let outfit = self.outfit(leaf);
        let flags = node.flags(
            &outfit,
            ["tls-cert-file", "tls-private-key-file", "client-ca-file"],
        );
        node.add(Component::ApiServer, None, flags);
        // Pods verify the API server with the CA that the controller manager hands them.
        if let Some(pool) = outfit.pool {
            node.add(
                Component::ControllerManager,
                None,
                vec![format!("--root-ca-file={pool}")],
            );
        }
    }
}

/// As `db1-2026.cer` holds `db1`, and `db10.cer` does not.
fn holds_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    })
}
