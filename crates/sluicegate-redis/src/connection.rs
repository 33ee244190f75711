//! Commands to one server or a cluster, each with a deadline.

use crate::single::Single;
use crate::{TIMEOUT, roots};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{
    Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, IntoConnectionInfo, RedisError,
    Value, cmd,
};
use sluicegate::{Error, Explain, Result};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// Wraps a script so that a second run only repeats the first one's number. The last key is the
/// receipt, which outlives the command's deadline.
const ONCE: [&str; 2] = [
    "
local result = tonumber(redis.call('GET', KEYS[#KEYS]))
if result then return result end
result = (function()",
    "
end)() or 0
redis.call('SET', KEYS[#KEYS], result, 'PX', 10000)
return result",
];

#[derive(Clone)]
pub(crate) enum Connection {
    Single(Arc<Single>),
    Cluster(ClusterConnection),
}

pub(crate) fn outage(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::unavailable("The server's store cannot be reached. Try again shortly.").because(cause)
}

fn failure(error: RedisError) -> Error {
    let text = error.to_string();
    if text.contains("command not allowed when used memory") {
        return sluicegate::store::full();
    }
    // The server may quote the command's arguments, and a session's id must stay out of the log.
    outage(text.split(", with args").next().unwrap_or_default())
}

impl Connection {
    /// Also returns a client for each known node, any of which can carry the bus.
    pub(crate) async fn open(url: &str, ca: Option<Vec<u8>>) -> Result<(Self, Vec<Client>)> {
        // The parser's own error may quote the URL, and with it the password.
        let info = url
            .into_connection_info()
            .ok()
            .explain("the store must be a URL such as redis://host:6379")?;
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let certificates = ca.map(roots::with_the_systems);
        let client = |info: ConnectionInfo| match &certificates {
            Some(certificates) => Client::build_with_tls(info, certificates.clone()),
            None => Client::open(info),
        };
        let unreachable = || format!("cannot use the store at {}", info.addr());
        let first = client(info.clone()).explain(unreachable())?;
        let single = Single::new(&first).explain(unreachable())?;
        let Some(nodes) = cluster_nodes(&single).await.explain(unreachable())? else {
            return Ok((Self::Single(single.into()), vec![first]));
        };
        let addresses = nodes.lines().filter_map(|line| node_address(line, info.addr()));
        let others = addresses.filter_map(|address| client(info.clone().set_addr(address)).ok());
        let clients = [first].into_iter().chain(others).collect();
        let mut builder = ClusterClient::builder([info.clone()])
            .connection_timeout(TIMEOUT)
            .response_timeout(TIMEOUT);
        if let Some(certificates) = certificates {
            builder = builder.certs(certificates);
        }
        let cluster = builder.build().explain(unreachable())?;
        let connection = cluster.get_async_connection().await.explain(unreachable())?;
        Ok((Self::Cluster(connection), clients))
    }

    pub(crate) async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.send(command, false).await
    }

    /// Runs a command that changes no data, and so may be sent again.
    pub(crate) async fn read<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.send(command, true).await
    }

    async fn send<T: FromRedisValue>(&self, command: &Cmd, is_read: bool) -> Result<T> {
        let reply = match self {
            Self::Single(single) => single.run(command, is_read).await,
            Self::Cluster(cluster) => {
                let mut cluster = cluster.clone();
                let reply = tokio::time::timeout(TIMEOUT, command.query_async(&mut cluster));
                reply.await.map_err(outage)?
            }
        };
        reply.map_err(failure)
    }

    /// A script that takes effect once, though the cluster client resends it when a reply is lost.
    /// It returns a number or nothing, and its first key has braces, to keep a receipt on its node.
    pub(crate) fn script_once(&self, source: &str, keys: &[String]) -> Result<Cmd> {
        if let Self::Single(_) = self {
            return Ok(script(source, keys));
        }
        let receipt = format!("{}:{:x}", keys[0], getrandom::u64().map_err(outage)?);
        Ok(script(&ONCE.join(source), &[keys, &[receipt]].concat()))
    }
}

/// The reply to `CLUSTER NODES`, or `None` from a server that is known to be in no cluster.
async fn cluster_nodes(server: &Single) -> Result<Option<String>> {
    let hello: HashMap<String, Value> = server.run(&cmd("HELLO"), true).await?;
    let mode = hello.get("mode").and_then(|mode| String::from_redis_value_ref(mode).ok());
    if mode.as_deref() == Some("sentinel") {
        return Err(Error::new("it is a Sentinel; give an address that leads to the primary"));
    }
    match server.run(cmd("CLUSTER").arg("NODES"), true).await {
        Err(error) if error.is_io_error() || mode.as_deref() == Some("cluster") => {
            Err(error.into())
        }
        nodes => Ok(nodes.ok()),
    }
}

/// Reads `ip:port@bus-port[,host-name]`, the second field of a line of `CLUSTER NODES`.
fn node_address(line: &str, seed: &ConnectionAddr) -> Option<ConnectionAddr> {
    let (address, rest) = line.split(' ').nth(1)?.split_once('@')?;
    let (ip, port) = address.rsplit_once(':')?;
    let port = port.parse().ok()?;
    let ConnectionAddr::TcpTls { host: seed_host, insecure, tls_params, .. } = seed.clone() else {
        return Some(ConnectionAddr::Tcp(ip.to_owned(), port));
    };
    // If the seed is known by name, the nodes' certificates are likely to hold only names.
    let is_named = seed_host.parse::<std::net::IpAddr>().is_err();
    let name = rest.split(',').nth(1).filter(|name| is_named && !name.is_empty());
    Some(ConnectionAddr::TcpTls { host: name.unwrap_or(ip).to_owned(), port, insecure, tls_params })
}

/// A script, which runs atomically. Its arguments are added after this.
pub(crate) fn script(source: &str, keys: &[String]) -> Cmd {
    cmd("EVAL").arg(source).arg(keys.len()).arg(keys).take()
}

pub(crate) fn milliseconds(duration: Duration) -> u64 {
    duration.as_millis().clamp(1, u128::from(u32::MAX) * 1_000) as u64
}
