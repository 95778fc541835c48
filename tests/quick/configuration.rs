//! Settings are read as the real program would read them.

use crate::support::*;

const UNIT: &str = "/etc/systemd/system/etcd.service";
const TLS: &str =
    "--listen-client-urls https://10.88.0.11:2379 --key-file=/etc/kubernetes/pki/etcd/server.key";

/// The paths that etcd is found to miss, when these files start it.
fn missing(files: &[(&str, &str)]) -> Vec<String> {
    let mut cluster = kubeadm(1, 0);
    cluster
        .nodes
        .get_mut("cp1")
        .unwrap()
        .retain(|path, _| path.contains("etcd/server.key") || path == "/etc/hostname");
    files
        .iter()
        .for_each(|(path, text)| cluster.put("cp1", path, text.replace("TLS", TLS)));
    errors(&cluster)
        .iter()
        .map(|error| error.replace("file-missing cp1:", ""))
        .collect()
}

#[test]
fn units_have_drop_ins_specifiers_and_continuation_lines() {
    let unit = "\u{feff}[Service]\r\nExecStart=/usr/bin/etcd TLS \\\r\n# a comment\r\n  --cert-file \"/a b/%H-%p.pem\"\r\n";
    assert_eq!(missing(&[(UNIT, unit)]), ["/a b/cp1-etcd.pem"]);
    assert_eq!(
        missing(&[(UNIT, &unit.replace('\n', ""))]),
        ["/a b/cp1-etcd.pem"]
    );
    let drop_in = "[Service]\nEnvironment='MORE=--cert-file /b.pem'\nExecStart=\nExecStart=/usr/bin/etcd TLS $MORE\n";
    assert_eq!(
        missing(&[
            (UNIT, unit),
            ("/etc/systemd/system/etcd.service.d/10.conf", drop_in)
        ]),
        ["/b.pem"]
    );
}

#[test]
fn an_environment_file_is_read_as_systemd_reads_it() {
    let unit = "[Service]\nEnvironment=ETCD_CERT_FILE=/unit.pem\nEnvironmentFile=-/etc/default/%p\nExecStart=/usr/bin/etcd TLS\n";
    for (text, expected) in [
        (
            "; old\nETCD_CERT_FILE = \"/quoted.pem\" \r\n",
            "/quoted.pem",
        ),
        (
            "ETCD_CERT_FILE=/a.pem\nETCD_CERT_FILE=/con\\\ntinued.pem\n",
            "/continued.pem",
        ),
        (
            "ETCD_CERT_FILE=/a.pem # no comment\n",
            "/a.pem # no comment",
        ),
        ("export ETCD_CERT_FILE=/ignored.pem\n", "/unit.pem"),
    ] {
        assert_eq!(
            missing(&[(UNIT, unit), ("/etc/default/etcd", text)]),
            [expected]
        );
    }
}

#[test]
fn an_emptied_environment_file_is_the_fault() {
    let unit = "[Service]\nEnvironmentFile=-/etc/default/etcd\nExecStart=/usr/bin/etcd\n";
    assert_eq!(
        missing(&[(UNIT, unit), ("/etc/default/etcd", "")]),
        ["file-malformed cp1:/etc/default/etcd"]
    );
}

#[test]
fn etcd_has_its_own_precedence() {
    let file = "listen-client-urls: https://10.88.0.11:2379\nclient-transport-security:\n  cert-file: /file.pem\n  key-file: /etc/kubernetes/pki/etcd/server.key\n";
    let unit =
        "[Service]\nExecStart=/usr/bin/etcd --cert-file=/flag.pem --config-file=/etc/etcd.yml\n";
    assert_eq!(
        missing(&[(UNIT, unit), ("/etc/etcd.yml", file)]),
        ["/file.pem"]
    );
    let both = "[Service]\nEnvironment=ETCD_CERT_FILE=/variable.pem\nExecStart=/usr/bin/etcd TLS --cert-file=/flag.pem\n";
    assert_eq!(
        missing(&[(UNIT, both)]),
        [format!("config-conflict cp1:{UNIT}"), "/flag.pem".into()]
    );
}

