//! What a rotation decides from files alone.

use crate::support::*;

const FILES: &str = "nodes/cp1/etc/kubernetes/pki";

#[test]
fn an_owner_is_known_by_its_files_and_does_not_strand_a_paused_rotation() {
    for (marker, owner) in [
        (
            "run/cluster-api/bootstrap-success.complete",
            "Cluster API owns",
        ),
        (
            "etc/machine-config-daemon/currentconfig",
            "OpenShift 4 owns",
        ),
    ] {
        let folder = Folder::of(&kubeadm(1, 0));
        let sources = folder.sources();
        let planned =
            pki_core::live::plan_rotation(&sources.read().unwrap(), &Default::default()).unwrap();
        folder.write(&format!("nodes/cp1/{marker}"), "");
        folder.run("kubepki rotate-ca nodes").exits(2).says(owner);
        planned.steps[0].apply(&sources).unwrap();
        folder
            .run("kubepki rotate-ca nodes")
            .exits(1)
            .says("drop-old");
    }
}

#[test]
fn a_rotation_resumes_from_records_of_version_1() {
    let mut cluster = kubeadm(1, 0);
    let (new, key) = cluster.new_authority("front-proxy-ca").unwrap();
    let (old, new) = (
        cluster.text("cp1", &pki("front-proxy-ca.crt")),
        new.certificate().to_pem(),
    );
    cluster.put("cp1", &pki("front-proxy-ca.crt"), format!("{old}{new}"));
    cluster.put(
        "cp1",
        "/var/lib/kubepki/rotation/0a1b2c3d.pem",
        format!("{old}{new}{}", key.expose_pem()),
    );
    cluster.put(
        "cp1",
        "/var/lib/kubepki/rotation/restarted.conf",
        "trust-both",
    );
    let folder = Folder::of(&cluster);
    let sources = folder.sources();
    let left = pki_core::live::plan_rotation(&sources.read().unwrap(), &Default::default())
        .unwrap()
        .steps;
    assert_eq!(left.len(), 2);
    for step in left {
        step.apply(&sources).unwrap();
    }
    assert_eq!(folder.read(&format!("{FILES}/front-proxy-ca.crt")), new);
    folder.run("kubepki check nodes").exits(0);
}

#[test]
fn a_rotation_keeps_to_its_choices() {
    let mut cluster = kubeadm(1, 0);
    cluster.put(
        "cp1",
        &pki("sa.pub"),
        cluster.text("cp1", &pki("sa.pub")).trim_end(),
    );
    let (ca, key) = cluster.new_authority("mine").unwrap();
    let folder = Folder::of(&cluster);
    folder
        .run("kubepki rotate-ca nodes --service-account")
        .exits(1)
        .says("drop-old");
    folder.write("mine/kubernetes.crt", ca.certificate().to_pem());
    folder.write("mine/kubernetes.key", key.expose_pem());
    folder
        .run("kubepki rotate-ca nodes --ca etcd --with mine")
        .exits(2)
        .says("would replace no CA");
    let (sources, options) = (folder.sources(), pki_core::live::RotateOptions::default());
    pki_core::live::plan_rotation(&sources.read().unwrap(), &options)
        .unwrap()
        .steps[0]
        .apply(&sources)
        .unwrap();
    folder
        .run("kubepki rotate-ca nodes --compromised")
        .exits(2)
        .says("other choices is under way");
}

#[test]
fn new_leaves_restart_neither_etcd_nor_an_api_server() {
    let snapshot = Folder::of(&kubeadm(3, 0)).sources().read().unwrap();
    let planned = pki_core::live::plan_rotation(&snapshot, &Default::default()).unwrap();
    let restarts = |step: usize, component: &str| {
        let restarts = &planned.steps[step].restarts();
        restarts
            .iter()
            .any(|restart| restart.component == component)
    };
    for component in ["etcd", "kube-apiserver"] {
        assert!(restarts(0, component), "{component}");
        assert!(!restarts(1, component), "{component}");
        assert!(restarts(2, component), "{component}");
    }
}
