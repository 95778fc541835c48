//! Drives a CA rotation: plan a step, apply it, restart, confirm, and only then go on.

use std::process::Stdio;

use super::clearance::{Clearance, require_unmanaged};
use super::exchange::Dialler;
use super::reach::Reach;
use super::restart::{self, RestartOptions};
use super::{LiveOptions, etcd};
use crate::check::Analysis;
use crate::cluster::{Cluster, Holds};
use crate::error::{Error, Result};
use crate::holders::Holder;
use crate::home::{HOME, ROTATION, ROTATION_RESTARTED};
use crate::layout::Kind;
use crate::plan::rotate::{Rotation, RotationStep, require_fit};
use crate::plan::unseen::unseen_members;
use crate::plan::{State, Write};
use crate::snapshot::{Content, Entry};
use crate::source::Op;
use crate::text::{count, join, some_of};
use crate::{
    Certificate, CheckOptions, Finding, Operation, Plan, PrivateKey, Realm, Report, Rule, Severity, Snapshot, Sources,
    Time, Verdict,
};

const SNAPSHOT_FILE: &str = "/var/lib/kubepki/etcd-before-rotation.db";

/// What to rotate. A rotation that is under way keeps the choices with which it began.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RotateOptions {
    /// The CAs to replace. The default is all three.
    pub realms: Vec<Realm>,
    successors: Vec<(Realm, Certificate, PrivateKey)>,
    /// Pause after this step.
    pub until: Option<RotationStep>,
    /// Replace the service-account key too.
    pub service_account: bool,
    /// Replace the service-account key and the key of every leaf under these CAs, and take identities from roles.
    pub compromised: bool,
    /// Go on although a node was not given, the API cannot be read, or something still needs the old CA or token key.
    pub force: bool,
    /// How to restart.
    pub restart: RestartOptions,
}

impl Default for RotateOptions {
    fn default() -> Self {
        let (realms, restart) = (vec![Realm::Etcd, Realm::Kubernetes, Realm::FrontProxy], RestartOptions::default());
        RotateOptions {
            realms,
            successors: Vec::new(),
            until: None,
            service_account: false,
            compromised: false,
            force: false,
            restart,
        }
    }
}

impl RotateOptions {
    /// Supplies the CA that is to take over `realm`. The others are made.
    pub fn add_successor(&mut self, realm: Realm, certificate: Certificate, key: PrivateKey) {
        self.successors.push((realm, certificate, key));
    }
}

/// How far a rotation has got.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[cfg_attr(feature = "unstable", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RotationReport {
    /// The steps that were planned, or carried out.
    pub steps: Vec<Plan>,
    /// Whether the old CAs are gone.
    pub finished: bool,
    /// Pods that know only the old CA, if they stopped the rotation.
    pub old_pods: Vec<String>,
    /// Token Secrets that only the old service-account key verifies, if they stopped the rotation.
    pub old_tokens: Vec<String>,
    /// Whatever else the next step would cut off, if it stopped the rotation.
    pub holders: Vec<Holder>,
    /// What else a person should know or do.
    pub notes: Vec<String>,
}

impl RotationReport {
    /// Whether the rotation waits for a person to update what `old_pods`, `old_tokens` or `holders` list.
    pub fn is_stopped(&self) -> bool {
        !self.old_pods.is_empty() || !self.old_tokens.is_empty() || !self.holders.is_empty()
    }

    pub(super) fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn add_list(&mut self, what: &str, names: &[String]) {
        if !names.is_empty() {
            self.add_note(format!("{what}: {}", join(names, ", ")));
        }
    }
}

fn prepare(snapshot: &Snapshot, options: &RotateOptions) -> Result<(Rotation, bool)> {
    let cluster = Cluster::derive(snapshot);
    let under_way = Rotation::under_way(snapshot);
    // Before the check for errors, whose advice to repair would be wrong for an owner's files.
    if under_way.is_none() {
        require_unmanaged(&cluster, None)?;
    }
    let analysis = Analysis::new(&cluster, &CheckOptions::at(Time::now()), None)?;
    require_fit(&analysis)?;
    let has_tokens = options.service_account || options.compromised;
    if let Some(rotation) = under_way {
        let is_known = |(_, own, _): &(_, Certificate, _)| rotation.pairs.iter().any(|(_, new, _)| new == own);
        if has_tokens && rotation.token.is_none()
            || options.compromised && !rotation.is_compromised
            || !options.successors.iter().all(is_known)
        {
            return Err(Error::refused(
                "a rotation with other choices is under way; finish it without these, then start another",
            ));
        }
        return Ok((rotation, true));
    }
    Ok((
        Rotation {
            is_compromised: options.compromised,
            ..Rotation::begin(&analysis, &options.realms, &options.successors, has_tokens)?
        },
        false,
    ))
}

