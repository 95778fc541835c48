//! A change to objects is cut off at each of its requests in turn.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::config::objects::json;
use crate::model::{ObjectKind, ObjectName};
use crate::source::{ObjectSource, Sources};
use crate::store::api::{Api, ApiError, Request};
use crate::time::Time;
use crate::unstable::{Sample, SampleObjects};
use crate::x509::{Certificate, Host, KeyAlgorithm, Usage, pem};
use crate::{Plan, RepairOptions, plan_rollback, recover, repair};

/// As much of an API server as a change needs.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    by_url: BTreeMap<String, Value>,
    /// After this many writes it answers no more. The last of them is still made.
    writes_left: Option<usize>,
}

impl Api for Server {
    fn send(&self, url: &str, request: Request) -> Result<Value, ApiError> {
        let state = &mut *self.0.lock().unwrap();
        let gone = || ApiError::NoAnswer("gone".into());
        if state.writes_left == Some(0) {
            return Err(gone());
        }
        let not_found = ApiError::Status {
            code: 404,
            message: String::new(),
        };
        match request {
            Request::Get if url.contains('?') => return Ok(state.list(url)),
            Request::Get => return state.by_url.get(url).cloned().ok_or(not_found),
            Request::Create(body) => state.by_url.insert(
                format!("{url}/{}", json::text(&body["metadata"]["name"])),
                body.clone(),
            ),
            Request::Replace(body) => state.by_url.insert(url.into(), body.clone()),
            _ => state.by_url.remove(url),
        };
        state.writes_left = state.writes_left.map(|left| left - 1);
        if state.writes_left == Some(0) {
            Err(gone())
        } else {
            Ok(Value::Null)
        }
    }

    fn served(&self, _: &ObjectName, _: u16, _: &Host) -> Result<Vec<Certificate>, ApiError> {
        Err(ApiError::NoAnswer("no pod runs".into()))
    }
}

impl State {
    /// Selectors are not applied.
    fn list(&self, url: &str) -> Value {
        let is_listed = |object: &&Value| {
            json::kind(object).is_some_and(|kind| url.contains(&format!("/{}?", kind.resource())))
        };
        let items: Vec<&Value> = self.by_url.values().filter(is_listed).collect();
        let first = items.first().copied().unwrap_or(&Value::Null);
        json!({"kind": first["kind"], "apiVersion": first["apiVersion"], "items": items})
    }
}

impl Server {
    fn of(objects: &[Value]) -> Server {
        let server = Server::default();
        for object in objects {
            let url = json::object_name(json::kind(object).unwrap(), object).url();
            server.0.lock().unwrap().by_url.insert(url, object.clone());
        }
        server
    }

    fn sources(&self) -> Sources {
        let mut sources = Sources::new();
        let api = Box::new(self.clone());
        sources
            .set_objects(ObjectSource::Api {
                name: "k8s://".into(),
                api,
            })
            .unwrap();
        sources
    }

    fn repair(&self) -> Plan {
        repair(
            &self.sources().read().unwrap(),
            &RepairOptions::at(Time::now()),
        )
        .unwrap()
    }

    /// Carries `plan` out until the server is gone, and then recovers. Returns whether it was cut off.
    fn interrupt(&self, plan: &Plan, writes: usize) -> bool {
        self.0.lock().unwrap().writes_left = Some(writes);
        let is_cut_off = plan.apply(&self.sources()).is_err();
        self.0.lock().unwrap().writes_left = None;
        recover(&self.sources()).unwrap();
        is_cut_off
    }

    /// The bundle and the Secret's data.
    fn values(&self) -> [Value; 2] {
        let state = self.0.lock().unwrap();
        let field = |kind, namespace, name, field: &str| {
            state.by_url[&ObjectName::new(kind, namespace, name).url()][field].clone()
        };
        [
            field(
                ObjectKind::ValidatingWebhookConfiguration,
                "",
                "shop",
                "webhooks",
            ),
            field(ObjectKind::Secret, "shop", "webhook-tls", "data"),
        ]
    }
}

