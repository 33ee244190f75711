//! Tools that run as tasks.

use crate::questions::ask_name;
use schemars::JsonSchema;
use serde::Deserialize;
use sluicegate::ask::Form;
use sluicegate::prelude::*;
use std::time::Duration;
use tokio::time::sleep;

pub(crate) fn tools() -> Group {
    Group::new()
        .tool(greet)
        .tool(slow_compute)
        .tool(failing_job)
        .tool(protocol_error_job)
        .tool(confirm_delete)
        .tool(multi_input)
        .tool(test_tool_with_task)
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    confirm: bool,
}

/// Greets, and is never a task.
#[tool(read_only)]
fn greet(name: String) -> String {
    format!("Hello, {name}!")
}

/// Sleeps, and then answers.
#[tool(read_only, task)]
async fn slow_compute(#[arg(min = 0, max = 3600)] seconds: f64, label: Option<String>) -> String {
    sleep(Duration::from_secs_f64(seconds)).await;
    format!("Finished {}.", label.as_deref().unwrap_or("the work"))
}

/// Ends in a tool error.
#[tool(read_only, task_required)]
async fn failing_job() -> Result {
    sleep(Duration::from_secs(1)).await;
    Err(Error::new("The job failed, as it always does."))
}

/// Ends in a panic.
#[tool(read_only, task)]
async fn protocol_error_job() {
    panic!("this job always panics");
}

/// Asks whether a file should go, and deletes nothing.
#[tool(read_only, task)]
async fn confirm_delete(filename: String, ask: Ask) -> Result<String> {
    let Confirmation { confirm } =
        ask.form("confirm", &format!("Delete {filename}?")).await?.accepted()?;
    Ok(format!("{filename} would be {}.", if confirm { "deleted" } else { "kept" }))
}

/// The suite fills in both fields for either question, and a form refuses a name that it lacks.
#[derive(Deserialize, JsonSchema)]
struct NameOrConfirmation {
    name: Option<String>,
    confirm: Option<bool>,
}

/// Has two questions open at once.
#[tool(read_only, task)]
async fn multi_input(form: Form<NameOrConfirmation>) -> Result<String> {
    let (first, second) =
        tokio::try_join!(form.show("name", "Your name?"), form.show("confirm", "Go on?"))?;
    let name = first.accepted()?.name.unwrap_or_default();
    Ok(format!("{name}: {}", second.accepted()?.confirm.unwrap_or_default()))
}

/// Asks first, and becomes a task afterwards.
#[tool(read_only, task_required)]
async fn test_tool_with_task(ask: Ask, task: Task) -> Result<String> {
    let name = ask_name(&ask, "user_name", "What is your name?").await?;
    task.start().await?;
    Ok(format!("Hello, {name}!"))
}
