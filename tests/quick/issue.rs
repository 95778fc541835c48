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

#[test]
fn a_second_member_is_said_to_cost_the_quorum_until_it_runs() {
    let says_so = |members| {
        let run = Folder::of(&kubeadm(members, 0))
            .run("kubepki issue nodes --node e4 --address 10.88.0.14 --role etcd");
        run.out.contains("etcd has no quorum from")
    };
    assert!(says_so(1) && !says_so(3));
}

#[test]
fn a_member_that_is_given_by_name_listens_once_on_each_port() {
    Folder::of(&kubeadm(3, 0))
        .run("kubepki issue nodes --node cp4 --address cp4.test --role etcd")
        .says("--listen-client-urls=https://0.0.0.0:2379 ");
}

#[test]
fn a_new_node_is_told_what_kubeadm_join_makes_of_its_files() {
    let folder = Folder::of(&kubeadm(3, 1));
    let says_so = |role| {
        let run = folder.run(&format!(
            "kubepki issue nodes --node n --address 10.88.0.14 --role {role}"
        ));
        run.out.contains("`kubeadm join` refuses")
    };
    assert!(says_so("worker") && !says_so("etcd"));
}
