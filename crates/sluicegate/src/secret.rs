//! Values that must not be printed, and values that must not be guessed.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use std::fmt;
use zeroize::Zeroizing;

/// A credential. It has no `Display` and no `Serialize`, and its `Debug` shows nothing.
#[derive(Clone)]
pub struct Secret(Zeroizing<String>);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Secret {
    /// The value, for the one place that must send it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Reads an environment variable.
    pub fn from_env(variable: &str) -> crate::Result<Self> {
        let value = std::env::var(variable).unwrap_or_default();
        Self::from_saved(&value, || {
            format!("the environment variable {variable} is not set, or is empty")
        })
    }

    /// Reads a file that holds the secret and nothing else.
    pub fn from_file(path: impl AsRef<std::path::Path>) -> crate::Result<Self> {
        let path = path.as_ref();
        let unreadable = || format!("cannot read a secret from {}", path.display());
        let value = std::fs::read_to_string(path).map_err(|error| {
            let advice = match error.kind() {
                std::io::ErrorKind::InvalidData => ", which must be saved as UTF-8",
                _ if path.starts_with("~") => {
                    "; only a shell knows what ~ means, so write its full path"
                }
                _ => "",
            };
            crate::Error::new(unreadable() + advice).because(error)
        })?;
        Self::from_saved(&value, || format!("{}: it is empty", unreadable()))
    }

    /// Editors add byte-order marks and line ends, which are never part of a secret.
    fn from_saved(value: &str, empty: impl FnOnce() -> String) -> crate::Result<Self> {
        match value.trim_start_matches('\u{feff}').trim() {
            "" => Err(crate::Error::new(empty())),
            value => Ok(value.into()),
        }
    }
}

impl From<String> for Secret {
    fn from(value: String) -> Self {
        Self(value.into())
    }
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

/// Where a secret is kept. A settings file writes it as `{ env = "NAME" }` or `{ file = "PATH" }`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    /// In this environment variable.
    Env(String),
    /// Alone in this file.
    File(std::path::PathBuf),
}

impl SecretSource {
    /// Reads the secret.
    ///
    /// # Errors
    ///
    /// If it is missing or empty.
    pub fn read(&self) -> crate::Result<Secret> {
        match self {
            Self::Env(variable) => Secret::from_env(variable),
            Self::File(path) => Secret::from_file(path),
        }
    }
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}

/// 144 random bits, in characters that are safe in a header or a URL.
pub(crate) fn unguessable_id() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random::<18>())
}
