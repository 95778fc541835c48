//! What the timer runs, on three control planes at once.

use pki_core::Template;

use crate::restarts::read;
use crate::running::Running;
use crate::support::*;

const NODES: [&str; 3] = ["cp1", "cp2", "cp3"];

fn renew(node: &str) -> String {
    format!("on {node} {KUBEPKI} renew --unattended --apply --wait 90s --metrics /var/renewal.prom")
}

#[track_caller]
fn assert_result(running: &Running, node: &str, result: &str) {
    let metrics = format!("nodes/{node}/var/renewal.prom");
    running
        .run(&format!(
            "promtool check metrics <{metrics} && grep '\"{result}\"}} 1' {metrics}"
        ))
        .exits(0);
}

#[test]
fn nodes_take_turns_and_leave_an_unhealthy_cluster_alone() {
    let mut cluster = kubeadm(3, 0);
    let start = cluster.now.plus_days(-350);
    for node in NODES {
        let files = cluster.nodes.get_mut(node).unwrap();
        files.retain(|path, _| {
            !["scheduler", "controller-manager", "kubelet.service"]
                .iter()
                .any(|part| path.contains(part))
        });
        for leaf in ["front-proxy-client.crt", "etcd/server.crt"] {
            cluster
                .reissue(node, &pki(leaf), None, |old| {
                    Template::renewing(old, start, 365)
                })
                .unwrap();
        }
    }
    let running = Running::start_with_newer_etcd(&cluster, "etcd kube-apiserver");
    running.await_success("kubepki check -i hosts.ini --live");
    let etcdctl = format!("etcdctl {}", Running::etcd_flags("cp1"));

    running
        .run(&format!("mv nodes/cp3{ETCD_MANIFEST} parked"))
        .exits(0);
    running.await_success(&format!("! {} && {}", read("cp3"), read("cp1")));
    let before = running
        .folder
        .read(&format!("nodes/cp1{PKI}/etcd/server.crt"));
    running
        .run(&renew("cp1"))
        .exits(1)
        .says("etcd does not serve on cp3");
    assert_result(&running, "cp1", "skipped");
    assert_eq!(
        running
            .folder
            .read(&format!("nodes/cp1{PKI}/etcd/server.crt")),
        before
    );
    running
        .run(&format!("mv parked nodes/cp3{ETCD_MANIFEST}"))
        .exits(0);
    running.await_success("kubepki check -i hosts.ini --live");

    // A run that is killed leaves its lock, on a lease.
    running
        .run(&format!(
            "{} >/dev/null 2>progress & until grep -q 'under the lock' progress; do sleep 0.01; done; on cp1 pkill -9 kubepki",
            renew("cp1")
        ))
        .exits(0);
    running
        .run(&format!("{etcdctl} get /kubepki/renewal-lock"))
        .says("cp1");

    let at_once =
        NODES.map(|node| format!("{} 2>&1 | sed -u 's/^/{node} /' >>turns &", renew(node)));
    running.run(&format!("{} wait", at_once.concat())).exits(0);
    let turns = running.folder.read("turns");
    let mut working: Vec<&str> = turns
        .lines()
        .filter(|line| {
            line.contains("restarting")
                || line.contains("checking")
                || line.contains("under the lock")
        })
        .map(|line| &line[..3])
        .collect();
    working.dedup();
    assert!(
        working.len() == 3 && turns.matches("waiting for").count() >= 3,
        "{turns}"
    );
    for node in NODES {
        assert_result(&running, node, "renewed");
    }
    running
        .run("kubepki check -i hosts.ini --live --fail-on warning")
        .exits(0);
    running.run(&renew("cp2")).exits(0).says("Nothing is due");
    assert_result(&running, "cp2", "nothing-due");
    running
        .run(&format!("{} --config /none", renew("cp2")))
        .exits(2);
    assert_result(&running, "cp2", "failed");
}

#[test]
fn systemd_accepts_the_units() {
    let verified = Folder::empty().run(&format!(
        "cp {PROJECT}/deploy/kubepki-renew.* . && sed -i s,/usr/bin/kubepki,{KUBEPKI}, *.service && systemd-analyze verify ./kubepki-*"
    ));
    assert_eq!(verified.exits(0).err, "");
}
