//! Obtains a client id, in the order that the specification gives.

use super::discovery::{Provider, lists};
use super::fetch::{self, Fetcher};
use super::record::{Record, Registration};
use super::settings::OAuth;
use crate::error::{Error, Result};
use http::Method;
use serde_json::json;
use sluicegate_egress::{AddressClass, Url};

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

/// The client that the settings name. It is never shown to a second authorization server.
pub(super) fn configured(
    settings: &OAuth,
    provider: &Provider,
    previous: Option<&Record>,
) -> Result<Option<Registration>> {
    let Some(id) = &settings.client_id else { return Ok(None) };
    if let Some(previous) = previous
        && previous.client.id == *id
        && previous.issuer != provider.issuer
        && settings.issuer.is_none()
    {
        return Err(Error::sign_in(format!(
            "this client is registered with {}, but the server now names {:.200}",
            previous.issuer, provider.issuer
        )));
    }
    let methods = &provider.token_endpoint_auth_methods_supported;
    Ok(Some(Registration {
        id: id.clone(),
        secret: settings.client_secret.clone(),
        posts_secret: lists(methods, POST) && !lists(methods, BASIC),
        redirect_uri: None,
    }))
}

/// A client that may send people back to `redirect_uri`.
pub(super) async fn obtain(
    settings: &OAuth,
    fetcher: &Fetcher,
    provider: &Provider,
    previous: Option<&Record>,
    client_name: &str,
    redirect_uri: &str,
) -> Result<Registration> {
    let redirect = Some(redirect_uri.to_owned());
    if let Some(client) = configured(settings, provider, previous)? {
        return Ok(Registration { redirect_uri: redirect, ..client });
    }
    if let Some(id) = settings.metadata_document.clone()
        && provider.client_id_metadata_document_supported == Some(true)
    {
        return Ok(Registration { id, secret: None, posts_secret: false, redirect_uri: redirect });
    }
    // A record that lost its refresh token may have lost its registration too.
    if let Some(previous) = previous
        && previous.issuer == provider.issuer
        && previous.client.redirect_uri == redirect
        && previous.refresh_token.is_some()
    {
        return Ok(previous.client.clone());
    }
    register(fetcher, provider, client_name, redirect_uri).await
}

/// Dynamic registration (RFC 7591).
async fn register(
    fetcher: &Fetcher,
    provider: &Provider,
    client_name: &str,
    redirect_uri: &str,
) -> Result<Registration> {
    let endpoint = provider.registration_endpoint.as_deref().ok_or_else(|| {
        Error::sign_in(format!(
            "{:.200} does not register clients by itself; give a client id",
            provider.issuer
        ))
    })?;
    let methods = &provider.token_endpoint_auth_methods_supported;
    let method =
        ["none", BASIC, POST].into_iter().find(|method| lists(methods, method)).unwrap_or(BASIC);
    let is_web = Url::parse(redirect_uri)
        .is_ok_and(|uri| uri.scheme() == "https" && !AddressClass::is_this_machine(&uri));
    let metadata = json!({
        "client_name": client_name,
        "application_type": if is_web { "web" } else { "native" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    let request =
        fetcher.request(Method::POST, endpoint)?.header("content-type", "application/json");
    let (status, body) = fetch::send(request.body(metadata.to_string())).await?;
    let Some(id) = body["client_id"].as_str().filter(|_| status.is_success()) else {
        return Err(fetch::refusal("registration", status, &body));
    };
    let method = body["token_endpoint_auth_method"].as_str().unwrap_or(method);
    Ok(Registration {
        id: id.to_owned(),
        secret: body["client_secret"].as_str().filter(|_| method != "none").map(str::to_owned),
        posts_secret: method == POST,
        redirect_uri: Some(redirect_uri.to_owned()),
    })
}
