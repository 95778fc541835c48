//! What stops a change, and the stored formats of its journal.

use pki_core::{Recovery, RenewOptions, Time};

use crate::support::*;

#[test]
fn a_key_that_changed_since_the_plan_stops_its_certificate() {
    let folder = Folder::of(&kubeadm(1, 0));
    let plan = pki_core::renew(
        &folder.sources().read().unwrap(),
        &RenewOptions::at(Time::now()),
    )
    .unwrap();
    folder
        .run(&format!(
            "cp nodes/cp1{PKI}/sa.key nodes/cp1{PKI}/apiserver.key"
        ))
        .exits(0);
    assert!(
        plan.apply(&folder.sources())
            .unwrap_err()
            .to_string()
            .contains("apiserver.key has been changed")
    );
}

#[test]
fn a_locked_node_is_left_alone() {
    let folder = Folder::of(&kubeadm(1, 0));
    let start = folder.state();
    folder.write("nodes/cp1/var/lib/kubepki/lock", "");
    let lock = std::fs::File::open(folder.path("nodes/cp1/var/lib/kubepki/lock")).unwrap();
    lock.lock().unwrap();
    folder
        .run("kubepki renew nodes --apply")
        .exits(2)
        .says("another kubepki");
    assert!(folder.state() == start);
}

#[test]
fn an_exported_rollback_marks_its_change_as_undone() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.run("kubepki renew nodes --apply; kubepki rollback nodes --export out; kubepki apply out/cp1.json nodes --apply").exits(0);
    folder
        .run("kubepki history nodes && kubepki rollback nodes")
        .exits(0)
        .says("renew undone")
        .says("Nothing to do");
}

#[test]
fn more_nodes_than_open_files_can_be_changed() {
    Folder::of(&kubeadm(1, 100))
        .run("ulimit -Sn 50; kubepki renew nodes --apply")
        .exits(0)
        .says("on 101 nodes");
}

#[test]
fn a_symlink_never_leads_a_write_out_of_its_node() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.run("mkdir outside; ln -s $PWD/outside nodes/cp1/var/lib/kubepki; kubepki renew nodes --apply").exits(2);
    assert_eq!(folder.run("ls -A outside").out, "");
}

#[test]
fn stored_formats_of_version_1_still_open() {
    let folder = Folder::empty();
    folder.write("node/etc/hostname", "old\n");
    folder.write(
        "node/var/lib/kubepki/pending.json",
        include_str!("../../testdata/journal-v1.json"),
    );
    folder
        .run("kubepki rollback node --apply")
        .exits(0)
        .says("an interrupted repair was finished")
        .says("Restored 1 file");
    assert_eq!(folder.read("node/etc/hostname"), "old\n");
    folder.write(
        "bundle.tar.gz",
        include_bytes!("../../testdata/bundle-v1.tar.gz"),
    );
    folder
        .run("kubepki check bundle.tar.gz --at 2027-01-01")
        .exits(1)
        .says("3 nodes")
        .says("error[san-missing]");
    folder.write("later.json", r#"{"version": 3}"#);
    folder
        .run("kubepki apply later.json node")
        .exits(2)
        .says("format version 3");
}

#[test]
fn a_journal_of_version_2_leaves_its_restarts_due() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.write("nodes/cp1/etc/hostname", "old\n");
    folder.write(
        "nodes/cp1/var/lib/kubepki/pending.json",
        include_str!("../../testdata/journal-v2.json"),
    );
    let recovered = pki_core::recover(&folder.sources()).unwrap();
    assert_eq!(
        recovered[0].to_string(),
        "an interrupted repair was finished"
    );
    folder
        .run("kubepki check nodes")
        .says("the files of etcd were changed, and its restart was not finished");
}

#[test]
fn a_journal_does_not_grow_with_the_fleet_and_still_misses_any_node() {
    let folder = Folder::of(&kubeadm(1, 40));
    let start = folder.state();
    folder.run("kubepki renew nodes --apply").exits(0);
    let journal = folder.run("cat nodes/w7/var/lib/kubepki/history/*").json();
    assert_eq!(journal["nodes"].as_array().unwrap().len(), 16);
    for node in ["w1", "w25", "w9"] {
        folder
            .run(&format!(
                "mv nodes/{node} .; kubepki rollback nodes --apply"
            ))
            .exits(2)
            .says(&format!("also touched {node};"));
        folder.run(&format!("mv {node} nodes")).exits(0);
    }
    folder.run("kubepki rollback nodes --apply").exits(0);
    assert!(folder.state() == start);
}

#[test]
fn a_large_change_is_finished_only_if_every_node_had_its_journal() {
    let reopen = |nodes: &str| {
        format!(
            "for home in nodes/{nodes}/var/lib/kubepki; do mv $home/history/* $home/pending.json; done"
        )
    };
    let lose_one = "rm nodes/w30/var/lib/kubepki/pending.json";
    for (interruption, is_finished) in [
        (reopen("*"), true),
        (reopen("w1?"), true),
        (format!("{}; {lose_one}", reopen("*")), false),
    ] {
        let folder = Folder::of(&kubeadm(1, 40));
        folder
            .run(&format!("kubepki renew nodes --apply; {interruption}"))
            .exits(0);
        let recoveries = pki_core::recover(&folder.sources()).unwrap();
        match recoveries[..] {
            [Recovery::Finished { .. }] => assert!(is_finished, "{interruption}"),
            [Recovery::Undone { .. }] => assert!(!is_finished, "{interruption}"),
            _ => panic!("{interruption}: {recoveries:?}"),
        }
    }
}

/// Two renewals, of which the second was interrupted as `interruption` says. Returns the state between them.
fn renewed_twice(interruption: &str) -> (Folder, State) {
    let folder = Folder::of(&kubeadm(2, 0));
    let renew = "kubepki renew nodes --apply";
    folder.run(renew).exits(0);
    let between = folder.state();
    let reopen = "reopen() { cd nodes/$1/var/lib/kubepki; mv $(ls history/* | tail -n 1) pending.json; cd $HOME; }";
    folder
        .run(&format!("set -e; {reopen}; {renew}; {interruption}"))
        .exits(0);
    (folder, between)
}

#[test]
fn a_rollback_after_an_interruption_undoes_only_that_change() {
    for interruption in [
        // The renewal can be finished, or only undone.
        "reopen cp1; reopen cp2",
        "kubepki rollback nodes --apply; rm $(ls nodes/cp1/var/lib/kubepki/history/* | tail -n 1); \
         rm $(ls nodes/cp2/var/lib/kubepki/history/* | tail -n 2); reopen cp1",
        // Its rollback was itself interrupted.
        "kubepki rollback nodes --apply; reopen cp1",
    ] {
        let (folder, between) = renewed_twice(interruption);
        let rollback = "kubepki rollback nodes --apply";
        folder.run(rollback).exits(0).says("an interrupted");
        assert!(folder.state() == between, "{interruption}");
        folder.run(rollback).exits(0).says("Restored");
    }
}
