//! Each installer's layout: healthy, then with typical faults that are repaired or handed over.

use pki_core::{Authority, RepairOptions, Usage};

use crate::support::*;

const BOTH: &[Usage] = &[Usage::Server, Usage::Client];
const CLIENT: &[Usage] = &[Usage::Client];
const NAMES: &[&str] = &["n1", "10.88.0.11", "127.0.0.1", "localhost", "10.96.0.1", "kubernetes.default.svc"];
const NODE: (&str, &[&str]) = ("system:node:n1", &["system:nodes"]);
const MANAGER: (&str, &[&str]) = ("system:kube-controller-manager", &[]);
const SCHEDULER: (&str, &[&str]) = ("system:kube-scheduler", &[]);
const ETCD_URLS: &str = "listen-client-urls=https://10.88.0.11:2379,https://127.0.0.1:2379 advertise-client-urls=https://10.88.0.11:2379 \
    listen-peer-urls=https://10.88.0.11:2380 initial-advertise-peer-urls=https://10.88.0.11:2380";

/// One node, `n1`. In paths and texts, `@` stands for the folder in hand.
struct Node {
    cluster: Sample,
    folder: &'static str,
}

impl Node {
    fn new(folder: &'static str) -> Node {
        let mut node =
            Node { cluster: Sample::empty(pki_core::Time::now(), pki_core::KeyAlgorithm::EcdsaP256), folder };
        node.put("/etc/hostname", "n1\n").put("/etc/hosts", "127.0.0.1 localhost\n10.88.0.11 n1\n");
        node
    }

    fn at(&self, text: &str) -> String {
        text.replace('@', self.folder)
    }

    fn put(&mut self, path: &str, text: &str) -> &mut Node {
        self.cluster.put("n1", &self.at(path), self.at(text));
        self
    }

    fn copy(&mut self, from: &str, to: &str) -> &mut Node {
        self.cluster.put("n1", &self.at(to), self.cluster.text("n1", &self.at(from)));
        self
    }

    fn ca(&mut self, path: &str, name: &str) -> Authority {
        let (ca, key) = self.cluster.new_authority(name).unwrap();
        self.cluster.put_pair("n1", &self.at(path), ca.certificate(), &key);
        ca
    }

    fn leaf(&mut self, path: &str, ca: &Authority, subject: (&str, &[&str]), usages: &[Usage]) -> &mut Node {
        let (cert, key) = self.cluster.leaf(ca, subject, usages, if usages == CLIENT { &[] } else { NAMES }).unwrap();
        self.cluster.put_pair("n1", &self.at(path), &cert, &key);
        self
    }

    fn kubeconfig(
        &mut self,
        path: &str,
        server: &str,
        [trusted, issuer]: [&Authority; 2],
        subject: (&str, &[&str]),
    ) -> &mut Node {
        let (cert, key) = self.cluster.leaf(issuer, subject, CLIENT, &[]).unwrap();
        self.cluster.put(
            "n1",
            &self.at(path),
            Sample::kubeconfig(server, [&trusted.certificate().to_pem(), &cert.to_pem(), &key.expose_pem()]),
        );
        self
    }

