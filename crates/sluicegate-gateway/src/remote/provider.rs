//! Offers a source's items to each caller.

use super::account::CallerListing;
use super::item::RemoteItem;
use super::link::Link;
use super::listing::Listing;
use super::source::RemoteSource;
use super::supervisor::{FIRST_LIST_WAIT, START_WAIT};
use crate::host::log;
use hashlink::LruCache;
use parking_lot::Mutex;
use sluicegate::rules::{ItemRules, Requester};
use sluicegate::{
    CallerKey, Catalog, Context, Error, Group, Provider, Result, RpcError, async_trait,
};
use sluicegate_rules::RuleSet;
use std::sync::Arc;

/// Callers mostly see the same few listings.
const MAX_CATALOGS: usize = 32;

/// A catalog is checked against one build of the server, so each build has its own provider.
pub(crate) struct RemoteProvider {
    source: Arc<RemoteSource>,
    /// What its names begin with, with the underscore.
    prefix: Option<String>,
    /// The prefixes of other sources that begin with this one's, as `git_hub_` begins with `git_`.
    longer_prefixes: Vec<String>,
    is_only_source: bool,
    catalogs: Mutex<LruCache<u64, Catalog>>,
}

impl RemoteProvider {
    /// `sources` holds the name of every source.
    pub(crate) fn new(source: Arc<RemoteSource>, sources: &[&String]) -> Self {
        let prefix = source.dialer.prefix.as_ref().map(|prefix| format!("{prefix}_"));
        let all = sources.iter().map(|name| crate::names::prefix(name) + "_");
        let is_longer = |other: &String| {
            prefix.as_ref().is_some_and(|own| other.starts_with(own) && other != own)
        };
        Self {
            longer_prefixes: all.filter(is_longer).collect(),
            source,
            prefix,
            is_only_source: sources.len() == 1,
            catalogs: LruCache::new(MAX_CATALOGS).into(),
        }
    }

    /// Whether no other source could serve the request, so that this one's failure is its answer.
    fn is_needed_for(&self, subject: &str) -> bool {
        let begins = |prefix: &String| subject.starts_with(prefix);
        self.is_only_source
            || (self.prefix.iter().any(begins) && !self.longer_prefixes.iter().any(begins))
    }

    async fn listing(&self, context: &Context, is_needed: bool) -> Result<Arc<Listing>> {
        let deadline =
            |link: &Link| link.started + if is_needed { START_WAIT } else { FIRST_LIST_WAIT };
        let link = self.source.link_for(context, deadline).await?;
        link.first_attempt(deadline(&link)).await;
        link.lists_used.notify_one();
        let view = link.view();
        view.listing.clone().ok_or_else(|| match &view.failure {
            Some(failure) => self.source.explain(failure),
            None => Error::new(format!("{} is still starting.", self.source.dialer.name)),
        })
    }

    /// Whether this is a list for a caller whom the rules let use nothing here. That list is empty.
    /// Any other request fails, and the audit log is told why.
    fn is_closed_list(&self, context: &Context) -> bool {
        let (caller, rules) = (Requester::of(context), self.source.controls().rules.as_ref());
        caller.record_source(&self.source.dialer.name);
        rules.is_some_and(|rules| rules.admit_to_any(caller).is_err())
            && context.subject().is_empty()
    }

    /// Offers a tool of the gateway's own to whoever may use any of the source's.
    fn for_any_caller(&self, group: Group) -> Group {
        let group = group.source(&self.source.dialer.name);
        match &self.source.controls().rules {
            Some(rules) => group.under(Arc::new(AnyCaller(rules.clone()))),
            None => group,
        }
    }

    fn compile(&self, listing: &Listing, context: &Context) -> Result<Catalog> {
        let mut group = Group::new();
        for item in &listing.items {
            let relay = Arc::new(RemoteItem::new(self.source.clone(), item));
            let one = Group::new().relayed(item.kind, item.definition.parse()?, relay);
            group = group.merge(match &item.rules {
                Some(rules) => one.under(rules.clone()),
                None => one,
            });
        }
        let group = group.source(&self.source.dialer.name);
        let (catalog, skipped) = Catalog::skipping_invalid(group, context);
        for error in skipped {
            log(&self.source.dialer.name, format_args!("{:.400}", error.to_string()));
        }
        Ok(catalog)
    }
}

struct AnyCaller(RuleSet);

impl ItemRules for AnyCaller {
    fn admit(&self, caller: Requester<'_>) -> Result<(), RpcError> {
        self.0.admit_to_any(caller)
    }
}

#[async_trait]
impl Provider for RemoteProvider {
    async fn catalog(&self, context: &Context) -> Result<Catalog> {
        let is_needed = self.is_needed_for(context.subject());
        let offer = match &self.source.account {
            Some(account) => account.offer(context, || self.listing(context, is_needed)).await,
            None => self.listing(context, is_needed).await.map(CallerListing::Listing),
        };
        let listing = match offer {
            Ok(CallerListing::Listing(listing)) => listing,
            Ok(CallerListing::LinkTool(group)) => {
                return Catalog::new(self.for_any_caller(group), context);
            }
            Err(error) if is_needed && !self.is_closed_list(context) => return Err(error),
            Err(_) => return Ok(Catalog::default()),
        };
        let mut catalogs = self.catalogs.lock();
        if let Some(catalog) = catalogs.get(&listing.digest) {
            return Ok(catalog.clone());
        }
        let catalog = self.compile(&listing, context)?;
        catalogs.insert(listing.digest, catalog.clone());
        Ok(catalog)
    }

    fn cached(&self, _: CallerKey) -> Option<Catalog> {
        let digest = self.source.link_for_all()?.view().listing.as_ref()?.digest;
        self.catalogs.lock().get(&digest).cloned()
    }

    fn may_offer(&self, name_or_uri: &str) -> bool {
        self.prefix.as_ref().is_none_or(|prefix| {
            name_or_uri.starts_with(prefix) || name_or_uri.contains([':', '/', '{'])
        })
    }
}
