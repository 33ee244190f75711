//! Turns what an rmcp handler lists into Sluicegate items that forward to it.

use crate::bridge::{Request, peer_info};
use hashlink::LruCache;
use parking_lot::Mutex;
use rmcp::ServerHandler;
use sluicegate::prelude::*;
use sluicegate::{
    Completion, ExtraMeta, FromContext, Item, PromptResult, Relayed, ResourceResult, Setup,
};
use sluicegate_wire::{ListKind, Pager, RawJson};
use std::sync::Arc;
use tokio::sync::OnceCell;

const SESSIONS_KEPT: usize = 10_000;
const MAX_LIST_BYTES: usize = 64 << 20;

type Adjust = Box<dyn FnOnce(Tool) -> Tool + Send>;

/// An rmcp handler on its way into a server.
#[must_use]
pub struct Mount<H> {
    handlers: Arc<Handlers<H>>,
    adjustments: Vec<(String, Adjust)>,
    read_only: Vec<String>,
}

struct Handlers<H> {
    make: Box<dyn Fn() -> H + Send + Sync>,
    /// A cell is filled once its handler has answered `initialize`.
    sessions: Mutex<LruCache<String, Arc<OnceCell<Arc<H>>>>>,
}

/// What every forwarded call takes.
struct Call {
    context: Context,
    ask: Option<Ask>,
    meta: ExtraMeta,
}

impl FromContext for Call {
    fn from_context(context: &Context) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            ask: Ask::from_context(context).ok(),
            meta: ExtraMeta::from_context(context)?,
        })
    }

    fn prepare(setup: &mut Setup<'_>) -> Result {
        Ask::prepare(setup).and(ExtraMeta::prepare(setup))
    }
}

impl<H: ServerHandler> Mount<H> {
    /// `make` gives a handler for each session, and for each request that has none, as in rmcp.
    ///
    /// A session's handler gets `initialize` and `on_initialized` with its first call. Each replica
    /// keeps the handlers of the 10,000 sessions used last, and makes any other afresh.
    pub fn new(make: impl Fn() -> H + Send + Sync + 'static) -> Self {
        let handlers =
            Handlers { make: Box::new(make), sessions: Mutex::new(LruCache::new(SESSIONS_KEPT)) };
        Self { handlers: Arc::new(handlers), adjustments: Vec::new(), read_only: Vec::new() }
    }

    /// Declares that these tools only read. Any other with no `read_only_hint` counts as a write,
    /// and is served only by a writable server.
    pub fn read_only(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.read_only.extend(names.into_iter().map(Into::into));
        self
    }

    /// Changes one mounted tool, such as to gate it.
    pub fn tool(mut self, name: &str, adjust: impl FnOnce(Tool) -> Tool + Send + 'static) -> Self {
        self.adjustments.push((name.to_owned(), Box::new(adjust)));
        self
    }

    /// Lists what the handler offers now, as a group to merge into a server.
    pub async fn group(self) -> Result<Group> {
        let Self { handlers, mut adjustments, mut read_only } = self;
        let (lister, mut group) = (Arc::new((handlers.make)()), Group::new());
        let capabilities = serde_json::to_value(ServerHandler::get_info(&*lister).capabilities)?;
        let list = async |capability: &str, kind| match capabilities.get(capability) {
            Some(_) => list(&lister, kind).await,
            None => Ok(Vec::new()),
        };
        for mut definition in list("tools", ListKind::Tools).await? {
            if read_only.extract_if(.., |name| definition["name"] == **name).count() > 0 {
                definition["annotations"]["readOnlyHint"] = true.into();
            }
            let own = adjustments.extract_if(.., |(name, _)| definition["name"] == **name);
            group =
                group.tool(own.fold(handlers.tool(&definition), |tool, (_, adjust)| adjust(tool)));
        }
        if let Some(name) = adjustments.first().map(|(name, _)| name).or(read_only.first()) {
            return Err(Error::new(format!("the mounted handler has no tool named {name:?}")));
        }
        let completes = capabilities.get("completions").is_some();
        for definition in list("prompts", ListKind::Prompts).await? {
            group = group.prompt(handlers.prompt(&definition, completes));
        }
        let templates = list("resources", ListKind::Templates).await?;
        for definition in list("resources", ListKind::Resources).await?.iter().chain(&templates) {
            group = group.resource(handlers.resource(definition, completes));
        }
        Ok(group)
    }
}

