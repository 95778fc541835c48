use std::path::PathBuf;

use clap::CommandFactory;
use schemars::schema_for;

use crate::change::Outcomes;
use crate::failure::{About, Outcome, Status};
use crate::output::{self, Document};

/// Write the man pages, shell completions and JSON Schemas
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki generate share")]
pub struct Args {
    /// They go to man/, completions/ and schemas/ in this folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Args {
    pub fn run(self) -> Outcome {
        let [man, completions, schemas] = ["man", "completions", "schemas"].map(|name| self.folder.join(name));
        [&man, &completions, &schemas]
            .into_iter()
            .try_for_each(|folder| std::fs::create_dir_all(folder).about(folder))?;
        clap_mangen::generate_to(crate::Cli::command(), &man).about(&man)?;
        for shell in [clap_complete::Shell::Bash, clap_complete::Shell::Zsh, clap_complete::Shell::Fish] {
            clap_complete::generate_to(shell, &mut crate::Cli::command(), "kubepki", &completions)
                .about(&completions)?;
        }
        let all = [
            ("check", schema_for!(Document<pki_core::Report>)),
            ("explain", schema_for!(Document<pki_core::Explanation>)),
            ("probe", schema_for!(Document<pki_core::live::Probe>)),
            ("csr", schema_for!(Document<pki_core::Audit>)),
            ("rotate-ca", schema_for!(Document<pki_core::live::RotationReport>)),
            ("plan", schema_for!(Document<Outcomes>)),
            ("issue-user", schema_for!(Document<super::issue::IssuedUser>)),
            ("list", schema_for!(Document<pki_core::Listing>)),
            ("inspect", schema_for!(Document<super::inspect::Inspection>)),
            ("history", schema_for!(Document<super::history::History>)),
            ("rules", schema_for!(Document<super::rules::Rules>)),
        ];
        all.iter().try_for_each(|(name, schema)| {
            output::write_file(&schemas.join(format!("{name}.json")), format!("{:#}\n", schema.as_value()).as_bytes())
        })?;
        Ok(Status::Clean)
    }
}
