//! Restarts the pods of an etcd cluster, and keeps its quorum.

use super::waiter::Waiter;
use crate::config::objects::json::{is_ready, text};
use crate::error::{Error, Result};
use crate::live::options::LiveOptions;
use crate::model::{ObjectKind, ObjectName};
use crate::snapshot::objects::Pod;
use crate::store::api::Request;

pub(super) struct Members<'a> {
    waiter: &'a Waiter<'a>,
    workload: &'a ObjectName,
    ready: Vec<&'a ObjectName>,
    down: Vec<&'a ObjectName>,
    /// A member whose pod is missing, or stuck on a lost node, keeps its vote.
    votes: usize,
    /// A pod is made only once those before it are ready.
    starts_in_order: bool,
}

impl<'a> Members<'a> {
    pub fn read(
        waiter: &'a Waiter<'a>,
        workload: &'a ObjectName,
        pods: &[&'a Pod],
    ) -> Result<Members<'a>> {
        let spec = waiter.get(workload)?["spec"].take();
        let mut members = Members {
            waiter,
            workload,
            ready: Vec::new(),
            down: Vec::new(),
            votes: 0,
            starts_in_order: workload.kind == ObjectKind::StatefulSet
                && spec["podManagementPolicy"] != "Parallel",
        };
        for pod in pods.iter().filter(|pod| pod.exists) {
            if pod.is_ready {
                members.ready.push(&pod.name);
            } else {
                members.down.push(&pod.name);
            }
        }
        let replicas = spec["replicas"].as_u64().unwrap_or(0) as usize;
        members.votes = replicas.max(members.ready.len() + members.down.len());
        Ok(members)
    }

    fn is_quorum(&self, serving: usize) -> bool {
        serving > self.votes / 2
    }

    /// Refuses a restart that would end with fewer members than it began.
    pub fn require_safe(&self) -> Result<()> {
        let workload = self.workload;
        if self.votes == 2 && self.ready.len() == 2 {
            return Err(Error::refused(format!(
                "{workload} has two etcd members, so restarting either would cost its quorum; leave out --restart, and \
                 restart them when a pause will do"
            )));
        }
        // The first pod that is made again must be enough for a quorum, or no second one is ever made.
        if self.starts_in_order && !self.down.is_empty() && !self.is_quorum(self.ready.len() + 1) {
            return Err(Error::refused(format!(
                "{workload} makes each pod only once those before it are ready, and etcd may not be ready without a \
                 quorum; leave out --restart, and restart the containers without deleting their pods"
            )));
        }
        Ok(())
    }

    /// Members that do not serve go first and together, since none of them is ready until a quorum is.
    pub fn restart(&self, options: &LiveOptions) -> Result<()> {
        self.replace(&self.down, options)?;
        for pod in &self.ready {
            if self.votes > 1 && !self.is_quorum(self.serving_beside(pod)?) {
                return Err(Error::refused(format!(
                    "{pod} stays up, since too few other members of {} are ready",
                    self.workload
                )));
            }
            self.replace(&[pod], options)?;
        }
        Ok(())
    }

    fn serving_beside(&self, pod: &ObjectName) -> Result<usize> {
        let mut serving = 0;
        for other in self.ready.iter().chain(&self.down) {
            if *other == pod {
                continue;
            }
            let present = self.waiter.get(other)?;
            if is_ready(&present) && present["metadata"]["deletionTimestamp"].is_null() {
                serving += 1;
            }
        }
        Ok(serving)
    }

    fn replace(&self, pods: &[&ObjectName], options: &LiveOptions) -> Result<()> {
        let mut old_ids = Vec::new();
        for pod in pods {
            options.say(&format!("restarting {pod}"));
            let deleted = self.waiter.send(pod, Request::Delete)?;
            old_ids.push(text(&deleted["metadata"]["uid"]).to_string());
        }
        for (pod, old_id) in pods.iter().zip(old_ids) {
            self.waiter.until(&format!("{pod} to be ready again"), || {
                let present = self.waiter.get(pod)?;
                Ok(present["metadata"]["uid"] != *old_id && is_ready(&present))
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::store::api::{Api, ApiError};
    use crate::x509::{Certificate, Host};

    /// Every pod that it is asked for is a new one, and ready.
    struct Server {
        set: Value,
        deleted: Mutex<usize>,
    }

    impl Api for Server {
        fn send(&self, url: &str, request: Request) -> Result<Value, ApiError> {
            if let Request::Delete = request {
                *self.deleted.lock().unwrap() += 1;
                return Ok(json!({"metadata": {"uid": "old"}}));
            }
            if url.contains("statefulsets") {
                return Ok(json!({"spec": self.set}));
            }
            Ok(
                json!({"metadata": {"uid": "new"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
            )
        }

        fn served(&self, _: &ObjectName, _: u16, _: &Host) -> Result<Vec<Certificate>, ApiError> {
            Ok(Vec::new())
        }
    }

    /// Returns how many pods were deleted, and the refusal if there was one.
    fn restart(set: Value, readiness: &[bool]) -> (usize, String) {
        let workload = ObjectName::new(ObjectKind::StatefulSet, "db", "etcd");
        let mut pods = Vec::new();
        for (number, is_ready) in readiness.iter().enumerate() {
            pods.push(Pod {
                name: workload.beside(ObjectKind::Pod, &format!("etcd-{number}")),
                workload: Some(workload.clone()),
                exists: true,
                is_ready: *is_ready,
                address: Default::default(),
                setup: None,
                frozen: Vec::new(),
                keeps_data: true,
            });
        }
        let server = Server {
            set,
            deleted: Mutex::new(0),
        };
        let waiter = Waiter {
            api: &server,
            patience: Duration::ZERO,
        };
        let members = Members::read(&waiter, &workload, &Vec::from_iter(&pods)).unwrap();
        let outcome = members
            .require_safe()
            .and_then(|()| members.restart(&LiveOptions::default()));
        let refusal = outcome
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default();
        (*server.deleted.lock().unwrap(), refusal)
    }

    #[test]
    fn pods_that_would_wait_for_each_other_are_not_deleted() {
        let (deleted, refusal) = restart(json!({"replicas": 3}), &[false; 3]);
        assert!(
            deleted == 0 && refusal.contains("only once those before it"),
            "{refusal}"
        );

        let parallel = json!({"replicas": 3, "podManagementPolicy": "Parallel"});
        assert_eq!(restart(parallel, &[false; 3]), (3, String::new()));
        assert_eq!(
            restart(json!({"replicas": 3}), &[true, true, false]),
            (3, String::new())
        );
        assert_eq!(
            restart(json!({"replicas": 1}), &[false]),
            (1, String::new())
        );
    }

    #[test]
    fn a_member_without_a_pod_keeps_its_vote() {
        let (deleted, refusal) = restart(json!({"replicas": 5}), &[true; 3]);
        assert!(deleted == 0 && refusal.contains("stays up"), "{refusal}");
        assert_eq!(
            restart(json!({"replicas": 5}), &[true; 4]),
            (4, String::new())
        );
    }

    #[test]
    fn two_members_are_not_restarted() {
        let (deleted, refusal) = restart(json!({"replicas": 2}), &[true; 2]);
        assert!(
            deleted == 0 && refusal.contains("two etcd members"),
            "{refusal}"
        );
    }
}
