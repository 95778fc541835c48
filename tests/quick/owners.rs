//! Where an installer owns a file, a fix names its command, and never one of kubepki's that would decline.

use pki_core::{CheckOptions, Finding, RenewOptions, Role, Rule, Template};

use crate::support::installers::{self, Node};
use crate::support::*;

fn findings_of(cluster: &Sample, rule: Rule) -> Vec<Finding> {
    let mut findings = report(cluster).findings;
    findings.retain(|finding| finding.rule == rule);
    findings
}

/// With a horizon of centuries, every leaf and CA is expiring. `renew` must change just those for which it is advised.
#[test]
fn renew_is_advised_only_for_what_it_renews() {
    for (installer, fixture) in installers::ALL {
        let cluster = fixture().cluster;
        let snapshot = cluster.sources().read().unwrap();
        let mut options = CheckOptions::at(cluster.now);
        options.warn_days = 99_999;
        let mut renewal = RenewOptions::at(cluster.now);
        renewal.days = Some(9999);
        let mut renewed = Vec::new();
        for roles in [vec![], vec![Role::Ca]] {
            renewal.roles = roles;
            renewed.extend(changed(&pki_core::renew(&snapshot, &renewal).unwrap()));
        }
        let findings = pki_core::check(&snapshot, &options).unwrap().findings;
        assert!(
            findings
                .iter()
                .any(|finding| finding.rule == Rule::Expiring)
        );
        for finding in findings.iter().filter(|it| it.rule == Rule::Expiring) {
            let place = format!("n1:{}", finding.path.as_ref().unwrap());
            if finding.fix.contains("kubepki") {
                assert!(
                    renewed.contains(&place),
                    "{installer}: {place}: {}",
                    finding.fix
                );
            } else {
                assert!(finding.fix.contains("the installer owns this file"));
            }
        }
    }
}

#[test]
fn no_damage_to_an_owned_node_is_sent_to_kubepki() {
    let owners: [installers::Fixture; 8] = [
        installers::k0s,
        installers::kops,
        installers::talos,
        installers::rke1,
        installers::microk8s,
        installers::canonical,
        installers::minikube,
        installers::openshift,
    ];
    let mut seen = 0;
    for fixture in owners {
        let sound = fixture().cluster;
        for path in sound.nodes["n1"].keys() {
            let mut cluster = sound.clone();
            cluster.put("n1", path, "[damaged");
            let snapshot = cluster.sources().read().unwrap();
            // Without its only file of settings, a node may hold nothing to judge.
            let Ok(report) = pki_core::check(&snapshot, &CheckOptions::at(cluster.now)) else {
                continue;
            };
            for finding in report.findings {
                seen += 1;
                assert!(
                    !finding.repairable && !finding.fix.contains("`kubepki re"),
                    "{path}: {}",
                    finding.fix
                );
            }
        }
    }
    assert!(seen > 100, "{seen}");
}

fn shorten(node: &mut Node, path: &str) {
    let (path, now) = (node.at(path), node.cluster.now);
    let soon = |old: &_| Template::renewing(old, now, 10);
    node.cluster.reissue("n1", &path, None, soon).unwrap();
}

#[test]
fn a_warning_names_the_command_for_its_own_certificate() {
    for (mut node, path, command) in [
        (installers::k0s(), "@/server.crt", "restart k0scontroller"),
        (installers::kops(), "@/server.crt", "kops rolling-update"),
        (installers::microk8s(), "@/server.crt", "--cert server.crt"),
        (
            installers::microk8s(),
            "@/front-proxy-client.crt",
            "--cert front-proxy-client.crt",
        ),
        (
            installers::canonical(),
            "@/etcd/server.crt",
            "k8s remove-node",
        ),
        (installers::kubekey_3(), "@/apiserver.crt", "kk certs renew"),
        (
            installers::k3s(),
            "@/server/tls/server-ca.crt",
            "k3s certificate rotate-ca",
        ),
        (
            installers::k3s(),
            "@/server/tls/etcd/client.crt",
            "kubepki renew",
        ),
        (
            installers::talos(),
            "@/ca.crt",
            "talosctl rotate-ca --talos=false",
        ),
        (
            installers::talos(),
            "@/etcd-client-ca.crt",
            "cluster.etcd.ca",
        ),
        (
            installers::talos(),
            "@/aggregator-ca.crt",
            "cluster.aggregatorCA",
        ),
    ] {
        if path == "@/ca.crt" {
            // No client of this node verifies its API server, so give it one.
            let ca = node.ca("@/ca.crt", "kubernetes");
            let subject = ("system:kube-scheduler", &[][..]);
            let kubeconfig = "/system/secrets/kubernetes/kube-scheduler/kubeconfig";
            node.kubeconfig(kubeconfig, "https://localhost:6443", [&ca, &ca], subject);
        }
        shorten(&mut node, path);
        let mut found = findings_of(&node.cluster, Rule::Expiring);
        found.retain(|finding| finding.path == Some(node.at(path)));
        assert!(found[0].fix.contains(command), "{path}: {}", found[0].fix);
    }
}

#[test]
fn an_exposed_key_is_closed_by_hand_and_replaced_by_its_owner() {
    let folder = Folder::of(&installers::talos().cluster);
    for (key, command) in [
        ("kubernetes/kube-apiserver/apiserver.key", "talosctl reboot"),
        ("etcd/ca.key", "cluster.etcd.ca"),
    ] {
        let path = format!("nodes/n1/system/secrets/{key}");
        let line = format!("chmod 644 {path}; kubepki check nodes --format json; chmod 600 {path}");
        let report = folder.run(&line).json();
        let mut findings = report["findings"].as_array().unwrap().iter();
        let exposed = findings.find(|finding| finding["rule"] == "key-exposed");
        let fix = exposed.unwrap()["fix"].as_str().unwrap();
        assert!(
            fix.contains("chmod") && fix.contains(command) && !fix.contains("kubepki"),
            "{fix}"
        );
    }
}

#[test]
fn the_owner_is_told_of_a_missing_name() {
    let mut node = installers::k0s();
    let path = node.at("@/server.crt");
    node.cluster.drop_name("n1", &path, "localhost").unwrap();
    let fix = findings_of(&node.cluster, Rule::SanMissing).remove(0).fix;
    assert!(fix.contains("spec.api.sans in k0s.yaml"), "{fix}");
}

#[test]
fn a_plan_says_when_its_restarts_were_never_tried() {
    let warns = |cluster: Sample| {
        let snapshot = cluster.sources().read().unwrap();
        let mut options = RenewOptions::at(cluster.now);
        options.days = Some(500);
        let plan = pki_core::renew(&snapshot, &options).unwrap();
        assert!(!plan.restarts().is_empty());
        plan.notes().iter().any(|note| note.contains("never tried"))
    };
    assert!(warns(installers::k3s().cluster));
    assert!(warns(installers::kubeasz().cluster));
    assert!(!warns(kubeadm(1, 0)));
}
