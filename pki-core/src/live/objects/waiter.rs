//! Asks the API for a change to pods, and waits until it has happened.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::model::{ObjectKind, ObjectName};
use crate::store::api::{Api, Request};
use crate::time::Time;

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
pub(super) const PAUSE: Duration = Duration::from_millis(500);

pub(in crate::live) struct Waiter<'a> {
    pub api: &'a dyn Api,
    pub patience: Duration,
}

impl Waiter<'_> {
    pub fn send(&self, object: &ObjectName, request: Request) -> Result<Value> {
        self.api
            .send(&object.url(), request)
            .map_err(|error| error.about(object))
    }

    /// Null if it does not exist.
    pub fn get(&self, object: &ObjectName) -> Result<Value> {
        Ok(self
            .api
            .get(&object.url())
            .map_err(|error| error.about(object))?
            .unwrap_or_default())
    }

    pub fn until(&self, what: &str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            if started.elapsed() >= self.patience {
                return Err(Error::io(
                    "waiting",
                    format!("{} s were not enough for {what}", self.patience.as_secs()),
                ));
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// The workload's own strategy decides how many pods are away at once.
    pub fn begin_restart(&self, workload: &ObjectName) -> Result<()> {
        let spec = self.get(workload)?["spec"].take();
        if spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete" {
            return Err(Error::refused(format!(
                "{workload} replaces no pod by itself; delete its pods one at a time"
            )));
        }
        let annotations = json!({RESTARTED_AT: Time::now().to_string()});
        self.send(
            workload,
            Request::Merge(
                &json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}),
            ),
        )?;
        Ok(())
    }

    pub fn await_rollout(&self, workload: &ObjectName) -> Result<()> {
        let what =
            format!("the new pods of {workload}; `kubectl describe` shows what holds them up");
        self.until(&what, || {
            Ok(has_rolled_out(workload.kind, &self.get(workload)?))
        })
    }
}

/// As `kubectl rollout status` decides.
fn has_rolled_out(kind: ObjectKind, workload: &Value) -> bool {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    if count("observedGeneration") < workload["metadata"]["generation"].as_u64().unwrap_or(0) {
        return false;
    }
    let wanted = spec["replicas"]
        .as_u64()
        .unwrap_or(count("desiredNumberScheduled"));
    match kind {
        ObjectKind::DaemonSet => {
            count("updatedNumberScheduled") >= wanted && count("numberAvailable") >= wanted
        }
        ObjectKind::StatefulSet => {
            let held_back = spec["updateStrategy"]["rollingUpdate"]["partition"]
                .as_u64()
                .unwrap_or(0);
            count("updatedReplicas") + held_back >= wanted && count("readyReplicas") >= wanted
        }
        _ => {
            count("updatedReplicas") >= wanted
                && count("replicas") == count("updatedReplicas")
                && count("availableReplicas") >= wanted
        }
    }
}
