//! Runs a handler, and sees to it that the call gets exactly one outcome.

use super::admission::{Slot, admit_caller, check_room, force_slot};
use super::blocking::on_a_thread;
use super::outcome::{CallInfo, Ending};
use super::request::RequestContext;
#[cfg(feature = "questions")]
use crate::ask::{Binding, Questions, Round};
use crate::call::{Effect, RunningCall, Started};
use crate::catalog::{Invocation, ListedTools, Next, Target};
use crate::error::Error;
use crate::handler::rules::ItemRules;
use crate::handler::{
    Context, Entry, ErasedHandler, ExtraMeta, HandlerFuture, RelayedParts, RequestMeta, TaskSupport,
};
use crate::schema::MAX_DEPTH;
use crate::tasks::{MayBecomeTask, Task, has_extension, require_extension, run_as_task};
use futures_util::FutureExt;
use http::Extensions;
use sluicegate_wire::json::{Node, Tape};
use sluicegate_wire::{RpcError, headers};
use std::any::Any;
use std::future::ready;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// Which handler to run, and on what.
pub(super) struct Job<'a> {
    pub(super) target: Target,
    pub(super) entry: &'a Arc<Entry>,
    pub(super) handler: &'a ErasedHandler,
    pub(super) subject: &'a str,
    pub(super) arguments: Node<'a>,
    /// Is there if the request named one of the directory's tools.
    pub(super) listed_tools: Option<&'a ListedTools>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        target: Target,
        entry: &'a Arc<Entry>,
        subject: &'a str,
        arguments: Node<'a>,
    ) -> Self {
        Self { target, entry, handler: &entry.handler, subject, arguments, listed_tools: None }
    }
}

pub(super) fn invoke(request: &RequestContext<'_>, job: Job<'_>) -> Result<Started, RpcError> {
    // The observer was told of this request before its item was known.
    if let Some(tracing) = request.tracing
        && (request.provided.is_some() || job.listed_tools.is_some())
    {
        tracing.record.set_late_item(&job.entry.key);
    }
    admit_caller(request, job.entry)?;
    let mut locals = Extensions::new();
    if let Some(listed) = job.listed_tools {
        locals.insert(listed.clone());
    }
    #[cfg(feature = "questions")]
    let (has_rounds, may_cache) = match prepare_questions(request, &job, &mut locals)? {
        Questioning::Resumed(call) => {
            if let Some(tracing) = request.tracing {
                tracing.reporter.mark_resumed();
            }
            return Ok(Started::Running(call));
        }
        Questioning::InRounds { is_first } => (true, is_first),
        Questioning::Direct => (false, true),
    };
    #[cfg(not(feature = "questions"))]
    let (has_rounds, may_cache) = (false, true);

    let arguments_memory = check_room(request)?;
    let context = call_context(request, &job, locals, has_rounds)?;
    // A thread cannot be stopped, so it keeps its call's slot for as long as it runs.
    let thread_slot = job.entry.is_blocking.then(|| Arc::new(force_slot(request)));

    // Most handlers finish on their first poll, and so need no waker, timer or task.
    let first_poll = catch_unwind(AssertUnwindSafe(|| {
        let mut work = assemble(request, &job, context.as_ref(), thread_slot.clone())?;
        Ok((work.poll_unpin(&mut std::task::Context::from_waker(Waker::noop())), work))
    }));
    let info = CallInfo {
        target: job.target,
        entry: job.entry,
        subject: job.subject,
        context: context.as_ref(),
        policy: &request.snapshot.policy,
        memory: (&request.server.budget.memory, request.share),
        may_cache,
    };
    let outbox = context.as_ref().map(|context| context.0.outbox.clone());
    let ending = match first_poll {
        Ok(Err(refusal)) => return Err(refusal),
        Err(panic) => Ending::Stopped(panicked(panic)),
        Ok(Ok((Poll::Ready(result), _))) => Ending::Returned(result),
        Ok(Ok((Poll::Pending, work))) => {
            let held =
                (thread_slot.unwrap_or_else(|| Arc::new(force_slot(request))), arguments_memory);
            let timeout = job.entry.timeout.unwrap_or(request.server.limits.call_time);
            let (owned, aborting) = (info.to_owned(), request.server.shutdown.aborting.clone());
            // Dropping the call cancels it, even before it is polled again.
            let cancel = context.as_ref().map(|context| context.0.cancelled.clone().drop_guard());
            let mut call = RunningCall::new(outbox, async move {
                let ending = supervise(work, timeout, owned.context.as_ref(), &aborting).await;
                match (&ending, cancel) {
                    (Ending::Returned(_), Some(cancel)) => _ = cancel.disarm(),
                    (_, cancel) => drop(cancel),
                }
                drop(held);
                owned.as_info().conclude(ending)
            });
            let Some(context) = context else { return Ok(Started::Running(call)) };
            if context.0.locals.get::<MayBecomeTask>().is_some() {
                if let Some(tracing) = request.tracing {
                    tracing.reporter.follow(&mut call, tracing::Span::current());
                }
                let (tasks, gate) = (request.server.tasks.clone(), job.entry.gate.clone());
                let (context, may_write) = (context.clone(), job.entry.may_write);
                call = call.wrapped(|call, outbox| {
                    run_as_task(tasks, call, outbox, context, gate, may_write)
                });
            }
            #[cfg(feature = "questions")]
            if has_rounds {
                let rounds = request.server.rounds.clone();
                let binding = binding(request, &job).to_owned();
                let reporter = request.tracing.map(|tracing| tracing.reporter.clone());
                let on_park = move |call: &mut RunningCall| {
                    if let Some(reporter) = reporter {
                        reporter.follow_parked(call);
                    }
                };
                call = call
                    .wrapped(|call, outbox| rounds.run(call, outbox, context, binding, on_park));
            }
            return Ok(Started::Running(call));
        }
    };
    let outcome = info.conclude(ending);
    Ok(match outbox.filter(|outbox| !outbox.is_empty()) {
        Some(outbox) => Started::Running(RunningCall::new(Some(outbox), ready(outcome))),
        None => Started::Done(outcome),
    })
}

