//! Fills in, from an installer's table, the programs that no configuration describes.

use std::sync::Arc;

use super::Problem;
use super::discover::Discovery;
use super::program::{Launch, Program};
use crate::config::origin::Origin;
use crate::config::settings::{Settings, Word};
use crate::config::{environment, path};
use crate::layout::{Format, Kind, LAYOUTS, Layout, Preset};
use crate::snapshot::View;
use crate::x509::Host;

/// The installers whose marks the node bears, most particular first. The last applies to every node.
pub(super) fn recognise(view: &View) -> Vec<&'static Layout> {
    let is_marked = |layout: &&Layout| {
        // No short cut: over ssh, all marks are then asked for in one round.
        layout.markers.is_empty()
            || layout.markers.iter().filter(|marker| is_there(view, &layout.expand(marker))).count() > 0
    };
    LAYOUTS.into_iter().filter(is_marked).collect()
}

fn is_there(view: &View, marker: &str) -> bool {
    match marker.split_once('#') {
        Some((file, text)) => view.content(file).is_some_and(|content| content.text().contains(text)),
        None => view.exists(marker),
    }
}

impl Discovery<'_> {
    /// `names` are the node's names and addresses; `address` is the likeliest of the latter.
    pub fn apply_presets(&mut self, layouts: &[&'static Layout], names: &[Host], address: Option<&Host>) {
        let is_bare = self.programs.iter().all(|program| program.kind == Kind::EtcdClient)
            && !layouts
                .iter()
                .any(|layout| layout.presets.iter().any(|preset| !preset.is_fallback && preset.kind == Kind::Kubelet));
        let has_lost_configuration = self.problems.iter().any(|problem| problem.leaves_program_unknown());
        for layout in layouts {
            let configured = self.programs.len();
            let mut restarts = Vec::new();
            for preset in
                layout.presets.iter().filter(|preset| !preset.is_fallback || is_bare || has_lost_configuration)
            {
                let known = self.programs.iter().position(|program| *program.name == *preset.name);
                if known
                    .is_some_and(|index| index < configured && (preset.is_fallback || preset.kind != Kind::EtcdClient))
                {
                    continue;
                }
                let Some(settings) = self.preset_settings(layout, preset, names, address) else { continue };
                restarts.extend(
                    Some((preset.name, layout.expand(preset.restart))).filter(|(_, command)| !command.is_empty()),
                );
                match known {
                    Some(index) if index < configured && self.programs[index].settings.get("cert").is_some() => {}
                    Some(index) => {
                        self.programs[index].settings =
                            settings.then(std::mem::take(&mut self.programs[index].settings))
                    }
                    None if settings.iter().next().is_none() => {}
                    None => self.start(preset, settings),
                }
            }
            for (name, command) in restarts {
                let mut own = self.programs[configured..].iter_mut().filter(|program| *program.name == *name);
                own.next().into_iter().for_each(|program| program.launch = Launch::Command(command.clone()));
            }
        }
    }

    fn start(&mut self, preset: &Preset, settings: Settings) {
        let variables = settings.get("environment-file").map(|file| self.variables(file, false)).unwrap_or_default();
        let mut program = Program {
            name: preset.name.into(),
            version: preset.version,
            is_assumed: preset.is_fallback,
            ..Program::new(preset.kind, Launch::Unmanaged, settings)
        };
        program.resolve(&variables, self.view, &mut self.problems);
        self.programs.push(program);
        self.etcdctl(&variables);
    }

    fn preset_settings(
        &mut self,
        layout: &Layout,
        preset: &Preset,
        names: &[Host],
        address: Option<&Host>,
    ) -> Option<Settings> {
        let etcd = self.programs.iter().find(|program| program.kind == Kind::Etcd);
        let folder = etcd.and_then(|etcd| etcd.host_path(etcd.settings.text("cert-file")?));
        let mut values = vec![
            ("{node}", self.host_name.to_string()),
            ("{etcd}", etcd.and_then(local_url).unwrap_or_else(|| "*".into())),
        ];
        values.extend(folder.map(|file| ("{etcd-folder}", path::parent(&file).to_string())));
        values.extend(address.map(|host| ("{address}", host.with_port(0).trim_end_matches(":0").to_string())));
        let expand = |text: &str, id: &str| {
            let text = values
                .iter()
                .fold(layout.expand(text).replace("{id}", id), |text, (name, value)| text.replace(name, value));
            Some(text).filter(|text| !text.contains('{'))
        };
        let ids = names.iter().map(Host::to_string).flat_map(|name| [name.replace(['.', ':'], "-"), name]);
        let ids: Vec<_> = if preset.when[0].contains("{id}") { ids.collect() } else { vec![String::new()] };
        let candidates =
            ids.iter().flat_map(|id| preset.when.iter().filter_map(move |when| Some((id, expand(when, id)?))));
        let (id, found) =
            candidates.filter(|(_, when)| is_there(self.view, when)).collect::<Vec<_>>().into_iter().next()?;
        if found.contains('#')
            && preset.flags.contains("{etcd-folder}")
            && !preset.flags.split_whitespace().all(|flag| expand(flag, id).is_some())
        {
            return None;
        }
        let mut settings = Settings::default();
        let origin = Origin::Convention { installer: layout.name };
        for flag in preset.flags.split_whitespace().filter_map(|flag| expand(flag, id)) {
            let (name, value) = flag.split_once('=')?;
            settings.push(name, Word { text: value.into(), origin: origin.clone() });
        }
        let file: Arc<str> = found.split('#').next()?.into();
        Some(settings.then(preset.format.and_then(|format| self.read(layout, &file, format)).unwrap_or_default()))
    }

    fn read(&mut self, layout: &Layout, file: &Arc<str>, format: Format) -> Option<Settings> {
        let Some(content) = self.view.launcher(file).content() else {
            self.problems.extend(Problem::of_entry(&self.view.launcher(file), file, &Origin::Found));
            return None;
        };
        let (mut settings, mut variables) = (Settings::default(), Settings::default());
        match format {
            Format::Arguments => {
                settings = Settings::from_flags(
                    &environment::shell(&layout.expand(&content.text()), file, &mut variables).concat(),
                )
            }
            Format::Variables(keys) => {
                environment::shell(&content.text(), file, &mut variables);
                keys.iter().for_each(|(name, flag)| {
                    variables.get(name).into_iter().for_each(|value| settings.push(*flag, value.clone()))
                });
            }
            Format::Yaml(keys) => {
                let flawed = |flaw| self.problems.push(Problem::of_flaw(flaw, file, &Origin::Found));
                let document = content.yaml().map_err(flawed).ok()?;
                settings = Settings::from_yaml(document, keys, file, Some(path::parent(file)));
                for (key, flag) in keys.iter().filter(|(_, flag)| *flag == "tls-sni-cert-key") {
                    for named in document.at(key).items() {
                        let [cert, private] = ["certFile", "keyFile"]
                            .map(|key| path::join(path::parent(file), named.get(key).text().unwrap_or("")));
                        let text = format!("{cert},{private}:{}", crate::text::join(named.get("names").texts(), ","));
                        settings.push(*flag, Word { text, origin: Origin::written(file, named.span, *key) });
                    }
                }
            }
        }
        Some(settings)
    }
}

/// How a client on the member's own node reaches it: by loopback if it listens there.
fn local_url(etcd: &Program) -> Option<String> {
    let listens: Vec<_> = etcd.settings.get("listen-client-urls")?.urls().collect();
    let mut url = listens.iter().max_by_key(|url| (url.tls, url.host.is_loopback()))?.clone();
    if url.host.is_unspecified() {
        url.host = Host::parse("127.0.0.1");
    }
    Some(url.to_string())
}
