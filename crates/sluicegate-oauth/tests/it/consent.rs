//! From the authorization request to the code.

use crate::rig::*;

const APPROVE: &[(&str, &str)] = &[("decision", "approve")];

#[tokio::test]
async fn the_official_flow_ends_in_a_token_for_the_providers_user() {
    let rig = Rig::start().await;
    rig.setup.provider.state().groups = vec!["staff"];
    let mut ada = Browser::of("ada");
    let end = rig.approve(&mut ada, &[("scope", "write offline_access read")]).await;
    assert!(end.location().as_str().starts_with(CALLBACK));
    assert_eq!(
        (end.answer("state").unwrap(), end.answer("iss")),
        ("a b&c".into(), Some(rig.origin.clone()))
    );
    let tokens = ok(rig.redeem(&end.answer("code").unwrap(), &[]).await);
    assert_eq!(rig.whoami(&tokens).await, Ok(json!(["ada", ["staff"], ["read", "write"], "app"])));
    assert!(!tokens.to_string().contains("upstream-"));
    // Neither the provider's token nor one of another kind is taken.
    for other in
        [json!("upstream-access-1"), tokens["refresh_token"].clone(), json!(end.answer("code"))]
    {
        assert_eq!(rig.whoami(&json!({ "access_token": other })).await, Err(401));
    }
}

#[tokio::test]
async fn every_client_needs_consent_every_time_before_the_provider_is_visited() {
    let rig = Rig::start().await;
    let (mut ada, _) = rig.user("ada").await;
    for (client, site) in [("other", "none"), ("app", "cross-site"), ("app", "none")] {
        ada.headers = vec![("sec-fetch-site", site)];
        let page = ada.open(&rig.authorize_url(&[("client_id", client), ("prompt", "none")])).await;
        for shown in [client, CALLBACK, "including those that change data", "<strong>git</strong>"]
        {
            page.expect(200, shown);
        }
        assert_eq!(page.headers["x-frame-options"], "DENY");
    }
    assert_eq!(rig.setup.provider.state().authorizations, 1);
    assert!(!ada.cookies.keys().any(|name| name.contains("flow")));
}

#[tokio::test]
async fn a_form_works_only_in_its_own_browser_and_from_its_own_page() {
    let rig = Rig::start().await;
    let (mut first, mut second) = (Browser::of("ada"), Browser::of("bob"));
    let consent = first.open(&rig.authorize_url(&[])).await;
    second.post(&consent, APPROVE).await.expect(403, "expired");
    second.open(&rig.authorize_url(&[])).await;
    second.post(&consent, APPROVE).await.expect(403, "expired");
    for header in
        [("origin", "https://other.test"), ("origin", "null"), ("sec-fetch-site", "same-site")]
    {
        Browser { headers: vec![header], ..first.clone() }
            .post(&consent, APPROVE)
            .await
            .expect(403, "expired");
    }
    assert_eq!(first.post(&consent, APPROVE).await.status, 303);
    skip(901).await;
    first.post(&consent, APPROVE).await.expect(403, "expired");
}

#[tokio::test]
async fn consent_given_in_one_browser_cannot_be_finished_in_another_or_twice() {
    let rig = Rig::start().await;
    let (mut first, (mut second, _)) = (Browser::of("ada"), rig.user("bob").await);
    let consent = first.open(&rig.authorize_url(&[])).await;
    let to_provider = first.post(&consent, APPROVE).await;
    second.follow(to_provider.clone()).await.expect(403, "another browser");

    let mut copy = first.clone();
    assert!(first.follow(to_provider.clone()).await.answer("code").is_some());
    copy.follow(to_provider).await.expect(403, "expired");
}

#[tokio::test]
async fn an_answer_or_id_token_that_is_not_for_this_sign_in_is_refused() {
    let rig = Rig::start().await;
    let mut ada = Browser::of("ada");
    for wrong in [
        json!({ "iss": "https://other.test" }),
        json!({ "aud": ["them"] }),
        json!({ "azp": "them" }),
        json!({ "nonce": "old" }),
        json!({ "exp": 1 }),
        json!({ "sub": "bob" }),
    ] {
        rig.setup.provider.state().id_claims = wrong;
        rig.approve(&mut ada, &[]).await.expect(503, "operator");
    }
    rig.setup.provider.state().id_claims = Value::Null;
    for issuer in ["", "&iss=https://other.test"] {
        let consent = ada.open(&rig.authorize_url(&[])).await;
        let to_provider = ada.post(&consent, APPROVE).await.location();
        let back = ada.send(to_provider.as_str(), None).await.location();
        let (without_issuer, _) = back.as_str().split_once("&iss=").unwrap();
        ada.open(&format!("{without_issuer}{issuer}")).await.expect(503, "operator");
    }
}

