//! Kubernetes objects from dumps and charts. `tests/real/objects.rs` holds the same faults against an API server.

use pki_core::Severity::{Error, Info, Warning};
use pki_core::{CheckOptions, LinkKind, RenewOptions, Report, Template, Time, Verdict};
use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::*;

const NONE: [&str; 0] = [];
const WHOLE_NAMES: [&str; 2] = ["*.peers.db.svc", "*.peers.db.svc.cluster.local"];

fn with_webhook(fault: &str) -> Apps {
    let mut apps = Apps::at(Time::now());
    apps.add_webhook(fault);
    apps
}

fn with_etcd(names: &[&str]) -> Apps {
    let mut apps = Apps::at(Time::now());
    apps.add_etcd("db", names);
    apps
}

fn verdicts(report: &Report, kind: LinkKind) -> Vec<Verdict> {
    report
        .links
        .iter()
        .filter(|link| link.kind == kind)
        .map(|link| link.verdict)
        .collect()
}

fn beside(apps: &Apps, cluster: &Sample) -> Report {
    pki_core::check(
        &apps.read_with(cluster.sources()),
        &CheckOptions::at(apps.now),
    )
    .unwrap()
}

#[test]
fn each_fault_of_a_webhook_has_one_cause_and_a_repair_mends_it() {
    for (fault, expected) in WEBHOOK_FAULTS {
        let apps = with_webhook(fault);
        let report = apps.report();
        let errors = report
            .findings
            .iter()
            .filter(|finding| finding.severity == Error);
        let found: Vec<_> = errors
            .map(|it| (it.rule.id(), &*it.object.as_ref().unwrap().kind))
            .collect();
        assert_eq!(found, Vec::from_iter(expected), "{fault}");

        let plan = apps.repair();
        assert_eq!(plan.is_empty(), expected.is_none(), "{fault}");
        let after = pki_core::check(plan.snapshot_after(), &CheckOptions::at(apps.now)).unwrap();
        assert_eq!(
            verdicts(&after, LinkKind::Webhook),
            [Verdict::Ok],
            "{fault}"
        );
    }
}

#[test]
fn a_leaf_is_reissued_under_a_ca_of_its_own_namespace_and_of_no_other() {
    let leaf = "Secret expired/webhook-tls, tls.crt";
    let bundle = "ValidatingWebhookConfiguration expired, caBundle of pods.expired.example";
    for (namespace, changed) in [
        ("expired", &[leaf][..]),
        (
            "other",
            &[bundle, "Secret expired/webhook-tls, ca.crt", leaf],
        ),
    ] {
        let mut apps = Apps::at(Time::now());
        let ca = apps.add_webhook("expired");
        apps.add_ca_secret(namespace, &ca);
        assert_eq!(changed_keys(&apps.repair()), changed);
    }
}

#[test]
fn a_new_ca_goes_into_every_bundle_before_the_secret_changes() {
    let mut apps = with_webhook("expired");
    apps.add_other_callers("expired");
    let plan = apps.repair();
    let kinds: Vec<_> = plan
        .changes()
        .iter()
        .map(|change| &*change.object.as_ref().unwrap().kind)
        .collect();
    assert_eq!(
        kinds,
        [
            WEBHOOK,
            "CustomResourceDefinition",
            "APIService",
            "Secret",
            "Secret"
        ]
    );
    assert_eq!(plan.restarts()[0].component, "Deployment expired/webhook");
}

