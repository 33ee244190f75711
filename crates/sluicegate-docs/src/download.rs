//! Fetches a URL into a temporary file, so that the server's memory does not grow with it.

use crate::document::{Document, too_large};
use crate::protocol::Metadata;
use crate::semaphore::{FairSemaphore, Owner, Permit};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hashlink::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use sluicegate::egress;
use sluicegate::prelude::*;
use tokio::io::{AsyncWriteExt, BufWriter};

const CACHED_FILES: usize = 64;
const CACHED_BYTES: u64 = 256 << 20;
/// A download needs one of the few large permits to grow past this.
const SMALL_BYTES: u64 = 4 << 20;
const ACCEPT: &str = "text/html, application/pdf, text/markdown, text/plain;q=0.9, */*;q=0.5";

pub(crate) struct Downloads {
    /// The latest download of each recent URL. Only a cursor reads from it.
    cache: Mutex<LruCache<String, Document>>,
    any: FairSemaphore,
    large: FairSemaphore,
}

/// A download, which counts against the limits until it is dropped.
pub(crate) struct Download {
    pub(crate) document: Document,
    _permits: (Permit, Option<Permit>),
}

impl Downloads {
    pub(crate) fn new() -> Self {
        Self {
            cache: Mutex::new(LruCache::new(CACHED_FILES)),
            any: FairSemaphore::new(64, 16),
            large: FairSemaphore::new(4, 2),
        }
    }

    pub(crate) fn cached(&self, url: &str) -> Option<Document> {
        self.cache.lock().get(url).cloned()
    }

    pub(crate) async fn fetch(
        &self,
        url: &str,
        request: egress::Request,
        max_bytes: u64,
        owner: &Owner,
    ) -> Result<Download> {
        let permit = self.any.acquire(owner).await?;
        let mut response = request.header("accept", ACCEPT).max_bytes(max_bytes).send().await?;
        if !response.status().is_success() {
            return Err(Error::new(format!("The site answered {}.", response.status())));
        }
        let declared = response.header("content-length").and_then(|length| length.parse().ok());
        if declared.is_some_and(|length: u64| length > max_bytes) {
            return Err(too_large(max_bytes));
        }
        let file = tempfile::tempfile().explain("The server has nowhere to put a download.")?;
        let mut file = BufWriter::with_capacity(256 << 10, tokio::fs::File::from_std(file));
        let content_type = response.header("content-type").map(str::to_ascii_lowercase);
        let mut digest = Sha256::new_with_prefix(format!("{} {content_type:?}\n", response.url()));
        let explain = |error| match error {
            egress::Error::TooLarge(_) => too_large(max_bytes),
            other => Error::from(other),
        };
        let (mut length, mut large_permit) = (0, None);
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            length += chunk.len() as u64;
            if length > SMALL_BYTES && large_permit.is_none() {
                large_permit = Some(self.large.acquire(owner).await?);
            }
            digest.update(&chunk);
            file.write_all(&chunk).await?;
        }
        file.flush().await?;

        let name = response.url().path_segments().and_then(Iterator::last).unwrap_or_default();
        let metadata = Metadata {
            version: BASE64_URL_SAFE_NO_PAD.encode(digest.finalize()),
            length,
            name: name.to_owned(),
            url: Some(response.url().to_string()),
            content_type,
        };
        let document = Document::from_file(metadata, file.into_inner());
        self.remember(url, &document);
        Ok(Download { document, _permits: (permit, large_permit) })
    }

    fn remember(&self, url: &str, document: &Document) {
        let mut cache = self.cache.lock();
        cache.insert(url.to_owned(), document.clone());
        // The newest stays whatever its size, or each of its parts would download it again.
        while cache.len() > 1
            && cache.iter().map(|(_, cached)| cached.metadata.length).sum::<u64>() > CACHED_BYTES
        {
            cache.remove_lru();
        }
    }
}
