//! The source behind the gateway in most tests.

use sluicegate::prelude::*;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

/// What has happened in this server, by name.
#[derive(Default)]
struct Counts(Mutex<BTreeMap<&'static str, u32>>);

impl Counts {
    fn add(&self, name: &'static str) -> u32 {
        *self.0.lock().unwrap().entry(name).and_modify(|count| *count += 1).or_insert(1)
    }
}

/// Not a test: the gateway starts this program with this name, to get a server on stdio.
#[tokio::test]
#[ignore = "it serves stdio"]
async fn on_stdio() {
    println!();
    server().serve_stdio().await.unwrap();
    std::process::exit(0);
}

pub(super) fn server() -> Server {
    let greeting = Prompt::new("greeting", |name: String| format!("Greet {name}."));
    let note = Resource::new("notes://{id}", |id: u32| format!("Note {id}")).args(["id"]);
    Server::new("fixture")
        .instructions("Mind the gap.")
        .writable(true)
        .state(Counts::default())
        .tool(Tool::new("echo", |text: String| text).args(["text"]).read_only().ui("ui://panel"))
        .tool(Tool::new("pid", std::process::id).read_only())
        .tool(
            Tool::new("env", |name: String| std::env::var(name).unwrap_or("unset".into()))
                .args(["name"])
                .read_only(),
        )
        .tool(count)
        .tool(Tool::new("ask", ask_twice).read_only())
        .tool(Tool::new("ask_and_write", ask_twice).writes())
        .tool(Tool::new("ask_in_task", ask_twice).writes().task_required())
        .tool(roots)
        .tool(work)
        .tool(Tool::new("hang", hang).read_only())
        .tool(Tool::new("hang_and_write", hang).writes())
        .tool(write)
        .tool(grow)
        .tool(touch)
        .prompt(greeting.args(["name"]).complete("name", || vec!["Ada"]))
        .resource(note.complete("id", || vec!["7"]))
        .resource(Resource::new("ui://panel", || "<p>Panel</p>").app())
}

/// Says how often something has happened.
#[tool(read_only)]
fn count(name: String, counts: State<Counts>) -> u32 {
    counts.0.0.lock().unwrap().get(&*name).copied().unwrap_or(0)
}

async fn ask_twice(ask: Ask, counts: State<Counts>) -> Result<String> {
    counts.add("asking");
    Ok(format!("{} {}", ask.confirm("First?").await?, ask.confirm("Second?").await?))
}

/// Lists the client's roots.
#[tool(read_only)]
async fn roots(ask: Ask) -> Result<String> {
    Ok(ask.roots("roots").await?.into_iter().map(|root| root.uri).collect())
}

/// Reports progress and logs.
#[tool(read_only)]
async fn work(label: String, context: Context) -> String {
    for step in 1..=2 {
        context.report(step.into(), Some(2.0), Some(&label));
        context.log(Level::Warning, &label);
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
    label
}

async fn hang(context: Context, counts: State<Counts>) {
    counts.add("hanging");
    tokio::spawn(async move {
        context.cancelled().await;
        counts.add("cancelled");
    });
    std::future::pending().await
}

/// Takes a moment, and says which process did it.
#[tool(writes)]
async fn write(milliseconds: u64) -> u32 {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    std::process::id()
}

/// Adds a tool, and updates a note.
#[tool(read_only)]
async fn grow(server: Handle) -> Result {
    server.replace(&["grown"], Group::new().tool(Tool::new("grown", || "new").read_only()))?;
    server.resource_updated("notes://7").await
}

/// Updates a resource.
#[tool(read_only)]
async fn touch(uri: String, server: Handle) -> Result {
    server.resource_updated(&uri).await
}
