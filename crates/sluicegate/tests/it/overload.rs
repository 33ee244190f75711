//! Limits on calls, rate and connections.

use crate::support::*;
use sluicegate::engine::Hyper;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

#[tokio::test(start_paused = true)]
async fn past_the_calls_in_flight_the_answer_is_503_at_once_and_accepted_calls_succeed() {
    let server = endpoint(plain().limits(|limits| limits.calls = 10));
    let start = tokio::time::Instant::now();
    let nap = async |id| {
        let reply = server.post(call(id, "nap", json!({ "ms": 1_000 }))).await.unwrap();
        (reply.status, reply.header("retry-after").is_some(), start.elapsed().as_secs())
    };
    let outcomes = futures_util::future::join_all((0..100).map(nap)).await;
    let count = |wanted| outcomes.iter().filter(|outcome| **outcome == wanted).count();
    // The last slot is kept for another caller.
    assert_eq!((count((200, false, 1)), count((503, true, 0))), (9, 91));
    assert_eq!(nap(100).await.0, 200);
}

#[tokio::test(start_paused = true)]
async fn each_caller_has_a_rate_of_their_own() {
    let server =
        endpoint(plain().authenticate(Trusting).limits(|limits| limits.calls_per_minute = 5));
    let echo = async |token: &str| {
        bearing(&server, token).post(call(1, "echo", json!({ "text": "" }))).await.unwrap()
    };
    for number in 0..5 {
        assert_eq!(echo(&format!("ann.token{number}")).await.status, 200);
    }
    let refused = echo("ann.renewed").await;
    assert_eq!(refused.status, 429);
    assert_eq!(echo("bob").await.status, 200);
    let wait = refused.header("retry-after").unwrap().parse().unwrap();
    tokio::time::sleep(Duration::from_secs(wait)).await;
    assert_eq!(echo("ann").await.status, 200);
}

