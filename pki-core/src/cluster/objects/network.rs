//! Services, the pods that they select, and the names that a pod has through them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::inventory::{Inventory, PodDescription};
use crate::config::objects::json::{self, items, text};
use crate::config::objects::pod_spec::PodSpec;
use crate::model::{ObjectKind, ObjectName};
use crate::snapshot::objects::PodAddress;
use crate::text::join;

/// Of a StatefulSet that has no pod yet, this many are imagined at most.
const MAX_PLANNED_PODS: u64 = 9;

/// Sorted by key.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Labels(Vec<(String, String)>);

impl Labels {
    pub fn of(map: &Value) -> Labels {
        let mut labels: Vec<_> = json::entries(map)
            .map(|(key, value)| (key.clone(), json::scalar(value)))
            .collect();
        labels.sort();
        Labels(labels)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(name, _)| name == key)?;
        Some(value)
    }

    /// An empty selector selects nothing.
    pub fn select(&self, labels: &Labels) -> bool {
        !self.0.is_empty() && self.0.iter().all(|label| labels.0.contains(label))
    }

    /// As the API takes it. `None` if it is empty.
    pub fn as_selector(&self) -> Option<String> {
        let terms = self.0.iter().map(|(key, value)| format!("{key}={value}"));
        (!self.0.is_empty()).then(|| join(terms, ","))
    }
}

pub(super) struct Service {
    pub selector: Labels,
    pub is_headless: bool,
    pub is_external: bool,
    /// Each port with its `targetPort`, which may be a name.
    pub ports: Vec<(u16, String)>,
}

impl Service {
    pub fn of(spec: &Value) -> Service {
        let mut ports = Vec::new();
        for entry in items(&spec["ports"]) {
            if let Some(port) = json::port(&entry["port"]) {
                let target = json::scalar(&entry["targetPort"]);
                ports.push((
                    port,
                    if target.is_empty() {
                        port.to_string()
                    } else {
                        target
                    },
                ));
            }
        }
        Service {
            selector: Labels::of(&spec["selector"]),
            is_headless: spec["clusterIP"] == "None",
            is_external: text(&spec["type"]) == "ExternalName",
            ports,
        }
    }
}

/// The number of a `targetPort` in a pod.
pub(super) fn target_port(spec: &PodSpec, target: &str) -> Option<u16> {
    let mut ports = spec
        .containers
        .iter()
        .flat_map(|container| &container.ports);
    target
        .parse()
        .ok()
        .or_else(|| Some(ports.find(|(name, _)| name == target)?.1))
}

/// The entries of `map` of one kind in one namespace.
fn within<'m, T>(
    map: &'m std::collections::BTreeMap<ObjectName, T>,
    kind: ObjectKind,
    namespace: &'m str,
) -> impl Iterator<Item = (&'m ObjectName, &'m T)> {
    let following = map.range(ObjectName::new(kind, namespace, "")..);
    following.take_while(move |(name, _)| name.kind == kind && name.namespace == namespace)
}

impl Inventory {
    /// The namespace's pods that `is_wanted`. For such a workload without any, those that its template would give.
    pub(super) fn pods_in(
        &self,
        namespace: &str,
        is_wanted: impl Fn(&PodDescription) -> bool,
    ) -> Vec<(ObjectName, PodDescription)> {
        let pod_name = |name: &str| ObjectName::new(ObjectKind::Pod, namespace, name);
        let mut found = Vec::new();
        let mut with_pods = BTreeSet::new();
        for (name, pod) in self.pods.get(namespace).into_iter().flatten() {
            if is_wanted(pod) {
                with_pods.extend(pod.workload.as_deref());
                found.push((pod_name(name), pod.clone()));
            }
        }
        for kind in ObjectKind::WORKLOADS {
            for (name, workload) in within(&self.workloads, kind, namespace) {
                if with_pods.contains(name) || !is_wanted(&workload.template) {
                    continue;
                }
                if kind != ObjectKind::StatefulSet {
                    found.push((name.clone(), workload.template.clone()));
                    continue;
                }
                for ordinal in 0..workload.replicas.min(MAX_PLANNED_PODS) {
                    let own_name = format!("{}-{ordinal}", name.name);
                    let mut pod = workload.template.clone();
                    pod.host_name =
                        Some(Box::new((own_name.clone(), workload.service_name.clone())));
                    found.push((pod_name(&own_name), pod));
                }
            }
        }
        found
    }

    /// CoreDNS gives a pod one name, and one reverse entry, for each Service that selects it.
    pub(super) fn address_of(&self, namespace: &str, pod: &PodDescription) -> PodAddress {
        let dashed = pod.ip.map_or("0-0-0-0".into(), |ip| {
            ip.to_string().replace(['.', ':'], "-")
        });
        let mut address = PodAddress {
            ip: pod.ip,
            names: vec![format!("{dashed}.{namespace}.pod")],
            is_complete: self.with_all_services.contains(namespace),
            ..PodAddress::default()
        };
        for (name, service) in within(&self.services, ObjectKind::Service, namespace) {
            if !service.selector.select(&pod.labels) {
                continue;
            }
            let of_service = format!("{}.{namespace}.svc", name.name);
            let own_name = match pod.host_name.as_deref() {
                Some((host_name, subdomain)) if *subdomain == name.name => {
                    // Whoever gives this Service gives the one that matters.
                    address.is_complete = true;
                    format!("{host_name}.{of_service}")
                }
                _ => format!("{dashed}.{of_service}"),
            };
            address.names.push(own_name.clone());
            address.reverse_names.push(own_name);
            if service.is_headless {
                address.names.push(of_service);
                continue;
            }
            for (port, target) in &service.ports {
                let own_port = target_port(&pod.spec, target);
                address
                    .behind
                    .extend(own_port.map(|own_port| (of_service.clone(), *port, own_port)));
            }
        }
        address
    }
}
