//! What is left to do in the API once the old CAs are gone from the nodes.

use super::api::{AdminApi, system_secrets};
use super::config_maps::{self, PodTrust};
use super::report::RotationReport;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::plan::rotate::Rotation;
use crate::store::api::Query;
use crate::text::some_of;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/// Takes the old CAs out of the cluster's own ConfigMaps, and notes what a person must do.
pub(super) fn run(
    api: &AdminApi,
    cluster: &Cluster,
    rotation: &Rotation,
    report: &mut RotationReport,
) -> Result<()> {
    if let Some(trust) = PodTrust::of(cluster, rotation) {
        trust.update_cluster_info(api)?;
    }
    config_maps::drop_old_client_cas(api, rotation)?;
    // It is encrypted, so no search finds it.
    report.add_list(
        "this Secret holds the old CA keys, and would give them to a joining control plane; delete it",
        &api.names(system_secrets().with_fields("metadata.name=kubeadm-certs"))?,
    );
    if rotation.is_compromised {
        note_what_an_intruder_keeps(api, report)?;
    }
    Ok(())
}

fn note_what_an_intruder_keeps(api: &AdminApi, report: &mut RotationReport) -> Result<()> {
    report.add_list(
        "an intruder may hold these bootstrap tokens; delete them",
        &api.names(system_secrets().with_fields("type=bootstrap.kubernetes.io/token"))?,
    );
    let requests = api.names(Query::at(REQUESTS))?;
    if !requests.is_empty() {
        report.add_note(format!(
            "the new CA may have signed these requests during the overlap; review each: {}",
            some_of(requests)
        ));
    }
    report.add_note("whoever held the old keys could read every Secret; replace those too".into());
    Ok(())
}
