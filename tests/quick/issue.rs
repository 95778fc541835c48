//! New clusters get the names and ports that were asked for.

use crate::support::*;

const ISSUE: &str = "kubepki issue --key-type ecdsa-p256 --output nodes --apply";

#[test]
fn the_endpoint_keeps_its_port() {
    let folder = Folder::empty();
    folder.write(
        "kubeadm.yaml",
        "kind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: 10.88.0.11}\nnodeRegistration: {name: cp1}\n---\n\
         kind: ClusterConfiguration\ncontrolPlaneEndpoint: k8s.test:8443\n",
    );
    folder
        .run(&format!("{ISSUE} --kubeadm-config kubeadm.yaml"))
        .exits(0);
    assert!(
        folder
            .read("nodes/cp1/etc/kubernetes/admin.conf")
            .contains("https://k8s.test:8443")
    );
    assert!(
        folder
            .read("nodes/cp1/etc/kubernetes/scheduler.conf")
            .contains("https://10.88.0.11:6443")
    );
}

#[test]
fn a_member_may_have_several_names() {
    let folder = Folder::empty();
    folder
        .run(&format!("{ISSUE} --etcd-member e1=10.88.0.11,e1.test"))
        .exits(0);
    folder
        .run("kubepki check nodes --etcd-member e1=10.88.0.11,e1.test")
        .exits(0);
    folder
        .run("kubepki check nodes --etcd-member e1=10.88.0.11,other.test")
        .exits(1)
        .says("not valid for other.test");
    folder
        .run("kubepki issue -o other --etcd-member 'e1=10.88.0.11 e1.test'")
        .exits(2)
        .says("is not a host name");
}

#[test]
fn a_new_member_that_the_others_would_refuse_is_said_to_be() {
    let mut cluster = kubeadm(2, 0);
    for node in ["cp1", "cp2"] {
        let flags = "    - --peer-cert-allowed-cn=cp1,cp2\n    - --data-dir";
        edit(&mut cluster, node, ETCD_MANIFEST, "    - --data-dir", flags);
    }
    Folder::of(&cluster)
        .run("kubepki issue nodes --node cp3 --address 10.88.0.13 --role etcd -o new --apply")
        .exits(1)
        .says("will not admit each other")
        .says("name-not-allowed");
}

#[test]
fn a_member_at_a_new_address_leaves_clients_to_be_moved() {
    let folder = Folder::of(&kubeadm(3, 0));
    folder
        .run("kubepki issue nodes --node cp4 --address 10.88.0.14 --role etcd --replaces cp3")
        .exits(1)
        .says("point each client of cp3 at another member");
}
