//! Scripts and files of variables. systemd, Docker, Compose and the shell read one text in four ways, so each has its parser.

mod cursor;
mod docker;
mod expand;
mod shell;
mod systemd;

pub(crate) use docker::{docker, dotenv};
pub(crate) use expand::{Budget, holds_unknown, interpolate, is_name, substitute};
pub(crate) use shell::{Script, Shell, inline_shell, shell};
pub(crate) use systemd::systemd;
