//! Where a server listens.

use crate::error::{Error, Explain, Result};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};

/// A bound socket in non-blocking mode, for an engine to accept on.
#[derive(Debug)]
#[non_exhaustive]
pub enum Listener {
    /// A TCP socket.
    Tcp(TcpListener),
    /// A Unix socket.
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixListener),
}

impl Listener {
    /// The TCP socket, for an engine that serves nothing else.
    ///
    /// # Errors
    ///
    /// If it is a Unix socket.
    pub fn into_tcp(self) -> Result<TcpListener> {
        match self {
            Self::Tcp(listener) => Ok(listener),
            #[cfg(unix)]
            Self::Unix(_) => {
                Err(Error::new("this engine cannot serve a Unix socket; use the hyper engine"))
            }
        }
    }
}

/// An address to listen on.
pub(crate) enum Address {
    Tcp(SocketAddr),
    Unix(std::path::PathBuf),
}

impl Address {
    /// Reads `host:port`, a bare port on loopback, or `unix:PATH`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::Unix(path.into()));
        }
        if let Ok(port) = text.parse::<u16>() {
            return Ok(Self::Tcp((Ipv4Addr::LOCALHOST, port).into()));
        }
        let invalid = || {
            format!("{text:?} is not an address such as 127.0.0.1:8017, 8017 or unix:/run/mcp.sock")
        };
        let mut found: Vec<_> = text.to_socket_addrs().explain(invalid())?.collect();
        // For a name such as `localhost`, which may have both kinds of address, prefer IPv4.
        found.sort_by_key(SocketAddr::is_ipv6);
        found.first().copied().map(Self::Tcp).explain(invalid())
    }

    /// Whether only this machine can connect.
    pub(crate) fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().to_canonical().is_loopback(),
            Self::Unix(_) => true,
        }
    }

    /// Opens the socket. A port of 0 is replaced by the one that the system chose.
    pub(crate) fn bind(&mut self) -> Result<Listener> {
        match self {
            Self::Tcp(address) => {
                let listener = bind_tcp(*address).explain(format!("cannot listen on {address}"))?;
                *address = listener.local_addr()?;
                Ok(Listener::Tcp(listener))
            }
            #[cfg(unix)]
            Self::Unix(path) => bind_unix(path)
                .map(Listener::Unix)
                .explain(format!("cannot listen on {}", path.display())),
            #[cfg(not(unix))]
            Self::Unix(_) => {
                Err(Error::new("Unix sockets are not supported on this system; use host:port"))
            }
        }
    }
}

fn bind_tcp(address: SocketAddr) -> std::io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    // The default backlog of 128 overflows when many clients reconnect at once.
    #[cfg(unix)]
    rustix::net::listen(&listener, 4096)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

#[cfg(unix)]
fn bind_unix(path: &std::path::Path) -> std::io::Result<std::os::unix::net::UnixListener> {
    use std::os::unix::fs::FileTypeExt;
    use std::os::unix::net::{UnixListener, UnixStream};

    let is_socket = path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket());
    if is_socket
        && UnixStream::connect(path)
            .is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
    {
        // Nothing is listening, so an earlier run left this file behind.
        std::fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
