//! A message from a server. Only its envelope is read; what it carries stays as bytes.

use crate::raw::RawJson;
use bytes::Bytes;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use std::borrow::Cow;

/// One JSON-RPC message.
#[derive(Clone, Debug)]
pub struct Envelope {
    /// The whole message.
    pub json: RawJson,
    /// What it carries.
    pub contents: Contents,
}

/// The kinds of message. Params that are missing or null are read as `{}`.
#[derive(Clone, Debug)]
pub enum Contents {
    /// The answer to a request.
    Response {
        /// The request's id, which is null if the server could not read it.
        id: RawJson,
        /// The `result`, or else the `error`.
        outcome: Result<RawJson, RawJson>,
    },
    /// A request from the server.
    Request {
        /// The id to answer under.
        id: RawJson,
        /// The method.
        method: String,
        /// The params.
        params: RawJson,
    },
    /// A notification.
    Notification {
        /// The method.
        method: String,
        /// The params.
        params: RawJson,
    },
}

#[derive(Deserialize)]
struct Members<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    id: Option<&'a RawValue>,
    method: Option<String>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

fn even_if_null<'de, D: Deserializer<'de>>(member: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(member).map(Some)
}

impl Envelope {
    /// Reads one message, or a batch of them.
    ///
    /// # Errors
    ///
    /// If the bytes are not JSON-RPC.
    pub fn read_all(bytes: &Bytes) -> serde_json::Result<Vec<Self>> {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        let bytes = bytes.slice_ref(text);
        if !bytes.starts_with(b"[") {
            return Ok(vec![Self::read(bytes)?]);
        }
        let batch: Vec<&RawValue> = serde_json::from_slice(&bytes)?;
        batch.iter().map(|member| Self::read(bytes.slice_ref(member.get().as_bytes()))).collect()
    }

    fn read(bytes: Bytes) -> serde_json::Result<Self> {
        let members: Members<'_> =
            serde_json::from_str(simdutf8::basic::from_utf8(&bytes).map_err(Error::custom)?)?;
        if members.jsonrpc != "2.0" {
            return Err(Error::custom("\"jsonrpc\" is not \"2.0\""));
        }
        let part = |part| RawJson::part(&bytes, part);
        let (id, params) = (members.id.map(part), members.params.map_or(RawJson::EMPTY, part));
        let contents = match (members.method, id) {
            (Some(method), Some(id)) => Contents::Request { id, method, params },
            (Some(method), None) => Contents::Notification { method, params },
            (None, id) => {
                let outcome = match (members.error, members.result) {
                    (Some(error), _) => Err(part(error)),
                    (None, Some(result)) => Ok(part(result)),
                    (None, None) => return Err(Error::custom("it has no method, result or error")),
                };
                Contents::Response { id: id.unwrap_or(RawJson::NULL), outcome }
            }
        };
        Ok(Self { json: RawJson::checked(bytes), contents })
    }
}
