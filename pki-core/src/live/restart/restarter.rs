//! Stops and starts one component, and waits until it is back.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::process::{CommandEnd, Signal};
use super::running::RunningCluster;
use super::wait::{timed_out, wait_until};
use crate::cluster::Launch;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Component;
use crate::live::options::LiveOptions;
use crate::plan::restart_options::RestartOptions;
use crate::plan::schedule::{ClusterState, Health, Need};
use crate::text::{join, shell_word};

/// As long as the kubelet gives a pod to end.
const GRACE: Duration = Duration::from_secs(30);
/// The time before an API server is killed that has closed its port. It would wait a minute for watches that never end.
const DRAIN: Duration = Duration::from_secs(5);
/// The time for a kubelet to stop a pod whose manifest is gone. One that started while no API server answered never does.
const KUBELET_REACTION: Duration = Duration::from_secs(10);
/// The kubelet's first back-off is ten seconds, and the later ones grow to five minutes.
const BACK_OFF: Duration = Duration::from_secs(15);

pub(super) struct Restarter<'a> {
    pub cluster: &'a RunningCluster<'a>,
    pub restart: &'a RestartOptions,
    pub options: &'a LiveOptions,
    /// For each static pod that the change touches: the pids that started before the files changed.
    stale_pids: HashMap<usize, Vec<u32>>,
    /// By node: when its kubelet was last restarted.
    kubelet_starts: Mutex<HashMap<usize, Instant>>,
}

/// A process to restart, as its wave found it.
#[derive(Clone, Copy)]
pub(super) struct RestartTarget {
    pub process: usize,
    pub health: Health,
    /// The wave goes on to wait until it serves.
    pub is_awaited: bool,
}

impl RestartTarget {
    /// If not, it was failing and is not expected to recover, so a restart that takes too long is no error.
    fn must_come_back(self) -> bool {
        self.is_awaited || self.health.may_serve()
    }
}

impl<'a> Restarter<'a> {
    /// Call this once the files are written.
    pub fn new(
        cluster: &'a RunningCluster<'a>,
        restart: &'a RestartOptions,
        options: &'a LiveOptions,
    ) -> Result<Self> {
        let mut stale_pids = HashMap::new();
        for (process, program) in cluster.table.programs.iter().enumerate() {
            let is_touched = cluster.table.state.processes[process].need != Need::Nothing;
            if is_touched && matches!(program.launch, Launch::StaticPod(_)) {
                stale_pids.insert(process, cluster.control(process)?.pids()?);
            }
        }
        Ok(Restarter {
            cluster,
            restart,
            options,
            stale_pids,
            kubelet_starts: Mutex::default(),
        })
    }

    /// Stops an API server, and parks its manifest so that it stays down.
    pub fn hold(&self, server: usize) -> Result<()> {
        let control = self.cluster.control(server)?;
        let Launch::StaticPod(manifest) = &control.program.launch else {
            return Ok(());
        };
        let name = self.cluster.name(server);
        self.options
            .say(&format!("holding {name} down while its etcd restarts"));
        let old_pids = control.pids()?;
        control.park(manifest)?;
        let has_stopped_serving =
            || Ok(self.cluster.observe_process(server).health != Health::Serving);
        if !wait_until(KUBELET_REACTION, has_stopped_serving)? {
            control.signal(&old_pids, Signal::Term)?;
        }
        self.await_end(server, &old_pids)
    }

    pub fn restart(&self, target: RestartTarget) -> Result<()> {
        let control = self.cluster.control(target.process)?;
        let program = control.program;
        self.options
            .say(&format!("restarting {}", self.cluster.name(target.process)));
        let old_pids = control.pids()?;
        if let Some(template) = &self.restart.command {
            let node = &self.cluster.table.machine(target.process).name;
            return self.restart_by_command(
                target,
                &fill_in(template, &program.name, node),
                &old_pids,
            );
        }
        let command = match &program.launch {
            Launch::StaticPod(_) => return self.restart_static_pod(target, old_pids),
            // Without a process to watch, only systemd knows when the old one is gone.
            Launch::Unit(unit) if old_pids.is_empty() && target.health == Health::Serving => {
                restart_unit_and_wait(unit)
            }
            // A member without quorum never reports that it has started.
            Launch::Unit(unit) => restart_unit(unit),
            Launch::Command(command) => command.clone(),
            Launch::Unmanaged => {
                return Err(Error::refused(
                    "nothing says how it is started; give --restart-command",
                ));
            }
        };
        self.restart_by_command(target, &command, &old_pids)
    }

