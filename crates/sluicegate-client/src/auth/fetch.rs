//! Requests to the URLs that a server names. All of them go through the guard.

use crate::error::{Error, Result};
use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluicegate_egress::{AddressClass, Client, ClientBuilder, Request, Url};
use std::time::Duration;

pub(super) const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BYTES: u64 = 1 << 20;

pub(super) struct Fetcher {
    pub(super) client: Client,
    /// Set if the MCP server is on this machine. Its sign-in URLs may then use other local ports.
    pub(super) local_settings: Option<ClientBuilder>,
}

impl Fetcher {
    pub(super) fn request(&self, method: Method, url: &str) -> Result<Request> {
        let url = secure_url(url)?;
        let client = match &self.local_settings {
            Some(settings) if AddressClass::is_this_machine(&url) => {
                settings.clone().allow_origin(url.as_str()).build()?
            }
            _ => self.client.clone(),
        };
        let request = client.request(method, url).header("accept", "application/json");
        Ok(request.timeout(TIMEOUT).max_bytes(MAX_BYTES))
    }

    /// The first of these URLs that holds a document of the right shape.
    pub(super) async fn first<T: DeserializeOwned>(&self, urls: &[String]) -> Result<Option<T>> {
        let mut failure = None;
        for url in urls {
            match send(self.request(Method::GET, url)?).await {
                Ok((StatusCode::OK, body)) => {
                    if let Ok(document) = serde_json::from_value(body) {
                        return Ok(Some(document));
                    }
                }
                Ok((status, _))
                    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS =>
                {
                    failure = Some(Error::sign_in(format!("{url:.200} answered {status}")));
                }
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }
}

/// The status, and the body if it is JSON.
pub(super) async fn send(request: Request) -> Result<(StatusCode, Value)> {
    let failed = |error: sluicegate_egress::Error| Error::sign_in(&error).with_source(error);
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    let body = response.bytes().await.map_err(failed)?;
    Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
}

/// What an authorization server said when it refused.
pub(super) fn refusal(step: &str, status: StatusCode, body: &Value) -> Error {
    let code = body["error"].as_str().unwrap_or(status.as_str());
    let description = body["error_description"].as_str().unwrap_or_default();
    Error::sign_in(format!("{step} was refused: {code:.100} {description:.300}").trim_end())
}

pub(super) fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && AddressClass::is_this_machine(url))
}

pub(super) fn secure_url(text: &str) -> Result<Url> {
    Url::parse(text).ok().filter(is_secure).ok_or_else(|| {
        Error::sign_in(format!("{text:.200} is neither an https URL nor an http one on loopback"))
    })
}
