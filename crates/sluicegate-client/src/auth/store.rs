//! Where tokens are kept.

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Keeps one secret text for each server. Several processes may share a store.
#[async_trait]
pub trait TokenStore: Send + Sync + 'static {
    /// The text under `key`.
    async fn load(&self, key: &str) -> io::Result<Option<String>>;

    /// Atomically replaces the text if it is still `old`, and says whether it did. `None` stands
    /// for no entry. This is what keeps two clients from spending one refresh token.
    async fn compare_and_swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> io::Result<bool>;
}

type Entries = BTreeMap<String, String>;

fn swap(entries: &mut Entries, key: &str, old: Option<&str>, new: Option<&str>) -> bool {
    if entries.get(key).map(String::as_str) != old {
        return false;
    }
    match new {
        Some(new) => entries.insert(key.to_owned(), new.to_owned()),
        None => entries.remove(key),
    };
    true
}

/// Keeps tokens until the process ends. Clones share them.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Entries>>);

#[async_trait]
impl TokenStore for MemoryStore {
    async fn load(&self, key: &str) -> io::Result<Option<String>> {
        Ok(self.0.lock().get(key).cloned())
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> io::Result<bool> {
        Ok(swap(&mut self.0.lock(), key, old, new))
    }
}

/// Keeps tokens in a file that only its owner can read. On Windows it has its folder's access.
#[derive(Clone, Debug)]
pub struct FileStore(PathBuf);

const FILE_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    entries: Entries,
}

impl FileStore {
    /// The store in this file, which is made when a token is first saved.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// `.sluicegate/tokens.json` in the home folder, which `sluicegate login` uses.
    pub fn in_home() -> Option<Self> {
        Some(Self(std::env::home_dir()?.join(".sluicegate").join("tokens.json")))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = std::path::absolute(&self.0)?;
        let outcome = tokio::task::spawn_blocking(move || work(&path)).await?;
        outcome
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", self.0.display())))
    }
}

#[async_trait]
impl TokenStore for FileStore {
    async fn load(&self, key: &str) -> io::Result<Option<String>> {
        Ok(self.run(read).await?.remove(key))
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        old: Option<&str>,
        new: Option<&str>,
    ) -> io::Result<bool> {
        let (key, old, new) = (key.to_owned(), old.map(str::to_owned), new.map(str::to_owned));
        self.run(move |path| {
            let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
            let mut folders = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
            folders.recursive(true).create(folder)?;
            // The file itself is replaced by each write, so the lock needs another.
            let lock = File::create(path.with_added_extension("lock"))?;
            lock.lock()?;
            let mut entries = read(path)?;
            if !swap(&mut entries, &key, old.as_deref(), new.as_deref()) {
                return Ok(false);
            }
            // A temporary file is private from the start, and a crash cannot leave half of it.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(&Contents {
                version: FILE_VERSION,
                entries,
            })?)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            Ok(true)
        })
        .await
    }
}

fn read(path: &Path) -> io::Result<Entries> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        bytes => bytes?,
    };
    if bytes.is_empty() {
        return Ok(Entries::new());
    }
    // The parser's own message could quote a token.
    match serde_json::from_slice::<Contents>(&bytes) {
        Ok(Contents { version: FILE_VERSION, entries }) => Ok(entries),
        _ => Err(io::Error::other("it is not a token file that this version can read")),
    }
}