#[tokio::test]
async fn a_wrong_request_is_refused_before_any_consent() {
    let (rig, mut ada) = (Rig::start().await, Browser::of("ada"));
    for (change, error) in [
        (("resource", "https://other.test/mcp"), "invalid_target"),
        (("resource", &*rig.url("/mcp/other")), "invalid_target"),
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("code_challenge_method", ""), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("scope", "a\"b"), "invalid_scope"),
    ] {
        let end = ada.open(&rig.authorize_url(&[change])).await;
        assert_eq!(
            (end.answer("error").unwrap(), end.answer("iss").unwrap()),
            (error.into(), rig.origin.clone())
        );
    }
    for change in [
        ("client_id", "nobody"),
        ("redirect_uri", "https://other.test/"),
        ("state", &"s".repeat(2_001)),
    ] {
        ada.open(&rig.authorize_url(&[change])).await.expect(400, "not valid");
    }
    ada.open(&(rig.authorize_url(&[]) + "&client_id=other")).await.expect(400, "repeats");
    for spelling in ["", &rig.url("/mcp/"), &rig.url("/mcp").replace("http", "HTTP")] {
        ada.open(&rig.authorize_url(&[("resource", spelling)])).await.expect(200, "Approve");
    }
    assert!(rig.approve(&mut ada, &[("state", &"s".repeat(2_000))]).await.answer("code").is_some());
}

#[tokio::test]
async fn a_refusal_reaches_the_client() {
    let (rig, mut browser) = (Rig::start().await, Browser::default());
    let consent = browser.open(&rig.authorize_url(&[])).await;
    let denied = browser.submit(&consent, &[("decision", "deny")]).await;
    assert_eq!(rig.setup.provider.state().authorizations, 0);
    for end in [denied, rig.approve(&mut browser, &[]).await] {
        assert_eq!(
            (end.answer("error").unwrap(), end.answer("code")),
            ("access_denied".into(), None)
        );
    }
}

#[tokio::test]
async fn only_those_whom_the_operator_admits_get_in() {
    let mut setup = Setup::new().await;
    setup.settings.admit = vec!["email:ADA@example.test".into(), "group:staff".into()];
    let rig = setup.start().await;
    rig.user("ada").await;
    rig.approve(&mut Browser::of("bob"), &[]).await.expect(403, "bob@example.test");
    Browser::of("bob").open(&rig.url("/account")).await.expect(403, "do not have access");
    assert_eq!(rig.sign_in.users().list().await.unwrap().len(), 1);

    for provider in ["https://github.com", "https://accounts.google.com", "https://gitlab.com/"] {
        let setup = Setup { settings: Settings::new(provider), ..rig.setup.clone() };
        let error = setup.sign_in("https://mcp.example.test/mcp").await.err().unwrap();
        assert!(error.to_string().contains("say who is admitted"), "{error}");
    }
}

#[tokio::test]
async fn behind_https_and_a_path_everything_lies_beside_the_endpoint() {
    let mut setup = Setup::new().await;
    assert!(setup.sign_in("http://mcp.example.test/mcp").await.is_err());
    setup.public_url = Some("https://mcp.example.test/team/mcp".into());
    let (rig, mut ada) = (setup.start().await, Browser::of("ada"));
    let metadata = ada.open(&rig.url("/.well-known/oauth-authorization-server/team")).await;
    metadata.expect(200, r#""token_endpoint":"https://mcp.example.test/team/oauth/token""#);
    let stripped = rig.authorize_url(&[]);
    for url in [stripped.replace("/oauth/", "/team/oauth/"), stripped] {
        let page = ada.open(&url).await;
        let cookie = page.headers["set-cookie"].to_str().unwrap();
        assert!(
            cookie.starts_with("__Host-")
                && cookie.contains("HttpOnly; SameSite=Lax; Secure; Path=/;"),
            "{cookie}"
        );
    }
}

#[tokio::test]
async fn an_address_that_passes_to_someone_else_brings_no_record_along() {
    let mut setup = Setup::new().await;
    setup.claim_names.subject = Some("email".into());
    let rig = setup.start().await;
    let (_, hers) = rig.user("ada").await;
    rig.approve(&mut Browser::of("ada2"), &[]).await.expect(403, "do not have access");
    assert_eq!(rig.whoami(&hers).await.unwrap()[0], "ada@example.test");
    rig.sign_in.users().cut_off("ada@example.test").await.unwrap();
    rig.sign_in.users().restore("ada@example.test").await.unwrap();
    rig.user("ada2").await;
}

#[tokio::test]
async fn nothing_that_a_client_chooses_can_be_read_as_a_role() {
    let mut setup = Setup::new().await;
    setup.claim_names.roles.push("scope".into());
    let error = setup.sign_in("https://mcp.example.test/mcp").await.err().unwrap();
    assert!(error.to_string().contains("the claim scope"), "{error}");
}
