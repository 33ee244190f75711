//! Codes, refreshing and revocation.

use crate::rig::*;
use futures_util::future::join_all;

const ENDED: &str = "400 invalid_grant";

#[tokio::test]
async fn a_code_is_bound_to_its_request_and_works_once() {
    let (rig, mut ada) = (Rig::start().await, Browser::of("ada"));
    let code = rig.approve(&mut ada, &[]).await.answer("code").unwrap();
    for (change, expected) in [
        (("resource", "https://other.test/mcp"), "400 invalid_target"),
        (("code_verifier", CHALLENGE), ENDED),
        (("code_verifier", ""), "400 invalid_request"),
        (("client_id", "other"), ENDED),
        (("redirect_uri", "http://localhost:8/callback"), ENDED),
        (("grant_type", "client_credentials"), "400 unsupported_grant_type"),
    ] {
        assert_eq!(refusal(rig.redeem(&code, &[change]).await), expected, "{change:?}");
    }
    let tokens = ok(rig.redeem(&code, &[]).await);
    assert!(rig.whoami(&tokens).await.is_ok());
    assert_eq!(refusal(rig.redeem(&code, &[]).await), ENDED);
    assert_eq!(rig.whoami(&tokens).await, Err(401));

    let late = rig.approve(&mut ada, &[]).await.answer("code").unwrap();
    skip(121).await;
    assert_eq!(refusal(rig.redeem(&late, &[]).await), ENDED);
}

#[tokio::test]
async fn nothing_works_at_another_server_with_the_same_store_and_keys() {
    let rig = Rig::start().await;
    let other = Setup { public_url: None, ..rig.setup.clone() }.start().await;
    let (mut ada, tokens) = rig.user("ada").await;
    let code = rig.approve(&mut ada, &[]).await.answer("code").unwrap();
    assert_eq!(other.whoami(&tokens).await, Err(401));
    assert_eq!(refusal(other.refresh(&tokens, &[]).await), ENDED);
    assert_eq!(refusal(other.redeem(&code, &[]).await), ENDED);
}

#[tokio::test]
async fn a_brief_repeat_is_tolerated_and_a_later_one_ends_the_family() {
    let rig = Rig::start().await;
    let replica = rig.setup.clone().start().await;
    let (_, first) = rig.user("ada").await;
    let racing = [&rig, &replica, &rig, &replica].map(|rig| rig.refresh(&first, &[]));
    let replies = Vec::from_iter(join_all(racing).await.into_iter().map(ok));
    assert_eq!(rig.setup.provider.state().refreshes, 1);
    for reply in &replies {
        assert_eq!(reply["refresh_token"], replies[0]["refresh_token"]);
        assert!(replica.whoami(reply).await.is_ok());
    }
    assert_ne!(replies[0]["refresh_token"], first["refresh_token"]);

    skip(61).await;
    // A token that was made up must not end anyone's grant.
    let forged = first["refresh_token"].as_str().unwrap().replace(".0.", ".7.");
    assert_eq!(refusal(rig.refresh(&first, &[("refresh_token", &forged)]).await), ENDED);
    let newest = ok(rig.refresh(&replies[0], &[]).await);
    assert_eq!(refusal(rig.refresh(&first, &[]).await), ENDED);
    assert_eq!(refusal(rig.refresh(&newest, &[]).await), ENDED);
    assert_eq!(rig.whoami(&newest).await, Err(401));
}

#[tokio::test]
async fn an_outage_keeps_the_grant_and_a_removal_ends_it() {
    let rig = Rig::start().await;
    let ((_, tokens), provider) = (rig.user("ada").await, &rig.setup.provider);
    for failure in [
        (503, json!({ "error": "invalid_grant" })),
        (429, json!({})),
        (403, json!("a firewall's page")),
        (401, json!({ "error": "invalid_client" })),
        (401, json!({ "error": "unauthorized_client" })),
        (
            400,
            json!({ "error": "unauthorized_client", "error_description": "invalid client secret" }),
        ),
    ] {
        provider.state().failure = Some(failure);
        assert_eq!(refusal(rig.refresh(&tokens, &[]).await), "503 temporarily_unavailable");
        skip(70).await;
    }
    provider.state().failure = None;
    let tokens = ok(rig.refresh(&tokens, &[]).await);
    provider.state().removed.insert("ada".into());
    assert_eq!(refusal(rig.refresh(&tokens, &[]).await), ENDED);
    assert_eq!(rig.whoami(&tokens).await, Err(401));
    provider.state().removed.clear();
    assert!(rig.whoami(&rig.user("ada").await.1).await.is_ok());
}

