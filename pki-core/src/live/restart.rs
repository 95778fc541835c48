//! Restarts what a change requires, in order, without taking away what the cluster needs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::exchange::Dialler;
use super::health::Health;
use super::reach::Reach;
use super::{LiveOptions, observe};
use crate::apply::{Locks, PARKING};
use crate::check::Analysis;
use crate::cluster::{Cluster, Launch, Program};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Kind;
use crate::plan::{Write, describe};
use crate::text::{join, shell_word};
use crate::{CheckOptions, LinkKind, Plan, Report, Rule, Severity, Sources, Time, Verdict};

/// A kubelet that was silent before may have other troubles, and nothing waits on its port.
const KUBELET_GRACE: Duration = Duration::from_secs(10);

/// How to restart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RestartOptions {
    /// A shell command to run on the node in place of kubepki's own way. `{component}` and `{node}` are filled in.
    pub command: Option<String>,
    /// How long to wait for one component to stop, and to become healthy. The default is three minutes.
    pub patience: Duration,
}

impl Default for RestartOptions {
    fn default() -> Self {
        RestartOptions { command: None, patience: Duration::from_secs(180) }
    }
}

/// Stops a plan that the running servers contradict: the CA that most files hold may be one that no process has loaded.
///
/// # Errors
/// If a server that will not restart would refuse a certificate that the plan gives to a client which works today.
pub fn confirm(plan: &Plan, sources: &Sources, options: &LiveOptions) -> Result<()> {
    if plan.is_empty() || !sources.handles.iter().any(|handle| handle.facts.is_live) {
        return Ok(());
    }
    let snapshot = sources.read()?;
    let (before, after) = (Cluster::derive(&snapshot), Cluster::derive(plan.result()));
    let (old, new) = (Reach::new(sources, &before, options.timeout), Reach::new(sources, &after, options.timeout));
    let readers = describe::readers(&after, &plan.writes);
    let issuer = |dialler: &Dialler| {
        (
            dialler.roots.clone(),
            dialler.pair.as_ref().map(|(chain, _)| (chain[0].issuer(), chain[0].authority_key_id().to_vec())),
        )
    };
    let links = before.links.iter().zip(&after.links).filter(|(link, later)| {
        link.weight.is_listed() && link.client.name == later.client.name && link.client.credential.is_some()
    });
    let untouched = links.filter(|(link, _)| {
        link.server()
            .is_some_and(|server| !readers.contains_key(&(server.program.kind, server.node, &*server.program.name)))
    });
    let changed: Vec<_> = untouched
        .filter_map(|(link, later)| Some((link, old.link(link)?, new.link(later)?)))
        .filter(|(_, was, is)| issuer(was) != issuer(is))
        .collect();
    let is_contradicted = |(_, was, is): &(_, Dialler, Dialler)| {
        was.get("/version").works()
            && Some(is.get("/version")).is_some_and(|later| later.was_answered() && !later.works())
    };
    match changed.iter().zip(sources.each(&changed, is_contradicted)).find(|(_, is_so)| *is_so) {
        Some(((link, was, _), _)) => Err(Error::refused(format!(
            "the running server at {} accepts {} on {} as it is, and would refuse it after this plan: its files hold a CA that it has not \
             loaded; see `kubepki check --live`, and name the right side with --trust",
            was.url.address(),
            link.client.name,
            before.machines[link.client.node].name
        ))),
        None => Ok(()),
    }
}

/// Applies a plan to running nodes, restarts what needs it, and ends with a live check. A component that was
/// silent before the change, for no PKI reason, is only a warning in that report.
///
/// # Errors
/// If a node is a copy, the plan cannot be applied, a restart would cost etcd its quorum, or a component does not come back.
pub fn apply_and_restart(
    plan: &Plan,
    sources: &Sources,
    restart: &RestartOptions,
    options: &LiveOptions,
) -> Result<Report> {
    carry_out(plan, &plan.writes, sources, restart, options)
}

