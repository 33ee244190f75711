//! Finds the source of a URI that no source lists: one that fits a template, or came in a link.

use super::item::RemoteItem;
use super::link::Link;
use super::listing::Listing;
use super::source::RemoteSource;
use super::supervisor::FIRST_LIST_WAIT;
use sluicegate::rules::{ItemRules, Requester};
use sluicegate::{
    CallerKey, Catalog, Context, Group, ListKind, Output, Provider, Relay, RelayRequest, Relayed,
    Result, RpcError, async_trait,
};
use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

/// It must be the last provider, since it takes every URI.
pub(crate) struct UnlistedProvider {
    relay: Arc<Unlisted>,
    catalog: OnceLock<Catalog>,
}

impl UnlistedProvider {
    pub(crate) fn new(sources: Vec<Arc<RemoteSource>>) -> Self {
        Self { relay: Arc::new(Unlisted(sources)), catalog: OnceLock::new() }
    }
}

#[async_trait]
impl Provider for UnlistedProvider {
    async fn catalog(&self, context: &Context) -> Result<Catalog> {
        let catalog = Catalog::new(Group::new().unlisted(self.relay.clone()), context)?;
        Ok(self.catalog.get_or_init(|| catalog).clone())
    }

    fn cached(&self, _: CallerKey) -> Option<Catalog> {
        self.catalog.get().cloned()
    }
}

struct Unlisted(Vec<Arc<RemoteSource>>);

#[async_trait]
impl Relay for Unlisted {
    /// Asks the likeliest sources in turn. A source with a template for the URI has the last word.
    async fn forward(&self, request: RelayRequest) -> Result<Relayed> {
        let (uri, mut candidates) = (request.context.subject(), Vec::new());
        for source in &self.0 {
            let link = source
                .link_for(&request.context, |link: &Link| link.started + FIRST_LIST_WAIT)
                .await;
            let listing = link.ok().and_then(|link| link.view().listing.clone());
            if let Some(listing) = listing.filter(|listing| listing.offers_resources) {
                candidates.push((Likelihood::of(uri, &listing), source));
            }
        }
        if candidates.iter().any(|(likelihood, _)| likelihood.template_length > 0) {
            candidates.retain(|(likelihood, _)| likelihood.template_length > 0);
        }
        candidates.sort_by_key(|(likelihood, _)| Reverse(*likelihood));
        let caller = Requester::of(&request.context);
        let (allowed, refused): (Vec<_>, Vec<_>) = (candidates.into_iter())
            .map(|(_, source)| {
                (source, source.controls().rules.as_ref().map(|it| it.apply_to_unlisted(uri)))
            })
            .partition(|(_, rules)| rules.as_ref().is_none_or(|rules| rules.shows(caller)));
        let mut first_error = None;
        // A source that refuses the caller is tried last, only so that the refusal is recorded.
        for (source, rules) in allowed.into_iter().chain(refused) {
            caller.record_source(&source.dialer.name);
            let item = RemoteItem::resource(source.clone(), uri);
            let outcome = match rules {
                Some(rules) => read_under(&*rules, &item, &request).await,
                None => item.send(&request).await,
            };
            match outcome {
                Ok(result) => return Ok(result),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| RpcError::resource_not_found(uri).into()))
    }
}

/// One item stands for every source here, so the server cannot apply a source's rules by itself.
async fn read_under(
    rules: &dyn ItemRules,
    item: &RemoteItem,
    request: &RelayRequest,
) -> Result<Relayed> {
    let (context, caller) = (&request.context, Requester::of(&request.context));
    rules.admit(caller)?;
    rules.check(caller, "{}")?;
    rules.approve(context, context.subject(), "{}").await?;
    let result = item.send(request).await;
    let result = result.map_err(|error| error.rewrite_text(|text| rules.conceal_text(text)))?;
    match rules.conceal(Output::Relayed(result)) {
        Output::Relayed(result) => Ok(result),
        _ => {
            Err(RpcError::internal("The resource could not be searched for hidden fields.").into())
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    /// The length of the longest start of a template that the URI begins with.
    template_length: usize,
    has_same_scheme: bool,
}

impl Likelihood {
    fn of(uri: &str, listing: &Listing) -> Self {
        let starts =
            listing.of(ListKind::Templates).filter_map(|template| template.key.split('{').next());
        let scheme = uri.split(':').next();
        Self {
            template_length: starts
                .filter(|start| uri.starts_with(start))
                .map(str::len)
                .max()
                .unwrap_or(0),
            has_same_scheme: listing
                .of(ListKind::Resources)
                .any(|it| it.key.split(':').next() == scheme),
        }
    }
}
