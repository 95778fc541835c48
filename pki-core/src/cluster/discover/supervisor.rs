//! Reads what a supervisor is told: by its unit, its variables and its configuration files.

use std::sync::Arc;

use super::installers::has_any;
use super::unit_files;
use crate::cluster::installer::Installer;
use crate::cluster::problem::{Problem, ProblemKind};
use crate::config::environment::{self, Budget};
use crate::config::path;
use crate::config::settings::ConfigValue;
use crate::config::unit::Service;
use crate::layout::{Invocation, Layout, Options, Supervisor};
use crate::model::{Omission, Origin};
use crate::snapshot::{Entry, View};
use crate::text::shell_word;
use crate::x509::FlawKind;

const LOCAL_UNITS: &str = "/etc/systemd/system";
const ENABLED_UNITS: &str = "/etc/systemd/system/multi-user.target.wants";

struct Unit {
    name: String,
    invocation: Invocation,
    /// Why some of its files could not be read.
    problems: Vec<Problem>,
}

/// The options say where the marks are, so they are read first.
pub(super) fn recognise(
    view: &View,
    layout: &'static Layout,
    supervisor: &Supervisor,
) -> Option<Installer> {
    let mut installer = Installer::new(layout);
    if let Some(setup) = &view.node.setup {
        if let Some(values) = setup.installer_values.get(layout.name) {
            installer.values = values.clone();
            return Some(installer);
        }
    } else if has_any(view, &installer, layout.markers) | may_be_elsewhere(view, supervisor) {
        installer = read(view, layout, supervisor);
    }
    if !has_any(view, &installer, layout.markers)
        && installer.problems.is_empty()
        && installer.omissions.is_empty()
    {
        return None;
    }
    if !installer.values.contains_key(Supervisor::UNIT_VARIABLE) {
        let unit = if has_any(view, &installer, &[supervisor.server_marker]) {
            installer.expand(Supervisor::UNIT_VARIABLE)
        } else {
            supervisor.agent_unit.into()
        };
        installer
            .values
            .insert(Supervisor::UNIT_VARIABLE.into(), unit);
    }
    Some(installer)
}

fn may_be_elsewhere(view: &View, supervisor: &Supervisor) -> bool {
    let mut units = view.list(LOCAL_UNITS).into_iter();
    view.exists(Supervisor::HOME) || units.any(|name| name.starts_with(supervisor.program))
}

/// A package may bring a unit for each role. Unless one is enabled, a server is known by its files.
fn read(view: &View, layout: &'static Layout, supervisor: &Supervisor) -> Installer {
    let mut units = units(view, supervisor);
    let enabled = view.list(ENABLED_UNITS);
    if units.iter().any(|unit| enabled.contains(&unit.name)) {
        units.retain(|unit| enabled.contains(&unit.name));
    }
    units.sort_by_key(|unit| unit.invocation.is_agent);
    let last = units.pop();
    for unit in units {
        let installer = as_started_by(view, layout, supervisor, Some(unit));
        if has_any(view, &installer, &[supervisor.server_marker]) {
            return installer;
        }
    }
    as_started_by(view, layout, supervisor, last)
}

fn units(view: &View, supervisor: &Supervisor) -> Vec<Unit> {
    let mut units = Vec::new();
    for (name, files) in unit_files::find(view) {
        if name.starts_with(supervisor.program) {
            units.extend(read_unit(view, supervisor, name, &files));
        }
    }
    units
}

