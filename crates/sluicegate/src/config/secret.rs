//! Secrets by reference, since other users can read a command line, and files get shared.

use crate::error::Result;
use crate::secret::Secret;
use schemars::JsonSchema;
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// Where a secret is kept. A settings file writes it as `{ env = "NAME" }` or `{ file = "PATH" }`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    /// In this environment variable.
    Env(String),
    /// Alone in this file.
    File(PathBuf),
}

impl SecretSource {
    /// Reads the secret.
    ///
    /// # Errors
    ///
    /// If it is missing or empty.
    pub fn read(&self) -> Result<Secret> {
        match self {
            Self::Env(variable) => Secret::from_env(variable),
            Self::File(path) => Secret::from_file(path),
        }
    }
}

/// The secret from a flag's file, or else from a settings file's reference, or else from `variable`.
///
/// A variable that is set but empty is an error, since it would quietly switch a protection off.
pub(super) fn find(
    file: Option<&Path>,
    source: Option<&SecretSource>,
    variable: &str,
) -> Result<Option<Secret>> {
    match (file, source) {
        (Some(file), _) => Secret::from_file(file).map(Some),
        (None, Some(source)) => source.read().map(Some),
        (None, None) => std::env::var_os(variable).map(|_| Secret::from_env(variable)).transpose(),
    }
}
