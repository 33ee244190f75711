//! One matrix of HTTP tests, run on every engine over real sockets.

use crate::support::*;
use http::Method;
use sluicegate::engine::{Axum, Hyper};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

type Start = fn(Server) -> Running;

macro_rules! matrix {
    ($($test:ident),* $(,)?) => {
        matrix!(@engine hyper_engine, sluicegate::engine::Hyper::default(), $($test)*);
        matrix!(@engine axum_engine, sluicegate::engine::Axum::default(), $($test)*);
        matrix!(@engine actix_engine, sluicegate_actix::Actix, $($test)*);
        matrix!(@engine warp_engine, sluicegate_examples::warp_engine::Warp, $($test)*);
    };
    (@engine $module:ident, $engine:expr, $($test:ident)*) => {
        mod $module {
            $(#[tokio::test]
            async fn $test() {
                super::$test(|server| super::Running::start(server, $engine)).await;
            })*
        }
    };
}

matrix!(
    routes_and_methods,
    accept_is_negotiated,
    foreign_hosts_and_origins_are_refused,
    bodies_are_bounded_in_size_and_time,
    a_rejection_is_the_status_until_the_status_has_gone,
    tokens_and_gates_give_their_statuses,
    streams_questions_and_sessions_work,
    a_disconnect_cancels_only_a_stateless_call,
    shutdown_ends_listeners_and_drains_calls,
);

fn list() -> Value {
    request(1, "tools/list", json!({}))
}

/// Sends bytes and reads the start of whatever comes back.
async fn raw(running: &Running, bytes: &str) -> String {
    let (mut socket, mut answer) =
        (TcpStream::connect(running.address).await.unwrap(), vec![0; 4096]);
    socket.write_all(bytes.as_bytes()).await.unwrap();
    let length = tokio::time::timeout(Duration::from_secs(20), socket.read(&mut answer))
        .await
        .unwrap()
        .unwrap();
    String::from_utf8_lossy(&answer[..length]).into_owned()
}

async fn routes_and_methods(start: Start) {
    let running = start(plain());
    let server = running.endpoint();
    for path in ["/mcp", "/mcp/"] {
        let head = raw(
            &running,
            &format!(
                "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}",
                list().to_string().len(),
                list()
            ),
        )
        .await;
        assert_has(&head, "HTTP/1.1 200");
    }
    assert_eq!(server.post(cancel(1)).await.unwrap().status, 202);
    assert_eq!(
        server.clone().path("/health").header("host", "10.1.2.3").get().await.unwrap().status,
        200
    );
    let (status, response) = post(&server.clone().path("/register"), "{}").await;
    assert!(status == 404 && response.to_string().contains("no sign-in"), "{response}");
    assert_eq!(server.clone().path("/other").post(list()).await.unwrap().status, 404);
    assert_eq!(
        server.clone().header("content-type", "text/plain").post(list()).await.unwrap().status,
        415
    );
    for method in [Method::GET, Method::DELETE, Method::PUT] {
        let reply = server.send(method, "").await.unwrap();
        assert_eq!((reply.status, reply.header("allow")), (405, Some("POST")));
    }
    let greeted = server
        .post(request(1, "initialize", json!({ "protocolVersion": "2025-11-25" })))
        .await
        .unwrap();
    assert_eq!(greeted.header("mcp-session-id"), None);
}

async fn accept_is_negotiated(start: Start) {
    let running = start(plain());
    let (json, stream) = ("application/json", "text/event-stream");
    for (accept, plain_call, chatty_call) in [
        (None, json, stream),
        (Some("*/*"), json, stream),
        (Some("APPLICATION/JSON; charset=utf-8"), json, json),
        (Some("application/*, text/event-stream;q=0"), json, json),
        (Some("*/*;q=0.1, application/json;q=0"), stream, stream),
    ] {
        let server = accept.map_or(running.endpoint().without("accept"), |accept| {
            running.endpoint().header("accept", accept)
        });
        for (to, expected) in [(0, plain_call), (2, chatty_call)] {
            let mut reply = server.post(call(1, "count", json!({ "to": to }))).await.unwrap();
            assert_eq!(reply.header("content-type"), Some(expected), "{accept:?}");
            assert_eq!(text_of(&reply.response().await.unwrap()), format!("counted to {to}"));
        }
    }
    assert_eq!(
        running.endpoint().header("accept", "text/html").post(list()).await.unwrap().status,
        406
    );
}

