//! Carries a schedule out. Each wave is worked out afresh, from the health that the one before left.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::process::until;
use super::situation::Situation;
use super::{LiveOptions, RestartOptions};
use crate::cluster::Launch;
use crate::config::path;
use crate::error::{Error, ErrorKind, Result};
use crate::home::DUE;
use crate::layout::Kind;
use crate::plan::schedule::{Cost, Health, Need, Scheduler, State, Step, Wave, schedule};
use crate::source::Op;
use crate::text::{join, shell_word};

/// As long as the kubelet gives a pod to end.
const GRACE: Duration = Duration::from_secs(30);
/// An API server that has closed its port waits up to a minute for watches that never end.
const DRAIN: Duration = Duration::from_secs(5);
/// A kubelet that started while no API server answered never stops a pod whose manifest is gone.
const KUBELET_REACTION: Duration = Duration::from_secs(10);
/// The kubelet's first back-off is ten seconds, and the later ones grow to five minutes.
const BACK_OFF: Duration = Duration::from_secs(15);

pub(super) struct Restarter<'a> {
    situation: &'a Situation<'a>,
    restart: &'a RestartOptions,
    options: &'a LiveOptions,
    /// The processes of each static pod that started before the files changed.
    stale: HashMap<usize, Vec<u32>>,
    /// When each node's kubelet was last restarted.
    kubelet_starts: Mutex<HashMap<usize, Instant>>,
}

impl<'a> Restarter<'a> {
    /// Call this once the files are written.
    pub fn new(situation: &'a Situation<'a>, restart: &'a RestartOptions, options: &'a LiveOptions) -> Result<Self> {
        let mut stale = HashMap::new();
        for (index, program) in situation.roster.programs.iter().enumerate() {
            if matches!(program.launch, Launch::StaticPod(_))
                && situation.roster.state.processes[index].need != Need::Nothing
            {
                stale.insert(index, situation.control(index)?.pids()?);
            }
        }
        Ok(Restarter { situation, restart, options, stale, kubelet_starts: Mutex::default() })
    }

    /// The state that the last wave left.
    pub fn run(&self) -> Result<State> {
        let mut state = self.situation.roster.state.clone();
        let mut accepted: Vec<Cost> = schedule(state.clone()).into_iter().flat_map(|wave| wave.costs).collect();
        accepted.extend(state.costs_already_paid());
        let mut scheduler = Scheduler::new(&state);
        let servers: Vec<usize> = (0..state.processes.len()).filter(|index| !scheduler.is_agent(*index)).collect();
        loop {
            let mut next = None;
            let surprise = |wave: &Option<Wave>| {
                wave.iter().flat_map(|wave| &wave.costs).copied().find(|cost| !accepted.contains(cost))
            };
            until(self.restart.patience / 3, || {
                self.situation.look_at(&servers, &mut state);
                next = scheduler.next(&state);
                Ok(surprise(&next).is_none())
            })?;
            if let Some(cost) = surprise(&next) {
                let names = next.iter().flat_map(|wave| &wave.renewed).map(|process| self.situation.name(*process));
                return Err(Error::refused(format!("{} must wait: {}", join(names, " and "), cost.warning())));
            }
            let Some(wave) = next else { break };
            self.carry_out(&wave, &state)?;
            self.clear_marks(&wave.renewed)?;
            scheduler.record(&wave, &mut state);
        }
        // What is still marked has recovered by itself, and reloads its files.
        let recovered = (0..state.processes.len()).filter(|index| state.processes[*index].need != Need::Nothing);
        self.clear_marks(&recovered.collect::<Vec<_>>())?;
        Ok(state)
    }

    fn carry_out(&self, wave: &Wave, state: &State) -> Result<()> {
        for cost in &wave.costs {
            self.options.say(&format!("warning: {}", cost.warning()));
        }
        let outcome = wave.steps.iter().try_for_each(|step| self.take(step, wave, state));
        // Whatever went wrong, no manifest stays parked.
        if let (Err(_), Some(Step::Hold(server))) = (&outcome, wave.steps.first()) {
            self.situation.control(*server)?.unpark()?;
        }
        outcome
    }

