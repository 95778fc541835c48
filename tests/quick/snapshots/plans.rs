//! One fixture for each kind of plan. These commands read the real clock.

use super::fixtures::*;
use super::redact::{without_ca_files, without_new_start};
use super::terminal::{Terminal, today};
use crate::support::*;

fn run(cluster: &Sample, line: &str) -> Terminal {
    Terminal::with_real_clock(cluster).run(line)
}

#[test]
fn repair_of_a_healthy_cluster() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_an_expired_leaf() {
    let mut cluster = recent_cluster(1, 0);
    cluster
        .expire("cp1", &pki("apiserver-etcd-client.crt"))
        .unwrap();
    assert_transcript!(run(&cluster, "kubepki repair nodes --apply").run("kubepki repair nodes"));
}

#[test]
fn repair_as_json() {
    let mut cluster = recent_cluster(1, 0);
    cluster.expire("cp1", SCHEDULER_CONF).unwrap();
    assert_transcript!(run(&cluster, "kubepki repair nodes --format json"));
}

#[test]
fn repair_of_a_foreign_leaf() {
    let mut cluster = recent_cluster(1, 0);
    cluster
        .estrange("cp1", &pki("etcd/healthcheck-client.crt"))
        .unwrap();
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_a_missing_name() {
    let mut cluster = recent_cluster(1, 0);
    cluster
        .drop_name("cp1", &pki("apiserver.crt"), "k8s.test")
        .unwrap();
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_a_lost_pair() {
    let mut cluster = recent_cluster(1, 0);
    remove(&mut cluster, "cp1", &pki("etcd/server.crt"));
    remove(&mut cluster, "cp1", &pki("etcd/server.key"));
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_a_lost_kubeconfig() {
    let mut cluster = recent_cluster(1, 1);
    remove(&mut cluster, "w1", KUBELET_CONF);
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_a_foreign_ca() {
    let mut cluster = recent_cluster(3, 0);
    reinstall(&mut cluster, "cp2", &ETCD_FILES);
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_an_expired_ca() {
    let mut cluster = recent_cluster(1, 0);
    cluster.expire("cp1", &pki("etcd/ca.crt")).unwrap();
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_a_token_key() {
    let mut cluster = recent_cluster(3, 0);
    reinstall(&mut cluster, "cp3", &["sa.key", "sa.pub"]);
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_of_a_tie() {
    let mut cluster = recent_cluster(2, 0);
    reinstall(&mut cluster, "cp2", &ETCD_FILES);
    assert_transcript!(
        run(&cluster, "kubepki repair nodes").run("kubepki repair nodes --trust cp1")
    );
}

#[test]
fn repair_of_one_node_of_three() {
    let mut cluster = recent_cluster(3, 0);
    cluster.expire("cp1", &pki("etcd/peer.crt")).unwrap();
    assert_transcript!(run(&cluster, "kubepki repair nodes/cp1"));
}

#[test]
fn repair_with_a_new_ca() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(&cluster, "kubepki repair nodes --new-ca etcd"));
}

#[test]
fn repair_leaves_a_wrong_setting() {
    let mut cluster = recent_cluster(1, 0);
    edit(&mut cluster, "cp1", API_MANIFEST, "etcd/ca.crt", "ca.crt");
    cluster
        .expire("cp1", &pki("front-proxy-client.crt"))
        .unwrap();
    assert_transcript!(run(&cluster, "kubepki repair nodes"));
}

#[test]
fn repair_leaves_what_the_installer_owns() {
    let mut node = installers::k0s_on(today().plus_days(-100));
    node.cluster
        .expire("n1", &node.at("@/front-proxy-client.crt"))
        .unwrap();
    assert_transcript!(run(&node.cluster, "kubepki repair nodes"));
}

#[test]
fn repair_finishes_an_interrupted_change() {
    let mut cluster = recent_cluster(1, 0);
    let journal = include_str!("../../../testdata/journal-v1.json");
    cluster.put("cp1", "/var/lib/kubepki/pending.json", journal);
    cluster.put("cp1", "/etc/hostname", "old\n");
    assert_transcript!(run(&cluster, "kubepki repair nodes/cp1 --apply"));
}

#[test]
fn renew_everything() {
    let cluster = recent_cluster(1, 1);
    assert_transcript!(run(&cluster, "kubepki renew nodes"));
}

#[test]
fn renew_what_ends_soon() {
    let mut cluster = recent_cluster(1, 0);
    redate(&mut cluster, "cp1", &pki("apiserver.crt"), -255, 365);
    assert_transcript!(run(&cluster, "kubepki renew nodes --within 30"));
}

#[test]
fn renew_with_new_keys() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(
        &cluster,
        "kubepki renew nodes --role etcd-peer --new-keys --days 400"
    ));
}

#[test]
fn renew_with_other_names() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(
        &cluster,
        "kubepki renew nodes --add-san new.test --remove-san cp1"
    ));
}

#[test]
fn renew_the_cas() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(&cluster, "kubepki renew nodes --role ca"));
}

