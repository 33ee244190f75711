//! An authorization server, found through its metadata (RFC 8414 and OpenID Connect Discovery).

use crate::error::{Error, Result};
use crate::secret::Secret;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Method, StatusCode};
use serde_json::{Map, Value};
use sluicegate_egress::{AddressClass, Client, ClientBuilder, Request, Url};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 1 << 20;

/// The authorization server that issues this server's tokens. Nothing is fetched until it is needed.
#[derive(Clone)]
pub struct Issuer {
    pub(super) name: String,
    url: Url,
    http: Client,
    client: Option<(String, Option<Secret>)>,
    is_openid: bool,
    post_timeout: Duration,
    metadata: Arc<OnceCell<Value>>,
}

impl Issuer {
    /// The issuer with this URL, written as its tokens write it.
    ///
    /// It has its own client, which [`Server::egress`](crate::Server::egress) does not change. For
    /// a private CA or a proxy, use [`through`](Self::through).
    pub fn new(url: &str) -> Result<Self> {
        Self::through(url, Client::builder())
    }

    /// Like [`new`](Self::new), reached with these settings, such as a private CA.
    pub fn through(url: &str, settings: ClientBuilder) -> Result<Self> {
        let is_safe = |url: &Url| url.scheme() == "https" || AddressClass::is_this_machine(url);
        let parsed = Url::parse(url).ok().filter(is_safe);
        let parsed = parsed.ok_or_else(|| {
            Error::new("the issuer must be an https URL, or an http one on loopback")
        })?;
        let http = settings.allow_origin(url).timeout(TIMEOUT).max_bytes(MAX_BYTES).build()?;
        Ok(Self {
            name: url.to_owned(),
            url: parsed,
            http,
            client: None,
            is_openid: false,
            post_timeout: TIMEOUT,
            metadata: Arc::default(),
        })
    }

    /// This server's own registration with the issuer, which introspection and token exchange need.
    #[must_use]
    pub fn client(self, id: &str, secret: Secret) -> Self {
        Self { client: Some((id.to_owned(), Some(secret))), ..self }
    }

    /// Like [`client`](Self::client), for a registration that has no secret.
    #[must_use]
    pub fn public_client(self, id: &str) -> Self {
        Self { client: Some((id.to_owned(), None)), ..self }
    }

    /// Looks for OpenID Connect's metadata first. Okta's other document has no `userinfo_endpoint`.
    #[must_use]
    pub fn openid(self) -> Self {
        Self { is_openid: true, ..self }
    }

    /// Replaces the five seconds that [`post`](Self::post) may take.
    #[must_use]
    pub fn post_timeout(self, post_timeout: Duration) -> Self {
        Self { post_timeout, ..self }
    }

    /// Gives the metadata (RFC 8414) of an issuer that publishes none.
    #[must_use]
    pub fn with_metadata(self, metadata: Value) -> Self {
        Self { metadata: Arc::new(metadata.into()), ..self }
    }

    pub(crate) fn has_client(&self) -> bool {
        self.client.is_some()
    }

    /// While the issuer is down, the operator's spelling is the best that there is.
    pub(super) async fn published_name(&self) -> &str {
        self.metadata().await.ok().and_then(|it| it["issuer"].as_str()).unwrap_or(&self.name)
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        same_url(&self.name, name)
    }

    /// The 503 for a failure of the issuer's, whose `cause` goes to the log.
    pub fn outage(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::unavailable(format!(
            "The token issuer {} cannot be used right now. Try again later.",
            self.name
        ))
        .because(cause)
    }

    pub(super) async fn get(&self, endpoint: &str) -> Result<Value> {
        match self.json(self.http.request(Method::GET, self.endpoint(endpoint).await?)).await? {
            (StatusCode::OK, body) => Ok(body),
            (status, _) => Err(self.outage(format!("its {endpoint} answered {status}"))),
        }
    }

    /// Fetches the endpoint that the metadata has under this name, with a user's access token.
    pub async fn get_as(&self, endpoint: &str, token: &str) -> Result<(StatusCode, Value)> {
        let request = self.http.request(Method::GET, self.endpoint(endpoint).await?);
        self.json(request.header("authorization", sensitive(format!("Bearer {token}"))?)).await
    }

