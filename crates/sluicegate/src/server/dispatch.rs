//! Routes a request by its method.

use super::catalog::{Page, unknown_cursor};
use super::core::Core;
use super::invoke::Job;
use super::middleware::Target;
use super::running::Started;
use crate::call::{Caller, Peer};
use crate::handler::Entry;
use crate::wire::{Body, Completion, List, Output, Reply, Request, Revision, RpcError, Tape};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;

/// A request, with everything that is known about who sent it.
pub(crate) struct Asked<'a> {
    pub(crate) request: &'a Request<'a>,
    pub(crate) revision: Revision,
    pub(crate) caller: &'a Caller,
    pub(crate) peer: Peer<'a>,
    pub(crate) session: Option<&'a Arc<str>>,
    /// What continues the request's trace upstream.
    pub(crate) upstream_headers: Option<&'a http::HeaderMap>,
}

impl Asked<'_> {
    pub(crate) fn reply(&self, outcome: Result<Body, RpcError>) -> Started {
        Started::Done(Reply::new(Some(self.request.id.clone()), self.revision, outcome))
    }
}

impl Core {
    pub(crate) fn dispatch(self: &Arc<Self>, asked: &Asked<'_>) -> Result<Started, RpcError> {
        let (request, catalog) = (asked.request, self.handle.catalog());
        let is_stateless = asked.revision.is_stateless();
        match request.method {
            "tools/call" => {
                let name = request.required_subject()?;
                let entry = self.find(catalog.tools.entries.get(name), "tool", name)?;
                self.invoke(asked, Job::new(Target::Tool, entry, name, request.arguments()))
            }
            "prompts/get" if self.offers("prompts") => {
                let name = request.required_subject()?;
                let entry = self.find(catalog.prompts.entries.get(name), "prompt", name)?;
                self.invoke(asked, Job::new(Target::Prompt, entry, name, request.arguments()))
            }
            "resources/read" if self.offers("resources") => {
                let uri = request.required_subject()?;
                let (entry, arguments) =
                    catalog.resource(uri).ok_or_else(|| RpcError::resource_not_found(uri))?;
                self.invoke(
                    asked,
                    Job::new(Target::Resource, entry, uri, Tape::new().hold(&arguments)),
                )
            }
            "tools/list" => self.list(asked, List::Tools),
            "prompts/list" if self.offers("prompts") => self.list(asked, List::Prompts),
            "resources/list" if self.offers("resources") => self.list(asked, List::Resources),
            "resources/templates/list" if self.offers("resources") => {
                self.list(asked, List::Templates)
            }
            "completion/complete" if self.offers("completions") => self.complete(asked),
            "ping" if !is_stateless => Ok(asked.reply(Ok(Body::empty()))),
            "server/discover" if is_stateless => Ok(
                asked.reply(Ok(Body::Prepared(self.greeting(asked.revision, true, asked.caller))))
            ),
            "subscriptions/listen" if is_stateless => self.listen(asked),
            "tasks/get" | "tasks/update" | "tasks/cancel" if is_stateless => self.serve_task(asked),
            method => {
                let entry = catalog.methods.entries.get(method);
                let entry =
                    entry.ok_or_else(|| RpcError::unknown_method(method, asked.revision))?;
                let params = request.params.members().filter(|(name, _)| *name != "_meta");
                let params = params.map(|(name, value)| (name, value.to_value())).collect();
                self.invoke(
                    asked,
                    Job::new(Target::Method, entry, method, Tape::new().hold(&params)),
                )
            }
        }
    }

    fn find<'a>(
        &self,
        entry: Option<&'a Arc<Entry>>,
        noun: &str,
        name: &str,
    ) -> Result<&'a Arc<Entry>, RpcError> {
        match entry {
            Some(entry) if entry.writes && !self.is_writable => {
                Err(RpcError::invalid_params(format!(
                    "The tool {name} writes, and the operator has not made this server writable"
                )))
            }
            Some(entry) => Ok(entry),
            None => Err(RpcError::invalid_params(format!("Unknown {noun}: {name:.100}"))),
        }
    }

    fn list(&self, asked: &Asked<'_>, list: List) -> Result<Started, RpcError> {
        let cursor = asked
            .request
            .params
            .given("cursor")
            .map(|cursor| cursor.as_str().ok_or_else(unknown_cursor))
            .transpose()?;
        let is_known = asked.caller.identity().is_some();
        let page = Page {
            list,
            cursor: cursor.filter(|cursor| !cursor.is_empty()),
            size: self.limits.page,
            cache: self.list_cache.private_if(is_known),
            revision: asked.revision,
        };
        let shows = |entry: &Entry| {
            (self.is_writable || !entry.writes)
                && (!self.hides_gated || self.admit(entry, asked.caller).is_ok())
        };
        let catalog = self.handle.catalog();
        let shelf = catalog.shelf(list);
        let variant = if asked.revision.is_stateless() { 1 + usize::from(is_known) } else { 0 };
        let kept =
            (page.cursor.is_none() && !self.hides_gated).then_some(&shelf.first_pages[variant]);
        let members = match kept.and_then(|kept| kept.get()) {
            Some(members) => members.clone(),
            None => shelf
                .page(&page, shows)
                .inspect(|members| _ = kept.map(|kept| kept.set(members.clone())))?,
        };
        Ok(asked.reply(Ok(Body::Prepared(members))))
    }

    fn complete(self: &Arc<Self>, asked: &Asked<'_>) -> Result<Started, RpcError> {
        #[derive(Deserialize)]
        struct Params {
            r#ref: Reference,
            argument: Argument,
            #[serde(default)]
            context: Value,
        }
        #[derive(Deserialize)]
        #[serde(tag = "type")]
        enum Reference {
            #[serde(rename = "ref/prompt")]
            Prompt { name: String },
            #[serde(rename = "ref/resource")]
            Resource { uri: String },
        }
        #[derive(Deserialize)]
        struct Argument {
            name: String,
            value: String,
        }

        let (Params { r#ref, argument, context }, catalog) =
            (asked.request.decode_params()?, self.handle.catalog());
        let entry = match &r#ref {
            Reference::Prompt { name } => {
                self.find(catalog.prompts.entries.get(&**name), "prompt", name)?
            }
            Reference::Resource { uri } => self.find(
                catalog.templates.entries.get(&**uri).or(catalog.resources.entries.get(&**uri)),
                "resource",
                uri,
            )?,
        };
        if let Some((_, endpoint)) =
            entry.completers.iter().find(|(name, _)| *name == argument.name)
        {
            let others = context
                .get("arguments")
                .filter(|others| others.is_object())
                .cloned()
                .unwrap_or(json!({}));
            let partial = json!({ "value": argument.value, "arguments": others });
            let mut tape = Tape::new();
            return self.invoke(
                asked,
                Job {
                    endpoint,
                    ..Job::new(Target::Completion, entry, &entry.key, tape.hold(&partial))
                },
            );
        }
        self.admit(entry, asked.caller)?;
        let typed = argument.value.to_lowercase();
        let choices = entry.endpoint.schema()["properties"][&argument.name]["enum"]
            .as_array()
            .into_iter()
            .flatten();
        let values = choices
            .filter_map(Value::as_str)
            .filter(|choice| choice.to_lowercase().starts_with(&typed));
        Ok(asked.reply(Ok(Body::Output(Output::Completion(Completion {
            values: values.map(Into::into).collect(),
        })))))
    }
}
