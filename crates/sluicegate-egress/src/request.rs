//! One request, and the redirects that follow from it.

use crate::client::Client;
use crate::error::Error;
use crate::hop::{Hop, Reply};
use crate::response::{Budget, Deadline, Response};
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use url::Url;

const MAX_REDIRECTS: usize = 10;
const USER_AGENT: &str = concat!("sluicegate/", env!("CARGO_PKG_VERSION"));

/// A request being put together. Its headers and body go to the first URL's origin alone.
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    client: Client,
    method: Method,
    is_write: bool,
    url: Result<Url, Error>,
    headers: HeaderMap,
    query_credentials: Vec<(String, String)>,
    body: Bytes,
    budget: Budget,
    named_only: bool,
}

impl Request {
    pub(crate) fn new(client: Client, method: Method, url: Result<Url, Error>) -> Self {
        Self {
            budget: Budget {
                timeout: client.shared.timeout,
                is_stream: false,
                max_bytes: client.shared.max_bytes,
            },
            client,
            is_write: !method.is_safe(),
            method,
            url,
            headers: HeaderMap::new(),
            query_credentials: Vec::new(),
            body: Bytes::new(),
            named_only: false,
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
        self.budget.timeout = timeout;
        self
    }

    /// Replaces the client's cap on the decoded body for this request.
    pub fn max_bytes(mut self, max_bytes: u64) -> Self {
        self.budget.max_bytes = max_bytes;
        self
    }

    /// Refuses the public internet too. Each hop must be to an allowed origin, or to a literal
    /// address in an allowed range. No other name is even looked up, as that would leak it.
    pub fn named_only(mut self) -> Self {
        self.named_only = true;
        self
    }

    /// For a reply that may go on for ever: lifts the deadline and the cap, and fails with
    /// [`Error::Idle`] when nothing comes for `idle`. The reader must bound what it keeps.
    pub fn stream(mut self, idle: std::time::Duration) -> Self {
        self.budget = Budget { timeout: idle, is_stream: true, max_bytes: u64::MAX };
        self
    }

    /// Sends the request, follows redirects, and returns when the last reply's headers are in.
    ///
    /// A 303 after a write means that the write was done. If the page that it names cannot be had,
    /// the reply is that 303, without its body.
    pub async fn send(self) -> Result<Response, Error> {
        let Self {
            client,
            method,
            is_write,
            url,
            mut headers,
            query_credentials,
            body,
            budget,
            named_only,
        } = self;
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        let mut hop = Hop {
            method,
            is_write,
            url: url?,
            headers,
            query_credentials,
            body,
            saw_other: false,
            left_origin: false,
        };
        let (deadline, mut receipt) = (budget.start(), None);
        match (last_reply(&client, &mut hop, deadline, named_only, &mut receipt).await, receipt) {
            (Ok(reply), Some(receipt)) if !reply.status().is_success() => Ok(*receipt),
            (Err(_), Some(receipt)) => Ok(*receipt),
            (reply, _) => Ok(Response::new(reply?, hop, deadline, client.hooks)),
        }
    }
}

/// Leaves a write's 303 in `receipt`, if it passes one.
async fn last_reply(
    client: &Client,
    hop: &mut Hop,
    deadline: Deadline,
    named_only: bool,
    receipt: &mut Option<Box<Response>>,
) -> Result<Reply, Error> {
    let (policy, first) = (&client.shared.dialler.policy, hop.url.origin());
    for redirects in 0..=MAX_REDIRECTS {
        policy.check_url(&hop.url)?;
        if named_only {
            policy.check_named(&hop.url)?;
        }
        // Trust in a named origin is for the client's owner to use, not for a site it redirects to.
        if hop.left_origin && first == hop.url.origin() && policy.names(&hop.url) {
            return Err(Error::Redirect("another site redirected back to a trusted origin"));
        }
        if let Some(hooks) = &client.hooks
            && redirects == 0
            && hop.is_write
        {
            hooks.before_write().await.map_err(Error::Stopped)?;
        }
        let reply = deadline.race(hop.send(client)).await?;
        if reply.status() == StatusCode::SEE_OTHER && !hop.method.is_safe() {
            *receipt = Some(Box::new(Response::receipt(&reply, hop.url.clone(), deadline)));
        }
        if !hop.follow(&reply)? {
            return Ok(reply);
        }
    }
    Err(Error::Redirect("there were more than 10 redirects"))
}