/// How a call's questions reach its client.
#[cfg(feature = "questions")]
enum Questioning {
    /// It asks none, or sends them in its session.
    Direct,
    InRounds {
        is_first: bool,
    },
    /// The request is a round of a parked call, so no handler begins.
    Resumed(RunningCall),
}

#[cfg(feature = "questions")]
fn prepare_questions(
    request: &RequestContext<'_>,
    job: &Job<'_>,
    locals: &mut Extensions,
) -> Result<Questioning, RpcError> {
    // Middleware can ask too.
    let (needs, policy) = (job.handler.needs, &request.snapshot.policy);
    let may_ask = needs.questions
        || !policy.middleware.is_empty()
        || (needs.context && policy.links_accounts);
    if !may_ask || !matches!(job.target, Target::Tool | Target::Prompt | Target::Resource) {
        return Ok(Questioning::Direct);
    }
    let rounds = &request.server.rounds;
    if !request.revision.is_stateless() {
        locals.insert(Arc::new(Questions::new(rounds.answer_timeout)));
        return Ok(Questioning::Direct);
    }
    match rounds.open(request.request, || binding(request, job), job.entry.may_write)? {
        Round::Run { questions, claim, is_first } => {
            locals.insert(questions);
            if let Some(claim) = claim {
                locals.insert(Arc::new(claim));
            }
            Ok(Questioning::InRounds { is_first })
        }
        // The parked call holds a slot already, and a caller at their limit must still be able to end it.
        Round::Resume(state, answers) => {
            let outbox = crate::call::Outbox::new(request.memory());
            let resumed = rounds.parking.clone().resume(
                state,
                answers,
                request.share,
                request.revision,
                outbox.clone(),
            );
            Ok(Questioning::Resumed(RunningCall::new(Some(outbox), resumed)))
        }
    }
}

