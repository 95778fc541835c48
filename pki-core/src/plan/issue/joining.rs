//! How a new etcd member joins: the commands, its flags, and whether the others will admit it.

use super::common::IssueOptions;
use super::etcd_start::{Flags, command_line};
use crate::check::{Analysis, CheckOptions, Member, Verdict};
use crate::cluster::{Cluster, EtcdMember, Machine, is_known, is_localhost};
use crate::config::url::Url;
use crate::error::{Error, Result};
use crate::layout::Component;
use crate::model::{LinkKind, Origin};
use crate::plan::data::{Instruction, Plan};
use crate::snapshot::{Snapshot, StatedBy, StatedProgram};
use crate::text::{join, shell_word, some_of};
use crate::x509::Host;

const PEER_PORT: u16 = 2380;

/// A member as the running cluster, or else the settings, list it.
struct Peer {
    name: String,
    /// Only the running cluster knows it.
    id: Option<String>,
    urls: Vec<String>,
}

pub(super) struct Joining<'a> {
    pub cluster: &'a Cluster<'a>,
    /// The new member is set up like this one, which stays.
    pub model: &'a EtcdMember,
    pub name: &'a str,
    pub address: &'a Host,
    pub options: &'a IssueOptions,
    /// Puts the new node's name in place of the model's.
    pub renamed: &'a dyn Fn(&str) -> String,
}

