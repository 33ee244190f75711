//! A PDF, a web page or an old Office file. Text that begins `=== NAME` lists the parts of a ZIP file.
#![no_main]

use std::io::{Cursor, Write};
use zip::write::SimpleFileOptions;

fn zipped(parts: &str) -> Option<Vec<u8>> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, content) in parts.split("\n=== ").filter_map(|part| part.split_once('\n')) {
        writer.start_file(name, stored).ok()?;
        writer.write_all(content.as_bytes()).ok()?;
    }
    Some(writer.finish().ok()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let parts = input.strip_prefix(b"=== ").and_then(|parts| str::from_utf8(parts).ok());
    let file = parts.and_then(zipped).unwrap_or_else(|| input.to_vec());
    for text in sluicegate_docs::read_unconfined("a.html", file) {
        assert!(!text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{text:?}");
    }
});
