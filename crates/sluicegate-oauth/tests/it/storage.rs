//! What outlasts a restart, and what the operator does to it.

use crate::rig::*;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use sluicegate::store::Table;
use sluicegate_oauth::Users;
use sluicegate_test::{ErrorKind, Revision};

#[tokio::test]
async fn with_no_setting_a_restart_keeps_everything_and_the_files_hold_no_secret() {
    let (folder, mut setup) = (tempfile::tempdir().unwrap(), Setup::new().await);
    let state = folder.path().join("state");
    (setup.store, setup.keys, setup.settings.state_dir) = (None, None, Some(state.clone()));
    let rig = setup.start().await;
    let (mut ada, tokens) = rig.user("ada").await;
    let page = ada.open(&rig.url("/account/link/git")).await;
    ada.submit(&page, &[]).await.expect(200, "is linked");

    let restarted = rig.setup.clone().start().await;
    let tokens = ok(restarted.refresh(&tokens, &[]).await);
    let client = restarted.client(&tokens).connect().await.unwrap();
    assert_eq!(client.expect_text("git", json!({})).await, "ada");
    for file in std::fs::read_dir(&state).unwrap() {
        let path = file.unwrap().path();
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        assert!(!text.contains("upstream-") && !text.contains("example.test"));
    }
    std::fs::remove_file(state.join("sign-in.key")).unwrap();
    let error = Users::open(Some(&state), None, None).await.err().unwrap();
    assert!(error.to_string().contains("sign-in.key is missing"), "{error}");
}

#[tokio::test]
async fn after_reencrypting_the_old_key_can_go() {
    let rig = Rig::start().await;
    let (_, tokens) = rig.user("ada").await;
    let with = |letters| Setup { keys: Some(keys(letters)), ..rig.setup.clone() }.start();
    let rotated = with("b").await;
    // A missing key is the operator's mistake, and ends nobody's grant.
    assert_eq!(rotated.refresh(&tokens, &[]).await.0, 503);
    assert_eq!(rotated.sign_in.users().reencrypt().await.unwrap().unreadable, 1);
    let done = with("ba").await.sign_in.users().reencrypt().await.unwrap();
    assert_eq!((done.records, done.unreadable), (1, 0));
    assert!(rotated.whoami(&ok(rotated.refresh(&tokens, &[]).await)).await.is_ok());
}

#[tokio::test]
async fn a_user_who_is_cut_off_stays_out_until_restored() {
    let rig = Rig::start().await;
    let ((mut ada, hers), (_, his)) = (rig.user("ada").await, rig.user("bob").await);
    let page = ada.open(&rig.url("/account/link/crm")).await;
    ada.submit(&page, &[("key", "key")]).await.expect(200, "is linked");
    assert!(rig.whoami(&hers).await.is_ok());

    let operator = Users::open(None, rig.setup.store.clone(), Some(keys("a"))).await.unwrap();
    assert!(operator.cut_off("eve").await.is_err());
    let cut = operator.cut_off("Ada@example.test").await.unwrap();
    assert!(cut[0].is_cut_off && cut[0].links.is_empty() && cut[0].clients.is_empty());
    skip(2).await;
    assert_eq!(rig.whoami(&hers).await, Err(401));
    assert_eq!(refusal(rig.refresh(&hers, &[]).await), "400 invalid_grant");
    ada.submit(&page, &[("key", "key")]).await.expect(403, "expired");
    rig.approve(&mut ada, &[]).await.expect(403, "do not have access");
    assert!(rig.whoami(&his).await.is_ok());

    operator.restore("ada").await.unwrap();
    assert_eq!(rig.whoami(&hers).await, Err(401));
    assert!(rig.whoami(&rig.user("ada").await.1).await.is_ok());
}

#[tokio::test]
async fn a_subscription_outlasts_its_token_and_ends_with_its_grant() {
    const CHANGED: &str = "notifications/tools/list_changed";
    let mut setup = Setup::new().await;
    setup.settings.token_lifetime = Some(5);
    let rig = setup.start().await;
    let (_, tokens) = rig.user("ada").await;
    let newer = rig.client(&tokens).connect().await.unwrap();
    let mut subscription = newer.subscribe(&[]).await.unwrap();
    let older = rig.client(&tokens).revision(Revision::V2025_11_25).connect().await.unwrap();
    let mut stream = older.endpoint().unwrap().get().await.unwrap();

    skip(6).await;
    assert_eq!(rig.whoami(&tokens).await, Err(401));
    assert!(rig.handle.remove_tool("git"));
    assert_eq!(subscription.next().await.unwrap()["method"], CHANGED);
    assert_eq!(stream.message().await.unwrap().unwrap()["method"], CHANGED);

    rig.sign_in.users().cut_off("ada").await.unwrap();
    assert!(rig.handle.remove_tool("crm"));
    assert_eq!(subscription.next().await.unwrap_err().kind(), ErrorKind::Eof);
    assert_eq!(stream.message().await.unwrap(), None);
}

#[tokio::test]
async fn what_version_1_stored_and_issued_still_works() {
    let rig = Rig::start().await;
    let (server, Setup { provider, upstream, store, .. }) = (rig.url("/mcp"), &rig.setup);
    let digest = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(json.to_string()));
    let record = include_str!("version_1.json")
        .replace("SERVER", &server)
        .replace("PROVIDER", &provider.url)
        .replace("AUDIENCE", &digest(json!([upstream.url, null, null, null])));
    let key = digest(json!([server, provider.url, "ada"]));
    let stored = keys("a").encrypt(&format!("user {key}"), record.as_bytes());
    store.as_ref().unwrap().create(Table::new("user"), &key, stored.into(), None).await.unwrap();
    provider.state().tokens.insert("old-refresh".into(), "ada".into());
    upstream.state().tokens.insert("old-key".into(), "ada".into());

    let token = format!("sgr1_{key}.g.4.2-HUmpjIoShY5FVvtNWU8C_6mygKAT8cVDhBs8UkAtw");
    let tokens = ok(rig.refresh(&json!({ "refresh_token": token }), &[]).await);
    assert_eq!(
        rig.client(&tokens).connect().await.unwrap().expect_text("crm", json!({})).await,
        "ada"
    );
    let id =
        "sg1.eyJuYW1lIjoiT2xkIiwidXJpcyI6WyJodHRwOi8vbG9jYWxob3N0L2NhbGxiYWNrIl0sInNhbHQiOiJzIn0";
    Browser::default().open(&rig.authorize_url(&[("client_id", id)])).await.expect(200, "Old");
}
