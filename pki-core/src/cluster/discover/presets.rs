//! Fills in, from an installer's table, the programs that no configuration describes.

use std::sync::Arc;

use super::discovery::Discovery;
use crate::cluster::problem::Problem;
use crate::cluster::program::{Launch, Program};
use crate::config::settings::{ConfigValue, KeyMap, Settings};
use crate::config::yaml::Yaml;
use crate::config::{environment, path};
use crate::layout::{Component, EVERY_MEMBER, LAYOUTS, Layout, Preset, SettingsSyntax};
use crate::model::Origin;
use crate::snapshot::View;
use crate::text::join;
use crate::x509::Host;

/// The installers whose marks the node bears, most particular first. The last applies to every node.
pub(in crate::cluster) fn installers(view: &View) -> Vec<&'static Layout> {
    let mut found = Vec::new();
    for layout in LAYOUTS {
        let mut is_marked = layout.markers.is_empty();
        // No short cut: over ssh, all marks are then asked for in one round.
        for marker in layout.markers {
            is_marked |= is_there(view, &layout.expand(marker));
        }
        if is_marked {
            found.push(*layout);
        }
    }
    found
}

/// A marker is a path, or `path#text` if the file must hold that text.
fn is_there(view: &View, marker: &str) -> bool {
    match marker.split_once('#') {
        Some((file, text)) => view
            .content(file)
            .is_some_and(|content| content.text().contains(text)),
        None => view.exists(marker),
    }
}

/// What the placeholders in a preset stand for on one node.
struct Placeholders<'a> {
    layout: &'a Layout,
    values: Vec<(&'static str, String)>,
}

impl Placeholders<'_> {
    /// `None` if the text needs a value that is not known.
    fn fill(&self, text: &str, id: &str) -> Option<String> {
        let mut text = self.layout.expand(text).replace("{id}", id);
        for (name, value) in &self.values {
            text = text.replace(name, value);
        }
        (!text.contains('{')).then_some(text)
    }
}

/// The marker by which a preset applies.
struct Match {
    marker: String,
    /// What `{id}` stood for.
    id: String,
}

