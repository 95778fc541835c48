//! A bundle gives its source's report, and holds nothing that kubepki does not read.

use crate::support::*;

const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const ETCD_UNIT: &str = "/etc/systemd/system/etcd.service";

#[test]
fn a_secret_stays_behind_whatever_it_is_called() {
    let mut cluster = kubeadm(2, 1);
    let flags = "- --innocent=HIDDEN # HIDDEN\n    - --other\n    - HIDDEN\n    - --client-ca-file";
    edit(
        &mut cluster,
        "cp1",
        API_SERVER,
        "metadata:",
        "metadata:\n  namespace: kube-system\n  annotations: {a: HIDDEN}",
    );
    edit(&mut cluster, "cp1", API_SERVER, "- --client-ca-file", flags);
    edit(
        &mut cluster,
        "cp1",
        API_SERVER,
        "--etcd-servers=https://",
        "--etcd-servers=https://bob:p@HIDDEN@",
    );
    edit(
        &mut cluster,
        "w1",
        "/etc/kubernetes/kubelet.conf",
        "k8s.test:6443",
        "bob:HIDDEN@k8s.test:6443/?a=HIDDEN",
    );
    for (node, path, more) in [
        (
            "w1",
            "/etc/kubernetes/kubelet.conf",
            "    token: HIDDEN\n    exec: {args: [HIDDEN]}\nextensions: [HIDDEN]\n",
        ),
        (
            "w1",
            "/etc/systemd/system/kubelet.service.d/proxy.conf",
            "[Service]\nEnvironment=A=HIDDEN\n; HIDDEN\n",
        ),
        (
            "w1",
            "/var/lib/kubelet/config.yaml",
            "staticPodURLHeader: {a: [HIDDEN]}\n",
        ),
        ("w1", "/etc/hosts", "192.0.2.1 other # HIDDEN\n"),
        (
            "w1",
            "/etc/haproxy/haproxy.cfg",
            "listen api\n bind *:8443\n server a cp1:6443 cookie HIDDEN\n stats auth a:HIDDEN\n",
        ),
        (
            "cp1",
            "/etc/kubernetes/manifests/app.yaml",
            "metadata: {name: app}\nspec: {containers: [{args: [HIDDEN]}]}\n",
        ),
        (
            "cp2",
            "/etc/kubernetes/cloud.conf",
            "[Global]\nkey = HIDDEN\n",
        ),
        (
            "cp2",
            "/etc/kubernetes/pki/ca.crt",
            "The password is HIDDEN\n",
        ),
        ("cp2", "/etc/kubernetes/scheduler.conf", "token: [HIDDEN\n"),
        (
            "cp2",
            "/etc/profile.d/etcd.sh",
            "export ETCDCTL_USER=root:HIDDEN ETCDCTL_ENDPOINTS=https://127.0.0.1:2379\n",
        ),
    ] {
        let before = cluster.nodes[node].get(path).cloned().unwrap_or_default();
        cluster.put(node, path, [&before, more.as_bytes()].concat());
    }
    let everything = collected(&Folder::of(&cluster), "nodes");
    assert!(
        !everything.to_uppercase().contains("HIDDEN") && !everything.contains("PRIVATE KEY"),
        "{everything}"
    );
    assert!(everything.contains("kube-system") && everything.contains("data-dir"));
}

#[test]
fn a_comment_that_systemd_takes_for_a_value_stays_a_fault() {
    let folder = Folder::empty();
    let unit = "[Service]\nEnvironmentFile=/etc/etcd.env\nEnvironmentFile=/etc/more # HIDDEN\nExecStart=/usr/bin/etcd\n";
    folder.write(&format!("n{ETCD_UNIT}"), unit);
    folder.write(
        "n/etc/etcd.env",
        "ETCD_CERT_FILE=/a.crt # HIDDEN\nETCD_KEY_FILE=\"/a.key\" # HIDDEN\nETCD_KEY=HIDDEN\nrun --user HIDDEN ETCD_A=1\n",
    );
    folder
        .run("kubepki collect n -o bundle.tar.gz; tar xzOf bundle.tar.gz | grep HIDDEN")
        .exits(1);
    folder
        .run("kubepki check bundle.tar.gz")
        .exits(1)
        .says("/a.crt REDACTED")
        .says("/a.key REDACTED");
}

