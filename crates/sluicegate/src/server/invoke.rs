//! Runs a handler, and sees to it that the call gets exactly one answer.

use super::blocking::{Slot, on_a_thread};
use super::core::Core;
use super::dispatch::Asked;
use super::middleware::{Invocation, Next, Target};
use super::running::{Outcome, Running, Started};
use super::tasks::Task;
#[cfg(feature = "questions")]
use crate::ask::{Binding, Interview};
use crate::call::{Call, Caller, Context, RequestMeta, Rounds};
use crate::error::{Error, Kind, Result};
use crate::handler::{Endpoint, Entry, TaskSupport, Work};
use crate::wire::{Body, Id, Node, Output, RpcError, ToolResult};
use futures_util::FutureExt;
use http::Extensions;
use sha2::{Digest, Sha256};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use tokio::time::Instant;

/// Which handler to run, and on what.
pub(super) struct Job<'a> {
    pub(super) target: Target,
    pub(super) entry: &'a Arc<Entry>,
    pub(super) endpoint: &'a Endpoint,
    pub(super) subject: &'a str,
    pub(super) arguments: Node<'a>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        target: Target,
        entry: &'a Arc<Entry>,
        subject: &'a str,
        arguments: Node<'a>,
    ) -> Self {
        Self { target, entry, endpoint: &entry.endpoint, subject, arguments }
    }
}

