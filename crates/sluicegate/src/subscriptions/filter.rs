//! What a subscriber wants to hear of.

use super::watcher::Update;
use crate::signals::Change;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluicegate_wire::{Id, RpcError, outgoing};
use std::collections::BTreeSet;
use std::ops::Not;

/// The most that one subscriber's URIs may add up to.
const MAX_URI_BYTES: usize = 64 << 10;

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
            let why = format!("Subscribed URIs may add up to {MAX_URI_BYTES} bytes");
            return Err(RpcError::invalid_params(why));
        }
        Ok(())
    }

    /// The notifications that this subscriber gets for an update.
    pub(crate) fn notifications(&self, update: Update, subscription: Option<&Id>) -> Vec<Vec<u8>> {
        let changes = match update {
            Update::One(change) => vec![change],
            Update::Anything => {
                let resources =
                    self.resource_subscriptions.iter().map(|uri| Change::Updated((**uri).into()));
                [Change::Tools, Change::Prompts, Change::Resources]
                    .into_iter()
                    .chain(resources)
                    .collect()
            }
        };
        changes.iter().filter_map(|change| self.notification(change, subscription)).collect()
    }

    fn notification(&self, change: &Change, subscription: Option<&Id>) -> Option<Vec<u8>> {
        let (is_wanted, method) = match change {
            Change::Tools => (self.tools_list_changed, "notifications/tools/list_changed"),
            Change::Prompts => (self.prompts_list_changed, "notifications/prompts/list_changed"),
            Change::Resources => {
                (self.resources_list_changed, "notifications/resources/list_changed")
            }
            Change::Updated(uri) | Change::UpdatedFor(uri, _) => {
                (self.resource_subscriptions.contains(&**uri), "notifications/resources/updated")
            }
        };
        is_wanted.then(|| {
            let params = match change {
                Change::Updated(uri) | Change::UpdatedFor(uri, _) => json!({ "uri": uri }),
                _ => Value::Null,
            };
            outgoing::notification(method, &params, subscription)
        })
    }
}
