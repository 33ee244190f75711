//! What is missing from the text of a PDF's pages, and how the model is told.

use crate::pages::Pages;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gap {
    /// The page prints no text.
    Textless,
    /// Some or all of its content could not be read.
    Damaged,
    /// A few of its characters have no Unicode value.
    Symbols,
}

#[derive(Default)]
pub(super) struct Gaps {
    pub(super) textless: Pages,
    pub(super) damaged: Pages,
    symbols: Pages,
}

impl Gaps {
    pub(super) fn add(&mut self, page: u32, gap: Option<Gap>) {
        match gap {
            Some(Gap::Textless) => self.textless.push(page),
            Some(Gap::Damaged) => self.damaged.push(page),
            Some(Gap::Symbols) => self.symbols.push(page),
            None => {}
        }
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let notes = [
            ("No text (scanned or blank)", &self.textless),
            ("Could not be read in full", &self.damaged),
            ("Some symbols are missing or wrong", &self.symbols),
        ];
        let present = notes.into_iter().filter(|(_, pages)| !pages.is_empty());
        present
            .map(|(what, pages)| format!("{what}: {}. Use render to look.", pages.named()))
            .collect()
    }
}