#[cfg(feature = "questions")]
fn binding<'a>(request: &RequestContext<'a>, job: &Job<'a>) -> Binding<'a> {
    Binding {
        caller: request.caller.key(&request.snapshot.forwarded),
        method: request.request.method,
        subject: job.subject,
        arguments: job.arguments,
    }
}

/// A handler with only plain arguments cannot see a context, so it is not given one.
fn call_context(
    request: &RequestContext<'_>,
    job: &Job<'_>,
    mut locals: Extensions,
    has_rounds: bool,
) -> Result<Option<Context>, RpcError> {
    let (needs, meta) = (job.handler.needs, &request.request.meta);
    let capabilities = meta.capabilities.filter(|_| request.revision.is_stateless());
    if job.entry.task == TaskSupport::Required {
        require_extension(capabilities)?;
    }
    let may_become_task = job.entry.task != TaskSupport::Never && has_extension(capabilities);
    if !needs.context && !may_become_task && request.snapshot.policy.middleware.is_empty() {
        return Ok(None);
    }
    if may_become_task {
        locals.insert(MayBecomeTask::default());
    }
    let meta_members = |is_wanted: fn(&str) -> bool| {
        let all = request.request.params.get("_meta").unwrap_or(Node::EMPTY).members();
        let wanted = all.filter(|(name, _)| is_wanted(name));
        wanted.map(|(name, value)| (name.to_owned(), value.to_value())).collect()
    };
    if needs.meta {
        locals.insert(RequestMeta(meta_members(|_| true)));
    }
    if needs.extra_meta {
        locals
            .insert(ExtraMeta(meta_members(|name| !name.starts_with("io.modelcontextprotocol/"))));
    }
    if needs.relays {
        let method = match job.target {
            Target::Tool => "tools/call",
            Target::Prompt => "prompts/get",
            Target::Completion => "completion/complete",
            Target::Resource | Target::Method => "resources/read",
        };
        let meta = request.request.params.get_non_null("_meta").map(Into::into);
        locals.insert(RelayedParts { method, meta, is_subscribing: request.is_subscribing });
    }
    let wants_progress = meta.progress_token.is_some() || may_become_task || has_rounds;
    Ok(Some(request.call_context(job.subject, locals, wants_progress)))
}

/// The handler, inside whatever it needs: a thread, a task, an approval, the middleware.
fn assemble(
    request: &RequestContext<'_>,
    job: &Job<'_>,
    context: Option<&Context>,
    thread_slot: Option<Arc<Slot>>,
) -> Result<HandlerFuture, RpcError> {
    let middleware = &request.snapshot.policy.middleware;
    let rules = job.entry.rules.as_ref().filter(|_| job.target != Target::Completion);
    let refuse = |error: Error| {
        let shown = (!middleware.is_empty()).then(|| job.arguments.to_string());
        with_middleware(request, job, context, shown, Box::pin(ready(Err(error))))
    };
    let fixed = match rules.map(|rules| rules.fix(request.requester(), job.arguments)) {
        Some(Err(error)) => return Ok(refuse(error)),
        Some(Ok(fixed)) => fixed,
        None => None,
    };
    let mut tape = Tape::new();
    let arguments = match &fixed {
        Some(json) => tape
            .read(json.as_bytes(), MAX_DEPTH)
            .map_err(|error| RpcError::internal(error.to_string()))?,
        None => job.arguments,
    };
    let is_judged = !middleware.is_empty()
        || rules.is_some_and(|rules| rules.reads_arguments() || rules.needs_approval());
    // A policy and a gateway must judge what the handler gets, not a spelling that is repaired into it.
    let inspect = |arguments: Node<'_>| -> Result<_, RpcError> {
        check_mirrored(request, job, arguments)?;
        Ok(is_judged.then(|| job.handler.with_defaults(arguments)))
    };
    let (mut work, shown) = match job.handler.start(arguments, context, inspect) {
        Ok((work, shown)) => (work, shown?),
        Err(error) => {
            check_mirrored(request, job, job.arguments)?;
            return Ok(refuse(error));
        }
    };
    if let Some((rules, shown)) = rules.zip(shown.as_ref())
        && let Err(error) = rules.check(request.requester(), shown)
    {
        return Ok(refuse(error));
    }
    if let Some(slot) = thread_slot {
        work = on_a_thread(work, slot);
    }
    if let Some(context) = context {
        let starts_as_task =
            job.entry.task != TaskSupport::Never && !job.handler.needs.controls_task_start;
        let is_run_again = job.entry.may_write && context.has_round_claim();
        if starts_as_task || is_run_again {
            work =
                Box::pin(after_preliminaries(context.clone(), starts_as_task, is_run_again, work));
        }
    }
    if let Some(rules) = rules.filter(|rules| rules.needs_approval()) {
        let (context, shown) = context
            .zip(shown.clone())
            .ok_or_else(|| RpcError::internal("The call cannot be put to the user."))?;
        work = Box::pin(after_approval(rules.clone(), context.clone(), shown, work));
    }
    Ok(with_middleware(request, job, context, shown.filter(|_| !middleware.is_empty()), work))
}

