//! Turns an upstream's successful reply into a tool result of bounded size, and keeps what did not
//! fit for `read_more`.

mod part;
mod receive;
mod select;
mod store;
mod summary;
mod view;

pub use receive::DocumentReader;
pub(crate) use summary::summary_fields;
pub(crate) use view::Position;

use crate::operation::{FIELDS, NULLS};
use crate::request::Call;
use parking_lot::Mutex;
use receive::Received;
use sluicegate::prelude::*;
use sluicegate::upstream::Reply;
use sluicegate::{CallerKey, truncate};
use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;
use store::{KEPT_FOR, Store};
use view::View;

pub(crate) const READ_MORE: &str = "read_more";
/// What the fences, and the sentences about parts, may take of the budget.
const FRAME: usize = 800;
/// A list that fits, and is longer than this, comes with advice on `_fields`.
const COSTLY_BYTES: usize = 8_000;
/// The most that a list of names may take of a heading.
const NAMES_BYTES: usize = 120;

pub(crate) struct Replies {
    pub(crate) budget: usize,
    documents: Option<Arc<dyn DocumentReader>>,
    store: Mutex<Store<CallerKey, Arc<View>>>,
}

impl Replies {
    pub(crate) fn new(budget: usize, documents: Option<Arc<dyn DocumentReader>>) -> Self {
        Self { budget, documents, store: Mutex::new(Store::new()) }
    }

    /// The result of a call.
    pub(crate) async fn first(
        &self,
        reply: Reply,
        call: &Call<'_>,
        context: &Context,
    ) -> Result<ToolResult> {
        let mut heading = format!("{}.", reply.status());
        if !call.unsent_nulls.is_empty() {
            heading += &format!(
                " Not sent, because the API does not say that they can be null: {}. To send null anyway, list a field in `{NULLS}`.",
                names(&call.unsent_nulls)
            );
        }
        if !call.unsent_empties.is_empty() {
            let names = names(&call.unsent_empties);
            heading += &format!(
                " A form cannot hold an empty list or object, so none was sent for {names}."
            );
        }
        let (mut received, mut attachment) = Received::read(
            reply,
            &call.operation.name,
            self.budget / 8,
            self.documents.as_deref(),
            context,
        )
        .await?;
        // This comes before the reply is cut or kept, so that no later view of it has the fields.
        if let Some(rules) = &call.operation.rules {
            received.conceal(&mut attachment, rules);
        }
        let text = self.show_new(heading, Arc::new(received), &call.list(FIELDS), None, context)?;
        Ok(ToolResult::new([Content::text(text)].into_iter().chain(attachment)))
    }

    /// Another part of a kept reply, or with `fields`, another selection from it.
    pub(crate) fn more(
        &self,
        id: &str,
        position: Position,
        fields: &[&str],
        context: &Context,
    ) -> Result<String> {
        let found = self.store.lock().get(&context.caller_key(), id, Instant::now());
        let view = found.explain(format!(
            "There is no such reply. One is kept for {} minutes, for the caller who got it, while there is room. Run a read again; do not repeat a write.",
            KEPT_FOR.as_secs() / 60
        ))?;
        if fields.is_empty() {
            let part = view.part(position);
            return Ok(render(String::new(), &view, &part, Some(id)));
        }
        self.show_new(String::new(), view.received.clone(), fields, Some(position), context)
    }

    /// With no `position`, a long list gets only a preview: most callers want a few of its fields.
    fn show_new(
        &self,
        mut heading: String,
        received: Arc<Received>,
        fields: &[&str],
        position: Option<Position>,
        context: &Context,
    ) -> Result<String> {
        heading += &received.note;
        let advice_bytes = if fields.is_empty() { 0 } else { 100 + NAMES_BYTES };
        let taken = FRAME
            + advice_bytes
            + heading.len()
            + received.headers.len()
            + received.next_page_headers.len();
        let view = Arc::new(View::new(received, fields, self.budget.saturating_sub(taken)));
        if !view.unmatched.is_empty() {
            heading += &format!(
                " The reply has no {}. Paths start at its top, and pass through lists.",
                names(&view.unmatched)
            );
        }
        let advice = (fields.is_empty() && view.text().len() > COSTLY_BYTES.min(view.room))
            .then(|| view.advice())
            .flatten();
        let part = match (position, &advice) {
            (Some(position), _) => view.part(position),
            (None, Some(advice)) if view.text().len() > view.room => view.preview(advice),
            (None, _) => view.part(Position::Offset(0)),
        };
        let mut id = None;
        if !part.is_whole() || !view.unmatched.is_empty() {
            id = Some(self.store.lock().insert(
                context.caller_key(),
                context.share_key(),
                view.clone(),
                view.bytes(),
                Instant::now(),
            )?);
        }
        match (advice.map(|advice| json!(advice.fields)), &id) {
            (Some(fields), Some(id)) => {
                heading += &format!(
                    " To get every item in brief, call {READ_MORE} with {{\"reply\":\"{id}\",\"{FIELDS}\":{fields}}}, adding any field that you need."
                );
            }
            (Some(fields), None) => {
                heading += &format!(" It would be far shorter with \"{FIELDS}\":{fields}.")
            }
            (None, Some(id)) if part.is_whole() => {
                heading += &format!(
                    " To pick other fields, call {READ_MORE} with \"reply\":\"{id}\" and `{FIELDS}`."
                );
            }
            (None, _) => {}
        }
        Ok(render(heading, &view, &part, id.as_deref()))
    }
}

fn render(mut heading: String, view: &View, part: &part::Part, id: Option<&str>) -> String {
    let received = &view.received;
    if let Some(id) = id.filter(|_| !part.is_whole()) {
        let which = if part.next.is_some() { "one part" } else { "the last part" };
        heading += &format!(" This is {which} of the reply: {}.", part.contents);
        if let Some(next) = part.next {
            heading += &format!(
                " For the next, call {READ_MORE} with {{\"reply\":\"{id}\",\"offset\":{next}}}; for the end, set from_end. Asking the API for its next page now would skip the rest."
            );
        } else if received.is_incomplete {
            heading += " What the API sent beyond this was too much to keep, so its next page would skip items.";
        }
    }
    let mut headers = received.headers.clone();
    // A link to the API's next page is safe to follow only from the end of this one.
    if part.next.is_none() && !received.is_incomplete {
        headers += &received.next_page_headers;
    }
    let mut text = String::with_capacity(heading.len() + headers.len() + part.text.len() + FRAME);
    text += heading.trim_start();
    for data in [headers.trim_end(), &part.text].into_iter().filter(|data| !data.is_empty()) {
        let separator = if text.is_empty() { "" } else { "\n" };
        _ = write!(text, "{separator}{}", Untrusted::new(Source::ApiResult, data));
    }
    text
}

fn names(names: &[String]) -> String {
    let quoted: Vec<_> =
        names.iter().take(NAMES_BYTES).map(|name| format!("`{name:.60}`")).collect();
    truncate(&quoted.join(", "), NAMES_BYTES).replace('\n', " ")
}
