//! `kubepki.toml`. The fuzz targets build this file too, with `values.rs`.

use std::num::NonZeroU16;

use pki_core::{Ignore, LeafPolicy};
use serde::Deserialize;

use super::values::KeyType;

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

impl Config {
    pub fn parse(bytes: &[u8]) -> Result<Config, String> {
        let written: ConfigFile = toml::from_slice(bytes).map_err(|why| {
            let before = &bytes[..why.span().map_or(0, |span| span.start).min(bytes.len())];
            let line = before.split(|byte| *byte == b'\n').count();
            format!("line {line}: {}", why.message())
        })?;
        let mut config = Config::default();
        for entry in &written.ignore {
            config
                .ignore
                .push(entry.parse::<Ignore>().map_err(|why| why.to_string())?);
        }
        config.policy.leaf_days = written.policy.leaf_days.map(|days| days.get().into());
        config.policy.key_type = written.policy.key_type.map(Into::into);
        config.policy.signs_kubelets =
            written.policy.kubelet_serving == Some(KubeletServing::ClusterCa);
        Ok(config)
    }
}
