//! A request, and how each era writes it.

use crate::error::{Error, Result};
use crate::options::Options;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use sluicegate_wire::headers::{self, MirroredArgument};
use sluicegate_wire::json::{ObjectWriter, Tape};
use sluicegate_wire::{self as wire, Id, Level, RawJson, RawObject, Revision, outgoing};
use std::borrow::Cow;
use std::time::Duration;

const REVISION: &str = "io.modelcontextprotocol/protocolVersion";
const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const MAX_ARGUMENT_DEPTH: usize = 256;

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Cow<'static, str>,
    pub(crate) params: RawObject,
    /// The tool, prompt, resource or task that it is about.
    pub(crate) subject: Option<String>,
    meta: RawObject,
    client_info: Option<RawJson>,
    capabilities: Option<RawJson>,
    pub(crate) log_level: Option<Level>,
    pub(crate) wants_progress: bool,
    pub(crate) headers: HeaderMap,
    /// What the author says, which overrides the method and the tool's annotations.
    pub(crate) is_read_only: Option<bool>,
    pub(crate) is_exclusive: bool,
    pub(crate) timeout: Duration,
    /// A wrong argument to a builder method, which fails the request when it is sent.
    pub(crate) mistake: Option<Error>,
}

impl Request {
    pub(crate) fn new(
        method: impl Into<Cow<'static, str>>,
        mut params: RawObject,
        timeout: Duration,
    ) -> Self {
        let (method, meta) = (method.into(), params.remove("_meta"));
        let mut request = Self {
            subject: wire::Request::subject_member(&method).and_then(|member| params.parse(member)),
            // Progress keeps a slow tool from timing out.
            wants_progress: method == "tools/call",
            method,
            params,
            meta: RawObject::default(),
            client_info: None,
            capabilities: None,
            log_level: None,
            headers: HeaderMap::new(),
            is_read_only: None,
            is_exclusive: false,
            timeout,
            mistake: None,
        };
        if let Some(meta) = meta {
            request.add_meta(&meta);
        }
        request
    }

    pub(crate) fn from_json(method: &str, params: impl Into<RawJson>, timeout: Duration) -> Self {
        let params = params.into();
        let members = params.object();
        let is_valid = members.is_some() || params == RawJson::NULL;
        let mut request = Self::new(method.to_owned(), members.unwrap_or_default(), timeout);
        if !is_valid {
            request.mistake = Some(Error::invalid("params must be an object"));
        }
        request
    }

    /// Another request for the same caller, with this one's headers and capabilities.
    pub(crate) fn follow_up(&self, method: &'static str, params: RawObject) -> Self {
        Self {
            headers: self.headers.clone(),
            client_info: self.client_info.clone(),
            capabilities: self.capabilities.clone(),
            ..Self::new(method, params, self.timeout)
        }
    }

    pub(crate) fn add_meta(&mut self, meta: &RawJson) {
        match meta.object() {
            Some(members) => self.add_meta_members(&members),
            None => self.mistake = Some(Error::invalid("_meta must be an object")),
        }
    }

    /// The members that describe a hop are taken out, so that relayed params cannot confuse it.
    pub(crate) fn add_meta_members(&mut self, members: &RawObject) {
        for (name, value) in members.iter() {
            match name {
                REVISION => {}
                "progressToken" => self.wants_progress = true,
                CLIENT_INFO => self.client_info = Some(value.clone()),
                CAPABILITIES => self.capabilities = Some(value.clone()),
                LOG_LEVEL => match value.parse() {
                    Ok(level) => self.log_level = level,
                    Err(error) => self.mistake = Some(Error::invalid(format!("{name}: {error}"))),
                },
                _ => self.meta.insert(name.to_owned(), value.clone()),
            }
        }
    }

    /// Whether the protocol defines the method as one that changes nothing.
    pub(crate) fn has_reading_method(&self) -> bool {
        const READING: [&str; 9] = [
            "completion/complete",
            "initialize",
            "ping",
            "prompts/get",
            "resources/read",
            "server/discover",
            "subscriptions/listen",
            "tasks/get",
            "tasks/result",
        ];
        READING.contains(&&*self.method)
            || wire::ListKind::ALL.iter().any(|list| list.method() == self.method)
    }

    pub(crate) fn tool(&self) -> Option<&str> {
        self.subject.as_deref().filter(|_| self.method == "tools/call")
    }

    /// The request as a JSON-RPC message. `id` is also its progress token.
    pub(crate) fn encode(&self, id: u64, revision: Revision, options: &Options) -> Vec<u8> {
        let write_meta = |meta: &mut ObjectWriter<'_>| {
            if revision.is_stateless() {
                meta.value(REVISION, &revision);
                meta.key(CLIENT_INFO).extend_from_slice(
                    self.client_info.as_ref().unwrap_or(&options.info).as_bytes(),
                );
                match &self.capabilities {
                    Some(own) => meta.key(CAPABILITIES).extend_from_slice(own.as_bytes()),
                    None => meta.value(CAPABILITIES, &options.capabilities),
                }
                meta.optional(LOG_LEVEL, self.log_level);
            }
            meta.optional("progressToken", self.wants_progress.then_some(id));
            self.meta.write(meta);
        };
        let mut out = Vec::with_capacity(self.params.byte_len() + 512);
        outgoing::write_message(&mut out, Some(&Id::Number(id.into())), &self.method, |params| {
            self.params.write(params);
            if revision.is_stateless() || self.wants_progress || !self.meta.is_empty() {
                ObjectWriter::write(params.key("_meta"), write_meta);
            }
        });
        out
    }

    /// Adds the headers in which a stateless request repeats its body.
    pub(crate) fn mirror(&self, arguments: &[MirroredArgument], into: &mut HeaderMap) -> Result {
        let value = |text: &str| {
            HeaderValue::try_from(text)
                .map_err(|_| Error::invalid("the method cannot go in a header"))
        };
        into.insert(headers::METHOD, value(&self.method)?);
        if let Some(subject) = &self.subject {
            into.insert(headers::NAME, value(&headers::encode(subject))?);
        }
        let Some(json) = self.params.get("arguments").filter(|_| !arguments.is_empty()) else {
            return Ok(());
        };
        let mut tape = Tape::new();
        let given = tape.read(json.as_bytes(), MAX_ARGUMENT_DEPTH);
        let given = given
            .map_err(|error| Error::invalid(format!("the arguments cannot be read: {error}")))?;
        for argument in arguments {
            if let Some(text) = argument.header_value(given) {
                into.insert(&argument.header, value(&text)?);
            }
        }
        Ok(())
    }
}

/// An object with one string in it.
pub(crate) fn member(name: &'static str, text: &str) -> RawObject {
    let mut object = RawObject::default();
    object.insert(name, Value::from(text));
    object
}
