//! What else to ask an API for, given what it has shown so far. Most pods and Secrets are never fetched.

use std::collections::BTreeSet;

use super::inventory::{Inventory, PodDescription, TLS_SECRET, TOKEN_SECRET};
use super::settle::may_run_server;
use super::system::READ_WHOLE;
use crate::config::objects::pod_spec::Variable;
use crate::model::{ObjectKind, ObjectName};

impl Inventory {
    /// Secrets of these types are read in every namespace.
    pub const SECRET_TYPES: [&str; 2] = [TLS_SECRET, TOKEN_SECRET];

    /// Those of the Services that the API server calls, and of etcd and API servers in pods.
    pub fn namespaces_of_servers(&self) -> BTreeSet<String> {
        let mut namespaces = BTreeSet::new();
        for service in self
            .callers
            .values()
            .filter_map(|caller| caller.service.as_ref())
        {
            namespaces.insert(service.namespace.as_str());
        }
        for namespace in self.namespaces() {
            if !self
                .pods_in(namespace, |pod| may_run_server(&pod.spec))
                .is_empty()
            {
                namespaces.insert(namespace);
            }
        }
        namespaces
            .into_iter()
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect()
    }

    /// A namespace and a label selector for the pods of each of those servers.
    pub fn pod_selectors(&self) -> BTreeSet<(String, String)> {
        let mut selectors = BTreeSet::new();
        for name in self.called_services() {
            let selector = self
                .services
                .get(name)
                .and_then(|service| service.selector.as_selector());
            selectors.extend(selector.map(|selector| (name.namespace.clone(), selector)));
        }
        for (name, workload) in self
            .workloads
            .iter()
            .filter(|(_, it)| may_run_server(&it.template.spec))
        {
            selectors.extend(
                workload
                    .selector
                    .as_selector()
                    .map(|selector| (name.namespace.clone(), selector)),
            );
        }
        selectors
    }

    fn called_services(&self) -> BTreeSet<&ObjectName> {
        self.callers
            .values()
            .filter_map(|caller| caller.service.as_ref())
            .collect()
    }

    /// The Secrets and ConfigMaps that are needed by name, and are not here yet.
    pub fn missing_objects(&self) -> BTreeSet<ObjectName> {
        let mut needed: BTreeSet<ObjectName> =
            READ_WHOLE.into_iter().filter_map(ObjectName::of).collect();
        needed.extend(
            self.routes
                .values()
                .flatten()
                .map(|route| route.secret.clone()),
        );
        needed.extend(
            self.issued_by
                .keys()
                .filter_map(|secret| self.issuing_ca(secret)),
        );
        let called = self.called_services();
        for namespace in self.namespaces_of_servers() {
            let services = called.iter().filter(|name| name.namespace == namespace);
            let services: Vec<_> = services
                .filter_map(|name| self.services.get(name))
                .collect();
            let is_server = |pod: &PodDescription| {
                may_run_server(&pod.spec)
                    || services
                        .iter()
                        .any(|service| service.selector.select(&pod.labels))
            };
            for (name, pod) in self.pods_in(&namespace, is_server) {
                needed.extend(
                    pod.spec
                        .projections()
                        .map(|it| name.beside(it.kind, &it.name)),
                );
                for container in &pod.spec.containers {
                    let mut sources: Vec<_> = container
                        .variables_from
                        .iter()
                        .map(|(source, _)| source)
                        .collect();
                    for (_, variable) in &container.variables {
                        if let Variable::InConfigMap { name, .. } = variable {
                            sources.push(name);
                        }
                    }
                    needed.extend(
                        sources
                            .into_iter()
                            .map(|source| name.beside(ObjectKind::ConfigMap, source)),
                    );
                }
            }
        }
        needed.retain(|object| !object.name.is_empty() && !self.metadata.contains_key(object));
        needed
    }

    pub fn has_legacy_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }
}
