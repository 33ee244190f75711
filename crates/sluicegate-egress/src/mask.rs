//! Hides a credential that a server has echoed.

use std::borrow::Cow;
use url::form_urlencoded;

/// A shorter value would match by chance, and replacing it would corrupt the text.
const MIN_BYTES: usize = 8;

/// Replaces `secret` by `[credential]`, also as a query or JSON may spell it. Do this before any cut.
pub fn mask<'a>(text: impl Into<Cow<'a, str>>, secret: &str) -> Cow<'a, str> {
    let mut text = text.into();
    if secret.len() < MIN_BYTES {
        return text;
    }
    let in_query: String = form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let in_json = secret.contains('/').then(|| secret.replace('/', "\\/"));
    for spelling in [secret, &in_query].into_iter().chain(in_json.as_deref()) {
        if text.contains(spelling) {
            text = text.replace(spelling, "[credential]").into();
        }
    }
    text
}
