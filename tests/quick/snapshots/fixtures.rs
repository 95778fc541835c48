//! Small clusters, and the faults that `Sample` cannot make by itself.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pki_core::{Authority, Certificate, KeyAlgorithm, PrivateKey, Template, Time, Usage};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DistinguishedName,
    DnType, DnValue, IsCa, Issuer, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use serde_json::{Value, json};

use super::terminal::{Terminal, fixed_day, today};
use crate::support::*;

/// A sound cluster whose leaves were issued on the fixed day.
pub fn cluster(control_planes: usize, workers: usize) -> Sample {
    issued_on(fixed_day(), control_planes, workers)
}

/// A sound cluster whose leaves were issued 100 days before the real date.
pub fn recent_cluster(control_planes: usize, workers: usize) -> Sample {
    issued_on(today().plus_days(-100), control_planes, workers)
}

pub fn issued_on(day: Time, control_planes: usize, workers: usize) -> Sample {
    let algorithm = KeyAlgorithm::EcdsaP256;
    Sample::kubeadm(
        day,
        algorithm,
        "10.88.0.",
        "k8s.test",
        control_planes,
        workers,
    )
    .unwrap()
}

pub fn remove(cluster: &mut Sample, node: &str, path: &str) {
    cluster.nodes.get_mut(node).unwrap().remove(path).unwrap();
}

/// Overwrites a file with another of the same node.
pub fn copy(cluster: &mut Sample, node: &str, from: &str, to: &str) {
    cluster.put(node, to, cluster.text(node, from));
}

/// Gives a node the files that a second run of the installer would have made.
pub fn reinstall(cluster: &mut Sample, node: &str, names: &[&str]) {
    let other = issued_on(cluster.now, 3, 1);
    for name in names {
        cluster.put(node, &pki(name), other.text(node, &pki(name)));
    }
}

pub const ETCD_FILES: [&str; 10] = [
    "etcd/ca.crt",
    "etcd/ca.key",
    "etcd/server.crt",
    "etcd/server.key",
    "etcd/peer.crt",
    "etcd/peer.key",
    "etcd/healthcheck-client.crt",
    "etcd/healthcheck-client.key",
    "apiserver-etcd-client.crt",
    "apiserver-etcd-client.key",
];

/// Adds `--flag` at the end of a manifest's command.
pub fn add_flag(cluster: &mut Sample, node: &str, manifest: &str, flag: &str) {
    edit(
        cluster,
        node,
        manifest,
        "    image:",
        &format!("    - --{flag}\n    image:"),
    );
}

/// The CA of this name on cp1, with its key.
pub fn authority(cluster: &Sample, name: &str) -> Authority {
    let key =
        PrivateKey::from_pem(cluster.text("cp1", &pki(&format!("{name}.key"))).as_bytes()).unwrap();
    Authority::new(
        cluster.cert("cp1", &pki(&format!("{name}.crt"))).unwrap(),
        key,
    )
}

/// Takes a flag out of a manifest.
pub fn remove_flag(cluster: &mut Sample, node: &str, manifest: &str, flag: &str) {
    let text = cluster.text(node, manifest);
    let start = format!("    - --{flag}=");
    let line = text.lines().find(|line| line.starts_with(&start)).unwrap();
    edit(cluster, node, manifest, &format!("{line}\n"), "");
}

/// Signs a certificate again, with another subject or other usages and names.
pub fn replace_cert(cluster: &mut Sample, node: &str, path: &str, template: Template) {
    cluster.reissue(node, path, None, |_| template).unwrap();
}

/// Signs a certificate again, to start `start` days from the cluster's date and last for `days`.
pub fn redate(cluster: &mut Sample, node: &str, path: &str, start: i64, days: u32) {
    let start = cluster.now.plus_days(start);
    cluster
        .reissue(node, path, None, |old| Template::renewing(old, start, days))
        .unwrap();
}

pub fn client(name: &str, groups: &[&str]) -> Template {
    Template::new(name, groups, fixed_day(), 365).with_usage(Usage::Client)
}

pub fn server(name: &str) -> Template {
    Template::new(name, &[], fixed_day(), 365).with_usage(Usage::Server)
}

pub fn pem(label: &str, der: &[u8]) -> String {
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        STANDARD.encode(der)
    )
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

/// The start of a certificate that kubepki itself would never issue.
pub fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = date_time_ymd(2025, 1, 1);
    params.not_after = date_time_ymd(2035, 1, 1);
    params
}