#[test]
fn the_secret_is_found_however_the_container_is_told() {
    let ways = [
        (json!({"args": ["--webhook-cert-dir", "/certs"]}), None),
        (
            json!({"args": ["-tlsCertFile=/certs/tls.crt", "--client-ca-file=/certs/ca.crt"]}),
            None,
        ),
        (
            json!({"args": [], "env": [{"name": "TLS_CERT", "value": "/certs/tls.crt"}]}),
            None,
        ),
        (
            json!({"args": ["--cert=$(DIR)/tls.crt"], "env": [{"name": "DIR", "value": "/certs"}]}),
            None,
        ),
        (json!({"args": []}), None),
        (
            json!({"args": [], "volumeMounts": [{"name": "certs", "mountPath": "/tmp/k8s-webhook-server/serving-certs"}]}),
            None,
        ),
        (
            json!({"args": ["--tlsSecretName=webhook-tls"], "volumeMounts": []}),
            None,
        ),
        (
            json!({"args": ["--cert-file=/certs/a/cert.pem", "--key-file=/certs/a/key.pem"]}),
            Some(
                json!({"name": "certs", "projected": {"sources": [{"secret": {"name": "webhook-tls", "items": [
                    {"key": "tls.crt", "path": "a/cert.pem"}, {"key": "tls.key", "path": "a/key.pem"},
                ]}}]}}),
            ),
        ),
    ];
    for (fields, volume) in ways {
        let mut apps = with_webhook("expired");
        let spec = apps.pod_spec("Deployment", "webhook");
        for (name, value) in fields.as_object().unwrap() {
            spec["containers"][0][name] = value.clone();
        }
        if let Some(volume) = volume {
            spec["volumes"][0] = volume;
        }
        assert_eq!(
            at_objects(&apps.report(), Error),
            ["expired Secret expired/webhook-tls, tls.crt"],
            "{fields}"
        );
    }
}

#[test]
fn a_server_whose_certificate_is_in_no_secret_is_unknown() {
    let mut apps = with_webhook("old-bundle");
    apps.pod_spec("Deployment", "webhook")["volumes"][0] = json!({"name": "certs", "emptyDir": {}});
    let report = apps.report();
    assert_eq!(verdicts(&report, LinkKind::Webhook), [Verdict::Unknown]);
    assert!(report.links[0].missing.as_ref().unwrap().contains("--live"));
    assert!(apps.repair().is_empty());
}

#[test]
fn what_a_controller_would_undo_is_left_to_it() {
    for (fault, kind, name, mark, advice) in [
        (
            "expired",
            "Secret",
            "webhook-tls",
            "cert-manager.io/certificate-name",
            "cmctl renew -n expired 'a b'",
        ),
        (
            "expired",
            WEBHOOK,
            "expired",
            "cert-manager.io/inject-ca-from",
            "cainjector",
        ),
        (
            "old-bundle",
            WEBHOOK,
            "old-bundle",
            "istio.io/rev",
            "app=istiod",
        ),
        (
            "expired",
            "Secret",
            "webhook-tls",
            "cert.kyverno.io/managed-by",
            "delete secret webhook-tls",
        ),
        (
            "expired",
            "Secret",
            "webhook-tls",
            "gatekeeper.sh/system",
            "gatekeeper-controller-manager",
        ),
        (
            "expired",
            "Secret",
            "webhook-tls",
            "kamaji.clastix.io/project",
            "annotate --overwrite",
        ),
        (
            "old-bundle",
            WEBHOOK,
            "old-bundle",
            "cert-manager.io/inject-apiserver-ca=true",
            "copies the API server's CA",
        ),
    ] {
        let mut apps = with_webhook(fault);
        let (key, value) = mark.split_once('=').unwrap_or((mark, "a b"));
        apps.object(kind, name)["metadata"]["annotations"][key] = value.into();
        let plan = apps.repair();
        assert!(plan.is_empty(), "{mark}");
        assert!(
            plan.remaining()[0].fix.contains(advice),
            "{}",
            plan.remaining()[0].fix
        );
    }
}

#[test]
fn what_helm_would_undo_is_mended_with_a_word_on_making_it_last() {
    let mut apps = with_webhook("old-bundle");
    apps.object(WEBHOOK, "old-bundle")["metadata"]["annotations"]["meta.helm.sh/release-name"] =
        "shop".into();
    let plan = apps.repair();
    assert_eq!(plan.changes().len(), 1);
    assert!(
        plan.notes()
            .iter()
            .any(|note| note.starts_with("Helm may put the old"))
    );
}

