//! Files that kubeadm reads, and kubeconfigs that kubectl wrote.

use crate::support::*;

const ADMIN: &str = "/etc/kubernetes/admin.conf";

#[test]
fn kubeadm_accepts_what_kubepki_issues() {
    let folder = Folder::empty();
    folder.run("kubepki issue --etcd-member cp1=10.88.0.11 --api-name k8s.test -o nodes --apply && kubepki renew nodes --new-keys --apply").exits(0);
    folder.write(
        "nodes/cp1/kubeadm.yaml",
        include_str!("../../testdata/kubeadm.yaml"),
    );
    let kubeadm = |words: &str| {
        folder
            .run(&format!(
                "unshare -n kubeadm --rootfs nodes/cp1 certs {words} --config /kubeadm.yaml"
            ))
            .exits(0)
    };
    assert!(
        !kubeadm("check-expiration")
            .says("apiserver-etcd-client")
            .out
            .contains("MISSING")
    );
    kubeadm("renew all");
    folder
        .run("kubepki check nodes --api-name k8s.test")
        .exits(0);
}

/// admin.conf with a second context, `other`, whose cluster has another CA.
fn with_other_context(user: &str) -> Sample {
    let (mut cluster, stranger) = (kubeadm(1, 0), kubeadm(1, 0));
    cluster.estrange("cp1", ADMIN).unwrap();
    let folder = Folder::empty();
    folder.write("config", cluster.text("cp1", ADMIN));
    folder.write("other.crt", stranger.text("cp1", &pki("ca.crt")));
    let kubectl = "kubectl --kubeconfig config config";
    folder
        .run(&format!(
            "{kubectl} set-cluster other --server https://other.test --certificate-authority other.crt --embed-certs &&
            {kubectl} set-credentials other --token OTHER-TOKEN &&
            {kubectl} set-context other --cluster other --user {user}"
        ))
        .exits(0);
    cluster.put("cp1", ADMIN, folder.read("config"));
    cluster
}

#[test]
fn a_kubeconfigs_other_entries_survive() {
    let cluster = with_other_context("other");
    let plan = repair(&cluster).unwrap();
    let old = cluster.text("cp1", ADMIN);
    let new = String::from_utf8_lossy(plan.snapshot_after().expose_file("cp1", ADMIN).unwrap());
    let lost: Vec<&str> = old.lines().filter(|line| !new.contains(line)).collect();
    assert!(
        lost.len() == 1 && lost[0].contains("client-certificate-data"),
        "{lost:?}"
    );
}

#[test]
fn a_user_that_another_clusters_context_shares_is_not_rewritten() {
    let cluster = with_other_context(
        "$(kubectl --kubeconfig config config view --minify -o 'jsonpath={.users[0].name}')",
    );
    let plan = repair(&cluster).unwrap();
    assert!(plan.is_empty());
    assert!(
        plan.refused()[0].reason.contains("\"other\""),
        "{:?}",
        plan.refused()
    );
}
