//! The default storage: a SQLite file and its key, in the user's state folder.

use crate::codec::random_text;
use sluicegate::ask::KeyRing;
use sluicegate::{Error, Explain, Result, Secret};
use sluicegate_sqlite::SqliteStore;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

const DATABASE: &str = "sign-in.db";
const KEY_FILE: &str = "sign-in.key";

pub(super) async fn open(
    folder: Option<&Path>,
    keys: Option<KeyRing>,
) -> Result<(SqliteStore, KeyRing)> {
    let folder = match folder {
        Some(folder) => folder.to_owned(),
        None => default_folder().explain("there is no home folder, so give --state-dir")?,
    };
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    let created = builder.recursive(true).create(&folder);
    created.explain(format!("cannot make the state folder {}", folder.display()))?;
    let keys = match keys {
        Some(keys) => keys,
        None => own_keys(&folder)?,
    };
    Ok((SqliteStore::open(folder.join(DATABASE)).await?, keys))
}

fn default_folder() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".sluicegate"))
}

/// The file holds one key to a line. The first encrypts.
fn own_keys(folder: &Path) -> Result<KeyRing> {
    let path = folder.join(KEY_FILE);
    // The key is always made first, so another process that is starting cannot cause this.
    if folder.join(DATABASE).exists() && !path.exists() {
        return Err(Error::new(format!(
            "{} is missing, and {DATABASE} beside it cannot be read without its key. Give that \
             key, or delete {DATABASE} and have everyone sign in again",
            path.display()
        )));
    }
    if !path.exists() {
        create_key(folder, &path).explain(format!("cannot write {}", path.display()))?;
    }
    KeyRing::new(Secret::from_file(&path)?.expose().split_whitespace().map(Secret::from))
}

/// A temporary file is private from the start, and a crash cannot leave half of it.
fn create_key(folder: &Path, path: &Path) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", random_text())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
