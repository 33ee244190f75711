//! Messages over two byte streams, as on stdio.

use super::arrival::{Arrival, Reader, Sink};
use super::child::Child;
use crate::error::{Error, Result};
use crate::options::Options;
use futures_util::future::BoxFuture;
use sluicegate_wire::framing::{Framer, Framing};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// Past this many unwritten messages, senders wait.
const QUEUE_LENGTH: usize = 256;
/// The size of each read, and the most that small messages are joined into for one write.
const CHUNK_BYTES: usize = 64 << 10;
/// How long the reader goes on after the writer has ended, to get the server's last messages.
const LINGER: Duration = Duration::from_secs(3);

type Streams = (Pin<Box<dyn AsyncRead + Send>>, Pin<Box<dyn AsyncWrite + Send>>);
pub(crate) type StreamOpener =
    Box<dyn Fn() -> BoxFuture<'static, io::Result<Streams>> + Send + Sync>;

pub(crate) struct Pipe {
    queue: mpsc::Sender<Vec<u8>>,
    pub(super) child: Option<Child>,
}

impl Pipe {
    pub(super) fn open(
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
        child: Option<Child>,
        options: &Options,
        stop: CancellationToken,
    ) -> (Self, Reader) {
        let (queue, outgoing) = mpsc::channel(QUEUE_LENGTH);
        let (framing, framer) = (options.framing, Framer::new(options.max_message_bytes));
        let is_unanswered = Arc::new(AtomicBool::new(false));
        let for_writer = is_unanswered.clone();
        let writing = tokio::spawn(async move {
            // The writer is polled first, so that what is already queued still goes out.
            tokio::select! {
                biased;
                _ = write(output, outgoing, framing, &for_writer) => {}
                () = stop.cancelled() => {}
            }
        });
        let pipe = Self { queue, child: child.clone() };
        let reading = move |sink: Sink| async move {
            let lingered = async {
                _ = writing.await;
                tokio::time::sleep(LINGER).await;
            };
            let error = tokio::select! {
                biased;
                error = read(input, framer, child, &sink, &is_unanswered) => error,
                () = lingered => Error::closed("the server closed its input"),
            };
            sink(Arrival::Failure(error));
        };
        (pipe, Box::new(|sink| _ = tokio::spawn(reading(sink))))
    }

    pub(super) fn send(&self, message: Vec<u8>) -> impl Future<Output = Result> + use<> {
        let queue = self.queue.clone();
        async move {
            queue.send(message).await.map_err(|_| Error::closed("the server closed its input"))
        }
    }

    /// If the writer has ended, the reader soon fails the connection with a better reason.
    pub(super) fn try_send(&self, message: Vec<u8>) -> Option<Vec<u8>> {
        match self.queue.try_send(message) {
            Err(mpsc::error::TrySendError::Full(message)) => Some(message),
            _ => None,
        }
    }

    pub(super) async fn ended(&self) {
        if let Some(child) = &self.child {
            child.ended().await;
        }
    }
}

/// `is_unanswered` says that the server has sent nothing since the last write.
async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<Vec<u8>>,
    framing: Framing,
    is_unanswered: &AtomicBool,
) -> io::Result<()> {
    while let Some(mut batch) = outgoing.recv().await {
        framing.wrap(&mut batch, 0);
        // While the server is at work, other tasks that are ready to run get to share this write.
        if is_unanswered.swap(true, Relaxed) {
            tokio::task::yield_now().await;
        }
        while batch.len() < CHUNK_BYTES
            && let Ok(message) = outgoing.try_recv()
        {
            let start = batch.len();
            batch.extend_from_slice(&message);
            framing.wrap(&mut batch, start);
        }
        writer.write_all(&batch).await?;
        writer.flush().await?;
    }
    Ok(())
}

/// Frames bytes before anything is decoded, so a character may be split across reads.
async fn read(
    mut reader: impl AsyncRead + Unpin,
    mut framer: Framer,
    child: Option<Child>,
    sink: &Sink,
    is_unanswered: &AtomicBool,
) -> Error {
    let mut chunk = vec![0; CHUNK_BYTES];
    while !framer.is_ended() {
        match reader.read(&mut chunk).await {
            Ok(length) => framer.feed(&chunk[..length]),
            Err(error) => return Error::closed(format!("cannot read from the server: {error}")),
        }
        is_unanswered.store(false, Relaxed);
        while let Some(frame) = framer.next_message() {
            sink(frame.map_or_else(Arrival::Refused, |frame| Arrival::Frame(frame.freeze())));
        }
    }
    sink(Arrival::End);
    match child {
        Some(child) => child.exit_error().await,
        None => Error::closed("the server closed its stdout"),
    }
}
