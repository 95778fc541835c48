//! The commands that a report offers, ready to be pasted.

use pki_core::{Finding, Sources, unstable};

use super::SourceArgs;

pub struct FixCommands {
    /// `None` for archives and bundles, which no command changes.
    source: Option<SourceArgs>,
}

impl FixCommands {
    pub fn new(source: &SourceArgs, opened: &Sources) -> FixCommands {
        FixCommands {
            source: (!unstable::is_read_only(opened)).then(|| source.changeable(opened)),
        }
    }

    pub fn repair(&self) -> String {
        match &self.source {
            Some(source) => source.command("repair"),
            None => {
                "kubepki repair  # on the node itself, since an archive is never changed".into()
            }
        }
    }

    /// Gives each command that the fix names the report's sources.
    pub fn complete(&self, finding: &mut Finding) {
        let Some(source) = &self.source else { return };
        for verb in ["repair", "renew", "rotate-ca"] {
            let command = format!("`{}", source.command(verb));
            finding.fix = finding.fix.replace(&format!("`kubepki {verb}"), &command);
        }
    }
}
