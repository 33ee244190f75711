//! How a server describes itself and what it offers.

use super::json::Object;
use super::revision::Revision;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use std::time::Duration;

/// A tool, prompt, resource or server as the newest revision lists it.
pub(crate) type Definition = Map<String, Value>;

/// An item of a list, and a tool's input schema, which is kept only by its checker.
pub(crate) type Listed<'a> = (&'a Definition, Option<&'a Value>);

/// How long clients may keep a result, and whether callers may share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    fresh_for: Duration,
    is_public: bool,
}

impl Cache {
    /// Stale at once.
    pub(crate) const NONE: Self = Self::private(Duration::ZERO);

    /// Fresh for a time, for the same caller only.
    pub const fn private(fresh_for: Duration) -> Self {
        Self { fresh_for, is_public: false }
    }

    /// Fresh for a time, and the same for every caller.
    pub const fn public(fresh_for: Duration) -> Self {
        Self { fresh_for, is_public: true }
    }

    pub(crate) fn private_if(self, is_private: bool) -> Self {
        Self { is_public: self.is_public && !is_private, ..self }
    }

    pub(super) fn write(self, result: &mut Object<'_>, revision: Revision) {
        if revision.is_stateless() {
            result.value("ttlMs", &self.fresh_for.as_millis());
            result.value("cacheScope", &if self.is_public { "public" } else { "private" });
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    /// The members of one page's result.
    pub(crate) fn page(
        self,
        items: &[Listed<'_>],
        next: Option<String>,
        cache: Cache,
        revision: Revision,
    ) -> Arc<str> {
        let key = match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
        };
        prepare(|page| {
            page.array(key, items, |out, item| {
                Object::write(out, |listed| write_item(listed, item, revision))
            });
            page.optional("nextCursor", next);
            cache.write(page, revision);
        })
    }
}

fn write_item(listed: &mut Object<'_>, &(item, input): &Listed<'_>, revision: Revision) {
    let output = item
        .get("outputSchema")
        .filter(|schema| !revision.is_stateless() && !is_object_schema(schema));
    listed.extend(item.iter().filter(|(key, _)| output.is_none() || *key != "outputSchema"));
    listed.optional("inputSchema", input.filter(|_| !item.contains_key("inputSchema")));
    listed.optional("outputSchema", output.cloned().map(wrapped_schema));
}

pub(crate) fn is_object_schema(schema: &Value) -> bool {
    schema["type"] == "object"
}

/// Before 2026-07-28 structured output must be an object, so anything else goes under `result`.
fn wrapped_schema(mut schema: Value) -> Value {
    let definitions = schema.as_object_mut().and_then(|schema| schema.remove("$defs"));
    let mut wrapper =
        json!({ "type": "object", "properties": { "result": schema }, "required": ["result"] });
    if let Some(definitions) = definitions {
        wrapper["$defs"] = definitions;
    }
    wrapper
}

/// What `initialize` and `server/discover` say.
pub(crate) struct Greeting {
    pub(crate) info: Definition,
    pub(crate) capabilities: Value,
    pub(crate) instructions: Option<String>,
    pub(crate) cache: Cache,
}

impl Greeting {
    pub(crate) fn members(&self, revision: Revision) -> Arc<str> {
        prepare(|result| {
            if revision.is_stateless() {
                result.value("supportedVersions", &Revision::ALL);
            } else {
                result.value("protocolVersion", &revision);
            }
            result.value("serverInfo", &self.info);
            result.value("capabilities", &self.capabilities);
            result.optional("instructions", self.instructions.as_ref());
            self.cache.write(result, revision);
        })
    }
}

fn prepare(members: impl FnOnce(&mut Object<'_>)) -> Arc<str> {
    let mut out = Vec::new();
    Object::write(&mut out, members);
    String::from_utf8_lossy(&out[1..out.len() - 1]).into()
}
