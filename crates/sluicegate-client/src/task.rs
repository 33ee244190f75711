//! Follows a task to its result. Giving up on it cancels it.

use crate::driver::Driver;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Notification;
use crate::exchange::out_of_time;
use crate::reconnect::Reconnector;
use crate::request::{Request, member};
use sluicegate_wire::{InputRequest, RawJson, RawObject, Revision};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// The pause between polls doubles from this up to the server's interval, so short tasks end soon.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

struct CancelOnDrop {
    client: Arc<Reconnector>,
    request: Option<Request>,
}

impl CancelOnDrop {
    fn new(client: &Arc<Reconnector>, call: &Request, task: &RawObject) -> Self {
        let request =
            client.options.cleans_up.then(|| call.follow_up("tasks/cancel", task.clone()));
        Self { client: client.clone(), request }
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            let mut driver = Driver::new(self.client.clone());
            let deadline = Instant::now() + driver.max_time;
            self.client.current().spawn(async move { driver.send(request, deadline).await });
        }
    }
}

/// The params that name a task.
fn reference(task: &RawObject) -> Result<RawObject> {
    let id: Option<String> = task.parse("taskId");
    Ok(member("taskId", &id.ok_or_else(|| Error::malformed("the server gave a task with no id"))?))
}

/// Follows a task of the tasks extension.
pub(crate) async fn poll(
    driver: &mut Driver,
    call: &Request,
    created: &RawObject,
    deadline: Instant,
) -> Result<RawJson> {
    let reference = reference(created)?;
    let mut guard = CancelOnDrop::new(&driver.client, call, &reference);
    let (mut pause, mut interval) = (FIRST_PAUSE, DEFAULT_INTERVAL);
    let (mut last_state, mut last_heard) = (RawJson::NULL, Instant::now());
    let mut answered = HashSet::new();
    loop {
        timeout_at(deadline, sleep(pause)).await.map_err(|_| out_of_time())?;
        pause = (pause * 2).min(interval);
        let state =
            match driver.send(call.follow_up("tasks/get", reference.clone()), deadline).await {
                Ok((state, _)) => state,
                // A task outlives the connection, and perhaps the replica, that started it.
                Err(error) if is_passing(&error) && last_heard.elapsed() < call.timeout => continue,
                Err(error) => return Err(error),
            };
        last_heard = Instant::now();
        let task = state.object().unwrap_or_default();
        interval = task
            .parse("pollIntervalMs")
            .map_or(DEFAULT_INTERVAL, Duration::from_millis)
            .max(FIRST_PAUSE);
        let status: String = task.parse("status").unwrap_or_default();
        if !matches!(&*status, "working" | "input_required") {
            guard.request = None;
            return match (task.get("result"), task.get("error")) {
                (Some(result), _) if status == "completed" => Ok(result.clone()),
                (_, Some(error)) => Err(Error::from_rpc(error.clone())),
                _ => Err(Error::closed(format!("the task is {status:.100}"))),
            };
        }
        if state != last_state {
            driver.show(&Notification::new("notifications/tasks", state.clone()));
            last_state = state;
        }
        // A poll may still show a question whose answer is on its way.
        let mut questions = InputRequest::all(task.get("inputRequests"));
        let open = HashSet::from_iter(questions.iter().map(|question| question.key.clone()));
        questions.retain(|question| !answered.contains(&question.key));
        answered = open;
        if !questions.is_empty() {
            let mut params = reference.clone();
            params.insert("inputResponses", driver.answer_all(questions, deadline).await?);
            driver.send(call.follow_up("tasks/update", params), deadline).await?;
            (pause, last_heard) = (FIRST_PAUSE, Instant::now());
        }
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Closed | ErrorKind::Connect)
        || matches!(error.status(), Some(429 | 502..=504))
}

/// Whether a tool can be called only as a task, in the way of revision 2025-11-25.
pub(crate) fn is_required(client: &Reconnector, call: &Request) -> bool {
    let connection = client.current();
    connection.server().revision() == Revision::V2025_11_25
        && call.tool().is_some_and(|tool| connection.tools.get(tool).needs_task)
        && call.params.get("task").is_none()
}

/// In that revision the client asks for a task, and `tasks/result` waits for its end.
pub(crate) async fn run_older(
    driver: &mut Driver,
    mut call: Request,
    deadline: Instant,
) -> Result<RawJson> {
    call.params.insert("task", RawJson::EMPTY);
    let (created, call) = driver.send(call, deadline).await?;
    let Some(task) = created.get("task").and_then(|task| task.object()) else { return Ok(created) };
    let reference = reference(&task)?;
    let mut guard = CancelOnDrop::new(&driver.client, &call, &reference);
    let mut wait = call.follow_up("tasks/result", reference);
    wait.timeout = crate::options::FOREVER;
    let (result, _) = driver.send(wait, deadline).await?;
    guard.request = None;
    Ok(result)
}
