//! A rotation and whoever else holds the CA, against a real API server.

use crate::kubernetes::{KUBECTL, start};
use crate::running::Running;
use crate::support::*;

const ROTATE: &str = "kubepki rotate-ca -i hosts.ini --apply";
const FILES: &str = "nodes/cp1/etc/kubernetes/pki";
const MANAGED_NODE: &str = "{apiVersion: v1, kind: Node, metadata: {name: cp1, annotations: {cluster.x-k8s.io/machine: m}}}";

/// Creates or replaces a Secret or a ConfigMap.
fn put(running: &Running, what: &str) {
    running
        .run(&format!("{KUBECTL} create {what} --dry-run=client -o yaml | {KUBECTL} apply --validate=false -f -"))
        .exits(0);
}

fn create(running: &Running, objects: &str) {
    running.folder.write("objects", objects);
    running
        .run(&format!("{KUBECTL} create --validate=false -f objects"))
        .exits(0);
}

/// As its kubelet would.
fn report_start(running: &Running, pod: &str) {
    let state = format!(
        r#"{{"running": {{"startedAt": "{}"}}}}"#,
        pki_core::Time::now()
    );
    let status =
        format!(r#"{{"status": {{"containerStatuses": [{{"name": "main", "state": {state}}}]}}}}"#);
    running
        .run(&format!(
            "{KUBECTL} patch pod {pod} --subresource status --type merge -p '{status}'"
        ))
        .exits(0);
}

/// The places that stop the rotation.
#[track_caller]
fn stops(running: &Running) -> Vec<String> {
    let run = running.run(&format!("{ROTATE} --format json")).exits(1);
    let holders = run.json()["holders"].as_array().unwrap().clone();
    holders
        .iter()
        .map(|holder| holder["place"].as_str().unwrap().to_string())
        .collect()
}

#[test]
fn a_rotation_stops_for_each_holder_until_it_is_updated() {
    let running = start();
    let filler = (0..120).map(|number| {
        format!("---\n{{apiVersion: v1, kind: Secret, metadata: {{name: a{number}}}}}\n")
    });
    create(&running, &filler.collect::<String>());
    create(
        &running,
        "{apiVersion: v1, kind: Pod, metadata: {name: calico}, spec: {automountServiceAccountToken: false, \
         containers: [{name: main, image: none}], volumes: [{name: etcd, secret: {secretName: calico}}]}}",
    );
    running.folder.write(
        "nodes/cp1/etc/kubernetes/manifests/kube-vip.yaml",
        Sample::manifest("kube-vip", "v1.0.0", "", "/etc/kubernetes/admin.conf"),
    );
    running.folder.write(
        "nodes/cp1/etc/systemd/system/proxy.service",
        "[Service]\nExecStart=/usr/bin/kubectl proxy --kubeconfig /etc/kubernetes/admin.conf\n",
    );
    running.folder.write(
        "systemctl",
        "#!/bin/sh\ncase $3 in MainPID) echo MainPID=7;; Exec*) echo \"$3=$(date -r /run/proxy '+%a %F %T %Z')\";; esac\n",
    );
    running
        .run("on cp1 'cat >/usr/local/sbin/systemctl' <systemctl")
        .exits(0);
    let copy_files = || {
        let pair = format!("{FILES}/apiserver-etcd-client");
        put(
            &running,
            &format!(
                "secret generic calico --from-file ca={FILES}/etcd/ca.crt --from-file crt={pair}.crt --from-file key={pair}.key"
            ),
        );
        put(
            &running,
            "configmap agent --from-file config=nodes/cp1/etc/kubernetes/scheduler.conf",
        );
        running
            .run("on cp1 'mkdir -p /etc/cni/net.d; cp /etc/kubernetes/scheduler.conf /etc/cni/net.d/kubeconfig'")
            .exits(0);
    };
    let restart_readers = || {
        report_start(&running, "calico");
        running.run("on cp1 'touch /run/proxy; cd /etc/kubernetes; mv manifests/kube-vip.yaml .; mv kube-vip.yaml manifests'").exits(0);
    };
    let readers = [
        "static pod cp1:/etc/kubernetes/manifests/kube-vip.yaml",
        "unit proxy.service on cp1",
    ];
    let copies = [
        "ConfigMap default/agent, key config",
        "cp1:/etc/cni/net.d/kubeconfig",
    ];
    copy_files();
    restart_readers();
    running
        .run("on cp1 cp -a /etc/kubernetes/pki /etc/kubernetes/pki.bak")
        .exits(0);

    assert_eq!(
        stops(&running),
        [&["Secret default/calico, key ca"][..], &copies, &readers].concat()
    );
    let told = running
        .run(ROTATE)
        .exits(1)
        .says("as cp1:/etc/kubernetes/pki/etcd/ca.crt holds them")
        .says("--force");
    let key = running
        .folder
        .read(&format!("{FILES}/apiserver-etcd-client.key"));
    assert!(!(told.out + &told.err).contains(key.lines().nth(1).unwrap()));
    copy_files();
    assert_eq!(
        stops(&running),
        [&["pod default/calico"][..], &readers].concat()
    );
    restart_readers();

    assert_eq!(
        stops(&running),
        [&["Secret default/calico, key crt"][..], &copies, &readers].concat()
    );
    assert_eq!(
        running
            .folder
            .read(&format!("{FILES}/ca.crt"))
            .matches("BEGIN")
            .count(),
        2
    );
    copy_files();
    restart_readers();

    // An owner that shows only now still stops the step that cannot be undone.
    create(&running, MANAGED_NODE);
    assert_eq!(stops(&running), ["Cluster API"]);
    running
        .run(&format!("{ROTATE} --force"))
        .exits(0)
        .says("The CAs are replaced")
        .says("--force passed over Cluster API")
        .says("cp1:/etc/kubernetes/pki.bak/");
}

#[test]
fn a_rotation_does_not_begin_where_it_is_not_in_charge_or_cannot_see() {
    let running = start();
    let before = running.folder.state();
    create(&running, MANAGED_NODE);
    running
        .run(&format!("{ROTATE} --force"))
        .exits(2)
        .says("Cluster API owns this cluster's CAs (Node cp1");
    running.run(&format!("{KUBECTL} delete node cp1")).exits(0);

    // Nothing binds the group of `admin.conf` here.
    running
        .run("mv nodes/cp1/etc/kubernetes/super-admin.conf .")
        .exits(0);
    running
        .run(ROTATE)
        .exits(2)
        .says("cannot see who else holds the CA");
    running
        .run("mv super-admin.conf nodes/cp1/etc/kubernetes")
        .exits(0);
    assert!(before == running.folder.state());

    // The API server would take an address that holds no lease off the list again.
    let manifest = "nodes/cp1/etc/kubernetes/manifests/kube-apiserver.yaml";
    running
        .run(&format!("sed -i 's/^    - kube-apiserver$/&\\n    - --endpoint-reconciler-type=none/' {manifest}"))
        .exits(0);
    running.await_success(&format!(
        "grep -qs 'reconciler-type=[n]one' /proc/[0-9]*/cmdline && {KUBECTL} get --raw /readyz"
    ));
    let servers = r#"{"subsets": [{"addresses": [{"ip": "10.88.0.11"}, {"ip": "10.88.0.12"}], "ports": [{"port": 6443}]}]}"#;
    running
        .run(&format!(
            "{KUBECTL} patch endpoints kubernetes --type merge -p '{servers}'"
        ))
        .exits(0);
    running
        .run(ROTATE)
        .exits(2)
        .says("API servers at 10.88.0.11, 10.88.0.12");

    running
        .run("cd nodes/cp1/etc; rm -r systemd kubernetes/*.conf kubernetes/manifests/kube-*")
        .exits(0);
    running
        .run(ROTATE)
        .exits(2)
        .says("none of its API servers was given");
    assert!(
        !running
            .folder
            .path("nodes/cp1/var/lib/kubepki/etcd-before-rotation.db")
            .exists()
    );
}

#[test]
fn the_old_token_key_stays_until_pods_hold_new_tokens() {
    let running = start();
    create(
        &running,
        "{apiVersion: v1, kind: Node, metadata: {name: cp1}}\n---\n\
         {apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {nodeName: cp1, containers: [{name: main, image: none}]}}",
    );
    let volume = "{.metadata.uid}/volumes/kubernetes.io~projected/{.spec.volumes[0].name}";
    let volume = running
        .run(&format!("{KUBECTL} get pod app -o jsonpath='{volume}'"))
        .exits(0)
        .out;
    let new_token = || {
        running
            .run(&format!("{KUBECTL} create token default"))
            .exits(0)
            .out
    };
    let (file, old_token) = (
        format!("nodes/cp1/var/lib/kubelet/pods/{volume}/token"),
        new_token(),
    );
    put(
        &running,
        &format!("secret generic ci --from-literal token={old_token}"),
    );
    let rotate = format!("{ROTATE} --ca front-proxy --service-account");
    let told = running
        .run(&rotate)
        .exits(1)
        .says("Secret default/ci, key token");
    assert!(
        !told
            .out
            .contains(old_token.trim().rsplit('.').next().unwrap())
    );
    put(
        &running,
        &format!("secret generic ci --from-literal token={}", new_token()),
    );

    // First by time, since the node shows no token; then by the token's header.
    running
        .run(&format!("{rotate} --wait 2s"))
        .exits(1)
        .says("waiting up to 2 s for 1 pod")
        .says("pod default/app");
    running.folder.write(&file, &old_token);
    running
        .run(&format!("{rotate} --wait 2s"))
        .exits(1)
        .says("pod default/app");
    let sign_in = |token: &str| {
        let server =
            format!("--server https://10.88.0.11:6443 --certificate-authority {FILES}/ca.crt");
        running.run(&format!(
            "kubectl {server} --token {} auth whoami",
            token.trim()
        ))
    };
    sign_in(&old_token).exits(0);

    let mut rotation = running
        .command(&format!("{rotate} >out 2>progress"))
        .spawn()
        .unwrap();
    running.await_success("grep -q 'waiting up to' progress");
    let renewed = new_token();
    running.folder.write(&file, &renewed);
    assert!(
        rotation.wait().unwrap().success(),
        "{}",
        running.folder.read("progress")
    );
    sign_in(&renewed).exits(0);
    sign_in(&old_token).exits(1);
}
