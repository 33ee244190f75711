//! A `WWW-Authenticate` header. What stands in quotes must never become a parameter.
#![no_main]

#[path = "../../../crates/sluicegate-client/src/auth/challenge.rs"]
mod challenge;

use challenge::Challenge;
use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, HeaderValue};

fn read(header: &str) -> Option<Challenge> {
    let value = HeaderValue::from_bytes(header.as_bytes()).ok()?;
    Some(Challenge::read(&HeaderMap::from_iter([(WWW_AUTHENTICATE, value)])))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some(challenge) = read(text) else { return };
    assert!(challenge.scopes().all(|scope| !scope.is_empty()));
    let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
    let expected = Challenge { error: Some(text.to_owned()), ..Challenge::default() };
    assert_eq!(read(&format!("Bearer error=\"{quoted}\"")), Some(expected));
});
