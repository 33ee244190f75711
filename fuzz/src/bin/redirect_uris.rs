//! A redirect URI that a client registered, and the one that its request names.
#![no_main]

#[path = "../../../crates/sluicegate-oauth/src/clients/redirect.rs"]
#[expect(dead_code, reason = "only the endpoints word an error")]
mod redirect;

use sluicegate::egress::{AddressClass, Url};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (registered, named) = text.split_once(' ').unwrap_or((text, text));
    let policy = redirect::RedirectPolicy::new(&[]).expect("no scheme is named");
    if !policy.allows(registered) || !redirect::matches(registered, named) {
        return;
    }
    let [mut registered, mut named] =
        [registered, named].map(|it| Url::parse(it).expect("it is a URL"));
    if registered.scheme() != "https" {
        assert!(AddressClass::is_this_machine(&named));
        assert_eq!((registered.set_port(None), named.set_port(None)), (Ok(()), Ok(())));
    }
    assert_eq!(registered, named);
});
