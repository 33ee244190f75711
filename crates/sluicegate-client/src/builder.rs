//! Names a server, and sets up a client for it.

use crate::attempt::Attempt;
use crate::auth::{Authenticator, OAuth};
use crate::client::Client;
use crate::connection::Connection;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::event::{Notification, Question, Skipped};
use crate::handshake;
use crate::options::{FOREVER, Options};
use crate::server::ServerInfo;
use crate::transport::{self, Command, Http, HttpFunction, Route, StreamOpener, Target};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::Full;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sluicegate_egress::{self as egress, Url};
use sluicegate_wire::framing::Framing;
use sluicegate_wire::{RawJson, Revision, RpcError, ServerDescription};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};

/// A client that has not connected yet. A wrong setting is reported by [`connect`](Self::connect).
#[must_use = "call `connect`"]
pub struct ClientBuilder {
    location: Location,
    options: Options,
    headers: HeaderMap,
    guard: Guard,
    oauth: Option<OAuth>,
    mistake: Option<Error>,
}

enum Location {
    Command(Command),
    Streams(StreamOpener),
    Url { url: String, is_sse: bool, function: Option<HttpFunction> },
}

enum Guard {
    /// The server's own origin is added to these settings.
    Settings(egress::ClientBuilder),
    Client(egress::Client),
}

impl Client {
    /// A client of a server that this command starts, on stdio.
    pub fn command(command: Command) -> ClientBuilder {
        ClientBuilder::new(Location::Command(command))
    }

    /// A client of the server at this URL, over Streamable HTTP or else the older HTTP+SSE.
    ///
    /// The URL's own origin is trusted, even on a private network. For one that a model or a
    /// stranger chose, add [`guarded_by`](ClientBuilder::guarded_by).
    pub fn http(url: &str) -> ClientBuilder {
        ClientBuilder::new(Location::Url { url: url.to_owned(), is_sse: false, function: None })
    }

    /// Like [`http`](Self::http), for a server that is known to speak only HTTP+SSE.
    pub fn sse(url: &str) -> ClientBuilder {
        ClientBuilder::new(Location::Url { url: url.to_owned(), is_sse: true, function: None })
    }

    /// A client whose HTTP requests go to a function, such as a server in this process.
    ///
    /// An error from `function` is the `source` of the call's error. The request counts as
    /// having been sent, unless the error is [`Error::not_served`] or an [`egress::Error`] that says so.
    pub fn http_with<F, B, E>(
        url: &str,
        function: impl Fn(http::Request<Full<Bytes>>) -> F + Send + Sync + 'static,
    ) -> ClientBuilder
    where
        F: Future<Output = Result<http::Response<B>, E>> + Send + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
        E: Into<BoxError>,
    {
        let function = Some(transport::http_function(function));
        ClientBuilder::new(Location::Url { url: url.to_owned(), is_sse: false, function })
    }

    /// A client that speaks as on stdio over any two streams. It cannot connect a second time.
    pub fn io(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
    ) -> ClientBuilder {
        let streams = Mutex::new(Some((reader, writer)));
        Self::io_with(move || {
            std::future::ready(
                streams.lock().take().ok_or_else(|| io::Error::other("its streams have closed")),
            )
        })
    }

    /// Like [`io`](Self::io), with new streams from `open` for each connection.
    pub fn io_with<F, R, W>(open: impl Fn() -> F + Send + Sync + 'static) -> ClientBuilder
    where
        F: Future<Output = io::Result<(R, W)>> + Send + 'static,
        R: AsyncRead + Send + 'static,
        W: AsyncWrite + Send + 'static,
    {
        ClientBuilder::new(Location::Streams(Box::new(move || {
            let opened = open();
            Box::pin(async move {
                let (reader, writer) = opened.await?;
                Ok((Box::pin(reader) as _, Box::pin(writer) as _))
            })
        })))
    }
}

impl ClientBuilder {
    fn new(location: Location) -> Self {
        Self {
            location,
            options: Options::default(),
            headers: HeaderMap::new(),
            guard: Guard::Settings(egress::Client::builder()),
            oauth: None,
            mistake: None,
        }
    }

