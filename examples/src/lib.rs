//! Examples of Sluicegate in use.

pub mod warp_engine;

/// Each page that holds Rust code, so that its examples are compiled as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;

    #[doc = include_str!("../../docs/writing-a-server.md")]
    struct WritingAServer;

    #[doc = include_str!("../../docs/upstreams.md")]
    struct Upstreams;

    #[doc = include_str!("../../docs/authorization.md")]
    struct Authorization;

    #[doc = include_str!("../../docs/sign-in.md")]
    struct SignIn;

    #[doc = include_str!("../../docs/rules.md")]
    struct Rules;

    #[doc = include_str!("../../docs/engines.md")]
    struct Engines;

    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;

    #[doc = include_str!("../../docs/client.md")]
    struct Client;

    #[doc = include_str!("../../docs/api.md")]
    struct Api;

    #[doc = include_str!("../../docs/docs.md")]
    struct Docs;
}

#[cfg(doctest)]
#[doc = include_str!("../released.md")]
struct Released;
