//! Reads the files in which an installer keeps a program's settings, in a form of its own.

use std::sync::Arc;

use super::discovery::Discovery;
use crate::cluster::installer::Installer;
use crate::cluster::problem::Problem;
use crate::cluster::program::Program;
use crate::config::settings::{ConfigValue, KeyMap, Settings};
use crate::config::yaml::Yaml;
use crate::config::{environment, path};
use crate::layout::{SettingsFile, SettingsSyntax};
use crate::model::{Omission, Origin};
use crate::snapshot::View;
use crate::text::join;

const TOKEN_KEYS: &str = "service-account-key-file";

impl Discovery<'_> {
    pub(super) fn read_settings(
        &mut self,
        installer: &Installer,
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
                    environment::shell(&installer.expand(&content.text()), file, &mut variables);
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
                Ok(document) => yaml_settings(document, keys, file, path::parent(file)),
                Err(flaw) => {
                    self.found
                        .problems
                        .push(Problem::of_flaw(flaw, file, &Origin::Found));
                    Settings::default()
                }
            },
        }
    }

    /// Completes the programs whose flags name such a file. Without its file, a program cannot be judged at all.
    pub(super) fn read_settings_files(&mut self, installer: &Installer) {
        for file in installer.settings_files {
            for mut program in std::mem::take(&mut self.found.programs) {
                if program.kind == file.kind
                    && let Some(name) = program.settings.get(file.flag)
                {
                    match settings_in(self.view, &program, name, file) {
                        Ok(settings) => program.settings = settings.replaced_by(program.settings),
                        Err(omission) => {
                            self.found.omissions.push(omission);
                            continue;
                        }
                    }
                }
                self.found.programs.push(program);
            }
        }
    }
}

fn settings_in(
    view: &View,
    program: &Program,
    name: &ConfigValue,
    form: &SettingsFile,
) -> Result<Settings, Omission> {
    let host_path = program.host_path(&name.text);
    let file: Arc<str> = host_path.as_deref().unwrap_or(&name.text).into();
    let unread = |why: &str| {
        let reason = format!("it is to hold the settings of {}, and {why}", program.name);
        Omission::of_server(&file, reason)
    };
    let entry = view.launcher(&file);
    let problem = Problem::of_entry(&entry, &file, &name.origin);
    let Some(content) = entry.content() else {
        return Err(unread(&problem.map(|it| it.message).unwrap_or_default()));
    };
    let document = content.yaml().map_err(|flaw| unread(&flaw.message))?;
    let settings = yaml_settings(document, form.keys, &file, path::parent(&name.text));
    if settings.get(form.needs).is_none() {
        return Err(unread(&format!("gives no {}", form.needs)));
    }
    let keys = token_key_files(view, program, &settings);
    Ok(settings.replaced_by(keys))
}

/// A folder among the token keys stands for the files in it.
fn token_key_files(view: &View, program: &Program, settings: &Settings) -> Settings {
    let mut files = Settings::default();
    for value in settings.all(TOKEN_KEYS) {
        let folder = program.host_path(&value.text);
        let mut names = folder.map_or(Vec::new(), |folder| view.list(&folder));
        names.retain(|name| !name.starts_with('.') && !name.ends_with('/'));
        if names.is_empty() {
            files.push(TOKEN_KEYS, value.clone());
        }
        for name in names {
            files.push(TOKEN_KEYS, value.with_text(path::join(&value.text, &name)));
        }
    }
    files
}

/// A list of named certificates becomes what `--tls-sni-cert-key` would say. Relative paths start from `folder`.
fn yaml_settings(document: &Yaml, keys: KeyMap, file: &Arc<str>, folder: &str) -> Settings {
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
