//! Builds a request to an upstream, and sends it with the right credentials.

use super::client::Link;
use super::credential::Place;
use super::reply::Reply;
use super::verdict::{self, Whose};
use crate::call::{Context, header_name};
use crate::error::{Error, Result};
use crate::secret::Secret;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;
use sluicegate_egress::Url;
use std::fmt::Write;
use std::sync::Arc;

/// Everything but RFC 3986's unreserved characters, and two more that delimit nothing here.
const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':').remove(b'@');

const BAD_SEGMENT: &str = "a value in the path is empty, or is `.` or `..`";

/// Percent-encodes text so that it is one path segment, or one name or value of a query.
pub fn encode(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, ENCODED)
}

fn check_path(path: &str) -> Result {
    let Some(path) = path.strip_prefix('/').filter(|path| !path.is_empty()) else {
        return match path {
            "" | "/" => Ok(()),
            _ => Err(Error::arguments("a path must begin with a slash")),
        };
    };
    // The URL parser drops these, which could join two dots.
    if path.contains(['\t', '\n', '\r']) {
        return Err(Error::arguments("a path must be percent-encoded"));
    }
    for segment in path.strip_suffix('/').unwrap_or(path).split('/') {
        // Some servers decode `%2F` before they resolve dots, so dots behind one count too.
        let segment = percent_decode_str(segment).decode_utf8_lossy();
        let mut parts = segment.split(['/', '\\']);
        if parts.clone().all(str::is_empty) || parts.any(|part| matches!(part, "." | "..")) {
            return Err(Error::arguments(BAD_SEGMENT));
        }
    }
    Ok(())
}

/// A request to an upstream. A mistake in any step is reported by [`send`](Self::send).
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    link: Arc<Link>,
    context: Context,
    method: Method,
    path: String,
    query: String,
    headers: HeaderMap,
    body: Bytes,
    tolerated: Vec<u16>,
    mistake: Option<Error>,
}

