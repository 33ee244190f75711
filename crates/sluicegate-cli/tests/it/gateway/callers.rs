//! Credentials go only where they are named, and no caller sees what is another's.

use super::rig::*;
use sluicegate_client::Level;
use std::sync::{Arc, Mutex};

async fn caller(gateway: &Gateway, token: &str) -> Client {
    Client::http(&gateway.url)
        .header("x-token", token)
        .header("authorization", "Bearer mine")
        .connect()
        .await
        .unwrap()
}

#[tokio::test]
async fn headers_are_built_anew_for_each_source() {
    let show = || {
        showing(|request| {
            Ok(["mcp-protocol-version", "authorization", "x-token"]
                .map(|name| header(request, name))
                .join("|"))
        })
    };
    let (plain, own, passed) = (show().await, show().await, show().await);
    let gateway = Gateway::of(&format!(
        "[sources]\nplain = {{ url = {:?} }}\nown = {{ url = {:?}, bearer = 'ours' }}\npassed = {{ url = {:?}, forward_header = ['bearer=x-token'] }}",
        plain.url(), own.url(), passed.url()
    ))
    .await;
    let client = caller(&gateway, "t1").await;
    assert_eq!(text(&client, "plain_show", json!({})).await, "2025-11-25||");
    assert_eq!(text(&client, "own_show", json!({})).await, "2025-11-25|Bearer ours|");
    assert_eq!(text(&client, "passed_show", json!({})).await, "2025-11-25|Bearer t1|");

    let stranger = gateway.client(NEW).await;
    assert_eq!(tool_names(&stranger).await, ["own_show", "plain_show"]);
    assert_eq!(stranger.call("passed_show", json!({})).await.unwrap_err().status(), Some(401));
}

#[tokio::test]
async fn only_a_refusal_of_the_callers_own_credential_is_a_status() {
    let server = showing(|request| Err(header(request, "x-token").parse().unwrap())).await;
    let url = server.url();
    let toml = format!(
        "[sources]\nown = {{ url = {url:?}, headers.x-token = '401' }}\npassed = {{ url = {url:?}, forward_header = ['x-token'] }}"
    );
    let gateway = Gateway::of(&toml).await;
    for status in [401, 403] {
        let client = caller(&gateway, &status.to_string()).await;
        assert_eq!(client.call("passed_show", json!({})).await.unwrap_err().status(), Some(status));
        assert_has(
            &client.call("own_show", json!({})).await.unwrap().text(),
            &["the gateway's own credential"],
        );
    }
}

#[tokio::test]
async fn callers_share_neither_a_session_nor_a_list() {
    let server = older_server(|message, request| match message["method"].as_str() {
        Some("tools/list") => Ok(json!({ "tools": [reading_tool("show"), reading_tool(&format!("of_{}", header(request, "x-token")))] }).to_string()),
        _ => Ok(json!({ "content": [{ "type": "text", "text": header(request, "mcp-session-id") }] }).to_string()),
    })
    .await;
    let gateway = Gateway::of(&format!(
        "sources.s = {{ url = {:?}, forward_header = ['x-token'] }}",
        server.url()
    ))
    .await;
    let (one, two) = (caller(&gateway, "one").await, caller(&gateway, "two").await);
    assert_eq!(tool_names(&one).await, ["s_show", "s_of_one"]);
    assert_eq!(tool_names(&two).await, ["s_show", "s_of_two"]);
    assert!(two.call("s_of_one", json!({})).await.is_err());

    // With no credential to tell them by, older clients are still told apart by their own sessions.
    let open = Gateway::of(&format!("sources.s.url = {:?}", server.url())).await;
    for (one, two) in [(one, two), (open.client(OLD).await, open.client(OLD).await)] {
        let session = text(&one, "s_show", json!({})).await;
        assert_ne!(text(&two, "s_show", json!({})).await, session);
        assert_eq!(text(&one, "s_show", json!({})).await, session);
    }
}

#[tokio::test]
async fn calls_with_the_same_id_do_not_cross_on_a_shared_process() {
    for era in [NEW, OLD] {
        let gateway = Gateway::of(&source("s", era, "")).await;
        let mut calls = tokio::task::JoinSet::new();
        for label in (0..8).map(|caller| format!("caller {caller}")) {
            let client = gateway.client(OLD).await;
            calls.spawn(async move {
                let seen = Arc::new(Mutex::new(Vec::new()));
                let (progress, logs) = (seen.clone(), seen.clone());
                let call = client
                    .call("s_work", json!({ "label": label }))
                    .on_progress(move |it| progress.lock().unwrap().push(it.message.unwrap()))
                    .on_log(Level::Info, move |it| {
                        logs.lock().unwrap().push(it.data.parse().unwrap())
                    });
                assert_eq!(call.await.unwrap().text(), label);
                let seen = seen.lock().unwrap();
                assert!(seen.len() >= 2 && seen.iter().all(|it| *it == label), "{label}: {seen:?}");
            });
        }
        calls.join_all().await;
    }
}

#[tokio::test]
async fn a_question_that_could_be_anothers_is_shown_to_nobody() {
    let gateway = Gateway::of(&source("s", OLD, "")).await;
    let asked = Arc::new(Mutex::new(Vec::new()));
    let connect = async |name: &'static str| {
        let asked = asked.clone();
        let client = Client::http(&gateway.url).revision(OLD).on_question(move |question| {
            asked.lock().unwrap().push(name);
            std::future::ready(Ok(question.accept(json!({}))))
        });
        client.connect().await.unwrap()
    };
    let (one, two) = (connect("one").await, connect("two").await);
    let _hanging = tokio::spawn(one.call("s_hang", json!({})).into_future());
    eventually(async || text(&one, "s_count", json!({ "name": "hanging" })).await == "1").await;
    assert_eq!(text(&one, "s_ask", json!({})).await, "true true");
    assert_has(&two.call("s_ask", json!({})).await.unwrap().text(), &["per_caller"]);
    assert_eq!(*asked.lock().unwrap(), ["one", "one"]);
}

