//! The cluster's graph, for Graphviz.

use pki_core::{Report, Verdict};

use super::escape::backslashed;
use super::graph::{Arrow, Graph};

pub fn render(report: &Report) -> String {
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
