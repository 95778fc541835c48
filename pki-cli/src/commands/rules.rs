//! `kubepki rules`: the reference of all rules.

use pki_core::Rule;
use serde::Serialize;

use crate::exit::{CommandResult, Exit};
use crate::output;
use crate::output::page::{BOLD, Page, TableRow};

const MARKDOWN_HEAD: &str = "# Rules\n\nThis page is the output of `kubepki rules --format markdown`. Its source is `pki-core/src/check/rules`.\n";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubepki rules unknown-authority")]
pub struct RulesArgs {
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
    rules: Vec<RuleDescription>,
}

#[derive(Serialize, schemars::JsonSchema)]
#[schemars(rename = "Described")] // Its name in the published schema.
struct RuleDescription {
    id: Rule,
    meaning: &'static str,
    logs: Vec<&'static str>,
    fix: &'static str,
}

impl RulesArgs {
    pub fn run(self) -> CommandResult {
        let rules = match &self.rule {
            Some(rule) => std::slice::from_ref(rule),
            None => Rule::ALL,
        };
        output::print(&match self.format {
            RulesFormat::Text => text(rules),
            RulesFormat::Json => json(rules),
            RulesFormat::Markdown => markdown(rules),
        })?;
        Ok(Exit::Clean)
    }
}

/// One rule in full, or a line for each of several.
fn text(rules: &[Rule]) -> String {
    let mut page = Page::default();
    if let [rule] = rules {
        page.headline(BOLD, rule.id(), rule.meaning());
        page.gap();
        page.facts("logged", rule.logs());
        page.fact("fix", rule.remedy());
    } else {
        let rows = rules.iter().map(|rule| TableRow {
            style: BOLD,
            cells: vec![rule.id().into(), rule.meaning().into()],
        });
        page.table(&rows.collect::<Vec<_>>());
    }
    page.into_text()
}

fn json(rules: &[Rule]) -> String {
    let descriptions = rules.iter().map(|rule| RuleDescription {
        id: *rule,
        meaning: rule.meaning(),
        logs: rule.logs().collect(),
        fix: rule.remedy(),
    });
    output::json::render(&Rules {
        rules: descriptions.collect(),
    })
}

fn markdown(rules: &[Rule]) -> String {
    let mut page = MARKDOWN_HEAD.to_string();
    for rule in rules {
        let logs = rule.logs().collect::<Vec<_>>().join("\n");
        page += &format!(
            "\n## {rule}\n\n{}\n\n```text\n{logs}\n```\n\n{}\n",
            rule.meaning(),
            rule.remedy()
        );
    }
    page
}