#[tokio::test]
async fn a_lone_call_is_not_asked_once_another_caller_has_used_the_process() {
    for (settings, expected) in [("", "per_caller"), ("per_caller = true", "true true")] {
        let gateway = Gateway::of(&source("s", OLD, settings)).await;
        text(&caller(&gateway, "one").await, "s_pid", json!({})).await;
        let other = Client::http(&gateway.url).header("authorization", "Bearer another");
        let other =
            other.on_question(|question| std::future::ready(Ok(question.accept(json!({})))));
        let result = other.connect().await.unwrap().call("s_ask", json!({})).await.unwrap();
        assert_has(&result.text(), &[expected]);
    }
}

#[tokio::test]
async fn a_command_is_shown_the_roots_of_http_callers_only_if_the_operator_says_so() {
    for era in [NEW, OLD] {
        let gateway =
            Gateway::of(&(source("open", era, "roots = true") + &source("shut", era, ""))).await;
        let client = Client::http(&gateway.url).capability("roots", json!({}));
        let roots = json!({ "roots": [{ "uri": "file:///srv" }] });
        let client = client.on_question(move |_| std::future::ready(Ok((&roots).into())));
        let client = client.connect().await.unwrap();
        assert_eq!(text(&client, "open_roots", json!({})).await, "file:///srv");
        let refusal = client.call("shut_roots", json!({})).await.unwrap_err();
        assert_has(refusal.message(), &["roots"]);
    }
}

#[tokio::test]
async fn each_caller_has_a_process_with_their_own_secret_until_it_is_idle() {
    let settings = "forward_header = ['env:TOKEN=x-token']\nmax_callers = 2";
    let gateway = Gateway::of(
        &(source("s", NEW, settings)
            + &source("brief", NEW, "per_caller = true\nidle_timeout = 1")),
    )
    .await;
    let mut processes = Vec::new();
    for token in ["one", "two", "three"] {
        let client = caller(&gateway, token).await;
        assert_eq!(text(&client, "s_env", json!({ "name": "TOKEN" })).await, token);
        processes.push(text(&client, "s_pid", json!({})).await);
    }
    eventually(async || !is_running(&processes[0])).await;
    assert!(is_running(&processes[1]) && is_running(&processes[2]));
    assert_eq!(gateway.status("s").await["callers"], 2);

    let brief = text(&caller(&gateway, "one").await, "brief_pid", json!({})).await;
    eventually(async || !is_running(&brief)).await;
}

#[tokio::test]
async fn an_update_in_a_callers_own_process_reaches_only_them_and_outlasts_a_reload() {
    let settings =
        |more| source("s", NEW, &format!("forward_header = ['env:TOKEN=x-token']\n{more}"));
    let gateway = Gateway::of(&settings("")).await;
    let (ada, bob) = (caller(&gateway, "ada").await, caller(&gateway, "bob").await);
    let filter = || Filter::default().resource("notes://7").resource("ui://panel");
    let (mut of_ada, mut of_bob) =
        (ada.subscribe(filter()).await.unwrap(), bob.subscribe(filter()).await.unwrap());
    let next = async |updates: &mut sluicegate_client::Subscription| {
        let update = tokio::time::timeout(Duration::from_secs(30), updates.next()).await;
        update.unwrap().unwrap().unwrap().params.to_string()
    };
    text(&ada, "s_touch", json!({ "uri": "notes://7" })).await;
    assert_has(&next(&mut of_ada).await, &["notes://7"]);
    // Had Bob been told of Ada's, that would come first.
    text(&bob, "s_touch", json!({ "uri": "ui://panel" })).await;
    assert_has(&next(&mut of_bob).await, &["ui://panel"]);

    // Once the new process is watched, each resource is announced, in case it changed meanwhile.
    gateway.rewrite(&settings("max_callers = 5"));
    next(&mut of_ada).await;
    next(&mut of_ada).await;
    text(&ada, "s_touch", json!({ "uri": "notes://7" })).await;
    assert_has(&next(&mut of_ada).await, &["notes://7"]);
}

#[tokio::test]
async fn a_credential_that_a_source_quotes_is_not_logged() {
    let server = sluicegate_test::MockUpstream::with(|request: &sluicegate_test::wiremock::Request| {
        let error = json!({ "code": -32000, "message": format!("bad key {}", header(request, "authorization")) });
        let id = request.body_json::<Value>().unwrap_or_default()["id"].clone();
        ResponseTemplate::new(200).set_body_json(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
    })
    .await;
    let gateway = Gateway::of(&format!(
        "sources.s = {{ url = {:?}, bearer = 'secret-12345678' }}",
        server.url()
    ))
    .await;
    assert_has(&gateway.process.stderr_line("bad key").await.unwrap(), &["Bearer [credential]"]);
}

#[tokio::test]
async fn what_a_command_prints_is_masked_and_shown_only_to_those_who_may_use_it() {
    let command = json!(["sh", "-c", "echo refused $KEY >&2"]);
    let gateway = Gateway::of(&format!(
        "[sources.s]\ncommand = {command}\nenv.KEY = 'secret-12345678'\nread = ['role:staff']"
    ))
    .await;
    gateway.process.stderr_line("s: refused [credential]").await.unwrap();
    eventually(async || gateway.status("s").await["lastError"] == "see the gateway's log").await;
    assert!(!gateway.process.stderr().contains("12345678"));
}
