//! Tells what kind of document a file is, from its name and its first bytes.

use memchr::memmem;

/// Keys and settings are text too, and often lie beside documents, so only these are read as text.
pub(crate) const TEXT_EXTENSIONS: &[&str] =
    &["md", "markdown", "txt", "text", "rst", "adoc", "tex", "csv", "tsv"];
const HTML_EXTENSIONS: &[&str] = &["html", "htm", "xhtml"];
const OFFICE_EXTENSIONS: &[&str] = &[
    "docx", "docm", "dotx", "xlsx", "xlsm", "xltx", "xlsb", "pptx", "pptm", "ppsx", "potx", "odt",
    "ott", "oth", "ods", "ots", "odp", "otp", "epub", "doc", "xls", "ppt", "pps", "rtf",
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileType {
    Pdf,
    /// An Office, OpenDocument or EPUB file.
    Office,
    Html,
    Text,
}

impl FileType {
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let extension = name.rsplit_once('.')?.1.to_ascii_lowercase();
        match &*extension {
            "pdf" => Some(Self::Pdf),
            known if OFFICE_EXTENSIONS.contains(&known) => Some(Self::Office),
            known if HTML_EXTENSIONS.contains(&known) => Some(Self::Html),
            known if TEXT_EXTENSIONS.contains(&known) => Some(Self::Text),
            _ => None,
        }
    }

    /// Recognizes the formats that are not text. `named` is what the file claims to be.
    pub(crate) fn from_signature(bytes: &[u8], named: Option<Self>) -> Option<Self> {
        let signatures: [&[u8]; 3] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf"];
        if signatures.iter().any(|signature| bytes.starts_with(signature)) {
            return Some(Self::Office);
        }
        // A PDF may have junk before its header, but a text may merely mention one.
        let at = memmem::find(&bytes[..bytes.len().min(1024)], b"%PDF-")?;
        (at == 0 || !matches!(named, Some(Self::Html | Self::Text))).then_some(Self::Pdf)
    }
}
