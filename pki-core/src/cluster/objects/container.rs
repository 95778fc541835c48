//! A container as the kubelet would start it: with its variables filled in, and its mounts leading to objects' keys.

use super::inventory::{Inventory, PodDescription};
use crate::config::container::{self, Container};
use crate::config::environment::Budget;
use crate::config::objects::pod_spec::{ContainerSpec, Projection, Variable, Volume};
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::model::{ObjectKind, ObjectName, Origin};

/// Paths that lead to no object lie under these, so that their files count as unseen and not as missing.
const IMAGE: &str = "/image";
pub(super) const SCRATCH: &str = "/scratch";
pub(super) const OTHER_VOLUME: &str = "/volume";

impl Inventory {
    pub(super) fn container(
        &self,
        name: &ObjectName,
        pod: &PodDescription,
        spec: &ContainerSpec,
    ) -> Container {
        let written_in = pod.workload.as_deref().unwrap_or(name);
        let value = |text: String, setting: &str| {
            ConfigValue::new(text, Origin::in_object(written_in, setting))
        };
        let budget = Budget::default();
        let mut container = Container {
            name: spec.name.clone(),
            image: spec.image.clone(),
            mounts: self.mounts(name, spec),
            working_directory: Some(path::join("/", &spec.working_directory)),
            ..Container::default()
        };
        for (source, prefix) in &spec.variables_from {
            let source = name.beside(ObjectKind::ConfigMap, source);
            container.inherits |= !self.metadata.contains_key(&source);
            for (path, file) in self.node.keys_of(&source) {
                let variable = format!("{prefix}{}", path::file_name(path));
                container
                    .environment
                    .push(&variable, value(file.content.text().into(), &variable));
            }
        }
        for (variable, source) in &spec.variables {
            let known = match source {
                Variable::Text(text) => {
                    Some(container::expanded(text, &container.environment, &budget))
                }
                Variable::Field(field) => field_of(name, pod, field),
                Variable::InConfigMap { name: source, key } => {
                    let file = self
                        .node
                        .file(&name.beside(ObjectKind::ConfigMap, source).key_path(key));
                    file.map(|file| file.content.text().into())
                }
                Variable::Unknown => None,
            };
            container.has_unknown_variables |= known.is_none();
            container.environment.push(
                variable,
                value(known.unwrap_or(format!("$({variable})")), variable),
            );
        }
        for word in &spec.words {
            container.command.push(value(
                container::expanded(word, &container.environment, &budget),
                "",
            ));
        }
        // Only a shell knows it, so it comes after the kubelet's own expansion.
        if container.environment.get("HOSTNAME").is_none() && name.kind == ObjectKind::Pod {
            container
                .environment
                .push("HOSTNAME", value(name.name.clone(), "HOSTNAME"));
        }
        container
    }

    /// Each path inside, and the path of the object or key behind it.
    fn mounts(&self, pod: &ObjectName, spec: &ContainerSpec) -> Vec<(String, String)> {
        let mut mounts = vec![("/".to_string(), IMAGE.to_string())];
        for mount in &spec.mounts {
            let inside = path::join("/", &mount.path);
            let files = match &mount.volume {
                Volume::Objects(projections) => self.files_of_volume(pod, projections),
                Volume::Scratch => vec![("/".into(), SCRATCH.into())],
                Volume::Other => vec![("/".into(), OTHER_VOLUME.into())],
            };
            if !mount.sub_path.is_empty() {
                let source = container::host_path(&files, &path::join("/", &mount.sub_path));
                mounts.extend(source.map(|source| (inside, source)));
                continue;
            }
            for (in_volume, source) in files {
                mounts.push((
                    path::join(&inside, in_volume.trim_start_matches('/')),
                    source,
                ));
            }
        }
        mounts
    }

    /// The same within one volume.
    fn files_of_volume(
        &self,
        pod: &ObjectName,
        projections: &[Projection],
    ) -> Vec<(String, String)> {
        let mut files = vec![("/".to_string(), OTHER_VOLUME.to_string())];
        for projection in projections {
            let object = pod.beside(projection.kind, &projection.name);
            for (key, in_volume) in &projection.items {
                files.push((path::join("/", in_volume), object.key_path(key).to_string()));
            }
            if !projection.items.is_empty() {
                continue;
            }
            if projections.len() == 1 || !self.metadata.contains_key(&object) {
                files[0].1 = object.path();
                continue;
            }
            for (path, _) in self.node.keys_of(&object) {
                files.push((path::join("/", path::file_name(path)), path.to_string()));
            }
        }
        files
    }
}

fn field_of(name: &ObjectName, pod: &PodDescription, field: &str) -> Option<String> {
    match field {
        "metadata.name" if name.kind == ObjectKind::Pod => Some(name.name.clone()),
        "metadata.namespace" => Some(name.namespace.clone()),
        "status.podIP" => Some(pod.ip?.to_string()),
        _ => {
            let label = field
                .strip_prefix("metadata.labels['")?
                .strip_suffix("']")?;
            pod.labels.get(label).map(String::from)
        }
    }
}
