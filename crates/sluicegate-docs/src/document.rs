//! A document that the server has found, and not yet parsed.

use crate::protocol::Metadata;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use sluicegate::Error;
use std::sync::Arc;
use tokio::fs::File;
use tokio::sync::Mutex;

#[derive(Clone)]
pub(crate) struct Document {
    pub(crate) metadata: Metadata,
    pub(crate) body: Body,
}

#[derive(Clone)]
pub(crate) enum Body {
    /// A local file, or a download.
    File(Arc<Mutex<File>>),
    Memory(Arc<[u8]>),
}

impl Document {
    pub(crate) fn from_file(metadata: Metadata, file: File) -> Self {
        Self { metadata, body: Body::File(Arc::new(file.into())) }
    }

    pub(crate) fn from_bytes(bytes: &[u8], content_type: &str) -> Self {
        let metadata = Metadata {
            version: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes)),
            length: bytes.len() as u64,
            content_type: Some(content_type.to_ascii_lowercase()),
            ..Metadata::default()
        };
        Self { metadata, body: Body::Memory(bytes.into()) }
    }
}

pub(crate) fn too_large(max_bytes: u64) -> Error {
    let mebibytes = max_bytes as f64 / f64::from(1 << 20);
    Error::new(format!("The document is too large: the limit is {mebibytes} MiB."))
}