#[tokio::test]
async fn past_the_connections_an_idler_gives_way_and_the_rest_time_out() {
    let limited = plain()
        .limits(|limits| (limits.connections, limits.transfer_time) = (2, Duration::from_secs(2)));
    let running = Running::start(limited, Hyper::default());
    let connect = async || TcpStream::connect(running.address).await.unwrap();
    let idlers = [connect().await, connect().await];
    assert_eq!(post(&running.endpoint(), request(1, "ping", json!({}))).await.0, 200);
    for mut idler in idlers {
        assert_eq!(idler.read(&mut [0]).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_connection() {
    let limited = plain().limits(|limits| {
        (limits.connections, limits.transfer_time) = (1, Duration::from_millis(300))
    });
    let running = Running::start(limited, Hyper::default());
    let (mut stalled, body) = (
        TcpStream::connect(running.address).await.unwrap(),
        call(1, "repeat", json!({ "times": 8_000_000 })).to_string(),
    );
    stalled
        .write_all(
            format!(
                "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .as_bytes(),
        )
        .await
        .unwrap();
    let freed = async {
        while !running.endpoint().path("/health").get().await.is_ok_and(|reply| reply.status == 200)
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), freed).await.unwrap();
}

#[tokio::test]
async fn ready_fails_at_shutdown_while_health_stays() {
    let service = plain().into_service().unwrap();
    let probe =
        async |path| Endpoint::in_process(service.clone()).path(path).get().await.unwrap().status;
    assert_eq!(probe("/ready").await, 200);
    service.shutdown().await;
    assert_eq!((probe("/ready").await, probe("/health").await), (503, 200));
}

#[tokio::test(start_paused = true)]
async fn ready_fails_while_no_call_could_be_served() {
    let server = endpoint(plain().limits(|limits| limits.calls = 1));
    let probe = async || server.clone().path("/ready").get().await.unwrap().status;
    let mut nap = server.post(call(1, "nap", json!({ "ms": 9_000 }))).await.unwrap();
    assert_eq!(probe().await, 503);
    nap.response().await.unwrap();
    assert_eq!(probe().await, 200);
}

#[cfg(unix)]
#[tokio::test]
async fn few_descriptors_a_hang_up_and_an_unread_stderr_stop_nothing() {
    use rustix::process::{Pid, Signal, kill_process};
    use tokio::io::{AsyncBufReadExt, BufReader};
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 64; exec "$0" http"#]).arg(fixture(&[]).get_program());
    let mut server = shell.stderr(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut stderr = BufReader::new(server.stderr.take().unwrap()).lines();
    let greeting = stderr.next_line().await.unwrap().unwrap();
    let endpoint = Endpoint::new(greeting.rsplit(' ').next().unwrap()).unwrap();
    let id = Pid::from_raw(server.id().unwrap() as i32).unwrap();

    let mut idlers = Vec::new();
    for _ in 0..100 {
        idlers.push(TcpStream::connect(endpoint.url().authority()).await.unwrap());
    }
    assert_eq!(post(&endpoint, request(1, "ping", json!({}))).await.0, 200);
    kill_process(id, Signal::HUP).unwrap();
    for _ in 0..100 {
        assert_has(text_of(&post(&endpoint, call(1, "complain", json!({}))).await.1), "its log");
    }
    kill_process(id, Signal::TERM).unwrap();
    let exit = tokio::time::timeout(Duration::from_mins(1), server.wait()).await;
    assert!(exit.unwrap().unwrap().success());
}

#[tokio::test]
async fn an_http2_client_that_grants_no_window_loses_its_connection() {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    let hasty = plain().limits(|limits| limits.transfer_time = Duration::from_millis(300));
    let running = Running::start(hasty, Hyper::default());
    let socket = TokioIo::new(TcpStream::connect(running.address).await.unwrap());
    let mut client = hyper::client::conn::http2::Builder::new(TokioExecutor::new());
    let (mut sender, connection) =
        client.initial_stream_window_size(0).handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let body = request(1, "tools/list", json!({})).to_string();
    let list = http::Request::post("http://localhost/mcp").body(body).unwrap();
    let body = http_body_util::BodyExt::collect(sender.send_request(list).await.unwrap());
    assert!(tokio::time::timeout(Duration::from_secs(60), body).await.unwrap().is_err());
}

#[tokio::test(start_paused = true)]
async fn callers_with_no_credential_share_a_rate_that_was_lowered() {
    let server = endpoint(plain().limits(|limits| limits.calls_per_minute = 2));
    let echo = async |server| post(server, call(1, "echo", json!({ "text": "" }))).await.0;
    let statuses = futures_util::future::join_all([&server; 5].map(echo)).await;
    assert_eq!(statuses, [200, 200, 429, 429, 429]);
    assert_eq!(echo(&bearing(&server, "made-up")).await, 429);
}

#[tokio::test]
async fn a_blocking_call_takes_one_slot() {
    let server = endpoint(plain().limits(|limits| limits.calls = 2).sessions(true));
    let client = client_of(&server, LEGACY).await;
    let session = client.endpoint().unwrap();
    let grind = post(&session, call("g", "grind", json!({})));
    tokio::select! {
        _ = grind => panic!("it runs until it is cancelled"),
        () = await_tally(&client, "started", 1) => {}
    }
    session.post(cancel("g")).await.unwrap();
    await_tally(&client, "stopped", 1).await;
}

#[tokio::test]
async fn a_blocking_call_hears_a_cancellation_that_comes_at_once() {
    use futures_util::FutureExt;
    let client = client_of(&endpoint(plain().sessions(true)), LEGACY).await;
    let session = client.endpoint().unwrap();
    // Nothing here yields, so the call is cancelled before its own task has run.
    assert!(session.post(call("g", "grind", json!({}))).now_or_never().is_none());
    let tally = || post(&session, call(1, "tally", json!({}))).now_or_never().unwrap().1;
    while !text_of(&tally()).contains(r#""started":1"#) {
        std::thread::sleep(Duration::from_millis(20));
    }
    session.post(cancel("g")).now_or_never().unwrap().unwrap();
    await_tally(&client, "stopped", 1).await;
}

#[test]
fn a_limit_that_cannot_work_stops_the_start() {
    assert_has(&start_up_error(plain().limits(|limits| limits.calls = 0)), "calls is 0");
    let endless = plain().limits(|limits| limits.session_idle = Duration::MAX);
    assert_has(&start_up_error(endless), "session_idle may be");
}

#[tokio::test(start_paused = true)]
async fn a_header_that_is_only_passed_on_does_not_make_a_new_caller() {
    let origin = Origin::new("api", "https://api.invalid").unwrap().pass("x-request-id");
    let server = endpoint(
        plain().behind_gateway().upstream(origin).limits(|limits| limits.calls_per_minute = 1),
    );
    let echo = async |id| {
        let sender = bearing(&server, "ann").header("x-request-id", id);
        post(&sender, call(1, "echo", json!({ "text": "" }))).await.0
    };
    assert_eq!([echo("1").await, echo("2").await], [200, 429]);
}