    /// The name and version that the server is told.
    pub fn name(mut self, name: &str, version: &str) -> Self {
        self.options.name = name.to_owned();
        self.options.info = json!({ "name": name, "version": version }).into();
        self
    }

    /// Offers only this revision. By default the client tries the newest, and then `initialize`.
    pub fn revision(mut self, revision: Revision) -> Self {
        self.options.revision = Some(revision);
        self
    }

    /// Uses what another client learnt of this server, so that a stateless one needs no handshake
    /// and an older one no probe.
    pub fn known_server(mut self, server: ServerInfo) -> Self {
        self.options.known_server = Some(server);
        self
    }

    /// How messages to a server on stdio are framed.
    pub fn framing(mut self, framing: Framing) -> Self {
        self.options.framing = framing;
        self
    }

    /// Sends a header with every HTTP request to the server, and to nobody else.
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        match transport::header(name, value) {
            Ok((name, value)) => _ = self.headers.insert(name, value),
            Err(mistake) => self.mistake = Some(mistake),
        }
        self
    }

    /// Settings for the guard, such as a private CA, a proxy, or the origin of a private issuer.
    pub fn egress(mut self, settings: egress::ClientBuilder) -> Self {
        self.guard = Guard::Settings(settings);
        self
    }

    /// Sends everything through this client and its pool, with no added trust in the server's URL.
    pub fn guarded_by(mut self, client: egress::Client) -> Self {
        self.guard = Guard::Client(client);
        self
    }

    /// Signs in when the server asks for it.
    pub fn oauth(mut self, oauth: OAuth) -> Self {
        self.oauth = Some(oauth);
        self
    }

