//! What k3s and RKE2 are told: by their configuration files, their flags and their variables.

use pki_core::{Severity, Verdict};

use crate::support::installers::{self, K3S_UNIT, NONE, Node, not_judged};
use crate::support::*;

const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
const VARIABLES: &str = "/etc/systemd/system/k3s.service.env";
const SERVING: &str = "@/server/tls/serving-kube-apiserver.crt";

/// A k3s server that is started with `arguments`, and has these further files.
fn k3s(arguments: &str, files: &[(&str, &str)]) -> Node {
    let mut node = installers::k3s();
    edit(&mut node.cluster, "n1", K3S_UNIT, "server", arguments);
    for (path, text) in files {
        node.put(path, text);
    }
    node
}

/// The evidence of every finding, which a bundle must give too.
fn evidence(node: &Node) -> String {
    assert_bundle_agrees(&node.cluster);
    let findings = report(&node.cluster).findings;
    let facts = findings.iter().flat_map(|finding| &finding.evidence);
    facts.map(|fact| format!("{}\n", fact.value)).collect()
}

/// The kubelet's certificate is for n1, so any other name shows as the identity that it lacks.
#[track_caller]
fn assert_named(name: &str, arguments: &str, files: &[(&str, &str)]) {
    let evidence = evidence(&k3s(arguments, files));
    assert!(
        evidence.contains(&format!("CN=system:node:{name},")),
        "{evidence}"
    );
}

#[test]
fn a_flag_wins_over_the_files_and_those_over_a_variable() {
    let mut files = vec![(VARIABLES, "K3S_NODE_NAME='by-variable'\n")];
    assert_named("by-variable", "server", &files);
    files.push((CONFIG, "node-name: by-file\n"));
    assert_named("by-file", "server", &files);
    files.extend([
        ("/etc/rancher/k3s/config.yaml.d/20.YML", "node-name: last"),
        ("/etc/rancher/k3s/config.yaml.d/10.yaml", "node-name: first"),
        (
            "/etc/rancher/k3s/config.yaml.d/30.yaml.bak",
            "node-name: old",
        ),
        ("/etc/rancher/k3s/config.yaml.d/40.yaml", "# nothing\n"),
    ]);
    assert_named("last", "server", &files);
    assert_named("by-flag", "server '--node-name' 'by-flag'", &files);
}

#[test]
fn another_configuration_file_takes_the_usual_ones_place() {
    let mut files = vec![
        (CONFIG, "node-name: usual"),
        ("/etc/a.yaml", "node-name: a"),
        ("/etc/b.yaml.d/b.yaml", "node-name: b"),
    ];
    assert_named("a", "server -c /etc/a.yaml", &files);
    files.push((VARIABLES, "K3S_CONFIG_FILE=/etc/b.yaml\n"));
    assert_named("b", "server --config=/etc/a.yaml", &files);

    let lost = k3s("server --config /etc/lost.yaml", &[]);
    assert_eq!(errors(&lost.cluster), ["file-missing n1:/etc/lost.yaml"]);
    let broken = k3s("server", &[(CONFIG, "tls-san: [")]);
    assert_eq!(
        errors(&broken.cluster),
        [format!("file-malformed n1:{CONFIG}")]
    );
    let remote = k3s("server --config https://config.test/k3s.yaml", &[]);
    assert_eq!(not_judged(&remote.cluster), [format!("n1:{K3S_UNIT}")]);
    assert!(!report(&remote.cluster).complete);
}

#[test]
fn the_nodes_id_is_added_to_its_name() {
    let id = ("/etc/rancher/node/id", "0a1b2c3d\n");
    assert_named("n1-0a1b2c3d", "server --with-node-id", &[id]);
    let config = (CONFIG, "with-node-id: true\nnode-name: edge\n");
    assert_named("edge-0a1b2c3d", "server", &[id, config]);
    assert_eq!(errors(&k3s("server", &[id]).cluster), NONE);
    // Until the id is drawn, the name is not known.
    assert_eq!(errors(&k3s("server", &[config]).cluster), NONE);
}