    /// Ends its process. The kubelet starts the next.
    fn restart_static_pod(&self, target: RestartTarget, mut old_pids: Vec<u32>) -> Result<()> {
        // One that the kubelet has started since the change has the new files.
        if let Some(stale) = self.stale_pids.get(&target.process) {
            old_pids.retain(|pid| stale.contains(pid));
        }
        self.cluster
            .control(target.process)?
            .signal(&old_pids, Signal::Term)?;
        self.await_end(target.process, &old_pids)?;
        self.await_start(target, &old_pids)
    }

    fn restart_by_command(
        &self,
        target: RestartTarget,
        command: &str,
        old_pids: &[u32],
    ) -> Result<()> {
        let control = self.cluster.control(target.process)?;
        let limit = if target.is_awaited {
            self.restart.patience
        } else {
            self.short_patience()
        };
        if control.run_command(command, limit)? == CommandEnd::TimedOut && target.must_come_back() {
            return Err(timed_out(&format!("`{command}` has not ended"), limit));
        }
        if control.program.kind == Component::Kubelet {
            let node = self.cluster.table.machine(target.process).index;
            self.kubelet_starts().insert(node, Instant::now());
        }
        if old_pids.is_empty() {
            return Ok(());
        }
        // Another member on the same node may be among the old pids, so only one of them has to end.
        let has_one_ended = || {
            let pids = control.pids()?;
            Ok(old_pids.iter().any(|pid| !pids.contains(pid)))
        };
        if !wait_until(self.restart.patience, has_one_ended)? {
            return Err(self.still_runs(old_pids));
        }
        self.await_start(target, old_pids)
    }

    /// Waits for processes that were told to end, and kills those that take too long.
    fn await_end(&self, process: usize, old_pids: &[u32]) -> Result<()> {
        let control = self.cluster.control(process)?;
        let has_ended = || Ok(control.still_running(old_pids)?.is_empty());
        let is_draining = || {
            control.program.kind == Component::ApiServer
                && self.cluster.observe_process(process).health == Health::Down
        };
        wait_until(GRACE, || Ok(has_ended()? || is_draining()))?;
        if !wait_until(DRAIN, has_ended)? {
            control.signal(old_pids, Signal::Kill)?;
        }
        if !wait_until(self.restart.patience, has_ended)? {
            return Err(self.still_runs(old_pids));
        }
        Ok(())
    }

    /// Where no port can be asked, a new process is the only sign that a component is back.
    fn await_start(&self, target: RestartTarget, old_pids: &[u32]) -> Result<()> {
        let control = self.cluster.control(target.process)?;
        let limit = if target.must_come_back() {
            self.restart.patience
        } else {
            self.short_patience()
        };
        // One that was failing is in a back-off already.
        let mut downtime = Downtime::allowing(if target.health.may_serve() {
            BACK_OFF
        } else {
            Duration::ZERO
        });
        let has_started = wait_until(limit, || {
            let pids = control.pids()?;
            if downtime.is_exceeded(&pids) {
                self.end_back_off(target.process)?;
            }
            Ok(pids.iter().any(|pid| !old_pids.contains(pid)))
        })?;
        if !has_started && target.must_come_back() {
            return Err(timed_out("no new process has started", limit));
        }
        Ok(())
    }

    /// `state` is the one from before the wave.
    pub fn await_health(&self, process: usize, state: &ClusterState) -> Result<()> {
        let control = self.cluster.control(process)?;
        // A member that was down could not tell who the others are, so it may yet turn out to wait for them.
        let may_lack_peers = control.program.kind == Component::Etcd
            && state.processes[process].health != Health::Serving;
        let mut next_peer_count = Instant::now() + BACK_OFF;
        let mut downtime = Downtime::allowing(BACK_OFF);
        let mut last_seen = String::new();
        let is_done = wait_until(self.restart.patience, || {
            let observation = self.cluster.observe_process(process);
            let has_old_address = self.has_old_address(process)?;
            if observation.health == Health::Serving && !has_old_address {
                return Ok(true);
            }
            last_seen = observation.description;
            let mut pids = control.pids()?;
            if has_old_address {
                last_seen = "still runs with the old address".into();
                pids.clear();
            }
            if downtime.is_exceeded(&pids) {
                self.end_back_off(process)?;
            }
            if may_lack_peers && Instant::now() > next_peer_count {
                next_peer_count = Instant::now() + BACK_OFF;
                return Ok(self.waits_for_others(state));
            }
            Ok(false)
        })?;
        if is_done {
            return Ok(());
        }
        let name = self.cluster.name(process);
        let seconds = self.restart.patience.as_secs();
        let message = format!(
            "{name} does not serve after {seconds} s: it {last_seen}; `kubepki check --live` reads its log"
        );
        Err(Error::new(ErrorKind::Io, message))
    }

