//! What is left to do in the API once the old CAs are gone from the nodes.

use super::config_maps::{self, PodTrust};
use super::report::RotationReport;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::live::admin_api::{AdminApi, system_secrets};
use crate::model::{ObjectKind, ObjectName};
use crate::plan::rotate::Rotation;
use crate::store::api::{Query, Request};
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
    remove_uploaded_keys(api, report)?;
    if rotation.is_compromised {
        note_what_an_intruder_keeps(api, report)?;
    }
    Ok(())
}

/// kubeadm would give the old CAs in this Secret to a joining control plane. It is encrypted, so no search finds it.
fn remove_uploaded_keys(api: &AdminApi, report: &mut RotationReport) -> Result<()> {
    let secret = ObjectName::new(ObjectKind::Secret, "kube-system", "kubeadm-certs");
    match api.api().send(&secret.url(), Request::Delete) {
        Ok(_) => report.add_note(format!(
            "{secret} held the old CAs' keys, and is deleted; `kubeadm init phase upload-certs --upload-certs` makes \
             another when a control plane is to join"
        )),
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error.about(secret)),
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
