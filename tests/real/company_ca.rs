//! Intermediate CAs under a company's root, which openssl plays.

use crate::kubernetes::{KUBECTL, start};
use crate::support::*;

/// Makes a root and an issuing CA, and answers each request in `cas` with a chain that starts at the root.
const COMPANY: &str = "set -e
new() { openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $1.key -subj /CN=$1 $2 -out $3; }
printf 'basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign\n' >ca.ext
new root '-x509 -days 900' root.crt
new issuing '' issuing.csr
openssl x509 -req -in issuing.csr -CA root.crt -CAkey root.key -extfile ca.ext -days 800 -out issuing.crt
for request in cas/*.csr; do
    openssl x509 -req -in $request -CA issuing.crt -CAkey issuing.key -copy_extensions copy -days 700 -out answer
    cat root.crt issuing.crt answer >${request%.csr}.crt
done";
const FILES: &str = "nodes/cp1/etc/kubernetes/pki";

#[track_caller]
fn assert_each_part_is_in_its_place(folder: &Folder) {
    let count = |name: &str| {
        folder
            .read(&format!("{FILES}/{name}"))
            .matches("BEGIN CERT")
            .count()
    };
    assert_eq!(
        ["ca.crt", "etcd/ca.crt", "apiserver.crt"].map(count),
        [1, 1, 3]
    );
    folder
        .run(&format!("cd {FILES}; openssl verify -CAfile $HOME/root.crt -untrusted apiserver.crt apiserver.crt"))
        .exits(0);
    // The company's other certificates must open nothing.
    folder
        .run(&format!(
            "openssl verify -partial_chain -CAfile {FILES}/ca.crt issuing.crt"
        ))
        .exits(2);
}

#[test]
fn a_new_cluster_is_issued_under_a_companys_root() {
    let folder = Folder::empty();
    let issue = "kubepki issue --etcd-member cp1=10.88.0.11 --api-name k8s.test --key-type ecdsa-p256 -o nodes";
    folder
        .run(&format!("{issue} --request-cas cas; test ! -e cas"))
        .exits(0);
    folder
        .run(&format!("{issue} --request-cas cas --apply"))
        .exits(1)
        .says("--with cas");
    folder
        .run(&format!("{issue} --request-cas cas --apply"))
        .exits(2)
        .says("etcd.key");
    folder
        .run(&format!("{issue} --with cas --apply"))
        .exits(2)
        .says("has no answer yet");
    folder.run(COMPANY).exits(0);

    let answer_etcd = |extensions: &str| {
        folder.write("odd.ext", extensions);
        folder.run(&format!(
            "rm -rf odd; cp -r cas odd; openssl x509 -req -in cas/etcd.csr -CA issuing.crt -CAkey issuing.key \
             -extfile odd.ext -out odd/etcd.crt; {issue} --with odd --apply"
        ))
    };
    answer_etcd("basicConstraints=CA:FALSE")
        .exits(2)
        .says("CA:TRUE");
    answer_etcd("basicConstraints=CA:TRUE\nnameConstraints=permitted;DNS:corp.test")
        .exits(2)
        .says("may not sign");

    folder
        .run(&format!(
            "{issue} --with cas --apply && kubepki check nodes --fail-on warning"
        ))
        .exits(0);
    assert_each_part_is_in_its_place(&folder);
    folder.run("kubepki renew nodes --apply").exits(0);
    assert_each_part_is_in_its_place(&folder);
}

#[test]
fn a_running_cluster_moves_under_a_companys_root() {
    let running = start();
    let rotate = "kubepki rotate-ca -i hosts.ini --apply";
    running.run(&format!("{rotate} --request-cas cas")).exits(1);
    running.folder.run(COMPANY).exits(0);
    running
        .run(&format!("{rotate} --with cas --until trust-both"))
        .exits(0);
    // The nodes' records hold the chain too.
    running.run(rotate).exits(0).says("The CAs are replaced");
    assert_each_part_is_in_its_place(&running.folder);
    running
        .run(&format!(
            "{KUBECTL} get namespaces && curl -sf --cacert root.crt https://10.88.0.11:6443/readyz"
        ))
        .exits(0);
    running.await_success(&format!(
        "{KUBECTL} create namespace later; {KUBECTL} -n later get configmap kube-root-ca.crt"
    ));
}
