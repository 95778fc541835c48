//! Rolling restarts of a real etcd 3.5, and the manifests that they hold back.

use crate::running::Running;
use crate::support::*;

const MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
/// etcd does not reload its CA, so this restarts every member.
const ROLL: &str = "kubepki renew -i hosts.ini --role ca --apply --restart";

pub fn etcd_only(members: usize) -> Sample {
    let mut cluster = kubeadm(members, 0);
    for files in cluster.nodes.values_mut() {
        files.retain(|path, _| path.contains("etcd") || path.starts_with("/etc/host"));
    }
    cluster
}

fn add_flag(cluster: &mut Sample, node: &str, flag: &str) {
    edit(
        cluster,
        node,
        MANIFEST,
        "    - --data-dir",
        &format!("    - --{flag}\n    - --data-dir"),
    );
}

/// A linearizable read, which only a quorum can answer, and which works under an alarm.
pub fn read(node: &str) -> String {
    format!(
        "etcdctl {} --command-timeout 1s --dial-timeout 1s get /k >/dev/null 2>&1",
        Running::etcd_flags(node)
    )
}

pub fn start(cluster: &Sample, voters: &[&str]) -> Running {
    let running = Running::start_with_newer_etcd(cluster, "etcd");
    for node in voters {
        running.await_success(&read(node));
    }
    running
        .run("grep -q '\"etcd-version\":\"3.5' cp1-etcd.log")
        .exits(0);
    running
}

/// Runs `command`, and fails unless each voter restarted once, and only while all the others were members at work.
#[track_caller]
fn assert_rolls(running: &Running, command: &str, voters: &[&str]) -> Run {
    let offsets: Vec<usize> = voters
        .iter()
        .map(|node| running.folder.read(&format!("{node}-etcd.log")).len())
        .collect();
    let run = running.run(command).exits(0);
    let mut absences = Vec::new();
    for (node, offset) in voters.iter().zip(offsets) {
        let log = running.folder.read(&format!("{node}-etcd.log"));
        let times = |message: &str| -> Vec<String> {
            let entries = log[offset..]
                .lines()
                .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
            entries
                .filter(|entry| entry["msg"] == message)
                .map(|entry| entry["ts"].to_string())
                .collect()
        };
        let (stops, starts) = (
            times("received signal; shutting down"),
            times("published local member to cluster through raft"),
        );
        assert_eq!((stops.len(), starts.len()), (1, 1), "{node}:\n{}", run.err);
        absences.push((stops[0].clone(), starts[0].clone()));
    }
    absences.sort();
    assert!(
        absences.windows(2).all(|pair| pair[0].1 <= pair[1].0),
        "{absences:?}\n{}",
        run.err
    );
    run
}

#[test]
fn members_roll_one_at_a_time_under_a_space_alarm() {
    let (mut cluster, voters) = (etcd_only(3), ["cp1", "cp2", "cp3"]);
    for node in voters {
        add_flag(&mut cluster, node, "quota-backend-bytes=200000");
    }
    let (running, flags) = (start(&cluster, &voters), Running::etcd_flags("cp1"));
    running.await_success(&format!(
        "head -c 100000 /dev/zero | tr '\\0' x | etcdctl {flags} put /big; etcdctl {flags} alarm list | grep NOSPACE"
    ));
    assert_rolls(&running, ROLL, &voters);
}

#[test]
fn members_roll_one_at_a_time_behind_a_grpc_only_port() {
    let (mut cluster, voters) = (etcd_only(3), ["cp1", "cp2", "cp3"]);
    for node in voters {
        add_flag(
            &mut cluster,
            node,
            "listen-client-http-urls=https://127.0.0.1:2382",
        );
    }
    assert_rolls(&start(&cluster, &voters), ROLL, &voters);
}

/// Three voters, and cp4 as a learner. Only the settings of cp4 name it.
pub fn start_with_learner() -> Running {
    let (mut cluster, voters) = (etcd_only(4), ["cp1", "cp2", "cp3"]);
    for node in voters {
        edit(
            &mut cluster,
            node,
            MANIFEST,
            ",cp4=https://10.88.0.14:2380",
            "",
        );
    }
    add_flag(&mut cluster, "cp4", "initial-cluster-state=existing");
    let running = start(&cluster, &voters);
    let add = "member add cp4 --learner --peer-urls https://10.88.0.14:2380";
    running.await_success(&format!("etcdctl {} {add}", Running::etcd_flags("cp1")));
    running.await_success(&format!(
        "etcdctl {} endpoint status | grep 'false, true'",
        Running::etcd_flags("cp4")
    ));
    running
}

#[test]
fn a_learner_restarts_too_and_never_counts_as_a_voter() {
    let running = start_with_learner();
    assert_rolls(&running, ROLL, &["cp1", "cp2", "cp3"]).says("restarting etcd on cp4");

    running
        .run("kubepki rotate-ca -i hosts.ini --limit '!cp4' --apply")
        .exits(2)
        .says("was not given cp4");
    running
        .run(&format!("mv nodes/cp3{MANIFEST} gone.yaml"))
        .exits(0);
    running.await_success("! on cp3 pgrep -x etcd");
    let start = running.folder.state();
    running
        .run(&format!("{ROLL} --days 5000 --limit '!cp3'"))
        .exits(2)
        .says("would lose its quorum");
    assert!(running.folder.state() == start);
}

