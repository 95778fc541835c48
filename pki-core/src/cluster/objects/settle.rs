//! Follows each caller to its pods and their Secrets, and finds etcd and API servers in pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::container::OTHER_VOLUME;
use super::inventory::{Inventory, PodDescription};
use super::kept::as_kept;
use super::network::target_port;
use super::serving::settings_of;
use super::system;
use crate::cluster::discover::{InContainer, in_container};
use crate::cluster::setup::{record_problem, record_program};
use crate::config::container::Container;
use crate::config::objects::pod_spec::PodSpec;
use crate::config::path;
use crate::model::{ObjectKind, ObjectName, Omission};
use crate::snapshot::objects::{Backend, Caller, KubeletTrust, MetricsServer, Objects, Pod, Reach};
use crate::snapshot::setup::Setup;
use crate::snapshot::{Entry, Node, View};

/// The namespace in which cert-manager looks for a ClusterIssuer's Secret, unless it is told another.
const CERT_MANAGER: &str = "cert-manager";
const PODS_OWN_CA: &str = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

struct Settler<'i> {
    inventory: &'i Inventory,
    objects: Objects,
    pod_indices: BTreeMap<ObjectName, usize>,
    /// The objects from which those pods take a certificate, or might.
    used: BTreeSet<ObjectName>,
}

/// A quick look at the text, which spares most pods a closer one.
pub(super) fn may_run_server(spec: &PodSpec) -> bool {
    let mut texts = spec
        .containers
        .iter()
        .flat_map(|container| container.words.iter().chain([&container.image]));
    texts.any(|text| text.contains("etcd") || text.contains("kube-apiserver"))
}

impl Inventory {
    /// The objects as a snapshot holds them, under the name of their source.
    pub fn settle(&self, name: &str) -> Node {
        let mut settler = Settler {
            inventory: self,
            objects: Objects {
                absent: self.absent.clone(),
                forbidden: self.forbidden.clone(),
                knows_every_caller: self.knows_every_caller,
                routes: self.routes.values().flatten().cloned().collect(),
                metrics_servers: self.metrics_servers(),
                system: self.system_settings(),
                tokens: self.tokens.values().cloned().collect(),
                omissions: self.omissions.clone(),
                ..Objects::default()
            },
            pod_indices: BTreeMap::new(),
            used: BTreeSet::new(),
        };
        settler.add_callers();
        settler.add_servers();
        settler.into_node(name)
    }

    /// Those that have pods or workloads.
    pub(super) fn namespaces(&self) -> BTreeSet<&str> {
        let of_workloads = self
            .workloads
            .keys()
            .map(|workload| workload.namespace.as_str());
        self.pods
            .keys()
            .map(String::as_str)
            .chain(of_workloads)
            .collect()
    }

    fn metrics_servers(&self) -> Vec<MetricsServer> {
        let mut found = Vec::new();
        for (name, workload) in &self.workloads {
            for spec in &workload.template.spec.containers {
                let image = path::file_name(&spec.image).split([':', '@']).next();
                if !matches!(
                    image,
                    Some("metrics-server" | "metrics-server-amd64" | "mirrored-metrics-server")
                ) {
                    continue;
                }
                let settings = settings_of(&self.container(name, &workload.template, spec));
                let trust = match settings.text("kubelet-certificate-authority") {
                    _ if settings.is_on("kubelet-insecure-tls") => KubeletTrust::Anything,
                    None | Some(PODS_OWN_CA) => KubeletTrust::ClusterCa,
                    Some(_) => KubeletTrust::OtherFile,
                };
                let types = settings.items("kubelet-preferred-address-types");
                found.push(MetricsServer {
                    workload: name.clone(),
                    trust,
                    prefers_address: types.first().is_some_and(|first| first.ends_with("IP")),
                });
            }
        }
        found
    }

    pub(super) fn issuing_ca(&self, secret: &ObjectName) -> Option<ObjectName> {
        let issuer = self.issued_by.get(secret)?;
        let namespace = if issuer.kind == ObjectKind::Issuer {
            &secret.namespace
        } else {
            CERT_MANAGER
        };
        Some(ObjectName::new(
            ObjectKind::Secret,
            namespace,
            self.issuers.get(issuer)?,
        ))
    }
}

