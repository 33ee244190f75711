//! Writes an audit line to stderr, in the shape that `tracing-subscriber` gives the log's other lines.

use serde::Serialize;
use std::io::Write;

#[derive(
    Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) struct Line {
    format: Format,
    bytes: Vec<u8>,
}

impl Line {
    pub(crate) fn new(format: Format) -> Self {
        let mut bytes = Vec::with_capacity(512);
        let now = jiff::Timestamp::now();
        _ = match format {
            Format::Text => write!(bytes, "{now:.6}  INFO sluicegate::audit:"),
            Format::Json => write!(
                bytes,
                r#"{{"timestamp":"{now:.6}","level":"INFO","target":"sluicegate::audit""#
            ),
        };
        Self { format, bytes }
    }

    /// Values are JSON in either format, so that none can forge a field or a line.
    pub(crate) fn field(&mut self, name: &str, value: Option<impl Serialize>) {
        let Some(value) = value else { return };
        let parts = match self.format {
            Format::Text => [" ", name, "="],
            Format::Json => [",\"", name, "\":"],
        };
        for part in parts {
            self.bytes.extend_from_slice(part.as_bytes());
        }
        _ = serde_json::to_writer(&mut self.bytes, &value);
    }

    pub(crate) fn finish(mut self) {
        if self.format == Format::Json {
            self.bytes.push(b'}');
        }
        self.bytes.push(b'\n');
        _ = sluicegate::Stderr.write(&self.bytes);
    }
}
