//! Containers, as static pods, Compose files and `docker run` lines describe them.

mod compose;
mod pod;
mod run_command;
mod spec;

pub(crate) use compose::of_compose;
pub(crate) use pod::of_pod;
pub(crate) use run_command::of_run_command;
pub(crate) use spec::{Container, PodName};
