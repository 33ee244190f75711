//! How a server describes itself and what it offers.

use crate::json::ObjectWriter;
use crate::revision::Revision;
use serde_json::{Map, Value, json};
use std::sync::Arc;
use std::time::Duration;

/// A tool, prompt, resource or server as the newest revision lists it.
pub type Definition = Map<String, Value>;

/// One item of a list.
#[derive(Clone, Copy)]
pub struct ListedItem<'a> {
    /// Its members.
    pub definition: &'a Definition,
    /// The same members as another server wrote them, to be listed untouched.
    pub json: Option<&'a str>,
    /// A tool's input schema as JSON, if the definition does not hold it.
    pub input_schema: Option<&'a str>,
}

/// How long clients may keep a result, and whether callers may share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    fresh_for: Duration,
    is_public: bool,
}

impl Cache {
    /// Stale at once.
    pub const NONE: Self = Self::private(Duration::ZERO);

    /// Fresh for a time, for the same caller only.
    pub const fn private(fresh_for: Duration) -> Self {
        Self { fresh_for, is_public: false }
    }

    /// Fresh for a time, and the same for every caller.
    pub const fn public(fresh_for: Duration) -> Self {
        Self { fresh_for, is_public: true }
    }

    /// Makes it private if the condition holds.
    #[must_use]
    pub fn private_if(self, is_private: bool) -> Self {
        Self { is_public: self.is_public && !is_private, ..self }
    }

    pub(crate) fn write(self, result: &mut ObjectWriter<'_>, revision: Revision) {
        if revision.is_stateless() {
            result.value("ttlMs", &self.fresh_for.as_millis());
            result.value("cacheScope", &if self.is_public { "public" } else { "private" });
        }
    }
}

/// The four lists that a server has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListKind {
    /// `tools/list`.
    Tools,
    /// `prompts/list`.
    Prompts,
    /// `resources/list`.
    Resources,
    /// `resources/templates/list`.
    Templates,
}

impl ListKind {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    /// The method that asks for it.
    pub const fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The member of the result that holds the items.
    pub const fn member(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
        }
    }

    /// The members of one page's result.
    pub fn page<'a>(
        self,
        items: impl IntoIterator<Item = ListedItem<'a>>,
        next_cursor: Option<String>,
        cache: Cache,
        revision: Revision,
    ) -> Arc<str> {
        let members = ObjectWriter::prepare(|page| {
            page.array(self.member(), items, |out, item| item.write(out, revision));
            page.optional("nextCursor", next_cursor);
            cache.write(page, revision);
        });
        members.into()
    }
}

impl ListedItem<'_> {
    fn write(self, out: &mut Vec<u8>, revision: Revision) {
        let output_schema = self.definition.get("outputSchema");
        let wraps_output =
            !revision.is_stateless() && output_schema.is_some_and(|it| !is_object_schema(it));
        if let Some(json) = self.json.filter(|_| !wraps_output) {
            return out.extend_from_slice(json.as_bytes());
        }
        ObjectWriter::write(out, |item| {
            for (key, value) in self.definition {
                if key == "outputSchema" && wraps_output {
                    item.value("outputSchema", &wrapped_schema(value.clone()));
                } else {
                    item.extend([(key, value)]);
                }
            }
            if let Some(schema) = self.input_schema
                && !self.definition.contains_key("inputSchema")
            {
                item.raw("inputSchema", schema);
            }
        });
    }
}

/// Whether a schema allows only objects.
pub fn is_object_schema(schema: &Value) -> bool {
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
pub struct ServerDescription<'a> {
    /// The server's name, version and so on.
    pub info: &'a Definition,
    /// What the server can do.
    pub capabilities: Value,
    /// The extensions that it has, by name.
    pub extensions: Map<String, Value>,
    /// Guidance for the model.
    pub instructions: Option<&'a str>,
    /// How long clients may keep this.
    pub cache: Cache,
}

impl ServerDescription<'_> {
    /// The name of the tasks extension.
    pub const TASKS: &'static str = "io.modelcontextprotocol/tasks";

    /// The members of the result.
    pub fn members(mut self, revision: Revision) -> Arc<str> {
        if !revision.is_stateless() {
            self.extensions.remove(Self::TASKS);
        }
        if !self.extensions.is_empty() {
            self.capabilities["extensions"] = self.extensions.into();
        }
        let members = ObjectWriter::prepare(|result| {
            if revision.is_stateless() {
                result.value("supportedVersions", &Revision::ALL);
            } else {
                result.value("protocolVersion", &revision);
            }
            result.value("serverInfo", &self.info);
            result.value("capabilities", &self.capabilities);
            result.optional("instructions", self.instructions);
            self.cache.write(result, revision);
        });
        members.into()
    }
}
