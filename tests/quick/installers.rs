//! Each installer's layout: healthy, then with typical faults that are repaired or handed over.

use pki_core::{RepairOptions, Usage};

use crate::support::installers::{self, Node};
use crate::support::*;

impl Node {
    /// Three faults each give one error on their file. `owner` is the command that is handed over instead of a repair.
    fn holds(&self, installer: &str, [server, client]: [&str; 2], owner: Option<&str>) {
        let healthy = report(&self.cluster);
        assert_eq!(
            (errors(&self.cluster), healthy.nodes[0].installer.as_deref()),
            (vec![], Some(installer))
        );
        assert_bundle_agrees(&self.cluster);
        let (server, client) = (self.at(server), self.at(client));
        for (rule, path) in [
            ("expired", &client),
            ("unknown-authority", &client),
            ("san-missing", &server),
        ] {
            let mut cluster = self.cluster.clone();
            match rule {
                "expired" => cluster.expire("n1", path),
                "san-missing" => ["kubernetes.default.svc", "127.0.0.1"]
                    .iter()
                    .try_for_each(|name| cluster.drop_name("n1", path, name)),
                _ => cluster.estrange("n1", path),
            }
            .unwrap();
            assert_eq!(
                errors(&cluster),
                [format!("{rule} n1:{path}")],
                "{installer}"
            );
            assert_bundle_agrees(&cluster);
            let plan = pki_core::repair(
                &cluster.sources().read().unwrap(),
                &RepairOptions::at(cluster.now),
            )
            .unwrap();
            match owner {
                Some(command) => {
                    assert!(
                        plan.is_empty() && plan.remaining()[0].fix.contains(command),
                        "{installer}: {plan:?}"
                    )
                }
                None => assert!(
                    plan.remaining().is_empty() && plan.changes()[0].path == *path,
                    "{installer} {rule}: {:?}",
                    plan.notes()
                ),
            }
        }
    }
}

#[test]
fn okd() {
    let mut node = installers::okd();
    node.holds(
        "OKD 3.11",
        ["@/master.server.crt", "@/master.etcd-client.crt"],
        None,
    );
    let earlier = node.cluster.new_authority("openshift-signer").unwrap().0;
    node.kubeconfig(
        "/etc/origin/node/bootstrap.kubeconfig",
        "https://n1:8443",
        [&earlier, &earlier],
        ("bootstrapper", &[]),
    );
    node.cluster
        .nodes
        .get_mut("n1")
        .unwrap()
        .remove("/etc/origin/node/node.kubeconfig");
    assert!(
        errors(&node.cluster)
            .iter()
            .any(|error| error.ends_with("bootstrap.kubeconfig"))
    );
}

#[test]
fn k3s_and_rke2() {
    for (installer, mut node) in [("k3s", installers::k3s()), ("RKE2", installers::rke2())] {
        node.holds(
            installer,
            [
                "@/server/tls/serving-kube-apiserver.crt",
                "@/server/tls/etcd/client.crt",
            ],
            None,
        );
        node.put("@/server/tls/client-ca.crt", "");
        assert!(
            report(&node.cluster).findings[0]
                .fix
                .contains("certificate rotate-ca")
        );
    }
}

#[test]
fn rke1_from_nodes_and_from_its_state() {
    let mut node = installers::rke1();
    node.holds(
        "RKE1",
        ["@/kube-apiserver.pem", "@/kube-node.pem"],
        Some("rke cert rotate"),
    );

    node.cluster
        .expire("n1", &node.at("@/kube-node.pem"))
        .unwrap();
    let text = |path: String| node.cluster.text("n1", &node.at(&path));
    let names = node.cluster.nodes["n1"]
        .keys()
        .filter_map(|path| path.rsplit('/').next()?.strip_suffix(".pem"))
        .filter(|name| !name.ends_with("-key"));
    let entry = |name| serde_json::json!({"certificatePEM": text(format!("@/{name}.pem")), "keyPEM": text(format!("@/{name}-key.pem")), "config": text(format!("@/kubecfg-{name}.yaml"))});
    let bundle: serde_json::Map<_, _> = names.map(|name| (name.into(), entry(name))).collect();
    let nodes = serde_json::json!([{"address": "10.88.0.11", "hostnameOverride": "n1", "role": ["controlplane", "etcd"]}]);
    let folder = Folder::empty();
    folder.write(
        "cluster.rkestate",
        serde_json::json!({"currentState": {"certificatesBundle": bundle, "rkeConfig": {"nodes": nodes}}}).to_string(),
    );
    folder
        .run("kubepki check cluster.rkestate")
        .exits(1)
        .says("n1:/etc/kubernetes/ssl/kube-node.pem")
        .says("rke cert rotate");
    node.cluster
        .expire("n1", &node.at("@/kube-scheduler.pem"))
        .unwrap();
    node.cluster.write(&folder.path("nodes")).unwrap();
    folder
        .run("kubepki check cluster.rkestate nodes")
        .says("kube-scheduler.pem differs from cluster.rkestate")
        .says("1 node,");
}

