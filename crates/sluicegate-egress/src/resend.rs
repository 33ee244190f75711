//! When a request that got no reply may be sent again. One that may have changed anything is not.

use h2::Reason;
use hyper::Error;

/// How many times in all a request may be resent, given its latest failure.
pub(crate) fn max_resends(error: &Error, is_read: bool, has_body: bool) -> u8 {
    let from_peer = cause::<h2::Error>(error).filter(|http2| http2.is_remote());
    let was_refused = from_peer
        .is_some_and(|http2| http2.is_reset() && http2.reason() == Some(Reason::REFUSED_STREAM));
    let was_too_late = error.is_canceled()
        || from_peer
            .is_some_and(|http2| http2.is_go_away() && http2.reason() == Some(Reason::NO_ERROR));
    // Neither kind was processed (RFC 9113, section 8.7). But hyper also reports a close that comes
    // between a request's headers and its body, and a write with no body is whole by then.
    if was_refused || (was_too_late && (is_read || has_body)) {
        return 2;
    }
    u8::from(is_read && !error.is_parse())
}

fn cause<T: std::error::Error + 'static>(error: &Error) -> Option<&T> {
    std::iter::successors(std::error::Error::source(error), |cause| cause.source())
        .find_map(|cause| cause.downcast_ref())
}
