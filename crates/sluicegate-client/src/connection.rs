//! One process, stream or HTTP session, and the messages on it that belong to no call.

use crate::definition::{Definition, ToolCache};
use crate::error::{Error, Result, excerpt};
use crate::event::{Notification, Question, Skipped};
use crate::options::{Answer, Options};
use crate::router::{Router, Unrouted};
use crate::server::ServerInfo;
use crate::transport::{Arrival, Sink, Target, Transport};
use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use sluicegate_wire::json::ObjectWriter;
use sluicegate_wire::{
    Contents, Envelope, Id, InvalidMessage, Level, ListKind, Pager, RawJson, RawObject, RpcError,
    outgoing,
};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use tokio::runtime::Handle;
use tokio::sync::{RwLock, Semaphore};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

/// How many requests from the server may await an answer at once.
pub(crate) const MAX_OPEN_QUESTIONS: usize = 64;

pub(crate) struct Connection {
    pub(crate) options: Arc<Options>,
    pub(crate) transport: Transport,
    pub(crate) router: Mutex<Router>,
    /// Set by the handshake.
    pub(crate) server: OnceLock<ServerInfo>,
    pub(crate) tools: ToolCache,
    /// The level that an older server has been told to log at.
    pub(crate) log_level: Mutex<Option<Level>>,
    /// Calls share it, and an exclusive call has it alone.
    pub(crate) turn: Arc<RwLock<()>>,
    /// Cancelled when the connection is over. It ends the background tasks and any child.
    pub(crate) stop: CancellationToken,
    /// Whether it was closed from this side, which also ends calls that have their own stream.
    pub(crate) is_closed: AtomicBool,
    /// Keeps new calls away while those in flight wait to learn why a child has gone.
    is_output_ended: AtomicBool,
    /// Dropping a call sends a message, and may happen outside the runtime.
    runtime: Handle,
    question_permits: Arc<Semaphore>,
    next_id: AtomicU64,
}

impl Connection {
    /// Starts or reaches the server. No message is sent yet.
    pub(crate) async fn open(target: &Target, options: &Arc<Options>) -> Result<Arc<Self>> {
        let stop = CancellationToken::new();
        let (transport, reader) = target.open(options, stop.clone()).await?;
        let connection = Arc::new(Self {
            options: options.clone(),
            transport,
            router: Mutex::default(),
            server: OnceLock::new(),
            tools: ToolCache::default(),
            log_level: Mutex::default(),
            turn: Arc::default(),
            stop,
            is_closed: AtomicBool::new(false),
            is_output_ended: AtomicBool::new(false),
            runtime: Handle::current(),
            question_permits: Arc::new(Semaphore::new(MAX_OPEN_QUESTIONS)),
            next_id: AtomicU64::new(1),
        });
        if let Some(start_reading) = reader {
            start_reading(connection.sink());
        }
        Ok(connection)
    }

    /// Makes sure that what an older server sends outside any request is received.
    pub(crate) async fn listen(self: &Arc<Self>) {
        self.transport.listen(self.sink(), &self.stop).await;
    }

    fn sink(self: &Arc<Self>) -> Sink {
        let this = self.clone();
        Arc::new(move |arrival| match arrival {
            Arrival::Frame(frame) => this.receive(&frame),
            Arrival::Refused(refused) => {
                let why = refused.error.message.clone();
                if !this.fail_request(refused) {
                    this.skip(Skipped::Text(why.as_bytes()));
                }
            }
            Arrival::Gap => this.router.lock().note_gap(),
            Arrival::End => this.is_output_ended.store(true, Relaxed),
            Arrival::Failure(error) => this.fail(error),
        })
    }

    /// The items of one page. What calls need to know of tools is remembered.
    pub(crate) fn read_page(
        &self,
        kind: ListKind,
        pager: &mut Pager,
        result: &RawJson,
    ) -> Result<Vec<Definition>> {
        let items = pager.read(result).map_err(Error::malformed)?;
        let items: Vec<_> = items.into_iter().map(Definition::new).collect();
        if kind == ListKind::Tools {
            self.tools.remember(&items);
        }
        Ok(items)
    }

    pub(crate) fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    pub(crate) fn server(&self) -> &ServerInfo {
        self.server.get().expect("a connection is handed out only after its handshake")
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        let failure = self.router.lock().failure().cloned();
        failure.or_else(|| {
            self.is_output_ended
                .load(Relaxed)
                .then(|| Error::closed("the server closed its stdout"))
        })
    }

    pub(crate) fn fail(&self, error: Error) {
        self.router.lock().fail(error);
        self.stop.cancel();
    }

    /// Ends the calls in flight at once. The future ends the session, or waits for the child.
    pub(crate) fn close(self: &Arc<Self>) -> impl Future<Output = Result> + use<> {
        let is_first = !self.is_closed.swap(true, Relaxed) && self.failure().is_none();
        self.fail(Error::closed("the client was closed"));
        let this = self.clone();
        async move { this.bounded(this.transport.close(is_first)).await }
    }

