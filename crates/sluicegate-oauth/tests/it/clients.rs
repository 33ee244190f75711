//! The three ways in which a client arrives.

use crate::rig::*;
use bytes::Bytes;
use parking_lot::Mutex;
use sluicegate::Server;
use sluicegate::engine::Hyper;
use sluicegate::http::{Request, Response};
use std::sync::Arc;

async fn register(rig: &Rig, metadata: Value) -> (u16, Value) {
    post(&rig.url("/oauth/register"), metadata.to_string()).await
}

#[tokio::test]
async fn only_the_port_of_a_loopback_redirect_may_differ() {
    let (rig, mut ada) = (Rig::start().await, Browser::of("ada"));
    let uris =
        ["http://localhost/callback", "http://[::1]:3000/back", "https://app.example.test/back"];
    let client = ok(register(&rig, json!({ "redirect_uris": uris })).await);
    for (uri, status) in [
        ("http://localhost:54321/callback", 200),
        ("http://[::1]:4000/back", 200),
        ("https://app.example.test/back", 200),
        ("https://app.example.test:8443/back", 400),
        ("https://app.example.test/back/", 400),
        ("http://localhost:54321/callback?x", 400),
        ("http://localhost.example.test/callback", 400),
        ("http://localhost:1@example.test/callback", 400),
        ("", 400),
    ] {
        let url = rig.authorize_url(&[
            ("client_id", client["client_id"].as_str().unwrap()),
            ("redirect_uri", uri),
        ]);
        assert_eq!(ada.send(&url, None).await.status, status, "{uri}");
    }
}

#[tokio::test]
async fn a_registered_client_must_show_its_secret_and_its_name_stays_text() {
    let (rig, mut ada) = (Rig::start().await, Browser::of("ada"));
    let metadata = json!({ "redirect_uris": [CALLBACK], "client_name": "<b>\u{202e}App" });
    let client = ok(register(&rig, metadata).await);
    let [id, secret] =
        ["client_id", "client_secret"].map(|name| (name, client[name].as_str().unwrap()));
    ada.open(&rig.authorize_url(&[id])).await.expect(200, "&lt;b&gt;App");
    let code = rig.approve(&mut ada, &[id]).await.answer("code").unwrap();
    assert_eq!(refusal(rig.redeem(&code, &[id]).await), "401 invalid_client");
    assert_eq!(
        refusal(rig.redeem(&code, &[id, ("client_secret", "x")]).await),
        "401 invalid_client"
    );
    ok(rig.redeem(&code, &[id, secret]).await);
}

#[tokio::test]
async fn registration_is_bounded_and_takes_only_safe_redirects() {
    let mut setup = Setup::new().await;
    setup.settings.allow_redirect_scheme = vec!["cursor".into()];
    let rig = setup.start().await;
    for uri in [
        "javascript:alert(1)",
        "http://example.test/",
        "https://a.test/#x",
        "https://u@a.test/",
        "vscode://x",
    ] {
        assert_eq!(
            refusal(register(&rig, json!({ "redirect_uris": [uri] })).await),
            "400 invalid_redirect_uri"
        );
    }
    let mixed =
        ok(register(&rig, json!({ "redirect_uris": ["vscode://x", "cursor://app/back"] })).await);
    assert_eq!(mixed["redirect_uris"], json!(["cursor://app/back"]));
    for metadata in [
        json!({ "redirect_uris": vec![CALLBACK; 100] }),
        json!({ "redirect_uris": vec![CALLBACK; 5_000] }),
        json!({}),
    ] {
        assert_eq!(refusal(register(&rig, metadata).await), "400 invalid_client_metadata");
    }
}

#[tokio::test]
async fn an_error_sends_nobody_to_a_strangers_site_unasked() {
    let (rig, mut ada) = (Rig::start().await, Browser::of("ada"));
    let client =
        ok(register(&rig, json!({ "redirect_uris": ["https://app.example.test/back"] })).await);
    let theirs = [("client_id", client["client_id"].as_str().unwrap()), ("redirect_uri", "")];
    let wrong = rig.authorize_url(&[theirs[0], theirs[1], ("scope", "\"")]);
    ada.send(&wrong, None)
        .await
        .expect(400, "href=\"https://app.example.test/back?error=invalid_scope");
    let consent = ada.open(&rig.authorize_url(&theirs)).await;
    ada.post(&consent, &[("decision", "deny")]).await.expect(200, "error=access_denied");
}

