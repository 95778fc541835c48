//! Fetches kubelets' certificate requests from the API, for the audit.

use serde_json::{Value, json};

use super::dial::access::Access;
use super::kubernetes::client::KubeClient;
use super::kubernetes::error::kubeconfig_error;
use super::options::LiveOptions;
use crate::csr::Audit;
use crate::error::Result;
use crate::store::api::{ApiError, Query};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
/// Before Kubernetes 1.19.
const BETA_REQUESTS: &str = "/apis/certificates.k8s.io/v1beta1/certificatesigningrequests";
const NODES: &str = "/api/v1/nodes";

/// Audits kubelet certificate requests through the API, as [`crate::audit_requests`] does from a file. Without a
/// kubeconfig in `access`, it takes the one that kubectl would. If the process has no default rustls provider
/// yet, aws-lc-rs becomes it.
///
/// # Errors
/// If the kubeconfig does not load, or the API server does not answer or refuses.
pub fn audit_requests(access: &Access, expected: &[&str], options: &LiveOptions) -> Result<Audit> {
    let client = KubeClient::from_kubeconfig(access, options.timeout)?;
    let requests = match list(&client, REQUESTS) {
        Err(error) if error.is_not_found() => list(&client, BETA_REQUESTS),
        outcome => outcome,
    };
    let requests = requests.map_err(kubeconfig_error)?;
    let nodes = list(&client, NODES).map_err(kubeconfig_error)?;
    let documents = format!(
        "{}{}",
        json!({"kind": "CertificateSigningRequestList", "items": requests}),
        json!({"kind": "NodeList", "items": nodes})
    );
    crate::csr::audit_requests(documents.as_bytes(), expected)
}

fn list(client: &KubeClient, path: &'static str) -> Result<Vec<Value>, ApiError> {
    let mut objects = Vec::new();
    client
        .api()
        .list(&Query::at(path), &mut |object| objects.push(object))?;
    Ok(objects)
}
