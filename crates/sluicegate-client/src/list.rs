//! Paged lists.

use crate::call::Call;
use crate::definition::Definition;
use crate::error::{Error, Result};
use crate::reconnect::Reconnector;
use crate::request::Request;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use sluicegate_wire::{ListKind, Pager};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// The items of a list. As a stream, it fetches each page when that is needed. Awaited, it gives
/// them all.
#[must_use = "nothing is fetched until it is polled or awaited"]
pub struct List(BoxStream<'static, Result<Definition>>);

impl List {
    pub(crate) fn new(client: Arc<Reconnector>, kind: ListKind) -> Self {
        let pager = Pager::new(kind, client.options.max_message_bytes);
        let pages = stream::try_unfold((client, pager), move |(client, mut pager)| async move {
            let Some(params) = pager.next_params() else { return Ok(None) };
            let request = Request::new(kind.method(), params, client.options.timeout);
            let result = Call::new(client.clone(), request, Ok).await?;
            let page = client.current().read_page(kind, &mut pager, &result)?;
            Ok::<_, Error>(Some((stream::iter(page.into_iter().map(Ok)), (client, pager))))
        });
        Self(pages.try_flatten().boxed())
    }

    /// Leaves out the tools that the specification forbids a client to offer over HTTP.
    pub(crate) fn without_bad_headers(self) -> Self {
        let is_sound = |tool: &Definition| {
            let checked = tool.mirrored_arguments();
            checked
                .inspect_err(|why| tracing::warn!("the tool {:?} is left out: {why}", tool.name()))
                .is_ok()
        };
        Self(self.0.try_filter(move |tool| std::future::ready(is_sound(tool))).boxed())
    }
}

impl Stream for List {
    type Item = Result<Definition>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl IntoFuture for List {
    type Output = Result<Vec<Definition>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.try_collect())
    }
}