impl Request {
    pub(super) fn new(link: Arc<Link>, context: Context, method: Method, target: &str) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mistake = check_path(path).err();
        let path = format!("{}{path}", link.origin.base.path().trim_end_matches('/'));
        let (headers, body, tolerated) = Default::default();
        Self {
            link,
            context,
            method,
            path,
            query: query.to_owned(),
            headers,
            body,
            tolerated,
            mistake,
        }
    }

    /// An empty last segment would pass for a trailing slash, and reach the collection above it.
    pub(super) fn refusing_empty_end(self) -> Self {
        self.step(|request| {
            if request.path.ends_with('/') { Err(Error::arguments(BAD_SEGMENT)) } else { Ok(()) }
        })
    }

    /// Ends the path with a slash.
    pub fn trailing_slash(mut self) -> Self {
        self.path.push('/');
        self
    }

    /// Adds a query parameter. `None` adds nothing, and a list repeats the name.
    pub fn query(self, name: &str, value: impl Serialize) -> Self {
        self.step(|request| append_pairs(&mut request.query, name, serde_json::to_value(value)?))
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

    /// Sends a JSON body.
    pub fn json(self, value: &impl Serialize) -> Self {
        let request = self.header("content-type", "application/json");
        request
            .step(|request| Ok(serde_json::to_vec(value).map(|body| request.body = body.into())?))
    }

    /// Sends a form, encoded as [`query`](Self::query) encodes.
    pub fn form(self, fields: impl IntoIterator<Item = (impl AsRef<str>, impl Serialize)>) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").step(|request| {
            let mut body = String::new();
            for (name, value) in fields {
                append_pairs(&mut body, name.as_ref(), serde_json::to_value(value)?)?;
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

    fn step(mut self, step: impl FnOnce(&mut Self) -> Result) -> Self {
        if self.mistake.is_none() {
            self.mistake = step(&mut self).err();
        }
        self
    }

    /// Sends it. Any status but a success is an error: a [`Rejection`](crate::Rejection) if the
    /// caller's credential was refused, and otherwise a tool error. A write's 303 counts as a
    /// success, and is the reply if the page that it names cannot be had.
    pub async fn send(mut self) -> Result<Reply> {
        self.mistake.take().map_or(Ok(()), Err)?;
        let origin = &self.link.origin;
        let forwarded = self.forwarded()?;
        let held = self.held().await?;
        let mut reply = self.attempt(&forwarded, &held).await?;
        if reply.status() == StatusCode::UNAUTHORIZED
            && !reply.saw_other()
            && !reply.left_origin()
            && !held.is_empty()
        {
            origin
                .credentials
                .iter()
                .for_each(|(_, credential)| credential.0.discard(&self.context));
            let fresh = self.held().await?;
            if fresh.iter().map(Secret::expose).ne(held.iter().map(Secret::expose)) {
                reply = self.attempt(&forwarded, &fresh).await?;
            }
        }
        if reply.is_success() || self.tolerated.contains(&reply.status().as_u16()) {
            return Ok(reply);
        }
        let whose = if reply.left_origin() {
            Whose::Nobody
        } else if !forwarded.is_empty()
            || origin.credentials.iter().any(|(_, held)| held.0.is_the_callers())
        {
            Whose::Caller
        } else if !origin.forwards.is_empty() {
            Whose::AnonymousCaller
        } else if held.is_empty() {
            Whose::Nobody
        } else {
            Whose::Server
        };
        Err(verdict::of(reply, origin, whose).await)
    }

    fn forwarded(&self) -> Result<Vec<(&Place, &str)>> {
        let (origin, caller) = (&self.link.origin, &self.context.0.caller);
        let mut found = Vec::new();
        for (name, place) in &origin.forwards {
            let value = caller
                .parts
                .headers
                .get(name)
                .and_then(|value| std::str::from_utf8(value.as_bytes()).ok());
            let Some(value) = value.filter(|value| !value.is_empty()) else { continue };
            let moves =
                !matches!(place, Place::Header(target) if target.eq_ignore_ascii_case(name));
            let token = value
                .split_once(' ')
                .filter(|(scheme, _)| moves && scheme.eq_ignore_ascii_case("bearer"));
            found.push((place, token.map_or(value, |(_, token)| token.trim_start())));
        }
        match origin.forwards.first() {
            Some((name, _)) if found.is_empty() && !origin.allows_anonymous => {
                Err(caller.lacks(name, &origin.name))
            }
            _ => Ok(found),
        }
    }

    async fn held(&self) -> Result<Vec<Secret>> {
        let mut values = Vec::new();
        for (_, credential) in &self.link.origin.credentials {
            values.push(credential.0.get(&self.context, &self.link.origin.name).await?);
        }
        Ok(values)
    }

    async fn attempt(&self, forwarded: &[(&Place, &str)], held: &[Secret]) -> Result<Reply> {
        let origin = &self.link.origin;
        let (mut url, mut headers): (Url, _) = (origin.base.clone(), self.headers.clone());
        url.set_path(&self.path);
        url.set_query(Some(&*self.query).filter(|query| !query.is_empty()));
        headers
            .entry(header::ACCEPT)
            .or_insert(HeaderValue::from_static("application/json, */*;q=0.8"));
        headers.extend(
            self.context
                .0
                .upstream_headers
                .iter()
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        for name in &origin.passes {
            let name = header_name(name)?;
            headers.extend(self.context.0.caller.header(&name).map(|value| (name, value.clone())));
        }
        let held =
            origin.credentials.iter().zip(held).map(|((place, _), value)| (place, value.expose()));
        let mut request = self.link.client.request(self.method.clone(), url);
        let mut secrets = Vec::new();
        for (place, value) in forwarded.iter().copied().chain(held) {
            place.note_secrets(value, &mut secrets);
            request = place.put(value, request, &mut headers)?;
        }
        let response = request.headers(headers).body(self.body.clone()).send().await;
        let is_write = !self.method.is_safe();
        Reply::receive(response, self.link.clone(), secrets, is_write.then_some(&self.context))
            .await
    }
}

fn append_pairs(encoded: &mut String, name: &str, value: Value) -> Result {
    let text = match value {
        Value::Null => return Ok(()),
        Value::Array(items) => {
            return items.into_iter().try_for_each(|item| append_pairs(encoded, name, item));
        }
        Value::String(text) => text,
        other => other.to_string(),
    };
    let separator = if encoded.is_empty() { "" } else { "&" };
    Ok(write!(encoded, "{separator}{}={}", encode(name), encode(&text))?)
}
