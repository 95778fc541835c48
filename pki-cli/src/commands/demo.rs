//! `kubepki demo`: makes a broken cluster to try the other commands on.

use std::fs;
use std::path::{Path, PathBuf};

use pki_core::unstable::{PKI, Sample};
use pki_core::{CheckOptions, KeyAlgorithm, Report, Time};

use crate::exit::{CommandError, CommandResult, Exit, WithPath};
use crate::flags::SourceArgs;
use crate::output;
use crate::output::page::Page;
use crate::output::report::Verbosity;

/// Only a folder that holds this file is ever emptied.
const MARKER_FILE: &str = ".kubepki-demo";

/// Make a three-node cluster with three faults, as files, and check it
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
        let cluster = self.broken_cluster(now)?;
        fs::create_dir_all(folder).with_path(folder)?;
        fs::write(folder.join(MARKER_FILE), "").with_path(folder)?;
        cluster.write(folder).with_path(folder)?;

        let source = SourceArgs {
            sources: vec![folder.clone()],
            ..SourceArgs::default()
        };
        let report = pki_core::check(&source.read()?, &CheckOptions::at(now))?;
        output::print(&render(&report, folder, &source))?;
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

fn render(report: &Report, folder: &Path, source: &SourceArgs) -> String {
    let repair = source.command("repair");
    let rollback = source.command("rollback");
    let mut page = Page::default();
    page.paragraph(&format!(
        "Made a cluster with three faults in {}. This is `{}`:",
        folder.display(),
        source.command("check")
    ));
    page.gap();
    output::report::write(&mut page, report, &repair, Verbosity::Folded);
    page.gap();
    page.paragraph("Now try:");
    page.command("see the plan", &repair);
    page.command("carry it out", &format!("{repair} --apply"));
    page.command("undo it", &format!("{rollback} --apply"));
    page.into_text()
}
