//! `sluicegate docs` and `sluicegate extract`.

use crate::serving::Serving;
use crate::terminal::{self, Progress};
use clap::builder::BoolishValueParser as Switch;
use sluicegate::egress::Url;
use sluicegate::{Context, EgressArgs, Error, Explain, Result, Server};
use sluicegate_docs::{Docs, Format, Query, Reader};
use sluicegate_openapi::{DocumentReader, async_trait};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate docs                                  documents on the public web, over stdio
  sluicegate docs --root ~/papers                  one folder, and not the public web
  sluicegate docs --root ~/papers --fetch          both
  sluicegate docs --root . --http                  at http://127.0.0.1:8017/mcp
  sluicegate docs --allow-origin https://wiki.internal")]
pub(crate) struct Options {
    /// A folder whose documents may be read; with none, no local file is
    #[arg(long, env = "SLUICEGATE_ROOT", value_name = "DIR")]
    root: Vec<PathBuf>,
    /// Fetch from the public web even with a root, although a model could then send a file's text there
    #[arg(long, env = "SLUICEGATE_FETCH", value_parser = Switch::new())]
    fetch: bool,
    /// Refuse all URLs, even on allowed origins
    #[arg(long, env = "SLUICEGATE_NO_FETCH", value_parser = Switch::new())]
    no_fetch: bool,
    #[command(flatten)]
    parser: ParserLimits,
    #[command(flatten)]
    serving: Serving,
}

#[derive(clap::Args)]
struct ParserLimits {
    /// The largest document
    #[arg(long, env = "SLUICEGATE_MAX_DOCUMENT", value_name = "MIB", default_value_t = 128)]
    max_document: u32,
    /// The memory of each parser process
    #[arg(long, env = "SLUICEGATE_PARSER_MEMORY", value_name = "MIB", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(32..))]
    parser_memory: u32,
    /// How long a parser may take over one page
    #[arg(long, env = "SLUICEGATE_PARSER_TIMEOUT", value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    parser_timeout: u32,
}

impl ParserLimits {
    fn docs(&self) -> Docs {
        let [document, memory, seconds] =
            [self.max_document, self.parser_memory, self.parser_timeout].map(u64::from);
        Docs::new()
            .max_bytes(document << 20)
            .parser_memory(memory << 20)
            .parser_time(Duration::from_secs(seconds))
    }
}

impl Options {
    pub(crate) async fn run(self) -> Result {
        if self.root.is_empty() && self.no_fetch {
            return Err(Error::new(
                "with --no-fetch there is nothing to read; name a folder with --root",
            ));
        }
        let mut docs = self.parser.docs().budget(self.serving.budget);
        for root in &self.root {
            docs = docs.root(root);
        }
        match (self.fetch, self.no_fetch) {
            (true, true) => return Err(Error::new("--fetch and --no-fetch cannot both be set")),
            (false, false) => {}
            (fetch, _) => docs = docs.fetch(fetch),
        }
        let reach = docs.reach();
        let reader = docs.build()?;
        terminal::note(&format!("the tools read {reach}"));
        for root in self.root.iter().filter(|_| self.serving.flags.doctor) {
            terminal::print(&format!("ok   root: {} can be opened", root.display()));
        }
        let mut tools = reader.tools().source("docs");
        if let Some(rules) = self.serving.rules.clone().build_if_any()? {
            tools = rules.apply_to_documents(tools)?;
        }
        self.serving.run(Server::new("sluicegate-docs").merge(tools)).await
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sluicegate extract report.pdf --pages 1-5,7 --format layout
  sluicegate extract https://example.com/")]
pub(crate) struct ExtractOptions {
    /// A file, or an https URL
    path: String,
    /// Pages, sheets, slides or chapters, such as 1-5,7
    #[arg(long)]
    pages: Option<String>,
    /// text, markdown, full, layout, json or raw [default: text for a PDF, otherwise markdown]
    #[arg(long)]
    format: Option<Format>,
    /// Opens a locked PDF
    #[arg(long, env = "SLUICEGATE_PDF_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    #[command(flatten)]
    parser: ParserLimits,
    #[command(flatten)]
    egress: EgressArgs,
}

impl ExtractOptions {
    pub(crate) async fn run(self) -> Result {
        let (mut docs, mut path) = (self.parser.docs().budget(2_000_000), self.path.clone());
        if let Some(file) = Url::parse(&path).ok().filter(|url| url.scheme() == "file") {
            let file = file.to_file_path().ok().explain(format!("{path} is not a local file"))?;
            path = file.to_string_lossy().into_owned();
        }
        if !path.contains("://") {
            // The person at the shell may read any file of theirs, so its own folder is the root.
            let file = Path::new(&path).canonicalize().explain(format!("cannot open {path}"))?;
            docs = docs.root(file.parent().unwrap_or(&file));
            path = file.to_string_lossy().into_owned();
        }
        let (reader, client) = (docs.build()?, self.egress.settings()?.build()?);
        let mut query =
            Query { pages: self.pages, format: self.format, password: self.password, cursor: None };
        let mut noted = Vec::new();
        let show_page = |page, total| _ = Progress::say(&format!("Reading page {page} of {total}"));
        loop {
            // A part may end within a line, which the progress would overwrite.
            let is_in_line = query.cursor.is_some() && std::io::stdout().is_terminal();
            let progress = (!is_in_line).then(|| Progress::start("Reading"));
            let part = reader.extract(&path, query.clone(), &client, &show_page).await?;
            drop(progress);
            for note in part.notes.iter().filter(|note| !noted.contains(*note)) {
                terminal::note(note);
            }
            noted = part.notes;
            let (is_first, is_last) = (query.cursor.is_none(), part.cursor.is_none());
            let is_json = query.format == Some(Format::Json);
            let text = joinable(&part.text, is_json, is_first, is_last);
            let is_heard =
                if is_last { terminal::print(&text) } else { terminal::print_part(&text) };
            if is_last || !is_heard {
                return Ok(());
            }
            query.cursor = part.cursor;
        }
    }
}

/// One part, as it must be printed for all of them to make one text, or one JSON array.
fn joinable(part: &str, is_json: bool, is_first: bool, is_last: bool) -> String {
    let blocks = part.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|_| is_json);
    let opening = match blocks {
        Some(_) if is_first => "[",
        Some(blocks) if !blocks.is_empty() => ",\n",
        None if !is_first && part.starts_with("--- page") => "\n",
        _ => "",
    };
    [opening, blocks.unwrap_or(part), if blocks.is_some() && is_last { "]" } else { "" }].concat()
}

/// Reads the PDFs and Office files with which an API answers.
pub(crate) fn for_api_replies() -> Result<Arc<dyn DocumentReader>> {
    Ok(Arc::new(Documents(Docs::new().fetch(false).build()?)))
}

struct Documents(Reader);

#[async_trait]
impl DocumentReader for Documents {
    async fn text(
        &self,
        context: &Context,
        bytes: &[u8],
        content_type: &str,
    ) -> Result<Option<String>> {
        self.0.text_of_bytes(context, bytes, content_type).await
    }
}