#[test]
fn a_chart_is_judged_as_far_as_it_goes() {
    let render = |apps: &Apps, kept: fn(&Value) -> bool| {
        let mut text = String::new();
        for mut object in apps
            .objects
            .items
            .iter()
            .filter(|object| kept(object))
            .cloned()
        {
            object["metadata"] = json!({"name": object["metadata"]["name"]});
            text += &format!("---\n# Source: chart/templates/all.yaml\n{object}\n");
        }
        let folder = Folder::empty();
        folder.write("chart.yaml", text);
        folder.run("kubepki check - <chart.yaml")
    };
    render(&with_webhook("sound"), |_| true)
        .exits(0)
        .says("1 connection: 1 ok");
    render(&with_webhook("no-bundle"), |_| true)
        .exits(0)
        .says("1 unknown");
    render(&with_webhook("placeholder"), |_| true)
        .exits(0)
        .says("1 unknown");
    render(&with_webhook("sound"), |it| it["kind"] != "Secret")
        .exits(0)
        .says("1 unknown");
    render(&with_webhook("whole-name"), |_| true)
        .exits(1)
        .says("Correct it in the chart");
}

#[test]
fn must_gather_and_velero_are_read_as_folders_and_archives() {
    let mut apps = with_webhook("old-bundle");
    let folder = Folder::empty();
    let write_all = |apps: &Apps, place: fn(&str, &str) -> String| {
        for object in &apps.objects.items {
            let resource = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
            folder.write(
                &place(
                    &resource,
                    object["metadata"]["namespace"].as_str().unwrap_or(""),
                ),
                object.to_string(),
            );
        }
    };
    write_all(&apps, |resource, namespace| match namespace {
        "" => format!("velero/resources/{resource}/cluster/a.json"),
        _ => format!("velero/resources/{resource}/namespaces/{namespace}/a.json"),
    });
    apps.objects
        .put("Secret", "webhook-tls", "tls.key", "227 bytes long")
        .unwrap();
    write_all(&apps, |resource, namespace| match namespace {
        "" => format!("gather/image/cluster-scoped-resources/group/{resource}/a.yaml"),
        _ => format!("gather/image/namespaces/{namespace}/core/{resource}.yaml"),
    });
    folder.write("velero/metadata/version", "1.1.0");
    folder.write("gather/timestamp", "2026-01-01");
    folder
        .run("tar czf backup.tar.gz -C velero . && tar czf gather.tar.gz gather")
        .exits(0);
    for source in ["velero", "backup.tar.gz", "gather", "gather.tar.gz"] {
        let report = folder
            .run(&format!("kubepki check {source} --format json"))
            .exits(1)
            .json();
        let rules: Vec<_> = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["rule"])
            .collect();
        assert_eq!(rules, ["ca-mismatch"], "{source}");
    }
}

#[test]
fn a_dump_is_never_changed_and_the_fix_names_the_cluster() {
    let folder = Folder::of(&kubeadm(1, 0));
    folder.write("dump.json", with_webhook("old-bundle").objects.to_json());
    folder
        .run("kubepki check dump.json nodes")
        .exits(1)
        .says("kubepki repair nodes k8s://");
    folder
        .run("kubepki repair dump.json")
        .exits(1)
        .says("give k8s:// in place of the copy");
    folder
        .run("kubepki repair dump.json --apply")
        .exits(2)
        .says("give k8s://");
    folder
        .run("kubepki repair dump.json --export out")
        .exits(2)
        .says("--export is for the files of nodes");
    folder.write("cut.json", &folder.read("dump.json")[..900]);
    folder
        .run("kubepki check cut.json")
        .exits(2)
        .says("cut.json")
        .says("line");
    folder
        .run("echo '{}' | kubepki check -")
        .exits(2)
        .says("has no certificate, webhook");
}

