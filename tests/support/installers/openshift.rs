//! The masters of OpenShift 4.

use pki_core::Usage;
use serde_json::json;

use super::{ADMIN, BOTH, CLIENT, Node};
use crate::support::{KUBELET_CLIENT, Sample};

const RESOURCES: &str = "/etc/kubernetes/static-pod-resources";
/// Where each pod sees its folder of certificates.
const CERTS: &str = "/etc/kubernetes/static-pod-certs";
const MASTERS: [(&str, &str); 3] = [
    ("n1", "10.88.0.11"),
    ("n2", "10.88.0.12"),
    ("n3", "10.88.0.13"),
];
const API_NAME: &str = "api-int.k8s.test";

pub fn openshift() -> Node {
    openshift_masters(1)
}

pub fn openshift_masters(count: usize) -> Node {
    let masters = &MASTERS[..count];
    let mut node = Node::new(RESOURCES);
    let [serving, client, aggregator, etcd] = ["serving", "client", "aggregator", "etcd"]
        .map(|name| node.cluster.new_authority(name).unwrap().0);
    for (path, ca) in [
        ("@/kube-apiserver-certs/configmaps/client-ca", &client),
        (
            "@/kube-apiserver-certs/configmaps/aggregator-client-ca",
            &aggregator,
        ),
        (
            "@/kube-apiserver-pod-7/configmaps/kubelet-serving-ca",
            &client,
        ),
        ("@/kube-apiserver-pod-7/configmaps/etcd-serving-ca", &etcd),
        ("@/etcd-certs/configmaps/etcd-all-bundles", &etcd),
    ] {
        node.put(&format!("{path}/ca-bundle.crt"), &ca.certificate().to_pem());
    }
    let secret = |name: &str| format!("@/kube-apiserver-certs/secrets/{name}/tls.crt");
    let service_names = "172.30.0.1 kubernetes kubernetes.default kubernetes.default.svc";
    for (name, hosts) in [
        ("service-network-serving-certkey", service_names),
        ("localhost-serving-cert-certkey", "localhost 127.0.0.1"),
        ("internal-loadbalancer-serving-certkey", API_NAME),
    ] {
        node.names = hosts.split(' ').collect();
        node.leaf(&secret(name), &serving, (name, &[]), &[Usage::Server]);
    }
    let (_, token_key) = node.cluster.new_authority("only its key is used").unwrap();
    node.leaf(&secret("kubelet-client"), &client, ("system:kube-apiserver", &[]), CLIENT)
        .leaf(&secret("aggregator-client"), &aggregator, ("system:openshift-aggregator", &[]), CLIENT)
        .leaf("@/kube-apiserver-pod-7/secrets/etcd-client/tls.crt", &etcd, ("etcd", &[]), CLIENT)
        .put("@/kube-apiserver-certs/secrets/signing-key/service-account.key", &token_key.expose_pem())
        .put("@/kube-apiserver-pod-7/configmaps/token-keys/001.pub", &token_key.public_key().to_pem())
        .put("@/kube-apiserver-pod-7/configmaps/config/config.yaml", &api_server_config(masters))
        .kubeconfig(
            "@/kube-apiserver-certs/secrets/node-kubeconfigs/localhost.kubeconfig",
            "https://localhost:6443",
            [&serving, &client],
            ADMIN,
        )
        .put("/etc/machine-config-daemon/currentconfig", "{}")
        .put("/etc/kubernetes/manifests/kube-apiserver-pod.yaml", &api_server_pod())
        .put("/etc/kubernetes/kubelet-ca.crt", &client.certificate().to_pem())
        .put(
            "/etc/kubernetes/kubelet.conf",
            "kind: KubeletConfiguration\nauthentication: {x509: {clientCAFile: /etc/kubernetes/kubelet-ca.crt}}\n\
             rotateCertificates: true\nserverTLSBootstrap: true\nstaticPodPath: /etc/kubernetes/manifests\n",
        )
        .put(
            "/etc/systemd/system/kubelet.service",
            "[Service]\nExecStart=/usr/local/bin/kubenswrapper /usr/bin/kubelet --config=/etc/kubernetes/kubelet.conf \
             --kubeconfig=/var/lib/kubelet/kubeconfig --node-ip=0.0.0.0 --hostname-override=${KUBELET_NODE_NAME}\n",
        )
        .put(
            "/var/lib/kubelet/kubeconfig",
            &Sample::kubeconfig(
                &format!("https://{API_NAME}:6443"),
                [&serving.certificate().to_pem(), KUBELET_CLIENT, KUBELET_CLIENT],
            ),
        );

    // Each master is made as n1, from what all of them share.
    let shared = node.cluster.nodes["n1"].clone();
    for (name, address) in masters.iter().rev().copied() {
        node.cluster.nodes.insert("n1".into(), shared.clone());
        node.names = vec![address, "127.0.0.1", "localhost"];
        for kind in ["serving", "peer"] {
            let path = format!("@/etcd-certs/secrets/etcd-all-certs/etcd-{kind}-{name}.crt");
            node.leaf(&path, &etcd, (name, &[]), BOTH);
        }
        let subject = (&*format!("system:node:{name}"), &["system:nodes"][..]);
        for (path, usage) in [
            (KUBELET_CLIENT.into(), Usage::Client),
            (KUBELET_CLIENT.replace("client", "server"), Usage::Server),
        ] {
            let (cert, key) = node
                .cluster
                .leaf(&client, subject, &[usage], &[address])
                .unwrap();
            node.put(&path, &(cert.to_pem() + &key.expose_pem()));
        }
        node.put("/etc/hostname", name)
            .put("/etc/hosts", "127.0.0.1 localhost\n")
            .put(
                "/etc/kubernetes/manifests/etcd-pod.yaml",
                &etcd_pod(name, address),
            );
        let files = node.cluster.nodes["n1"].clone();
        node.cluster.nodes.insert(name.into(), files);
    }
    node
}

