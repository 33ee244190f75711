//! A reply's body, with its content coding undone.

use crate::error::BoxError;
use async_compression::tokio::bufread::GzipDecoder;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, HeaderMap};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use std::io;
use std::pin::Pin;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::{ReaderStream, StreamReader};

/// Any other label is ignored, as in browsers: servers put `none` or a charset there by mistake.
const COMPRESSIONS: [&str; 7] =
    ["gzip", "x-gzip", "br", "deflate", "zstd", "compress", "x-compress"];

pub(crate) enum Body {
    Plain(Incoming),
    Gzip(Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send + Sync>>),
    /// It fails only when it is read, since the status still says what became of the request.
    Undecodable,
    Dropped,
}

impl Body {
    /// Removes the headers that decoding makes untrue.
    pub(crate) fn new(headers: &mut HeaderMap, body: Incoming) -> Self {
        let labels = headers.get_all(CONTENT_ENCODING).iter();
        let mut codings = labels
            .flat_map(|list| list.as_bytes().split(|&byte| byte == b','))
            .filter_map(|label| {
                COMPRESSIONS
                    .into_iter()
                    .find(|name| label.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
            });
        match (codings.next().filter(|_| !body.is_end_stream()), codings.next()) {
            (None, _) => Self::Plain(body),
            (Some("gzip" | "x-gzip"), None) => {
                headers.remove(CONTENT_ENCODING);
                headers.remove(CONTENT_LENGTH);
                Self::gzip(body)
            }
            _ => Self::Undecodable,
        }
    }

    fn gzip(body: Incoming) -> Self {
        let mut compressed = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let decoded = futures_util::stream::once(async move {
            // An empty body is not valid gzip, yet servers label it so.
            let is_empty = compressed.fill_buf().await?.is_empty();
            let mut decoder = GzipDecoder::new(compressed);
            decoder.multiple_members(true);
            let chunks = if is_empty { 0 } else { usize::MAX };
            io::Result::Ok(ReaderStream::new(decoder).take(chunks))
        });
        Self::Gzip(Box::pin(decoded.try_flatten()))
    }

    /// How many more bytes it is known to hold.
    pub(crate) fn declared_bytes(&self) -> u64 {
        if let Self::Plain(body) = self { body.size_hint().lower() } else { 0 }
    }

    /// Whether it is known to have ended, with no wait for its connection to say so.
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self, Self::Plain(body) if body.is_end_stream())
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, BoxError> {
        match self {
            Self::Plain(body) => Ok(body.into_data_stream().try_next().await?),
            Self::Gzip(chunks) => Ok(chunks.try_next().await?),
            Self::Undecodable => Err("it is compressed, and not with gzip alone".into()),
            Self::Dropped => Ok(None),
        }
    }
}
