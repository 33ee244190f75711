//! A message that cannot be served, and the search for its id, so that its sender is not left waiting.

use crate::error::RpcError;
use crate::id::Id;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

/// A message that cannot be served.
#[derive(Debug)]
pub struct InvalidMessage {
    /// Its id, if that could be read.
    pub id: Option<Id>,
    /// What is wrong with it.
    pub error: RpcError,
}

impl InvalidMessage {
    /// Refuses a message that was not parsed, under its id if that can be found.
    pub fn new(message: &[u8], error: RpcError) -> Self {
        Self { id: find_id(message, message), error }
    }

    /// Refuses a message past the size limit, of which only the two ends were kept.
    pub fn oversized(head: &[u8], tail: &[u8], limit: usize) -> Self {
        let why = format!("The message is larger than the limit of {limit} bytes");
        Self { id: find_id(head, tail), error: RpcError::invalid_request(why) }
    }
}

/// Looks at both ends, because the TypeScript client writes the id last.
fn find_id(head: &[u8], tail: &[u8]) -> Option<Id> {
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    if !head.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    leading_id(head).or_else(|| {
        let closing = [b"{", &tail[memchr::memmem::rfind(tail, b"\"id\"")?..]].concat();
        // It is the message's own id only if the message's last brace closes it.
        serde_json::from_slice::<IgnoredAny>(&closing).ok()?;
        leading_id(&closing)
    })
}

fn leading_id(json: &[u8]) -> Option<Id> {
    struct Search<'a>(&'a mut Option<Id>);

    impl<'de> Visitor<'de> for Search<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key::<String>()? {
                if key == "id" {
                    let id = map.next_value()?;
                    // A number at the very end may have been cut short.
                    map.next_key::<IgnoredAny>()?;
                    *self.0 = Some(id);
                    break;
                }
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut id = None;
    _ = serde_json::Deserializer::from_slice(json).deserialize_map(Search(&mut id));
    id
}
