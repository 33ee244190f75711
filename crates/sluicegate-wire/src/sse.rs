//! Cuts a byte stream into server-sent events, by the grammar of the HTML standard.

use bytes::{Buf, Bytes, BytesMut};
use std::time::Duration;

/// The fields between two blank lines. A block of comments has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// Its `event` field.
    pub name: Option<String>,
    /// Its `id` field.
    pub id: Option<String>,
    /// Its `data` fields, joined by line breaks.
    pub data: Option<Bytes>,
    /// Its `retry` field: how long to wait before connecting again.
    pub retry: Option<Duration>,
}

/// An event is larger than the decoder's limit.
#[derive(Debug, PartialEq, Eq)]
pub struct TooLarge;

/// Cuts a stream into events. An event that the stream's end cuts short is never given.
pub struct Decoder {
    limit: usize,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line break.
    scanned: usize,
    is_first_line: bool,
    /// The last line ended in CR, so an LF that comes next belongs to it.
    follows_cr: bool,
    event: Event,
    data: Option<BytesMut>,
}

impl Decoder {
    /// A decoder that refuses events of more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            buffer: BytesMut::new(),
            scanned: 0,
            is_first_line: true,
            follows_cr: false,
            event: Event::default(),
            data: None,
        }
    }

    /// Adds input.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next event, or `None` if more input is needed.
    ///
    /// # Errors
    ///
    /// If the event is past the limit. The stream cannot be read further.
    pub fn next_event(&mut self) -> Result<Option<Event>, TooLarge> {
        loop {
            let line = self.next_line();
            let unfinished = line.as_ref().map_or(self.buffer.len(), BytesMut::len);
            if unfinished + self.data.as_ref().map_or(0, BytesMut::len) > self.limit {
                return Err(TooLarge);
            }
            let Some(line) = line else { return Ok(None) };
            if line.is_empty() {
                let data = self.data.take().map(BytesMut::freeze);
                return Ok(Some(Event { data, ..std::mem::take(&mut self.event) }));
            }
            self.add_field(line);
        }
    }

    fn next_line(&mut self) -> Option<BytesMut> {
        if !self.buffer.is_empty()
            && std::mem::take(&mut self.follows_cr)
            && self.buffer[0] == b'\n'
        {
            self.buffer.advance(1);
        }
        let Some(at) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.scanned..]) else {
            self.scanned = self.buffer.len();
            return None;
        };
        let mut line = self.buffer.split_to(std::mem::take(&mut self.scanned) + at);
        self.follows_cr = self.buffer.get_u8() == b'\r';
        let mark = "\u{feff}".as_bytes();
        if std::mem::take(&mut self.is_first_line) && line.starts_with(mark) {
            line.advance(mark.len());
        }
        Some(line)
    }

    fn add_field(&mut self, mut value: BytesMut) {
        let name = value.split_to(memchr::memchr(b':', &value).unwrap_or(value.len()));
        value.advance(if value.starts_with(b": ") { 2 } else { value.len().min(1) });
        let text = || String::from_utf8_lossy(&value).into_owned();
        match &name[..] {
            b"event" => self.event.name = Some(text()),
            b"id" if !value.contains(&0) => self.event.id = Some(text()),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                self.event.retry = text().parse().ok().map(Duration::from_millis);
            }
            b"data" => match &mut self.data {
                Some(data) => {
                    data.extend_from_slice(b"\n");
                    data.extend_from_slice(&value);
                }
                None => self.data = Some(value),
            },
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(chunks: std::slice::Chunks<'_, u8>, limit: usize) -> Result<Vec<Event>, TooLarge> {
        let (mut decoder, mut events) = (Decoder::new(limit), Vec::new());
        for chunk in chunks {
            decoder.feed(chunk);
            while let Some(event) = decoder.next_event()? {
                events.push(event);
            }
        }
        Ok(events)
    }

    #[test]
    fn every_line_end_and_every_split_gives_the_same_events() {
        let stream = "\u{feff}id: 1\nretry: 50\ndata\n\n: comment\n\n\
                      event: a\nevent:b\nodd: x\nretry: soon\ndata:  é\ndata:b:c\n\ndata: cut";
        let expected = [
            Event {
                id: Some("1".into()),
                data: Some("".into()),
                retry: Some(Duration::from_millis(50)),
                name: None,
            },
            Event::default(),
            Event { name: Some("b".into()), data: Some(" é\nb:c".into()), ..Event::default() },
        ];
        for end in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', end);
            for size in 1..=stream.len() {
                assert_eq!(
                    events(stream.as_bytes().chunks(size), 100).as_deref(),
                    Ok(&expected[..])
                );
            }
        }
    }

    #[test]
    fn neither_one_long_line_nor_many_short_ones_pass_the_limit() {
        for stream in ["x".repeat(200), "data: x\n".repeat(200)] {
            assert_eq!(events(stream.as_bytes().chunks(7), 100), Err(TooLarge));
        }
    }
}
