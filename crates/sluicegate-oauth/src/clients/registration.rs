//! Dynamic registration (RFC 7591), with nothing stored.
//!
//! The client's id holds what it registered. That needs no signature: anyone may register anything,
//! and an id that was altered is simply another client. So no number of registrations fills the
//! store, and none expires.

use super::redirect::{self, RedirectPolicy};
use super::{Client, ClientOrigin, shown_name};
use crate::codec::{decode, digest, encode, now, random_text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The 1 is the version of the format.
const PREFIX: &str = "sg1.";
const MAX_ID_BYTES: usize = 2_048;

#[derive(Deserialize)]
struct Request {
    redirect_uris: Vec<String>,
    client_name: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Registered {
    name: String,
    uris: Vec<String>,
    /// Tells apart two installations of one program.
    salt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret_digest: Option<String>,
}

pub(super) fn register(
    body: &[u8],
    policy: &RedirectPolicy,
) -> Result<Value, (&'static str, &'static str)> {
    let invalid = |why| ("invalid_client_metadata", why);
    let mut request: Request = serde_json::from_slice(body)
        .map_err(|_| invalid("The body must be a JSON object with redirect_uris."))?;
    // A client may list one for each way that it can run. The reply says which were taken.
    request.redirect_uris.retain(|uri| policy.allows(uri));
    if request.redirect_uris.is_empty() {
        return Err(("invalid_redirect_uri", redirect::RULE));
    }
    let method = request.token_endpoint_auth_method.as_deref().unwrap_or("client_secret_basic");
    let secret = match method {
        "none" => None,
        "client_secret_basic" | "client_secret_post" => Some(random_text()),
        _ => {
            return Err(invalid(
                "The method must be none, client_secret_basic or client_secret_post.",
            ));
        }
    };
    let registered = Registered {
        name: shown_name(request.client_name.as_deref()),
        uris: request.redirect_uris,
        salt: format!("{:.12}", random_text()),
        secret_digest: secret.as_deref().map(digest),
    };
    let id = format!("{PREFIX}{}", encode(json!(registered).to_string()));
    if id.len() > MAX_ID_BYTES {
        return Err(invalid("The name and redirect URIs are too long together."));
    }
    let mut reply = json!({
        "client_id": id,
        "client_id_issued_at": now(),
        "client_name": registered.name,
        "redirect_uris": registered.uris,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    if let Some(secret) = secret {
        reply["client_secret"] = secret.into();
        reply["client_secret_expires_at"] = 0.into();
    }
    Ok(reply)
}

/// Anyone can write such an id, so all that registration checks is checked again.
pub(super) fn client(id: &str, policy: &RedirectPolicy) -> Option<Client> {
    let encoded = id.strip_prefix(PREFIX).filter(|_| id.len() <= MAX_ID_BYTES)?;
    let mut registered: Registered = serde_json::from_slice(&decode(encoded)?).ok()?;
    registered.uris.retain(|uri| policy.allows(uri));
    Some(Client {
        id: format!("registered:{:.22}", digest(id)),
        name: shown_name(Some(&registered.name)),
        origin: ClientOrigin::Registration,
        redirect_uris: registered.uris,
        secret_digest: registered.secret_digest,
    })
}
