//! A new address, in files alone.

use std::sync::atomic::{AtomicUsize, Ordering};

use pki_core::{ReaddressOptions, Time};

use crate::support::*;

const READDRESS: &str = "kubepki readdress nodes --from 10.88.0.11 --to 10.88.0.21";

#[test]
fn only_settings_change_and_a_rollback_restores_them() {
    let mut cluster = kubeadm(2, 1);
    let extras =
        "    # was 10.88.0.11\n    livenessProbe: {httpGet: {host: 10.88.0.11}}\n    image:";
    edit(&mut cluster, "cp1", API_MANIFEST, "    image:", extras);
    let crlf = format!(
        "\u{feff}{}",
        cluster.text("cp1", ETCD_MANIFEST).replace('\n', "\r\n")
    );
    cluster.put("cp1", ETCD_MANIFEST, crlf.clone());
    let unit = "/etc/systemd/system/kubelet.service";
    edit(
        &mut cluster,
        "cp1",
        unit,
        "ExecStart=/usr/bin/kubelet",
        "EnvironmentFile=/etc/default/kubelet\nExecStart=/usr/bin/kubelet $EXTRA",
    );
    cluster.put(
        "cp1",
        "/etc/default/kubelet",
        "TOKEN=hunter2\nEXTRA=\"--node-ip 10.88.0.11 --password=hunter2\"\n",
    );
    let folder = Folder::of(&cluster);
    let before = folder.state();

    let run = folder
        .run(&format!("{READDRESS} --apply"))
        .exits(0)
        .says("restart")
        .says("/etc/hosts on cp1, cp2, w1 still holds");
    assert!(!run.out.contains("hunter2"));
    assert_eq!(
        folder.read(&format!("nodes/cp1{ETCD_MANIFEST}")),
        crlf.replace("10.88.0.11", "10.88.0.21")
    );
    assert!(
        folder
            .read("nodes/cp1/etc/default/kubelet")
            .contains("--node-ip 10.88.0.21 ")
    );
    let left = folder
        .run("grep -rhF 10.88.0.11 nodes/*/etc/kubernetes")
        .out;
    assert_eq!(left.trim(), "# was 10.88.0.11");
    let names = folder.run("kubepki list nodes --format json").out;
    assert!(names.contains("10.88.0.21") && !names.contains("10.88.0.11"));
    folder.run(READDRESS).exits(0);

    folder
        .run("kubepki rollback nodes --apply")
        .exits(0)
        .says("member list");
    assert!(folder.state() == before);
}

#[test]
fn what_cannot_be_done_whole_is_refused() {
    let mut cluster = kubeadm(2, 0);
    let folder = Folder::of(&cluster);
    for (to, why) in [
        ("10.88.0.12", "is the address of cp2"),
        ("fd00::1", "of one family"),
        ("127.0.0.1", "can dial"),
    ] {
        folder
            .run(&format!(
                "kubepki readdress nodes --from 10.88.0.11 --to {to} --apply"
            ))
            .exits(2)
            .says(why);
    }
    let unit = "/etc/systemd/system/kubelet.service";
    edit(
        &mut cluster,
        "cp1",
        unit,
        "ExecStart=/usr/bin/kubelet",
        "Environment=NET=10.88.0\nExecStart=/usr/bin/kubelet --node-ip=${NET}.11",
    );
    Folder::of(&cluster)
        .run(&format!("{READDRESS} --apply"))
        .exits(2)
        .says("such as a variable");
}

#[test]
fn without_the_cas_keys_the_settings_wait_for_the_signed_requests() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run(&format!("cp -a nodes vault; rm nodes/cp1{PKI}/etcd/ca.key"))
        .exits(0);
    let before = folder.state();
    folder
        .run(&format!("{READDRESS} --apply"))
        .exits(1)
        .says("--signed");
    assert!(folder.state() == before);
    folder
        .run(&format!("kubepki sign kubepki-requests vault --apply && {READDRESS} --signed kubepki-requests --apply"))
        .exits(0);
    folder
        .run("kubepki check nodes && ! grep -rF 10.88.0.11 nodes/cp1/etc/kubernetes")
        .exits(0);
}

#[test]
fn a_death_at_each_write_is_finished_by_the_next_run() {
    let mut cluster = kubeadm(1, 0);
    cluster
        .nodes
        .get_mut("cp1")
        .unwrap()
        .retain(|path, _| path.contains("etcd"));
    let plan = |sources: &pki_core::Sources| {
        let (from, to) = ([10, 88, 0, 11].into(), [10, 88, 0, 21].into());
        pki_core::readdress(
            &sources.read().unwrap(),
            from,
            to,
            &ReaddressOptions::at(Time::now()),
        )
        .unwrap()
    };
    for step in 0.. {
        let folder = Folder::of(&cluster);
        let (mut sources, taken) = (folder.sources(), AtomicUsize::new(0));
        pki_core::unstable::inject_faults(&mut sources, move || {
            taken.fetch_add(1, Ordering::SeqCst) >= step
        });
        if plan(&sources).apply(&sources).is_ok() {
            assert!(step > 10, "{step}");
            break;
        }
        drop(sources);
        let sources = folder.sources();
        pki_core::recover(&sources).unwrap();
        plan(&sources).apply(&sources).unwrap();
        let again = plan(&sources);
        assert!(
            again.is_empty() && again.remaining().is_empty(),
            "step {step}"
        );
        assert!(
            folder
                .read(&format!("nodes/cp1{ETCD_MANIFEST}"))
                .contains("10.88.0.21")
        );
    }
}
