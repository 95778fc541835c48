//! A program as an installer always sets it up.

use super::component::Component;
use crate::config::settings::KeyMap;

/// In place of a client's endpoints, this stands for every etcd member.
pub(crate) const EVERY_MEMBER: &str = "*";

/// A program that no unit or manifest describes. Presets of one name add up, and the earlier one wins.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Preset {
    pub kind: Component,
    pub name: &'static str,
    /// It applies if any of these files exists. `path#text` must also hold that text.
    pub when: &'static [&'static str],
    /// It does not apply if any of these exists.
    pub unless: &'static [&'static str],
    /// It applies only if the supervisor has this option on.
    pub option: Option<&'static str>,
    /// Only a guess from file names, for a node that has no configuration at all.
    pub is_fallback: bool,
    /// `name=value`, parted by white space. Give each file, and each URL at which the program listens or is dialled.
    /// `cluster/known.rs` lists the flags that kubepki reads.
    pub flags: &'static str,
    /// How to read further settings from the `when` file that was found.
    pub syntax: Option<SettingsSyntax>,
    /// The shell command that restarts it.
    pub restart: Option<&'static str>,
    /// The Kubernetes or etcd release, where the installer has only one.
    pub version: Option<(u32, u32, u32)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum SettingsSyntax {
    /// Flags, any number to a line.
    Arguments,
    /// Shell assignments, and the flags that they stand for.
    Variables(KeyMap),
    /// Paths are relative to the file.
    Yaml(KeyMap),
}

/// A YAML file that holds a program's settings, and that one of its flags names.
#[derive(Debug)]
pub(crate) struct SettingsFile {
    pub kind: Component,
    pub flag: &'static str,
    pub keys: KeyMap,
    /// A file that does not give this flag is of a form that kubepki does not know.
    pub needs: &'static str,
}

impl Preset {
    pub(super) const fn new(
        kind: Component,
        when: &'static [&'static str],
        flags: &'static str,
    ) -> Preset {
        Preset {
            kind,
            name: kind.name(),
            when,
            unless: &[],
            option: None,
            is_fallback: false,
            flags,
            syntax: None,
            restart: None,
            version: None,
        }
    }

    pub(super) const fn fallback(
        kind: Component,
        when: &'static [&'static str],
        flags: &'static str,
    ) -> Preset {
        Preset {
            is_fallback: true,
            ..Preset::new(kind, when, flags)
        }
    }

    /// A program all of whose flags are in `file`.
    pub(super) const fn from_arguments(kind: Component, file: &'static [&'static str]) -> Preset {
        Preset::new(kind, file, "").reading(SettingsSyntax::Arguments)
    }

    pub(super) const fn unless(self, markers: &'static [&'static str]) -> Preset {
        Preset {
            unless: markers,
            ..self
        }
    }

    pub(super) const fn with_option(self, option: &'static str) -> Preset {
        Preset {
            option: Some(option),
            ..self
        }
    }

    pub(super) const fn named(self, name: &'static str) -> Preset {
        Preset { name, ..self }
    }

    pub(super) const fn reading(self, syntax: SettingsSyntax) -> Preset {
        Preset {
            syntax: Some(syntax),
            ..self
        }
    }

    pub(super) const fn restarted_by(self, command: &'static str) -> Preset {
        Preset {
            restart: Some(command),
            ..self
        }
    }
}
