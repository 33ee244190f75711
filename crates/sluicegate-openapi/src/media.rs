//! Sorts media types by how a body of that type is written.

pub(crate) const BINARY: &str = "application/octet-stream";
pub(crate) const JSON: &str = "application/json";
pub(crate) const FORM: &str = "application/x-www-form-urlencoded";
pub(crate) const MULTIPART: &str = "multipart/form-data";

/// In order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    Json,
    Form,
    Multipart,
    Text,
    Bytes,
}

impl Format {
    pub(crate) fn of(media_type: &str) -> Self {
        let essence = essence(media_type);
        let ends_with = |ends: &[&str]| ends.iter().any(|end| essence.ends_with(end));
        match &*essence {
            FORM => Self::Form,
            MULTIPART => Self::Multipart,
            _ if ends_with(&["/json", "+json", "*/*"]) => Self::Json,
            text if text.starts_with("text/") => Self::Text,
            _ if ends_with(&["xml", "yaml", "ndjson", "javascript"]) => Self::Text,
            _ => Self::Bytes,
        }
    }

    /// Whether such a body is made of named fields.
    pub(crate) fn has_fields(self) -> bool {
        self <= Self::Multipart
    }
}

/// In lower case and without parameters. Descriptions hold many types that a strict parser refuses.
pub(crate) fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
