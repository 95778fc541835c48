//! Scans of a sample cluster's files and objects, and what each step makes of the hits.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::content::scan;
use super::hit::HeldItem;
use super::pod::Pod;
use super::{file, impact, object, token};
use crate::cluster::Cluster;
use crate::model::ObjectKind;
use crate::plan::rotate::{CaChange, Rotation, RotationStep, TokenKeyChange};
use crate::snapshot::{Content, Entry, File, OnDemand, Stat, View};
use crate::time::Time;
use crate::unstable::Sample;
use crate::x509::{Authority, Certificate, KeyAlgorithm, PrivateKey, PublicKey, Usage, pem};

const CHANGED: &str = "2030-01-01T12:00:00Z";
const BEFORE: &str = "2030-01-01T11:00:00Z";
const AFTER: &str = "2030-01-01T13:00:00Z";

/// One control plane, whose Kubernetes CA and token key are being replaced.
struct RotationFixture {
    sample: Sample,
    old: Authority,
    new: Authority,
    rotation: Rotation,
}

impl RotationFixture {
    fn new() -> RotationFixture {
        let mut sample = Sample::kubeadm(
            Time::now(),
            KeyAlgorithm::EcdsaP256,
            "10.0.0.",
            "k8s.test",
            1,
            0,
        )
        .unwrap();
        let key = |name: &str| {
            PrivateKey::from_pem(
                sample
                    .text("cp1", &format!("/etc/kubernetes/pki/{name}.key"))
                    .as_bytes(),
            )
            .unwrap()
        };
        let old = Authority::new(
            sample.cert("cp1", "/etc/kubernetes/pki/ca.crt").unwrap(),
            key("ca"),
        );
        let token = (
            key("sa").public_key().clone(),
            PrivateKey::generate(KeyAlgorithm::EcdsaP256).unwrap(),
        );
        let (new, new_key) = sample.new_authority("kubernetes").unwrap();
        let cas = vec![CaChange {
            old: old.certificate().clone(),
            new: crate::plan::NewCa::with_key(new.certificate().clone(), new_key),
        }];
        RotationFixture {
            sample,
            old,
            new,
            rotation: Rotation {
                cas,
                token: Some(TokenKeyChange {
                    old: token.0,
                    new: token.1,
                }),
                ..Rotation::default()
            },
        }
    }

    fn old_ca(&self) -> String {
        self.old.certificate().to_pem()
    }

    fn both_cas(&self) -> String {
        self.old_ca() + &self.new.certificate().to_pem()
    }

    fn leaf(&self, ca: &Authority, usage: Usage) -> Certificate {
        self.sample
            .leaf(ca, ("plugin", &[]), &[usage], &[])
            .unwrap()
            .0
    }

    fn token_keys(&self) -> (&PublicKey, &PublicKey) {
        let TokenKeyChange { old, new } = self.rotation.token.as_ref().unwrap();
        (old, new.public_key())
    }

    fn scan(&self, bytes: impl AsRef<[u8]>) -> Vec<HeldItem> {
        scan(bytes.as_ref(), &self.rotation, self.sample.now)
    }

    fn put(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.sample.put("cp1", path, content);
    }

    /// The places that stop `step`, and the notes. Every file changed at `CHANGED`.
    fn judge(
        &self,
        step: RotationStep,
        secrets: &[Value],
        pods: &[Value],
    ) -> (Vec<String>, String) {
        let snapshot = self.sample.sources().read().unwrap();
        let cluster = Cluster::derive(&snapshot);
        let pods: Vec<_> = pods.iter().map(Pod::parse).collect();
        let mut found = Vec::new();
        for secret in secrets {
            found.extend(object::scan(
                ObjectKind::Secret,
                secret,
                &self.rotation,
                self.sample.now,
            ));
        }
        object::add_consumers(&mut found, &pods);
        let empty = Default::default();
        let disk = SampleFiles(&self.sample.nodes["cp1"]);
        let view = View::fetching(&empty, &disk);
        let pods: Vec<&Pod> = pods.iter().collect();
        found.extend(file::scan(
            &view,
            &cluster,
            &cluster.machines[0],
            &pods,
            &self.rotation,
            self.sample.now,
        ));
        let impact = impact::assess(&found, step, &cluster);
        (
            impact
                .holders
                .into_iter()
                .map(|holder| holder.place)
                .collect(),
            impact.notes.join("\n"),
        )
    }
}

struct SampleFiles<'a>(&'a BTreeMap<String, Vec<u8>>);

