//! The authorization endpoint: asks the user about this client, before the provider is visited.
//!
//! The provider sees one client for all of ours, and may let a user through without a word. So
//! consent is asked every time, and never remembered.

use super::authorization::{Authorization, destination};
use super::flow::{Flow, Purpose};
use super::{Outcome, Visit};
use crate::account::LinkMethod;
use crate::clients::{Client, ClientOrigin, is_loopback};
use crate::codec::{digest, is_256_bits, random_text};
use crate::storage::GrantedClient;
use crate::web::{self, OAuthError, Page, Params, Problem};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

const COOKIE: &str = "browser";
const FORM_SECONDS: u64 = 900;
const MAX_STATE_BYTES: usize = 2_000;

/// What the form sends back, sealed.
#[derive(Serialize, Deserialize)]
struct ConsentForm {
    /// The digest of the cookie of the browser that was shown it.
    browser: String,
    request: Authorization,
}

pub(crate) async fn show(visit: &mut Visit<'_>) -> Outcome {
    let (shared, query) = (visit.shared, visit.query()?);
    // Until the client and its redirect URI are known to agree, an error can only be shown here.
    let id = query.get("client_id").ok_or_else(|| Problem::bad_request("It names no client."))?;
    let client =
        shared.clients.find(id).await.map_err(|it| Problem::bad_request(&it.to_string()))?;
    let redirect_uri = client.redirect_uri(query.get("redirect_uri")).ok_or_else(|| {
        Problem::bad_request(shared.clients.explain_redirect(query.get("redirect_uri")))
    })?;
    if query.get("state").is_some_and(|state| state.len() > MAX_STATE_BYTES) {
        return Err(Problem::bad_request("Its state is longer than 2,000 bytes."));
    }
    let mut request = Authorization {
        client: GrantedClient { id: client.id.clone(), name: client.name.clone() },
        redirect_uri: redirect_uri.to_owned(),
        is_redirect_trusted: client.origin == ClientOrigin::Operator || is_loopback(redirect_uri),
        state: query.get("state").map(str::to_owned),
        challenge: query.get("code_challenge").unwrap_or_default().to_owned(),
        scopes: Vec::new(),
    };
    match check(visit, &query) {
        Ok(scopes) => request.scopes = scopes,
        Err(error) => {
            let Problem(page) = Problem::bad_request(error.description);
            return Ok(request.refuse(&shared.site, error, page));
        }
    }
    let provider_scopes = shared.provider.scopes(true).await?;
    let details = details(visit, &client, &request, &provider_scopes);

    let known = visit.cookies.get(COOKIE).filter(|id| is_256_bits(id));
    let browser = known.map_or_else(random_text, str::to_owned);
    let form =
        shared.seal("consent", &ConsentForm { browser: digest(&browser), request }, FORM_SECONDS);
    visit.cookies.set(COOKIE, browser, FORM_SECONDS);
    let body = html! {
        (details)
        form method="post" action=(shared.site.url("/oauth/authorize")) {
            input type="hidden" name="request" value=(form);
            div.actions {
                button.primary name="decision" value="approve" { "Approve" }
                button name="decision" value="deny" { "Deny" }
            }
        }
    };
    Ok(Page::new("Let this client act as you?", body).into())
}

pub(crate) async fn submit(visit: &mut Visit<'_>) -> Outcome {
    let (shared, params) = (visit.shared, visit.form()?);
    let form =
        params.get("request").and_then(|sealed| shared.open::<ConsentForm>("consent", sealed));
    let browser = visit.cookies.get(COOKIE).map(digest);
    let form =
        form.filter(|form| Some(&form.browser) == browser.as_ref()).ok_or_else(Problem::stale)?;
    if params.get("decision") == Some("approve") {
        return Flow::sign_in(visit, Purpose::Client(form.request), false).await;
    }
    let error = OAuthError::new("access_denied", "The user denied the request.");
    let body = html! { p { "The client got no access. You can close this tab." } };
    Ok(form.request.refuse(&shared.site, error, Page::new("Denied", body)))
}

/// Returns the scopes that are asked for.
fn check(visit: &Visit<'_>, query: &Params) -> Result<Vec<String>, OAuthError> {
    if query.get("response_type") != Some("code") {
        return Err(OAuthError::new(
            "unsupported_response_type",
            "The response_type must be code.",
        ));
    }
    if query.get("code_challenge_method") != Some("S256")
        || !query.get("code_challenge").is_some_and(is_256_bits)
    {
        return Err(OAuthError::invalid_request("PKCE with S256 is required."));
    }
    // Clients of revision 2025-03-26 name none. Every token is for this server alone.
    if query.get("resource").is_some_and(|named| !visit.shared.site.is_resource(named)) {
        return Err(OAuthError::WRONG_RESOURCE);
    }
    web::scopes(query.get("scope").unwrap_or_default())
        .ok_or(OAuthError::new("invalid_scope", "The scope is malformed or too long."))
}

fn details(
    visit: &Visit<'_>,
    client: &Client,
    request: &Authorization,
    provider_scopes: &[String],
) -> Markup {
    let is_local = is_loopback(&request.redirect_uri);
    html! {
        dl {
            dt { "Client" }
            dd {
                strong { bdi { (client.name) } }
                small {
                    @match &client.origin {
                        ClientOrigin::Operator => "Listed by this server's operator.",
                        ClientOrigin::Document(host) => { "Published by " strong { (host) } "." }
                        ClientOrigin::Registration => "It chose this name itself. Nobody has checked it.",
                    }
                }
            }
            dt { "Access goes to" }
            dd {
                strong { (destination(&request.redirect_uri)) }
                @if is_local { ", a program on this computer" }
                small { code { (request.redirect_uri) } }
            }
            dt { "It will be able to" }
            dd { ul {
                @if visit.server().is_writable {
                    li { "Use this server's tools as you, " strong { "including those that change data" } }
                } @else {
                    li { "Use this server's tools as you. Those marked as writing are switched off" }
                }
                @if !request.scopes.is_empty() {
                    li { "Use the scopes " code { (request.scopes.join(" ")) } }
                }
                @for account in visit.accounts.all().values() {
                    li {
                        "Use your " strong { (account.name) } " account, if you link it"
                        @if let LinkMethod::OAuth { scopes, .. } = &account.method {
                            @if !scopes.is_empty() { ", with " code { (scopes.join(" ")) } }
                        }
                    }
                }
            } }
            dt { "You will sign in at" }
            dd {
                strong { (visit.shared.provider.host) }
                @if !provider_scopes.is_empty() {
                    small { "This server asks it for " code { (provider_scopes.join(" ")) } }
                }
            }
        }
        p.note {
            "Approve only if you began this yourself, just now. "
            @if is_local {
                "Any program on this computer can claim to be this client."
            } @else {
                "If someone sent you this page, approving lets them act as you."
            }
        }
    }
}
