//! A healthy node as each installer lays it out.

use pki_core::{Authority, Time, Usage};

use super::{API_MANIFEST, PKI, Sample, kubeadm};

mod openshift;

pub use openshift::{openshift, openshift_masters};

const BOTH: &[Usage] = &[Usage::Server, Usage::Client];
const CLIENT: &[Usage] = &[Usage::Client];
const NAMES: &[&str] = &[
    "n1",
    "10.88.0.11",
    "127.0.0.1",
    "localhost",
    "10.96.0.1",
    "kubernetes.default.svc",
];
const NODE: (&str, &[&str]) = ("system:node:n1", &["system:nodes"]);
const ADMIN: (&str, &[&str]) = ("admin", &["system:masters"]);
const MANAGER: (&str, &[&str]) = ("system:kube-controller-manager", &[]);
const SCHEDULER: (&str, &[&str]) = ("system:kube-scheduler", &[]);
const ETCD_URLS: &str = "listen-client-urls=https://10.88.0.11:2379,https://127.0.0.1:2379 advertise-client-urls=https://10.88.0.11:2379 \
    listen-peer-urls=https://10.88.0.11:2380 initial-advertise-peer-urls=https://10.88.0.11:2380";

pub const NONE: [&str; 0] = [];

/// The places that a check leaves out.
pub fn not_judged(cluster: &Sample) -> Vec<String> {
    let entries = super::report(cluster).not_judged.into_iter();
    entries.map(|entry| entry.place).collect()
}

/// Builds one installer's node.
pub type Fixture = fn() -> Node;

pub const ALL: [(&str, Fixture); 17] = [
    ("OKD 3.11", okd),
    ("k3s", k3s),
    ("RKE2", rke2),
    ("RKE1", rke1),
    ("kubeasz", kubeasz),
    ("Kubernetes the Hard Way", hard_way),
    ("kubespray", kubespray),
    ("kubeadm-ha", kubeadm_ha),
    ("MicroK8s", microk8s),
    ("k0s", k0s),
    ("kops", kops),
    ("Talos", talos),
    ("Canonical Kubernetes", canonical),
    ("OpenShift 4", openshift),
    ("KubeKey", kubekey_3),
    ("KubeKey", kubekey_4),
    ("minikube", minikube),
];

/// One node, `n1`. In paths and texts, `@` stands for the folder in hand.
pub struct Node {
    pub cluster: Sample,
    pub folder: &'static str,
    /// Those of the next server certificate.
    names: Vec<&'static str>,
}

impl Node {
    fn new(folder: &'static str) -> Node {
        Node::issued_on(Time::now(), folder)
    }

    fn issued_on(day: Time, folder: &'static str) -> Node {
        let mut node = Node {
            cluster: Sample::empty(day, pki_core::KeyAlgorithm::EcdsaP256),
            folder,
            names: NAMES.into(),
        };
        node.put("/etc/hostname", "n1\n")
            .put("/etc/hosts", "127.0.0.1 localhost\n10.88.0.11 n1\n");
        node
    }

    pub fn at(&self, text: &str) -> String {
        text.replace('@', self.folder)
    }

    pub fn put(&mut self, path: &str, text: &str) -> &mut Node {
        self.cluster.put("n1", &self.at(path), self.at(text));
        self
    }

    pub fn remove(&mut self, path: &str) -> &mut Node {
        let path = self.at(path);
        let removed = self.cluster.nodes.get_mut("n1").unwrap().remove(&path);
        assert!(removed.is_some(), "{path}");
        self
    }

    /// Moves a folder, and rewrites what names it.
    pub fn relocate(&mut self, from: &str, to: &'static str) -> &mut Node {
        for (path, content) in self.cluster.nodes.remove("n1").unwrap() {
            let text = String::from_utf8(content).unwrap().replace(from, to);
            self.cluster.put("n1", &path.replace(from, to), text);
        }
        self.folder = to;
        self
    }

    /// A file with one flag on each line.
    fn arguments(&mut self, path: &str, flags: &str) -> &mut Node {
        let lines = flags.split_whitespace().map(|flag| format!("--{flag}\n"));
        self.put(path, &lines.collect::<String>())
    }

