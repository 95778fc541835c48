//! A real API server and controller manager, on a PKI that kubepki issued.

use crate::running::Running;
use crate::support::*;

pub const KUBECTL: &str = "kubectl --kubeconfig nodes/cp1/etc/kubernetes/super-admin.conf";

pub fn start() -> Running {
    let mut cluster = Sample::kubeadm(
        pki_core::Time::now(),
        pki_core::KeyAlgorithm::EcdsaP256,
        "10.88.0.",
        "10.88.0.11",
        1,
        0,
    )
    .unwrap();
    let flags = "- --leader-elect=false\n    - --root-ca-file";
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/manifests/kube-controller-manager.yaml",
        "- --root-ca-file",
        flags,
    );
    let running = Running::start(&cluster, "etcd kube-apiserver kube-controller-manager");
    running.await_success(&format!(
        "{KUBECTL} get serviceaccount/default configmap/kube-root-ca.crt"
    ));
    running
}

#[test]
fn probes_and_requests() {
    let running = start();
    running
        .run("kubepki probe --kubeconfig nodes/cp1/etc/kubernetes/admin.conf")
        .exits(0)
        .says("signed in as kubernetes-admin");
    running
        .run("kubepki check --live --kubeconfig nodes/cp1/etc/kubernetes/super-admin.conf")
        .exits(0)
        .says("1 connection: 1 ok");
    running
        .run(&format!(
            "{KUBECTL} apply --dry-run=server -f {}/../deploy/daemonset.yaml",
            env!("CARGO_MANIFEST_DIR")
        ))
        .exits(0);
    let files = format!("nodes/cp1{PKI}");
    let stranger =
        format!("--cacert {files}/ca.crt --cert {files}/etcd/peer.crt --key {files}/etcd/peer.key");
    running
        .run(&format!("kubepki probe 10.88.0.11:6443 {stranger}"))
        .exits(1)
        .says("401 Unauthorized")
        .says("does not ask for");

    running.folder.write("haproxy.cfg", "listen api\n mode tcp\n retries 0\n bind 127.0.0.1:6443\n server good 10.88.0.11:6443\n server dead 10.88.0.11:6444\n");
    let balanced = running.run("haproxy -D -f haproxy.cfg >/dev/null 2>&1; kubepki probe 127.0.0.1:6443 --kubeconfig nodes/cp1/etc/kubernetes/admin.conf");
    balanced
        .exits(1)
        .says("3 of 6 connections")
        .says("a balancer that has no backend")
        .says("not 127.0.0.1");

    let request = running.run(&format!("openssl req -new -key {files}/sa.key -subj /O=system:nodes/CN=system:node:cp1 -addext subjectAltName=DNS:cp1 | base64 -w0")).out;
    let spec = format!(
        "request: {request}, signerName: kubernetes.io/kubelet-serving, usages: [digital signature, server auth]"
    );
    running.folder.write("csr.yaml", format!("apiVersion: certificates.k8s.io/v1\nkind: CertificateSigningRequest\nmetadata: {{name: serving}}\nspec: {{{spec}}}\n"));
    running
        .run(&format!("{KUBECTL} --as system:node:cp1 --as-group system:nodes create --validate=false -f csr.yaml"))
        .exits(0);
    let audit = "kubepki csr --kubeconfig nodes/cp1/etc/kubernetes/super-admin.conf";
    running
        .run(&format!("{audit} --expect w1,cp1.test"))
        .exits(1)
        .says("kubectl certificate approve serving")
        .says("w1 has never asked")
        .says("a short name against a full one");
    running
        .run(&format!("{KUBECTL} get csr,nodes -o json | sed 's,io/v1\",io/v1beta1\",; /signerName/d' | kubepki csr -"))
        .exits(1)
        .says("never approves serving requests");
    running.await_success(&format!("{KUBECTL} certificate approve serving && {audit}"));
}

#[test]
fn a_rotation_stops_for_old_pods_and_mends_the_config_maps() {
    let running = start();
    let old_ca = running.folder.read(&format!("nodes/cp1{PKI}/ca.crt"));
    let manifest = running
        .folder
        .read("nodes/cp1/etc/kubernetes/manifests/kube-controller-manager.yaml");
    running.folder.write(
        "info",
        Sample::kubeconfig("https://10.88.0.11:6443", [&old_ca, "/none", "/none"]),
    );
    running.run(&format!("{KUBECTL} run old --image none && {KUBECTL} -n kube-public create configmap cluster-info --from-file kubeconfig=info")).exits(0);
    let rotate = "kubepki rotate-ca -i hosts.ini --ca kubernetes --compromised --apply";
    running.folder.write("objects", "---\n{apiVersion: v1, kind: Node, metadata: {name: w9}}\n---\n{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: default}}}");
    running
        .run(&format!(
            "{KUBECTL} create --validate=false -f objects && {rotate}"
        ))
        .exits(2)
        .says("was not given w9");
    running
        .run(&format!("{KUBECTL} delete node w9 && {rotate}"))
        .exits(1)
        .says("default/old");
    running
        .run(&format!("{KUBECTL} delete pod old && {rotate}"))
        .exits(1)
        .says("default/legacy");
    running
        .run(&format!("{KUBECTL} delete secret legacy && {rotate}"))
        .exits(0)
        .says("could read every Secret");
    let new_ca = running.folder.read(&format!("nodes/cp1{PKI}/ca.crt"));
    let read = |map: &str, key: &str| {
        format!("{KUBECTL} get configmap {map} -o jsonpath='{{.data.{key}}}'")
    };
    assert_ne!(new_ca, old_ca);
    assert_eq!(
        running
            .run(&read(
                "-n kube-system extension-apiserver-authentication",
                "client-ca-file"
            ))
            .out,
        new_ca
    );
    assert_eq!(
        running
            .run(&format!(
                "{} | sed -n 's/.*authority-data: //p' | base64 -d",
                read("-n kube-public cluster-info", "kubeconfig")
            ))
            .out,
        new_ca
    );
    assert_eq!(
        running
            .folder
            .read("nodes/cp1/etc/kubernetes/manifests/kube-controller-manager.yaml"),
        manifest
    );
}

#[test]
fn a_worker_alone_tries_its_own_connection() {
    let (now, algorithm) = (pki_core::Time::now(), pki_core::KeyAlgorithm::EcdsaP256);
    let mut cluster = Sample::kubeadm(now, algorithm, "10.88.0.", "10.88.0.11", 1, 2).unwrap();
    cluster.estrange("w2", KUBELET_CLIENT).unwrap();
    let running = Running::start(&cluster, "etcd kube-apiserver");
    running.await_success(&format!("{KUBECTL} get --raw /readyz"));
    running
        .run(&format!("on w1 {KUBEPKI} check --live"))
        .exits(0)
        .says("1 ok");
    running
        .run(&format!("on w2 {KUBEPKI} check --live"))
        .exits(1)
        .says("kubelet.conf on w2");
}
