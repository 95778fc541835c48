//! What each fuzz target does with its input. Any answer or error will do; a panic, a hang or runaway memory will not.

use std::io::Write;

use pki_core::{Certificate, CheckOptions, Explainer, Plan, Sources, Time};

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

pub fn journal(data: &[u8]) {
    let _ = Plan::import(data, &node(&[("/etc/hostname", b"old\n")]));
}

/// An archive as it is; or, to get past tar's checksums, names and contents parted by form feeds.
pub fn bundle(data: &[u8]) {
    let (mut archive, mut parts) = (
        tar::Builder::new(Vec::new()),
        data.split(|byte| *byte == 0x0c).skip(1),
    );
    while let Some((name, content)) = parts.next().zip(parts.next()) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        let _ = archive.append_data(&mut header, &*String::from_utf8_lossy(name), content);
    }
    let packed = archive.into_inner().expect("room in memory");
    let (mut sources, file) = (
        Sources::new(),
        on_disk(
            if data.starts_with(b"\x0c") {
                &packed
            } else {
                data
            },
            ".tar",
        ),
    );
    if sources.add_path(file.path()).is_ok() {
        check(&sources);
    }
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
