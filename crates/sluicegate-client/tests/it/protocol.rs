//! The whole protocol in both eras, against a Sluicegate server in this process.

use crate::support::{
    Client, ClientBuilder, Duration, ErrorKind, Log, MODERN, OLDER, Pipes, Revision, URL,
    eventually, result, sleep, text,
};
use futures_util::StreamExt;
use sluicegate::prelude::*;
use sluicegate_client::{Filter, Question, RpcError};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Name {
    name: String,
}

/// Counts, and says so.
#[tool(read_only)]
async fn count(context: Context) -> &'static str {
    for step in 1..=3 {
        context.progress(step, 3);
        context.log(if step == 3 { Level::Error } else { Level::Debug }, step);
        sleep(Duration::from_millis(1)).await;
    }
    "counted"
}

/// Asks for a name.
#[tool(read_only)]
async fn greet(ask: Ask) -> Result<String> {
    Ok(ask.form::<Name>("name", "Who?").await?.accepted()?.name)
}

/// Asks for a name, inside a task.
#[tool(read_only)]
async fn greet_later(task: Task, ask: Ask) -> Result<String> {
    task.start().await?;
    Ok(ask.form::<Name>("name", "Who?").await?.accepted()?.name)
}

/// Announces a change.
#[tool(read_only)]
async fn touch(uri: String, server: Handle) -> Result {
    server.resource_updated(&uri).await
}

/// Notes when a tool's future is dropped.
struct Stopped(Log<String>);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.push("stopped".into());
    }
}

/// Never ends.
#[tool(read_only)]
async fn hang(as_task: bool, task: Task, log: State<Log<String>>) -> Result {
    if as_task {
        task.start().await?;
    }
    let _guard = Stopped(Log::clone(&log));
    log.push("started".into());
    std::future::pending().await
}

/// The log holds what `hang` did, and the method of each HTTP request.
fn builder(revision: Revision) -> (ClientBuilder, Log<String>) {
    let log = Log::<String>::new();
    let server = Server::new("test")
        .state(log.clone())
        .limits(|limits| limits.page = 2)
        .tool(count)
        .tool(greet)
        .tool(greet_later)
        .tool(touch)
        .tool(hang)
        .prompt(Prompt::new("hello", || "Hello"))
        .resource(Resource::new("test://a", || "A"))
        .resource(Resource::new("test://b", || "B"));
    let (service, requests) = (server.into_service().unwrap(), log.clone());
    let builder = Client::http_with(URL, move |request| {
        requests.push(request.method().to_string());
        let service = service.clone();
        async move { std::io::Result::Ok(service.handle(request).await) }
    });
    (builder.revision(revision), log)
}

#[tokio::test]
async fn lists_fetch_a_page_only_when_it_is_needed() {
    for revision in [MODERN, OLDER] {
        let (builder, log) = builder(revision);
        let client = builder.connect().await.unwrap();
        let before = log.count("POST");
        assert!(client.tools().next().await.unwrap().unwrap().is_read_only());
        assert_eq!(log.count("POST"), before + 1);
        assert_eq!(client.tools().await.unwrap().len(), 5);
        assert_eq!(client.server().implementation()["name"], "test");
        assert_eq!(client.prompts().await.unwrap()[0].name(), "hello");
        assert_eq!(client.prompt("hello", json!({})).await.unwrap().messages.len(), 1);
        let uri = client.resources().await.unwrap()[0].uri().unwrap();
        assert_eq!(client.read(&uri).await.unwrap().contents[0].text.as_deref(), Some("A"));
    }
}

#[tokio::test]
async fn progress_and_logs_reach_their_call() {
    for revision in [MODERN, OLDER] {
        let client = builder(revision).0.connect().await.unwrap();
        let (steps, logs) = (Log::new(), Log::new());
        let (on_step, on_log) = (steps.clone(), logs.clone());
        let call = client
            .call("count", json!({}))
            .on_progress(move |step| on_step.push(step.progress))
            .on_log(sluicegate_client::Level::Warning, move |log| {
                on_log.push(log.data.to_string())
            });
        assert_eq!(call.await.unwrap().text(), "counted");
        assert_eq!((steps.all(), logs.all()), (vec![1.0, 2.0, 3.0], vec!["3".to_owned()]));
    }
}

#[tokio::test]
async fn one_handler_answers_questions_in_both_eras_and_inside_tasks() {
    for revision in [MODERN, OLDER] {
        let answer =
            async |question: Question| Ok(question.accept(json!({ "name": question.message() })));
        let client = builder(revision).0.tasks().on_question(answer).connect().await.unwrap();
        for tool in ["greet", "greet_later"] {
            assert_eq!(client.call(tool, json!({})).await.unwrap().text(), "Who?");
            let refused =
                client.call(tool, json!({})).on_question(async |_| Err(RpcError::internal("no")));
            assert_eq!(refused.await.unwrap_err().kind(), ErrorKind::Unanswered);
        }
    }
}

#[tokio::test]
async fn dropping_a_call_stops_the_tool_and_dropping_the_client_ends_the_session() {
    for (revision, as_task) in [(MODERN, false), (MODERN, true), (OLDER, false)] {
        let (builder, log) = builder(revision);
        let client = builder.tasks().connect().await.unwrap();
        // By the third request, the client knows of the task.
        let is_under_way = || log.count("started") == 1 && (!as_task || log.count("POST") >= 3);
        tokio::select! {
            outcome = client.call("hang", json!({ "as_task": as_task })) => panic!("it ended: {outcome:?}"),
            () = eventually(is_under_way) => {}
        }
        eventually(|| log.count("stopped") == 1).await;
        drop(client);
        eventually(|| log.count("DELETE") == usize::from(revision == OLDER)).await;
    }
}

#[tokio::test]
async fn each_subscriber_hears_only_of_its_own_resources() {
    for revision in [MODERN, OLDER] {
        let client = builder(revision).0.connect().await.unwrap();
        let watch = async |uri| client.subscribe(Filter::default().resource(uri)).await.unwrap();
        let (mut of_a, mut of_b) = (watch("test://a").await, watch("test://b").await);
        drop(watch("test://a").await);
        for uri in ["test://a", "test://b"] {
            client.call("touch", json!({ "uri": uri })).await.unwrap();
        }
        for (changes, uri) in [(&mut of_a, "test://a"), (&mut of_b, "test://b")] {
            let change = changes.next().await.unwrap().unwrap();
            assert_eq!(change.params.get("uri"), Some(json!(uri).into()));
        }
    }
}

#[tokio::test]
async fn a_tool_that_needs_an_older_task_is_called_as_one() {
    let (client, mut server) = Pipes::connect(OLDER, |builder| builder).await;
    let serve = async {
        for (method, answer) in [
            (
                "tools/list",
                json!({ "tools": [{ "name": "t", "execution": { "taskSupport": "required" } }] }),
            ),
            ("tools/call", json!({ "task": { "taskId": "7", "status": "working" } })),
            ("tasks/result", text("done")),
        ] {
            let request = server.receive().await;
            assert_eq!(request["method"], method);
            assert_eq!(request["params"]["task"].is_object(), method == "tools/call");
            server.send(result(&request, answer)).await;
        }
    };
    let call = async {
        client.tools().await.unwrap();
        assert_eq!(client.call("t", json!({})).await.unwrap().text(), "done");
    };
    tokio::join!(call, serve);
}