    /// A kubelet may start a pod again from the manifest that it had, and take up the new one at any later time.
    fn has_old_address(&self, process: usize) -> Result<bool> {
        let control = self.cluster.control(process)?;
        let (Some(moved), Launch::StaticPod(_)) = (self.cluster.moved, &control.program.launch)
        else {
            return Ok(false);
        };
        if control
            .program
            .settings
            .iter()
            .any(|(_, value)| moved.is_in(&value.text))
        {
            return Ok(false);
        }
        let script = format!(
            "for pid in {}; do tr '\\0' ' ' </proc/$pid/cmdline; done",
            join(control.pids()?, " ")
        );
        Ok(moved.is_in(&control.store.shell(&script)?.printed))
    }

    /// Whether etcd now turns out to need members on nodes that were not given.
    fn waits_for_others(&self, state: &ClusterState) -> bool {
        let members = state.etcd.iter().flat_map(|etcd| &etcd.members);
        let processes: Vec<usize> = members.map(|member| member.process).collect();
        let mut now = state.clone();
        self.cluster.refresh(&processes, &mut now);
        now.waits_for_others()
    }

    /// Restarts the kubelet of a static pod. It keeps a pod's back-off in memory only, and pods run on while it restarts.
    fn end_back_off(&self, process: usize) -> Result<()> {
        let control = self.cluster.control(process)?;
        let machine = self.cluster.table.machine(process);
        if self.restart.command.is_some() || !matches!(control.program.launch, Launch::StaticPod(_))
        {
            return Ok(());
        }
        let Some(kubelet) = &machine.kubelet else {
            return Ok(());
        };
        let Launch::Unit(unit) = &kubelet.server.program.launch else {
            return Ok(());
        };
        if !self.claim_kubelet_restart(machine.index) {
            return Ok(());
        }
        self.options.say(&format!(
            "restarting the kubelet on {}, which is slow to start {}",
            machine.name, control.program.name
        ));
        control.run_command(&restart_unit(unit), GRACE)?;
        Ok(())
    }

    /// False if the node's kubelet has just been restarted, perhaps for another of its pods.
    fn claim_kubelet_restart(&self, node: usize) -> bool {
        let mut starts = self.kubelet_starts();
        if starts
            .get(&node)
            .is_some_and(|start| start.elapsed() < GRACE)
        {
            return false;
        }
        starts.insert(node, Instant::now());
        true
    }

    fn kubelet_starts(&self) -> MutexGuard<'_, HashMap<usize, Instant>> {
        self.kubelet_starts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn short_patience(&self) -> Duration {
        self.restart.patience.min(GRACE)
    }

    fn still_runs(&self, pids: &[u32]) -> Error {
        let what = format!("process {} still runs", join(pids, ", "));
        timed_out(&what, self.restart.patience)
    }
}

/// How long a component has had no process.
struct Downtime {
    allowed: Duration,
    since: Option<Instant>,
}

impl Downtime {
    fn allowing(allowed: Duration) -> Downtime {
        Downtime {
            allowed,
            since: None,
        }
    }

    /// `pids` are the component's processes now.
    fn is_exceeded(&mut self, pids: &[u32]) -> bool {
        if !pids.is_empty() {
            self.since = None;
            return false;
        }
        self.since.get_or_insert_with(Instant::now).elapsed() >= self.allowed
    }
}

/// The user's restart command, for one component.
fn fill_in(template: &str, component: &str, node: &str) -> String {
    template
        .replace("{component}", &shell_word(component))
        .replace("{node}", &shell_word(node))
}

fn restart_unit(unit: &str) -> String {
    format!(
        "systemctl daemon-reload; systemctl restart --no-block {}",
        shell_word(unit)
    )
}

fn restart_unit_and_wait(unit: &str) -> String {
    format!(
        "systemctl daemon-reload; systemctl restart {}",
        shell_word(unit)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_quoted_in_the_users_command() {
        assert_eq!(
            fill_in("kick {component} {node}", "etcd", "a b"),
            "kick etcd 'a b'"
        );
    }

    #[test]
    fn downtime_starts_again_whenever_a_process_is_seen() {
        let mut downtime = Downtime::allowing(Duration::from_secs(1));
        downtime.since = Instant::now().checked_sub(Duration::from_secs(2));
        assert!(downtime.is_exceeded(&[]));
        assert!(!downtime.is_exceeded(&[7]));
        assert_eq!(downtime.since, None);
    }
}
