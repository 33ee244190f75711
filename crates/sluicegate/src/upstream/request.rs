//! Builds a request to an upstream, and sends it with the right credentials.

use super::attached::AttachedCredentials;
use super::path::{check_encoded, encode};
use super::registry::OriginClient;
use super::reply::{Reply, transport_failure};
use super::status::refusal;
use crate::call::Effect;
use crate::caller::header_name;
use crate::error::{Error, Result};
use crate::handler::Context;
use crate::schema::MAX_DEPTH;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde::Serialize;
use sluicegate_egress::Url;
use sluicegate_wire::json::{self, Node, Tape, View};
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

/// Where a request goes, and for which call.
#[derive(Clone)]
pub(super) struct Destination {
    pub(super) client: Arc<OriginClient>,
    pub(super) context: Context,
    /// The base URL, for an origin whose host depends on the tenant.
    pub(super) tenant_url: Option<Arc<Url>>,
}

impl Destination {
    pub(super) fn base_url(&self) -> Result<&Url> {
        let origin = &self.client.origin;
        match &self.tenant_url {
            Some(url) => Ok(url),
            None if origin.tenant_domain.is_none() => Ok(&origin.base),
            None => Err(Error::new("The server is set up wrongly; tell its operator.").because(
                format!("the host of {} holds {{tenant}}, so call Upstream::tenant", origin.name),
            )),
        }
    }
}

/// A request to an upstream. A mistake in any step is reported by [`send`](Self::send).
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    destination: Destination,
    method: Method,
    path: String,
    query: String,
    headers: HeaderMap,
    body: Bytes,
    is_write: bool,
    timeout: Option<Duration>,
    tolerated: Vec<u16>,
    mistake: Option<Error>,
}

impl Request {
    pub(super) fn new(destination: Destination, method: Method, target: &str) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Self {
            path: [destination.client.origin.base.path().trim_end_matches('/'), path].concat(),
            query: query.to_owned(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            is_write: !method.is_safe(),
            timeout: None,
            tolerated: Vec::new(),
            mistake: check_encoded(path).err(),
            destination,
            method,
        }
    }

    /// Ends the path with a slash.
    pub fn trailing_slash(mut self) -> Self {
        self.path.push('/');
        self
    }

    /// Adds a query parameter. `None` adds nothing, and a list repeats the name.
    pub fn query(self, name: &str, value: impl Serialize) -> Self {
        self.step(|request| append_pairs(&mut request.query, name, &value))
    }

