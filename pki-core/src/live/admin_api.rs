//! The Kubernetes API as the cluster's own administrator, with a kubeconfig from the nodes.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::config::objects::{json, values};
use crate::error::{Error, Result};

use crate::holders::pod::{Pod, is_ending};
use crate::layout::Role;
use crate::live::dial::connector::Connector;
use crate::live::dial::dialler::Dialler;
use crate::live::kubernetes::client::{KubeClient, RETRY_PAUSE};
use crate::model::{ObjectKind, ObjectName};
use crate::snapshot::Content;
use crate::store::api::{Api, Query};

pub(in crate::live) fn nodes() -> Query {
    Query::at("/api/v1/nodes").metadata_only()
}

/// Those that have not ended.
pub(in crate::live) fn running_pods() -> Query {
    Query::of(ObjectKind::Pod, "").with_fields("status.phase!=Succeeded,status.phase!=Failed")
}

pub(in crate::live) fn system_secrets() -> Query {
    Query::of(ObjectKind::Secret, "kube-system").metadata_only()
}

/// A page of objects takes longer than a handshake.
const TIMEOUT_FACTOR: u32 = 6;

pub(in crate::live) struct AdminApi<'a>(KubeClient<'a>);

impl<'a> AdminApi<'a> {
    /// `None` if no kubeconfig on the nodes may read Secrets. A silent server is waited for, and then is an error.
    pub fn connect(connector: &Connector<'a>, patience: Duration) -> Result<Option<AdminApi<'a>>> {
        let diallers = admin_diallers(connector);
        let started = Instant::now();
        loop {
            let mut are_all_denied = true;
            for dialler in &diallers {
                let once = KubeClient::from_dialler(dialler.clone(), Duration::ZERO)?;
                match once.api().list(
                    &system_secrets().with_fields("metadata.name=kubeadm-certs"),
                    &mut drop,
                ) {
                    Ok(()) => {
                        return Ok(Some(AdminApi(KubeClient::from_dialler(
                            dialler.clone(),
                            patience,
                        )?)));
                    }
                    Err(error) if error.is_denied() => {}
                    Err(_) => are_all_denied = false,
                }
            }
            if are_all_denied {
                return Ok(None);
            }
            if started.elapsed() >= patience {
                return Err(Error::io("the Kubernetes API", "does not answer"));
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    pub fn api(&self) -> &(dyn Api + 'a) {
        self.0.api()
    }

    /// Null if there is no such object.
    pub fn get(&self, url: &str) -> Result<Value> {
        let object = self.0.api().get(url).map_err(|error| error.about(url))?;
        Ok(object.unwrap_or_default())
    }

    /// A kind that the server does not know has no objects.
    pub fn list(&self, query: Query, mut visit: impl FnMut(&Value)) -> Result<()> {
        match self.0.api().list(&query, &mut |object| visit(&object)) {
            Err(error) if !error.is_not_found() => Err(error.about(&query.url)),
            _ => Ok(()),
        }
    }

    /// Each with its namespace, if it has one.
    pub fn names(&self, query: Query) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.list(query.metadata_only(), |object| {
            names.push(json::name(object))
        })?;
        Ok(names)
    }

    pub fn pods(&self) -> Result<Vec<Pod>> {
        let mut pods = Vec::new();
        self.list(running_pods(), |pod| {
            if !is_ending(pod) {
                pods.push(Pod::parse(pod));
            }
        })?;
        Ok(pods)
    }

    /// Passes the value at `path` through `change`, if the object and the key exist.
    pub fn update(&self, path: &str, change: impl Fn(&Content) -> Vec<u8>) -> Result<()> {
        let Some((object, Some(key))) = ObjectName::at(path) else {
            return Ok(());
        };
        self.0.api().update(&object, &mut |fields| {
            if let Some(old) = values::get(object.kind, fields, key) {
                values::set(
                    object.kind,
                    fields,
                    key,
                    Some(&change(&Content::new(&old[..]))),
                );
            }
            Ok(())
        })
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
