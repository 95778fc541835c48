//! Follows a command into the containers that Docker, Podman, nerdctl or Compose would start.

use std::sync::Arc;

use super::command::component_called;
use super::discovery::variable_file;
use super::follow::{Caller, Follower, Site};
use super::resemblance;
use crate::config::container::{self, Container, Project};
use crate::config::environment::{self, Shell};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::yaml::{self, Dialect};
use crate::model::Origin;
use crate::snapshot::{Entry, View};
use crate::text::shell_word;

/// In the order in which Compose looks for them.
const DEFAULT_FILES: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yml",
    "docker-compose.yaml",
];
const OVERRIDE_FILES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];

/// What Compose is told on its command line.
#[derive(Default)]
pub(super) struct ComposeOptions {
    pub files: Vec<String>,
    pub variable_files: Vec<ConfigValue>,
    pub project_name: Option<String>,
    pub project_folder: Option<String>,
}

/// The files that Compose reads in a folder if it is told none.
pub(super) fn default_compose_files(view: &View, folder: &str) -> Vec<String> {
    let names = view.list(folder);
    let first_of = |known: [&str; 4]| {
        let name = known
            .into_iter()
            .find(|name| names.iter().any(|it| it == name))?;
        Some(path::join(folder, name))
    };
    let main = first_of(DEFAULT_FILES);
    let overriding = main.as_ref().and(first_of(OVERRIDE_FILES));
    main.into_iter().chain(overriding).collect()
}

