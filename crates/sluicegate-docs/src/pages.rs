//! Page selections such as `1-5,7`.

use std::fmt;
use std::ops::RangeInclusive;

/// Page numbers from 1, in order, each once.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pages(Vec<RangeInclusive<u32>>);

impl Pages {
    /// An open range runs to the first or last page, and one that overshoots the end stops there.
    pub(crate) fn parse(text: Option<&str>, count: u32) -> Result<Self, String> {
        let text = text
            .map(str::trim)
            .filter(|text| !text.is_empty() && !text.eq_ignore_ascii_case("all"));
        let Some(text) = text else { return Ok(Self(vec![1..=count])) };
        let mut ranges = Vec::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let invalid = || {
                format!(
                    "`pages` must look like \"1-5,7\", with pages counted from 1; {part:?} does not."
                )
            };
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            let number = |text: &str, open| {
                if text.trim().is_empty() {
                    Ok(open)
                } else {
                    text.trim().parse().map_err(|_| invalid())
                }
            };
            let (first, last) = (number(first, 1)?, number(last, u32::MAX)?);
            if first == 0 || first > last {
                return Err(invalid());
            }
            if first > count {
                return Err(format!("There is no page {first}: the document has {count}."));
            }
            ranges.push(first..=last.min(count));
        }
        ranges.sort_by_key(|range| *range.start());
        let mut pages = Self::default();
        for range in ranges {
            pages.add(range);
        }
        if pages.is_empty() { Err("`pages` names no page.".into()) } else { Ok(pages) }
    }

    /// Ranges must come in order of their starts.
    fn add(&mut self, range: RangeInclusive<u32>) {
        match self.0.last_mut() {
            Some(last) if *range.start() <= last.end().saturating_add(1) => {
                *last = *last.start()..=*last.end().max(range.end())
            }
            _ => self.0.push(range),
        }
    }

    pub(crate) fn push(&mut self, page: u32) {
        self.add(page..=page);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    /// Those from `first` on.
    pub(crate) fn starting_at(&self, first: u32) -> Self {
        let later = self.0.iter().filter(|range| *range.end() >= first);
        Self(later.map(|range| first.max(*range.start())..=*range.end()).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As in `page 2` or `pages 1-3`, in at most about 50 characters.
    pub(crate) fn named(&self) -> String {
        let noun = if self.iter().nth(1).is_some() { "pages" } else { "page" };
        let all = self.to_string();
        match all.get(..30).and_then(|start| start.rsplit_once(',')) {
            Some((start, _)) => format!("{noun} {start} and others"),
            None => format!("{noun} {all}"),
        }
    }
}

impl fmt::Display for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |range: &RangeInclusive<u32>| match range.clone().into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}
