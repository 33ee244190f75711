//! Cuts a byte stream into messages. It does no I/O, and holds at most one message's worth of bytes.

use crate::error::RpcError;
use crate::invalid::InvalidMessage;
use crate::json;
use bytes::{Buf, BytesMut};

const BOM: &[u8] = "\u{feff}".as_bytes();
const LENGTH: &[u8] = b"content-length:";
/// How much of each end of an oversized message is kept, to find its id in.
const EDGE: usize = 4 << 10;
/// A buffer that grew past this is given back once it is empty.
const KEPT_CAPACITY: usize = 1 << 20;

/// How the messages of a stream are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// One message to a line.
    Lines,
    /// As in the Language Server Protocol.
    ContentLength,
}

impl Framing {
    /// Frames the message that fills `buffer` from `start` on.
    pub fn wrap(self, buffer: &mut Vec<u8>, start: usize) {
        match self {
            Self::Lines => {
                json::flatten_lines(&mut buffer[start..]);
                buffer.push(b'\n');
            }
            Self::ContentLength => {
                let header = format!("Content-Length: {}\r\n\r\n", buffer.len() - start);
                buffer.splice(start..start, header.into_bytes());
            }
        }
    }
}

/// The bytes of one message, or why they were refused.
pub type Framed = Result<BytesMut, InvalidMessage>;

/// Cuts a stream into messages. Its first bytes decide which [`Framing`] it has.
pub struct Framer {
    limit: usize,
    buffer: BytesMut,
    has_grown: bool,
    is_ended: bool,
    framing: Option<Framing>,
    state: State,
    /// How much of the buffer is known to hold no line break.
    scanned: usize,
    /// The start of an oversized message whose middle is being dropped.
    head: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum State {
    /// Before the first header of a message.
    Between,
    /// Among the headers, with the length if one of them has given it.
    Headers(Option<usize>),
    /// The bytes of the body that have not been dropped.
    Body(usize),
}

impl Framer {
    /// A framer that refuses messages of more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            buffer: BytesMut::new(),
            has_grown: false,
            is_ended: false,
            framing: None,
            state: State::Between,
            scanned: 0,
            head: None,
        }
    }

    /// The framing that the stream uses.
    pub fn framing(&self) -> Framing {
        self.framing.unwrap_or(Framing::Lines)
    }

    /// Adds input. None at all means that it has ended.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.is_ended = bytes.is_empty();
        self.buffer.extend_from_slice(bytes);
        self.has_grown |= self.buffer.len() > KEPT_CAPACITY;
    }

    /// Whether the input has ended.
    pub fn is_ended(&self) -> bool {
        self.is_ended
    }

    /// The next message, or `None` if more input is needed.
    pub fn next_message(&mut self) -> Option<Framed> {
        if self.has_grown && self.buffer.len() < EDGE {
            (self.buffer, self.has_grown) = (BytesMut::from(&self.buffer[..]), false);
        }
        let framing = self.framing.or_else(|| self.detect())?;
        loop {
            if let State::Body(length) = self.state {
                return self.body(length);
            }
            let line = match self.line()? {
                Ok(line) => line,
                oversized => return Some(oversized),
            };
            let text = line.strip_prefix(BOM).unwrap_or(&line).trim_ascii();
            match framing {
                Framing::Lines if text.is_empty() => {}
                Framing::Lines => return Some(Ok(line)),
                Framing::ContentLength => {
                    if let Err(why) = self.header(text) {
                        return Some(Err(InvalidMessage::new(
                            text,
                            RpcError::invalid_request(why),
                        )));
                    }
                }
            }
        }
    }

    fn detect(&mut self) -> Option<Framing> {
        let start = self.buffer.strip_prefix(BOM).unwrap_or(&self.buffer).trim_ascii_start();
        let matches = |name: &[u8]| {
            start.iter().zip(name).all(|(byte, expected)| byte.eq_ignore_ascii_case(expected))
        };
        let header = [LENGTH, b"content-type:"].into_iter().find(|name| matches(name));
        let may_grow = !self.is_ended && self.buffer.len() < EDGE;
        self.framing = match header {
            Some(name) if start.len() >= name.len() => Some(Framing::ContentLength),
            Some(_) if may_grow => None,
            None if may_grow && BOM.starts_with(&self.buffer) => None,
            _ => Some(Framing::Lines),
        };
        self.framing
    }

    fn line(&mut self) -> Option<Framed> {
        let found =
            memchr::memchr(b'\n', &self.buffer[self.scanned..]).map(|at| self.scanned + at + 1);
        let last = (self.is_ended && !self.buffer.is_empty()).then_some(self.buffer.len());
        let Some(end) = found.or(last) else {
            if self.head.is_some() || self.buffer.len() > self.limit + 1 {
                self.drop_middle();
            }
            self.scanned = self.buffer.len();
            return None;
        };
        self.scanned = 0;
        let mut line = self.buffer.split_to(end);
        line.truncate(line.trim_ascii_end().len());
        Some(self.check_size(line))
    }

    fn header(&mut self, line: &[u8]) -> Result<(), String> {
        let state = std::mem::replace(&mut self.state, State::Between);
        // After a wrong length, the next header may be stuck to the end of a body.
        let at = line.windows(LENGTH.len()).rposition(|window| window.eq_ignore_ascii_case(LENGTH));
        if let Some(at) = at {
            let length = std::str::from_utf8(&line[at + LENGTH.len()..])
                .ok()
                .and_then(|text| text.trim().parse().ok());
            let length: usize = length.ok_or("Content-Length is not a number")?;
            // Skipping such a body would swallow every later message.
            if length / 16 > self.limit {
                return Err(format!(
                    "Content-Length is far past the limit of {} bytes",
                    self.limit
                ));
            }
            self.state = State::Headers(Some(length));
            return if at == 0 {
                Ok(())
            } else {
                Err("There were stray bytes before Content-Length".into())
            };
        }
        let name = line.split(|&byte| byte == b':').next().filter(|name| name.len() < line.len());
        self.state = match state {
            State::Headers(Some(length)) if line.is_empty() => State::Body(length),
            State::Headers(None) if line.is_empty() => {
                return Err("The headers have no Content-Length".into());
            }
            _ if line.is_empty() => State::Between,
            _ if name.is_none_or(|name| http::HeaderName::from_bytes(name).is_err()) => {
                return Err(
                    "This stream began with Content-Length framing, so every message needs it"
                        .into(),
                );
            }
            State::Headers(length) => State::Headers(length),
            _ => State::Headers(None),
        };
        Ok(())
    }

    fn body(&mut self, length: usize) -> Option<Framed> {
        if self.buffer.len() < length && !self.is_ended {
            if self.head.is_some() || length > self.limit {
                self.state = State::Body(length - self.drop_middle());
            }
            return None;
        }
        self.state = State::Between;
        let body = self.buffer.split_to(length.min(self.buffer.len()));
        Some(self.check_size(body))
    }

    /// Keeps only the two ends of an oversized message, and returns how many bytes went.
    fn drop_middle(&mut self) -> usize {
        let excess = self.buffer.len().saturating_sub(EDGE);
        if excess > 0 {
            self.head.get_or_insert_with(|| self.buffer[..EDGE].to_vec());
            self.buffer.advance(excess);
        }
        excess
    }

    fn check_size(&mut self, message: BytesMut) -> Framed {
        match self.head.take() {
            None if message.len() <= self.limit => Ok(message),
            head => Err(InvalidMessage::oversized(
                head.as_deref().unwrap_or(&message),
                &message,
                self.limit,
            )),
        }
    }
}