fn read_unit(view: &View, supervisor: &Supervisor, name: String, files: &[String]) -> Option<Unit> {
    let mut problems = Vec::new();
    let mut text_of = |file: &Arc<str>| match view.launcher(file) {
        Entry::File(found) => Some(found.content.text().into_owned()),
        Entry::Unreadable(why) => {
            problems.push(Problem::unreadable(file, &why, &Origin::Found));
            None
        }
        _ => None,
    };
    let mut service = Service::default();
    for file in files {
        let file = file.as_str().into();
        if let Some(text) = text_of(&file) {
            service.read(&text, &file, &name, &view.node.name);
        }
    }
    let mut variables = service.environment.clone();
    for pattern in &service.environment_files {
        for file in unit_files::expand(view, pattern) {
            let file = path::join("/", file.text.trim_start_matches('-')).into();
            if let Some(text) = text_of(&file) {
                variables = variables.then(environment::systemd(&text, &file));
            }
        }
    }
    let command = service.expanded_command(&variables);
    Some(Unit {
        invocation: supervisor.invocation(&command, variables)?,
        name,
        problems,
    })
}

fn as_started_by(
    view: &View,
    layout: &'static Layout,
    supervisor: &Supervisor,
    unit: Option<Unit>,
) -> Installer {
    let mut installer = Installer::new(layout);
    let mut options = Options::default();
    let named = unit
        .as_ref()
        .and_then(|unit| supervisor.named_config_file(&unit.invocation));
    match named {
        Some(url) if url.text.contains("://") => {
            let reason = "it takes its configuration from a URL, which kubepki does not fetch";
            installer.omissions.push(omission_at(url, reason));
        }
        _ => installer.problems = read_config(view, supervisor, named, &mut options),
    }
    if let Some(unit) = unit {
        options.add_invocation(supervisor, &unit.invocation);
        installer.problems.extend(unit.problems);
        options.is_complete = installer.problems.is_empty() && installer.omissions.is_empty();
        let name = shell_word(unit.name.trim_end_matches(".service"));
        installer
            .values
            .insert(Supervisor::UNIT_VARIABLE.into(), name.into());
    }
    for (variable, value) in options.paths() {
        // These two characters have a meaning in a table's paths.
        if value.text.contains(['{', '#']) {
            let reason = format!("kubepki cannot follow its {}", value.origin.name());
            installer.omissions.push(omission_at(value, &reason));
        } else {
            let folder = path::join("/", &value.text);
            installer.values.insert(variable.into(), folder);
        }
    }
    if options.is_on("with-node-id")
        && let Some(content) = view.content(Supervisor::NODE_ID_FILE)
    {
        options.node_id = Some(content.text().trim().into());
    }
    installer.options = Some(options);
    installer
}

fn omission_at(setting: &ConfigValue, reason: &str) -> Omission {
    let place = setting.origin.path().cloned().unwrap_or_default();
    Omission::of_server(&place, reason)
}

/// Reads the file, and then its drop-ins in the order of their names. Returns what is wrong with them.
fn read_config(
    view: &View,
    supervisor: &Supervisor,
    named: Option<&ConfigValue>,
    options: &mut Options,
) -> Vec<Problem> {
    let main = path::join("/", named.map_or(supervisor.config_file, |name| &name.text));
    let origin = named.map_or(Origin::Found, |name| name.origin.clone());
    let folder = format!("{main}.d");
    let mut names = view.list(&folder);
    names.retain(|name| Supervisor::is_drop_in(name));
    names.sort();

    let mut files: Vec<String> = names.iter().map(|name| path::join(&folder, name)).collect();
    // A file that was asked for must exist, unless it has drop-ins.
    if view.exists(&main) || named.is_some() && files.is_empty() {
        files.insert(0, main);
    }
    let mut problems = Vec::new();
    let budget = Budget::default();
    for file in files {
        let entry = view.launcher(&file);
        problems.extend(Problem::of_entry(&entry, &file, &origin));
        let Some(content) = entry.content() else {
            continue;
        };
        match content.yaml() {
            Ok(document) => options.add_file(document, &file.into(), &budget),
            Err(flaw) => problems.push(Problem::of_flaw(flaw, &file, &origin)),
        }
    }
    // A file of comments alone is a valid one.
    problems.retain(|problem| problem.kind != ProblemKind::Malformed(FlawKind::Empty));
    problems
}
