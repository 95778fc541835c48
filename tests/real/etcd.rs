//! Verdicts, probes and explanations, held against a real etcd.

use pki_core::{Template, Usage};

use crate::running::Running;
use crate::support::*;

const CLIENT: &str = "/etc/kubernetes/pki/etcd/healthcheck-client.crt";
const SERVER: &str = "/etc/kubernetes/pki/etcd/server.crt";

type Fault = fn(&mut Sample) -> Result<(), pki_core::Error>;

fn reissue(
    cluster: &mut Sample,
    path: &str,
    days_ahead: i64,
    usage: Usage,
) -> Result<(), pki_core::Error> {
    let start = cluster.now.plus_days(days_ahead);
    cluster.reissue("cp1", path, None, |_| {
        Template::new("x", &[], start, 90)
            .with_name("10.88.0.11")
            .with_name("127.0.0.1")
            .with_usage(usage)
    })
}

#[test]
fn check_probe_and_explain_agree_with_etcd() {
    let healthy = kubeadm(1, 0);
    let running = Running::start(&healthy, "etcd");
    let flags = Running::etcd_flags("cp1");
    running.await_success(&format!("etcdctl {flags} put a b"));
    running
        .run(&format!("kubepki probe {flags}"))
        .exits(0)
        .says("has a leader");
    running
        .run(&format!("kubepki check --live {flags}"))
        .exits(0)
        .says("cp1")
        .says("leader");
    let cases: [(Fault, &str); 7] = [
        (|cluster| cluster.expire("cp1", CLIENT), "expired"),
        (
            |cluster| cluster.estrange("cp1", CLIENT),
            "unknown-authority",
        ),
        (
            |cluster| reissue(cluster, CLIENT, 5, Usage::Client),
            "not-yet-valid",
        ),
        (
            |cluster| reissue(cluster, CLIENT, 0, Usage::Server),
            "eku-missing",
        ),
        (|cluster| cluster.expire("cp1", SERVER), "expired"),
        (
            |cluster| cluster.estrange("cp1", SERVER),
            "unknown-authority",
        ),
        (
            |cluster| {
                cluster
                    .drop_name("cp1", SERVER, "10.88.0.11")
                    .and_then(|()| cluster.drop_name("cp1", SERVER, "127.0.0.1"))
            },
            "san-missing",
        ),
    ];
    for (fault, rule) in cases {
        let mut cluster = healthy.clone();
        fault(&mut cluster).unwrap();
        [CLIENT, SERVER].iter().for_each(|path| {
            running
                .folder
                .write(&format!("nodes/cp1{path}"), cluster.text("cp1", path))
        });
        running.folder.write("cp1-etcd.log", "");
        assert_ne!(
            running
                .run(&format!(
                    "etcdctl {flags} --command-timeout 2s put a b >client.log 2>&1"
                ))
                .code,
            0,
            "{rule}"
        );
        let explained = running.run("kubepki explain client.log cp1-etcd.log --format json");
        let shown = if explained.json()["decided"] == true {
            1
        } else {
            6
        };
        assert!(
            explained
                .causes()
                .iter()
                .take(shown)
                .any(|cause| cause == rule),
            "{}",
            explained.out
        );
        assert_eq!(
            running
                .run(&format!("kubepki probe {flags} --format json"))
                .exits(1)
                .causes()[0],
            rule
        );
        assert_eq!(
            errors(&cluster)
                .iter()
                .map(|error| error.split(' ').next().unwrap())
                .collect::<Vec<_>>(),
            [rule]
        );
    }
    healthy.write(&running.folder.path("nodes")).unwrap();

    let ca = "nodes/cp1/etc/kubernetes/pki/etcd/ca";
    let version_1 = format!(
        "openssl req -new -key nodes/cp1{} -subj /CN=v1 | openssl x509 -req -CA {ca}.crt -CAkey {ca}.key -out nodes/cp1{CLIENT}",
        CLIENT.replace(".crt", ".key")
    );
    running
        .run(&format!(
            "{version_1} && etcdctl {flags} put a b && kubepki probe {flags} && kubepki check nodes"
        ))
        .exits(0);
    assert_eq!(
        running
            .run(&format!(
                "kubepki probe https://10.88.0.11:2379 --cacert {ca}.crt --format json"
            ))
            .causes(),
        ["no-client-cert"]
    );
    assert_eq!(
        running
            .run("kubepki probe http://10.88.0.11:2379 --format json")
            .causes(),
        ["scheme-mismatch"]
    );
    assert_eq!(
        running
            .run(&format!(
                "kubepki probe {} --format json",
                flags.replace("client.key", "none")
            ))
            .exits(1)
            .causes(),
        ["file-missing"]
    );
}

#[test]
fn a_ca_replaced_under_a_running_etcd_is_stale_until_it_restarts() {
    let running = Running::start(&kubeadm(1, 0), "etcd");
    running.await_success(&format!("etcdctl {} put a b", Running::etcd_flags("cp1")));
    running
        .run("kubepki repair nodes --new-ca etcd --apply && kubepki check nodes")
        .exits(0);
    running
        .run("kubepki check -i hosts.ini --live")
        .exits(1)
        .says("error[stale-cert]: etcd refuses clients that its CA file admits");
    running
        .run("kubepki rollback nodes --apply --restart")
        .exits(2)
        .says("is a copy");
    running
        .run("kubepki rollback -i hosts.ini --apply --restart")
        .says("restarting etcd on cp1");
    running
        .run(&format!("etcdctl {} get a", Running::etcd_flags("cp1")))
        .exits(0)
        .says("a b");
}

#[test]
fn a_repair_that_the_running_member_would_refuse_is_stopped() {
    let running = Running::start(&kubeadm(1, 0), "etcd");
    running.await_success(&format!("etcdctl {} put a b", Running::etcd_flags("cp1")));
    // The files move to a new CA, but for one client, and etcd never loads that CA.
    let client = format!("nodes/cp1{PKI}/apiserver-etcd-client.crt");
    running
        .run(&format!(
            "cp {client} old; kubepki repair nodes --new-ca etcd --apply; cp old {client}"
        ))
        .exits(0);
    let start = running.folder.state();
    running
        .run("kubepki repair -i hosts.ini --apply")
        .exits(2)
        .says("would refuse it after this plan");
    assert!(running.folder.state() == start);
}

#[test]
fn one_of_two_members_is_refused_before_anything_is_written() {
    let running = Running::start(&kubeadm(2, 0), "etcd");
    running.await_success(&format!("etcdctl {} put a b", Running::etcd_flags("cp1")));
    let start = running.folder.state();
    running
        .run("kubepki repair -i hosts.ini --new-ca etcd --apply --restart")
        .exits(2)
        .says("one of two members");
    assert!(running.folder.state() == start);
}