async fn foreign_hosts_and_origins_are_refused(start: Start) {
    let running = start(
        plain()
            .public_url("https://svc.test/mcp")
            .allow_web_origin("https://app.test")
            .authenticate(Trusting),
    );
    let server = bearing(&running.endpoint(), "ann");
    for (header, value, setting) in [
        ("host", "evil.test", "allow-host"),
        ("host", "localhost.evil.test:80", "allow-host"),
        ("origin", "https://evil.test", "allow-web-origin"),
        ("origin", "http://app.test", "allow-web-origin"),
        ("origin", "null", "allow-web-origin"),
    ] {
        let (status, response) = post(&server.clone().header(header, value), list()).await;
        assert_eq!(status, 403, "{value}");
        assert_has(response["error"]["message"].as_str().unwrap(), setting);
    }
    for host in ["SVC.test", "svc.test:8443", "localhost:1", "[::1]:1"] {
        assert_eq!(post(&server.clone().header("host", host), list()).await.0, 200, "{host}");
    }
    let browser = running
        .endpoint()
        .header("origin", "https://app.test")
        .header("access-control-request-headers", "authorization");
    let preflight = browser.send(Method::OPTIONS, "").await.unwrap();
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-headers")),
        (204, Some("authorization"))
    );
    let challenged = browser.post(list()).await.unwrap();
    assert_eq!(
        (challenged.status, challenged.header("access-control-allow-origin")),
        (401, Some("https://app.test"))
    );
    assert_has(challenged.header("access-control-expose-headers").unwrap(), "www-authenticate");
}

async fn bodies_are_bounded_in_size_and_time(start: Start) {
    let running = start(plain().limits(|limits| {
        (limits.message_bytes, limits.transfer_time) = (1_000, Duration::from_millis(1_500))
    }));
    let head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\n";
    // None of these bodies ever ends, so an answer shows that it was not waited for.
    assert_has(
        &raw(&running, &format!("{head}Content-Length: 999999999\r\n\r\n")).await,
        "HTTP/1.1 413",
    );
    assert_has(
        &raw(
            &running,
            &format!("{head}Transfer-Encoding: chunked\r\n\r\n7d0\r\n{}\r\n", "x".repeat(2_000)),
        )
        .await,
        "HTTP/1.1 413",
    );
    assert_has(
        &raw(&running, &format!("{head}Content-Length: 10\r\n\r\n{{")).await,
        "HTTP/1.1 408",
    );
    assert_eq!(post(&running.endpoint(), list()).await.0, 200);
}

async fn a_rejection_is_the_status_until_the_status_has_gone(start: Start) {
    let running = start(plain());
    for (era, code) in [(LEGACY, -32040), (MODERN, -31401)] {
        let client = client_of(&running.endpoint(), era).await;
        for (status, challenge) in [(401, Some("Bearer error=\"invalid_token\"")), (403, None)] {
            let error = client.call("refuse", json!({ "status": status })).await.unwrap_err();
            assert_eq!(
                (error.status(), error.code(), error.challenge()),
                (Some(status), Some(code), challenge)
            );
            assert_eq!(
                error.rpc().unwrap().data.as_deref(),
                Some(&json!({ "httpStatus": status, "upstream": "the vault" }))
            );
        }
        assert_eq!(
            client.expect_error("refuse", json!({ "status": 500 })).await,
            "Not a rejection."
        );
    }
    for after in ["progress", "effect"] {
        let (status, response) =
            post(&running.endpoint(), call(1, "refuse", json!({ "status": 401, "after": after })))
                .await;
        assert_eq!((status, &response["result"]["isError"]), (200, &json!(true)));
        assert_eq!(
            response["result"]["_meta"]["mcp/www_authenticate"],
            json!(["Bearer error=\"invalid_token\""])
        );
        assert_eq!(Rejection::from_response(&response).unwrap().status(), 401);
    }
}

