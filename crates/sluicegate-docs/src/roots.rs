//! The folders that may be read. The operating system confines each path to its root.

use crate::document::{Document, too_large};
use crate::file_type::FileType;
use crate::protocol::Metadata;
use cap_std::fs::{Dir, OpenOptions};
use sluicegate::prelude::*;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

/// How many entries a walk looks at, and how deep.
const MAX_ENTRIES: usize = 50_000;
const MAX_DEPTH: usize = 32;

pub(crate) struct Root {
    dir: Dir,
    /// The root's canonical path, and its absolute path with links unresolved. A caller may use either.
    spellings: [PathBuf; 2],
}

pub(crate) enum Entry {
    File(Document),
    Folder(Listing),
}

#[derive(Default)]
pub(crate) struct Listing {
    /// Each document's path, as the model should give it, and its size.
    pub(crate) documents: Vec<(String, u64)>,
    /// The paths of the files that are not documents, and of links that are not followed.
    pub(crate) skipped: Vec<String>,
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
    fn find(&self, asked: &str, max_bytes: u64) -> Result<Option<Entry>> {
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
            let mut walk = Walk { listing: Listing::default(), entries_left: MAX_ENTRIES };
            walk.visit(&self.dir.open_dir(&real)?, Path::new(asked), 0);
            walk.listing.documents.sort();
            walk.listing.skipped.sort();
            return Ok(Some(Entry::Folder(walk.listing)));
        }
        self.open_file(&real, kind.is_file(), max_bytes).map(|file| Some(Entry::File(file)))
    }

    fn open_file(&self, real: &Path, is_regular: bool, max_bytes: u64) -> Result<Document> {
        let special = || Error::new("That is a special file, not a document.");
        if !is_regular {
            return Err(special());
        }
        let mut options = OpenOptions::new();
        // If it has just been swapped for a pipe, opening it must not wait for a writer.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(
            &mut options,
            rustix::fs::OFlags::NONBLOCK.bits() as i32,
        );
        let file = self.dir.open_with(real, options.read(true));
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
            self.spellings[0].join(real),
            metadata.modified().ok(),
            change_stamp(&metadata)
        );
        let name = real.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let metadata = Metadata { version, length: metadata.len(), name, ..Metadata::default() };
        Ok(Document::from_file(metadata, file.into()))
    }
}

/// Differs after any write, even one that puts the modification time back.
#[cfg(unix)]
fn change_stamp(metadata: &std::fs::Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    format!("{} {} {} {}", metadata.len(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn change_stamp(metadata: &std::fs::Metadata) -> String {
    metadata.len().to_string()
}

/// The first root that has the path wins.
pub(crate) fn find(roots: &[Root], path: &str, max_bytes: u64) -> Result<Entry> {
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

/// Whether Windows may take the name as an 8.3 alias, such as `GIT~1` for `.git`.
fn is_short_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    let number = stem.rsplit_once('~').map_or("", |(_, number)| number);
    stem.chars().count() <= 8 && number.parse::<u32>().is_ok()
}

fn refuse_hidden(path: &Path) -> Result {
    for component in path.components() {
        let Component::Normal(name) = component else { continue };
        if is_hidden(name) {
            return Err(Error::new("Hidden files and folders are refused."));
        }
        if cfg!(windows) && is_short_name(&name.to_string_lossy()) {
            return Err(Error::new("Short names such as NAME~1 are refused. Give the full name."));
        }
    }
    Ok(())
}

/// Lists the documents below a folder, up to a limit on the entries that it looks at.
struct Walk {
    listing: Listing,
    entries_left: usize,
}

impl Walk {
    /// Follows links to files but not to folders, so that it cannot loop.
    fn visit(&mut self, dir: &Dir, path: &Path, depth: usize) {
        let Some(entries) = dir.entries().ok().filter(|_| depth < MAX_DEPTH) else {
            self.listing.is_partial = true;
            return;
        };
        for entry in entries.flatten().filter(|entry| !is_hidden(&entry.file_name())) {
            if self.entries_left == 0 {
                self.listing.is_partial = true;
                return;
            }
            self.entries_left -= 1;
            let path = path.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                match entry.open_dir() {
                    Ok(inner) => self.visit(&inner, &path, depth + 1),
                    Err(_) => self.listing.is_partial = true,
                }
                continue;
            }
            let path = path.strip_prefix(".").unwrap_or(&path).to_string_lossy().into_owned();
            match dir.metadata(entry.file_name()) {
                Ok(file) if file.is_file() && FileType::from_name(&path).is_some() => {
                    self.listing.documents.push((path, file.len()));
                }
                _ => self.listing.skipped.push(path),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_recognized() {
        for name in ["GIT~1", "env~12.txt", "SS1A2B~1"] {
            assert!(is_short_name(name), "{name}");
        }
        for name in ["~$report.docx", "notes~", "a~b.txt", "minutes-2024~1.pdf"] {
            assert!(!is_short_name(name), "{name}");
        }
    }
}
