//! `make-fleet FAULT FAULTY WORKERS DIR` writes a cluster in which the first FAULTY workers have that fault.

use std::error::Error;
use std::path::Path;

use pki_core::unstable::{KUBELET_CLIENT, PKI, Sample};
use pki_core::{KeyAlgorithm, PrivateKey, Time, Usage};

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
const API_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const KUBELET_SERVING: &str = "/var/lib/kubelet/pki/kubelet.crt";

fn replace(cluster: &mut Sample, node: &str, path: &str, old: &str, new: &str) {
    let text = cluster.text(node, path).replace(old, new);
    cluster.put(node, path, text);
}

fn spoil(cluster: &mut Sample, worker: &str, fault: &str) -> Result<(), Box<dyn Error>> {
    let ca_file = format!("{PKI}/ca.crt");
    match fault {
        "none" => {}
        "expired" => cluster.expire(worker, KUBELET_CLIENT)?,
        "lost-certificate" => cluster.put(worker, KUBELET_CLIENT, ""),
        "lost-ca" => cluster.put(worker, &ca_file, ""),
        "lost-kubeconfig" => cluster.put(worker, KUBECONFIG, ""),
        "wrong-path" => replace(cluster, worker, KUBELET_CONFIG, "ca.crt", "ca.pem"),
        "renamed" => cluster.put(worker, "/etc/hostname", format!("{worker}-new\n")),
        // The API servers verify the kubelets, and each serves a certificate that it signed itself.
        "self-signed" => {
            let (ca, key) = cluster.new_authority(worker)?;
            cluster.put_pair(worker, KUBELET_SERVING, ca.certificate(), &key);
            if worker == "w1" {
                let last = "    image:";
                let more = format!("    - --kubelet-certificate-authority={PKI}/ca.crt\n{last}");
                for node in ["cp1", "cp2", "cp3"] {
                    replace(cluster, node, API_MANIFEST, last, &more);
                }
            }
        }
        // Each has traded its key with the first.
        "traded-key" => {
            let first = cluster.cert("w1", KUBELET_CLIENT)?.to_pem();
            let own = cluster.cert(worker, KUBELET_CLIENT)?.to_pem();
            let of_first = cluster.text("w1", KUBELET_CLIENT).replace(&first, &own);
            let of_own = cluster.text(worker, KUBELET_CLIENT).replace(&own, &first);
            cluster.put(worker, KUBELET_CLIENT, of_first);
            cluster.put("w1", KUBELET_CLIENT, of_own);
        }
        // Each was made from one disk image.
        "cloned" => {
            let pair = cluster.text("w1", KUBELET_CLIENT);
            cluster.put(worker, KUBELET_CLIENT, pair);
        }
        "wrong-key" => {
            let cert = cluster.cert(worker, KUBELET_CLIENT)?;
            let key = PrivateKey::generate(cluster.algorithm)?;
            cluster.put(worker, KUBELET_CLIENT, cert.to_pem() + &key.expose_pem());
        }
        // Each has a CA of its own, with the name of the cluster's. The second kind also verifies the API server by it.
        "foreign-ca" | "foreign-cluster" => {
            let (ca, _) = cluster.new_authority("kubernetes")?;
            let name = format!("system:node:{worker}");
            let (cert, key) =
                cluster.leaf(&ca, (&name, &["system:nodes"]), &[Usage::Client], &[])?;
            let ca = ca.certificate().to_pem();
            cluster.put(worker, KUBELET_CLIENT, cert.to_pem() + &key.expose_pem());
            if fault == "foreign-cluster" {
                let files = [&ca, KUBELET_CLIENT, KUBELET_CLIENT];
                cluster.put(
                    worker,
                    KUBECONFIG,
                    Sample::kubeconfig("https://k8s.example:6443", files),
                );
            }
            cluster.put(worker, &ca_file, ca);
        }
        _ => return Err(format!("no fault is called {fault}").into()),
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [fault, faulty, workers, folder] = &arguments[..] else {
        return Err("usage: make-fleet FAULT FAULTY WORKERS DIR".into());
    };
    let workers = workers.parse()?;
    let mut cluster = Sample::kubeadm(
        Time::now(),
        KeyAlgorithm::EcdsaP256,
        "192.0.2.",
        "k8s.example",
        3,
        workers,
    )?;
    for number in 1..=faulty.parse::<usize>()? {
        spoil(&mut cluster, &format!("w{number}"), fault)?;
    }
    Ok(cluster.write(Path::new(folder))?)
}
