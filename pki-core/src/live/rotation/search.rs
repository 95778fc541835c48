//! Reads the API and the nodes for whatever holds something of a rotation.

use super::nodes::pods_by_node;
use crate::cluster::{Cluster, Machine};
use crate::error::Result;
use crate::holders::hit::{ScanHit, Workload};
use crate::holders::pod::Pod;
use crate::holders::{file, object};
use crate::live::admin_api::AdminApi;
use crate::live::dial::connector::Connector;
use crate::model::ObjectKind;
use crate::plan::rotate::{Rotation, RotationStep};
use crate::snapshot::View;
use crate::store::NodeStore;
use crate::store::api::Query;
use crate::text::shell_word;
use crate::time::Time;

/// The controller manager corrects the CA in token Secrets, and Helm's and kubepki's own are records of the past.
const OTHER_SECRETS: &str =
    "type!=kubernetes.io/service-account-token,type!=helm.sh/release.v1,type!=kubepki/backup";
/// So that one answer stays well below the limit of an ssh reply.
const FILES_AT_ONCE: usize = 200;

/// Without `api`, only the nodes are searched.
pub(super) fn everywhere(
    connector: &Connector,
    api: Option<&AdminApi>,
    rotation: &Rotation,
    step: RotationStep,
) -> Result<Vec<ScanHit>> {
    let mut hits = Vec::new();
    let mut pods = Vec::new();
    if let Some(api) = api {
        hits = scan_objects(api, rotation)?;
        pods = api.pods()?;
        object::add_consumers(&mut hits, &pods);
    }
    let Connector {
        sources, cluster, ..
    } = connector;
    let placed = pods_by_node(cluster, &pods);
    let on_nodes = sources.each(&cluster.machines, |machine| {
        let store = sources.store(&machine.name)?;
        let mut files = scan_files(store, cluster, machine, &placed[machine.index], rotation)?;
        for hit in &mut files {
            if hit.must_be_read_again(step) {
                add_start_times(store, hit)?;
            }
        }
        Ok(files)
    });
    for files in on_nodes {
        hits.extend(files?);
    }
    Ok(hits)
}

fn scan_objects(api: &AdminApi, rotation: &Rotation) -> Result<Vec<ScanHit>> {
    let mut hits = Vec::new();
    for kind in [ObjectKind::Secret, ObjectKind::ConfigMap]
        .into_iter()
        .chain(ObjectKind::CALLERS)
    {
        let mut query = Query::of(kind, "");
        if kind == ObjectKind::Secret {
            query = query.with_fields(OTHER_SECRETS);
        }
        api.list(query, |listed| {
            hits.extend(object::scan(kind, listed, rotation, Time::now()))
        })?;
    }
    Ok(hits)
}

/// Each round fetches the files that the one before missed. The search is of bounded depth, so the rounds end.
fn scan_files(
    store: &NodeStore,
    cluster: &Cluster,
    machine: &Machine,
    pods: &[&Pod],
    rotation: &Rotation,
) -> Result<Vec<ScanHit>> {
    let mut node = cluster.snapshot.nodes[machine.index].clone();
    loop {
        let view = View::noting(&node);
        let hits = file::scan(&view, cluster, machine, pods, rotation, Time::now());
        let wants = view.into_wants();
        if wants.is_empty() {
            return Ok(hits);
        }
        for batch in wants.chunks(FILES_AT_ONCE) {
            let fetched = store.fetch(batch)?;
            node.files.extend(fetched.files);
            node.folders.extend(fetched.folders);
        }
    }
}

/// Asks the node when those consumers started that the API does not report on.
fn add_start_times(store: &NodeStore, hit: &mut ScanHit) -> Result<()> {
    for consumer in &mut hit.consumers {
        if let Some(script) = start_time_script(&consumer.workload) {
            let printed = store.shell(&script)?.printed;
            consumer.started = printed.trim().parse().ok().map(Time::from_unix);
        }
    }
    Ok(())
}

/// A script that prints when the workload started, in Unix seconds. `None` if the API has said that.
fn start_time_script(workload: &Workload) -> Option<String> {
    match workload {
        Workload::Pod(_)
        | Workload::StaticPod {
            is_reported: true, ..
        } => None,
        // Moving a manifest away and back restarts its pod, and sets this time.
        Workload::StaticPod { manifest, .. } => {
            Some(format!("stat -c %Z {}", shell_word(manifest)))
        }
        Workload::Unit(name) => Some(format!(
            "unit={}; export TZ=UTC LC_ALL=C; systemctl show -p MainPID \"$unit\" | grep -q '=[1-9]' && \
             date +%s -d \"$(systemctl show -p ExecMainStartTimestamp \"$unit\" | cut -d= -f2)\"",
            shell_word(name)
        )),
    }
}
