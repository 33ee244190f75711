//! A client's authorization request, and the answers to it.

use crate::site::Site;
use crate::storage::GrantedClient;
use crate::web::{OAuthError, Page, Reply};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use sluicegate::egress::Url;

/// It has been checked against its client. The browser carries it, sealed.
#[derive(Serialize, Deserialize)]
pub(super) struct Authorization {
    pub(super) client: GrantedClient,
    pub(super) redirect_uri: String,
    /// Whether the operator listed the URI, or it leads to the user's own machine.
    pub(super) is_redirect_trusted: bool,
    pub(super) state: Option<String>,
    pub(super) challenge: String,
    pub(super) scopes: Vec<String>,
}

impl Authorization {
    /// The client's redirect URI, with an answer.
    pub(super) fn answer(&self, site: &Site, pairs: &[(&str, &str)]) -> String {
        let mut url = self.url();
        let mut query = url.query_pairs_mut();
        query.extend_pairs(pairs).append_pair("iss", &site.issuer);
        if let Some(state) = &self.state {
            query.append_pair("state", state);
        }
        drop(query);
        url.into()
    }

    /// Anyone can register any URI. So before a user has signed in, an error sends them only to one
    /// that is trusted, and otherwise leaves the choice to them (RFC 9700, 4.11.2).
    pub(super) fn refuse(&self, site: &Site, error: OAuthError, page: Page) -> Reply {
        if self.is_redirect_trusted {
            return Reply::Redirect(self.error_url(site, error));
        }
        Page { body: html! { (page.body) (self.way_back(site, error)) }, ..page }.into()
    }

    pub(super) fn way_back(&self, site: &Site, error: OAuthError) -> Markup {
        html! { p { a href=(self.error_url(site, error)) { "Tell the client, at " (destination(&self.redirect_uri)) } } }
    }

    fn error_url(&self, site: &Site, error: OAuthError) -> String {
        self.answer(site, &[("error", error.code), ("error_description", error.description)])
    }

    fn url(&self) -> Url {
        Url::parse(&self.redirect_uri).expect("only a URL matches a client's redirect URI")
    }
}

/// Where a redirect URI leads, in a word: its host, or an application's scheme.
pub(super) fn destination(redirect_uri: &str) -> String {
    match Url::parse(redirect_uri) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url.authority().to_owned(),
        _ => redirect_uri.split_inclusive(':').take(1).collect(),
    }
}
