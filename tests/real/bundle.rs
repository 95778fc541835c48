//! Bundles of real nodes, and of files that OpenSSL wrote.

use crate::running::Running;
use crate::support::*;

#[test]
fn of_the_accounts_only_those_of_components_are_kept() {
    let mut cluster = kubeadm(1, 0);
    edit(
        &mut cluster,
        "cp1",
        "/etc/systemd/system/kubelet.service",
        "[Service]",
        "[Service]\nUser=operator",
    );
    let running = Running::start(&cluster, "");
    running
        .run("kubepki collect -i hosts.ini -o bundle.tar.gz")
        .exits(0);
    let check = |source: &str| {
        running
            .run(&format!("kubepki check {source} --at {}", cluster.now))
            .exits(1)
    };
    assert_eq!(
        check("bundle.tar.gz")
            .says("runs as operator, who may not read")
            .out,
        check("-i hosts.ini").out
    );
    assert_eq!(
        running.run("tar xzOf bundle.tar.gz nodes/0/etc/passwd").out,
        "operator::1000:1000\n"
    );
}

#[test]
fn files_in_other_encodings_are_reported_alike() {
    let folder = Folder::of(&kubeadm(1, 0));
    let damage = format!(
        "cd nodes/cp1{PKI} && openssl x509 -in apiserver.crt -outform der -out apiserver.crt &&
         openssl pkey -in etcd/peer.key -outform der -out der && mv der etcd/peer.key &&
         base64 sa.key >front-proxy-client.key && truncate -s 90 etcd/server.key && chmod 644 etcd/server.key"
    );
    folder.run(&damage).exits(0);
    collected(&folder, "nodes");
}
