//! Alike findings, shown as one. The first is told in full, and of the others only the files.

use std::collections::{HashMap, HashSet};

use super::words::{count, describe_link, first_of, place_of};
use crate::check::{Fact, Finding, Link, Report};

const MOST_FILES: usize = 12;
const MOST_EVIDENCE: usize = 10;
const MOST_LINKS_IN_A_ROW: usize = 4;

pub struct FindingGroup<'r> {
    pub first: &'r Finding,
    others: Vec<&'r Finding>,
}

/// A line of a two-column table.
pub struct Labelled<'r> {
    pub label: &'r str,
    pub value: String,
}

struct FileOnNodes<'r> {
    path: String,
    nodes: Vec<&'r str>,
}

/// The groups, in the order of their first findings.
pub fn fold(findings: &[Finding]) -> Vec<FindingGroup<'_>> {
    let mut groups: Vec<FindingGroup> = Vec::new();
    let mut index_by_kind = HashMap::new();
    for finding in findings {
        let kind = (
            finding.severity,
            finding.rule,
            &finding.detail,
            finding.object.is_some(),
            manual_fix(finding),
        );
        let index = *index_by_kind.entry(kind).or_insert(groups.len());
        match groups.get_mut(index) {
            Some(group) => group.others.push(finding),
            None => groups.push(FindingGroup::single(finding)),
        }
    }
    groups
}

/// A group shows only its first fix, so that must hold for all its files. `None` if `repair` does the work.
fn manual_fix(finding: &Finding) -> Option<String> {
    match &finding.path {
        _ if finding.repairable => None,
        Some(path) => Some(finding.fix.replace(path, "")),
        None => Some(finding.fix.clone()),
    }
}

impl<'r> FindingGroup<'r> {
    pub fn single(finding: &'r Finding) -> FindingGroup<'r> {
        FindingGroup {
            first: finding,
            others: Vec::new(),
        }
    }

    fn size(&self) -> usize {
        1 + self.others.len()
    }

    pub fn evidence(&self) -> &'r [Fact] {
        let evidence = &self.first.evidence;
        &evidence[..evidence.len().min(MOST_EVIDENCE)]
    }

    /// The setting that named the first finding's file.
    pub fn setting(&self) -> Option<String> {
        let setting = self.first.named_by.as_ref()?;
        let name = &setting.name;
        Some(match (&setting.path, setting.line) {
            (path, Some(line)) if *path == self.first.path => format!("line {line}, {name}"),
            (Some(path), Some(line)) => format!("named by {path}:{line}, {name}"),
            (Some(path), None) if self.first.object.is_some() => {
                format!("named by {}, {name}", path.replacen('/', " ", 1))
            }
            _ => format!("from {name}"),
        })
    }

    /// A line for each further file, with the nodes on which it has the fault.
    pub fn other_files(&self) -> Vec<String> {
        if self.first.object.is_some() {
            return self.other_objects();
        }
        let files = self.others_by_file();
        let mut lines = Vec::new();
        for file in files.iter().take(MOST_FILES) {
            lines.push(format!("{} on {}", file.path, first_of(&file.nodes, 4)));
        }
        if files.len() > MOST_FILES {
            let rest = count(files.len() - MOST_FILES, "more file");
            lines.push(format!("and {rest}; --verbose lists them"));
        }
        lines
    }

    fn other_objects(&self) -> Vec<String> {
        let mut lines: Vec<String> = self
            .others
            .iter()
            .take(MOST_FILES)
            .map(|other| place_of(other))
            .collect();
        if self.others.len() > MOST_FILES {
            lines.push(format!(
                "and {} more; --verbose lists them",
                self.others.len() - MOST_FILES
            ));
        }
        lines
    }

    fn others_by_file(&self) -> Vec<FileOnNodes<'r>> {
        let mut files: Vec<FileOnNodes> = Vec::new();
        for finding in &self.others {
            let mut path = finding.path.as_deref().unwrap_or("the node").to_string();
            if self.size() > MOST_FILES {
                // Files that are named after their nodes then share a line.
                path = path.replace(&format!("-{}", finding.node), "-NODE");
            }
            // Later files are only counted, and searching them all would be quadratic.
            let mut searched = files.iter_mut().take(MOST_FILES + 1);
            match searched.find(|file| file.path == path) {
                Some(file) => file.nodes.push(&finding.node),
                None => files.push(FileOnNodes {
                    path,
                    nodes: vec![&finding.node],
                }),
            }
        }
        files
    }

    /// The links that any of the findings affects, each once.
    pub fn links(&self, report: &'r Report) -> Vec<&'r Link> {
        let mut seen = HashSet::new();
        let mut links = Vec::new();
        for finding in std::iter::once(&self.first).chain(&self.others) {
            for index in &finding.links {
                if seen.insert(*index) {
                    links.extend(report.links.get(*index));
                }
            }
        }
        links
    }

    /// What `kubepki repair` would do about the group.
    pub fn repair_effect(&self) -> String {
        if self.others.is_empty() {
            self.first.fix.clone()
        } else if self.first.object.is_some() {
            format!("plans the repair of all {}", self.size())
        } else {
            format!("plans the repair of all {} files", self.size())
        }
    }

    /// All that is known of the group, for the formats that have tables. `repair` is the command that repairs it.
    pub fn table(&self, report: &'r Report, repair: &str) -> Vec<Labelled<'r>> {
        let first = self.first;
        let mut rows = Vec::new();
        let mut add = |label, value| rows.push(Labelled { label, value });
        if let Some(setting) = self.setting() {
            add("setting", setting);
        }
        for fact in self.evidence() {
            add(&fact.label, fact.value.clone());
        }
        for line in self.other_files() {
            add("likewise", line);
        }
        let links = self.links(report).into_iter().map(describe_link);
        let fix = if first.repairable {
            format!("{repair} ({})", self.repair_effect())
        } else {
            first.fix.clone()
        };
        let consequences = [
            ("affects", first_of(links, MOST_LINKS_IN_A_ROW)),
            ("client says", first.client_logs.clone().unwrap_or_default()),
            ("server logs", first.server_logs.clone().unwrap_or_default()),
            ("fix", fix),
        ];
        for (label, value) in consequences {
            if !value.is_empty() {
                add(label, value);
            }
        }
        rows
    }
}