    fn unit(&mut self, program: &str, flags: &str) -> &mut Node {
        let flags: String = flags.split_whitespace().map(|flag| format!(" \\\n  --{flag}")).collect();
        self.put(
            &format!("/etc/systemd/system/{program}.service"),
            &format!("[Service]\nExecStart=/usr/local/bin/{program}{flags}\n"),
        )
    }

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
    let mut node = Node::new("/etc/origin/master");
    let (ca, etcd) = (node.ca("@/ca.crt", "openshift-signer"), node.ca("/etc/etcd/ca/ca.crt", "etcd-signer"));
    node.copy("/etc/etcd/ca/ca.crt", "/etc/etcd/ca.crt")
        .copy("/etc/etcd/ca.crt", "@/master.etcd-ca.crt")
        .copy("@/ca.crt", "/etc/origin/node/client-ca.crt");
    node.leaf("@/master.server.crt", &ca, ("n1", &[]), &[Usage::Server]).leaf(
        "@/master.kubelet-client.crt",
        &ca,
        ("system:openshift-node-admin", &[]),
        CLIENT,
    );
    node.leaf("/etc/etcd/server.crt", &etcd, ("n1", &[]), BOTH).leaf(
        "@/master.etcd-client.crt",
        &etcd,
        ("n1", &[]),
        CLIENT,
    );
    let (serving, key) = node.cluster.leaf(&ca, NODE, &[Usage::Server], &["", "n1"]).unwrap();
    node.put("/etc/origin/node/certificates/kubelet-server-current.pem", &(serving.to_pem() + &key.expose_pem()));
    node.kubeconfig("/etc/origin/node/node.kubeconfig", "https://n1:8443", [&ca, &ca], NODE)
        .put("/etc/origin/node/pods/etcd.yaml", "kind: Pod\n");
    node.put("/etc/etcd/etcd.conf", "ETCD_LISTEN_CLIENT_URLS=https://10.88.0.11:2379\nETCD_CERT_FILE=/etc/etcd/server.crt\nETCD_KEY_FILE=/etc/etcd/server.key\nETCD_TRUSTED_CA_FILE=/etc/etcd/ca.crt\nETCD_CLIENT_CERT_AUTH=true\n");
    node.put("/etc/origin/node/node-config.yaml", "masterKubeConfig: node.kubeconfig\nservingInfo: {clientCA: client-ca.crt}\nkubeletArguments:\n  bootstrap-kubeconfig: [/etc/origin/node/bootstrap.kubeconfig]\n  cert-dir: [/etc/origin/node/certificates]\n");
    node.put(
        "@/master-config.yaml",
        "servingInfo: {bindAddress: '0.0.0.0:8443', certFile: master.server.crt, keyFile: master.server.key, clientCA: ca.crt}\n\
         etcdClientInfo: {ca: master.etcd-ca.crt, certFile: master.etcd-client.crt, keyFile: master.etcd-client.key, urls: ['https://n1:2379']}\n\
         kubeletClientInfo: {ca: ca.crt, certFile: master.kubelet-client.crt, keyFile: master.kubelet-client.key}\n",
    );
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
    for (installer, folder, port) in [("k3s", "/var/lib/rancher/k3s", 6444), ("RKE2", "/var/lib/rancher/rke2", 6443)] {
        let (mut node, url) = (Node::new(folder), format!("https://127.0.0.1:{port}"));
        let [server, client, header, etcd] = ["server-ca", "client-ca", "request-header-ca", "etcd/server-ca"]
            .map(|name| node.ca(&format!("@/server/tls/{name}.crt"), name));
        node.leaf("@/server/tls/serving-kube-apiserver.crt", &server, ("kube-apiserver", &[]), &[Usage::Server]).leaf(
            "@/agent/serving-kubelet.crt",
            &server,
            ("n1", &[]),
            &[Usage::Server],
        );
        node.leaf("@/server/tls/client-kube-apiserver.crt", &client, ("system:apiserver", &["system:masters"]), CLIENT)
            .leaf("@/server/tls/client-auth-proxy.crt", &header, ("system:auth-proxy", &[]), CLIENT);
        node.leaf("@/server/tls/etcd/server-client.crt", &etcd, ("etcd-server", &[]), BOTH).leaf(
            "@/server/tls/etcd/client.crt",
            &etcd,
            ("etcd-client", &[]),
            CLIENT,
        );
        node.ca("@/server/tls/service.crt", "only its key is used");
        for (path, subject) in [
            ("@/server/cred/controller.kubeconfig", MANAGER),
            ("@/server/cred/scheduler.kubeconfig", SCHEDULER),
            ("@/agent/kubelet.kubeconfig", NODE),
        ] {
            node.kubeconfig(path, &url, [&server, &client], subject);
        }
        node.copy("@/server/tls/client-ca.crt", "@/agent/client-ca.crt").put(
            "@/server/db/etcd/config",
            "listen-client-urls: https://127.0.0.1:2379\nclient-transport-security:\n  cert-file: @/server/tls/etcd/server-client.crt\n  key-file: @/server/tls/etcd/server-client.key\n  trusted-ca-file: @/server/tls/etcd/server-ca.crt\n",
        );
        node.holds(installer, ["@/server/tls/serving-kube-apiserver.crt", "@/server/tls/etcd/client.crt"], None);
        node.put("@/server/tls/client-ca.crt", "");
        assert!(report(&node.cluster).findings[0].fix.contains("certificate rotate-ca"));
    }
}