#[test]
fn each_kind_of_damage_is_reported_alike() {
    let sound = kubeadm(1, 0);
    let kubeconfig = "/etc/kubernetes/scheduler.conf";
    for path in [
        &pki("apiserver.crt"),
        &pki("apiserver.key"),
        KUBELET_CLIENT,
        kubeconfig,
        API_SERVER,
    ] {
        let text = sound.text("cp1", path);
        let utf16 = format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for damaged in [
            Vec::new(),
            text[..text.len() - 60].into(),
            text.replace('\n', " ").into(),
            text.replace('M', "!").into(),
            format!("\u{feff}{text}").into(),
            utf16,
            sound.text("cp1", "/etc/kubernetes/admin.conf").into(),
        ] {
            let mut cluster = sound.clone();
            cluster.put("cp1", path, damaged);
            assert_bundle_agrees(&cluster);
        }
    }
}

#[test]
fn a_key_under_a_certificates_label_stays_behind() {
    let mut cluster = kubeadm(1, 0);
    let key = cluster.text("cp1", &pki("sa.key"));
    let body = key.lines().nth(1).unwrap();
    cluster.put(
        "cp1",
        &pki("odd.crt"),
        key.replace("EC ", "").replace("PRIVATE KEY", "CERTIFICATE"),
    );
    assert!(!collected(&Folder::of(&cluster), "nodes").contains(body));
}

#[test]
fn faults_of_the_configuration_are_reported_alike() {
    let mut cluster = kubeadm(1, 1);
    cluster.put(
        "cp1",
        &format!("{API_SERVER}.bak"),
        cluster.text("cp1", API_SERVER),
    );
    cluster.put("w1", "/etc/etcd.env", "export ETCD_CERT_FILE=/a.crt\n");
    let command = "/usr/bin/etcd --name=b --listen-client-urls=http://0.0.0.0:2379 --unread";
    let files = "Environment=ETCD_NAME=a\nEnvironmentFile=/etc/etcd.env\nEnvironmentFile=/etc/none";
    cluster.put(
        "w1",
        ETCD_UNIT,
        format!("[Service]\n{files}\nExecStart={command}\n"),
    );
    let details: Vec<_> = report(&cluster)
        .findings
        .into_iter()
        .map(|finding| finding.detail)
        .collect();
    for detail in [
        "duplicate-pod",
        "ignored-line",
        "shadowed-variable",
        "missing",
    ] {
        assert!(
            details.iter().any(|found| found == detail),
            "{detail}: {details:?}"
        );
    }
    assert_bundle_agrees(&cluster);
}

#[test]
fn loose_files_and_planned_members_are_reported_alike() {
    let folder = Folder::of(&kubeadm(1, 0));
    collected(
        &folder,
        &format!("nodes/cp1{PKI} --etcd-member cp1=10.88.0.11,other.test"),
    );
    folder.run("mkdir loose && cp nodes/cp1/etc/kubernetes/admin.conf loose/a && head -n 9 loose/a >loose/b").exits(0);
    folder
        .run("echo 'current-context: none' >>loose/b")
        .exits(0);
    collected(&folder, "loose");
}

#[test]
fn a_stored_bundle_opens_unless_it_names_what_kubepki_does_not_know() {
    let folder = Folder::empty();
    folder.write(
        "bundle.tar.gz",
        include_bytes!("../../testdata/bundle-v2.tar.gz"),
    );
    folder
        .run("kubepki check bundle.tar.gz --at 2027-01-01")
        .exits(1)
        .says("3 nodes")
        .says("error[san-missing]");
    folder
        .run("mkdir b && cd b && tar xzf ../bundle.tar.gz")
        .exits(0);
    folder.write(
        "b/nodes/0.json",
        folder
            .read("b/nodes/0.json")
            .replace(r#""kind": "etcd""#, r#""kind": "new""#),
    );
    folder
        .run("tar cf later.tar -C b . && kubepki check later.tar")
        .exits(2)
        .says("from a later kubepki");
}
