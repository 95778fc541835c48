//! The services of a Compose project. Most of its keys take either of two forms.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::spec::Container;
use crate::config::environment::{Budget, interpolate};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::yaml::Yaml;
use crate::model::Origin;

#[derive(Default)]
pub(crate) struct Project {
    /// Each with its document. Later ones override earlier ones.
    pub files: Vec<(Arc<str>, Yaml)>,
    /// Where relative paths start.
    pub folder: String,
    /// If the command line gives one.
    pub name: Option<String>,
    /// Those of `.env`, then those of the caller.
    pub variables: Settings,
    pub budget: Budget,
}

impl Project {
    pub fn containers(&self) -> Vec<Container> {
        let mut seen = BTreeSet::new();
        let mut containers = Vec::new();
        for (_, document) in &self.files {
            for (name, _) in document.get("services").entries() {
                if seen.insert(name) {
                    containers.push(self.container(name));
                }
            }
        }
        containers
    }

    fn container(&self, name: &str) -> Container {
        let mut container = Container {
            name: name.into(),
            has_unknown_variables: true,
            ..Container::default()
        };
        let (mut entry_point, mut command) = (Vec::new(), Vec::new());
        for (file, document) in &self.files {
            let service = document.get("services").get(name);
            if service.has("entrypoint") {
                entry_point = self.words(service.get("entrypoint"), file);
            }
            if service.has("command") {
                command = self.words(service.get("command"), file);
            }
            container.image = self.text(service.get("image")).unwrap_or(container.image);
            let folder = self.text(service.get("working_dir"));
            container.working_directory = folder.or(container.working_directory);
            container.inherits |= service.has("extends") || service.has("volumes_from");
            self.add_environment(&mut container, service.get("environment"), file);
            self.add_environment_files(&mut container, service.get("env_file"), file);
            self.add_volumes(&mut container, service.get("volumes"));
            self.add_single_files(&mut container, service, "secrets", "/run/secrets");
            self.add_single_files(&mut container, service, "configs", "/");
        }
        container.command = [entry_point, command].concat();
        self.name_volumes(&mut container);
        container
    }

    /// A scalar with its variables filled in.
    fn text(&self, scalar: &Yaml) -> Option<String> {
        Some(self.filled(scalar.text()?))
    }

    fn filled(&self, text: &str) -> String {
        interpolate(text, &self.variables, &self.budget)
    }

    /// A list of words, or one string that is split as a shell would.
    fn words(&self, command: &Yaml, file: &Arc<str>) -> Vec<ConfigValue> {
        let Some(line) = self.text(command) else {
            let words = ConfigValue::from_yaml_list(command, file).into_iter();
            return words
                .map(|word| word.with_text(self.filled(&word.text)))
                .collect();
        };
        let origin = Origin::written(file, command.span, "");
        let words = shlex::split(&line)
            .unwrap_or_else(|| vec![line])
            .into_iter();
        words
            .map(|word| ConfigValue::new(word, origin.clone()))
            .collect()
    }

    /// A map, or a list of `NAME=value`. A name without a value passes on the project's variable.
    fn add_environment(&self, container: &mut Container, variables: &Yaml, file: &Arc<str>) {
        let mut written = Vec::new();
        for (name, value) in variables.entries() {
            let text = (!value.is_null()).then(|| value.text().unwrap_or(""));
            written.push((name, text, value.span));
        }
        for item in variables.items() {
            let assignment = item.text().unwrap_or("");
            written.push(match assignment.split_once('=') {
                Some((name, text)) => (name, Some(text), item.span),
                None => (assignment, None, item.span),
            });
        }
        for (name, text, span) in written {
            let origin = Origin::written(file, span, name);
            if let Some(text) = text {
                let value = ConfigValue::new(self.filled(text), origin);
                container.environment.push(name, value);
            } else if let Some(value) = self.variables.get(name)
                && self.budget.spend(&value.text).is_some()
            {
                container.environment.push(name, value.clone());
            }
        }
    }

    /// One path, or a list of paths and of maps with `path` and `required`.
    fn add_environment_files(&self, container: &mut Container, files: &Yaml, file: &Arc<str>) {
        for item in files.items().iter().chain([files]) {
            let Some(name) = self.text(item).or_else(|| self.text(item.get("path"))) else {
                continue;
            };
            let is_optional = item.has("required") && !item.get("required").is_true();
            let mark = if is_optional { "-" } else { "" };
            container.environment_files.push(ConfigValue::new(
                format!("{mark}{}", path::join(&self.folder, &name)),
                Origin::written(file, item.span, "env_file"),
            ));
        }
    }

    fn add_volumes(&self, container: &mut Container, volumes: &Yaml) {
        for volume in volumes.items() {
            if let Some(short_form) = self.text(volume) {
                container.add_volume(&short_form, &self.folder);
            } else if let Some(mut source) = self.text(volume.get("source"))
                && let Some(target) = self.text(volume.get("target"))
            {
                if volume.get("type").text() == Some("bind") && !source.starts_with('~') {
                    source = path::join(&self.folder, &source);
                }
                let sub_path = self.text(volume.at("volume.subpath")).unwrap_or_default();
                container.add_mount(&source, &target, &sub_path, &self.folder);
            }
        }
    }

