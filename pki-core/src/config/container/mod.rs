//! Containers, as static pods, Compose files and `docker run` lines describe them.

mod compose;
mod pod;
mod run_command;
mod spec;

pub(crate) use compose::Project;
pub(crate) use pod::{expanded, mistyped_value, of_pod};
pub(crate) use run_command::of_run_command;
pub(crate) use spec::{Container, PodName, host_path};