fn api_server_config(masters: &[(&str, &str)]) -> String {
    let named = |name: &str| {
        let folder = format!("{CERTS}/secrets/{name}-certkey");
        json!({"certFile": format!("{folder}/tls.crt"), "keyFile": format!("{folder}/tls.key")})
    };
    let members: Vec<_> = masters
        .iter()
        .map(|(_, address)| format!("https://{address}:2379"))
        .collect();
    let in_certs = |path: &str| [format!("{CERTS}/{path}")];
    let in_revision = |path: &str| [format!("{RESOURCES}/{path}")];
    let config = json!({
        "servicesSubnet": "172.30.0.0/16",
        "serviceAccountPublicKeyFiles": in_revision("configmaps/token-keys"),
        "servingInfo": {
            "bindAddress": "0.0.0.0:6443",
            "namedCertificates": [named("localhost-serving-cert"), named("internal-loadbalancer-serving")],
        },
        "apiServerArguments": {
            "tls-cert-file": in_certs("secrets/service-network-serving-certkey/tls.crt"),
            "tls-private-key-file": in_certs("secrets/service-network-serving-certkey/tls.key"),
            "client-ca-file": in_certs("configmaps/client-ca/ca-bundle.crt"),
            "etcd-servers": members,
            "etcd-cafile": in_revision("configmaps/etcd-serving-ca/ca-bundle.crt"),
            "etcd-certfile": in_revision("secrets/etcd-client/tls.crt"),
            "etcd-keyfile": in_revision("secrets/etcd-client/tls.key"),
            "kubelet-certificate-authority": in_revision("configmaps/kubelet-serving-ca/ca-bundle.crt"),
            "kubelet-client-certificate": in_certs("secrets/kubelet-client/tls.crt"),
            "kubelet-client-key": in_certs("secrets/kubelet-client/tls.key"),
            "kubelet-preferred-address-types": ["InternalIP"],
            "proxy-client-cert-file": in_certs("secrets/aggregator-client/tls.crt"),
            "proxy-client-key-file": in_certs("secrets/aggregator-client/tls.key"),
            "requestheader-client-ca-file": in_certs("configmaps/aggregator-client-ca/ca-bundle.crt"),
            "requestheader-allowed-names": ["kube-apiserver-proxy", "system:openshift-aggregator"],
            "service-account-signing-key-file": in_certs("secrets/signing-key/service-account.key"),
        },
    });
    config.to_string()
}

fn api_server_pod() -> String {
    let script = format!(
        "echo starting\nexec watch-termination --graceful-termination-duration=135s -- hyperkube kube-apiserver \
         --openshift-config={RESOURCES}/configmaps/config/config.yaml --advertise-address=${{HOST_IP}} -v=2\n"
    );
    pod("kube-apiserver", &script, &[])
}

fn etcd_pod(name: &str, address: &str) -> String {
    let ca = format!("{CERTS}/configmaps/etcd-all-bundles/ca-bundle.crt");
    let serving = format!("{CERTS}/secrets/etcd-all-certs/etcd-serving-{name}");
    let peer = serving.replace("serving", "peer");
    let script = format!(
        "etcdctl member list || true\nETCD_INITIAL_CLUSTER=$(find-members --target-name={name})\n\
         export ETCD_NAME={name}\nexec nice -n -19 ionice -c2 -n0 etcd \\\n\
         --initial-advertise-peer-urls=https://${{OWN_IP}}:2380 --advertise-client-urls=https://${{OWN_IP}}:2379 \\\n\
         --listen-client-urls=https://0.0.0.0:2379 --listen-peer-urls=https://0.0.0.0:2380 \\\n\
         --cert-file={serving}.crt --key-file={serving}.key --trusted-ca-file={ca} --client-cert-auth=true \\\n\
         --peer-cert-file={peer}.crt --peer-key-file={peer}.key --peer-trusted-ca-file={ca} || echo failed\n"
    );
    let variables = [
        ("OWN_IP", address.into()),
        ("ETCDCTL_ENDPOINTS", format!("https://{address}:2379")),
        ("ETCDCTL_CACERT", ca),
        ("ETCDCTL_CERT", format!("{peer}.crt")),
        ("ETCDCTL_KEY", format!("{peer}.key")),
    ];
    pod("etcd", &script, &variables)
}

fn pod(name: &str, script: &str, variables: &[(&str, String)]) -> String {
    let variables = variables.iter();
    let env: Vec<_> = variables
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect();
    let pod = json!({
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {
            "containers": [{
                "name": name,
                "image": "release",
                "command": ["/bin/bash", "-ec"],
                "args": [script],
                "env": env,
                "volumeMounts": [{"name": "revision", "mountPath": RESOURCES}, {"name": "certs", "mountPath": CERTS}],
            }],
            "volumes": [
                {"name": "revision", "hostPath": {"path": format!("{RESOURCES}/{name}-pod-7")}},
                {"name": "certs", "hostPath": {"path": format!("{RESOURCES}/{name}-certs")}},
            ],
        },
    });
    pod.to_string()
}