    pub fn copy(&mut self, from: &str, to: &str) -> &mut Node {
        self.cluster
            .put("n1", &self.at(to), self.cluster.text("n1", &self.at(from)));
        self
    }

    pub fn ca(&mut self, path: &str, name: &str) -> Authority {
        let (ca, key) = self.cluster.new_authority(name).unwrap();
        self.cluster
            .put_pair("n1", &self.at(path), ca.certificate(), &key);
        ca
    }

    fn leaf(
        &mut self,
        path: &str,
        ca: &Authority,
        subject: (&str, &[&str]),
        usages: &[Usage],
    ) -> &mut Node {
        let (cert, key) = self
            .cluster
            .leaf(
                ca,
                subject,
                usages,
                if usages == CLIENT { &[] } else { &self.names },
            )
            .unwrap();
        self.cluster.put_pair("n1", &self.at(path), &cert, &key);
        self
    }

    pub fn kubeconfig(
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
            Sample::kubeconfig(
                server,
                [
                    &trusted.certificate().to_pem(),
                    &cert.to_pem(),
                    &key.expose_pem(),
                ],
            ),
        );
        self
    }

    fn unit(&mut self, program: &str, flags: &str) -> &mut Node {
        let flags: String = flags
            .split_whitespace()
            .map(|flag| format!(" \\\n  --{flag}"))
            .collect();
        self.put(
            &format!("/etc/systemd/system/{program}.service"),
            &format!("[Service]\nExecStart=/usr/local/bin/{program}{flags}\n"),
        )
    }
}

pub fn okd() -> Node {
    let mut node = Node::new("/etc/origin/master");
    let (ca, etcd) = (
        node.ca("@/ca.crt", "openshift-signer"),
        node.ca("/etc/etcd/ca/ca.crt", "etcd-signer"),
    );
    node.copy("/etc/etcd/ca/ca.crt", "/etc/etcd/ca.crt")
        .copy("/etc/etcd/ca.crt", "@/master.etcd-ca.crt")
        .copy("@/ca.crt", "/etc/origin/node/client-ca.crt");
    node.leaf("@/master.server.crt", &ca, ("n1", &[]), &[Usage::Server])
        .leaf(
            "@/master.kubelet-client.crt",
            &ca,
            ("system:openshift-node-admin", &[]),
            CLIENT,
        );
    node.leaf("/etc/etcd/server.crt", &etcd, ("n1", &[]), BOTH)
        .leaf("@/master.etcd-client.crt", &etcd, ("n1", &[]), CLIENT);
    let (serving, key) = node
        .cluster
        .leaf(&ca, NODE, &[Usage::Server], &["", "n1"])
        .unwrap();
    node.put(
        "/etc/origin/node/certificates/kubelet-server-current.pem",
        &(serving.to_pem() + &key.expose_pem()),
    );
    node.kubeconfig(
        "/etc/origin/node/node.kubeconfig",
        "https://n1:8443",
        [&ca, &ca],
        NODE,
    )
    .put("/etc/origin/node/pods/etcd.yaml", "kind: Pod\n");
    node.put("/etc/etcd/etcd.conf", "ETCD_LISTEN_CLIENT_URLS=https://10.88.0.11:2379\nETCD_CERT_FILE=/etc/etcd/server.crt\nETCD_KEY_FILE=/etc/etcd/server.key\nETCD_TRUSTED_CA_FILE=/etc/etcd/ca.crt\nETCD_CLIENT_CERT_AUTH=true\n");
    node.put("/etc/origin/node/node-config.yaml", "masterKubeConfig: node.kubeconfig\nservingInfo: {clientCA: client-ca.crt}\nkubeletArguments:\n  bootstrap-kubeconfig: [/etc/origin/node/bootstrap.kubeconfig]\n  cert-dir: [/etc/origin/node/certificates]\n");
    node.put(
        "@/master-config.yaml",
        "servingInfo: {bindAddress: '0.0.0.0:8443', certFile: master.server.crt, keyFile: master.server.key, clientCA: ca.crt}\n\
         etcdClientInfo: {ca: master.etcd-ca.crt, certFile: master.etcd-client.crt, keyFile: master.etcd-client.key, urls: ['https://n1:2379']}\n\
         kubeletClientInfo: {ca: ca.crt, certFile: master.kubelet-client.crt, keyFile: master.kubelet-client.key}\n",
    );
    node
}

