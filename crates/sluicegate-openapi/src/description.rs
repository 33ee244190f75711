//! An API's description, loaded whole and walked leniently: strict models reject real documents.

use crate::bundle::{Bundler, Files};
use crate::parse::parse;
use crate::walk::members;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use sluicegate::egress::{self, Client, Url};
use sluicegate::{Error, Explain, Result};
use std::io::Read;
use std::path::Path;

/// The most that a description's files may add up to.
const MAX_BYTES: u64 = 128 << 20;

/// A Swagger 2.0 or OpenAPI 3 document, with the files beside it that it refers to.
pub struct Description {
    pub(crate) root: Value,
    pub(crate) dialect: Dialect,
    pub(crate) fetched_from: Option<Url>,
    files: Files,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Swagger,
    OpenApi30,
    /// And later.
    OpenApi31,
}

impl Description {
    /// Reads a JSON or YAML file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut allowance) = (path.as_ref(), MAX_BYTES);
        let mut load = |file: std::io::Result<std::fs::File>| {
            let mut bytes = Vec::new();
            file.and_then(|file| file.take(allowance + 1).read_to_end(&mut bytes))
                .map_err(|error| Error::new(error.to_string()))?;
            let left = allowance.checked_sub(bytes.len() as u64);
            allowance = left.unwrap_or(0);
            left.explain(format!(
                "the description is larger than the limit of {} MiB",
                MAX_BYTES >> 20
            ))?;
            parse(&bytes)
        };
        let unusable = |error| Error::new(format!("cannot use {}: {error}", path.display()));
        let mut bundler = Bundler::new(
            load(std::fs::File::open(path)).map_err(unusable)?,
            &path.file_name().unwrap_or_default().to_string_lossy(),
        );
        while let Some(wanted) = bundler.next_wanted() {
            let folder = cap_std::fs::Dir::open_ambient_dir(
                Path::new(".").join(path.parent().unwrap_or(path)),
                cap_std::ambient_authority(),
            );
            let name = percent_decode_str(&wanted).decode_utf8_lossy();
            bundler.supply(load(
                folder.and_then(|folder| folder.open(&*name)).map(cap_std::fs::File::into_std),
            ));
        }
        Self::new(bundler.finish(), None).map_err(unusable)
    }

    /// Fetches a description with a client that is allowed to reach it. No credential is sent.
    pub async fn fetch(client: &Client, url: &str) -> Result<Self> {
        let (url, mut allowance) =
            (Url::parse(url).explain("the description's URL is not valid")?, MAX_BYTES);
        let mut load = async |url: &Url| {
            let response = client.get(url.as_str()).max_bytes(allowance).send().await?;
            if !response.status().is_success() {
                return Err(Error::new(format!("its server answered {}", response.status())));
            }
            let bytes = response.bytes().await;
            // Otherwise every further file could be as large again.
            if matches!(bytes, Err(egress::Error::TooLarge(_))) {
                allowance = 0;
            }
            let bytes = bytes?;
            allowance -= bytes.len() as u64;
            parse(&bytes)
        };
        let unusable = |error| {
            Error::new(format!(
                "cannot use the description at {}: {error:?}",
                url.origin().ascii_serialization()
            ))
        };
        let name = percent_decode_str(url.path().rsplit('/').next().unwrap_or_default())
            .decode_utf8_lossy();
        let mut bundler = Bundler::new(load(&url).await.map_err(unusable)?, &name);
        while let Some(wanted) = bundler.next_wanted() {
            bundler.supply(load(&url.join(&format!("./{wanted}"))?).await);
        }
        Self::new(bundler.finish(), Some(url.clone())).map_err(unusable)
    }

    /// A description that is already in memory, and refers to no other file.
    pub fn from_value(root: Value) -> Result<Self> {
        Self::new((root, Files::default()), None)
    }

    fn new((root, files): (Value, Files), fetched_from: Option<Url>) -> Result<Self> {
        let dialect = match root.get("openapi").map(crate::style::plain) {
            Some(version) if version == "3" || version.starts_with("3.0") => Dialect::OpenApi30,
            Some(_) => Dialect::OpenApi31,
            None if root.get("swagger").is_some() => Dialect::Swagger,
            None => {
                return Err(Error::new(
                    "it is not an API description: it needs `openapi` or `swagger`",
                ));
            }
        };
        if !root["paths"].is_object() {
            return Err(Error::new("it has no `paths`, so there is no operation to serve"));
        }
        Ok(Self { root, dialect, fetched_from, files })
    }

    /// The API's name.
    pub fn title(&self) -> &str {
        self.root["info"]["title"]
            .as_str()
            .map(str::trim)
            .filter(|title| !title.is_empty())
            .unwrap_or("the API")
    }

    /// Each path with its item.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (&str, &Value)> {
        members(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-"))
    }

    /// What a `$ref` names.
    pub(crate) fn find(&self, reference: &str) -> Result<&Value, String> {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
        let found = pointer
            .and_then(|pointer| self.root.pointer(&pointer))
            .filter(|found| !found.is_null());
        found.ok_or_else(|| self.files.dangling(reference))
    }
}
