//! Starts or reaches a source, with the credentials that are named for it and no others.

use super::connection::{Audience, CallInFlight, Connection, RootsRequest};
use crate::config::{Address, McpSource, Place};
use crate::controls::Controls;
use crate::host::{Shared, log};
use crate::sandbox::Sandbox;
use crate::{loops, names};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sluicegate::http::header::AUTHORIZATION;
use sluicegate::{Ask, Result, RpcError, egress};
use sluicegate_client::{Client, ClientBuilder, Command, Question, RawJson, Skipped};
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) const APPS: &str = "io.modelcontextprotocol/ui";

/// What all the links of one source have in common.
pub(super) struct Dialer {
    pub(super) name: String,
    /// The prefix added to the names of the source's items, if any.
    pub(super) prefix: Option<String>,
    pub(super) settings: McpSource,
    pub(super) controls: Controls,
    /// What the log last said of its rules and pins.
    pub(super) reported: Mutex<Vec<String>>,
    pub(super) shared: Arc<Shared>,
    /// One pool of HTTP connections, for every link.
    http: Option<egress::Client>,
}

/// What must not be repeated from a source's words.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn conceal(&self, text: &str) -> String {
        self.0.iter().fold(Cow::from(text), |text, secret| egress::mask(text, secret)).into_owned()
    }
}

impl Dialer {
    pub(super) fn new(
        name: &str,
        settings: McpSource,
        controls: Controls,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let http = match &settings.address {
            Address::Url { url, .. } => {
                Some(shared.host.flags.egress().settings()?.allow_origin(url.as_str()).build()?)
            }
            Address::Command { .. } => None,
        };
        let prefix = settings.has_prefix.then(|| names::prefix(name));
        Ok(Self {
            name: name.to_owned(),
            prefix,
            settings,
            controls,
            reported: Mutex::default(),
            shared,
            http,
        })
    }

    /// The sandbox of one process, if the source has one.
    pub(super) fn open_sandbox(&self) -> Result<Option<Sandbox>> {
        let Some(settings) = &self.settings.sandbox else { return Ok(None) };
        Sandbox::open(&self.name, settings, self.shared.host.flags.egress().settings()?).map(Some)
    }

    /// A local server may take roots as leave to read there, which a remote caller must not grant.
    pub(super) fn takes_roots(&self) -> bool {
        self.shared.has_one_caller()
            || !matches!(self.settings.address, Address::Command { takes_roots: false, .. })
    }

    /// The configured credentials, and those of one caller.
    pub(super) fn secrets(&self, of_caller: &[String]) -> Secrets {
        let configured = match &self.settings.address {
            Address::Command { env, .. } => Vec::from_iter(env.iter().map(|(_, value)| &**value)),
            Address::Url { url, headers, .. } => {
                let tokens = headers.iter().filter_map(|(_, value)| value.rsplit(' ').next());
                tokens.chain(url.query()).chain([url.path()]).collect()
            }
        };
        let of_caller = of_caller.iter().map(|credential| without_scheme(credential));
        Secrets(configured.into_iter().chain(of_caller).map(str::to_owned).collect())
    }

    /// Logs what the source says, without the credentials that it may quote.
    fn logger(&self, credentials: &[String]) -> impl Fn(&str) + Send + Sync + use<> {
        let (name, secrets) = (self.name.clone(), self.secrets(credentials));
        move |line| log(&name, format_args!("{:.2000}", secrets.conceal(line)))
    }

    /// `credentials` holds a caller's value for each credential, and then for each claim.
    pub(super) async fn connect(
        &self,
        credentials: &[String],
        sandbox: Option<&Sandbox>,
    ) -> sluicegate_client::Result<Connection> {
        let audience = Audience::<CallInFlight>::new(self.shared.host.flags.behind_gateway);
        let (audience, roots) = (Arc::new(Mutex::new(audience)), Arc::new(RootsRequest::default()));
        let (takes_roots, asked, asked_for_roots) =
            (self.takes_roots(), audience.clone(), roots.clone());
        let (readers, log_message, log_stray) =
            (audience.clone(), self.logger(credentials), self.logger(credentials));
        // An older server hears of capabilities once, before any caller is known.
        let mut client = self
            .client(credentials, sandbox)
            .name("sluicegate", env!("CARGO_PKG_VERSION"))
            .capability("sampling", json!({ "tools": {} }))
            .capability("extensions", json!({ APPS: apps_settings() }))
            .on_question(move |question| {
                let call = asked.lock().newest_call().map(|call| call.ask);
                answer_any(call, question, takes_roots, asked_for_roots.clone())
            })
            .on_notification(move |notification| {
                let Some(message) = notification.log() else { return };
                let call = readers.lock().newest_call().filter(|call| call.takes_any_log);
                match (call, notification.params.parse()) {
                    (Some(call), Ok(params)) => call.request.log(message.level, params),
                    _ => log_message(&message.data.to_string()),
                }
            })
            .on_skipped(move |skipped| {
                if let Skipped::Text(text) = skipped {
                    log_stray(&format!("not protocol: {}", String::from_utf8_lossy(text)));
                }
            });
        if let Some(token) = credentials.first().filter(|_| self.settings.link.is_some()) {
            client = client.mask(without_scheme(token));
        }
        if takes_roots {
            client = client.capability("roots", json!({ "listChanged": true }));
        }
        let client = client.connect().await?;
        Ok(Connection {
            revision: client.revision(),
            client,
            audience,
            roots,
            has_served: false.into(),
        })
    }

