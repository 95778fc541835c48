//! Each installer's layout: healthy, then with typical faults that are repaired or handed over.

use pki_core::{RepairOptions, Usage};

use crate::support::installers::{self, Node};
use crate::support::*;

impl Node {
    /// Starts the real servers with the fixture's settings, and holds each verdict against what they do.
    fn confirm(&self, server: &str, client: &str) {
        let running = Running::start(&self.cluster, "");
        let mut lines = pki_core::unstable::command_lines(&self.cluster.sources().read().unwrap());
        let spare = "etcd --listen-client-urls=http://127.0.0.1:2399 --listen-peer-urls=http://127.0.0.1:2398";
        lines.extend(
            lines
                .iter()
                .any(|line| line.starts_with("kube-apiserver") && !line.contains("--etcd-servers"))
                .then(|| spare.into()),
        );
        running.run("openssl genrsa -out nodes/n1/var/spare.key 2048").exits(0);
        for (index, line) in lines.iter().enumerate() {
            let (program, flags) = line.split_once(' ').unwrap();
            let name = flags.split(' ').find_map(|flag| flag.strip_prefix("--name=")).unwrap_or("default");
            let required = match program {
                "etcd" => format!(
                    "--data-dir=/var/lib/etcd/{index} --advertise-client-urls=https://10.88.0.11:2379 --initial-advertise-peer-urls=http://127.0.0.1:{index}1 --initial-cluster={name}=http://127.0.0.1:{index}1"
                ),
                _ if flags.contains("--etcd-servers") => String::new(),
                _ => "--etcd-servers=http://127.0.0.1:2399".into(),
            };
            let tokens = "--service-account-issuer=x --service-account-key-file=/var/spare.key --service-account-signing-key-file=/var/spare.key --advertise-address=10.88.0.11";
            let command =
                format!("$(command -v {program}) {required} {} {flags}", if program == "etcd" { "" } else { tokens });
            running.run(&format!("on n1 \"{command} >$PWD/{index}.log 2>&1 </dev/null &\"")).exits(0);
        }
        let agrees = |expects_failure: bool| {
            let report = running.run("kubepki check -i hosts.ini --live --format json").json();
            let tried: Vec<_> = report["links"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|link| link["observed"].is_string() && link["kind"] != "kubelet")
                .collect();
            // Shown only if the test fails.
            tried
                .iter()
                .filter(|link| link["observed"] != link["predicted"])
                .take(1)
                .for_each(|link| println!("{link}\n{}", running.run("tail -qn 2 ?.log").out));
            tried.iter().all(|link| link["observed"] == link["predicted"])
                && (!expects_failure || tried.iter().any(|link| link["observed"] == "fails"))
                && !tried.is_empty()
        };
        // Servers load the new files a moment later.
        eventually(&format!("{lines:?}"), || agrees(false));
        let mut broken = self.cluster.clone();
        broken.expire("n1", client).and_then(|()| broken.expire("n1", server)).unwrap();
        broken.write(&running.folder.path("nodes")).unwrap();
        eventually(&format!("{lines:?} with faults"), || agrees(true));
    }

