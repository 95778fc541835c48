//! Finds a system, such as Cluster API, that owns the CAs and would undo a rotation.

use crate::cluster::Cluster;
use crate::config::objects::json;
use crate::error::{Error, Result};
use crate::holders::Holder;
use crate::layout::{MANAGERS, Manager};
use crate::live::admin_api::{AdminApi, nodes};

pub(super) fn require_none(cluster: &Cluster, api: Option<&AdminApi>) -> Result<()> {
    match find(cluster, api)? {
        Some(owner) => Err(Error::refused(format!(
            "{} {}: {}",
            owner.place, owner.message, owner.fix
        ))),
        None => Ok(()),
    }
}

/// Without `api`, only the nodes' files can show an owner.
pub(super) fn find(cluster: &Cluster, api: Option<&AdminApi>) -> Result<Option<Holder>> {
    for machine in &cluster.machines {
        if let Some(manager) = machine.manager {
            let (folder, file) = manager.marker;
            let evidence = format!("{} has {folder}/{file}", machine.name);
            return Ok(Some(as_holder(manager, &evidence)));
        }
    }
    match api {
        Some(api) => find_by_annotation(api),
        None => Ok(None),
    }
}

fn find_by_annotation(api: &AdminApi) -> Result<Option<Holder>> {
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
            owner = Some(as_holder(manager, &evidence));
        }
    })?;
    Ok(owner)
}

fn as_holder(manager: &Manager, evidence: &str) -> Holder {
    Holder {
        place: manager.name.into(),
        message: format!("owns this cluster's CAs ({evidence}), and would put the old ones back"),
        fix: manager.advice.into(),
    }
}
