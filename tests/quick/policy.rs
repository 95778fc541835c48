//! Every command that issues a leaf follows the policy, and what a timer would renew.

use pki_core::{KeyAlgorithm, Template, Usage};

use crate::support::*;

const POLICY: &str =
    "[policy]\nleaf_days = 90\nkey_type = \"ecdsa-p384\"\nkubelet_serving = \"cluster-ca\"\n";
const SERVING: &str = "/var/lib/kubelet/pki/kubelet.crt";

/// Each kubelet serves a certificate of its own making.
fn with_policy(mut cluster: Sample) -> Folder {
    for node in ["cp1", "w1"] {
        let (ca, _) = cluster.new_authority(&format!("{node}-ca@1")).unwrap();
        let key = pki_core::PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap();
        let template = Template::new(node, &[], cluster.now, 365)
            .with_name(node)
            .with_usage(Usage::Server);
        cluster.put_pair(
            node,
            SERVING,
            &ca.issue(&template, key.public_key()).unwrap(),
            &key,
        );
    }
    cluster.put("w1", "/etc/hosts", "10.88.0.21 w1\n");
    let folder = Folder::of(&cluster);
    folder.write("policy.toml", POLICY);
    folder
}

/// Each as `node:path`.
fn departures(folder: &Folder, source: &str) -> Vec<String> {
    let report = folder
        .run(&format!(
            "kubepki check {source} --config policy.toml --format json"
        ))
        .json();
    let findings = report["findings"].as_array().unwrap().iter();
    let of_policy = findings.filter(|finding| finding["rule"] == "policy");
    of_policy
        .map(|finding| {
            format!(
                "{}:{}",
                finding["node"].as_str().unwrap(),
                finding["path"].as_str().unwrap()
            )
        })
        .collect()
}

fn names(folder: &Folder, path: &str) -> Vec<String> {
    pki_core::Certificate::chain_from_pem(folder.read(path).as_bytes()).unwrap()[0].names()
}

#[test]
fn a_renewal_ends_every_departure_and_spares_what_is_not_covered() {
    let folder = with_policy(kubeadm(1, 1));
    let found = departures(&folder, "nodes");
    assert!(
        found.contains(&format!("w1:{SERVING}")) && found.contains(&format!("cp1:{ADMIN_CONF}"))
    );
    assert!(
        found
            .iter()
            .all(|place| !place.ends_with("ca.crt") && !place.ends_with("current.pem"))
    );

    let spared = || {
        ["ca.crt", "ca.key", "sa.key"].map(|name| folder.read(&format!("nodes/cp1{PKI}/{name}")))
    };
    let before = spared();
    folder
        .run("kubepki --config policy.toml renew nodes --apply")
        .exits(0);
    folder
        .run("kubepki check nodes --config policy.toml --fail-on warning")
        .exits(0);
    assert_eq!(spared(), before);
    assert_eq!(
        names(&folder, &format!("nodes/w1{SERVING}")),
        ["w1", "10.88.0.21"]
    );
    let listing = folder.run("kubepki list nodes --format json").json();
    let mut listed = listing["certificates"].as_array().unwrap().iter();
    let rotated = listed
        .find(|listed| listed["path"] == KUBELET_CLIENT)
        .unwrap();
    assert_eq!(rotated["certificate"]["key_algorithm"], "ECDSA-P256");
}

#[test]
fn a_worker_cannot_claim_the_name_of_an_api_server() {
    let folder = with_policy(kubeadm(1, 1));
    folder.write("nodes/w1/etc/hosts", "10.96.0.1 w1\n");
    folder
        .run("kubepki renew nodes --config policy.toml --role kubelet-server --apply")
        .exits(0);
    assert_eq!(names(&folder, &format!("nodes/w1{SERVING}")), ["w1"]);
}

#[test]
fn repair_and_issue_follow_it_in_what_they_write() {
    let mut cluster = kubeadm(1, 1);
    cluster.expire("cp1", &pki("apiserver.crt")).unwrap();
    let folder = with_policy(cluster);
    let before = departures(&folder, "nodes").len();
    folder
        .run("kubepki repair nodes --config policy.toml --apply")
        .exits(0);
    assert_eq!(departures(&folder, "nodes").len(), before - 1);

    let issue = "kubepki issue --config policy.toml --apply";
    folder
        .run(&format!(
            "{issue} nodes --node w2 --address 10.88.0.22 --role worker -o new"
        ))
        .exits(0);
    assert_eq!(
        names(&folder, &format!("new/w2{SERVING}")),
        ["w2", "10.88.0.22"]
    );
    folder
        .run(&format!("{issue} nodes --user alice -o alice.conf"))
        .says("for 90 days");
    folder
        .run(&format!("{issue} nodes --user bob -o bob.conf --days 7"))
        .says("for 7 days");
    folder
        .run(&format!(
            "{issue} --etcd-member e1=10.88.0.31 --layout etcd -o plain"
        ))
        .exits(0);
    assert_eq!(departures(&folder, "plain"), [""; 0]);
    folder
        .run("kubepki inspect plain/e1/etc/etcd/pki/ca.pem")
        .says("RSA-2048");
}

#[test]
fn a_mistake_in_it_is_named_by_its_line() {
    let folder = Folder::of(&kubeadm(1, 0));
    for line in [
        "leaf_days = 0",
        "leaf-days = 9",
        "key_type = \"dsa\"",
        "kubelet_serving = true",
    ] {
        folder.write("policy.toml", format!("[policy]\n{line}\n"));
        folder
            .run("kubepki renew nodes --config policy.toml")
            .exits(2)
            .says("policy.toml: line 2");
    }
    folder.write("policy.toml", "ignore = [\"superuser\"]\n");
    folder.run("kubepki check nodes --config policy.toml --fail-on warning && kubepki rules --config policy.toml").exits(0);
}

#[test]
fn a_timer_does_not_renew_what_would_be_due_again_at_once() {
    let mut cluster = kubeadm(1, 0);
    let start = cluster.now.plus_days(-350);
    for path in [&pki("front-proxy-client.crt"), KUBELET_CLIENT] {
        cluster
            .reissue("cp1", path, None, |old| Template::renewing(old, start, 365))
            .unwrap();
    }
    let folder = Folder::of(&cluster);
    folder
        .run("kubepki renew nodes --unattended")
        .exits(1)
        .says("would change 1 file");
    let before = folder.state();
    let renew = "kubepki renew nodes --unattended --apply";
    folder
        .run(&format!("{renew} --within 30 --days 20"))
        .exits(1)
        .says("would be due at once");
    folder
        .run(&format!(
            "mv nodes/cp1{PKI}/front-proxy-ca.key away; {renew}"
        ))
        .exits(1)
        .says("needs the key of");
    folder
        .run(&format!("mv away nodes/cp1{PKI}/front-proxy-ca.key"))
        .exits(0);
    assert!(folder.state() == before);
}
