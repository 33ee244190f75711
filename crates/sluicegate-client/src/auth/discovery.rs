//! Finds a server's authorization server (RFC 9728), and that server's endpoints (RFC 8414).
//!
//! Resources and issuers stay the strings that were received. Parsing one as a URL can add a
//! slash, and providers compare them byte for byte.

use super::challenge::Challenge;
use super::fetch::{Fetcher, secure_url};
use crate::error::{Error, Result};
use serde::Deserialize;
use sluicegate_egress::Url;

pub(super) struct Discovered {
    pub(super) resource: String,
    /// The scopes that the resource suggests.
    pub(super) scopes: Vec<String>,
    pub(super) provider: Provider,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

/// An authorization server's metadata.
#[derive(Deserialize)]
pub(super) struct Provider {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

/// Whether a list in a provider's metadata holds `name`.
pub(super) fn lists(list: &Option<Vec<String>>, name: &str) -> bool {
    list.iter().flatten().any(|item| item == name)
}

/// With `required_issuer`, no other authorization server will do.
pub(super) async fn discover(
    fetcher: &Fetcher,
    server: &str,
    challenge: &Challenge,
    required_issuer: Option<&str>,
) -> Result<Discovered> {
    let url = secure_url(server)?;
    let origin = url.origin().ascii_serialization();
    let mut places = match &challenge.resource_metadata {
        Some(place) => vec![place.clone()],
        None => [url.path().trim_end_matches('/'), ""]
            .map(|path| format!("{origin}/.well-known/oauth-protected-resource{path}"))
            .into(),
    };
    places.dedup();
    let published = fetcher.first::<ResourceMetadata>(&places).await?;
    let is_published = published.is_some();
    // Under revision 2025-03-26 a server publishes none, and is its own authorization server.
    let metadata = published.unwrap_or_else(|| ResourceMetadata {
        resource: server.to_owned(),
        authorization_servers: vec![required_issuer.unwrap_or(&origin).to_owned()],
        scopes_supported: None,
    });
    if !covers(&metadata.resource, &url) {
        return Err(Error::sign_in(format!(
            "the server's metadata is for another resource, {:.200}",
            metadata.resource
        )));
    }
    let issuers = &metadata.authorization_servers;
    let issuer =
        issuers.iter().find(|issuer| required_issuer.is_none_or(|required| required == *issuer));
    let issuer = issuer.ok_or_else(|| {
        let (wanted, named) = (required_issuer.unwrap_or("an issuer"), format!("{issuers:?}"));
        Error::sign_in(format!("the server does not name {wanted}, but {named:.300}"))
    })?;

    let provider = fetcher.first::<Provider>(&provider_places(&secure_url(issuer)?)).await?;
    let provider = provider
        .ok_or_else(|| Error::sign_in(format!("{issuer:.200} publishes no OAuth metadata")))?;
    // An issuer that was only inferred from the origin has no spelling of its own.
    let stated =
        if is_published { &provider.issuer } else { provider.issuer.trim_end_matches('/') };
    if stated != issuer && provider.issuer != *issuer {
        return Err(Error::sign_in(format!(
            "the metadata of {issuer:.200} is for another issuer, {stated:.200}"
        )));
    }
    let scopes = metadata.scopes_supported.unwrap_or_default();
    Ok(Discovered { resource: metadata.resource, scopes, provider })
}

/// A server must not obtain tokens that are meant for another.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

fn provider_places(issuer: &Url) -> Vec<String> {
    let (origin, path) =
        (issuer.origin().ascii_serialization(), issuer.path().trim_end_matches('/'));
    let mut places = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    places.dedup();
    places
}
