//! Finds the hits in one document.

use super::page::Gaps;
use super::parsed::Parsed;
use crate::pages::Pages;
use crate::pattern;
use crate::protocol::{Format, Hits, SearchResult};
use regex::{Match, Regex};

/// The bytes shown on each side of a hit, and of the hit itself.
const CONTEXT: usize = 80;
const MAX_MATCH: usize = 200;

/// The patterns of the last search, since a folder's search sends the same ones with each document.
#[derive(Default)]
pub(super) struct LastPatterns(Vec<Regex>);

impl LastPatterns {
    fn compile(&mut self, patterns: &[String]) -> Result<&[Regex], String> {
        if !self.0.iter().map(Regex::as_str).eq(patterns) {
            let compiled = patterns.iter().map(|pattern| pattern::compile(pattern));
            self.0 = compiled.collect::<Result<_, _>>()?;
        }
        Ok(&self.0)
    }
}

struct Search<'a> {
    regex: &'a Regex,
    hits: Hits,
    /// The characters in the hits that are shown.
    used: usize,
}

pub(super) fn run(
    parsed: &mut Parsed,
    patterns: &[String],
    last: &mut LastPatterns,
    pages: Option<&str>,
    budget: usize,
) -> Result<SearchResult, String> {
    let mut searches = Vec::new();
    for regex in last.compile(patterns)? {
        searches.push(Search { regex, hits: Hits::default(), used: 0 });
    }
    let mut gaps = Gaps::default();
    for number in Pages::parse(pages, parsed.page_count())?.iter() {
        let page = parsed.page(number, Format::Text)?;
        gaps.add(number, &page);
        for search in &mut searches {
            search.scan(&page.text, parsed.has_pages().then_some(number), budget);
        }
    }
    let hits = searches.into_iter().map(|search| search.hits).collect();
    Ok(SearchResult { hits, notes: parsed.notes(&gaps) })
}

impl Search<'_> {
    fn scan(&mut self, text: &str, page: Option<u32>, budget: usize) {
        let (mut line, mut counted_to) = (1, 0);
        for hit in self.regex.find_iter(text).filter(|hit| !hit.is_empty()) {
            self.hits.total += 1;
            if self.used >= budget {
                continue;
            }
            line += text[counted_to..hit.start()].matches('\n').count();
            counted_to = hit.start();
            let shown = match page {
                Some(page) => format!("page {page}: {}", in_context(text, hit)),
                None => format!("line {line}: {}", in_context(text, hit)),
            };
            self.used += shown.chars().count();
            self.hits.shown.push(shown);
        }
    }
}

fn in_context(text: &str, hit: Match<'_>) -> String {
    let start = text.floor_char_boundary(hit.start().saturating_sub(CONTEXT));
    let end = text.ceil_char_boundary(hit.end().min(hit.start() + MAX_MATCH) + CONTEXT);
    text[start..end].split_whitespace().collect::<Vec<_>>().join(" ")
}
