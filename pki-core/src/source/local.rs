//! What only this machine can tell: its host name, and how its components were really started.

use std::fs;

use crate::config::path;
use crate::layout::Kind;
use crate::snapshot::{Facts, Process};

pub(super) fn facts() -> Facts {
    let host_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let pids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Facts {
        host_name: Some(host_name),
        processes: pids.filter_map(process).collect(),
        is_live: true,
        ..Facts::default()
    }
}

fn process(pid: u32) -> Option<Process> {
    let words = |file: &str| {
        let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect::<Vec<_>>()
    };
    let command = words("cmdline");
    let name = path::file_name(command.first()?);
    Kind::SERVERS.iter().find(|kind| kind.name() == name || name == "hyperkube")?;
    // An etcd in a pod with a network of its own is some application's, not this node's.
    let network = |pid: &str| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
    if network(&pid.to_string()).is_some_and(|own| Some(own) != network("self")) {
        return None;
    }
    let environment = words("environ").into_iter().filter(|pair| pair.starts_with("ETCD_")).collect();
    let working_directory =
        fs::read_link(format!("/proc/{pid}/cwd")).map_or("/".into(), |folder| folder.to_string_lossy().into_owned());
    Some(Process { pid, command, environment, working_directory })
}
