//! Fills in, from an installer's table, the programs that no configuration describes.

use super::discovery::Discovery;
use super::installers::has_any;
use crate::cluster::convention;
use crate::cluster::installer::Installer;
use crate::cluster::problem::Problem;
use crate::cluster::program::{Launch, Program};
use crate::config::path;
use crate::config::settings::{ConfigValue, Settings};
use crate::layout::{Component, EVERY_MEMBER, Preset, SettingsSyntax, fill_in};
use crate::model::{Omission, Origin};
use crate::snapshot::View;
use crate::x509::Host;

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
    installer: &'a Installer,
    values: Vec<(&'static str, String)>,
}

impl Placeholders<'_> {
    /// `None` if the text needs a value that is not known.
    fn fill(&self, text: &str, id: &str) -> Option<String> {
        let text = fill_in(&self.installer.expand(text), |placeholder| {
            if placeholder == "{id}" {
                return Some(id.into());
            }
            let (_, value) = self.values.iter().find(|(name, _)| *name == placeholder)?;
            Some(value.into())
        });
        (!text.contains('{')).then_some(text)
    }
}

/// The marker by which a preset applies.
struct Match {
    marker: String,
    /// What `{id}` stood for.
    id: String,
}

/// What all the presets of one name say of their program.
struct Description {
    /// The first that applies.
    preset: &'static Preset,
    settings: Settings,
    launch: Launch,
}

impl Discovery<'_> {
    pub(super) fn apply_presets(&mut self) {
        let mut problems = self.found.problems.iter();
        let needs_guesses =
            self.has_no_configuration() || problems.any(Problem::leaves_program_unknown);
        let installers = &self.machine.layouts;
        for installer in installers {
            self.found.problems.extend_from_slice(&installer.problems);
            self.found.omissions.extend_from_slice(&installer.omissions);
            self.read_settings_files(installer);
            let mut names = Vec::new();
            for preset in installer.presets {
                if !names.contains(&preset.name) {
                    names.push(preset.name);
                    self.apply(installer, preset, needs_guesses);
                }
            }
        }
        for installer in installers {
            self.note_unjudged(installer);
            self.note_other_datastore(installer);
            self.note_servers_not_found(installer);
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

    /// Applies `first`, and the later presets of its name.
    fn apply(&mut self, installer: &Installer, first: &Preset, needs_guesses: bool) {
        let mut programs = self.found.programs.iter();
        let Some(index) = programs.position(|program| *program.name == *first.name) else {
            if let Some(description) = self.describe(installer, first, needs_guesses) {
                self.add_described(description);
            }
            return;
        };
        let known = &self.found.programs[index];
        if known.kind == Component::EtcdClient {
            // A client's variables may give only its endpoints, and leave its files to convention.
            if known.settings.get("cert").is_none()
                && let Some(description) = self.describe(installer, first, false)
            {
                self.fill_gaps(index, description.settings);
            }
        } else if !is_only_a_process(known) {
            self.fill_gaps(index, self.flags_from_options(installer, first.kind));
        } else if let Some(description) = self.describe(installer, first, false) {
            // What is written down decides the next start. A process is better evidence only than a convention.
            if matches!(description.preset.syntax, Some(SettingsSyntax::Arguments)) {
                self.found.programs.remove(index);
                self.add_described(description);
            } else {
                self.fill_gaps(index, description.settings);
                self.found.programs[index].launch = description.launch;
            }
        }
    }

    fn fill_gaps(&mut self, index: usize, settings: Settings) {
        let program = &mut self.found.programs[index];
        program.settings = settings.replaced_by(std::mem::take(&mut program.settings));
    }

    /// `None` if no preset of that name applies, or the supervisor was told not to run the program.
    fn describe(
        &mut self,
        installer: &Installer,
        first: &Preset,
        may_guess: bool,
    ) -> Option<Description> {
        let options = installer.options.as_ref();
        if options.is_some_and(|options| !options.runs(first.kind)) {
            return None;
        }
        let mut applied = None;
        let mut settings = Settings::default();
        let mut launch = Launch::Unmanaged;
        for preset in installer.table.presets {
            if preset.name == first.name
                && (may_guess || !preset.is_fallback)
                && let Some(more) = self.preset_settings(installer, preset)
            {
                applied.get_or_insert(preset);
                settings = more.replaced_by(settings);
                if let Some(command) = preset.restart {
                    launch = Launch::Command(installer.expand(command));
                }
            }
        }
        let preset = applied?;
        if let Some(options) = options {
            settings = settings.replaced_by(self.flags_from_options(installer, preset.kind));
            settings = options.with_extra_flags(preset.kind, settings);
        }
        Some(Description {
            preset,
            settings,
            launch,
        })
    }

    fn flags_from_options(&self, installer: &Installer, kind: Component) -> Settings {
        let guess = Origin::Convention {
            installer: installer.table.name,
        };
        match &installer.options {
            Some(options) => options.flags(kind, &self.machine.node_name, &guess),
            None => Settings::default(),
        }
    }

    fn add_described(&mut self, description: Description) {
        let Description {
            preset,
            settings,
            launch,
        } = description;
        if settings.iter().next().is_none() {
            return;
        }
        let variables = match settings.get("environment-file") {
            Some(file) => self.shell_variables(file),
            None => Settings::default(),
        };
        let mut program = Program::new(preset.kind, launch, settings);
        program.name = preset.name.into();
        program.version = preset.version;
        program.is_assumed = preset.is_fallback;
        self.found
            .problems
            .extend(program.resolve(&variables, self.view));
        self.found.programs.push(program);
        self.add_etcdctl_variables(&variables);
    }

    fn note_other_datastore(&mut self, installer: &Installer) {
        if let Some(options) = &installer.options
            && let Some(endpoint) = options.other_datastore()
            && let Some(file) = endpoint.origin.path()
        {
            let reason =
                "it names a datastore other than etcd, whose connection kubepki does not follow";
            self.found.omissions.push(Omission::new(file, reason));
        }
    }

    /// A node that has run holds a server's certificate in its own name, and nothing says what starts that server.
    fn note_servers_not_found(&mut self, installer: &Installer) {
        for preset in installer.presets {
            let mut programs = self.found.programs.iter();
            if !preset.is_fallback
                || !convention::is_server(preset.kind)
                || programs.any(|program| program.kind == preset.kind)
            {
                continue;
            }
            if let Some(found) = self.first_match(preset, &self.placeholders(installer))
                && self.is_for_this_node(&found.marker)
                && convention::has_run(self.view)
            {
                let reason = format!(
                    "it is for this node's {}, and no unit, manifest or process of that was found",
                    preset.name
                );
                let omission = Omission::of_server(&found.marker, reason);
                self.found.omissions.push(omission);
            }
        }
    }

    fn is_for_this_node(&self, file: &str) -> bool {
        let Some(content) = self.view.content(file) else {
            return false;
        };
        let Some(leaf) = content.material().certificates().next() else {
            return false;
        };
        let mut names = self.machine.names.iter();
        names.any(|name| !name.is_loopback() && leaf.hosts().contains(name))
    }

    /// `None` if the preset does not apply to this node.
    fn preset_settings(&mut self, installer: &Installer, preset: &Preset) -> Option<Settings> {
        let placeholders = self.placeholders(installer);
        let Match { marker, id } = self.first_match(preset, &placeholders)?;
        let options = installer.options.as_ref();
        let is_on = |option| options.is_some_and(|options| options.is_on(option));
        if has_any(self.view, installer, preset.unless) || !preset.option.is_none_or(is_on) {
            return None;
        }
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
                installer: installer.table.name,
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
            settings = settings.then(self.read_settings(installer, &file, syntax));
        }
        Some(settings)
    }

    fn placeholders<'l>(&self, installer: &'l Installer) -> Placeholders<'l> {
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
        Placeholders { installer, values }
    }

    fn first_match(&self, preset: &Preset, placeholders: &Placeholders) -> Option<Match> {
        let ids = if preset.when[0].contains("{id}") {
            self.machine.ids_in_file_names()
        } else {
            vec![String::new()]
        };
        let mut first = None;
        // No short cut: over ssh, all are then asked for in one round.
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
}