/// Its certificate lacks its name, and the key of its CA is gone.
fn broken_webhook() -> Vec<Value> {
    let mut keys = Sample::empty(Time::now(), KeyAlgorithm::EcdsaP256);
    let (ca, _) = keys.new_authority("ca").unwrap();
    let pair = keys
        .leaf(&ca, ("webhook", &[]), &[Usage::Server], &["webhook"])
        .unwrap();
    let mut objects = SampleObjects::default();
    objects.add_tls_secret("shop", "webhook-tls", ca.certificate(), &pair);
    objects.add_server("shop");
    objects.add_webhook("shop", ca.certificate());
    objects.items
}

#[test]
fn a_change_that_is_cut_off_ends_whole_or_undone() {
    let objects = broken_webhook();
    let mut outcomes = Vec::new();
    for writes in 1.. {
        let server = Server::of(&objects);
        let before = server.values();
        let is_cut_off = server.interrupt(&server.repair(), writes);
        let is_finished = server.repair().is_empty();
        if is_finished {
            plan_rollback(&server.sources())
                .unwrap()
                .apply(&server.sources())
                .unwrap();
        }
        assert_eq!(server.values(), before, "after {writes} writes");
        outcomes.push(is_finished);
        if !is_cut_off {
            break;
        }
    }
    assert_eq!(outcomes, [false, false, true, true, true, true]);
}

#[test]
fn a_rollback_that_is_cut_off_ends_whole_or_undone() {
    let objects = broken_webhook();
    for writes in 1..=5 {
        let server = Server::of(&objects);
        let before = server.values();
        server.repair().apply(&server.sources()).unwrap();
        let repaired = server.values();
        server.interrupt(&plan_rollback(&server.sources()).unwrap(), writes);
        assert_eq!(
            server.values(),
            if writes <= 2 { repaired } else { before },
            "after {writes} writes"
        );
    }
}

#[test]
fn the_journal_of_many_webhooks_fits_into_an_annotation() {
    let mut objects = broken_webhook();
    let webhooks = &mut objects.last_mut().unwrap()["webhooks"];
    let mut webhook = webhooks[0].clone();
    let ca = json::text(&webhook["clientConfig"]["caBundle"]);
    let ca = pem::from_base64(ca.as_bytes()).unwrap();
    webhook["clientConfig"]["caBundle"] = pem::to_base64(&ca.repeat(20)).into();
    *webhooks = Value::from_iter((0..25).map(|number| {
        webhook["name"] = format!("w{number}.shop.test").into();
        webhook.clone()
    }));
    assert!(webhooks.to_string().len() > 256 << 10);
    let server = Server::of(&objects);
    let before = server.values();

    server.repair().apply(&server.sources()).unwrap();
    assert_ne!(server.values()[0], before[0]);
    for object in server.0.lock().unwrap().by_url.values() {
        assert!(object["metadata"]["annotations"].to_string().len() < 256 << 10);
    }
    let rollback = plan_rollback(&server.sources()).unwrap();
    rollback.apply(&server.sources()).unwrap();
    assert_eq!(server.values(), before);
}

#[test]
fn what_someone_else_changed_in_between_is_not_overwritten() {
    let server = Server::of(&broken_webhook());
    let plan = server.repair();
    let other = Server::of(&broken_webhook());
    let error = plan.apply(&other.sources()).unwrap_err();
    assert!(error.to_string().contains("has changed since it was read") && !error.has_written());
}

#[test]
fn a_journal_of_version_1_is_undone() {
    let stored = include_str!(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../testdata/object-journal-v1.json"
    ));
    let stored: Value = serde_json::from_str(stored).unwrap();
    let server = Server::of(json::items(&stored["items"]));
    plan_rollback(&server.sources())
        .unwrap()
        .apply(&server.sources())
        .unwrap();
    let [webhooks, data] = server.values();
    assert_eq!(webhooks[0]["clientConfig"]["caBundle"], "b2xk");
    assert_eq!(data["tls.crt"], "b2xk");
}
