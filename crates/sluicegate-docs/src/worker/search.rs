//! Finds the hits in one document.

use super::gaps::Gaps;
use super::opened::Opened;
use crate::job::{Format, Hits, Searched};
use crate::pages::Pages;
use regex::{Match, Regex, RegexBuilder};

/// The bytes shown on each side of a hit, and of the hit itself.
const CONTEXT: usize = 80;
const MAX_MATCH: usize = 200;

/// Matching takes linear time, whatever the pattern.
pub(crate) fn expression(pattern: &str) -> Result<Regex, String> {
    let built = RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).build();
    built.map_err(|error| {
        format!(
            "`pattern` is not a valid regular expression: {}",
            error.to_string().lines().last().unwrap_or_default()
        )
    })
}

pub(super) fn run(
    opened: &mut Opened,
    patterns: &[String],
    pages: Option<&str>,
    room: usize,
) -> Result<Searched, String> {
    let expressions =
        patterns.iter().map(|pattern| expression(pattern)).collect::<Result<Vec<_>, _>>()?;
    let mut found: Vec<(Hits, usize)> = expressions.iter().map(|_| Default::default()).collect();
    let (is_pdf, mut gaps, mut notes) = (opened.pdf().is_some(), Gaps::default(), Vec::new());
    for number in Pages::parse(pages, opened.page_count())?.iter() {
        let page = opened.page(number, Format::Text)?;
        gaps.add(number, page.gap);
        notes.extend_from_slice(&page.notes);
        for (expression, (hits, used)) in expressions.iter().zip(&mut found) {
            let (mut line, mut counted_to) = (1, 0);
            for hit in expression.find_iter(&page.text).filter(|hit| !hit.is_empty()) {
                hits.total += 1;
                if *used < room {
                    line += page.text[std::mem::replace(&mut counted_to, hit.start())..hit.start()]
                        .matches('\n')
                        .count();
                    let place =
                        if is_pdf { format!("page {number}") } else { format!("line {line}") };
                    let shown = format!("{place}: {}", in_context(&page.text, hit));
                    *used += shown.chars().count();
                    hits.shown.push(shown);
                }
            }
        }
    }
    notes.extend(gaps.notes());
    Ok(Searched { hits: found.into_iter().map(|(hits, _)| hits).collect(), notes })
}

fn in_context(text: &str, hit: Match<'_>) -> String {
    let start = text.floor_char_boundary(hit.start().saturating_sub(CONTEXT));
    let end = text.ceil_char_boundary(hit.end().min(hit.start() + MAX_MATCH) + CONTEXT);
    text[start..end].split_whitespace().collect::<Vec<_>>().join(" ")
}
