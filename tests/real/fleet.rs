//! Nodes over a real sshd, inventories, and a rotation that is killed again and again.

use std::process::Stdio;

use crate::running::Running;
use crate::support::*;

#[test]
fn ssh_reads_and_changes_what_folders_do() {
    let mut cluster = kubeadm(2, 1);
    cluster.expire("w1", KUBELET_CLIENT).unwrap();
    let odd_name = pki("it's a $(touch pwned) key");
    cluster.put("cp2", &odd_name, "");
    edit(
        &mut cluster,
        "cp2",
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
        &pki("apiserver.key"),
        &odd_name,
    );
    let running = Running::start(&cluster, "");
    let check = |flags: &str| {
        running.run(&format!(
            "kubepki check {flags} --at {} --format json",
            cluster.now
        ))
    };
    let expected = check("nodes").exits(1).out;
    assert_eq!(check("-i hosts.ini").out, expected);

    running.run("sed 's/=root/=operator/' hosts.ini >user.ini; sed 's/10.88.0.13/10.88.0.13 ansible_port=1/' hosts.ini >down.ini").exits(0);
    check("-i user.ini --limit cp1")
        .exits(2)
        .says("could not be read");
    assert_eq!(check("-i user.ini --become").out, expected);
    check("-i hosts.ini --no-keys --limit cp1")
        .exits(0)
        .says("a key that was not read");
    check("-i down.ini").says("w1 could not be read");
    running
        .run("kubepki repair -i down.ini --apply")
        .exits(2)
        .says("w1 cannot be reached");

    let start = running.folder.state();
    running.run("kubepki repair -i user.ini --become --apply && kubepki check nodes --fail-on warning && kubepki rollback -i hosts.ini --apply").exits(0);
    assert!(running.folder.state() == start);
    running
        .run(&format!("on w1 {KUBEPKI} check"))
        .exits(1)
        .says("w1:/var/lib/kubelet/pki/kubelet-client-current.pem");
}

#[test]
fn inventories_are_read_as_ansible_reads_them() {
    let folder = Folder::empty();
    folder.write("hosts.ini", "solo:2200\n[etcd]\nn[01:03] ansible_user=a # note\n[kube-node]\nw-[a:b] ip='10.0.0.1'\nn02 ansible_host=10.0.0.2\n[k8s:children]\nkube-node\n[k8s:vars]\nansible_user=b\nx=outer\n[kube-node:vars]\nx=\"inner\"\n");
    folder.write("hosts.yaml", "all:\n  vars: {x: top}\n  children:\n    etcd:\n      hosts:\n        n[01:02]: {ansible_port: 22}\n    k8s:\n      vars: {x: middle}\n      children: {etcd: }\n");
    folder.write("group_vars/all/main.yml", "y: all\nansible_user: c\n");
    folder.write("group_vars/etcd.yml", "y: etcd\n");
    folder.write("host_vars/n01", "ansible_user: d\n");
    folder.write("odd.ini", "; note\r\n[etcd] # note\r\nn[1:5:2].test:2200 x='a b'\r\n[storage]\r\n[fd00::1]:22\r\n[all:vars]\r\nx = y z\r\n");
    for file in ["hosts.ini", "hosts.yaml", "odd.ini"] {
        let theirs = folder
            .run(&format!("ansible-inventory -i {file} --list"))
            .exits(0)
            .json()["_meta"]["hostvars"]
            .take();
        let ours = serde_json::to_value(pki_core::unstable::inventory(&folder.path(file)).unwrap())
            .unwrap();
        assert_eq!(
            ours.to_string().replace('"', ""),
            theirs.to_string().replace('"', "")
        );
    }
    folder.write("host_vars/n01", "ansible_host: '{{ undefined | first }}'\n");
    folder
        .run("kubepki check -i hosts.yaml")
        .exits(2)
        .says("ansible_host of host n01 is a template")
        .says("Ansible cannot work it out either");
}

#[test]
fn a_rotation_killed_in_each_step_resumes_and_loses_no_write() {
    let mut cluster = kubeadm(3, 0);
    cluster.nodes.values_mut().for_each(|files| {
        files.retain(|path, _| path.contains("etcd") || path.starts_with("/etc/host"))
    });
    let running = Running::start(&cluster, "etcd");
    let puts = ["cp1", "cp2", "cp3"].map(|node| {
        format!(
            "n=$((n+1)); etcdctl {} --command-timeout 2s put /k$n x >/dev/null 2>&1 && echo /k$n; sleep 0.1;",
            Running::etcd_flags(node)
        )
    });
    running.await_success("kubepki check -i hosts.ini --live");
    let mut writer = running
        .command(&format!(
            "until [ -e stop ]; do {} done >written",
            puts.concat()
        ))
        .spawn()
        .unwrap();
    for step in ["trust-both", "reissue", "drop-old"] {
        let mut rotation = running
            .command("rm -f progress; kubepki rotate-ca -i hosts.ini --apply 2>progress & echo $! >pid; wait")
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let witness = if step == "reissue" {
            "step reissue"
        } else {
            &format!("step {step}.*restarting etcd.*restarting etcd")
        };
        running.await_success(&format!(
            "tr -d '\\n' <progress | grep -q '{witness}' && kill -9 $(cat pid)"
        ));
        rotation.wait().unwrap();
        // The node's own shell finishes the restart that it was in, and then lets go of the lock.
        running.await_success(
            "for node in nodes/*; do flock -n $node/var/lib/kubepki/lock true || exit; done",
        );
    }
    running
        .run("kubepki rotate-ca -i hosts.ini --apply")
        .exits(0)
        .says("The CAs are replaced");
    running.folder.write("stop", "");
    writer.wait().unwrap();
    let (written, kept) = (
        running.folder.read("written"),
        running
            .run(&format!(
                "etcdctl {} get --prefix --keys-only /k",
                Running::etcd_flags("cp1")
            ))
            .exits(0)
            .out,
    );
    assert!(
        written.lines().count() > 20
            && written
                .lines()
                .all(|key| kept.lines().any(|line| line == key))
    );
    running.folder.write(
        &format!("nodes/cp1{PKI}/etcd/healthcheck-client.crt"),
        cluster.text("cp1", &pki("etcd/healthcheck-client.crt")),
    );
    running
        .run(&format!("kubepki probe {}", Running::etcd_flags("cp1")))
        .exits(1)
        .says("refused");
    running
        .run("etcdctl snapshot status nodes/cp1/var/lib/kubepki/etcd-before-rotation.db")
        .exits(0);
}
