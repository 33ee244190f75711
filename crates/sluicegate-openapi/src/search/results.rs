//! What `find_operations` answers: the best matches, or the operations of a tag, or the tags.

use super::Search;
use sluicegate::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) const FIND: &str = "find_operations";
/// The most bytes that a list of tags takes, when it is asked for and when it follows a miss.
const TAGS_BYTES: usize = 12_000;
const TAGS_AFTER_MISS_BYTES: usize = 2_000;

/// Operations that are known by their positions.
pub(crate) trait Searchable {
    fn search(&self) -> &Search;
    fn tags(&self, position: usize) -> Vec<&str>;
    fn summary(&self, position: usize) -> Value;
}

pub(crate) fn find_arguments() -> [Arg; 4] {
    [
        Arg::new("query").description("What you want to do, in plain words").max_length(1_000),
        Arg::new("tag").description("Only operations with this tag").max_length(1_000),
        Arg::new("limit").min(1).max(50).default(10),
        Arg::new("offset").max(1_000_000).default(0),
    ]
}

/// `permitted` says for each operation whether the caller is shown it, and `page` which results they want.
pub(crate) fn find(
    operations: &impl Searchable,
    permitted: &[bool],
    budget: usize,
    query_and_tag: [Option<String>; 2],
    page: Range<usize>,
) -> Value {
    let [query, tag] =
        query_and_tag.each_ref().map(|text| text.as_deref().unwrap_or_default().trim());
    let shown = || (0..permitted.len()).filter(|&position| permitted[position]);
    let all_tags = || shown().flat_map(|position| operations.tags(position));
    if query.is_empty() && tag.is_empty() {
        return list_tags(all_tags(), page.start, TAGS_BYTES.min(budget / 2));
    }
    let mut notes = Vec::new();
    let mut positions = if query.is_empty() {
        shown().collect()
    } else {
        let found = operations.search().rank(query, permitted);
        if !found.unknown_words.is_empty() {
            notes.push(format!("No operation mentions: {:.200}.", found.unknown_words.join(", ")));
        }
        found.operations
    };
    if !tag.is_empty() {
        positions.retain(|&position| {
            operations.tags(position).iter().any(|own| own.eq_ignore_ascii_case(tag))
        });
    }
    if positions.is_empty() {
        notes.push(
            "Nothing matches. Try other words, or list the operations of one of these tags.".into(),
        );
    }
    let mut result = json!({});
    // What is missing may be called something else here, so say what there is.
    if !notes.is_empty() {
        result = list_tags(all_tags(), 0, TAGS_AFTER_MISS_BYTES.min(budget / 4));
        result["note"] = notes.join(" ").into();
    }
    result["total"] = positions.len().into();
    let wanted = positions.into_iter().skip(page.start).take(page.len());
    result["operations"] = wanted.map(|position| operations.summary(position)).collect();
    result
}

/// The tags with their numbers of operations, the largest first.
fn list_tags<'a>(uses: impl Iterator<Item = &'a str>, offset: usize, budget: usize) -> Value {
    let mut counts = BTreeMap::<&str, usize>::new();
    for tag in uses {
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
