//! Files that the first release wrote still open. `testdata/README.md` says how each was made.

use pki_core::{CheckOptions, RotateOptions, Severity, Sources, Time};

use crate::support::*;

/// The node in the folder `state` of the samples becomes `nodes/cp1`.
fn unpacked(state: &str) -> Folder {
    let folder = Folder::empty();
    let samples = format!("{PROJECT}/testdata/first-release.tar.gz");
    folder
        .run(&format!("tar xzpf {samples} && cp -a {state} nodes"))
        .exits(0);
    folder
}

/// The day after the rotation was paused.
fn then() -> Time {
    "2027-01-01".parse().unwrap()
}

#[track_caller]
fn assert_is_sound(sources: &Sources) {
    let report = pki_core::check(&sources.read().unwrap(), &CheckOptions::at(then())).unwrap();
    assert_eq!(findings(&report, Severity::Error), [] as [&str; 0]);
    assert!(report.complete && report.links.len() > 5);
}

#[test]
fn its_journals_are_finished_listed_and_undone() {
    let folder = unpacked("renewed");
    // A journal moves into the history unchanged, so this is what a kill just before that leaves.
    folder
        .run("cd nodes/cp1/var/lib/kubepki && mv $(ls history/* | tail -n 1) pending.json")
        .exits(0);
    let history = pki_core::history(&folder.sources()).unwrap();
    let interrupted: Vec<bool> = history.iter().map(|entry| entry.interrupted).collect();
    assert_eq!(interrupted, [false, true]);

    let rollback = "kubepki rollback nodes --apply";
    folder
        .run(rollback)
        .exits(0)
        .says("an interrupted renew was finished");
    folder.run(rollback).exits(0).says("Restored");
    folder
        .run("diff -r --no-dereference -x kubepki original nodes")
        .exits(0);
}

#[test]
fn its_export_is_carried_out() {
    let folder = unpacked("renewed");
    folder
        .run("kubepki apply export.json nodes --apply")
        .exits(0);
    folder
        .run(&format!("kubepki inspect nodes/cp1{PKI}/apiserver.crt"))
        .says("api.example");
    assert_is_sound(&folder.sources());
}

#[test]
fn its_bundle_is_judged_as_the_node_is() {
    let folder = unpacked("renewed");
    let links = |source: &str| {
        let check = format!("kubepki check {source} --at {} --format json", then());
        folder.run(&check).exits(0).json()["links"].take()
    };
    assert_eq!(links("bundle.tar.gz"), links("nodes"));
}

#[test]
fn the_rotation_that_it_paused_is_finished_with_the_keys_that_it_made() {
    let folder = unpacked("rotating");
    let sources = folder.sources();
    let recorded = folder.run("cat nodes/cp1/var/lib/kubepki/rotation/*").out;
    let plans = pki_core::rotate_ca(&sources.read().unwrap(), &RotateOptions::default(), then());
    let plans = plans.unwrap();
    // Two steps are left, and the removal of the records.
    assert_eq!(plans.len(), 3);
    for plan in plans {
        plan.apply(&sources).unwrap();
        assert_is_sound(&sources);
    }
    for name in [
        "ca.crt",
        "ca.key",
        "etcd/ca.crt",
        "etcd/ca.key",
        "front-proxy-ca.crt",
        "sa.key",
    ] {
        let new = folder.read(&format!("nodes/cp1{PKI}/{name}"));
        let old = folder.read(&format!("renewed/cp1{PKI}/{name}"));
        assert!(recorded.contains(&new) && !new.contains(&old), "{name}");
    }
}