async fn list<H: ServerHandler>(handler: &Arc<H>, kind: ListKind) -> Result<Vec<Value>> {
    let (mut items, mut pager) = (Vec::new(), Pager::new(kind, MAX_LIST_BYTES));
    while let Some(params) = pager.next_params() {
        let page =
            Request::new(handler, kind.method(), RawJson::from(params).parse()?).send().await?;
        for item in pager.read(&page.members().clone().into()).map_err(Error::new)? {
            items.push(item.parse()?);
        }
    }
    Ok(items)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn named(name: String, arguments: Value) -> Value {
    let mut params = json!({ "name": name });
    params["arguments"] = arguments;
    params
}

/// Copies the listed definition onto the item.
fn described<R>(item: Item<R>, definition: &Value) -> Item<R> {
    definition
        .as_object()
        .into_iter()
        .flatten()
        .fold(item, |item, (key, value)| item.member(key, value.clone()))
}

impl<H: ServerHandler> Handlers<H> {
    fn tool(self: &Arc<Self>, definition: &Value) -> Tool {
        let (handlers, name) = (self.clone(), text(&definition["name"]));
        let tool = Tool::new(
            name.clone(),
            async move |Args(arguments): Args<Value>, call| -> Result<ToolResult> {
                let params = named(name, arguments);
                handlers
                    .with_request("tools/call", params, call, async |request| {
                        request.call_tool().await
                    })
                    .await
            },
        );
        let only_reads = definition["annotations"]["readOnlyHint"] == true;
        described(if only_reads { tool.read_only() } else { tool.writes() }, definition)
            .input_schema(definition["inputSchema"].clone())
    }

    fn prompt(self: &Arc<Self>, definition: &Value, completes: bool) -> Prompt {
        let (handlers, name) = (self.clone(), text(&definition["name"]));
        let reference = json!({ "type": "ref/prompt", "name": name });
        let prompt = Prompt::new(
            name.clone(),
            async move |Args(arguments): Args<Value>, call| -> Result<PromptResult> {
                let result = handlers.forward("prompts/get", named(name, arguments), call).await?;
                Ok(serde_json::from_str(result.json())?)
            },
        );
        let arguments = definition["arguments"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|argument| text(&argument["name"]));
        arguments.filter(|_| completes).fold(described(prompt, definition), |prompt, argument| {
            let (handlers, reference, name) = (self.clone(), reference.clone(), argument.clone());
            prompt.complete(&argument, move |partial, call| {
                handlers.complete(reference, name, partial, call)
            })
        })
    }

    fn resource(self: &Arc<Self>, definition: &Value, completes: bool) -> Resource {
        let (handlers, uri) =
            (self.clone(), text(definition.get("uriTemplate").unwrap_or(&definition["uri"])));
        let resource =
            Resource::new(uri.clone(), async move |call: Call| -> Result<ResourceResult> {
                let params = json!({ "uri": call.context.subject() });
                Ok(serde_json::from_str(
                    handlers.forward("resources/read", params, call).await?.json(),
                )?)
            });
        let expressions = uri.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
        let variables = expressions
            .flat_map(|(expression, _)| expression.trim_matches(['+', '?', '*']).split(','));
        variables.filter(|_| completes).fold(
            described(resource, definition),
            |resource, variable| {
                let (handlers, reference, name) = (
                    self.clone(),
                    json!({ "type": "ref/resource", "uri": uri }),
                    variable.to_owned(),
                );
                resource.complete(variable, move |partial, call| {
                    handlers.complete(reference, name, partial, call)
                })
            },
        )
    }

    async fn complete(
        self: Arc<Self>,
        reference: Value,
        name: String,
        partial: Partial,
        call: Call,
    ) -> Result<Completion> {
        let params = json!({ "ref": reference, "argument": { "name": name, "value": partial.value }, "context": { "arguments": partial.arguments } });
        let result = self.forward("completion/complete", params, call).await?;
        result.members().parse("completion").explain("The mounted handler gave no completion.")
    }

    async fn forward(&self, method: &str, params: Value, call: Call) -> Result<Relayed> {
        self.with_request(method, params, call, async |request| request.send().await).await
    }

    async fn with_request<T>(
        &self,
        method: &str,
        params: Value,
        call: Call,
        send: impl AsyncFnOnce(Request<'_, H>) -> Result<T>,
    ) -> Result<T> {
        let Call { context, ask, meta: ExtraMeta(meta) } = call;
        let (handler, follows_handshake) = self.handler_for(&context, ask.as_ref()).await?;
        let (context, ask) = (Some(&context), ask.as_ref());
        send(Request { handler: &handler, method, params, context, ask, meta, follows_handshake })
            .await
    }

    /// The handler of the call's session, and whether it was initialized just now.
    async fn handler_for(&self, context: &Context, ask: Option<&Ask>) -> Result<(Arc<H>, bool)> {
        let Some(session) = context.session_id() else {
            return Ok((Arc::new((self.make)()), false));
        };
        let cell = {
            let mut sessions = self.sessions.lock();
            let cell = sessions.get(session).cloned().unwrap_or_default();
            sessions.insert(session.to_owned(), cell.clone());
            cell
        };
        let mut is_new = false;
        let handler = cell.get_or_try_init(async || {
            let handler = Arc::new((self.make)());
            let params = serde_json::to_value(peer_info(Some(context)))?;
            let initialize = Request::new(&handler, "initialize", params);
            Request { context: Some(context), ask, ..initialize }.send().await?;
            is_new = true;
            Ok::<_, Error>(handler)
        });
        Ok((handler.await?.clone(), is_new))
    }
}