impl Follower<'_> {
    pub(super) fn run_engine(&mut self, engine: &str, arguments: &[ConfigValue], caller: &Caller) {
        let folder = &caller.shell.working_directory;
        let outer = caller.environment();
        let Some(container) = container::of_run_command(arguments, folder, &outer) else {
            return;
        };
        let variables = self.variables_of(&container, |text, file| {
            environment::docker(text, file, &outer)
        });
        self.enter(container, engine, &variables, caller.site.clone());
    }

    pub(super) fn run_compose(&mut self, engine: &str, arguments: &[ConfigValue], caller: &Caller) {
        let folder = &caller.shell.working_directory;
        let mut options = ComposeOptions::default();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            let (option, attached) = match word.text.split_once('=') {
                Some((option, value)) => (option, Some(value)),
                None => (&*word.text, None),
            };
            let mut value = || attached.or_else(|| Some(&words.next()?.text)).unwrap_or("");
            match option {
                "-f" | "--file" => options.files.push(path::join(folder, value())),
                "-p" | "--project-name" => options.project_name = Some(value().into()),
                "--project-directory" => options.project_folder = Some(path::join(folder, value())),
                "--env-file" => {
                    let file = word.with_text(path::join(folder, value()));
                    options.variable_files.push(file);
                }
                "up" | "start" | "restart" | "run" => {
                    if let (true, Some(view)) = (options.files.is_empty(), self.view) {
                        let folder = options.project_folder.as_ref().unwrap_or(folder);
                        options.files = default_compose_files(view, folder);
                    }
                    return self.follow_compose(engine, options, &caller.environment());
                }
                _ => {}
            }
        }
    }

    /// `outer` are the variables of whatever runs Compose.
    pub(super) fn follow_compose(
        &mut self,
        engine: &str,
        options: ComposeOptions,
        outer: &Settings,
    ) {
        let mut command = format!("{} compose", shell_word(engine));
        let files = options.files.iter().map(|file| ("-f", file));
        let variable_files = options.variable_files.iter();
        for (option, value) in files
            .chain(variable_files.map(|file| ("--env-file", &file.text)))
            .chain(options.project_name.iter().map(|name| ("-p", name)))
            .chain(
                options
                    .project_folder
                    .iter()
                    .map(|it| ("--project-directory", it)),
            )
        {
            command += &format!(" {option} {}", shell_word(value));
        }
        let Some(project) = self.read_project(options, outer) else {
            return;
        };
        self.trail.has_read_project = true;
        for container in project.containers() {
            let site = Site {
                restart: Some(format!("{command} restart {}", shell_word(&container.name))),
                ..Site::default()
            };
            self.follow_service(container, engine, &project.variables, site);
        }
    }

    /// A service that is no component has no bearing on the cluster, whatever it lacks.
    fn follow_service(&mut self, container: Container, engine: &str, outer: &Settings, site: Site) {
        let (started, problems) = (self.trail.started.len(), self.trail.problems.len());
        let likeness = resemblance::of_container(&container);
        let name = container.name.clone();
        self.is_promising = likeness.is_some();
        self.trail.starts_proxy = false;
        self.descend(|follower| {
            let variables = follower.variables_of(&container, |text, file| {
                environment::dotenv(text, file, outer)
            });
            follower.enter(container, engine, &variables, site);
        });
        if self.trail.started.len() == started {
            self.trail.problems.truncate(problems);
            if let Some(likeness) = likeness
                && !self.trail.starts_proxy
            {
                self.trail.unfollowed_services.push((name, likeness));
            }
        }
    }

    fn read_project(&mut self, mut options: ComposeOptions, outer: &Settings) -> Option<Project> {
        let view = self.view?;
        let Some(first_file) = options.files.first() else {
            self.trail.obstacle = Some("runs Compose where kubepki finds no Compose file".into());
            return None;
        };
        let mut project = Project {
            folder: options
                .project_folder
                .unwrap_or_else(|| path::parent(first_file).into()),
            name: options.project_name,
            ..Project::default()
        };
        for file in &options.files {
            self.trail.compose_files.push(file.as_str().into());
            let document = match view.launcher(file) {
                Entry::File(found) => {
                    yaml::first_document(found.content.bytes(), Dialect::Standard)
                }
                Entry::Unreadable(why) => Err(why),
                _ => Err("it is missing, or no file".into()),
            };
            match document {
                Ok(document) => project.files.push((file.as_str().into(), document)),
                Err(why) => {
                    let name = path::file_name(file);
                    self.trail.obstacle =
                        Some(format!("needs {name}, which cannot be read ({why})"));
                    return None;
                }
            }
        }
        let usual_file = path::join(&project.folder, ".env");
        if options.variable_files.is_empty() && view.exists(&usual_file) {
            options
                .variable_files
                .push(ConfigValue::new(usual_file, Origin::Found));
        }
        for name in &options.variable_files {
            if let Some((file, content)) = variable_file(view, name, &mut self.trail.problems) {
                let visible = project.variables.clone().then(outer.clone());
                let read = environment::dotenv(&content.text(), &file, &visible);
                project.variables = project.variables.then(read);
            }
        }
        project.variables = project.variables.then(outer.clone());
        Some(project)
    }

    /// Those of its files, and then its own.
    fn variables_of(
        &mut self,
        container: &Container,
        parse: impl Fn(&str, &Arc<str>) -> Settings,
    ) -> Settings {
        let mut variables = Settings::default();
        for name in &container.environment_files {
            self.descend(|follower| {
                if let Some(view) = follower.view
                    && let Some((file, content)) =
                        variable_file(view, name, &mut follower.trail.problems)
                {
                    let read = parse(&content.text(), &file);
                    variables = std::mem::take(&mut variables).then(read);
                }
            });
        }
        variables.then(container.environment.clone())
    }

    /// Runs the container's command. `outer` is where the engine was called.
    pub(super) fn enter(
        &mut self,
        container: Container,
        engine: &str,
        variables: &Settings,
        outer: Site,
    ) {
        let mut mounts = container.mounts.clone();
        let mut volume_folders = Vec::new();
        for volume in &container.volumes {
            let folder = self.volume_folder(engine, &volume.name);
            mounts.push((volume.inside.clone(), path::join(&folder, &volume.sub_path)));
            volume_folders.push(folder);
        }
        let site = Site {
            mounts: Some(mounts),
            volume_folders,
            inherits: container.inherits,
            has_unknowns: outer.has_unknowns || container.has_unknown_variables,
            version: container.version(),
            pod: container.pod.clone(),
            restart: outer.restart,
        };
        // The image sets variables too, so one that is not set here is unknown.
        let mut shell = Shell::new(variables);
        shell.working_directory = container.working_directory.clone().unwrap_or("/".into());

        let mut command = container.command.clone();
        let is_only_arguments = command.first().is_none_or(|word| {
            word.text.starts_with('-') || matches!(&*word.text, "gateway" | "grpc-proxy")
        });
        if is_only_arguments {
            let Some(kind) = component_called(container.image_name()) else {
                self.trail.obstacle =
                    Some("runs an image whose program kubepki does not know".into());
                return;
            };
            command.insert(0, ConfigValue::new(kind.name(), Origin::Found));
        }
        self.run(&command, &shell, &site, true);
    }

    fn volume_folder(&self, engine: &str, name: &str) -> String {
        let volumes = match engine {
            "podman" => "/var/lib/containers/storage/volumes".into(),
            // The middle part stands for containerd's usual socket.
            "nerdctl" => "/var/lib/nerdctl/1935db59/volumes/default".into(),
            _ => {
                let daemon = self
                    .view
                    .and_then(|view| view.content("/etc/docker/daemon.json"));
                let settings = daemon.as_ref().and_then(|content| content.yaml().ok());
                let root = settings.and_then(|settings| settings.get("data-root").text());
                path::join(root.unwrap_or("/var/lib/docker"), "volumes")
            }
        };
        path::join("/", &format!("{volumes}/{name}/_data"))
    }
}
