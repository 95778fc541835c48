//! Restarts components in order, without taking away what the cluster needs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::exchange::Dialler;
use super::health::Health;
use super::reach::Reach;
use super::{LiveOptions, RestartOptions};
use crate::LinkKind;
use crate::apply::PARKING;
use crate::cluster::{Launch, Program};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Kind;
use crate::text::{join, shell_word};

/// A kubelet that was silent before may have other troubles, and nothing waits on its port.
const KUBELET_GRACE: Duration = Duration::from_secs(10);

pub(super) struct Component<'a> {
    pub node: usize,
    pub program: &'a Program,
    pub is_touched: bool,
    pub must_restart: bool,
    pub was_silent: bool,
    pub is_awaited: bool,
}

pub(super) struct Restarter<'a> {
    pub reach: &'a Reach<'a>,
    pub earlier: &'a Reach<'a>,
    pub restart: &'a RestartOptions,
    pub options: &'a LiveOptions,
}

impl Restarter<'_> {
    /// Refuses, before anything is written, what could only end half done or take a sound etcd down.
    pub fn require_possible(&self, components: &[Component]) -> Result<()> {
        for own in components.iter().filter(|own| own.is_touched) {
            let (is_etcd, machine) = (own.program.kind == Kind::Etcd, &self.reach.cluster.machines[own.node]);
            let is_due = own.must_restart || is_etcd && self.needs_restart(own, components);
            let is_ours = is_due && self.restart.command.is_none();
            let has_twin = machine.problems.iter().any(|problem| {
                problem.detail == "duplicate-pod" && own.program.launch == Launch::StaticPod(problem.path.clone())
            });
            let why = if is_ours && own.program.launch == Launch::Unmanaged {
                "nothing says how it is started; give --restart-command"
            } else if is_ours && has_twin {
                "two manifests define its pod; move one away"
            } else if is_etcd
                && is_due
                && self.peer_links(own).count() == 1
                && self.earlier.health(own.node, own.program, Some(self.reach)) == Health::Serving
            {
                "it is one of two members, and quorum needs both; apply without --restart, and restart them when a pause suits you"
            } else if is_etcd
                && !own.is_awaited
                && !self.reach.connects_from(own.node)
                && !self.reach.processes(own.node, own.program).is_empty()
            {
                "it runs, and cannot be reached from here to see whether it serves; let ssh forward ports, or apply without --restart"
            } else {
                continue;
            };
            return Err(Error::refused(format!(
                "nothing is changed, since {} could not be restarted safely: {why}",
                self.name(own)
            )));
        }
        Ok(())
    }

    pub fn run(&self, components: &[Component]) -> Result<()> {
        let of_kind = |kind| components.iter().filter(move |own| own.program.kind == kind).collect::<Vec<_>>();
        // No static pod moves without its kubelet. Pods go on running while a kubelet restarts.
        let kubelets: Vec<_> = of_kind(Kind::Kubelet)
            .into_iter()
            .filter(|own| own.must_restart && !self.shares_process(own, components))
            .collect();
        self.together(&kubelets)?;
        let mut clusters: BTreeMap<usize, Vec<&Component>> = BTreeMap::new();
        of_kind(Kind::Etcd).into_iter().for_each(|member| {
            clusters
                .entry(self.peer_links(member).next().map_or(member.node, |link| link.group))
                .or_default()
                .push(member)
        });
        let mut restarted = Vec::new();
        for members in clusters.values() {
            restarted.extend(self.etcd(members, components)?);
        }
        for kind in [Kind::ApiServer, Kind::ControllerManager, Kind::Scheduler, Kind::Proxy] {
            let mut all = of_kind(kind);
            // Those that are down go first, so that the last one serving is never the first to go.
            all.sort_by_cached_key(|own| self.health(own));
            for own in all {
                let is_done = restarted.iter().any(|other: &&Component| is_same_process(other, own));
                if !is_done
                    && (self.needs_restart(own, components) || own.is_touched && self.health(own) < Health::Serving)
                {
                    self.together(&[own])?;
                    restarted.push(own);
                } else {
                    self.wait(own)?;
                }
            }
        }
        Ok(())
    }

    /// k3s runs everything in one process, which must restart as carefully as its etcd.
    fn shares_process(&self, own: &Component, all: &[Component]) -> bool {
        self.reach.cluster.machines[own.node].is_control_plane()
            && all
                .iter()
                .any(|other| matches!(other.program.kind, Kind::Etcd | Kind::ApiServer) && is_same_process(other, own))
    }

    fn needs_restart(&self, own: &Component, all: &[Component]) -> bool {
        own.must_restart || all.iter().any(|other| other.must_restart && is_same_process(other, own))
    }

    fn peer_links<'l>(&'l self, member: &'l Component) -> impl Iterator<Item = &'l crate::cluster::Link> {
        self.reach.cluster.links.iter().filter(|link| {
            link.kind == LinkKind::EtcdPeer
                && link.weight.is_listed()
                && link.client.node == member.node
                && link.client.name == member.program.name
        })
    }

    fn etcd<'c>(&self, members: &[&'c Component<'c>], all: &[Component]) -> Result<Vec<&'c Component<'c>>> {
        let (serving, ailing): (Vec<&Component>, Vec<&Component>) =
            members.iter().partition(|member| self.health(member) >= Health::Serving);
        let due: Vec<_> = ailing.iter().copied().filter(|member| member.is_touched).collect();
        // These serve nobody, so nothing is lost by restarting them at once; without quorum, none could be awaited alone.
        self.reach.sources.each(&due, |member| self.bounce(member)).into_iter().collect::<Result<()>>()?;
        let rolling: Vec<_> = serving.into_iter().filter(|member| self.needs_restart(member, all)).collect();
        let is_alone_of_many =
            self.peer_links(members[0]).any(|link| link.server().is_none()) && ailing.len() == members.len();
        if is_alone_of_many {
            self.options.say("etcd has no quorum yet; it will form once the other members are repaired too");
            return Ok(due);
        }
        ailing.iter().try_for_each(|member| self.wait(member))?;
        for member in &rolling {
            self.require_quorum_without(member, members)?;
            self.together(&[member])?;
        }
        Ok([due, rolling].concat())
    }

    fn require_quorum_without(&self, member: &Component, members: &[&Component]) -> Result<()> {
        let unseen: Vec<_> = self
            .peer_links(member)
            .filter(|link| link.server().is_none())
            .filter_map(|link| link.dial.as_ref())
            .collect();
        let answers = |url: &crate::config::url::Url| {
            self.reach
                .local_port(member.node, url.port)
                .is_some_and(|own| Dialler { url: url.clone(), ..own }.get("/version").was_answered())
        };
        let (size, deadline) = (members.len() + unseen.len(), Instant::now() + self.restart.patience / 6);
        loop {
            let serving = members
                .iter()
                .filter(|other| other.node != member.node && self.health(other) == Health::Serving)
                .count();
            let others = serving + unseen.iter().filter(|dial| answers(&dial.url)).count();
            // A lone member has no quorum to keep: its restart is the price of the change.
            if size == 1 || others > size / 2 {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(Error::refused(format!(
                    "{} is not restarted, since only {others} of the other {} members serve and quorum needs it",
                    self.name(member),
                    size - 1
                )));
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    fn together(&self, components: &[&Component]) -> Result<()> {
        self.reach.sources.each(components, |own| self.bounce(own).and_then(|()| self.wait(own))).into_iter().collect()
    }

    fn bounce(&self, own: &Component) -> Result<()> {
        let failed =
            |why: &str| Error::new(ErrorKind::Io, format!("{} could not be restarted: {}", self.name(own), why.trim()));
        let (node, old) = (&self.reach.cluster.machines[own.node].name, self.reach.processes(own.node, own.program));
        let script = match (&self.restart.command, &own.program.launch) {
            (Some(command), _) => {
                command.replace("{component}", &shell_word(&own.program.name)).replace("{node}", &shell_word(node))
            }
            // A member without quorum never reports that it has started, so systemd is not waited for.
            (_, Launch::Unit(unit)) => {
                format!("systemctl daemon-reload; systemctl restart --no-block {}", shell_word(unit))
            }
            (_, Launch::StaticPod(manifest)) => format!(
                "{PARKING}\nk_bounce {} {} {}",
                shell_word(manifest),
                self.restart.patience.as_secs(),
                join(&old, " ")
            ),
            (_, Launch::Command(command)) => command.clone(),
            (_, Launch::Unmanaged) => return Err(failed("nothing says how it is started; give --restart-command")),
        };
        self.options.say(&format!("restarting {}", self.name(own)));
        let (is_done, printed) =
            self.reach.handle(own.node).ok_or_else(|| failed("its node cannot be reached"))?.shell(&script)?;
        let is_replaced = || {
            let now = self.reach.processes(own.node, own.program);
            // Where no port can be asked, a new process is the only sign that it is back.
            let is_back = || now.iter().any(|pid| !old.contains(pid)) || self.health(own) != Health::Unknown;
            old.is_empty() || old.iter().any(|pid| !now.contains(pid)) && is_back()
        };
        match is_done {
            true if self.until(self.restart.patience, is_replaced) => Ok(()),
            true => Err(failed("no new process has taken the place of the old one")),
            false => Err(failed(&printed)),
        }
    }

    fn wait(&self, own: &Component) -> Result<()> {
        let is_serving = || self.health(own) >= Health::Serving;
        let has_quorum = || {
            self.reach.cluster.links.iter().all(|link| link.kind != LinkKind::EtcdPeer || link.server().is_some())
                || !own.was_silent
        };
        if own.is_awaited && (has_quorum() || own.program.kind == Kind::Etcd) {
            let late = || {
                Error::new(
                    ErrorKind::Io,
                    format!(
                        "{} is not healthy after {} s; `kubepki check --live` reads its log",
                        self.name(own),
                        self.restart.patience.as_secs()
                    ),
                )
            };
            return self.until(self.restart.patience, is_serving).then_some(()).ok_or_else(late);
        }
        if own.is_touched
            && !self.until(
                if self.reach.processes(own.node, own.program).is_empty() { Duration::ZERO } else { KUBELET_GRACE },
                is_serving,
            )
        {
            self.options.say(&format!(
                "warning: {} did not answer before the change either, and is not awaited",
                self.name(own)
            ));
        }
        Ok(())
    }

    fn until(&self, patience: Duration, holds: impl Fn() -> bool) -> bool {
        let deadline = Instant::now() + patience;
        while !holds() {
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(300));
        }
        true
    }

    fn health(&self, own: &Component) -> Health {
        self.reach.health(own.node, own.program, Some(self.earlier))
    }

    fn name(&self, own: &Component) -> String {
        format!("{} on {}", own.program.name, self.reach.cluster.machines[own.node].name)
    }
}

fn is_same_process(one: &Component, other: &Component) -> bool {
    one.node == other.node
        && matches!(one.program.launch, Launch::Command(_))
        && one.program.launch == other.program.launch
}
