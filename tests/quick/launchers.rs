//! Programs are followed through scripts, wrappers and containers, and start only if the real ones would.

use crate::support::*;

const FLAGS: &str = "--listen-client-urls=https://10.88.0.11:2379 --key-file=/certs/server.key --cert-file=/certs/lost.crt";
const COMPOSE: &str = "/etc/etcd/compose.yaml";
const LOST_ON_HOST: &str = "file-missing cp1:/etc/etcd/pki/lost.crt";

/// The errors of a node that has only these files, and etcd's key. `FLAGS` names a certificate that is lost.
fn errors_with(files: &[(&str, &str)]) -> Vec<String> {
    let mut cluster = kubeadm(1, 0);
    let key = cluster.text("cp1", &pki("etcd/server.key"));
    cluster
        .nodes
        .get_mut("cp1")
        .unwrap()
        .retain(|path, _| path == "/etc/hostname");
    cluster.put("cp1", "/certs/server.key", key.clone());
    cluster.put("cp1", "/etc/etcd/pki/server.key", key);
    for (path, text) in files {
        cluster.put("cp1", path, text.replace("FLAGS", FLAGS));
    }
    assert_bundle_agrees(&cluster);
    errors(&cluster)
}

fn unit(command: &str) -> String {
    format!("[Service]\nExecStart={command}\n")
}

#[test]
fn a_wrapper_script_is_followed_with_its_variables_and_arguments() {
    let script = "#!/bin/sh\nset -e\n. /etc/etcd/vars\nexec nice -n 5 \"$BIN/etcd\" \"$@\"\n";
    let files = [
        (ETCD_UNIT, &*unit("/opt/start.sh FLAGS")),
        ("/opt/start.sh", script),
        ("/etc/etcd/vars", "BIN=/usr/bin\n"),
    ];
    assert_eq!(errors_with(&files), ["file-missing cp1:/certs/lost.crt"]);
}

#[test]
fn go_runner_hides_nothing() {
    let mut cluster = kubeadm(1, 0);
    let wrapped =
        "- /go-runner\n    - --log-file=/var/log/api.log\n    - /usr/local/bin/kube-apiserver";
    edit(
        &mut cluster,
        "cp1",
        API_MANIFEST,
        "- kube-apiserver",
        wrapped,
    );
    cluster
        .expire("cp1", &pki("apiserver-etcd-client.crt"))
        .unwrap();
    assert_eq!(
        errors(&cluster),
        [format!("expired cp1:{}", pki("apiserver-etcd-client.crt"))]
    );
}

#[test]
fn docker_mounts_lead_to_the_hosts_files() {
    for mount in [
        "-v /etc/etcd/pki:/certs:ro",
        "--mount type=bind,source=/etc/etcd/pki,destination=/certs",
        "--mount=type=bind,src=/etc/etcd/pki,target=/certs,readonly",
    ] {
        let run = unit(&format!(
            "/usr/bin/docker run --net=host {mount} etcd:v3.5.15 /usr/bin/etcd FLAGS"
        ));
        assert_eq!(errors_with(&[(ETCD_UNIT, &run)]), [LOST_ON_HOST], "{mount}");
    }
}

#[test]
fn compose_fills_in_variables_and_defaults_and_finds_named_volumes() {
    let compose = |volume: &str| {
        format!(
            "services:\n  etcd:\n    image: etcd:v3.5.15\n    command: etcd FLAGS\n    volumes: ['{volume}']\n"
        )
    };
    let with_default = compose("${CERTS:-./pki}:/certs");
    assert_eq!(errors_with(&[(COMPOSE, &with_default)]), [LOST_ON_HOST]);
    let dotenv = ("/etc/etcd/.env", "CERTS=/etc/etcd/pki\n");
    assert_eq!(
        errors_with(&[(COMPOSE, &compose("${CERTS}:/certs")), dotenv]),
        [LOST_ON_HOST]
    );

    let named = compose("certs:/certs") + "volumes:\n  certs: {}\n";
    let key = ("/var/lib/docker/volumes/etcd_certs/_data/server.key", "");
    let lost = "file-missing cp1:/var/lib/docker/volumes/etcd_certs/_data/lost.crt".to_string();
    assert!(errors_with(&[(COMPOSE, &named), key]).contains(&lost));
}

#[test]
fn a_flow_list_may_run_over_lines_at_any_indentation() {
    let manifest = "apiVersion: v1\nkind: Pod\nmetadata: {name: etcd}\nspec:\n  containers:\n  - name: etcd\n    \
                    command: [\n  sh, -c,\n\"exec etcd FLAGS\"\n]\n    volumeMounts: [{name: v, mountPath: /certs}]\n  \
                    volumes: [{name: v, hostPath: {path: /etc/etcd/pki}}]\n";
    assert_eq!(errors_with(&[(ETCD_MANIFEST, manifest)]), [LOST_ON_HOST]);
}

#[test]
fn a_value_after_a_switch_stops_etcd() {
    let mut cluster = kubeadm(1, 0);
    edit(
        &mut cluster,
        "cp1",
        ETCD_MANIFEST,
        "--client-cert-auth=true",
        "--client-cert-auth\n    - \"true\"",
    );
    assert_eq!(
        errors(&cluster),
        [format!("config-conflict cp1:{ETCD_MANIFEST}")]
    );
}

#[test]
fn the_old_ca_flag_counts_only_where_etcd_still_has_it() {
    for (tag, is_refused) in [("v3.3.27", false), ("v3.4.0", true)] {
        let flags = "FLAGS --ca-file=/certs/lost.crt";
        let run = unit(&format!(
            "/usr/bin/docker run -v /etc/etcd/pki:/certs etcd:{tag} /usr/bin/etcd {flags}"
        ));
        let refusal = format!("config-conflict cp1:{ETCD_UNIT}");
        assert_eq!(
            errors_with(&[(ETCD_UNIT, &run)]).contains(&refusal),
            is_refused,
            "{tag}"
        );
    }
}

#[test]
fn the_kubelets_last_drop_in_wins_and_only_conf_files_count() {
    let mut cluster = kubeadm(1, 1);
    let start = "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf \
                 --config=/var/lib/kubelet/config.yaml --config-dir=/etc/k.d\n";
    cluster.put("w1", "/etc/systemd/system/kubelet.service.d/90.conf", start);
    for name in ["10.conf", "20.conf", "30.yaml"] {
        let text = format!(
            "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n\
             authentication: {{x509: {{clientCAFile: /{name}.crt}}}}\n"
        );
        cluster.put("w1", &format!("/etc/k.d/{name}"), text);
    }
    assert_eq!(errors(&cluster), ["file-missing w1:/etc/k.d/20.conf"]);
}