#[test]
fn renew_passes_over_a_strangers_certificate() {
    let mut cluster = recent_cluster(1, 1);
    cluster.estrange("w1", KUBELET_CLIENT).unwrap();
    assert_transcript!(run(&cluster, "kubepki renew nodes --node w1"));
}

#[test]
fn issue_a_worker() {
    let cluster = recent_cluster(1, 1);
    assert_transcript!(run(
        &cluster,
        "kubepki issue nodes --node w2 --address 10.88.0.22 --role worker"
    ));
}

#[test]
fn issue_an_etcd_member() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(
        &cluster,
        "kubepki issue nodes --node e2 --address 10.88.0.12 --role etcd"
    ));
}

#[test]
fn issue_a_control_plane() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(
        &cluster,
        "kubepki issue nodes --node cp2 --address 10.88.0.12 --role control-plane"
    ));
}

#[test]
fn issue_a_user() {
    let cluster = recent_cluster(1, 0);
    let issue = "kubepki issue nodes --user alice --group dev --key-type ecdsa-p256 -o alice.conf";
    assert_transcript!(
        run(&cluster, issue)
            .run(&format!("{issue} --format json"))
            .run(&format!("{issue} --apply"))
    );
}

#[test]
fn issue_a_fresh_cluster() {
    let nothing = Sample::empty(today(), pki_core::KeyAlgorithm::EcdsaP256);
    let members = "--etcd-member cp1=10.88.0.11 --api-name k8s.test";
    assert_transcript!(run(
        &nothing,
        &format!("kubepki issue {members} --key-type ecdsa-p256 -o nodes --apply")
    ));
}

#[test]
fn rotate_every_ca() {
    let cluster = recent_cluster(1, 1);
    assert_transcript!(
        Terminal::with_real_clock(&cluster).run_with("kubepki rotate-ca nodes", without_ca_files)
    );
}

#[test]
fn rotate_one_ca_as_json() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(
        &cluster,
        "kubepki rotate-ca nodes --ca front-proxy --format json"
    ));
}

#[test]
fn rotate_a_compromised_ca() {
    let cluster = recent_cluster(1, 0);
    let line = "kubepki rotate-ca nodes --ca kubernetes --compromised";
    assert_transcript!(Terminal::with_real_clock(&cluster).run_with(line, without_ca_files));
}

#[test]
fn rollback_of_a_repair() {
    let mut cluster = recent_cluster(1, 0);
    cluster.expire("cp1", SCHEDULER_CONF).unwrap();
    let repaired = Terminal::with_real_clock(&cluster).prepare("kubepki repair nodes --apply");
    assert_transcript!(
        repaired
            .run_with("kubepki rollback nodes --apply", without_new_start)
            .run("kubepki rollback nodes")
    );
}

#[test]
fn export_and_apply() {
    let cluster = recent_cluster(2, 0);
    let exported = run(
        &cluster,
        "kubepki renew nodes --role scheduler --export out",
    );
    assert_transcript!(
        exported
            .run("kubepki apply out/cp1.json nodes/cp2 --apply")
            .run("kubepki apply out/cp1.json nodes/cp1 --apply")
    );
}

#[test]
fn signing_requests() {
    let mut cluster = recent_cluster(1, 1);
    cluster.expire("w1", KUBELET_CLIENT).unwrap();
    let terminal = run(&cluster, "kubepki repair nodes/w1")
        .run("kubepki repair nodes/w1 --apply")
        .run("kubepki sign kubepki-requests nodes/cp1")
        .run("kubepki sign kubepki-requests nodes/cp1 --apply")
        .run("kubepki repair nodes/w1 --signed kubepki-requests --apply");
    assert_transcript!(terminal);
}

