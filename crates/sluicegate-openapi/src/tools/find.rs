//! `find_operations`: searches the operations, or lists them by tag.

use super::{Service, summary};
use crate::naming::brief;
use crate::operation::Operation;
use crate::search::Search;
use sluicegate::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The most bytes that a list of tags takes, when it is asked for and when it follows a miss.
const TAGS_BYTES: usize = 12_000;
const TAGS_AFTER_MISS_BYTES: usize = 2_000;

impl Service {
    pub(super) fn find_tool(self: &Arc<Self>) -> Tool {
        let service = self.clone();
        let find = move |query: Option<String>,
                         tag: Option<String>,
                         limit: usize,
                         offset: usize,
                         context: Context| {
            let [query, tag] =
                [&query, &tag].map(|text| text.as_deref().unwrap_or_default().trim());
            Json(service.find(&service.permitted(&context), query, tag, limit, offset))
        };
        let about = format!(
            "Find which of the {} operations of {} does something. Start here. With no arguments, it lists the tags.{}",
            self.operations.len(),
            brief(&self.title, 80),
            if self.withheld.is_empty() { "" } else { " This server only reads." }
        );
        Tool::new("find_operations", find)
            .description(&about)
            .args([
                Arg::new("query")
                    .description("What you want to do, in plain words")
                    .max_length(1_000),
                Arg::new("tag").description("Only operations with this tag").max_length(1_000),
                Arg::new("limit").min(1).max(50).default(10),
                Arg::new("offset").default(0),
            ])
            .read_only()
            .open_world(false)
            .blocking()
    }

    /// `permitted` says for each operation whether the caller is shown it.
    fn find(
        &self,
        permitted: &[bool],
        query: &str,
        tag: &str,
        limit: usize,
        offset: usize,
    ) -> Value {
        if query.is_empty() && tag.is_empty() {
            return self.tags(permitted, offset, TAGS_BYTES.min(self.replies.budget / 2));
        }
        let mut notes = Vec::new();
        let mut positions: Vec<_> = (0..self.operations.len()).collect();
        if !query.is_empty() {
            let search =
                self.search.get_or_init(|| Search::new(&self.description, &self.operations));
            let found = search.find(&self.operations, query);
            positions = found.operations;
            if !found.unknown_words.is_empty() {
                notes.push(format!(
                    "No operation mentions: {:.200}.",
                    found.unknown_words.join(", ")
                ));
            }
        }
        positions.retain(|&position| permitted[position]);
        let mut operations: Vec<_> =
            positions.into_iter().map(|position| &self.operations[position]).collect();
        if !tag.is_empty() {
            operations
                .retain(|operation| tags_of(operation).any(|own| own.eq_ignore_ascii_case(tag)));
        }
        // What is missing may be called something else here, so say what there is.
        let is_miss = operations.is_empty() || !notes.is_empty();
        let mut result = if is_miss {
            self.tags(permitted, 0, TAGS_AFTER_MISS_BYTES.min(self.replies.budget / 4))
        } else {
            json!({})
        };
        if operations.is_empty() {
            notes.push(
                "Nothing matches. Try other words, or list the operations of one of these tags."
                    .into(),
            );
        }
        if !notes.is_empty() {
            result["note"] = notes.join(" ").into();
        }
        result["total"] = operations.len().into();
        result["operations"] =
            operations.into_iter().skip(offset).take(limit).map(summary).collect();
        result
    }

    /// The tags with their numbers of operations, the largest first.
    fn tags(&self, permitted: &[bool], offset: usize, budget: usize) -> Value {
        let mut counts = BTreeMap::<&str, usize>::new();
        let shown = self.operations.iter().zip(permitted).filter(|(_, is_shown)| **is_shown);
        for tag in shown.flat_map(|(operation, _)| tags_of(operation)) {
            *counts.entry(tag).or_default() += 1;
        }
        let mut tags: Vec<_> = counts.into_iter().collect();
        tags.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let mut bytes = 0;
        let rest = tags.get(offset..).unwrap_or_default();
        let shown = rest.iter().take_while(|(tag, _)| {
            bytes += tag.len().min(200) + 8;
            bytes <= budget
        });
        let shown: Vec<_> = shown.map(|&(tag, count)| (format!("{tag:.200}"), count)).collect();
        let left = rest.len() - shown.len();
        let next = offset + shown.len();
        let mut result = json!({ "tags": Value::from_iter(shown) });
        if left > 0 {
            result["more_tags"] =
                format!("{left} more: give no query or tag, and offset {next}").into();
        }
        result
    }
}

/// An operation without tags goes under the first telling segment of its path.
fn tags_of(operation: &Operation) -> impl Iterator<Item = &str> {
    let is_version =
        |segment: &str| segment.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let is_telling = |segment: &&str| {
        !matches!(*segment, "" | "api" | "rest")
            && !segment.starts_with('{')
            && !is_version(segment)
    };
    let fallback = operation
        .tags
        .is_empty()
        .then(|| operation.path.split('/').find(is_telling).unwrap_or("other"));
    operation.tags.iter().map(String::as_str).chain(fallback)
}
