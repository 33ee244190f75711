//! Reads another server's list page by page, within bounds.

use crate::listing::ListKind;
use crate::raw::{RawJson, RawObject};
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

const MAX_PAGES: usize = 10_000;

/// Says what to ask for next, and notices a list that never ends.
///
/// ```
/// # use sluicegate_wire::{ListKind, Pager, RawJson};
/// let mut pager = Pager::new(ListKind::Tools, 1 << 20);
/// assert!(pager.next_params().unwrap().is_empty());
/// pager.read(&RawJson::new(r#"{"tools":[],"nextCursor":"2"}"#)?)?;
/// assert_eq!(pager.next_params().unwrap().parse("cursor"), Some("2".to_owned()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Pager {
    kind: ListKind,
    max_bytes: usize,
    next_params: Option<RawObject>,
    /// Hashes of the cursors so far, to notice a list that goes round in a circle.
    cursors: HashSet<u64>,
    hasher: RandomState,
    items: usize,
    bytes: usize,
}

impl Pager {
    /// The most items that one list may have.
    pub const MAX_ITEMS: usize = 100_000;

    /// For a list whose pages may take `max_bytes` in all.
    pub fn new(kind: ListKind, max_bytes: usize) -> Self {
        Self {
            kind,
            max_bytes,
            next_params: Some(RawObject::default()),
            cursors: HashSet::new(),
            hasher: RandomState::new(),
            items: 0,
            bytes: 0,
        }
    }

    /// The params of the next request, or `None` after the last page.
    pub fn next_params(&mut self) -> Option<RawObject> {
        self.next_params.take()
    }

    /// The items in a page's result.
    ///
    /// # Errors
    ///
    /// If it is not a page, or the list passes a bound.
    pub fn read(&mut self, result: &RawJson) -> Result<Vec<RawJson>, String> {
        let (method, member) = (self.kind.method(), self.kind.member());
        let page = result.object().unwrap_or_default();
        let items = page.get(member).and_then(RawJson::array);
        let items =
            items.ok_or_else(|| format!("the result of {method} has no `{member}` array"))?;
        self.items += items.len();
        self.bytes += result.as_bytes().len();
        if self.items > Self::MAX_ITEMS || self.bytes > self.max_bytes {
            let (items, bytes) = (Self::MAX_ITEMS, self.max_bytes);
            return Err(format!("{method} gives more than {items} items or {bytes} bytes"));
        }
        if let Some(cursor) = page.get("nextCursor") {
            let is_new = self.cursors.insert(self.hasher.hash_one(cursor.as_bytes()));
            if !is_new || self.cursors.len() == MAX_PAGES {
                return Err(format!("{method} never reaches a last page"));
            }
            self.next_params.insert(RawObject::default()).insert("cursor", cursor.clone());
        }
        Ok(items)
    }
}