#[test]
fn refusal_to_break_a_connection() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(&cluster, "kubepki renew nodes --remove-san k8s.test"));
}

#[test]
fn refusal_to_shorten_a_ca() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(&cluster, "kubepki renew nodes --role ca --days 30"));
}

#[test]
fn refusal_to_replace_an_encrypted_key() {
    let mut cluster = recent_cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        &pki("apiserver.key"),
        "EC PRIVATE",
        "ENCRYPTED PRIVATE",
    );
    assert_transcript!(run(
        &cluster,
        "kubepki renew nodes --role apiserver --new-keys"
    ));
}

#[test]
fn refusal_to_follow_a_wrong_setting() {
    let mut cluster = recent_cluster(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "front-proxy-client.key",
        "ca.key",
    );
    assert_transcript!(run(
        &cluster,
        "kubepki renew nodes --role front-proxy-client --new-keys"
    ));
}

#[test]
fn refusal_under_a_doubtful_clock() {
    let cluster = recent_cluster(1, 0);
    let terminal = Terminal::with_real_clock(&cluster);
    for name in ["ca.crt", "ca.key"] {
        terminal
            .folder
            .set_modified(&format!("nodes/cp1{PKI}/{name}"), today().plus_days(90));
    }
    assert_transcript!(terminal.run("kubepki renew nodes"));
}

#[test]
fn refusal_of_a_new_ca_for_some_nodes() {
    let cluster = recent_cluster(3, 0);
    assert_transcript!(run(&cluster, "kubepki repair nodes/cp1 --new-ca etcd"));
}

#[test]
fn refusal_to_rotate_a_broken_cluster() {
    let mut cluster = recent_cluster(1, 0);
    cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
    assert_transcript!(run(&cluster, "kubepki rotate-ca nodes"));
}

#[test]
fn refusal_to_rotate_what_another_tool_owns() {
    let mut cluster = recent_cluster(1, 0);
    cluster.put("cp1", "/run/cluster-api/bootstrap-success.complete", "");
    assert_transcript!(run(&cluster, "kubepki rotate-ca nodes"));
}

#[test]
fn refusal_to_restart_a_copy() {
    let cluster = recent_cluster(1, 0);
    assert_transcript!(run(
        &cluster,
        "kubepki renew nodes --role scheduler --apply --restart"
    ));
}

#[test]
fn restart_waves_of_three_members() {
    let mut cluster = recent_cluster(3, 0);
    for node in ["cp1", "cp2", "cp3"] {
        redate(&mut cluster, node, &pki("etcd/ca.crt"), -255, 365);
    }
    assert_transcript!(run(&cluster, "kubepki renew nodes --role ca --within 30"));
}

#[test]
fn restart_waves_of_two_members() {
    let mut cluster = recent_cluster(2, 0);
    for node in ["cp1", "cp2"] {
        redate(&mut cluster, node, &pki("etcd/ca.crt"), -255, 365);
    }
    assert_transcript!(run(&cluster, "kubepki renew nodes --role ca --within 30"));
}

#[test]
fn restart_waves_of_kubelets() {
    let cluster = recent_cluster(1, 3);
    assert_transcript!(run(&cluster, "kubepki renew nodes --role kubelet-client"));
}

#[test]
fn readdress_of_one_member() {
    let line = "kubepki readdress nodes --from 10.88.0.12 --to 10.88.0.22";
    assert_transcript!(run(&recent_cluster(2, 0), line));
}

#[test]
fn issue_of_a_plain_etcd() {
    let line = "kubepki issue --etcd-member e1=10.88.0.11 --etcd-member e2=e2.test --layout etcd --key-type ecdsa-p256 -o nodes --apply";
    let from_the_end = |printed: &str| printed[printed.find("On e1").unwrap()..].to_string();
    assert_transcript!(
        Terminal::empty()
            .run_with(line, from_the_end)
            .run("find nodes -name '*ca-key*' && cat nodes/e2/etc/etcd/etcd.env nodes/e2/etc/systemd/system/etcd.service")
    );
}
