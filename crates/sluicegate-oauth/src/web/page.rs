//! The frame of every page, and the pages for errors.

use super::Response;
use super::response::with_headers;
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};
use sluicegate::Error;
use sluicegate::http::StatusCode;
use std::sync::LazyLock;

const STYLE: &str = include_str!("style.css");

/// There is no `form-action`: Chrome applies it to the redirects after a form too, and those lead
/// through the provider to the client.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    // A browser reads CRLF as LF before it takes the digest.
    let style = BASE64_STANDARD.encode(Sha256::digest(STYLE.replace("\r\n", "\n")));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub(crate) enum Reply {
    Page(Page),
    Redirect(String),
}

pub(crate) struct Page {
    pub(crate) status: StatusCode,
    pub(crate) title: String,
    pub(crate) body: Markup,
}

/// A page that says what went wrong, and what to do.
pub(crate) struct Problem(pub(crate) Page);

impl Page {
    pub(crate) fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { status: StatusCode::OK, title: title.into(), body }
    }

    /// `server` and `host` head the page.
    pub(crate) fn response(self, server: &str, host: &str) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · " (server) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header { strong { (server) } span { (host) } }
                    main { h1 { (self.title) } (self.body) }
                }
            }
        };
        let headers = [
            ("content-type", "text/html; charset=utf-8"),
            ("content-security-policy", &POLICY),
            ("x-frame-options", "DENY"),
            // With `no-referrer`, a form's own `Origin` would be null.
            ("referrer-policy", "same-origin"),
        ];
        with_headers(self.status, &headers, page.into_string())
    }
}

impl From<Page> for Reply {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}

impl Problem {
    pub(crate) fn new(status: StatusCode, title: &str, advice: Markup) -> Self {
        Self(Page { status, ..Page::new(title, advice) })
    }

    pub(crate) fn bad_request(why: &str) -> Self {
        let advice = html! {
            p { (why) }
            p { "Remove this server from your client and add it again. If that does not help, tell the server's operator." }
        };
        Self::new(StatusCode::BAD_REQUEST, "This request is not valid", advice)
    }

    pub(crate) fn stale() -> Self {
        let advice = html! {
            p { "It was open for too long, has been used already, or was begun in another browser." }
            p { "Go back to where you came from and start again. Cookies must be allowed for this site." }
        };
        Self::new(StatusCode::FORBIDDEN, "This page has expired", advice)
    }

    pub(crate) fn not_found() -> Self {
        let advice = html! { p { "Check the address, or make the request again in your client." } };
        Self::new(StatusCode::NOT_FOUND, "Nothing is here", advice)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        error.log_throttled("serving a sign-in page");
        let advice = html! {
            p { "A service that this server depends on did not answer as it should." }
            p { "Start again in a minute. If this goes on, tell the server's operator: its log has the cause." }
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "This cannot be done right now", advice)
    }
}
