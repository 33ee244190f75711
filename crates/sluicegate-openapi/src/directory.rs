//! One index of every tool and operation that a server offers, whichever source each comes from.

use crate::naming::brief;
use crate::reply::READ_MORE;
use crate::search::{Document, FIND, Search, Searchable, find, find_arguments};
use crate::tools::{
    DESCRIBE, Service, about_runner, describe_arguments, no_operation, run_schema, runner,
    wrong_runner,
};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use sluicegate::prelude::*;
use sluicegate::{Directory, ListedTool, ListedTools, RawJson, RawObject, Redirect};
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

/// Callers mostly have the same tools, and so share one index.
const INDEXES_KEPT: usize = 8;
const SUMMARY_BYTES: usize = 200;

/// The operations of an API that is served through search, for [`SearchDirectory::api`].
#[derive(Clone)]
pub struct Operations(pub(crate) Arc<Service>);

/// Offers all of a server's tools through `find_operations`, `describe_operation`, `read` and `write`.
///
/// ```
/// # use sluicegate::prelude::*;
/// # use sluicegate_openapi::SearchDirectory;
/// let (max_listed, budget) = (128, 40_000);
/// let server = Server::new("many").directory(SearchDirectory::past(max_listed, budget));
/// ```
#[must_use]
pub struct SearchDirectory {
    max_listed: usize,
    budget: usize,
    apis: Vec<PrefixedApi>,
    /// The latest first.
    indexes: Mutex<VecDeque<Arc<Index>>>,
}

#[derive(Clone)]
struct PrefixedApi {
    source: String,
    /// With its underscore, unless it is empty.
    prefix: String,
    service: Arc<Service>,
}

/// The tools come first, and then each API's operations.
struct Index {
    built_from: ListedTools,
    /// For each of its [unfiltered](ListedTools::unfiltered) tools, whether it is among `tools`.
    is_indexed: Vec<bool>,
    tools: Vec<IndexedTool>,
    apis: Vec<PrefixedApi>,
    search: Search,
}

struct IndexedTool {
    name: String,
    source: String,
    summary: String,
    may_write: bool,
}

/// What a name stands for.
struct Named<'a> {
    /// The tool itself, or the one that runs the operation.
    tool: ListedTool<'a>,
    /// An API, and the operation's name there.
    operation: Option<(&'a PrefixedApi, &'a str)>,
    writes: bool,
}

impl SearchDirectory {
    /// For callers with more than `max_listed` tools. `budget` is the most characters in one result.
    pub fn past(max_listed: usize, budget: usize) -> Self {
        Self { max_listed, budget, apis: Vec::new(), indexes: Mutex::default() }
    }

    /// Indexes an API's operations in place of its own search tools, which have this
    /// [source](Group::source) and prefix.
    pub fn api(mut self, source: &str, prefix: Option<&str>, operations: Operations) -> Self {
        let prefix = prefix.map(|prefix| format!("{prefix}_")).unwrap_or_default();
        self.apis.push(PrefixedApi { source: source.to_owned(), prefix, service: operations.0 });
        self
    }