#[tokio::test]
async fn the_operator_can_refuse_all_but_the_listed_clients() {
    let open = Rig::start().await;
    let metadata = json!({ "redirect_uris": [CALLBACK] });
    let client = ok(register(&open, metadata.clone()).await);
    let mut setup = Setup::new().await;
    setup.settings.only_allowed_clients = true;
    let (rig, mut ada) = (setup.start().await, Browser::of("ada"));
    assert_eq!(refusal(register(&rig, metadata).await), "400 access_denied");
    for id in [client["client_id"].as_str().unwrap(), "https://127.0.0.1:7/client.json"] {
        ada.open(&rig.authorize_url(&[("client_id", id)])).await.expect(400, "operator lists");
    }
    let published = ada.open(&rig.url("/.well-known/oauth-authorization-server")).await;
    assert!(!published.text.contains("registration_endpoint"));
    rig.user("ada").await;
}

#[tokio::test]
async fn a_metadata_document_is_fetched_through_the_guard_and_checked() {
    let fetched = Arc::new(Mutex::new(Vec::new()));
    let log = fetched.clone();
    let site = Server::new("site").public_route("/", move |request: Request<Bytes>| {
        let path = request.uri().path();
        log.lock().push(path.to_owned());
        let host = request.uri().authority().map(|it| it.as_str());
        let host = host.unwrap_or_else(|| request.headers()["host"].to_str().unwrap());
        let mut document = json!({ "client_id": format!("https://{host}{path}"), "client_name": "Editor", "redirect_uris": [CALLBACK] });
        let mut response = Response::builder();
        match path {
            "/moved" => response = response.status(302).header("location", "/target"),
            "/fresh" => response = response.header("cache-control", "no-store"),
            "/other" => document["client_id"] = json!("https://other.test/client"),
            "/secret" => document["token_endpoint_auth_method"] = json!("client_secret_post"),
            "/either" => {
                document["token_endpoint_auth_method"] = json!("private_key_jwt");
                document["token_endpoint_auth_methods_supported"] = json!(["none", "private_key_jwt"]);
            }
            "/large" => document["padding"] = json!("x".repeat(9_000)),
            _ => {}
        }
        std::future::ready(response.body(document.to_string()).unwrap())
    });
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let engine =
        Hyper::tls(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes());
    let bound = site.bind("127.0.0.1:0").unwrap();
    let origin = format!("https://{}", bound.local_addr().unwrap());
    tokio::spawn(bound.serve_until(engine.unwrap(), std::future::pending()));

    let mut setup = Setup::new().await;
    setup.egress = setup.egress.add_ca(made.cert.pem());
    // What is allowed for an upstream is not allowed for a URL that a stranger names.
    setup.egress = setup.egress.allow_origin(&origin);
    let guarded = setup.clone().start().await;
    let paths = ["client", "fresh", "moved", "large", "other", "secret", "either"];
    let listed = paths.map(|path| format!("{origin}/{path}"));
    setup.settings.allow_client = serde_json::from_value(json!(listed)).unwrap();
    let (rig, mut ada) = (setup.start().await, Browser::of("ada"));
    let id = format!("{origin}/client");
    ada.open(&guarded.authorize_url(&[("client_id", &id)]))
        .await
        .expect(400, "could not be fetched");
    assert!(fetched.lock().is_empty());

    let code = rig.approve(&mut ada, &[("client_id", &id)]).await.answer("code").unwrap();
    let tokens = ok(rig.redeem(&code, &[("client_id", &id)]).await);
    assert_eq!(rig.whoami(&tokens).await.unwrap()[3], id);
    for (path, status, text) in [
        ("/client", 200, "Published by <strong>127.0.0.1:"),
        ("/fresh", 200, "Editor"),
        ("/fresh", 200, "Editor"),
        ("/moved", 400, "could not be fetched"),
        ("/large", 400, "could not be fetched"),
        ("/other", 400, "another client_id"),
        ("/secret", 400, "no secret"),
        ("/either", 200, "Editor"),
        ("/a/../client", 400, "does not know"),
    ] {
        ada.open(&rig.authorize_url(&[("client_id", &format!("{origin}{path}"))]))
            .await
            .expect(status, text);
    }
    assert_eq!(
        *fetched.lock(),
        ["/client", "/fresh", "/fresh", "/moved", "/large", "/other", "/secret", "/either"]
    );
}
