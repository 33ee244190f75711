//! A folder of documents to search.

use crate::Result;
use crate::job::mixed;
use std::path::PathBuf;

/// What only the last document says.
pub(crate) const RARE_WORD: &str = "penstock";

/// Writes `count` documents of 8 KiB, half of them text and half HTML.
pub(crate) fn folder(count: usize) -> Result<PathBuf> {
    let folder = std::env::current_exe()?.with_file_name(format!("bench-documents-{count}"));
    std::fs::create_dir_all(&folder)?;
    for number in 1..=count {
        let last = if number == count { RARE_WORD } else { "end" };
        let text = format!("Report {number}\n{}{last}\n", mixed(8 << 10));
        match number % 2 {
            0 => std::fs::write(folder.join(format!("{number:05}.txt")), text),
            _ => {
                let html = format!("<!doctype html><main><p>{}</main>", text.replace('\n', "<p>"));
                std::fs::write(folder.join(format!("{number:05}.html")), html)
            }
        }?;
    }
    Ok(folder)
}