impl OnDemand for SampleFiles<'_> {
    fn file(&self, path: &str) -> Entry {
        let stat = Stat {
            modified: CHANGED.parse().ok(),
            ..Stat::default()
        };
        match self.0.get(path) {
            Some(bytes) => Entry::File(File {
                real: path.into(),
                content: Content::new(bytes.clone()),
                stat,
            }),
            None => Entry::Absent,
        }
    }

    fn folder(&self, path: &str) -> Result<Vec<String>, String> {
        let below = self
            .0
            .keys()
            .filter_map(|file| file.strip_prefix(path)?.strip_prefix('/'));
        let names: BTreeSet<_> = below
            .filter_map(|rest| rest.split_inclusive('/').next())
            .map(String::from)
            .collect();
        Ok(names.into_iter().collect())
    }
}

fn kubeconfig(ca: &str, certificate: &str) -> String {
    Sample::kubeconfig("https://k8s.test:6443", [ca, certificate, "/key"])
}

fn token_of(key: &PublicKey, claims: Value) -> String {
    let [header, claims] = [json!({"kid": crate::config::token::key_id(key)}), claims]
        .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{header}.{claims}.c2lnbmF0dXJl")
}

fn secret(name: &str, value: &str) -> Value {
    json!({
        "metadata": {"namespace": "net", "name": name, "managedFields": [{"time": CHANGED}]},
        "data": {"value": pem::to_base64(value.as_bytes()), "password": "aHVudGVyMg=="},
    })
}

fn pod(name: &str, started: &str, mut spec: Value) -> Value {
    spec["nodeName"] = "cp1".into();
    json!({
        "metadata": {"namespace": "net", "name": name, "uid": "u1"},
        "spec": spec,
        "status": {"startTime": started, "containerStatuses": [{"state": {"running": {"startedAt": started}}}]},
    })
}

fn mounting(outside: &str, inside: &str, arguments: &[&str]) -> Value {
    json!({
        "containers": [{"args": arguments, "volumeMounts": [{"name": "host", "mountPath": inside}]}],
        "volumes": [{"name": "host", "hostPath": {"path": outside}}],
    })
}

#[test]
fn a_ca_is_found_in_any_wrapping() {
    let fixture = RotationFixture::new();
    let wrappings: [fn(&str) -> String; 7] = [
        str::to_string,
        |ca| ca.replace('\n', "\r\n"),
        |ca| format!("ca: |\n  {}", ca.replace('\n', "\n  ")),
        |ca| json!({"ca": ca}).to_string(),
        |ca| kubeconfig(ca, "/crt"),
        |ca| json!({"config": pem::to_base64(kubeconfig(ca, "/crt").as_bytes())}).to_string(),
        |ca| pem::encode("WRAPPED", ca.as_bytes()).replace("-----", "\n"),
    ];
    for wrap in wrappings {
        let wrapped = wrap(&fixture.old_ca());
        assert_eq!(
            fixture.scan(&wrapped),
            [HeldItem::OldCa(fixture.old.certificate().clone())],
            "{wrapped}"
        );
        assert_eq!(
            fixture.scan(wrap(&fixture.both_cas())),
            [HeldItem::NewCa],
            "{wrapped}"
        );
    }
    assert_eq!(
        fixture.scan(fixture.old.certificate().der()),
        [HeldItem::OldCa(fixture.old.certificate().clone())]
    );
}

#[test]
fn each_embedded_value_is_judged_alone() {
    let fixture = RotationFixture::new();
    let held = fixture
        .scan(kubeconfig(&fixture.both_cas(), "/crt") + &kubeconfig(&fixture.old_ca(), "/crt"));
    assert_eq!(
        held,
        [
            HeldItem::NewCa,
            HeldItem::OldCa(fixture.old.certificate().clone())
        ]
    );
}

#[test]
fn strangers_and_damage_hold_nothing() {
    let mut fixture = RotationFixture::new();
    let (namesake, _) = fixture.sample.new_authority("kubernetes").unwrap();
    assert_eq!(
        fixture.scan(
            namesake.certificate().to_pem() + &fixture.leaf(&namesake, Usage::Client).to_pem()
        ),
        []
    );
    let whole = fixture.old_ca();
    for end in (0..whole.len() / 2).step_by(7) {
        assert_eq!(fixture.scan(&whole[..end]), []);
        assert_eq!(fixture.scan(&fixture.old.certificate().der()[..end]), []);
    }
}

