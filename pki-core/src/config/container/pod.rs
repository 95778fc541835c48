//! The containers of a pod's manifest.

use std::sync::Arc;

use super::spec::{Container, PodName};
use crate::config::environment::{Budget, substitute};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::yaml::Yaml;
use crate::model::Origin;
use crate::text::join;

pub(crate) fn of_pod(pod: &Yaml, file: &Arc<str>) -> Vec<Container> {
    let name = pod_name(pod);
    let volumes = pod.at("spec.volumes").items();
    let budget = Budget::default();
    let mut containers = Vec::new();
    for spec in pod.at("spec.containers").items() {
        let environment = environment(spec, file, &budget);
        let mut variables = spec.get("env").items().iter();
        let mounts = spec.get("volumeMounts").items().iter();
        containers.push(Container {
            name: spec.get("name").text().unwrap_or_default().into(),
            image: spec.get("image").text().unwrap_or_default().into(),
            command: command(spec, file, &environment, &budget),
            environment,
            has_unknown_variables: variables.any(|variable| variable.has("valueFrom")),
            mounts: mounts
                .filter_map(|mount| host_mount(mount, volumes))
                .collect(),
            working_directory: spec.get("workingDir").text().map(String::from),
            pod: name.clone(),
            ..Container::default()
        });
    }
    containers
}

/// The first value of a command line or a variable that has the wrong type, for which the kubelet refuses the pod.
pub(crate) fn mistyped_value(pod: &Yaml) -> Option<String> {
    for spec in pod.at("spec.containers").items() {
        for key in ["command", "args", "env"] {
            let list = spec.get(key);
            if !list.is_null() && !list.is_list() {
                return Some(format!(
                    "line {}: {key} must be a list",
                    list.span.start.line
                ));
            }
            for item in list.items() {
                let value = if key == "env" {
                    item.get("value")
                } else {
                    item
                };
                if !value.is_null() && !value.is_string() {
                    let line = value.span.start.line;
                    return Some(format!("line {line}: this value of {key} needs quotes"));
                }
            }
        }
    }
    None
}

fn pod_name(pod: &Yaml) -> Option<PodName> {
    Some(PodName {
        namespace: pod
            .at("metadata.namespace")
            .text()
            .unwrap_or("default")
            .into(),
        name: pod.at("metadata.name").text()?.into(),
    })
}

/// A value that the kubelet fills in stays `$(NAME)`.
fn environment(spec: &Yaml, file: &Arc<str>, budget: &Budget) -> Settings {
    let mut environment = Settings::default();
    for variable in spec.get("env").items() {
        let Some(name) = variable.get("name").text() else {
            continue;
        };
        let value = variable.get("value");
        let (text, span) = match value.text() {
            Some(text) => (expanded(text, &environment, budget), value.span),
            None if variable.has("valueFrom") => (format!("$({name})"), variable.span),
            None => (String::new(), variable.span),
        };
        let origin = Origin::written(file, span, name);
        environment.push(name, ConfigValue::new(text, origin));
    }
    environment
}

/// Replaces each `$(NAME)` that is defined, and `$$` with one dollar sign.
pub(crate) fn expanded(text: &str, environment: &Settings, budget: &Budget) -> String {
    let look_up = |name: &str| budget.spend(&environment.all(name).next_back()?.text);
    let parts = text.split("$$");
    join(parts.map(|part| substitute(part, "$(", ')', look_up)), "$")
}

/// `command`, then `args`, with each `$(NAME)` expanded.
fn command(
    spec: &Yaml,
    file: &Arc<str>,
    environment: &Settings,
    budget: &Budget,
) -> Vec<ConfigValue> {
    let mut words = ConfigValue::from_yaml_list(spec.get("command"), file);
    words.extend(ConfigValue::from_yaml_list(spec.get("args"), file));
    for word in &mut words {
        word.text = expanded(&word.text, environment, budget);
    }
    words
}

/// The path inside and the path on the host, if the mount is of a `hostPath` volume.
fn host_mount(mount: &Yaml, volumes: &[Yaml]) -> Option<(String, String)> {
    let name = mount.get("name").text();
    let volume = volumes
        .iter()
        .find(|volume| volume.get("name").text() == name)?;
    let sub_path = mount.get("subPath").text().unwrap_or("");
    let on_host = path::join(volume.at("hostPath.path").text()?, sub_path);
    let inside = path::join("/", mount.get("mountPath").text()?);
    Some((inside, on_host))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::texts;
    use crate::config::yaml;

    #[test]
    fn a_container_has_its_expanded_command_and_its_host_paths() {
        let pod = yaml::document(
            "
metadata: {name: etcd}
spec:
  containers:
  - command: [etcd]
    args: [--cert-file=$(PKI)/a.crt, $(POD_IP)]
    env: [{name: PKI, value: /pki}, {name: POD_IP, valueFrom: {}}]
    volumeMounts: [{name: certs, mountPath: /pki/, subPath: etcd}, {name: scratch, mountPath: /tmp}]
  volumes: [{name: certs, hostPath: {path: /etc/ssl}}, {name: scratch, emptyDir: {}}]",
        );
        let container = &of_pod(&pod, &"/pod".into())[0];
        assert_eq!(
            texts(&container.command),
            ["etcd", "--cert-file=/pki/a.crt", "$(POD_IP)"]
        );
        assert_eq!(container.mounts, [("/pki".into(), "/etc/ssl/etcd".into())]);
        assert_eq!(container.pod.as_ref().unwrap().namespace, "default");
    }

    #[test]
    fn a_span_covers_one_item_of_a_pod_on_one_line() {
        let text = "spec: {containers: [{name: é, command: [etcd, --a=/ca.crt, --b, /ca.crt]}]}\n";
        let flags = Settings::from_flags(&of_pod(&yaml::document(text), &"/pod".into())[0].command);
        assert_eq!(flags.source_of("a", text), "--a=/ca.crt");
        assert_eq!(flags.source_of("b", text), "--b, /ca.crt");
    }
}
