//! What a transport hands to its connection.

use crate::error::{Error, Result};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use sluicegate_wire::{Envelope, InvalidMessage};
use std::sync::Arc;

/// The messages on one request's own response.
pub(crate) type Incoming = BoxStream<'static, Result<Envelope>>;

/// What comes on the channel that all requests share.
pub(crate) enum Arrival {
    /// A message or a batch, which has not been checked.
    Frame(Bytes),
    /// A frame that was too large, or wrongly framed.
    Refused(InvalidMessage),
    /// The stream was opened again, so changes may have been missed.
    Gap,
    /// Nothing more will come. [`Failure`](Self::Failure) follows, once the reason is known.
    End,
    Failure(Error),
}

pub(crate) type Sink = Arc<dyn Fn(Arrival) + Send + Sync>;

/// Starts the task that reads a newly opened channel into a sink.
pub(crate) type Reader = Box<dyn FnOnce(Sink) + Send>;
