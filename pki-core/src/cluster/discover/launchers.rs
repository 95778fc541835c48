//! Takes in what a unit, manifest or Compose file starts, and says what of it is not judged.

use std::sync::Arc;

use super::discovery::Discovery;
use super::follow::{MAX_STEPS, Started, Trail};
use super::resemblance::Likeness;
use crate::cluster::known::names_file;
use crate::cluster::problem::Problem;
use crate::cluster::program::{Launch, Program};
use crate::config::environment::holds_unknown;
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::config::url::Url;
use crate::layout::Component;
use crate::model::Omission;

/// A file that starts programs.
#[derive(Clone)]
pub(super) struct Launcher {
    pub path: String,
    pub launch: Launch,
    /// It surely starts them: it is a manifest, or a unit that is enabled.
    pub is_active: bool,
    pub user: Option<String>,
    /// What its name suggests, if that is worth a word.
    pub likeness: Option<Likeness>,
}

#[derive(Default)]
pub(super) struct Launchers {
    /// Each with the faults of its configuration, which count only if it is not passed over.
    judged: Vec<(Launcher, Vec<Problem>)>,
    /// What may start a component that kubepki has not found.
    unfollowed: Vec<(Likeness, Omission)>,
    /// The Compose files that a unit has led to.
    pub compose_files: Vec<Arc<str>>,
}

