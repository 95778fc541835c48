//! The cluster as boxes and arrows, for the formats that draw it. Alike workers are folded into one box.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use pki_core::{NodeSummary, Report, Rule, Severity, Verdict};

use super::words::count;

/// More alike workers than this become one box.
const MOST_WORKERS_APART: usize = 4;
/// The components that a box names, each with its label.
const LABELS: [(&str, &str); 3] = [
    ("kube-apiserver", "API server"),
    ("etcd", "etcd"),
    ("kubelet", "kubelet"),
];
const LABELS_OF_A_WORKER: [&str; 1] = ["kubelet"];

pub struct Graph<'r> {
    pub boxes: Vec<NodeBox<'r>>,
    /// Sorted by their ends.
    pub arrows: Vec<Arrow>,
}

pub struct NodeBox<'r> {
    /// There is at least one.
    nodes: Vec<&'r str>,
    labels: Vec<&'static str>,
    /// The rules of its nodes' errors.
    pub faults: Vec<Rule>,
}

/// All links from the clients in one box to the servers in another, or in the same.
pub struct Arrow {
    /// An index into [`Graph::boxes`], as is `to`.
    pub from: usize,
    pub to: usize,
    /// Indices into [`Report::links`], worst first.
    pub links: Vec<usize>,
    /// That of the worst link.
    pub verdict: Verdict,
}

impl Arrow {
    /// Its name within a page.
    pub fn id(&self) -> String {
        format!("a{}-{}", self.from, self.to)
    }
}

impl NodeBox<'_> {
    pub fn title(&self) -> String {
        match self.nodes[..] {
            [only] => only.into(),
            _ => format!("{} ({}…)", count(self.nodes.len(), "node"), self.nodes[0]),
        }
    }

    pub fn role(&self) -> String {
        self.labels.join(" · ")
    }

    fn is_worker_like(&self, other: &NodeBox) -> bool {
        self.labels == LABELS_OF_A_WORKER
            && self.labels == other.labels
            && self.faults == other.faults
    }
}

impl<'r> Graph<'r> {
    pub fn of(report: &'r Report) -> Graph<'r> {
        let mut boxes = unfold_small_groups(fold_workers(report));
        let mut box_by_node = HashMap::new();
        for (index, node_box) in boxes.iter().enumerate() {
            for node in &node_box.nodes {
                box_by_node.insert(*node, index);
            }
        }
        // A link may lead to a node that was not given, which then gets a box too.
        let mut box_of = |node: &'r str| {
            *box_by_node.entry(node).or_insert_with(|| {
                boxes.push(NodeBox {
                    nodes: vec![node],
                    labels: vec!["not given"],
                    faults: Vec::new(),
                });
                boxes.len() - 1
            })
        };
        let mut links_by_ends: BTreeMap<(usize, usize), Vec<usize>> = BTreeMap::new();
        for (index, link) in report.links.iter().enumerate() {
            let ends = (box_of(&link.client.node), box_of(&link.server.node));
            links_by_ends.entry(ends).or_default().push(index);
        }

        let mut arrows = Vec::new();
        for ((from, to), mut links) in links_by_ends {
            links.sort_by_key(|index| Reverse(report.links[*index].verdict));
            let verdict = report.links[links[0]].verdict;
            arrows.push(Arrow {
                from,
                to,
                links,
                verdict,
            });
        }
        Graph { boxes, arrows }
    }
}

/// A box for each node, but one for all workers that have the same faults.
fn fold_workers(report: &Report) -> Vec<NodeBox<'_>> {
    let mut faults = faults_by_node(report);
    let mut boxes: Vec<NodeBox> = Vec::new();
    for node in &report.nodes {
        let single = NodeBox {
            nodes: vec![&node.name],
            labels: labels_of(node),
            faults: faults.remove(node.name.as_str()).unwrap_or_default(),
        };
        match boxes.iter_mut().find(|other| other.is_worker_like(&single)) {
            Some(alike) => alike.nodes.push(&node.name),
            None => boxes.push(single),
        }
    }
    boxes
}

fn unfold_small_groups(folded: Vec<NodeBox<'_>>) -> Vec<NodeBox<'_>> {
    let mut boxes = Vec::new();
    for group in folded {
        if group.nodes.len() > MOST_WORKERS_APART {
            boxes.push(group);
            continue;
        }
        for node in group.nodes {
            boxes.push(NodeBox {
                nodes: vec![node],
                labels: group.labels.clone(),
                faults: group.faults.clone(),
            });
        }
    }
    boxes
}

fn faults_by_node(report: &Report) -> HashMap<&str, Vec<Rule>> {
    let mut faults: HashMap<&str, Vec<Rule>> = HashMap::new();
    for finding in &report.findings {
        if finding.severity != Severity::Error {
            continue;
        }
        let rules = faults.entry(&finding.node).or_default();
        if !rules.contains(&finding.rule) {
            rules.push(finding.rule);
        }
    }
    faults
}

fn labels_of(node: &NodeSummary) -> Vec<&'static str> {
    let mut labels = Vec::new();
    for (component, label) in LABELS {
        if node.components.iter().any(|name| name == component) {
            labels.push(label);
        }
    }
    labels
}
