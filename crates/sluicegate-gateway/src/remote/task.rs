//! Follows a stateless source's task, inside a task of the gateway's own.
//!
//! So the source's id stays here, and the gateway's rules say who may see the task, on any replica.

use super::failure::ForwardError;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryFutureExt};
use serde::Deserialize;
use sluicegate::{Context, Error, Explain, FromContext, InputRequest, Result, RpcError, Task};
use sluicegate_client::{Call, ErrorKind, RawJson, RawObject};
use std::collections::HashSet;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// The pause before the first poll. It then doubles, unless the source names an interval.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// How long a source at a URL may be away before its task is given up.
const OUTAGE: Duration = Duration::from_mins(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskState {
    status: String,
    status_message: Option<String>,
    poll_interval_ms: Option<u64>,
    input_requests: Option<RawJson>,
    result: Option<RawJson>,
    error: Option<RpcError>,
}

struct CancelOnDrop(Option<Call<RawJson>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some((cancel, runtime)) =
            self.0.take().zip(tokio::runtime::Handle::try_current().ok())
        {
            runtime.spawn(cancel.first_result());
        }
    }
}

/// `request` makes a request to the source, and `ask` puts a question to the caller.
pub(super) async fn follow_task<Answered: Future<Output = Result<RawJson>>>(
    context: &Context,
    created: &RawObject,
    request: impl Fn(&'static str, RawObject) -> Call<RawJson>,
    ask: impl Fn(InputRequest) -> Answered,
) -> Result<RawJson, ForwardError> {
    let mut reference = RawObject::default();
    reference.insert(
        "taskId",
        created.get("taskId").explain("The source gave a task with no id.")?.clone(),
    );
    let send = |method, params: &RawObject| request(method, params.clone());
    let mut cancellation = CancelOnDrop(Some(send("tasks/cancel", &reference)));
    Task::from_context(context)?.start().await?;

    let (mut asked, mut answers) = (HashSet::new(), FuturesUnordered::new());
    let (mut pause, mut last_heard) = (FIRST_PAUSE, Instant::now());
    let (mut message, mut messages) = (None, 0.0);
    loop {
        tokio::select! {
            () = sleep(pause) => {}
            Some(answered) = answers.next() => {
                let (key, answer): (String, RawJson) = answered?;
                let (mut responses, mut params) = (RawObject::default(), reference.clone());
                responses.insert(key, answer);
                params.insert("inputResponses", responses);
                send("tasks/update", &params).first_result().await?;
                pause = FIRST_PAUSE;
            }
        }
        let task: TaskState = match send("tasks/get", &reference).first_result().await {
            Ok(state) => state.parse().explain("The source gave a task that is not valid.")?,
            Err(error) if is_passing(&error) && last_heard.elapsed() < OUTAGE => {
                pause = USUAL_PAUSE.max(pause);
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        if !matches!(&*task.status, "working" | "input_required") {
            cancellation.0 = None;
            return match (task.result, task.error) {
                (Some(result), _) if task.status == "completed" => Ok(result),
                (_, Some(error)) => Err(Error::from(error).into()),
                _ => Err(Error::new(format!("The source's task is {:.100}.", task.status)).into()),
            };
        }
        let named = task.poll_interval_ms.map(Duration::from_millis);
        pause = named.unwrap_or((pause * 2).min(USUAL_PAUSE)).clamp(FIRST_PAUSE, OUTAGE / 2);
        last_heard = Instant::now();
        if task.status_message != message {
            (message, messages) = (task.status_message, messages + 1.0);
            context.report(messages, None, message.as_deref());
        }
        for question in InputRequest::all(task.input_requests.as_ref()) {
            let key = question.key.clone();
            if asked.insert(key.clone()) {
                answers.push(ask(question).map_ok(|answer| (key, answer)));
            }
        }
    }
}

/// Whether the next poll may fare better.
fn is_passing(error: &sluicegate_client::Error) -> bool {
    error.kind() == ErrorKind::Connect || matches!(error.status(), Some(429 | 502..=504))
}