pub const K3S_UNIT: &str = "/etc/systemd/system/k3s.service";

pub fn k3s() -> Node {
    let mut node = rancher("/var/lib/rancher/k3s", 6444);
    node.put(
        K3S_UNIT,
        "[Service]\nEnvironmentFile=-/etc/default/%N\nEnvironmentFile=-/etc/systemd/system/k3s.service.env\n\
         ExecStart=/usr/local/bin/k3s \\\n    server \\\n\n",
    );
    node.copy(
        "@/server/tls/service.key",
        "@/server/tls/service.current.key",
    );
    node
}

/// Its archive brings the units of both roles.
pub fn rke2() -> Node {
    let mut node = rancher("/var/lib/rancher/rke2", 6443);
    for role in ["server", "agent"] {
        node.put(
            &format!("/usr/local/lib/systemd/system/rke2-{role}.service"),
            &format!("[Service]\nEnvironmentFile=-/etc/default/%N\nExecStart=/usr/local/bin/rke2 {role}\n"),
        );
    }
    node
}

fn rancher(folder: &'static str, port: u16) -> Node {
    let (mut node, url) = (Node::new(folder), format!("https://127.0.0.1:{port}"));
    node.names
        .extend(["10.43.0.1", "kubernetes", "kubernetes.default"]);
    let [server, client, header, etcd] = [
        "server-ca",
        "client-ca",
        "request-header-ca",
        "etcd/server-ca",
    ]
    .map(|name| node.ca(&format!("@/server/tls/{name}.crt"), name));
    node.leaf(
        "@/server/tls/serving-kube-apiserver.crt",
        &server,
        ("kube-apiserver", &[]),
        &[Usage::Server],
    )
    .leaf(
        "@/agent/serving-kubelet.crt",
        &server,
        ("n1", &[]),
        &[Usage::Server],
    );
    node.leaf(
        "@/server/tls/client-kube-apiserver.crt",
        &client,
        ("system:apiserver", &["system:masters"]),
        CLIENT,
    )
    .leaf(
        "@/server/tls/client-auth-proxy.crt",
        &header,
        ("system:auth-proxy", &[]),
        CLIENT,
    );
    node.leaf(
        "@/server/tls/etcd/server-client.crt",
        &etcd,
        ("etcd-server", &[]),
        BOTH,
    )
    .leaf(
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
    node
}

pub fn rke1() -> Node {
    let mut node = Node::new("/etc/kubernetes/ssl");
    let (ca, header) = (
        node.ca("@/kube-ca.pem", "kube-ca"),
        node.ca("@/kube-apiserver-requestheader-ca.pem", "requestheader"),
    );
    node.leaf("@/kube-apiserver.pem", &ca, ("kube-apiserver", &[]), BOTH)
        .leaf("@/kube-etcd-10-88-0-11.pem", &ca, ("kube-etcd", &[]), BOTH);
    node.leaf(
        "@/kube-node.pem",
        &ca,
        ("system:node", &["system:nodes"]),
        CLIENT,
    )
    .leaf(
        "@/kube-apiserver-proxy-client.pem",
        &header,
        ("kube-apiserver-proxy-client", &[]),
        CLIENT,
    );
    node.leaf("@/kube-controller-manager.pem", &ca, MANAGER, CLIENT)
        .leaf("@/kube-scheduler.pem", &ca, SCHEDULER, CLIENT);
    for name in ["kube-node", "kube-controller-manager", "kube-scheduler"] {
        let files = ["kube-ca".into(), name.into(), format!("{name}-key")]
            .map(|stem| node.at(&format!("@/{stem}.pem")));
        node.cluster.put(
            "n1",
            &node.at(&format!("@/kubecfg-{name}.yaml")),
            Sample::kubeconfig("https://127.0.0.1:6443", [&files[0], &files[1], &files[2]]),
        );
    }
    node
}

pub fn kubeasz() -> Node {
    with_units("/etc/kubernetes/ssl", "@/aggregator-proxy.pem")
}

pub fn hard_way() -> Node {
    with_units("/var/lib/kubernetes", "@/service-account.pem")
}

fn with_units(folder: &'static str, marker: &str) -> Node {
    let mut node = Node::new(folder);
    let ca = node.ca("@/ca.pem", "kubernetes-ca");
    node.leaf("@/kubernetes.pem", &ca, ("kubernetes", &[]), BOTH)
        .leaf(marker, &ca, ("aggregator", &[]), CLIENT);
    node.kubeconfig(
        "/etc/kubernetes/kube-scheduler.kubeconfig",
        "https://127.0.0.1:6443",
        [&ca, &ca],
        SCHEDULER,
    )
    .unit(
        "kube-scheduler",
        "kubeconfig=/etc/kubernetes/kube-scheduler.kubeconfig",
    );
    node.unit("etcd", "listen-client-urls=http://127.0.0.1:2379").unit(
            "kube-apiserver",
            "tls-cert-file=@/kubernetes.pem tls-private-key-file=@/kubernetes-key.pem client-ca-file=@/ca.pem etcd-servers=http://127.0.0.1:2379
             service-account-key-file=@/ca.pem service-account-signing-key-file=@/ca-key.pem",
        );
    node
}

/// With a second etcd, and Calico.
pub fn kubespray() -> Node {
    let mut node = Node::new("/etc/ssl/etcd/ssl");
    let ca = node.ca("@/ca.pem", "etcd-ca");
    node.leaf("@/member-n1.pem", &ca, ("etcd-member-n1", &[]), BOTH)
        .leaf("@/admin-n1.pem", &ca, ("etcd-admin-n1", &[]), BOTH)
        .leaf("@/node-n1.pem", &ca, ("etcd-node-n1", &[]), BOTH);
    node.copy("@/ca.pem", "/etc/calico/certs/ca_cert.crt")
        .copy("@/node-n1.pem", "/etc/calico/certs/cert.crt")
        .copy("@/node-n1-key.pem", "/etc/calico/certs/key.pem");
    for (unit, urls) in [
        ("etcd", ETCD_URLS.into()),
        (
            "etcd-events",
            ETCD_URLS.replace("2379", "2383").replace("2380", "2382"),
        ),
    ] {
        let pairs = format!(
            "{urls} cert-file=@/member-n1.pem key-file=@/member-n1-key.pem trusted-ca-file=@/ca.pem peer-auto-tls=true"
        );
        let variables: String = pairs
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| {
                format!("ETCD_{}={value}\n", name.to_uppercase().replace('-', "_"))
            })
            .collect();
        node.put(
            &format!("/etc/{unit}.env"),
            &format!(
                "{variables}ETCDCTL_CACERT=@/ca.pem\nETCDCTL_CERT=@/admin-n1.pem\nETCDCTL_KEY=@/admin-n1-key.pem\n"
            ),
        );
        node.put(
            &format!("/etc/systemd/system/{unit}.service"),
            &format!(
                "[Service]\nEnvironmentFile=/etc/{unit}.env\nExecStart=/usr/local/bin/{unit}\n"
            ),
        );
    }
    node.put("/usr/local/bin/etcd-events", "#!/bin/bash\n/usr/bin/docker run --env-file=/etc/etcd-events.env --net=host \\\n  -v @:@:ro quay.io/coreos/etcd:v3.5.6 /usr/local/bin/etcd\n");
    node
}

