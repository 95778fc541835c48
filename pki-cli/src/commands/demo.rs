use std::fs;
use std::path::PathBuf;

use pki_core::unstable::{PKI, Sample};
use pki_core::{CheckOptions, KeyAlgorithm, Time};

use crate::failure::{About, Outcome, Status};
use crate::output::page::Page;
use crate::output::{self};
use crate::sources::SourceArgs;

/// Only a folder that holds this file is ever emptied.
const MARK: &str = ".kubepki-demo";

/// Make a three-node cluster with three faults, as files, and check it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki demo")]
pub struct Args {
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

impl Args {
    pub fn run(self) -> Outcome {
        let (folder, now) = (&self.folder, Time::now());
        if folder.join(MARK).is_file() {
            fs::remove_dir_all(folder).about(folder)?;
        } else if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err("is not empty and is not an earlier demo; name another folder").about(folder);
        }
        let algorithm = if self.rsa { KeyAlgorithm::Rsa2048 } else { KeyAlgorithm::EcdsaP256 };
        let mut cluster = Sample::kubeadm(now, algorithm, "192.0.2.", "k8s.example", 3, self.workers.into())?;
        cluster.estrange("cp1", &format!("{PKI}/etcd/healthcheck-client.crt"))?;
        cluster.expire("cp2", &format!("{PKI}/apiserver-etcd-client.crt"))?;
        cluster.drop_name("cp3", &format!("{PKI}/apiserver.crt"), "k8s.example")?;
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(folder.join(MARK), ""))
            .and_then(|()| cluster.write(folder))
            .about(folder)?;

        let source = SourceArgs { sources: vec![folder.clone()], ..SourceArgs::default() };
        let report = pki_core::check(&source.read()?, &CheckOptions::at(now))?;
        let mut page = Page::default();
        page.paragraph(&format!(
            "Made a cluster with three faults in {}. This is `{}`:",
            folder.display(),
            source.command("check")
        ));
        page.gap();
        page.0 += &output::report::render(&report, &source.command("repair"), false);
        page.gap();
        page.paragraph("Now try:");
        page.command("see the plan", &source.command("repair"));
        page.command("carry it out", &format!("{} --apply", source.command("repair")));
        page.command("undo it", &format!("{} --apply", source.command("rollback")));
        output::print(&page.0)?;
        Ok(Status::Clean)
    }
}