#[test]
fn kubeasz_and_the_hard_way() {
    for (installer, node) in [
        ("kubeasz", installers::kubeasz()),
        ("Kubernetes the Hard Way", installers::hard_way()),
    ] {
        node.holds(
            installer,
            [
                "@/kubernetes.pem",
                "/etc/kubernetes/kube-scheduler.kubeconfig",
            ],
            None,
        );
    }
}

#[test]
fn kubespray_with_a_second_etcd_and_calico() {
    let node = installers::kubespray();
    assert_eq!(
        report(&node.cluster).nodes[0].components,
        ["etcd-events", "etcd", "etcdctl", "calico"]
    );
    node.holds(
        "kubespray",
        ["@/member-n1.pem", "/etc/calico/certs/cert.crt"],
        None,
    );
}

#[test]
fn kubeadm_ha_shares_its_certificates_and_names_every_ca_alike() {
    let node = installers::kubeadm_ha();
    node.holds(
        "kubeadm-ha",
        ["@/apiserver.crt", "@/apiserver-etcd-client.crt"],
        None,
    );
    let mut cluster = node.cluster;
    cluster.expire("n1", &pki("etcd/server.crt")).unwrap();
    cluster.nodes.insert(
        "n2".into(),
        cluster.nodes["n1"]
            .clone()
            .into_iter()
            .filter(|(path, _)| path.contains("/pki/") || path.contains("etcd-external"))
            .collect(),
    );
    let plan = pki_core::repair(
        &cluster.sources().read().unwrap(),
        &RepairOptions::at(cluster.now),
    )
    .unwrap();
    let [one, two] = ["n1", "n2"].map(|node| {
        plan.snapshot_after()
            .expose_file(node, &pki("etcd/server.crt"))
    });
    assert!(
        plan.changes().len() == 2
            && one == two
            && plan
                .notes()
                .iter()
                .any(|note| note.contains("kubeadm-ha's next run"))
    );
}

#[test]
fn installers_that_own_their_certificates() {
    for (installer, node, server, owner) in [
        (
            "MicroK8s",
            installers::microk8s(),
            "@/server.crt",
            "microk8s refresh-certs",
        ),
        ("k0s", installers::k0s(), "@/server.crt", "k0scontroller"),
        (
            "kops",
            installers::kops(),
            "@/server.crt",
            "kops rolling-update",
        ),
        ("Talos", installers::talos(), "@/apiserver.crt", "talosctl"),
    ] {
        node.holds(installer, [server, "@/front-proxy-client.crt"], Some(owner));
    }
}

#[test]
fn a_name_served_by_sni_is_judged_against_its_own_certificate() {
    let mut cluster = kubeadm(1, 0);
    let stranger = cluster.new_authority("public").unwrap().0;
    let (cert, key) = cluster
        .leaf(
            &stranger,
            ("k8s.test", &[]),
            &[Usage::Server],
            &["k8s.test"],
        )
        .unwrap();
    cluster.put_pair("cp1", &pki("named.crt"), &cert, &key);
    let flag =
        format!("- --tls-sni-cert-key={PKI}/named.crt,{PKI}/named.key\n    - --client-ca-file");
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
        "- --client-ca-file",
        &flag,
    );
    assert_eq!(
        errors(&cluster),
        [format!("unknown-authority cp1:{PKI}/named.crt")]
    );
}
