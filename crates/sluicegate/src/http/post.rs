//! POST: one message or batch in, and JSON or a stream out.

use super::headers::{self, Accepts, SESSION_ID};
use super::service::HttpService;
use super::{Response, body, respond, sse};
use crate::call::Caller;
use crate::server::Signal;
use crate::session::{Exchange, Received, Sender, Session, Step, receive};
use crate::wait::within;
use crate::wire::{self, Answer, Id, Incoming, Invalid, Revision, RpcError, Tape, Verdict};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{StatusCode, header};

/// How much a caller with no valid token may have the server read, to find the id to answer under.
const UNAUTHENTICATED_BYTES: usize = 64 << 10;

/// How an exchange began, which decides between JSON and a stream.
pub(super) enum Opening {
    Answered(Answer),
    /// It emitted this, or else it has been silent for too long or was cancelled.
    Streaming(Option<Step>),
}

impl HttpService {
    pub(super) async fn post(&self, caller: &Caller, body: impl http_body::Body) -> Response {
        let (core, headers) = (self.core(), &caller.parts.headers);
        let accepts = Accepts::of(headers);
        if !accepts.json && !accepts.stream {
            return self.refuse(
                StatusCode::NOT_ACCEPTABLE,
                None,
                "Accept must allow application/json or text/event-stream.",
            );
        }
        if !headers::declares_json(headers) {
            return self.refuse(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                None,
                "Content-Type must be application/json.",
            );
        }
        let bytes = match self.read(caller, body, core.limits.message_bytes).await {
            Ok(bytes) => bytes,
            Err((status, invalid)) => {
                return self.refuse(status, invalid.id, invalid.error.message);
            }
        };
        let mut signals = Vec::new();
        let stated = headers::revision(headers);
        let is_stateless = matches!(stated, Some(Ok(revision)) if revision.is_stateless());
        let (received, session) = if core.issues_sessions
            && (!is_stateless || headers::may_be_handshake(headers))
        {
            match Box::pin(self.receive_in_session(&bytes, caller, stated, &mut signals)).await {
                Ok(received) => received,
                Err(response) => return *response,
            }
        } else {
            let mut tape = Tape::new();
            let received = self
                .parse(&mut tape, &bytes, caller)
                .and_then(|incoming| self.start(incoming, caller, None, stated, &mut signals));
            (
                received.unwrap_or_else(|invalid| Received::Answered(Answer::One(invalid.into()))),
                None,
            )
        };
        drop(bytes);
        for signal in signals {
            if let Err(error) = core.switchboard.publish(&signal).await {
                return self.outage(None, error);
            }
        }
        let session_id = session.as_ref().and_then(|session| (*session.id).try_into().ok());
        let mut response = match received {
            Received::Nothing => respond::empty(StatusCode::ACCEPTED),
            Received::Answered(answer) => self.answer_as(accepts, answer),
            Received::Pending(exchange) => {
                Box::pin(self.await_exchange(exchange, session, accepts, is_stateless)).await
            }
        };
        response.headers_mut().extend(session_id.map(|id| (SESSION_ID, id)));
        response
    }

    async fn read(
        &self,
        caller: &Caller,
        body: impl http_body::Body,
        limit: usize,
    ) -> Result<Bytes, (StatusCode, Invalid)> {
        let declared = headers::text(&caller.parts.headers, &header::CONTENT_LENGTH)
            .and_then(|length| length.parse().ok());
        let time = self.limits().transfer_time;
        within(time, body::read(body, declared.unwrap_or(0), limit)).await.unwrap_or_else(|| {
            let error =
                RpcError::invalid_request(format!("The body did not arrive within {time:?}."));
            Err((StatusCode::REQUEST_TIMEOUT, Invalid { id: None, error }))
        })
    }

    /// The 401 or 503 for a token, under the request's id if that is cheap to find.
    pub(super) async fn unauthenticated(
        &self,
        caller: &Caller,
        body: impl http_body::Body,
        error: RpcError,
    ) -> Response {
        let is_outage = error.verdict == Verdict::Unavailable;
        self.core().observe_refusal(if is_outage { "overloaded" } else { "rejected" });
        let bytes = self.read(caller, body, UNAUTHENTICATED_BYTES).await.unwrap_or_default();
        let revision = headers::revision(&caller.parts.headers)
            .and_then(Result::ok)
            .unwrap_or(Revision::UNSTATED);
        let Invalid { id, error } = wire::refused(&bytes, &bytes, error);
        self.error(id, revision, error)
    }

