//! The four tools.

use crate::pattern;
use crate::protocol::{Action, Extract, Format, Hits, Query, Rendering, SearchResult};
use crate::reader::{Found, Reader, Requester};
use crate::roots::{Entry, Listing};
use crate::semaphore::Owner;
use crate::settings::Fetch;
use futures_util::stream::{self, StreamExt};
use sluicegate::prelude::*;
use sluicegate::{Block, FromContext, truncate};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const PROGRESS_EVERY_MS: u64 = 250;
/// The documents of a folder that are open at once. The pool limits how many of them are parsed.
const SEARCHES_AT_ONCE: usize = 4;
const PARTIAL_FOLDER: &str =
    "Part of the folder was left out, because it is unreadable or has too many entries.";

impl Reader {
    /// `extract`, `search`, `info` and `render`, to merge into a server.
    pub fn tools(&self) -> Group {
        let fetch = self.settings().fetch_policy();
        let paths = match (self.settings().root.is_empty(), fetch) {
            (true, _) => "https URL",
            (false, Fetch::PublicWeb) => "Path under the root, or https URL",
            (false, Fetch::NamedOrigins) => "Path under the root, or URL on an allowed origin",
            (false, Fetch::Nothing) => "Path under the root",
        };
        let path = || Arg::new("path").description(paths).max_length(8_192);
        let pages = || Arg::new("pages").description("Such as 1-5,7").max_length(100);
        let password = || Arg::new("password");

        let reader = self.clone();
        let extract = move |path, pages, format: Option<Format>, password, cursor, call| {
            reader.extract_tool(path, Query { pages, format, password, cursor }, call)
        };
        let cursor = Arg::new("cursor").description("From the last result, to continue");
        let extract = Tool::new("extract", extract)
            .args([path(), pages(), "format".into(), password(), cursor])
            .description(
                "Read a PDF, web page, Office, EPUB or text file. Long ones come in parts. \
                 Sheets, slides and chapters count as pages.",
            );

        let reader = self.clone();
        let search = move |path, pattern, regex, pages, password, call| {
            reader.search(path, pattern, regex, Query { pages, password, ..Query::default() }, call)
        };
        let pattern = Arg::new("pattern").min_length(1).max_length(1_000);
        let regex =
            Arg::new("regex").description("Default: literal, then regex if that finds nothing");
        let search = Tool::new("search", search)
            .args([path(), pattern, regex, pages(), password()])
            .description(
                "Find text in a document or a folder of them, ignoring case. Gives page and context.",
            );

        let reader = self.clone();
        let info = move |path, password, call| {
            reader.info(path, Query { password, ..Query::default() }, call)
        };
        let info = Tool::new("info", info).args([path(), password()]).description(
            "A document's page count, metadata, outline, form values and attachments, \
             or a folder's documents.",
        );

        let reader = self.clone();
        let render = move |path, page, password, call| {
            reader.render(path, page, Query { password, ..Query::default() }, call)
        };
        let render = Tool::new("render", render)
            .args([path(), Arg::new("page").min(1), password()])
            .description("One PDF page as an image, for scans, charts and figures.");

        let mut group = Group::new();
        for tool in [extract, search, info, render] {
            group = group.tool(tool.read_only().open_world(fetch != Fetch::Nothing));
        }
        group
    }

    async fn extract_tool(self, path: String, mut query: Query, call: Call) -> Result<ToolResult> {
        query.cursor.take_if(|cursor| cursor.is_empty());
        let Extract { position, notes, text, cursor, is_html } =
            self.extract_for(&path, query, call.requester()).await?;
        let mut lines = [vec![position], notes].concat();
        if let Some(cursor) = &cursor {
            lines.push(format!("More remains: call again with cursor \"{cursor}\"."));
        }
        let source = if is_html { Source::WebPage } else { Source::Document };
        let mut result = fenced(&lines.join("\n"), source, text);
        if let Some(cursor) = cursor {
            result.meta.insert("sluicegate/cursor".into(), cursor.into());
        }
        Ok(result)
    }

    async fn search(
        self,
        path: String,
        pattern: String,
        regex: Option<bool>,
        query: Query,
        call: Call,
    ) -> Result<ToolResult> {
        let interpretations = pattern::interpret(&pattern, regex)?;
        let action = Action::Search(interpretations.iter().map(|it| it.regex.clone()).collect());
        let requester = call.requester();
        let result = match self.find(&path, requester).await? {
            Found::Local(Entry::Folder(listing)) => {
                self.search_folder(&listing, query, action, requester).await
            }
            found => self.run(found.document()?, query, action, requester).await?,
        };
        let index = result.hits.iter().position(|hits| hits.total > 0).unwrap_or(0);
        let Hits { shown, total } = result.hits.into_iter().nth(index).unwrap_or_default();
        // The notes hold file names, which are as untrusted as the files.
        let mut text = truncate(&result.notes.join("\n"), self.text_budget() / 4).into_owned();
        let count = append_lines(&mut text, shown, self.text_budget());
        let mut heading = format!("Hits as {}: {total}.", interpretations[index].name);
        if count < total {
            heading += &format!(" The first {count} are shown; narrow the pattern or the pages.");
        }
        Ok(fenced(&heading, Source::Document, text))
    }

