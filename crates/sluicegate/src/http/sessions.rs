//! The sessions of older clients: their calls, their GET stream, resumption and DELETE.

use super::headers::{self, Accepts, LAST_EVENT_ID, SESSION_ID};
use super::post::{Opening, id_of};
use super::service::HttpService;
use super::{Response, respond, sse};
use crate::call::Caller;
use crate::error::Result;
use crate::server::Signal;
use crate::session::{Event, EventId, Exchange, Opened, Received, Session, Step, Stream};
use crate::wire::{Answer, Id, Invalid, Reply, Revision, RpcError, Tape};
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{Method, StatusCode};
use std::future::ready;
use tokio::sync::oneshot;

const LOST: &str = "The rest of this stream is gone: it was evicted, it expired, or its server stopped. Repeat the request.";

impl HttpService {
    /// A request with no session id is served without one, as on a server that issues none.
    pub(super) async fn receive_in_session(
        &self,
        bytes: &[u8],
        caller: &Caller,
        stated: Option<Result<Revision, RpcError>>,
        signals: &mut Vec<Signal>,
    ) -> Result<(Received, Option<Session>), Box<Response>> {
        let refuse = |invalid: Invalid| self.answer(Answer::One(invalid.into()));
        let mut tape = Tape::new();
        let incoming = self.parse(&mut tape, bytes, caller).map_err(refuse)?;
        let (id, handshake) =
            (id_of(&incoming), incoming.requests().next().filter(|_| incoming.is_handshake()));
        let session = match (handshake, headers::text(&caller.parts.headers, &SESSION_ID)) {
            (Some(request), _) => Some(
                Session::create(self.core(), request, caller)
                    .await
                    .map_err(|error| self.outage(id, error))?,
            ),
            (None, Some(session)) if !matches!(stated, Some(Ok(revision)) if revision.is_stateless()) => {
                Some(self.session(session, caller, id).await?)
            }
            (None, _) => None,
        };
        Ok((
            self.start(incoming, caller, session.as_ref(), stated, signals).map_err(refuse)?,
            session,
        ))
    }

    async fn session(
        &self,
        session: &str,
        caller: &Caller,
        id: Option<Id>,
    ) -> Result<Session, Box<Response>> {
        match Session::load(self.core(), session, caller).await {
            Ok(Some(session)) => Ok(session),
            Ok(None) => Err(self
                .refuse(
                    StatusCode::NOT_FOUND,
                    id,
                    "There is no such session. Send initialize to start one.",
                )
                .into()),
            Err(error) => Err(self.outage(id, error).into()),
        }
    }

