//! Tells subscribers that a list or a resource has changed.

use super::core::Core;
use super::dispatch::Asked;
use super::running::Started;
use super::switchboard::Change;
use crate::call::{Caller, Frame};
use crate::wire::{Body, Id, RpcError, notice};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::ops::Not;
use std::sync::Arc;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// The most that one subscriber's URIs may add up to.
const MAX_URI_BYTES: usize = 64 << 10;

/// What a subscriber wants to hear of.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Filter {
    #[serde(skip_serializing_if = "Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) resource_subscriptions: BTreeSet<String>,
}

impl Filter {
    pub(crate) fn all_lists() -> Self {
        Self {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            ..Self::default()
        }
    }

    pub(crate) fn check_size(&self) -> Result<(), RpcError> {
        if self.resource_subscriptions.iter().map(String::len).sum::<usize>() > MAX_URI_BYTES {
            return Err(RpcError::invalid_params(format!(
                "Subscribed URIs may add up to {MAX_URI_BYTES} bytes"
            )));
        }
        Ok(())
    }

    /// The notifications that this subscriber gets for what a [`Watcher`] saw.
    pub(crate) fn notices(&self, seen: &Seen, subscription: Option<&Id>) -> Vec<Vec<u8>> {
        let list = |name| {
            notice::notification(
                &format!("notifications/{name}/list_changed"),
                &Value::Null,
                subscription,
            )
        };
        let updated = |uri: &str| {
            notice::notification(
                "notifications/resources/updated",
                &json!({ "uri": uri }),
                subscription,
            )
        };
        let notice = |change: &Change| match change {
            Change::Tools => self.tools_list_changed.then(|| list("tools")),
            Change::Prompts => self.prompts_list_changed.then(|| list("prompts")),
            Change::Resources => self.resources_list_changed.then(|| list("resources")),
            Change::Updated(uri) => {
                self.resource_subscriptions.contains(&**uri).then(|| updated(uri))
            }
        };
        match &seen.0 {
            Some(change) => Vec::from_iter(notice(change)),
            None => {
                let lists = [Change::Tools, Change::Prompts, Change::Resources];
                lists
                    .iter()
                    .filter_map(notice)
                    .chain(self.resource_subscriptions.iter().map(|uri| updated(uri)))
                    .collect()
            }
        }
    }
}

/// One change, or `None` if the watcher fell behind, in which case anything may have changed.
pub(crate) struct Seen(Option<Change>);

pub(crate) struct Watcher {
    changes: Receiver<Change>,
    is_behind: bool,
    stopping: CancellationToken,
    _slot: TaskTrackerToken,
}

impl Watcher {
    /// Has it begin as if it had missed changes.
    pub(crate) fn behind(self) -> Self {
        Self { is_behind: true, ..self }
    }

    /// The next change, or `None` when the server is stopping.
    pub(crate) async fn next(&mut self) -> Option<Seen> {
        if std::mem::take(&mut self.is_behind) {
            return Some(Seen(None));
        }
        match self.stopping.run_until_cancelled(self.changes.recv()).await? {
            Ok(change) => Some(Seen(Some(change))),
            Err(RecvError::Lagged(_)) => Some(Seen(None)),
            Err(RecvError::Closed) => None,
        }
    }
}

impl Core {
    pub(crate) fn watch(&self) -> Result<Watcher, RpcError> {
        if self.subscriptions.len() >= self.limits.subscriptions {
            return Err(RpcError::unavailable(
                "The server has too many open subscriptions. Try again later.",
            ));
        }
        Ok(Watcher {
            changes: self.switchboard.changes(),
            is_behind: false,
            stopping: self.stopping.clone(),
            _slot: self.subscriptions.token(),
        })
    }

    /// Whether there is such a resource. A caller who may not read it may not watch it.
    pub(crate) fn may_subscribe(&self, uri: &str, caller: &Caller) -> Result<bool, RpcError> {
        let catalog = self.handle.catalog();
        let Some((entry, _)) = catalog.resource(uri) else { return Ok(false) };
        self.admit(entry, caller).map(|()| true)
    }

    pub(super) fn listen(self: &Arc<Self>, asked: &Asked<'_>) -> Result<Started, RpcError> {
        #[derive(Deserialize)]
        struct Params {
            notifications: Filter,
        }
        let Params { notifications: wanted } = asked.request.decode_params()?;
        wanted.check_size()?;
        let mut filter = if self.is_dynamic { wanted } else { Filter::default() };
        for uri in std::mem::take(&mut filter.resource_subscriptions) {
            filter
                .resource_subscriptions
                .extend(self.may_subscribe(&uri, asked.caller)?.then_some(uri));
        }
        let (mut watcher, id, context) =
            (self.watch()?, asked.request.id.clone(), self.context(asked, "", Default::default()));
        let agreed = json!({ "notifications": filter });
        context.0.outbox.push(Frame::Notice(notice::notification(
            "notifications/subscriptions/acknowledged",
            &agreed,
            Some(&id),
        )));
        Ok(self.run(asked, Some(context.clone()), async move {
            while let Some(seen) = watcher.next().await {
                filter
                    .notices(&seen, Some(&id))
                    .into_iter()
                    .for_each(|json| context.0.outbox.push(Frame::Notice(json)));
            }
            // Over HTTP the end of the stream says this.
            if !context.0.caller.over_http {
                context.0.outbox.push(Frame::Notice(notice::cancelled(&id)));
            }
            Ok(Body::object(json!({ "_meta": notice::subscription_meta(&id) })))
        }))
    }
}
