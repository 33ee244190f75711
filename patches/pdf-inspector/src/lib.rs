//! The names that anydoc takes from pdf-inspector, with no reader behind them.
//!
//! Sluicegate reads PDFs with pdfrum and never hands one to anydoc, but anydoc has no feature to
//! leave its own reader out. This crate saves building that reader and its 19 dependencies.

pub enum PdfError {
    Encrypted,
    Io(std::io::Error),
    NotAPdf(String),
    InvalidStructure,
    Parse(String),
}

pub struct Pdf {
    pub pdf_type: (),
    pub page_count: u32,
    pub pages_needing_ocr: Vec<u32>,
    pub has_encoding_issues: bool,
    pub markdown: Option<String>,
}

pub fn process_pdf_mem(_: &[u8]) -> Result<Pdf, PdfError> {
    Err(PdfError::Parse("this build of anydoc has no PDF reader".into()))
}

pub fn extract_pages_markdown_mem(bytes: &[u8], _: Option<&[u32]>) -> Result<Pdf, PdfError> {
    process_pdf_mem(bytes)
}
