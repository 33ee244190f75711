//! Writes the `result` of a response, in the shape that the client's revision expects.

use crate::content::{Content, ResourceContents};
use crate::json::ObjectWriter;
use crate::listing::Cache;
use crate::raw::RawJson;
use crate::result::{Output, ResourceResult, ToolResult};
use crate::revision::Revision;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_SUGGESTIONS: usize = 100;

/// The result of a request, before it is shaped for a revision.
#[derive(Clone)]
pub enum Payload {
    /// What a handler returned.
    Output(Output),
    /// The result of a tool whose output schema allows more than objects. Older clients get its
    /// structured content under `result`, as that schema is listed for them.
    WrappedTool(ToolResult),
    /// A resource's contents, and how long they may be kept.
    Resource(ResourceResult, Cache),
    /// Members that were serialised ahead of time.
    Prepared(Arc<str>),
    /// Questions that the client must answer in another round.
    InputRequired {
        /// The questions, by key.
        questions: BTreeMap<String, RawJson>,
        /// What the client must send back with the answers.
        state: String,
    },
    /// The members of a task that stands in for the result.
    Task(String),
}

/// The `_meta` member by which stateless results name their server.
pub struct ServerInfo(String);

impl ServerInfo {
    /// Prepares it once, for every result.
    pub fn new(name: &str, version: &str) -> Self {
        let info = json!({ "name": name, "version": version });
        Self(ObjectWriter::prepare(|meta| meta.value("io.modelcontextprotocol/serverInfo", &info)))
    }
}

impl Payload {
    /// A result with no members.
    pub fn empty() -> Self {
        Self::Output(Output::Method(Map::new()))
    }

    /// The result of a tool. `is_wrapped` says that its output schema allows more than objects.
    pub fn of_tool(output: Output, is_wrapped: bool) -> Self {
        match output {
            Output::Tool(result) if is_wrapped => Self::WrappedTool(result),
            Output::Relayed(mut relayed) => {
                relayed.is_wrapped = is_wrapped;
                Self::Output(Output::Relayed(relayed))
            }
            other => Self::Output(other),
        }
    }

    /// Whether it is a tool's result that reports a failure.
    pub fn is_tool_error(&self) -> bool {
        match self {
            Self::Output(Output::Tool(result)) | Self::WrappedTool(result) => result.is_error,
            Self::Output(Output::Relayed(relayed)) => relayed.is_error(),
            _ => false,
        }
    }

    /// Adds a block of text, if it is a tool's result.
    pub fn push_text(&mut self, text: &str) {
        match self {
            Self::Output(Output::Tool(result)) | Self::WrappedTool(result) => {
                result.content.push(Content::text(text));
            }
            Self::Output(Output::Relayed(relayed)) => relayed.push_text(text),
            _ => {}
        }
    }

    /// Roughly how many bytes of its own it holds.
    pub fn size(&self) -> usize {
        match self {
            Self::Output(Output::Tool(result)) | Self::WrappedTool(result) => {
                let structured =
                    result.structured_content.as_ref().map_or(0, |json| json.get().len());
                structured + result.content.iter().map(Content::size).sum::<usize>()
            }
            Self::Output(Output::Resource(resource)) | Self::Resource(resource, _) => {
                resource.contents.iter().map(ResourceContents::size).sum()
            }
            Self::Output(Output::Prompt(prompt)) => {
                prompt.messages.iter().map(|message| message.content.size()).sum()
            }
            Self::Output(Output::Relayed(relayed)) => relayed.size(),
            Self::Prepared(members) => members.len(),
            Self::InputRequired { questions, state } => {
                state.len() + questions.values().map(|json| json.as_bytes().len()).sum::<usize>()
            }
            _ => 0,
        }
    }

    /// The `result` object as text.
    pub fn to_json(&self, revision: Revision, server: &ServerInfo) -> String {
        let mut out = Vec::with_capacity(self.size() + 512);
        self.write(&mut out, revision, server);
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    /// Writes the `result` object.
    pub fn write(&self, out: &mut Vec<u8>, revision: Revision, server: &ServerInfo) {
        if let Self::Output(Output::Relayed(relayed)) = self {
            return relayed.write(out, revision);
        }
        ObjectWriter::write(out, |result| {
            let meta = self.write_members(result, revision).filter(|meta| !meta.is_empty());
            if !revision.is_stateless() {
                return result.optional("_meta", meta);
            }
            result.splice(match self {
                Self::InputRequired { .. } => r#""resultType":"input_required""#,
                Self::Task(_) => r#""resultType":"task""#,
                Self::Output(Output::Method(members)) if members.contains_key("resultType") => "",
                _ => r#""resultType":"complete""#,
            });
            ObjectWriter::write(result.key("_meta"), |all| {
                all.splice(&server.0);
                all.extend(meta.into_iter().flatten());
            });
        });
    }

    /// Writes everything but `_meta`, which it returns.
    fn write_members(
        &self,
        result: &mut ObjectWriter<'_>,
        revision: Revision,
    ) -> Option<&Map<String, Value>> {
        match self {
            Self::Prepared(members) => result.splice(members),
            Self::Task(members) => result.splice(members),
            Self::Output(Output::Relayed(_)) => {}
            Self::InputRequired { questions, state } => {
                ObjectWriter::write(result.key("inputRequests"), |requests| {
                    for (key, question) in questions {
                        requests.escaped_key(key).extend_from_slice(question.as_bytes());
                    }
                });
                result.text("requestState", state);
            }
            Self::Resource(resource, cache) => write_resource(result, resource, *cache, revision),
            Self::Output(Output::Resource(resource)) => {
                write_resource(result, resource, Cache::NONE, revision)
            }
            Self::Output(Output::Tool(tool)) | Self::WrappedTool(tool) => {
                write_tool(result, tool, matches!(self, Self::WrappedTool(_)), revision);
                return Some(&tool.meta);
            }
            Self::Output(Output::Prompt(prompt)) => {
                result.optional("description", prompt.description.as_ref());
                result.array("messages", &prompt.messages, |out, message| {
                    ObjectWriter::write(out, |turn| {
                        turn.value("role", &message.role);
                        message.content.write(turn.key("content"), revision);
                    });
                });
            }
            Self::Output(Output::Completion(completion)) => {
                let total = completion.values.len();
                let values = &completion.values[..total.min(MAX_SUGGESTIONS)];
                result.value(
                    "completion",
                    &json!({ "values": values, "total": total, "hasMore": total > values.len() }),
                );
            }
            Self::Output(Output::Method(members)) => {
                result.extend(members.iter().filter(|(key, _)| *key != "_meta"));
                return members.get("_meta")?.as_object();
            }
        }
        None
    }
}

fn write_tool(
    result: &mut ObjectWriter<'_>,
    tool: &ToolResult,
    is_wrapped: bool,
    revision: Revision,
) {
    result.array("content", &tool.content, |out, content| content.write(out, revision));
    // Clients check structured content against the output schema even in an error.
    if tool.is_error {
        return result.splice(r#""isError":true"#);
    }
    let Some(json) = &tool.structured_content else { return };
    if revision.is_stateless() || (json.get().starts_with('{') && !is_wrapped) {
        result.value("structuredContent", json);
    } else {
        ObjectWriter::write(result.key("structuredContent"), |outer| outer.value("result", json));
    }
}

fn write_resource(
    result: &mut ObjectWriter<'_>,
    resource: &ResourceResult,
    cache: Cache,
    revision: Revision,
) {
    result.array("contents", &resource.contents, |out, contents| contents.write(out));
    cache.write(result, revision);
}