pub fn kubeadm_ha() -> Node {
    let mut cluster = kubeadm(1, 0);
    let mut files = cluster.nodes.remove("cp1").unwrap();
    files.retain(|path, _| !path.contains("kubelet.") && path != "/etc/hostname");
    let etcd = files.remove("/etc/kubernetes/manifests/etcd.yaml").unwrap();
    files.insert("/etc/kubernetes/manifests/etcd-external.yaml".into(), etcd);
    cluster.nodes.insert("n1".into(), files);
    Node {
        cluster,
        folder: PKI,
        names: NAMES.into(),
    }
}

pub fn microk8s() -> Node {
    owning("MicroK8s", Node::new("/var/snap/microk8s/current/certs"))
}

pub fn k0s() -> Node {
    k0s_on(Time::now())
}

pub fn k0s_on(day: Time) -> Node {
    owning("k0s", Node::issued_on(day, "/var/lib/k0s/pki"))
}

pub fn kops() -> Node {
    owning("kops", Node::new("/srv/kubernetes"))
}

pub fn talos() -> Node {
    owning(
        "Talos",
        Node::new("/system/secrets/kubernetes/kube-apiserver"),
    )
}

fn owning(installer: &str, mut node: Node) -> Node {
    let flags = "tls-cert-file=@/server.crt tls-private-key-file=@/server.key client-ca-file=@/ca.crt proxy-client-cert-file=@/front-proxy-client.crt \
        proxy-client-key-file=@/front-proxy-client.key requestheader-client-ca-file=@/front-proxy-ca.crt";
    let (server, header) = if installer == "Talos" {
        ("@/apiserver.crt", "@/aggregator-ca.crt")
    } else {
        ("@/server.crt", "@/front-proxy-ca.crt")
    };
    let (ca, header) = (
        node.ca("@/ca.crt", "kubernetes-ca"),
        node.ca(header, "front-proxy"),
    );
    node.leaf(server, &ca, ("kubernetes", &[]), BOTH).leaf(
        "@/front-proxy-client.crt",
        &header,
        ("front-proxy-client", &[]),
        CLIENT,
    );
    node.leaf(
        "@/apiserver-kubelet-client.crt",
        &ca,
        ("kubelet-client", &[]),
        CLIENT,
    );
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
                &format!(
                    "--{}\n",
                    flags
                        .replace(' ', "\n--")
                        .replace('@', "${SNAP_DATA}/certs")
                ),
            ),
        "kops" => node.put(
            "/etc/kubernetes/manifests/kube-apiserver.manifest",
            &Sample::manifest("kube-apiserver", "v1.30.0", flags, node.folder),
        ),
        "k0s" => node
            .copy("@/ca.key", "@/sa.key")
            .copy("@/ca.crt", "@/sa.pub")
            .kubeconfig("@/ccm.conf", "https://localhost:6443", [&ca, &ca], MANAGER)
            .kubeconfig(
                "@/scheduler.conf",
                "https://localhost:6443",
                [&ca, &ca],
                SCHEDULER,
            ),
        _ => node
            .copy("@/ca.key", "@/service-account.key")
            .copy("@/ca.crt", "@/service-account.pub")
            .talos_etcd(),
    };
    node
}