impl Discovery<'_> {
    pub(super) fn apply_presets(&mut self) {
        let mut problems = self.found.problems.iter();
        let needs_guesses =
            self.has_no_configuration() || problems.any(Problem::leaves_program_unknown);
        for layout in &self.machine.layouts {
            self.apply_layout(layout, needs_guesses);
        }
    }

    /// Some installers write no configuration at all, and their tables are no guesses. Those describe a kubelet.
    fn has_no_configuration(&self) -> bool {
        let mut programs = self.found.programs.iter();
        let mut presets = self
            .machine
            .layouts
            .iter()
            .flat_map(|layout| layout.presets);
        programs.all(|program| program.kind == Component::EtcdClient)
            && !presets.any(|preset| !preset.is_fallback && preset.kind == Component::Kubelet)
    }

    fn apply_layout(&mut self, layout: &'static Layout, needs_guesses: bool) {
        // These came from the node's configuration, or from a more particular installer.
        let earlier_programs = self.found.programs.len();
        let mut applied = Vec::new();
        for preset in layout.presets {
            let known = self
                .found
                .programs
                .iter()
                .position(|program| *program.name == *preset.name);
            let is_earlier = known.is_some_and(|index| index < earlier_programs);
            // A client's variables may give only its endpoints, and leave its files to convention.
            let may_add_to_earlier = !preset.is_fallback && preset.kind == Component::EtcdClient;
            if preset.is_fallback && !needs_guesses || is_earlier && !may_add_to_earlier {
                continue;
            }
            let Some(settings) = self.preset_settings(layout, preset) else {
                continue;
            };
            applied.push(preset);
            if let Some(index) = known {
                let program = &mut self.found.programs[index];
                if !is_earlier || program.settings.get("cert").is_none() {
                    program.settings = settings.then(std::mem::take(&mut program.settings));
                }
            } else if settings.iter().next().is_some() {
                self.add_preset(preset, settings);
            }
        }
        for preset in applied {
            let mut added = self.found.programs[earlier_programs..].iter_mut();
            if let Some(command) = preset.restart
                && let Some(program) = added.find(|program| *program.name == *preset.name)
            {
                program.launch = Launch::Command(layout.expand(command));
            }
        }
    }

    fn add_preset(&mut self, preset: &Preset, settings: Settings) {
        let variables = match settings.get("environment-file") {
            Some(file) => self.shell_variables(file),
            None => Settings::default(),
        };
        let mut program = Program::new(preset.kind, Launch::Unmanaged, settings);
        program.name = preset.name.into();
        program.version = preset.version;
        program.is_assumed = preset.is_fallback;
        self.found
            .problems
            .extend(program.resolve(&variables, self.view));
        self.found.programs.push(program);
        self.add_etcdctl_variables(&variables);
    }

    /// `None` if the preset does not apply to this node.
    fn preset_settings(&mut self, layout: &Layout, preset: &Preset) -> Option<Settings> {
        let placeholders = self.placeholders(layout);
        let Match { marker, id } = self.first_match(preset, &placeholders)?;
        // A marker's text shows that the program exists, but not where its files are.
        let needs_every_flag = marker.contains('#') && preset.flags.contains("{etcd-folder}");

        let mut settings = Settings::default();
        for flag in preset.flags.split_whitespace() {
            let flag = match placeholders.fill(flag, &id) {
                Some(flag) => flag,
                None if needs_every_flag => return None,
                None => continue,
            };
            let (name, value) = flag.split_once('=')?;
            let origin = Origin::Convention {
                installer: layout.name,
            };
            settings.push(
                name,
                ConfigValue {
                    text: value.into(),
                    origin,
                },
            );
        }
        if let Some(syntax) = preset.syntax {
            let file = marker.split('#').next()?.into();
            settings = settings.then(self.read_settings(layout, &file, syntax));
        }
        Some(settings)
    }

    fn placeholders<'l>(&self, layout: &'l Layout) -> Placeholders<'l> {
        let machine = self.machine;
        let etcd = self
            .found
            .programs
            .iter()
            .find(|program| program.kind == Component::Etcd);
        let etcd_url = etcd
            .and_then(local_url)
            .unwrap_or_else(|| EVERY_MEMBER.into());
        let mut values = vec![
            ("{node}", machine.node_name.to_string()),
            ("{etcd}", etcd_url),
        ];
        if let Some(etcd) = etcd
            && let Some(cert) = etcd.settings.text("cert-file")
            && let Some(cert) = etcd.host_path(cert)
        {
            values.push(("{etcd-folder}", path::parent(&cert).into()));
        }
        let address = machine
            .planned_address
            .clone()
            .or(machine.address().map(Host::Ip));
        if let Some(address) = address {
            // As a URL writes it, with brackets around IPv6.
            values.push((
                "{address}",
                address.with_port(0).trim_end_matches(":0").into(),
            ));
        }
        Placeholders { layout, values }
    }

    fn first_match(&self, preset: &Preset, placeholders: &Placeholders) -> Option<Match> {
        let ids = if preset.when[0].contains("{id}") {
            self.machine.ids_in_file_names()
        } else {
            vec![String::new()]
        };
        let mut first = None;
        // No short cut, as with an installer's marks.
        for id in ids {
            for marker in preset.when {
                if let Some(marker) = placeholders.fill(marker, &id)
                    && is_there(self.view, &marker)
                {
                    first.get_or_insert(Match {
                        marker,
                        id: id.clone(),
                    });
                }
            }
        }
        first
    }

    fn read_settings(
        &mut self,
        layout: &Layout,
        file: &Arc<str>,
        syntax: SettingsSyntax,
    ) -> Settings {
        let entry = self.view.launcher(file);
        self.found
            .problems
            .extend(Problem::of_entry(&entry, file, &Origin::Found));
        let Some(content) = entry.content() else {
            return Settings::default();
        };
        let mut variables = Settings::default();
        match syntax {
            SettingsSyntax::Arguments => {
                let lines =
                    environment::shell(&layout.expand(&content.text()), file, &mut variables);
                Settings::from_flags(&lines.concat())
            }
            SettingsSyntax::Variables(keys) => {
                environment::shell(&content.text(), file, &mut variables);
                let mut settings = Settings::default();
                for (name, flag) in keys {
                    if let Some(value) = variables.get(name) {
                        settings.push(*flag, value.clone());
                    }
                }
                settings
            }
            SettingsSyntax::Yaml(keys) => match content.yaml() {
                Ok(document) => yaml_settings(document, keys, file),
                Err(flaw) => {
                    self.found
                        .problems
                        .push(Problem::of_flaw(flaw, file, &Origin::Found));
                    Settings::default()
                }
            },
        }
    }
}

/// A list of named certificates becomes what `--tls-sni-cert-key` would say.
fn yaml_settings(document: &Yaml, keys: KeyMap, file: &Arc<str>) -> Settings {
    let folder = path::parent(file);
    let mut settings = Settings::from_yaml(document, keys, file, Some(folder));
    for (key, flag) in keys.iter().filter(|(_, flag)| *flag == "tls-sni-cert-key") {
        for named in document.at(key).items() {
            let path_of = |key| path::join(folder, named.get(key).text().unwrap_or(""));
            let names = join(named.get("names").texts(), ",");
            let value = ConfigValue {
                text: format!("{},{}:{names}", path_of("certFile"), path_of("keyFile")),
                origin: Origin::written(file, named.span, *key),
            };
            settings.push(*flag, value);
        }
    }
    settings
}

/// How a client on the member's own node reaches it: by loopback if it listens there.
fn local_url(etcd: &Program) -> Option<String> {
    let listeners = etcd.settings.get("listen-client-urls")?.urls();
    let mut url = listeners.max_by_key(|url| (url.tls, url.host.is_loopback()))?;
    if url.host.is_unspecified() {
        url.host = Host::parse("127.0.0.1");
    }
    Some(url.to_string())
}
