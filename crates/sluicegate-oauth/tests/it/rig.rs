//! A server with sign-in, its provider and an upstream.

pub(crate) use crate::browser::{Browser, CALLBACK, Page, encode, post};
pub(crate) use crate::issuer::Issuer;
pub(crate) use serde_json::{Value, json};
use sluicegate::ask::KeyRing;
use sluicegate::engine::Hyper;
use sluicegate::prelude::*;
use sluicegate::rules::PageAnswer;
use sluicegate::store::{MemoryStore, Store};
use sluicegate::upstream::{LinkSettings, Linker, Place};
use sluicegate::{SecretSource, egress};
pub(crate) use sluicegate_oauth::{Host, Settings, SignIn};
pub(crate) use sluicegate_test::{Client, ClientBuilder};
use std::sync::Arc;
pub(crate) use std::time::Duration;

/// The example of RFC 7636, appendix B.
pub(crate) const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
pub(crate) const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

struct Git;
struct Crm;

#[tool(read_only)]
fn whoami(caller: Identity) -> String {
    json!([caller.subject(), caller.groups(), caller.scopes(), caller.client_id()]).to_string()
}

#[tool(read_only)]
async fn git(path: Option<String>, upstream: Upstream<Git>) -> Result<String> {
    upstream.get([path.as_deref().unwrap_or("me")]).send().await?.json().await
}

#[tool(writes)]
async fn push(upstream: Upstream<Git>) -> Result<String> {
    upstream.post(["me"]).send().await?.json().await
}

#[tool(read_only)]
async fn crm(upstream: Upstream<Crm>) -> Result<String> {
    upstream.get(["me"]).send().await?.json().await
}

#[tool(read_only)]
async fn approval(text: String, context: Context) -> Result<String> {
    Ok(match context.approval_page().unwrap().ask(&context, &text).await? {
        PageAnswer::Pending(url) => url,
        answer => format!("{answer:?}"),
    })
}

pub(crate) fn keys(letters: &str) -> KeyRing {
    KeyRing::new(letters.chars().map(|letter| letter.to_string().repeat(32).into())).unwrap()
}

/// Moves every clock on, without waiting.
pub(crate) async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

/// What a server is started from. A clone starts another replica, or the same one again.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) provider: Issuer,
    pub(crate) upstream: Issuer,
    pub(crate) settings: Settings,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) keys: Option<KeyRing>,
    pub(crate) egress: egress::ClientBuilder,
    pub(crate) claim_names: sluicegate::auth::ClaimNames,
    /// By default, the server's own.
    pub(crate) public_url: Option<String>,
}

pub(crate) struct Rig {
    pub(crate) setup: Setup,
    pub(crate) sign_in: SignIn,
    pub(crate) origin: String,
    pub(crate) handle: sluicegate::Handle,
}

impl Setup {
    pub(crate) async fn new() -> Self {
        let provider = Issuer::start().await;
        let mut settings = Settings::new(&provider.url);
        let listed = ["app=http://localhost/callback", "other=http://localhost/callback"];
        settings.allow_client = serde_json::from_value(json!(listed)).unwrap();
        Self {
            settings,
            provider,
            upstream: Issuer::start().await,
            store: Some(Arc::new(MemoryStore::default())),
            keys: Some(keys("a")),
            egress: Default::default(),
            claim_names: Default::default(),
            public_url: None,
        }
    }

    pub(crate) async fn sign_in(&self, url: &str) -> Result<SignIn> {
        let mut host = Host::new(url, "us", "secret".into());
        (host.store, host.keys) = (self.store.clone(), self.keys.clone());
        (host.egress, host.claim_names) = (self.egress.clone(), self.claim_names.clone());
        self.settings.start(host).await
    }

