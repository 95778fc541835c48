//! What each fuzz target does with its input. Any answer or error will do; a panic, a hang or runaway memory will not.

#[path = "../pki-cli/src/flags/config_file.rs"]
mod config_file;
#[path = "../pki-cli/src/flags/values.rs"]
#[allow(dead_code, reason = "the command uses the rest")]
mod values;

use std::io::Write;
use std::sync::LazyLock;

use pki_core::unstable::Sample;
use pki_core::{
    Certificate, CheckOptions, Explainer, KeyAlgorithm, Plan, PlanSummary, Report, Snapshot,
    Sources, Time,
};

const ETCD_UNIT: &str = "/etc/systemd/system/etcd.service";

fn then() -> Time {
    Time::from_unix(1_800_000_000)
}

fn node(files: &[(&str, &[u8])]) -> Sources {
    let mut sources = Sources::new();
    sources.add_files("cp1", files.iter().copied());
    sources
}

fn check(sources: &Sources) {
    if let Ok(snapshot) = sources.read() {
        let _ = (
            pki_core::check(&snapshot, &CheckOptions::at(then())),
            pki_core::list(&snapshot),
        );
    }
}

fn on_disk(data: &[u8], suffix: &str) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::with_suffix(suffix).expect("a temporary file");
    file.write_all(data).expect("room for it");
    file
}

/// PEM, and the DER of certificates, keys, requests and revocation lists.
pub fn pem(data: &[u8]) {
    let _ = pki_core::inspect(data);
    if let Ok(chain) = Certificate::chain_from_pem(data) {
        let _ = pki_core::verify_server(&chain, &chain[chain.len() - 1..], "cp1", then());
    }
}

pub fn unit(data: &[u8]) {
    check(&node(&[
        (ETCD_UNIT, data),
        ("/etc/default/etcd", b"A=--cert-file /a\nETCD_KEY_FILE=/b\n"),
    ]));
}

/// The same text for systemd and for a shell.
pub fn environment(data: &[u8]) {
    let unit =
        b"[Service]\nEnvironmentFile=/etc/default/etcd\nExecStart=/usr/bin/etcd $A --name ${B}\n";
    check(&node(&[
        (ETCD_UNIT, unit),
        ("/etc/default/etcd", data),
        ("/etc/profile.d/etcd.sh", data),
    ]));
}

/// The same flags for every component.
pub fn flags(data: &[u8]) {
    let programs = [
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kubelet",
    ];
    let units = programs.map(|name| {
        (
            format!("/etc/systemd/system/{name}.service"),
            [b"[Service]\nExecStart=", name.as_bytes(), b" ", data].concat(),
        )
    });
    check(&node(
        &units
            .each_ref()
            .map(|(path, text)| (path.as_str(), text.as_slice())),
    ));
}

/// Manifests, kubeconfigs, Compose files, balancers and hosts, then a bundle of each.
pub fn settings(data: &[u8]) {
    let paths = [
        "/etc/kubernetes/manifests/etcd.yaml",
        "/etc/kubernetes/admin.conf",
        "/opt/etcd/compose.yaml",
        "/etc/haproxy/haproxy.cfg",
        "/etc/nginx/nginx.conf",
        "/etc/envoy/envoy.yaml",
        "/etc/hosts",
        "/etc/rancher/k3s/config.yaml",
        "/var/lib/kubelet/config.yaml",
        "/root/.kube/config",
    ];
    let sources = node(&paths.map(|path| (path, data)));
    check(&sources);
    let _ = sources
        .read()
        .map(|snapshot| pki_core::collect(&snapshot, std::io::sink()));
}

/// Only parsed: no host of it is dialled.
pub fn inventory(data: &[u8]) {
    let _ = Sources::new().add_inventory(
        on_disk(data, "").path(),
        Some("all:!x*"),
        &Default::default(),
    );
}

pub fn log(data: &[u8]) {
    let mut explainer = Explainer::new();
    if explainer.read("log", data).is_ok() {
        explainer.explain();
    }
}

/// As an export, and in a node's history.
pub fn journal(data: &[u8]) {
    let sources = node(&[
        ("/etc/hostname", b"old\n"),
        (
            "/var/lib/kubepki/history/001798725304285792-20261231.json",
            data,
        ),
    ]);
    let _ = Plan::import(data, &sources);
    let _ = pki_core::history(&sources);
    let _ = pki_core::plan_rollback(&sources);
}

/// A tar, gzip, xz or zip file.
pub fn archive(data: &[u8]) {
    let file = on_disk(data, ".tar");
    let mut sources = Sources::new();
    if sources.add_path(file.path()).is_ok() {
        check(&sources);
    }
}

/// Names and contents parted by form feeds. They are packed here, since few inputs would get past tar's checksums.
pub fn bundle(data: &[u8]) {
    let mut builder = tar::Builder::new(Vec::new());
    let mut parts = data.split(|byte| *byte == 0x0c).skip(1);
    while let Some((name, content)) = parts.next().zip(parts.next()) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        let _ = builder.append_data(&mut header, &*String::from_utf8_lossy(name), content);
    }
    archive(&builder.into_inner().expect("room in memory"));
}

/// Only parsed: no path of it is opened.
pub fn command(data: &[u8]) {
    let _ = Sources::new().add_command(&String::from_utf8_lossy(data));
}

/// `kubepki.toml`, then a check under it.
pub fn policy(data: &[u8]) {
    static CLUSTER: LazyLock<Snapshot> = LazyLock::new(|| {
        let sample = Sample::kubeadm(
            then(),
            KeyAlgorithm::EcdsaP256,
            "192.0.2.",
            "k8s.example",
            1,
            0,
        );
        sample
            .and_then(|sample| sample.sources().read())
            .expect("a sound cluster")
    });
    if let Ok(config) = config_file::Config::parse(data) {
        let mut options = CheckOptions::at(then());
        options.policy = config.policy;
        options.ignore = config.ignore;
        let _ = pki_core::check(&CLUSTER, &options);
    }
}

/// A report or plan in JSON.
pub fn report(data: &[u8]) {
    let _ = PlanSummary::from_json(data);
    if let Ok(report) = Report::from_json(data) {
        report.to_text("kubepki repair");
    }
}

/// What kubectl prints of certificate requests and nodes.
pub fn requests(data: &[u8]) {
    let _ = pki_core::audit_requests(data, &["w1"]);
}

/// A dump of objects, then its repair and its bundle.
pub fn objects(data: &[u8]) {
    let mut sources = Sources::new();
    if sources.add_objects("dump", data).is_err() {
        return;
    }
    check(&sources);
    if let Ok(snapshot) = sources.read() {
        let _ = pki_core::repair(&snapshot, &pki_core::RepairOptions::at(then()));
        let _ = pki_core::collect(&snapshot, std::io::sink());
    }
}
