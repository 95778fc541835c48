//! A file that only convention expects is neither missed nor made on a node that has run.

use crate::support::installers::{self, CANONICAL_ARGS, NONE, Node, not_judged};
use crate::support::*;

const POD_LOG: &str = "/var/log/pods/kube-system_coredns/coredns/0.log";

fn keep(node: &mut Node, is_kept: impl Fn(&str) -> bool) {
    let files = node.cluster.nodes.get_mut("n1").unwrap();
    files.retain(|path, _| is_kept(path));
}

/// It uses many of kubeadm's names, has a CA of its own for clients, and starts its programs in a way of its own.
fn by_unknown_installer() -> Node {
    let mut node = installers::canonical();
    keep(&mut node, |path| !path.starts_with(CANONICAL_ARGS));
    node.put(POD_LOG, "");
    node
}

#[test]
fn an_unknown_installers_node_has_no_error_and_is_no_all_clear() {
    let cluster = by_unknown_installer().cluster;
    assert_eq!(errors(&cluster), NONE);
    assert!(repair(&cluster).unwrap().is_empty());
    assert!(not_judged(&cluster).contains(&format!("n1:{PKI}/sa.key")));
    assert_bundle_agrees(&cluster);
    Folder::of(&cluster)
        .run("kubepki check nodes")
        .exits(2)
        .says("the settings of kube-apiserver were not found");
}

#[test]
fn its_dates_are_still_judged_and_a_key_under_another_name_is_not_made_again() {
    let mut node = by_unknown_installer();
    let path = pki("apiserver.crt");
    node.cluster.expire("n1", &path).unwrap();
    assert_eq!(errors(&node.cluster), [format!("expired n1:{path}")]);
    assert_eq!(
        changed(&repair(&node.cluster).unwrap()),
        [format!("n1:{path}")]
    );

    node.copy("@/apiserver.key", "@/apiserver-key.pem")
        .remove("@/apiserver.key");
    let plan = repair(&node.cluster).unwrap();
    assert_eq!(changed(&plan), NONE);
    assert!(!plan.remaining()[0].repairable);
}

#[test]
fn a_pair_that_is_lost_is_made_again_only_where_nothing_has_run() {
    let mut node = installers::by_kubeadm();
    keep(&mut node, |path| {
        path.starts_with(PKI) && !path.contains("front-proxy-client") || path == "/etc/hostname"
    });
    let pair = ["crt", "key"].map(|end| format!("n1:{PKI}/front-proxy-client.{end}"));
    assert_eq!(changed(&repair(&node.cluster).unwrap()), pair);

    for sign in [
        POD_LOG,
        "/var/lib/etcd/member/wal/0.wal",
        "/var/lib/kubelet/pods/1/etc-hosts",
    ] {
        let mut running = node.cluster.clone();
        running.put("n1", sign, "");
        assert_eq!(errors(&running), NONE);
        assert!(repair(&running).unwrap().is_empty());
        assert!(not_judged(&running).contains(&pair[0]));
    }
}

#[test]
fn a_running_node_with_every_file_is_judged_by_their_names() {
    let mut node = installers::by_kubeadm();
    keep(&mut node, |path| {
        !path.contains("/manifests/") && !path.contains("systemd")
    });
    assert_eq!(not_judged(&node.cluster), NONE);
    let path = pki("apiserver-etcd-client.crt");
    node.cluster.estrange("n1", &path).unwrap();
    assert_eq!(
        errors(&node.cluster),
        [format!("unknown-authority n1:{path}")]
    );
}

#[test]
fn a_file_that_a_setting_names_is_made_on_a_running_node() {
    let mut node = installers::by_kubeadm();
    node.put(POD_LOG, "")
        .remove("@/front-proxy-client.crt")
        .remove("@/front-proxy-client.key");
    assert_eq!(changed(&repair(&node.cluster).unwrap()).len(), 2);
}

#[test]
fn etcdctl_gets_no_pair_that_the_node_has_run_without() {
    let mut node = installers::by_kubeadm();
    let annotation =
        "metadata:\n  annotations: {kubeadm.kubernetes.io/etcd.advertise-client-urls: x}\n";
    edit(
        &mut node.cluster,
        "n1",
        ETCD_MANIFEST,
        "metadata:\n",
        annotation,
    );
    // The certificate shows that the key was there.
    node.remove("@/etcd/healthcheck-client.key");
    assert_eq!(errors(&node.cluster).len(), 1);
    assert!(repair(&node.cluster).unwrap().remaining().is_empty());

    node.remove("@/etcd/healthcheck-client.crt");
    assert_eq!(errors(&node.cluster), NONE);
    assert!(repair(&node.cluster).unwrap().is_empty());
}

#[test]
fn k3s_makes_a_lost_certificate_itself() {
    let mut node = installers::k3s();
    node.remove("@/server/tls/client-auth-proxy.crt");
    let plan = repair(&node.cluster).unwrap();
    assert!(plan.is_empty() && plan.remaining()[0].fix.contains("systemctl restart k3s,"));
}

#[test]
fn a_server_that_nothing_is_seen_to_start_is_said() {
    let mut cluster = kubeadm(1, 1);
    // A worker's copy of another node's certificate shows nothing.
    let path = pki("apiserver.crt");
    cluster.put("w1", &path, cluster.text("cp1", &path));
    assert_eq!(not_judged(&cluster), NONE);

    cluster.nodes.get_mut("cp1").unwrap().remove(API_MANIFEST);
    assert_eq!(not_judged(&cluster), [format!("cp1:{path}")]);
    assert!(!report(&cluster).complete);
    assert_bundle_agrees(&cluster);
}