    /// The longest wait for each message of a call: 60 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = timeout.min(FOREVER);
        self
    }

    /// The longest that a call may take, with its questions and its task: an hour by default.
    pub fn max_time(mut self, max_time: Duration) -> Self {
        self.options.max_time = max_time.min(FOREVER);
        self
    }

    /// The largest message, or whole list, that is read: 64 MiB by default.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.options.max_message_bytes = bytes;
        self
    }

    /// With `false`, a lost connection stays lost, and no request is sent again because of it.
    pub fn reconnect(mut self, reconnects: bool) -> Self {
        self.options.reconnects = reconnects;
        self
    }

    /// With `false`, dropping a call, a subscription or the client tells the server nothing, as
    /// if this process had died. A child still ends.
    pub fn clean_up(mut self, cleans_up: bool) -> Self {
        self.options.cleans_up = cleans_up;
        self
    }

    /// Whether to open an older HTTP server's GET stream on connecting, and not only for a
    /// subscription. By default it is opened if the client takes questions or notifications.
    pub fn listen_at_once(mut self, listens: bool) -> Self {
        self.options.listens_at_once = Some(listens);
        self
    }

    /// Declares one capability, replacing any earlier declaration of it.
    pub fn capability(mut self, name: &str, settings: Value) -> Self {
        self.options.capabilities[name] = settings;
        self
    }

    /// Declares the tasks extension. A call that becomes a task is then followed to its end.
    pub fn tasks(mut self) -> Self {
        self.options.capabilities["extensions"][ServerDescription::TASKS] = json!({});
        self
    }

    /// Answers questions, and declares forms and URLs. An error fails the call that asked.
    /// Declare `sampling` and `roots` with [`capability`](Self::capability).
    pub fn on_question<F>(mut self, handler: impl Fn(Question) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RawJson, RpcError>> + Send + 'static,
    {
        self.options.on_question = Some(Arc::new(move |question| handler(question).boxed()));
        if self.options.capabilities.get("elicitation").is_some() {
            return self;
        }
        self.capability("elicitation", json!({ "form": {}, "url": {} }))
    }

    /// Shows `handler` the notifications that no call's own handler takes. It must not block.
    pub fn on_notification(
        mut self,
        handler: impl Fn(&Notification) + Send + Sync + 'static,
    ) -> Self {
        self.options.on_notification = Some(Arc::new(handler));
        self
    }

    /// Shows `handler` what the client passes over. By default, stray text is logged as a warning.
    pub fn on_skipped(mut self, handler: impl Fn(Skipped<'_>) + Send + Sync + 'static) -> Self {
        self.options.on_skipped = Some(Arc::new(handler));
        self
    }

    /// Replaces `secret` by `[credential]` in all that the server sends, on its stderr too.
    pub fn mask(mut self, secret: &str) -> Self {
        self.options.mask.0 = Some(secret.into());
        if let Location::Command(command) = &mut self.location {
            command.mask = self.options.mask.clone();
        }
        self
    }

    /// Starts or reaches the server, and agrees on a revision.
    pub async fn connect(self) -> Result<Client> {
        let (target, options) = self.build()?;
        Client::connect(target, options).await
    }

    /// Signs in anew, whatever is stored, and saves the tokens for later clients.
    pub async fn log_in(mut self) -> Result {
        let auth = self.authenticator()?;
        // The refusal of a request with no token says where to sign in, and for what.
        self.oauth = None;
        let (target, options) = self.build()?;
        let (probe, options) = (handshake::probe(options.timeout), Arc::new(options));
        let answer = match Connection::open(&target, &options).await {
            Ok(connection) => {
                let _stop = connection.stop.drop_guard_ref();
                Attempt::run(&connection, &probe).await
            }
            Err(error) => Err(error),
        };
        match answer {
            Err(error) if error.kind() == ErrorKind::Connect => Err(error),
            answer => auth.log_in(answer.err().as_ref()).await,
        }
    }

    /// Forgets the stored tokens for this server, and revokes them if their issuer can do that.
    /// Says whether there were any.
    pub async fn log_out(self) -> Result<bool> {
        self.authenticator()?.log_out().await
    }

    /// The `Authorization` header that a client would start with, renewed if it is due.
    pub async fn authorization(&self) -> Result<Option<HeaderValue>> {
        self.authenticator()?.header().await
    }

    fn guarded_client(&self, url: &str) -> Result<egress::Client> {
        Ok(match &self.guard {
            Guard::Settings(settings) => settings.clone().allow_origin(url).build()?,
            Guard::Client(client) => client.clone(),
        })
    }

    fn authenticator(&self) -> Result<Arc<Authenticator>> {
        let (Location::Url { url, .. }, Some(oauth)) = (&self.location, &self.oauth) else {
            return Err(Error::invalid("signing in needs a server's URL, and OAuth settings"));
        };
        let trusted = match &self.guard {
            Guard::Settings(settings) => Some(settings.clone()),
            Guard::Client(_) => None,
        };
        Authenticator::new(
            oauth.clone(),
            url,
            &self.options.name,
            self.guarded_client(url)?,
            trusted,
        )
    }

    fn build(self) -> Result<(Target, Options)> {
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        let auth = self.oauth.as_ref().map(|_| self.authenticator()).transpose()?;
        let target = match self.location {
            Location::Command(_) | Location::Streams(_) if !self.headers.is_empty() => {
                return Err(Error::invalid("a server on stdio takes no headers"));
            }
            Location::Command(command) => Target::Command(command),
            Location::Streams(open) => Target::Streams(open),
            Location::Url { ref url, is_sse, ref function } => {
                let parsed = Url::parse(url).map_err(|error| {
                    Error::invalid(format!("the server's URL is not valid: {error}"))
                })?;
                let route = match function {
                    Some(function) => Route::Function(function.clone()),
                    None => Route::Guarded(self.guarded_client(url)?),
                };
                let http = Arc::new(Http::new(route, parsed, self.headers, auth, &self.options));
                if is_sse { Target::Sse(http) } else { Target::Http(http) }
            }
        };
        Ok((target, self.options))
    }
}
