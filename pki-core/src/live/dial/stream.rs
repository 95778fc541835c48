//! A dialler's connection as a tokio stream, for the etcd and Kubernetes client libraries.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tower::BoxError;

use super::dialler::Dialler;
use super::socket::{RawStream, Socket, Tunnel};
use super::tls::{self, Handshake, Recorder};

pub(crate) trait AsyncIo: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> AsyncIo for T {}

pub(crate) struct AsyncStream {
    pub io: Box<dyn AsyncIo>,
    /// `None` without TLS. The server is not verified yet: that is the caller's job.
    pub handshake: Option<Handshake>,
    /// Must be kept for as long as `io` is used.
    pub tunnel: Option<Tunnel>,
}

impl AsyncStream {
    /// Makes the dialler's handshake on `socket`, if its URL asks for one. The socket's deadline no longer applies.
    pub async fn new(
        dialler: &Dialler<'_>,
        socket: Socket,
        alpn: &[&str],
    ) -> Result<AsyncStream, BoxError> {
        let mut stream = AsyncStream::plain(socket.stream)?;
        if dialler.url.tls {
            let (recorder, mut config) = Recorder::with_config(dialler.cert.as_ref())?;
            config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
            let name = tls::server_name(&dialler.server_name);
            let connector = TlsConnector::from(Arc::new(config));
            stream.io = Box::new(connector.connect(name, stream.io).await?);
            stream.handshake = Some(recorder.handshake());
        }
        Ok(stream)
    }

    fn plain(stream: RawStream) -> io::Result<AsyncStream> {
        match stream {
            RawStream::Tcp(stream) => {
                stream.set_nodelay(true)?;
                stream.set_nonblocking(true)?;
                let io = Box::new(tokio::net::TcpStream::from_std(stream)?);
                Ok(AsyncStream {
                    io,
                    handshake: None,
                    tunnel: None,
                })
            }
            RawStream::Ssh(stream, tunnel) => {
                stream.set_nonblocking(true)?;
                let io = Box::new(tokio::net::UnixStream::from_std(stream)?);
                Ok(AsyncStream {
                    io,
                    handshake: None,
                    tunnel: Some(tunnel),
                })
            }
        }
    }
}

/// A runtime that works only while a thread blocks on it.
pub(crate) fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