impl Node {
    fn talos_etcd(&mut self) -> &mut Node {
        let ca = self.ca("/system/secrets/etcd/ca.crt", "etcd");
        self.copy("/system/secrets/etcd/ca.crt", "@/etcd-client-ca.crt")
            .leaf("@/etcd-client.crt", &ca, ("kube-apiserver", &[]), CLIENT)
            .leaf("/system/secrets/etcd/server.crt", &ca, ("n1", &[]), BOTH)
            .leaf("/system/secrets/etcd/peer.crt", &ca, ("n1", &[]), BOTH)
    }
}

const MICROK8S: &str = "/var/snap/microk8s/current";

/// A MicroK8s node as it is before it joins another, with the settings of an etcd that it does not run.
fn whole_microk8s(name: &'static str, address: &'static str) -> (Node, Authority) {
    let mut node = Node::new(MICROK8S);
    node.names = vec![name, address, "127.0.0.1", "kubernetes.default.svc"];
    let ca = node.ca("@/certs/ca.crt", "10.152.183.1");
    let kubelet = (&*format!("system:node:{name}"), NODE.1);
    let url = "https://127.0.0.1:16443";
    node.put("/etc/hostname", name)
        .put("/etc/hosts", &format!("{address} {name}\n"))
        .put("@/var/lock/no-etcd", "")
        .put("@/var/kubernetes/backend/cluster.crt", "")
        .leaf("@/certs/server.crt", &ca, ("127.0.0.1", &[]), BOTH)
        .leaf("@/certs/kubelet.crt", &ca, kubelet, BOTH)
        .leaf("@/certs/apiserver-kubelet-client.crt", &ca, ADMIN, CLIENT)
        .kubeconfig("@/credentials/client.config", url, [&ca, &ca], ADMIN)
        .kubeconfig("@/credentials/scheduler.config", url, [&ca, &ca], SCHEDULER)
        .kubeconfig("@/credentials/kubelet.config", url, [&ca, &ca], kubelet);
    for (program, flags) in [
        (
            "etcd",
            "advertise-client-urls=https://${DEFAULT_INTERFACE_IP_ADDR}:12379 listen-client-urls=https://0.0.0.0:12379
             client-cert-auth trusted-ca-file=%/certs/ca.crt cert-file=%/certs/server.crt key-file=%/certs/server.key",
        ),
        (
            "kube-apiserver",
            "secure-port=16443 tls-cert-file=%/certs/server.crt tls-private-key-file=%/certs/server.key
             client-ca-file=%/certs/ca.crt kubelet-certificate-authority=%/certs/ca.crt kubelet-preferred-address-types=InternalIP
             kubelet-client-certificate=%/certs/apiserver-kubelet-client.crt kubelet-client-key=%/certs/apiserver-kubelet-client.key",
        ),
        ("kube-scheduler", "kubeconfig=%/credentials/scheduler.config"),
        (
            "kubelet",
            "kubeconfig=%/credentials/kubelet.config cert-dir=%/certs client-ca-file=%/certs/ca.crt anonymous-auth=false",
        ),
    ] {
        node.arguments(&format!("@/args/{program}"), &flags.replace('%', "${SNAP_DATA}"));
    }
    (node, ca)
}