/// `changed` are the files whose readers must restart.
pub(super) fn carry_out(
    plan: &Plan,
    changed: &[Write],
    sources: &Sources,
    restart: &RestartOptions,
    options: &LiveOptions,
) -> Result<Report> {
    if let Some(copy) = sources.handles.iter().find(|handle| !handle.facts.is_live) {
        return Err(Error::refused(format!(
            "{} is a copy, so nothing can be restarted: give ssh://HOST or an inventory, or run kubepki on the node",
            copy.name
        )));
    }
    let (snapshot, check) = (sources.read()?, CheckOptions::at(Time::now()));
    let (before, after) = (Cluster::derive(&snapshot), Cluster::derive(plan.result()));
    let (earlier, reach) =
        (Reach::new(sources, &before, options.timeout), Reach::new(sources, &after, options.timeout));
    let (analysis, readers) = (Analysis::new(&before, &check, None)?, describe::readers(&after, changed));
    let programs: Vec<_> = after
        .machines
        .iter()
        .flat_map(|machine| machine.programs.iter().map(|program| (machine.index, &**program)))
        .filter(|(_, program)| program.kind != Kind::EtcdClient)
        .collect();
    let has_pki_reason = |node: usize, program: &Program| {
        let is_upstream = |link: &crate::cluster::Link| {
            program.kind != Kind::Kubelet && matches!(link.kind, LinkKind::EtcdPeer | LinkKind::EtcdClient)
                || link.client.node == node
        };
        analysis
            .errors()
            .any(|draft| draft.node == node || draft.links.iter().any(|link| is_upstream(&before.links[*link])))
    };
    let component = |(node, program): &(usize, &'_ Program)| {
        let was_silent =
            before.machines.get(*node).is_none() || earlier.health(*node, program, Some(&reach)) == Health::Down;
        (was_silent, !was_silent || program.kind != Kind::Kubelet && has_pki_reason(*node, program))
    };
    let states = sources.each(&programs, component).into_iter().zip(&programs);
    let components: Vec<_> = states
        .map(|((was_silent, is_awaited), (node, program))| {
            let reader = readers.get(&(program.kind, *node, &*program.name));
            Component {
                node: *node,
                program,
                is_touched: reader.is_some(),
                must_restart: reader.is_some_and(|(_, must)| *must),
                was_silent,
                is_awaited,
            }
        })
        .collect();
    plan.apply(sources)?;
    let touched: BTreeMap<_, _> = components
        .iter()
        .filter(|own| own.is_touched)
        .filter_map(|own| Some((own.node, reach.handle(own.node)?)))
        .collect();
    let locks = Locks::take(sources, touched.into_values().collect())?;
    Restarter { reach: &reach, earlier: &earlier, restart, options }
        .run(&components)
        .map_err(|error| error.within("the files are changed, but"))?;
    drop(locks);

    options.say("checking the running cluster");
    let mut report = observe::check(sources, &sources.read()?, &CheckOptions::at(Time::now()), options)?;
    for own in components.iter().filter(|own| !own.is_awaited) {
        let is_about_it = |finding: &&mut crate::Finding| {
            finding.rule == Rule::Unreachable
                && finding.node == *after.machines[own.node].name
                && finding.message.starts_with(&format!("{} ", own.program.name))
        };
        for finding in report.findings.iter_mut().filter(is_about_it) {
            finding.severity = Severity::Warning;
            finding
                .evidence
                .push(crate::Fact::new("before", "it did not answer before the change either, and was not awaited"));
        }
    }
    report.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    Ok(report)
}

struct Component<'a> {
    node: usize,
    program: &'a Program,
    is_touched: bool,
    must_restart: bool,
    was_silent: bool,
    is_awaited: bool,
}

struct Restarter<'a> {
    reach: &'a Reach<'a>,
    earlier: &'a Reach<'a>,
    restart: &'a RestartOptions,
    options: &'a LiveOptions,
}

impl Restarter<'_> {
    fn run(&self, components: &[Component]) -> Result<()> {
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
        all.iter()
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
            old.is_empty()
                || Some(self.reach.processes(own.node, own.program))
                    .is_some_and(|now| old.iter().any(|pid| !now.contains(pid)))
        };
        match is_done {
            true if self.until(self.restart.patience, is_replaced) => Ok(()),
            true => Err(failed("the old process is still running")),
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

pub(super) fn require_healthy(report: &Report) -> Result<()> {
    match report.findings.iter().find(|finding| finding.severity == Severity::Error) {
        Some(first) => Err(Error::refused(format!(
            "the running cluster is not healthy ({} failing connections): {} on {}: {}",
            report.count_links(Verdict::Fails),
            first.rule,
            first.node,
            first.message
        ))),
        None => Ok(()),
    }
}
