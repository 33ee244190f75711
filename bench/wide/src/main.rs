//! The benchmark's second server, with the features that the plain one leaves out.

mod items;
mod mounted;

use clap::{Parser, ValueEnum};
use sluicegate::ServeArgs;
use sluicegate::engine::{Axum, Hyper};
use sluicegate::prelude::*;
use sluicegate_redis::StoreArgs;
use sluicegate_rmcp::Mount;

#[derive(Parser)]
struct Options {
    #[arg(long, value_enum, default_value_t = Engine::Hyper)]
    engine: Engine,
    #[arg(long, env = "BENCH_UPSTREAM")]
    upstream: String,
    /// Serve only a mounted rmcp handler
    #[arg(long)]
    mounted: bool,
    /// Ask questions in a tool that may write
    #[arg(long)]
    may_write: bool,
    /// Begin each name with this, as a gateway does
    #[arg(long)]
    prefix: Option<String>,
    #[command(flatten)]
    serve: ServeArgs,
    #[command(flatten)]
    store: StoreArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    Hyper,
    Axum,
    Actix,
}

#[tokio::main]
async fn main() -> Result {
    let Options { engine, upstream, mounted, may_write, prefix, serve, store } = Options::parse();
    let server = Server::new("bench");
    let server = if mounted {
        server.merge(Mount::new(|| mounted::Echo).read_only(["echo"]).group().await?)
    } else {
        server
            .upstream(Origin::new("upstream", &upstream)?.forward("x-key"))
            .merge(prefix.iter().fold(items::all(may_write), |items, prefix| items.prefix(prefix)))
    };
    let server = serve.apply(store.apply(server, &serve).await?)?;
    let bound = server.bind(serve.http.as_deref().explain("give --http")?)?;
    match engine {
        Engine::Hyper => bound.serve(Hyper::default()).await,
        Engine::Axum => bound.serve(Axum::default()).await,
        Engine::Actix => bound.serve(sluicegate_actix::Actix).await,
    }
}
