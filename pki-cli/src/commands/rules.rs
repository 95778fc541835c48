use std::fmt::Write;

use pki_core::Rule;
use serde::Serialize;

use crate::failure::{Outcome, Status};
use crate::output;
use crate::output::page::{BOLD, Page};

/// Say what a rule means, what each end logs, and how to fix it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki rules unknown-authority")]
pub struct Args {
    /// A rule; without one, all are listed
    #[arg(value_name = "ID")]
    rule: Option<Rule>,
    #[arg(long, value_enum, default_value_t)]
    format: RulesFormat,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum RulesFormat {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Rules {
    rules: Vec<Described>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Described {
    id: Rule,
    meaning: &'static str,
    logs: Vec<&'static str>,
    fix: &'static str,
}

impl Args {
    pub fn run(self) -> Outcome {
        let rules = self.rule.as_ref().map_or(Rule::ALL, std::slice::from_ref);
        let describe = |rule: &Rule| Described {
            id: *rule,
            meaning: rule.meaning(),
            logs: rule.logs().collect(),
            fix: rule.remedy(),
        };
        output::print(&match self.format {
            RulesFormat::Text => text(rules),
            RulesFormat::Json => output::json(&Rules { rules: rules.iter().map(describe).collect() }),
            RulesFormat::Markdown => markdown(rules),
        })?;
        Ok(Status::Clean)
    }
}

fn text(rules: &[Rule]) -> String {
    let mut page = Page::default();
    if let [rule] = rules {
        page.line(BOLD, rule.id(), &format!(": {}", rule.meaning()), 2);
        page.gap();
        rule.logs().enumerate().for_each(|(index, line)| page.fact(if index == 0 { "logged" } else { "" }, line));
        page.fact("fix", rule.remedy());
    } else {
        page.table(&rules.iter().map(|rule| (BOLD, vec![rule.id().into(), rule.meaning().into()])).collect::<Vec<_>>());
    }
    page.0
}

fn markdown(rules: &[Rule]) -> String {
    let mut out = "# Rules\n\nThis page is the output of `kubepki rules --format markdown`. Its source is `pki-core/src/rule.rs`.\n".to_string();
    for rule in rules {
        let logs = rule.logs().collect::<Vec<_>>().join("\n");
        let _ = write!(out, "\n## {rule}\n\n{}\n\n```text\n{logs}\n```\n\n{}\n", rule.meaning(), rule.remedy());
    }
    out
}
