//! Small clusters in memory, for the tests beside the code.
//!
//! [`Sample`] has the methods that put files and break certificates, such as `put`, `expire`, `reissue` and `leaf`.

use crate::check::{CheckOptions, Report, check};
pub(crate) use crate::unstable::{KUBELET_CLIENT, Sample};
use crate::x509::KeyAlgorithm;

pub(crate) const API_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
pub(crate) const NONE: [&str; 0] = [];

/// A sound cluster of the control planes `cp1`, `cp2` and so on, as kubeadm sets it up.
pub(crate) fn kubeadm(control_planes: usize) -> Sample {
    let now = "2025-06-01".parse().unwrap();
    Sample::kubeadm(
        now,
        KeyAlgorithm::EcdsaP256,
        "10.88.0.",
        "k8s.test",
        control_planes,
        0,
    )
    .unwrap()
}

/// The path of a file in kubeadm's folder of certificates.
pub(crate) fn pki(name: &str) -> String {
    format!("{}/{name}", crate::unstable::PKI)
}

/// Replaces text that must be in the file.
#[track_caller]
pub(crate) fn replace(cluster: &mut Sample, node: &str, path: &str, old: &str, new: &str) {
    let text = cluster.text(node, path);
    assert!(text.contains(old), "{node}:{path} lacks {old:?}");
    cluster.put(node, path, text.replace(old, new));
}

/// Gives a node those files of a second run of the installer whose paths in [`pki`] hold `part`.
pub(crate) fn reinstall(cluster: &mut Sample, node: &str, part: &str) {
    for (path, content) in &kubeadm(3).nodes[node] {
        if path
            .strip_prefix(&pki(""))
            .is_some_and(|name| name.contains(part))
        {
            cluster.put(node, path, content.clone());
        }
    }
}

pub(crate) fn report(cluster: &Sample) -> Report {
    let snapshot = cluster.sources().read().unwrap();
    check(&snapshot, &CheckOptions::at(cluster.now)).unwrap()
}

/// One line for each finding, such as `error[RULE] DETAIL at NODE:PATH`.
pub(crate) fn findings(cluster: &Sample) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in report(cluster).findings {
        let mut line = format!(
            "{}[{}] {} at {}",
            finding.severity, finding.rule, finding.detail, finding.node
        );
        if let Some(path) = finding.path {
            line = format!("{line}:{path}");
        }
        lines.push(line);
    }
    lines
}