    /// Secrets and configs are files of the host, mounted by default in `folder`.
    fn add_single_files(&self, container: &mut Container, service: &Yaml, key: &str, folder: &str) {
        for item in service.get(key).items() {
            let Some(name) = item.text().or(item.get("source").text()) else {
                continue;
            };
            let target = self.text(item.get("target")).unwrap_or_else(|| name.into());
            // One that is not a file is kept by the engine.
            let source = self.text(self.declared(key, name).get("file"));
            let source = source.unwrap_or_else(|| format!("${{{name}}}"));
            let on_host = path::join(&self.folder, &source);
            container.add_mount(&on_host, &path::join(folder, &target), "", "/");
        }
    }

    /// Gives each volume the name under which the engine knows it, unless it only binds a folder of the host.
    fn name_volumes(&self, container: &mut Container) {
        for mut volume in std::mem::take(&mut container.volumes) {
            let declared = self.declared("volumes", &volume.name);
            let options = declared.get("driver_opts");
            if options
                .get("o")
                .text()
                .is_some_and(|flags| flags.contains("bind"))
                && let Some(device) = self.text(options.get("device"))
            {
                let on_host = path::join(&path::join(&self.folder, &device), &volume.sub_path);
                container.mounts.push((volume.inside, on_host));
                continue;
            }
            let given = self.text(declared.get("name"));
            if let Some(name) = given.or_else(|| self.text(declared.at("external.name"))) {
                volume.name = name;
            } else if !declared.get("external").is_true() {
                volume.name = format!("{}_{}", self.project_name(), volume.name);
            }
            container.volumes.push(volume);
        }
    }

    /// An entry of a section at the top of the files.
    fn declared(&self, section: &str, name: &str) -> Yaml {
        let entries = self
            .files
            .iter()
            .map(|(_, document)| document.get(section).get(name));
        entries
            .rev()
            .find(|entry| entry.is_map())
            .cloned()
            .unwrap_or_default()
    }

    fn project_name(&self) -> String {
        let mut in_files = self.files.iter().rev();
        let name = self
            .name
            .clone()
            .or_else(|| {
                self.variables
                    .text("COMPOSE_PROJECT_NAME")
                    .map(String::from)
            })
            .or_else(|| in_files.find_map(|(_, document)| self.text(document.get("name"))));
        let name = name.as_deref().unwrap_or(path::file_name(&self.folder));
        let is_dropped = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-';
        let name = name.to_ascii_lowercase().replace(is_dropped, "");
        name.trim_start_matches(['_', '-']).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::settings::{texts, words};
    use crate::config::yaml;

    fn containers(files: &[&str]) -> Vec<Container> {
        let mut project = Project {
            folder: "/opt/My.Etcd".into(),
            ..Project::default()
        };
        project.variables.push_assignment(&words("A=1")[0]);
        for text in files {
            project
                .files
                .push(("/compose.yaml".into(), yaml::document(text)));
        }
        project.containers()
    }

    #[test]
    fn both_forms_give_the_same_container() {
        let containers = containers(&["
services:
  short:
    command: etcd --name 'a $A'
    environment: [A]
    env_file: etcd.env
    volumes: ['${PKI:-./pki}:/pki:ro', /data]
  long:
    entrypoint: [etcd]
    command: [--name, 'a ${A}']
    environment: {A: 1}
    env_file: [{path: etcd.env}]
    volumes: [{type: bind, source: pki, target: /pki}]"]);
        assert_eq!(containers.len(), 2);
        for container in containers {
            assert_eq!(texts(&container.command), ["etcd", "--name", "a 1"]);
            assert_eq!(container.environment.assignments(), ["A=1"]);
            assert_eq!(
                texts(&container.environment_files),
                ["/opt/My.Etcd/etcd.env"]
            );
            assert_eq!(
                container.mounts,
                [("/pki".into(), "/opt/My.Etcd/pki".into())]
            );
        }
    }

    #[test]
    fn a_volume_is_named_after_its_project_unless_it_says_otherwise() {
        let container = &containers(&["
services: {etcd: {volumes: ['a:/a', 'b:/b', 'c:/c', 'd:/d'], secrets: [key]}}
volumes: {a: , b: {name: own}, c: {external: true}, d: {driver_opts: {o: bind, device: /srv}}}
secrets: {key: {file: /etc/a.key}}"])[0];
        let names: Vec<_> = container.volumes.iter().map(|it| &*it.name).collect();
        assert_eq!(names, ["myetcd_a", "own", "c"]);
        let mounts = [("/run/secrets/key", "/etc/a.key"), ("/d", "/srv")];
        assert_eq!(container.mounts, mounts.map(|(a, b)| (a.into(), b.into())));
    }

    #[test]
    fn a_later_file_replaces_a_command_and_the_mount_of_one_path() {
        let container = &containers(&[
            "services: {etcd: {image: etcd, command: old, volumes: ['/a:/a', 'old:/b']}}",
            "services: {etcd: {command: new, volumes: ['/new:/b']}}",
        ])[0];
        assert_eq!(
            (&*container.image, texts(&container.command)),
            ("etcd", vec!["new"])
        );
        assert_eq!((container.mounts.len(), container.volumes.len()), (2, 0));
    }
}
