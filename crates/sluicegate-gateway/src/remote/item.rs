//! An item of a source: which connection a request goes on, and what its caller is told of a failure.

use super::failure::ForwardError;
use super::forward::Forwarding;
use super::link::Link;
use super::listing::Item;
use super::source::RemoteSource;
use super::supervisor::{self, START_WAIT};
use serde_json::{Value, json};
use sluicegate::{Error, Relay, RelayRequest, Relayed, Result, RpcError, async_trait};
use sluicegate_client::{ErrorKind, RawJson, RawObject};
use sluicegate_wire::{ErrorClass, codes};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A tool, prompt or resource of a source.
pub(super) struct RemoteItem {
    source: Arc<RemoteSource>,
    /// The name or URI that the source knows, as JSON.
    own_key: RawJson,
    is_read_only: bool,
    needs_task: bool,
}

#[async_trait]
impl Relay for RemoteItem {
    async fn forward(&self, request: RelayRequest) -> Result<Relayed> {
        self.send(&request).await
    }
}

impl RemoteItem {
    pub(super) fn new(source: Arc<RemoteSource>, item: &Item) -> Self {
        let own_key = json!(item.own_key).into();
        Self { source, own_key, is_read_only: item.is_read_only, needs_task: item.needs_task }
    }

    pub(super) fn resource(source: Arc<RemoteSource>, uri: &str) -> Self {
        Self { source, own_key: json!(uri).into(), is_read_only: true, needs_task: false }
    }

    pub(super) async fn send(&self, request: &RelayRequest) -> Result<Relayed> {
        match &self.source.account {
            Some(account) => {
                Box::pin(account.send(&request.context, || self.send_now(request))).await
            }
            None => self.send_now(request).await,
        }
    }

    /// Sends the request with the caller's current credentials. If the source's process has died and the
    /// request is safe to repeat, sends it once more.
    async fn send_now(&self, request: &RelayRequest) -> Result<Relayed> {
        let (source, mut lost) = (&self.source, None);
        loop {
            let link =
                source.link_for(&request.context, |link: &Link| link.started + START_WAIT).await?;
            let connection =
                link.connection(lost.as_ref()).await.map_err(|failure| source.explain(&failure))?;
            // Only now may the source's era be known, and with it that this caller needs a session.
            if !link.is_private && source.link_for_all().is_none() {
                continue;
            }
            let mut call =
                Forwarding::new(&source.dialer, self.is_read_only, request, &link, &connection);
            let outcome = call.run(self.params(request), self.needs_task).await;
            let may_have_written = !self.is_read_only && call.has_started.load(Relaxed);
            drop(call);
            if !source.settings().is_command() {
                record_status(request, &outcome);
            }
            let error = match outcome {
                Ok(result) => {
                    connection.has_served.store(true, Relaxed);
                    return self.finish(request, &link, result).await;
                }
                Err(ForwardError::Gateway(error)) => error,
                Err(ForwardError::Source(error))
                    if error.rpc().is_some() && is_about_the_call(&error) =>
                {
                    return Err(relayed_error(&error, request.method == "resources/read"));
                }
                Err(ForwardError::Source(error)) => {
                    let is_safe_to_repeat = !may_have_written && !error.is_outcome_unknown();
                    let has_died =
                        error.kind() == ErrorKind::Closed && source.settings().is_command();
                    if has_died && is_safe_to_repeat && lost.replace(connection).is_none() {
                        continue;
                    }
                    if !is_safe_to_repeat {
                        request.record_uncertain_effect();
                    }
                    let message = error.message().to_owned();
                    // After a 401, a linked account would send the call again.
                    let status =
                        error.status().filter(|_| is_safe_to_repeat || source.account.is_none());
                    source.explain(&supervisor::Failure { message, status })
                }
            };
            if may_have_written {
                request.record_uncertain_effect();
            }
            return Err(error);
        }
    }

    async fn finish(
        &self,
        request: &RelayRequest,
        link: &Link,
        result: Relayed,
    ) -> Result<Relayed> {
        if !self.is_read_only && !result.is_error() {
            request.context.record_effect();
        }
        if request.is_subscribing {
            link.watch(&request.context).await;
        }
        Ok(result)
    }

    /// Only what the gateway has read goes on, so the source cannot read a different request.
    fn params(&self, request: &RelayRequest) -> RawObject {
        let (mut params, sent) = (RawObject::default(), request.arguments.clone());
        match request.method {
            "resources/read" => params.insert("uri", self.own_key.clone()),
            "completion/complete" => {
                let sent = sent.object().unwrap_or_default();
                let is_prompt =
                    sent.parse::<Value>("ref").is_some_and(|it| it["type"] == "ref/prompt");
                let (kind, key) =
                    if is_prompt { ("ref/prompt", "name") } else { ("ref/resource", "uri") };
                let mut reference = RawObject::default();
                reference.insert("type", json!(kind));
                reference.insert(key, self.own_key.clone());
                params.insert("ref", reference);
                for name in ["argument", "context"] {
                    if let Some(value) = sent.get(name) {
                        params.insert(name, value.clone());
                    }
                }
            }
            _ => {
                params.insert("name", self.own_key.clone());
                params.insert("arguments", sent);
            }
        }
        params
    }
}

fn record_status(request: &RelayRequest, outcome: &Result<Relayed, ForwardError>) {
    let status = match outcome {
        Ok(_) => Some(200),
        Err(ForwardError::Source(error)) => error.status().or(error.rpc().map(|_| 200)),
        Err(ForwardError::Gateway(_)) => None,
    };
    if let Some(status) = status {
        request.record_status(status);
    }
}

/// A refusal of the gateway's request, or of its credential, is not the caller's own error.
fn is_about_the_call(error: &sluicegate_client::Error) -> bool {
    !matches!(error.status(), Some(401 | 403 | 429))
        && !matches!(error.code(), Some(codes::HEADER_MISMATCH | codes::UNSUPPORTED_REVISION))
}

fn relayed_error(error: &sluicegate_client::Error, is_read: bool) -> Error {
    match error.rpc().cloned() {
        // Passed on as it is, this would send the client to sign in to the gateway again.
        Some(rpc) if matches!(rpc.code, codes::REJECTED | codes::REJECTED_BEFORE_2026) => {
            Error::new(rpc.message)
        }
        Some(rpc) if rpc.code == codes::MISSING_CAPABILITY => {
            rpc.with_class(ErrorClass::Malformed).into()
        }
        // 2026-07-28 reports a missing resource as invalid params; older revisions have a code for it.
        Some(mut rpc)
            if is_read
                && rpc.code == codes::INVALID_PARAMS
                && rpc.data.as_ref().is_some_and(|data| data["uri"].is_string()) =>
        {
            rpc.code = codes::RESOURCE_NOT_FOUND;
            rpc.into()
        }
        Some(rpc) => rpc.into(),
        None => RpcError::internal(error.message()).into(),
    }
}
