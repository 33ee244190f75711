//! The ways that messages travel.

mod arrival;
mod child;
mod event_stream;
mod http;
mod pipe;
mod process_group;
mod sse;
mod streamable;

pub(crate) use self::http::{Http, HttpFunction, Route, header, http_function};
pub(crate) use arrival::{Arrival, Incoming, Reader, Sink};
pub use child::Command;
pub(crate) use pipe::StreamOpener;
pub(crate) use sse::FOREIGN_ENDPOINT;

use crate::auth::Authenticator;
use crate::definition::ToolCache;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::request::Request;
use ::http::{HeaderMap, HeaderValue};
use futures_util::FutureExt;
use futures_util::stream::{self, StreamExt};
use pipe::Pipe;
use sluicegate_wire::Revision;
use sse::Sse;
use std::sync::Arc;
use streamable::Session;
use tokio_util::sync::CancellationToken;

/// Where a server is, in a form that can be connected to again.
pub(crate) enum Target {
    Command(Command),
    Streams(StreamOpener),
    Http(Arc<Http>),
    Sse(Arc<Http>),
}

impl Target {
    /// Cancelling `stop` ends the transport's tasks, and any child.
    pub(crate) async fn open(
        &self,
        options: &Options,
        stop: CancellationToken,
    ) -> Result<(Transport, Option<Reader>)> {
        let (pipe, reader) = match self {
            Self::Command(command) => {
                let (child, stdout, stdin) = command.spawn(stop.clone())?;
                Pipe::open(stdout, stdin, Some(child), options, stop)
            }
            Self::Streams(open) => {
                let opened = tokio::time::timeout(options.timeout, open())
                    .await
                    .unwrap_or_else(|late| Err(late.into()));
                let (input, output) = opened.map_err(Error::not_served)?;
                Pipe::open(input, output, None, options, stop)
            }
            Self::Http(http) => {
                return Ok((Transport::Streamable(Session::new(http.clone())), None));
            }
            Self::Sse(http) => {
                let (sse, reader) = Sse::open(http, options, stop).await?;
                return Ok((Transport::Sse(sse.into()), Some(reader)));
            }
        };
        Ok((Transport::Pipe(pipe), Some(reader)))
    }
}

pub(crate) enum Transport {
    Pipe(Pipe),
    Streamable(Arc<Session>),
    Sse(Arc<Sse>),
}

impl Transport {
    /// Starts to send a request. The rest of the sending happens as its stream is polled.
    pub(crate) fn request(
        &self,
        request: &Request,
        id: u64,
        revision: Revision,
        tools: &ToolCache,
        message: Vec<u8>,
        credential: Option<HeaderValue>,
    ) -> Result<Option<Incoming>> {
        let sending = match self {
            Self::Streamable(session) => {
                let hints = request.tool().map(|tool| tools.get(tool)).unwrap_or_default();
                let mirrored = hints.mirrored.as_deref().unwrap_or_default();
                return session
                    .request(request, id, revision, mirrored, message, credential)
                    .map(Some);
            }
            Self::Pipe(pipe) => match pipe.try_send(message) {
                Some(message) => pipe.send(message).boxed(),
                None => return Ok(None),
            },
            Self::Sse(sse) => {
                let (sse, headers) = (sse.clone(), request.headers.clone());
                async move { sse.post(message, &headers, credential).await }.boxed()
            }
        };
        let failure =
            stream::once(sending).filter_map(|sent| std::future::ready(sent.err().map(Err)));
        Ok(Some(failure.boxed()))
    }

    /// Sends a message that gets no answer, with the headers of the call that it is about.
    pub(crate) async fn send(&self, message: Vec<u8>, headers: &HeaderMap) -> Result {
        match self {
            Self::Pipe(pipe) => pipe.send(message).await,
            Self::Streamable(session) => {
                session.post(message, headers, self.credential().await?).await
            }
            Self::Sse(sse) => sse.post(message, headers, self.credential().await?).await,
        }
    }

    /// Sends a message if that needs no wait, and otherwise gives it back.
    pub(crate) fn try_send(&self, message: Vec<u8>) -> Option<Vec<u8>> {
        match self {
            Self::Pipe(pipe) => pipe.try_send(message),
            _ => Some(message),
        }
    }

    /// Makes sure that what an older server sends outside any request is received.
    pub(crate) async fn listen(&self, sink: Sink, stop: &CancellationToken) {
        if let Self::Streamable(session) = self {
            session.listen(sink, stop).await;
        }
    }

    /// `is_alive` says whether there may still be a session to end.
    pub(crate) async fn close(&self, is_alive: bool) -> Result {
        match self {
            Self::Pipe(pipe) => pipe.ended().await,
            Self::Streamable(session) if is_alive => session.delete().await?,
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn http(&self) -> Option<&Http> {
        match self {
            Self::Pipe(_) => None,
            Self::Streamable(session) => Some(&session.http),
            Self::Sse(sse) => Some(&sse.http),
        }
    }

    pub(crate) fn authenticator(&self) -> Option<&Arc<Authenticator>> {
        self.http()?.auth.as_ref()
    }

    pub(crate) async fn credential(&self) -> Result<Option<HeaderValue>> {
        match self.http() {
            Some(http) => http.credential().await,
            None => Ok(None),
        }
    }

    pub(crate) fn set_revision(&self, revision: Revision) {
        if let Self::Streamable(session) = self {
            _ = session.revision.set(revision);
        }
    }

    pub(crate) fn session_id(&self) -> Option<&HeaderValue> {
        let Self::Streamable(session) = self else { return None };
        session.id.get()
    }

    /// Whether the server refused a request, without serving it, because its session is gone.
    pub(crate) fn is_session_lost(&self, error: &Error) -> bool {
        let has_session = self.session_id().is_some() || matches!(self, Self::Sse(_));
        // The TypeScript SDK's examples, which many servers copy, answer 400 where 404 is due.
        let names_session = || error.message().to_ascii_lowercase().contains("session id");
        has_session
            && (error.status() == Some(404) || (error.status() == Some(400) && names_session()))
    }

    pub(crate) fn process_id(&self) -> Option<u32> {
        let Self::Pipe(pipe) = self else { return None };
        pipe.child.as_ref()?.id
    }
}
