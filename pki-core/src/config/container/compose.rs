//! The services of a Compose file. Most of its keys take either of two forms.

use std::sync::Arc;

use super::spec::Container;
use crate::config::environment::shell;
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::yaml::Yaml;
use crate::model::Origin;

pub(crate) fn of_compose(document: &Yaml, file: &Arc<str>) -> Vec<Container> {
    let services = document.get("services").entries();
    services
        .map(|(name, service)| of_service(name, service, file))
        .collect()
}

fn of_service(name: &str, service: &Yaml, file: &Arc<str>) -> Container {
    let mut command = words(service.get("entrypoint"), file);
    command.extend(words(service.get("command"), file));
    let mut container = Container {
        name: name.into(),
        image: service.get("image").text().unwrap_or_default().into(),
        command,
        environment: environment(service.get("environment"), file),
        environment_files: environment_files(service.get("env_file"), file),
        ..Container::default()
    };
    let folder = path::parent(file);
    for volume in service.get("volumes").items() {
        if let Some(short_form) = volume.text() {
            container.add_volume(short_form, folder);
        } else if let Some(source) = volume.get("source").text()
            && let Some(target) = volume.get("target").text()
        {
            container.add_volume(&format!("{source}:{target}"), folder);
        }
    }
    container
}

/// A list of words, or one string that is split as a shell would.
fn words(command: &Yaml, file: &Arc<str>) -> Vec<ConfigValue> {
    let Some(line) = command.text() else {
        return ConfigValue::from_yaml_list(command, file);
    };
    let mut words = shell(&line.replace('\n', " "), file, &mut Settings::default()).concat();
    for word in &mut words {
        word.origin = Origin::written(file, command.span, "");
    }
    words
}

/// A map, or a list of `NAME=value`.
fn environment(variables: &Yaml, file: &Arc<str>) -> Settings {
    let mut environment = Settings::default();
    for (name, value) in variables.entries() {
        if let Some(value) = ConfigValue::from_yaml(value, file, name) {
            environment.push(name, value);
        }
    }
    for assignment in ConfigValue::from_yaml_list(variables, file) {
        environment.push_assignment(&assignment);
    }
    environment
}

/// One path or a list of them, relative to the Compose file.
fn environment_files(paths: &Yaml, file: &Arc<str>) -> Vec<ConfigValue> {
    let folder = path::parent(file);
    let origin = Origin::written(file, paths.span, "env_file");
    paths
        .texts()
        .map(|name| ConfigValue::new(path::join(folder, name), origin.clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::texts;
    use crate::config::yaml;

    #[test]
    fn both_forms_give_the_same_container() {
        let document = yaml::document(
            "
services:
  short:
    command: etcd --name 'a b'
    environment: [A=1]
    env_file: etcd.env
    volumes: ['./pki:/pki:ro', 'data:/data']
  long:
    entrypoint: [etcd]
    command: [--name, a b]
    environment: {A: 1}
    env_file: [etcd.env]
    volumes: [{source: /opt/pki, target: /pki}]",
        );
        let containers = of_compose(&document, &"/opt/compose.yaml".into());
        assert_eq!(containers.len(), 2);
        for container in containers {
            assert_eq!(texts(&container.command), ["etcd", "--name", "a b"]);
            assert_eq!(container.environment.assignments(), ["A=1"]);
            assert_eq!(texts(&container.environment_files), ["/opt/etcd.env"]);
            assert_eq!(container.mounts, [("/pki".into(), "/opt/pki".into())]);
        }
    }
}
