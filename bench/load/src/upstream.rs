//! A loopback server that is both the upstream and the token issuer.

use crate::Result;
use crate::job::ascii;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use axum::extract::Path;
use axum::routing::{get, post};
use base64::prelude::*;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The header that a server must forward, and its value.
pub(crate) const KEY: (&str, &str) = ("x-key", "a-key");

pub(crate) struct Upstream {
    pub(crate) url: String,
    /// An OpenAPI description of it, with the operation `forward`.
    pub(crate) description: PathBuf,
    /// As a JWK.
    pub(crate) public_key: String,
    key: Ed25519KeyPair,
}

impl Upstream {
    pub(crate) async fn start() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (url, key) =
            (format!("http://{}", listener.local_addr()?), Ed25519KeyPair::generate()?);
        let public_key = json!({ "kty": "OKP", "crv": "Ed25519", "x": encode(key.public_key()) });
        // One document serves as both the metadata and the key set.
        let metadata = json!({ "issuer": url, "jwks_uri": url, "keys": [public_key] }).to_string();
        let router = axum::Router::new()
            .route("/text/{bytes}", get(text))
            .route("/token", post(new_token))
            .route("/user", get(user))
            .fallback(async move || metadata);
        tokio::spawn(axum::serve(listener, router).into_future());

        let description = std::env::current_exe()?.with_file_name("bench-api.json");
        std::fs::write(&description, openapi().to_string())?;
        Ok(Self { url, description, public_key: public_key.to_string(), key })
    }

    /// A JWT for the audience `bench`.
    pub(crate) fn token(&self, user: usize) -> String {
        let subject = format!("user-{user}");
        let claims = json!({ "iss": self.url, "aud": "bench", "sub": subject, "exp": u32::MAX });
        let signed = format!("{}.{}", encode(r#"{"alg":"EdDSA"}"#), encode(claims.to_string()));
        format!("{signed}.{}", encode(self.key.sign(signed.as_bytes())))
    }
}

/// Each token is another user's.
async fn new_token() -> String {
    static ISSUED: AtomicU64 = AtomicU64::new(0);
    json!({ "access_token": ISSUED.fetch_add(1, Relaxed).to_string() }).to_string()
}

async fn user(headers: HeaderMap) -> String {
    let token = headers.get("authorization").and_then(|value| value.to_str().ok());
    json!({ "id": token }).to_string()
}

async fn text(Path(bytes): Path<usize>, headers: HeaderMap) -> impl axum::response::IntoResponse {
    if headers.get(KEY.0).is_none_or(|key| key != KEY.1) {
        return Err(StatusCode::UNAUTHORIZED);
    }
    Ok(([("content-type", "application/json")], json!({ "text": ascii(bytes) }).to_string()))
}

fn openapi() -> Value {
    let bytes =
        json!({ "in": "path", "name": "bytes", "required": true, "schema": { "type": "integer" } });
    let forward = json!({ "operationId": "forward", "parameters": [bytes], "responses": { "200": { "description": "OK" } } });
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Text", "version": "1" },
        "paths": { "/text/{bytes}": { "get": forward } },
    })
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
