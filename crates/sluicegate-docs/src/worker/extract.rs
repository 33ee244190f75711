//! Fills one result, and says exactly where the next one begins.

use super::gaps::{Gap, Gaps};
use super::opened::Opened;
use super::pdf::UNREADABLE;
use crate::job::{Extract, Format, Query};
use crate::pages::Pages;
use serde_json::json;

/// A cursor is `fingerprint:format:offset:pages`. It needs nothing that the server remembers, so
/// it works on any replica.
struct Position {
    format: Format,
    /// In bytes, within the first of the pages.
    offset: usize,
    pages: Pages,
}

const FINGERPRINT_DIGITS: usize = 10;
const BAD_CURSOR: &str = "That is not a cursor that this server gave. Start again without it.";

impl Position {
    fn start(opened: &mut Opened, query: &Query) -> Result<Self, String> {
        let count = opened.page_count();
        let Some(cursor) = &query.cursor else {
            let format = query.format.unwrap_or(if opened.is_html() {
                Format::Markdown
            } else {
                Format::Text
            });
            return Ok(Self {
                format,
                offset: 0,
                pages: Pages::parse(query.pages.as_deref(), count)?,
            });
        };
        let [fingerprint, format, offset, pages] = cursor.splitn(4, ':').collect::<Vec<_>>()[..]
        else {
            return Err(BAD_CURSOR.into());
        };
        if fingerprint != &opened.sha256()[..FINGERPRINT_DIGITS] {
            return Err("The document has changed since that cursor was given, or it is for another. Start again without it.".into());
        }
        let position = || {
            Some(Self {
                format: format.parse().ok()?,
                offset: offset.parse().ok()?,
                pages: Pages::parse(Some(pages), count).ok()?,
            })
        };
        position().filter(|_| pages.len() <= 120).ok_or(BAD_CURSOR.into())
    }
}

pub(super) fn run(opened: &mut Opened, query: &Query, room: usize) -> Result<Extract, String> {
    let Position { format, mut offset, pages } = Position::start(opened, query)?;
    let (is_pdf, is_json) = (opened.pdf().is_some(), format == Format::Json);
    let (mut text, mut room, mut gaps, mut shown) =
        (String::new(), room, Gaps::default(), Pages::default());
    let (mut position, mut notes, mut next) = (String::new(), Vec::new(), None);
    let mut is_all_lost = true;
    for number in pages.iter() {
        let page = opened.page(number, format)?;
        is_all_lost &= page.gap == Some(Gap::Damaged) && page.text.is_empty();
        let rest = page.text.get(offset..).ok_or(BAD_CURSOR)?;
        let marker = match (offset, page.gap) {
            _ if !is_pdf || is_json => String::new(),
            (1.., _) => format!("--- page {number}, continued ---\n"),
            (_, Some(Gap::Damaged)) => format!("--- page {number}, not read in full ---\n"),
            (_, Some(Gap::Textless)) => format!("--- page {number}, no text ---\n"),
            _ => format!("--- page {number} ---\n"),
        };
        let separator = if text.is_empty() { "" } else { "\n" };
        let space = room.saturating_sub(marker.len() + separator.len());
        let (taken, cost) = fitting(rest, space, is_json);
        // A page is split only if it would not fit in a result of its own.
        if !shown.is_empty() && (taken.len() < rest.len() || space == 0) {
            next = Some((number, 0));
            break;
        }
        text.extend([separator, &marker, taken]);
        room = space.saturating_sub(cost);
        shown.push(number);
        gaps.add(number, page.gap);
        notes.extend_from_slice(&page.notes);
        if !is_pdf {
            let before = page.text[..offset].chars().count();
            position = format!(
                "Characters {before} to {} of {}.",
                before + cost,
                before + rest.chars().count()
            );
        }
        if taken.len() < rest.len() {
            next = Some((number, offset + taken.len()));
            break;
        }
        offset = 0;
    }
    if is_all_lost && next.is_none() {
        return Err(format!("Nothing on {} could be read: {UNREADABLE}.", shown.named()));
    }
    if let Some(pdf) = opened.pdf() {
        position = format!("Showing {} of {}.", shown.named(), pdf.page_count());
    }
    notes.extend(gaps.notes());
    if is_json {
        text = format!(
            "[{}]",
            text.lines().filter(|line| !line.is_empty()).collect::<Vec<_>>().join(",\n")
        );
    }
    let cursor = next.map(|(number, offset)| {
        let rest: Pages = pages.iter().filter(|&page| page >= number).collect();
        format!(
            "{}:{}:{offset}:{rest}",
            &opened.sha256()[..FINGERPRINT_DIGITS],
            json!(format).as_str().unwrap_or_default()
        )
    });
    Ok(Extract { position, notes, text, cursor, is_html: opened.is_html() })
}

/// The longest start of `text` that fits, ending after a line or a word if it can, and its cost.
fn fitting(text: &str, room: usize, is_json: bool) -> (&str, usize) {
    let mut cost = 0;
    let mut characters = text.char_indices().skip_while(|&(_, c)| {
        // Each line of JSON gains a comma.
        cost += 1 + usize::from(is_json && c == '\n');
        cost < room
    });
    let Some((limit, _)) = characters.next() else { return (text, cost + usize::from(is_json)) };
    let start = &text[..limit];
    let boundary = |at: Option<usize>| at.filter(|&at| is_json || at > limit / 2).map(|at| at + 1);
    let end = boundary(start.rfind('\n'))
        .or_else(|| boundary(start.rfind(' ').filter(|_| !is_json)))
        .unwrap_or(limit);
    (&text[..end], text[..end].chars().count())
}