#[test]
fn no_secret_reaches_any_output_and_a_bundle_agrees() {
    let mut apps = with_webhook("wrong-key");
    apps.add_etcd("db", &WHOLE_NAMES[..1]);
    apps.objects
        .put("Secret", "webhook-tls", "password", "hush-hush-hush")
        .unwrap();
    apps.pod_spec("StatefulSet", "etcd")["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "ETCD_ROOT_PASSWORD", "value": "hush-hush-hush"}));
    let folder = Folder::empty();
    folder.write("dump.json", apps.objects.to_json());
    let mut printed = collected(&folder, "dump.json");
    for format in [
        "text",
        "json",
        "html",
        "markdown",
        "dot",
        "prometheus",
        "sarif",
        "junit",
    ] {
        printed += &folder
            .run(&format!("kubepki check dump.json --format {format}"))
            .exits(1)
            .out;
    }
    printed += &folder.run("kubepki list dump.json; kubepki repair dump.json; kubepki repair dump.json --format json").out;
    let key = apps.object("Secret", "webhook-tls")["data"]["tls.key"]
        .as_str()
        .unwrap()
        .to_string();
    for secret in [
        "hush-hush",
        &encoded("hush-hush-hush")[..12],
        "PRIVATE KEY",
        &key[60..120],
    ] {
        assert!(!printed.contains(secret), "{secret}");
    }
}

#[test]
fn etcd_in_pods_needs_the_whole_name_for_its_listener() {
    assert_eq!(
        verdicts(&with_etcd(&WHOLE_NAMES).report(), LinkKind::EtcdPeer),
        [Verdict::Ok; 6]
    );
    for (names, rule) in [
        (&WHOLE_NAMES[..1], "peer-ip-not-in-san"),
        (&WHOLE_NAMES[1..], "san-missing"),
    ] {
        let apps = with_etcd(names);
        assert_eq!(
            at_objects(&apps.report(), Error),
            [format!("{rule} Secret db/etcd-tls, tls.crt")]
        );
        let plan = apps.repair();
        assert_eq!(changed_keys(&plan), ["Secret db/etcd-tls, tls.crt"]);
        assert_eq!(plan.heals().len(), 6);
        assert!(
            plan.restarts().is_empty(),
            "etcd loads its certificate by itself"
        );
    }
}

#[test]
fn etcd_is_found_behind_a_shell_and_in_variables() {
    let mut apps = with_etcd(&WHOLE_NAMES[..1]);
    let container = apps.pod_spec("StatefulSet", "etcd")["containers"][0].clone();
    let words: Vec<&str> = container["command"]
        .as_array()
        .unwrap()
        .iter()
        .map(|word| word.as_str().unwrap())
        .collect();

    let mut in_shell = container.clone();
    in_shell["command"] = json!([
        "/bin/bash",
        "-c",
        format!(
            "set -e\nexec {}",
            words.join(" \\\n").replace("$(POD)", "${HOSTNAME}")
        )
    ]);
    let mut in_variables = container.clone();
    in_variables["command"] = json!(["/scripts/setup.sh"]);
    for (flag, value) in words[1..]
        .iter()
        .map(|word| word[2..].split_once('=').unwrap())
    {
        let name = format!("ETCD_{}", flag.replace('-', "_").to_uppercase());
        in_variables["env"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": name, "value": value}));
    }
    for container in [in_shell, in_variables] {
        apps.pod_spec("StatefulSet", "etcd")["containers"][0] = container;
        assert_eq!(
            verdicts(&apps.report(), LinkKind::EtcdPeer),
            [Verdict::Fails; 6]
        );
    }
}

#[test]
fn etcd_that_would_never_see_its_secret_change_is_restarted() {
    let mut apps = with_etcd(&WHOLE_NAMES[..1]);
    let mounts = &mut apps.pod_spec("StatefulSet", "etcd")["containers"][0]["volumeMounts"];
    mounts
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "certs", "mountPath": "/certs/tls.crt", "subPath": "tls.crt"}));
    assert_eq!(apps.repair().restarts()[0].component, "StatefulSet db/etcd");

    apps.pod_spec("StatefulSet", "etcd")["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "data", "emptyDir": {}}));
    let plan = apps.repair();
    assert!(plan.restarts().is_empty());
    assert!(
        plan.notes()
            .iter()
            .any(|note| note.contains("may then lose its data"))
    );
}

