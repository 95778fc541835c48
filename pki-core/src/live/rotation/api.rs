//! The Kubernetes API as the cluster's own administrator, with a kubeconfig from the nodes.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::error::{Error, Result};
use crate::holders::json;
use crate::holders::pod::Pod;
use crate::layout::Role;
use crate::live::dial::connector::Connector;
use crate::live::dial::dialler::Dialler;
use crate::live::kubernetes::client::{KubeClient, ListQuery, RETRY_PAUSE};
use crate::live::kubernetes::error::ApiError;

pub(super) const NODES: ListQuery = ListQuery::all("/api/v1/nodes").metadata_only();
/// Those that have not ended.
pub(super) const PODS: ListQuery =
    ListQuery::all("/api/v1/pods").with_fields("status.phase!=Succeeded,status.phase!=Failed");
pub(super) const SECRETS: ListQuery = ListQuery::all("/api/v1/secrets");
pub(super) const SYSTEM_SECRETS: ListQuery =
    ListQuery::all("/api/v1/namespaces/kube-system/secrets").metadata_only();

/// A page of objects takes longer than a handshake.
const TIMEOUT_FACTOR: u32 = 6;
/// A write is refused if a controller wrote in between.
const UPDATE_ATTEMPTS: usize = 5;

pub(super) struct AdminApi<'a>(KubeClient<'a>);

impl<'a> AdminApi<'a> {
    /// `None` if no kubeconfig on the nodes may read Secrets. A silent server is waited for, and then is an error.
    pub fn connect(connector: &Connector<'a>, patience: Duration) -> Result<Option<AdminApi<'a>>> {
        let diallers = admin_diallers(connector);
        let started = Instant::now();
        loop {
            let mut are_all_denied = true;
            for dialler in &diallers {
                let client = KubeClient::from_dialler(dialler.clone(), patience)?;
                match client.check_access(SYSTEM_SECRETS) {
                    Ok(()) => return Ok(Some(AdminApi(client))),
                    Err(error) if error.is_denied() => {}
                    Err(_) => are_all_denied = false,
                }
            }
            if are_all_denied {
                return Ok(None);
            }
            if started.elapsed() >= patience {
                return Err(Error::io(
                    "the Kubernetes API",
                    "does not answer, so the rotation cannot see what depends on the old CA",
                ));
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    /// Null if there is no such object.
    pub fn get(&self, path: &str) -> Result<Value> {
        match self.0.get(path) {
            Ok(object) => Ok(object),
            Err(error) if error.is_not_found() => Ok(Value::Null),
            Err(error) => Err(error.at(path)),
        }
    }

    /// A kind that the server does not know has no objects.
    pub fn list(&self, query: ListQuery, visit: impl FnMut(&Value)) -> Result<()> {
        match self.0.list(query, visit) {
            Err(error) if !error.is_not_found() => Err(error.at(query.path)),
            _ => Ok(()),
        }
    }

    /// Each with its namespace, if it has one.
    pub fn names(&self, query: ListQuery) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.list(query.metadata_only(), |object| {
            names.push(json::name(object))
        })?;
        Ok(names)
    }

    pub fn pods(&self) -> Result<Vec<Pod>> {
        let mut pods = Vec::new();
        self.list(PODS, |pod| pods.push(Pod::parse(pod)))?;
        Ok(pods)
    }

    /// Passes the text of each of `keys` through `change`, if the ConfigMap and the key exist.
    pub fn update_config_map(
        &self,
        path: &str,
        keys: &[&str],
        change: impl Fn(&str) -> String,
    ) -> Result<()> {
        let mut last_status = 0;
        for _ in 0..UPDATE_ATTEMPTS {
            let old = self.get(path)?;
            let mut new = old.clone();
            for key in keys {
                if let Some(text) = old["data"][key].as_str() {
                    new["data"][key] = change(text).into();
                }
            }
            if new == old {
                return Ok(());
            }
            last_status = match self.0.replace(path, &new) {
                Ok(()) => return Ok(()),
                Err(ApiError::Status { code, .. }) => code,
                Err(_) => 0,
            };
        }
        Err(Error::io(
            path,
            format!("the API server refuses the update with status {last_status}"),
        ))
    }
}

fn admin_diallers<'a>(connector: &Connector<'a>) -> Vec<Dialler<'a>> {
    let mut diallers = Vec::new();
    for link in &connector.cluster.links {
        if let Some(credential) = &link.client.credential
            && matches!(credential.role, Role::Admin | Role::SuperAdmin)
            && let Some(mut dialler) = connector.for_link(link)
        {
            dialler.timeout *= TIMEOUT_FACTOR;
            diallers.push(dialler);
        }
    }
    diallers
}