impl Settler<'_> {
    fn add_callers(&mut self) {
        // Hundreds of CRDs may name one Service.
        let mut known: BTreeMap<(&ObjectName, u16), Reach> = BTreeMap::new();
        for caller in self.inventory.callers.values() {
            let reach = match &caller.service {
                Some(service) => known
                    .entry((service, caller.port))
                    .or_insert_with(|| self.reach(service, caller.port))
                    .clone(),
                None => Reach::Unknown(format!(
                    "the certificate of {}, which is called by URL",
                    caller.host
                )),
            };
            self.objects.callers.push(Caller {
                reach,
                ..caller.clone()
            });
        }
    }

    fn reach(&mut self, name: &ObjectName, port: u16) -> Reach {
        let inventory = self.inventory;
        let Some(service) = inventory.services.get(name) else {
            return match inventory.with_all_services.contains(&name.namespace) {
                true => Reach::Nowhere("does not exist".into()),
                false => Reach::Unknown(name.to_string()),
            };
        };
        if service.is_external {
            return Reach::Unknown(format!(
                "the certificate behind {name}, which leads out of the cluster"
            ));
        }
        let Some((_, target)) = service.ports.iter().find(|(own, _)| *own == port) else {
            return Reach::Nowhere(format!("has no port {port}"));
        };
        let mut backends = Vec::new();
        for (pod_name, pod) in
            inventory.pods_in(&name.namespace, |pod| service.selector.select(&pod.labels))
        {
            let Some(own_port) = target_port(&pod.spec, target) else {
                continue;
            };
            let all = &pod.spec.containers;
            // Ports need not be declared.
            let listener = all
                .iter()
                .find(|spec| spec.ports.iter().any(|(_, declared)| *declared == own_port));
            let mut candidates = listener.map_or(&all[..], std::slice::from_ref).iter();
            let pair = candidates.find_map(|spec| {
                inventory.serving_pair(&inventory.container(&pod_name, &pod, spec), name)
            });
            for path in pair.iter().flat_map(|pair| [&pair.cert, &pair.key]) {
                self.used.extend(ObjectName::of(path));
            }
            let pod = self.index_of(pod_name, &pod);
            backends.push(Backend {
                pod,
                port: own_port,
                pair,
            });
        }
        if backends.is_empty() {
            return Reach::Unknown(format!("a pod or workload that {name} selects"));
        }
        Reach::Pods(backends)
    }

    fn index_of(&mut self, name: ObjectName, pod: &PodDescription) -> usize {
        if let Some(index) = self.pod_indices.get(&name) {
            return *index;
        }
        self.pod_indices
            .insert(name.clone(), self.objects.pods.len());
        self.objects.pods.push(Pod {
            address: self.inventory.address_of(&name.namespace, pod),
            name,
            workload: pod.workload.as_deref().cloned(),
            exists: pod.exists,
            is_ready: pod.is_ready,
            setup: None,
            frozen: Vec::new(),
            keeps_data: false,
        });
        self.objects.pods.len() - 1
    }

    fn add_servers(&mut self) {
        let inventory = self.inventory;
        for namespace in inventory.namespaces() {
            for (name, pod) in inventory.pods_in(namespace, |pod| may_run_server(&pod.spec)) {
                for spec in &pod.spec.containers {
                    let container = inventory.container(&name, &pod, spec);
                    let frozen = spec
                        .mounts
                        .iter()
                        .filter(|mount| !mount.sub_path.is_empty());
                    let frozen: Vec<String> =
                        frozen.map(|mount| path::join("/", &mount.path)).collect();
                    self.add_server(&name, &pod, &container, &frozen);
                }
            }
        }
    }

    /// `frozen` are the paths of the container's `subPath` mounts.
    fn add_server(
        &mut self,
        name: &ObjectName,
        pod: &PodDescription,
        container: &Container,
        frozen: &[String],
    ) {
        let node = &self.inventory.node;
        let (program, problems) = match in_container(&View::of(node), container) {
            InContainer::Program(program, problems) => (program, problems),
            InContainer::Nothing => return,
            InContainer::Unclear(why) => {
                let omission = Omission {
                    may_hide_server: pod.exists,
                    ..Omission::new(
                        &pod.workload.as_deref().unwrap_or(name).path(),
                        format!("it {why}"),
                    )
                };
                if !self.objects.omissions.contains(&omission) {
                    self.objects.omissions.push(omission);
                }
                return;
            }
        };
        let index = self.index_of(name.clone(), pod);
        let settled = &mut self.objects.pods[index];
        for (inside, source) in &container.mounts {
            self.used.extend(ObjectName::of(source));
            if frozen.contains(inside) {
                settled.frozen.push(source.clone());
            }
        }
        let data = program
            .settings
            .text("data-dir")
            .and_then(|folder| program.host_path(folder));
        settled.keeps_data |= data.is_some_and(|folder| folder.starts_with(OTHER_VOLUME));
        let setup = settled.setup.get_or_insert_with(Setup::default);
        setup.programs.push(record_program(&program, node));
        setup
            .problems
            .extend(problems.iter().map(|problem| record_problem(problem, node)));
    }

    /// Drops every object that holds no certificate and that nothing here uses.
    fn into_node(mut self, name: &str) -> Node {
        let inventory = self.inventory;
        self.used
            .extend(self.objects.routes.iter().map(|route| route.secret.clone()));
        for (object, metadata) in &inventory.metadata {
            let mut keys = inventory.node.keys_of(object);
            let is_kept = match object.kind {
                _ if self.used.contains(object)
                    || metadata.is_tls
                    || metadata.has_unfinished_change =>
                {
                    true
                }
                ObjectKind::Secret => {
                    keys.any(|(_, file)| file.content.material().certificates().next().is_some())
                }
                ObjectKind::ConfigMap => system::is_system(object),
                _ => true,
            };
            if is_kept {
                let mut metadata = metadata.clone();
                metadata.issuing_ca = inventory.issuing_ca(object);
                self.objects.metadata.insert(object.clone(), metadata);
            }
        }
        for (workload, description) in &inventory.workloads {
            let projections = description.template.spec.projections();
            let mounted: BTreeSet<_> = projections
                .map(|it| workload.beside(it.kind, &it.name))
                .collect();
            for object in mounted
                .into_iter()
                .filter(|object| self.objects.metadata.contains_key(object))
            {
                self.objects
                    .mounted_by
                    .entry(object)
                    .or_default()
                    .push(workload.clone());
            }
        }
        let mut files = BTreeMap::new();
        for (path, entry) in &inventory.node.files {
            let Some((object, Some(key))) = ObjectName::at(path) else {
                continue;
            };
            if self.objects.metadata.contains_key(&object) {
                let is_kept = entry
                    .as_file()
                    .is_some_and(|file| as_kept(&object, key, file.content.bytes()).is_some());
                files.insert(
                    path.clone(),
                    if is_kept {
                        entry.clone()
                    } else {
                        Entry::Unseen
                    },
                );
            }
        }
        Node {
            name: name.into(),
            files,
            objects: Some(Arc::new(self.objects)),
            ..Node::default()
        }
    }
}