/// The control plane `n1`, and the worker `w1`, which keeps all that it had before it joined.
pub fn microk8s_with_worker() -> Node {
    let (mut node, ca) = whole_microk8s("n1", "10.88.0.11");
    let (mut worker, _) = whole_microk8s("w1", "10.88.0.21");
    let subject = ("system:node:w1", NODE.1);
    let flags = worker.cluster.text("n1", &worker.at("@/args/kubelet"));
    worker
        .put("@/args/kubelet", &flags.replace("ca.crt", "ca.remote.crt"))
        .put("@/certs/ca.remote.crt", &ca.certificate().to_pem())
        .leaf("@/certs/kubelet.crt", &ca, subject, BOTH)
        .kubeconfig("@/credentials/kubelet.config", "https://127.0.0.1:16443", [&ca, &ca], subject)
        .put(
            "@/args/traefik/provider.yaml",
            "tcp:\n  services:\n    kube-apiserver:\n      loadBalancer:\n        servers:\n        - address: 10.88.0.11:16443\n",
        )
        .put("@/var/lock/clustered.lock", "")
        .put("@/var/lock/no-k8s-dqlite", "");
    let files = worker.cluster.nodes.remove("n1").unwrap();
    node.cluster.nodes.insert("w1".into(), files);
    node
}

pub const CANONICAL_ARGS: &str = "/var/snap/k8s/common/args";

