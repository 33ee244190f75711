//! `find_operations`: searches the operations, or lists them by tag.

use super::{Service, summary};
use crate::naming::brief;
use crate::operation::Operation;
use crate::search::{Document, FIND, Search, Searchable, find, find_arguments};
use sluicegate::prelude::*;
use std::sync::Arc;

impl Service {
    pub(super) fn find_tool(self: &Arc<Self>) -> Tool {
        let service = self.clone();
        let search = move |query, tag, limit: usize, offset: usize, context: Context| {
            let (permitted, budget) = (service.permitted(&context), service.replies.budget);
            Json(find(&*service, &permitted, budget, [query, tag], offset..offset + limit))
        };
        let about = format!(
            "Find which of the {} operations of {} does something. Start here. With no arguments, it lists the tags.{}",
            self.operations.len(),
            brief(&self.title, 80),
            if self.withheld.is_empty() { "" } else { " This server only reads." }
        );
        let tool = Tool::new(FIND, search).description(&about).args(find_arguments());
        tool.read_only().open_world(false).blocking()
    }

    /// `prefix` is what their names begin with.
    pub(crate) fn documents<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = Document> + 'a {
        self.operations.iter().map(|it| Document::of_operation(&self.description, it, prefix))
    }
}

impl Searchable for Service {
    fn search(&self) -> &Search {
        self.search.get_or_init(|| Search::new(self.documents("")))
    }

    fn tags(&self, position: usize) -> Vec<&str> {
        tags_of(&self.operations[position]).collect()
    }

    fn summary(&self, position: usize) -> Value {
        summary(&self.operations[position])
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
