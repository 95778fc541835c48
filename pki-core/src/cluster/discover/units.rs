//! The programs that systemd starts.

use super::discovery::Discovery;
use super::launchers::Launcher;
use super::resemblance::{self, is_chore, mentions_component};
use super::unit_files;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::cluster::program::Launch;
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::config::unit::Service;
use crate::layout::Component;
use crate::model::Origin;
use crate::snapshot::Entry;
use crate::x509::FlawKind;

/// Folders of what becomes a unit only when the node boots, each with what its files are.
const GENERATED_UNITS: [(&str, &str); 2] = [
    ("/etc/init.d", "an init script"),
    ("/etc/containers/systemd", "a Quadlet file"),
];

impl Discovery<'_> {
    pub(super) fn read_units(&mut self) {
        let units = unit_files::find(self.view);
        let enabled = unit_files::enabled(self.view);
        for (name, files) in &units {
            if let Some(service) = self.read_service(name, files) {
                self.add_service(name, files, enabled.contains(name), service);
            }
        }
        let names: Vec<&str> = units.iter().map(|(name, _)| name.as_str()).collect();
        self.note_other_services(&names);
    }

    /// Servers that may be started in a way that kubepki does not read. `units` are those that it does.
    fn note_other_services(&mut self, units: &[&str]) {
        let mut others = Vec::new();
        for (folder, what) in GENERATED_UNITS {
            for name in self.view.list(folder) {
                let stem = name.split('.').next().unwrap_or(&name);
                let is_service = name == stem || name.ends_with(".container");
                if is_service
                    && !name.ends_with('/')
                    && !units.contains(&&*format!("{stem}.service"))
                {
                    let reason = format!("it is {what}, which kubepki does not read");
                    others.push((path::join(folder, &name), reason));
                }
            }
        }
        for template in unit_files::own_templates(self.view) {
            let prefix = path::file_name(&template).trim_end_matches(".service");
            if !units.iter().any(|unit| unit.starts_with(prefix)) {
                let reason = "it is a template, and kubepki finds no instance of it enabled";
                others.push((template, reason.into()));
            }
        }
        for (file, reason) in others {
            if let Some(mut likeness) = resemblance::of_name(path::file_name(&file)) {
                // It may be left over from an earlier way to start the same server.
                likeness.is_close = false;
                self.note_unfollowed(likeness, &file, reason);
            }
        }
    }

    /// `files` are the unit's own, then its drop-ins. `None` if the unit is masked.
    fn read_service(&mut self, name: &str, files: &[String]) -> Option<Service> {
        let mut service = Service::default();
        for (index, file) in files.iter().enumerate() {
            match self.view.launcher(file) {
                // An empty file masks a unit, as a link to /dev/null does.
                Entry::File(found) if index == 0 && found.content.bytes().is_empty() => {
                    return None;
                }
                Entry::File(found) => {
                    let host_name = &self.machine.node_name;
                    service.read(
                        &found.content.text(),
                        &file.as_str().into(),
                        name,
                        host_name,
                    );
                }
                Entry::Unreadable(why) if unit_files::is_named_like_component(name) => {
                    self.found
                        .problems
                        .push(Problem::unreadable(file, &why, &Origin::Found));
                    if index == 0 {
                        return None;
                    }
                }
                _ if index == 0 => return None,
                _ => {}
            }
        }
        Some(service)
    }

    fn add_service(&mut self, name: &str, files: &[String], is_enabled: bool, service: Service) {
        let is_own = files[0].starts_with("/etc/");
        // A package's unit that nobody has enabled or changed starts nothing.
        let may_run = is_enabled || is_own || files[1..].iter().any(|file| file.contains(name));
        let is_job = service.is_job() || is_chore(name);
        let likeness = resemblance::of_name(name).filter(|_| may_run && !is_job);
        let is_lead =
            |word: &ConfigValue| mentions_component(&word.text) || word.text.ends_with(".sh");
        if likeness.is_none() && !service.command.iter().any(is_lead) {
            return;
        }
        let earlier_problems = self.found.problems.len();
        let mut variables = service.environment.clone();
        for pattern in &service.environment_files {
            for file in unit_files::expand(self.view, pattern) {
                variables = variables.then(self.systemd_variables(&file));
            }
        }
        let mut follower = self.follower();
        follower.is_promising = likeness.is_some();
        if is_job {
            // A restore script may well start an etcd of its own for a moment.
            follower.view = None;
        }
        let folder = service.working_directory.as_deref().unwrap_or("/");
        follower.follow_command(&service.expanded_command(&variables), &variables, folder);
        let mut trail = follower.trail;
        if !may_run {
            trail.unfollowed_services.clear();
            trail
                .started
                .retain(|started| !started.site.has_unknowns || started.site.mounts.is_none());
        }
        if let [only] = &trail.started[..]
            && only.program.kind == Component::Etcd
            && only.program.mounts.is_none()
            && only.program.settings.iter().next().is_none()
            && is_own
        {
            self.report_if_emptied(&service.environment_files);
        }
        trail
            .problems
            .splice(..0, self.found.problems.split_off(earlier_problems));
        let launcher = Launcher {
            path: files[0].clone(),
            launch: Launch::Unit(name.trim_end_matches(".service").into()),
            is_active: is_enabled,
            user: service.user,
            likeness,
        };
        self.add_trail(launcher, trail);
    }

    /// For a unit that has no flags, a lone environment file is all its settings.
    fn report_if_emptied(&mut self, environment_files: &[ConfigValue]) {
        let [name] = environment_files else { return };
        let file = name.text.trim_start_matches('-');
        if let Some(content) = self.view.content(file)
            && content.bytes().trim_ascii().is_empty()
        {
            let kind = ProblemKind::Malformed(FlawKind::Empty);
            self.found
                .problems
                .push(Problem::new(kind, file, "is empty", &name.origin));
        }
    }
}
