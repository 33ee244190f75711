//! Which changes a subscription is for.

use crate::event::Notification;
use crate::request::member;
use serde_json::json;
use sluicegate_wire::{RawJson, RawObject};

const UPDATED: &str = "notifications/resources/updated";

/// What a [`Subscription`](crate::Subscription) hears of.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    tools: bool,
    prompts: bool,
    resources: bool,
    pub(crate) uris: Vec<String>,
}

impl Filter {
    /// Changes to the lists of tools, prompts and resources.
    pub fn lists() -> Self {
        Self { tools: true, prompts: true, resources: true, uris: Vec::new() }
    }

    /// Changes to the list of tools.
    pub fn tools() -> Self {
        Self { tools: true, ..Self::default() }
    }

    /// Also updates to this resource.
    pub fn resource(mut self, uri: impl Into<String>) -> Self {
        self.uris.push(uri.into());
        self
    }

    pub(crate) fn watches(&self, uri: &str) -> bool {
        self.uris.iter().any(|watched| watched == uri)
    }

    pub(crate) fn matches(&self, method: &str, params: &RawJson) -> bool {
        if method != UPDATED {
            return self.list_methods().any(|wanted| wanted == method);
        }
        let uri: String =
            params.object().and_then(|params| params.parse("uri")).unwrap_or_default();
        // An update may be to something inside the resource.
        self.uris.iter().any(|watched| {
            uri.strip_prefix(watched).is_some_and(|rest| {
                rest.is_empty() || rest.starts_with(['/', '#', '?']) || watched.ends_with('/')
            })
        })
    }

    /// The params of `subscriptions/listen`.
    pub(crate) fn to_params(&self) -> RawObject {
        let notifications = json!({
            "toolsListChanged": self.tools,
            "promptsListChanged": self.prompts,
            "resourcesListChanged": self.resources,
            "resourceSubscriptions": self.uris,
        });
        let mut params = RawObject::default();
        params.insert("notifications", notifications);
        params
    }

    fn list_methods(&self) -> impl Iterator<Item = &'static str> {
        let lists = [
            (self.tools, "notifications/tools/list_changed"),
            (self.prompts, "notifications/prompts/list_changed"),
            (self.resources, "notifications/resources/list_changed"),
        ];
        lists.into_iter().filter_map(|(is_wanted, method)| is_wanted.then_some(method))
    }

    /// What stands in for changes that may have been missed.
    pub(crate) fn everything_changed(&self) -> Vec<Notification> {
        let lists = self.list_methods().map(|method| Notification::new(method, RawJson::EMPTY));
        lists
            .chain(self.uris.iter().map(|uri| Notification::new(UPDATED, member("uri", uri))))
            .collect()
    }
}
