//! A connection with one deadline for all that is done on it, made from here or from a node.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::store::NodeStore;
use crate::x509::Host;

/// How much of the start of a reply is kept.
const FIRST_BYTES: usize = 16;

/// Where a connection starts.
#[derive(Clone, Copy)]
pub(crate) enum Via<'a> {
    Here,
    /// Through ssh's forwarding, so that it comes from that node's address.
    Node(&'a NodeStore),
}

/// Why there is no connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ConnectError {
    Lookup(String),
    Refused(String),
    TimedOut,
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> ConnectError {
        match error.kind() {
            ErrorKind::TimedOut => ConnectError::TimedOut,
            other => ConnectError::Refused(other.to_string()),
        }
    }
}

/// The two ends of a TCP connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SocketEnds {
    pub local: IpAddr,
    pub peer: SocketAddr,
}

pub(crate) enum RawStream {
    Tcp(TcpStream),
    /// The standard input and output of an `ssh -W`.
    Ssh(UnixStream, Tunnel),
}

/// An ssh process that forwards one connection. It is killed on drop.
pub(crate) struct Tunnel(Child);

impl Drop for Tunnel {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Socket {
    pub stream: RawStream,
    deadline: Instant,
    /// The first bytes received, to tell what spoke if it was not TLS.
    pub first_bytes: Vec<u8>,
}

impl Socket {
    pub fn open(
        via: Via,
        host: &Host,
        port: u16,
        deadline: Instant,
    ) -> Result<Socket, ConnectError> {
        let ssh = match via {
            Via::Here => None,
            Via::Node(store) => store.tunnel(&host.with_port(port)),
        };
        let stream = match ssh {
            Some(ssh) => start_tunnel(ssh)?,
            None => RawStream::Tcp(connect(host, port, deadline)?),
        };
        Ok(Socket {
            stream,
            deadline,
            first_bytes: Vec::new(),
        })
    }

    /// `None` if the connection is tunnelled.
    pub fn ends(&self) -> Option<SocketEnds> {
        let RawStream::Tcp(stream) = &self.stream else {
            return None;
        };
        Some(SocketEnds {
            local: stream.local_addr().ok()?.ip().to_canonical(),
            peer: stream.peer_addr().ok()?,
        })
    }

    /// Whether ssh gave up without ever reaching the server.
    pub fn tunnel_failed(&mut self) -> bool {
        let RawStream::Ssh(_, Tunnel(ssh)) = &mut self.stream else {
            return false;
        };
        if !self.first_bytes.is_empty() {
            return false;
        }
        // ssh closes its output a moment before it exits.
        for _ in 0..50 {
            if let Ok(Some(status)) = ssh.try_wait() {
                return !status.success();
            }
            std::thread::sleep(Duration::from_millis(4));
        }
        false
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() {
        return Err(ErrorKind::TimedOut.into());
    }
    Ok(left)
}

fn start_tunnel(mut ssh: Command) -> io::Result<RawStream> {
    let (near, far) = UnixStream::pair()?;
    let child = ssh
        .stdin(OwnedFd::from(far.try_clone()?))
        .stdout(OwnedFd::from(far))
        .stderr(Stdio::null())
        .spawn()?;
    Ok(RawStream::Ssh(near, Tunnel(child)))
}

/// Tries each address of `host`, with an equal share of the time that is left.
fn connect(host: &Host, port: u16, deadline: Instant) -> Result<TcpStream, ConnectError> {
    let addresses = resolve(host, port, deadline)?;
    let mut last_error = ConnectError::TimedOut;
    for (index, address) in addresses.iter().enumerate() {
        let untried = (addresses.len() - index) as u32;
        match TcpStream::connect_timeout(address, time_left(deadline)? / untried) {
            Ok(stream) => return Ok(stream),
            Err(error) => last_error = error.into(),
        }
    }
    Err(last_error)
}

/// The system's resolver cannot be interrupted, so it is left behind on its own thread.
fn resolve(host: &Host, port: u16, deadline: Instant) -> Result<Vec<SocketAddr>, ConnectError> {
    let name = match host {
        Host::Ip(ip) => return Ok(vec![(*ip, port).into()]),
        Host::Dns(name) => name.clone(),
    };
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send((name, port).to_socket_addrs().map(Iterator::collect)));
    match answer.recv_timeout(time_left(deadline).unwrap_or_default()) {
        Ok(Ok(addresses)) => Ok(addresses),
        Ok(Err(_)) => Err(ConnectError::Lookup("no such host".into())),
        Err(_) => Err(ConnectError::Lookup("the resolver did not answer".into())),
    }
}

impl RawStream {
    fn read_within(&mut self, limit: Duration, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            RawStream::Tcp(stream) => {
                stream.set_read_timeout(Some(limit))?;
                stream.read(buffer)
            }
            RawStream::Ssh(stream, _) => {
                stream.set_read_timeout(Some(limit))?;
                stream.read(buffer)
            }
        }
    }

    fn write_within(&mut self, limit: Duration, buffer: &[u8]) -> io::Result<usize> {
        match self {
            RawStream::Tcp(stream) => {
                stream.set_nodelay(true)?;
                stream.set_write_timeout(Some(limit))?;
                stream.write(buffer)
            }
            RawStream::Ssh(stream, _) => {
                stream.set_write_timeout(Some(limit))?;
                stream.write(buffer)
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = match self.stream.read_within(time_left(self.deadline)?, buffer) {
            Ok(length) => length,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(ErrorKind::TimedOut.into());
            }
            Err(error) => return Err(error),
        };
        let room = FIRST_BYTES.saturating_sub(self.first_bytes.len());
        self.first_bytes.extend(&buffer[..length.min(room)]);
        Ok(length)
    }
}

impl Write for Socket {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        match self.stream.write_within(time_left(self.deadline)?, buffer) {
            // A server that has hung up may have said why first, and that is still there to be read.
            Err(error) if is_hang_up(&error) => Ok(buffer.len()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
    )
}
