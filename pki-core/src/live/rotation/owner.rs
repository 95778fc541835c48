//! Finds a system, such as Cluster API, that owns the CAs and would undo a rotation.

use crate::cluster::Cluster;
use crate::config::objects::json;
use crate::error::Result;
use crate::holders::Holder;
use crate::layout::{MANAGERS, Manager};
use crate::live::admin_api::{AdminApi, nodes};

pub(super) fn require_none(cluster: &Cluster, api: Option<&AdminApi>) -> Result<()> {
    match find_manager(cluster, api)? {
        Some((manager, evidence)) => Err(manager.refusal(&evidence)),
        None => Ok(()),
    }
}

pub(super) fn find(cluster: &Cluster, api: Option<&AdminApi>) -> Result<Option<Holder>> {
    Ok(
        find_manager(cluster, api)?.map(|(manager, evidence)| Holder {
            place: manager.name.into(),
            message: manager.claim(&evidence),
            fix: manager.advice.into(),
        }),
    )
}

/// With what showed it. Without `api`, only the nodes' files can.
fn find_manager(
    cluster: &Cluster,
    api: Option<&AdminApi>,
) -> Result<Option<(&'static Manager, String)>> {
    match (cluster.manager(), api) {
        (None, Some(api)) => find_by_annotation(api),
        (found, _) => Ok(found),
    }
}

fn find_by_annotation(api: &AdminApi) -> Result<Option<(&'static Manager, String)>> {
    let mut owner = None;
    api.list(nodes(), |node| {
        let annotations = &node["metadata"]["annotations"];
        if owner.is_none()
            && let Some(manager) = MANAGERS
                .iter()
                .find(|manager| annotations[manager.annotation].is_string())
        {
            let evidence = format!(
                "Node {} is annotated with {}",
                json::name(node),
                manager.annotation
            );
            owner = Some((manager, evidence));
        }
    })?;
    Ok(owner)
}