#[test]
fn a_list_is_replaced_by_a_later_file_and_added_to_by_a_plus_or_a_flag() {
    let node = k3s(
        "server --tls-san d.test",
        &[
            (CONFIG, "tls-san: [a.test]"),
            ("/etc/rancher/k3s/config.yaml.d/1.yaml", "tls-san: b.test"),
            (
                "/etc/rancher/k3s/config.yaml.d/2.yaml",
                "tls-san+:\n- c.test",
            ),
        ],
    );
    let evidence = evidence(&node);
    let is_missed = ["a.test", "b.test", "c.test", "d.test"].map(|name| evidence.contains(name));
    assert_eq!(is_missed, [false, true, true, true]);
}

#[test]
fn the_data_folder_may_be_elsewhere() {
    for (arguments, files) in [
        ("server -d /srv/k3s", &[][..]),
        ("server", &[(CONFIG, "data-dir: /srv/k3s/")]),
        ("server", &[(VARIABLES, "K3S_DATA_DIR=/srv/k3s\n")]),
    ] {
        let mut node = k3s(arguments, files);
        node.relocate("/var/lib/rancher/k3s", "/srv/k3s");
        assert_eq!(errors(&node.cluster), NONE);
        let path = node.at(SERVING);
        node.cluster.expire("n1", &path).unwrap();
        assert_eq!(errors(&node.cluster), [format!("expired n1:{path}")]);
        assert_eq!(
            changed(&repair(&node.cluster).unwrap()),
            [format!("n1:{path}")]
        );
        assert_bundle_agrees(&node.cluster);
    }
}

#[test]
fn the_service_and_the_kubelet_are_dialled_by_their_addresses() {
    let node = k3s("server", &[(CONFIG, "service-cidr: 10.50.0.0/16")]);
    assert_eq!(
        errors(&node.cluster),
        [format!("san-missing n1:{}", node.at(SERVING))]
    );
    assert!(evidence(&node).contains("10.50.0.1"));

    let node = k3s("server --node-ip 10.88.0.99", &[]);
    let kubelet = node.at("@/agent/serving-kubelet.crt");
    assert_eq!(errors(&node.cluster), [format!("san-missing n1:{kubelet}")]);
}

#[test]
fn an_address_that_no_setting_gives_is_only_a_guess() {
    let mut node = k3s("server", &[("/etc/hosts", "192.0.2.7 n1\n")]);
    assert_eq!(errors(&node.cluster), NONE);

    let path = node.at(SERVING);
    node.cluster.drop_name("n1", &path, "10.43.0.1").unwrap();
    assert_eq!(errors(&node.cluster), [format!("san-missing n1:{path}")]);
    // Without the unit, a flag may have given another range.
    node.remove(K3S_UNIT);
    assert_eq!(errors(&node.cluster), NONE);
    let warnings = findings(&report(&node.cluster), Severity::Warning);
    assert!(warnings.contains(&format!("san-missing n1:{path}")));
}

#[test]
fn tokens_are_signed_with_the_current_key() {
    let mut node = installers::k3s();
    node.copy(
        "@/server/tls/client-ca.key",
        "@/server/tls/service.current.key",
    );
    let report = report(&node.cluster);
    assert_eq!(report.findings[0].rule.to_string(), "sa-key-mismatch");
}

#[test]
fn extra_flags_replace_those_of_a_component() {
    let usual = "@/server/tls/client-auth-proxy.crt";
    let mut node = k3s(
        "server --kube-apiserver-arg --proxy-client-cert-file=/etc/proxy.crt",
        &[(
            CONFIG,
            "kube-apiserver-arg:\n- requestheader-allowed-names+=other\n",
        )],
    );
    node.copy(usual, "/etc/proxy.crt").remove(usual);
    assert_eq!(errors(&node.cluster), NONE);
    node.put(
        CONFIG,
        "kube-apiserver-arg: requestheader-allowed-names=other",
    );
    assert!(errors(&node.cluster)[0].starts_with("name-not-allowed"));
}