    /// Runs work that nobody waits for.
    pub(crate) fn spawn<T>(&self, work: impl Future<Output = T> + Send + 'static) {
        self.runtime.spawn(async move { drop(work.await) });
    }

    pub(crate) async fn bounded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.options.timeout;
        timeout(limit, work).await.unwrap_or_else(|_| Err(Error::timeout(limit)))
    }

    pub(crate) async fn notify(&self, method: &str, params: &RawObject) -> Result {
        let mut message = Vec::new();
        outgoing::write_message(&mut message, None, method, |writer| params.write(writer));
        self.bounded(self.transport.send(message, &HeaderMap::new())).await
    }

    /// Tells the server to stop work on a request.
    pub(crate) fn cancel(self: &Arc<Self>, id: u64, headers: HeaderMap) {
        if let Some(message) = self.transport.try_send(outgoing::cancelled(&id)) {
            let this = self.clone();
            self.spawn(async move { this.bounded(this.transport.send(message, &headers)).await });
        }
    }

    /// Answers a request from the server.
    pub(crate) async fn respond(
        &self,
        id: &RawJson,
        answer: &Answer,
        headers: &HeaderMap,
    ) -> Result {
        let mut message = Vec::new();
        ObjectWriter::write(&mut message, |response| {
            response.splice(r#""jsonrpc":"2.0""#);
            response.key("id").extend_from_slice(id.as_bytes());
            match answer {
                Ok(result) => response.key("result").extend_from_slice(result.as_bytes()),
                Err(error) => response.value("error", error),
            }
        });
        self.bounded(self.transport.send(message, headers)).await
    }

    /// Takes one frame from a channel that all requests share.
    fn receive(self: &Arc<Self>, frame: &Bytes) {
        let frame = &self.options.mask.apply(frame.clone());
        match Envelope::read_all(frame) {
            Ok(messages) => {
                for message in messages {
                    self.dispatch(message);
                }
            }
            Err(error) => {
                // A broken response must not leave its call waiting, but a log line has ids too.
                let why = RpcError::invalid_request(format!("The response is not valid: {error}"));
                let is_protocol = memchr::memmem::find(frame, b"\"jsonrpc\"").is_some();
                if !(is_protocol && self.fail_request(InvalidMessage::new(frame, why))) {
                    self.skip(Skipped::Text(frame));
                }
            }
        }
    }

    /// Fails the request whose response could not be read, and says whether there is one.
    fn fail_request(&self, response: InvalidMessage) -> bool {
        let Some(Id::Number(id)) = response.id else { return false };
        let error = Error::malformed(response.error.message);
        u64::try_from(id).is_ok_and(|id| self.router.lock().fail_one(id, error))
    }

    pub(crate) fn dispatch(self: &Arc<Self>, message: Envelope) {
        if matches!(&message.contents, Contents::Request { method, .. } if method == "ping") {
            return self.handle_general(message);
        }
        self.tools.observe(&message);
        let unrouted = self.router.lock().route(message, Instant::now());
        match unrouted {
            Some(Unrouted::General(message)) => self.handle_general(message),
            Some(Unrouted::Unmatched(message)) => self.skip(Skipped::Message(&message.json)),
            None => {}
        }
    }

    /// Gives a message to the handlers of the whole client.
    pub(crate) fn handle_general(self: &Arc<Self>, message: Envelope) {
        match message.contents {
            Contents::Request { id, method, params } => {
                self.answer(id, Question { method, params })
            }
            Contents::Notification { method, params } => {
                if let Some(handler) = &self.options.on_notification {
                    handler(&Notification { method, params });
                }
            }
            Contents::Response { .. } => self.skip(Skipped::Message(&message.json)),
        }
    }

    fn answer(self: &Arc<Self>, id: RawJson, question: Question) {
        let Ok(permit) = self.question_permits.clone().try_acquire_owned() else {
            return tracing::warn!("an MCP server has too many questions open; one was ignored");
        };
        let this = self.clone();
        let answer = async move {
            let answer = match &this.options.on_question {
                _ if question.method == "ping" => Ok(RawJson::EMPTY),
                Some(handler) => timeout(this.options.max_time, handler(question))
                    .await
                    .unwrap_or_else(|_| Err(RpcError::internal("No answer came in time"))),
                None => Err(RpcError::unknown_method(&question.method)),
            };
            _ = this.respond(&id, &answer, &HeaderMap::new()).await;
            drop(permit);
        };
        self.spawn(self.stop.clone().run_until_cancelled_owned(answer));
    }

    /// Whether a question that belongs to no call is open. Any call may be waiting for it.
    pub(crate) fn is_answering(&self) -> bool {
        self.question_permits.available_permits() < MAX_OPEN_QUESTIONS
    }

    fn skip(&self, skipped: Skipped<'_>) {
        match (&self.options.on_skipped, skipped) {
            (Some(handler), _) => handler(skipped),
            (None, Skipped::Text(text)) => {
                tracing::warn!(
                    "an MCP server sent this, which is not protocol: {:?}",
                    excerpt(text)
                );
            }
            (None, Skipped::Message(_)) => {}
        }
    }
}
