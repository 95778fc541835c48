//! Gets, lists and replaces objects of any kind, as JSON.

use std::time::{Duration, Instant};

use http::header::CONTENT_TYPE;
use kube::api::ListParams;
use kube::client::Body;
use serde_json::Value;
use tokio::time::timeout_at;

use super::dialled::ApiConnection;
use super::error::{ApiError, kubeconfig_error};
use super::kubeconfig;
use super::runtime::BlockingRuntime;
use crate::error::{Error, Result};
use crate::live::dial::access::Access;
use crate::live::dial::dialler::Dialler;

/// A Secret may hold 1 MiB, and a page of such must fit into one reply.
const PAGE_SIZE: u32 = 100;
pub(crate) const RETRY_PAUSE: Duration = Duration::from_secs(1);

type ApiRequest = http::Request<Vec<u8>>;

/// Which objects to list, and how much of each.
#[derive(Clone, Copy)]
pub(crate) struct ListQuery {
    /// Of the collection, such as `/api/v1/nodes`.
    pub path: &'static str,
    field_selector: Option<&'static str>,
    is_metadata_only: bool,
}

impl ListQuery {
    pub const fn all(path: &'static str) -> ListQuery {
        ListQuery {
            path,
            field_selector: None,
            is_metadata_only: false,
        }
    }

    pub const fn with_fields(mut self, selector: &'static str) -> ListQuery {
        self.field_selector = Some(selector);
        self
    }

    /// The content of each object, such as a Secret's data, stays on the API server.
    pub const fn metadata_only(mut self) -> ListQuery {
        self.is_metadata_only = true;
        self
    }

    fn page(&self, size: u32, continue_token: Option<String>) -> Result<ApiRequest, ApiError> {
        let mut params = ListParams::default().limit(size);
        params.field_selector = self.field_selector.map(String::from);
        params.continue_token = continue_token;
        let collection = kube::core::Request::new(self.path);
        let request = if self.is_metadata_only {
            collection.list_metadata(&params)
        } else {
            collection.list(&params)
        };
        request.map_err(ApiError::no_answer)
    }
}

pub(crate) struct KubeClient<'a> {
    route: ApiRoute<'a>,
    runtime: BlockingRuntime,
    /// For each request.
    timeout: Duration,
    /// For how long a read is tried again while the server is silent or busy.
    patience: Duration,
}

enum ApiRoute<'a> {
    Kubeconfig(kube::Client),
    /// Each request gets a new connection, so none is lost with a server or an ssh that has restarted.
    Dialled(Box<Dialler<'a>>),
}

/// A response with status 200.
struct ApiResponse {
    /// Or why it is incomplete.
    body: Result<Vec<u8>, String>,
    is_trusted: bool,
}

impl<'a> KubeClient<'a> {
    pub fn from_kubeconfig(access: &Access, timeout: Duration) -> Result<KubeClient<'a>> {
        let runtime = BlockingRuntime::new().map_err(kubeconfig_error)?;
        let client = runtime.block_on(async || kubeconfig::connect(access).await)?;
        Ok(KubeClient {
            route: ApiRoute::Kubeconfig(client),
            runtime,
            timeout,
            patience: Duration::ZERO,
        })
    }

    pub fn from_dialler(dialler: Dialler<'a>, patience: Duration) -> Result<KubeClient<'a>> {
        Ok(KubeClient {
            timeout: dialler.timeout,
            route: ApiRoute::Dialled(Box::new(dialler)),
            runtime: BlockingRuntime::new()
                .map_err(|why| Error::from_io("the Kubernetes API", why))?,
            patience,
        })
    }

    pub fn get(&self, path: &str) -> Result<Value, ApiError> {
        let request = http::Request::get(path).body(Vec::new());
        self.read(&request.map_err(ApiError::no_answer)?)
    }

    /// Hands each object to `visit`. Each page is dropped before the next is read.
    pub fn list(&self, query: ListQuery, mut visit: impl FnMut(&Value)) -> Result<(), ApiError> {
        let mut continue_token = None;
        loop {
            let page = self.read(&query.page(PAGE_SIZE, continue_token)?)?;
            if let Some(objects) = page["items"].as_array() {
                objects.iter().for_each(&mut visit);
            }
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(()),
                Some(token) => continue_token = Some(token.to_string()),
            }
        }
    }

    /// Asks once whether this client may make the query.
    pub fn check_access(&self, query: ListQuery) -> Result<(), ApiError> {
        self.send(query.page(1, None)?)?;
        Ok(())
    }

    /// Tries once. The server refuses with 409 if the object has changed since it was read.
    pub fn replace(&self, path: &str, object: &Value) -> Result<(), ApiError> {
        let request = http::Request::put(path)
            .header(CONTENT_TYPE, "application/json")
            .body(object.to_string().into_bytes());
        self.send(request.map_err(ApiError::no_answer)?)?;
        Ok(())
    }

    fn read(&self, request: &ApiRequest) -> Result<Value, ApiError> {
        let started = Instant::now();
        loop {
            match self.send(request.clone()) {
                Ok(response) => return response.into_object(),
                Err(error) if error.is_transient() && started.elapsed() < self.patience => {
                    std::thread::sleep(RETRY_PAUSE);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn send(&self, request: ApiRequest) -> Result<ApiResponse, ApiError> {
        self.runtime.block_on(async || {
            let deadline = tokio::time::Instant::now() + self.timeout;
            let connection = match &self.route {
                ApiRoute::Kubeconfig(client) => ApiConnection::of_client(client),
                ApiRoute::Dialled(dialler) => finish_by(deadline, ApiConnection::dial(dialler))
                    .await
                    .map_err(ApiError::NoAnswer)?,
            };
            let response = finish_by(deadline, connection.client.send(request.map(Body::from)))
                .await
                .map_err(ApiError::NoAnswer)?;
            let code = response.status().as_u16();
            let body = finish_by(deadline, response.into_body().collect_bytes()).await;
            if code != 200 {
                return Err(ApiError::of_status(code, &body.unwrap_or_default()));
            }
            Ok(ApiResponse {
                body: body.map(Vec::from),
                is_trusted: connection.is_trusted,
            })
        })
    }
}

impl ApiResponse {
    fn into_object(self) -> Result<Value, ApiError> {
        if !self.is_trusted {
            return Err(ApiError::Untrusted);
        }
        match serde_json::from_slice(&self.body.map_err(ApiError::BadBody)?) {
            Ok(object @ Value::Object(_)) => Ok(object),
            _ => Err(ApiError::BadBody("the answer is not a JSON object".into())),
        }
    }
}

async fn finish_by<T, E: ToString>(
    deadline: tokio::time::Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    match timeout_at(deadline, work).await {
        Ok(outcome) => outcome.map_err(|why| why.to_string()),
        Err(elapsed) => Err(elapsed.to_string()),
    }
}