impl Discovery<'_> {
    pub(super) fn add_trail(&mut self, launcher: Launcher, trail: Trail) {
        let path = &launcher.path;
        self.found
            .launchers
            .compose_files
            .extend(trail.compose_files);
        let is_explained = !trail.started.is_empty()
            || trail.starts_proxy
            || !trail.unfollowed_services.is_empty();
        for (service, likeness) in trail.unfollowed_services {
            let reason = format!("kubepki cannot follow the command of its service {service}");
            self.note_unfollowed(likeness, path, reason);
        }
        let started = trail.started.first().map(|first| close(first.program.kind));
        if trail.is_cut_short
            && let Some(likeness) = launcher.likeness.or(started)
        {
            let reason = format!(
                "it leads to more than {MAX_STEPS} scripts, containers and programs, or nests them too deeply"
            );
            self.note_unfollowed(likeness, path, reason);
        } else if !is_explained && let Some(likeness) = launcher.likeness {
            let name = likeness.kind.name();
            let reason = match trail.obstacle {
                Some(obstacle) => format!("it may start {name}, but it {obstacle}"),
                None => {
                    format!("it may start {name}, but kubepki finds no command in it that does")
                }
            };
            self.note_unfollowed(likeness, path, reason);
        }
        if trail.started.is_empty() && launcher.likeness.is_none() {
            return;
        }
        let mut problems = trail.problems;
        for (program, variables, found) in self.resolve_all(&launcher, trail.started) {
            if self.admits(&program, &variables) {
                problems.extend(found);
                self.pass_over_earlier(&program, &launcher);
                self.push(program);
            } else if program.kind == Component::Etcd {
                problems.extend(found);
            }
        }
        self.found.launchers.judged.push((launcher, problems));
    }

    /// Leaves out the programs whose settings are not all known.
    fn resolve_all(
        &mut self,
        launcher: &Launcher,
        started: Vec<Started>,
    ) -> Vec<(Program, Settings, Vec<Problem>)> {
        let mut resolved: Vec<(Program, Settings, Vec<Problem>)> = Vec::new();
        let mut left_out = Vec::new();
        for mut one in started {
            if one.program.launch == Launch::Unmanaged {
                one.program.launch = launcher.launch.clone();
            }
            if one.program.mounts.is_none() {
                one.program.user = launcher.user.clone();
            }
            let flags = one.program.settings.clone();
            let problems = one.program.resolve(&one.variables, self.view);
            let program = &one.program;
            let mut doubt = self.doubt_about(&one, &flags);
            // A script may start it in each of two branches.
            if let Some(index) = resolved.iter().position(|(earlier, ..)| {
                earlier.launch == program.launch && earlier.is_same_as(program)
            }) && files_of(&resolved.remove(index).0) != files_of(program)
            {
                doubt = Some("in more than one way, and with other files in each".into());
            }
            let key = (program.kind, program.unusual_port(), program.launch.clone());
            if let Some(doubt) = doubt {
                let reason = format!("it starts {} {doubt}", program.name);
                self.note_unfollowed(close(program.kind), &launcher.path, reason);
                left_out.push(key);
            } else if !left_out.contains(&key) {
                resolved.push((one.program, one.variables, problems));
            }
        }
        resolved
    }

    /// Why judging the program would be guesswork. It goes on from "it starts etcd".
    fn doubt_about(&self, started: &Started, flags: &Settings) -> Option<String> {
        let Started { program, site, .. } = started;
        let is_etcd = program.kind == Component::Etcd;
        if is_etcd && started.has_unread_exports {
            return Some("with variables from a file or command that kubepki cannot read".into());
        }
        let is_unknown = |text: &str| site.has_unknowns && holds_unknown(text);
        if flags.slips.iter().any(|slip| is_unknown(&slip.word.text)) {
            return Some("with arguments that are known only when it runs".into());
        }
        // etcd's resolved settings no longer name the file that they came from.
        let config_file = flags
            .get("config-file")
            .or(started.variables.get("ETCD_CONFIG_FILE"));
        let config_file = config_file
            .filter(|_| is_etcd)
            .map(|file| ("config-file", file));
        for (name, value) in program.settings.iter().chain(config_file) {
            let mut is_unclear = takes_urls(name)
                && value.list().any(|url| {
                    is_unknown(url) && (url.starts_with('$') || Url::parse(url).is_none())
                });
            if names_file(name) && !value.text.is_empty() {
                let on_host = program.host_path(&value.text);
                is_unclear |= is_unknown(&value.text) || on_host.as_deref().is_some_and(is_unknown);
                let mut volumes = site.volume_folders.iter();
                let volume = volumes.find(|folder| {
                    on_host
                        .as_ref()
                        .is_some_and(|file| path::below(file, folder).is_some())
                });
                if let Some(folder) = volume
                    && self.view.list(folder).is_empty()
                {
                    return Some(format!(
                        "with its --{name} in a named volume, and kubepki finds nothing in {folder}"
                    ));
                }
                if site.inherits && on_host.is_none() {
                    return Some(format!(
                        "with its --{name} in a volume of another container"
                    ));
                }
            }
            if is_unclear {
                return Some(format!("with a --{name} that is known only when it runs"));
            }
        }
        let has_no_settings = program.settings.iter().next().is_none();
        (site.inherits && has_no_settings).then(|| "with the settings of another service".into())
    }

    /// Of two descriptions of one program, the later is judged.
    fn pass_over_earlier(&mut self, program: &Program, launcher: &Launcher) {
        // The members in a Compose file may all listen on one port, each in its own container.
        if matches!(program.launch, Launch::Command(_)) {
            return;
        }
        let found = &mut self.found;
        let passed_over = found
            .programs
            .extract_if(.., |earlier| earlier.is_same_as(program));
        for earlier in passed_over {
            let mut judged = found.launchers.judged.iter_mut();
            let (path, is_active) = match judged.find(|(it, _)| it.launch == earlier.launch) {
                Some((loser, problems)) => {
                    problems.clear();
                    (loser.path.clone(), loser.is_active)
                }
                None => (earlier.origin().path().map_or("", |path| path).into(), true),
            };
            let reason = format!(
                "it starts {} too, and {} is judged in its place",
                earlier.kind.name(),
                launcher.path
            );
            found.omissions.push(Omission {
                may_hide_server: is_server(earlier.kind) && (is_active || !launcher.is_active),
                ..Omission::new(&path, reason)
            });
        }
    }

    pub(super) fn note_unfollowed(&mut self, likeness: Likeness, path: &str, reason: String) {
        let omission = Omission::new(path, reason);
        self.found.launchers.unfollowed.push((likeness, omission));
    }

    /// Call it once no further launcher can displace another.
    pub(super) fn keep_problems_of_launchers(&mut self) {
        for (_, problems) in self.found.launchers.judged.drain(..) {
            self.found.problems.extend(problems);
        }
    }

    /// The first `configured` programs came from launchers. The rest are from processes and installers' tables.
    pub(super) fn list_unfollowed(&mut self, configured: usize) {
        let found = &mut self.found;
        for (likeness, mut omission) in found.launchers.unfollowed.drain(..) {
            let is_like = |program: &Program| program.kind == likeness.kind && !program.is_assumed;
            if found.programs.iter().skip(configured).any(is_like) {
                continue;
            }
            omission.may_hide_server = is_server(likeness.kind)
                && (likeness.is_close || !found.programs.iter().any(is_like));
            found.omissions.push(omission);
        }
    }
}

fn close(kind: Component) -> Likeness {
    let is_close = true;
    Likeness { kind, is_close }
}

pub(super) fn is_server(kind: Component) -> bool {
    matches!(kind, Component::Etcd | Component::ApiServer)
}

fn takes_urls(setting: &str) -> bool {
    matches!(
        setting,
        "listen-client-urls" | "listen-peer-urls" | "etcd-servers"
    )
}

fn files_of(program: &Program) -> Vec<(&str, &str)> {
    let settings = program.settings.iter().filter(|(name, _)| names_file(name));
    let mut files: Vec<_> = settings
        .map(|(name, ConfigValue { text, .. })| (name, text.as_str()))
        .collect();
    files.sort();
    files
}
