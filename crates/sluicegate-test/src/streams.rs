//! What has passed over a spawned server's streams, and the threads that read them.

use crate::error::excerpt;
use crate::frames::{self, Framing};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::VecDeque;
use std::io::{self, BufReader, Cursor, Read};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;

const STDERR_KEPT: usize = 1 << 20;
const STDERR_SHOWN: usize = 4 << 10;
const MESSAGES_SHOWN: usize = 8;
/// Past this many unread messages, the oldest give way.
const MESSAGES_KEPT: usize = 100_000;

#[derive(Default)]
pub(crate) struct Streams {
    pub(crate) state: Mutex<State>,
    pub(crate) changed: Notify,
}

#[derive(Default)]
pub(crate) struct State {
    /// Leads to the thread that writes, so that sending never blocks.
    pub(crate) stdin: Option<mpsc::Sender<Vec<u8>>>,
    pub(crate) inbox: VecDeque<Value>,
    /// A client that gets each message first, and hands back those that are not for it.
    client: Option<tokio::sync::mpsc::Sender<Vec<u8>>>,
    pub(crate) stray: Option<String>,
    pub(crate) is_stdout_closed: bool,
    stderr: VecDeque<u8>,
    pub(crate) is_stderr_closed: bool,
    transcript: VecDeque<String>,
}

impl State {
    fn record(&mut self, arrow: &str, bytes: &[u8]) {
        self.transcript.push_back(format!("{arrow} {}", excerpt(bytes)));
        self.transcript.drain(..self.transcript.len().saturating_sub(MESSAGES_SHOWN));
    }

    pub(crate) fn stderr(&mut self) -> String {
        String::from_utf8_lossy(self.stderr.make_contiguous()).into_owned()
    }

    pub(crate) fn evidence(&mut self) -> String {
        let stderr = self.stderr();
        let stderr =
            &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_SHOWN))..];
        let messages = self.transcript.make_contiguous().join("\n");
        let mut evidence = String::new();
        for (title, text) in [("last messages", &*messages), ("server's stderr", stderr.trim_end())]
        {
            if !text.is_empty() {
                evidence += &format!("\n--- {title} ---\n{text}");
            }
        }
        evidence
    }
}

impl Streams {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_waiters();
    }

    pub(crate) fn send(&self, bytes: Vec<u8>) {
        let mut state = self.state.lock();
        state.record("->", &bytes);
        if let Some(stdin) = &state.stdin {
            _ = stdin.send(bytes);
        }
    }

    pub(crate) fn add_to_inbox(&self, message: Value) {
        self.change(|state| {
            state.inbox.push_back(message);
            state.inbox.drain(..state.inbox.len().saturating_sub(MESSAGES_KEPT));
        });
    }

    /// The streams for a client. Call it before [`read_stdout`](Self::read_stdout) gets a message.
    pub(crate) fn attach(self: &Arc<Self>) -> (ClientInput, ClientOutput) {
        let (sender, messages) = tokio::sync::mpsc::channel(MESSAGES_KEPT);
        let mut state = self.state.lock();
        state.client = Some(sender).filter(|_| !state.is_stdout_closed);
        (
            ClientInput { streams: self.clone(), messages, current: Cursor::default() },
            ClientOutput(self.clone()),
        )
    }

    pub(crate) fn read_stdout(&self, stdout: impl Read, framing: Framing) {
        let mut stdout = BufReader::with_capacity(64 << 10, stdout);
        while let Some(frame) = framing.read(&mut stdout) {
            let message = frame.as_ref().ok().and_then(|bytes| frames::message(bytes));
            let (Ok(mut bytes) | Err(mut bytes)) = frame;
            self.state.lock().record("<-", &bytes);
            let client = self.state.lock().client.clone();
            match (message, client) {
                (None, _) => {
                    self.change(|state| _ = state.stray.get_or_insert_with(|| excerpt(&bytes)))
                }
                (Some(message), None) => self.add_to_inbox(message),
                (Some(_), Some(client)) => {
                    sluicegate_client::Framing::Lines.wrap(&mut bytes, 0);
                    _ = client.blocking_send(bytes);
                }
            }
        }
        // With a client, the output counts as closed once that has handed everything back.
        self.change(|state| state.is_stdout_closed |= state.client.take().is_none());
    }

    pub(crate) fn read_stderr(&self, mut stderr: impl Read) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = stderr.read(&mut chunk) {
            self.change(|state| {
                state.stderr.extend(&chunk[..length]);
                state.stderr.drain(..state.stderr.len().saturating_sub(STDERR_KEPT));
            });
        }
        self.change(|state| state.is_stderr_closed = true);
    }
}

/// The server's messages, one to a line.
pub(crate) struct ClientInput {
    streams: Arc<Streams>,
    messages: tokio::sync::mpsc::Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl AsyncRead for ClientInput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current =
                Cursor::new(ready!(self.messages.poll_recv(context)).unwrap_or_default());
        }
        Pin::new(&mut self.current).poll_read(context, out)
    }
}

impl Drop for ClientInput {
    fn drop(&mut self) {
        self.streams.change(|state| state.is_stdout_closed |= state.client.take().is_none());
    }
}

pub(crate) struct ClientOutput(Arc<Streams>);

impl AsyncWrite for ClientOutput {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.send(bytes.to_vec());
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
