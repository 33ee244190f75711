//! Who may use what, on every way in.

use crate::support::*;

fn gated() -> Server {
    let mut server = Server::new("s")
        .tool(Tool::new("open", || "open"))
        .tool(
            Tool::new("admin", |caller: Identity| caller.subject().to_owned())
                .scope("write")
                .scope("admin"),
        )
        .tool(Tool::new("staff", || "staff").role("staff").permission("pay"))
        .prompt(
            Prompt::new("p", |x: String| x).args([Arg::new("x").one_of(["secret"])]).scope("admin"),
        )
        .resource(Resource::new("notes://secret", || "secret").scope("admin"))
        .resource(Resource::new("notes://{id}", |id: String| id).args(["id"]))
        .method(sluicegate::Method::new("acme/raw", || ()).scope("admin"))
        .scope_includes("root", "owner")
        .scope_includes("owner", "admin")
        .authenticate(Trusting);
    server.handle();
    server
}

#[tokio::test]
async fn a_gate_holds_on_every_way_in() {
    let server = endpoint(gated().allow_anonymous());
    let completion = json!({ "ref": { "type": "ref/prompt", "name": "p" }, "argument": { "name": "x", "value": "" } });
    for era in ERAS {
        let subscription = match era {
            LEGACY => ("resources/subscribe", json!({ "uri": "notes://secret" })),
            _ => (
                "subscriptions/listen",
                json!({ "notifications": { "resourceSubscriptions": ["notes://secret"] } }),
            ),
        };
        let ways = [
            ("tools/call", json!({ "name": "admin" })),
            ("prompts/get", json!({ "name": "p", "arguments": { "x": "secret" } })),
            ("resources/read", json!({ "uri": "notes://secret" })),
            ("resources/read", json!({ "uri": "notes://s%65cret" })),
            ("completion/complete", completion.clone()),
            ("acme/raw", json!({})),
        ];
        for (caller, status) in [(server.clone(), 401), (bearing(&server, "ann.read"), 403)] {
            let client = client_of(&caller, era).await;
            for (method, params) in ways.iter().chain([&subscription]) {
                assert_eq!(
                    client.request(method, params.clone()).await.unwrap_err().status(),
                    Some(status),
                    "{method}"
                );
            }
            assert_eq!(client.expect_text("open", json!({})).await, "open");
        }
        let client = client_of(&bearing(&server, "ann.write.root"), era).await;
        for (method, params) in ways {
            client.request(method, params).await.unwrap();
        }
    }
    let (status, responses) = post(
        &bearing(&server, "ann"),
        json!([call(1, "open", json!({})), call(2, "admin", json!({}))]),
    )
    .await;
    assert_eq!(
        (status, text_of(&responses[0]), &responses[1]["error"]["data"]["httpStatus"]),
        (200, "open", &json!(403))
    );
}

