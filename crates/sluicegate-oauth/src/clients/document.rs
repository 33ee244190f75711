//! Clients whose id is the URL of their metadata (OAuth Client ID Metadata Document).

use super::redirect::RedirectPolicy;
use super::{Client, ClientOrigin, shown_name};
use serde::Deserialize;
use sluicegate::auth::TokenCache;
use sluicegate::egress::{self, ClientBuilder, Url};
use sluicegate::{Error, Explain, Result};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

const MAX_ID_BYTES: usize = 512;
const MAX_BYTES: u64 = 8 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
/// Anyone can name a URL, so only this many are fetched at once.
const MAX_FETCHES: usize = 64;
const DOCUMENTS_KEPT: usize = 1_000;
const DEFAULT_CACHE_SECONDS: u64 = 300;
const MAX_CACHE_SECONDS: u64 = 86_400;
/// It is the same for every cause, which would otherwise tell a stranger about the network.
const UNREACHABLE: &str = "The client's metadata document could not be fetched.";

pub(super) struct Documents {
    http: egress::Client,
    cache: TokenCache<Client>,
    fetches: Semaphore,
}

#[derive(Deserialize)]
struct Metadata {
    client_id: String,
    client_name: String,
    redirect_uris: Vec<String>,
    token_endpoint_auth_method: Option<String>,
    client_secret: Option<serde::de::IgnoredAny>,
}

/// Only a URL that is already in its normal form passes, so it has no dot segments.
pub(super) fn is_client_id(id: &str) -> bool {
    let is_valid = |url: Url| {
        url.as_str() == id
            && url.scheme() == "https"
            && url.path() != "/"
            && url.fragment().is_none()
            && !url.authority().contains('@')
    };
    id.len() <= MAX_ID_BYTES && Url::parse(id).is_ok_and(is_valid)
}

impl Documents {
    pub(super) fn new(egress: ClientBuilder) -> Result<Self> {
        Ok(Self {
            http: egress.timeout(TIMEOUT).max_bytes(MAX_BYTES).build()?,
            cache: TokenCache::new(DOCUMENTS_KEPT),
            fetches: Semaphore::new(MAX_FETCHES),
        })
    }

    pub(super) async fn client(&self, id: &str, policy: &RedirectPolicy) -> Result<Client> {
        let fetch = async {
            let (body, lifetime) = self.fetch(id).await.map_err(|error| {
                error.log(&format!("fetching the client {id}"));
                Error::new(UNREACHABLE)
            })?;
            Ok((read(id, &body, policy)?, Instant::now() + lifetime))
        };
        timeout(TIMEOUT * 2, self.cache.get_or_fetch(id, fetch)).await.explain(UNREACHABLE)?
    }

    async fn fetch(&self, id: &str) -> Result<(bytes::Bytes, Duration)> {
        let _turn = self.fetches.acquire().await?;
        let request = self.http.get(id).header("accept", "application/json").no_redirects();
        let response = request.send().await?;
        if response.status() != 200 {
            return Err(Error::new(format!("it answered {}", response.status())));
        }
        let lifetime = cache_time(response.header("cache-control").unwrap_or_default());
        Ok((response.bytes().await?, lifetime))
    }
}

fn read(id: &str, body: &[u8], policy: &RedirectPolicy) -> Result<Client> {
    let invalid = |why| Error::new(format!("The client's metadata document {why}."));
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut metadata: Metadata = serde_json::from_slice(json)
        .map_err(|_| invalid("is not JSON with a client_id, a client_name and redirect_uris"))?;
    if metadata.client_id != id {
        return Err(invalid("is for another client_id"));
    }
    let method = metadata.token_endpoint_auth_method.as_deref().unwrap_or("none");
    if method != "none" || metadata.client_secret.is_some() {
        return Err(invalid("must have no secret, and the token_endpoint_auth_method none"));
    }
    metadata.redirect_uris.retain(|uri| policy.allows(uri));
    Ok(Client {
        id: id.to_owned(),
        name: shown_name(Some(&metadata.client_name)),
        origin: ClientOrigin::Document(Url::parse(id)?.authority().to_owned()),
        redirect_uris: metadata.redirect_uris,
        secret_digest: None,
    })
}

fn cache_time(cache_control: &str) -> Duration {
    let mut seconds = DEFAULT_CACHE_SECONDS;
    for directive in cache_control.to_ascii_lowercase().split(',').map(str::trim) {
        if matches!(directive, "no-store" | "no-cache") {
            return Duration::ZERO;
        }
        if let Some(age) = directive.strip_prefix("max-age=") {
            seconds = age.parse().unwrap_or(0);
        }
    }
    Duration::from_secs(seconds.min(MAX_CACHE_SECONDS))
}
