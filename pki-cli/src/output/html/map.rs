//! Draws the graph in SVG: boxes on an ellipse, and a bowed arrow for each direction between two.

use maud::{Markup, html};

use crate::output::graph::{Arrow, Graph, NodeBox};

const HALF_BOX_WIDTH: f64 = 100.0;
const HALF_BOX_HEIGHT: f64 = 33.0;
/// Between a box and the end of an arrow.
const CLEARANCE: f64 = 3.0;
/// How far an arrow's control point lies from the straight line, so that the two directions do not overlap.
const BOW: f64 = 34.0;
/// The map grows only in height, so that the page never has to shrink its text.
const X_RADIUS: f64 = 315.0;
const ROW_HEIGHT: f64 = 110.0;
const MAX_TITLE_CHARS: usize = 20;
const MAX_DETAIL_CHARS: usize = 28;

/// The origin is the ellipse's centre, and `y` grows downward.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Point {
    x: f64,
    y: f64,
}

/// A quadratic Bézier curve.
struct Bezier {
    start: Point,
    control: Point,
    end: Point,
}

struct Ellipse {
    boxes: usize,
    y_radius: f64,
}

impl Ellipse {
    /// One or two boxes lie on a line.
    fn for_boxes(boxes: usize) -> Ellipse {
        Ellipse {
            boxes,
            y_radius: match boxes {
                0..=2 => 0.0,
                _ => (boxes as f64 * ROW_HEIGHT / 4.0).max(140.0),
            },
        }
    }

    /// The first of two boxes is on the left. The first of more is at the top, and the rest follow clockwise, in rows of
    /// equal height.
    fn centre_of(&self, index: usize) -> Point {
        if self.boxes <= 1 {
            return Point { x: 0.0, y: 0.0 };
        }
        if self.boxes == 2 {
            let x = if index == 0 { -X_RADIUS } else { X_RADIUS };
            return Point { x, y: 0.0 };
        }
        let row = index.min(self.boxes - index);
        // From -1 at the top to 1 at the bottom.
        let level = 4.0 * row as f64 / self.boxes as f64 - 1.0;
        let y = level * self.y_radius;
        if row == 0 || 2 * row == self.boxes {
            return Point { x: 0.0, y };
        }
        let reach = (X_RADIUS * (1.0 - level * level).sqrt()).max(1.2 * HALF_BOX_WIDTH);
        let x = if row == index { reach } else { -reach };
        Point { x, y }
    }

    /// With room around the boxes for the arrows that return to them.
    fn view_box(&self) -> String {
        let lowest_centre = (0..self.boxes)
            .map(|index| self.centre_of(index).y)
            .fold(0.0, f64::max);
        let half_width = X_RADIUS + 130.0;
        let above = self.y_radius + 75.0;
        let below = lowest_centre + 60.0;
        format!(
            "-{half_width} -{above} {} {}",
            2.0 * half_width,
            above + below
        )
    }
}

pub fn draw(graph: &Graph) -> Markup {
    let ellipse = Ellipse::for_boxes(graph.boxes.len());
    let mut arrows: Vec<&Arrow> = graph.arrows.iter().collect();
    // The worst are drawn last, and so on top.
    arrows.sort_by_key(|arrow| arrow.verdict);
    html! {
        svg viewBox=(ellipse.view_box()) role="img" aria-label="Nodes and their connections" {
            @for arrow in arrows {
                (draw_arrow(graph, arrow, &ellipse))
            }
            @for (index, node_box) in graph.boxes.iter().enumerate() {
                (draw_box(node_box, ellipse.centre_of(index)))
            }
        }
    }
}

fn draw_arrow(graph: &Graph, arrow: &Arrow, ellipse: &Ellipse) -> Markup {
    let from = ellipse.centre_of(arrow.from);
    let Bezier {
        start,
        control,
        end,
    } = if arrow.from == arrow.to {
        curve_back_to(from)
    } else {
        curve_between(from, ellipse.centre_of(arrow.to))
    };
    let path = format!("M{}Q{} {}", rounded(start), rounded(control), rounded(end));
    let degrees = (end.y - control.y).atan2(end.x - control.x).to_degrees();
    let head_position = format!("translate({}) rotate({degrees:.0})", rounded(end));
    let client = graph.boxes[arrow.from].title();
    let server = graph.boxes[arrow.to].title();
    html! {
        a href={ "#" (arrow.id()) } class=(arrow.verdict) {
            title { (client) " → " (server) ": " (arrow.verdict) }
            path.click-area d=(path) {}
            path d=(path) {}
            polygon points="0,0 -10,-4.5 -10,4.5" transform=(head_position) {}
        }
    }
}