/// The steps that are left, each proven in memory. Nothing is written, and no connection is made.
///
/// # Errors
/// If something else owns the CAs, the cluster has errors, a node is missing, or a step would break a link while only some nodes have restarted.
pub fn plan_rotation(snapshot: &Snapshot, options: &RotateOptions) -> Result<RotationReport> {
    let mut planned = steps(snapshot, &prepare(snapshot, options)?.0, options)?;
    let unseen = unseen_members(&Cluster::derive(snapshot));
    if !unseen.is_empty() {
        planned.add_note(format!(
            "the settings name {}, which was not given; the rotation starts only if etcd lists no such member",
            some_of(unseen)
        ));
    }
    Ok(planned)
}

fn steps(snapshot: &Snapshot, rotation: &Rotation, options: &RotateOptions) -> Result<RotationReport> {
    let (mut planned, mut last) = (RotationReport::default(), None);
    loop {
        let state = planned.steps.last().map_or(snapshot, Plan::snapshot_after);
        let Some(step) =
            rotation.next_step(&Cluster::derive(state)).filter(|step| options.until.is_none_or(|until| *step <= until))
        else {
            return Ok(planned);
        };
        let plan = rotation.plan(state, Some(step), Time::now())?;
        if last.replace(step) >= Some(step) {
            return Err(Error::refused(format!("the step {step} cannot be completed: {}", join(&plan.notes, "; "))));
        }
        planned.steps.push(plan);
    }
}

/// Replaces the CAs of a running cluster, or resumes doing so.
///
/// ```no_run
/// # let sources = pki_core::Sources::new();
/// use pki_core::live::{RotateOptions, rotate};
///
/// let mut options = RotateOptions::default();
/// options.realms = vec![pki_core::Realm::Etcd];
/// println!("finished: {}", rotate(&sources, &options, &Default::default())?.finished);
/// # Ok::<(), pki_core::Error>(())
/// ```
///
/// # Errors
/// As [`plan_rotation`]; and if the API cannot be read, a write or a restart fails, or the cluster is not healthy after a step. Calling it again resumes.
pub fn rotate(sources: &Sources, options: &RotateOptions, live: &LiveOptions) -> Result<RotationReport> {
    crate::recover(sources)?.iter().for_each(|recovery| live.say(&recovery.to_string()));
    if let Some(copy) = sources.handles.iter().find(|handle| !handle.facts.is_live) {
        return Err(Error::refused(format!(
            "{} is a copy; a rotation needs running nodes. For files alone, use `repair --new-ca`",
            copy.name
        )));
    }
    let snapshot = sources.read()?;
    let (rotation, is_resumed) = prepare(&snapshot, options)?;
    // Every step is proven before the first is taken.
    steps(&snapshot, &rotation, options)?;
    let driver = Driver { sources, options, live, rotation: &rotation };
    if is_resumed {
        driver.catch_up(&snapshot)?
    } else {
        driver.begin(&snapshot)?
    }
    let mut outcome = RotationReport::default();
    match driver.take_steps(&mut outcome) {
        Ok(()) => Ok(outcome),
        Err(error) if outcome.steps.is_empty() => Err(error),
        Err(error) => Err(error.after_writing()),
    }
}

struct Driver<'a> {
    sources: &'a Sources,
    options: &'a RotateOptions,
    live: &'a LiveOptions,
    rotation: &'a Rotation,
}

