//! One request by a browser.

use super::Outcome;
use crate::account::Accounts;
use crate::shared::Shared;
use crate::web::{self, Cookies, Params, Problem, Reply, Request, Response};
use sluicegate::engine::ServerSummary;

pub(crate) struct Visit<'a> {
    pub(super) shared: &'a Shared,
    pub(super) accounts: &'a Accounts,
    pub(super) cookies: Cookies<'a>,
    request: &'a Request,
}

impl<'a> Visit<'a> {
    pub(crate) fn new(shared: &'a Shared, accounts: &'a Accounts, request: &'a Request) -> Self {
        Self { shared, accounts, cookies: Cookies::new(&shared.site, request), request }
    }

    pub(super) fn server(&self) -> &'a ServerSummary {
        self.request.extensions().get().expect("a server describes itself to each of its routes")
    }

    pub(super) fn query(&self) -> Outcome<Params> {
        Params::of_query(self.request).map_err(Problem::bad_request)
    }

    /// A form that one of our own pages sent. Each also holds a token, for browsers that send
    /// neither `Origin` nor `Sec-Fetch-Site`.
    pub(super) fn form(&self) -> Outcome<Params> {
        let says_otherwise =
            |name: &str, ours: &str| self.request.headers().get(name).is_some_and(|it| it != ours);
        if says_otherwise("origin", &self.shared.site.origin)
            || says_otherwise("sec-fetch-site", "same-origin")
        {
            return Err(Problem::stale());
        }
        Params::of_form(self.request).map_err(Problem::bad_request)
    }

    pub(crate) fn respond(self, outcome: Outcome) -> Response {
        let mut response = match outcome {
            Ok(Reply::Redirect(url)) => web::redirect(&url),
            Ok(Reply::Page(page)) | Err(Problem(page)) => {
                page.response(&self.server().title, &self.shared.site.authority)
            }
        };
        self.cookies.add_to(&mut response);
        response
    }
}
