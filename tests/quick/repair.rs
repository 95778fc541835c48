//! Repair, renewal and issuing, on folders.

use std::os::unix::fs::MetadataExt;

use pki_core::{RepairOptions, Template, Usage};

use crate::support::*;

#[test]
fn a_reissue_keeps_key_groups_links_and_copies() {
    let mut cluster = kubeadm(1, 0);
    let (admin, then) = ("/etc/kubernetes/admin.conf", cluster.now.plus_days(-400));
    cluster
        .reissue("cp1", admin, None, |_| {
            Template::new("me", &["a", "system:masters", "b"], then, 9).with_usage(Usage::Client)
        })
        .unwrap();
    cluster.put(
        "cp1",
        admin,
        format!(
            "# mine\r\n{}",
            cluster.text("cp1", admin).replace('\n', "\r\n")
        ),
    );
    cluster.put("cp1", "/root/.kube/config", cluster.text("cp1", admin));
    cluster
        .expire("cp1", KUBELET_CLIENT)
        .and_then(|()| cluster.expire("cp1", &pki("etcd/peer.crt")))
        .unwrap();
    let (folder, peer) = (
        Folder::of(&cluster),
        format!("nodes/cp1{PKI}/etcd/peer.crt"),
    );
    folder
        .run(&format!(
            "ln {peer} twin; chmod 640 nodes/cp1{admin}; kubepki renew nodes --within 0 --apply"
        ))
        .exits(0);
    folder
        .run(&format!("kubepki inspect nodes/cp1{admin}"))
        .says("CN=me,O=a,O=system:masters,O=b");
    let (old, new) = (
        cluster.text("cp1", admin),
        folder.read(&format!("nodes/cp1{admin}")),
    );
    assert_eq!(
        old.lines()
            .zip(new.lines())
            .filter(|(old, new)| old != new)
            .count(),
        1
    );
    assert_eq!(
        (
            folder.read("nodes/cp1/root/.kube/config"),
            folder.read("twin")
        ),
        (new, folder.read(&peer))
    );
    assert_ne!(
        folder.read("twin"),
        cluster.text("cp1", &pki("etcd/peer.crt"))
    );
    let meta = folder
        .path(&format!("nodes/cp1{admin}"))
        .metadata()
        .unwrap();
    assert_eq!(meta.mode() & 0o777, 0o640);
    assert!(
        folder
            .path(&format!("nodes/cp1{KUBELET_CLIENT}"))
            .is_symlink()
    );
}

#[test]
fn a_strangers_certificate_is_not_laundered() {
    let mut cluster = kubeadm(1, 1);
    let (forger, now) = (cluster.new_authority("kubernetes").unwrap().0, cluster.now);
    cluster
        .reissue("w1", KUBELET_CLIENT, Some(&forger), |_| {
            Template::new(
                "system:node:w1",
                &["system:nodes", "system:masters"],
                now,
                9,
            )
        })
        .unwrap();
    let run = Folder::of(&cluster).run("kubepki renew nodes --node w1 --apply && kubepki repair nodes --apply >/dev/null && kubepki list nodes/w1 --format json");
    assert!(
        !run.exits(0)
            .says("is not renewed")
            .says("CN=system:node:w1,O=system:nodes")
            .out
            .contains("system:masters")
    );
}

#[test]
fn an_expired_ca_is_extended_everywhere_with_its_key() {
    let mut cluster = kubeadm(3, 1);
    cluster.now = cluster.now.plus_days(3300);
    let plan = pki_core::repair(
        &cluster.sources().read().unwrap(),
        &RepairOptions::at(cluster.now),
    )
    .unwrap();
    assert!(
        plan.remaining().is_empty()
            && plan
                .changes()
                .iter()
                .all(|change| !change.path.ends_with(".key"))
    );
    assert!(
        plan.changes()
            .iter()
            .any(|change| change.node == "w1" && change.path.ends_with("kubelet.conf"))
    );
}

