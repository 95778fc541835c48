use std::path::{Path, PathBuf};

use pki_core::live::{self, Holder, RotateOptions, RotationReport, RotationStep};
use pki_core::{Certificate, PrivateKey, Realm};

use crate::change::CaName;
use crate::failure::{About, Outcome, Status};
use crate::input::read_input;
use crate::live::RestartArgs;
use crate::output::page::{BAD, BOLD, DOUBT, GOOD, Page};
use crate::output::{self, Format, count, first_of};
use crate::sources::SourceArgs;

/// Replace the CAs of a running cluster, without downtime
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubepki rotate-ca -i hosts.yaml\n  kubepki rotate-ca -i hosts.yaml --ca etcd --apply"
)]
pub struct Args {
    /// Only this CA [default: all]
    #[arg(long, value_name = "NAME", value_enum, value_delimiter = ',')]
    ca: Vec<CaName>,
    /// Take the new CAs from DIR: etcd.crt, kubernetes.crt or front-proxy.crt, each with its .key
    #[arg(long, value_name = "DIR")]
    with: Option<PathBuf>,
    /// Pause after this step; running the command again resumes
    #[arg(long, value_name = "STEP", value_enum)]
    until: Option<StepName>,
    /// Replace the service-account key too
    #[arg(long)]
    service_account: bool,
    /// Replace the service-account key and all keys under these CAs, and take identities from roles
    #[arg(long)]
    compromised: bool,
    /// Go on although a node was not given, the API cannot be read, or something still needs the old CA or token key
    #[arg(long)]
    force: bool,
    /// Carry it out, restarts included; without this, nothing is changed
    #[arg(long)]
    apply: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    restart: RestartArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StepName {
    TrustBoth,
    Reissue,
    DropOld,
}

impl Args {
    pub fn run(self) -> Outcome {
        let mut options = RotateOptions::default();
        for (realm, certificate, key) in self.with.as_deref().map(successors).transpose()?.unwrap_or_default() {
            options.add_successor(realm, certificate, key);
        }
        if !self.ca.is_empty() {
            options.realms = self.ca.iter().map(|name| (*name).into()).collect();
        }
        options.until = self
            .until
            .map(|step| [RotationStep::TrustBoth, RotationStep::Reissue, RotationStep::DropOld][step as usize]);
        (options.service_account, options.compromised, options.force) =
            (self.service_account, self.compromised, self.force);
        options.restart = self.restart.options();
        let sources = self.source.open()?;
        let outcome = if self.apply {
            live::rotate(&sources, &options, &self.restart.timeout.options())?
        } else {
            live::plan_rotation(&sources.read()?, &options)?
        };
        output::print(&if self.format == Format::Json {
            output::json(&outcome)
        } else {
            render(&outcome, self.apply)
        })?;
        Ok(Status::findings_if(
            outcome.is_stopped() || !self.apply && (!outcome.steps.is_empty() || self.until.is_none()),
        ))
    }
}

fn successors(folder: &Path) -> Outcome<Vec<(Realm, Certificate, PrivateKey)>> {
    let mut found = Vec::new();
    for (realm, stem) in [(Realm::Etcd, "etcd"), (Realm::Kubernetes, "kubernetes"), (Realm::FrontProxy, "front-proxy")]
    {
        let [cert, key] = ["crt", "key"].map(|end| folder.join(stem).with_extension(end));
        if cert.exists() {
            found.push((
                realm,
                Certificate::chain_from_pem(&read_input(&cert)?).about(&cert)?.remove(0),
                PrivateKey::from_pem(&read_input(&key)?).about(&key)?,
            ));
        }
    }
    if found.is_empty() {
        Err("holds none of etcd.crt, kubernetes.crt and front-proxy.crt").about(folder)
    } else {
        Ok(found)
    }
}

fn render(outcome: &RotationReport, is_applied: bool) -> String {
    let mut page = Page::default();
    for plan in &outcome.steps {
        page.line(BOLD, plan.title(), "", 0);
        let mut paths: Vec<_> =
            plan.changes().iter().map(|change| change.path.rsplit('/').next().unwrap_or("")).collect();
        paths.sort_unstable();
        paths.dedup();
        page.fact("changes", &format!("{}: {}", count(plan.changes().len(), "file"), first_of(paths, 14)));
        for alike in plan.restarts().chunk_by(|a, b| a.component == b.component) {
            page.fact(
                "restarts",
                &format!("{} on {}", alike[0].component, first_of(alike.iter().map(|restart| &restart.node), 6)),
            );
        }
        page.gap();
    }
    outcome.notes.iter().for_each(|note| page.line(DOUBT, "note: ", note, 6));
    match (is_applied, outcome.finished) {
        _ if outcome.is_stopped() => render_stop(outcome, &mut page),
        (true, true) => page.line(GOOD, "The CAs are replaced.", "", 0),
        (true, false) => page.line(
            BOLD,
            "Paused.",
            " Run this again without --until to go on, or `kubepki rollback --restart` to go back a step.",
            0,
        ),
        _ => page.line(BOLD, "Each step is proven in memory.", " Add --apply to carry them out.", 0),
    }
    page.0
}

fn render_stop(outcome: &RotationReport, page: &mut Page) {
    page.line(BAD, "Stopped: ", "the next step would cut these off.", 0);
    page.gap();
    if !outcome.old_pods.is_empty() {
        outcome.old_pods.iter().for_each(|pod| page.line(BOLD, &format!("pod {pod}"), "", 0));
        page.fact("why", "started before the new CA was published, and would lose the API server");
        page.fact("fix", "restart it");
        page.gap();
    }
    if !outcome.old_tokens.is_empty() {
        outcome.old_tokens.iter().for_each(|secret| page.line(BOLD, &format!("Secret {secret}"), "", 0));
        page.fact("why", "holds a token that only the old service-account key verifies");
        page.fact("fix", "delete it, create it anew, and hand the new token to its users");
        page.gap();
    }
    let mut holders: Vec<&Holder> = outcome.holders.iter().collect();
    holders.sort_by_key(|holder| (&holder.message, &holder.fix));
    for alike in holders.chunk_by(|a, b| a.message == b.message && a.fix == b.fix) {
        alike.iter().for_each(|holder| page.line(BOLD, &holder.place, "", 0));
        page.fact("why", &alike[0].message);
        page.fact("fix", &alike[0].fix);
        page.gap();
    }
    page.paragraph("Then run this again. To go on without them, add --force.");
}
