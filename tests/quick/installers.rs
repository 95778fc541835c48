//! Each installer's layout: healthy, then with typical faults that are repaired or handed over.

use pki_core::{LinkKind, RepairOptions, Severity, Usage, Verdict};

use crate::support::installers::{self, NONE, Node, not_judged};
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
fn installers_that_look_like_kubeadm_and_own_their_certificates() {
    let files = ["@/apiserver.crt", "@/front-proxy-client.crt"];
    installers::canonical().holds(
        "Canonical Kubernetes",
        files,
        Some("k8s refresh-certs --expires-in 1y"),
    );
    installers::minikube().holds("minikube", files, Some("minikube start"));
    installers::openshift().holds(
        "OpenShift 4",
        [
            "@/kube-apiserver-certs/secrets/service-network-serving-certkey/tls.crt",
            "@/kube-apiserver-certs/secrets/aggregator-client/tls.crt",
        ],
        Some("oc get clusteroperators"),
    );
}

#[test]
fn every_sound_node_is_known_and_left_alone() {
    for (installer, fixture) in installers::ALL {
        let cluster = fixture().cluster;
        let report = report(&cluster);
        assert_eq!(report.nodes[0].installer.as_deref(), Some(installer));
        assert_eq!(errors(&cluster), NONE, "{installer}");
        assert_eq!(not_judged(&cluster), NONE, "{installer}");
        assert!(repair(&cluster).unwrap().is_empty(), "{installer}");
        assert_bundle_agrees(&cluster);
    }
}

#[test]
fn a_microk8s_worker_runs_no_control_plane() {
    let node = installers::microk8s_with_worker();
    let kubelet = node.at("@/certs/kubelet.crt");
    let mut cluster = node.cluster;
    let both = report(&cluster);
    assert_eq!(both.nodes[1].components, ["kubelet"]);
    assert!(both.links.iter().all(|link| link.verdict == Verdict::Ok));
    // Its proxy's backends are read, and not assumed.
    assert_eq!(both.assumptions, NONE);
    assert_eq!(errors(&cluster), NONE);
    assert_bundle_agrees(&cluster);

    let mut alone = cluster.clone();
    alone.nodes.remove("n1");
    assert_eq!(errors(&alone), NONE);

    cluster.expire("w1", &kubelet).unwrap();
    assert_eq!(errors(&cluster), [format!("expired w1:{kubelet}")]);
    let fix = &report(&cluster).findings[0].fix;
    assert!(fix.contains("microk8s leave") && !fix.contains("refresh-certs"));
}

#[test]
fn microk8s_runs_etcd_unless_a_lock_stops_it() {
    let mut node = installers::microk8s_with_worker();
    let runs_etcd = |node: &Node| {
        report(&node.cluster).nodes[0]
            .components
            .contains(&"etcd".into())
    };
    let dqlite = format!("n1:{}", node.at("@/var/kubernetes/backend/cluster.crt"));
    assert!(!runs_etcd(&node));
    assert_eq!(not_judged(&node.cluster), [dqlite]);
    assert!(report(&node.cluster).complete);

    node.remove("@/var/lock/no-etcd")
        .put("@/var/lock/no-k8s-dqlite", "");
    assert!(runs_etcd(&node));
    assert_eq!(errors(&node.cluster), NONE);
    assert_eq!(not_judged(&node.cluster), NONE);
    let flags = node.cluster.text("n1", &node.at("@/args/etcd"));
    node.put("@/args/etcd", &flags.replace("server.key", "lost.key"));
    assert_eq!(errors(&node.cluster).len(), 1);
}

