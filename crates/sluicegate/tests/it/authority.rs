//! A mock issuer.

use crate::support::*;
use base64::prelude::*;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use sluicegate::auth::{Issuer, OAuth};
use sluicegate_test::wiremock::{Mock, Request, Respond, ResponseTemplate, matchers};
use std::collections::HashMap;
use std::time::UNIX_EPOCH;

pub(crate) struct Authority {
    pub(crate) server: MockUpstream,
    key: EncodingKey,
}

pub(crate) fn form(request: &Request) -> HashMap<String, String> {
    let mut url = request.url.clone();
    url.set_query(std::str::from_utf8(&request.body).ok());
    url.query_pairs().into_owned().collect()
}

pub(crate) fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

impl Authority {
    pub(crate) async fn start() -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let x = BASE64_URL_SAFE_NO_PAD.encode(pair.public_key_raw());
        let server = MockUpstream::with(move |request: &Request| {
            let url = format!("http://{}", request.headers["host"].to_str().unwrap());
            ResponseTemplate::new(200).set_body_json(match request.url.path() {
                "/odd/keys" => json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "kid": "one", "x": x }] }),
                "/introspect" => json!({ "active": form(request)["token"] == "live", "sub": "ada", "aud": "https://s.test", "exp": now() + 600 }),
                "/token" => json!({ "access_token": format!("for-{}", form(request)["subject_token"]), "token_type": "Bearer", "expires_in": 600 }),
                _ => json!({ "issuer": url, "jwks_uri": format!("{url}/odd/keys"), "token_endpoint": format!("{url}/token"), "introspection_endpoint": format!("{url}/introspect") }),
            })
        });
        Self { server: server.await, key: EncodingKey::from_ed_der(&pair.serialize_der()) }
    }

    pub(crate) fn issuer(&self) -> Issuer {
        Issuer::new(&self.server.url()).unwrap().client("server", Secret::from("word".to_owned()))
    }

    pub(crate) fn guard(&self, server: Server) -> Server {
        server.public_url("https://s.test/mcp").authenticate(self.verifier())
    }

    pub(crate) fn verifier(&self) -> OAuth {
        OAuth::new(self.issuer(), "https://s.test")
    }

    pub(crate) async fn answer(&self, path: &str, reply: impl Respond + 'static) {
        Mock::given(matchers::path(path)).respond_with(reply).mount(&self.server).await;
    }

    /// Has introspection find each token active, with the claims that the token spells in JSON.
    pub(crate) async fn introspect_literally(&self) {
        self.answer("/introspect", |request: &Request| {
            let mut claims: Value = form(request)["token"].parse().unwrap();
            (claims["active"], claims["aud"]) = (true.into(), "https://s.test".into());
            ResponseTemplate::new(200).set_body_json(claims)
        })
        .await;
    }

    pub(crate) fn token(&self, kid: &str, changes: Value) -> String {
        self.typed_token("JWT", kid, changes)
    }

    pub(crate) fn typed_token(&self, kind: &str, kid: &str, changes: Value) -> String {
        let mut claims = json!({ "iss": self.server.url(), "aud": "https://s.test", "sub": "ada", "exp": now() + 600 });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let header = Header {
            kid: Some(kid.into()),
            typ: Some(kind.into()),
            ..Header::new(Algorithm::EdDSA)
        };
        jsonwebtoken::encode(&header, &claims, &self.key).unwrap()
    }

    pub(crate) async fn requests(&self, path: &str) -> Vec<Request> {
        self.server
            .received()
            .await
            .into_iter()
            .filter(|request| request.url.path() == path)
            .collect()
    }
}

pub(crate) async fn status(endpoint: &Endpoint, token: &str) -> u16 {
    post(&bearing(endpoint, token), call(1, "echo", json!({ "text": "a" }))).await.0
}
