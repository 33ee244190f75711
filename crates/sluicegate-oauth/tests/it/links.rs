//! Linked accounts, and approvals on a page.

use crate::rig::*;
use futures_util::future::join_all;
use sluicegate_test::Revision;

/// The URL that a tool's error ends in.
async fn invitation(client: &Client, tool: &str) -> String {
    client.expect_error(tool, json!({})).await.lines().last().unwrap().to_owned()
}

async fn link(browser: &mut Browser, url: &str) {
    let page = browser.open(url).await;
    browser.submit(&page, &[]).await.expect(200, "is linked");
}

/// A user who has linked `git`.
async fn linked(rig: &Rig, name: &str) -> (Browser, Value, Client) {
    let (mut browser, tokens) = rig.user(name).await;
    let client = rig.client(&tokens).connect().await.unwrap();
    link(&mut browser, &invitation(&client, "git").await).await;
    (browser, tokens, client)
}

#[tokio::test]
async fn each_user_has_their_own_link_at_each_upstream() {
    let rig = Rig::start().await;
    let (_, _, ada) = linked(&rig, "ada").await;
    let (mut browser, tokens) = rig.user("bob").await;
    let bob = rig.client(&tokens).connect().await.unwrap();
    assert!(invitation(&ada, "crm").await.contains("/account/link/crm"));
    link(&mut browser, &invitation(&bob, "git").await).await;
    assert_eq!(ada.expect_text("git", json!({})).await, "ada");
    assert_eq!(bob.expect_text("git", json!({})).await, "bob");
    let echoed = ada.expect_error("git", json!({ "path": "echo" })).await;
    assert!(echoed.contains("bad") && !echoed.contains("upstream-access"), "{echoed}");
}

#[tokio::test]
async fn a_link_is_finished_only_by_the_user_who_began_it() {
    let rig = Rig::start().await;
    let ((mut ada, tokens), (mut bob, _)) = (rig.user("ada").await, rig.user("bob").await);
    let client = rig.client(&tokens).connect().await.unwrap();
    let url = invitation(&client, "git").await;
    for mut other in [bob.clone(), Browser::of("eve")] {
        other.open(&url).await.expect(403, "for another user");
    }
    let page = ada.open(&url).await;
    let to_upstream = ada.post(&page, &[]).await;
    bob.follow(to_upstream.clone()).await.expect(403, "another browser");

    // Bob signs in at her browser while the upstream's page is open.
    let mut shared = ada.clone();
    shared.cookies.extend(bob.cookies.clone());
    shared.follow(to_upstream.clone()).await.expect(403, "expired");

    // The upstream's answer is brought to the provider's callback, and to another upstream's.
    let back = ada.send(to_upstream.location().as_str(), None).await.location();
    for path in ["/oauth/callback", "/oauth/link/crm"] {
        ada.clone()
            .open(&back.as_str().replace("/oauth/link/git", path))
            .await
            .expect(403, "expired");
    }
    // With the user's tag cut off, Bob links only for himself.
    link(&mut bob, url.split('?').next().unwrap()).await;
    assert_eq!(invitation(&client, "git").await, url);
}

#[tokio::test]
async fn a_client_that_can_open_urls_finishes_its_first_call() {
    let rig = Rig::start().await;
    for (name, revision, tool) in [
        ("ada", Revision::V2026_07_28, "git"),
        ("bob", Revision::V2026_07_28, "push"),
        ("eve", Revision::V2025_11_25, "push"),
    ] {
        let (browser, tokens) = rig.user(name).await;
        let client = rig.client(&tokens).revision(revision);
        let client = client.answer_with(move |_, params| {
            let (mut browser, url) = (browser.clone(), params["url"].as_str().unwrap().to_owned());
            tokio::spawn(async move { link(&mut browser, &url).await });
            Some(json!({ "action": "accept" }))
        });
        let client = client.connect().await.unwrap();
        assert_eq!(client.expect_text(tool, json!({})).await, name);
        rig.setup.upstream.state().tokens.clear();
        assert_eq!(client.expect_text(tool, json!({})).await, name);
    }
}

#[tokio::test]
async fn racing_calls_on_two_replicas_refresh_once() {
    let rig = Rig::start().await;
    let (_, tokens, first) = linked(&rig, "ada").await;
    let second = rig.setup.clone().start().await.client(&tokens).connect().await.unwrap();
    let race = async || {
        let calls =
            (0..20).flat_map(|_| [&first, &second]).map(|it| it.expect_text("git", json!({})));
        assert_eq!(join_all(calls).await, ["ada"; 40]);
        rig.setup.upstream.state().refreshes
    };
    assert_eq!(race().await, 0);
    rig.setup.upstream.state().tokens.retain(|token, _| token.contains("refresh"));
    assert_eq!(race().await, 1);
    skip(280).await;
    assert_eq!(race().await, 2);
}

