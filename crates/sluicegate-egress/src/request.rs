//! One request, and the redirects that follow from it.

use crate::deadline::{Deadline, Limits};
use crate::error::Error;
use crate::hooks::Hooks;
use crate::hop::{Hop, HopResponse};
use crate::pool::Pool;
use crate::response::Response;
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use std::pin::pin;
use std::sync::Arc;
use url::Url;

const MAX_REDIRECTS: usize = 10;
const USER_AGENT: &str = concat!("sluicegate/", env!("CARGO_PKG_VERSION"));

/// A request being put together. Its headers and body go to the first URL's origin alone.
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    pool: Arc<Pool>,
    hooks: Option<Arc<dyn Hooks>>,
    method: Method,
    is_write: bool,
    url: Result<Url, Error>,
    headers: HeaderMap,
    query_credentials: Vec<(String, String)>,
    body: Bytes,
    limits: Limits,
    named_only: bool,
    follows_redirects: bool,
}

impl Request {
    pub(crate) fn new(
        pool: Arc<Pool>,
        hooks: Option<Arc<dyn Hooks>>,
        limits: Limits,
        method: Method,
        url: Result<Url, Error>,
    ) -> Self {
        Self {
            pool,
            hooks,
            limits,
            is_write: !method.is_safe(),
            method,
            url,
            headers: HeaderMap::new(),
            query_credentials: Vec::new(),
            body: Bytes::new(),
            named_only: false,
            follows_redirects: true,
        }
    }

    /// Sets a header. One that is not valid fails the request when it is sent.
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        match (name.try_into(), value.try_into()) {
            (Ok(name), Ok(value)) => _ = self.headers.insert(name, value),
            (Ok(name), Err(_)) => {
                self.url = Err(Error::Request(format!("the {name} header cannot hold that value")));
            }
            (Err(_), _) => self.url = Err(Error::Request("a header's name is not valid".into())),
        }
        self
    }

    /// Sets every header in the map.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        if self.headers.is_empty() {
            self.headers = headers;
        } else {
            self.headers.extend(headers);
        }
        self
    }

    /// Sets a query parameter that, like a header, follows redirects within the first origin.
    pub fn query_credential(mut self, name: &str, value: &str) -> Self {
        self.query_credentials.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Declares that it changes something whatever its method, so that it is never sent twice.
    pub fn writes(self) -> Self {
        Self { is_write: true, ..self }
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// Replaces the client's deadline for this request.
    pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
        self.limits.timeout = timeout;
        self
    }

    /// Replaces the client's cap on the decoded body for this request.
    pub fn max_bytes(mut self, max_bytes: u64) -> Self {
        self.limits.max_bytes = max_bytes;
        self
    }

    /// Refuses the public internet too. Each hop must be to an allowed origin, or to a literal
    /// address in an allowed range. No other name is even looked up, as that would leak it.
    pub fn named_only(mut self) -> Self {
        self.named_only = true;
        self
    }

    /// Returns a redirect as the reply, and does not follow it.
    pub fn no_redirects(self) -> Self {
        Self { follows_redirects: false, ..self }
    }

    /// For a reply that may go on for ever: lifts the deadline and the cap, and fails with
    /// [`Error::Idle`] when nothing comes for `idle`. The reader must bound what it keeps.
    pub fn stream(mut self, idle: std::time::Duration) -> Self {
        self.limits = Limits { timeout: idle, is_stream: true, max_bytes: u64::MAX };
        self
    }

    /// Sends the request, follows redirects, and returns when the last reply's headers are in.
    ///
    /// A 303 after a write means that the write was done. If the page that it names cannot be had,
    /// the reply is that 303, without its body.
    pub async fn send(self) -> Result<Response, Error> {
        let mut hop = Hop {
            method: self.method,
            is_write: self.is_write,
            url: self.url?,
            headers: self.headers,
            query_credentials: self.query_credentials,
            body: self.body,
            follows_redirects: self.follows_redirects,
            saw_other: false,
            left_origin: false,
        };
        hop.headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        let mut redirects = Redirects {
            pool: &self.pool,
            hooks: self.hooks.as_deref(),
            named_only: self.named_only,
            deadline: Deadline::start(self.limits),
            receipt: None,
        };
        let last = redirects.follow(&mut hop).await;
        let deadline = redirects.deadline;
        match (last, redirects.receipt) {
            (Ok(reply), Some(receipt)) if !reply.status().is_success() => Ok(*receipt),
            (Err(_), Some(receipt)) => Ok(*receipt),
            (reply, _) => Ok(Response::new(reply?, hop, deadline, self.hooks)),
        }
    }
}

/// What holds for every hop of one request.
struct Redirects<'a> {
    pool: &'a Pool,
    hooks: Option<&'a dyn Hooks>,
    named_only: bool,
    deadline: Deadline,
    /// A write's 303, once one has been passed.
    receipt: Option<Box<Response>>,
}

impl Redirects<'_> {
    /// Sends each hop that the policy allows, and returns the last one's response.
    async fn follow(&mut self, hop: &mut Hop) -> Result<HopResponse, Error> {
        let policy = &self.pool.dialler.policy;
        let first = policy.named_origin(&hop.url);
        for redirects in 0..=MAX_REDIRECTS {
            policy.check_url(&hop.url)?;
            if self.named_only {
                policy.check_named(&hop.url)?;
            }
            // Trust in a named origin is for the client's owner to use, not for a site it redirects to.
            if hop.left_origin && first.is_some() && first == policy.named_origin(&hop.url) {
                return Err(Error::Redirect("another site redirected back to a trusted origin"));
            }
            if let Some(hooks) = self.hooks
                && redirects == 0
                && hop.is_write
            {
                hooks.before_write().await.map_err(Error::Stopped)?;
            }
            let reply = self.deadline.race(pin!(hop.send(self.pool))).await?;
            if reply.status() == StatusCode::SEE_OTHER && !hop.method.is_safe() {
                let receipt = Response::receipt(&reply, hop.url.clone(), self.deadline);
                self.receipt = Some(receipt.into());
            }
            if !hop.follow(&reply)? {
                return Ok(reply);
            }
        }
        Err(Error::Redirect("there were more than 10 redirects"))
    }
}
