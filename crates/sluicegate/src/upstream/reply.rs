//! An upstream's reply.

use super::client::Link;
use super::effect::Effect;
use crate::call::Context;
use crate::error::{Error, Result};
use crate::secret::Secret;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use sluicegate_egress::Response;
use std::fmt;
use std::sync::Arc;

const PEEK_BYTES: usize = 16 << 10;

/// A reply from an upstream, whose body is read under the client's deadline and size cap.
pub struct Reply {
    response: Response,
    link: Arc<Link>,
    status: StatusCode,
    /// The start of the body, if it was read to judge the reply.
    peeked: Vec<u8>,
    secrets: Vec<Secret>,
    effect: Effect,
}

impl Reply {
    /// `writer` is the call, if the request was a write. It is told of any effect.
    pub(super) async fn receive(
        response: Result<Response, sluicegate_egress::Error>,
        link: Arc<Link>,
        secrets: Vec<Secret>,
        writer: Option<&Context>,
    ) -> Result<Self> {
        let record = |effect| match writer {
            Some(context) if effect != Effect::None => {
                context.record_effect();
                effect
            }
            _ => Effect::None,
        };
        let response = response
            .map_err(|error| failure(&link, record(Effect::of_unanswered_write(&error)), error))?;
        let (status, peeked, effect) = (response.status(), Vec::new(), Effect::None);
        let mut reply = Self { status, response, link, peeked, secrets, effect };
        if let Some(classify) = reply.link.origin.classifier.clone() {
            // This upstream's status proves nothing without its body.
            let peeked = reply.fill_peeked().await;
            peeked.map_err(|error| failure(&reply.link, record(Effect::Unknown), error))?;
            reply.status = classify(status, reply.headers(), &reply.peeked).unwrap_or(status);
        }
        reply.effect = record(Effect::of_answered_write(reply.status, reply.saw_other()));
        Ok(reply)
    }

    /// The start of the body, or as much of it as could be read.
    pub(super) async fn peek(&mut self) -> &[u8] {
        _ = self.fill_peeked().await;
        &self.peeked
    }

    async fn fill_peeked(&mut self) -> Result<(), sluicegate_egress::Error> {
        while self.peeked.len() < PEEK_BYTES
            && let Some(chunk) = self.response.chunk().await?
        {
            self.peeked.extend_from_slice(&chunk);
        }
        Ok(())
    }

    pub(super) fn is_success(&self) -> bool {
        self.status.is_success()
            || (self.status == StatusCode::SEE_OTHER && self.effect == Effect::Done)
    }

    pub(super) fn effect(&self) -> Effect {
        self.effect
    }

    pub(super) fn left_origin(&self) -> bool {
        self.response.left_origin()
    }

    pub(super) fn saw_other(&self) -> bool {
        self.response.saw_other()
    }

    /// Text from this reply, without any of the request's credentials that it echoes.
    pub fn conceal(&self, mut text: String) -> String {
        // A very short value would match by chance, and replacing it would corrupt the text.
        for token in self.secrets.iter().map(Secret::expose).filter(|token| token.len() >= 8) {
            let in_query: String = form_urlencoded::byte_serialize(token.as_bytes()).collect();
            let in_json = token.contains('/').then(|| token.replace('/', "\\/"));
            for spelling in [token, &in_query].into_iter().chain(in_json.as_deref()) {
                if text.contains(spelling) {
                    text = text.replace(spelling, "[credential]");
                }
            }
        }
        text
    }

    /// The status.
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
        self.response.chunk().await.map_err(|error| failure(&self.link, self.effect, error))
    }

    /// The whole body.
    pub async fn bytes(self) -> Result<Bytes> {
        let rest =
            self.response.bytes().await.map_err(|error| failure(&self.link, self.effect, error))?;
        Ok(if self.peeked.is_empty() { rest } else { [&self.peeked, &rest[..]].concat().into() })
    }

    /// The whole body, as UTF-8 with anything invalid replaced.
    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).into_owned())
    }

    /// The whole body, decoded from JSON.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let (link, warning) = (self.link.clone(), self.effect.warning());
        serde_json::from_slice(&self.bytes().await?).map_err(|error| {
            // serde quotes the value that it could not use, and the body may hold secrets.
            let message = error.to_string();
            let hint = message
                .find("missing field")
                .or(message.rfind(", expected"))
                .or(message.rfind("at line"))
                .map_or("", |at| &message[at..]);
            Error::new(format!(
                "{} sent a reply that this server could not read.{warning}",
                link.origin.name
            ))
            .because(format!(
                "{:?} error: {}",
                error.classify(),
                hint.trim_start_matches(", ")
            ))
        })
    }
}

fn failure(link: &Link, effect: Effect, error: sluicegate_egress::Error) -> Error {
    if error.refusal().is_some() {
        return error.into();
    }
    let (name, warning) = (&link.origin.name, effect.warning());
    Error::new(format!("The request to {name} failed: {error}.{warning}")).because(error)
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("status", &self.status).finish_non_exhaustive()
    }
}
