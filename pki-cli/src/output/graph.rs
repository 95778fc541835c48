//! The cluster as boxes and arrows. Alike nodes are folded into one box.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use pki_core::{Report, Verdict};

use super::count;
use super::page::printable;

/// More alike nodes than this become one box.
const MOST_APART: usize = 4;

pub struct Graph<'r> {
    pub boxes: Vec<Group<'r>>,
    /// By client box and server box: the indices of the links, worst first.
    pub arrows: BTreeMap<(usize, usize), Vec<usize>>,
}

pub struct Group<'r> {
    pub nodes: Vec<&'r str>,
    pub role: String,
    pub faults: Vec<&'static str>,
}

impl Group<'_> {
    pub fn title(&self) -> String {
        if let [only] = self.nodes[..] {
            only.into()
        } else {
            format!("{} ({}…)", count(self.nodes.len(), "node"), self.nodes[0])
        }
    }
}

impl<'r> Graph<'r> {
    pub fn of(report: &'r Report) -> Graph<'r> {
        let mut faults: HashMap<&str, Vec<&'static str>> = HashMap::new();
        for finding in report.findings.iter().filter(|finding| finding.severity == pki_core::Severity::Error) {
            let own = faults.entry(&finding.node).or_default();
            own.extend(Some(finding.rule.id()).filter(|id| !own.contains(id)));
        }
        let mut alike: Vec<Group> = Vec::new();
        for node in &report.nodes {
            let has = |name: &str| node.components.iter().any(|own| own == name);
            let roles = [("kube-apiserver", "API server"), ("etcd", "etcd"), ("kubelet", "kubelet")]
                .into_iter()
                .filter(|(name, _)| has(name));
            let (role, faults) = (
                roles.map(|(_, role)| role).collect::<Vec<_>>().join(" · "),
                faults.remove(&*node.name).unwrap_or_default(),
            );
            match alike
                .iter_mut()
                .find(|group| group.role == "kubelet" && (&group.role, &group.faults) == (&role, &faults))
            {
                Some(group) => group.nodes.push(&node.name),
                None => alike.push(Group { nodes: vec![&node.name], role, faults }),
            }
        }
        let unfold = |group: Group<'r>| match group.nodes.len() {
            ..=MOST_APART => group
                .nodes
                .iter()
                .map(|node| Group { nodes: vec![node], role: group.role.clone(), faults: group.faults.clone() })
                .collect(),
            _ => vec![group],
        };
        let mut graph = Graph { boxes: alike.into_iter().flat_map(unfold).collect(), arrows: BTreeMap::new() };
        let mut places: HashMap<&str, usize> = graph
            .boxes
            .iter()
            .zip(0..)
            .flat_map(|(group, index)| group.nodes.iter().map(move |node| (*node, index)))
            .collect();
        for (index, link) in report.links.iter().enumerate() {
            let [from, to] = [&link.client.node, &link.server.node].map(|node| {
                *places.entry(node).or_insert_with(|| {
                    graph.boxes.push(Group { nodes: vec![node], role: "not given".into(), faults: Vec::new() });
                    graph.boxes.len() - 1
                })
            });
            graph.arrows.entry((from, to)).or_default().push(index);
        }
        graph
            .arrows
            .values_mut()
            .for_each(|links| links.sort_by_key(|index| std::cmp::Reverse(report.links[*index].verdict)));
        graph
    }
}

pub fn dot(report: &Report) -> String {
    let (graph, quoted) = (Graph::of(report), |text: &str| printable(text).replace('\\', "\\\\").replace('"', "\\\""));
    let mut out = "digraph kubepki {\n  node [shape=box];\n".to_string();
    for (index, group) in graph.boxes.iter().enumerate() {
        let _ = writeln!(out, "  n{index} [label=\"{}\\n{}\"];", quoted(&group.title()), group.role);
    }
    for ((from, to), links) in &graph.arrows {
        let verdict = report.links[links[0]].verdict;
        let alike = links.iter().filter(|index| report.links[**index].verdict == verdict).count();
        let style = match verdict {
            Verdict::Ok => "color=gray",
            Verdict::Unknown => "color=orange, style=dotted",
            Verdict::Fails => "color=red, style=dashed, penwidth=2",
        };
        let _ = writeln!(out, "  n{from} -> n{to} [label=\"{alike} {verdict}\", {style}];");
    }
    out + "}\n"
}