#[tokio::test]
async fn an_outage_keeps_a_link_and_a_revoked_one_leaves_the_sign_in_alone() {
    let rig = Rig::start().await;
    let ((mut ada, tokens, _), upstream) = (linked(&rig, "ada").await, &rig.setup.upstream);
    let connect = async || rig.client(&tokens).connect().await.unwrap();
    upstream.state().failure = Some((502, json!({})));
    skip(280).await;
    assert_eq!(connect().await.expect_text("git", json!({})).await, "ada");
    skip(30).await;
    assert!(connect().await.expect_error("git", json!({})).await.contains("Try again later"));
    upstream.state().failure = None;
    skip(2).await;
    let client = connect().await;
    assert_eq!(client.expect_text("git", json!({})).await, "ada");

    upstream.state().tokens.clear();
    let url = invitation(&client, "git").await;
    assert!(rig.sign_in.users().list().await.unwrap()[0].links.is_empty());
    link(&mut ada, &url).await;
    assert_eq!(client.expect_text("git", json!({})).await, "ada");
}

#[tokio::test]
async fn a_key_is_pasted_on_the_page_and_replaced_there() {
    let rig = Rig::start().await;
    let (mut ada, tokens) = rig.user("ada").await;
    let client = rig.client(&tokens).connect().await.unwrap();
    for key in ["first-key", "second-key"] {
        rig.setup.upstream.state().tokens = [(key.into(), "ada".into())].into();
        let page = ada.open(&invitation(&client, "crm").await).await;
        page.expect(200, "See Settings.");
        ada.submit(&page, &[("key", "two\nlines")]).await.expect(400, "not a key");
        ada.submit(&page, &[("key", &format!(" {key}\r\n"))]).await.expect(200, "is linked");
        assert_eq!(client.expect_text("crm", json!({})).await, "ada");
        assert!(!ada.open(&rig.url("/account")).await.text.contains(key));
    }
}

#[tokio::test]
async fn unlinking_revokes_and_a_link_does_not_follow_its_source_elsewhere() {
    let rig = Rig::start().await;
    let (mut ada, tokens, client) = linked(&rig, "ada").await;
    let moved = Setup { upstream: Issuer::start().await, ..rig.setup.clone() };
    let error = moved
        .start()
        .await
        .client(&tokens)
        .connect()
        .await
        .unwrap()
        .expect_error("git", json!({}))
        .await;
    assert!(error.contains("is not linked"), "{error}");

    let page = ada.open(&rig.url("/account")).await;
    ada.submit(&page, &[("unlink", page.field("unlink"))]).await.expect(200, "Link git");
    assert_eq!(rig.setup.upstream.state().revoked, ["upstream-refresh-1"]);
    assert!(invitation(&client, "git").await.contains("/account/link/git"));
}

#[tokio::test]
async fn an_approval_is_its_users_alone_and_covers_one_call() {
    let rig = Rig::start().await;
    let ((mut ada, tokens), (mut bob, _)) = (rig.user("ada").await, rig.user("bob").await);
    let client = rig.client(&tokens).connect().await.unwrap();
    let ask = |text: &str| client.expect_text("approval", json!({ "text": text }));
    let url = ask("delete <all>").await;
    bob.open(&url).await.expect(404, "another user's");
    let page = ada.open(&url).await;
    page.expect(200, "delete &lt;all&gt;");
    assert_eq!(ask("delete <all>").await, url);
    ada.submit(&page, &[("decision", "approve")]).await.expect(200, "Approved");
    assert!(ask("delete <more>").await.starts_with("http"));
    let answers = join_all((0..8).map(|_| ask("delete <all>"))).await;
    assert_eq!(answers.iter().filter(|answer| *answer == "Approved").count(), 1);
    ada.submit(&page, &[("decision", "deny")]).await.expect(200, "Denied");
    assert_eq!(ask("delete <all>").await, "Declined");
}

#[tokio::test]
async fn a_refresh_that_outlasts_one_lease_is_still_made_once() {
    let rig = Rig::start().await;
    let (_, tokens, first) = linked(&rig, "ada").await;
    let second = rig.setup.clone().start().await.client(&tokens).connect().await.unwrap();
    rig.setup.upstream.state().tokens.retain(|token, _| token.contains("refresh"));
    rig.setup.upstream.state().refresh_delay = Duration::from_secs(14);
    let calls = join_all([&first, &second].map(|client| client.expect_text("git", json!({}))));
    let hurry = async {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            if rig.setup.upstream.state().refreshes > 0 {
                skip(1).await;
            }
        }
    };
    tokio::select! {
        users = calls => assert_eq!(users, ["ada"; 2]),
        () = hurry => {}
    }
    assert_eq!(rig.setup.upstream.state().refreshes, 1);
}
