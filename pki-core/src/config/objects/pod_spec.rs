//! As much of a pod's spec as leads from a program to its certificates. Replicas have equal ones.

use serde_json::Value;

use super::json::{self, items, text};
use crate::model::ObjectKind;

/// Admission adds this volume to every pod, under a random name.
const TOKEN_VOLUME: &str = "kube-api-access-";

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PodSpec {
    pub containers: Vec<ContainerSpec>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ContainerSpec {
    pub name: String,
    pub image: String,
    /// `command`, then `args`.
    pub words: Vec<String>,
    pub working_directory: String,
    /// The ConfigMaps of `envFrom`, each with its prefix. A Secret there has no name, since it is not read.
    pub variables_from: Vec<(String, String)>,
    pub variables: Vec<(String, Variable)>,
    /// Each with its name.
    pub ports: Vec<(String, u16)>,
    pub mounts: Vec<Mount>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Variable {
    Text(String),
    /// Such as `metadata.name`.
    Field(String),
    InConfigMap {
        name: String,
        key: String,
    },
    Unknown,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mount {
    pub path: String,
    /// The kubelet never updates such a mount.
    pub sub_path: String,
    pub volume: Volume,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Volume {
    /// A `secret`, `configMap` or `projected` volume.
    Objects(Vec<Projection>),
    /// It is gone with the pod.
    Scratch,
    /// A claim, a folder of the node, or any other.
    Other,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Projection {
    pub kind: ObjectKind,
    pub name: String,
    /// Each key with its path in the volume. If there are none, every key appears under its own name.
    pub items: Vec<(String, String)>,
}

impl PodSpec {
    pub fn of(spec: &Value) -> PodSpec {
        let volumes = items(&spec["volumes"]);
        let containers = items(&spec["containers"]).iter();
        PodSpec {
            containers: containers
                .map(|container| ContainerSpec::of(container, volumes))
                .collect(),
        }
    }

    pub fn projections(&self) -> impl Iterator<Item = &Projection> {
        self.containers.iter().flat_map(ContainerSpec::projections)
    }
}

impl ContainerSpec {
    fn of(spec: &Value, volumes: &[Value]) -> ContainerSpec {
        let mut container = ContainerSpec {
            name: text(&spec["name"]).into(),
            image: text(&spec["image"]).into(),
            words: [json::texts(&spec["command"]), json::texts(&spec["args"])].concat(),
            working_directory: text(&spec["workingDir"]).into(),
            ..ContainerSpec::default()
        };
        for source in items(&spec["envFrom"]) {
            let name = text(&source["configMapRef"]["name"]);
            container
                .variables_from
                .push((name.into(), text(&source["prefix"]).into()));
        }
        for entry in items(&spec["env"]) {
            container
                .variables
                .push((text(&entry["name"]).into(), Variable::of(entry)));
        }
        for port in items(&spec["ports"]) {
            if let Some(number) = json::port(&port["containerPort"]) {
                container.ports.push((text(&port["name"]).into(), number));
            }
        }
        for mount in items(&spec["volumeMounts"]) {
            let volume = volumes
                .iter()
                .find(|volume| volume["name"] == mount["name"]);
            if !text(&mount["name"]).starts_with(TOKEN_VOLUME) {
                container.mounts.push(Mount {
                    path: text(&mount["mountPath"]).into(),
                    sub_path: text(&mount["subPath"]).into(),
                    // A StatefulSet's template does not list its claims.
                    volume: volume.map_or(Volume::Other, Volume::of),
                });
            }
        }
        container
    }

    pub fn projections(&self) -> impl Iterator<Item = &Projection> {
        self.mounts.iter().flat_map(|mount| match &mount.volume {
            Volume::Objects(projections) => &projections[..],
            _ => &[],
        })
    }
}

impl Variable {
    fn of(entry: &Value) -> Variable {
        let from = &entry["valueFrom"];
        if from.is_null() {
            Variable::Text(json::scalar(&entry["value"]))
        } else if let Some(field) = from["fieldRef"]["fieldPath"].as_str() {
            Variable::Field(field.into())
        } else if let Some(name) = from["configMapKeyRef"]["name"].as_str() {
            Variable::InConfigMap {
                name: name.into(),
                key: text(&from["configMapKeyRef"]["key"]).into(),
            }
        } else {
            Variable::Unknown
        }
    }
}

impl Volume {
    fn of(volume: &Value) -> Volume {
        let mut projections = Vec::new();
        for source in items(&volume["projected"]["sources"])
            .iter()
            .chain([volume])
        {
            for (field, kind) in [
                ("secret", ObjectKind::Secret),
                ("configMap", ObjectKind::ConfigMap),
            ] {
                let source = &source[field];
                if let Some(name) = source["secretName"].as_str().or(source["name"].as_str()) {
                    let renamed =
                        |item: &Value| (text(&item["key"]).into(), text(&item["path"]).into());
                    projections.push(Projection {
                        kind,
                        name: name.into(),
                        items: items(&source["items"]).iter().map(renamed).collect(),
                    });
                }
            }
        }
        if !projections.is_empty() {
            Volume::Objects(projections)
        } else if volume.get("emptyDir").is_some() || volume.get("ephemeral").is_some() {
            Volume::Scratch
        } else {
            Volume::Other
        }
    }
}
