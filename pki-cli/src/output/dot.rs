//! The cluster's graph, for Graphviz.

use std::collections::BTreeSet;

use pki_core::{ClientCredential, Report, Verdict};

use super::credentials;
use super::escape::backslashed;
use super::graph::{Arrow, Graph};

pub fn render(report: &Report) -> String {
    if let Some(listed) = &report.credentials {
        return who_gets_in(listed);
    }
    let graph = Graph::of(report);
    let mut text = "digraph kubepki {\n  node [shape=box];\n".to_string();
    for (index, node_box) in graph.boxes.iter().enumerate() {
        let title = backslashed(&node_box.title());
        text += &format!("  n{index} [label=\"{title}\\n{}\"];\n", node_box.role());
    }
    for arrow in &graph.arrows {
        text += &edge(arrow, report);
    }
    text + "}\n"
}

/// An arrow from each user to each server that admits it.
fn who_gets_in(listed: &[ClientCredential]) -> String {
    let mut edges = BTreeSet::new();
    for credential in listed {
        let user = backslashed(&credentials::without_node(credential)).to_string();
        let groups = backslashed(&credential.groups.join(", ")).to_string();
        for realm in &credential.opens {
            let server = credentials::server_name(*realm);
            edges.insert(format!("  \"{user}\\n{groups}\" -> \"{server}\";\n"));
        }
    }
    format!(
        "digraph kubepki {{\n  rankdir=LR;\n  node [shape=box];\n{}}}\n",
        String::from_iter(edges)
    )
}

/// Its label says how many of the arrow's links have the worst verdict among them.
fn edge(arrow: &Arrow, report: &Report) -> String {
    let verdict = arrow.verdict;
    let number = arrow
        .links
        .iter()
        .filter(|index| report.links[**index].verdict == verdict)
        .count();
    let style = match verdict {
        Verdict::Ok => "color=gray",
        Verdict::Unknown => "color=orange, style=dotted",
        Verdict::Fails => "color=red, style=dashed, penwidth=2",
    };
    format!(
        "  n{} -> n{} [label=\"{number} {verdict}\", {style}];\n",
        arrow.from, arrow.to
    )
}
