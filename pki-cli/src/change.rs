//! What every changing command does with its plan: show it, and under `--apply`, carry it out.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use pki_core::{Certificate, ErrorKind, Operation, Plan, Report, Severity, Sources, live};
use serde::Serialize;

use crate::failure::{About, Failure, Outcome, Status};
use crate::input::read_input;
use crate::live::RestartArgs;
use crate::output::{self, Format};
use crate::sources::SourceArgs;

#[derive(clap::Args)]
pub struct ChangeArgs {
    /// Carry the plan out; without this, nothing is changed
    #[arg(long)]
    pub apply: bool,
    /// Write each node's changes to DIR, for `kubepki apply` on that node
    #[arg(long, value_name = "DIR", conflicts_with = "apply")]
    export: Option<PathBuf>,
    /// Where to write certificate requests, if no node holds a CA's key
    #[arg(long, value_name = "DIR", default_value = "kubepki-requests")]
    requests: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Order the restarts by the running cluster's health; with --apply, carry them out and check the result
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    live: RestartArgs,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Outcomes {
    #[serde(flatten)]
    plan: Plan,
    applied: bool,
    /// The live check after `--restart`.
    #[serde(skip_serializing_if = "Option::is_none")]
    check: Option<Report>,
}

impl ChangeArgs {
    pub fn run(&self, source: &SourceArgs, make: impl FnOnce(&Sources) -> Outcome<Plan>) -> Outcome {
        let sources = source.open()?;
        self.recover(&sources)?;
        self.conclude(make(&sources)?, &sources, source)
    }

    /// Before the files are read, under `--apply`.
    pub fn recover(&self, sources: &Sources) -> Outcome<()> {
        if self.live.is_set() && !self.restart {
            return Err(Failure("--restart-command and --wait go with --restart".into()));
        }
        if self.apply {
            pki_core::recover(sources)?.iter().for_each(|recovery| output::note(&format!("note: {recovery}")));
        }
        Ok(())
    }

    pub fn conclude(&self, mut plan: Plan, sources: &Sources, source: &SourceArgs) -> Outcome {
        if self.restart {
            match live::schedule(&plan, sources, &self.live.options(), &self.live.timeout.options()) {
                Ok(scheduled) => plan = scheduled,
                // A copy has no health to observe, and its plan can still be read.
                Err(error) if error.kind() == ErrorKind::Refused && !self.apply => {}
                Err(error) => return Err(error.into()),
            }
        }
        if self.format == Format::Text {
            output::print(&output::plan::render(&plan))?;
        }
        let check = if self.apply { self.carry_out(&plan, sources)? } else { None };
        if let Some(report) = check.as_ref().filter(|_| self.format == Format::Text) {
            output::print(&output::report::render(report, "kubepki repair", false))?;
        }
        if let Some(folder) = &self.export {
            plan.exports().iter().try_for_each(|export| {
                write_private(&folder.join(format!("{}.json", export.node().replace('/', "-"))), export.expose_json())
            })?;
        }
        let writes_requests = self.apply || self.export.is_some();
        for request in plan.requests().iter().filter(|_| writes_requests) {
            fs::create_dir_all(&self.requests).about(&self.requests)?;
            output::write_file(&self.requests.join(&request.file_name), request.pem.as_bytes())?;
        }
        let is_open = check.as_ref().is_some_and(|report| report.count_findings(Severity::Error) > 0)
            || !plan.is_empty() && !self.apply
            || !plan.requests().is_empty()
            || !plan.refused().is_empty()
            || plan.operation() == Operation::Repair && !plan.remaining().is_empty();
        output::print(&match self.format {
            Format::Text => output::plan::closing(
                &plan,
                self.apply.then(|| source.command("rollback")).as_deref(),
                self.export.as_deref(),
                writes_requests.then_some(&self.requests),
            ),
            Format::Json => output::json(&Outcomes { applied: self.apply && !plan.is_empty(), plan, check }),
        })?;
        Ok(Status::findings_if(is_open))
    }

    fn carry_out(&self, plan: &Plan, sources: &Sources) -> Outcome<Option<Report>> {
        let options = self.live.timeout.options();
        if self.restart {
            return Ok(Some(live::apply_and_restart(plan, sources, &self.live.options(), &options)?));
        }
        live::confirm(plan, sources, &options)?;
        Ok(plan.apply(sources).map(|()| None)?)
    }
}

/// For what holds a key: readable by the owner alone, and never over an existing file.
pub fn write_private(path: &Path, bytes: &[u8]) -> Outcome<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    folder
        .into_iter()
        .try_for_each(|folder| fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).about(folder))?;
    fs::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .and_then(|mut file| file.write_all(bytes))
        .about(path)
}

/// The chain in each certificate file of `folder`.
pub fn read_signed(folder: Option<&Path>) -> Outcome<Vec<Vec<Certificate>>> {
    let Some(folder) = folder else { return Ok(Vec::new()) };
    let files = fs::read_dir(folder).about(folder)?.flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.extension().is_some_and(|end| end == "crt" || end == "pem" || end == "cer"));
    let chains =
        files.map(|file| Certificate::chain_from_pem(&read_input(&file)?).about(&file)).collect::<Outcome<Vec<_>>>()?;
    if chains.is_empty() { Err("holds no .crt, .pem or .cer file").about(folder) } else { Ok(chains) }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum CaName {
    Etcd,
    Kubernetes,
    FrontProxy,
}

impl From<CaName> for pki_core::Realm {
    fn from(name: CaName) -> Self {
        match name {
            CaName::Etcd => Self::Etcd,
            CaName::Kubernetes => Self::Kubernetes,
            CaName::FrontProxy => Self::FrontProxy,
        }
    }
}