    /// The call runs on a task of its own, so that it finishes whatever becomes of the connection.
    pub(super) async fn await_in_session(
        &self,
        exchange: Exchange,
        session: Session,
        accepts: Accepts,
    ) -> Response {
        let (service, (respond, response)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = service.run_in_session(exchange, &session, accepts, respond) => {}
                never = session.keep_alive(service.core()) => match never {},
            }
        });
        response.await.unwrap_or_else(|_| respond::empty(StatusCode::SERVICE_UNAVAILABLE))
    }

    async fn run_in_session(
        &self,
        mut exchange: Exchange,
        session: &Session,
        accepts: Accepts,
        respond: oneshot::Sender<Response>,
    ) {
        // A client that has gone misses the response, and the call goes on.
        let respond = |response| _ = respond.send(response);
        let id = exchange.id();
        let first = match self.opening(&mut exchange, accepts).await {
            Opening::Answered(answer) => return respond(self.answer_as(accepts, answer)),
            Opening::Streaming(_) if !accepts.stream => {
                let cancelled = RpcError::internal("The request was cancelled.");
                return respond(self.error(id, session.revision(), cancelled));
            }
            Opening::Streaming(first) => first,
        };
        let stream = match Stream::open(self.core(), session, id.clone()).await {
            Ok(stream) => stream,
            Err(error) => return respond(self.outage(id, error)),
        };
        let (start, (writer, events)) = (stream.at.clone(), stream.split());
        respond(self.events(session, Some(start), events.boxed()));
        let source = stream::iter(first).chain(exchange).map(|step| match step {
            Step::Tracked(json) => Event::Tracked(None, json.into()),
            Step::Ephemeral(json) => Event::Ephemeral(json.into()),
            Step::Disconnect => Event::Disconnect,
            Step::Answer(answer) => {
                let mut json = Vec::with_capacity(256);
                self.write_late(&mut json, answer);
                Event::Tracked(None, json.into())
            }
        });
        writer.write(source).await;
    }

    pub(super) async fn get_or_delete(&self, caller: &Caller) -> Response {
        let (core, headers) = (self.core(), &caller.parts.headers);
        let stated = headers::revision(headers).transpose();
        let has_sessions = core.issues_sessions
            && !matches!(stated, Ok(Some(revision)) if revision.is_stateless());
        let Some(id) = headers::text(headers, &SESSION_ID).filter(|_| has_sessions) else {
            return self.method_not_allowed();
        };
        if let Err(unsupported) = stated {
            return self.error(None, Revision::UNSTATED, unsupported);
        }
        let session = match self.session(id, caller, None).await {
            Ok(session) => session,
            Err(response) => return *response,
        };
        let response = if caller.parts.method == Method::DELETE {
            session.end(core).await.map(|()| respond::empty(StatusCode::NO_CONTENT))
        } else {
            self.get(caller, &session).await
        };
        response.unwrap_or_else(|error| self.outage(None, error))
    }

    async fn get(&self, caller: &Caller, session: &Session) -> Result<Response> {
        let (core, headers) = (self.core(), &caller.parts.headers);
        if !Accepts::of(headers).stream {
            return Ok(self.refuse(
                StatusCode::NOT_ACCEPTABLE,
                None,
                "Accept must allow text/event-stream.",
            ));
        }
        let is_anonymous = self.authentication().verifier.is_some() && caller.identity().is_none();
        let opened = match headers::text(headers, &LAST_EVENT_ID)
            .filter(|last| !last.is_empty())
            .map(EventId::parse)
        {
            // Where sign-in is optional, a stream that later needed it would start a second flow.
            None if is_anonymous => return Ok(self.method_not_allowed()),
            None => Stream::listen(core, session, core.watch()?).await?,
            Some(Some(last)) => Stream::resume(core, session, last).await?,
            Some(None) => Opened::Lost,
        };
        Ok(match opened {
            Opened::New(start, events) => self.events(session, Some(start), events),
            Opened::Resumed(events) => self.events(session, None, events),
            Opened::Complete => respond::empty(StatusCode::NO_CONTENT),
            // A 404 would say that the whole session is gone.
            Opened::Lost => self.refuse(StatusCode::GONE, None, LOST),
        })
    }

    fn events(
        &self,
        session: &Session,
        start: Option<EventId>,
        events: BoxStream<'static, Event>,
    ) -> Response {
        let opening = start
            .filter(|_| session.revision().primes_streams())
            .map(sse::priming)
            .unwrap_or_default();
        let (service, events) =
            (self.clone(), events.take_while(|event| ready(!matches!(event, Event::Disconnect))));
        sse::response(opening, events, self.limits().keep_alive, move |out, event| match event {
            Event::Tracked(id, json) => sse::event(out, id, |out| out.extend_from_slice(&json)),
            Event::Ephemeral(json) => sse::event(out, None, |out| out.extend_from_slice(&json)),
            Event::Lost(id) => {
                let lost = Reply::new(id, Revision::UNSTATED, Err(RpcError::internal(LOST)));
                sse::event(out, None, |out| service.write_late(out, Answer::One(lost)));
            }
            Event::Disconnect => {}
        })
    }
}
