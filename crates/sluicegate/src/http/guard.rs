//! Keeps web pages from reaching the server through a browser, directly or by DNS rebinding.

use super::Response;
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

    /// The request's `Origin`, if it has an allowed one, or else why it is refused.
    pub(super) fn check(&self, request: &Parts) -> Result<Option<HeaderValue>, String> {
        let header = request.headers.get(header::HOST).map(|host| host.to_str().unwrap_or("?"));
        // HTTP/2 names the host in the URI. A request that has both must pass on both.
        for authority in [header, request.uri.authority().map(|authority| authority.as_str())]
            .into_iter()
            .flatten()
        {
            let host = without_port(authority);
            if !is_loopback(host)
                && !self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
            {
                return Err(format!(
                    "The host {host:.100} is not allowed. An operator can name it with --public-url or --allow-host (Server::public_url, Server::allow_host)."
                ));
            }
        }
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

    /// Scrapers come by address, which DNS rebinding cannot.
    pub(super) fn check_scrape(&self, request: &Parts) -> Result<(), String> {
        let host =
            request.headers.get(header::HOST).and_then(|host| host.to_str().ok()).map(without_port);
        let is_address =
            host.is_some_and(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok());
        if is_address { Ok(()) } else { self.check(request).map(drop) }
    }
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
pub(super) fn share(response: &mut Response, origin: HeaderValue) {
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}

pub(super) fn preflight(request: &HeaderMap) -> Response {
    let mut response = super::respond::empty(http::StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("POST, GET, DELETE"),
    );
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    headers.extend(
        request
            .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
            .map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())),
    );
    response
}