    pub(crate) async fn start(mut self) -> Rig {
        // The public URL holds the port, so the port comes first.
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let url = self.public_url.get_or_insert(format!("http://{address}/mcp")).clone();
        let sign_in = self.sign_in(&url).await.unwrap();

        let secret = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&secret, "secret\n").unwrap();
        let api = &self.upstream.url;
        let origin = |id: &str, link: LinkSettings| {
            let account = sign_in.account(id, id, api, &link).unwrap();
            Origin::new(id, api).unwrap().credential(Place::Bearer, account)
        };
        let by_oauth =
            LinkSettings::oauth(api, "us", Some(SecretSource::File(secret.path().into())));
        let server = Server::new("test")
            .upstream_as::<Git>(origin("git", by_oauth))
            .upstream_as::<Crm>(origin("crm", LinkSettings::pasted_key("See Settings.")));
        let mut server = server.tool(whoami).tool(git).tool(push).tool(crm).tool(approval);
        let handle = server.handle();
        drop(socket);
        let bound = sign_in.apply(server.writable(true)).bind(&address).unwrap();
        tokio::spawn(bound.serve_until(Hyper::default(), std::future::pending()));
        Rig { setup: self, sign_in, handle, origin: format!("http://{address}") }
    }
}

impl Rig {
    pub(crate) async fn start() -> Self {
        Setup::new().await.start().await
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    /// An authorization request of the client `app`. An empty value leaves its parameter out.
    pub(crate) fn authorize_url(&self, changes: &[(&str, &str)]) -> String {
        let usual = [
            ("response_type", "code"),
            ("client_id", "app"),
            ("redirect_uri", CALLBACK),
            ("state", "a b&c"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("resource", self.setup.public_url.as_ref().unwrap()),
        ];
        self.url(&format!("/oauth/authorize?{}", changed(&usual, changes)))
    }

    /// Approves, and returns what the browser ends at.
    pub(crate) async fn approve(&self, browser: &mut Browser, changes: &[(&str, &str)]) -> Page {
        let consent = browser.open(&self.authorize_url(changes)).await;
        browser.submit(&consent, &[("decision", "approve")]).await
    }

    pub(crate) async fn redeem(&self, code: &str, changes: &[(&str, &str)]) -> (u16, Value) {
        let usual = [
            ("grant_type", "authorization_code"),
            ("client_id", "app"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", CALLBACK),
        ];
        post(&self.url("/oauth/token"), changed(&usual, changes)).await
    }

    pub(crate) async fn refresh(&self, tokens: &Value, changes: &[(&str, &str)]) -> (u16, Value) {
        let token = tokens["refresh_token"].as_str().unwrap();
        let usual =
            [("grant_type", "refresh_token"), ("client_id", "app"), ("refresh_token", token)];
        post(&self.url("/oauth/token"), changed(&usual, changes)).await
    }

    /// Signs a user in with the client `app`, and returns their browser and the token reply.
    pub(crate) async fn user(&self, name: &str) -> (Browser, Value) {
        let mut browser = Browser::of(name);
        let code = self.approve(&mut browser, &[]).await.answer("code").unwrap();
        (browser, ok(self.redeem(&code, &[]).await))
    }

    pub(crate) fn client(&self, tokens: &Value) -> ClientBuilder {
        let bearer = format!("Bearer {}", tokens["access_token"].as_str().unwrap());
        Client::http(&self.url("/mcp")).header("authorization", &bearer)
    }

    /// The subject, groups, scopes and client that a token stands for, or the status of its refusal.
    pub(crate) async fn whoami(&self, tokens: &Value) -> Result<Value, u16> {
        match self.client(tokens).connect().await {
            Ok(client) => Ok(client.expect_text("whoami", json!({})).await.parse().unwrap()),
            Err(error) => Err(error.status().unwrap()),
        }
    }
}

fn changed(usual: &[(&str, &str)], changes: &[(&str, &str)]) -> String {
    let kept = usual.iter().filter(|(name, _)| changes.iter().all(|(other, _)| other != name));
    encode(&Vec::from_iter(kept.chain(changes).copied()))
}

#[track_caller]
pub(crate) fn ok((status, body): (u16, Value)) -> Value {
    assert!(status < 300, "{status} {body}");
    body
}

/// The status and the error code, as one text.
pub(crate) fn refusal((status, body): (u16, Value)) -> String {
    format!("{status} {}", body["error"].as_str().unwrap_or("none"))
}