#[test]
fn one_node_of_three_repairs_itself_and_points_to_the_next() {
    let mut cluster = kubeadm(3, 0);
    LEAVES
        .iter()
        .for_each(|leaf| cluster.expire("cp1", &pki(&format!("{leaf}.crt"))).unwrap());
    let run = Folder::of(&cluster)
        .run("kubepki repair nodes/cp1 --apply")
        .exits(0)
        .says("Changed 7 files")
        .says("Now run this on cp2");
    assert!(!run.out.contains("--new-ca"));
    Folder::of(&cluster)
        .run("kubepki repair nodes/cp1 --new-ca etcd")
        .exits(2)
        .says("needs every node");
    Folder::of(&cluster)
        .run("kubepki repair nodes --new-ca etcd --new-ca kubernetes --apply && kubepki check nodes --fail-on warning")
        .exits(0)
        .says("downtime");
}

#[test]
fn without_the_ca_key_requests_go_out_and_answers_come_back() {
    let mut cluster = kubeadm(1, 1);
    cluster.expire("w1", KUBELET_CLIENT).unwrap();
    let folder = Folder::of(&cluster);
    folder
        .run("kubepki check nodes/w1")
        .says("It needs the CA's key")
        .says("client says Unauthorized");
    folder
        .run("kubepki repair nodes/w1 --apply")
        .exits(1)
        .says("kubepki sign kubepki-requests --apply");
    folder
        .run("kubepki sign kubepki-requests nodes/cp1")
        .exits(1)
        .says("CN=system:node:w1");
    folder.run("kubepki sign kubepki-requests nodes/cp1 --apply && kubepki repair nodes/w1 --signed kubepki-requests --apply && kubepki check nodes").exits(0).says("Signed 1 request");
    folder
        .run("kubepki check nodes/w1")
        .exits(0)
        .says("the control plane at k8s.test");
}

#[test]
fn an_export_applies_only_to_the_files_that_were_copied() {
    let folder = Folder::of(&kubeadm(2, 0));
    folder
        .run("kubepki renew nodes --add-san new.test --export out")
        .exits(1)
        .says("add new.test to apiServer.certSANs");
    folder
        .run("kubepki apply out/cp1.json nodes/cp2 --apply")
        .exits(2)
        .says("changed by something else");
    folder.run("kubepki apply out/cp1.json nodes/cp1 --apply && kubepki check nodes/cp1 --api-name new.test").exits(0);
    folder
        .run("kubepki renew nodes --remove-san k8s.test --apply")
        .exits(2)
        .says("would break");
    folder
        .run(&format!(
            "echo >>nodes/cp1{PKI}/apiserver.crt; kubepki rollback nodes --apply"
        ))
        .exits(2)
        .says("cp1:/etc/kubernetes/pki/apiserver.crt");
    folder
        .run("kubepki history nodes")
        .exits(0)
        .says("renew done 1 file on cp1");
}

#[test]
fn a_new_node_is_laid_out_like_its_peers() {
    let (folder, expected) = (Folder::of(&kubeadm(1, 1)), kubeadm(2, 2));
    for (node, flags) in [
        ("cp2", "--address 10.88.0.12 --role control-plane"),
        ("w2", "--address 10.88.0.22 --role worker"),
    ] {
        folder
            .run(&format!(
                "kubepki issue nodes --node {node} {flags} -o nodes --apply"
            ))
            .exits(0);
        let settings = expected.nodes[node]
            .keys()
            .filter(|path| !path.contains("/pki/") && !path.ends_with(".conf"));
        settings.for_each(|path| {
            folder.write(&format!("nodes/{node}{path}"), expected.text(node, path))
        });
    }
    folder.run("kubepki check nodes").exits(0).says("4 nodes");
    assert!(!folder.path(&format!("nodes/w2{PKI}/ca.key")).exists());
    folder
        .run("kubepki issue nodes --user alice --group dev -o alice.conf --apply && kubepki inspect alice.conf")
        .exits(0)
        .says("CN=alice,O=dev");
}

