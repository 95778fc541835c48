//! The commands that only show things.

use super::fixtures::*;
use super::terminal::Terminal;
use crate::support::*;

/// A renewal that stands, and one that was undone.
fn after_two_changes() -> Terminal {
    Terminal::with_real_clock(&recent_cluster(2, 0))
        .prepare("kubepki renew nodes --role scheduler --apply")
        .prepare("kubepki renew nodes --role etcd-peer --node cp2 --new-keys --apply")
        .prepare("kubepki rollback nodes --apply")
}

#[test]
fn list() {
    let mut cluster = cluster(1, 1);
    cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
    copy(&mut cluster, "cp1", &pki("apiserver.crt"), &pki("old.crt"));
    assert_transcript!(Terminal::of(&cluster).run("kubepki list nodes --at 2025-06-01"));
}

#[test]
fn list_as_json() {
    assert_transcript!(Terminal::of(&cluster(1, 1)).run("kubepki list nodes/w1 --format json"));
}

#[test]
fn inspect_a_kubeconfig() {
    let cluster = recent_cluster(1, 0);
    let inspect = format!("kubepki inspect nodes/cp1{ADMIN_CONF}");
    assert_transcript!(Terminal::with_real_clock(&cluster).run(&inspect));
}

#[test]
fn inspect_a_certificate_as_json() {
    let inspect = format!("kubepki inspect nodes/cp1{PKI}/etcd/peer.crt --format json");
    assert_transcript!(Terminal::of(&cluster(1, 0)).run(&inspect));
}

#[test]
fn inspect_other_items() {
    let cluster = cluster(1, 0);
    let terminal = Terminal::empty();
    let revoked = cluster.cert("cp1", &pki("apiserver.crt")).unwrap();
    terminal.folder.write("list.crl", revocation_list(&revoked));
    terminal
        .folder
        .write("w1.csr", request("w1", "system:nodes", &["w1"]));
    terminal
        .folder
        .write("sa.pub", cluster.text("cp1", &pki("sa.pub")));
    terminal
        .folder
        .write("bad.crt", pem("CERTIFICATE", b"nonsense"));
    terminal.folder.write("notes", "hello there\n");
    assert_transcript!(terminal.run("kubepki inspect list.crl w1.csr sa.pub bad.crt notes"));
}

#[test]
fn history() {
    assert_transcript!(after_two_changes().run("kubepki history nodes"));
}

#[test]
fn history_as_json() {
    assert_transcript!(after_two_changes().run("kubepki history nodes --format json"));
}

#[test]
fn history_of_no_change() {
    assert_transcript!(Terminal::of(&cluster(1, 0)).run("kubepki history nodes"));
}

/// Only a part of the list, so that a new rule changes nothing here. `docs/rules.md` holds them all.
#[test]
fn rules() {
    let terminal = Terminal::empty()
        .run("kubepki rules | grep '^  expiring ' | tr -s ' '")
        .run("kubepki rules expired")
        .run("kubepki rules expired --format json")
        .run("kubepki rules none");
    assert_transcript!(terminal);
}

#[test]
fn collect() {
    assert_transcript!(
        Terminal::of(&cluster(1, 1))
            .run("kubepki collect nodes/w1 -o w1.tar.gz")
            .run("tar tzf w1.tar.gz")
    );
}