fn draw_box(node_box: &NodeBox, centre: Point) -> Markup {
    let is_faulty = !node_box.faults.is_empty();
    let rules: Vec<&str> = node_box.faults.iter().map(|rule| rule.id()).collect();
    // The name and the role move up to make room for the faults.
    let lift = if is_faulty { 8 } else { 0 };
    html! {
        g class=[is_faulty.then_some("faulty")] transform={ "translate(" (rounded(centre)) ")" } {
            title { (node_box.title()) ": " (node_box.role()) @if is_faulty { "; " (rules.join(", ")) } }
            rect x=(-HALF_BOX_WIDTH) y=(-HALF_BOX_HEIGHT)
                width=(2.0 * HALF_BOX_WIDTH) height=(2.0 * HALF_BOX_HEIGHT) rx="8" {}
            text.name y=(-3 - lift) { (cut(&node_box.title(), MAX_TITLE_CHARS)) }
            text.role y=(14 - lift) { (cut(&node_box.role(), MAX_DETAIL_CHARS)) }
            @if is_faulty {
                text.fault y="23" { (cut(&format!("✕ {}", rules.join(", ")), MAX_DETAIL_CHARS)) }
            }
        }
    }
}

/// A small loop at the corner of a box that faces away from the others.
fn curve_back_to(centre: Point) -> Bezier {
    let x = centre.x + if centre.x < 0.0 { -72.0 } else { 72.0 };
    let outward = if centre.y > 1.0 { 1.0 } else { -1.0 };
    let y = centre.y + outward * HALF_BOX_HEIGHT;
    Bezier {
        start: Point { x: x - 18.0, y },
        control: Point {
            x,
            y: y + outward * 46.0,
        },
        end: Point { x: x + 18.0, y },
    }
}

fn curve_between(from: Point, to: Point) -> Bezier {
    let dx = to.x - from.x;
    let dy = to.y - from.y;
    let scale = BOW / dx.hypot(dy);
    let control = Point {
        x: (from.x + to.x) / 2.0 - dy * scale,
        y: (from.y + to.y) / 2.0 + dx * scale,
    };
    Bezier {
        start: border_towards(from, control),
        control,
        end: border_towards(to, control),
    }
}

/// Where the line from a box's centre towards `target` leaves the box.
fn border_towards(centre: Point, target: Point) -> Point {
    let dx = target.x - centre.x;
    let dy = target.y - centre.y;
    let fraction = f64::min(
        (HALF_BOX_WIDTH + CLEARANCE) / dx.abs(),
        (HALF_BOX_HEIGHT + CLEARANCE) / dy.abs(),
    );
    Point {
        x: centre.x + dx * fraction,
        y: centre.y + dy * fraction,
    }
}

fn rounded(point: Point) -> String {
    format!("{:.0} {:.0}", point.x, point.y)
}

fn cut(text: &str, max_chars: usize) -> String {
    if text.chars().count() <= max_chars {
        return text.into();
    }
    text.chars().take(max_chars - 1).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_go_clockwise_from_the_top() {
        let ellipse = Ellipse::for_boxes(4);
        assert_eq!(rounded(ellipse.centre_of(0)), "0 -140");
        assert_eq!(rounded(ellipse.centre_of(1)), "315 0");
        assert_eq!(ellipse.view_box(), "-445 -215 890 415");
    }

    #[test]
    fn any_number_of_boxes_keeps_the_width_and_none_overlap() {
        for boxes in 1..=100 {
            let ellipse = Ellipse::for_boxes(boxes);
            assert_eq!(ellipse.view_box().split(' ').nth(2), Some("890"));
            for first in 0..boxes {
                for second in 0..first {
                    let (a, b) = (ellipse.centre_of(first), ellipse.centre_of(second));
                    let are_apart = (a.x - b.x).abs() > 2.0 * HALF_BOX_WIDTH
                        || (a.y - b.y).abs() > 2.0 * HALF_BOX_HEIGHT;
                    assert!(are_apart, "{first} and {second} of {boxes}");
                }
            }
        }
    }

    #[test]
    fn the_two_directions_bow_apart_and_stop_short_of_the_boxes() {
        let left = Point { x: -330.0, y: 0.0 };
        let right = Point { x: 330.0, y: 0.0 };
        let there = curve_between(left, right);
        assert_eq!(rounded(there.start), "-227 11");
        assert_eq!(rounded(there.control), "0 34");
        assert_eq!(rounded(curve_between(right, left).control), "0 -34");
    }
}