#[test]
fn under_a_configuration_file_etcds_gateway_is_on_only_since_3_5() {
    let has_gateway = |tag: &str, more: &str| {
        let mut cluster = kubeadm(1, 0);
        let flag = "config-file=/etc/kubernetes/etcd.yml";
        let manifest = Sample::manifest("etcd", tag, flag, "/etc/kubernetes");
        cluster.put("cp1", ETCD_MANIFEST, manifest);
        let file = format!(
            "{more}\nlisten-client-urls: https://127.0.0.1:2379\nclient-transport-security:\n  \
             cert-file: {PKI}/etcd/server.crt\n  key-file: {PKI}/etcd/server.key\n"
        );
        cluster.put("cp1", "/etc/kubernetes/etcd.yml", file);
        let links = report(&cluster).links;
        links.iter().any(|link| link.client.name == "grpc-gateway")
    };
    assert!(!has_gateway("3.4.23", ""));
    assert!(has_gateway("3.4.23", "enable-grpc-gateway: true"));
    assert!(has_gateway("3.5.0", ""));
    assert!(!has_gateway("3.5.0", "enable-grpc-gateway: false"));
}

#[test]
fn a_container_sees_the_host_through_its_mounts() {
    let compose = "services:\n  etcd:\n    image: etcd:v3.5.9\n    command: etcd TLS --cert-file /certs/a.pem\n    volumes: ['./tls:/certs:ro', '/etc/kubernetes:/etc/kubernetes']\n";
    assert_eq!(
        missing(&[("/opt/etcd/compose.yaml", compose)]),
        ["/opt/etcd/tls/a.pem"]
    );
    let mut cluster = kubeadm(1, 0);
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
        &pki("apiserver.key"),
        "/srv/apiserver.key",
    );
    cluster.put(
        "cp1",
        "/srv/apiserver.key",
        cluster.text("cp1", &pki("apiserver.key")),
    );
    assert_eq!(report(&cluster).findings[0].detail, "not-mounted");
}

#[test]
fn ipv6_addresses_are_names_too() {
    let mut cluster = Sample::kubeadm(
        pki_core::Time::now(),
        pki_core::KeyAlgorithm::Ed25519,
        "fd00::",
        "k8s.test",
        3,
        1,
    )
    .unwrap();
    assert_eq!(errors(&cluster), [""; 0]);
    cluster
        .drop_name("cp2", &pki("etcd/peer.crt"), "fd00::12")
        .unwrap();
    assert_eq!(
        errors(&cluster),
        [format!("san-missing cp2:{PKI}/etcd/peer.crt")]
    );
}

#[test]
fn balancers_are_read() {
    let mut cluster = kubeadm(1, 1);
    edit(
        &mut cluster,
        "w1",
        "/etc/kubernetes/kubelet.conf",
        "k8s.test:6443",
        "127.0.0.1:8443",
    );
    let envoy = "static_resources:\n  listeners: [{address: {socket_address: {address: 127.0.0.1, port_value: 8443}}, filters: [{cluster: api}]}]\n  clusters: [{name: api, hosts: [{socket_address: {address: 10.88.0.11, port_value: 6443}}]}]\n";
    for (path, text, expected) in [
        (
            "/etc/nginx/nginx.conf",
            "stream { upstream api { server 10.88.0.11:6443; } server { listen 8443; proxy_pass api; } }",
            format!("san-missing cp1:{PKI}/apiserver.crt"),
        ),
        (
            "/etc/envoy/envoy.yaml",
            envoy,
            format!("san-missing cp1:{PKI}/apiserver.crt"),
        ),
        (
            "/etc/haproxy/haproxy.cfg",
            "listen api\n bind *:8443 ssl crt /x.pem\n server a 10.88.0.11:6443\n",
            "no-client-cert w1:/etc/haproxy/haproxy.cfg".into(),
        ),
    ] {
        let mut cluster = cluster.clone();
        cluster.put("w1", path, text);
        assert_eq!(errors(&cluster), [expected]);
        assert_bundle_agrees(&cluster);
    }
    cluster.put(
        "w1",
        "/etc/haproxy/haproxy.cfg",
        "listen api\n bind *:8443\n server a w1:6443\n",
    );
    assert_eq!(report(&cluster).findings[0].detail, "backend");
}