    fn take(&self, step: &Step, wave: &Wave, state: &State) -> Result<()> {
        let not_restarted = |process: usize, error: Error| {
            error.within(format!("{} could not be restarted", self.situation.name(process)))
        };
        match step {
            Step::Hold(server) => self.hold(*server).map_err(|error| not_restarted(*server, error)),
            Step::Release(server) => {
                self.options.say(&format!("starting {} again", self.situation.name(*server)));
                self.situation.control(*server)?.unpark().map_err(|error| not_restarted(*server, error))
            }
            Step::Restart(all) => self.each(all, |process| {
                let is_awaited = wave.awaited().any(|own| own == process);
                self.restart(process, state.processes[process].health, is_awaited)
                    .map_err(|error| not_restarted(process, error))
            }),
            Step::Await(all) => self.each(all, |process| self.await_health(process, state)),
        }
    }

    fn each(&self, processes: &[usize], work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        self.situation.observer.reach.sources.each(processes, |process| work(*process)).into_iter().collect()
    }

    fn hold(&self, server: usize) -> Result<()> {
        let control = self.situation.control(server)?;
        let Launch::StaticPod(manifest) = &control.program.launch else { return Ok(()) };
        self.options.say(&format!("holding {} down while its etcd restarts", self.situation.name(server)));
        let old = control.pids()?;
        control.park(manifest)?;
        if !until(KUBELET_REACTION, || Ok(self.situation.sight(server).health != Health::Serving))? {
            control.signal(&old, "TERM")?;
        }
        self.await_end(server, &old)
    }

    fn restart(&self, process: usize, health: Health, is_awaited: bool) -> Result<()> {
        let control = self.situation.control(process)?;
        let (machine, program) = (self.situation.roster.machine(process), control.program);
        self.options.say(&format!("restarting {}", self.situation.name(process)));
        let mut old = control.pids()?;
        let command = match (&self.restart.command, &program.launch) {
            (Some(command), _) => {
                command.replace("{component}", &shell_word(&program.name)).replace("{node}", &shell_word(&machine.name))
            }
            (_, Launch::StaticPod(_)) => {
                // One that the kubelet has started since the change has the new files.
                old.retain(|pid| self.stale.get(&process).is_none_or(|stale| stale.contains(pid)));
                control.signal(&old, "TERM")?;
                self.await_end(process, &old)?;
                return self.await_start(process, &old, health, is_awaited);
            }
            // Without a process to watch, only systemd knows when the old one is gone.
            (_, Launch::Unit(unit)) if old.is_empty() && health == Health::Serving => restart_unit(unit, ""),
            // A member without quorum never reports that it has started.
            (_, Launch::Unit(unit)) => restart_unit(unit, "--no-block "),
            (_, Launch::Command(command)) => command.clone(),
            (_, Launch::Unmanaged) => {
                return Err(Error::refused("nothing says how it is started; give --restart-command"));
            }
        };
        let limit = if is_awaited { self.restart.patience } else { self.restart.patience.min(GRACE) };
        if !control.run(&command, limit)? && (is_awaited || health.may_serve()) {
            return Err(late(format!("`{command}` has not ended"), limit));
        }
        if program.kind == Kind::Kubelet {
            self.kubelet_starts.lock().unwrap_or_else(PoisonError::into_inner).insert(machine.index, Instant::now());
        }
        if old.is_empty() {
            return Ok(());
        }
        // Another member on the same node may be among the old ones.
        if !until(self.restart.patience, || control.pids().map(|now| old.iter().any(|pid| !now.contains(pid))))? {
            return Err(late(format!("process {} still runs", join(&old, ", ")), self.restart.patience));
        }
        self.await_start(process, &old, health, is_awaited)
    }

    fn await_end(&self, process: usize, old: &[u32]) -> Result<()> {
        let control = self.situation.control(process)?;
        let has_ended = || control.is_any_running(old).map(|is_running| !is_running);
        let is_draining =
            || control.program.kind == Kind::ApiServer && self.situation.sight(process).health == Health::Down;
        until(GRACE, || Ok(has_ended()? || is_draining()))?;
        if !until(DRAIN, has_ended)? {
            control.signal(old, "KILL")?;
        }
        if until(self.restart.patience, has_ended)? {
            Ok(())
        } else {
            Err(late(format!("process {} still runs", join(old, ", ")), self.restart.patience))
        }
    }