pub fn canonical() -> Node {
    let mut node = Node::new(PKI);
    let [server, client, header, etcd] = ["ca", "client-ca", "front-proxy-ca", "etcd/ca"]
        .map(|name| node.ca(&format!("@/{name}.crt"), name));
    node.ca("@/serviceaccount.crt", "only its key is used");
    node.remove("@/serviceaccount.crt")
        .remove("@/etcd/ca.key")
        .leaf("@/apiserver.crt", &server, ("kube-apiserver", &[]), BOTH)
        .leaf("@/kubelet.crt", &server, NODE, BOTH)
        .leaf("@/apiserver-kubelet-client.crt", &client, ADMIN, CLIENT)
        .leaf(
            "@/front-proxy-client.crt",
            &header,
            ("front-proxy-client", &[]),
            CLIENT,
        )
        .leaf("@/etcd/server.crt", &etcd, ("kube-etcd", &[]), BOTH)
        .leaf("@/etcd/peer.crt", &etcd, ("kube-etcd-peer", &[]), BOTH)
        .leaf(
            "@/apiserver-etcd-client.crt",
            &etcd,
            ("kube-apiserver-etcd-client", &[]),
            CLIENT,
        );
    for (name, subject) in [
        ("admin", ADMIN),
        ("controller", MANAGER),
        ("scheduler", SCHEDULER),
        ("kubelet", NODE),
        ("proxy", ("system:kube-proxy", &[])),
    ] {
        let path = format!("/etc/kubernetes/{name}.conf");
        node.kubeconfig(&path, "https://127.0.0.1:6443", [&server, &client], subject);
    }
    let etcd = format!(
        "name=n1 {ETCD_URLS} cert-file=@/etcd/server.crt key-file=@/etcd/server.key trusted-ca-file=@/etcd/ca.crt
         peer-cert-file=@/etcd/peer.crt peer-key-file=@/etcd/peer.key peer-trusted-ca-file=@/etcd/ca.crt client-cert-auth=true"
    );
    for (program, flags) in [
        ("etcd", &*etcd),
        (
            "kube-apiserver",
            "advertise-address=10.88.0.11 tls-cert-file=@/apiserver.crt tls-private-key-file=@/apiserver.key
             client-ca-file=@/client-ca.crt kubelet-certificate-authority=@/ca.crt kubelet-preferred-address-types=InternalIP
             kubelet-client-certificate=@/apiserver-kubelet-client.crt kubelet-client-key=@/apiserver-kubelet-client.key
             proxy-client-cert-file=@/front-proxy-client.crt proxy-client-key-file=@/front-proxy-client.key
             requestheader-client-ca-file=@/front-proxy-ca.crt requestheader-allowed-names=front-proxy-client
             service-account-key-file=@/serviceaccount.key service-account-signing-key-file=@/serviceaccount.key
             etcd-servers=https://127.0.0.1:2379 etcd-cafile=@/etcd/ca.crt
             etcd-certfile=@/apiserver-etcd-client.crt etcd-keyfile=@/apiserver-etcd-client.key",
        ),
        (
            "kube-controller-manager",
            "kubeconfig=/etc/kubernetes/controller.conf root-ca-file=@/ca.crt service-account-private-key-file=@/serviceaccount.key
             cluster-signing-cert-file=@/ca.crt cluster-signing-key-file=@/ca.key",
        ),
        ("kube-scheduler", "kubeconfig=/etc/kubernetes/scheduler.conf"),
        ("kube-proxy", "kubeconfig=/etc/kubernetes/proxy.conf"),
        (
            "kubelet",
            "kubeconfig=/etc/kubernetes/kubelet.conf client-ca-file=@/client-ca.crt anonymous-auth=false
             tls-cert-file=@/kubelet.crt tls-private-key-file=@/kubelet.key",
        ),
    ] {
        let quoted = flags.split_whitespace().map(|flag| flag.replacen('=', "=\"", 1) + "\" ");
        node.arguments(&format!("{CANONICAL_ARGS}/{program}"), &quoted.collect::<String>());
    }
    node
}

/// A whole control plane of kubeadm's, whose host name is cp1.
pub fn by_kubeadm() -> Node {
    let mut cluster = kubeadm(1, 0);
    let files = cluster.nodes.remove("cp1").unwrap();
    cluster.nodes.insert("n1".into(), files);
    let mut names = NAMES.to_vec();
    names.push("cp1");
    Node {
        cluster,
        folder: PKI,
        names,
    }
}

