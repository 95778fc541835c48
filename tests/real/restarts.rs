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
fn start_with_learner() -> Running {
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