#[test]
fn a_setting_that_names_the_wrong_file_is_blamed_and_no_file_is_touched() {
    for (right, wrong) in [
        ("etcd-cafile=@/etcd/ca.crt", "etcd-cafile=@/etcd/peer.crt"),
        ("etcd-cafile=@/etcd/ca.crt", "etcd-cafile=@/etcd/ca.key"),
        ("etcd-cafile=@/etcd/ca.crt", "etcd-cafile=@/ca.crt"),
        (
            "tls-private-key-file=@/apiserver.key",
            "tls-private-key-file=@/ca.key",
        ),
        (
            "etcd-certfile=@/apiserver-etcd-client.crt",
            "etcd-certfile=@/apiserver.crt",
        ),
        ("signing-key-file=@/sa.key", "signing-key-file=@/ca.key"),
        (
            "etcd-certfile=@/apiserver-etcd-client.crt",
            "etcd-certfile=@/apiserver-etcd-clinet.crt",
        ),
        (
            "tls-private-key-file=@/apiserver.key",
            "tls-private-key-file=@/apisever.key",
        ),
        ("@/apiserver-kubelet-client.", "@/apiserver."),
        ("--client-ca-file=@/ca.crt", "--profiling=false"),
        (
            "--tls-private-key-file=@/apiserver.key",
            "--profiling=false",
        ),
    ] {
        let (mut cluster, manifest) = (
            kubeadm(3, 0),
            "/etc/kubernetes/manifests/kube-apiserver.yaml",
        );
        edit(
            &mut cluster,
            "cp2",
            manifest,
            &right.replace('@', PKI),
            &wrong.replace('@', PKI),
        );
        let plan = pki_core::repair(
            &cluster.sources().read().unwrap(),
            &RepairOptions::at(cluster.now),
        )
        .unwrap();
        let blamed: Vec<_> = plan
            .remaining()
            .iter()
            .map(|finding| finding.path.as_deref())
            .collect();
        assert_eq!(
            (plan.is_empty(), blamed),
            (true, vec![Some(manifest)]),
            "{wrong}"
        );
    }
}

#[test]
fn swapped_files_a_reversed_chain_and_a_lost_kubelet_conf_are_mended() {
    let swap = "cd nodes/cp1/etc/kubernetes/pki; mv apiserver.crt x; mv apiserver.key apiserver.crt; mv x apiserver.key";
    let reverse =
        "cd nodes/cp1/etc/kubernetes/pki; cat ca.crt apiserver.crt >x; mv x apiserver.crt";
    for fault in [swap, reverse, "rm nodes/w1/etc/kubernetes/kubelet.conf"] {
        let folder = Folder::of(&kubeadm(1, 1));
        let key = folder.read(&format!("nodes/cp1{PKI}/apiserver.key"));
        folder.run(fault).exits(0);
        let broken = folder.state();
        folder
            .run("kubepki repair nodes --apply && kubepki check nodes --fail-on warning")
            .exits(0);
        assert!(folder.read(&format!("nodes/cp1{PKI}/apiserver.key")) == key);
        folder.run("kubepki rollback nodes --apply").exits(0);
        assert!(folder.state() == broken, "{fault}");
    }
}

