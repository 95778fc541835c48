//! What an operator has in hand: loose files, a command line, a kubeconfig, an archive.

use serde_json::Value;

use crate::support::*;

const ETCD: &str = "nodes/cp1/etc/kubernetes/pki/etcd";
const LISTENS: &str = "--listen-client-urls https://0.0.0.0:2379";

/// Each finding of this severity, as its rule and the name of its file.
fn found(report: &Value, severity: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        if finding["severity"] == severity {
            let path = finding["path"].as_str().unwrap_or("");
            let name = path.rsplit('/').next().unwrap();
            lines.push(format!("{} {name}", finding["rule"].as_str().unwrap()));
        }
    }
    lines
}

fn check(folder: &Folder, arguments: &str) -> Value {
    let line = format!("kubepki check {arguments} --format json");
    folder.run(&line).json()
}

/// The folder `loose` has the first member's CA, certificate and key, under names that say nothing.
fn with_loose_files(cluster: &Sample) -> Folder {
    let folder = Folder::of(cluster);
    let copies = format!(
        "cp {ETCD}/ca.crt loose/one; cp {ETCD}/peer.crt loose/two; cp {ETCD}/peer.key loose/three"
    );
    folder.run(&format!("mkdir loose; {copies}")).exits(0);
    folder
}

#[test]
fn loose_files_are_paired_by_content_and_held_against_a_member() {
    let folder = with_loose_files(&kubeadm(1, 0));
    folder
        .run("kubepki check loose --etcd-member cp1=10.88.0.11")
        .exits(0);
    let elsewhere = check(&folder, "loose --etcd-member e1=10.88.0.99");
    assert_eq!(found(&elsewhere, "error"), ["san-missing two"]);
    assert_eq!(elsewhere["findings"][0]["repairable"], false);
}

#[test]
fn a_few_files_under_an_installers_names_do_not_make_the_others_lost() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder
        .run(&format!("mkdir few; cp {ETCD}/ca.crt {ETCD}/peer.* few"))
        .exits(0);
    folder
        .run("kubepki check few")
        .exits(0)
        .says("not judged: cp1:")
        .says("few/server.crt");
}

#[test]
fn a_loose_certificate_beside_another_key_does_not_pass() {
    let folder = with_loose_files(&kubeadm(1, 0));
    folder
        .run(&format!("cp {ETCD}/server.key loose/three"))
        .exits(0);
    let report = check(&folder, "loose");
    assert_eq!(found(&report, "error").len(), 1, "{report}");
    assert_eq!(report["findings"][0]["rule"], "key-mismatch");
}

#[test]
fn a_command_line_says_what_each_file_is_for() {
    let folder = with_loose_files(&kubeadm(1, 0));
    let etcd = |address: &str, key: &str| {
        let flags = format!("--cert-file loose/two --key-file {key} --trusted-ca-file loose/one");
        format!("--command 'etcd {LISTENS} --advertise-client-urls https://{address}:2379 {flags}'")
    };
    folder
        .run(&format!(
            "kubepki check {}",
            etcd("10.88.0.11", "loose/three")
        ))
        .exits(0);
    let wrong_key = check(&folder, &etcd("10.88.0.11", &format!("{ETCD}/server.key")));
    assert_eq!(wrong_key["findings"][0]["rule"], "key-mismatch");

    let client = "--command 'etcdctl --endpoints https://10.88.0.99:2379 --cacert loose/one --cert loose/two \
                  --key loose/three endpoint health'";
    let both = check(
        &folder,
        &format!("{} {client}", etcd("10.88.0.99", "loose/three")),
    );
    assert_eq!(found(&both, "error"), ["san-missing two"]);
    assert!(
        !both["findings"][0]["fix"]
            .as_str()
            .unwrap()
            .contains("kubepki")
    );
}

