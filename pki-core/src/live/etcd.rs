//! etcd's gRPC API, over the same sockets and the same TLS rules as every other connection.

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use etcd_client::{Channel, Client};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::exchange::Dialler;
use super::socket::{Socket, Stream};
use super::tls::{self, Recorder};
use crate::Member;

pub(super) struct Status {
    pub version: String,
    pub member: u64,
    pub cluster: u64,
    pub leader: u64,
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

type Failure = Box<dyn std::error::Error>;

pub(super) fn status(dialler: &Dialler) -> Result<Status, String> {
    with_client(dialler, dialler.timeout, async |client| {
        let reply = client.status().await?;
        let header = reply.header().ok_or("the reply has no header")?;
        Ok(Status {
            version: reply.version().into(),
            member: header.member_id(),
            cluster: header.cluster_id(),
            leader: reply.leader(),
        })
    })
}

/// An entry of etcd's own list of members.
#[derive(Clone, serde::Deserialize)]
pub(super) struct Seat {
    pub id: u64,
    #[serde(default)]
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(default, rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub is_learner: bool,
}

/// The peer port tells the list even without a quorum.
pub(super) fn seats_by_peer_port(dialler: &Dialler) -> Option<Vec<Seat>> {
    serde_json::from_slice(&dialler.get("/members").body).ok()
}

pub(super) fn seats(dialler: &Dialler) -> Result<Vec<Seat>, String> {
    Ok(list(dialler)?.1)
}

pub(super) fn members(dialler: &Dialler) -> Result<Vec<Member>, String> {
    let (cluster, seats) = list(dialler)?;
    let member = |seat: Seat| Member {
        name: seat.name,
        id: format!("{:x}", seat.id),
        cluster_id: format!("{cluster:x}"),
        peer_urls: seat.peer_urls,
        client_urls: seat.client_urls,
        version: None,
        is_leader: false,
    };
    Ok(seats.into_iter().map(member).collect())
}

/// The cluster's identifier, and its members.
fn list(dialler: &Dialler) -> Result<(u64, Vec<Seat>), String> {
    with_client(dialler, dialler.timeout, async |client| {
        let reply = client.member_list().await?;
        let member = |member: &etcd_client::Member| Seat {
            id: member.id(),
            name: member.name().into(),
            peer_urls: member.peer_urls().into(),
            client_urls: member.client_urls().into(),
            is_learner: member.is_learner(),
        };
        Ok((reply.header().map_or(0, |header| header.cluster_id()), reply.members().iter().map(member).collect()))
    })
}

/// Streams the member's database into `out`.
pub(super) fn snapshot(dialler: &Dialler, patience: Duration, out: &mut impl Write) -> Result<(), String> {
    with_client(dialler, patience, async |client| {
        let mut stream = client.snapshot().await?;
        while let Some(part) = stream.message().await? {
            out.write_all(part.blob())?;
        }
        Ok(())
    })
}

pub(super) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn with_client<T>(
    dialler: &Dialler,
    patience: Duration,
    work: impl AsyncFnOnce(&mut Client) -> Result<T, Failure>,
) -> Result<T, String> {
    let socket = Socket::open(dialler.via, &dialler.url.host, dialler.url.port, Instant::now() + dialler.timeout)
        .map_err(|why| format!("{why:?}"))?;
    let Socket { stream, tunnel: _kept_open, .. } = socket;
    let session = async {
        let connection = Mutex::new(Some(secure(dialler, stream).await?));
        let connector = tower::service_fn(move |_| {
            let taken = connection.lock().ok().and_then(|mut slot| slot.take());
            std::future::ready(taken.map(TokioIo::new).ok_or(io::Error::from(io::ErrorKind::NotConnected)))
        });
        // TLS is done already, so tonic is told that there is none.
        let channel = tonic::transport::Endpoint::from_static("http://etcd").connect_with_connector(connector).await?;
        work(&mut Client::from_channel(Channel::Tonic(channel), None).await?).await
    };
    let outcome = runtime().map_err(|why| why.to_string())?.block_on(async { timeout(patience, session).await });
    outcome.map_err(|_| "timed out".to_string())?.map_err(|why| why.to_string())
}

async fn secure(dialler: &Dialler<'_>, stream: Stream) -> Result<Box<dyn Io>, Failure> {
    let plain: Box<dyn Io> = match stream {
        Stream::Tcp(stream) => {
            Box::new(stream.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(stream))?)
        }
        Stream::Tunnel(stream) => {
            Box::new(stream.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(stream))?)
        }
    };
    if !dialler.url.tls {
        return Ok(plain);
    }
    let (recorder, mut config) = Recorder::client(dialler.pair.as_ref())?;
    config.alpn_protocols = vec![b"h2".into()];
    let secured = tokio_rustls::TlsConnector::from(std::sync::Arc::new(config))
        .connect(tls::server_name(&dialler.name), plain)
        .await?;
    let seen = recorder.seen();
    if seen.is_proven && dialler.judge(&seen.chain).is_empty() {
        Ok(Box::new(secured))
    } else {
        Err("the server's certificate is not trusted".into())
    }
}
