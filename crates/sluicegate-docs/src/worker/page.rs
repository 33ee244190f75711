//! The text of one page, and what the model is told is missing from it.

use crate::pages::Pages;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Page {
    pub(super) text: String,
    pub(super) gaps: Vec<Gap>,
}

impl Page {
    pub(super) fn new(text: String) -> Self {
        Self { text, gaps: Vec::new() }
    }
}

/// A way in which a page's text falls short of the page.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    /// Some or all of its content could not be read.
    Damaged,
    NoText,
    /// Pictures cover much of it, and may hold text.
    Pictures,
    /// It is a scan, and its text is what some OCR program made of it.
    Recognized,
    /// A few of its characters have no Unicode value.
    Symbols,
    /// The file lists it, but does not hold it.
    Missing,
    HiddenPage,
    HiddenText,
    HiddenColumnsShown,
    Deletions,
    Embedded,
    HiddenCells,
    Comments,
    Drawings,
    Uncalculated,
    HiddenElements,
    WholePage,
    OnlyHidden,
}

impl Gap {
    /// What is wrong, and what to do about it.
    fn description(self) -> (&'static str, &'static str) {
        const RENDER: &str = " Use render to look.";
        match self {
            Self::Damaged => ("Could not be read in full", RENDER),
            Self::NoText => ("No text (scanned or blank)", RENDER),
            Self::Pictures => ("Mostly pictures, whose text is not read", RENDER),
            Self::Recognized => ("Text recognized from a scan, which may be wrong", RENDER),
            Self::Symbols => ("Some symbols are missing or wrong", RENDER),
            Self::HiddenPage => ("Hidden, and left out", ""),
            Self::Missing => ("Missing from the file", ""),
            Self::HiddenText => ("Hidden text is left out", ""),
            Self::HiddenColumnsShown => ("Hidden columns are shown", ""),
            Self::Deletions => ("Tracked changes are shown as if accepted", ""),
            Self::Embedded => ("Embedded documents and charts are left out", ""),
            Self::HiddenCells => ("Hidden rows or columns are left out", ""),
            Self::Comments => ("Comments are left out", ""),
            Self::Drawings => ("Charts, pictures and shapes are left out", ""),
            Self::Uncalculated => ("Formulas with no saved value are shown as written", ""),
            Self::HiddenElements => ("Hidden text is left out", " The raw format has it."),
            Self::WholePage => ("This is the whole page, as no main content stands out", ""),
            Self::OnlyHidden => ("Most of this text is hidden until a script shows it", ""),
        }
    }
}

/// The gaps of several pages.
#[derive(Default)]
pub(super) struct Gaps(BTreeMap<Gap, Pages>);

impl Gaps {
    pub(super) fn add(&mut self, number: u32, page: &Page) {
        for &gap in &page.gaps {
            self.0.entry(gap).or_default().push(number);
        }
    }

    pub(super) fn pages_with(&self, gap: Gap) -> impl Iterator<Item = u32> {
        self.0.get(&gap).into_iter().flat_map(Pages::iter)
    }

    pub(super) fn notes(&self, has_pages: bool) -> impl Iterator<Item = String> {
        self.0.iter().map(move |(gap, pages)| match gap.description() {
            (what, advice) if has_pages => format!("{what}: {}.{advice}", pages.named()),
            (what, advice) => format!("{what}.{advice}"),
        })
    }
}