impl Driver<'_> {
    /// Goes on until the rotation is finished, paused or stopped. A step enters `outcome` once it is written.
    fn take_steps(&self, outcome: &mut RotationReport) -> Result<()> {
        loop {
            let snapshot = self.sources.read()?;
            let cluster = Cluster::derive(&snapshot);
            let reach = Reach::new(self.sources, &cluster, self.live.timeout);
            let next = self.rotation.next_step(&cluster);
            if !self.clearance(&reach).allows(next, outcome)? {
                return Ok(());
            }
            let plan = self.rotation.plan(&snapshot, next, Time::now())?;
            let Some(step) = next else {
                plan.apply(self.sources)?;
                outcome.add_note(
                    "kubeconfigs in people's hands, and clients outside these nodes, need the new CA and new \
                     certificates: `kubepki issue --user`"
                        .into(),
                );
                outcome.finished = true;
                return Ok(());
            };
            self.live.say(&format!("step {step}: {}", count(plan.changes.len(), "file")));
            self.mark(None)?;
            let report = restart::carry_out(&plan, &plan.writes, self.sources, &self.options.restart, self.live)?;
            for note in &plan.notes {
                outcome.add_note(note.clone());
            }
            outcome.steps.push(plan);
            require_healthy(&report)?;
            self.mark(Some(step))?;
        }
    }

    fn begin(&self, snapshot: &Snapshot) -> Result<()> {
        require_healthy(&super::check(self.sources, snapshot, &CheckOptions::at(Time::now()), self.live)?)?;
        let cluster = Cluster::derive(snapshot);
        let reach = Reach::new(self.sources, &cluster, self.live.timeout);
        self.clearance(&reach).require_start()?;
        let Some(server) =
            cluster.machines.iter().flat_map(|machine| &machine.etcd).map(|member| &member.clients).next()
        else {
            return Ok(());
        };
        let failed = |why: &dyn std::fmt::Display| Error::io("cannot save an etcd snapshot", why);
        let (handle, dialler) =
            reach.handle(server.node).zip(reach.server(server)).ok_or_else(|| failed(&"no member can be reached"))?;
        let mut writer = handle
            .piped(&format!("umask 077; mkdir -p {HOME} && cat >{SNAPSHOT_FILE}.new"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .map_err(|why| failed(&why))?;
        let dialler = Dialler { pair: reach.pairs_for(server).into_iter().next(), ..dialler };
        let streamed = writer
            .stdin
            .take()
            .map(|mut input| etcd::snapshot(&dialler, self.options.restart.patience * 10, &mut input));
        let is_written = writer.wait().is_ok_and(|status| status.success());
        streamed
            .transpose()
            .map_err(|why| failed(&why))?
            .filter(|()| is_written)
            .ok_or_else(|| failed(&"the node could not write it"))?;
        handle.perform(&[Op::Rename(format!("{SNAPSHOT_FILE}.new"), SNAPSHOT_FILE.into())])?;
        self.live.say(&format!("saved an etcd snapshot as {}:{SNAPSHOT_FILE}", handle.name));
        Ok(())
    }

    /// The files show which step was written, not whether everyone has restarted since. This records that.
    fn mark(&self, done: Option<RotationStep>) -> Result<()> {
        let path = ROTATION_RESTARTED.to_string();
        let op = match done {
            Some(step) => Op::Create { path, content: Content::new(step.to_string()), stat: None, label_from: None },
            None => Op::Remove(path),
        };
        let keepers = self
            .sources
            .each(&self.sources.handles, |handle| handle.entry(ROTATION).map(|entry| !matches!(entry, Entry::Absent)));
        self.sources
            .handles
            .iter()
            .zip(keepers)
            .try_for_each(|(handle, keeps)| if keeps? { handle.perform(std::slice::from_ref(&op)) } else { Ok(()) })
    }

    fn catch_up(&self, snapshot: &Snapshot) -> Result<()> {
        let cluster = Cluster::derive(snapshot);
        let last = match self.rotation.next_step(&cluster) {
            Some(RotationStep::TrustBoth) => return Ok(()),
            Some(RotationStep::Reissue) => RotationStep::TrustBoth,
            Some(RotationStep::DropOld) => RotationStep::Reissue,
            None => RotationStep::DropOld,
        };
        if snapshot
            .nodes
            .iter()
            .any(|node| node.file(ROTATION_RESTARTED).is_some_and(|file| file.content.text() == last.to_string()))
        {
            return Ok(());
        }
        self.live.say(&format!("resuming: the restarts of step {last} may not have finished"));
        let is_new =
            |cert: &Certificate| self.rotation.pairs.iter().any(|(_, new, _)| cert == new || cert.is_issued_by(new));
        let has_token_key = |file: &crate::cluster::FileUse| {
            matches!(file.holds, Holds::Key | Holds::PublicKeys)
                && self.rotation.token.as_ref().is_some_and(|(_, key)| file.public_keys().contains(key.public_key()))
        };
        let affected = cluster.files().filter(|file| file.material.certificates().any(is_new) || has_token_key(file));
        let changed: Vec<_> = affected
            .map(|file| Write {
                node: cluster.machines[file.node].name.clone(),
                path: file.real.clone(),
                old: State::Absent,
                new: State::Absent,
            })
            .collect();
        let nothing = Plan::of_writes(snapshot, Operation::RotateCa, "", Vec::new());
        require_healthy(&restart::carry_out(&nothing, &changed, self.sources, &self.options.restart, self.live)?)?;
        self.mark(Some(last))
    }

    fn clearance<'a>(&'a self, reach: &'a Reach<'a>) -> Clearance<'a> {
        Clearance { reach, rotation: self.rotation, options: self.options, live: self.live }
    }
}

/// A kubelet that cannot be reached from here is no reason to keep an old CA.
fn require_healthy(report: &Report) -> Result<()> {
    let is_excused = |finding: &Finding| {
        finding.rule == Rule::Unreachable && finding.component.as_deref() == Some(Kind::Kubelet.name())
    };
    match report.findings.iter().find(|finding| finding.severity == Severity::Error && !is_excused(finding)) {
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
