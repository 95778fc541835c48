//! etcdctl, as the variables in an operator's shell set it up.

use std::sync::Arc;

use super::discovery::Discovery;
use crate::cluster::program::{Launch, Program};
use crate::config::settings::Settings;
use crate::config::{environment, path};
use crate::layout::Component;

const PROFILES: &str = "/etc/profile.d";

impl Discovery<'_> {
    pub(super) fn read_shell_profiles(&mut self) {
        let mut variables = Settings::default();
        for name in self.view.list(PROFILES) {
            let file: Arc<str> = path::join(PROFILES, &name).into();
            if name.ends_with(".sh")
                && let Some(content) = self.view.launcher(&file).content()
                && content.text().contains("ETCDCTL_")
            {
                environment::shell(
                    &String::from_utf8_lossy(content.bytes()),
                    &file,
                    &mut variables,
                );
            }
        }
        self.add_etcdctl_variables(&variables);
    }

    /// Variables in a pod's manifest are for the etcdctl in that pod, so their paths go through its mounts.
    pub(super) fn place_etcdctl_in_its_pod(&mut self) {
        let programs = &mut self.found.programs;
        let Some(index) = programs.iter().position(Program::is_etcdctl) else {
            return;
        };
        let origin = programs[index].origin();
        let is_its_pod = |program: &&Program| match &program.launch {
            Launch::StaticPod(manifest) => origin.is_in(manifest),
            _ => false,
        };
        if let Some(etcd) = programs.iter().find(is_its_pod) {
            programs[index].mounts = etcd.mounts.clone();
        }
    }

    /// Variables from several files add up, as they do in a shell.
    pub(super) fn add_etcdctl_variables(&mut self, variables: &Settings) {
        let mut settings = Settings::default();
        for (name, value) in Settings::from_variables(variables, "ETCDCTL_").iter() {
            if !value.text.contains('$') {
                settings.push(current_name(name), value.clone());
            }
        }
        let programs = &mut self.found.programs;
        let is_set = |name: &str| settings.get(name).is_some();
        if let Some(known) = programs
            .iter_mut()
            .find(|program| program.kind == Component::EtcdClient)
        {
            known.settings = std::mem::take(&mut known.settings).then(settings);
        } else if is_set("endpoints") || is_set("cacert") || is_set("cert") {
            programs.push(Program::new(
                Component::EtcdClient,
                Launch::Unmanaged,
                settings,
            ));
        }
    }
}

/// Version 2 of etcdctl had other names for its flags.
pub(super) fn current_name(flag: &str) -> &str {
    match flag {
        "endpoint" | "peers" => "endpoints",
        "ca-file" => "cacert",
        "cert-file" => "cert",
        "key-file" => "key",
        other => other,
    }
}
