//! Draws the graph: boxes on an ellipse, and a bowed arrow for each direction between two.

use std::f64::consts::TAU;
use std::fmt::Write;

use pki_core::Report;

use super::escaped;
use crate::output::graph::Graph;

const HALF: (f64, f64) = (100.0, 33.0);

pub fn draw(graph: &Graph, report: &Report) -> String {
    let total = graph.boxes.len() as f64;
    let (wide, high) = ((total * 55.0).max(330.0), if total < 3.0 { 0.0 } else { (total * 30.0).max(125.0) });
    let centre = |index: usize| {
        let angle = TAU * (index as f64 / total - if total < 3.0 { 0.5 } else { 0.25 });
        if total < 2.0 { (0.0, 0.0) } else { (wide * angle.cos(), high * angle.sin()) }
    };
    let bottom = (0..graph.boxes.len()).map(|index| centre(index).1).fold(0.0, f64::max) + 60.0;
    let mut out = format!(
        r#"<svg viewBox="{} {} {} {}" role="img" aria-label="Nodes and their connections">"#,
        -wide - 150.0,
        -high - 75.0,
        2.0 * wide + 300.0,
        high + 75.0 + bottom
    );
    let mut arrows: Vec<_> = graph.arrows.iter().map(|(ends, links)| (report.links[links[0]].verdict, ends)).collect();
    arrows.sort();
    for (verdict, (from, to)) in arrows {
        let (a, b) = (centre(*from), centre(*to));
        let (start, bend, end) = if from == to {
            let side = if a.0 < 0.0 { -72.0 } else { 72.0 };
            let outward = if a.1 > 1.0 { 1.0 } else { -1.0 };
            (
                (a.0 + side - 18.0, a.1 + outward * HALF.1),
                (a.0 + side, a.1 + outward * (HALF.1 + 46.0)),
                (a.0 + side + 18.0, a.1 + outward * HALF.1),
            )
        } else {
            let scale = 34.0 / (b.0 - a.0).hypot(b.1 - a.1);
            let bend = ((a.0 + b.0) / 2.0 - (b.1 - a.1) * scale, (a.1 + b.1) / 2.0 + (b.0 - a.0) * scale);
            (edge(a, bend), bend, edge(b, bend))
        };
        let path = format!("M{:.0} {:.0}Q{:.0} {:.0} {:.0} {:.0}", start.0, start.1, bend.0, bend.1, end.0, end.1);
        let turn = (end.1 - bend.1).atan2(end.0 - bend.0).to_degrees();
        let title = escaped(&format!("{} → {}: {verdict}", graph.boxes[*from].title(), graph.boxes[*to].title()));
        let head = format!(
            r#"<polygon points="0,0 -10,-4.5 -10,4.5" transform="translate({:.0} {:.0}) rotate({turn:.0})"/>"#,
            end.0, end.1
        );
        let _ = write!(
            out,
            r##"<a href="#a{from}-{to}" class="{verdict}"><title>{title}</title><path class="reach" d="{path}"/><path d="{path}"/>{head}</a>"##
        );
    }
    for (index, group) in graph.boxes.iter().enumerate() {
        let ((x, y), cut) = (centre(index), |text: &str, most| escaped(&text.chars().take(most).collect::<String>()));
        let (class, lift, faults) = if group.faults.is_empty() {
            ("", 0, String::new())
        } else {
            ("faulty", 8, format!("✕ {}", group.faults.join(", ")))
        };
        let _ = write!(
            out,
            r#"<g class="{class}" transform="translate({x:.0} {y:.0})"><rect x="-100" y="-33" width="200" height="66" rx="8"/><text class="name" y="{}">{}</text><text class="role" y="{}">{}</text><text class="fault" y="23">{}</text></g>"#,
            -3 - lift,
            cut(&group.title(), 24),
            14 - lift,
            group.role,
            cut(&faults, 28)
        );
    }
    out + "</svg>"
}

/// Where the line from a box's centre towards `target` leaves the box.
fn edge(centre: (f64, f64), target: (f64, f64)) -> (f64, f64) {
    let (x, y) = (target.0 - centre.0, target.1 - centre.1);
    let share = ((HALF.0 + 3.0) / x.abs()).min((HALF.1 + 3.0) / y.abs());
    (centre.0 + x * share, centre.1 + y * share)
}
