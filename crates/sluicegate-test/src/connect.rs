//! The settings of a client, and its handshake.

use crate::DEFAULT_TIMEOUT;
use crate::client::{Client, Peer};
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::frames::Framing;
use crate::process::Process;
use crate::script::{Answerer, Notifications, Observer, to_message};
use crate::streams::Streams;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sluicegate::{Identity, Revision, Server};
use sluicegate_client::Skipped;
use std::collections::VecDeque;
use std::future::ready;
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

/// A call with its questions and its task may last this many timeouts.
const TIMEOUTS_FOR_A_CALL: u32 = 20;

/// A client that has not connected yet.
#[must_use = "call `connect`"]
pub struct ClientBuilder {
    target: Target,
    revision: Option<Revision>,
    framing: Framing,
    headers: Vec<(String, String)>,
    identity: Option<Identity>,
    capabilities: Vec<(String, Value)>,
    pub(crate) timeout: Duration,
    answerer: Answerer,
    observer: Option<Observer>,
    /// For `check`, to which stray output is a finding that must not stop the other checks.
    pub(crate) tolerates_stray: bool,
}

enum Target {
    Command(Arc<Mutex<Command>>),
    Http(Result<Endpoint>),
}

impl Client {
    /// A client of a server that is started by this command, and ended when the client is dropped.
    pub fn spawn(command: Command) -> ClientBuilder {
        ClientBuilder::new(Target::Command(Arc::new(command.into())))
    }

    /// A client of the server at this URL.
    pub fn http(url: &str) -> ClientBuilder {
        ClientBuilder::new(Target::Http(Endpoint::new(url)))
    }

    /// A client that calls a Sluicegate server through all of its HTTP logic, with no socket.
    pub fn in_process(server: Server) -> ClientBuilder {
        let service =
            server.path("/mcp").into_service().map_err(|error| Error::setup(format!("{error:?}")));
        ClientBuilder::new(Target::Http(service.map(Endpoint::in_process)))
    }

    /// A client of an endpoint, such as a router of your own, or one that several clients share.
    pub fn at(endpoint: Endpoint) -> ClientBuilder {
        ClientBuilder::new(Target::Http(Ok(endpoint)))
    }
}

impl ClientBuilder {
    fn new(target: Target) -> Self {
        Self {
            target,
            revision: None,
            framing: Framing::Lines,
            headers: Vec::new(),
            identity: None,
            capabilities: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            answerer: Answerer(None),
            observer: None,
            tolerates_stray: false,
        }
    }

    /// Speaks this revision. By default the client tries the newest, and falls back to `initialize`.
    pub fn revision(mut self, revision: Revision) -> Self {
        self.revision = Some(revision);
        self
    }

    /// The framing of a spawned server.
    pub fn framing(mut self, framing: Framing) -> Self {
        self.framing = framing;
        self
    }

