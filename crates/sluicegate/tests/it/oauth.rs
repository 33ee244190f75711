//! The resource server and token exchange, against a mock issuer.

use crate::authority::{Authority, form, now, status};
use crate::support::*;
use base64::prelude::*;
use futures_util::FutureExt;
use futures_util::future::join_all;
use sluicegate::ServeArgs;
use sluicegate::auth::Verifier;
use sluicegate::upstream::{Credential, Place};
use sluicegate_test::wiremock::ResponseTemplate;

#[tokio::test]
async fn tokens_are_checked_in_every_part() {
    let (authority, stranger) = (Authority::start().await, Authority::start().await);
    let endpoint = endpoint(authority.guard(plain()));
    let cases = [
        (json!({}), 200),
        (json!({ "aud": ["other", "https://s.test/"] }), 200),
        (json!({ "aud": "https://s.test/other" }), 401),
        (json!({ "aud": null }), 401),
        (json!({ "iss": stranger.server.url() }), 401),
        (json!({ "exp": now() - 600 }), 401),
        (json!({ "exp": null }), 401),
        (json!({ "nbf": now() + 600 }), 401),
        (json!({ "typ": "Bearer", "token_use": "access", "nonce": "n" }), 200),
        (json!({ "at_hash": "x" }), 401),
        (json!({ "events": {} }), 401),
        (json!({ "typ": "ID" }), 401),
        (json!({ "token_use": "id" }), 401),
    ];
    for (changes, expected) in cases {
        assert_eq!(
            status(&endpoint, &authority.token("one", changes.clone())).await,
            expected,
            "{changes}"
        );
    }
    assert_eq!(
        status(&endpoint, &stranger.token("one", json!({ "iss": authority.server.url() }))).await,
        401
    );
    let good = authority.token("one", json!({}));
    let unsigned = format!(
        "{}.{}.",
        BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none","kid":"one"}"#),
        good.split('.').nth(1).unwrap()
    );
    assert_eq!(status(&endpoint, &unsigned).await, 401);
    assert_eq!([status(&endpoint, "live").await, status(&endpoint, "revoked").await], [200, 401]);
    for (kind, expected) in [("at+jwt", 200), ("application/AT+JWT", 200), ("logout+jwt", 401)] {
        let token = authority.typed_token(kind, "one", json!({}));
        assert_eq!(status(&endpoint, &token).await, expected, "{kind}");
    }
}

#[tokio::test]
async fn an_unknown_key_is_refused_only_after_a_fetch_and_fetches_are_few() {
    let (authority, stranger) = (Authority::start().await, Authority::start().await);
    let endpoint = endpoint(authority.guard(plain()));
    for kid in ["a", "b", "c"] {
        assert_eq!(status(&endpoint, &authority.token(kid, json!({}))).await, 401);
    }
    let cases = [
        (authority.token("new", json!({})), 503),
        (authority.token("new", json!({ "exp": 1 })), 401),
        (stranger.token("new", json!({})), 401),
        (stranger.token("one", json!({ "iss": authority.server.url() })), 401),
    ];
    for (token, expected) in cases {
        assert_eq!(status(&endpoint, &token).await, expected);
    }
    assert_eq!(authority.requests("/odd/keys").await.len(), 3);
}

#[tokio::test]
async fn known_keys_serve_while_the_issuer_hangs() {
    let authority = Authority::start().await;
    let verifier = authority.verifier();
    verifier.check().await.unwrap();
    authority
        .answer("/odd/keys", ResponseTemplate::new(200).set_delay(Duration::from_mins(1)))
        .await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_mins(11)).await;
    let token = authority.token("one", json!({ "exp": 4_000_000_000u64 }));
    let verdict = tokio::time::timeout(Duration::from_secs(2), verifier.verify(&token)).await;
    assert_eq!(verdict.unwrap().unwrap().subject(), "ada");
}

#[tokio::test]
async fn introspection_tells_users_apart_and_refuses_refresh_tokens() {
    let authority = Authority::start().await;
    authority.introspect_literally().await;
    let cases = [
        (json!({ "client_id": "app", "username": "ada", "sub": "u1" }), Some("u1")),
        (json!({ "client_id": "app", "username": "bob" }), Some("bob")),
        (json!({ "client_id": "app", "sub": 7 }), Some("7")),
        (json!({ "client_id": "app", "token_type": "bearer" }), Some("app")),
        (json!({ "sub": "ada", "token_type": "refresh_token" }), None),
    ];
    for (claims, expected) in cases {
        let identity = authority.verifier().verify(&claims.to_string()).await.ok();
        assert_eq!(identity.as_ref().map(|identity| identity.subject()), expected, "{claims}");
    }
}

#[tokio::test]
async fn introspection_is_shared_remembered_and_bounded() {
    let authority = Authority::start().await;
    let endpoint = endpoint(authority.guard(plain()));
    for _ in 0..2 {
        assert_eq!(join_all((0..20).map(|_| status(&endpoint, "revoked"))).await, [401; 20]);
    }
    assert_eq!(authority.requests("/introspect").await.len(), 1);

    let (verifier, tokens) =
        (authority.verifier(), Vec::from_iter((0..128).map(|n| n.to_string())));
    let mut waiting = Vec::from_iter(tokens.iter().map(|token| verifier.verify(token)));
    for check in &mut waiting {
        assert!(tokio::task::unconstrained(check).now_or_never().is_none());
    }
    assert_has(
        &verifier.verify("live").now_or_never().unwrap().err().unwrap().to_string(),
        "Too many",
    );
    drop(waiting);
    assert_eq!(verifier.verify("live").await.unwrap().subject(), "ada");
}