#[test]
fn a_hosted_api_server_is_judged_against_its_etcd() {
    let mut apps = Apps::at(Time::now());
    let cluster = kubeadm(1, 0);
    let mut stale = cluster.clone();
    stale
        .estrange("cp1", &pki("apiserver-etcd-client.crt"))
        .unwrap();
    for (nodes, errors) in [
        (&cluster, &[][..]),
        (
            &stale,
            &["unknown-authority Secret tenant/certs, apiserver-etcd-client.crt"],
        ),
    ] {
        let mut data = json!({});
        let mut items = Vec::new();
        for path in nodes.nodes["cp1"]
            .keys()
            .filter_map(|path| path.strip_prefix("/etc/kubernetes/pki/"))
        {
            data[path.replace('/', "-")] = encoded(&nodes.text("cp1", &pki(path))).into();
            items.push(json!({"key": path.replace('/', "-"), "path": path}));
        }
        let container = |name: &str, manifest| {
            let text = nodes.text("cp1", manifest);
            let command: Vec<_> = text
                .lines()
                .filter_map(|line| line.strip_prefix("    - "))
                .filter(|word| !word.starts_with('{'))
                .collect();
            json!({"name": name, "image": name, "command": command, "volumeMounts": [{"name": "certs", "mountPath": PKI}]})
        };
        let pod = json!({
            "containers": [container("etcd", ETCD_MANIFEST), container("kube-apiserver", API_MANIFEST)],
            "volumes": [{"name": "certs", "secret": {"secretName": "certs", "items": items}}],
        });
        apps.objects
            .add("v1", "Secret", "tenant", "certs", json!({"data": data}));
        apps.objects.add(
            "apps/v1",
            "Deployment",
            "tenant",
            "plane",
            json!({"spec": {"template": {"spec": pod}}}),
        );
        let report = apps.report();
        assert_eq!(at_objects(&report, Error), errors);
        assert_eq!(verdicts(&report, LinkKind::FrontProxy), [Verdict::Ok]);
    }
}

#[test]
fn the_clusters_copies_are_held_against_its_nodes() {
    let cluster = kubeadm(1, 0);
    let ca = cluster.text("cp1", &pki("ca.crt"));
    let other = kubeadm(1, 0).text("cp1", &pki("ca.crt"));
    let proxy = "extension-apiserver-authentication";
    let kube_proxy = "clusters:\n- cluster: {server: 'https://old.test:6443'}\n";
    for (name, key, value, rule) in [
        ("kube-root-ca.crt", "ca.crt", &*other, "ca-mismatch"),
        (proxy, "requestheader-client-ca-file", &other, "ca-mismatch"),
        (
            proxy,
            "requestheader-allowed-names",
            r#"["other"]"#,
            "name-not-allowed",
        ),
        ("kube-proxy", "kubeconfig.conf", kube_proxy, "san-missing"),
    ] {
        let mut apps = with_webhook("sound");
        apps.add_other_callers("sound");
        apps.add_copies(&cluster, &ca);
        apps.objects
            .add("v1", "ConfigMap", "kube-system", "kube-proxy", json!({}));
        assert_eq!(at_objects(&beside(&apps, &cluster), Error), NONE);
        apps.objects.put("ConfigMap", name, key, value).unwrap();
        assert_eq!(
            at_objects(&beside(&apps, &cluster), Error),
            [format!("{rule} ConfigMap kube-system/{name}, {key}")]
        );
    }
}

#[test]
fn a_stale_cluster_info_is_found_and_mended_without_any_node() {
    let mut apps = Apps::at(Time::now());
    apps.add_copies(&kubeadm(1, 0), &kubeadm(1, 0).text("cp1", &pki("ca.crt")));
    assert_eq!(
        at_objects(&apps.report(), Error),
        ["ca-mismatch ConfigMap kube-public/cluster-info, kubeconfig"]
    );
    let plan = apps.repair();
    assert_eq!(
        changed_keys(&plan),
        ["ConfigMap kube-public/cluster-info, kubeconfig"]
    );
    assert!(plan.remaining().is_empty());
}

#[test]
fn a_new_name_goes_into_kubeadm_config_unless_that_is_of_another_cluster() {
    let (cluster, other) = (kubeadm(1, 0), kubeadm(1, 0));
    let mut apps = Apps::at(Time::now());
    apps.add_copies(&cluster, &cluster.text("cp1", &pki("ca.crt")));
    let mut options = RenewOptions::at(apps.now);
    options.add_names = vec!["api.test".into()];
    let renew =
        |nodes: &Sample| pki_core::renew(&apps.read_with(nodes.sources()), &options).unwrap();
    assert_eq!(
        changed_keys(&renew(&cluster)),
        ["ConfigMap kube-system/kubeadm-config, ClusterConfiguration"]
    );
    assert_eq!(changed_keys(&renew(&other)), NONE);
    assert_eq!(
        at_objects(&beside(&apps, &other), Warning),
        ["several-clusters dump"]
    );
}

