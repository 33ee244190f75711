//! The ids of a stream's events, which a client sends back to resume it.

use crate::secret::random;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sluicegate_wire::{Id, json};
use std::fmt;
use std::sync::Arc;

/// Names a replayable event, or with position 0, the start of its stream.
#[derive(Clone)]
pub(crate) struct EventId {
    pub(super) stream: u64,
    pub(super) position: u64,
    /// The id of the stream's request in base64, so that any replica can fail it if the stream is lost.
    request: Arc<str>,
}

impl EventId {
    pub(super) fn start(request: Option<&Id>) -> Self {
        let request = request.map(|id| BASE64_URL_SAFE_NO_PAD.encode(json::to_vec(id)));
        let request = request.unwrap_or_default().into();
        Self { stream: u64::from_le_bytes(random()), position: 0, request }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (stream, rest) = text.split_once('.')?;
        let (position, request) = rest.split_once('.')?;
        // It is written back into the stream, and a position is counted up from.
        BASE64_URL_SAFE_NO_PAD.decode(request).ok()?;
        Some(Self {
            stream: u64::from_str_radix(stream, 16).ok()?,
            position: position.parse().ok().filter(|&position| position < u64::MAX / 2)?,
            request: request.into(),
        })
    }

    pub(super) fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    pub(super) fn request(&self) -> Option<Id> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(&*self.request).ok()?).ok()
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}.{}.{}", self.stream, self.position, self.request)
    }
}