    /// Sends a header with every request. A spawned server gets it as the environment variable
    /// that Sluicegate reads in its place, such as `SLUICEGATE_HEADER_AUTHORIZATION`.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Calls as this caller, with no token. It works only for a server in this process.
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identity = Some(identity);
        self
    }

    /// Replaces the 30 seconds that the client waits for each message.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Declares one capability, replacing any earlier declaration of it.
    pub fn capability(mut self, name: &str, settings: Value) -> Self {
        self.capabilities.push((name.to_owned(), settings));
        self
    }

    /// Declares the tasks extension. Calls then poll any task until it ends.
    pub fn tasks(self) -> Self {
        self.capability("extensions", json!({ "io.modelcontextprotocol/tasks": {} }))
    }

    /// Answers the server's questions with these results, in order.
    pub fn answers(self, script: impl IntoIterator<Item = Value>) -> Self {
        let script = Mutex::new(VecDeque::from_iter(script));
        self.answer_with(move |_, _| script.lock().pop_front())
    }

    /// Answers each question, given its method and params, and declares every kind of question.
    /// Returning `None` fails the call.
    pub fn answer_with(
        mut self,
        answerer: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        self.answerer = Answerer(Some(Arc::new(answerer)));
        self.capability("elicitation", json!({ "form": {}, "url": {} }))
            .capability("sampling", json!({}))
            .capability("roots", json!({}))
    }

    /// Shows each notification to `observer` as it comes.
    pub fn on_notification(mut self, observer: impl Fn(&Value) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(observer));
        self
    }

    /// Starts or reaches the server, and greets it.
    pub async fn connect(self) -> Result<Client> {
        self.connect_as(self.revision, self.timeout).await
    }

    /// `timeout` is for the handshake.
    pub(crate) async fn connect_as(
        &self,
        revision: Option<Revision>,
        timeout: Duration,
    ) -> Result<Client> {
        let notifications = Notifications::new(self.observer.clone());
        let (outcome, server) = match &self.target {
            Target::Http(endpoint) => {
                let endpoint = self.endpoint(endpoint.as_ref().map_err(Error::setup)?)?;
                let builder = self.configure(endpoint.client()?, revision, timeout);
                (builder.connect().await, Peer::Http(endpoint))
            }
            Target::Command(command) => {
                let latest = Arc::default();
                let builder = self.spawner(command, &latest, notifications.clone())?;
                let outcome = self.configure(builder, revision, timeout).connect().await;
                let process = latest.lock().process.take();
                match (process, outcome) {
                    (Some(process), outcome) => (outcome, Peer::Process(process)),
                    (None, outcome) => {
                        return Err(Error::setup(outcome.expect_err("nothing started")));
                    }
                }
            }
        };
        let inner = match server.explain("the handshake", outcome).await {
            Ok(inner) => inner,
            Err(error) => {
                if let Peer::Process(process) = &server {
                    process.stop();
                }
                return Err(error);
            }
        };
        let greeting = inner.server().json().parse().unwrap_or_default();
        Ok(Client {
            inner,
            server,
            greeting,
            timeout: self.timeout,
            answerer: self.answerer.clone(),
            notifications,
        })
    }

    fn configure(
        &self,
        mut builder: sluicegate_client::ClientBuilder,
        revision: Option<Revision>,
        timeout: Duration,
    ) -> sluicegate_client::ClientBuilder {
        if let Some(revision) = revision {
            builder = builder.revision(revision);
        }
        for (name, settings) in &self.capabilities {
            builder = builder.capability(name, settings.clone());
        }
        if self.answerer.0.is_some() {
            let answerer = self.answerer.clone();
            builder = builder.on_question(move |question| answerer.answer(&question));
        }
        builder
            .name(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
            .timeout(timeout)
            .max_time(self.timeout.saturating_mul(TIMEOUTS_FOR_A_CALL))
            .max_message_bytes(crate::frames::MAX_MESSAGE_BYTES)
            .reconnect(false)
            .clean_up(false)
            .listen_at_once(false)
    }

    fn endpoint(&self, base: &Endpoint) -> Result<Endpoint> {
        let mut endpoint = base.clone().timeout(self.timeout);
        for (name, value) in &self.headers {
            endpoint = endpoint.header(name, value);
        }
        match &self.identity {
            Some(identity) => endpoint.identity(identity.clone()),
            None => Ok(endpoint),
        }
    }

    /// The client may start the command twice, as some older servers exit on its probe. Messages
    /// that are not for the client go to the process's inbox, where raw probes wait for them.
    fn spawner(
        &self,
        command: &Arc<Mutex<Command>>,
        latest: &Arc<Mutex<Latest>>,
        notifications: Notifications,
    ) -> Result<sluicegate_client::ClientBuilder> {
        if self.identity.is_some() {
            return Err(Error::setup("an identity can be given only to a server in this process"));
        }
        for (name, value) in &self.headers {
            command.lock().env(crate::header_variable(name), value);
        }
        let (framing, timeout, tolerates_stray) =
            (self.framing, self.timeout, self.tolerates_stray);
        let (command, slot) = (command.clone(), latest.clone());
        let spawn = move || {
            let earlier = slot.lock().process.take();
            if let Some(earlier) = earlier {
                earlier.stop();
            }
            let process = Process::spawn_framed(&mut command.lock(), framing);
            let mut process =
                process.map_err(|error| io::Error::other(error.to_string()))?.timeout(timeout);
            process.tolerates_stray = tolerates_stray;
            let streams = process.streams.attach();
            *slot.lock() = Latest { streams: process.streams.clone(), process: Some(process) };
            Ok(streams)
        };
        let (for_skipped, for_general) = (latest.clone(), latest.clone());
        let builder = sluicegate_client::Client::io_with(move || ready(spawn()))
            .framing(framing.into())
            .on_skipped(move |skipped| {
                if let Skipped::Message(message) = skipped {
                    for_skipped.lock().streams.add_to_inbox(message.parse().unwrap_or_default());
                }
            })
            .on_notification(move |notification| match notification.log() {
                Some(_) => notifications.add(notification),
                None => for_general.lock().streams.add_to_inbox(to_message(notification)),
            });
        Ok(builder)
    }
}

/// The process that was started last. The client takes it once it has connected.
#[derive(Default)]
struct Latest {
    process: Option<Process>,
    streams: Arc<Streams>,
}
