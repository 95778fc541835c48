//! Webhooks and aggregated APIs, as a real API server calls them. No kubelet runs, so one program serves for all pods.

use std::collections::BTreeMap;

use pki_core::{KeyAlgorithm, Time};
use serde_json::{Value, json};

use crate::kubernetes::KUBECTL;
use crate::running::Running;
use crate::support::objects::*;
use crate::support::*;

const AS_ADMIN: &str = "KUBECONFIG=nodes/cp1/etc/kubernetes/super-admin.conf";
const CALLERS: [&str; 3] = [WEBHOOK, "CustomResourceDefinition", "APIService"];

struct Cluster {
    running: Running,
    namespaces: Vec<&'static str>,
}

impl Cluster {
    /// With a webhook, a conversion webhook and an aggregated API for each fault.
    fn start(faults: &[&'static str]) -> Cluster {
        let judge = Folder::with_judge(NEW_GO);
        let nodes = Sample::kubeadm(
            Time::now(),
            KeyAlgorithm::EcdsaP256,
            "10.88.0.",
            "10.88.0.11",
            1,
            0,
        )
        .unwrap();
        let running = Running::start(&nodes, "etcd kube-apiserver");
        let mut apps = Apps::at(nodes.now);
        for fault in faults {
            apps.objects.add("v1", "Namespace", "", fault, json!({}));
            apps.add_webhook(fault);
            apps.object(WEBHOOK, fault)["webhooks"][0]["rules"][0]["resources"][0] =
                "configmaps".into();
            apps.add_other_callers(fault);
            let slice = json!({"addressType": "IPv4", "endpoints": [{"addresses": ["10.88.0.11"]}], "ports": [{"name": "", "port": 443}]});
            apps.objects.add(
                "discovery.k8s.io/v1",
                "EndpointSlice",
                fault,
                "webhook",
                slice,
            );
            apps.object("EndpointSlice", "webhook")["metadata"]["labels"]["kubernetes.io/service-name"] =
                "webhook".into();
        }
        running.folder.write("objects.json", apps.objects.to_json());
        running.await_success(&format!("{KUBECTL} get --raw /readyz"));
        let home = running.folder.path("").display().to_string();
        running
            .run(&format!(
                "{KUBECTL} create --validate=false -f objects.json && cp {} .",
                judge.path("judge").display()
            ))
            .exits(0);
        let cluster = Cluster {
            running,
            namespaces: faults.into(),
        };
        cluster.restart_pods();
        let serve = format!(
            "ip route add local 10.96.0.0/12 dev lo; {home}judge serve {home}served >/dev/null 2>&1 &"
        );
        cluster.running.run(&format!("on cp1 '{serve}'")).exits(0);
        cluster
    }

    fn kubepki(&self, arguments: &str) -> Run {
        self.running.run(&format!("{AS_ADMIN} kubepki {arguments}"))
    }

    fn kubectl(&self, arguments: &str) -> Run {
        self.running.run(&format!("{KUBECTL} {arguments}"))
    }

    /// Hands the server what each Secret holds now.
    fn restart_pods(&self) {
        let each = r#"{{range .items}}{{index .data "tls.crt" | base64decode}}{{index .data "tls.key" | base64decode}}@{{.metadata.namespace}}@{{end}}"#;
        let printed = self
            .kubectl(&format!(
                "get secrets -A --field-selector metadata.name=webhook-tls -o go-template='{each}'"
            ))
            .exits(0)
            .out;
        for pair in printed.split('@').collect::<Vec<_>>().chunks_exact(2) {
            self.running
                .folder
                .write(&format!("served/{}.pem", pair[1]), pair[0]);
        }
    }

    fn call_works(&self, kind: &str, namespace: &str) -> bool {
        let (url, body) = match kind {
            WEBHOOK => (
                format!("/api/v1/namespaces/{namespace}/configmaps"),
                json!({"apiVersion": "v1", "kind": "ConfigMap"}),
            ),
            "APIService" => {
                return self
                    .kubectl(&format!("get --raw /apis/api.{namespace}.example/v1"))
                    .code
                    == 0;
            }
            _ => (
                format!("/apis/{namespace}.example/v2/things"),
                json!({"apiVersion": format!("{namespace}.example/v2"), "kind": "Thing"}),
            ),
        };
        let body = json!({"apiVersion": body["apiVersion"], "kind": body["kind"], "metadata": {"generateName": "try-"}});
        self.running.folder.write("body.json", body.to_string());
        self.kubectl(&format!("create --raw {url} -f body.json"))
            .code
            == 0
    }

    /// Whether each caller's call works, by its kind and the namespace that it leads to.
    fn verdicts(report: &Value) -> BTreeMap<(String, String), bool> {
        let mut verdicts = BTreeMap::new();
        for link in report["links"].as_array().unwrap() {
            let text = |value: &Value| value.as_str().unwrap().to_string();
            let caller = (
                text(&link["client"]["object"]["kind"]),
                text(&link["server"]["object"]["namespace"]),
            );
            assert_ne!(link["verdict"], "unknown", "{link}");
            verdicts.insert(caller, link["verdict"] == "ok");
        }
        verdicts
    }

    /// Returns how many calls work.
    fn assert_verdicts_hold(&self) -> usize {
        let verdicts = Cluster::verdicts(&self.kubepki("check k8s:// --format json").json());
        assert_eq!(verdicts.len(), CALLERS.len() * self.namespaces.len());
        // The API server takes a moment to learn of a change, so the calls that work are awaited first.
        for works in [true, false] {
            for ((kind, namespace), _) in verdicts.iter().filter(|(_, verdict)| **verdict == works)
            {
                eventually(&format!("{kind} of {namespace} works: {works}"), || {
                    self.call_works(kind, namespace) == works
                });
            }
        }
        verdicts.values().filter(|works| **works).count()
    }

    /// All that a repair may write, without what every write changes.
    fn values(&self) -> String {
        let fields = "{.metadata.name}{.metadata.annotations}{.data}{.webhooks}{.spec}";
        let kinds = "secrets,validatingwebhookconfigurations,crds,apiservices";
        self.kubectl(&format!(
            "get {kinds} -A -o jsonpath='{{range .items[*]}}{fields}{{end}}'"
        ))
        .exits(0)
        .out
    }

    /// Writes the kubeconfig `reader.conf`, for the shipped service account.
    fn install_roles(&self) {
        self.kubectl(&format!(
            "apply --validate=false -f {PROJECT}/deploy/rbac.yaml -f {PROJECT}/deploy/cronjob.yaml"
        ))
        .exits(0);
        let token = self
            .kubectl("-n kube-system create token kubepki")
            .exits(0)
            .out;
        let cluster = json!({"server": "https://10.88.0.11:6443", "certificate-authority": format!("nodes/cp1{PKI}/ca.crt")});
        let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": ["token.json"], "interactiveMode": "Never"});
        let config = json!({
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"exec": plugin}}],
            "contexts": [{"name": "reader", "context": {"cluster": "c", "user": "u"}}],
        });
        let credential = json!({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "status": {"token": token.trim()}});
        self.running
            .folder
            .write("token.json", credential.to_string());
        self.running.folder.write("reader.conf", config.to_string());
    }
}

