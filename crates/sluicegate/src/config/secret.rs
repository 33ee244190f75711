//! Secrets by reference, since other users can read a command line, and files get shared.

use crate::error::Result;
use crate::secret::{Secret, SecretSource};
use std::path::Path;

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