    pub(super) fn parse<'a>(
        &self,
        tape: &'a mut Tape<'a>,
        bytes: &[u8],
        caller: &Caller,
    ) -> Result<Incoming<'a>, Invalid> {
        let incoming = wire::parse(tape, bytes, self.limits().depth, self.limits().batch)?;
        for request in incoming.requests() {
            let checked = headers::check_mirrored(self.core(), &caller.parts.headers, request);
            checked.map_err(|error| Invalid { id: id_of(&incoming), error })?;
        }
        Ok(incoming)
    }

    pub(super) fn start(
        &self,
        incoming: Incoming<'_>,
        caller: &Caller,
        session: Option<&Session>,
        stated: Option<Result<Revision, RpcError>>,
        signals: &mut Vec<Signal>,
    ) -> Result<Received, Invalid> {
        let stated = match stated {
            // The handshake has its own way to settle on a revision.
            Some(Err(_)) if incoming.is_handshake() => None,
            stated => {
                stated.transpose().map_err(|error| Invalid { id: id_of(&incoming), error })?
            }
        };
        let revision = session.map(Session::revision).or(stated).unwrap_or(Revision::UNSTATED);
        Ok(receive(self.core(), incoming, &Sender { caller, session, revision }, signals))
    }

    /// An answer as JSON, or as one event for a client that takes nothing else.
    pub(super) fn answer_as(&self, accepts: Accepts, answer: Answer) -> Response {
        let response = self.answer(answer);
        match response.body() {
            body::Body::Whole(json) if !accepts.json && response.status().is_success() => {
                let write = |out: &mut Vec<u8>, json: Bytes| {
                    sse::event(out, None, |out| out.extend_from_slice(&json))
                };
                sse::response(
                    Vec::new(),
                    stream::iter([json.clone()]),
                    self.limits().keep_alive,
                    write,
                )
            }
            _ => response,
        }
    }

    /// Holds the headers back until the exchange has shown what they should be.
    pub(super) async fn opening(&self, exchange: &mut Exchange, accepts: Accepts) -> Opening {
        let first = if accepts.stream {
            within(self.limits().status_hold, exchange.next()).await.flatten()
        } else {
            exchange.next().await
        };
        match first {
            Some(Step::Answer(answer)) => Opening::Answered(answer),
            other => Opening::Streaming(other),
        }
    }

    async fn await_exchange(
        &self,
        mut exchange: Exchange,
        session: Option<Session>,
        accepts: Accepts,
        is_stateless: bool,
    ) -> Response {
        if !accepts.stream {
            if exchange.is_subscription() {
                return self.refuse(
                    StatusCode::NOT_ACCEPTABLE,
                    None,
                    "A subscription needs Accept to allow text/event-stream.",
                );
            }
            exchange.silence();
        }
        if let Some(session) = session {
            return self.await_in_session(exchange, session, accepts).await;
        }
        if !is_stateless {
            exchange.outlive_connection();
        }
        let first = match self.opening(&mut exchange, accepts).await {
            Opening::Answered(answer) => return self.answer_as(accepts, answer),
            Opening::Streaming(first) => first,
        };
        exchange.detach();
        let service = self.clone();
        sse::response(
            Vec::new(),
            stream::iter(first).chain(exchange),
            self.limits().keep_alive,
            move |out, step| match step {
                Step::Tracked(json) | Step::Ephemeral(json) => {
                    sse::event(out, None, |out| out.extend(json))
                }
                Step::Answer(answer) => {
                    sse::event(out, None, |out| service.write_late(out, answer))
                }
                Step::Disconnect => {}
            },
        )
    }
}

pub(super) fn id_of(incoming: &Incoming<'_>) -> Option<Id> {
    match incoming {
        Incoming::One(_) => incoming.requests().next().map(|request| request.id.clone()),
        Incoming::Batch(_) => None,
    }
}
