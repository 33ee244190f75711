//! The page where a user sees their linked accounts and authorized clients, and removes either.

use super::authorization::destination;
use super::flow::{Flow, Purpose};
use super::session::Session;
use super::{Outcome, Visit};
use crate::account::LinkMethod;
use crate::codec::{date, now};
use crate::storage::Grant;
use crate::web::{Page, Reply};
use maud::{Markup, html};

const PATH: &str = "/account";

pub(crate) async fn show(visit: &mut Visit<'_>) -> Outcome {
    let Some(session) = Session::find(visit).await? else {
        return Flow::sign_in(visit, Purpose::Page(PATH.into()), false).await;
    };
    let (site, user, accounts) = (&visit.shared.site, &session.user, visit.accounts.all());
    let url = site.url(PATH);
    let button = |field: &str, value: &str, verb: &str, object: &str| {
        session.form(&url, html! { button name=(field) value=(value) aria-label={ (verb) " " (object) } { (verb) } })
    };
    let grants = Vec::from_iter(user.grants.iter().filter(|grant| grant.is_active(now())));
    let is_used = |id: &String| accounts.get(id).is_some_and(|it| it.link_of(user).is_some());
    let unused = Vec::from_iter(user.links.keys().filter(|id| !is_used(id)));
    let body = html! {
        (session.signed_in_as())
        @if !accounts.is_empty() || !unused.is_empty() {
            h2 { "Linked accounts" }
            ul.rows {
                @for account in accounts.values() {
                    @if let Some(link) = account.link_of(user) {
                        (row(&account.name, &format!("Linked on {}", date(link.created)),
                            button("unlink", &account.id, "Unlink", &account.name)))
                    } @else {
                        (row(&account.name, "Not linked", html! {
                            a.button href=(site.url(&account.page_path(&session.id)))
                                aria-label={ "Link " (account.name) } { "Link" }
                        }))
                    }
                }
                @for id in unused {
                    (row(id, "An earlier link, which this server does not use now", button("unlink", id, "Unlink", id)))
                }
            }
        }
        h2 { "Authorized clients" }
        @if grants.is_empty() {
            p { "None. To add one, connect it to " code { (site.resource) } }
        }
        ul.rows {
            @for grant in grants {
                (row(&grant.client.name, &describe(grant), button("revoke", &grant.id, "Remove", &grant.client.name)))
            }
        }
        (session.form(&url, html! { div.actions { button name="sign_out" value="yes" { "Sign out of this page" } } }))
    };
    Ok(Page::new("Your account", body).into())
}

/// A client chooses its own name, so where it sent the user back to says more.
fn describe(grant: &Grant) -> String {
    let place = destination(&grant.code.redirect_uri);
    let (created, used) = (date(grant.created), date(grant.last_used));
    format!("At {place}. Authorized on {created}, last active on {used}")
}

fn row(name: &str, note: &str, action: Markup) -> Markup {
    html! { li { div { strong { bdi { (name) } } small { (note) } } (action) } }
}

pub(crate) async fn submit(visit: &mut Visit<'_>) -> Outcome {
    let (shared, (session, form)) = (visit.shared, Session::with_form(visit).await?);
    if form.get("sign_out").is_some() {
        Session::end(visit);
        let body = html! { p { "Your clients and linked accounts go on working. You can close this tab." } };
        return Ok(Page::new("Signed out", body).into());
    }
    if let Some(grant) = form.get("revoke") {
        shared.users.update(&session.id, |user| user.revoke(grant)).await?;
    }
    if let Some(id) = form.get("unlink") {
        unlink(visit, &session, id).await?;
    }
    Ok(Reply::Redirect(shared.site.url(PATH)))
}

async fn unlink(visit: &Visit<'_>, session: &Session, id: &str) -> Outcome<()> {
    let account = visit.accounts.all().remove(id);
    let removed = visit.shared.users.update(&session.id, |user| {
        let current = account.as_ref().and_then(|account| account.link_of(user)).cloned();
        user.links.remove(id);
        current
    });
    // The link is gone here whatever the issuer says.
    if let Some(link) = removed.await?.flatten()
        && let Some(LinkMethod::OAuth { client, .. }) = account.as_ref().map(|it| &it.method)
        && let Err(error) = client.revoke(&link.tokens).await
    {
        error.log("revoking a link");
    }
    Ok(())
}