    /// Finds a tool or an operation, even one that is hidden from the caller.
    fn named<'a>(&'a self, name: &'a str, listed: &'a ListedTools) -> Result<Named<'a>> {
        let operation = self.apis.iter().find_map(|api| {
            let operation = name.strip_prefix(&api.prefix)?;
            let writes = api.service.named(operation).ok()?.writes;
            let tool = api.runner(writes, listed)?;
            Some(Named { tool, operation: Some((api, operation)), writes })
        });
        let tool = || {
            listed.find(name).map(|tool| Named { tool, operation: None, writes: tool.may_write() })
        };
        operation.or_else(tool).ok_or_else(|| no_operation(name))
    }

    /// The call that `read` or `write` is asked to make.
    fn chosen(&self, tool: &str, arguments: &RawJson, listed: &ListedTools) -> Result<Redirect> {
        let mut given = arguments.object().unwrap_or_default();
        let name: String =
            given.parse("name").ok_or_else(|| Error::arguments("`name` is required"))?;
        if let Some((other, _)) =
            given.iter().find(|(key, _)| !matches!(*key, "name" | "arguments"))
        {
            return Err(Error::arguments(format!("put `{other:.100}` inside `arguments`")));
        }
        let mut arguments = given.remove("arguments").unwrap_or(RawJson::EMPTY);
        // Some clients send an object as the text of one.
        if let Ok(text) = arguments.parse::<String>() {
            arguments = RawJson::new(text).unwrap_or(arguments);
        }
        if !arguments.is_object() {
            return Err(Error::arguments("`arguments` must be an object"));
        }
        let named = self.named(&name, listed)?;
        if tool != runner(named.writes) {
            let is_shown = listed.shows(named.tool);
            return Err(if is_shown {
                wrong_runner(&name, named.writes)
            } else {
                no_operation(&name)
            });
        }
        if let Some((_, operation)) = named.operation {
            given.insert("name", json!(operation));
            given.insert("arguments", arguments);
            arguments = given.into();
        }
        Ok(Redirect { tool: named.tool.name().to_owned(), arguments })
    }

    fn describe(
        &self,
        name: &str,
        parts: [Option<String>; 2],
        listed: &ListedTools,
        context: &Context,
    ) -> Result<Box<RawValue>> {
        let Named { tool, operation, writes } = self.named(name, listed)?;
        let described = match operation {
            _ if !listed.shows(tool) => return Err(no_operation(name)),
            Some((api, operation)) => api.service.described(operation, parts, context)?.into(),
            None => tool.definition(),
        };
        let mut described: RawObject = described.object().unwrap_or_default();
        // These are for a client, and an icon can be large.
        for member in ["icons", "_meta"] {
            described.remove(member);
        }
        if described.byte_len() > self.budget {
            described.remove("outputSchema");
        }
        described.insert("name", json!(name));
        described.insert("tool", json!(runner(writes)));
        Ok(RawJson::from(described).parse()?)
    }

    fn index(&self, listed: &ListedTools) -> Arc<Index> {
        let mut indexes = self.indexes.lock();
        let known = indexes.iter().position(|index| index.built_from.has_same_tools_as(listed));
        let index = known.and_then(|position| indexes.remove(position));
        let index = index.unwrap_or_else(|| Index::new(listed, self).into());
        indexes.push_front(index.clone());
        indexes.truncate(INDEXES_KEPT);
        index
    }

    /// It runs only if the call could not be redirected, and says why.
    fn runner_tool(self: &Arc<Self>, writes: bool) -> Tool {
        let directory = self.clone();
        let refuse = move |Args(arguments): Args<Box<RawValue>>, listed: ListedTools| -> Result {
            directory.chosen(runner(writes), &arguments.into(), &listed)?;
            Err(Error::new("The operation has just changed. Call it again."))
        };
        Tool::new(runner(writes), refuse)
            .description(about_runner(writes))
            .input_schema(run_schema(&format!("As {DESCRIBE} gives them")))
    }
}

impl Directory for SearchDirectory {
    fn tools(self: Arc<Self>) -> Group {
        let (finder, describer) = (self.clone(), self.clone());
        let search = move |query,
                           tag,
                           limit: usize,
                           offset: usize,
                           listed: ListedTools,
                           context: Context| {
            let index = finder.index(&listed);
            let permitted = index.permitted(&listed, &context);
            Json(find(&*index, &permitted, finder.budget, [query, tag], offset..offset + limit))
        };
        let describe =
            move |name: String, field, reply_field, listed: ListedTools, context: Context| {
                describer.describe(&name, [field, reply_field], &listed, &context).map(Json)
            };
        let about = "Find which operation does something, in any system behind this server. Start here. \
            With no arguments, it lists the systems and tags.";
        let search = Tool::new(FIND, search).description(about).args(find_arguments()).blocking();
        let describe = Tool::new(DESCRIBE, describe).args(describe_arguments());
        let describe = describe.description("Get the arguments of an operation.");
        let (read, write) = (self.runner_tool(false), self.runner_tool(true));
        // `destructive()` would hide it from a server that is not writable, where a rule can still allow a write.
        let write =
            write.member("annotations", json!({ "readOnlyHint": false, "destructiveHint": true }));
        Group::new()
            .tool(search.read_only().open_world(false))
            .tool(describe.read_only().open_world(false))
            .tool(read.read_only())
            .tool(write)
    }

    fn max_listed(&self) -> usize {
        self.max_listed
    }