#[tokio::test]
async fn groups_follow_the_provider_at_each_refresh() {
    let mut setup = Setup::new().await;
    setup.settings.admit = vec!["group:staff".into()];
    setup.provider.state().groups = vec!["staff", "sre"];
    let rig = setup.start().await;
    let (_, tokens) = rig.user("ada").await;
    rig.setup.provider.state().groups = vec!["staff"];
    let tokens = ok(rig.refresh(&tokens, &[]).await);
    assert_eq!(rig.whoami(&tokens).await.unwrap()[1], json!(["staff"]));
    rig.setup.provider.state().groups.clear();
    assert_eq!(refusal(rig.refresh(&tokens, &[]).await), ENDED);
}

#[tokio::test]
async fn opaque_tokens_that_never_expire_need_no_new_sign_in() {
    let mut setup = Setup::new().await;
    let at = |path| Some(format!("{}/{path}", setup.provider.url));
    let settings = &mut setup.settings;
    (settings.authorization_endpoint, settings.token_endpoint) = (at("authorize"), at("token"));
    (settings.user_endpoint, settings.groups_endpoint) = (at("user"), at("orgs"));
    settings.admit = vec!["group:acme".into()];
    setup.provider.state().is_plain = true;
    setup.provider.state().groups = vec!["acme"];
    let rig = setup.start().await;
    let (_, mut tokens) = rig.user("ada").await;
    for _ in 0..3 {
        skip(20 * 86_400).await;
        assert_eq!(rig.whoami(&tokens).await, Err(401));
        tokens = ok(rig.refresh(&tokens, &[]).await);
        assert_eq!(rig.whoami(&tokens).await, Ok(json!(["3", ["acme"], [], "app"])));
    }
    rig.setup.provider.state().failure = Some((403, json!({ "message": "rate limit" })));
    assert_eq!(rig.refresh(&tokens, &[]).await.0, 503);
    // This stands for the user and for the list of groups alike.
    rig.setup.provider.state().failure = Some((200, json!({ "id": 3 })));
    assert_eq!(rig.refresh(&tokens, &[]).await.0, 503);
    rig.setup.provider.state().failure = Some((401, json!({})));
    assert_eq!(refusal(rig.refresh(&tokens, &[]).await), ENDED);
}

#[tokio::test]
async fn a_refresh_is_held_to_its_client_its_scopes_and_thirty_idle_days() {
    let rig = Rig::start().await;
    let code =
        rig.approve(&mut Browser::of("ada"), &[("scope", "read write")]).await.answer("code");
    let tokens = ok(rig.redeem(&code.unwrap(), &[]).await);
    assert_eq!(refusal(rig.refresh(&tokens, &[("client_id", "other")]).await), ENDED);
    assert_eq!(
        refusal(rig.refresh(&tokens, &[("scope", "read admin")]).await),
        "400 invalid_scope"
    );
    let narrow = ok(rig.refresh(&tokens, &[("scope", "read")]).await);
    assert_eq!(rig.whoami(&narrow).await.unwrap()[2], json!(["read"]));
    skip(30 * 86_400).await;
    assert_eq!(refusal(rig.refresh(&narrow, &[]).await), ENDED);
}

#[tokio::test]
async fn a_client_or_its_user_can_end_a_grant() {
    let rig = Rig::start().await;
    for kind in ["access_token", "refresh_token"] {
        let (_, tokens) = rig.user("ada").await;
        let token = ("token", tokens[kind].as_str().unwrap());
        ok(post(&rig.url("/oauth/revoke"), encode(&[("client_id", "other"), token])).await);
        assert!(rig.whoami(&tokens).await.is_ok());
        ok(post(&rig.url("/oauth/revoke"), encode(&[("client_id", "app"), token])).await);
        assert_eq!(rig.whoami(&tokens).await, Err(401));
        assert_eq!(refusal(rig.refresh(&tokens, &[]).await), ENDED);
    }
    let ((mut ada, tokens), (mut bob, _)) = (rig.user("ada").await, rig.user("bob").await);
    let (hers, his) = (ada.open(&rig.url("/account")).await, bob.open(&rig.url("/account")).await);
    let remove = [("revoke", hers.field("revoke"))];
    bob.submit(&his, &remove).await.expect(200, "Remove app");
    ada.submit(&his, &remove).await.expect(403, "expired");
    assert!(rig.whoami(&tokens).await.is_ok());
    ada.submit(&hers, &remove).await.expect(200, "None.");
    assert_eq!(rig.whoami(&tokens).await, Err(401));
}
