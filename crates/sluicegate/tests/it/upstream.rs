//! Credentials on their way upstream, and refusals on their way back.

use crate::support::*;
use sluicegate::upstream::{Credential, Place};
use sluicegate::{Forwarded, Rejection, Secret};
use sluicegate_test::Tripwire;
use sluicegate_test::wiremock::{Request, ResponseTemplate};

fn origin(upstream: &MockUpstream) -> Origin {
    Origin::new("the vault", &upstream.url()).unwrap()
}

fn serve(origin: Origin) -> Server {
    let fetch = async |name: Option<String>, vault: Upstream| {
        let name = name.unwrap_or("a".into());
        vault.get(["items", &name]).query("q", &name).send().await?.text().await
    };
    let late = async |context: Context, vault: Upstream| {
        context.progress(1, 2);
        tokio::time::sleep(Duration::from_millis(20)).await;
        vault.get(["refused"]).send().await?.text().await
    };
    let write = async |vault: Upstream| {
        vault.post(["written"]).send().await?;
        vault.get(["refused"]).send().await?.text().await
    };
    let server =
        Server::new("test").upstream(origin).tool(Tool::new("fetch", fetch).args(["name"]));
    server.tool(Tool::new("late", late)).tool(Tool::new("write", write))
}

async fn caller(server: Server) -> Client {
    client_of(&bearing(&endpoint(server), "the-callers-token"), MODERN).await
}

async fn forwarding_to(reply: ResponseTemplate) -> (Client, MockUpstream) {
    let upstream = MockUpstream::with(reply).await;
    (caller(serve(origin(&upstream).forward("authorization"))).await, upstream)
}

#[tokio::test]
async fn a_refusal_of_the_callers_credential_is_the_status() {
    for (status, era) in [401, 403].into_iter().flat_map(|status| ERAS.map(|era| (status, era))) {
        let upstream = MockUpstream::answering(status, json!({})).await;
        let endpoint = endpoint(serve(origin(&upstream).forward("authorization")));
        let client = client_of(&bearing(&endpoint, "caller"), era).await;
        for _ in 0..3 {
            let error = client.call("fetch", json!({})).await.unwrap_err();
            assert_eq!(
                (error.status(), error.rejection().unwrap().upstream()),
                (Some(status), "the vault")
            );
            assert_eq!(
                error.challenge().is_some_and(|challenge| challenge.contains("invalid_token")),
                status == 401
            );
        }
        assert_eq!(upstream.received().await[0].headers["authorization"], "Bearer caller");
    }
}

#[tokio::test]
async fn a_caller_with_no_credential_is_refused_before_anything_is_sent() {
    let upstream = MockUpstream::answering(200, json!({})).await;
    let endpoint = endpoint(serve(origin(&upstream).forward("authorization")));
    assert_eq!(post(&endpoint, call(1, "fetch", json!({}))).await.0, 401);
    assert!(upstream.received().await.is_empty());
}

#[tokio::test]
async fn other_failures_are_tool_errors_with_their_hints() {
    let limited = |status| ResponseTemplate::new(status).insert_header("retry-after", "7");
    let cases = [
        (limited(429), "7 seconds"),
        (limited(403), "7 seconds"),
        (ResponseTemplate::new(422).set_body_string("no title for the-callers-token"), "no title"),
        (ResponseTemplate::new(500).set_body_string("at main.go:12"), "500"),
    ];
    for (reply, hint) in cases {
        let (client, _upstream) = forwarding_to(reply).await;
        let said = client.expect_error("fetch", json!({})).await;
        assert_has(&said, hint);
        assert!(!said.contains("the-callers-token") && !said.contains("main.go"), "{said}");
    }
}

#[tokio::test]
async fn odd_upstreams_and_odd_clients_have_their_settings() {
    let odd = MockUpstream::answering(200, json!({ "error": "invalid_auth" })).await;
    let classified = origin(&odd).forward("authorization").classify(|_, _, body| {
        String::from_utf8_lossy(body)
            .contains("invalid_auth")
            .then_some(http::StatusCode::UNAUTHORIZED)
    });
    assert_eq!(
        caller(serve(classified)).await.call("fetch", json!({})).await.unwrap_err().status(),
        Some(401)
    );

    let forbidding = MockUpstream::answering(403, json!({})).await;
    let client =
        caller(serve(origin(&forbidding).forward("authorization").forbidden_as_tool_error())).await;
    assert_has(&client.expect_error("fetch", json!({})).await, "403");
}

#[tokio::test]
async fn the_servers_own_credential_is_reread_once_and_never_a_401() {
    let upstream = MockUpstream::with(|request: &Request| {
        ResponseTemplate::new(if request.headers["authorization"] == "Bearer new" {
            200
        } else {
            401
        })
    })
    .await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "old\n").unwrap();
    let client = caller(serve(
        origin(&upstream).credential(Place::Bearer, Credential::from_file(file.path()).unwrap()),
    ))
    .await;
    assert_has(&client.expect_error("fetch", json!({})).await, "own credential");
    std::fs::write(&file, "\u{feff}new\r\n").unwrap();
    client.expect_text("fetch", json!({})).await;
    assert_eq!(upstream.received().await.last().unwrap().headers["authorization"], "Bearer new");
}

