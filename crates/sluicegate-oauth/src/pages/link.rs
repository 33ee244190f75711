//! The pages where a user links their account at an upstream.
//!
//! Tokens are only ever stored for the user who is signed in at this browser. So a URL that is
//! passed on to someone else cannot put their account under the sender's name.

use super::flow::{Flow, Purpose};
use super::session::Session;
use super::{Outcome, Visit};
use crate::account::{Account, LinkMethod};
use crate::storage::Tokens;
use crate::web::{Page, Problem, Reply};
use maud::html;
use sluicegate::http::StatusCode;
use sluicegate::upstream::encode;
use std::sync::Arc;

const MAX_KEY_BYTES: usize = 8 << 10;

pub(crate) async fn show(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let (account, path) = (find(visit, id)?, own_path(visit, id)?);
    let Some(session) = Session::find(visit).await? else {
        return Flow::sign_in(visit, Purpose::Page(path), false).await;
    };
    check_user(visit, &account, &session, &path)?;
    Ok(form(visit, &account, &session, None).into())
}

pub(crate) async fn submit(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let (account, path) = (find(visit, id)?, own_path(visit, id)?);
    let (session, params) = Session::with_form(visit).await?;
    if params.get("switch").is_some() {
        Session::end(visit);
        return Flow::sign_in(visit, Purpose::Page(path), true).await;
    }
    check_user(visit, &account, &session, &path)?;
    if let LinkMethod::OAuth { client, scopes } = &account.method {
        let purpose = Purpose::Link { account: account.id.clone(), user: session.id };
        let Flow { state, verifier, .. } = Flow::begin(visit, purpose)?;
        return Ok(Reply::Redirect(
            client.authorization_url(&state, &verifier, scopes).await?.into(),
        ));
    }
    // A key that is copied from a page or a file often brings space along.
    let key = params.get("key").unwrap_or_default().trim_start_matches('\u{feff}').trim();
    let is_sendable = key.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    if key.is_empty() || key.len() > MAX_KEY_BYTES || !is_sendable {
        let mistake =
            "That is not a key. Copy it again: it is one line of plain letters, digits and signs.";
        let page = form(visit, &account, &session, Some(mistake));
        return Err(Problem(Page { status: StatusCode::BAD_REQUEST, ..page }));
    }
    account.save(&session.id, Tokens::new(key.to_owned())).await?;
    Ok(linked(visit, &account))
}

/// Where the upstream's issuer sends the user back to.
pub(crate) async fn finish(visit: &mut Visit<'_>, id: &str) -> Outcome {
    let (account, query) = (find(visit, id)?, visit.query()?);
    let flow = Flow::resume(visit, &query)?;
    let session = Session::find(visit).await?.ok_or_else(Problem::stale)?;
    let client = match (&flow.purpose, &account.method) {
        (Purpose::Link { account: begun, user }, LinkMethod::OAuth { client, .. })
            if *begun == account.id && *user == session.id =>
        {
            client
        }
        _ => return Err(Problem::stale()),
    };
    let Some(tokens) = flow.redeem(visit, client, &query).await? else {
        let body = html! {
            p { "You cancelled at " (account.name) ", or it refused." }
            p { a href=(visit.shared.site.url(&account.page_path(&session.id))) { "Try again" } }
        };
        return Err(Problem::new(StatusCode::FORBIDDEN, "The account was not linked", body));
    };
    account.save(&session.id, Tokens { id_token: None, ..tokens }).await?;
    Ok(linked(visit, &account))
}

/// `id` is percent-encoded.
fn find(visit: &Visit<'_>, id: &str) -> Outcome<Arc<Account>> {
    let id = percent_encoding::percent_decode_str(id).decode_utf8_lossy();
    visit.accounts.all().remove(&*id).ok_or_else(Problem::not_found)
}

/// The path to come back to after signing in.
fn own_path(visit: &Visit<'_>, id: &str) -> Outcome<String> {
    let (account, query) = (find(visit, id)?, visit.query()?);
    Ok(match query.get("for") {
        Some(tag) => format!("/account/link/{}?for={}", encode(&account.id), encode(tag)),
        None => format!("/account/link/{}", encode(&account.id)),
    })
}

fn check_user(visit: &Visit<'_>, account: &Account, session: &Session, path: &str) -> Outcome<()> {
    if visit.query()?.get("for").is_none_or(|tag| tag == account.tag(&session.id)) {
        return Ok(());
    }
    let switch =
        html! { div.actions { button name="switch" value="yes" { "Sign in as someone else" } } };
    let body = html! {
        (session.signed_in_as())
        p { "If someone sent you this page, close it. If it came from your own client, that client is signed in with another account." }
        (session.form(&visit.shared.site.url(path), switch))
    };
    Err(Problem::new(StatusCode::FORBIDDEN, "This page is for another user", body))
}

fn form(visit: &Visit<'_>, account: &Account, session: &Session, mistake: Option<&str>) -> Page {
    let fields = match &account.method {
        LinkMethod::OAuth { scopes, .. } => html! {
            @if !scopes.is_empty() { p { "It will ask for " code { (scopes.join(" ")) } } }
            div.actions { button.primary { "Continue to " (account.name) } }
        },
        LinkMethod::PastedKey { help } => html! {
            @if let Some(help) = help { p { (help) } }
            @if let Some(mistake) = mistake { p.note role="alert" { (mistake) } }
            label for="key" { "Your personal key" }
            input #key name="key" type="password" autocomplete="off" required aria-describedby="about";
            small #about { "Paste it here, and never into a chat. It is stored encrypted." }
            div.actions { button.primary { "Save key" } }
        },
    };
    let body = html! {
        (session.signed_in_as())
        p {
            "This server will use your " (account.name) " account"
            @if !account.host.is_empty() { " at " strong { (account.host) } }
            " for the calls that your clients make. No client or model sees its credential, and you can unlink it at any time."
        }
        (session.form(&visit.shared.site.url(&account.page_path(&session.id)), fields))
    };
    Page::new(format!("Link your {} account", account.name), body)
}

fn linked(visit: &Visit<'_>, account: &Account) -> Reply {
    let body = html! {
        p { "Go back to your client. If it is not waiting for this, make your request again." }
        p { a href=(visit.shared.site.url("/account")) { "See your linked accounts and clients" } }
    };
    Page::new(format!("Your {} account is linked", account.name), body).into()
}
