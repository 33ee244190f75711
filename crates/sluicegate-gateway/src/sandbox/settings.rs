//! What a sandboxed command is given.

use super::hosts::AllowedHost;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sluicegate::{Error, Explain, Result};
use std::path::{Path, PathBuf};

const MIN_MEMORY: u32 = 16;

/// What a command may use besides the system's programs, its own installation, and an empty home folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxSettings {
    /// The folders and files that it may read
    pub read: Vec<PathBuf>,
    /// Those that it may read and change
    pub write: Vec<PathBuf>,
    /// The hosts that it may reach through the guard: NAME, NAME:PORT, *.DOMAIN, an origin's URL, or * for any public one
    pub network: Vec<String>,
    /// The most memory for all of its processes, in MiB
    pub memory: Option<u32>,
}

impl SandboxSettings {
    /// Checks the settings, and makes their paths absolute.
    pub(crate) fn resolve(&self) -> Result<Self> {
        let resolve = |paths: &[PathBuf]| -> Result<Vec<PathBuf>> {
            let one = |path: &PathBuf| {
                path.canonicalize().explain(format!("its sandbox cannot open {}", path.display()))
            };
            paths.iter().map(one).collect()
        };
        self.hosts()?;
        if self.memory.is_some_and(|memory| memory < MIN_MEMORY) {
            return Err(Error::new(format!(
                "its sandbox's memory is in MiB, and must be at least {MIN_MEMORY}"
            )));
        }
        let named = Self { write: resolve(&self.write)?, ..self.clone() };
        let [(inner_reads, read), (inner_writes, write)] =
            [&self.read, &self.write].map(|paths| -> (Vec<_>, Vec<_>) {
                paths.iter().cloned().partition(|path| named.may_replace(path))
            });
        let resolved = Self { read: resolve(&read)?, write: resolve(&write)?, ..named };
        // A path inside a folder that it may write needs no grant, and the command could have made it a link.
        for path in inner_reads.iter().chain(&inner_writes) {
            if !resolved.may_write(&resolve(std::slice::from_ref(path))?[0]) {
                return Err(Error::new(format!(
                    "its sandbox names {}, which leads out of a folder that it may write; name where it leads",
                    path.display()
                )));
            }
        }
        Ok(resolved)
    }

    /// Whether the command could put something else at this path.
    pub(super) fn may_replace(&self, path: &Path) -> bool {
        let path = std::path::absolute(path).unwrap_or_default();
        // A step to `..` is not one that the command can change.
        let entries = path.ancestors().filter(|entry| entry.file_name().is_some());
        let mut folders = entries.filter_map(|entry| entry.parent()?.canonicalize().ok());
        folders.any(|folder| self.may_write(&folder))
    }

    pub(crate) fn may_write(&self, path: &Path) -> bool {
        self.write.iter().any(|folder| path.starts_with(folder))
    }

    pub(super) fn hosts(&self) -> Result<Vec<AllowedHost>> {
        self.network.iter().map(|host| AllowedHost::parse(host)).collect()
    }
}