#[test]
fn a_packaged_unit_that_nobody_set_up_is_no_member() {
    let mut cluster = kubeadm(1, 1);
    cluster.put(
        "w1",
        "/usr/lib/systemd/system/etcd.service",
        "[Service]\nEnvironment=ETCD_NAME=%H\nExecStart=/usr/bin/etcd\n",
    );
    assert_eq!(report(&cluster).nodes[1].components, ["kubelet"]);
}

#[test]
fn only_the_unit_that_really_runs_a_program_is_judged() {
    let unit = |cert: &str| format!("[Service]\nExecStart=/usr/bin/etcd TLS --cert-file={cert}\n");
    let (local, old) = (
        (UNIT, &*unit("/own.pem")),
        ("/etc/systemd/system/etcd_old.service", &*unit("/old.pem")),
    );
    let helper = (
        "/etc/systemd/system/restart.service",
        "[Service]\nExecStart=/bin/systemctl restart etcd --cert-file=/x\n",
    );
    assert_eq!(missing(&[local, old, helper]), ["/own.pem"]);
    assert_eq!(
        missing(&[
            local,
            old,
            (
                "/etc/systemd/system/multi-user.target.wants/etcd_old.service",
                ""
            )
        ]),
        ["/old.pem"]
    );

    let files = [
        (
            "/etc/systemd/system/etcd-main.service",
            "[Service]\nExecStart=/usr/bin/nice etcd TLS\n",
        ),
        (
            "/etc/systemd/system/etcd-.service.d/1.conf",
            "[Service]\nEnvironmentFile=/etc/etcd/*.env\n",
        ),
        ("/etc/etcd/a.env", "ETCD_CERT_FILE=/globbed.pem\n"),
    ];
    assert_eq!(missing(&files), ["/globbed.pem"]);
    let folder = Folder::empty();
    files
        .iter()
        .for_each(|(path, text)| folder.write(&format!("n{path}"), text.replace("TLS", TLS)));
    folder
        .run("ln -s etcd-main.service n/etc/systemd/system/etcd2.service; kubepki check n")
        .says("/globbed.pem");
}

#[test]
fn of_two_manifests_for_one_pod_the_last_is_judged() {
    let (mut cluster, manifest) = (
        kubeadm(1, 0),
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
    );
    let backup = format!("{manifest}.bak");
    cluster.put(
        "cp1",
        &backup,
        cluster
            .text("cp1", manifest)
            .replace("etcd/ca.crt", "ca.crt"),
    );
    let found = report(&cluster).findings;
    let found: Vec<_> = found
        .iter()
        .map(|finding| (&*finding.detail, finding.path.as_ref() == Some(&backup)))
        .collect();
    assert_eq!(found, [("wrong-file", true), ("duplicate-pod", true)]);
}

#[test]
fn repeated_flags_further_kubeconfigs_and_nameless_contexts_are_read() {
    let mut cluster = kubeadm(2, 0);
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/admin.conf",
        "\"kubernetes-admin@kubernetes\"",
        "",
    );
    edit(
        &mut cluster,
        "cp1",
        "/etc/kubernetes/manifests/kube-apiserver.yaml",
        "--authorization-mode=Node,RBAC",
        "--etcd-servers=http://10.88.0.12:2379",
    );
    edit(
        &mut cluster,
        "cp2",
        "/etc/kubernetes/manifests/kube-controller-manager.yaml",
        "--use-service-account-credentials=true",
        "--authorization-kubeconfig=/etc/kubernetes/none.conf",
    );
    assert_eq!(
        errors(&cluster),
        [
            "scheme-mismatch cp1:/etc/kubernetes/manifests/kube-apiserver.yaml",
            "file-missing cp2:/etc/kubernetes/none.conf"
        ]
    );
}
