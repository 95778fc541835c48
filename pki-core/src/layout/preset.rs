//! A program as an installer always sets it up.

use super::component::Component;
use crate::config::settings::KeyMap;

/// In place of a client's endpoints, this stands for every etcd member.
pub(crate) const EVERY_MEMBER: &str = "*";

/// A program that no unit or manifest describes. Presets of one name add up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Preset {
    pub kind: Component,
    pub name: &'static str,
    /// It applies if any of these exists, as with a layout's markers.
    pub when: &'static [&'static str],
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