async fn after_approval(
    rules: Arc<dyn ItemRules>,
    context: Context,
    arguments: String,
    work: HandlerFuture,
) -> crate::error::Result<sluicegate_wire::Output> {
    rules.approve(&context, context.subject(), &arguments).await?;
    work.await
}

async fn after_preliminaries(
    context: Context,
    starts_as_task: bool,
    is_run_again: bool,
    work: HandlerFuture,
) -> crate::error::Result<sluicegate_wire::Output> {
    // This state makes the tool run again from its start. Claim the round first, so that a second
    // copy of the request cannot run it too.
    if is_run_again {
        context.begin_write(None).await?.settle(Effect::None);
    }
    if starts_as_task {
        Task(context).start().await?;
    }
    work.await
}

fn with_middleware(
    request: &RequestContext<'_>,
    job: &Job<'_>,
    context: Option<&Context>,
    arguments: Option<String>,
    handler: HandlerFuture,
) -> HandlerFuture {
    let (Some(context), Some(arguments)) = (context, arguments) else { return handler };
    let invocation = Invocation {
        target: job.target,
        name: job.subject.into(),
        arguments: arguments.into(),
        writes: job.entry.writes,
        may_write: job.entry.may_write,
        context: context.clone(),
    };
    Box::pin(Next::new(request.snapshot.policy.middleware.clone(), invocation, handler).run())
}

fn check_mirrored(
    request: &RequestContext<'_>,
    job: &Job<'_>,
    arguments: Node<'_>,
) -> Result<(), RpcError> {
    let Some(caller) = request.caller.http() else { return Ok(()) };
    for mirrored in &job.entry.mirrored {
        // Older clients, and calls through the directory, need not send these headers. One that is sent must match.
        let is_required = request.revision.is_stateless()
            && job.listed_tools.is_none()
            && mirrored.is_given(arguments);
        headers::check(&caller.request.headers, &mirrored.header, is_required, |sent| {
            mirrored.matches(sent, arguments)
        })?;
    }
    Ok(())
}

/// Awaits a handler until it returns, panics, passes its deadline, or the server stops.
async fn supervise(
    work: HandlerFuture,
    timeout: Duration,
    context: Option<&Context>,
    aborting: &CancellationToken,
) -> Ending {
    let deadline = async {
        match context {
            Some(context) => context.0.deadline.passed(timeout).await,
            None => tokio::time::sleep(timeout).await,
        }
    };
    tokio::select! {
        biased;
        result = AssertUnwindSafe(work).catch_unwind() => {
            result.map_or_else(|panic| Ending::Stopped(panicked(panic)), Ending::Returned)
        }
        () = deadline => Ending::Stopped(Error::new(format!("The call passed its deadline of {timeout:?} and was stopped."))),
        () = aborting.cancelled() => Ending::Stopped(Error::unavailable("The server shut down before the call finished.")),
    }
}

fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let text = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    Error::from(RpcError::internal("The handler panicked; the server's log has the cause."))
        .because(text.unwrap_or("no message"))
}
