//! Finds documents, and has the workers read them.

use crate::download::Downloads;
use crate::job::{Action, Extract, Job, Label, Query};
use crate::pool::{Pool, Progress};
use crate::roots::{self, Found, Root};
use serde::de::DeserializeOwned;
use sluicegate::prelude::*;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The part of a budget that is kept for the position, the notes, the cursor and the fence.
const FRAME_CHARACTERS: usize = 1_000;
const MIN_BUDGET: usize = 2_000;
const MAX_BUDGET: usize = 8_000_000;

/// The settings of a [`Reader`]. With no root it reads no local file.
#[derive(Clone, Debug)]
#[must_use]
pub struct Docs {
    roots: Vec<PathBuf>,
    fetches: bool,
    budget: usize,
    max_bytes: u64,
    memory: u64,
    patience: Duration,
}

impl Default for Docs {
    fn default() -> Self {
        Self {
            roots: Vec::new(),
            fetches: true,
            budget: 40_000,
            max_bytes: 128 << 20,
            memory: 1 << 30,
            patience: Duration::from_secs(20),
        }
    }
}

impl Docs {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder that may be read.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.push(folder.into());
        self
    }

    /// Whether a path may be a URL. It may by default.
    pub fn fetch(self, fetches: bool) -> Self {
        Self { fetches, ..self }
    }

    /// The most characters in one result: 40,000 by default.
    pub fn budget(self, budget: usize) -> Self {
        Self { budget, ..self }
    }

    /// The size of the largest document: 128 MiB by default.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// The memory that each parser may use: 1 GiB by default.
    pub fn parser_memory(self, memory: u64) -> Self {
        Self { memory, ..self }
    }

    /// How long a parser may take to open a document or read one page: 20 seconds by default.
    pub fn parser_time(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Opens the roots. No parser starts until one is needed.
    pub fn build(self) -> Result<Reader> {
        if !crate::worker::is_ready() {
            return Err(Error::new(
                "call sluicegate_docs::become_worker_if_asked() first in main, so that parsers can start",
            ));
        }
        if !(MIN_BUDGET..=MAX_BUDGET).contains(&self.budget) {
            return Err(Error::new(format!(
                "the budget must be from {MIN_BUDGET} to {MAX_BUDGET} characters"
            )));
        }
        let roots = self.roots.iter().map(|root| Root::open(root)).collect::<Result<_>>()?;
        Ok(Reader(Arc::new(Inner {
            roots,
            pool: Pool::new(self.memory, self.patience)?,
            downloads: Downloads::new(),
            settings: self,
        })))
    }
}

/// Reads documents. Clones share their parsers.
#[derive(Clone)]
pub struct Reader(Arc<Inner>);

struct Inner {
    settings: Docs,
    roots: Vec<Root>,
    pool: Pool,
    downloads: Downloads,
}

/// An open file, local or downloaded.
#[derive(Clone)]
pub(crate) struct Document {
    pub(crate) label: Label,
    pub(crate) file: Arc<tokio::sync::Mutex<tokio::fs::File>>,
}

impl Document {
    pub(crate) fn new(label: Label, file: tokio::fs::File) -> Self {
        Self { label, file: Arc::new(file.into()) }
    }
}

pub(crate) fn too_large(max_bytes: u64) -> Error {
    Error::new(format!(
        "The document is too large: the limit is {} MiB.",
        max_bytes as f64 / f64::from(1 << 20)
    ))
}

impl Reader {
    /// Extracts one budget's worth of the file or URL at `path`. `progress` hears of each page.
    pub async fn extract(
        &self,
        path: &str,
        query: Query,
        client: &Egress,
        progress: &(dyn Fn(u32, u32) + Sync),
    ) -> Result<Extract> {
        let earlier = query.cursor.as_ref().and_then(|_| self.0.downloads.earlier(path));
        let document = match earlier {
            Some(document) => document,
            None => self.document(path, client).await?,
        };
        self.run(&document, query, Action::Extract, self.room(), progress).await
    }

    pub(crate) fn room(&self) -> usize {
        self.0.settings.budget - FRAME_CHARACTERS
    }

    pub(crate) fn fetches(&self) -> bool {
        self.0.settings.fetches
    }

    pub(crate) fn describe_paths(&self) -> &'static str {
        match (self.0.roots.is_empty(), self.0.settings.fetches) {
            (false, true) => "Path under the root, or https URL",
            (false, false) => "Path under the root",
            (true, _) => "https URL",
        }
    }

    pub(crate) async fn find(&self, path: &str, client: &Egress) -> Result<Found> {
        let Docs { fetches, max_bytes, .. } = self.0.settings;
        let scheme = path.trim_start().split_once(":/").map(|(scheme, _)| scheme);
        // One letter is a Windows drive.
        if !scheme.is_some_and(|scheme| {
            scheme.len() > 1
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        }) {
            let (reader, path) = (self.clone(), path.to_owned());
            return tokio::task::spawn_blocking(move || {
                roots::find(&reader.0.roots, &path, max_bytes)
            })
            .await?;
        }
        if !fetches {
            return Err(Error::new(
                "This server does not fetch URLs; it was started with --no-fetch.",
            ));
        }
        self.0.downloads.fetch(client, path, max_bytes).await.map(Found::Document)
    }

    pub(crate) async fn document(&self, path: &str, client: &Egress) -> Result<Document> {
        match self.find(path, client).await? {
            Found::Document(document) => Ok(document),
            Found::Folder(_) => {
                Err(Error::new("That is a folder. Call info on it to see its documents."))
            }
        }
    }

    pub(crate) async fn run<T: DeserializeOwned>(
        &self,
        document: &Document,
        query: Query,
        action: Action,
        room: usize,
        progress: Progress<'_>,
    ) -> Result<T> {
        self.0
            .pool
            .run(&Job { document: document.label.clone(), query, room, action }, document, progress)
            .await
    }
}
