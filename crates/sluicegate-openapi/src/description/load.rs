//! Loads a description, and the files that it refers to, from a disk or a server.

use super::Description;
use super::bundle::Bundler;
use super::parse::parse;
use crate::tree::Tree;
use percent_encoding::percent_decode_str;
use sluicegate::egress::{self, Client, Request, Url};
use sluicegate::{Error, Explain, Result};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The most that a description's files may add up to.
const MAX_BYTES: u64 = 128 << 20;

impl Description {
    /// Reads a JSON or YAML file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unusable = |error| Error::new(format!("cannot use {}: {error}", path.display()));
        let mut allowance = MAX_BYTES;
        let root = read_file(File::open(path), &mut allowance).map_err(unusable)?;
        let mut bundler =
            Bundler::new(root, &path.file_name().unwrap_or_default().to_string_lossy());
        let folder = Path::new(".").join(path.parent().unwrap_or(path));
        while let Some(wanted) = bundler.next_wanted() {
            let file = cap_std::fs::Dir::open_ambient_dir(&folder, cap_std::ambient_authority())
                .and_then(|folder| folder.open(&*percent_decode_str(&wanted).decode_utf8_lossy()));
            bundler.supply(read_file(file.map(cap_std::fs::File::into_std), &mut allowance));
        }
        let (root, files) = bundler.finish();
        Self::new(root, files).map_err(unusable)
    }

    /// Fetches a description with a client that is allowed to reach it. No credential is sent.
    pub async fn fetch(client: &Client, url: &str) -> Result<Self> {
        Self::fetch_with(client, url, |request| request).await
    }

    /// Like [`fetch`](Self::fetch), for a description behind a login. `authorize` adds the
    /// credential to each request that goes to the origin of `url`.
    pub async fn fetch_with(
        client: &Client,
        url: &str,
        authorize: impl Fn(Request) -> Request,
    ) -> Result<Self> {
        let named = Url::parse(url).explain("the description's URL is not valid")?;
        let unusable = |error| {
            let origin = named.origin().ascii_serialization();
            Error::new(format!("cannot use the description at {origin}: {error:?}"))
        };
        let get = |url: &Url| {
            let request = client.get(url.as_str());
            if url.origin() == named.origin() { authorize(request) } else { request }
        };
        let mut allowance = MAX_BYTES;
        // Relative references and servers start from where a redirect ends.
        let (root, home) = fetch_file(get(&named), &mut allowance).await.map_err(unusable)?;
        let name = home.path().rsplit('/').next().unwrap_or_default();
        let mut bundler = Bundler::new(root, &percent_decode_str(name).decode_utf8_lossy());
        while let Some(wanted) = bundler.next_wanted() {
            let file = fetch_file(get(&home.join(&format!("./{wanted}"))?), &mut allowance).await;
            bundler.supply(file.map(|(tree, _)| tree));
        }
        let (root, files) = bundler.finish();
        let fetched_from = (home.origin() == named.origin()).then_some(home);
        Ok(Self { fetched_from, ..Self::new(root, files).map_err(unusable)? })
    }
}

fn read_file(file: io::Result<File>, allowance: &mut u64) -> Result<Tree> {
    let mut bytes = Vec::new();
    file.and_then(|file| file.take(*allowance + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(error.to_string()))?;
    let left = allowance.checked_sub(bytes.len() as u64);
    *allowance = left.unwrap_or(0);
    left.explain(format!("the description is larger than the limit of {} MiB", MAX_BYTES >> 20))?;
    parse(&bytes)
}

/// The tree, and the URL that gave it.
async fn fetch_file(request: Request, allowance: &mut u64) -> Result<(Tree, Url)> {
    let response = request.max_bytes(*allowance).send().await?;
    if !response.status().is_success() {
        return Err(Error::new(format!("its server answered {}", response.status())));
    }
    let url = response.url().clone();
    let bytes = response.bytes().await;
    // Otherwise every further file could be as large again.
    if matches!(bytes, Err(egress::Error::TooLarge(_))) {
        *allowance = 0;
    }
    let bytes = bytes?;
    *allowance -= bytes.len() as u64;
    Ok((parse(&bytes)?, url))
}
