//! The objects of a running cluster: as a source, what their pods really serve, and restarting those.

pub(super) mod check;
mod members;
pub(super) mod roll;
mod served;
pub(super) mod waiter;

use std::time::Duration;

use super::dial::access::Access;
use super::kubernetes::client::KubeClient;
use crate::error::Result;
use crate::source::{ObjectSource, Sources};

/// For one page of a list. The API server's own limit is as long.
const TIMEOUT: Duration = Duration::from_secs(60);

impl Sources {
    /// Adds the objects of a running cluster, under the name `k8s://CONTEXT`. It needs the `live` feature.
    ///
    /// Of `access`, only the kubeconfig and the context count. Without a kubeconfig, it takes what kubectl would. If the
    /// process has no default rustls provider yet, aws-lc-rs becomes it.
    ///
    /// ```no_run
    /// let mut sources = pki_core::Sources::new();
    /// sources.add_kubernetes(&Default::default())?;
    /// # Ok::<(), pki_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the kubeconfig does not load, its credential plugin fails, or other objects were added before.
    pub fn add_kubernetes(&mut self, access: &Access) -> Result<()> {
        self.set_objects(ObjectSource::Api {
            name: format!("k8s://{}", access.context.as_deref().unwrap_or("")),
            api: Box::new(KubeClient::from_kubeconfig(access, TIMEOUT)?),
        })
    }
}