#[test]
fn metrics_server_cannot_verify_a_kubelet_that_signed_for_itself() {
    let mut cluster = kubeadm(1, 0);
    let (own_ca, _) = cluster.new_authority("cp1-ca@1").unwrap();
    let (cert, key) = cluster
        .leaf(
            &own_ca,
            ("cp1@1", &[]),
            &[pki_core::Usage::Server],
            &["cp1"],
        )
        .unwrap();
    cluster.put_pair("cp1", "/var/lib/kubelet/pki/kubelet.crt", &cert, &key);
    for (flag, verdict) in [
        ("--metric-resolution=15s", Verdict::Fails),
        ("--kubelet-insecure-tls", Verdict::Ok),
    ] {
        let mut apps = Apps::at(cluster.now);
        let container = json!({"image": "registry.example/metrics-server:v0.8.0", "args": ["--kubelet-preferred-address-types=InternalIP", flag]});
        let spec = json!({"template": {"spec": {"containers": [container]}}});
        apps.objects.add(
            "apps/v1",
            "Deployment",
            "kube-system",
            "metrics-server",
            json!({"spec": spec}),
        );
        let report = beside(&apps, &cluster);
        let link = report
            .links
            .iter()
            .find(|link| link.client.name == "metrics-server")
            .unwrap();
        assert_eq!(link.verdict, verdict);
        assert!(
            apps.report()
                .not_judged
                .iter()
                .any(|it| it.reason.contains("kubelets"))
        );
    }
}