#[test]
fn a_worker_of_canonical_kubernetes_goes_through_its_proxy() {
    let mut cluster = installers::canonical().cluster;
    let mut files = cluster.nodes["n1"].clone();
    files.insert("/var/snap/k8s/common/lock/worker".into(), Vec::new());
    files.retain(|path, _| !path.ends_with("/kubelet") && !path.starts_with("/etc/host"));
    cluster.nodes.insert("w1".into(), files);
    let proxy = format!(
        "{}/conf.d/k8s-apiserver-proxy.json",
        installers::CANONICAL_ARGS
    );
    cluster.put("w1", &proxy, r#"{"endpoints":["10.88.0.11:6443"]}"#);
    let report = report(&cluster);
    assert_eq!(report.nodes[1].components, ["kube-proxy"]);
    assert_eq!(report.assumptions, NONE);
    assert!(report.links.iter().all(|link| link.verdict == Verdict::Ok));
}

#[test]
fn the_api_server_of_talos_has_its_own_copy_of_etcds_ca() {
    let mut node = installers::talos();
    node.put("@/etcd-client-ca.crt", "");
    let path = node.at("@/etcd-client-ca.crt");
    assert_eq!(errors(&node.cluster), [format!("file-malformed n1:{path}")]);
    let fix = &report(&node.cluster).findings[0].fix;
    assert!(fix.contains("talosctl apply-config") && !fix.contains("rotate-ca"));
}

#[test]
fn kubekey_renews_the_control_plane_and_leaves_other_faults_to_a_repair() {
    for (node, command, setting) in [
        (
            installers::kubekey_3(),
            "kk certs renew",
            "apiserverCertExtraSans",
        ),
        (
            installers::kubekey_4(),
            "kubeadm certs renew all",
            "kubernetes.apiserver.certSANs",
        ),
    ] {
        let (mut expired, mut misnamed) = (node.cluster.clone(), node.cluster);
        let path = pki("apiserver.crt");
        expired.expire("n1", &path).unwrap();
        let plan = repair(&expired).unwrap();
        assert!(plan.is_empty() && plan.remaining()[0].fix.contains(command));

        misnamed.drop_name("n1", &path, "k8s.test").unwrap();
        let plan = repair(&misnamed).unwrap();
        assert_eq!(changed(&plan), [format!("n1:{path}")]);
        assert!(plan.notes().iter().any(|note| note.contains(setting)));
    }
}

#[test]
fn only_version_4_of_kubekey_owns_etcds_certificates() {
    let mut cluster = installers::kubekey_3().cluster;
    cluster
        .expire("n1", "/etc/ssl/etcd/ssl/member-cp1.pem")
        .unwrap();
    let plan = repair(&cluster).unwrap();
    assert!(plan.remaining().is_empty());
    let notes = plan.notes().join("\n");
    assert!(notes.contains("KubeKey's next run") && !notes.contains("kubespray"));

    let mut cluster = installers::kubekey_4().cluster;
    cluster
        .expire("n1", "/etc/ssl/etcd/ssl/server.crt")
        .unwrap();
    let plan = repair(&cluster).unwrap();
    assert!(plan.is_empty() && plan.remaining()[0].fix.contains("gen_cert_policy=Always"));
}

#[test]
fn the_masters_of_openshift_are_one_sound_cluster() {
    let cluster = installers::openshift_masters(3).cluster;
    let report = report(&cluster);
    assert_eq!(report.nodes.len(), 3);
    assert_eq!(
        report.nodes[2].components,
        ["kubelet", "etcd", "kube-apiserver", "etcdctl"]
    );
    assert_eq!(findings(&report, Severity::Warning), NONE);
    assert!(report.links.iter().all(|link| link.verdict == Verdict::Ok));
    for kind in [
        LinkKind::EtcdPeer,
        LinkKind::Kubelet,
        LinkKind::ServiceAccount,
    ] {
        assert!(report.links.iter().any(|link| link.kind == kind), "{kind}");
    }
    assert_bundle_agrees(&cluster);
}

#[test]
fn a_server_whose_settings_cannot_be_read_is_no_all_clear() {
    let config = "@/kube-apiserver-pod-7/configmaps/config/config.yaml";
    let mut cases = Vec::new();
    for text in ["{}", "{"] {
        let mut node = installers::openshift();
        node.put(config, text);
        cases.push((node, config));
    }
    let mut node = installers::openshift();
    node.remove("/etc/kubernetes/manifests/etcd-pod.yaml");
    cases.push((node, "@/etcd-certs"));
    let mut node = installers::kops();
    node.ca(
        "/etc/kubernetes/pki/etcd-manager-main/etcd-peers-ca.crt",
        "peers",
    );
    cases.push((node, "/etc/kubernetes/pki/etcd-manager-main"));

    for (node, place) in cases {
        assert_eq!(errors(&node.cluster), NONE);
        assert!(not_judged(&node.cluster).contains(&format!("n1:{}", node.at(place))));
        assert!(!report(&node.cluster).complete);
        assert_bundle_agrees(&node.cluster);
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