#[derive(clap::Parser)]
struct Options {
    #[command(flatten)]
    serve: ServeArgs,
}

#[tokio::test]
async fn the_flags_respect_the_url_and_path_that_the_code_set() {
    let authority = Authority::start().await;
    let words = ["test", "--http", "8017", "--issuer", &authority.server.url()];
    let flags = <Options as clap::Parser>::parse_from(words).serve;
    let cases = [
        (plain(), "http://127.0.0.1:8017/api"),
        (plain().public_url("https://s.test/api"), "https://s.test/api"),
    ];
    for (server, url) in cases {
        let endpoint = endpoint(flags.apply(server.path("/api")).unwrap()).path("/api");
        assert_eq!(status(&endpoint, &authority.token("one", json!({ "aud": url }))).await, 200);
    }
}

#[tokio::test]
async fn a_flag_lets_one_scope_stand_for_another() {
    let parse =
        |pair| <Options as clap::Parser>::try_parse_from(["test", "--scope-includes", pair]);
    let server = plain().authenticate(Trusting).require_scope("read");
    let endpoint = endpoint(parse("admin=read").unwrap().serve.apply(server).unwrap());
    assert_eq!(
        [status(&endpoint, "ada.admin").await, status(&endpoint, "ada.x").await],
        [200, 403]
    );
    assert_has(&parse("admin").err().unwrap().to_string(), "admin=read");
}

#[tokio::test]
async fn an_issuer_that_is_down_is_a_503() {
    let authority = Authority::start().await;
    authority.server.reset().await;
    assert_eq!(
        status(&endpoint(authority.guard(plain())), &authority.token("one", json!({}))).await,
        503
    );
}

#[tokio::test]
async fn the_challenge_leads_to_the_metadata() {
    let authority = Authority::start().await;
    let endpoint = endpoint(authority.guard(plain()).sign_in_scope("read"));
    let reply = endpoint.post(request(1, "tools/list", json!({}))).await.unwrap();
    assert_has(
        reply.header("www-authenticate").unwrap(),
        r#"resource_metadata="https://s.test/.well-known/oauth-protected-resource/mcp""#,
    );
    assert_has(reply.header("www-authenticate").unwrap(), r#"scope="read""#);
    for path in
        ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"]
    {
        let metadata: Value =
            endpoint.clone().path(path).get().await.unwrap().text().await.unwrap().parse().unwrap();
        assert_eq!(
            (&metadata["resource"], &metadata["authorization_servers"]),
            (&json!("https://s.test/mcp"), &json!([authority.server.url()]))
        );
    }
}

#[tokio::test]
async fn reads_the_claim_layouts_of_the_large_providers() {
    let authority = Authority::start().await;
    let layouts = [
        (
            "realm_access.roles",
            json!({ "scope": "openid read", "realm_access": { "roles": ["admin"] } }),
        ),
        ("https://s.test/roles", json!({ "scope": "read", "https://s.test/roles": ["admin"] })),
        ("roles", json!({ "scp": "read write", "roles": ["admin"] })),
        ("groups", json!({ "scp": ["read"], "groups": ["admin"] })),
    ];
    for (claim, layout) in layouts {
        let verifier = authority.verifier().roles_claim(claim);
        let endpoint = endpoint(
            plain()
                .public_url("https://s.test/mcp")
                .authenticate(verifier)
                .require_scope("read")
                .require_role("admin"),
        );
        assert_eq!(status(&endpoint, &authority.token("one", layout)).await, 200, "{claim}");
        assert_eq!(
            status(&endpoint, &authority.token("one", json!({ "scope": "read" }))).await,
            403
        );
    }
}

#[tokio::test]
async fn tokens_are_exchanged_once_for_each_caller_and_never_forwarded() {
    let (authority, upstream) =
        (Authority::start().await, MockUpstream::answering(200, json!({})).await);
    let origin = || Origin::new("the vault", &upstream.url()).unwrap();
    let server = |origin| {
        let fetch = async |vault: Upstream| vault.get(["item"]).send().await?.text().await;
        authority.guard(Server::new("test").upstream(origin).tool(Tool::new("fetch", fetch)))
    };
    assert_has(&start_up_error(server(origin().forward("Authorization"))), "exchange");

    let endpoint = endpoint(server(
        origin()
            .credential(Place::Bearer, Credential::exchanged(authority.issuer(), "vault").unwrap()),
    ));
    let tokens = ["ada", "bob"].map(|subject| authority.token("one", json!({ "sub": subject })));
    for token in tokens.iter().cycle().take(4) {
        assert_eq!(
            text_of(&post(&bearing(&endpoint, token), call(1, "fetch", json!({}))).await.1),
            "{}"
        );
        assert_eq!(
            upstream.received().await.last().unwrap().headers["authorization"],
            format!("Bearer for-{token}")
        );
    }
    let [first, _] = &authority.requests("/token").await[..] else {
        panic!("each caller needs one exchange")
    };
    let sent = form(first);
    assert_eq!(sent["grant_type"], "urn:ietf:params:oauth:grant-type:token-exchange");
    assert_eq!(
        (&*sent["subject_token_type"], &*sent["audience"]),
        ("urn:ietf:params:oauth:token-type:access_token", "vault")
    );

    let bound = json!({ "access_token": "bound", "token_type": "DPoP" });
    authority.answer("/token", ResponseTemplate::new(200).set_body_json(bound)).await;
    let endpoint = bearing(&endpoint, &authority.token("one", json!({ "sub": "eve" })));
    assert_has(
        text_of(&post(&endpoint, call(1, "fetch", json!({}))).await.1),
        "not a bearer token",
    );
}