#[test]
fn verdicts_agree_with_the_api_server_before_and_after_a_repair() {
    let faults = WEBHOOK_FAULTS.map(|(fault, _)| fault);
    let cluster = Cluster::start(&faults);
    assert_eq!(cluster.assert_verdicts_hold(), 12);
    let kinds = "services,deployments,secrets,validatingwebhookconfigurations,apiservices,crds";
    let of_api = Cluster::verdicts(&cluster.kubepki("check k8s:// --format json").json());
    for format in ["yaml", "json"] {
        let of_dump = cluster
            .kubectl(&format!(
                "get {kinds} -A -o {format} | kubepki check - --format json"
            ))
            .exits(1);
        assert_eq!(Cluster::verdicts(&of_dump.json()), of_api);
    }

    cluster.kubepki("repair k8s:// --apply").exits(0);
    cluster.restart_pods();
    assert_eq!(cluster.assert_verdicts_hold(), 39);
    cluster
        .kubepki("repair k8s:// --apply")
        .exits(0)
        .says("Nothing to do");
}

#[test]
fn a_change_is_whole_or_undone_and_needs_its_roles() {
    let cluster = Cluster::start(&["sound", "old-bundle", "wrong-key", "expired"]);
    cluster.install_roles();
    let before = cluster.values();
    let as_reader = |arguments: &str| {
        cluster.running.run(&format!(
            "KUBECONFIG=reader.conf kubepki {arguments} k8s://reader"
        ))
    };
    let report = as_reader("check --format json").exits(1).json();
    assert_eq!(
        (&report["complete"], &report["not_judged"]),
        (&json!(true), &json!([]))
    );
    as_reader("repair --apply").exits(2).says("forbidden");

    // The bundles can be written, and then the Secrets cannot.
    let bind = |role: &str| {
        cluster.kubectl(&format!("create clusterrolebinding {role} --clusterrole {role} --serviceaccount kube-system:kubepki")).exits(0)
    };
    cluster.kubectl("create clusterrole bundles --verb get,update --resource validatingwebhookconfigurations,crds,apiservices").exits(0);
    bind("bundles");
    as_reader("repair --apply")
        .exits(2)
        .says("no object was changed");
    assert_eq!(cluster.values(), before);

    bind("kubepki-repair");
    as_reader("repair --apply")
        .exits(0)
        .says("Changed 11 objects");
    as_reader("history").exits(0).says("repair");
    let journals = cluster
        .kubectl("get secrets,validatingwebhookconfigurations -A -o jsonpath='{..annotations}'")
        .out;
    assert!(
        journals.contains("webhook-tls-kubepki-1")
            && !journals.contains(&encoded("-----BEGIN PRIVATE"))
    );
    as_reader("rollback --apply")
        .exits(0)
        .says("Restored 11 objects");
    assert_eq!(cluster.values(), before);

    cluster
        .kubectl("delete clusterrolebinding kubepki-repair")
        .exits(0);
    let without_secrets =
        "get clusterrole kubepki-check -o json | sed 's/\"secrets\"/\"events\"/' |";
    cluster
        .kubectl(&format!(
            "{without_secrets} {KUBECTL} replace --validate=false -f -"
        ))
        .exits(0);
    as_reader("check")
        .exits(2)
        .says("12 unknown")
        .says("the verb list on secrets");
}
