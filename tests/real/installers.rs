//! Each installer's settings, given to the real servers.

use crate::running::Running;
use crate::support::installers::{self, Node};
use crate::support::*;

impl Node {
    /// Starts the real servers with the fixture's settings, and holds each verdict against what they do.
    fn confirm(&self, server: &str, client: &str) {
        let (server, client) = (&self.at(server), &self.at(client));
        let running = Running::start(&self.cluster, "");
        let mut lines = pki_core::unstable::command_lines(&self.cluster.sources().read().unwrap());
        let spare = "etcd --listen-client-urls=http://127.0.0.1:2399 --listen-peer-urls=http://127.0.0.1:2398";
        lines.extend(
            lines
                .iter()
                .any(|line| line.starts_with("kube-apiserver") && !line.contains("--etcd-servers"))
                .then(|| spare.into()),
        );
        running
            .run("openssl genrsa -out nodes/n1/var/spare.key 2048")
            .exits(0);
        for (index, line) in lines.iter().enumerate() {
            let (program, flags) = line.split_once(' ').unwrap();
            let name = flags
                .split(' ')
                .find_map(|flag| flag.strip_prefix("--name="))
                .unwrap_or("default");
            let required = match program {
                "etcd" => format!(
                    "--data-dir=/var/lib/etcd/{index} --advertise-client-urls=https://10.88.0.11:2379 --initial-advertise-peer-urls=http://127.0.0.1:{index}1 --initial-cluster={name}=http://127.0.0.1:{index}1"
                ),
                _ if flags.contains("--etcd-servers") => String::new(),
                _ => "--etcd-servers=http://127.0.0.1:2399".into(),
            };
            let tokens = "--service-account-issuer=x --service-account-key-file=/var/spare.key --service-account-signing-key-file=/var/spare.key --advertise-address=10.88.0.11";
            let command = format!(
                "$(command -v {program}) {required} {} {flags}",
                if program == "etcd" { "" } else { tokens }
            );
            running
                .run(&format!(
                    "on n1 \"{command} >$PWD/{index}.log 2>&1 </dev/null &\""
                ))
                .exits(0);
        }
        let agrees = |expects_failure: bool| {
            let report = running
                .run("kubepki check -i hosts.ini --live --format json")
                .json();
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
            tried
                .iter()
                .all(|link| link["observed"] == link["predicted"])
                && (!expects_failure || tried.iter().any(|link| link["observed"] == "fails"))
                && !tried.is_empty()
        };
        // Servers load the new files a moment later.
        eventually(&format!("{lines:?}"), || agrees(false));
        let mut broken = self.cluster.clone();
        broken
            .expire("n1", client)
            .and_then(|()| broken.expire("n1", server))
            .unwrap();
        broken.write(&running.folder.path("nodes")).unwrap();
        eventually(&format!("{lines:?} with faults"), || agrees(true));
    }
}

// A test node has only its own /etc and /var, and no containers. That leaves out kops, Talos, KubeKey and OpenShift 4.

#[test]
fn okd() {
    installers::okd().confirm("@/master.server.crt", "@/master.etcd-client.crt");
}

#[test]
fn k3s() {
    installers::k3s().confirm(
        "@/server/tls/serving-kube-apiserver.crt",
        "@/server/tls/etcd/client.crt",
    );
}

#[test]
fn rke2() {
    installers::rke2().confirm(
        "@/server/tls/serving-kube-apiserver.crt",
        "@/server/tls/etcd/client.crt",
    );
}

#[test]
fn rke1() {
    installers::rke1().confirm("@/kube-apiserver.pem", "@/kube-node.pem");
}

#[test]
fn kubeasz() {
    installers::kubeasz().confirm(
        "@/kubernetes.pem",
        "/etc/kubernetes/kube-scheduler.kubeconfig",
    );
}

#[test]
fn hard_way() {
    installers::hard_way().confirm(
        "@/kubernetes.pem",
        "/etc/kubernetes/kube-scheduler.kubeconfig",
    );
}

#[test]
fn kubespray() {
    installers::kubespray().confirm("@/member-n1.pem", "/etc/calico/certs/cert.crt");
}

#[test]
fn kubeadm_ha() {
    installers::kubeadm_ha().confirm("@/apiserver.crt", "@/apiserver-etcd-client.crt");
}

#[test]
fn microk8s() {
    installers::microk8s().confirm("@/server.crt", "@/front-proxy-client.crt");
}

#[test]
fn k0s() {
    installers::k0s().confirm("@/server.crt", "@/front-proxy-client.crt");
}

#[test]
fn canonical() {
    installers::canonical().confirm("@/apiserver.crt", "@/apiserver-etcd-client.crt");
}

#[test]
fn minikube() {
    installers::minikube().confirm("@/apiserver.crt", "@/apiserver-etcd-client.crt");
}
