//! The MCP clients that may ask for a user's consent.
//!
//! None of them takes any room in the store: the operator lists it, or its id is the URL of its
//! metadata, or its id holds what it registered.

mod document;
mod redirect;
mod registration;

pub(crate) use redirect::is_loopback;

use crate::codec::digest;
use crate::settings::{AllowedClient, ClientSettings, Settings};
use document::Documents;
use redirect::RedirectPolicy;
use sluicegate::egress::ClientBuilder;
use sluicegate::{Error, Result};
use std::collections::{HashMap, HashSet};

const MAX_NAME_CHARACTERS: usize = 80;
const UNKNOWN: &str = "This server does not know the client.";
const NOT_ALLOWED: &str = "This server takes only the clients that its operator lists.";

#[derive(Clone)]
pub(crate) struct Client {
    /// What grants, rules and logs know it by. For one that registered, this is a digest of its id.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) origin: ClientOrigin,
    redirect_uris: Vec<String>,
    secret_digest: Option<String>,
}

/// Who vouches for a client's name.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum ClientOrigin {
    Operator,
    /// This host publishes its metadata.
    Document(String),
    Registration,
}

pub(crate) struct Clients {
    listed: HashMap<String, Client>,
    listed_documents: HashSet<String>,
    /// Whether clients that the operator has not listed may come.
    pub(crate) is_open: bool,
    redirects: RedirectPolicy,
    documents: Documents,
}

impl Client {
    /// Where to send the user back to, if the client may name it. With only one, it need not.
    pub(crate) fn redirect_uri<'a>(&'a self, named: Option<&'a str>) -> Option<&'a str> {
        match (named, &self.redirect_uris[..]) {
            (Some(named), all) => {
                all.iter().any(|it| redirect::matches(it, named)).then_some(named)
            }
            (None, [only]) => Some(only),
            (None, _) => None,
        }
    }
}

impl Clients {
    pub(crate) fn new(settings: &Settings, egress: ClientBuilder) -> Result<Self> {
        let mut clients = Self {
            listed: HashMap::new(),
            listed_documents: HashSet::new(),
            is_open: !settings.only_allowed_clients,
            redirects: RedirectPolicy::new(&settings.allow_redirect_scheme)?,
            documents: Documents::new(egress)?,
        };
        for allowed in &settings.allow_client {
            match allowed {
                AllowedClient::Full(client) => clients.list(client)?,
                AllowedClient::Brief(url) if document::is_client_id(url) => {
                    clients.listed_documents.insert(url.clone());
                }
                AllowedClient::Brief(pair) => {
                    let (id, uri) = pair.split_once('=').unwrap_or((pair, ""));
                    let (id, redirect_uris) = (id.into(), vec![uri.into()]);
                    clients.list(&ClientSettings { id, redirect_uris, ..Default::default() })?;
                }
            }
        }
        Ok(clients)
    }

    /// A client that is listed twice has the redirect URIs of both.
    fn list(&mut self, settings: &ClientSettings) -> Result {
        let ClientSettings { id, name, redirect_uris, secret } = settings;
        if redirect_uris.is_empty() || !redirect_uris.iter().all(|it| self.redirects.allows(it)) {
            return Err(Error::new(format!(
                "the client {id:?} needs redirect URIs, as in --allow-client ID=URI. {}",
                redirect::RULE
            )));
        }
        let client = self.listed.entry(id.clone()).or_insert_with(|| Client {
            id: id.clone(),
            name: name.as_ref().unwrap_or(id).clone(),
            origin: ClientOrigin::Operator,
            redirect_uris: Vec::new(),
            secret_digest: None,
        });
        client.redirect_uris.extend_from_slice(redirect_uris);
        if let Some(secret) = secret {
            client.secret_digest = Some(digest(secret.read()?.expose()));
        }
        Ok(())
    }

    /// Why a request's redirect URI was not among its client's.
    pub(crate) fn explain_redirect(&self, named: Option<&str>) -> &'static str {
        match named {
            Some(uri) if !self.redirects.allows(uri) => redirect::RULE,
            _ => "Its redirect URI is not one that the client has registered.",
        }
    }

    pub(crate) fn takes_documents(&self) -> bool {
        self.is_open || !self.listed_documents.is_empty()
    }

    /// The client with this id. An error is worded for its user.
    pub(crate) async fn find(&self, id: &str) -> Result<Client> {
        if self.has_document(id) {
            return self
                .documents
                .client(id, self.listed_documents.contains(id), &self.redirects)
                .await;
        }
        self.known(id).ok_or_else(|| Error::new(if self.is_open { UNKNOWN } else { NOT_ALLOWED }))
    }

    /// The [`Client::id`] of a client at the token endpoint, if it has shown any secret that it has.
    pub(crate) fn authenticate(&self, id: &str, secret: Option<&str>) -> Option<String> {
        if self.has_document(id) {
            return Some(id.to_owned());
        }
        let client = self.known(id)?;
        let is_proven =
            client.secret_digest.is_none() || client.secret_digest == secret.map(digest);
        is_proven.then_some(client.id)
    }

    /// The reply to a registration request, or its error code and description.
    pub(crate) fn register(
        &self,
        body: &[u8],
    ) -> Result<serde_json::Value, (&'static str, &'static str)> {
        if !self.is_open {
            return Err(("access_denied", NOT_ALLOWED));
        }
        registration::register(body, &self.redirects)
    }

    fn has_document(&self, id: &str) -> bool {
        !self.listed.contains_key(id)
            && document::is_client_id(id)
            && (self.is_open || self.listed_documents.contains(id))
    }

    fn known(&self, id: &str) -> Option<Client> {
        let registered = || registration::client(id, &self.redirects).filter(|_| self.is_open);
        self.listed.get(id).cloned().or_else(registered)
    }
}

/// A name that a stranger chose, without the characters that hide or reorder text.
fn shown_name(name: Option<&str>) -> String {
    let is_shown = |c: &char| {
        !c.is_control()
            && !matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}')
    };
    let name = name.unwrap_or_default().chars().filter(is_shown).take(MAX_NAME_CHARACTERS);
    match String::from_iter(name).trim() {
        "" => "An unnamed client".into(),
        name => name.into(),
    }
}