pub fn ca_params(name: &str) -> CertificateParams {
    let mut params = params(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

/// A certificate made by rcgen, with its key.
pub struct Pair {
    params: CertificateParams,
    key: KeyPair,
    der: Vec<u8>,
}

impl Pair {
    pub fn self_signed(params: CertificateParams) -> Pair {
        let key = KeyPair::generate().unwrap();
        let der = params.self_signed(&key).unwrap().der().to_vec();
        Pair { params, key, der }
    }

    /// The same CA with the same key. rcgen wrote its name as a UTF8String.
    pub fn with_printable_name(mut self, name: &str) -> Pair {
        let name = DnValue::PrintableString(name.try_into().unwrap());
        self.params
            .distinguished_name
            .push(DnType::CommonName, name);
        self.der = self.params.self_signed(&self.key).unwrap().der().to_vec();
        self
    }

    /// Becomes the Kubernetes CA of cp1.
    pub fn take_over(&self, cluster: &mut Sample) {
        let old = cluster.cert("cp1", &pki("ca.crt")).unwrap();
        let ca = Authority::new(self.certificate(), self.private_key());
        let now = cluster.now;
        for path in cluster.nodes["cp1"].clone().keys() {
            if cluster
                .cert("cp1", path)
                .is_ok_and(|cert| !cert.is_ca() && cert.issuer() == old.subject())
            {
                cluster
                    .reissue("cp1", path, Some(&ca), |leaf| {
                        Template::renewing(leaf, now, 365)
                    })
                    .unwrap();
            }
            let text = cluster.text("cp1", path);
            cluster.put(
                "cp1",
                path,
                text.replace(
                    &STANDARD.encode(old.to_pem()),
                    &STANDARD.encode(ca.certificate().to_pem()),
                ),
            );
        }
        self.put(cluster, "ca.crt");
    }

    pub fn sign(&self, params: CertificateParams) -> Pair {
        let key = KeyPair::generate().unwrap();
        let issuer = Issuer::from_params(&self.params, &self.key);
        let der = params.signed_by(&key, &issuer).unwrap().der().to_vec();
        Pair { params, key, der }
    }

    pub fn certificate(&self) -> Certificate {
        Certificate::chain_from_pem(pem("CERTIFICATE", &self.der).as_bytes())
            .unwrap()
            .remove(0)
    }

    fn private_key(&self) -> PrivateKey {
        PrivateKey::from_pem(pem("PRIVATE KEY", &self.key.serialize_der()).as_bytes()).unwrap()
    }

    pub fn put(&self, cluster: &mut Sample, name: &str) {
        cluster.put_pair("cp1", &pki(name), &self.certificate(), &self.private_key());
    }

    /// Signs the front proxy's certificate on cp1. It is its CA's only leaf, so the fault stays small.
    pub fn sign_front_proxy(&self, cluster: &mut Sample, template: Template) {
        let ca = Authority::new(self.certificate(), self.private_key());
        cluster
            .reissue("cp1", &pki("front-proxy-client.crt"), Some(&ca), |_| {
                template
            })
            .unwrap();
    }
}

/// A PEM list that revokes `cert`. etcd does not ask who signed it.
pub fn revocation_list(cert: &Certificate) -> String {
    let info = pki_core::inspect(cert.der())
        .unwrap()
        .remove(0)
        .certificate
        .unwrap();
    let serial: u128 = info.serial.parse().unwrap();
    let params = CertificateRevocationListParams {
        this_update: date_time_ymd(2025, 1, 1),
        next_update: date_time_ymd(2035, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: vec![RevokedCertParams {
            serial_number: serial.to_be_bytes().to_vec().into(),
            revocation_time: date_time_ymd(2025, 1, 1),
            reason_code: None,
            invalidity_date: None,
        }],
        key_identifier_method: KeyIdMethod::Sha256,
    };
    let issuer = Issuer::new(ca_params("etcd-ca"), KeyPair::generate().unwrap());
    pem("X509 CRL", params.signed_by(&issuer).unwrap().der())
}

/// A kubelet's certificate request, as PEM.
pub fn request(node: &str, group: &str, names: &[&str]) -> String {
    let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::OrganizationName, group);
    params
        .distinguished_name
        .push(DnType::CommonName, format!("system:node:{node}"));
    let request = params
        .serialize_request(&KeyPair::generate().unwrap())
        .unwrap();
    pem("CERTIFICATE REQUEST", request.der())
}

/// Checks a cluster whose cp1 has `facts` that only a running node gives, such as its clock.
///
/// They come in a bundle of version 1, which holds the files as they are. root owns every file.
pub fn check_with_facts(cluster: &Sample, facts: Value) -> Terminal {
    let terminal = Terminal::empty();
    for (position, (name, contents)) in cluster.nodes.iter().enumerate() {
        let mut files = BTreeMap::new();
        let mut folders: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
        for (path, content) in contents {
            terminal
                .folder
                .write(&format!("bundle/nodes/{position}{path}"), content);
            let is_public = path.ends_with(".crt");
            let stat = json!({"mode": if is_public { 0o644 } else { 0o600 }, "uid": 0, "gid": 0});
            files.insert(path, json!({"file": {"real": path, "stat": stat}}));
            let (folder, name) = path.rsplit_once('/').unwrap();
            folders.entry(folder).or_default().insert(name.into());
        }
        let facts = if name == "cp1" {
            facts.clone()
        } else {
            json!({})
        };
        let node = json!({"facts": facts, "mounts": [], "folders": folders, "files": files});
        terminal
            .folder
            .write(&format!("bundle/nodes/{position}.json"), node.to_string());
    }
    let names: Vec<&String> = cluster.nodes.keys().collect();
    let index = json!({"version": 1, "nodes": names, "etcd_members": [], "api_names": []});
    terminal
        .folder
        .write("bundle/kubepki-bundle.json", index.to_string());
    terminal
        .prepare("tar cf bundle.tar -C bundle .")
        .check_with("bundle.tar")
}

pub fn new_key() -> String {
    PrivateKey::generate(KeyAlgorithm::EcdsaP256)
        .unwrap()
        .expose_pem()
}
