//! Containers, as static pods, Compose files and `docker run` lines describe them.

use std::sync::Arc;

use super::environment::{Budget, shell, substitute};
use super::origin::Origin;
use super::path;
use super::settings::{Settings, Word};
use super::yaml::Yaml;

#[derive(Clone, Debug, Default)]
pub(crate) struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<Word>,
    pub environment: Settings,
    pub environment_files: Vec<Word>,
    /// The path inside, then the path on the host.
    pub mounts: Vec<(String, String)>,
    pub working_directory: Option<String>,
    pub pod: Option<PodName>,
}

/// As a manifest gives it. The kubelet appends the node's name to that of a static pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PodName {
    pub namespace: String,
    pub name: String,
}

fn word(value: &Yaml, file: &Arc<str>, label: &str) -> Option<Word> {
    Some(Word { text: value.text()?.into(), origin: Origin::written(file, value.span, label) })
}

pub(crate) fn of_pod(pod: &Yaml, file: &Arc<str>) -> Vec<Container> {
    let host_path = |name: Option<&str>| {
        let volume = pod.at("spec.volumes").items().iter().find(|volume| volume.get("name").text() == name)?;
        volume.at("hostPath.path").text()
    };
    let namespace = pod.at("metadata.namespace").text().unwrap_or("default");
    let pod_name =
        pod.at("metadata.name").text().map(|name| PodName { namespace: namespace.into(), name: name.into() });
    let budget = Budget::default();
    let container = |spec: &Yaml| {
        let mut environment = Settings::default();
        for variable in spec.get("env").items() {
            if let Some((name, value)) = variable.get("name").text().zip(Some(variable.get("value"))) {
                word(value, file, name).into_iter().for_each(|value| environment.push(name, value));
            }
        }
        let words =
            spec.get("command").items().iter().chain(spec.get("args").items()).filter_map(|w| word(w, file, ""));
        let mounts = spec.get("volumeMounts").items().iter().filter_map(|mount| {
            let outside = path::join(host_path(mount.get("name").text())?, mount.get("subPath").text().unwrap_or(""));
            Some((path::join("/", mount.get("mountPath").text()?), outside))
        });
        Container {
            name: spec.get("name").text().unwrap_or_default().into(),
            image: spec.get("image").text().unwrap_or_default().into(),
            command: words
                .map(|w| w.with_text(substitute(&w.text, "$(", ')', |name| budget.spend(environment.text(name)?))))
                .collect(),
            environment,
            environment_files: Vec::new(),
            mounts: mounts.collect(),
            working_directory: spec.get("workingDir").text().map(String::from),
            pod: pod_name.clone(),
        }
    };
    pod.at("spec.containers").items().iter().map(container).collect()
}

pub(crate) fn of_compose(document: &Yaml, file: &Arc<str>) -> Vec<Container> {
    let folder = path::parent(file);
    let service = |(name, spec): (&str, &Yaml)| {
        let mut found = Container {
            name: name.into(),
            image: spec.get("image").text().unwrap_or_default().into(),
            ..Container::default()
        };
        for value in [spec.get("entrypoint"), spec.get("command")] {
            found.command.extend(value.items().iter().filter_map(|item| word(item, file, "")));
            let line =
                shell(&value.text().unwrap_or_default().replace('\n', " "), file, &mut Settings::default()).concat();
            found.command.extend(line.into_iter().map(|w| Word { origin: Origin::written(file, value.span, ""), ..w }));
        }
        for (name, value) in spec.get("environment").entries() {
            word(value, file, name).into_iter().for_each(|value| found.environment.push(name, value));
        }
        spec.get("environment").items().iter().filter_map(|item| word(item, file, "")).for_each(|w| found.assign(&w));
        let origin = Origin::written(file, spec.get("env_file").span, "env_file");
        let files =
            spec.get("env_file").texts().map(|name| Word { text: path::join(folder, name), origin: origin.clone() });
        found.environment_files = files.collect();
        for volume in spec.get("volumes").items() {
            match (volume.text(), volume.get("source").text().zip(volume.get("target").text())) {
                (Some(short), _) => found.mount(short, folder),
                (_, Some((source, target))) => found.mount(&format!("{source}:{target}"), folder),
                _ => {}
            }
        }
        found
    };
    document.get("services").entries().map(service).collect()
}

/// The container that a `docker run`, `podman run` or `nerdctl run` line starts.
pub(crate) fn of_run_command(words: &[Word]) -> Option<Container> {
    const SWITCHES: &[&str] = &["--rm", "--privileged", "--detach", "--init", "--read-only", "-d", "-i", "-t", "-it"];
    let is_engine = |word: &Word| matches!(path::file_name(&word.text), "docker" | "podman" | "nerdctl");
    let start = words.windows(2).position(|pair| is_engine(&pair[0]) && pair[1].text == "run")?;
    let (mut found, mut rest) = (Container::default(), words[start + 2..].iter());
    while let Some(option) = rest.next() {
        if !option.text.starts_with('-') {
            found.image = option.text.clone();
            break;
        }
        let (name, value) = match option.text.split_once('=') {
            Some((name, value)) => (name, option.with_text(value)),
            None if SWITCHES.contains(&&*option.text) => continue,
            None => (&*option.text, rest.next()?.clone()),
        };
        match name {
            "-v" | "--volume" => found.mount(&value.text, "/"),
            "-e" | "--env" => found.assign(&value),
            "--env-file" => found.environment_files.push(value),
            "--entrypoint" => found.command.push(value),
            "--name" => found.name = value.text,
            _ => {}
        }
    }
    found.command.extend(rest.cloned());
    Some(found)
}

impl Container {
    fn assign(&mut self, pair: &Word) {
        if let Some((name, value)) = pair.text.split_once('=') {
            self.environment.push(name, Word { text: value.into(), origin: pair.origin.named(name) });
        }
    }

    fn mount(&mut self, spec: &str, folder: &str) {
        let mut parts = spec.split(':');
        if let Some((outside, inside)) = parts.next().filter(|source| source.starts_with(['/', '.'])).zip(parts.next())
        {
            self.mounts.push((path::join("/", inside), path::join(folder, outside)));
        }
    }

    /// The image's name without registry or tag.
    pub fn image_name(&self) -> &str {
        path::file_name(&self.image).split([':', '@']).next().unwrap_or("")
    }

    pub fn version(&self) -> Option<(u32, u32, u32)> {
        version(path::file_name(&self.image).split('@').next()?.split_once(':')?.1)
    }
}

/// `v1.34.3`, `3.5.16-0` and the like.
pub(crate) fn version(text: &str) -> Option<(u32, u32, u32)> {
    let mut numbers = text.trim_start_matches('v').split(['.', '-', '+', '_']).map(|part| part.parse().ok());
    Some((numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}
