//! `kubepki generate`: writes what a package ships beside the program.

use std::fs;
use std::path::{Path, PathBuf};

use clap_complete::Shell;
use pki_core::live::{Probe, RotationReport, UnattendedRenewal};
use pki_core::{Audit, Explanation, Listing, Report};

use super::history::History;
use super::inspect::Inspection;
use super::issue::{IssuedClient, IssuedUser};
use super::rules::Rules;
use crate::authorities::WrittenRequests;
use crate::change::PlanOutput;
use crate::exit::{CommandResult, Exit, WithPath};
use crate::output::{file, json};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki generate share")]
pub struct GenerateArgs {
    /// They go to man/, completions/ and schemas/ in this folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl GenerateArgs {
    /// `cli` is the whole command line's definition.
    pub fn run(self, cli: clap::Command) -> CommandResult {
        let man = self.make_subfolder("man")?;
        let completions = self.make_subfolder("completions")?;
        let schemas = self.make_subfolder("schemas")?;
        clap_mangen::generate_to(cli.clone(), &man).with_path(&man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut cli.clone(), "kubepki", &completions)
                .with_path(&completions)?;
        }
        write_schemas(&schemas)?;
        Ok(Exit::Clean)
    }

    fn make_subfolder(&self, name: &str) -> CommandResult<PathBuf> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder).with_path(&folder)?;
        Ok(folder)
    }
}

fn write_schemas(folder: &Path) -> CommandResult<()> {
    let schemas = [
        ("check", json::schema::<Report>()),
        ("explain", json::schema::<Explanation>()),
        ("probe", json::schema::<Probe>()),
        ("csr", json::schema::<Audit>()),
        ("rotate-ca", json::schema::<RotationReport>()),
        ("plan", json::schema::<PlanOutput>()),
        ("issue-user", json::schema::<IssuedUser>()),
        ("issue-client", json::schema::<IssuedClient>()),
        ("request-cas", json::schema::<WrittenRequests>()),
        ("renew-unattended", json::schema::<UnattendedRenewal>()),
        ("list", json::schema::<Listing>()),
        ("inspect", json::schema::<Inspection>()),
        ("history", json::schema::<History>()),
        ("rules", json::schema::<Rules>()),
    ];
    for (name, schema) in schemas {
        file::write(&folder.join(format!("{name}.json")), schema.as_bytes())?;
    }
    Ok(())
}
