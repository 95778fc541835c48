//! What `issue` prints is run as it stands, against a real etcd.

use pki_core::{KeyAlgorithm, Time};

use crate::restarts::{etcd_only, read, start};
use crate::running::Running;
use crate::support::*;

/// Runs a script on a node, and leaves it running.
fn launch(running: &Running, node: &str, script: &str) {
    running
        .folder
        .write(&format!("nodes/{node}/var/start"), script);
    running
        .run(&format!("on {node} 'sh /var/start >/var/log.txt 2>&1 &'"))
        .exits(0);
}

fn lines(instruction: &serde_json::Value) -> Vec<&str> {
    let lines = instruction["lines"].as_array().unwrap();
    lines.iter().map(|line| line.as_str().unwrap()).collect()
}

#[test]
fn a_dead_member_is_replaced_by_the_printed_commands() {
    let mut cluster = etcd_only(3);
    cluster.put("cp4", "/etc/hostname", "cp4\n");
    let running = start(&cluster, &["cp1", "cp2", "cp3"]);
    let flags = Running::etcd_flags("cp1");
    running
        .run(&format!(
            "etcdctl {flags} put /k kept && rm nodes/cp3{ETCD_MANIFEST}"
        ))
        .exits(0);
    running.await_success(&format!("! {}", read("cp3")));
    running.await_success(&format!("{} && {}", read("cp1"), read("cp2")));

    let issue =
        "kubepki issue -i hosts.ini --limit '!cp3' --node cp4 --address 10.88.0.14 --role etcd";
    running
        .run(&format!("{issue} --replaces cp9"))
        .exits(2)
        .says("its members are");
    let run = running
        .run(&format!("{issue} --replaces cp3 --apply --format json"))
        .exits(0);
    let plan = run.says("cp1, cp2 will admit cp4").json();
    let [change_list, start_member] = &plan["instructions"].as_array().unwrap()[..] else {
        panic!("{plan}");
    };
    assert_eq!(lines(change_list).len(), 2);
    for line in lines(change_list) {
        running.folder.write("line", line);
        running.await_success(&format!(
            "on {} sh <line",
            change_list["node"].as_str().unwrap()
        ));
    }
    let newer = std::env::var("KUBEPKI_NEWER_ETCD").unwrap();
    launch(
        &running,
        "cp4",
        &format!("PATH={newer}:$PATH\n{}\n", lines(start_member).join("\n")),
    );
    running.await_success(&format!(
        "etcdctl {} get /k | grep kept",
        flags.replace("0.11", "0.14")
    ));
    let members = running.run(&format!("etcdctl {flags} member list")).out;
    assert!(
        members.lines().count() == 3 && members.contains("started, cp4"),
        "{members}"
    );
}

#[test]
fn a_plain_etcd_starts_from_nothing_and_admits_its_clients_with_authentication_on() {
    let mut cluster = Sample::empty(Time::now(), KeyAlgorithm::EcdsaP256);
    for node in ["e1", "e2", "e3"] {
        cluster.put(node, "/etc/hostname", format!("{node}\n"));
    }
    let running = Running::start(&cluster, "");
    running
        .run(
            "kubepki issue -i hosts.ini --layout etcd --key-type ecdsa-p256 --apply \
             --etcd-member e1=10.88.0.11 --etcd-member e2=10.88.0.12 --etcd-member e3=10.88.0.13",
        )
        .exits(0);
    assert_eq!(
        running
            .run(&format!("systemd-analyze verify nodes/e1{ETCD_UNIT}"))
            .exits(0)
            .err,
        ""
    );
    for node in ["e1", "e2", "e3"] {
        launch(&running, node, "set -a; . /etc/etcd/etcd.env; exec etcd");
    }
    let etcdctl = |words: &str| format!("on e1 'set -a; . /etc/etcd/etcd.env; etcdctl {words}'");
    running.await_success(&etcdctl("endpoint health"));
    running.run("kubepki check -i hosts.ini --live --fail-on warning && kubepki audit -i hosts.ini --fail-on warning").exits(0);
    for words in [
        "user add root --no-password",
        "user add backup --no-password",
        "user add patroni:word",
        "user grant-role root root",
        "user grant-role backup root",
        "user grant-role patroni root",
        "auth enable",
    ] {
        running.run(&etcdctl(words)).exits(0);
    }

    let issue = "kubepki issue -i hosts.ini --key-type ecdsa-p256 -o clients --apply --client";
    running
        .run(&format!("{issue} patroni"))
        .exits(0)
        .says("no common name");
    running
        .run(&format!("{issue} backup"))
        .exits(0)
        .says("--protocol http");
    let files = |name: &str| {
        format!("--cacert clients/ca.crt --cert clients/{name}.crt --key clients/{name}.key")
    };
    running
        .run(&format!(
            "etcdctl --endpoints https://10.88.0.12:2379 {} put /k v",
            files("backup")
        ))
        .exits(0);
    let sign_in = |name: &str| {
        running.run(&format!(
            r#"curl -s {} https://10.88.0.12:2379/v3/auth/authenticate -d '{{"name": "patroni", "password": "word"}}'"#,
            files(name)
        ))
    };
    sign_in("patroni").says("\"token\"");
    sign_in("backup").says("CommonName");
}
