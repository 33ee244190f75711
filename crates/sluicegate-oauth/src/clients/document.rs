//! Clients whose id is the URL of their metadata (OAuth Client ID Metadata Document).

use super::redirect::RedirectPolicy;
use super::{Client, ClientOrigin, shown_name};
use hashlink::LruCache;
use parking_lot::Mutex;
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
    for_listed: egress::Client,
    /// It reaches no private address, whatever the operator has allowed for upstreams.
    for_strangers: egress::Client,
    cache: TokenCache<Client>,
    /// Serves a client that is in use while strangers' slow URLs hold every turn to fetch.
    last_seen: Mutex<LruCache<String, (Client, Instant)>>,
    fetches: Semaphore,
}

#[derive(Deserialize)]
struct Metadata {
    client_id: String,
    client_name: String,
    redirect_uris: Vec<String>,
    token_endpoint_auth_method: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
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
        let egress = egress.timeout(TIMEOUT).max_bytes(MAX_BYTES);
        Ok(Self {
            for_listed: egress.clone().build()?,
            for_strangers: egress.public_only().build()?,
            cache: TokenCache::new(DOCUMENTS_KEPT),
            last_seen: LruCache::new(DOCUMENTS_KEPT).into(),
            fetches: Semaphore::new(MAX_FETCHES),
        })
    }

    /// `is_listed` says that the operator named this URL.
    pub(super) async fn client(
        &self,
        id: &str,
        is_listed: bool,
        policy: &RedirectPolicy,
    ) -> Result<Client> {
        let fetch = async {
            let (http, _turn) = match (is_listed, self.fetches.try_acquire()) {
                (true, _) => (&self.for_listed, None),
                (false, Ok(turn)) => (&self.for_strangers, Some(turn)),
                (false, Err(_)) => return Ok((self.last_copy(id)?, Instant::now())),
            };
            let (body, lifetime) = fetch(http, id).await.map_err(|error| {
                error.log_throttled(&format!("fetching the client {id}"));
                Error::new(UNREACHABLE)
            })?;
            let client = read(id, &body, policy)?;
            self.last_seen.lock().insert(id.to_owned(), (client.clone(), Instant::now()));
            Ok((client, Instant::now() + lifetime))
        };
        timeout(TIMEOUT * 2, self.cache.get_or_fetch(id, fetch)).await.explain(UNREACHABLE)?
    }

    fn last_copy(&self, id: &str) -> Result<Client> {
        let copy = self.last_seen.lock().get(id).cloned();
        let copy = copy.filter(|(_, seen)| seen.elapsed().as_secs() < MAX_CACHE_SECONDS);
        copy.map(|(client, _)| client).explain("The server is too busy to look this client up.")
    }
}

async fn fetch(http: &egress::Client, id: &str) -> Result<(bytes::Bytes, Duration)> {
    let response = http.get(id).header("accept", "application/json").no_redirects().send().await?;
    if response.status() != 200 {
        return Err(Error::new(format!("it answered {}", response.status())));
    }
    let lifetime = cache_time(response.header("cache-control").unwrap_or_default());
    Ok((response.bytes().await?, lifetime))
}

fn read(id: &str, body: &[u8], policy: &RedirectPolicy) -> Result<Client> {
    let invalid = |why| Error::new(format!("The client's metadata document {why}."));
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut metadata: Metadata = serde_json::from_slice(json)
        .map_err(|_| invalid("is not JSON with a client_id, a client_name and redirect_uris"))?;
    if metadata.client_id != id {
        return Err(invalid("is for another client_id"));
    }
    // ChatGPT prefers a key, and lists `none` among what it can do too.
    let can_be_public = match &metadata.token_endpoint_auth_methods_supported {
        Some(methods) => methods.iter().any(|method| method == "none"),
        None => metadata.token_endpoint_auth_method.is_none_or(|method| method == "none"),
    };
    if !can_be_public || metadata.client_secret.is_some() {
        return Err(invalid("must have no secret, and offer the authentication method none"));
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
