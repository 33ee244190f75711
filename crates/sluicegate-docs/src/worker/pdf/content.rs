//! A page's content streams, and the named objects that they refer to.

use super::limits;
use pdfrum::{Array, DiagKind, Diagnostics, Dict, Name, Object, Severity};
use pdfrum_parser::Document as File;

/// A page's streams, decoded and joined. pdfrum's own function does not report a missing one.
pub(super) fn page_content(page: &Dict, file: &File, problems: &mut Diagnostics) -> Vec<u8> {
    let key = Name::from("Contents");
    let streams = page.array(&key, file).unwrap_or_else(|| Array::of(page.raw(&key).cloned()));
    let mut content = Vec::new();
    for index in 0..streams.len() {
        let Some(stream) = streams.stream_at(index, file) else {
            if streams.reference_at(index).is_some() {
                problems.record(Severity::Suspicious, DiagKind::UndecodableStream, None);
            }
            continue;
        };
        let decoded = pdfrum_parser::decoded_stream(&stream, file, &limits(), problems);
        if content.is_empty() {
            content = decoded;
        } else {
            content.push(b' ');
            content.extend(decoded);
        }
    }
    content
}

/// Whether pdfrum skipped any content.
pub(super) fn reports_loss(problems: &Diagnostics) -> bool {
    use DiagKind::*;
    problems.entries().iter().any(|problem| {
        matches!(
            problem.what,
            UndecodableStream
                | FormRecursionRefused
                | InlineImageAbandoned
                | InlineImageUnsupported
                | ImageDecodeFailed
                | TimeLimitReached
        )
    })
}

/// The named objects of a page or a form, which falls back on those of what drew it.
pub(super) struct Resources<'a> {
    categories: [Dict; 4],
    outer: Option<&'a Resources<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum Category {
    Font,
    XObject,
    Properties,
    ExtGState,
}

impl<'a> Resources<'a> {
    pub(super) fn new(dict: &Dict, outer: Option<&'a Self>, file: &File) -> Self {
        let names = ["Font", "XObject", "Properties", "ExtGState"];
        Self {
            categories: names.map(|name| dict.dict(&name.into(), file).unwrap_or_default()),
            outer,
        }
    }

    pub(super) fn get(&self, category: Category, name: &Name) -> Option<&Object> {
        self.categories[category as usize].raw(name).or_else(|| self.outer?.get(category, name))
    }

    pub(super) fn dict(&self, category: Category, name: &Name, file: &File) -> Option<Dict> {
        self.get(category, name)?.resolve(file).ok()?.as_dict().cloned()
    }
}
