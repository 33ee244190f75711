//! A request that has been read, and what the protocol keeps in its `_meta`.

use crate::error::{ErrorClass, RpcError};
use crate::id::Id;
use crate::json::Node;
use crate::level::Level;
use crate::revision::Revision;
use serde::Deserialize;

/// A message that wants a response.
pub struct Request<'a> {
    /// The id to answer under.
    pub id: Id,
    /// Such as `tools/call`.
    pub method: &'a str,
    /// Always an object.
    pub params: Node<'a>,
    /// The known members of `params._meta`.
    pub meta: Meta<'a>,
}

/// What the protocol keeps in `params._meta`.
#[derive(Default)]
pub struct Meta<'a> {
    /// The revision, as the client wrote it.
    pub revision: Option<&'a str>,
    /// The client's capabilities.
    pub capabilities: Option<Node<'a>>,
    /// The client's name and version.
    pub client_info: Option<Node<'a>>,
    /// The least severe log messages that the client wants.
    pub log_level: Option<Level>,
    /// Is there if the client wants progress.
    pub progress_token: Option<Node<'a>>,
    /// The trace that the request belongs to.
    pub trace: TraceContext<'a>,
}

/// The two fields of W3C Trace Context.
#[derive(Clone, Copy, Debug, Default)]
pub struct TraceContext<'a> {
    /// `traceparent`.
    pub parent: Option<&'a str>,
    /// `tracestate`.
    pub state: Option<&'a str>,
}

impl<'a> Meta<'a> {
    pub(crate) fn read(members: Node<'a>) -> Result<Self, RpcError> {
        let mut meta = Self::default();
        for (name, value) in members.members().filter(|(_, value)| !value.is_null()) {
            let invalid = |why| {
                RpcError::invalid_params(format!("Invalid {name}: {why}"))
                    .with_class(ErrorClass::Malformed)
            };
            match name {
                "io.modelcontextprotocol/protocolVersion" => {
                    meta.revision = Some(Deserialize::deserialize(value).map_err(invalid)?);
                }
                "io.modelcontextprotocol/clientCapabilities" => meta.capabilities = Some(value),
                "io.modelcontextprotocol/clientInfo" => meta.client_info = Some(value),
                "io.modelcontextprotocol/logLevel" => {
                    meta.log_level = Some(Level::deserialize(value).map_err(invalid)?);
                }
                "progressToken" => meta.progress_token = Some(value),
                "traceparent" => meta.trace.parent = value.as_str(),
                "tracestate" => meta.trace.state = value.as_str(),
                _ => {}
            }
        }
        Ok(meta)
    }
}

impl<'a> Request<'a> {
    /// A request with these params, which must be an object.
    pub fn new(id: Id, method: &'a str, params: Node<'a>) -> Result<Self, RpcError> {
        let meta = Meta::read(params.get("_meta").unwrap_or(Node::EMPTY))?;
        Ok(Self { id, method, params, meta })
    }

    /// The member of the params that names what a request with this method is about.
    #[inline]
    pub fn subject_member(method: &str) -> Option<&'static str> {
        match method {
            "tools/call" | "prompts/get" => Some("name"),
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => Some("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
            _ => None,
        }
    }

    /// The tool, prompt, resource or task that the request is about, for methods that have one.
    #[inline]
    pub fn subject(&self) -> Option<&'a str> {
        self.params.get(Self::subject_member(self.method)?)?.as_str()
    }

    /// The [subject](Self::subject), or the error that says which member is missing.
    pub fn required_subject(&self) -> Result<&'a str, RpcError> {
        self.subject().ok_or_else(|| {
            let method = self.method;
            let member = Self::subject_member(method).unwrap_or_default();
            RpcError::invalid_params(format!("{method} needs a string `{member}` in its params"))
        })
    }

    /// The arguments of a tool or prompt; `{}` if there are none.
    #[inline]
    pub fn arguments(&self) -> Node<'a> {
        self.params.get_non_null("arguments").unwrap_or(Node::EMPTY)
    }

    /// The params as a `T`, or the error that names the wrong member.
    pub fn decode_params<T: Deserialize<'a>>(&self) -> Result<T, RpcError> {
        self.params.decode().map_err(|why| {
            let (method, why) = (self.method, why.to_string());
            RpcError::invalid_params(format!("Invalid params for {method}: {why:.200}"))
        })
    }

    /// The revision to serve this request under, given what its connection or session implies.
    pub fn revision(&self, implied: Revision) -> Result<Revision, RpcError> {
        let meta = &self.meta;
        let missing = |key: &str| {
            let why = format!("params._meta must hold io.modelcontextprotocol/{key}");
            Err(RpcError::invalid_params(why).with_class(ErrorClass::Malformed))
        };
        let Some(stated) = meta.revision else {
            let is_stateless = implied.is_stateless()
                || meta.capabilities.is_some()
                || self.method == "server/discover";
            return match self.method {
                "initialize" => Ok(implied.min(Revision::V2025_11_25)),
                _ if is_stateless => missing("protocolVersion"),
                _ => Ok(implied),
            };
        };
        let revision: Revision = stated.parse()?;
        if revision.is_stateless() && !meta.capabilities.is_some_and(Node::is_object) {
            return missing("clientCapabilities, an object");
        }
        Ok(revision)
    }
}
