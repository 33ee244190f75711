//! The responses that are not pages.

use super::Response;
use serde_json::{Value, json};
use sluicegate::Error;
use sluicegate::http::{HeaderValue, StatusCode, header};

/// An error code of OAuth's, with its description.
#[derive(Clone, Copy)]
pub(crate) struct OAuthError {
    pub(crate) code: &'static str,
    pub(crate) description: &'static str,
}

impl OAuthError {
    pub(crate) const WRONG_RESOURCE: Self =
        Self::new("invalid_target", "This server issues tokens only for itself.");
    /// A client keeps its tokens after this, and tries again.
    pub(crate) const UNAVAILABLE: Self =
        Self::new("temporarily_unavailable", "This cannot be done right now. Try again later.");

    pub(crate) const fn new(code: &'static str, description: &'static str) -> Self {
        Self { code, description }
    }

    pub(crate) const fn invalid_request(description: &'static str) -> Self {
        Self::new("invalid_request", description)
    }

    pub(crate) fn response(self) -> Response {
        let body = json!({ "error": self.code, "error_description": self.description });
        let (status, extra) = match self.code {
            "invalid_client" => (
                StatusCode::UNAUTHORIZED,
                Some((header::WWW_AUTHENTICATE, "Basic realm=\"oauth\"")),
            ),
            "temporarily_unavailable" => {
                (StatusCode::SERVICE_UNAVAILABLE, Some((header::RETRY_AFTER, "5")))
            }
            _ => (StatusCode::BAD_REQUEST, None),
        };
        let mut response = json(status, &body);
        if let Some((name, value)) = extra {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

/// A failure of the store or the provider says nothing about the grant.
impl From<Error> for OAuthError {
    fn from(error: Error) -> Self {
        error.log_throttled("serving a token request");
        Self::UNAVAILABLE
    }
}

/// A response that no cache keeps, as any may hold a token or a form.
pub(super) fn with_headers(
    status: StatusCode,
    headers: &[(&'static str, &str)],
    body: String,
) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let common = [("cache-control", "no-store"), ("x-content-type-options", "nosniff")];
    for (name, value) in common.iter().chain(headers) {
        let value = HeaderValue::from_str(value).expect("it is a constant or a parsed URL");
        response.headers_mut().insert(*name, value);
    }
    response
}

/// Any page may read it. These endpoints take no cookie, and clients also run in browsers.
pub(crate) fn json(status: StatusCode, body: &Value) -> Response {
    let headers = [("content-type", "application/json"), ("access-control-allow-origin", "*")];
    with_headers(status, &headers, body.to_string())
}

pub(crate) fn preflight() -> Response {
    let headers = [
        ("access-control-allow-origin", "*"),
        ("access-control-allow-methods", "GET, POST"),
        ("access-control-allow-headers", "authorization, *"),
    ];
    with_headers(StatusCode::NO_CONTENT, &headers, String::new())
}

/// After a 303 a browser never sends the form on.
pub(crate) fn redirect(url: &str) -> Response {
    let headers = [("location", url), ("referrer-policy", "no-referrer")];
    with_headers(StatusCode::SEE_OTHER, &headers, String::new())
}