    /// Sets a header. The origin's credentials win over one of the same name.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.step(|request| {
            let invalid = |_| Error::arguments(format!("the {name} header cannot hold that value"));
            request
                .headers
                .insert(header_name(name)?, HeaderValue::from_str(value).map_err(invalid)?);
            Ok(())
        })
    }

    /// Sends a JSON body, as `application/json` unless you have set another `Content-Type`.
    pub fn json(self, value: &impl Serialize) -> Self {
        self.step(|request| {
            let json = HeaderValue::from_static("application/json");
            request.headers.entry(header::CONTENT_TYPE).or_insert(json);
            request.body = String::from(Box::<str>::from(json::to_raw(value)?)).into();
            Ok(())
        })
    }

    /// Sends a form, encoded as [`query`](Self::query) encodes.
    pub fn form(self, fields: impl IntoIterator<Item = (impl AsRef<str>, impl Serialize)>) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").step(|request| {
            let mut body = String::new();
            for (name, value) in fields {
                append_pairs(&mut body, name.as_ref(), &value)?;
            }
            request.body = body.into();
            Ok(())
        })
    }

    /// Sends any other body.
    pub fn body(self, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.header("content-type", content_type) }
    }

    /// Returns a reply with this status, such as 404, instead of an error.
    pub fn tolerate(mut self, status: u16) -> Self {
        self.tolerated.push(status);
        self
    }

    /// Replaces the time that the request and its reply may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Declares that it changes nothing, whatever its method, as for a search by POST.
    pub fn read_only(self) -> Self {
        Self { is_write: false, ..self }
    }

    /// Declares that it changes something, whatever its method.
    pub fn writes(self) -> Self {
        Self { is_write: true, ..self }
    }

    pub(super) fn step(mut self, step: impl FnOnce(&mut Self) -> Result) -> Self {
        if self.mistake.is_none() {
            self.mistake = step(&mut self).err();
        }
        self
    }

    /// Sends it. A write's 303 counts as a success, and is the reply if the page that it names
    /// cannot be had.
    ///
    /// # Errors
    ///
    /// Any status but a success is an error: a [`Rejection`](crate::Rejection) if the caller's
    /// credential was refused, and otherwise a tool error.
    ///
    /// A write is not sent while a question is open. Nor is it sent again in the same call after it may
    /// have been applied, unless it is a PUT or a DELETE, or has an `Idempotency-Key` header.
    pub async fn send(mut self) -> Result<Reply> {
        self.mistake.take().map_or(Ok(()), Err)?;
        let Destination { client, context, .. } = &self.destination;
        let mut credentials = AttachedCredentials::gather(&client.origin, context).await?;
        let mut reply = self.attempt(&credentials).await?;
        let is_refused = reply.status() == StatusCode::UNAUTHORIZED
            && !reply.saw_other()
            && !reply.left_origin();
        // The rare steps are boxed, so that the future of every call is smaller.
        if is_refused && Box::pin(credentials.renew()).await? {
            reply = Box::pin(self.attempt(&credentials)).await?;
        }
        if reply.is_success() || self.tolerated.contains(&reply.status().as_u16()) {
            return Ok(reply);
        }
        Err(Box::pin(refusal(reply, &client.origin, credentials.holder())).await)
    }

    async fn attempt(&self, credentials: &AttachedCredentials<'_>) -> Result<Reply> {
        let Destination { client, context, .. } = &self.destination;
        let mut url = self.destination.base_url()?.clone();
        url.set_path(&self.path);
        url.set_query(Some(&*self.query).filter(|query| !query.is_empty()));
        let write = match self.is_write {
            true => Some(Box::pin(context.begin_write(self.fingerprint(&url))).await?),
            false => None,
        };
        let mut headers = self.headers.clone();
        headers
            .entry(header::ACCEPT)
            .or_insert(HeaderValue::from_static("application/json, */*;q=0.8"));
        let mut request = client.client.request(self.method.clone(), url).body(self.body.clone());
        if let Some(timeout) = self.timeout {
            request = request.timeout(timeout);
        }
        if self.is_write {
            request = request.writes();
        }
        let request = match credentials.apply(request, headers) {
            Ok(request) => request,
            Err(error) => return Err(settled(write, Effect::None, error)),
        };

        let record = |status| {
            if let Some(record) = &context.0.record {
                record.set_upstream(&self.method, status);
            }
        };
        record(None);
        let response = match request.send().await {
            Ok(response) => Box::new(response),
            Err(error) => {
                return Err(settled(
                    write,
                    effect_of_failure(&error),
                    transport_failure(&client.origin, error),
                ));
            }
        };
        record(Some(response.status()));
        // If its start cannot be read, the write is dropped unsettled, and so counts as unknown.
        let reply =
            Reply::receive(response, client.clone(), context.clone(), credentials.secrets())
                .await?;
        Ok(settled(write, effect_of_status(reply.status(), reply.saw_other()), reply))
    }

    /// Tells this write from others, unless it is safe to send twice. Headers are left out, since a
    /// retry often has a new request id or signature.
    fn fingerprint(&self, url: &Url) -> Option<u64> {
        let is_repeatable = matches!(self.method, Method::PUT | Method::DELETE)
            || self.headers.contains_key("idempotency-key");
        let mut hasher = DefaultHasher::new();
        (!is_repeatable).then(|| {
            (&self.method, url.as_str(), &self.body).hash(&mut hasher);
            hasher.finish()
        })
    }
}

fn settled<T>(write: Option<crate::call::PendingWrite<'_>>, effect: Effect, result: T) -> T {
    if let Some(write) = write {
        write.settle(effect);
    }
    result
}

/// What a write did, if no reply came. Only a failure before it could leave shows that it did nothing.
pub(super) fn effect_of_failure(error: &sluicegate_egress::Error) -> Effect {
    use sluicegate_egress::Error::{Connect, Redirect, Refused, Request, Setting, Stopped};
    match error {
        Connect { .. } | Redirect(_) | Refused(_) | Request(_) | Setting(_) | Stopped(_) => {
            Effect::None
        }
        _ => Effect::Unknown,
    }
}

fn effect_of_status(status: StatusCode, saw_other: bool) -> Effect {
    match status.as_u16() {
        _ if saw_other || status.is_success() => Effect::Applied,
        // These two say that the request was not taken up.
        501 | 503 => Effect::None,
        // The upstream failed midway, or a gateway lost its answer.
        500.. => Effect::Unknown,
        // Web frameworks answer a form that they took with this, and one that they refused too.
        302 => Effect::Unknown,
        _ => Effect::None,
    }
}

/// It goes through JSON text, where every number has the digits that its type gives it.
fn append_pairs(encoded: &mut String, name: &str, value: &impl Serialize) -> Result {
    fn append(encoded: &mut String, name: &str, value: Node<'_>) -> Result {
        let text = match value.view() {
            View::Null => return Ok(()),
            View::Array(mut items) => {
                return items.try_for_each(|item| append(encoded, name, item));
            }
            View::String(text) => text.into(),
            _ => value.json(),
        };
        let separator = if encoded.is_empty() { "" } else { "&" };
        Ok(write!(encoded, "{separator}{}={}", encode(name), encode(&text))?)
    }
    let (json, mut tape) = (json::to_raw(value)?, Tape::new());
    append(encoded, name, tape.read(json.get().as_bytes(), MAX_DEPTH)?)
}
