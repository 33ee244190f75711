//! Redeems codes, refreshes tokens (RFC 6749) and revokes them (RFC 7009).

use crate::codec::{digest, now};
use crate::shared::Shared;
use crate::storage::{Grant, Presented, User};
use crate::tokens::{AccessToken, CODE_SECONDS, GrantId, RefreshToken};
use crate::upstream::{Profile, Renewal, Slot};
use crate::web::{OAuthError, Params, Request};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sluicegate::Error;
use sluicegate::http::header::AUTHORIZATION;

type Outcome<T> = Result<T, OAuthError>;

const ENDED: OAuthError =
    OAuthError::new("invalid_grant", "The grant has expired or was revoked. Sign in again.");

pub(crate) async fn token(shared: &Shared, request: &Request) -> Outcome<Value> {
    let params = Params::of_form(request).map_err(OAuthError::invalid_request)?;
    let client = authenticate(shared, request, &params)?;
    if params.get("resource").is_some_and(|named| !shared.site.is_resource(named)) {
        return Err(OAuthError::WRONG_RESOURCE);
    }
    match params.get("grant_type") {
        Some("authorization_code") => redeem(shared, &client, &params).await,
        Some("refresh_token") => refresh(shared, &client, &params).await,
        Some(_) => Err(OAuthError::new(
            "unsupported_grant_type",
            "Only authorization_code and refresh_token are supported.",
        )),
        None => Err(OAuthError::invalid_request("The grant_type is missing.")),
    }
}

/// Either kind of token ends its whole grant. One that is not known is no error.
pub(crate) async fn revoke(shared: &Shared, request: &Request) -> Outcome<Value> {
    let params = Params::of_form(request).map_err(OAuthError::invalid_request)?;
    let client = authenticate(shared, request, &params)?;
    let token = params.get("token").ok_or(OAuthError::invalid_request("The token is missing."))?;
    let (access, refresh) = (AccessToken::open(shared, token), RefreshToken::parse(token));
    let id = match (&access, &refresh) {
        (Some((access, _)), _) => &access.id,
        (None, Some(refresh)) => &refresh.id,
        (None, None) => return Ok(json!({})),
    };
    let is_theirs = |grant: &Grant| {
        grant.client.id == client && refresh.as_ref().is_none_or(|token| token.is_of(grant))
    };
    let revoke = |user: &mut User| {
        if user.grant(&id.grant).is_some_and(is_theirs) {
            user.revoke(&id.grant);
        }
    };
    shared.users.update(&id.user, revoke).await?;
    Ok(json!({}))
}

fn authenticate(shared: &Shared, request: &Request, params: &Params) -> Outcome<String> {
    let client = match basic_credentials(request) {
        Some((id, _)) if params.get("client_id").is_some_and(|other| other != id) => None,
        Some((id, secret)) => shared.clients.authenticate(&id, Some(&secret)),
        None => params
            .get("client_id")
            .and_then(|id| shared.clients.authenticate(id, params.get("client_secret"))),
    };
    client.ok_or(OAuthError::new("invalid_client", "The client or its secret is not known."))
}

fn basic_credentials(request: &Request) -> Option<(String, String)> {
    let (scheme, encoded) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair =
        BASE64_STANDARD.decode(encoded).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
    let pair = String::from_utf8(pair?).ok()?;
    // Not every client escapes these, so a plus is taken as itself.
    let unescape = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into();
    pair.split_once(':').map(|(id, secret)| (unescape(id), unescape(secret)))
}

async fn redeem(shared: &Shared, client: &str, params: &Params) -> Outcome<Value> {
    const WRONG: OAuthError = OAuthError::new(
        "invalid_grant",
        "The code has expired or been used, or its client, redirect_uri or code_verifier differs.",
    );
    let (Some(code), Some(verifier)) = (params.get("code"), params.get("code_verifier")) else {
        return Err(OAuthError::invalid_request("The code or the code_verifier is missing."));
    };
    let id = GrantId::from_code(shared, code).ok_or(WRONG)?;
    let is_proven = |grant: &&mut Grant| {
        grant.client.id == client
            && (43..=128).contains(&verifier.len())
            && grant.code.challenge == digest(verifier)
            && params.get("redirect_uri").is_none_or(|uri| uri == grant.code.redirect_uri)
    };
    let redeem = |user: &mut User| {
        let grant = user.grant_mut(&id.grant).filter(is_proven)?;
        // Two parties hold the code and its verifier, and either may be the thief.
        if grant.is_redeemed {
            user.revoke(&id.grant);
            return None;
        }
        (grant.is_redeemed, grant.last_used) = (true, now());
        let reply = issue(shared, &id, grant, grant.scopes.join(" "));
        user.prune(now(), CODE_SECONDS);
        Some(reply)
    };
    shared.users.update(&id.user, redeem).await?.flatten().ok_or(WRONG)
}

