//! Who is at this browser. A session opens a user's own pages, and never stands in for consent.

use super::{Outcome, Visit};
use crate::codec::{digest, random_text};
use crate::storage::{User, UserId};
use crate::web::{Params, Problem};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

const COOKIE: &str = "session";
const SECONDS: u64 = 3_600;

#[derive(Serialize, Deserialize)]
struct SessionCookie {
    user: UserId,
    epoch: u64,
    /// Each form holds this, which another site cannot read.
    form_token: String,
}

pub(super) struct Session {
    pub(super) id: UserId,
    pub(super) user: User,
    form_token: String,
}

impl Session {
    pub(super) fn start(visit: &mut Visit<'_>, user: UserId, epoch: u64) {
        // Forms that are open in other tabs go on working.
        let same = read(visit).filter(|old| old.user == user && old.epoch == epoch);
        let cookie =
            same.unwrap_or_else(|| SessionCookie { user, epoch, form_token: random_text() });
        visit.cookies.set(COOKIE, visit.shared.seal(COOKIE, &cookie, SECONDS), SECONDS);
    }

    pub(super) fn end(visit: &mut Visit<'_>) {
        visit.cookies.remove(COOKIE);
    }

    pub(super) async fn find(visit: &Visit<'_>) -> Outcome<Option<Self>> {
        let Some(SessionCookie { user: id, epoch, form_token }) = read(visit) else {
            return Ok(None);
        };
        let user = visit.shared.users.get(&id).await?.filter(|user| user.session_epoch == epoch);
        Ok(user.map(|user| Self { id, user, form_token }))
    }

    /// A form that was sent from a page of this very session.
    pub(super) async fn with_form(visit: &Visit<'_>) -> Outcome<(Self, Params)> {
        let form = visit.form()?;
        let is_its = |it: &Self| form.get("token").map(digest) == Some(digest(&it.form_token));
        let session = Self::find(visit).await?.filter(is_its).ok_or_else(Problem::stale)?;
        Ok((session, form))
    }

    /// A form that posts to `url`, for [`with_form`](Self::with_form) to read.
    pub(super) fn form(&self, url: &str, fields: Markup) -> Markup {
        html! {
            form method="post" action=(url) {
                input type="hidden" name="token" value=(self.form_token);
                (fields)
            }
        }
    }

    pub(super) fn signed_in_as(&self) -> Markup {
        html! { p { "You are signed in as " strong { bdi { (self.user.display_name()) } } "." } }
    }
}

fn read(visit: &Visit<'_>) -> Option<SessionCookie> {
    visit.shared.open(COOKIE, visit.cookies.get(COOKIE)?)
}
