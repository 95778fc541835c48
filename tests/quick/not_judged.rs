//! What was seen and left out is said, and never passes for healthy.

use crate::support::*;

/// Each entry of `not_judged`, as `place: reason`, from a run that ends with `code`.
#[track_caller]
fn left_out(folder: &Folder, line: &str, code: i32) -> Vec<String> {
    let report = folder
        .run(&format!("{line} --format json"))
        .exits(code)
        .json();
    let entries = report["not_judged"].as_array().unwrap().iter();
    entries
        .map(|entry| format!("{}: {}", entry["place"], entry["reason"]).replace('"', ""))
        .collect()
}

#[test]
fn a_sound_cluster_leaves_nothing_out() {
    assert!(left_out(&Folder::of(&kubeadm(2, 1)), "kubepki check nodes", 0).is_empty());
}

#[test]
fn an_etcd_that_cannot_be_followed_is_no_all_clear() {
    let mut cluster = kubeadm(1, 0);
    cluster.nodes.get_mut("cp1").unwrap().remove(ETCD_MANIFEST);
    cluster.put("cp1", ETCD_UNIT, "[Service]\nExecStart=/opt/bin/launcher\n");
    let folder = Folder::of(&cluster);
    let entries = left_out(&folder, "kubepki check nodes", 2);
    assert!(
        entries
            .iter()
            .any(|entry| entry.starts_with(&format!("cp1:{ETCD_UNIT}: "))),
        "{entries:?}"
    );
    folder.run("kubepki check nodes").says("not judged");
}

#[test]
fn a_name_that_is_not_utf8_does_not_drop_out() {
    let folder = Folder::of(&kubeadm(2, 0));
    let line = "mv nodes/cp2 \"nodes/$(printf 'cp\\377')\"; kubepki check nodes";
    let entries = left_out(&folder, line, 2);
    assert!(
        entries.len() == 1 && entries[0].ends_with("its name is not UTF-8"),
        "{entries:?}"
    );
}

#[test]
fn a_folder_that_is_no_node_is_listed_beside_the_nodes() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.write("nodes/notes/todo.txt", "renew");
    let entries = left_out(&folder, "kubepki check nodes", 0);
    assert!(
        entries.len() == 1 && entries[0].contains("nodes/notes"),
        "{entries:?}"
    );
}

#[test]
fn a_run_that_judged_not_even_a_date_cannot_pass() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run(&format!("kubepki check nodes/cp1{PKI}/sa.key"))
        .exits(2);
    folder
        .run(&format!("kubepki check nodes/cp1{PKI}/ca.crt"))
        .exits(0);
    folder.write(
        "config",
        "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n\
         clusters: [{name: k, cluster: {server: 'https://k8s.test'}}]\nusers: [{name: u, user: {token: t}}]\n",
    );
    folder
        .run("kubepki check config")
        .exits(2)
        .says("signs in with");
}

#[test]
fn hosts_of_unknown_groups_are_named() {
    let folder = Folder::empty();
    folder.write("ssh", "#!/bin/sh\nexit 255\n");
    folder.write("hosts.ini", "[etcd]\na\n[printers]\nb\n");
    folder
        .run("chmod +x ssh; PATH=$PWD:$PATH kubepki check -i hosts.ini")
        .exits(2)
        .says("no group of a cluster: b");
}