    async fn search_folder(
        &self,
        listing: &Listing,
        query: Query,
        action: Action,
        requester: Requester<'_>,
    ) -> SearchResult {
        let mut all = SearchResult { hits: Vec::new(), notes: folder_notes(listing) };
        let quiet = Requester { progress: &|_, _| {}, ..requester };
        let search = async |index: usize| {
            let found = self.find(&listing.documents[index].0, quiet).await?;
            self.run(found.document()?, query.clone(), action.clone(), quiet).await
        };
        let mut results =
            stream::iter(0..listing.documents.len()).map(search).buffered(SEARCHES_AT_ONCE);
        for (number, (path, _)) in (1..).zip(&listing.documents) {
            (requester.progress)(number, listing.documents.len() as u32);
            let Some(result) = results.next().await else { break };
            let result: SearchResult = match result {
                Ok(result) => result,
                Err(error) => {
                    all.notes.push(format!("{path}: Not searched. {error}"));
                    continue;
                }
            };
            all.notes.extend(result.notes.iter().map(|note| format!("{path}: {note}")));
            all.hits.resize_with(result.hits.len(), Hits::default);
            for (all, hits) in all.hits.iter_mut().zip(result.hits) {
                all.total += hits.total;
                // A hit takes at least ten characters, so no more than this can be shown.
                let room = (self.text_budget() / 10).saturating_sub(all.shown.len());
                all.shown.extend(hits.shown.iter().take(room).map(|hit| format!("{path}: {hit}")));
            }
        }
        all
    }

    async fn info(self, path: String, query: Query, call: Call) -> Result<ToolResult> {
        let listing = match self.find(&path, call.requester()).await? {
            Found::Local(Entry::Folder(listing)) => listing,
            found => {
                let info = self.run(found.document()?, query, Action::Info, call.requester());
                return Ok(fenced("Facts about the document:", Source::Document, info.await?));
            }
        };
        let notes = folder_notes(&listing).join("\n");
        let mut text = truncate(&notes, self.text_budget() / 2).into_owned();
        let lines = listing.documents.iter().map(|(path, bytes)| format!("{path} ({bytes} bytes)"));
        let count = append_lines(&mut text, lines, self.text_budget());
        let mut heading = format!("Documents in the folder: {}.", listing.documents.len());
        if count < listing.documents.len() {
            heading += &format!(" The first {count} are shown; ask for a subfolder.");
        }
        Ok(fenced(&heading, Source::Document, text))
    }

    async fn render(
        self,
        path: String,
        page: u32,
        query: Query,
        call: Call,
    ) -> Result<Vec<Content>> {
        let found = self.find(&path, call.requester()).await?;
        let Rendering { caption, png_base64 } =
            self.run(found.document()?, query, Action::Render(page), call.requester()).await?;
        let image = Block::Image { data: png_base64, mime_type: "image/png".into() };
        Ok(vec![image.into(), caption.into()])
    }
}

/// What every tool needs of its call.
struct Call {
    owner: Owner,
    client: Egress,
    progress: Box<dyn Fn(u32, u32) + Send + Sync>,
}

impl FromContext for Call {
    fn from_context(context: &Context) -> Result<Self> {
        let (owner, client) = (Some(context.share_key()), Egress::from_context(context)?);
        let (context, start) = (context.clone(), Instant::now());
        let due_ms = AtomicU64::new(PROGRESS_EVERY_MS);
        // It reports only now and then, so that a quick call sends nothing and stays plain JSON.
        let progress = move |done, total| {
            let now_ms = start.elapsed().as_millis() as u64;
            if now_ms >= due_ms.load(Relaxed) {
                due_ms.store(now_ms + PROGRESS_EVERY_MS, Relaxed);
                context.progress(done, total);
            }
        };
        Ok(Self { owner, client, progress: Box::new(progress) })
    }
}

impl Call {
    fn requester(&self) -> Requester<'_> {
        Requester { owner: &self.owner, client: &self.client, progress: &*self.progress }
    }
}

/// Says what a listing leaves out.
fn folder_notes(listing: &Listing) -> Vec<String> {
    const MAX_NAMED: usize = 20;
    let mut notes = Vec::new();
    if listing.is_partial {
        notes.push(PARTIAL_FOLDER.to_owned());
    }
    let count = listing.skipped.len();
    if count > 0 {
        let names = listing.skipped[..count.min(MAX_NAMED)].join(", ");
        let others = if count > MAX_NAMED { " and others" } else { "" };
        notes.push(format!("Skipped, as not documents ({count}): {names}{others}"));
    }
    notes
}

/// Appends lines while they fit, and says how many did.
fn append_lines(
    text: &mut String,
    lines: impl IntoIterator<Item = String>,
    budget: usize,
) -> usize {
    let (mut used, mut count) = (text.chars().count(), 0);
    for line in lines {
        used += line.chars().count() + 1;
        if used > budget {
            break;
        }
        if !text.is_empty() {
            text.push('\n');
        }
        *text += &line;
        count += 1;
    }
    count
}

/// The server's own words stay outside the fence.
fn fenced(heading: &str, source: Source, text: String) -> ToolResult {
    let text = if text.is_empty() {
        heading.to_owned()
    } else {
        format!("{heading}\n{}", Untrusted::new(source, text))
    };
    ToolResult::new([text.into()])
}