#[test]
fn what_is_turned_off_is_not_judged_by_the_files_it_left() {
    let components = |arguments| {
        report(&k3s(arguments, &[]).cluster)
            .nodes
            .remove(0)
            .components
    };
    assert_eq!(components("agent --tls-san x.test"), ["kubelet"]);
    assert_eq!(
        components("server --disable-agent --disable-apiserver --disable-scheduler=true"),
        ["etcd", "kube-controller-manager"]
    );
}

#[test]
fn an_external_etcd_is_dialled_and_another_datastore_is_left_out() {
    let mut node = k3s(
        "server --datastore-cafile /var/lib/rancher/k3s/server/tls/etcd/server-ca.crt",
        &[(
            VARIABLES,
            "K3S_DATASTORE_ENDPOINT=https://10.88.0.50:2379\n",
        )],
    );
    node.remove("@/server/db/etcd/config");
    let links = report(&node.cluster).links;
    let to_etcd = links.iter().find(|link| link.server.node == "10.88.0.50");
    assert_eq!(to_etcd.unwrap().verdict, Verdict::Unknown);

    node.put(
        VARIABLES,
        "K3S_TOKEN=hush\nK3S_DATASTORE_ENDPOINT=mysql://k3s:hush@tcp(db)/k3s\n",
    )
    .put("@/server/tls/dynamic-cert.json", "hush");
    assert_eq!(
        not_judged(&node.cluster),
        [
            node.at("n1:@/server/tls/dynamic-cert.json"),
            format!("n1:{VARIABLES}")
        ]
    );
    assert!(report(&node.cluster).complete);
    assert!(!collected(&Folder::of(&node.cluster), "nodes").contains("hush"));
}

/// What the fix of an expired kubelet says.
fn kubelets_fix(mut node: Node) -> String {
    let path = node.at("@/agent/kubelet.kubeconfig");
    node.cluster.expire("n1", &path).unwrap();
    assert_bundle_agrees(&node.cluster);
    report(&node.cluster).findings.remove(0).fix
}

#[test]
fn a_restart_of_the_nodes_own_unit_fetches_the_kubelets_certificates() {
    let as_agent = |mut node: Node| {
        let files = node.cluster.nodes.get_mut("n1").unwrap();
        files.retain(|path, _| !path.contains("/server/") && path != K3S_UNIT);
        node
    };
    assert!(kubelets_fix(installers::rke2()).contains("restart rke2-server,"));
    assert!(kubelets_fix(as_agent(installers::rke2())).contains("restart rke2-agent,"));
    assert!(kubelets_fix(as_agent(installers::k3s())).contains("restart k3s-agent,"));
    let mut node = installers::k3s();
    node.copy(K3S_UNIT, "/etc/systemd/system/k3s-edge.service")
        .remove(K3S_UNIT);
    assert!(kubelets_fix(node).contains("restart k3s-edge,"));
}

#[test]
fn rke2_reads_the_variables_of_its_unit_beside_its_static_pods() {
    let mut node = installers::rke2();
    let flags = node.at("tls-cert-file=@/server/tls/serving-kube-apiserver.crt client-ca-file=@/server/tls/client-ca.crt
        tls-private-key-file=@/server/tls/serving-kube-apiserver.key");
    let manifest = Sample::manifest("kube-apiserver", "v1.34.0", &flags, node.folder);
    node.put("@/agent/pod-manifests/kube-apiserver.yaml", &manifest)
        .put("/etc/default/rke2-server", "RKE2_NODE_NAME=other\n")
        .put(
            "/etc/rancher/rke2/config.yaml.d/50.yaml",
            "tls-san: [lb.test]",
        );
    let evidence = evidence(&node);
    assert!(evidence.contains("system:node:other") && evidence.contains("lb.test"));
}