#[tokio::test]
async fn one_challenge_names_the_scopes_needed_and_those_held() {
    let server = endpoint(gated().sign_in_scope("profile"));
    let mut reply = bearing(&server, "ann.read").post(call(9, "admin", json!({}))).await.unwrap();
    assert_eq!(
        reply.header("www-authenticate"),
        Some(r#"Bearer error="insufficient_scope", scope="admin profile read write""#)
    );
    let response = reply.response().await.unwrap();
    assert_eq!((reply.status, &response["id"]), (403, &json!(9)));
    assert_has(response["error"]["message"].as_str().unwrap(), "write admin");

    let greeting = server
        .post(request(1, "initialize", json!({ "protocolVersion": "2025-11-25" })))
        .await
        .unwrap();
    assert_eq!(
        (greeting.status, greeting.header("www-authenticate")),
        (401, Some(r#"Bearer scope="profile""#))
    );
    for (token, status) in [("ann.staff", 403), ("ann.pay", 403), ("ann.staff.pay", 200)] {
        let reply = bearing(&server, token).post(call(1, "staff", json!({}))).await.unwrap();
        assert_eq!((reply.status, reply.header("www-authenticate")), (status, None));
    }
}

#[tokio::test]
async fn hiding_is_a_separate_choice_and_never_public() {
    for (server, token, names) in [
        (gated(), "ann", &["open", "admin", "staff"][..]),
        (gated().hide_gated(), "ann", &["open"]),
        (gated().hide_gated(), "ann.staff.pay", &["open", "staff"]),
    ] {
        let client = client_of(&bearing(&endpoint(server), token), MODERN).await;
        assert_eq!(client.tools().await.unwrap().names(), names);
        assert_eq!(client.request("tools/list", json!({})).await.unwrap()["cacheScope"], "private");
    }
    let anonymous = connect(gated().hide_gated().allow_anonymous()).await;
    assert_eq!(anonymous.request("tools/list", json!({})).await.unwrap()["cacheScope"], "private");
}

#[tokio::test]
async fn a_session_follows_its_subject_and_not_a_token() {
    let server = endpoint(gated());
    let session = client_of(&bearing(&server, "ann"), LEGACY).await.endpoint().unwrap();
    let admin = call(1, "admin", json!({}));
    assert_eq!(post(&bearing(&session, "expired"), &admin).await.0, 401);
    assert_eq!(text_of(&post(&bearing(&session, "ann.write.admin"), &admin).await.1), "ann");
    let stranger = bearing(&session, "bob.write.admin");
    assert_eq!(
        post(&stranger, &admin).await,
        post(&stranger.clone().header("mcp-session-id", "none"), &admin).await
    );
    assert_eq!(stranger.send(http::Method::DELETE, "").await.unwrap().status, 404);
}

#[tokio::test]
async fn where_sign_in_is_optional_a_session_survives_it_and_an_anonymous_get_is_405() {
    let session = client_of(&endpoint(gated().allow_anonymous()), LEGACY).await.endpoint().unwrap();
    assert_eq!(session.get().await.unwrap().status, 405);
    let admin = call(1, "admin", json!({}));
    assert_eq!(post(&session, &admin).await.0, 401);
    assert_eq!(post(&bearing(&session, "ann.write.admin"), &admin).await.0, 200);
    assert_eq!(post(&bearing(&session, "bob.write.admin"), &admin).await.0, 404);
}

#[tokio::test]
async fn on_stdio_a_gate_refuses_by_default() {
    let client = Client::spawn(fixture(&["gated"])).connect().await.unwrap();
    assert_has(
        client.call("echo", json!({ "text": "" })).await.unwrap_err().message(),
        "signed-in",
    );
}

#[tokio::test]
async fn a_static_token_is_checked_and_then_hidden_from_handlers() {
    let token = sluicegate::auth::StaticToken::new("sixteen-or-more-characters".into()).unwrap();
    let tool = Tool::new("t", |context: Context| {
        context.http_request().is_some_and(|head| head.headers.contains_key("authorization"))
    });
    let server = endpoint(Server::new("s").tool(tool).authenticate(token));
    assert_eq!(
        text_of(
            &post(&bearing(&server, "sixteen-or-more-characters"), call(1, "t", json!({}))).await.1
        ),
        "false"
    );
    assert_eq!(
        post(&bearing(&server, "sixteen-or-more-character"), call(1, "t", json!({}))).await.0,
        401
    );
    assert!(sluicegate::auth::StaticToken::new("short".into()).is_err());
}

#[tokio::test]
async fn the_first_challenge_asks_for_the_scopes_that_everything_needs() {
    let server = endpoint(plain().authenticate(Trusting).require_scope("mail"));
    let reply = server.post(request(1, "ping", json!({}))).await.unwrap();
    assert_eq!(reply.header("www-authenticate"), Some(r#"Bearer scope="mail""#));
}

#[tokio::test]
async fn an_observer_sees_handshakes_and_refusals() {
    struct Log(std::sync::mpsc::Sender<String>);
    impl sluicegate::Observer for Log {
        fn begin(&self, request: &sluicegate::Observed<'_>) -> sluicegate::Observation {
            let (log, method) = (self.0.clone(), request.method.to_owned());
            sluicegate::Observation {
                span: tracing::Span::none(),
                upstream_headers: Default::default(),
                end: Box::new(move |outcome, _| log.send(format!("{method} {outcome}")).unwrap()),
            }
        }
    }
    let (log, lines) = std::sync::mpsc::channel();
    let server = endpoint(plain().authenticate(Trusting).observe(Log(log)));
    let hello = request(1, "initialize", json!({ "protocolVersion": "2025-11-25" }));
    let foreign = bearing(&server, "ann").header("origin", "https://evil.test");
    for sender in [bearing(&server, "ann"), bearing(&server, "expired"), foreign] {
        sender.post(&hello).await.unwrap();
    }
    assert_eq!(
        Vec::from_iter(lines.try_iter()),
        ["initialize ok", "unknown rejected", "unknown rejected"]
    );
}
