//! Framing on the client's side. It is strict, where a server's is lenient: whatever a real client
//! could trip over is reported.

use serde_json::Value;
use std::io::{BufRead, Read};

/// The most that one message from a server may take.
pub(crate) const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// How messages are delimited on stdio.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// One message to a line, as the specification says.
    #[default]
    Lines,
    /// A `Content-Length` header before each, as in the Language Server Protocol.
    ContentLength,
}

impl From<Framing> for sluicegate_client::Framing {
    fn from(framing: Framing) -> Self {
        match framing {
            Framing::Lines => Self::Lines,
            Framing::ContentLength => Self::ContentLength,
        }
    }
}

impl Framing {
    /// A message with its framing.
    pub fn wrap(self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Lines => [message, b"\n"].concat(),
            Self::ContentLength => {
                [format!("Content-Length: {}\r\n\r\n", message.len()).as_bytes(), message].concat()
            }
        }
    }

    /// The next frame's content, or as the error, bytes that are not a frame. `None` is the end.
    pub(crate) fn read(self, input: &mut impl BufRead) -> Option<Result<Vec<u8>, Vec<u8>>> {
        let first = line(input)?;
        if !first.ends_with(b"\n") {
            return Some(Err(first));
        }
        if self == Self::Lines {
            return Some(Ok(first));
        }
        let header = String::from_utf8_lossy(&first).to_ascii_lowercase();
        let length = header
            .strip_prefix("content-length:")
            .and_then(|length| length.trim().parse::<usize>().ok());
        let Some(length) = length.filter(|&length| length <= MAX_MESSAGE_BYTES) else {
            return Some(Err(first));
        };
        while line(input).is_some_and(|header| !header.trim_ascii().is_empty()) {}
        let mut body = Vec::new();
        let is_whole =
            input.take(length as u64).read_to_end(&mut body).is_ok_and(|read| read == length);
        Some(if is_whole { Ok(body) } else { Err([first, body].concat()) })
    }
}

fn line(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    input
        .take(MAX_MESSAGE_BYTES as u64)
        .read_until(b'\n', &mut line)
        .ok()
        .filter(|&read| read > 0)
        .map(|_| line)
}

/// The JSON-RPC message or batch that the bytes hold.
pub(crate) fn message(bytes: &[u8]) -> Option<Value> {
    let is_message = |value: &Value| {
        value["jsonrpc"] == "2.0"
            && ["method", "result", "error"].iter().filter(|key| value.get(key).is_some()).count()
                == 1
    };
    serde_json::from_slice(bytes).ok().filter(|value: &Value| {
        value.as_array().map_or(is_message(value), |batch| batch.iter().all(is_message))
    })
}