#[test]
fn a_rotation_does_not_demand_a_member_that_was_removed() {
    let running = start(&etcd_only(4), &["cp1", "cp2", "cp3", "cp4"]);
    let rotate = "kubepki rotate-ca -i hosts.ini --limit '!cp4'";
    running
        .run(rotate)
        .exits(1)
        .says("starts only if etcd lists no such member");
    running
        .run(&format!("{rotate} --apply --force"))
        .exits(2)
        .says("was not given cp4");
    let etcdctl = format!("etcdctl {}", Running::etcd_flags("cp1"));
    running.await_success(&format!(
        "{etcdctl} member remove $({etcdctl} member list | grep cp4 | cut -d, -f1)"
    ));
    running
        .run(&format!("{rotate} --apply --until trust-both"))
        .exits(0)
        .says("restarting etcd on cp3");
}

#[test]
fn a_restart_that_failed_is_finished_by_the_same_command() {
    let voters = ["cp1", "cp2", "cp3"];
    let running = start(&etcd_only(3), &voters);
    let renew = "kubepki renew -i hosts.ini --role ca --within 3500 --apply --restart";
    running
        .run(&format!("{renew} --restart-command false"))
        .exits(2)
        .says("the files are changed")
        .says("run again");
    running
        .run("kubepki check -i hosts.ini")
        .says("its restart was not finished");
    assert_rolls(&running, renew, &voters);
    running
        .run("kubepki check -i hosts.ini --fail-on warning")
        .exits(0);
}

/// Fails unless a roll of cp1 is refused for `reason`, with its files and its process left alone.
#[track_caller]
fn assert_refused(running: &Running, reason: &str) {
    let (files, pid) = (running.folder.state(), running.pids("cp1", "etcd"));
    running
        .run(ROLL)
        .exits(2)
        .says("etcd on cp1 could not be restarted safely")
        .says(reason);
    assert!(running.folder.state() == files);
    assert_eq!(running.pids("cp1", "etcd"), pid);
}

/// No port on a node's loopback address can be asked after this.
fn forbid_forwarding(running: &Running) {
    let key = running.folder.read("key.pub");
    running
        .folder
        .write("key.pub", format!("no-port-forwarding {key}"));
}

#[test]
fn a_member_whose_health_cannot_be_seen_is_not_restarted() {
    let mut cluster = etcd_only(1);
    edit(
        &mut cluster,
        "cp1",
        MANIFEST,
        ",https://10.88.0.11:2379",
        "",
    );
    let running = Running::start(&cluster, "etcd");
    running.await_success("grep -q 'serving client requests' cp1-etcd.log");
    forbid_forwarding(&running);
    assert_refused(&running, "cannot be reached from here");
}

#[test]
fn a_member_that_was_started_by_hand_is_not_restarted() {
    let mut cluster = etcd_only(1);
    let manifest = cluster.text("cp1", MANIFEST);
    cluster.nodes.get_mut("cp1").unwrap().remove(MANIFEST);
    let flags: Vec<&str> = manifest
        .split_whitespace()
        .filter(|word| word.starts_with("--"))
        .collect();
    let running = Running::start(&cluster, "");
    running
        .run(&format!(
            "on cp1 'etcd {} >/dev/null 2>&1 &'",
            flags.join(" ")
        ))
        .exits(0);
    running.await_success(&read("cp1"));
    assert_refused(&running, "nothing says how it is started");
}

#[test]
fn a_pod_with_two_manifests_is_not_restarted_until_one_is_gone() {
    let mut cluster = etcd_only(1);
    let copy = format!("{MANIFEST}.bak");
    cluster.put("cp1", &copy, cluster.text("cp1", MANIFEST));
    let running = start(&cluster, &["cp1"]);
    assert_refused(&running, "two manifests define its pod");
    running.run(&format!("rm nodes/cp1{copy}")).exits(0);
    assert_rolls(&running, ROLL, &["cp1"]);
}

#[test]
fn where_no_port_can_be_asked_only_a_new_process_ends_a_restart() {
    let running = Running::start(&kubeadm(1, 0), "kube-scheduler");
    running.await_success("grep -q 'Serving securely' cp1-kube-scheduler.log");
    forbid_forwarding(&running);
    let renew = "kubepki renew -i hosts.ini --role scheduler --apply --restart";
    let old = running.pids("cp1", "kube-scheduler");
    running.run(renew).says("checking the running cluster");
    let new = running.pids("cp1", "kube-scheduler");
    assert!(!new.is_empty() && new != old, "{old} and then {new}");

    // Without its manifest, nothing starts it again.
    let stop = format!("rm /etc/kubernetes/manifests/kube-scheduler.yaml; kill -9 {new}");
    running
        .run(&format!("{renew} --wait 5s --restart-command '{stop}'"))
        .exits(2)
        .says("no new process has started");
}

#[test]
fn a_rollback_whose_restart_failed_is_finished_and_undoes_no_more() {
    let running = start(&etcd_only(1), &["cp1"]);
    let renew = "kubepki renew -i hosts.ini --role ca --apply --days";
    running.run(&format!("{renew} 4000")).exits(0);
    let between = running.folder.state();
    running.run(&format!("{renew} 5000")).exits(0);
    let rollback = "kubepki rollback -i hosts.ini --apply --restart";
    running
        .run(&format!("{rollback} --restart-command false"))
        .exits(2)
        .says("The same command, run again, finishes the restarts");
    assert_rolls(&running, rollback, &["cp1"]);
    assert!(running.folder.state() == between);
}
