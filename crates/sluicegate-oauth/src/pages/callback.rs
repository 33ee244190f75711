//! Where the provider sends a user back to.

use super::flow::{Flow, Purpose};
use super::session::Session;
use super::{Outcome, Visit};
use crate::admission;
use crate::codec::now;
use crate::storage::{Grant, PendingCode, User};
use crate::tokens::{CODE_SECONDS, GrantId};
use crate::web::{OAuthError, Problem, Reply};
use maud::html;
use sluicegate::http::StatusCode;
use sluicegate::{Error, Identity};

pub(crate) async fn from_provider(visit: &mut Visit<'_>) -> Outcome {
    let (shared, query) = (visit.shared, visit.query()?);
    let (provider, flow) = (&shared.provider, Flow::resume(visit, &query)?);
    let request = match &flow.purpose {
        Purpose::Client(request) => Some(request),
        Purpose::Page(_) => None,
        // Another issuer's code must never go to the provider.
        Purpose::Link { .. } => return Err(Problem::stale()),
    };
    let Some(mut tokens) = flow.redeem(visit, &provider.client, &query).await? else {
        return Ok(cancelled(visit, &flow));
    };
    let id_token = tokens.id_token.take();
    let profile = provider.profile(&tokens, id_token.as_deref(), Some(&flow.state)).await?;
    let profile =
        profile.ok_or_else(|| provider.client.issuer.outage("it refused its own token"))?;
    let identity = &profile.identity;
    let id = shared.user_id(identity.subject());
    let is_theirs = |user: &User| provider.is_same_user(&user.claims, identity);
    if !shared.admission.admits(identity) {
        let sign_out = |user: &mut User| {
            if is_theirs(user) {
                user.sign_out_everywhere();
            }
        };
        shared.users.update(&id, sign_out).await?;
        return Err(not_admitted(visit, &flow, identity, &admission::facts(identity)));
    }

    let grant = request.map(|request| {
        let (challenge, redirect_uri) = (request.challenge.clone(), request.redirect_uri.clone());
        let (client, code) = (request.client.clone(), PendingCode { challenge, redirect_uri });
        let grant = Grant::new(client, request.scopes.clone(), code, tokens, now());
        Grant { needs_id_token: profile.needs_id_token(&shared.admission), ..grant }
    });
    let newcomer = User {
        server: shared.site.resource.clone(),
        provider: provider.name.clone(),
        subject: identity.subject().to_owned(),
        ..User::default()
    };
    shared.users.create(&id, &newcomer).await?;
    let sign_in = |user: &mut User| {
        if user.is_cut_off || !is_theirs(user) {
            return None;
        }
        user.claims = identity.json().clone();
        user.grants.splice(..0, grant.clone());
        user.prune(now(), CODE_SECONDS);
        Some(user.session_epoch)
    };
    let epoch = shared.users.update(&id, sign_in).await?.flatten();
    let why = "they are cut off, or another user of the provider had this subject first";
    let epoch = epoch.ok_or_else(|| not_admitted(visit, &flow, identity, why))?;
    Session::start(visit, id.clone(), epoch);

    Ok(Reply::Redirect(match (&flow.purpose, grant) {
        (Purpose::Client(request), Some(grant)) => {
            let code = GrantId { user: id, grant: grant.id }.to_code(shared);
            request.answer(&shared.site, &[("code", &code)])
        }
        (Purpose::Page(path), _) => shared.site.url(path),
        _ => return Err(Problem::stale()),
    }))
}

fn cancelled(visit: &Visit<'_>, flow: &Flow) -> Reply {
    let body = html! {
        p { "You cancelled at " (visit.shared.provider.host) ", or it does not let you use this server." }
        p { "Start again, or ask your administrator for access." }
    };
    let Problem(page) = Problem::new(StatusCode::FORBIDDEN, "You are not signed in", body);
    let error = OAuthError::new("access_denied", "The user did not sign in.");
    match &flow.purpose {
        Purpose::Client(request) => request.refuse(&visit.shared.site, error, page),
        _ => page.into(),
    }
}

fn not_admitted(visit: &Visit<'_>, flow: &Flow, identity: &Identity, why: &str) -> Problem {
    Error::new(why).log_throttled(&format!("refusing the user {:?}", identity.subject()));
    let error = OAuthError::new("access_denied", "The user may not use this server.");
    let user = User {
        claims: identity.json().clone(),
        subject: identity.subject().into(),
        ..User::default()
    };
    let body = html! {
        p { "You signed in as " strong { bdi { (user.display_name()) } } ", who may not use this server." }
        p {
            "If you have another account, sign out at " (visit.shared.provider.host) " and start again. "
            "Otherwise ask the server's operator for access, and give them your id: " code { (user.subject) }
        }
        @if let Purpose::Client(request) = &flow.purpose {
            (request.way_back(&visit.shared.site, error))
        }
    };
    Problem::new(StatusCode::FORBIDDEN, "You do not have access", body)
}