impl Core {
    pub(super) fn invoke(
        self: &Arc<Self>,
        asked: &Asked<'_>,
        job: Job<'_>,
    ) -> Result<Started, RpcError> {
        self.admit(job.entry, asked.caller)?;
        if self.calls.len() >= self.limits.calls {
            return Err(RpcError::unavailable(
                "The server has too many calls in flight. Try again shortly.",
            ));
        }
        if asked.caller.over_http {
            self.rate.admit(self.fingerprint(asked.caller))?;
        }
        let context = self.context_for(asked, &job)?;

        // A thread cannot be stopped, so it keeps its call's slot for as long as it runs.
        let take_slot = || Arc::new(self.calls.token());
        let thread_slot = job.entry.blocking.then(take_slot);

        // Most handlers finish on their first poll, and so need no waker, timer or task.
        let first = catch_unwind(AssertUnwindSafe(|| {
            let mut work = self.assemble(&job, context.as_ref(), thread_slot.clone());
            match work.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())) {
                Poll::Ready(result) => Ok(result),
                Poll::Pending => Err(work),
            }
        }));
        let running = |work| Running::new(self.clone(), asked, context.clone(), work);
        let started = match first.unwrap_or_else(|panic| Ok(Err(panicked(panic)))) {
            Ok(result) => {
                let outcome =
                    conclude(result, job.target, job.entry, job.subject, context.as_ref());
                if context.as_ref().is_none_or(|context| context.0.outbox.is_empty()) {
                    return Ok(Started::Done(super::running::reply(
                        asked.into(),
                        context.as_ref(),
                        outcome,
                    )));
                }
                running(Box::pin(std::future::ready(outcome)))
            }
            Err(work) => {
                let (core, slot, context) =
                    (self.clone(), thread_slot.unwrap_or_else(take_slot), context.clone());
                let (target, entry, subject) =
                    (job.target, job.entry.clone(), job.subject.to_owned());
                running(Box::pin(async move {
                    let result = core
                        .supervise(
                            work,
                            entry.timeout.unwrap_or(core.limits.call_time),
                            context.as_ref(),
                        )
                        .await;
                    drop(slot);
                    conclude(result, target, &entry, &subject, context.as_ref())
                }))
            }
        };
        Ok(Started::Running(started))
    }

    /// A handler with only plain arguments cannot see a context, so it is not given one.
    fn context_for(&self, asked: &Asked<'_>, job: &Job<'_>) -> Result<Option<Context>, RpcError> {
        let (needs, has_middleware) = (job.endpoint.needs, !self.middleware.is_empty());
        if !needs.context && !has_middleware && job.entry.task == TaskSupport::None {
            return Ok(None);
        }
        let mut locals = Extensions::new();
        #[cfg(feature = "questions")]
        if (needs.questions || has_middleware)
            && matches!(job.target, Target::Tool | Target::Prompt | Target::Resource)
        {
            let interview = Arc::new(self.interview(asked, job)?);
            locals.insert::<Arc<dyn Rounds>>(interview.clone());
            locals.insert(interview);
        }
        if needs.meta {
            let members = asked.request.params.get("_meta").unwrap_or(Node::EMPTY).members();
            let owned = members.map(|(name, value)| (name.to_owned(), value.to_value()));
            locals.insert(RequestMeta(owned.collect()));
        }
        if job.entry.task != TaskSupport::None {
            locals.extend(Task::plan(asked, job.entry, self.limits.task_time)?);
        }
        Ok(Some(self.context(asked, job.subject, locals)))
    }

    #[cfg(feature = "questions")]
    fn interview(&self, asked: &Asked<'_>, job: &Job<'_>) -> Result<Interview, RpcError> {
        let binding = Binding {
            caller: self.fingerprint(asked.caller).map(Vec::from).unwrap_or_default(),
            method: asked.request.method.to_owned(),
            subject: job.subject.to_owned(),
            arguments: job.arguments.to_value(),
        };
        let (patience, has_session) = (self.limits.question_time, asked.peer.has_session);
        Interview::resume(asked.request, binding, &self.keys, patience, has_session)
    }

    /// A digest of the caller's identity, or failing that, of the credentials that they sent.
    /// There is none for a caller who cannot be told from any other.
    fn fingerprint(&self, caller: &Caller) -> Option<[u8; 32]> {
        if let Some(identity) = caller.identity() {
            return Some(identity.fingerprint());
        }
        let names = self.allow_list.credentials.iter().chain([&http::header::AUTHORIZATION]);
        let sent = names.filter_map(|name| {
            Some([name.as_str().as_bytes(), b":", caller.header(name)?.as_bytes(), b"\n"].concat())
        });
        sent.reduce(|all, one| [all, one].concat()).map(|all| Sha256::digest(all).into())
    }

    pub(super) fn context(&self, asked: &Asked<'_>, subject: &str, locals: Extensions) -> Context {
        Context(Arc::new(Call {
            shared: self.shared.clone(),
            locals,
            caller: asked.caller.concealed(),
            revision: asked.revision,
            capabilities: asked.peer.capabilities.to_string(),
            client_info: asked.peer.info.to_string(),
            log_level: asked.peer.log_level,
            progress_token: asked.request.meta.progress_token.and_then(Id::read),
            outbox: Default::default(),
            cancelled: Default::default(),
            is_task: Default::default(),
            had_effect: Default::default(),
            extra_time: Default::default(),
            subject: subject.into(),
            session: asked.session.cloned(),
            upstream_headers: asked.upstream_headers.cloned().unwrap_or_default(),
        }))
    }

    /// The handler, inside whatever it needs: a thread, a task, the middleware.
    fn assemble(
        &self,
        job: &Job<'_>,
        context: Option<&Context>,
        thread_slot: Option<Slot>,
    ) -> Work {
        let (started, repaired) = job.endpoint.start(job.arguments, context);
        let handler = match started {
            Err(error) => Box::pin(std::future::ready(Err(error))),
            Ok(work) => {
                let work = match thread_slot {
                    Some(slot) => on_a_thread(work, slot),
                    None => work,
                };
                match context.filter(|_| {
                    job.entry.task != TaskSupport::None && !job.endpoint.needs.starts_task
                }) {
                    Some(context) => Task::around(context.clone(), work),
                    None => work,
                }
            }
        };
        let Some(context) = context.filter(|_| !self.middleware.is_empty()) else { return handler };
        // A policy must judge what the handler will get, not a spelling that is repaired into it.
        let arguments =
            repaired.map_or_else(|| job.arguments.to_string(), |json| json.to_string()).into();
        let (target, name, writes) = (job.target, job.subject.into(), job.entry.writes);
        let invocation = Invocation { target, name, arguments, writes, context: context.clone() };
        Box::pin(Next { chain: self.middleware.clone(), position: 0, invocation, handler }.run())
    }

    async fn supervise(
        &self,
        work: Work,
        timeout: Duration,
        context: Option<&Context>,
    ) -> Result<Output> {
        let deadline = async {
            let start = Instant::now();
            let allowed = || {
                timeout.saturating_add(
                    context.map_or(Duration::ZERO, |context| *context.0.extra_time.lock()),
                )
            };
            // An answer brings the deadline closer again, so no one sleep may be longer than the timeout.
            while let Some(remaining) =
                allowed().checked_sub(start.elapsed()).filter(|remaining| !remaining.is_zero())
            {
                tokio::time::sleep(remaining.min(timeout).max(Duration::from_millis(1))).await;
            }
        };
        let stopped = tokio::select! {
            biased;
            result = AssertUnwindSafe(work).catch_unwind() => return result.unwrap_or_else(|panic| Err(panicked(panic))),
            () = deadline => Error::new(format!("The call passed its deadline of {timeout:?} and was stopped.")),
            () = self.aborting.cancelled() => Error::unavailable("The server shut down before the call finished."),
        };
        context.inspect(|context| context.0.cancelled.cancel());
        Err(stopped)
    }
}

fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let text = panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str));
    Error::from(RpcError::internal("The handler panicked; the server's log has the cause"))
        .because(text.unwrap_or("no message"))
}

fn conclude(
    result: Result<Output>,
    target: Target,
    entry: &Entry,
    subject: &str,
    context: Option<&Context>,
) -> Outcome {
    let rounds = context.and_then(|context| context.0.locals.get::<Arc<dyn Rounds>>());
    let is_rejected = result.as_ref().is_err_and(|error| error.rejection().is_some());
    if let Some(questions) = rounds.filter(|_| !is_rejected).and_then(|rounds| rounds.unfinished())
    {
        return Ok(questions);
    }
    let may_cache = rounds.is_none_or(|rounds| !rounds.is_later_round());
    result.and_then(|output| entry.finish(output, subject, may_cache)).or_else(|error| match error
        .report(&entry.key)
    {
        told @ (Kind::Told(_) | Kind::Arguments(_) | Kind::Hidden) if target == Target::Tool => {
            Ok(Body::Output(Output::Tool(ToolResult::error(told.to_string()))))
        }
        other => Err(other.into_protocol()),
    })
}
