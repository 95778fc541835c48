//! The controls of the CIS Kubernetes Benchmark 1.9 that findings fall under.

use crate::check::rules::exposure::FileWritable;
use crate::check::{Fact, Finding, Rule};

/// The benchmark names its files as kubeadm does. Each row has the end of a path, the control on its mode, and the one
/// on its owner.
const FILES: [(&str, &str, &str); 14] = [
    ("/kube-apiserver.yaml", "1.1.1", "1.1.2"),
    ("/kube-controller-manager.yaml", "1.1.3", "1.1.4"),
    ("/kube-scheduler.yaml", "1.1.5", "1.1.6"),
    ("/etcd.yaml", "1.1.7", "1.1.8"),
    ("admin.conf", "1.1.13", "1.1.14"),
    ("/scheduler.conf", "1.1.15", "1.1.16"),
    ("/controller-manager.conf", "1.1.17", "1.1.18"),
    ("/kubelet.service", "4.1.1", "4.1.2"),
    ("/10-kubeadm.conf", "4.1.1", "4.1.2"),
    ("/kubelet.conf", "4.1.5", "4.1.6"),
    ("/kubelet/config.yaml", "4.1.9", "4.1.10"),
    (".crt", "1.1.20", "1.1.19"),
    (".key", "1.1.21", "1.1.19"),
    ("/kubernetes/pki", "", "1.1.19"),
];

pub(super) fn add_control(finding: &mut Finding) {
    let path = finding.path.as_deref().unwrap_or("");
    let of_file = FILES.iter().find(|(ending, ..)| path.ends_with(ending));
    let control = match (finding.rule, of_file) {
        (Rule::Superuser, _) => "5.1.7",
        (Rule::SharedCa, _) => "2.7",
        (Rule::FileWritable, Some((_, _, on_owner))) if finding.is(FileWritable::Owner) => on_owner,
        (Rule::FileWritable | Rule::KeyExposed, Some((_, on_mode, _))) => on_mode,
        _ => "",
    };
    if !control.is_empty() {
        finding.evidence.push(Fact::new("CIS control", control));
    }
}
