//! The page where a user approves one call.

use super::flow::{Flow, Purpose};
use super::session::Session;
use super::{Outcome, Visit};
use crate::approvals::{self, Approval};
use crate::codec::is_256_bits;
use crate::web::{Page, Problem};
use maud::html;
use sluicegate::http::StatusCode;

pub(crate) async fn show(visit: &mut Visit<'_>, key: &str) -> Outcome {
    let path = own_path(key)?;
    match Session::find(visit).await? {
        Some(session) => page(visit, &session, key, None).await,
        None => Flow::sign_in(visit, Purpose::Page(path), false).await,
    }
}

pub(crate) async fn submit(visit: &mut Visit<'_>, key: &str) -> Outcome {
    let (session, form) = Session::with_form(visit).await?;
    page(visit, &session, key, Some(form.get("decision") == Some("approve"))).await
}

fn own_path(key: &str) -> Outcome<String> {
    is_256_bits(key).then(|| format!("/account/approve/{key}")).ok_or_else(Problem::not_found)
}

async fn page(visit: &Visit<'_>, session: &Session, key: &str, answer: Option<bool>) -> Outcome {
    let url = visit.shared.site.url(&own_path(key)?);
    let approval = approvals::find(visit.shared, &session.id, key, answer).await?;
    let Some(Approval { client_name, text, is_approved, .. }) = approval else {
        let advice = html! {
            (session.signed_in_as())
            p { "This call has been answered, has expired, or is another user's. If you still want it, make the request again in your client." }
        };
        return Err(Problem::new(StatusCode::NOT_FOUND, "Nothing waits for your approval", advice));
    };
    let buttons = html! {
        div.actions {
            button.primary name="decision" value="approve" { "Approve" }
            button name="decision" value="deny" { "Deny" }
        }
    };
    let (title, body) = match is_approved {
        Some(true) => (
            "Approved",
            html! {
                p { "The call may run once. Go back to your client, and if it is not waiting, have it make the same call again." }
            },
        ),
        Some(false) => ("Denied", html! { p { "Nothing was sent. You can close this tab." } }),
        None => (
            "Approve this call?",
            html! {
                (session.signed_in_as())
                p { strong { bdi { (client_name) } } " wants to do this as you:" }
                pre { (text) }
                (session.form(&url, buttons))
            },
        ),
    };
    Ok(Page::new(title, body).into())
}
