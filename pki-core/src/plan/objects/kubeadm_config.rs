//! Keeps the names in `kubeadm-config` in step with the API servers' certificates.

use crate::cluster::objects::system::KUBEADM_CONFIG;
use crate::config::yaml::{self, Dialect};
use crate::model::Location;
use crate::plan::edit::{Action, Edit, Proposal};
use crate::snapshot::Snapshot;
use crate::x509::Host;

const WHY: &str = "a control plane that joins takes its names from here";

/// `snapshot` is that of the objects.
pub(in crate::plan) fn can_update(snapshot: &Snapshot) -> bool {
    snapshot.control_plane.is_some() && snapshot.nodes[0].file(KUBEADM_CONFIG).is_some()
}

pub(in crate::plan) fn set_names(
    snapshot: &Snapshot,
    added: &[Host],
    removed: &[Host],
    proposal: &mut Proposal,
) {
    let Some(file) = snapshot.nodes[0].file(KUBEADM_CONFIG) else {
        return;
    };
    if !can_update(snapshot) {
        proposal.note(
            "kubeadm-config stays as it is, since no control plane of its cluster was given".into(),
        );
        return;
    }
    let text = file.content.text();
    let old = names_in(&text);
    let mut names = old.clone();
    names.retain(|name| !removed.contains(&Host::parse(name)));
    for host in added {
        if !names.iter().any(|name| Host::parse(name) == *host) {
            names.push(host.to_string());
        }
    }
    if names == old {
        return;
    }
    match with_names(&text, &names).filter(|text| names_in(text) == names) {
        Some(text) => proposal.add(Edit::new(Location::file(0, KUBEADM_CONFIG), Action::set_file(text), WHY)),
        None => proposal.note("kubeadm-config is not laid out as kubeadm writes it; correct apiServer.certSANs there yourself".into()),
    }
}

fn names_in(text: &str) -> Vec<String> {
    let document = yaml::first_document(text.as_bytes(), Dialect::Kubernetes).unwrap_or_default();
    document
        .at("apiServer.certSANs")
        .texts()
        .map(String::from)
        .collect()
}

/// Changes only the lines of `certSANs`. `None` unless `apiServer` is absent, empty, or written as a block.
fn with_names(text: &str, names: &[String]) -> Option<String> {
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    let start = match lines.iter().position(|line| line.starts_with("apiServer:")) {
        Some(index) => index,
        None => {
            lines.push("apiServer:".into());
            lines.len() - 1
        }
    };
    if !matches!(lines[start].trim_end(), "apiServer:" | "apiServer: {}") {
        return None;
    }
    lines[start] = "apiServer:".into();
    let block: Vec<&String> = lines[start + 1..]
        .iter()
        .take_while(|line| line.starts_with(' '))
        .collect();
    let indent = " ".repeat(
        block
            .first()
            .map_or(2, |line| line.len() - line.trim_start().len()),
    );
    let key = format!("{indent}certSANs:");
    let replaced = match block.iter().position(|line| line.starts_with(&key)) {
        Some(offset) => {
            let is_item = |line: &&&String| {
                line.strip_prefix(&indent)
                    .is_some_and(|rest| rest.starts_with([' ', '-', '#']))
            };
            offset..offset + 1 + block[offset + 1..].iter().take_while(is_item).count()
        }
        None => 0..0,
    };
    let items = names
        .iter()
        .map(|name| format!("{indent}- {}", serde_json::Value::from(name.as_str())));
    lines.splice(
        start + 1 + replaced.start..start + 1 + replaced.end,
        [key].into_iter().chain(items),
    );
    Some(lines.join("\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_of_the_names_change() {
        let names = ["a.test".to_string(), "fd00::1".into()];
        let list = "  certSANs:\n  - \"a.test\"\n  - \"fd00::1\"\n";
        for (before, after) in [
            ("kind: K\n", format!("kind: K\napiServer:\n{list}")),
            (
                "apiServer: {}\nkind: K\n",
                format!("apiServer:\n{list}kind: K\n"),
            ),
            (
                "apiServer:\n  a: b\nkind: K\n",
                format!("apiServer:\n{list}  a: b\nkind: K\n"),
            ),
            (
                "apiServer:\n  a: b\n  certSANs:\n  - old\n  z: y\n",
                format!("apiServer:\n  a: b\n{list}  z: y\n"),
            ),
        ] {
            assert_eq!(with_names(before, &names).unwrap(), after);
        }
        assert_eq!(with_names("apiServer: {a: b}\n", &names), None);
    }
}
