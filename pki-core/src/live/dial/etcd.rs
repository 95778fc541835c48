//! etcd's API, over the same sockets and the same TLS rules as every other connection.

use std::io::{self, Write};
use std::time::Duration;

use etcd_client::{Channel, Client};
use hyper_util::rt::TokioIo;
use tower::BoxError;

use super::dialler::Dialler;
use super::stream::{self, AsyncIo, AsyncStream};
use crate::check::Member;

/// What a member says of itself.
pub(crate) struct MemberStatus {
    pub version: String,
    pub member_id: u64,
    pub cluster_id: u64,
    /// 0 if it has no leader.
    pub leader_id: u64,
}

impl MemberStatus {
    pub fn has_leader(&self) -> bool {
        self.leader_id != 0
    }

    pub fn is_leader(&self) -> bool {
        self.leader_id == self.member_id
    }
}

/// An entry of etcd's own list of members.
#[derive(Clone, serde::Deserialize)]
pub(crate) struct MemberEntry {
    pub id: u64,
    /// Empty until the member first starts.
    #[serde(default)]
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    /// Empty until the member first joins a quorum.
    #[serde(default, rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub is_learner: bool,
}

pub(crate) struct MemberList {
    pub cluster_id: u64,
    pub entries: Vec<MemberEntry>,
}

impl MemberList {
    /// Without their versions and the leader, which only each member's status tells.
    pub fn into_members(self) -> Vec<Member> {
        let mut members = Vec::new();
        for entry in self.entries {
            members.push(Member {
                name: entry.name,
                id: hex_id(entry.id),
                cluster_id: hex_id(self.cluster_id),
                peer_urls: entry.peer_urls,
                client_urls: entry.client_urls,
                version: None,
                is_leader: false,
            });
        }
        members
    }
}

/// As etcdctl prints the identifier of a member or a cluster.
pub(crate) fn hex_id(id: u64) -> String {
    format!("{id:x}")
}

pub(crate) fn status(dialler: &Dialler) -> Result<MemberStatus, String> {
    with_client(dialler, dialler.timeout, async |client| {
        let reply = client.status().await?;
        let header = reply.header().ok_or("the reply has no header")?;
        Ok(MemberStatus {
            version: reply.version().into(),
            member_id: header.member_id(),
            cluster_id: header.cluster_id(),
            leader_id: reply.leader(),
        })
    })
}

pub(crate) fn member_list(dialler: &Dialler) -> Result<MemberList, String> {
    with_client(dialler, dialler.timeout, async |client| {
        let reply = client.member_list().await?;
        let mut entries = Vec::new();
        for member in reply.members() {
            entries.push(MemberEntry {
                id: member.id(),
                name: member.name().into(),
                peer_urls: member.peer_urls().into(),
                client_urls: member.client_urls().into(),
                is_learner: member.is_learner(),
            });
        }
        let cluster_id = reply.header().map_or(0, |header| header.cluster_id());
        Ok(MemberList {
            cluster_id,
            entries,
        })
    })
}

pub(crate) fn set_peer_urls(
    dialler: &Dialler,
    member_id: u64,
    urls: Vec<String>,
) -> Result<(), String> {
    with_client(dialler, dialler.timeout, async |client| {
        client.member_update(member_id, urls).await?;
        Ok(())
    })
}

/// The peer port tells the list even without a quorum.
pub(crate) fn member_list_from_peer_port(dialler: &Dialler) -> Option<Vec<MemberEntry>> {
    serde_json::from_slice(&dialler.get("/members").body).ok()
}

/// Streams the member's database into `out`.
pub(crate) fn snapshot(
    dialler: &Dialler,
    limit: Duration,
    out: &mut dyn Write,
) -> Result<(), String> {
    with_client(dialler, limit, async |client| {
        let mut stream = client.snapshot().await?;
        while let Some(chunk) = stream.message().await? {
            out.write_all(chunk.blob())?;
        }
        Ok(())
    })
}

/// Runs `work` on a new connection. `limit` bounds the handshake and the work together.
pub(crate) fn with_client<T>(
    dialler: &Dialler,
    limit: Duration,
    work: impl AsyncFnOnce(&mut Client) -> Result<T, BoxError>,
) -> Result<T, String> {
    let socket = dialler.open_socket().map_err(|why| format!("{why:?}"))?;
    let session = async {
        let AsyncStream {
            io,
            handshake,
            tunnel: _kept_open,
        } = AsyncStream::new(dialler, socket, &["h2"]).await?;
        if let Some(handshake) = handshake
            && !(handshake.is_key_proven && dialler.verify(&handshake.chain).is_empty())
        {
            return Err("the server's certificate is not trusted".into());
        }
        work(&mut client_over(io).await?).await
    };
    let runtime = stream::runtime().map_err(|why| why.to_string())?;
    match runtime.block_on(async { tokio::time::timeout(limit, session).await }) {
        Ok(outcome) => outcome.map_err(|why| why.to_string()),
        Err(_) => Err("timed out".into()),
    }
}

/// The client cannot reconnect once `io` is closed.
async fn client_over(io: Box<dyn AsyncIo>) -> Result<Client, BoxError> {
    let mut unused = Some(TokioIo::new(io));
    let connector = tower::service_fn(move |_| {
        let not_connected = io::Error::from(io::ErrorKind::NotConnected);
        std::future::ready(unused.take().ok_or(not_connected))
    });
    // TLS is done already, so tonic is told that there is none.
    let channel = tonic::transport::Endpoint::from_static("http://etcd")
        .connect_with_connector(connector)
        .await?;
    Ok(Client::from_channel(Channel::Tonic(channel), None).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peer_ports_list_may_hold_a_member_that_never_started() {
        let json = r#"[{"id": 255, "peerURLs": ["https://a:2380"], "isLearner": true}]"#;
        let entries: Vec<MemberEntry> = serde_json::from_str(json).unwrap();
        assert!(entries[0].is_learner);
        let members = MemberList {
            cluster_id: 16,
            entries,
        }
        .into_members();
        assert_eq!(members[0].id, "ff");
        assert_eq!(members[0].cluster_id, "10");
        assert_eq!(members[0].name, "");
        assert_eq!(members[0].peer_urls, ["https://a:2380"]);
    }
}
