//! One fixture for each rule of an audit, and its formats.

use pki_core::{KeyAlgorithm, PrivateKey};

use super::fixtures::*;
use super::terminal::{Terminal, fixed_day};
use crate::support::*;

const AUDIT: &str = "kubepki audit nodes --at 2025-06-01";

/// Without the list of credentials and kubeadm's own superuser, which the first fixture shows.
fn audit(terminal: Terminal) -> Terminal {
    let line = format!("{AUDIT} --ignore superuser:*:/etc/kubernetes/super-admin.conf");
    terminal.run_with(&line, |printed| {
        let blocks = printed.split_inclusive("\n\n");
        blocks
            .filter(|block| !block.starts_with("Admitted"))
            .collect()
    })
}

#[test]
fn a_cluster_as_kubeadm_made_it() {
    assert_transcript!(Terminal::of(&cluster(2, 2)).report(AUDIT));
}

#[test]
fn superuser_that_has_left_and_on_a_worker() {
    let mut cluster = cluster(1, 1);
    let key = PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap();
    let sign = |ca| {
        authority(&cluster, ca)
            .issue(&client("former", &["system:masters"]), key.public_key())
            .unwrap()
    };
    let (former, of_etcd) = (sign("ca"), sign("etcd/ca"));
    cluster.put("cp1", &pki("former.crt"), former.to_pem());
    cluster.put("cp1", &pki("etcd/harmless.crt"), of_etcd.to_pem());
    cluster.put(
        "w1",
        "/root/.kube/config",
        cluster.text("cp1", "/etc/kubernetes/super-admin.conf"),
    );
    assert_transcript!(audit(Terminal::of(&cluster)));
}

#[test]
fn ca_key_misplaced() {
    let mut cluster = cluster(1, 1);
    for name in ["ca.key", "sa.key"] {
        cluster.put("w1", &pki(name), cluster.text("cp1", &pki(name)));
    }
    copy(
        &mut cluster,
        "cp1",
        &pki("etcd/ca.key"),
        "/etc/kubernetes/backup/etcd.key",
    );
    assert_transcript!(audit(Terminal::of(&cluster)));
}

#[test]
fn weak_key() {
    let mut cluster = cluster(1, 0);
    let short = std::fs::read(format!("{PROJECT}/testdata/rsa-1024.crt")).unwrap();
    let short = pki_core::Certificate::chain_from_pem(&short)
        .unwrap()
        .remove(0);
    let cert = authority(&cluster, "etcd/ca").issue(&client("backup", &[]), short.public_key());
    cluster.put("cp1", &pki("etcd/backup.crt"), cert.unwrap().to_pem());
    assert_transcript!(audit(Terminal::of(&cluster)));
}

#[test]
fn shared_key() {
    let mut cluster = cluster(2, 0);
    for name in ["front-proxy-client.crt", "front-proxy-client.key"] {
        cluster.put("cp2", &pki(name), cluster.text("cp1", &pki(name)));
    }
    let key = cluster
        .cert("cp1", &pki("apiserver.crt"))
        .unwrap()
        .public_key()
        .clone();
    let cert = authority(&cluster, "ca")
        .issue(&client("deployer", &[]), &key)
        .unwrap();
    cluster.put("cp1", &pki("deployer.crt"), cert.to_pem());
    assert_transcript!(audit(Terminal::of(&cluster)));
}

#[test]
fn file_writable() {
    let terminal = Terminal::of(&cluster(1, 0)).prepare(
        "cd nodes/cp1/etc/kubernetes; chmod -R a+X ../..; chmod 666 pki/ca.crt pki/etcd/ca.crt; chmod 700 pki/etcd; chmod 777 manifests",
    );
    assert_transcript!(audit(terminal));
}

#[test]
fn formats() {
    let mut terminal = Terminal::of(&cluster(1, 0));
    for format in ["markdown", "dot", "prometheus", "junit"] {
        terminal = terminal.run(&format!("{AUDIT} --format {format}"));
    }
    assert_transcript!(
        terminal.run_with(&format!("{AUDIT} --format json"), |printed| {
            let report: serde_json::Value = serde_json::from_str(printed).unwrap();
            format!("{:#}\n", report["credentials"][0])
        })
    );
}

#[test]
fn a_bundle_shows_folders_and_an_archive_says_that_it_does_not() {
    let folder = Folder::of(&issued_on(fixed_day(), 1, 0));
    folder.run("chmod -R a+X nodes; chmod 777 nodes/cp1/etc/kubernetes; kubepki collect nodes -o bundle.tar.gz; tar cf nodes.tar nodes").exits(0);
    folder
        .run("kubepki audit bundle.tar.gz --at 2025-06-01")
        .exits(1)
        .says("every user can write to kubernetes");
    folder
        .run("kubepki audit nodes.tar --at 2025-06-01")
        .says("who can write to its folders");
}
