//! Replaces the pods that a step would cut off, within their disruption budgets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::config::objects::json::{entries, is_ready, items, kind, text, texts};
use crate::error::Result;
use crate::holders::pod::is_ending;
use crate::live::admin_api::AdminApi;
use crate::live::objects::waiter::Waiter;
use crate::live::options::LiveOptions;
use crate::model::{ObjectKind, ObjectName, in_url};
use crate::store::api::{Query, Request};
use crate::text::some_of;

/// How many workloads roll at once.
const BATCH: usize = 8;
/// The answer to an eviction that a budget does not allow yet.
const TOO_MANY_REQUESTS: u16 = 429;

pub(super) struct PodReplacer<'a> {
    pub api: &'a AdminApi<'a>,
    pub waiter: Waiter<'a>,
    pub live: &'a LiveOptions,
}

enum Replacement {
    /// The workload's own strategy replaces all its pods.
    Rollout(ObjectName),
    /// A rollout takes no notice of a budget, and an eviction does.
    Eviction,
    /// Nothing would make another pod, or its work would be lost.
    Never,
}

impl PodReplacer<'_> {
    /// `pods` are written `NAMESPACE/NAME`. It stops at the first that does not come back.
    pub fn replace(&self, pods: &[String]) -> Result<()> {
        let mut rollouts = BTreeSet::new();
        let mut evictions = Vec::new();
        for (namespace, name) in pods.iter().filter_map(|pod| pod.split_once('/')) {
            let name = ObjectName::new(ObjectKind::Pod, namespace, name);
            match self.replacement(&name)? {
                Replacement::Rollout(workload) => drop(rollouts.insert(workload)),
                Replacement::Eviction => evictions.push(name),
                Replacement::Never => {}
            }
        }
        // Other pods need the network, which DaemonSets provide.
        let (daemon_sets, others): (Vec<_>, Vec<_>) = rollouts
            .into_iter()
            .partition(|workload| workload.kind == ObjectKind::DaemonSet);
        for batch in daemon_sets.chunks(1).chain(others.chunks(BATCH)) {
            self.live.say(&format!("restarting {}", some_of(batch)));
            batch
                .iter()
                .try_for_each(|workload| self.waiter.begin_restart(workload))?;
            batch
                .iter()
                .try_for_each(|workload| self.waiter.await_rollout(workload))?;
        }
        evictions.iter().try_for_each(|pod| self.evict(pod))
    }

    fn replacement(&self, name: &ObjectName) -> Result<Replacement> {
        let pod = self.waiter.get(name)?;
        let mut owner = controller(&pod).clone();
        if matches!(text(&owner["kind"]), "" | "Job" | "Node") {
            return Ok(Replacement::Never);
        }
        if owner["kind"] == "ReplicaSet" {
            let (namespace, set) = (in_url(&name.namespace), in_url(text(&owner["name"])));
            let set = self.api.get(&format!(
                "/apis/apps/v1/namespaces/{namespace}/replicasets/{set}"
            ))?;
            owner = controller(&set).clone();
        }
        let Some(kind) = kind(&owner).filter(|kind| ObjectKind::WORKLOADS.contains(kind)) else {
            return Ok(Replacement::Eviction);
        };
        let workload = name.beside(kind, text(&owner["name"]));
        let object = self.waiter.get(&workload)?;
        let spec = &object["spec"];
        // An operator may undo a change to its workload's template.
        let rolls_by_itself = controller(&object).is_null()
            && spec["paused"] != true
            && spec["strategy"]["type"] != "Recreate"
            && spec["updateStrategy"]["type"] != "OnDelete";
        if rolls_by_itself && (only_surges(spec) || !self.has_budget(name, &pod)?) {
            Ok(Replacement::Rollout(workload))
        } else {
            Ok(Replacement::Eviction)
        }
    }

    fn has_budget(&self, name: &ObjectName, pod: &Value) -> Result<bool> {
        let url = format!(
            "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
            in_url(&name.namespace)
        );
        let mut is_covered = false;
        self.api.list(Query::at(url), |budget| {
            is_covered |= selects(&budget["spec"]["selector"], &pod["metadata"]["labels"]);
        })?;
        Ok(is_covered)
    }

    /// Waits until its budget allows it, and then until its controller has as many ready pods as before.
    fn evict(&self, name: &ObjectName) -> Result<()> {
        let pod = self.waiter.get(name)?;
        if pod.is_null() {
            return Ok(());
        }
        let ready_before = self.ready_siblings(name, &pod)? + usize::from(is_ready(&pod));
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name.name, "namespace": name.namespace},
            "deleteOptions": {"preconditions": {"uid": pod["metadata"]["uid"]}},
        });
        self.live.say(&format!("evicting {name}"));
        self.waiter.until(
            &format!("its disruption budget to let {name} go"),
            || match self.waiter.api.send(
                &format!("{}/eviction", name.url()),
                Request::Create(&eviction),
            ) {
                Err(error) if error.has_status(TOO_MANY_REQUESTS) => Ok(false),
                Err(error) if !error.is_not_found() => Err(error.about(name)),
                _ => Ok(true),
            },
        )?;
        self.waiter
            .until(&format!("the successor of {name} to be ready"), || {
                Ok(self.ready_siblings(name, &pod)? >= ready_before)
            })
    }

    /// How many other pods of its controller are ready, and are not being stopped.
    fn ready_siblings(&self, name: &ObjectName, pod: &Value) -> Result<usize> {
        let mut ready = 0;
        self.api
            .list(Query::of(ObjectKind::Pod, &name.namespace), |other| {
                let is_sibling = controller(other)["uid"] == controller(pod)["uid"]
                    && other["metadata"]["uid"] != pod["metadata"]["uid"];
                ready += usize::from(is_sibling && is_ready(other) && !is_ending(other));
            })?;
        Ok(ready)
    }
}

