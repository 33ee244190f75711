//! What surrounds the servers under test. All of it runs on the second core.

use crate::Result;
use crate::upstream::Upstream;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};

pub(crate) struct Rig {
    pub(crate) binaries: PathBuf,
    pub(crate) upstream: Upstream,
    pub(crate) redis: Option<Redis>,
}

pub(crate) struct Redis {
    pub(crate) url: String,
    _process: Child,
}

impl Rig {
    pub(crate) async fn start(binaries: PathBuf, wants_redis: bool) -> Result<Self> {
        let own = std::process::id().to_string();
        if !Command::new("taskset").args(["-cp", "1", &own]).output().await?.status.success() {
            return Err("the load needs a second core".into());
        }
        let redis = if wants_redis { Redis::start()? } else { None };
        Ok(Self { binaries, upstream: Upstream::start().await?, redis })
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

pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// It blocks, because tokio's timer is too coarse to time a start-up.
pub(crate) fn await_listener(child: &mut Child, port: u16) -> Result {
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        if let Some(status) = child.try_wait()? {
            return Err(format!("it ended before it listened: {status}").into());
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    Ok(())
}