    /// Posts a form as this server's own client, to the endpoint that the metadata has under this
    /// name. A reply that is not JSON is null.
    pub async fn post(
        &self,
        endpoint: &str,
        fields: &[(&str, &str)],
    ) -> Result<(StatusCode, Value)> {
        let (id, secret) =
            self.client.as_ref().ok_or_else(|| self.outage("this server has no client id"))?;
        let mut request = self
            .http
            .request(Method::POST, self.endpoint(endpoint).await?)
            .timeout(self.post_timeout);
        let metadata = self.metadata().await?;
        let methods_of =
            |endpoint| metadata[format!("{endpoint}_auth_methods_supported")].as_array();
        let methods = methods_of(endpoint).or_else(|| methods_of("token_endpoint"));
        let takes_basic =
            methods.is_none_or(|methods| methods.contains(&"client_secret_basic".into()));
        let mut fields = fields.to_vec();
        match secret.as_ref().map(Secret::expose) {
            Some(secret) if takes_basic => {
                let [id, secret] = [id, secret].map(|part| {
                    String::from_iter(form_urlencoded::byte_serialize(part.as_bytes()))
                });
                let pair = BASE64_STANDARD.encode(format!("{id}:{secret}"));
                request = request.header("authorization", sensitive(format!("Basic {pair}"))?);
            }
            Some(secret) => fields.extend([("client_id", &**id), ("client_secret", secret)]),
            None => fields.push(("client_id", id)),
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.json(request.header("content-type", "application/x-www-form-urlencoded").body(form))
            .await
    }

    /// Tests this server's client id and secret at the issuer. Returns the end of a line for `--doctor`.
    pub async fn check_client(&self) -> Result<&'static str> {
        if !self.has_client() {
            return Ok("");
        }
        // Neither request can succeed, but an issuer checks the client before anything else.
        let (status, reply) = match self.metadata().await?.get("introspection_endpoint") {
            Some(_) => self.post("introspection_endpoint", &[("token", "doctor")]).await?,
            None => {
                self.post(
                    "token_endpoint",
                    &[("grant_type", "refresh_token"), ("refresh_token", "doctor")],
                )
                .await?
            }
        };
        if status == StatusCode::UNAUTHORIZED || reply["error"] == "invalid_client" {
            return Err(Error::new(format!(
                "{} refuses this server's client id or secret",
                self.name
            )));
        }
        Ok(match status.is_success() || reply["error"] == "invalid_grant" {
            true => ", and accepts the client secret",
            false => "; the client secret could not be tested",
        })
    }

    async fn json(&self, request: Request) -> Result<(StatusCode, Value)> {
        let response = request
            .header("accept", "application/json")
            .send()
            .await
            .map_err(|error| self.outage(error))?;
        let (status, body) =
            (response.status(), response.bytes().await.map_err(|error| self.outage(error))?);
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    async fn endpoint(&self, name: &str) -> Result<Url> {
        let url = self.metadata().await?[name].as_str().and_then(|url| Url::parse(url).ok());
        url.ok_or_else(|| self.outage(format!("its metadata has no {name}")))
    }

    /// The issuer's metadata, which is fetched once.
    pub async fn metadata(&self) -> Result<&Value> {
        // Requests queue here while the issuer is down, so the wait has a bound of its own.
        let found =
            tokio::time::timeout(TIMEOUT * 2, self.metadata.get_or_try_init(|| self.discover()))
                .await;
        found.map_err(|late| self.outage(late))?
    }

    async fn discover(&self) -> Result<Value> {
        let (origin, path) =
            (self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'));
        let mut places = [
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        if self.is_openid {
            places.reverse();
        }
        let (mut found, mut failure) = (Map::new(), None);
        for place in places {
            match self.json(self.http.get(&place)).await {
                Ok((StatusCode::OK, Value::Object(mut metadata))) => {
                    let name = metadata.get("issuer").and_then(Value::as_str);
                    if name.is_some_and(|name| self.is_named(name)) {
                        // What an earlier document said stands.
                        metadata.append(&mut found);
                        found = metadata;
                    }
                }
                Ok((status, _)) if status.is_server_error() => {
                    failure = Some(self.outage(format!("{place} answered {status}")));
                }
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
            if found.contains_key("jwks_uri") {
                return Ok(found.into());
            }
        }
        // An issuer that only introspects has no keys. For any other they may be in the place that failed.
        match failure {
            Some(failure) if !found.contains_key("introspection_endpoint") => Err(failure),
            _ if found.is_empty() => {
                Err(self.outage("it publishes no metadata under that exact issuer name"))
            }
            _ => Ok(found.into()),
        }
    }
}

fn sensitive(value: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(value)?;
    value.set_sensitive(true);
    Ok(value)
}

/// Issuers, clients and operators disagree about a slash at the end.
pub(super) fn same_url(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}
