//! `kubepki issue --user`: a kubeconfig for a person.

use std::path::Path;

use pki_core::IssueOptions;
use serde::Serialize;

use super::IssueArgs;
use crate::exit::{CommandResult, Exit};
use crate::flags::{OutputFormat, as_strs};
use crate::output::{self, page::Page};

impl IssueArgs {
    pub(super) fn issue_user(
        &self,
        user: &str,
        file: &Path,
        options: &IssueOptions,
    ) -> CommandResult {
        let snapshot = self.source.read()?;
        let groups = as_strs(&self.group);
        let kubeconfig = pki_core::expose_user_kubeconfig(&snapshot, user, &groups, options)?;
        if self.change.apply {
            output::file::write_private(file, kubeconfig.as_bytes())?;
        }
        let issued = IssuedUser {
            path: file.display().to_string(),
            user: user.into(),
            groups: self.group.clone(),
            days: options.policy.leaf_days.unwrap_or(options.days),
            applied: self.change.apply,
        };
        output::print(&match self.change.format {
            OutputFormat::Text => render(&issued),
            OutputFormat::Json => output::json::render(&issued),
        })?;
        Ok(Exit::findings_if(!issued.applied))
    }
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct IssuedUser {
    path: String,
    user: String,
    groups: Vec<String>,
    days: u32,
    applied: bool,
}

fn render(issued: &IssuedUser) -> String {
    let grant = format!(
        "{} for {} in [{}], for {} days. Kubernetes cannot revoke it.",
        issued.path,
        issued.user,
        issued.groups.join(", "),
        issued.days
    );
    let mut page = Page::default();
    if issued.applied {
        page.paragraph(&format!("Wrote {grant}"));
    } else {
        page.paragraph(&format!(
            "This would write {grant} Add --apply to carry it out."
        ));
    }
    page.into_text()
}
