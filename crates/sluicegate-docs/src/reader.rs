//! Finds documents, and has the workers read them.

use crate::document::{Document, too_large};
use crate::download::{Download, Downloads};
use crate::file_type::FileType;
use crate::pool::{Pool, Progress};
use crate::protocol::{Action, Extract, Job, Query};
use crate::roots::{self, Entry, Root};
use crate::semaphore::Owner;
use crate::settings::{Docs, Fetch};
use serde::de::DeserializeOwned;
use sluicegate::egress::Url;
use sluicegate::prelude::*;
use std::sync::Arc;

/// The part of a budget that is kept for the position, the notes, the cursor and the fence.
const FRAME_CHARACTERS: usize = 1_000;
/// The most text that [`Reader::text_of_bytes`] returns.
const MAX_WHOLE_CHARACTERS: usize = 8_000_000;

/// Reads documents. Clones share their parsers.
#[derive(Clone)]
pub struct Reader(Arc<Inner>);

struct Inner {
    settings: Docs,
    roots: Vec<Root>,
    pool: Pool,
    downloads: Downloads,
}

/// Who is reading, and how they reach the web and hear of progress.
#[derive(Clone, Copy)]
pub(crate) struct Requester<'a> {
    pub(crate) owner: &'a Owner,
    pub(crate) client: &'a Egress,
    pub(crate) progress: Progress<'a>,
}

/// What a path led to.
pub(crate) enum Found {
    Local(Entry),
    Remote(Download),
}

impl Found {
    pub(crate) fn document(&self) -> Result<&Document> {
        match self {
            Self::Local(Entry::File(document)) | Self::Remote(Download { document, .. }) => {
                Ok(document)
            }
            Self::Local(Entry::Folder(_)) => {
                Err(Error::new("That is a folder. Call info on it to see its documents."))
            }
        }
    }
}

impl Docs {
    /// Checks the settings and opens the roots. No parser starts until one is needed.
    pub fn build(self) -> Result<Reader> {
        if !crate::worker::can_start() {
            return Err(Error::new(
                "call sluicegate_docs::become_worker_if_asked() first in main, so that parsers can start",
            ));
        }
        self.validate()?;
        Ok(Reader(Arc::new(Inner {
            roots: self.root.iter().map(|root| Root::open(root)).collect::<Result<_>>()?,
            pool: Pool::new(self.parser_memory, self.parser_timeout)?,
            downloads: Downloads::new(),
            settings: self,
        })))
    }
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
        self.extract_for(path, query, Requester { owner: &None, client, progress }).await
    }

    /// The whole text of a PDF, Office, OpenDocument or EPUB file that is already in memory.
    ///
    /// Notes on what could not be read come first. It is `None` if the bytes are in another format.
    ///
    /// # Errors
    ///
    /// If the document is damaged, locked, or past a limit, such as 8 million characters of text.
    pub async fn text_of_bytes(
        &self,
        context: &Context,
        bytes: &[u8],
        content_type: &str,
    ) -> Result<Option<String>> {
        let named = content_type.starts_with("text/").then_some(FileType::Text);
        if FileType::from_signature(bytes, named).is_none() {
            return Ok(None);
        }
        if bytes.len() as u64 > self.0.settings.max_document {
            return Err(too_large(self.0.settings.max_document));
        }
        let (document, owner) =
            (Document::from_bytes(bytes, content_type), Some(context.share_key()));
        let job = Job {
            document: document.metadata.clone(),
            query: Query::default(),
            budget: MAX_WHOLE_CHARACTERS,
            action: Action::Extract,
        };
        let extract: Extract = match self.0.pool.run(&job, &document, &owner, &|_, _| {}).await {
            Err(error) if error.to_string() == crate::protocol::NOT_A_DOCUMENT => return Ok(None),
            outcome => outcome?,
        };
        if extract.cursor.is_some() {
            return Err(Error::new(format!(
                "The document's text is longer than the limit of {MAX_WHOLE_CHARACTERS} characters."
            )));
        }
        Ok(Some([extract.notes, vec![extract.text]].concat().join("\n")))
    }

    pub(crate) async fn extract_for(
        &self,
        path: &str,
        query: Query,
        requester: Requester<'_>,
    ) -> Result<Extract> {
        if query.cursor.is_some()
            && let Some(cached) = self.0.downloads.cached(path)
        {
            match self.run(&cached, query.clone(), Action::Extract, requester).await {
                // The cursor may be from a replica that has a newer copy.
                Err(error) if error.to_string() == crate::protocol::STALE_CURSOR => {}
                outcome => return outcome,
            }
        }
        let found = self.find(path, requester).await?;
        self.run(found.document()?, query, Action::Extract, requester).await
    }

    /// How many characters of document text fit in one result, after the framing around it.
    pub(crate) fn text_budget(&self) -> usize {
        self.0.settings.budget - FRAME_CHARACTERS
    }

    pub(crate) fn settings(&self) -> &Docs {
        &self.0.settings
    }

    pub(crate) async fn find(&self, path: &str, requester: Requester<'_>) -> Result<Found> {
        let max_bytes = self.0.settings.max_document;
        let local = match url_scheme(path) {
            None => path.to_owned(),
            Some(scheme) if scheme.eq_ignore_ascii_case("file") => path_of_file_url(path)?,
            Some(_) => {
                let request = match self.0.settings.fetch_policy() {
                    Fetch::PublicWeb => requester.client.get(path),
                    Fetch::NamedOrigins => requester.client.get(path).named_only(),
                    Fetch::Nothing => {
                        return Err(Error::new(
                            "This server does not fetch URLs; it was started with --no-fetch.",
                        ));
                    }
                };
                let download = self.0.downloads.fetch(path, request, max_bytes, requester.owner);
                return download.await.map(Found::Remote);
            }
        };
        let reader = self.clone();
        let find = move || roots::find(&reader.0.roots, &local, max_bytes);
        tokio::task::spawn_blocking(find).await?.map(Found::Local)
    }

    pub(crate) async fn run<T: DeserializeOwned>(
        &self,
        document: &Document,
        query: Query,
        action: Action,
        requester: Requester<'_>,
    ) -> Result<T> {
        let job =
            Job { document: document.metadata.clone(), query, budget: self.text_budget(), action };
        self.0.pool.run(&job, document, requester.owner, requester.progress).await
    }
}

fn url_scheme(path: &str) -> Option<&str> {
    let (scheme, _) = path.trim_start().split_once(":/")?;
    let is_valid = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    // One letter is a Windows drive.
    (is_valid && scheme.len() > 1).then_some(scheme)
}

fn path_of_file_url(url: &str) -> Result<String> {
    let path = Url::parse(url).ok().and_then(|url| url.to_file_path().ok());
    path.and_then(|path| path.into_os_string().into_string().ok())
        .explain("That file URL does not name a path on this machine.")
}