    fn client(&self, credentials: &[String], sandbox: Option<&Sandbox>) -> ClientBuilder {
        let forwarded = self.settings.credential_places().zip(credentials);
        match &self.settings.address {
            Address::Command { words, env, inherits_env, cwd, .. } => {
                let mut command = match sandbox {
                    Some(_) => Command::new(Sandbox::LAUNCHER).args(words),
                    None => Command::new(&words[0]).args(&words[1..]),
                };
                command = command.on_stderr(self.logger(credentials));
                if *inherits_env {
                    command = without_own_settings(command);
                }
                for (name, value) in sandbox.into_iter().flat_map(Sandbox::environment) {
                    command = command.env(name, value);
                }
                if let Some(folder) = cwd {
                    command = command.current_dir(folder);
                }
                for (name, value) in env {
                    command = command.env(name, value);
                }
                for (forward, value) in forwarded {
                    if let Place::Variable(name) = &forward.place {
                        command = command.env(name, without_scheme(value));
                    }
                }
                // The link starts it again, with back-off.
                Client::command(command.env(loops::ANCESTORS, &self.shared.ancestors))
                    .reconnect(false)
            }
            Address::Url { url, is_sse, headers, uses_login } => {
                let mut client =
                    if *is_sse { Client::sse(url.as_str()) } else { Client::http(url.as_str()) };
                for (name, value) in headers {
                    client = client.header(name, value);
                }
                for (forward, value) in forwarded {
                    client = match &forward.place {
                        Place::Header(name) if *name == *forward.header => {
                            client.header(name, value)
                        }
                        Place::Header(name) => client.header(name, without_scheme(value)),
                        _ => client
                            .header(AUTHORIZATION, format!("Bearer {}", without_scheme(value))),
                    };
                }
                let claims = credentials.iter().skip(self.settings.credential_places().count());
                for (fixed, value) in self.settings.claim_headers.iter().zip(claims) {
                    client = client.header(&fixed.name, value);
                }
                let has_credential = self.settings.credential_places().next().is_some()
                    || headers.iter().any(|(name, _)| name == AUTHORIZATION);
                let signs_in = !has_credential && (*uses_login || self.shared.has_one_caller());
                match (self.shared.host.oauth.clone().filter(|_| signs_in), &self.http) {
                    // Signing in may reach an issuer on this machine, which the pooled client does not trust.
                    (Some(oauth), _) => {
                        client.oauth(oauth).egress(self.shared.host.api.egress.clone())
                    }
                    (None, Some(http)) => client.guarded_by(http.clone()),
                    (None, None) => client,
                }
            }
        }
    }
}

pub(crate) fn apps_settings() -> Value {
    json!({ "mimeTypes": ["text/html;profile=mcp-app"] })
}

/// Passes on the environment, except for the gateway's own settings and secrets.
fn without_own_settings(command: Command) -> Command {
    let others = std::env::vars_os()
        .filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SLUICEGATE_"));
    others.fold(command, |command, (name, value)| command.env(name, value))
}

fn without_scheme(credential: &str) -> &str {
    match credential.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim_start(),
        _ => credential,
    }
}

/// Like [`answer`], for a question that came outside any one call.
async fn answer_any(
    call: Option<Ask>,
    question: Question,
    takes_roots: bool,
    roots: Arc<RootsRequest>,
) -> Result<RawJson, RpcError> {
    if question.method != "roots/list" {
        return answer(call, question, takes_roots).await;
    }
    roots.is_outstanding.store(call.is_none(), Relaxed);
    if call.is_none() {
        return Ok(no_roots());
    }
    let answer = answer(call, question, takes_roots).await;
    roots.answered.notify_waiters();
    answer
}

fn no_roots() -> RawJson {
    json!({ "roots": [] }).into()
}

/// Puts an older server's question to a call, or refuses it if there is none that may see it.
pub(super) async fn answer(
    call: Option<Ask>,
    question: Question,
    takes_roots: bool,
) -> Result<RawJson, RpcError> {
    let call = call.ok_or_else(|| {
        RpcError::internal(
            "The gateway cannot tell which caller this is for. Its operator can set per_caller.",
        )
    })?;
    let key = question.method.split('/').next().unwrap_or_default();
    let answer = relay(&call, key, &question.method, &question.params, takes_roots).await;
    answer.map_err(|error| RpcError::internal(error.to_string()))
}

/// Puts a source's question to the caller.
pub(super) async fn relay(
    call: &Ask,
    key: &str,
    method: &str,
    params: &RawJson,
    takes_roots: bool,
) -> Result<RawJson> {
    if method == "roots/list" && !takes_roots {
        return Ok(no_roots());
    }
    let params = if *params == RawJson::NULL { RawJson::EMPTY } else { params.clone() };
    Ok(call.relay(key, method, params).await?.into())
}