fn is_only_a_process(program: &Program) -> bool {
    let mut settings = program.settings.iter();
    program.launch == Launch::Unmanaged
        && settings.any(|(_, value)| matches!(value.origin, Origin::Process { .. }))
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

#[cfg(test)]
mod tests {
    use crate::cluster::{Cluster, Launch};
    use crate::fixture::kubeadm;
    use crate::snapshot::RunningProcess;

    /// The restart command of the node's kubelet, and its value for each of `flags`, while `command` runs.
    fn kubelet(files: &[(&str, &str)], command: &str, flags: [&str; 2]) -> (Launch, [String; 2]) {
        let mut sample = kubeadm(1);
        sample.nodes.clear();
        for (path, text) in files {
            sample.put("n1", path, *text);
        }
        let mut snapshot = sample.sources().read().unwrap();
        snapshot.nodes[0].facts.processes.push(RunningProcess {
            command: command.split(' ').map(String::from).collect(),
            ..RunningProcess::default()
        });
        let cluster = Cluster::derive(&snapshot);
        let [program] = &cluster.machines[0].programs[..] else {
            panic!("{:?}", cluster.machines[0].programs);
        };
        let values = flags.map(|flag| program.settings.text(flag).unwrap_or("").into());
        (program.launch.clone(), values)
    }

    #[test]
    fn a_process_wins_over_convention_and_is_restarted_as_the_table_says() {
        let (launch, values) = kubelet(
            &[("/var/lib/rancher/rke2/agent/kubelet.kubeconfig", "")],
            "kubelet --client-ca-file=/ca.crt",
            ["client-ca-file", "anonymous-auth"],
        );
        assert_eq!(
            launch,
            Launch::Command("systemctl restart rke2-agent".into())
        );
        assert_eq!(values, ["/ca.crt", "false"]);
    }

    #[test]
    fn a_file_of_arguments_wins_over_a_process() {
        let (launch, values) = kubelet(
            &[("/var/snap/k8s/common/args/kubelet", "--port=\"1\"\n")],
            "kubelet --port=2 --address=::",
            ["port", "address"],
        );
        assert_eq!(launch, Launch::Command("snap restart k8s.kubelet".into()));
        assert_eq!(values, ["1", ""]);
    }
}
