//! The flag that names `kubepki.toml`.

use std::path::{Path, PathBuf};

use super::config_file::Config;
use crate::exit::{CommandResult, WithPath};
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
    Config::parse(&input::read(file)?).with_path(file)
}
