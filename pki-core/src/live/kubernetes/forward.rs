//! A handshake with a pod, through the API's port forwarding.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use tokio_rustls::TlsConnector;

use crate::live::dial::tls::{self, Recorder};
use crate::model::ObjectName;
use crate::store::api::ApiError;
use crate::x509::{Certificate, Host};

/// Nothing is sent but the handshake.
pub(super) async fn served_chain(
    client: &kube::Client,
    pod: &ObjectName,
    port: u16,
    host: &Host,
) -> Result<Vec<Certificate>, ApiError> {
    let pods: kube::Api<Pod> = kube::Api::namespaced(client.clone(), &pod.namespace);
    let mut forwarder = pods
        .portforward(&pod.name, &[port])
        .await
        .map_err(refusal)?;
    let stream = forwarder
        .take_stream(port)
        .ok_or(ApiError::no_answer("the port is not forwarded"))?;
    let (recorder, config) = Recorder::with_config(None).map_err(ApiError::NoAnswer)?;
    let outcome = TlsConnector::from(Arc::new(config))
        .connect(tls::server_name(host), stream)
        .await;
    forwarder.abort();
    // A server that demands a certificate ends the handshake, after it has shown its own.
    match (recorder.handshake().chain, outcome) {
        (chain, Err(why)) if chain.is_empty() => Err(ApiError::no_answer(why)),
        (chain, Ok(_)) if chain.is_empty() => Err(ApiError::no_answer("it showed no certificate")),
        (chain, _) => Ok(chain),
    }
}

fn refusal(error: kube::Error) -> ApiError {
    match error {
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(
            status,
        )) => ApiError::Status {
            code: status.as_u16(),
            message: format!("the API server answers {status}"),
        },
        other => ApiError::no_answer(other),
    }
}
