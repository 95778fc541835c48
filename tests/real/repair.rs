//! Random mixes of faults are repaired, and rolled back.

use pki_core::{CheckOptions, RepairOptions, Severity};

use crate::support::*;

/// What all control planes share is only ever broken on cp3, so that the majority stays right.
fn break_something(cluster: &mut Sample, stranger: &Sample, dice: &mut Dice) {
    let (node, leaf) = (
        format!("cp{}", 1 + dice.below(3)),
        LEAVES[dice.below(LEAVES.len())],
    );
    let (cert, key) = (pki(&format!("{leaf}.crt")), pki(&format!("{leaf}.key")));
    let kubeconfig = format!(
        "/etc/kubernetes/{}.conf",
        ["admin", "scheduler", "controller-manager"][dice.below(3)]
    );
    let shared = pki(["ca.crt", "etcd/ca.crt", "sa.key", "sa.pub"][dice.below(4)]);
    // A file that an earlier fault destroyed cannot be signed again; it is broken either way.
    match dice.below(11) {
        0 => drop(cluster.expire(&node, &cert)),
        1 => drop(cluster.estrange(&node, &cert)),
        2 => drop(cluster.expire(&node, &kubeconfig)),
        3 => drop(cluster.estrange(&node, &kubeconfig)),
        4 => drop(cluster.expire("w1", KUBELET_CLIENT)),
        5 => drop(cluster.drop_name(&node, &pki("apiserver.crt"), "k8s.test")),
        6 => cluster.put(&node, &key, stranger.text(&node, &key)),
        7 => cluster.put(&node, &cert, ""),
        8 => drop(
            cluster
                .nodes
                .get_mut(&node)
                .unwrap()
                .remove([&cert, &key, &kubeconfig][dice.below(3)]),
        ),
        9 => cluster.put("w1", &pki("ca.crt"), stranger.text("w1", &pki("ca.crt"))),
        _ => cluster.put("cp3", &shared, stranger.text("cp3", &shared)),
    }
}

#[test]
fn any_mix_of_faults_is_repaired_once_and_rolled_back_exactly() {
    let (healthy, stranger, mut dice) = (kubeadm(3, 1), kubeadm(3, 1), Dice(0x5eed));
    for round in 0..60 {
        let mut cluster = healthy.clone();
        (0..=dice.below(5)).for_each(|_| break_something(&mut cluster, &stranger, &mut dice));
        let (folder, found) = (Folder::of(&cluster), errors(&cluster));
        let (sources, start) = (folder.sources(), folder.state());
        let plan = || {
            pki_core::repair(&sources.read().unwrap(), &RepairOptions::at(cluster.now))
                .unwrap_or_else(|why| panic!("{round} {found:?}: {why}"))
        };
        assert!(!found.is_empty(), "round {round}");
        plan().apply(&sources).unwrap();
        let after =
            pki_core::check(&sources.read().unwrap(), &CheckOptions::at(cluster.now)).unwrap();
        assert_eq!(
            findings(&after, Severity::Error),
            [""; 0],
            "round {round}: {found:?}"
        );
        assert!(plan().is_empty() && !folder.path(&format!("nodes/w1{PKI}/ca.key")).exists());
        pki_core::plan_rollback(&sources)
            .unwrap()
            .apply(&sources)
            .unwrap();
        assert!(folder.state() == start, "round {round}: {found:?}");
    }
}