    /// A reply that was cut names this tool.
    fn stays_listed(&self, name: &str) -> bool {
        name.strip_suffix(READ_MORE)
            .is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('_'))
    }

    fn subject(&self, tool: &str, arguments: &RawJson) -> Option<String> {
        arguments.get("name").filter(|_| tool != FIND)?.parse().ok()
    }

    fn redirect(&self, tool: &str, arguments: &RawJson, listed: &ListedTools) -> Option<Redirect> {
        self.chosen(tool, arguments, listed).ok()
    }
}

impl PrefixedApi {
    fn tool(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// The tool that runs its operations of this kind, unless another source has taken that name.
    fn runner<'a>(&self, writes: bool, listed: &'a ListedTools) -> Option<ListedTool<'a>> {
        let tool = listed.find(&self.tool(runner(writes)))?;
        (tool.source() == Some(&self.source)).then_some(tool)
    }
}

impl Index {
    fn new(listed: &ListedTools, directory: &SearchDirectory) -> Self {
        let apis = directory.apis.clone();
        let own_tools = [FIND, DESCRIBE, runner(false), runner(true)];
        let replaced: HashSet<_> =
            apis.iter().flat_map(|api| own_tools.map(|name| api.tool(name))).collect();
        let is_indexed = |name: &str| !replaced.contains(name) && !directory.stays_listed(name);
        let mut tools = Vec::new();
        let of_tools = listed.unfiltered().filter(|tool| is_indexed(tool.name())).map(|tool| {
            let definition: Value = tool.definition().parse().unwrap_or_default();
            let about = definition["description"].as_str().or(definition["title"].as_str());
            let indexed = IndexedTool {
                name: tool.name().to_owned(),
                source: tool.source().unwrap_or("other").to_owned(),
                summary: brief(about.unwrap_or_default(), SUMMARY_BYTES),
                may_write: tool.may_write(),
            };
            let document = Document::of_tool(&definition, &indexed.summary, indexed.may_write);
            tools.push(indexed);
            document
        });
        let of_apis = apis.iter().flat_map(|api| api.service.documents(&api.prefix));
        let search = Search::new(of_tools.chain(of_apis));
        let is_indexed = listed.unfiltered().map(|tool| is_indexed(tool.name())).collect();
        Self { built_from: listed.clone(), is_indexed, tools, apis, search }
    }

    /// Says for each position whether the caller is shown what is there.
    fn permitted(&self, listed: &ListedTools, context: &Context) -> Vec<bool> {
        let indexed =
            listed.unfiltered().zip(&self.is_indexed).filter(|(_, is_indexed)| **is_indexed);
        let mut permitted = Vec::from_iter(indexed.map(|(tool, _)| listed.shows(tool)));
        for api in &self.apis {
            let [can_read, can_write] = [false, true]
                .map(|writes| api.runner(writes, listed).is_some_and(|tool| listed.shows(tool)));
            let operations = api.service.operations().iter().zip(api.service.permitted(context));
            permitted.extend(operations.map(|(operation, is_shown)| {
                is_shown && if operation.writes { can_write } else { can_read }
            }));
        }
        permitted
    }

    /// The API that has this position, and the position within it.
    fn operation(&self, position: usize) -> (&PrefixedApi, usize) {
        let mut position = position - self.tools.len();
        for api in &self.apis {
            match position.checked_sub(api.service.operations().len()) {
                Some(rest) => position = rest,
                None => return (api, position),
            }
        }
        unreachable!("positions come from this index")
    }
}

impl Searchable for Index {
    fn search(&self) -> &Search {
        &self.search
    }

    fn tags(&self, position: usize) -> Vec<&str> {
        if let Some(tool) = self.tools.get(position) {
            return vec![&tool.source];
        }
        let (api, position) = self.operation(position);
        let mut tags = api.service.tags(position);
        tags.retain(|tag| *tag != api.source);
        tags.push(&api.source);
        tags
    }

    fn summary(&self, position: usize) -> Value {
        if let Some(IndexedTool { name, summary, may_write, .. }) = self.tools.get(position) {
            return json!({ "name": name, "summary": summary, "tool": runner(*may_write) });
        }
        let (api, position) = self.operation(position);
        let (operation, mut summary) =
            (&api.service.operations()[position], api.service.summary(position));
        summary["name"] = api.tool(&operation.name).into();
        summary["tool"] = runner(operation.writes).into();
        summary
    }
}
