//! A healthy node as each installer lays it out.

use pki_core::{Authority, Time, Usage};

use super::{PKI, Sample, kubeadm};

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
const MANAGER: (&str, &[&str]) = ("system:kube-controller-manager", &[]);
const SCHEDULER: (&str, &[&str]) = ("system:kube-scheduler", &[]);
const ETCD_URLS: &str = "listen-client-urls=https://10.88.0.11:2379,https://127.0.0.1:2379 advertise-client-urls=https://10.88.0.11:2379 \
    listen-peer-urls=https://10.88.0.11:2380 initial-advertise-peer-urls=https://10.88.0.11:2380";

/// Builds one installer's node.
pub type Fixture = fn() -> Node;

pub const ALL: [(&str, Fixture); 12] = [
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
];

/// One node, `n1`. In paths and texts, `@` stands for the folder in hand.
pub struct Node {
    pub cluster: Sample,
    pub folder: &'static str,
}

impl Node {
    fn new(folder: &'static str) -> Node {
        Node::issued_on(Time::now(), folder)
    }

    fn issued_on(day: Time, folder: &'static str) -> Node {
        let mut node = Node {
            cluster: Sample::empty(day, pki_core::KeyAlgorithm::EcdsaP256),
            folder,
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

    fn copy(&mut self, from: &str, to: &str) -> &mut Node {
        self.cluster
            .put("n1", &self.at(to), self.cluster.text("n1", &self.at(from)));
        self
    }

    fn ca(&mut self, path: &str, name: &str) -> Authority {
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
                if usages == CLIENT { &[] } else { NAMES },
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

pub fn k3s() -> Node {
    rancher("/var/lib/rancher/k3s", 6444)
}

pub fn rke2() -> Node {
    rancher("/var/lib/rancher/rke2", 6443)
}

fn rancher(folder: &'static str, port: u16) -> Node {
    let (mut node, url) = (Node::new(folder), format!("https://127.0.0.1:{port}"));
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
            .copy("@/ca.crt", "/system/secrets/etcd/ca.crt")
            .leaf("@/etcd-client.crt", &ca, ("api", &[]), CLIENT),
    };
    node
}
