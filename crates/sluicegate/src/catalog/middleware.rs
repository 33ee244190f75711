//! An author's own code around every handler.

use crate::error::Result;
use crate::handler::{Context, HandlerFuture};
use sluicegate_wire::Output;
use std::sync::Arc;

pub(crate) type Middleware = Arc<dyn Fn(Invocation, Next) -> HandlerFuture + Send + Sync>;

/// The kind of handler that a call is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// `tools/call`.
    Tool,
    /// `prompts/get`.
    Prompt,
    /// `resources/read`.
    Resource,
    /// `completion/complete`.
    Completion,
    /// A raw method.
    Method,
}

/// A call that has passed its gate, as middleware sees it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Invocation {
    /// The kind of handler.
    pub target: Target,
    /// The name of the tool, prompt or method, or the URI that is being read.
    pub name: Arc<str>,
    /// The arguments that the handler will get, as JSON, with their defaults. If they fail the
    /// schema, they are as the client sent them, and the handler will not run.
    pub arguments: Arc<str>,
    /// Whether the tool is declared as writing.
    pub writes: bool,
    /// Whether it is a tool that is not `read_only`, whatever else it declares.
    pub may_write: bool,
    /// The call's context, with the caller's identity.
    pub context: Context,
}

/// The rest of a call: any later middleware, and then the handler.
pub struct Next {
    chain: Arc<[Middleware]>,
    position: usize,
    invocation: Invocation,
    handler: HandlerFuture,
}

impl Next {
    pub(crate) fn new(
        chain: Arc<[Middleware]>,
        invocation: Invocation,
        handler: HandlerFuture,
    ) -> Self {
        Self { chain, position: 0, invocation, handler }
    }

    /// Runs it. Middleware that returns without this refuses the call.
    pub async fn run(self) -> Result<Output> {
        let chain = self.chain.clone();
        match chain.get(self.position) {
            Some(middleware) => {
                middleware(self.invocation.clone(), Self { position: self.position + 1, ..self })
                    .await
            }
            None => self.handler.await,
        }
    }
}
