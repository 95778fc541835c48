//! The flag that names `kubepki.toml`.

use std::path::{Path, PathBuf};

use super::config_file::Config;
use crate::exit::{CommandResult, WithPath};
use crate::input;

const DEFAULT_FILE: &str = "/etc/kubepki.toml";

// Gives a command the value of `--config`, which every command takes.
#[derive(clap::Args, Clone, Default)]
pub struct ConfigArgs {
    #[arg(from_global)]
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