impl Node {
    /// Mounts the folder into every static pod.
    fn mount(&mut self, folder: &str) {
        for (path, content) in self.cluster.nodes.get_mut("n1").unwrap() {
            if path.contains("/manifests/") {
                let mount = format!("volumeMounts:\n    - {{name: more, mountPath: {folder}}}\n");
                let volume =
                    format!("volumes:\n  - {{name: more, hostPath: {{path: {folder}}}}}\n");
                let text = String::from_utf8_lossy(content).replace("volumeMounts:\n", &mount);
                *content = text.replace("volumes:\n", &volume).into();
            }
        }
    }
}

pub fn minikube() -> Node {
    let mut node = by_kubeadm();
    node.relocate(PKI, "/var/lib/minikube/certs");
    node.mount(node.folder);
    node
}

pub fn kubekey_3() -> Node {
    let mut node = kubekey(
        "initOS.sh",
        "ca.pem",
        ["member-cp1.pem", "member-cp1-key.pem"],
    );
    let ca = node.ca("/etc/ssl/etcd/ssl/ca.pem", "etcd-ca");
    node.leaf(
        "/etc/ssl/etcd/ssl/member-cp1.pem",
        &ca,
        ("etcd-member-cp1", &[]),
        BOTH,
    )
    .leaf(
        "/etc/ssl/etcd/ssl/node-cp1.pem",
        &ca,
        ("etcd-node-cp1", &[]),
        BOTH,
    )
    .reach_etcd_with(
        "/etc/ssl/etcd/ssl",
        ["ca.pem", "node-cp1.pem", "node-cp1-key.pem"],
    )
    .mount("/etc/ssl/etcd/ssl");
    node
}

pub fn kubekey_4() -> Node {
    let mut node = kubekey("renew_script.sh", "ca.crt", ["server.crt", "server.key"]);
    let ca = node.ca("/etc/ssl/etcd/ssl/ca.crt", "root");
    node.remove("/etc/ssl/etcd/ssl/ca.key")
        .copy("/etc/ssl/etcd/ssl/ca.crt", "@/etcd/ca.crt")
        .leaf("/etc/ssl/etcd/ssl/server.crt", &ca, ("etcd", &[]), BOTH)
        .leaf("@/etcd/client.crt", &ca, ("etcd", &[]), BOTH)
        .reach_etcd_with("@/etcd", ["ca.crt", "client.crt", "client.key"]);
    node
}

/// kubeadm's control plane, with etcd in a unit. Its files are still to be made.
fn kubekey(script: &str, ca: &str, [cert, key]: [&str; 2]) -> Node {
    let mut node = by_kubeadm();
    let files = node.cluster.nodes.get_mut("n1").unwrap();
    files.retain(|path, _| !path.contains("etcd"));
    let ssl = "/etc/ssl/etcd/ssl";
    node.put(&format!("/usr/local/bin/kube-scripts/{script}"), "#!/bin/bash\n")
        .put(
            "/etc/systemd/system/etcd.service",
            "[Service]\nEnvironmentFile=/etc/etcd.env\nExecStart=/usr/local/bin/etcd\n",
        )
        .put(
            "/etc/etcd.env",
            &format!(
                "ETCD_LISTEN_CLIENT_URLS=https://10.88.0.11:2379,https://127.0.0.1:2379\nETCD_CLIENT_CERT_AUTH=true\n\
                 ETCD_TRUSTED_CA_FILE={ssl}/{ca}\nETCD_CERT_FILE={ssl}/{cert}\nETCD_KEY_FILE={ssl}/{key}\n"
            ),
        );
    node
}

impl Node {
    fn reach_etcd_with(&mut self, folder: &str, names: [&str; 3]) -> &mut Node {
        let mut text = self.cluster.text("n1", API_MANIFEST);
        let usual = [
            "etcd/ca.crt",
            "apiserver-etcd-client.crt",
            "apiserver-etcd-client.key",
        ];
        for (old, new) in usual.into_iter().zip(names) {
            text = text.replace(&format!("{PKI}/{old}"), &format!("{folder}/{new}"));
        }
        self.put(API_MANIFEST, &text)
    }
}
