//! Messages over two byte streams, as on stdio.

use super::Transport;
use super::child::Child;
use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::event::Skipped;
use crate::options::Options;
use futures_util::future::BoxFuture;
use sluicegate_wire::framing::{Framer, Framing};
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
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
    pub(super) async fn send(&self, message: Vec<u8>) -> Result {
        self.queue.send(message).await.map_err(|_| Error::closed("the server closed its input"))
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

pub(super) fn open(
    reader: impl AsyncRead + Unpin + Send + 'static,
    writer: impl AsyncWrite + Unpin + Send + 'static,
    child: Option<Child>,
    options: &Arc<Options>,
    stop: CancellationToken,
) -> Arc<Connection> {
    let (queue, outgoing) = mpsc::channel(QUEUE_LENGTH);
    let connection =
        Connection::new(options.clone(), Transport::Pipe(Pipe { queue, child }), stop.clone());
    let (this, framing) = (connection.clone(), options.framing);
    let writing = tokio::spawn(async move {
        // The writer is polled first, so that what is already queued still goes out.
        tokio::select! {
            biased;
            _ = write(writer, outgoing, framing) => {}
            () = stop.cancelled() => {}
        }
    });
    tokio::spawn(async move {
        let lingered = pin!(async {
            _ = writing.await;
            tokio::time::sleep(LINGER).await;
        });
        let error = tokio::select! {
            biased;
            error = read(reader, &this) => error,
            () = lingered => Error::closed("the server closed its input"),
        };
        this.fail(error);
    });
    connection
}

async fn write(
    mut writer: impl AsyncWrite + Unpin,
    mut outgoing: mpsc::Receiver<Vec<u8>>,
    framing: Framing,
) -> io::Result<()> {
    while let Some(mut batch) = outgoing.recv().await {
        framing.wrap(&mut batch, 0);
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
async fn read(mut reader: impl AsyncRead + Unpin, connection: &Arc<Connection>) -> Error {
    let mut framer = Framer::new(connection.options.max_message_bytes);
    let mut chunk = vec![0; CHUNK_BYTES];
    while !framer.is_ended() {
        match reader.read(&mut chunk).await {
            Ok(length) => framer.feed(&chunk[..length]),
            Err(error) => return Error::closed(format!("cannot read from the server: {error}")),
        }
        while let Some(frame) = framer.next_message() {
            match frame {
                Ok(frame) => connection.receive(&frame.freeze()),
                Err(refused) => {
                    let why = refused.error.message.clone();
                    if !connection.fail_request(refused) {
                        connection.skip(Skipped::Text(why.as_bytes()));
                    }
                }
            }
        }
    }
    connection.is_output_ended.store(true, Relaxed);
    match &connection.transport {
        Transport::Pipe(Pipe { child: Some(child), .. }) => child.exit_error().await,
        _ => Error::closed("the server closed its stdout"),
    }
}
