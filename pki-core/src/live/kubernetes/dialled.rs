//! A `kube::Client` over one connection that a dialler made.

use http::header::{CONNECTION, HOST, USER_AGENT};
use http::{HeaderValue, Request};
use http_body_util::Limited;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tower::BoxError;

use crate::live::dial::dialler::Dialler;
use crate::live::dial::exchange::MAX_REPLY_BYTES;
use crate::live::dial::socket::Tunnel;
use crate::live::dial::stream::AsyncStream;

/// A client for one request.
pub(super) struct ApiConnection {
    pub client: kube::Client,
    /// False if the server's chain failed the dialler's verification.
    pub is_trusted: bool,
    _tunnel: Option<Tunnel>,
}

impl ApiConnection {
    /// For a client that makes its own connections, and refuses a server that it does not trust.
    pub fn of_client(client: &kube::Client) -> ApiConnection {
        ApiConnection {
            client: client.clone(),
            is_trusted: true,
            _tunnel: None,
        }
    }

    /// It goes on with a server that is not trusted, so that a 401 from it still shows. No token is sent.
    pub async fn dial(dialler: &Dialler<'_>) -> Result<ApiConnection, BoxError> {
        let socket = dialler.open_socket().map_err(|why| format!("{why:?}"))?;
        let stream = AsyncStream::new(dialler, socket, &[]).await?;
        let is_trusted = match &stream.handshake {
            Some(handshake) => dialler.verify(&handshake.chain).is_empty(),
            None => true,
        };
        let (mut sender, driver) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream.io)).await?;
        tokio::spawn(driver);

        let host = HeaderValue::try_from(dialler.server_name.with_port(dialler.url.port))?;
        let service = tower::service_fn(move |mut request: Request<Body>| {
            let headers = request.headers_mut();
            headers.insert(HOST, host.clone());
            headers.insert(USER_AGENT, HeaderValue::from_static("kubepki"));
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
            let pending = sender.send_request(request);
            async move {
                let response = pending.await?;
                Ok::<_, hyper::Error>(response.map(|body| Limited::new(body, MAX_REPLY_BYTES)))
            }
        });
        Ok(ApiConnection {
            client: kube::Client::new(service, "default"),
            is_trusted,
            _tunnel: stream.tunnel,
        })
    }
}
