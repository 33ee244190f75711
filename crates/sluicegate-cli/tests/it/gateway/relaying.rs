//! Everything passes, in all four pairs of eras, on both transports.

use super::rig::*;
use sluicegate_client::{ClientBuilder, Command, Level};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// A gateway on stdio in front of one server, whose names stay as they are.
fn on_stdio(source: Revision) -> ClientBuilder {
    Client::command(Command::new(PROGRAM).args(["serve", "--writable", "--"]).args(fixture(source)))
}

async fn in_every_pair(test: impl AsyncFn(&Client, Revision)) {
    for source_era in [NEW, OLD] {
        for client_era in [NEW, OLD] {
            let gateway = Gateway::of(&format!(
                "writable = true\n{}",
                source("one", source_era, "prefix = false")
            ))
            .await;
            for (transport, client) in
                [("stdio", on_stdio(source_era)), ("HTTP", Client::http(&gateway.url))]
            {
                println!("from {client_era} on {transport} to {source_era}");
                let client = client.revision(client_era).tasks().on_question(async |question| {
                    let is_first = question.message().unwrap() == "First?";
                    Ok(if is_first { question.accept(json!({})) } else { question.decline() })
                });
                let client = client.connect().await.unwrap();
                test(&client, source_era).await;
                client.close().await.unwrap();
            }
            assert_eq!(gateway.status("one").await["revision"], json!(source_era));
        }
    }
}

async fn count(client: &Client, name: &str) -> String {
    text(client, "count", json!({ "name": name })).await
}