#[test]
fn the_ca_that_ends_a_chain_is_not_trusted_and_an_expired_leaf_does_not_count() {
    let fixture = RotationFixture::new();
    let certificate = fixture.leaf(&fixture.old, Usage::Client);
    let chain = certificate.to_pem() + &fixture.old_ca();
    assert_eq!(
        fixture.scan(&chain),
        [HeldItem::OldCertificate {
            certificate,
            ca: fixture.old.certificate().clone()
        }]
    );
    assert_eq!(
        scan(
            chain.as_bytes(),
            &fixture.rotation,
            fixture.sample.now.plus_days(400)
        ),
        []
    );
}

#[test]
fn only_a_live_token_of_the_old_key_counts() {
    let fixture = RotationFixture::new();
    let (old, new) = fixture.token_keys();
    assert_eq!(
        fixture.scan(format!("token: {}", token_of(old, json!({"sub": "a"})))),
        [HeldItem::OldToken]
    );
    assert_eq!(fixture.scan(token_of(old, json!({"exp": 1}))), []);
    assert_eq!(fixture.scan(token_of(new, json!({"sub": "a"}))), []);
}

#[test]
fn trust_stops_reissue_and_a_certificate_stops_only_the_last_step() {
    let fixture = RotationFixture::new();
    let secrets = [
        secret("ca", &fixture.old_ca()),
        secret("ca-old", &fixture.old_ca()),
        secret(
            "client",
            &fixture.leaf(&fixture.old, Usage::Client).to_pem(),
        ),
        secret(
            "server",
            &fixture.leaf(&fixture.old, Usage::Server).to_pem(),
        ),
    ];
    let (stops, notes) = fixture.judge(RotationStep::Reissue, &secrets, &[]);
    assert_eq!(stops, ["Secret net/ca, key value"]);
    assert!(notes.contains("net/client"), "{notes}");
    let (stops, notes) = fixture.judge(RotationStep::DropOld, &secrets, &[]);
    assert_eq!(
        stops,
        ["ca", "client", "server"].map(|name| format!("Secret net/{name}, key value"))
    );
    assert!(notes.contains("net/ca-old"), "{notes}");
}

#[test]
fn files_are_found_through_whatever_names_them() {
    let mut fixture = RotationFixture::new();
    let mut holders = [
        "/etc/cni/net.d/calico-tls/etcd-ca",
        "/etc/kubernetes/pki/backup-client.crt",
        "/opt/agent/trust.old",
        "/opt/cni/ca.pem",
        "/srv/exporter/roots",
        "/srv/proxy/access",
    ];
    for file in holders
        .into_iter()
        .chain(["/opt/unused/ca.pem", "/opt/commented/ca.pem"])
    {
        fixture.put(file, fixture.old_ca());
    }
    fixture.put(
        "/etc/cni/net.d/10-net.conflist",
        json!({"etcd_ca_cert_file": "/opt/cni/ca.pem"}).to_string(),
    );
    fixture.put(
        "/etc/systemd/system/agent.service",
        "[Service]\nEnvironmentFile=-/etc/default/agent\n",
    );
    fixture.put(
        "/etc/default/agent",
        "# CA=/opt/commented/ca.pem\nARGS=\"--kubeconfig=/opt/agent/kubeconfig\"\n",
    );
    fixture.put("/opt/agent/kubeconfig", kubeconfig("trust.old", "/crt"));
    let proxy = json!({"metadata": {"name": "proxy"}, "spec": mounting("/srv/proxy/access", "/access", &[])});
    fixture.put("/etc/kubernetes/manifests/proxy.json", proxy.to_string());
    let exporter = pod(
        "exporter",
        AFTER,
        mounting("/srv", "/host", &["--ca=/host/exporter/roots"]),
    );
    holders.sort_unstable();
    assert_eq!(
        fixture.judge(RotationStep::Reissue, &[], &[exporter]).0,
        holders.map(|file| format!("cp1:{file}"))
    );
}

