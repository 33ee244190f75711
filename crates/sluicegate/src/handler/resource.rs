//! Resources: data that a client reads by URI.

use super::entry::Entry;
use super::function::Handler;
use super::item::{Item, ItemSpec};
use super::template::Template;
use crate::error::{Error, Result};
use http::Extensions;
use serde_json::json;
use sluicegate_wire::{Annotations, Cache, Completion, ResourceResult};

/// A resource, or a family of them. Most are made with [`#[resource]`](crate::resource).
///
/// A URI with variables is a template, and they become the handler's arguments: `{id}` is one
/// segment, `{+path}` is several, and `{?page,size}` are optional query parameters. Values arrive
/// percent-decoded. A URI is not found if a value holds a `..` segment or a control character, if
/// `{id}` holds a slash, or if its query repeats a name or has one that the template lacks.
///
/// ```
/// # use sluicegate::prelude::*;
/// let note = Resource::new("notes://{id}", |id: u32| (id == 1).then_some("Buy milk")).args(["id"]);
/// ```
pub type Resource = Item<ResourceResult>;

impl Resource {
    /// A resource served by a sync or async function.
    pub fn new<M>(uri: impl Into<String>, handler: impl Handler<ResourceResult, M>) -> Self {
        let mut resource = Self::named(uri.into(), handler);
        let ItemSpec { key, template, .. } = &mut resource.spec;
        *template = key.contains('{').then(|| Template::parse(key));
        resource
    }

    /// Its media type.
    pub fn mime_type(self, mime_type: &str) -> Self {
        self.member("mimeType", mime_type)
    }

    /// Hints on who it is for.
    pub fn annotations(self, annotations: Annotations) -> Self {
        self.member("annotations", json!(annotations))
    }

    /// How long clients may keep what they read. A gated resource is never public.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.spec.cache = cache;
        self
    }

    /// Marks it as the HTML of an MCP App. Its URI must begin with `ui://`. Set the app's content
    /// security policy with `.meta("ui", json!({ "csp": .. }))`.
    pub fn app(self) -> Self {
        self.mime_type(Entry::APP_MIME_TYPE)
    }

    /// Suggests values for a variable of the template. See [`Prompt::complete`](super::Prompt).
    pub fn complete<M>(self, variable: &str, handler: impl Handler<Completion, M>) -> Self {
        self.completed_by(variable, handler)
    }
}

pub(crate) fn compile_resource(spec: ItemSpec, shared: &Extensions) -> Result<Entry> {
    let mut entry = Entry::compile(spec, shared, false)?;
    let has_scheme = entry.key.split_once(':').is_some_and(|(scheme, _)| !scheme.is_empty());
    if !has_scheme || entry.key.contains(char::is_whitespace) {
        return Err(Error::new("its URI needs a scheme and no spaces, as in notes://today"));
    }
    if entry.is_app() && !entry.key.starts_with("ui://") {
        return Err(Error::new("an app's URI must begin with ui://"));
    }
    for (name, _) in entry.handler.schema().tree()["properties"].as_object().into_iter().flatten() {
        if !entry.template.as_ref().is_some_and(|template| template.has_variable(name)) {
            return Err(Error::new(format!("it takes `{name}`, so its URI must hold {{{name}}}")));
        }
    }
    let key = if entry.template.is_some() { "uriTemplate" } else { "uri" };
    entry.definition.insert(key.into(), json!(entry.key));
    Ok(entry)
}