#[tokio::test]
async fn tools_prompts_resources_completion_and_apps() {
    in_every_pair(async |client, _| {
        let tools = client.tools().await.unwrap();
        assert_has(
            &tools[0].json().to_string(),
            &[r#""name":"echo""#, r#""resourceUri":"ui://panel""#],
        );
        assert_eq!(text(client, "echo", json!({ "text": "a\nb" })).await, "a\nb");
        assert!(client.call("echo", json!({ "txt": "a" })).await.unwrap().is_error);
        let prompt = client.prompt("greeting", json!({ "name": "Ada" })).raw().await.unwrap();
        assert_has(&prompt.to_string(), &["Greet Ada."]);
        assert_has(
            &client.read("ui://panel").raw().await.unwrap().to_string(),
            &["<p>Panel</p>", "profile=mcp-app"],
        );
        assert_has(&client.read("notes://7").raw().await.unwrap().to_string(), &["Note 7"]);
        let missing = if client.revision() == NEW { -32602 } else { -32002 };
        assert_eq!(client.read("nothing://here").await.unwrap_err().code(), Some(missing));
        assert_eq!(client.complete_prompt("greeting", "name", "").await.unwrap().values, ["Ada"]);
        assert_eq!(client.complete_template("notes://{id}", "id", "").await.unwrap().values, ["7"]);
    })
    .await;
}

#[tokio::test]
async fn questions_do_not_run_a_tool_twice() {
    in_every_pair(async |client, source_era| {
        assert_eq!(text(client, "ask_and_write", json!({})).await, "true false");
        assert_eq!(count(client, "asking").await, "1");
        assert_eq!(text(client, "ask", json!({})).await, "true false");
        // A stateless source runs a tool that only reads once for each of its own three rounds.
        assert_eq!(count(client, "asking").await, if source_era == OLD { "2" } else { "4" });
        if source_era == NEW {
            assert_eq!(text(client, "ask_in_task", json!({})).await, "true false");
            assert_eq!(count(client, "asking").await, "5");
        }
    })
    .await;
}

#[tokio::test]
async fn progress_logs_and_cancellation() {
    in_every_pair(async |client, _| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (progress, logs) = (seen.clone(), seen.clone());
        let call = client
            .call("work", json!({ "label": "mine" }))
            .on_progress(move |it| {
                progress.lock().unwrap().push(format!("{}/{}", it.progress, it.total.unwrap()))
            })
            .on_log(Level::Info, move |it| logs.lock().unwrap().push(it.data.to_string()));
        call.await.unwrap();
        seen.lock().unwrap().sort();
        assert_eq!(*seen.lock().unwrap(), [r#""mine""#, r#""mine""#, "1/2", "2/2"]);

        tokio::select! {
            _ = client.call("hang", json!({})).into_future() => panic!("it ended"),
            () = eventually(async || count(client, "hanging").await == "1") => {}
        }
        eventually(async || count(client, "cancelled").await == "1").await;
    })
    .await;
}

#[tokio::test]
async fn a_lone_client_gets_the_logs_of_calls_that_overlap() {
    let seen = Arc::new(AtomicUsize::new(0));
    let counted = seen.clone();
    let client = on_stdio(OLD).revision(OLD).on_notification(move |notification| {
        counted.fetch_add(notification.log().is_some().into(), Relaxed);
    });
    let client = client.connect().await.unwrap();
    let work = || client.call("work", json!({ "label": "a" })).into_future();
    tokio::try_join!(work(), work()).unwrap();
    assert_eq!(seen.load(Relaxed), 4);
}

#[tokio::test]
async fn list_changes_and_subscriptions() {
    in_every_pair(async |client, _| {
        assert!(!tool_names(client).await.contains(&"grown".into()));
        let mut updates = client.subscribe(Filter::default().resource("notes://7")).await.unwrap();
        let mut changes = client.subscribe(Filter::tools()).await.unwrap();
        text(client, "grow", json!({})).await;
        let patience = Duration::from_secs(30);
        let update =
            tokio::time::timeout(patience, updates.next()).await.unwrap().unwrap().unwrap();
        assert_has(&update.params.to_string(), &["notes://7"]);
        while !tool_names(client).await.contains(&"grown".into()) {
            tokio::time::timeout(patience, changes.next()).await.unwrap().unwrap().unwrap();
        }
        assert_eq!(text(client, "grown", json!({})).await, "new");
    })
    .await;
}

#[tokio::test]
async fn a_url_is_served_on_stdio_with_its_instructions() {
    let bound = super::fixture::server().bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", bound.local_addr().unwrap());
    tokio::spawn(bound.serve_until(sluicegate::engine::Hyper::default(), std::future::pending()));
    let command = Command::new(PROGRAM).args(["serve", &url]);
    let client = Client::command(command).revision(OLD).connect().await.unwrap();
    assert_eq!(client.server().instructions(), Some("Mind the gap."));
    assert_eq!(text(&client, "echo", json!({ "text": "far" })).await, "far");
}

#[tokio::test]
async fn a_tool_is_hidden_unless_it_or_the_operator_says_that_it_reads() {
    let settings = r#"treat_as_read = ["write"]
        treat_as_write = ["pid"]
        exclude_name = ["ask*", "h*", "touch"]"#;
    let gateway = Gateway::of(&source("one", NEW, settings)).await;
    let client = gateway.client(NEW).await;
    assert_eq!(
        tool_names(&client).await,
        ["one_echo", "one_env", "one_count", "one_roots", "one_work", "one_write", "one_grow"]
    );
    assert_has(client.call("one_pid", json!({})).await.unwrap_err().message(), &["writes"]);
    assert_has(client.call("one_ask", json!({})).await.unwrap_err().message(), &["Unknown tool"]);
    gateway
        .process
        .stderr_line("one: 7 tools, and 1 that may write hidden until --writable")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_call_costs_one_request_and_no_new_connection() {
    let (requests, connections) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let bound = super::fixture::server().bind("127.0.0.1:0").unwrap();
    let (behind, front) =
        (bound.local_addr().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    tokio::spawn(bound.serve_until(sluicegate::engine::Hyper::default(), std::future::pending()));
    let toml = format!("sources.s.url = 'http://{}/mcp'", front.local_addr().unwrap());
    let counters = (requests.clone(), connections.clone());
    tokio::spawn(async move {
        while let Ok((stream, _)) = front.accept().await {
            counters.1.fetch_add(1, Relaxed);
            let (requests, (mut from_gateway, mut to_gateway)) =
                (counters.0.clone(), stream.into_split());
            let (mut from_source, mut to_source) =
                TcpStream::connect(behind).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_source, &mut to_gateway).await });
            tokio::spawn(async move {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = from_gateway.read(&mut buffer).await {
                    requests.fetch_add(usize::from(buffer.starts_with(b"POST /")), Relaxed);
                    to_source.write_all(&buffer[..length]).await.unwrap();
                }
            });
        }
    });
    let gateway = Gateway::of(&toml).await;
    let client = gateway.client(NEW).await;
    text(&client, "s_pid", json!({})).await;
    let before = [requests.load(Relaxed), connections.load(Relaxed)];
    for _ in 0..50 {
        text(&client, "s_pid", json!({})).await;
    }
    assert_eq!([requests.load(Relaxed), connections.load(Relaxed)], [before[0] + 50, before[1]]);
}

#[tokio::test]
async fn a_filter_that_would_hold_back_nothing_stops_the_start() {
    for (setting, code) in [
        ("exclude_name = ['one_echo']", 1),
        ("treat_as_write = ['ecko']", 1),
        ("exclude_name = ['ECHO']", 0),
        ("name = ['gone']", 0),
    ] {
        let folder = Folder::with(&[("a.toml", source("one", NEW, setting).as_bytes())]);
        let (exit, said) = run(&mut sluicegate(&["serve", &folder.path("a.toml"), "--doctor"]));
        assert_eq!(exit, code, "{setting}: {said}");
        assert_eq!(
            said.contains("not the name that the server gives any tool"),
            !setting.contains("ECHO")
        );
    }
}

#[test]
fn the_call_command_answers_questions_in_order() {
    let call = |answers: &[&str]| {
        run(sluicegate(&["call", "ask"]).args(answers).arg("--").args(fixture(NEW)))
    };
    assert_has(&call(&["--answer=accept", "--answer=decline"]).1, &["true false"]);
    assert_has(&call(&["--answer=accept"]).1, &["asked: Second?", "another --answer"]);
    assert_has(&call(&[]).1, &["with --answer"]);
}
