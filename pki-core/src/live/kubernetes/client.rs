//! Sends requests about objects of any kind, as JSON.

use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use kube::client::Body;
use serde_json::Value;
use tokio::time::timeout_at;

use super::dialled::ApiConnection;
use super::error::kubeconfig_error;
use super::runtime::BlockingRuntime;
use super::{forward, kubeconfig};
use crate::error::{Error, Result};
use crate::live::dial::access::Access;
use crate::live::dial::dialler::Dialler;
use crate::model::ObjectName;
use crate::store::api::{Api, ApiError, Request};
use crate::x509::{Certificate, Host};

pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// For how long a user's own API server may say that it is busy.
const USUAL_PATIENCE: Duration = Duration::from_secs(60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub(crate) struct KubeClient<'a> {
    route: ApiRoute<'a>,
    runtime: BlockingRuntime,
    /// For each request.
    timeout: Duration,
    /// For how long a read is tried again.
    patience: Duration,
}

enum ApiRoute<'a> {
    /// With the fingerprints of its CAs.
    Kubeconfig(kube::Client, Vec<String>),
    /// Each request gets a new connection, so none is lost with a server or an ssh that has restarted.
    Dialled(Box<Dialler<'a>>),
}

struct Failure {
    error: ApiError,
    /// How long the server asks to be left alone.
    pause: Duration,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Failure {
        Failure {
            error,
            pause: RETRY_PAUSE,
        }
    }
}

impl<'a> KubeClient<'a> {
    pub fn from_kubeconfig(access: &Access, timeout: Duration) -> Result<KubeClient<'a>> {
        let runtime = BlockingRuntime::new().map_err(kubeconfig_error)?;
        let (client, trusted) = runtime.block_on(async || kubeconfig::connect(access).await)?;
        Ok(KubeClient {
            route: ApiRoute::Kubeconfig(client, trusted),
            runtime,
            timeout,
            patience: USUAL_PATIENCE,
        })
    }

    /// Its server may be restarting, so silence is waited out too.
    pub fn from_dialler(dialler: Dialler<'a>, patience: Duration) -> Result<KubeClient<'a>> {
        Ok(KubeClient {
            timeout: dialler.timeout,
            route: ApiRoute::Dialled(Box::new(dialler)),
            runtime: BlockingRuntime::new()
                .map_err(|why| Error::from_io("the Kubernetes API", why))?,
            patience,
        })
    }

    pub fn without_patience(mut self) -> KubeClient<'a> {
        self.patience = Duration::ZERO;
        self
    }

    pub fn api(&self) -> &(dyn Api + 'a) {
        self
    }

    fn send_once(&self, url: &str, request: Request) -> Result<Value, Failure> {
        let request = http_request(url, request).map_err(ApiError::no_answer)?;
        self.runtime.block_on(async || {
            let deadline = tokio::time::Instant::now() + self.timeout;
            let connection = match &self.route {
                ApiRoute::Kubeconfig(client, _) => ApiConnection::of_client(client),
                ApiRoute::Dialled(dialler) => finish_by(deadline, ApiConnection::dial(dialler))
                    .await
                    .map_err(ApiError::NoAnswer)?,
            };
            let response = finish_by(deadline, connection.client.send(request))
                .await
                .map_err(ApiError::NoAnswer)?;
            let status = response.status();
            let seconds = response
                .headers()
                .get(RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            let body = finish_by(deadline, response.into_body().collect_bytes()).await;
            if !status.is_success() {
                return Err(Failure {
                    error: ApiError::of_status(status.as_u16(), &body.unwrap_or_default()),
                    pause: seconds
                        .map_or(RETRY_PAUSE, Duration::from_secs)
                        .clamp(RETRY_PAUSE, LONGEST_PAUSE),
                });
            }
            if !connection.is_trusted {
                return Err(ApiError::Untrusted.into());
            }
            match serde_json::from_slice(&body.map_err(ApiError::BadBody)?) {
                Ok(object @ Value::Object(_)) => Ok(object),
                _ => Err(ApiError::BadBody("the answer is not a JSON object".into()).into()),
            }
        })
    }
}

impl Api for KubeClient<'_> {
    fn send(&self, url: &str, request: Request) -> Result<Value, ApiError> {
        let started = Instant::now();
        let is_read = matches!(request, Request::Get | Request::GetMetadata);
        loop {
            let Failure { error, pause } = match self.send_once(url, request) {
                Ok(object) => return Ok(object),
                Err(failure) => failure,
            };
            let may_be_restarting = matches!(
                (&error, &self.route),
                (ApiError::NoAnswer(_), ApiRoute::Dialled(_))
            );
            // A write that got 429 was not carried out.
            let may_pass =
                error.has_status(429) || is_read && (error.is_busy() || may_be_restarting);
            if !may_pass || started.elapsed() >= self.patience {
                return Err(error);
            }
            std::thread::sleep(pause);
        }
    }

    fn trusted(&self) -> Vec<String> {
        match &self.route {
            ApiRoute::Kubeconfig(_, trusted) => trusted.clone(),
            ApiRoute::Dialled(_) => Vec::new(),
        }
    }

    fn served(
        &self,
        pod: &ObjectName,
        port: u16,
        host: &Host,
    ) -> Result<Vec<Certificate>, ApiError> {
        let ApiRoute::Kubeconfig(client, _) = &self.route else {
            return Err(ApiError::no_answer(
                "ports are forwarded only with a kubeconfig",
            ));
        };
        self.runtime.block_on(async || {
            let handshake = tokio::time::timeout(
                HANDSHAKE_TIMEOUT,
                forward::served_chain(client, pod, port, host),
            );
            handshake.await.map_err(ApiError::no_answer)?
        })
    }
}

fn http_request(url: &str, request: Request) -> Result<http::Request<Body>, http::Error> {
    let (builder, content_type, body) = match request {
        Request::Get => return http::Request::get(url).body(Body::empty()),
        Request::GetMetadata => {
            return http::Request::get(url)
                .header(ACCEPT, METADATA_LIST)
                .body(Body::empty());
        }
        Request::Delete => return http::Request::delete(url).body(Body::empty()),
        Request::Create(body) => (http::Request::post(url), JSON, body),
        Request::Replace(body) => (http::Request::put(url), JSON, body),
        Request::Merge(body) => (
            http::Request::patch(url),
            "application/merge-patch+json",
            body,
        ),
    };
    builder
        .header(CONTENT_TYPE, content_type)
        .body(body.to_string().into_bytes().into())
}

async fn finish_by<T, E: Into<tower::BoxError>>(
    deadline: tokio::time::Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    let error: tower::BoxError = match timeout_at(deadline, work).await {
        Ok(Ok(outcome)) => return Ok(outcome),
        Ok(Err(error)) => error.into(),
        Err(_) => return Err("it does not answer in time".into()),
    };
    // The outer errors only say which layer failed.
    let causes = std::iter::successors(Some(&*error as &dyn std::error::Error), |error| {
        error.source()
    });
    Err(causes.last().map(ToString::to_string).unwrap_or_default())
}
