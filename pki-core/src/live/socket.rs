//! A connection with one deadline for all that is done on it, made from here or from a node.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::source::Handle;
use crate::x509::Host;

/// Where a connection starts.
#[derive(Clone, Copy)]
pub(super) enum Via<'a> {
    Here,
    /// Through ssh's forwarding, so that it comes from that node's address.
    Node(&'a Handle),
}

/// Why there is no connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum NoConnection {
    Lookup(String),
    Refused(String),
    TimedOut,
}

pub(super) enum Stream {
    Tcp(TcpStream),
    Tunnel(UnixStream),
}

pub(super) struct Socket {
    pub stream: Stream,
    pub tunnel: Option<Tunnel>,
    deadline: Instant,
    /// The first bytes received, to tell what spoke if it was not TLS.
    pub head: Vec<u8>,
}

pub(super) struct Tunnel(Child);

impl Drop for Tunnel {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn left(deadline: Instant) -> io::Result<Duration> {
    Some(deadline.saturating_duration_since(Instant::now()))
        .filter(|left| !left.is_zero())
        .ok_or_else(|| io::ErrorKind::TimedOut.into())
}

impl Socket {
    pub fn open(via: Via, host: &Host, port: u16, deadline: Instant) -> Result<Socket, NoConnection> {
        let refused = |why: io::Error| {
            if why.kind() == io::ErrorKind::TimedOut {
                NoConnection::TimedOut
            } else {
                NoConnection::Refused(why.kind().to_string())
            }
        };
        if let Via::Node(handle) = via
            && let Some(mut ssh) = handle.tunnel(&host.with_port(port))
        {
            let (near, far) = UnixStream::pair().map_err(refused)?;
            let child = ssh
                .stdin(OwnedFd::from(far.try_clone().map_err(refused)?))
                .stdout(OwnedFd::from(far))
                .stderr(Stdio::null())
                .spawn()
                .map_err(refused)?;
            return Ok(Socket {
                stream: Stream::Tunnel(near),
                tunnel: Some(Tunnel(child)),
                deadline,
                head: Vec::new(),
            });
        }
        let (addresses, mut failure) = (resolve(host, port, deadline)?, NoConnection::TimedOut);
        for (index, address) in addresses.iter().enumerate() {
            match left(deadline)
                .and_then(|left| TcpStream::connect_timeout(address, left / (addresses.len() - index) as u32))
            {
                Ok(stream) => {
                    return Ok(Socket { stream: Stream::Tcp(stream), tunnel: None, deadline, head: Vec::new() });
                }
                Err(why) => failure = refused(why),
            }
        }
        Err(failure)
    }

    /// This end's address and the other's, unless the connection is tunnelled.
    pub fn addresses(&self) -> Option<(IpAddr, SocketAddr)> {
        let Stream::Tcp(stream) = &self.stream else { return None };
        Some((stream.local_addr().ok()?.ip().to_canonical(), stream.peer_addr().ok()?))
    }

    /// Whether ssh gave up without ever reaching the server.
    pub fn tunnel_failed(&mut self) -> bool {
        let Some(Tunnel(ssh)) = self.tunnel.as_mut().filter(|_| self.head.is_empty()) else { return false };
        for _ in 0..50 {
            if let Ok(Some(status)) = ssh.try_wait() {
                return !status.success();
            }
            std::thread::sleep(Duration::from_millis(4));
        }
        false
    }
}

/// The system's resolver cannot be interrupted, so it is left behind on its own thread.
fn resolve(host: &Host, port: u16, deadline: Instant) -> Result<Vec<SocketAddr>, NoConnection> {
    let name = match host {
        Host::Ip(ip) => return Ok(vec![(*ip, port).into()]),
        Host::Dns(name) => name.clone(),
    };
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send((name, port).to_socket_addrs().map(Iterator::collect)));
    match answer.recv_timeout(left(deadline).unwrap_or_default()) {
        Ok(Ok(addresses)) => Ok(addresses),
        Ok(Err(_)) => Err(NoConnection::Lookup("no such host".into())),
        Err(_) => Err(NoConnection::Lookup("the resolver did not answer".into())),
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = Some(left(self.deadline)?);
        let length = match &mut self.stream {
            Stream::Tcp(stream) => stream.set_read_timeout(left).and_then(|()| stream.read(buffer)),
            Stream::Tunnel(stream) => stream.set_read_timeout(left).and_then(|()| stream.read(buffer)),
        };
        let length = length.map_err(|why| {
            if why.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { why }
        })?;
        self.head.extend(buffer[..length].iter().take(16usize.saturating_sub(self.head.len())));
        Ok(length)
    }
}

impl Write for Socket {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let left = Some(left(self.deadline)?);
        let written = match &mut self.stream {
            Stream::Tcp(stream) => stream
                .set_nodelay(true)
                .and_then(|()| stream.set_write_timeout(left))
                .and_then(|()| stream.write(buffer)),
            Stream::Tunnel(stream) => stream.set_write_timeout(left).and_then(|()| stream.write(buffer)),
        };
        // A server that has hung up may have said why first, and that is still there to be read.
        written.or_else(|why| {
            if matches!(why.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) {
                Ok(buffer.len())
            } else {
                Err(why)
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
