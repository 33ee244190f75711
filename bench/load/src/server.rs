//! A server under test, and what the kernel says it has used.

use crate::Result;
use crate::ports::{await_listener, free_port};
use crate::rig::Rig;
use crate::{documents, gateways};
use std::fs;
use std::process::Stdio;
use std::time::Duration;
use tokio::process::{Child, Command};

/// The load has the other.
pub(crate) const FIRST_CORE: &str = "0";
pub(crate) const BOTH_CORES: &str = "0,1";
/// A server that shares a store and asks questions will not start without one.
const SEALING_KEY: &str = "a-sealing-key-for-the-benchmark-and-nothing-else";

pub(crate) struct Server {
    pub(crate) child: Child,
    pub(crate) port: u16,
    pub(crate) path: &'static str,
    /// The `Authorization` header of a user who has signed in, if it has sign-in.
    pub(crate) bearer: Option<http::HeaderValue>,
    pub(crate) id: u32,
}

impl Server {
    pub(crate) async fn start(line: &str, rig: &Rig) -> Result<Self> {
        Self::start_on(FIRST_CORE, line, rig).await
    }

    /// The arguments in capitals, such as `PORT` and `SOURCES=stdio:10`, are filled in.
    pub(crate) async fn start_on(cores: &str, line: &str, rig: &Rig) -> Result<Self> {
        let (port, upstream) = (free_port()?, &rig.upstream);
        let (program, arguments) = line.split_once(' ').ok_or("no arguments")?;
        let mut command = Command::new("taskset");
        command.args(["-c", cores]).arg(rig.binaries.join(program));
        for argument in arguments.split(' ') {
            match argument {
                "PORT" => command.arg(port.to_string()),
                _ if let Some(path) = argument.strip_prefix("UPSTREAM") => {
                    command.arg(format!("{}{path}", upstream.url))
                }
                "DESCRIPTION" => command.arg(&upstream.description),
                "REDIS" => command
                    .arg(&rig.redis.as_ref().ok_or("no Redis")?.url)
                    .env("SLUICEGATE_SEALING_KEYS", SEALING_KEY),
                "SQLITE" => {
                    let file =
                        std::env::current_exe()?.with_file_name(format!("bench-{port}.sqlite"));
                    command
                        .arg(format!("sqlite:{}", file.display()))
                        .env("SLUICEGATE_SEALING_KEYS", SEALING_KEY)
                }
                _ if let Some(count) = argument.strip_prefix("DOCUMENTS=") => {
                    command.arg(documents::folder(count.parse()?)?)
                }
                _ if let Some(sources) = argument.strip_prefix("SOURCES=") => command.arg(
                    rig.sources.as_ref().ok_or("no sources")?.settings(program, sources, port)?,
                ),
                _ => command.arg(argument),
            };
        }
        command.env("BENCH_UPSTREAM", &upstream.url).env("BENCH_JWK", &upstream.public_key);
        command.env("SLUICEGATE_CLIENT_SECRET", "any");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        if !arguments.ends_with("stdio") {
            await_listener(&mut child, port)?;
        }
        let path = if program == gateways::PEER { "/" } else { "/mcp" };
        let bearer = match arguments.contains("--sign-in") {
            true => Some(crate::sign_in::sign_in(port).await?.authorization()?),
            false => None,
        };
        Ok(Self { bearer, id: child.id().ok_or("it ended")?, child, port, path })
    }

    /// Waits until it has gone, so that its end does not slow the next server's start.
    pub(crate) async fn stop(mut self) -> Result {
        Ok(self.child.kill().await?)
    }

    /// User and system time of all threads, including those that have ended.
    #[cfg(target_os = "linux")]
    pub(crate) fn cpu(&self) -> Result<Duration> {
        let process = nix::unistd::Pid::from_raw(self.id.try_into()?);
        Ok(nix::time::clock_getcpuclockid(process)?.now()?.into())
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn cpu(&self) -> Result<Duration> {
        Err("measuring needs Linux".into())
    }

    /// `VmRSS` or `VmHWM`.
    pub(crate) fn kib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id))?;
        let value =
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
        Ok(value.ok_or("no such field")?.parse()?)
    }
}
