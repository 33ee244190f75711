//! Keeps web pages from reaching the server through a browser, directly or by DNS rebinding.

use super::Response;
use crate::caller::HttpCaller;
use crate::error::{Error, Result};
use http::header::{self, HeaderMap, HeaderValue};
use http::{Uri, request::Parts};
use std::net::IpAddr;

const EXPOSED: &str = "mcp-session-id, mcp-protocol-version, www-authenticate, retry-after";

pub(super) struct Guard {
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Guard {
    pub(super) fn new(hosts: &[String], origins: &[String]) -> Result<Self> {
        let host = |host: &String| {
            let name =
                host.parse::<http::uri::Authority>().ok().filter(|_| !host.contains(['*', '@']));
            name.map(|name| name.host().to_owned()).ok_or_else(|| {
                Error::new(format!("{host:?} is not a host name such as mcp.example.com"))
            })
        };
        let origin = |origin: &String| {
            let serialised = origin.parse().ok().and_then(|uri| origin_of(&uri));
            serialised.ok_or_else(|| {
                Error::new(format!(
                    "{origin:?} is not a web origin such as https://app.example.com"
                ))
            })
        };
        Ok(Self {
            hosts: hosts.iter().map(host).collect::<Result<_>>()?,
            origins: origins.iter().map(origin).collect::<Result<_>>()?,
        })
    }

    pub(super) fn check_host(&self, request: &Parts) -> Result<(), String> {
        let is_allowed = |host: &&str| {
            is_loopback(host) || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
        };
        match hosts_of(request).find(|host| !is_allowed(host)) {
            Some(host) => Err(format!(
                "The host {host:.100} is not allowed. An operator can name it with --public-url or --allow-host (Server::public_url, Server::allow_host)."
            )),
            None => Ok(()),
        }
    }

    /// The request's `Origin`, if it has an allowed one, or else why it is refused.
    pub(super) fn check(&self, request: &Parts) -> Result<Option<HeaderValue>, String> {
        self.check_host(request)?;
        let Some(origin) = request.headers.get(header::ORIGIN) else { return Ok(None) };
        let text = origin.to_str().unwrap_or("?");
        let is_local = ["http://", "https://"]
            .iter()
            .filter_map(|scheme| text.strip_prefix(scheme))
            .map(without_port)
            .any(is_loopback);
        if is_local || self.origins.iter().any(|allowed| allowed.eq_ignore_ascii_case(text)) {
            return Ok(Some(origin.clone()));
        }
        Err(format!(
            "Pages at {text:.100} are not allowed. An operator can name them with --allow-web-origin (Server::allow_web_origin)."
        ))
    }
}

/// Whether a request came straight from this machine, and not through a proxy on it or from a page
/// whose name was rebound to it.
pub(super) fn is_from_this_machine(caller: &HttpCaller) -> bool {
    let headers = &caller.request.headers;
    caller.address.is_some_and(|address| address.to_canonical().is_loopback())
        && hosts_of(&caller.request).all(is_loopback)
        && !["forwarded", "x-forwarded-for"].iter().any(|name| headers.contains_key(*name))
}

/// HTTP/2 names the host in the URI. A request may name it in both places.
fn hosts_of(request: &Parts) -> impl Iterator<Item = &str> {
    let header = request.headers.get(header::HOST).map(|host| host.to_str().unwrap_or("?"));
    header
        .into_iter()
        .chain(request.uri.authority().map(|authority| authority.as_str()))
        .map(without_port)
}

/// As a browser writes it, with no default port.
pub(super) fn origin_of(uri: &Uri) -> Option<String> {
    let (scheme, host) = (uri.scheme_str()?, uri.host()?);
    Some(match (scheme, uri.port_u16()) {
        ("http", Some(80)) | ("https", Some(443)) | (_, None) => format!("{scheme}://{host}"),
        (_, Some(port)) => format!("{scheme}://{host}:{port}"),
    })
}

fn without_port(authority: &str) -> &str {
    authority.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').unwrap_or(authority)
}

fn is_loopback(host: &str) -> bool {
    host == "127.0.0.1"
        || host.eq_ignore_ascii_case("localhost")
        || host
            .trim_start_matches('[')
            .trim_end_matches(']')
            .parse()
            .is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}

/// Lets a page at an allowed origin read the response.
pub(super) fn allow_reading(response: &mut Response, origin: HeaderValue) {
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}

pub(super) fn preflight(request: &HeaderMap) -> Response {
    let mut response = Response::default();
    *response.status_mut() = http::StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("POST, GET, DELETE"),
    );
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    if let Some(asked) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    response
}