#[test]
fn a_legacy_token_of_a_retired_key_is_a_warning() {
    let cluster = kubeadm(1, 0);
    let mut apps = Apps::at(cluster.now);
    apps.add_copies(&cluster, &cluster.text("cp1", &pki("ca.crt")));
    let token = format!(
        "{}.e30.c2ln",
        encoded(r#"{"kid":"old" }"#).trim_end_matches('=')
    );
    let secret =
        json!({"type": "kubernetes.io/service-account-token", "data": {"token": encoded(&token)}});
    apps.objects.add("v1", "Secret", "ci", "deployer", secret);
    assert_eq!(
        at_objects(&beside(&apps, &cluster), Warning),
        ["sa-key-mismatch Secret ci/deployer, token"]
    );
}

#[test]
fn ingresses_and_gateways_need_a_certificate_for_their_hosts() {
    let mut apps = Apps::at(Time::now());
    let (ca, _) = apps.new_ca("web-ca");
    let pair = apps.pair(&ca, &["a.test"]);
    let listener = |host| json!({"hostname": host, "port": 443, "tls": {"certificateRefs": [{"name": "site"}]}});
    for namespace in ["ingress", "gateway"] {
        apps.objects
            .add_tls_secret(namespace, "site", ca.certificate(), &pair);
    }
    let spec = json!({"tls": [{"secretName": "site", "hosts": ["a.test", "b.test"]}]});
    apps.objects.add(
        "networking.k8s.io/v1",
        "Ingress",
        "ingress",
        "web",
        json!({"spec": spec}),
    );
    let spec = json!({"listeners": [listener("a.test"), listener("b.test")]});
    apps.objects.add(
        "gateway.networking.k8s.io/v1",
        "Gateway",
        "gateway",
        "web",
        json!({"spec": spec}),
    );
    let report = apps.report();
    assert_eq!(
        at_objects(&report, Error),
        [
            "san-missing Secret gateway/site, tls.crt",
            "san-missing Secret ingress/site, tls.crt"
        ]
    );
    assert_eq!(report.count_links(Verdict::Fails), 2);
}

#[test]
fn a_secret_that_nothing_uses_is_never_an_error() {
    let mut apps = Apps::at(Time::now());
    let (ca, _) = apps.new_ca("web-ca");
    let (cert, key) = apps.pair(&ca, &["a.test"]);
    let ended = ca
        .issue(
            &Template::renewing(&cert, apps.now.plus_days(-99), 9),
            key.public_key(),
        )
        .unwrap();
    apps.objects
        .add_tls_secret("shop", "webhook-tls", ca.certificate(), &(ended, key));
    let expected = ["expired Secret shop/webhook-tls, tls.crt"];
    assert_eq!(at_objects(&apps.report(), Info), expected);
    apps.objects.add_server("shop");
    assert_eq!(at_objects(&apps.report(), Warning), expected);
}

#[test]
fn a_leaf_that_cert_managers_renewed_ca_did_not_sign_is_a_warning() {
    let mut apps = with_webhook("sound");
    apps.object("Secret", "webhook-tls")["metadata"]["annotations"] = json!({"cert-manager.io/issuer-name": "own", "cert-manager.io/certificate-name": "serving"});
    let renewed = apps.new_ca("app-ca");
    apps.add_ca_secret("sound", &renewed);
    apps.objects.add(
        "cert-manager.io/v1",
        "Issuer",
        "sound",
        "own",
        json!({"spec": {"ca": {"secretName": "ca"}}}),
    );
    let report = apps.report();
    assert_eq!(
        at_objects(&report, Warning),
        ["unknown-authority Secret sound/webhook-tls, tls.crt"]
    );
    assert!(
        report.findings[0]
            .fix
            .contains("cmctl renew -n sound serving")
    );
}

#[test]
fn a_mounted_leaf_of_the_bundles_ca_is_judged_whatever_its_name() {
    let mut apps = Apps::at(Time::now());
    let (ca, _) = apps.add_webhook("sound");
    let pair = apps.pair(&ca, &["other.test"]);
    apps.objects
        .add_tls_secret("sound", "webhook-tls", ca.certificate(), &pair);
    apps.pod_spec("Deployment", "webhook")["containers"][0]["args"] = json!([]);
    assert_eq!(
        at_objects(&apps.report(), Error),
        ["san-missing Secret sound/webhook-tls, tls.crt"]
    );
}

#[test]
fn a_bundle_is_held_against_the_secret_that_it_is_injected_from() {
    for (fault, warnings) in [("sound", 0), ("old-bundle", 1)] {
        let mut apps = Apps::at(Time::now());
        let ca = apps.add_webhook(fault);
        apps.add_ca_secret(fault, &ca);
        apps.pod_spec("Deployment", "webhook")["volumes"] = json!([]);
        apps.object(WEBHOOK, fault)["metadata"]["annotations"]["cert-manager.io/inject-ca-from-secret"] =
            format!("{fault}/ca").into();
        assert_eq!(apps.report().count_findings(Warning), warnings);

        apps.object("Secret", "ca")["metadata"]["labels"]["app.kubernetes.io/managed-by"] =
            "cert-manager-webhook".into();
        apps.now = apps.now.plus_days(4000);
        assert_eq!(
            apps.report().findings[0].fix.contains("delete secret ca`"),
            fault == "sound"
        );
    }
}

#[test]
fn an_etcd_is_not_dialled_as_localhost_from_outside_and_its_clients_are_listed() {
    let mut apps = with_etcd(&WHOLE_NAMES);
    let command = apps.pod_spec("StatefulSet", "etcd")["containers"][0]["command"]
        .as_array_mut()
        .unwrap();
    command.extend(
        [
            "--listen-client-urls=https://0.0.0.0:2379",
            "--advertise-client-urls=https://localhost:2379",
        ]
        .map(Value::from),
    );
    command.extend(["--cert-file=/certs/tls.crt", "--key-file=/certs/tls.key"].map(Value::from));
    assert_eq!(apps.report().findings.len(), 0);
    assert_eq!(
        verdicts(&apps.report(), LinkKind::EtcdClient),
        [Verdict::Unknown; 3]
    );
    apps.now = apps.now.plus_days(400);
    assert_eq!(
        verdicts(&apps.report(), LinkKind::EtcdClient),
        [Verdict::Fails; 3]
    );
}
