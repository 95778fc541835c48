//! Files of variables. systemd and the shell read the same text differently, so each has its parser.

mod cursor;
mod expand;
mod shell;
mod systemd;

pub(crate) use expand::{Budget, is_name, substitute};
pub(crate) use shell::{inline_shell, shell};
pub(crate) use systemd::systemd;
