//! Nodes are one cluster on evidence, never because they were given together.

use pki_core::{KeyAlgorithm, Rule, Severity, Time};

use crate::support::*;

/// Another sound cluster, whose nodes are called `other-cp1` and so on.
fn add_other_cluster(cluster: &mut Sample, control_planes: usize, keep: &[&str]) {
    let other = Sample::kubeadm(
        Time::now(),
        KeyAlgorithm::EcdsaP256,
        "10.77.0.",
        "other.test",
        control_planes,
        2,
    );
    for (name, files) in other.unwrap().nodes {
        if keep.contains(&name.as_str()) {
            cluster.nodes.insert(format!("other-{name}"), files);
        }
    }
}

/// The evidence of the one `several-clusters` warning.
#[track_caller]
fn groups(cluster: &Sample) -> Vec<String> {
    let found = report(cluster).findings;
    let warnings: Vec<_> = found
        .iter()
        .filter(|finding| finding.rule == Rule::SeveralClusters)
        .collect();
    assert_eq!(
        (warnings.len(), warnings[0].severity),
        (1, Severity::Warning)
    );
    warnings[0]
        .evidence
        .iter()
        .map(|fact| fact.value.clone())
        .collect()
}

#[test]
fn two_sound_clusters_are_judged_apart_and_left_alone() {
    let mut cluster = kubeadm(3, 1);
    add_other_cluster(&mut cluster, 1, &["cp1", "w2"]);
    assert_eq!(
        groups(&cluster),
        ["cp1, cp2, cp3, w1", "other-cp1, other-w2"]
    );
    assert_eq!(errors(&cluster), [""; 0]);
    assert!(repair(&cluster).unwrap().is_empty());
    Folder::of(&cluster)
        .run("kubepki rotate-ca nodes")
        .exits(2)
        .says("needs the nodes of one cluster");
}

#[test]
fn a_fault_in_one_of_two_clusters_is_mended_with_its_own_ca() {
    let mut cluster = kubeadm(1, 0);
    cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
    add_other_cluster(&mut cluster, 3, &["cp1", "cp2", "cp3"]);
    let plan = repair(&cluster).unwrap();
    assert_eq!(changed(&plan), [format!("cp1:{PKI}/apiserver.crt")]);
    assert!(plan.remaining().is_empty());
}

#[test]
fn a_stray_worker_is_not_adopted() {
    let mut cluster = kubeadm(3, 1);
    add_other_cluster(&mut cluster, 1, &["w2"]);
    assert_eq!(groups(&cluster), ["cp1, cp2, cp3, w1", "other-w2"]);
    assert!(repair(&cluster).unwrap().is_empty());
}

#[test]
fn copies_of_a_node_do_not_outvote_the_real_ones() {
    let (mut cluster, earlier) = (kubeadm(2, 0), kubeadm(2, 0));
    for copy in ["cp1.bak", "cp1-old", "cp1.2025"] {
        cluster
            .nodes
            .insert(copy.into(), earlier.nodes["cp1"].clone());
    }
    assert!(groups(&cluster).contains(&"cp1.bak, a copy of cp1".to_string()));
    assert_eq!(errors(&cluster), [""; 0]);
    assert!(repair(&cluster).unwrap().is_empty());
}

#[test]
fn a_small_cluster_with_the_names_and_addresses_of_a_larger_one_is_not_overwritten() {
    let mut both = Sample::empty(Time::now(), KeyAlgorithm::EcdsaP256);
    for (prefix, cluster) in [("a", kubeadm(1, 1)), ("b", kubeadm(3, 1))] {
        both.nodes.extend(
            cluster
                .nodes
                .into_iter()
                .map(|(name, files)| (format!("{prefix}-{name}"), files)),
        );
    }
    assert_eq!(groups(&both), ["b-cp1, b-cp2, b-cp3, b-w1", "a-cp1, a-w1"]);
    assert_eq!(changed(&repair(&both).unwrap()), [""; 0]);
}
