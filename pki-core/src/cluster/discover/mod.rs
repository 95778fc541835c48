//! Finds the programs that a node runs: from units, static pods, Compose files, processes and installers' tables.

mod command;
mod containers;
mod discovery;
mod engines;
mod etcd_settings;
mod etcdctl;
mod follow;
mod installers;
mod launchers;
mod pods;
mod presets;
mod processes;
mod refusals;
mod resemblance;
mod resolve;
mod settings_files;
mod stated;
mod supervisor;
mod unit_files;
mod units;

#[cfg(feature = "live")]
pub(crate) use command::recognise;
pub(super) use installers::installers;
pub(super) use pods::{InContainer, in_container};
#[cfg(feature = "live")]
pub(crate) use unit_files::find as find_units;

use self::discovery::{Discovered, Discovery};
use super::machine::Machine;
use crate::snapshot::View;

/// Where two places describe one program, the later one here wins. Processes and tables only fill gaps.
pub(super) fn programs(view: &View, machine: &Machine) -> Discovered {
    let mut discovery = Discovery {
        view,
        machine,
        found: Discovered::default(),
    };
    if let Some(stated_by) = view.node.facts.stated_by {
        return discovery.read_stated(stated_by);
    }
    discovery.read_units();
    discovery.read_static_pods();
    discovery.read_compose_files();
    discovery.read_shell_profiles();
    discovery.place_etcdctl_in_its_pod();
    discovery.keep_problems_of_launchers();
    let configured = discovery.found.programs.len();
    discovery.read_processes();
    discovery.apply_presets();
    discovery.list_unfollowed(configured);

    let mut found = discovery.found;
    found.programs.sort_by_key(|program| program.kind);
    found
}
