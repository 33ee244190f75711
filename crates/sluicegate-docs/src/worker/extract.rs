//! Fills one result, and says exactly where the next one begins.

use super::page::{Gap, Gaps, Page};
use super::parsed::Parsed;
use super::pdf::UNREADABLE;
use crate::pages::Pages;
use crate::protocol::{Extract, Format, Query, STALE_CURSOR};
use serde_json::json;

const BAD_CURSOR: &str = "That is not a cursor that this server gave. Start again without it.";

/// Where a part begins. As a cursor it is `fingerprint:format:bytes:characters:pages`, which needs
/// nothing that the server remembers, and so works on any replica.
struct Position {
    format: Format,
    /// How far into the first of the pages it is, in bytes and in characters.
    bytes: usize,
    characters: usize,
    pages: Pages,
}

impl Position {
    fn of(query: &Query, parsed: &mut Parsed) -> Result<Self, String> {
        let Some(cursor) = &query.cursor else {
            return Ok(Self {
                format: query.format.unwrap_or(parsed.default_format()),
                bytes: 0,
                characters: 0,
                pages: Pages::parse(query.pages.as_deref(), parsed.page_count())?,
            });
        };
        let fields: Vec<_> = cursor.splitn(5, ':').collect();
        let [fingerprint, format, bytes, characters, pages] = fields[..] else {
            return Err(BAD_CURSOR.into());
        };
        let format = format.parse().map_err(|_| BAD_CURSOR)?;
        if fingerprint != parsed.summary(format)?.fingerprint {
            return Err(STALE_CURSOR.into());
        }
        match (bytes.parse(), characters.parse(), Pages::parse(Some(pages), parsed.page_count())) {
            (Ok(bytes), Ok(characters), Ok(pages))
                if cursor.len() <= 160 && characters <= bytes =>
            {
                Ok(Self { format, bytes, characters, pages })
            }
            _ => Err(BAD_CURSOR.into()),
        }
    }

    fn into_cursor(self, parsed: &mut Parsed) -> Result<String, String> {
        let Self { format, bytes, characters, pages } = self;
        let (fingerprint, name) = (parsed.summary(format)?.fingerprint, json!(format));
        let name = name.as_str().unwrap_or_default();
        Ok(format!("{fingerprint}:{name}:{bytes}:{characters}:{pages}"))
    }
}

pub(super) fn run(parsed: &mut Parsed, query: &Query, budget: usize) -> Result<Extract, String> {
    let Position { format, mut bytes, mut characters, pages } = Position::of(query, parsed)?;
    let (is_json, first_character) = (format == Format::Json, characters);
    let mut text = String::new();
    let mut room = budget;
    let mut gaps = Gaps::default();
    let mut shown = Pages::default();
    let mut next = None;
    let mut is_all_lost = true;
    for number in pages.iter() {
        let page = parsed.page(number, format)?;
        is_all_lost &= page.gaps.contains(&Gap::Damaged) && page.text.is_empty();
        let rest = page.text.get(bytes..).ok_or(BAD_CURSOR)?;
        let mut marker = String::from(if text.is_empty() { "" } else { "\n" });
        if parsed.has_pages() && !is_json {
            marker += &page_marker(number, parsed.page_title(number), &page, bytes > 0);
        }
        room = room.saturating_sub(marker.chars().count());
        let (taken, cost) = fitting_prefix(rest, room, is_json);
        // A page is split only if it would not fit in a result of its own.
        if shown.is_empty() || (taken.len() == rest.len() && room > 0) {
            text.extend([&marker, taken]);
            room = room.saturating_sub(cost);
            shown.push(number);
            gaps.add(number, &page);
            bytes += taken.len();
            characters += taken.chars().count();
            if taken.len() == rest.len() {
                (bytes, characters) = (0, 0);
                continue;
            }
        }
        next = Some(Position { format, bytes, characters, pages: pages.starting_at(number) });
        break;
    }
    if is_all_lost && next.is_none() {
        return Err(format!("Nothing on {} could be read: {UNREADABLE}.", shown.named()));
    }
    let position = if parsed.has_pages() {
        format!("Showing {} of {}.", shown.named(), parsed.page_count())
    } else {
        let total = parsed.summary(format)?.characters;
        let last = if next.is_some() { characters } else { total };
        format!("Characters {first_character} to {last} of {total}.")
    };
    if is_json {
        let blocks: Vec<_> = text.lines().filter(|line| !line.is_empty()).collect();
        text = format!("[{}]", blocks.join(",\n"));
    }
    let cursor = next.map(|next| next.into_cursor(parsed)).transpose()?;
    Ok(Extract { position, notes: parsed.notes(&gaps), text, cursor, is_html: parsed.is_html() })
}

fn page_marker(number: u32, title: Option<&str>, page: &Page, is_continued: bool) -> String {
    let title = title.map(|title| format!(" ({})", sluicegate::truncate(title, 100)));
    let state = match page.gaps.iter().min() {
        _ if is_continued => ", continued",
        Some(Gap::Damaged) => ", not read in full",
        Some(Gap::NoText) => ", no text",
        Some(Gap::HiddenPage) => ", hidden",
        _ => "",
    };
    format!("--- page {number}{}{state} ---\n", title.unwrap_or_default())
}

/// The longest start of `text` that fits, ending after a line or a word if it can, and its cost.
fn fitting_prefix(text: &str, room: usize, is_json: bool) -> (&str, usize) {
    let mut cost = 0;
    let overflow = text.char_indices().find(|&(_, c)| {
        // Each line of JSON gains a comma.
        cost += 1 + usize::from(is_json && c == '\n');
        cost >= room
    });
    let Some((limit, _)) = overflow else { return (text, cost + usize::from(is_json)) };
    let after = |separator| {
        text[..limit].rfind(separator).filter(|&at| is_json || at > limit / 2).map(|at| at + 1)
    };
    let end = after('\n').or_else(|| after(' ').filter(|_| !is_json)).unwrap_or(limit);
    (&text[..end], text[..end].chars().count())
}
