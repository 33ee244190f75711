//! Paged lists, and what calls need to know from the list of tools.

use crate::client::Client;
use crate::error::{Error, Result};
use crate::request::Request;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use parking_lot::RwLock;
use serde_json::Value;
use sluicegate_wire::headers::MirroredArgument;
use sluicegate_wire::{Contents, Envelope, ListKind, RawJson, RawObject};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

const MAX_PAGES: usize = 10_000;
const MAX_ITEMS: usize = 100_000;

/// A tool, prompt, resource or template, as the server wrote it.
#[derive(Clone, Debug)]
pub struct Definition {
    json: RawJson,
    members: RawObject,
    name: String,
}

impl Definition {
    fn new(json: RawJson) -> Self {
        let members = json.object().unwrap_or_default();
        Self { name: members.parse("name").unwrap_or_default(), members, json }
    }

    /// Its name, which is empty if the server gave none.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its description.
    pub fn description(&self) -> Option<String> {
        self.members.parse("description")
    }

    /// A resource's URI, or a template's pattern.
    pub fn uri(&self) -> Option<String> {
        self.members.parse("uri").or_else(|| self.members.parse("uriTemplate"))
    }

    /// Whether a tool says that it only reads.
    pub fn is_read_only(&self) -> bool {
        self.value("annotations")["readOnlyHint"] == true
    }

    /// One member, such as `inputSchema`.
    pub fn get(&self, member: &str) -> Option<&RawJson> {
        self.members.get(member)
    }

    /// The whole definition.
    pub fn json(&self) -> &RawJson {
        &self.json
    }

    fn value(&self, member: &str) -> Value {
        self.members.parse(member).unwrap_or_default()
    }

    fn mirrored_arguments(&self) -> Result<Vec<MirroredArgument>, String> {
        // Few schemas mark any, and parsing them all would be most of the cost of a list.
        if memchr::memmem::find(self.json.as_bytes(), b"x-mcp-header").is_none() {
            return Ok(Vec::new());
        }
        MirroredArgument::find_all(&self.value("inputSchema"))
    }
}

/// The items of a list. As a stream, it fetches each page when that is needed. Awaited, it gives
/// them all.
#[must_use = "nothing is fetched until it is polled or awaited"]
pub struct List(BoxStream<'static, Result<Definition>>);

impl List {
    /// `request` asks for the first page.
    pub(crate) fn new(client: Client, kind: ListKind, request: Request) -> Self {
        let pager = Pager {
            client,
            kind,
            next: Some(request),
            cursors: HashSet::new(),
            hasher: RandomState::new(),
            items: 0,
            bytes: 0,
        };
        let pages = stream::try_unfold(pager, async |mut pager| {
            let Some(request) = pager.next.take() else { return Ok(None) };
            let page = pager.fetch(request).await?;
            Ok::<_, Error>(Some((stream::iter(page.into_iter().map(Ok)), pager)))
        });
        Self(pages.try_flatten().boxed())
    }

    /// Leaves out the tools that the specification forbids a client to offer over HTTP.
    pub(crate) fn without_bad_headers(self) -> Self {
        let is_sound = |tool: &Definition| {
            let checked = tool.mirrored_arguments();
            checked
                .inspect_err(|why| tracing::warn!("the tool {:?} is left out: {why}", tool.name()))
                .is_ok()
        };
        Self(self.0.try_filter(move |tool| std::future::ready(is_sound(tool))).boxed())
    }
}

impl Stream for List {
    type Item = Result<Definition>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl IntoFuture for List {
    type Output = Result<Vec<Definition>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.try_collect())
    }
}

struct Pager {
    client: Client,
    kind: ListKind,
    next: Option<Request>,
    /// Hashes of the cursors so far, to notice a list that goes round in a circle.
    cursors: HashSet<u64>,
    hasher: RandomState,
    items: usize,
    bytes: usize,
}

impl Pager {
    async fn fetch(&mut self, mut request: Request) -> Result<Vec<Definition>> {
        let (method, key) = (self.kind.method(), self.kind.member());
        let json = self.client.send(request.clone()).await?;
        let page = json.object().unwrap_or_default();
        let items = page.get(key).and_then(RawJson::array);
        let items = items.ok_or_else(|| {
            Error::malformed(format!("the result of {method} has no `{key}` array"))
        })?;
        self.items += items.len();
        self.bytes += json.as_bytes().len();
        let max_bytes = self.client.options().max_message_bytes;
        if self.items > MAX_ITEMS || self.bytes > max_bytes {
            return Err(Error::malformed(format!(
                "{method} gives more than {MAX_ITEMS} items or {max_bytes} bytes"
            )));
        }
        if let Some(cursor) = page.get("nextCursor") {
            if !self.cursors.insert(self.hasher.hash_one(cursor.as_bytes()))
                || self.cursors.len() == MAX_PAGES
            {
                return Err(Error::malformed(format!("{method} never reaches a last page")));
            }
            request.params.insert("cursor", cursor.clone());
            self.next = Some(request);
        }
        let items: Vec<_> = items.into_iter().map(Definition::new).collect();
        if self.kind == ListKind::Tools {
            self.client.current().tools.remember(&items);
        }
        Ok(items)
    }
}

/// What a tool's definition means for calling it.
#[derive(Clone, Default)]
pub(crate) struct ToolHints {
    pub(crate) is_read_only: bool,
    pub(crate) needs_task: bool,
    pub(crate) mirrored: Option<Arc<[MirroredArgument]>>,
}

/// The hints of the tools that have been listed on one connection.
#[derive(Default)]
pub(crate) struct ToolCache(RwLock<HashMap<String, ToolHints>>);

impl ToolCache {
    pub(crate) fn get(&self, tool: &str) -> ToolHints {
        self.0.read().get(tool).cloned().unwrap_or_default()
    }

    fn remember(&self, tools: &[Definition]) {
        let hints = Vec::from_iter(tools.iter().map(|tool| {
            let hints = ToolHints {
                is_read_only: tool.is_read_only(),
                needs_task: tool.value("execution")["taskSupport"] == "required",
                mirrored: tool
                    .mirrored_arguments()
                    .ok()
                    .filter(|all| !all.is_empty())
                    .map(Arc::from),
            };
            (tool.name.clone(), hints)
        }));
        let mut known = self.0.write();
        if known.len() > MAX_ITEMS {
            known.clear();
        }
        known.extend(hints);
    }

    /// After a change, a tool that only read may write.
    pub(crate) fn observe(&self, message: &Envelope) {
        if matches!(&message.contents, Contents::Notification { method, .. } if method == "notifications/tools/list_changed")
        {
            for hints in self.0.write().values_mut() {
                hints.is_read_only = false;
            }
        }
    }
}
