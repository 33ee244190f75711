//! The folders that may be read. The operating system confines each path to its root.

use crate::job::Label;
use crate::reader::{Document, too_large};
use crate::worker::{HTML_EXTENSIONS, TEXT_EXTENSIONS};
use cap_std::fs::{Dir, OpenOptions};
use sluicegate::prelude::*;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

/// How many entries a walk looks at, and how deep.
const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 32;

pub(crate) struct Root {
    dir: Dir,
    /// The ways in which an absolute path may begin.
    spellings: [PathBuf; 2],
}

pub(crate) enum Found {
    Document(Document),
    Folder(Listing),
}

#[derive(Default)]
pub(crate) struct Listing {
    /// Each document's path, as the model should give it, and its size.
    pub(crate) documents: Vec<(String, u64)>,
    pub(crate) is_partial: bool,
}

impl Root {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
            Ok::<_, std::io::Error>(Self {
                dir,
                spellings: [path.canonicalize()?, std::path::absolute(path)?],
            })
        };
        open().explain(format!("cannot open the root {}", path.display()))
    }

    /// `None` if this root has nothing at that path.
    fn find(&self, asked: &str, max_bytes: u64) -> Result<Option<Found>> {
        let path = Path::new(asked);
        let inside = self.spellings.iter().find_map(|root| path.strip_prefix(root).ok());
        let Some(path) = inside.or(path.is_relative().then_some(path)) else { return Ok(None) };
        let path = Path::new(".").join(path);
        refuse_hidden(&path)?;
        let real = match self.dir.canonicalize(&path) {
            Ok(real) => real,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            // cap-std's own refusal is the one that carries no error number.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied
                    && error.raw_os_error().is_none() =>
            {
                return Err(outside());
            }
            Err(error) => {
                return Err(Error::new(format!("The path cannot be opened: {}.", error.kind())));
            }
        };
        // A link with an innocent name may lead to a hidden file.
        refuse_hidden(&real)?;
        let kind = self.dir.metadata(&real)?;
        if kind.is_dir() {
            let (mut listing, mut allowance) = (Listing::default(), MAX_ENTRIES);
            walk(&self.dir.open_dir(&real)?, Path::new(asked), 0, &mut allowance, &mut listing);
            listing.documents.sort();
            return Ok(Some(Found::Folder(listing)));
        }
        let special = || Error::new("That is a special file, not a document.");
        if !kind.is_file() {
            return Err(special());
        }
        let mut options = OpenOptions::new();
        // If it has just been swapped for a pipe, opening it must not wait for a writer.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(
            &mut options,
            rustix::fs::OFlags::NONBLOCK.bits() as i32,
        );
        let file = self.dir.open_with(&real, options.read(true));
        let file = file
            .map_err(|error| Error::new(format!("The file cannot be opened: {}.", error.kind())))?
            .into_std();
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(special());
        }
        if metadata.len() > max_bytes {
            return Err(too_large(max_bytes));
        }
        let version = format!(
            "{:?} {:?} {}",
            self.spellings[0].join(&real),
            metadata.modified().ok(),
            change_mark(&metadata)
        );
        let name = real.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let label = Label { version, length: metadata.len(), name, url: None, content_type: None };
        Ok(Some(Found::Document(Document::new(label, file.into()))))
    }
}

/// Differs after any write, even one that puts the modification time back.
#[cfg(unix)]
fn change_mark(metadata: &std::fs::Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    format!("{} {} {} {}", metadata.len(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn change_mark(metadata: &std::fs::Metadata) -> String {
    metadata.len().to_string()
}

/// The first root that has the path wins.
pub(crate) fn find(roots: &[Root], path: &str, max_bytes: u64) -> Result<Found> {
    if roots.is_empty() {
        return Err(Error::new(
            "This server reads no local files. An operator can give it a folder with --root.",
        ));
    }
    let is_under_a_root =
        roots.iter().flat_map(|root| &root.spellings).any(|root| Path::new(path).starts_with(root));
    if !Path::new(path).is_relative() && !is_under_a_root {
        return Err(outside());
    }
    let found = roots.iter().find_map(|root| root.find(path, max_bytes).transpose());
    found.unwrap_or_else(|| {
        Err(Error::new(
            "There is no such file under the root. Call info on \".\" to see what is there.",
        ))
    })
}

fn outside() -> Error {
    Error::new("The path leads outside the root, so it is refused.")
}

fn is_hidden(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn refuse_hidden(path: &Path) -> Result {
    if path.components().any(|part| matches!(part, Component::Normal(name) if is_hidden(name))) {
        return Err(Error::new("Hidden files and folders are refused."));
    }
    Ok(())
}

/// Follows links to files but not to folders, so that it cannot loop.
fn walk(dir: &Dir, path: &Path, depth: usize, allowance: &mut usize, listing: &mut Listing) {
    let Some(entries) = dir.entries().ok().filter(|_| depth < MAX_DEPTH) else {
        return listing.is_partial = true;
    };
    for entry in entries.flatten().filter(|entry| !is_hidden(&entry.file_name())) {
        let Some(rest) = allowance.checked_sub(1) else { return listing.is_partial = true };
        *allowance = rest;
        let path = path.join(entry.file_name());
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            match entry.open_dir() {
                Ok(inner) => walk(&inner, &path, depth + 1, allowance, listing),
                Err(_) => listing.is_partial = true,
            }
        } else if ["pdf"]
            .iter()
            .chain(HTML_EXTENSIONS)
            .chain(TEXT_EXTENSIONS)
            .any(|known| extension.eq_ignore_ascii_case(known))
            && let Some(file) = dir.metadata(entry.file_name()).ok().filter(|file| file.is_file())
        {
            listing.documents.push((
                path.strip_prefix(".").unwrap_or(&path).to_string_lossy().into_owned(),
                file.len(),
            ));
        }
    }
}
