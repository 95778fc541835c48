//! Reads the nodes and the API for whatever holds something of a rotation.

use std::collections::HashMap;
use std::net::IpAddr;

use super::dependants::Api;
use super::reach::Reach;
use crate::Time;
use crate::cluster::{Cluster, Machine};
use crate::error::Result;
use crate::holders::pod::Pod;
use crate::holders::{self, Stored, Workload};
use crate::plan::rotate::{Rotation, RotationStep};
use crate::snapshot::View;
use crate::source::Handle;
use crate::text::shell_word;

/// So that one answer stays well below the limit of an ssh reply.
const FILES_AT_ONCE: usize = 200;

pub(super) fn survey(reach: &Reach, api: Option<&Api>, rotation: &Rotation, step: RotationStep) -> Result<Vec<Stored>> {
    let (mut found, pods) = match api {
        Some(api) => (api.stored(rotation)?, api.pods()?),
        None => (Vec::new(), Vec::new()),
    };
    holders::add_readers(&mut found, &pods);
    let placed = by_node(reach.cluster, &pods);
    let on_nodes = reach.sources.each(&reach.cluster.machines, |machine| {
        let handle = reach.sources.handle(&machine.name)?;
        let mut files = read_files(handle, reach.cluster, machine, &placed[machine.index], rotation)?;
        for stored in files.iter_mut().filter(|stored| stored.must_be_read_again(step)) {
            add_start_times(handle, stored)?;
        }
        Ok(files)
    });
    for files in on_nodes {
        found.extend(files?);
    }
    Ok(found)
}

/// A node registers under its short name, its full name or its address.
pub(super) fn short_name(name: &str) -> String {
    if name.parse::<IpAddr>().is_ok() {
        return name.into();
    }
    name.split('.').next().unwrap_or(name).to_ascii_lowercase()
}

/// The pods on each of the cluster's machines.
pub(super) fn by_node<'p>(cluster: &Cluster, pods: &'p [Pod]) -> Vec<Vec<&'p Pod>> {
    let mut indexes = HashMap::new();
    for machine in &cluster.machines {
        indexes.entry(short_name(&machine.name)).or_insert(machine.index);
        indexes.insert(short_name(&machine.node_name), machine.index);
        indexes.insert(machine.node_name.to_string(), machine.index);
    }
    let mut placed = vec![Vec::new(); cluster.machines.len()];
    for pod in pods {
        if let Some(index) = indexes.get(&pod.node).or_else(|| indexes.get(&short_name(&pod.node))) {
            placed[*index].push(pod);
        }
    }
    placed
}

/// Each round follows one more reference. The search is of bounded depth, so the rounds end.
fn read_files(
    handle: &Handle,
    cluster: &Cluster,
    machine: &Machine,
    pods: &[&Pod],
    rotation: &Rotation,
) -> Result<Vec<Stored>> {
    let mut node = cluster.snapshot.nodes[machine.index].clone();
    loop {
        let view = View::new(&node, None);
        let found = holders::file::stored_on(&view, cluster, machine, pods, rotation, Time::now());
        let (_, wants) = view.finish();
        if wants.is_empty() {
            return Ok(found);
        }
        for batch in wants.chunks(FILES_AT_ONCE) {
            let fetched = handle.fetch(batch)?;
            node.files.extend(fetched.files);
            node.folders.extend(fetched.folders);
        }
    }
}

/// Asks the node when the readers started that the API does not report on.
fn add_start_times(handle: &Handle, stored: &mut Stored) -> Result<()> {
    for reader in &mut stored.readers {
        let script = match &reader.workload {
            Workload::Pod(_) | Workload::StaticPod { is_reported: true, .. } => continue,
            // Moving a manifest away and back restarts its pod, and sets this time.
            Workload::StaticPod { manifest, .. } => format!("stat -c %Z {}", shell_word(manifest)),
            Workload::Unit(name) => format!(
                "unit={}; export TZ=UTC LC_ALL=C; systemctl show -p MainPID \"$unit\" | grep -q '=[1-9]' && \
                 date +%s -d \"$(systemctl show -p ExecMainStartTimestamp \"$unit\" | cut -d= -f2)\"",
                shell_word(name)
            ),
        };
        let (_, printed) = handle.shell(&script)?;
        reader.started = printed.trim().parse().ok().map(Time::from_unix);
    }
    Ok(())
}
