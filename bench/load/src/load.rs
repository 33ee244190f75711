//! Keeps one server busy with one workload, over HTTP or its pipes.

use crate::Result;
use crate::caller::Caller;
use crate::client::Call;
use crate::server::Server;
use crate::upstream::{KEY, Upstream};
use crate::workload::{Credential, Workload};
use futures_util::future::try_join_all;
use http::{HeaderName, HeaderValue};
use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::ChildStdout;

/// How long the last replies may take, before the server counts as stuck.
const PATIENCE: Duration = Duration::from_secs(60);

/// A workload made ready to send to one server.
pub(crate) struct Script<'a> {
    pub(crate) workload: &'a Workload,
    pub(crate) call: Call,
    credentials: Vec<(HeaderName, HeaderValue)>,
    next_id: Cell<u64>,
}

impl<'a> Script<'a> {
    pub(crate) fn new(workload: &'a Workload, upstream: &Upstream) -> Result<Self> {
        let bearer = |user| -> Result<_> {
            Ok((http::header::AUTHORIZATION, format!("Bearer {}", upstream.token(user)).parse()?))
        };
        let credentials = match workload.credential {
            Credential::None => Vec::new(),
            Credential::Key => vec![(KEY.0.parse()?, KEY.1.parse()?)],
            Credential::Tokens(users) => (0..users).map(bearer).collect::<Result<_>>()?,
        };
        let call = Call::new(workload.job.method, workload.job.params.clone(), workload.revision)?;
        Ok(Self { workload, call, credentials, next_id: Cell::new(1) })
    }

    pub(crate) fn next_ids(&self, count: usize) -> Range<u64> {
        let first = self.next_id.replace(self.next_id.get() + count as u64);
        first..self.next_id.get()
    }

    /// The credentials take turns.
    pub(crate) fn next_credential(&self) -> Option<(HeaderName, HeaderValue)> {
        let turn = (self.next_id.get() as usize).checked_rem(self.credentials.len())?;
        Some(self.credentials[turn].clone())
    }
}

/// Connections and sessions stay open between rounds, so that opening them is not measured.
pub(crate) struct Load<'a> {
    pub(crate) server: Server,
    script: &'a Script<'a>,
    transport: Transport<'a>,
}

enum Transport<'a> {
    Http(Vec<Caller<'a>>),
    Stdio(BufReader<ChildStdout>),
}

impl<'a> Load<'a> {
    pub(crate) async fn open(mut server: Server, script: &'a Script<'a>) -> Result<Self> {
        let transport = if script.workload.is_stdio() {
            let output = server.child.stdout.take().ok_or("no stdout")?;
            Transport::Stdio(BufReader::with_capacity(64 << 10, output))
        } else {
            let mut callers = Vec::new();
            for _ in 0..script.workload.in_flight {
                callers.push(Caller::open(&server, script).await?);
            }
            Transport::Http(callers)
        };
        Ok(Self { server, script, transport })
    }

    /// Returns the number of jobs done, which is at least the number in flight.
    pub(crate) async fn run(&mut self, time: Duration) -> Result<usize> {
        let end = Instant::now() + time;
        let running = async {
            match &mut self.transport {
                Transport::Http(callers) => {
                    let callers = callers
                        .iter_mut()
                        .map(|caller| repeat(end, async || caller.do_job().await));
                    Ok(try_join_all(callers).await?.iter().sum())
                }
                Transport::Stdio(output) => {
                    let send = async || burst(self.script, &mut self.server, output).await;
                    Ok(repeat(end, send).await? * self.script.workload.in_flight)
                }
            }
        };
        tokio::time::timeout(time + PATIENCE, running).await?
    }
}

async fn repeat(end: Instant, mut action: impl AsyncFnMut() -> Result) -> Result<usize> {
    let mut times = 0;
    while times == 0 || Instant::now() < end {
        action().await?;
        times += 1;
    }
    Ok(times)
}

/// Reads while it writes, since a long burst can fill both pipes.
async fn burst(
    script: &Script<'_>,
    server: &mut Server,
    output: &mut BufReader<ChildStdout>,
) -> Result {
    let input = server.child.stdin.as_mut().ok_or("no stdin")?;
    let ids = script.next_ids(script.workload.in_flight);
    let requests: String = ids.clone().map(|id| script.call.line(Some(id))).collect();
    let reading = async {
        let (mut lines, mut replies) = (output.lines(), Vec::new());
        for _ in ids.clone() {
            replies.push(lines.next_line().await?.ok_or("it ended")?.parse()?);
        }
        script.workload.job.check(&replies, ids.clone())
    };
    let writing = async { Ok(input.write_all(requests.as_bytes()).await?) };
    tokio::try_join!(writing, reading).map(drop)
}