#[test]
fn rke1_from_nodes_and_from_its_state() {
    let mut node = Node::new("/etc/kubernetes/ssl");
    let (ca, header) =
        (node.ca("@/kube-ca.pem", "kube-ca"), node.ca("@/kube-apiserver-requestheader-ca.pem", "requestheader"));
    node.leaf("@/kube-apiserver.pem", &ca, ("kube-apiserver", &[]), BOTH).leaf(
        "@/kube-etcd-10-88-0-11.pem",
        &ca,
        ("kube-etcd", &[]),
        BOTH,
    );
    node.leaf("@/kube-node.pem", &ca, ("system:node", &["system:nodes"]), CLIENT).leaf(
        "@/kube-apiserver-proxy-client.pem",
        &header,
        ("kube-apiserver-proxy-client", &[]),
        CLIENT,
    );
    node.leaf("@/kube-controller-manager.pem", &ca, MANAGER, CLIENT).leaf(
        "@/kube-scheduler.pem",
        &ca,
        SCHEDULER,
        CLIENT,
    );
    for name in ["kube-node", "kube-controller-manager", "kube-scheduler"] {
        let files =
            ["kube-ca".into(), name.into(), format!("{name}-key")].map(|stem| node.at(&format!("@/{stem}.pem")));
        node.cluster.put(
            "n1",
            &node.at(&format!("@/kubecfg-{name}.yaml")),
            Sample::kubeconfig("https://127.0.0.1:6443", [&files[0], &files[1], &files[2]]),
        );
    }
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
    for (installer, folder, marker) in [
        ("kubeasz", "/etc/kubernetes/ssl", "@/aggregator-proxy.pem"),
        ("Kubernetes the Hard Way", "/var/lib/kubernetes", "@/service-account.pem"),
    ] {
        let mut node = Node::new(folder);
        let ca = node.ca("@/ca.pem", "kubernetes-ca");
        node.leaf("@/kubernetes.pem", &ca, ("kubernetes", &[]), BOTH).leaf(marker, &ca, ("aggregator", &[]), CLIENT);
        node.kubeconfig("/etc/kubernetes/kube-scheduler.kubeconfig", "https://127.0.0.1:6443", [&ca, &ca], SCHEDULER)
            .unit("kube-scheduler", "kubeconfig=/etc/kubernetes/kube-scheduler.kubeconfig");
        node.unit("etcd", "listen-client-urls=http://127.0.0.1:2379").unit(
            "kube-apiserver",
            "tls-cert-file=@/kubernetes.pem tls-private-key-file=@/kubernetes-key.pem client-ca-file=@/ca.pem etcd-servers=http://127.0.0.1:2379
             service-account-key-file=@/ca.pem service-account-signing-key-file=@/ca-key.pem",
        );
        node.holds(installer, ["@/kubernetes.pem", "/etc/kubernetes/kube-scheduler.kubeconfig"], None);
    }
}

#[test]
fn kubespray_with_a_second_etcd_and_calico() {
    let mut node = Node::new("/etc/ssl/etcd/ssl");
    let ca = node.ca("@/ca.pem", "etcd-ca");
    node.leaf("@/member-n1.pem", &ca, ("etcd-member-n1", &[]), BOTH)
        .leaf("@/admin-n1.pem", &ca, ("etcd-admin-n1", &[]), BOTH)
        .leaf("@/node-n1.pem", &ca, ("etcd-node-n1", &[]), BOTH);
    node.copy("@/ca.pem", "/etc/calico/certs/ca_cert.crt")
        .copy("@/node-n1.pem", "/etc/calico/certs/cert.crt")
        .copy("@/node-n1-key.pem", "/etc/calico/certs/key.pem");
    for (unit, urls) in
        [("etcd", ETCD_URLS.into()), ("etcd-events", ETCD_URLS.replace("2379", "2383").replace("2380", "2382"))]
    {
        let pairs = format!(
            "{urls} cert-file=@/member-n1.pem key-file=@/member-n1-key.pem trusted-ca-file=@/ca.pem peer-auto-tls=true"
        );
        let variables: String = pairs
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| format!("ETCD_{}={value}\n", name.to_uppercase().replace('-', "_")))
            .collect();
        node.put(
            &format!("/etc/{unit}.env"),
            &format!(
                "{variables}ETCDCTL_CACERT=@/ca.pem\nETCDCTL_CERT=@/admin-n1.pem\nETCDCTL_KEY=@/admin-n1-key.pem\n"
            ),
        );
        node.put(
            &format!("/etc/systemd/system/{unit}.service"),
            &format!("[Service]\nEnvironmentFile=/etc/{unit}.env\nExecStart=/usr/local/bin/{unit}\n"),
        );
    }
    node.put("/usr/local/bin/etcd-events", "#!/bin/bash\n/usr/bin/docker run --env-file=/etc/etcd-events.env --net=host \\\n  -v @:@:ro quay.io/coreos/etcd:v3.5.6 /usr/local/bin/etcd\n");
    assert_eq!(report(&node.cluster).nodes[0].components, ["etcd-events", "etcd", "etcdctl", "calico"]);
    node.holds("kubespray", ["@/member-n1.pem", "/etc/calico/certs/cert.crt"], None);
}