impl Joining<'_> {
    pub fn add_to(&self, plan: &mut Plan) -> Result<()> {
        let (leaving, staying) = self.peers()?;
        let flags = self.flags(&staying);
        self.add_verdict(&flags, &leaving, plan);
        plan.instructions.push(self.member_commands(&leaving));
        plan.instructions.push(Instruction {
            node: self.name.into(),
            purpose: format!(
                "once its files are in place and its data folder is empty, start etcd from a unit or a static pod, with \
                 these flags and any tuning that {} has",
                self.machine().name
            ),
            lines: command_line(&flags),
        });
        for peer in leaving
            .iter()
            .filter(|peer| !peer.urls.contains(&self.peer_url()))
        {
            plan.notes.push(format!(
                "afterwards, point each client of {} at another member, such as an API server by its --etcd-servers, \
                 and update your inventory",
                peer.name
            ));
        }
        if staying.len() == 1 {
            plan.notes.push(format!(
                "etcd has no quorum from `member add` until {} runs; to avoid that, add it with --learner, and run \
                 `member promote` once it has started",
                self.name
            ));
        }
        if self.options.members.is_empty() {
            plan.notes.push(
                "no running member was asked, so the list of members comes from the settings"
                    .into(),
            );
        } else if leaving.is_empty() && self.own_list().any(|member| member.name.is_empty()) {
            plan.notes.push("etcd lists a member that has never started; remove it first, or the quorum may be lost".into());
        }
        Ok(())
    }

    fn machine(&self) -> &Machine {
        &self.cluster.machines[self.model.peers.node]
    }

    fn peer_url(&self) -> String {
        let model = self.model.peers.advertised.first();
        Url::https(
            self.address.clone(),
            model.map_or(PEER_PORT, |url| url.port),
        )
        .to_string()
    }

    /// The nodes may run several etcd clusters.
    fn own_list(&self) -> impl Iterator<Item = &Member> {
        let members = &self.options.members;
        let model = members
            .iter()
            .find(|member| *member.name == *self.model.name);
        let cluster_id = model.or(members.first()).map(|member| &member.cluster_id);
        members
            .iter()
            .filter(move |member| Some(&member.cluster_id) == cluster_id)
    }

    /// Those whose place it takes, and the others.
    fn peers(&self) -> Result<(Vec<Peer>, Vec<Peer>)> {
        let listed = self.own_list().map(|member| Peer {
            name: member.name.clone(),
            id: Some(member.id.clone()),
            urls: member.peer_urls.clone(),
        });
        let mut peers: Vec<Peer> = listed.collect();
        if peers.is_empty() {
            peers = self.configured_peers();
        }
        let replaced = self.options.replaces.as_deref();
        if let Some(name) = replaced.filter(|name| peers.iter().all(|peer| peer.name != *name)) {
            let names = some_of(peers.iter().map(|peer| &peer.name));
            return Err(Error::usage(format!(
                "etcd has no member {name:?}; its members are {names}"
            )));
        }
        let url = self.peer_url();
        let is_leaving = |peer: &Peer| {
            peer.name == self.name || Some(&*peer.name) == replaced || peer.urls.contains(&url)
        };
        Ok(peers.into_iter().partition(is_leaving))
    }

    fn configured_peers(&self) -> Vec<Peer> {
        let mut peers: Vec<Peer> = Vec::new();
        let mut add = |name: &str, urls| {
            if peers.iter().all(|peer| peer.name != name) {
                peers.push(Peer {
                    name: name.into(),
                    id: None,
                    urls,
                });
            }
        };
        let members = || {
            self.cluster
                .machines
                .iter()
                .flat_map(|machine| machine.etcd.first())
        };
        for member in members() {
            add(
                &member.name,
                member.peers.advertised.iter().map(Url::to_string).collect(),
            );
        }
        for list in
            members().flat_map(|member| member.peers.program.settings.get("initial-cluster"))
        {
            for (name, url) in list.list().filter_map(|entry| entry.split_once('=')) {
                add(name, vec![url.into()]);
            }
        }
        peers
    }

    /// The model's settings, with the new member's name and address.
    fn flags(&self, staying: &[Peer]) -> Flags {
        let mut entries = Vec::new();
        for peer in staying {
            entries.extend(peer.urls.iter().map(|url| format!("{}={url}", peer.name)));
        }
        entries.push(format!("{}={}", self.name, self.peer_url()));
        let mut flags = vec![
            ("name".to_string(), self.name.to_string()),
            ("initial-advertise-peer-urls".into(), self.peer_url()),
            ("initial-cluster".into(), join(entries, ",")),
            ("initial-cluster-state".into(), "existing".into()),
        ];
        let program = &self.model.peers.program;
        // The last of equal flags counts.
        for (name, value) in program.settings.iter().rev() {
            let is_stated = !matches!(value.origin, Origin::Default { .. });
            if !is_known(Component::Etcd, name)
                || name == "config-file"
                || !is_stated
                || flags.iter().any(|(known, _)| known == name)
            {
                continue;
            }
            let text = if name.ends_with("-urls") {
                self.readdressed_urls(name, value.urls())
            } else if name.ends_with("-file") || name == "data-dir" {
                (self.renamed)(&program.host_path(&value.text).unwrap_or(value.text.clone()))
            } else {
                value.text.clone()
            };
            flags.insert(4, (name.into(), text));
        }
        flags
    }

    fn readdressed_urls(&self, flag: &str, urls: impl Iterator<Item = Url>) -> String {
        let urls: Vec<Url> = urls.map(|url| self.readdressed(flag, url)).collect();
        // Beside a listener on every address, Linux refuses another on the same port.
        let is_covered = |url: &Url| {
            let mut others = urls.iter().filter(|other| other.host != url.host);
            !url.host.is_unspecified()
                && others.any(|other| other.host.is_unspecified() && other.port == url.port)
        };
        join(urls.iter().filter(|url| !is_covered(url)), ",")
    }

    fn readdressed(&self, flag: &str, mut url: Url) -> Url {
        if is_localhost(&url.host) || url.host.is_unspecified() {
            return url;
        }
        // etcd binds only to an address.
        url.host = if flag.starts_with("listen-") && self.address.ip().is_none() {
            Host::parse("0.0.0.0")
        } else {
            self.address.clone()
        };
        url
    }

    /// The old member goes first. With it still listed, a dead member and an unstarted one would be two of four.
    fn member_commands(&self, leaving: &[Peer]) -> Instruction {
        let etcdctl = self.etcdctl();
        let mut lines = Vec::new();
        for peer in leaving {
            let id = peer.id.clone().unwrap_or_else(|| {
                let name = shell_word(&format!(", {}, ", peer.name)).into_owned();
                format!("\"$({etcdctl} member list | grep -F {name} | cut -d, -f1)\"")
            });
            lines.push(format!("{etcdctl} member remove {id}"));
        }
        lines.push(format!(
            "{etcdctl} member add {} --peer-urls={}",
            shell_word(self.name),
            shell_word(&self.peer_url())
        ));
        let purpose = match leaving {
            [] => format!("add {} to etcd's members", self.name),
            _ => format!(
                "put {} in the place of {}; etcd refuses the addition until the others have been connected for five seconds",
                self.name,
                join(
                    leaving.iter().map(|peer| if peer.name.is_empty() {
                        "an unstarted member"
                    } else {
                        &peer.name
                    }),
                    " and "
                )
            ),
        };
        Instruction {
            node: self.machine().name.to_string(),
            purpose,
            lines,
        }
    }

    /// With the files of a client on the model's node, or else the member's own.
    fn etcdctl(&self) -> String {
        let mut clients = self.machine().etcd_clients.iter().map(|user| &user.client);
        let client = clients
            .find(|client| client.credential.is_some())
            .unwrap_or(&self.model.dialler);
        let mut words = vec!["ETCDCTL_API=3 etcdctl".to_string()];
        words.extend(
            self.model
                .clients
                .advertised
                .first()
                .map(|url| format!("--endpoints={}", shell_word(&url.to_string()))),
        );
        words.extend(
            client
                .trust
                .file()
                .map(|pool| format!("--cacert={}", shell_word(pool.path()))),
        );
        if let Some(pair) = &client.credential {
            words.push(format!(
                "--cert={} --key={}",
                shell_word(pair.cert.path()),
                shell_word(pair.key.path())
            ));
        }
        words.join(" ")
    }

    /// Judges its links to its peers, as they would be if it ran with `flags`.
    fn add_verdict(&self, flags: &Flags, leaving: &[Peer], plan: &mut Plan) {
        let snapshot = self.once_joined(&plan.after, flags, leaving);
        let cluster = Cluster::derive(&snapshot);
        let analysis = Analysis::of_any(&cluster, &CheckOptions::at(self.options.at), None);
        let is_new = |node: usize| *cluster.machines[node].name == *self.name;
        let mut admitting = Vec::new();
        let mut worst = Verdict::Ok;
        let mut links = Vec::new();
        for (index, (link, judgement)) in analysis.links().enumerate() {
            let Some(server) = link.server().filter(|_| link.kind == LinkKind::EtcdPeer) else {
                continue;
            };
            if is_new(server.node) != is_new(link.client.node) {
                worst = worst.max(judgement.verdict());
                links.push(index);
                admitting
                    .extend(is_new(link.client.node).then(|| &cluster.machines[server.node].name));
            }
        }
        let (name, others) = (self.name, some_of(admitting));
        plan.notes.push(match worst {
            _ if links.is_empty() => format!("whether the other members will admit {name} cannot be told from their files"),
            Verdict::Ok => format!("by their files, {others} will admit {name}, and it will admit them"),
            Verdict::Unknown => format!("no file of {others} speaks against {name}, and DNS decides the rest"),
            Verdict::Fails => format!("{name} and the other members will not admit each other; mend that before you add it"),
        });
        for diagnostic in analysis.errors() {
            if links.iter().any(|index| diagnostic.links.contains(index)) {
                let mut finding = analysis.finding(diagnostic);
                finding.repairable = false;
                finding.fix = diagnostic.advice();
                if plan
                    .remaining
                    .iter()
                    .all(|known| known.message != finding.message)
                {
                    plan.remaining.push(finding);
                }
            }
        }
        plan.is_unadmitted = worst == Verdict::Fails;
    }

    fn once_joined(&self, after: &Snapshot, flags: &Flags, leaving: &[Peer]) -> Snapshot {
        let mut snapshot = after.clone();
        let is_leaving = |machine: &&Machine| {
            let mut members = machine.etcd.iter();
            *machine.name != *self.name
                && members.any(|member| leaving.iter().any(|peer| *peer.name == *member.name))
        };
        for machine in self.cluster.machines.iter().filter(is_leaving) {
            snapshot.nodes.retain(|node| node.name != machine.name);
        }
        for node in snapshot
            .nodes
            .iter_mut()
            .filter(|node| *node.name == *self.name)
        {
            node.facts.stated_by = Some(StatedBy::Command);
            node.facts.stated = vec![StatedProgram {
                executable: Component::Etcd.name().into(),
                arguments: flags
                    .iter()
                    .map(|(name, value)| format!("--{name}={value}"))
                    .collect(),
                working_directory: "/".into(),
                ..StatedProgram::default()
            }];
        }
        snapshot
    }
}
