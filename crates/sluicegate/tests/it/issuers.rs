//! The ways in which real issuers differ.

use crate::authority::{Authority, form};
use crate::support::*;
use base64::prelude::*;
use sluicegate::auth::{OAuth, Verifier};
use sluicegate::upstream::{Credential, Grant, Place};
use sluicegate_test::wiremock::ResponseTemplate;

const FIRST_PLACE: &str = "/.well-known/oauth-authorization-server";

fn reply(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

async fn refusal(verifier: &OAuth, token: &str) -> String {
    verifier.verify(token).await.err().unwrap().to_string()
}

#[tokio::test]
async fn entra_is_asked_for_qualified_scopes_and_its_apps_pass_by_role() {
    let authority = Authority::start().await;
    let server = Server::new("s")
        .public_url("https://s.test/mcp")
        .authenticate(authority.verifier().app_roles_as_scopes())
        .scope_prefix("https://s.test/mcp/")
        .require_scope("read")
        .tool(Tool::new("t", || "done").scope("write"));
    let server = endpoint(server);
    let send = async |claims| {
        bearing(&server, &authority.token("one", claims))
            .post(call(1, "t", json!({})))
            .await
            .unwrap()
    };
    assert_has(
        send(json!({ "scp": "read profile" })).await.header("www-authenticate").unwrap(),
        r#"scope="https://s.test/mcp/read https://s.test/mcp/write profile""#,
    );
    for (object_id, status) in [("ada", 200), ("a-user", 403)] {
        assert_eq!(
            send(json!({ "oid": object_id, "roles": ["read", "write"] })).await.status,
            status
        );
    }
}

#[tokio::test]
async fn dex_cognito_and_zitadel_work_by_a_setting_and_are_otherwise_refused_with_the_cause() {
    let authority = Authority::start().await;
    let dex = authority.token("one", json!({ "at_hash": "x" }));
    assert_has(&refusal(&authority.verifier(), &dex).await, "at_hash");
    authority.verifier().accept_at_hash().verify(&dex).await.unwrap();

    let cognito = authority.token("one", json!({ "aud": null, "client_id": "https://s.test" }));
    assert_has(&refusal(&authority.verifier(), &cognito).await, "no audience");
    authority.verifier().audience_claim("client_id").verify(&cognito).await.unwrap();

    let claim = "urn:zitadel:iam:org:project:roles";
    let zitadel =
        authority.token("one", json!({ claim: { "admin": { "1": "a.test" }, "ops": false } }));
    let verifier = authority.verifier().roles_claim(claim);
    assert_eq!(verifier.verify(&zitadel).await.unwrap().roles(), ["admin"]);

    let es512 = format!("{}.e30.AAAA", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"ES512"}"#));
    assert_has(&refusal(&verifier, &es512).await, "its algorithm is ES512");
}

#[tokio::test]
async fn the_issuer_is_published_as_it_spells_itself() {
    let authority = Authority::start().await;
    let with_slash = format!("{}/", authority.server.url());
    authority.answer(FIRST_PLACE, reply(200, json!({ "issuer": with_slash }))).await;
    let server = endpoint(authority.guard(plain())).path("/.well-known/oauth-protected-resource");
    let document: Value = server.get().await.unwrap().text().await.unwrap().parse().unwrap();
    assert_eq!(document["authorization_servers"], json!([with_slash]));
}

#[tokio::test]
async fn discovery_goes_on_past_a_redirect_or_a_document_with_no_keys() {
    for redirects in [true, false] {
        let authority = Authority::start().await;
        let first = match redirects {
            true => ResponseTemplate::new(302).insert_header("location", FIRST_PLACE),
            false => reply(200, json!({ "issuer": authority.server.url() })),
        };
        authority.answer(FIRST_PLACE, first).await;
        authority.verifier().verify(&authority.token("one", json!({}))).await.unwrap();
    }
}

#[tokio::test]
async fn introspection_signs_in_as_its_own_endpoint_asks() {
    let authority = Authority::start().await;
    let metadata = json!({
        "issuer": authority.server.url(),
        "token_endpoint_auth_methods_supported": ["client_secret_basic"],
        "introspection_endpoint_auth_methods_supported": ["client_secret_post"],
    });
    authority.answer(FIRST_PLACE, reply(200, metadata)).await;
    authority.verifier().verify("live").await.unwrap();
    let request = &authority.requests("/introspect").await[0];
    assert_eq!(
        (&*form(request)["client_secret"], request.headers.get("authorization")),
        ("word", None)
    );
}

#[tokio::test]
async fn two_callers_are_never_one() {
    let authority = Authority::start().await;
    authority.introspect_literally().await;
    let server = endpoint(authority.guard(plain().sessions(true)));
    let callers = ["sub", "username", "client_id"].map(|claim| json!({ claim: "app" }).to_string());
    for owner in &callers {
        let session = client_of(&bearing(&server, owner), LEGACY).await.endpoint().unwrap();
        for caller in &callers {
            let status = post(&bearing(&session, caller), request(1, "ping", json!({}))).await.0;
            assert_eq!(status, if caller == owner { 200 } else { 404 });
        }
    }
    let unnamed_user = json!({ "client_id": "app", "user_name": "ann" }).to_string();
    assert_has(&refusal(&authority.verifier(), &unnamed_user).await, "user_name");
}

async fn exchanging(authority: &Authority, grant: Grant, token: &str) -> (u16, Value) {
    let credential = Credential::granted(authority.issuer(), grant).unwrap();
    let origin = Origin::new("the API", &authority.server.url()).unwrap();
    let server = Server::new("s")
        .upstream(origin.credential(Place::Bearer, credential))
        .tool(Tool::new("t", async |api: Upstream| api.get(["item"]).send().await.map(drop)));
    post(&bearing(&endpoint(authority.guard(server)), token), call(1, "t", json!({}))).await
}

#[tokio::test]
async fn exchange_sends_scopes_and_speaks_entras_grant() {
    let authority = Authority::start().await;
    authority.answer("/token", reply(200, json!({ "access_token": "new" }))).await;
    let scopes = vec!["a".to_owned(), "b".to_owned()];
    let grants = [
        Grant::Exchange { audience: "api".into(), scopes: scopes.clone() },
        Grant::OnBehalfOf { scopes },
    ];
    for grant in grants {
        exchanging(&authority, grant, "live").await;
    }
    let sent = Vec::from_iter(authority.requests("/token").await.iter().map(form));
    assert_eq!((&*sent[0]["audience"], &*sent[0]["scope"]), ("api", "a b"));
    let on_behalf_of = json!({
        "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
        "assertion": "live",
        "requested_token_use": "on_behalf_of",
        "scope": "a b",
    });
    assert_eq!(json!(sent[1]), on_behalf_of);
    assert_eq!(authority.requests("/item").await[1].headers["authorization"], "Bearer new");
}

#[tokio::test]
async fn a_refused_exchange_asks_for_a_new_sign_in_only_if_that_could_help() {
    for (refusal, is_active, status) in [
        (json!({ "error": "invalid_request" }), true, 200),
        (json!({ "error": "invalid_request" }), false, 401),
        (json!({ "error": "invalid_grant" }), true, 401),
        (json!({ "error": "invalid_grant", "suberror": "consent_required" }), true, 200),
    ] {
        let authority = Authority::start().await;
        authority.answer("/token", reply(400, refusal.clone())).await;
        authority.answer("/introspect", reply(200, json!({ "active": is_active }))).await;
        let grant = Grant::Exchange { audience: "api".into(), scopes: Vec::new() };
        let (got, response) =
            exchanging(&authority, grant, &authority.token("one", json!({}))).await;
        assert_eq!(got, status, "{refusal}");
        assert_has(
            &response.to_string(),
            if got == 401 { "Sign in again" } else { "the operator" },
        );
    }
}