    /// Three faults each give one error on their file. `owner` is the command that is handed over instead of a repair.
    fn holds(&self, installer: &str, [server, client]: [&str; 2], owner: Option<&str>) {
        let healthy = report(&self.cluster);
        assert_eq!((errors(&self.cluster), healthy.nodes[0].installer.as_deref()), (vec![], Some(installer)));
        assert_bundle_agrees(&self.cluster);
        let (server, client) = (self.at(server), self.at(client));
        // A test node has only its own /etc and /var.
        if self.folder.starts_with("/etc") || self.folder.starts_with("/var") {
            self.confirm(&server, &client);
        }
        for (rule, path) in [("expired", &client), ("unknown-authority", &client), ("san-missing", &server)] {
            let mut cluster = self.cluster.clone();
            match rule {
                "expired" => cluster.expire("n1", path),
                "san-missing" => ["kubernetes.default.svc", "127.0.0.1"]
                    .iter()
                    .try_for_each(|name| cluster.drop_name("n1", path, name)),
                _ => cluster.estrange("n1", path),
            }
            .unwrap();
            assert_eq!(errors(&cluster), [format!("{rule} n1:{path}")], "{installer}");
            assert_bundle_agrees(&cluster);
            let plan = pki_core::repair(&cluster.sources().read().unwrap(), &RepairOptions::at(cluster.now)).unwrap();
            match owner {
                Some(command) => {
                    assert!(plan.is_empty() && plan.remaining()[0].fix.contains(command), "{installer}: {plan:?}")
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
    node.holds("OKD 3.11", ["@/master.server.crt", "@/master.etcd-client.crt"], None);
    let earlier = node.cluster.new_authority("openshift-signer").unwrap().0;
    node.kubeconfig(
        "/etc/origin/node/bootstrap.kubeconfig",
        "https://n1:8443",
        [&earlier, &earlier],
        ("bootstrapper", &[]),
    );
    node.cluster.nodes.get_mut("n1").unwrap().remove("/etc/origin/node/node.kubeconfig");
    assert!(errors(&node.cluster).iter().any(|error| error.ends_with("bootstrap.kubeconfig")));
}

#[test]
fn k3s_and_rke2() {
    for (installer, mut node) in [("k3s", installers::k3s()), ("RKE2", installers::rke2())] {
        node.holds(installer, ["@/server/tls/serving-kube-apiserver.crt", "@/server/tls/etcd/client.crt"], None);
        node.put("@/server/tls/client-ca.crt", "");
        assert!(report(&node.cluster).findings[0].fix.contains("certificate rotate-ca"));
    }
}

#[test]
fn rke1_from_nodes_and_from_its_state() {
    let mut node = installers::rke1();
    node.holds("RKE1", ["@/kube-apiserver.pem", "@/kube-node.pem"], Some("rke cert rotate"));

    node.cluster.expire("n1", &node.at("@/kube-node.pem")).unwrap();
    let text = |path: String| node.cluster.text("n1", &node.at(&path));
    let names = node.cluster.nodes["n1"]
        .keys()
        .filter_map(|path| path.rsplit('/').next()?.strip_suffix(".pem"))
        .filter(|name| !name.ends_with("-key"));
    let entry = |name| serde_json::json!({"certificatePEM": text(format!("@/{name}.pem")), "keyPEM": text(format!("@/{name}-key.pem")), "config": text(format!("@/kubecfg-{name}.yaml"))});
    let bundle: serde_json::Map<_, _> = names.map(|name| (name.into(), entry(name))).collect();
    let nodes =
        serde_json::json!([{"address": "10.88.0.11", "hostnameOverride": "n1", "role": ["controlplane", "etcd"]}]);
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
    node.cluster.expire("n1", &node.at("@/kube-scheduler.pem")).unwrap();
    node.cluster.write(&folder.path("nodes")).unwrap();
    folder
        .run("kubepki check cluster.rkestate nodes")
        .says("kube-scheduler.pem differs from cluster.rkestate")
        .says("1 node,");
}

#[test]
fn kubeasz_and_the_hard_way() {
    for (installer, node) in [("kubeasz", installers::kubeasz()), ("Kubernetes the Hard Way", installers::hard_way())] {
        node.holds(installer, ["@/kubernetes.pem", "/etc/kubernetes/kube-scheduler.kubeconfig"], None);
    }
}

#[test]
fn kubespray_with_a_second_etcd_and_calico() {
    let node = installers::kubespray();
    assert_eq!(report(&node.cluster).nodes[0].components, ["etcd-events", "etcd", "etcdctl", "calico"]);
    node.holds("kubespray", ["@/member-n1.pem", "/etc/calico/certs/cert.crt"], None);
}

#[test]
fn kubeadm_ha_shares_its_certificates_and_names_every_ca_alike() {
    let node = installers::kubeadm_ha();
    node.holds("kubeadm-ha", ["@/apiserver.crt", "@/apiserver-etcd-client.crt"], None);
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
    let plan = pki_core::repair(&cluster.sources().read().unwrap(), &RepairOptions::at(cluster.now)).unwrap();
    let [one, two] = ["n1", "n2"].map(|node| plan.snapshot_after().expose_file(node, &pki("etcd/server.crt")));
    assert!(
        plan.changes().len() == 2
            && one == two
            && plan.notes().iter().any(|note| note.contains("kubeadm-ha's next run"))
    );
}

#[test]
fn installers_that_own_their_certificates() {
    for (installer, node, server, owner) in [
        ("MicroK8s", installers::microk8s(), "@/server.crt", "microk8s refresh-certs"),
        ("k0s", installers::k0s(), "@/server.crt", "k0scontroller"),
        ("kops", installers::kops(), "@/server.crt", "kops rolling-update"),
        ("Talos", installers::talos(), "@/apiserver.crt", "talosctl"),
    ] {
        node.holds(installer, [server, "@/front-proxy-client.crt"], Some(owner));
    }
}

#[test]
fn a_name_served_by_sni_is_judged_against_its_own_certificate() {
    let mut cluster = kubeadm(1, 0);
    let stranger = cluster.new_authority("public").unwrap().0;
    let (cert, key) = cluster.leaf(&stranger, ("k8s.test", &[]), &[Usage::Server], &["k8s.test"]).unwrap();
    cluster.put_pair("cp1", &pki("named.crt"), &cert, &key);
    let flag = format!("- --tls-sni-cert-key={PKI}/named.crt,{PKI}/named.key\n    - --client-ca-file");
    edit(&mut cluster, "cp1", "/etc/kubernetes/manifests/kube-apiserver.yaml", "- --client-ca-file", &flag);
    assert_eq!(errors(&cluster), [format!("unknown-authority cp1:{PKI}/named.crt")]);
}