async fn refresh(shared: &Shared, client: &str, params: &Params) -> Outcome<Value> {
    let token = params.get("refresh_token");
    let token = token.ok_or(OAuthError::invalid_request("The refresh_token is missing."))?;
    let token = RefreshToken::parse(token).ok_or(ENDED)?;
    let id = &token.id;
    // Servers that share a store and its keys must not take each other's tokens.
    let user = shared.users.get(&id.user).await?;
    let user = user.filter(|user| shared.user_id(&user.subject) == id.user).ok_or(ENDED)?;
    let is_valid = |it: &&Grant| token.is_of(it) && it.client.id == client && it.is_active(now());
    let grant = user.grant(&id.grant).filter(is_valid).ok_or(ENDED)?;
    let scope = narrowed(grant, params.get("scope"))?;

    let mut profile = None;
    if grant.judge(token.generation, now()) == Presented::Current {
        // If the provider now names another subject, the grant ends.
        let is_same = |profile: &Profile| profile.identity.subject() == user.subject;
        profile = ask_provider(shared, id, grant).await?.filter(is_same);
    }
    let rotate = |user: &mut User| {
        if let Some(Profile { identity, .. }) = &profile {
            user.claims = identity.json().clone();
            if !shared.admission.admits(identity) {
                user.sign_out_everywhere();
            }
        }
        let grant = user.grant_mut(&id.grant)?;
        match grant.judge(token.generation, now()) {
            Presented::Current if profile.is_some() => grant.rotate(now()),
            Presented::Repeated => {}
            Presented::Current | Presented::Reused => {
                user.revoke(&id.grant);
                return None;
            }
        }
        Some(issue(shared, id, grant, scope.clone()))
    };
    shared.users.update(&id.user, rotate).await?.flatten().ok_or(ENDED)
}

/// What the provider says of the grant's user now, or `None` if it no longer vouches for them.
async fn ask_provider(shared: &Shared, id: &GrantId, grant: &Grant) -> Outcome<Option<Profile>> {
    let provider = &shared.provider;
    let (tokens, id_token) = if grant.tokens.refresh.is_some() {
        let slot = Slot::Grant(grant.id.clone());
        match shared
            .renewals
            .renew(&shared.users, &id.user, slot, &provider.client, &grant.tokens)
            .await?
        {
            Renewal::Renewed(tokens) => (tokens.clone(), tokens.id_token),
            Renewal::Ended => return Ok(None),
            Renewal::Failed => return Err(OAuthError::UNAVAILABLE),
        }
    } else {
        (grant.tokens.clone(), None)
    };
    // Without a new ID token, the user would stay signed in and silently lose their roles.
    if grant.needs_id_token && id_token.is_none() {
        let why = "the user's claims are only in the ID token, and the provider gave no new one. \
                   Have it put them in UserInfo, or allow offline_access";
        Error::new(why).log_throttled("a user must sign in again");
        return Ok(None);
    }
    let profile = provider.profile(&tokens, id_token.as_deref(), None).await?;
    if profile.is_none() {
        // The provider may have refused these tokens only because a racing refresh replaced them.
        let user = shared.users.get(&id.user).await?;
        let stored = user.as_ref().and_then(|user| user.grant(&id.grant)).map(|it| &it.tokens);
        if stored.is_some_and(|it| it.version != tokens.version || now() < it.leased_until) {
            return Err(OAuthError::UNAVAILABLE);
        }
    }
    Ok(profile)
}

/// The scope of the next access token, which may be less than the user consented to.
fn narrowed(grant: &Grant, asked: Option<&str>) -> Outcome<String> {
    let Some(asked) = asked else { return Ok(grant.scopes.join(" ")) };
    let scopes = crate::web::scopes(asked);
    let granted = scopes.filter(|scopes| scopes.iter().all(|it| grant.scopes.contains(it)));
    let wider = OAuthError::new("invalid_scope", "The user has not consented to that scope.");
    Ok(granted.ok_or(wider)?.join(" "))
}

fn issue(shared: &Shared, id: &GrantId, grant: &Grant, scope: String) -> Value {
    let token = AccessToken { id: id.clone(), scope };
    let mut reply = json!({
        "access_token": token.issue(shared),
        "token_type": "Bearer",
        "expires_in": shared.token_seconds,
        "refresh_token": RefreshToken::issue(&id.user, grant),
    });
    if !token.scope.is_empty() {
        reply["scope"] = token.scope.into();
    }
    reply
}