async fn tokens_and_gates_give_their_statuses(start: Start) {
    let running = start(plain().authenticate(Trusting).require_scope("read"));
    let (server, echo) = (running.endpoint(), call(7, "echo", json!({ "text": "hi" })));
    assert_eq!(post(&server, &echo).await.0, 401);
    for (token, expected) in
        [("expired", 401), ("unknowable", 503), ("ann", 403), ("ann.read", 200)]
    {
        let (status, response) = post(&bearing(&server, token), &echo).await;
        assert_eq!((status, &response["id"]), (expected, &json!(7)), "{token}");
    }
}

async fn streams_questions_and_sessions_work(start: Start) {
    let running = start(interactive());
    for era in ERAS {
        let client = Client::at(running.endpoint())
            .revision(era)
            .answers([accept("a"), accept("b")])
            .connect()
            .await
            .unwrap();
        let mut changes = client.subscribe(&["test://watched"]).await.unwrap();
        assert_eq!(client.expect_text("interview", json!({})).await, "a b");
        client.expect_text("touch", json!({ "uri": "test://watched" })).await;
        assert_eq!(changes.next().await.unwrap()["params"]["uri"], "test://watched");
        drop(changes);
        let session = client.endpoint().unwrap();
        client.close().await.unwrap();
        assert_eq!(post(&session, list()).await.0, if era == LEGACY { 404 } else { 200 });
    }
}

async fn a_disconnect_cancels_only_a_stateless_call(start: Start) {
    for (era, server, fate) in [
        (MODERN, plain(), "stopped"),
        (LEGACY, plain(), "finished"),
        (LEGACY, interactive(), "finished"),
    ] {
        let running = start(server);
        let client = client_of(&running.endpoint(), era).await;
        let ms = if fate == "stopped" { 600_000 } else { 400 };
        tokio::select! {
            outcome = client.call("nap", json!({ "ms": ms })) => panic!("the nap ended early: {outcome:?}"),
            () = await_tally(&client, "started", 1) => {}
        }
        await_tally(&client, fate, 1).await;
    }
}

async fn shutdown_ends_listeners_and_drains_calls(start: Start) {
    let mut running = start(interactive().limits(|limits| limits.drain = Duration::from_secs(1)));
    let client = client_of(&running.endpoint(), MODERN).await;
    let mut changes = client.subscribe(&[]).await.unwrap();
    let stop = async {
        await_tally(&client, "started", 2).await;
        running.stop();
    };
    let (brief, endless, ()) = tokio::join!(
        client.call("nap", json!({ "ms": 400 })),
        client.call("nap", json!({ "ms": 600_000 })),
        stop
    );
    assert_eq!(
        (brief.unwrap().text(), endless.unwrap_err().status()),
        ("rested".into(), Some(503))
    );
    assert_eq!(changes.next().await.unwrap_err().message(), "the server ended the subscription");
    tokio::task::spawn_blocking(|| running.thread.join()).await.unwrap().unwrap();
}

#[tokio::test]
async fn headers_that_dawdle_get_408_on_each_shipped_engine() {
    let hasty = || plain().limits(|limits| limits.transfer_time = Duration::from_millis(300));
    for running in [
        Running::start(hasty(), Hyper::default()),
        Running::start(hasty(), Axum::default()),
        Running::start(hasty(), sluicegate_actix::Actix),
    ] {
        assert_has(&raw(&running, "POST /mcp HTTP/1.1\r\nHost: loc").await, "HTTP/1.1 408");
    }
}

