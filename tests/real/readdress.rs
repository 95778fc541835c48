//! A running node gets another address.

use std::process::Stdio;

use pki_core::{KeyAlgorithm, Time};

use crate::kubernetes::KUBECTL;
use crate::restarts::{etcd_only, read, start, start_with_learner};
use crate::running::Running;
use crate::support::*;

/// As after a reboot: its servers start again, and cannot bind the address that they had.
fn move_node(running: &Running, node: &str, from: &str, to: &str) {
    let change = format!(
        "sleep 0.3; ip addr flush dev eth0; ip addr add {to}/24 dev eth0; pkill -9 \"etcd|kube-\""
    );
    running
        .run(&format!(
            "on {node} '({change}) >/dev/null 2>&1 &'; sed -i s/{from}/{to}/ hosts.ini"
        ))
        .exits(0);
    running
        .run(&format!("sed -i s/{from}/{to}/ nodes/*/etc/hosts"))
        .exits(0);
    running.await_success(&format!("on {node} -o ConnectTimeout=1 true"));
}

fn member_list(running: &Running, flags: &str) -> String {
    running
        .run(&format!("etcdctl {flags} member list"))
        .exits(0)
        .out
}

#[test]
fn one_member_of_three_moves_though_kubepki_is_killed_at_each_step() {
    let running = start(&etcd_only(3), &["cp1", "cp2", "cp3"]);
    let flags = Running::etcd_flags("cp1");
    running
        .run(&format!("etcdctl {flags} put /k kept"))
        .exits(0);
    move_node(&running, "cp3", "10.88.0.13", "10.88.0.33");
    let readdress = "kubepki readdress -i hosts.ini --from 10.88.0.13";
    let before = running.folder.state();
    running
        .run(&format!("{readdress} --to 10.88.0.34 --apply --restart"))
        .exits(2)
        .says("does not have the address");
    running
        .run(&format!("{readdress} --to 10.88.0.33 --apply"))
        .exits(2)
        .says("needs --restart");
    assert!(running.folder.state() == before);

    let readdress = format!("{readdress} --to 10.88.0.33 --apply --restart");
    let is_written = |node: &str| format!("grep -q 0.33 nodes/{node}{ETCD_MANIFEST}");
    let moments = [
        "test -e nodes/cp3/var/lib/kubepki/pending.json".to_string(),
        "grep -q 'telling etcd' progress".into(),
        "grep -q 'restarting etcd on cp3' progress".into(),
        "grep -q 'checking the running' progress".into(),
        is_written("cp1"),
        "grep -q 'restarting etcd on cp1' progress".into(),
        is_written("cp2"),
    ];
    let mut kills = 0;
    for moment in moments {
        let line = format!(
            ": >progress; {readdress} >/dev/null 2>progress & until {moment} || ! kill -0 $!; do sleep 0.005; done; kill -9 $!"
        );
        let status = running
            .command(&line)
            .stderr(Stdio::null())
            .status()
            .unwrap();
        kills += usize::from(status.success());
        running.await_success(
            "for lock in nodes/*/var/lib/kubepki/lock; do flock -n $lock true || exit; done",
        );
    }
    assert!(kills >= 5, "{kills}");

    running.run(&readdress).exits(0);
    let members = member_list(&running, &flags);
    assert!(
        members.contains("10.88.0.33:2380") && !members.contains("10.88.0.13"),
        "{members}"
    );
    running
        .run("grep -rF 10.88.0.13 nodes/*/etc/kubernetes")
        .exits(1);
    running
        .run("kubepki check -i hosts.ini --live --fail-on warning")
        .exits(0);
    running
        .run(&format!("etcdctl {} get /k", flags.replace("0.11", "0.33")))
        .says("kept");
    running.run(&read("cp2")).exits(0);
}

#[test]
fn a_learner_that_moves_stays_a_learner() {
    let running = start_with_learner();
    move_node(&running, "cp4", "10.88.0.14", "10.88.0.34");
    running
        .run("kubepki readdress -i hosts.ini --from 10.88.0.14 --to 10.88.0.34 --apply --restart --wait 10s")
        .says("cp4 is a learner");
    let members = member_list(&running, &Running::etcd_flags("cp1"));
    let learner = members.lines().find(|line| line.contains("cp4"));
    assert!(learner.unwrap().ends_with("true"), "{members}");
}

#[test]
fn a_lone_control_plane_moves_and_a_rollback_moves_it_back() {
    let (old, new) = ("10.88.0.11", "10.88.0.21");
    let mut cluster =
        Sample::kubeadm(Time::now(), KeyAlgorithm::EcdsaP256, "10.88.0.", old, 1, 0).unwrap();
    let files = cluster.nodes.get_mut("cp1").unwrap();
    files.retain(|path, _| {
        !["scheduler", "controller-manager", "kubelet.service"]
            .iter()
            .any(|part| path.contains(part))
    });
    let running = Running::start(&cluster, "etcd kube-apiserver");
    let ca = cluster.text("cp1", &pki("ca.crt"));
    running.folder.write(
        "info",
        Sample::kubeconfig(&format!("https://{old}:6443"), [&ca, "/none", "/none"]),
    );
    running.await_success(&format!(
        "{KUBECTL} -n kube-public create configmap cluster-info --from-file kubeconfig=info"
    ));
    running.folder.write(
        "proxy",
        "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: kube-proxy}, spec: {selector: {matchLabels: {a: b}}, \
         template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: none}]}}}}",
    );
    running
        .run(&format!(
            "{KUBECTL} -n kube-system create configmap kube-proxy --from-file kubeconfig.conf=info && \
             {KUBECTL} -n kube-system create --validate=false -f proxy && {KUBECTL} -n kube-system create configmap \
             kubeadm-config --from-literal 'ClusterConfiguration=controlPlaneEndpoint: {old}:6443'"
        ))
        .exits(0);
    let assert_all_at = |address: &str, other: &str| {
        let objects = running
            .run(&format!("{KUBECTL} get configmaps,daemonsets -A -o yaml"))
            .exits(0)
            .out;
        assert!(
            objects.matches(address).count() == 4 && !objects.contains(other),
            "{objects}"
        );
        let members = member_list(&running, &Running::etcd_flags("cp1").replace(old, address));
        assert!(
            members.contains(&format!("{address}:2380")) && !members.contains(other),
            "{members}"
        );
    };

    move_node(&running, "cp1", old, new);
    running.await_success("grep -q 'cannot assign requested address' cp1-etcd.log");
    running
        .run(&format!(
            "on cp1 {KUBEPKI} readdress --from {old} --to {new} --apply --restart"
        ))
        .exits(0);
    assert_all_at(new, old);

    move_node(&running, "cp1", new, old);
    running
        .run("kubepki rollback -i hosts.ini --apply --restart")
        .exits(0);
    assert_all_at(old, new);
}