#[test]
fn a_rotating_kubelet_signs_in_with_its_store_and_a_mounted_file_needs_a_restart() {
    let mut cluster = kubeadm(1, 1);
    let (store, ca) = (
        cluster.text("w1", KUBELET_CLIENT),
        cluster.text("w1", &pki("ca.crt")),
    );
    cluster.put(
        "w1",
        "/etc/kubernetes/kubelet.conf",
        Sample::kubeconfig("https://k8s.test:6443", [&ca, &store, &store]),
    );
    cluster.estrange("w1", KUBELET_CLIENT).unwrap();
    assert_eq!(errors(&cluster), [""; 0]);
    edit(
        &mut cluster,
        "w1",
        "/var/lib/kubelet/config.yaml",
        "kind:",
        "rotateCertificates: true\nkind:",
    );
    assert_eq!(
        errors(&cluster),
        [format!("unknown-authority w1:{KUBELET_CLIENT}")]
    );

    let (etcd, server) = (
        "/etc/kubernetes/manifests/etcd.yaml",
        pki("etcd/server.crt"),
    );
    cluster.expire("cp1", &server).unwrap();
    edit(
        &mut cluster,
        "cp1",
        etcd,
        "  volumes:",
        &format!(
            "    - {{name: one, mountPath: {server}}}\n  volumes:\n  - {{name: one, hostPath: {{path: {server}}}}}"
        ),
    );
    Folder::of(&cluster)
        .run("kubepki repair nodes --apply && kubepki check nodes")
        .exits(0)
        .says("restart etcd on cp1");
}

#[test]
fn flags_that_would_do_nothing_are_refused() {
    let folder = Folder::of(&kubeadm(1, 0));
    for flags in [
        "repair --wait 1s",
        "check --cert a",
        "renew --role ca --new-keys",
        "issue --user a -o b --restart",
    ] {
        folder.run(&format!("kubepki {flags} nodes")).exits(2);
    }
}

#[test]
fn a_plan_names_cas_as_check_does_and_says_how_to_undo_it() {
    let mut cluster = kubeadm(2, 0);
    [
        "etcd/healthcheck-client.crt",
        "apiserver-kubelet-client.crt",
    ]
    .iter()
    .for_each(|name| cluster.estrange("cp2", &pki(name)).unwrap());
    let (folder, ca) = (
        Folder::of(&cluster),
        cluster
            .cert("cp1", &pki("etcd/ca.crt"))
            .unwrap()
            .public_key()
            .to_string(),
    );
    let label = format!("CN=etcd-ca, key {}", ca.rsplit(' ').next().unwrap());
    folder
        .run("kubepki check nodes --format markdown")
        .says("→ kubelet on cp1")
        .says("etcdctl on cp2 → etcd")
        .says("all 2 files");
    let repaired = folder
        .run("kubepki repair nodes --apply")
        .says(&format!("a CA that this node lacks → {label}"))
        .says("not taken at its word");
    assert!(repaired.out.contains("`kubepki rollback nodes --apply`"));
    folder
        .run("kubepki rollback nodes --apply")
        .exits(0)
        .says("returns[unknown-authority]");
}

#[test]
fn a_kubelet_that_has_lost_its_key_gets_one_of_the_kind_that_kubelets_make() {
    let mut cluster = kubeadm(1, 1);
    cluster.put("w1", KUBELET_CLIENT, "");
    let folder = Folder::of(&cluster);
    folder.run("kubepki repair nodes --apply").exits(0);
    folder
        .run("kubepki inspect nodes/w1/var/lib/kubelet/pki/kubelet-client-2*")
        .says("ECDSA-P256");
}

#[test]
fn a_damaged_copy_of_another_nodes_certificate_brings_neither_its_name_nor_its_key() {
    for name in ["etcd/peer", "apiserver-etcd-client"] {
        let (cert, key) = (format!("{PKI}/{name}.crt"), format!("{PKI}/{name}.key"));
        let mut cluster = kubeadm(3, 0);
        let indented = cluster.text("cp2", &cert).replace("\n", "\n  ");
        cluster.put("cp1", &cert, indented);
        let folder = Folder::of(&cluster);
        folder.run("kubepki repair nodes --apply").exits(0);
        folder
            .run(&format!("cmp nodes/cp1{key} nodes/cp2{key}"))
            .exits(1);
        let shown = folder.run(&format!("kubepki inspect nodes/cp1{cert}")).out;
        assert!(shown.contains("CN=") && !shown.contains("cp2"), "{shown}");
    }
}