/// The reference to it, or null.
fn controller(object: &Value) -> &Value {
    let mut owners = items(&object["metadata"]["ownerReferences"]).iter();
    owners
        .find(|owner| owner["controller"] == true)
        .unwrap_or(&Value::Null)
}

/// Whether a Deployment starts each new pod before it stops an old one. A share of its replicas is rounded down.
fn only_surges(spec: &Value) -> bool {
    let most_away = &spec["strategy"]["rollingUpdate"]["maxUnavailable"];
    let percent = text(most_away)
        .strip_suffix('%')
        .and_then(|number| number.parse::<u64>().ok());
    match percent {
        Some(percent) => percent.saturating_mul(spec["replicas"].as_u64().unwrap_or(1)) < 100,
        None => most_away == 0,
    }
}

/// An empty selector selects every pod, and an absent one none.
fn selects(selector: &Value, labels: &Value) -> bool {
    let meets = |requirement: &Value| {
        let value = labels[text(&requirement["key"])].as_str();
        let is_listed = texts(&requirement["values"])
            .iter()
            .any(|listed| Some(listed.as_str()) == value);
        match text(&requirement["operator"]) {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        }
    };
    selector.is_object()
        && entries(&selector["matchLabels"]).all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(meets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_covers_the_pods_that_its_selector_says() {
        let labels = json!({"app": "db", "tier": "back"});
        let requires = |key, operator, values| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        for selector in [
            json!({}),
            json!({"matchLabels": {"app": "db"}}),
            requires("app", "In", ["db"]),
            requires("zone", "NotIn", ["a"]),
        ] {
            assert!(selects(&selector, &labels), "{selector}");
        }
        for selector in [
            Value::Null,
            json!({"matchLabels": {"app": "web"}}),
            requires("zone", "Exists", [""]),
            requires("app", "DoesNotExist", [""]),
        ] {
            assert!(!selects(&selector, &labels), "{selector}");
        }
    }

    #[test]
    fn a_quarter_of_three_replicas_is_none() {
        let spec = |replicas: u64, most: Value| json!({"replicas": replicas, "strategy": {"rollingUpdate": {"maxUnavailable": most}}});
        assert!(only_surges(&spec(3, "25%".into())) && only_surges(&spec(9, 0.into())));
        assert!(!only_surges(&spec(4, "25%".into())) && !only_surges(&spec(2, 1.into())));
        assert!(!only_surges(&json!({"replicas": 1})));
    }
}