#[tokio::test]
async fn a_client_that_is_still_sending_reads_its_413() {
    let running =
        Running::start(plain().limits(|limits| limits.message_bytes = 1_000), Hyper::default());
    let body = "x".repeat(8 << 20);
    assert_has(
        &raw(
            &running,
            &format!(
                "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            ),
        )
        .await,
        "limit of 1000 bytes",
    );
}

#[tokio::test]
async fn a_layer_on_the_axum_engine_covers_the_protocol() {
    let forbid = axum::middleware::map_request(async |_: axum::extract::Request| {
        Err::<axum::extract::Request, _>(http::StatusCode::GONE)
    });
    let running = Running::start(plain(), Axum::around(|mcp| mcp.layer(forbid)));
    assert_eq!(running.endpoint().post(list()).await.unwrap().status, 410);
}

#[tokio::test]
async fn hyper_speaks_http2_without_tls() {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    let running = Running::start(plain(), Hyper::default());
    let socket = TokioIo::new(TcpStream::connect(running.address).await.unwrap());
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    tokio::spawn(connection);
    for (host, status) in [("localhost", 200), ("evil.test", 403)] {
        let request =
            http::Request::post(format!("http://{host}/mcp")).body(list().to_string()).unwrap();
        assert_eq!(sender.send_request(request).await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn hyper_serves_tls_which_a_client_verifies() {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (chain, key) = (certified.cert.pem(), certified.signing_key.serialize_pem());
    let running = Running::start(plain(), Hyper::tls(chain.as_bytes(), key.as_bytes()).unwrap());
    let url = format!("https://{}/mcp", running.address);
    let trusting = Endpoint::through(
        &url,
        Egress::builder().add_ca(format!("\u{feff}{}", chain.replace('\n', "\r\n"))),
    )
    .unwrap();
    assert_eq!(post(&trusting, list()).await.0, 200);
    assert_has(
        Endpoint::new(&url).unwrap().post(list()).await.err().unwrap().message(),
        "certificate",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn hyper_serves_a_unix_socket_even_over_a_stale_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, address) = (folder.path().join("s"), format!("unix:{}/s", folder.path().display()));
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    // A process that another test is starting holds a copy of every descriptor for a moment.
    while std::os::unix::net::UnixStream::connect(&path).is_ok() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    tokio::spawn(
        plain().bind(&address).unwrap().serve_until(Hyper::default(), std::future::pending()),
    );
    let (mut socket, mut answer) =
        (tokio::net::UnixStream::connect(path).await.unwrap(), String::new());
    socket
        .write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .await
        .unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    assert_has(&answer, "200 OK");
}

fn staff() -> Identity {
    Identity::new(sluicegate::auth::BasicClaims {
        subject: "ann".into(),
        roles: vec!["staff".into()],
        ..Default::default()
    })
}

async fn assert_only_the_hosts_user_is_admitted(address: std::net::SocketAddr) {
    let (server, echo) = (
        Endpoint::new(&format!("http://{address}/ai/mcp")).unwrap(),
        call(1, "echo", json!({ "text": "hi" })),
    );
    assert_eq!(post(&server, &echo).await.0, 401);
    assert_eq!(text_of(&post(&server.header("x-user", "ann"), &echo).await.1), "hi");
}

#[tokio::test]
async fn an_axum_application_nests_the_server_and_supplies_its_callers() {
    let identify = axum::middleware::map_request(async |mut request: axum::extract::Request| {
        request.headers().contains_key("x-user").then(|| request.extensions_mut().insert(staff()));
        request
    });
    let app = axum::Router::new()
        .nest_service("/ai", plain().require_role("staff").into_service().unwrap())
        .layer(identify);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    assert_only_the_hosts_user_is_admitted(address).await;
}

#[tokio::test]
async fn an_actix_application_nests_the_server_and_supplies_its_callers() {
    use actix_web::{App, HttpMessage, HttpServer, dev::Service};
    let service = plain().require_role("staff").into_service().unwrap();
    let app = move || {
        App::new().service(sluicegate_actix::scope("/ai", service.clone())).wrap_fn(
            |request, next| {
                request
                    .headers()
                    .contains_key("x-user")
                    .then(|| request.extensions_mut().insert(staff()));
                next.call(request)
            },
        )
    };
    let server = HttpServer::new(app).workers(1).disable_signals().bind("127.0.0.1:0").unwrap();
    let (address, server) = (server.addrs()[0], server.run());
    let handle = server.handle();
    tokio::spawn(server);
    assert_only_the_hosts_user_is_admitted(address).await;
    handle.stop(false).await;
}