#[test]
fn backups_and_unused_copies_only_get_a_note() {
    let mut fixture = RotationFixture::new();
    let admin = fixture.sample.text("cp1", "/etc/kubernetes/admin.conf");
    fixture.put("/etc/kubernetes/pki/admin.conf", admin);
    fixture.put("/root/.kube/config", kubeconfig(&fixture.old_ca(), "/crt"));
    for file in [
        "pki/ca.crt.bak",
        "pki/ca.crt.2024-05-01",
        "pki/ca.crt~",
        "pki-old/ca.crt",
        "backups/ca.crt",
    ] {
        fixture.put(&format!("/etc/kubernetes/{file}"), fixture.old_ca());
    }
    fixture.put(
        "/etc/cni/net.d/calico-kubeconfig.cilium_bak",
        fixture.old_ca(),
    );
    fixture.put("/etc/ssl/etcd/ssl/ca.pem", fixture.old_ca());
    let (stops, notes) = fixture.judge(RotationStep::DropOld, &[], &[]);
    assert_eq!(stops, [""; 0]);
    assert!(
        notes.contains("backups or unused copies") && notes.ends_with("and 3 more"),
        "{notes}"
    );
}

#[test]
fn an_etcd_host_may_keep_the_certificate_that_it_made_for_api_servers() {
    let mut fixture = RotationFixture::new();
    let old = fixture
        .sample
        .cert("cp1", "/etc/kubernetes/pki/etcd/ca.crt")
        .unwrap();
    fixture.rotation.cas[0].old = old;
    fixture
        .sample
        .nodes
        .get_mut("cp1")
        .unwrap()
        .retain(|path, _| path.contains("etcd"));
    let (stops, notes) = fixture.judge(RotationStep::DropOld, &[], &[]);
    assert_eq!(stops, [""; 0]);
    assert!(notes.contains("apiserver-etcd-client.crt"), "{notes}");
}

#[test]
fn a_consumer_must_have_started_since_the_change() {
    let mut fixture = RotationFixture::new();
    fixture.put("/etc/kubernetes/pki/ca.crt", fixture.both_cas());
    let spec = mounting("/etc/kubernetes/pki/ca.crt", "/ca.crt", &[]);
    let manifest = json!({"metadata": {"namespace": "net", "name": "vip"}, "spec": spec});
    fixture.put("/etc/kubernetes/manifests/vip.json", manifest.to_string());
    let secrets = [secret("etcd", &fixture.both_cas())];
    let pods = |started| {
        let mut mirror = pod("vip-cp1", started, spec.clone());
        mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "x"});
        [
            mirror,
            pod(
                "calico",
                started,
                json!({"volumes": [{"secret": {"secretName": "etcd"}}]}),
            ),
        ]
    };
    assert_eq!(
        fixture
            .judge(RotationStep::Reissue, &secrets, &pods(BEFORE))
            .0,
        [
            "pod net/calico",
            "static pod cp1:/etc/kubernetes/manifests/vip.json"
        ]
    );
    assert_eq!(
        fixture
            .judge(RotationStep::Reissue, &secrets, &pods(AFTER))
            .0,
        [""; 0]
    );
    assert_eq!(
        fixture
            .judge(RotationStep::DropOld, &secrets, &pods(BEFORE))
            .0,
        ["pod net/calico"]
    );
}

#[test]
fn a_pod_is_not_stale_for_a_file_that_it_writes() {
    let mut fixture = RotationFixture::new();
    fixture.put(
        "/etc/cni/net.d/calico-kubeconfig",
        kubeconfig(&fixture.both_cas(), "/crt"),
    );
    let spec = mounting(
        "/etc/cni/net.d",
        "/host",
        &["--write=/host/calico-kubeconfig"],
    );
    assert_eq!(
        fixture
            .judge(RotationStep::Reissue, &[], &[pod("calico", BEFORE, spec)])
            .0,
        [""; 0]
    );
}

#[test]
fn a_pods_token_is_judged_by_its_header_or_else_by_time() {
    let fixture = RotationFixture::new();
    let (old, new) = fixture.token_keys();
    let source = json!({"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}});
    let spec = json!({"volumes": [{"name": "access", "projected": {"sources": [source]}}]});
    let switched: Time = CHANGED.parse().unwrap();
    let may_be_old = |started, signer: Option<&PublicKey>, minutes: i64| {
        let token = signer.map(|key| token_of(key, json!({})));
        let header = |path: &str| {
            token
                .as_deref()
                .filter(|_| path == "u1/volumes/kubernetes.io~projected/access/token")
        };
        let pod = Pod::parse(&pod("app", started, spec.clone()));
        token::may_be_old(
            &pod,
            header,
            new,
            switched,
            switched.plus_seconds(minutes * 60),
        )
    };
    assert!(may_be_old(BEFORE, Some(old), 600));
    assert!(!may_be_old(BEFORE, Some(new), 0));
    assert!(may_be_old(BEFORE, None, 48));
    assert!(!may_be_old(BEFORE, None, 52));
    assert!(!may_be_old(AFTER, None, 0));
}
