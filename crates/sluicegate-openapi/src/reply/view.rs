//! A reply as one caller asked to see it: whole, or with only some fields.

use super::part::{Part, Window};
use super::receive::Received;
use super::select::{compact, main_list, select, with_paging_last};
use super::summary_fields;
use crate::raw::children;
use serde::de::IgnoredAny;
use std::sync::Arc;

/// The least that a part holds, whatever the heading takes.
const MIN_ROOM: usize = 200;
/// A preview takes this fraction of a part.
const PREVIEW_SHARE: usize = 10;

pub(super) struct View {
    pub(super) received: Arc<Received>,
    /// The text to show, if it is not the text as received.
    rewritten: Option<String>,
    is_json: bool,
    /// The paths in `_fields` that the reply does not have.
    pub(super) unmatched: Vec<String>,
    /// The most bytes in one part.
    pub(super) room: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Position {
    Offset(usize),
    End,
}

/// How to see a long list of records at little cost.
pub(super) struct Advice {
    pub(super) fields: Vec<String>,
    /// The bytes up to the end of its first record.
    first_record_end: usize,
}

impl View {
    pub(super) fn new(received: Arc<Received>, fields: &[&str], room: usize) -> Self {
        let room = room.max(MIN_ROOM);
        let text = &received.text;
        // A file that happens to hold JSON comes back as it is, unless fields are asked of it.
        let is_json = received.is_json
            || (!fields.is_empty() && serde_json::from_str::<IgnoredAny>(text).is_ok());
        let (mut rewritten, mut unmatched) = (None, Vec::new());
        if is_json && !fields.is_empty() {
            let (json, missing) = select_leniently(text.trim(), fields);
            (rewritten, unmatched) = (Some(json), missing);
        } else if is_json && (text.len() > room || text.contains('\n')) {
            rewritten = Some(compact(text));
        } else if !text.is_empty() {
            unmatched = fields.iter().map(|&field| field.into()).collect();
        }
        if let Some(json) =
            rewritten.as_mut().filter(|json| json.len() > room && json.starts_with('{'))
        {
            *json = with_paging_last(json);
        }
        let rewritten = rewritten.filter(|json| json != text);
        Self { received, rewritten, is_json, unmatched, room }
    }

    pub(super) fn text(&self) -> &str {
        self.rewritten.as_deref().unwrap_or(&self.received.text)
    }

    /// The memory that it keeps alive.
    pub(super) fn bytes(&self) -> usize {
        self.received.text.capacity() + self.rewritten.as_ref().map_or(0, String::capacity)
    }

    pub(super) fn part(&self, position: Position) -> Part {
        let (text, room) = (self.text(), self.room);
        let window = Window { start: 0, room, limit: room, skips_begun: false };
        match position {
            _ if text.len() <= room => Part::of_text(text, 0, room),
            Position::Offset(start) if self.is_json => {
                Part::of_json(text, Window { start: start.min(text.len()), ..window })
            }
            Position::Offset(start) => Part::of_text(text, start, room),
            // The objects around the last values take some of the room.
            Position::End if self.is_json => Part::of_json(
                text,
                Window { start: text.len() - room * 9 / 10, skips_begun: true, ..window },
            ),
            Position::End => {
                let start = text.ceil_char_boundary(text.len() - room);
                let line_start =
                    text[start..].find('\n').filter(|&at| at < room / 2).map_or(0, |at| at + 1);
                Part::of_text(text, start + line_start, room)
            }
        }
    }

    /// The first few records, which show what fields there are.
    pub(super) fn preview(&self, advice: &Advice) -> Part {
        let limit = (self.room / PREVIEW_SHARE).max(advice.first_record_end + MIN_ROOM);
        // The advice takes some of the room.
        let limit = limit.min(self.room * 4 / 5);
        Part::of_json(self.text(), Window { start: 0, room: self.room, limit, skips_begun: false })
    }

    /// `None` unless the reply is mostly a list of records, of which a summary is far shorter.
    pub(super) fn advice(&self) -> Option<Advice> {
        let text = self.text().trim();
        let list = main_list(text).filter(|_| self.is_json)?;
        // The path is told outside the fence.
        let is_plain = list.prefix.len() <= 24
            && list
                .prefix
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte));
        let record = children(list.json).next().filter(|_| is_plain)?.value;
        let names_in = |member: Option<&str>| {
            let object = match member {
                Some(name) => children(record)
                    .find(|child| child.name() == name)
                    .map_or("", |child| child.value),
                None => record,
            };
            let fields = children(object).filter(|child| !child.value.starts_with('{'));
            fields.map(|child| child.name().to_owned()).collect()
        };
        let own_paths = summary_fields("", names_in);
        let is_worth_it = !own_paths.is_empty()
            && record.len() < list.json.len() / 3
            && select(record, &own_paths).json.len() < record.len() / 2;
        is_worth_it.then(|| Advice {
            fields: own_paths.iter().map(|path| format!("{}{path}", list.prefix)).collect(),
            first_record_end: record.as_ptr().addr() + record.len() - text.as_ptr().addr(),
        })
    }
}

/// Also tries each path that the reply lacks as a field of its main list's records. Returns the
/// paths that are in neither place.
fn select_leniently(json: &str, fields: &[&str]) -> (String, Vec<String>) {
    let mut paths: Vec<_> =
        fields.iter().map(|field| field.replace("[]", "").trim_matches('.').to_owned()).collect();
    let mut selection = select(json, &paths);
    if selection.found.contains(&false)
        && let Some(list) = main_list(json).filter(|list| !list.prefix.is_empty())
    {
        for (path, _) in paths.iter_mut().zip(&selection.found).filter(|(_, found)| !**found) {
            path.insert_str(0, &list.prefix);
        }
        selection = select(json, &paths);
    }
    let missing = fields.iter().zip(selection.found).filter(|(_, found)| !found);
    (selection.json, missing.map(|(&field, _)| field.into()).collect())
}