#[tokio::test]
async fn a_refusal_after_output_or_a_write_is_reported_in_the_result() {
    let upstream = MockUpstream::with(|request: &Request| {
        ResponseTemplate::new(if request.url.path() == "/written" { 201 } else { 401 })
    })
    .await;
    let endpoint = bearing(&endpoint(serve(origin(&upstream).forward("authorization"))), "caller");
    for tool in ["late", "write"] {
        let (status, response) = post(&endpoint, call(1, tool, json!({}))).await;
        assert_eq!((status, &response["result"]["isError"]), (200, &json!(true)), "{tool}");
        assert_has(
            &response["result"]["_meta"]["mcp/www_authenticate"].to_string(),
            "invalid_token",
        );
        assert_eq!(Rejection::from_response(&response).unwrap().status(), 401);
    }
}

#[tokio::test]
async fn only_named_headers_go_upstream_and_callers_share_nothing() {
    let upstream =
        MockUpstream::with(ResponseTemplate::new(200).insert_header("set-cookie", "tenant=1"))
            .await;
    let origin = origin(&upstream)
        .credential(Place::Bearer, Secret::from("svc".to_owned()))
        .pass("x-tenant");
    assert!(!format!("{origin:?}").contains("svc"));
    let endpoint = bearing(&endpoint(serve(origin)), "caller");
    for tenant in ["1", "2"] {
        let endpoint = endpoint.clone().header("x-tenant", tenant).header("cookie", "a=b");
        post(
            &endpoint.header("x-forwarded-for", "x").header("x-http-method-override", "DELETE"),
            call(1, "fetch", json!({})),
        )
        .await;
    }
    let seen = &upstream.received().await[1].headers;
    assert_eq!([&seen["authorization"], &seen["x-tenant"]], ["Bearer svc", "2"]);
    assert!(
        !["cookie", "x-forwarded-for", "x-http-method-override"]
            .iter()
            .any(|name| seen.contains_key(*name)),
        "{seen:?}"
    );
}

#[tokio::test]
async fn an_argument_cannot_leave_its_place() {
    let (client, upstream) = forwarding_to(ResponseTemplate::new(200)).await;
    for name in ["..", ".", "", "a/b", "a\\b"] {
        client.expect_error("fetch", json!({ "name": name })).await;
    }
    client.expect_text("fetch", json!({ "name": "a?c&d#" })).await;
    let [request] = &upstream.received().await[..] else { panic!("one request should arrive") };
    assert_eq!(
        (request.url.path(), request.url.query()),
        ("/items/a%3Fc%26d%23", Some("q=a%3Fc%26d%23"))
    );
}

#[tokio::test]
async fn another_origins_refusal_is_not_the_callers() {
    let other = MockUpstream::answering(401, json!({})).await;
    let upstream =
        MockUpstream::with(ResponseTemplate::new(302).insert_header("location", other.url())).await;
    let server = serve(origin(&upstream).forward("authorization"))
        .egress(|settings| settings.allow_origin(other.url()));
    assert_has(&caller(server).await.expect_error("fetch", json!({})).await, "401");
    assert!(!other.received().await[0].headers.contains_key("authorization"));
}

#[tokio::test]
async fn on_stdio_the_environment_stands_in_for_headers_and_names_no_proxy() {
    let (upstream, proxy) =
        (MockUpstream::answering(401, json!({})).await, Tripwire::new().unwrap());
    let mut command = fixture(&["forwarding", &upstream.url()]);
    command.env("SLUICEGATE_HEADER_AUTHORIZATION", "Bearer marked");
    command.envs(
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY"]
            .map(|name| (name, format!("http://{}", proxy.address()))),
    );
    let client = Client::spawn(command).connect().await.unwrap();
    let error = client.call("fetch", json!({})).await.unwrap_err();
    assert_eq!(error.rejection().unwrap().status(), 401);
    assert_has(error.message(), "the vault refused");
    assert_eq!(upstream.received().await[0].headers["authorization"], "Bearer marked");
    assert_eq!(proxy.connections(), 0);
    assert!(!client.process().unwrap().stderr().contains("marked"));
}

#[tokio::test]
async fn a_tool_with_its_own_client_reads_only_what_is_forwarded() {
    let read = |header: String, forwarded: Forwarded| {
        forwarded.get(&header).map_or("none".into(), |value| value.expose().to_owned())
    };
    let server =
        Server::new("test").forward("x-password").tool(Tool::new("read", read).args(["header"]));
    let client =
        client_of(&endpoint(server).header("x-password", "p").header("x-other", "o"), MODERN).await;
    assert_eq!(client.expect_text("read", json!({ "header": "x-password" })).await, "p");
    assert_eq!(client.expect_text("read", json!({ "header": "x-other" })).await, "none");
}

