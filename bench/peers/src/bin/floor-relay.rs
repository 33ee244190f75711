//! The least that a forwarded call could cost on hyper: its server and its pooled client, with no
//! MCP logic, guard or time limit.

use http_body_util::{BodyExt, Empty, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Request, Response};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde::Deserialize;
use std::io::Write;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Deserialize)]
struct Call {
    id: u64,
    params: Params,
}

#[derive(Deserialize)]
struct Params {
    arguments: Arguments,
}

#[derive(Deserialize)]
struct Arguments {
    bytes: usize,
}

struct Relay {
    client: Client<HttpConnector, Empty<Bytes>>,
    upstream: String,
}

impl Relay {
    async fn serve(&self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let Call { id, params } = serde_json::from_slice(&body.collect().await?.to_bytes())?;
        let forwarded = Request::get(format!("{}/text/{}", self.upstream, params.arguments.bytes))
            .header("x-key", head.headers.get("x-key").ok_or("no key")?)
            .body(Empty::new())?;
        let text = self.client.request(forwarded).await?.collect().await?.to_bytes();
        let mut reply = Vec::with_capacity(text.len() + 128);
        write!(
            reply,
            r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"#
        )?;
        serde_json::to_writer(&mut reply, str::from_utf8(&text)?)?;
        reply.extend(b"}]}}");
        Ok(Response::builder().header("content-type", "application/json").body(reply.into())?)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let port: u16 = std::env::args().nth(1).ok_or("no port")?.parse()?;
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let relay = &*Box::leak(Box::new(Relay { client, upstream: std::env::var("BENCH_UPSTREAM")? }));
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let service = hyper::service::service_fn(|request| relay.serve(request));
        tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(socket), service),
        );
    }
}
