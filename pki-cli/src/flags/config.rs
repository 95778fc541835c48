//! `kubepki.toml`, and the flag that names it.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use pki_core::{Ignore, LeafPolicy};
use serde::Deserialize;

use super::values::KeyType;
use crate::exit::{CommandError, CommandResult, WithPath};
use crate::input;

const DEFAULT_FILE: &str = "/etc/kubepki.toml";

#[derive(clap::Args, Clone, Default)]
pub struct ConfigArgs {
    /// A TOML file with a policy, and findings to ignore [default: /etc/kubepki.toml]
    #[arg(
        long,
        value_name = "FILE",
        env = "KUBEPKI_CONFIG",
        hide_env = true,
        global = true
    )]
    pub config: Option<PathBuf>,
}

#[derive(Default)]
pub struct Config {
    pub ignore: Vec<Ignore>,
    pub policy: LeafPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    ignore: Vec<String>,
    policy: PolicyTable,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyTable {
    leaf_days: Option<NonZeroU16>,
    key_type: Option<KeyType>,
    kubelet_serving: Option<KubeletServing>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum KubeletServing {
    ClusterCa,
}

impl ConfigArgs {
    /// The default file need not exist.
    pub fn read(&self) -> CommandResult<Config> {
        let default = Path::new(DEFAULT_FILE);
        match &self.config {
            Some(file) => read(file),
            None if default.exists() => read(default),
            None => Ok(Config::default()),
        }
    }
}

fn read(file: &Path) -> CommandResult<Config> {
    let bytes = input::read(file)?;
    let written: ConfigFile = toml::from_slice(&bytes).map_err(|why| {
        let before = &bytes[..why.span().map_or(0, |span| span.start).min(bytes.len())];
        let line = before.split(|byte| *byte == b'\n').count();
        CommandError::at(file, format!("line {line}: {}", why.message()))
    })?;
    let mut config = Config::default();
    for entry in &written.ignore {
        config.ignore.push(entry.parse().with_path(file)?);
    }
    config.policy.leaf_days = written.policy.leaf_days.map(|days| days.get().into());
    config.policy.key_type = written.policy.key_type.map(Into::into);
    config.policy.signs_kubelets =
        written.policy.kubelet_serving == Some(KubeletServing::ClusterCa);
    Ok(config)
}