#[test]
fn kubeadm_ha_shares_its_certificates_and_names_every_ca_alike() {
    let mut cluster = kubeadm(1, 0);
    let mut files = cluster.nodes.remove("cp1").unwrap();
    files.retain(|path, _| !path.contains("kubelet.") && path != "/etc/hostname");
    let etcd = files.remove("/etc/kubernetes/manifests/etcd.yaml").unwrap();
    files.insert("/etc/kubernetes/manifests/etcd-external.yaml".into(), etcd);
    cluster.nodes.insert("n1".into(), files.clone());
    Node { cluster: cluster.clone(), folder: PKI }.holds(
        "kubeadm-ha",
        ["@/apiserver.crt", "@/apiserver-etcd-client.crt"],
        None,
    );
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
    let flags = "tls-cert-file=@/server.crt tls-private-key-file=@/server.key client-ca-file=@/ca.crt proxy-client-cert-file=@/front-proxy-client.crt \
        proxy-client-key-file=@/front-proxy-client.key requestheader-client-ca-file=@/front-proxy-ca.crt";
    for (installer, folder, owner) in [
        ("MicroK8s", "/var/snap/microk8s/current/certs", "microk8s refresh-certs"),
        ("k0s", "/var/lib/k0s/pki", "k0scontroller"),
        ("kops", "/srv/kubernetes", "kops rolling-update"),
        ("Talos", "/system/secrets/kubernetes/kube-apiserver", "talosctl"),
    ] {
        let mut node = Node::new(folder);
        let (server, header) = if installer == "Talos" {
            ("@/apiserver.crt", "@/aggregator-ca.crt")
        } else {
            ("@/server.crt", "@/front-proxy-ca.crt")
        };
        let (ca, header) = (node.ca("@/ca.crt", "kubernetes-ca"), node.ca(header, "front-proxy"));
        node.leaf(server, &ca, ("kubernetes", &[]), BOTH).leaf(
            "@/front-proxy-client.crt",
            &header,
            ("front-proxy-client", &[]),
            CLIENT,
        );
        node.leaf("@/apiserver-kubelet-client.crt", &ca, ("kubelet-client", &[]), CLIENT);
        match installer {
            "MicroK8s" => node
                .kubeconfig(
                    "/var/snap/microk8s/current/credentials/client.config",
                    "https://127.0.0.1:6443",
                    [&ca, &ca],
                    ("admin", &["system:masters"]),
                )
                .put(
                    "/var/snap/microk8s/current/args/kube-apiserver",
                    &format!("--{}\n", flags.replace(' ', "\n--").replace('@', "${SNAP_DATA}/certs")),
                ),
            "kops" => node.put(
                "/etc/kubernetes/manifests/kube-apiserver.manifest",
                &Sample::manifest("kube-apiserver", "v1.30.0", flags, folder),
            ),
            "k0s" => node
                .copy("@/ca.key", "@/sa.key")
                .copy("@/ca.crt", "@/sa.pub")
                .kubeconfig("@/ccm.conf", "https://localhost:6443", [&ca, &ca], MANAGER)
                .kubeconfig("@/scheduler.conf", "https://localhost:6443", [&ca, &ca], SCHEDULER),
            _ => node
                .copy("@/ca.key", "@/service-account.key")
                .copy("@/ca.crt", "@/service-account.pub")
                .copy("@/ca.crt", "/system/secrets/etcd/ca.crt")
                .leaf("@/etcd-client.crt", &ca, ("api", &[]), CLIENT),
        };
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
