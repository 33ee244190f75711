//! What surrounds the servers under test. All of it runs on the second core.

use crate::Result;
use crate::gateways::Sources;
use crate::ports::{await_listener, free_port};
use crate::upstream::Upstream;
use std::path::PathBuf;
use std::process::Stdio;
use tokio::process::{Child, Command};

pub(crate) struct Rig {
    pub(crate) binaries: PathBuf,
    pub(crate) upstream: Upstream,
    pub(crate) redis: Option<Redis>,
    pub(crate) sources: Option<Sources>,
}

pub(crate) struct Redis {
    pub(crate) url: String,
    _process: Child,
}

impl Rig {
    pub(crate) async fn start(
        binaries: PathBuf,
        wants_redis: bool,
        wants_sources: bool,
    ) -> Result<Self> {
        let own = std::process::id().to_string();
        if !Command::new("taskset").args(["-cp", "1", &own]).output().await?.status.success() {
            return Err("the load needs a second core".into());
        }
        let redis = if wants_redis { Redis::start()? } else { None };
        let sources = wants_sources.then(|| Sources::start(&binaries)).transpose()?;
        Ok(Self { binaries, upstream: Upstream::start().await?, redis, sources })
    }
}

impl Redis {
    /// `None` if it is not installed.
    fn start() -> Result<Option<Self>> {
        let port = free_port()?;
        let started = ["valkey-server", "redis-server"].into_iter().find_map(|program| {
            let mut command = Command::new(program);
            command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
            command.stdout(Stdio::null()).kill_on_drop(true).spawn().ok()
        });
        let Some(mut process) = started else { return Ok(None) };
        await_listener(&mut process, port)?;
        Ok(Some(Self { url: format!("redis://127.0.0.1:{port}"), _process: process }))
    }
}