#[tokio::test]
async fn a_basic_credential_is_masked_in_every_form() {
    let echo = "Basic c3ZjOmEgbG9uZyB3b3Jk, svc:a long word, a long word";
    let upstream = MockUpstream::with(ResponseTemplate::new(400).set_body_string(echo)).await;
    let origin = origin(&upstream).credential(Place::Basic, Secret::from("svc:a long word"));
    let said = caller(serve(origin)).await.expect_error("fetch", json!({})).await;
    assert_has(&said, "Basic [credential], [credential], [credential]");
    assert!(
        echo.starts_with(upstream.received().await[0].headers["authorization"].to_str().unwrap())
    );
}

#[tokio::test]
async fn a_query_credential_follows_redirects_within_its_origin() {
    let other = MockUpstream::answering(200, json!({})).await;
    let away = other.url();
    let upstream = MockUpstream::with(move |request: &Request| {
        let next = if request.url.path() == "/moved" { &away } else { "/moved?page=2&key=stale" };
        ResponseTemplate::new(301).insert_header("location", next)
    })
    .await;
    let server = serve(origin(&upstream).forward_to("authorization", Place::Query("key".into())));
    let client = caller(server.egress(|settings| settings.allow_origin(other.url()))).await;
    client.expect_text("fetch", json!({})).await;
    let received = [upstream.received().await, other.received().await].concat();
    assert_eq!(
        Vec::from_iter(received.iter().map(|request| request.url.query())),
        [Some("q=a&key=the-callers-token"), Some("page=2&key=the-callers-token"), None]
    );
}

/// A client whose tool `post` writes to a target under `/v1`, and reports the reply.
async fn poster(upstream: &MockUpstream, timeout: Duration) -> Client {
    let post = async |target: String, vault: Upstream| -> Result<String> {
        let reply = vault.request_encoded(http::Method::POST, &target).send().await?;
        let head =
            format!("{} {}", reply.status().as_u16(), reply.header("location").unwrap_or(""));
        Ok(head + &reply.text().await?)
    };
    let origin = Origin::new("the vault", &format!("{}/v1", upstream.url())).unwrap();
    let server =
        Server::new("test").upstream(origin).tool(Tool::new("post", post).args(["target"]));
    connect(server.egress(|settings| settings.timeout(timeout).max_bytes(100))).await
}

#[tokio::test]
async fn a_write_answered_with_303_succeeds_whatever_follows() {
    let refused = Tripwire::new().unwrap();
    let upstream = MockUpstream::with(|request: &Request| match request.url.path() {
        "/made" => ResponseTemplate::new(200).set_body_string("the item"),
        "/down" => ResponseTemplate::new(503),
        _ => ResponseTemplate::new(303).insert_header("location", request.url.query().unwrap()),
    })
    .await;
    let client = poster(&upstream, Duration::from_secs(30)).await;
    assert_eq!(client.expect_text("post", json!({ "target": "?/made" })).await, "200 the item");
    for next in ["/down", &format!("http://{}/", refused.address()), "http://:"] {
        let said = client.expect_text("post", json!({ "target": format!("?{next}") })).await;
        assert_eq!(said, format!("303 {next}"));
    }
    assert_eq!(refused.connections(), 0);
}

#[tokio::test]
async fn a_failed_write_says_what_may_have_become_of_it() {
    let (long, brief) = (Duration::from_secs(30), Duration::from_millis(50));
    let cases = [
        (ResponseTemplate::new(201).set_delay(long), brief, "may have been applied"),
        (ResponseTemplate::new(504), long, "may have been applied"),
        (ResponseTemplate::new(201).set_body_bytes([0; 200]), long, "was accepted"),
    ];
    for (reply, timeout, warning) in cases {
        let upstream = MockUpstream::with(reply).await;
        let client = poster(&upstream, timeout).await;
        assert_has(&client.expect_error("post", json!({ "target": "/items" })).await, warning);
    }
    let (client, _upstream) = forwarding_to(ResponseTemplate::new(504)).await;
    assert_eq!(
        client.expect_error("fetch", json!({})).await,
        "the vault answered 504 Gateway Timeout."
    );
}

#[tokio::test]
async fn an_encoded_target_cannot_extend_the_base_path() {
    let upstream = MockUpstream::answering(200, json!({})).await;
    let client = poster(&upstream, Duration::from_secs(30)).await;
    assert_has(&client.expect_error("post", json!({ "target": "2" })).await, "slash");
    assert!(upstream.received().await.is_empty());
}

#[test]
fn plain_http_beyond_loopback_names_its_setting() {
    let server = Server::new("test").upstream(Origin::new("far", "http://far.test").unwrap());
    assert_has(&start_up_error(server), "Origin::allow_plain_http or --allow-plain-http");
}
