//! What no plan may do, and what the plan says instead.

use pki_core::{Plan, RenewOptions, Rule};

use crate::support::*;

const ADMIN: &str = "/etc/kubernetes/admin.conf";
const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const ETCD: &str = "/etc/kubernetes/manifests/etcd.yaml";

fn renew(cluster: &Sample, options: &RenewOptions) -> Plan {
    pki_core::renew(&cluster.sources().read().unwrap(), options).unwrap()
}

#[test]
fn a_wrong_setting_is_named_with_the_path_that_works_and_the_rest_is_mended() {
    let mut cluster = kubeadm(1, 0);
    edit(
        &mut cluster,
        "cp1",
        API_SERVER,
        &pki("sa.key"),
        &pki("ca.key"),
    );
    cluster.expire("cp1", &pki("etcd/server.crt")).unwrap();
    let plan = repair(&cluster).unwrap();
    assert_eq!(changed(&plan), [format!("cp1:{PKI}/etcd/server.crt")]);
    Folder::of(&cluster)
        .run("kubepki repair nodes --apply")
        .exits(1)
        .says("--service-account-signing-key-file")
        .says(&pki("sa.key"));
}

#[test]
fn a_cas_key_that_was_copied_over_a_leafs_is_not_certified() {
    let mut cluster = kubeadm(1, 0);
    let ca_key = cluster.text("cp1", &pki("ca.key"));
    cluster.put("cp1", &pki("apiserver.key"), ca_key.clone());
    let plan = repair(&cluster).unwrap();
    let ca = cluster.cert("cp1", &pki("ca.crt")).unwrap();
    assert_ne!(
        cert_after(&plan, &pki("apiserver.crt")).public_key(),
        ca.public_key()
    );
    assert_eq!(
        changed(&plan),
        ["crt", "key"].map(|end| format!("cp1:{PKI}/apiserver.{end}"))
    );
    assert!(plan.remaining().is_empty());
}

#[test]
fn an_empty_or_cut_key_is_replaced() {
    let (cluster, key) = (kubeadm(1, 0), format!("nodes/cp1{PKI}/apiserver.key"));
    for bytes in [0, 100] {
        Folder::of(&cluster)
            .run(&format!(
                "truncate -s {bytes} {key} && kubepki repair nodes --apply"
            ))
            .exits(0);
    }
}

#[test]
fn an_unexpanded_variable_is_not_certified() {
    let mut cluster = kubeadm(1, 0);
    let advertised = "advertise-client-urls=https://";
    edit(
        &mut cluster,
        "cp1",
        ETCD,
        &format!("{advertised}10.88.0.11"),
        &format!("{advertised}$(POD_IP)"),
    );
    cluster.expire("cp1", &pki("etcd/server.crt")).unwrap();
    let new = cert_after(&repair(&cluster).unwrap(), &pki("etcd/server.crt"));
    assert_eq!(
        new.names(),
        cluster
            .cert("cp1", &pki("etcd/server.crt"))
            .unwrap()
            .names()
    );
}

#[test]
fn a_clock_that_is_behind_is_blamed_first_and_nothing_is_rewritten() {
    let mut cluster = kubeadm(2, 0);
    cluster.now = cluster.now.plus_days(-900);
    assert_eq!(report(&cluster).findings[0].rule, Rule::ClockSkew);
    let plan = repair(&cluster).unwrap();
    assert!(plan.is_empty() && plan.remaining()[0].rule == Rule::ClockSkew);
    assert!(renew(&cluster, &RenewOptions::at(cluster.now)).is_empty());

    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run(&format!(
            "touch -d '+90 days' nodes/cp1{PKI}/*; kubepki renew nodes --apply"
        ))
        .exits(1)
        .says("behind the times");
    folder
        .run("kubepki renew nodes --trust-clock --apply")
        .exits(0)
        .says("Changed");
}

#[test]
fn a_leaf_that_starts_with_its_ca_still_gets_a_year() {
    let (mut cluster, path) = (kubeadm(1, 0), pki("apiserver-kubelet-client.crt"));
    cluster.backdate("cp1", &path, 20).unwrap();
    let end = cert_after(&renew(&cluster, &RenewOptions::at(cluster.now)), &path).not_after();
    assert!(
        cluster.now.plus_days(364) < end && end < cluster.now.plus_days(367),
        "{end}"
    );
}

#[test]
fn no_renewal_makes_a_ca_end_sooner() {
    let folder = Folder::of(&kubeadm(1, 0));
    let start = folder.state();
    folder
        .run("kubepki renew nodes --role ca --days 30 --apply")
        .exits(1)
        .says("would end on");
    assert!(folder.state() == start);
}

#[test]
fn a_file_that_does_not_settle_leaves_the_others_mended() {
    let mut cluster = kubeadm(1, 0);
    cluster.put(
        "cp1",
        ADMIN,
        cluster.text("cp1", "/etc/kubernetes/kubelet.conf"),
    );
    cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
    let changes = changed(&repair(&cluster).unwrap());
    assert!(
        changes.contains(&format!("cp1:{PKI}/apiserver.crt")),
        "{changes:?}"
    );
    assert!(
        changes
            .iter()
            .all(|change| !change.contains("/var/lib/kubelet")),
        "{changes:?}"
    );
}

#[test]
fn the_first_node_alone_gets_its_peer_certificate_too() {
    let mut cluster = kubeadm(3, 0);
    edit(
        &mut cluster,
        "cp1",
        ETCD,
        ",cp2=https://10.88.0.12:2380,cp3=https://10.88.0.13:2380",
        "",
    );
    cluster.now = cluster.now.plus_days(400);
    cluster.nodes.retain(|name, _| name == "cp1");
    let plan = repair(&cluster).unwrap();
    assert!(
        changed(&plan).contains(&format!("cp1:{PKI}/etcd/peer.crt")) && plan.remaining().is_empty()
    );
}

#[test]
fn a_printed_command_names_its_pod_exactly() {
    let mut cluster = kubeadm(1, 0);
    cluster
        .expire("cp1", &pki("apiserver-etcd-client.crt"))
        .unwrap();
    cluster
        .expire("cp1", "/etc/kubernetes/scheduler.conf")
        .unwrap();
    let plan = repair(&cluster).unwrap();
    let command = plan
        .restarts()
        .iter()
        .find(|restart| restart.component == "kube-scheduler")
        .unwrap()
        .command
        .clone();
    assert!(
        command
            .as_ref()
            .unwrap()
            .contains("io.kubernetes.pod.name=kube-scheduler-cp1"),
        "{command:?}"
    );
}
