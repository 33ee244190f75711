//! An upstream's reply.

use super::origin::Origin;
use super::registry::OriginClient;
use crate::error::{Error, Result};
use crate::handler::Context;
use crate::secret::Secret;
use bytes::{Bytes, BytesMut};
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use sluicegate_egress::{Response, text};
use sluicegate_wire::json::Tape;
use std::fmt;
use std::sync::Arc;

const PEEK_BYTES: usize = 16 << 10;
/// As deep as serde_json reads.
const MAX_DEPTH: usize = 128;
/// A handler holds a body, and then what it makes of it.
const COPIES_OF_BODY: usize = 2;

/// A reply from an upstream, whose body is read under the client's deadline and size cap, and
/// counts against the server's memory budget.
pub struct Reply {
    response: Box<Response>,
    client: Arc<OriginClient>,
    context: Context,
    status: StatusCode,
    /// The start of the body, if it was read to judge the reply.
    peeked: Vec<u8>,
    /// The bytes that it counts against the call's memory.
    reserved: usize,
    secrets: Vec<Secret>,
}

impl Reply {
    pub(super) async fn receive(
        response: Box<Response>,
        client: Arc<OriginClient>,
        context: Context,
        secrets: Vec<Secret>,
    ) -> Result<Self> {
        let mut reply = Self {
            status: response.status(),
            response,
            client,
            context,
            peeked: Vec::new(),
            reserved: 0,
            secrets,
        };
        if let Some(classify) = reply.client.origin.classifier.clone() {
            // This upstream's status proves nothing without its body.
            Box::pin(reply.fill_peeked()).await?;
            reply.status =
                classify(reply.status, reply.headers(), &reply.peeked).unwrap_or(reply.status);
        }
        Ok(reply)
    }

    /// The start of the body as text, or as much of it as could be read.
    pub(super) async fn peek_text(&mut self) -> String {
        _ = self.fill_peeked().await;
        text::decode(&self.peeked, self.header("content-type")).text.into_owned()
    }

    async fn fill_peeked(&mut self) -> Result {
        while self.peeked.len() < PEEK_BYTES
            && let Some(chunk) = self.next_chunk().await?
        {
            self.peeked.extend_from_slice(&chunk);
        }
        Ok(())
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = self
            .response
            .chunk()
            .await
            .map_err(|error| transport_failure(&self.client.origin, error))?;
        self.reserve(chunk.as_ref().map_or(0, Bytes::len) * COPIES_OF_BODY).await?;
        Ok(chunk)
    }

    async fn reserve(&mut self, bytes: usize) -> Result {
        self.reserved += bytes;
        self.context.reserve_memory(bytes).await
    }

    pub(super) fn is_success(&self) -> bool {
        self.status.is_success() || (self.status == StatusCode::SEE_OTHER && self.saw_other())
    }

    pub(super) fn left_origin(&self) -> bool {
        self.response.left_origin()
    }

    pub(super) fn saw_other(&self) -> bool {
        self.response.saw_other()
    }

    /// Text from this reply, without any of the request's credentials that it echoes. Conceal text
    /// before you cut it, or part of a credential could remain.
    pub fn conceal(&self, text: String) -> String {
        conceal(text, &self.secrets)
    }

    /// The upstream's status, or the one that [`Origin::classify`] gave instead.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// One header as text, if it is present and printable.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.header(name)
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        if !self.peeked.is_empty() {
            return Ok(Some(std::mem::take(&mut self.peeked).into()));
        }
        self.next_chunk().await
    }

    /// The whole body.
    pub async fn bytes(mut self) -> Result<Bytes> {
        self.read_all().await
    }

    async fn read_all(&mut self) -> Result<Bytes> {
        let Some(first) = self.chunk().await? else { return Ok(Bytes::new()) };
        let Some(second) = self.chunk().await? else { return Ok(first) };
        let mut all = BytesMut::from(first);
        all.extend_from_slice(&second);
        while let Some(chunk) = self.chunk().await? {
            all.extend_from_slice(&chunk);
        }
        Ok(all.freeze())
    }

    /// The whole body as text, in the encoding that it declares or shows.
    pub async fn text(mut self) -> Result<String> {
        let bytes = self.read_all().await?;
        Ok(text::decode(&bytes, self.header("content-type")).text.into_owned())
    }

    /// The whole body, decoded from JSON.
    ///
    /// # Errors
    ///
    /// If it does not fit `T`, or has a number that `T` would round. `Box<RawValue>` keeps any number.
    pub async fn json<T: DeserializeOwned>(mut self) -> Result<T> {
        let bytes = self.read_all().await?;
        let unreadable = |why: String| {
            let name = &self.client.origin.name;
            Error::new(format!("{name} sent a reply that this server could not read.")).because(why)
        };
        let mut tape = Tape::new();
        let body = tape
            .read(&bytes, MAX_DEPTH)
            .map_err(|error| unreadable(format!("it is not JSON near byte {}", error.index())))?;
        self.reserved += body.decoded_size();
        self.context.reserve_memory(body.decoded_size()).await?;
        body.decode().map_err(|why| unreadable(self.conceal(why.to_string())))
    }
}

/// A tool that reads page after page is charged for one page, not for all of them.
impl Drop for Reply {
    fn drop(&mut self) {
        self.context.release_memory(self.reserved);
    }
}

pub(super) fn conceal(mut text: String, secrets: &[Secret]) -> String {
    for secret in secrets {
        text = sluicegate_egress::mask(text, secret.expose()).into_owned();
    }
    text
}

pub(super) fn transport_failure(origin: &Origin, error: sluicegate_egress::Error) -> Error {
    Error::new(format!("The request to {} failed: {error}.", origin.name)).because(error)
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("status", &self.status).finish_non_exhaustive()
    }
}
