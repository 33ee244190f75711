//! Opens the browser, and receives its answer on a loopback port (RFC 8252).

use super::authorize::parameter;
use super::fetch::is_secure;
use futures_util::stream::{FuturesUnordered, StreamExt};
use sluicegate_egress::Url;
use std::io;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

/// Browsers open connections that they never use, so several are served at once.
const MAX_CONNECTIONS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

/// Opens an `https` URL, or an `http` one on loopback, with the program in `BROWSER` or else the
/// system's opener. No shell sees the URL.
///
/// # Errors
/// If the URL is of another kind, or the program does not start.
pub fn open_browser(url: &Url) -> io::Result<()> {
    if !is_secure(url) {
        return Err(io::Error::other("only https and loopback URLs are opened"));
    }
    let (opener, arguments): (_, &[_]) = match std::env::var_os("BROWSER") {
        Some(browser) => (browser, &[]),
        None if cfg!(windows) => ("rundll32".into(), &["url.dll,FileProtocolHandler"]),
        None if cfg!(target_os = "macos") => ("open".into(), &[]),
        None => ("xdg-open".into(), &[]),
    };
    let mut command = std::process::Command::new(opener);
    command.args(arguments).arg(url.as_str());
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

pub(super) struct Listener {
    socket: TcpListener,
    pub(super) redirect_uri: Url,
}

impl Listener {
    /// Port 0 is any that is free.
    pub(super) async fn bind(port: u16) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let redirect_uri = Url::parse(&format!("http://{}/callback", socket.local_addr()?));
        Ok(Self { socket, redirect_uri: redirect_uri.map_err(io::Error::other)? })
    }

    /// The first request that carries `state`. Any web page can send others.
    pub(super) async fn callback(&self, state: &str) -> io::Result<Url> {
        let mut requests = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.socket.accept(), if requests.len() < MAX_CONNECTIONS => {
                    requests.push(timeout(REQUEST_TIMEOUT, self.serve(accepted?.0, state)));
                }
                Some(served) = requests.next() => {
                    if let Ok(Some(url)) = served {
                        return Ok(url);
                    }
                }
            }
        }
    }

    async fn serve(&self, mut stream: TcpStream, state: &str) -> Option<Url> {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
        let request = lines.next_line().await.ok()??;
        while !lines.next_line().await.ok()??.is_empty() {}
        let url = self.redirect_uri.join(request.split(' ').nth(1)?).ok()?;
        let is_ours = parameter(&url, "state").is_some_and(|given| given == state);
        let (status, text) = if is_ours {
            ("200 OK", "You can close this page, and go back to the program.")
        } else {
            ("404 Not Found", "No sign-in is waiting for this.")
        };
        let response = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
             cache-control: no-store\r\nconnection: close\r\n\r\n{text}",
            text.len()
        );
        _ = stream.write_all(response.as_bytes()).await;
        is_ours.then_some(url)
    }
}
