//! The flags that several commands share. Their doc comments are the text of `--help`.

mod access;
mod change;
mod config;
mod config_file;
mod fix_commands;
mod restart;
mod signing;
mod source;
mod timeout;
mod values;

pub use self::access::{AccessArgs, KubeconfigArgs};
pub use self::change::ChangeArgs;
pub use self::config::ConfigArgs;
pub use self::fix_commands::FixCommands;
pub use self::restart::RestartArgs;
pub use self::signing::SigningArgs;
pub use self::source::{RemoteArgs, SourceArgs};
pub use self::timeout::TimeoutArgs;
pub use self::values::{CaName, KeyType, OutputFormat, as_strs};
