//! A source of items that differ by caller, or that live somewhere else.

use super::items::Catalog;
use crate::caller::CallerKey;
use crate::error::Result;
use crate::handler::Context;
use async_trait::async_trait;

/// Says which tools, prompts and resources a caller has. Add one with
/// [`Server::provider`](crate::Server::provider).
///
/// Its items are listed after the server's own, and a call runs the handler of the item that it
/// gave. So they get the same gates, argument checks, middleware and audit as any other.
///
/// ```
/// # use sluicegate::{Catalog, Provider, async_trait, prelude::*};
/// struct Reports;
///
/// #[async_trait]
/// impl Provider for Reports {
///     async fn catalog(&self, context: &Context) -> Result<Catalog> {
///         let mut group = Group::new();
///         for team in context.identity().map(|caller| caller.roles()).unwrap_or_default() {
///             group = group.resource(Resource::new(format!("reports://{team}"), || "All is well."));
///         }
///         Catalog::new(group, context)
///     }
/// }
/// ```
#[async_trait]
pub trait Provider: Send + Sync + 'static {
    /// What this caller has now. The context's subject is the name or URI that is wanted, and is
    /// empty for a list. An error fails the request.
    async fn catalog(&self, context: &Context) -> Result<Catalog>;

    /// The caller's catalog if it is at hand, which spares the request a wait and a copy.
    fn cached(&self, _caller: CallerKey) -> Option<Catalog> {
        None
    }

    /// Whether an item with this name or URI could be one of its own. If not, it is not asked.
    fn may_offer(&self, _name_or_uri: &str) -> bool {
        true
    }
}

/// The same items for every caller.
#[async_trait]
impl Provider for Catalog {
    async fn catalog(&self, _: &Context) -> Result<Catalog> {
        Ok(self.clone())
    }

    fn cached(&self, _: CallerKey) -> Option<Catalog> {
        Some(self.clone())
    }
}
