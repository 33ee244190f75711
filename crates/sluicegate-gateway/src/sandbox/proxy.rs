//! The HTTP proxy through which a sandboxed command reaches its named hosts, past the outbound guard.

use super::hosts::AllowedHost;
use crate::host::log;
use sluicegate::egress::{self, ClientBuilder, Url};
use sluicegate::{Error, Explain, Result};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Further connections wait their turn, so that a command cannot use up the gateway's descriptors.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 100;
const HEAD_TIME: Duration = Duration::from_secs(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub(super) struct Proxy {
    source: String,
    hosts: Vec<AllowedHost>,
    guard: egress::Client,
}

/// The head of a request to the proxy.
struct Request {
    url: Url,
    is_tunnel: bool,
    /// What to send to the host first.
    opening: Vec<u8>,
}

impl Proxy {
    pub(super) fn new(source: &str, hosts: Vec<AllowedHost>, guard: ClientBuilder) -> Result<Self> {
        let trusted = hosts.iter().filter_map(AllowedHost::trusted_origin);
        let guard = trusted.fold(guard, ClientBuilder::allow_origin).build()?;
        Ok(Self { source: source.to_owned(), hosts, guard })
    }

    /// Dropping this closes every connection.
    pub(super) async fn serve(self, listener: TcpListener) {
        let (proxy, mut connections) = (Arc::new(self), JoinSet::new());
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((command, _)) => _ = connections.spawn(proxy.clone().relay(command)),
                    Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
                },
            }
        }
    }

    async fn relay(self: Arc<Self>, mut command: TcpStream) {
        _ = command.set_nodelay(true);
        match self.connect(&mut command).await {
            Ok(mut host) => _ = copy_bidirectional(&mut command, &mut host).await,
            Err(error) => {
                log(&self.source, format_args!("its sandbox: {:.400}", error.to_string()));
                let refusal = format!("HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n{error}\n");
                _ = command.write_all(refusal.as_bytes()).await;
            }
        }
    }

    async fn connect(&self, command: &mut TcpStream) -> Result<TcpStream> {
        let request = timeout(HEAD_TIME, read_request(command)).await;
        let Request { url, is_tunnel, opening } = request.explain("no request came in time")??;
        let destination = self.hosts.iter().find_map(|host| host.destination(&url));
        let destination = destination.ok_or_else(|| {
            let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
            Error::new(format!("refused {host}:{}, which network does not list", port.unwrap_or(0)))
        })?;
        let mut host = self.guard.connect(&destination).await?;
        if is_tunnel {
            command.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        }
        host.write_all(&opening).await?;
        Ok(host)
    }
}

async fn read_request(command: &mut TcpStream) -> Result<Request> {
    let mut bytes = Vec::with_capacity(MAX_HEAD_BYTES);
    while bytes.len() < MAX_HEAD_BYTES && command.read_buf(&mut bytes).await? > 0 {
        if let Some(request) = Request::parse(&bytes)? {
            return Ok(request);
        }
    }
    Err(Error::new("a request's head was cut short, or too long"))
}

impl Request {
    /// `None` until the head is whole.
    fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        let invalid = "a request was not one for an HTTP proxy";
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(length) = head.parse(bytes).explain(invalid)? else {
            return Ok(None);
        };
        let (method, target) = head.method.zip(head.path).explain(invalid)?;
        if method == "CONNECT" {
            let url = Url::parse(&format!("https://{target}")).explain(invalid)?;
            return Ok(Some(Self { url, is_tunnel: true, opening: bytes[length..].to_vec() }));
        }
        let url = Url::parse(target).ok().filter(|url| url.scheme() == "http").explain(invalid)?;
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        // The connection now leads to this host alone, so it must not be kept for another.
        let mut opening =
            format!("{method} {}{query} HTTP/1.1\r\nconnection: close\r\n", url.path()).into_bytes();
        for header in head.headers {
            let name = header.name.to_ascii_lowercase();
            if name != "connection" && !name.starts_with("proxy-") {
                opening.extend([name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        opening.extend([b"\r\n", &bytes[length..]].concat());
        Ok(Some(Self { url, is_tunnel: false, opening }))
    }
}
