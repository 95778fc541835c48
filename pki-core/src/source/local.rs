//! What only this machine can tell: its host name, and how its components were really started.

use std::fs;

use crate::config::path;
use crate::layout::Component;
use crate::snapshot::{Facts, RunningProcess};

pub(super) fn facts() -> Facts {
    let uname = rustix::system::uname();
    Facts {
        host_name: Some(uname.nodename().to_string_lossy().into_owned()),
        processes: pids().into_iter().filter_map(component_process).collect(),
        is_live: true,
        ..Facts::default()
    }
}

fn pids() -> Vec<u32> {
    let Ok(entries) = fs::read_dir("/proc") else {
        return Vec::new();
    };
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}

/// `None` unless the process may be one of this node's components.
fn component_process(pid: u32) -> Option<RunningProcess> {
    let command = nul_separated(pid, "cmdline");
    let program = path::file_name(command.first()?);
    let mut names = Component::SERVERS.iter().map(|kind| kind.name());
    if program != "hyperkube" && !names.any(|name| program.starts_with(name)) {
        return None;
    }
    // An etcd in a pod with a network of its own is some application's, not this node's.
    let has_own_network = is_in_another_network(pid);
    if has_own_network && nul_separated(pid, "cgroup").concat().contains("kubepods") {
        return None;
    }
    let mut environment = nul_separated(pid, "environ");
    environment.retain(|variable| variable.starts_with("ETCD_"));
    let working_directory = match fs::read_link(format!("/proc/{pid}/cwd")) {
        Ok(folder) => folder.to_string_lossy().into_owned(),
        Err(_) => "/".into(),
    };
    Some(RunningProcess {
        pid,
        command,
        environment,
        working_directory,
        has_own_network,
    })
}

fn nul_separated(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes)
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

/// False if kubepki may not see the process's namespace.
fn is_in_another_network(pid: u32) -> bool {
    let Ok(theirs) = fs::read_link(format!("/proc/{pid}/ns/net")) else {
        return false;
    };
    fs::read_link("/proc/self/ns/net").ok() != Some(theirs)
}
