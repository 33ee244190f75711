//! A scripted OAuth issuer, with an API at `/me`. Like many, it ends a grant whose refresh token it
//! sees twice.

use crate::browser::encode;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sluicegate::Server;
use sluicegate::engine::Hyper;
use sluicegate::http::{Request, Response};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

type Params = HashMap<String, String>;

#[derive(Clone)]
pub(crate) struct Issuer {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    url: String,
    /// As GitHub is: no metadata, ID token, expiry or refresh token.
    pub(crate) is_plain: bool,
    /// What the token and user endpoints answer instead.
    pub(crate) failure: Option<(u16, Value)>,
    pub(crate) removed: HashSet<String>,
    pub(crate) groups: Vec<&'static str>,
    /// Replaces these claims of the ID token.
    pub(crate) id_claims: Value,
    pub(crate) authorizations: usize,
    pub(crate) refreshes: usize,
    /// How long the answer to a refresh takes, after the token has been spent.
    pub(crate) refresh_delay: Duration,
    pub(crate) revoked: Vec<String>,
    /// The user of each token that is good.
    pub(crate) tokens: HashMap<String, String>,
    codes: HashMap<String, (String, Params)>,
    issued: usize,
}

impl Issuer {
    pub(crate) async fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let server = Server::new("issuer").public_route("/", move |request: Request<Bytes>| {
            let response = shared.lock().serve(&request);
            let delay = shared.lock().refresh_delay;
            async move {
                // Long enough for racing refreshes to overlap.
                if request.body().starts_with(b"grant_type=refresh_token") {
                    tokio::time::sleep(Duration::from_millis(150) + delay).await;
                }
                response
            }
        });
        let bound = server.bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", bound.local_addr().unwrap());
        state.lock().url.clone_from(&url);
        tokio::spawn(bound.serve_until(Hyper::default(), std::future::pending()));
        Self { url, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    fn serve(&mut self, request: &Request<Bytes>) -> Response<String> {
        let parse = |bytes: &[u8]| Params::from_iter(form_urlencoded::parse(bytes).into_owned());
        let header = |name| request.headers().get(name).map_or("", |it| it.to_str().unwrap());
        let bearer = header("authorization").trim_start_matches("Bearer ");
        let user = self.tokens.get(bearer).filter(|user| !self.removed.contains(*user)).cloned();
        let (status, body) = match (request.uri().path(), user) {
            ("/.well-known/openid-configuration", _) if !self.is_plain => (200, self.metadata()),
            ("/authorize", _) => {
                let user = header("cookie").split("; ").find_map(|it| it.strip_prefix("user="));
                return self.authorize(user, parse(request.uri().query().unwrap().as_bytes()));
            }
            ("/token" | "/user" | "/orgs", _) if let Some(failure) = &self.failure => {
                failure.clone()
            }
            ("/token", _) => {
                assert_eq!(
                    header("authorization"),
                    format!("Basic {}", BASE64_STANDARD.encode("us:secret"))
                );
                self.token(&parse(request.body()))
            }
            ("/revoke", _) => {
                self.revoked.push(parse(request.body())["token"].clone());
                (200, json!({}))
            }
            ("/user", Some(user)) if self.is_plain => {
                (200, json!({ "id": user.len(), "login": user }))
            }
            ("/user", Some(user)) => {
                // Users whose names differ only in a number have one address.
                let email = format!("{}@example.test", user.trim_end_matches(char::is_numeric));
                (
                    200,
                    json!({ "sub": user, "email": email, "email_verified": true, "groups": self.groups }),
                )
            }
            ("/orgs", Some(_)) => {
                (200, self.groups.iter().map(|it| json!({ "login": it })).collect())
            }
            ("/me", Some(user)) => (200, json!(user)),
            ("/echo", Some(_)) => (400, json!({ "bad": bearer })),
            ("/user" | "/orgs" | "/me" | "/echo", None) => (401, json!({})),
            _ => (404, json!({})),
        };
        Response::builder().status(status).body(body.to_string()).unwrap()
    }

    fn metadata(&self) -> Value {
        let at = |path| format!("{}/{path}", self.url);
        json!({
            "issuer": self.url,
            "authorization_endpoint": at("authorize"),
            "token_endpoint": at("token"),
            "userinfo_endpoint": at("user"),
            "revocation_endpoint": at("revoke"),
            "jwks_uri": at("keys"),
            "authorization_response_iss_parameter_supported": true,
        })
    }

    /// It remembers every user's consent, and so shows no page.
    fn authorize(&mut self, user: Option<&str>, query: Params) -> Response<String> {
        self.authorizations += 1;
        let code = format!("code-{}", self.authorizations);
        let outcome = if user.is_some() { ("code", &*code) } else { ("error", "access_denied") };
        let answer = encode(&[outcome, ("state", &query["state"]), ("iss", &self.url)]);
        let location = format!("{}?{answer}", query["redirect_uri"]);
        self.codes.insert(code, (user.unwrap_or_default().to_owned(), query));
        Response::builder().status(303).header("location", location).body(String::new()).unwrap()
    }

    fn token(&mut self, form: &Params) -> (u16, Value) {
        let refused = (400, json!({ "error": "invalid_grant" }));
        let (user, nonce) = if form["grant_type"] == "refresh_token" {
            self.refreshes += 1;
            let Some(user) = self.tokens.remove(&form["refresh_token"]) else {
                self.tokens.clear();
                return refused;
            };
            (user, None)
        } else {
            let Some((user, query)) = self.codes.remove(&form["code"]) else { return refused };
            let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
            assert_eq!(
                (&challenge, &form["redirect_uri"]),
                (&query["code_challenge"], &query["redirect_uri"])
            );
            (user, query.get("nonce").cloned())
        };
        if self.removed.contains(&user) {
            return refused;
        }
        self.issued += 1;
        let [access, refresh] =
            ["access", "refresh"].map(|it| format!("upstream-{it}-{}", self.issued));
        self.tokens.extend([(access.clone(), user.clone()), (refresh.clone(), user.clone())]);
        if self.is_plain {
            return (200, json!({ "access_token": access, "token_type": "bearer" }));
        }
        let mut claims =
            json!({ "iss": self.url, "aud": "us", "sub": user, "exp": u32::MAX, "nonce": nonce });
        for (name, value) in self.id_claims.as_object().into_iter().flatten() {
            claims[name] = value.clone();
        }
        let id_token = format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        (
            200,
            json!({ "access_token": access, "refresh_token": refresh, "expires_in": 300, "id_token": id_token }),
        )
    }
}
