//! `kubepki demo`: makes a broken cluster to try the other commands on.

use std::fs;
use std::path::{Path, PathBuf};

use pki_core::unstable::{PKI, Sample, SampleObjects};
use pki_core::{CheckOptions, KeyAlgorithm, Time, Usage};

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::SourceArgs;
use crate::output;
use crate::output::page::Page;
use crate::output::page::Verbosity;

/// Only a folder that holds this file is ever emptied.
const MARKER_FILE: &str = ".kubepki-demo";
const OBJECTS_FILE: &str = "objects.json";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki demo")]
pub struct DemoArgs {
    /// Where to put it; an earlier demo there is replaced
    #[arg(value_name = "DIR", default_value = "kubepki-demo")]
    folder: PathBuf,
    /// Add this many workers
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=20_000))]
    workers: u16,
    /// Use RSA keys, as kubeadm does; they take longer to make
    #[arg(long)]
    rsa: bool,
}

impl DemoArgs {
    pub fn run(self) -> CommandResult {
        let folder = &self.folder;
        let now = Time::now();
        clear_earlier_demo(folder)?;
        let mut cluster = self.broken_cluster(now)?;
        let objects = broken_webhook(&mut cluster)?;
        fs::create_dir_all(folder).with_path(folder)?;
        fs::write(folder.join(MARKER_FILE), "").with_path(folder)?;
        cluster.write(folder).with_path(folder)?;

        output::file::write_private(&folder.join(OBJECTS_FILE), objects.to_json().as_bytes())?;

        let mut page = Page::default();
        let nodes = source_at(folder);
        let dump = source_at(&folder.join(OBJECTS_FILE));
        let lead = format!("Made a cluster with three faults in {}.", folder.display());
        write_check(&mut page, &lead, &nodes, now)?;
        write_check(
            &mut page,
            "Among its objects is a broken webhook.",
            &dump,
            now,
        )?;
        page.paragraph("Now try:");
        page.command("see the plan", &nodes.command("repair"));
        page.command(
            "carry it out",
            &format!("{} --apply", nodes.command("repair")),
        );
        page.command("undo it", &format!("{} --apply", nodes.command("rollback")));
        page.command("the webhook's", &dump.command("repair"));
        output::print(&page.into_text())?;
        Ok(Exit::Clean)
    }

    fn broken_cluster(&self, now: Time) -> CommandResult<Sample> {
        let algorithm = if self.rsa {
            KeyAlgorithm::Rsa2048
        } else {
            KeyAlgorithm::EcdsaP256
        };
        let endpoint = "k8s.example";
        let workers = self.workers.into();
        let mut cluster = Sample::kubeadm(now, algorithm, "192.0.2.", endpoint, 3, workers)?;
        cluster.estrange("cp1", &format!("{PKI}/etcd/healthcheck-client.crt"))?;
        cluster.expire("cp2", &format!("{PKI}/apiserver-etcd-client.crt"))?;
        cluster.drop_name("cp3", &format!("{PKI}/apiserver.crt"), endpoint)?;
        Ok(cluster)
    }
}

fn clear_earlier_demo(folder: &Path) -> CommandResult<()> {
    if folder.join(MARKER_FILE).is_file() {
        return fs::remove_dir_all(folder).with_path(folder);
    }
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(CommandError::at(
            folder,
            "is not empty and is not an earlier demo; name another folder",
        ));
    }
    Ok(())
}

/// Its chart has made a new CA and Secret, and the bundle still holds the old CA.
fn broken_webhook(cluster: &mut Sample) -> CommandResult<SampleObjects> {
    let (old_ca, _) = cluster.new_authority("shop-ca")?;
    let (ca, _) = cluster.new_authority("shop-ca")?;
    let pair = cluster.leaf(
        &ca,
        ("webhook", &[]),
        &[Usage::Server],
        &["webhook.shop.svc"],
    )?;
    let mut objects = SampleObjects::default();
    objects.add_tls_secret("shop", "webhook-tls", ca.certificate(), &pair);
    objects.add_server("shop");
    objects.add_webhook("shop", old_ca.certificate());
    Ok(objects)
}

fn source_at(path: &Path) -> SourceArgs {
    SourceArgs {
        sources: vec![path.into()],
        ..SourceArgs::default()
    }
}

fn write_check(page: &mut Page, lead: &str, source: &SourceArgs, now: Time) -> CommandResult<()> {
    let report = pki_core::check(&source.read()?, &CheckOptions::at(now))?;
    page.paragraph(&format!("{lead} This is `{}`:", source.command("check")));
    page.gap();
    output::report::write(page, &report, &source.command("repair"), Verbosity::Folded);
    page.gap();
    Ok(())
}
