//! Requests to the token and revocation endpoints.

use super::fetch::{self, Fetcher};
use super::record::Record;
use super::settings::OAuth;
use super::{now, random_text};
use crate::error::{Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Method, StatusCode};
use serde_json::{Value, json};
use url::form_urlencoded;

/// A token is renewed this many seconds early, or at half its life if that is later.
const EARLY_SECONDS: u64 = 30;

pub(super) enum Grant<'a> {
    Code {
        code: &'a str,
        verifier: &'a str,
    },
    /// By the refresh token, or else by the client's own credentials.
    Renewal,
}

pub(super) enum Failure {
    /// The grant or the client is no good, and asking again will not help.
    Refused(Error),
    Other(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Refused(error) | Failure::Other(error)) = failure;
        error
    }
}

/// Returns `record` with new tokens.
pub(super) async fn request(
    settings: &OAuth,
    fetcher: &Fetcher,
    record: &Record,
    grant: Grant<'_>,
) -> Result<Record, Failure> {
    let scope = record.scopes.join(" ");
    let mut form = match (grant, &record.refresh_token) {
        (Grant::Code { code, verifier }, _) => vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", record.client.redirect_uri.as_deref().unwrap_or_default()),
        ],
        (Grant::Renewal, Some(token)) => {
            vec![("grant_type", "refresh_token"), ("refresh_token", token)]
        }
        (Grant::Renewal, None) => vec![("grant_type", "client_credentials"), ("scope", &scope)],
    };
    form.push(("resource", &record.resource));
    form.retain(|(_, value)| !value.is_empty());
    let (status, body) = post(settings, fetcher, record, &record.token_endpoint, &form)
        .await
        .map_err(Failure::Other)?;
    let Some(access_token) = body["access_token"].as_str().filter(|_| status.is_success()) else {
        let error = fetch::refusal("the token request", status, &body);
        let is_final = matches!(
            body["error"].as_str(),
            Some("invalid_grant" | "invalid_client" | "unauthorized_client")
        );
        return Err(if is_final { Failure::Refused(error) } else { Failure::Other(error) });
    };
    if let Some(kind) =
        body["token_type"].as_str().filter(|kind| !kind.eq_ignore_ascii_case("bearer"))
    {
        return Err(Failure::Other(Error::sign_in(format!(
            "the token is of type {kind:.40}, not Bearer"
        ))));
    }
    // Some providers send the lifetime as a string.
    let lifetime =
        body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
    let refresh_token = body["refresh_token"].as_str().or(record.refresh_token.as_deref());
    Ok(Record {
        access_token: access_token.to_owned(),
        refresh_token: refresh_token.map(str::to_owned),
        renew_at: lifetime
            .map(|seconds| now().saturating_add(seconds - EARLY_SECONDS.min(seconds / 2))),
        leased_until: None,
        ..record.clone()
    })
}

/// Revokes the record's grant (RFC 7009), where the provider offers that.
pub(super) async fn revoke(settings: &OAuth, fetcher: &Fetcher, record: &Record) -> Result {
    let Some(endpoint) = &record.revocation_endpoint else { return Ok(()) };
    let token = record.refresh_token.as_ref().unwrap_or(&record.access_token);
    let (status, body) = post(settings, fetcher, record, endpoint, &[("token", token)]).await?;
    if status.is_success() { Ok(()) } else { Err(fetch::refusal("revocation", status, &body)) }
}

/// Posts a form as the record's client.
async fn post(
    settings: &OAuth,
    fetcher: &Fetcher,
    record: &Record,
    endpoint: &str,
    fields: &[(&str, &str)],
) -> Result<(StatusCode, Value)> {
    let client = &record.client;
    let mut request = fetcher.request(Method::POST, endpoint)?;
    let mut fields = fields.to_vec();
    let assertion = assertion(settings, record)?;
    match (&assertion, &client.secret) {
        (Some(assertion), _) => fields.extend([
            ("client_id", &*client.id),
            ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
            ("client_assertion", assertion),
        ]),
        (None, Some(secret)) if client.posts_secret => {
            fields.extend([("client_id", &*client.id), ("client_secret", secret)]);
        }
        (None, Some(secret)) => {
            let encode =
                |part: &str| String::from_iter(form_urlencoded::byte_serialize(part.as_bytes()));
            let pair = BASE64_STANDARD.encode(format!("{}:{}", encode(&client.id), encode(secret)));
            let mut basic =
                HeaderValue::try_from(format!("Basic {pair}")).expect("base64 fits a header");
            basic.set_sensitive(true);
            request = request.header("authorization", basic);
        }
        (None, None) => fields.push(("client_id", &client.id)),
    }
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    fetch::send(request.header("content-type", "application/x-www-form-urlencoded").body(form))
        .await
}

/// A `private_key_jwt` assertion (RFC 7523), if the client has a key.
fn assertion(settings: &OAuth, record: &Record) -> Result<Option<String>> {
    let Some((algorithm, key)) = &settings.private_key else { return Ok(None) };
    let (id, now) = (&record.client.id, now());
    let claims = json!({ "iss": id, "sub": id, "aud": record.issuer, "iat": now, "exp": now + 60, "jti": random_text() });
    let signed = jsonwebtoken::encode(&jsonwebtoken::Header::new(*algorithm), &claims, key);
    signed
        .map(Some)
        .map_err(|error| Error::sign_in(format!("the private key cannot sign: {error}")))
}