    /// Where no port can be asked, a new process is the only sign that a component is back.
    fn await_start(&self, process: usize, old: &[u32], health: Health, is_awaited: bool) -> Result<()> {
        let control = self.situation.control(process)?;
        let must_start = is_awaited || health.may_serve();
        let limit = if must_start { self.restart.patience } else { self.restart.patience.min(GRACE) };
        // One that was failing is in a back-off already.
        let mut absence = Absence { allowed: if health.may_serve() { BACK_OFF } else { Duration::ZERO }, since: None };
        let has_started = until(limit, || {
            let pids = control.pids()?;
            self.end_back_off(process, absence.is_too_long(&pids))?;
            Ok(pids.iter().any(|pid| !old.contains(pid)))
        })?;
        if must_start && !has_started { Err(late("no new process has started".into(), limit)) } else { Ok(()) }
    }

    fn await_health(&self, process: usize, state: &State) -> Result<()> {
        let control = self.situation.control(process)?;
        let (mut absence, mut words) = (Absence { allowed: BACK_OFF, since: None }, String::new());
        let mut next_count = Instant::now() + BACK_OFF;
        let is_done = until(self.restart.patience, || {
            let sighting = self.situation.sight(process);
            if sighting.health == Health::Serving {
                return Ok(true);
            }
            words = sighting.words;
            self.end_back_off(process, absence.is_too_long(&control.pids()?))?;
            // A member that was down could not tell who the others are.
            if control.program.kind == Kind::Etcd
                && state.processes[process].health != Health::Serving
                && Instant::now() > next_count
            {
                next_count = Instant::now() + BACK_OFF;
                return Ok(self.waits_for_others(state));
            }
            Ok(false)
        })?;
        if is_done {
            return Ok(());
        }
        let (name, seconds) = (self.situation.name(process), self.restart.patience.as_secs());
        let message =
            format!("{name} does not serve after {seconds} s: it {words}; `kubepki check --live` reads its log");
        Err(Error::new(ErrorKind::Io, message))
    }

    fn waits_for_others(&self, state: &State) -> bool {
        let members: Vec<usize> =
            state.etcd.iter().flat_map(|etcd| &etcd.members).map(|member| member.process).collect();
        let mut now = state.clone();
        self.situation.look_at(&members, &mut now);
        now.waits_for_others()
    }

    /// The kubelet keeps a pod's back-off in memory only, and pods run on while it restarts.
    fn end_back_off(&self, process: usize, is_overdue: bool) -> Result<()> {
        let (machine, control) = (self.situation.roster.machine(process), self.situation.control(process)?);
        let kubelet = machine.kubelet.as_ref().map(|kubelet| &kubelet.server.program.launch);
        let (Launch::StaticPod(_), Some(Launch::Unit(unit))) = (&control.program.launch, kubelet) else {
            return Ok(());
        };
        let mut starts = self.kubelet_starts.lock().unwrap_or_else(PoisonError::into_inner);
        if !is_overdue
            || self.restart.command.is_some()
            || starts.get(&machine.index).is_some_and(|start| start.elapsed() < GRACE)
        {
            return Ok(());
        }
        starts.insert(machine.index, Instant::now());
        drop(starts);
        self.options.say(&format!(
            "restarting the kubelet on {}, which is slow to start {}",
            machine.name, control.program.name
        ));
        control.run(&restart_unit(unit, "--no-block "), GRACE).map(drop)
    }

    fn clear_marks(&self, processes: &[usize]) -> Result<()> {
        self.each(processes, |process| {
            let control = self.situation.control(process)?;
            control.handle.perform(&[Op::Remove(path::join(DUE, &control.program.name))])
        })
    }
}

/// How long a component has had no process.
struct Absence {
    allowed: Duration,
    since: Option<Instant>,
}

impl Absence {
    fn is_too_long(&mut self, pids: &[u32]) -> bool {
        if !pids.is_empty() {
            self.since = None;
            return false;
        }
        self.since.get_or_insert_with(Instant::now).elapsed() >= self.allowed
    }
}

fn restart_unit(unit: &str, flags: &str) -> String {
    format!("systemctl daemon-reload; systemctl restart {flags}{}", shell_word(unit))
}

fn late(what: String, limit: Duration) -> Error {
    Error::new(ErrorKind::Io, format!("{what} after {} s", limit.as_secs()))
}