/// A kubeconfig whose current context is `now`, with one context for each of the `users` of cp1's kubeconfigs.
fn merged(cluster: &Sample, users: &[(&str, &str)]) -> String {
    let value = |path: &str, key: &str| {
        let text = cluster.text("cp1", path);
        let line = text.lines().find(|line| line.contains(key));
        line.unwrap().trim().to_string()
    };
    let ca = value(ADMIN_CONF, "certificate-authority-data");
    let mut contexts = String::new();
    let mut logins = String::new();
    for (name, path) in users {
        let (cert, key) = (
            value(path, "client-certificate-data"),
            value(path, "client-key-data"),
        );
        contexts += &format!("- {{name: {name}, context: {{cluster: c, user: {name}}}}}\n");
        logins += &format!("- name: {name}\n  user:\n    {cert}\n    {key}\n");
    }
    format!(
        "current-context: now\nclusters:\n- name: c\n  cluster:\n    server: https://k8s.test:6443\n    {ca}\n\
         contexts:\n{contexts}users:\n{logins}"
    )
}

#[test]
fn every_context_of_a_kubeconfig_is_judged_whatever_the_file_is_called() {
    let mut cluster = kubeadm(1, 0);
    cluster.expire("cp1", SCHEDULER_CONF).unwrap();
    let folder = Folder::empty();
    folder.write(
        "prod.txt",
        merged(&cluster, &[("now", ADMIN_CONF), ("old", SCHEDULER_CONF)]),
    );
    folder
        .run("chmod 600 prod.txt; kubepki check prod.txt")
        .says("expired 35 days ago")
        .says("context old");

    folder.write("prod.txt", merged(&cluster, &[("now", SCHEDULER_CONF)]));
    assert_eq!(
        found(&check(&folder, "prod.txt"), "error"),
        ["expired prod.txt"]
    );
}

#[test]
fn a_kubeconfig_that_kubectl_cannot_load_is_an_error() {
    let (cluster, folder) = (kubeadm(1, 0), Folder::empty());
    let sound = merged(&cluster, &[("now", ADMIN_CONF)]);
    for broken in [
        sound.replace("current-context: now", "current-context: gone"),
        sound.replace("client-key-data: ", "client-key-data: !"),
        sound.replace("  cluster:", "\tcluster:"),
        format!("{sound}- name: now\n  user: {{token: t}}\n"),
    ] {
        folder.write("config", &broken);
        assert_eq!(
            found(&check(&folder, "config"), "error"),
            ["file-malformed config"],
            "{broken}"
        );
    }
}

#[test]
fn a_kubeconfig_in_a_users_home_is_judged_and_never_renewed() {
    let mut cluster = kubeadm(1, 0);
    let sound = cluster.text("cp1", ADMIN_CONF);
    cluster.expire("cp1", ADMIN_CONF).unwrap();
    let stale = cluster.text("cp1", ADMIN_CONF);
    cluster.put("cp1", ADMIN_CONF, sound);
    cluster.put("cp1", "/etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n");
    cluster.put("cp1", "/home/ann/.kube/config", stale);
    let report = report(&cluster);
    assert_eq!(
        findings(&report, pki_core::Severity::Warning),
        ["expired cp1:/home/ann/.kube/config"]
    );
    assert!(report.findings[0].fix.contains("install -m 600 -o ann"));
    assert!(repair(&cluster).unwrap().is_empty());
}

#[test]
fn every_kind_of_archive_gives_the_folders_findings() {
    let mut cluster = kubeadm(2, 0);
    cluster.expire("cp2", &pki("apiserver.crt")).unwrap();
    let folder = Folder::of(&cluster);
    folder
        .run("tar cJf all.tar.xz nodes && mkdir each && for n in cp1 cp2; do tar czf each/$n.tar.gz -C nodes/$n .; done")
        .exits(0);
    let mut zip = zip::ZipWriter::new(std::fs::File::create(folder.path("all.zip")).unwrap());
    for (node, files) in &cluster.nodes {
        for (path, content) in files {
            let private = zip::write::SimpleFileOptions::default().unix_permissions(0o600);
            zip.start_file(format!("{node}{path}"), private).unwrap();
            std::io::Write::write_all(&mut zip, content).unwrap();
        }
    }
    zip.finish().unwrap();

    for source in ["all.tar.xz", "all.zip", "each"] {
        let report = check(&folder, source);
        assert_eq!(
            found(&report, "error"),
            ["expired apiserver.crt"],
            "{source}"
        );
        assert_eq!(report["findings"][0]["node"], "cp2");
        folder
            .run(&format!("kubepki check {source}"))
            .says("kubepki repair # on the node itself");
    }
}
